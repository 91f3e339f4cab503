"""The likelihood route for z = A s + e: independent factor analysis, on whitened samples.

Moulines, Cardoso and Gassiat (1997); Attias (1999), *Independent factor analysis*, Neural Computation 11.
Each source is a mixture of three Gaussians, and a *state* picks one for every source. All that a sample
tells about its sources is in their least-squares estimate t = s + noise, so the sums over the 3^n states do
not grow with the channels. The expectations of EM give the gradient, and L-BFGS takes the steps: EM's own
steps shrink to nothing as the noise does.
"""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy.special import softmax

from ..._backend import add_up, slices, worker_chunks
from ..._optimize import Solution, minimize_bounded
from ..._utils.progress import Progress, silent
from ..._utils.threads import parallel_map
from ..._utils.validation import skewness_and_kurtosis
from .cumulants import NOISE_PRICE, NoisyModel

N_PARTS = 3
_RIDGE = 1e-4  # noise in every whitened direction, which keeps the likelihood of clean data finite
_LEAST_VARIANCE = 1e-2
_BLOCK_VALUES = 2**16


def noise_covariance(G: np.ndarray, psi: np.ndarray) -> np.ndarray:
    """The covariance of e."""
    return (G * psi) @ G.T + _RIDGE * np.eye(len(G))


def unbiased_unmixing(A: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that gives t from z, and the covariance of t - s."""
    weighted = np.linalg.solve(noise, A).T
    error = np.linalg.inv(weighted @ A + 1e-9 * np.eye(A.shape[1]))
    return error @ weighted, error


class Posterior:
    """The sources given t = s + N(0, error), where ``densities`` stacks the weights, means and variances.

    In each state, t is Gaussian, so its log density is linear in the products of pairs from u = (t, 1), and
    the mean of s is a matrix ``gains[state]`` times u.
    """

    def __init__(self, densities: np.ndarray, error: np.ndarray) -> None:
        n = len(error)
        self.states = np.array(list(product(range(N_PARTS), repeat=n)))
        weights, self.means, variances = densities[:, np.arange(n), self.states]
        spread = error + variances[:, :, None] * np.eye(n)
        precision = np.linalg.inv(spread)
        centring = np.concatenate([np.broadcast_to(np.eye(n), spread.shape), -self.means[:, :, None]], axis=2)
        forms = -centring.mT @ precision @ centring / 2
        forms[:, n, n] += np.log(weights).sum(axis=1) - np.linalg.slogdet(spread)[1] / 2
        self.forms = forms.reshape(len(forms), -1)
        self.gains = variances[:, :, None] * precision @ centring
        self.gains[:, :, n] += self.means
        self.covariances = variances[:, :, None] * precision @ error
        self.block_rows = max(_BLOCK_VALUES // len(forms), 64)

    def infer(self, T: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Log densities, the states' probabilities, the products of u, and the mean of s; samples last."""
        u = np.concatenate([T.T, np.ones((1, len(T)))])
        pairs = (u[:, None] * u).reshape(len(u) ** 2, len(T))
        chances = self.forms @ pairs
        peak = chances.max(axis=0)
        chances -= peak
        np.exp(np.maximum(chances, -300, out=chances), out=chances)  # subnormal numbers are slow
        total = chances.sum(axis=0)
        chances *= 1 / total
        gain = (self.gains.reshape(len(chances), -1).T @ chances).reshape(len(u) - 1, *u.shape)
        return peak + np.log(total), chances, pairs, (gain * u).sum(axis=1)

    def mean(self, T: np.ndarray) -> np.ndarray:
        """The best estimate of the sources for each row of ``T``."""
        blocks = slices(max(len(T), 1), self.block_rows)
        return np.concatenate([self.infer(T[rows])[3].T for rows in blocks])


def _expectations(
    posterior: Posterior, to_t: np.ndarray, Z: np.ndarray, part: slice
) -> tuple[np.ndarray, ...]:
    """Sums of the log density of t, of u u^T in each state, and of z s^T."""

    def of_block(rows: slice) -> tuple[np.ndarray, ...]:
        block = Z[part][rows]
        log_density, chances, pairs, mean = posterior.infer(block @ to_t.T)
        return log_density.sum(), chances @ pairs.T, (mean @ block).T

    return add_up(map(of_block, slices(part.stop - part.start, posterior.block_rows)))


@dataclass
class FactorLoss:
    """Minus the mean log likelihood, in terms of A, psi, and each part's logit, mean and log variance."""

    Z: np.ndarray
    G: np.ndarray
    n: int

    def __post_init__(self) -> None:
        self.covariance = self.Z.T @ self.Z / len(self.Z)

    def unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A, psi and the densities."""
        A, psi, parts = np.split(x, np.cumsum([len(self.G) * self.n, self.G.shape[1]]))
        logits, means, log_variances = parts.reshape(3, self.n, N_PARTS)
        return A.reshape(-1, self.n), psi, np.array([softmax(logits, axis=1), means, np.exp(log_variances)])

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        (A, psi, densities), N, n = self.unpack(x), len(self.Z), self.n
        noise = noise_covariance(self.G, psi)
        precision, (to_t, error) = np.linalg.inv(noise), unbiased_unmixing(A, noise)
        posterior = Posterior(densities, error)
        sums = parallel_map(partial(_expectations, posterior, to_t, self.Z), worker_chunks(N, 4 * N_PARTS**n))
        log_density, moments, zs = (total / N for total in add_up(sums))
        left_over = np.vdot(precision - precision @ A @ to_t, self.covariance)
        loss = (left_over + np.linalg.slogdet(noise)[1] - np.linalg.slogdet(error)[1]) / 2 - log_density

        moments = moments.reshape(-1, n + 1, n + 1)
        mass, first = moments[:, n, n], posterior.gains @ moments
        second = first @ posterior.gains.mT + mass[:, None, None] * posterior.covariances
        ss = second.sum(axis=0)
        residual = self.covariance - A @ zs.T - zs @ A.T + A @ ss @ A.T
        by_psi = np.vecdot(self.G.T @ (precision - precision @ residual @ precision), self.G.T) / 2
        by_state = np.array([np.repeat(mass[:, None], n, axis=1), first[:, :, n], second.diagonal(0, 1, 2)])
        m0, m1, m2 = np.einsum("aqj,qjk->ajk", by_state, np.eye(N_PARTS)[posterior.states])
        weights, means, variances = densities
        scatter = m2 - 2 * means * m1 + means**2 * m0
        by_parts = np.array([weights - m0, (means * m0 - m1) / variances, (m0 - scatter / variances) / 2])
        return loss, np.concatenate([(precision @ (A @ ss - zs)).ravel(), by_psi, by_parts.ravel()])


def scale_penalty(densities: np.ndarray) -> tuple[float, np.ndarray]:
    """Holds each source's mean square near 1, or it could grow to evade the least variance of a part."""
    weights, means, variances = densities
    squares = means**2 + variances
    size = np.vecdot(weights, squares)[:, None]
    gradient = np.log(size) / size * weights * np.array([squares - size, 2 * means, variances])
    return np.sum(np.log(size) ** 2) / 2, gradient.ravel()


def maximize_likelihood(
    Z: np.ndarray, G: np.ndarray, start: NoisyModel, *, max_iter: int, tol: float, progress: Progress = silent
) -> tuple[Solution[NoisyModel], np.ndarray]:
    """The model, and the densities of its sources, which have unit variance. ``Z`` is float64."""
    (m, n), N = start.mixing.shape, len(Z)
    loss, shapes = FactorLoss(Z, G, n), [(m, n), start.noise.shape, *3 * [(n, N_PARTS)]]

    def stacked(*blocks: np.ndarray | float) -> np.ndarray:
        """One vector from values for A, psi, the logits, the means and the log variances."""
        return np.concatenate([np.broadcast_to(*pair).ravel() for pair in zip(blocks, shapes, strict=True)])

    def penalized(x: np.ndarray) -> tuple[float, np.ndarray]:
        (value, gradient), (penalty, by_parts) = loss(x), scale_penalty(loss.unpack(x)[2])
        gradient[-len(by_parts) :] += by_parts
        return N * (value + penalty) + price @ x, N * gradient + price

    # A search that had to pass through the normal density, where the loss is flat, would end there.
    heavy = skewness_and_kurtosis(Z @ np.linalg.pinv(start.mixing).T)[1][:, None] > 0
    first_means = np.where(heavy, [-0.5, 0, 0.5], [-0.9, 0, 0.9])
    first_variances = np.where(heavy, [1.15, 0.2, 1.15], 0.46)
    price = stacked(0, NOISE_PRICE, 0, 0, 0)
    search = minimize_bounded(
        penalized,
        stacked(start.mixing, np.maximum(start.noise, 0.01), 0, first_means, np.log(first_variances)),
        lower=stacked(-10, 0, -10, -100, np.log(_LEAST_VARIANCE)),
        upper=stacked(10, 1, 10, 100, 10),
        unit=stacked(0.3, 0.5, 3, 1, 3),
        max_iter=max_iter,
        tol=tol,
        progress=progress,
    )
    A, psi, (weights, means, variances) = loss.unpack(search.estimate)
    means = means - np.vecdot(weights, means)[:, None]
    size = np.sqrt(np.vecdot(weights, means**2 + variances))[:, None]
    found = Solution(NoisyModel(A * size.T, psi), search.n_iter, search.residual, search.status)
    return found, np.array([weights, means / size, variances / size**2])
