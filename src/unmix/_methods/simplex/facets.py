"""Endmembers from the facets of the simplex, on which lie the pixels that lack a material.

This is the minimum-volume idea as a likelihood (Huang, Shao, Ma and So 2022, *SISAL revisited*, SIAM J.
Imaging Sci. 15), with Dirichlet abundances in place of uniform ones, so that a facet runs through a crowd
of pixels and not outside it. With a the abundances of a pixel, sigma their noise and Q the unmixing,

    log p = log |det Q| - log B(alpha) + sum_i log f(a_i, sigma_i, alpha_i) - log f(1, |sigma|, sum alpha),

where f(a, sigma, alpha) is the power a^(alpha - 1), for a > 0, blurred by Gaussian noise. The last term
makes p integrate to one. Without it, the likelihood grows without bound as the simplex collapses.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gamma, gammaln, hyp1f1

from ..._optimize import Solution, minimize_bounded
from ..._utils.progress import Progress

_NEAR, _FAR = np.arange(-5, 6, 0.1), 6 * 1.1 ** np.arange(110)  # in deviations of the noise
_NODES = np.append(_NEAR, _FAR)
_POINTS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(8)
_STRAYS = np.where(_NEAR < 0, 1e-4 / (1 + (_NEAR / 3) ** 2), 0)  # the density of pixels that fit no facet
_LEAST_ALPHA = 0.05  # the most is 1: beyond it the facets are empty, and the likelihood is nearly flat
_FARTHEST = 1.5  # how far an abundance may change from the start, in units of another


def _log_blurred_power(alpha: float) -> np.ndarray:
    """log f(t, 1, alpha) at the nodes: by Kummer's function near zero, and beyond by Gauss-Hermite."""
    t = _NEAR
    even = gamma(alpha / 2) * hyp1f1((1 - alpha) / 2, 1 / 2, -t * t / 2)
    odd = gamma((alpha + 1) / 2) * hyp1f1(1 - alpha / 2, 3 / 2, -t * t / 2) * np.sqrt(2) * t
    near = 2 ** (alpha / 2 - 1) / np.sqrt(2 * np.pi) * np.maximum(even + odd, 0) + _STRAYS
    far = (_FAR[:, None] + _POINTS) ** (alpha - 1) @ _WEIGHTS / _WEIGHTS.sum()
    return np.log(np.append(near, far))


class _Term(NamedTuple):
    """The mean of log f over the pixels, and its derivatives."""

    value: float
    by_abundance: np.ndarray
    by_log_noise: float
    by_alpha: float


def _term(abundance: np.ndarray | float, noise: np.ndarray, alpha: float) -> _Term:
    t = np.clip(abundance / noise, _NODES[0], _NODES[-2])
    node = np.searchsorted(_NODES, t, "right") - 1
    table, step = _log_blurred_power(alpha), 1e-5
    tables = np.array([table, (_log_blurred_power(alpha + step) - table) / step])
    slopes = np.diff(tables) / np.diff(_NODES)
    counts = np.bincount(node, minlength=len(_NODES) - 1)
    offsets = np.bincount(node, t - _NODES[node], len(_NODES) - 1)
    value, by_alpha = (tables[:, :-1] @ counts + slopes @ offsets) / len(t)
    slope = slopes[0, node] * ((t > _NODES[0]) & (t < _NODES[-2]))
    log_noise = np.log(noise).mean()
    return _Term(
        value + (alpha - 1) * log_noise,
        slope / noise / len(t),
        alpha - 1 - slope @ t / len(t),
        by_alpha + log_noise,
    )


class FacetLikelihood:
    """Minus the mean log likelihood of pixels ``Y`` on the plane of the ``vertices``, with their ``noise``.

    The parameters are a change D of the abundances, a -> a (I + D), and the logarithms of alpha. The rows of
    D are centred, so that abundances still sum to one.
    """

    def __init__(self, Y: np.ndarray, noise: np.ndarray, vertices: np.ndarray) -> None:
        self.unmixing, self.noise = np.linalg.inv(vertices), noise
        self.abundances = Y @ self.unmixing

    def unpack(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """I + D, and alpha."""
        n = len(self.unmixing)
        D = parameters[:-n].reshape(n, n)
        return np.eye(n) + D - D.mean(axis=1, keepdims=True), np.exp(parameters[-n:])

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        M, alpha = self.unpack(parameters)
        Q, abundances = self.unmixing @ M, M.T @ self.abundances.T
        gains = np.linalg.norm(Q, axis=0)  # from the noise of a pixel to that of each abundance
        facets = [
            _term(a, gain * self.noise, power)
            for a, gain, power in zip(abundances, gains, alpha, strict=True)
        ]
        whole = _term(1.0, np.linalg.norm(gains) * self.noise, alpha.sum())
        values, by_abundance, by_log_gain, by_alpha = map(np.array, zip(*facets, strict=True))

        log_beta = gammaln(alpha).sum() - gammaln(alpha.sum())
        value = np.linalg.slogdet(M)[1] - log_beta + values.sum() - whole.value
        by_Q = Q * (by_log_gain / gains**2 - whole.by_log_noise / (gains @ gains))
        by_M = np.linalg.pinv(M).T + (by_abundance @ self.abundances).T + self.unmixing.T @ by_Q
        by_D = by_M - by_M.mean(axis=1, keepdims=True)
        by_alpha += digamma(alpha.sum()) - digamma(alpha) - whole.by_alpha
        return -value, -np.append(by_D, alpha * by_alpha)


class Simplex(NamedTuple):
    """Vertices, and the Dirichlet parameter of each. Below 1, abundances crowd towards zero."""

    vertices: np.ndarray
    alpha: np.ndarray


def fit_facets(
    Y: np.ndarray, noise: np.ndarray, vertices: np.ndarray, *, max_iter: int, tol: float, progress: Progress
) -> Solution[Simplex]:
    """The most likely vertices next to the given ones. ``Y`` and they must lie on one plane."""
    n, n_iter = len(vertices), 0
    parameters = np.zeros(n * n + n)
    typical = np.median(noise) * np.median(np.linalg.norm(np.linalg.inv(vertices), axis=0))
    # A pixel far outside pulls on no facet, so the noise is first taken as large, and the law as uniform.
    blurs = [blur for blur in (0.05 / typical, 0.01 / typical) if blur > 1.5]
    for blur, least_alpha in [*((blur, 1.0) for blur in blurs), (1, 1.0), (1, _LEAST_ALPHA)]:
        likelihood = FacetLikelihood(Y, blur * noise, vertices)
        found = minimize_bounded(
            likelihood,
            parameters,
            lower=np.repeat([-_FARTHEST, np.log(least_alpha)], [n * n, n]),
            upper=np.repeat([_FARTHEST, 0], [n * n, n]),
            unit=np.repeat([min(blur * typical, 0.1), 1], [n * n, n]),
            max_iter=max(max_iter - n_iter, 1),
            tol=tol,
            progress=progress,
        )
        parameters, n_iter = found.estimate, n_iter + found.n_iter
    M, alpha = likelihood.unpack(parameters)
    return Solution(Simplex(np.linalg.solve(M, vertices), alpha), n_iter, found.residual, found.status)
