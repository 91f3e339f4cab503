"""The maximum of the likelihood of x = f(s, theta) + noise, over theta, the noise and the sources' densities.

The descent is preconditioned by the outer product of the samples' scores (Berndt, Hall, Hall and Hausman
1974), so the units of theta do not matter. At the maximum that is the Fisher information.
"""

from functools import partial

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import approx_fprime, least_squares
from scipy.special import softmax

from ..._backend import add_up, slices
from ..._ica.solver import minimize_mutual_information
from ..._optimize import DescentOptions, Objective, Preconditioner, Solution, Status, descend
from ..._utils.linalg import inverse_root, unit_rows
from ..._utils.progress import Progress
from ..._utils.validation import skewness_and_kurtosis
from ...metrics import match_sources
from .posterior import N_NODES, Mixing, Model, Posterior, best_sources

N_PARTS = 6  # with four, noise stands in for the edges of a uniform source
_FIRST_ROWS = 1000
_LEAST_VARIANCE = 0.01  # of a part
_LEAST_NOISE = 1e-4  # of a channel's variance, which keeps the likelihood of clean data finite
_FIRST_NOISE = 0.015
_PRIOR = 0.25  # the precision that holds logits, means and logarithms which the data leaves free
_NOISE_PRIOR = 0.02  # toward the least noise, which so wins among fits that are equally good
_DAMPING = 0.003  # per sample: mixtures of Gaussians have curved valleys, in which long steps gain nothing
_BLOCK_VALUES = 2**18
_MOST_RESTARTS = 3
_OPTIONS = DescentOptions(memory=0)
_QUADRATURE = 5e-3  # nats a sample: no step need gain so little, as the nodes make the loss that rough
_NON_GAUSSIAN = 15  # nats: half the 1% point of a chi-square with the 15 degrees of freedom of a density


def blocks(model: Model, n_samples: int) -> list[slice]:
    """Chunks of samples whose nodes fit in the cache."""
    values_per_sample = N_NODES * (model.densities[0].size + len(model.noise))
    return slices(n_samples, max(_BLOCK_VALUES // values_per_sample, 64))


def _standardized(free: np.ndarray) -> np.ndarray:
    """Log weights, means and log variances of densities of mean 0 and variance 1, from free numbers."""
    logits, means, log_variances = free.reshape(3, -1, N_PARTS)
    weights, variances = softmax(logits, axis=1), _LEAST_VARIANCE + np.exp(log_variances)
    means = means - np.vecdot(weights, means)[:, None]
    size = np.vecdot(weights, means**2 + variances)[:, None]
    return np.ravel([np.log(weights), means / np.sqrt(size), np.log(variances / size)])


class Likelihood(Objective):
    """Minus the log likelihood of the columns of ``X``, for a vector of theta and then free numbers."""

    def __init__(self, mix: Mixing, X: np.ndarray, start: np.ndarray, n_parameters: int) -> None:
        self.mix, self.X, self.start, self.n_parameters = mix, X, start, n_parameters
        self._reached: list[float] = []  # the log likelihoods of the accepted steps
        self.centre, self.prior = start.copy(), _PRIOR * (np.arange(len(start)) >= n_parameters)
        self._split(self.centre)[1][:] = np.log(_LEAST_NOISE)
        self._split(self.prior)[1][:] = _NOISE_PRIOR

    def _split(self, x: np.ndarray) -> list[np.ndarray]:
        """Views of theta, of the logarithms of the noise, and of the densities' free numbers."""
        return np.split(x, [self.n_parameters, self.n_parameters + len(self.X)])

    def model(self, x: np.ndarray) -> Model:
        """What the vector stands for."""
        theta, log_noise, free = self._split(x)
        log_weights, means, log_variances = _standardized(free).reshape(3, -1, N_PARTS)
        densities = np.array([np.exp(log_weights), means, np.exp(log_variances)])
        return Model(theta, _LEAST_NOISE + np.exp(log_noise), densities)

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        model = self.model(W)
        by_free = approx_fprime(self._split(W)[2], _standardized)
        chain = block_diag(np.eye(self.n_parameters), np.diag(1 - _LEAST_NOISE / model.noise), by_free)

        def of_block(rows: slice) -> tuple[np.ndarray, ...]:
            posterior = Posterior(self.mix, model, self.X[:, rows])
            scores, (off_surface, curvature) = posterior.scores(), posterior.off_surface()
            total = scores.sum(axis=1)
            scores[: self.n_parameters] -= off_surface
            products = scores @ scores.T
            products[: self.n_parameters, : self.n_parameters] += curvature
            return posterior.log_likelihood.sum(), total, products

        self.log_likelihood, score, products = add_up(map(of_block, blocks(model, self.X.shape[1])))
        pull = self.prior * (W - self.centre)
        self.gradient = pull - score @ chain
        information = chain.T @ products @ chain + np.diag(self.prior)
        self.information = information + np.diag(1e-9 * information.diagonal() + 1e-12)
        return W, float(pull @ (W - self.centre) / 2 - self.log_likelihood)

    def with_gaussian_sources(self, x: np.ndarray) -> np.ndarray:
        """``x``, with a normal density for each source that fits it as well.

        What a density has learned from chance would make theta look determined where it is not.
        """

        def with_normal(sources: np.ndarray | int) -> np.ndarray:
            simpler = x.copy()
            self._split(simpler)[2].reshape(3, -1, N_PARTS)[:, sources] = 0
            return simpler

        def log_likelihood(model: Model) -> float:
            parts = (Posterior(self.mix, model, self.X[:, rows]) for rows in blocks(model, self.X.shape[1]))
            return sum(part.log_likelihood.sum() for part in parts)

        model = self.model(x)
        others = [log_likelihood(self.model(with_normal(k))) for k in range(model.densities.shape[1])]
        return with_normal(log_likelihood(model) - np.array(others) < _NON_GAUSSIAN)

    def covariance_of_theta(self) -> np.ndarray:
        """At the last vector. Parameters that trade against each other get a huge variance."""
        size = np.sqrt(np.outer(self.information.diagonal(), self.information.diagonal()))
        return (np.linalg.inv(self.information / size) / size)[: self.n_parameters, : self.n_parameters]

    def derivatives(self) -> tuple[np.ndarray, Preconditioner]:
        self._reached.append(float(self.log_likelihood))
        damping = np.zeros(len(self.start))
        _, noise, densities = self._split(damping)
        noise[:], densities[:] = 1, _DAMPING * self.X.shape[1]
        return self.gradient, partial(np.linalg.solve, self.information + np.diag(damping))

    def residual(self, G: np.ndarray, D: np.ndarray) -> float:
        """In nats: the gain that the step promises, or the mean of the last three if that is less."""
        recent = abs(self._reached[-1] - self._reached[-4]) / 3 if len(self._reached) > 3 else np.inf
        return float(min(-G @ D / 2, recent))

    def shorten(self, G: np.ndarray, D: np.ndarray) -> np.ndarray:
        """No logarithm or logit changes by more than 1.5."""
        return D / max(1, abs(D[self.n_parameters :]).max() / 1.5)

    def move(self, W: np.ndarray, D: np.ndarray) -> np.ndarray:
        return W + D


def _first_vector(mix: Mixing, X: np.ndarray, theta: np.ndarray, S: np.ndarray) -> np.ndarray:
    """Noise that covers the misfit, and densities on the right side of the normal, where the loss is flat."""
    noise = np.fmin(np.mean((X - mix(S, theta)) ** 2, axis=1), 1) + _FIRST_NOISE
    heavy = skewness_and_kurtosis(S.T)[1][:, None] > 0
    even = np.linspace(-1, 1, N_PARTS)
    means = np.where(heavy, 0.6 * even**3 + 0.1 * even, 1.35 * even)
    variances = np.where(heavy, 0.3 + 1.5 * even**4, 0.15)
    return np.concatenate([theta, np.log(noise), np.ravel([0 * means, means, np.log(variances)])])


def _after_linear_ica(
    mix: Mixing, X: np.ndarray, theta: np.ndarray, S: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The independent components of ``S``, in its order and signs, and the theta that best maps them to X."""
    Z = S.T - S.mean(axis=1)
    Z = Z @ inverse_root(Z.T @ Z / len(Z) + 1e-9 * np.eye(len(S)))
    Y = Z @ unit_rows(minimize_mutual_information(Z.astype(np.float32), max_iter=100, tol=0.1).estimate).T
    order, sign, _ = match_sources(Y, Z)
    S = (Y[:, order] * sign).T

    def residuals(theta: np.ndarray) -> np.ndarray:
        return np.clip(np.nan_to_num(X - mix(S, theta), nan=10), -1e3, 1e3).ravel()

    return least_squares(residuals, theta, x_scale="jac", ftol=1e-4, max_nfev=30).x, S


def maximize_likelihood(
    mix: Mixing, X: np.ndarray, theta: np.ndarray, n: int, *, max_iter: int, tol: float, progress: Progress
) -> tuple[Solution[Model], Likelihood]:
    """Fit standardized channels ``X``, whose first columns are a fair subsample, from ``theta``.

    Sources that are still linear mixtures make a spurious maximum. So on the subsample, the descent starts
    again from the independent components of its estimates, for as long as these differ.
    """
    first = X[:, :_FIRST_ROWS]

    def climb(likelihood: Likelihood, x: np.ndarray, tol: float) -> Solution[np.ndarray]:
        return descend(likelihood, x, max_iter=max_iter, tol=tol, options=_OPTIONS, progress=progress)

    def from_start(theta: np.ndarray, S: np.ndarray) -> tuple[float, np.ndarray, Likelihood]:
        likelihood = Likelihood(mix, first, _first_vector(mix, first, theta, S), len(theta))
        x, loss = likelihood.loss(climb(likelihood, likelihood.start, max(tol, 2)).estimate)
        return loss, x, likelihood

    S = best_sources(mix, Model(theta, np.full(len(X), _FIRST_NOISE), np.empty((3, n, 0))), first)
    loss, x, best = from_start(*_after_linear_ica(mix, first, theta, S))
    for _ in range(_MOST_RESTARTS):
        S = Posterior(mix, best.model(x), first).mean()
        theta, separated = _after_linear_ica(mix, first, x[: len(theta)], S)
        if match_sources(separated.T, S.T).correlation.min() > 0.98:
            break
        if (again := from_start(theta, separated))[0] > loss - 1:
            break
        loss, x, best = again
    likelihood = Likelihood(mix, X, best.start, len(theta))
    found = climb(likelihood, x, tol)
    rough = found.status is Status.STALLED and found.residual < _QUADRATURE * X.shape[1]
    status = Status.CONVERGED if rough else found.status
    x = likelihood.with_gaussian_sources(found.estimate)
    likelihood.loss(x)  # which leaves the log likelihood and the information at x
    return Solution(likelihood.model(x), found.n_iter, found.residual, status), likelihood
