"""Spline densities, fitted to histograms on the grid.

log p = a heavy-tailed base + a cubic spline with knots at every eighth node. The coefficients
maximise the Poisson likelihood of the histogram under a third-difference penalty, whose weight
follows the rule of Wood and Fasiolo (2017), *A generalized Fellner-Schall method for smoothing
parameter optimization*, Biometrics 73.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backend import slices
from .._utils.jit import kernel
from .._utils.threads import parallel_map
from .grid import CELL_WIDTHS, N_NODES, NODE_WIDTHS, NODES

_AT_ONCE = 32  # densities: fewer do not repay waking a thread
_PER_SPAN = 8
_N_SPANS = N_NODES // _PER_SPAN
_N_BASIS = _N_SPANS + 3

# The four B-splines that are alive in a span, at its nodes.
_t = (np.arange(_PER_SPAN) + 0.5) / _PER_SPAN
_BASIS = np.stack([(1 - _t) ** 3, 3 * _t**3 - 6 * _t**2 + 4, 3 * (_t + _t**2 - _t**3) + 1, _t**3], axis=1) / 6

_differences = np.diff(np.eye(_N_BASIS), 3, axis=0)
_PENALTY = np.stack([np.pad(np.diag(_differences.T @ _differences, d), (0, d)) for d in range(4)])  # by band
_RIDGE = 1e-4  # pins the coefficients far from any sample
_LEAST_SMOOTHING, _FIRST_SMOOTHING, _MOST_SMOOTHING = 0.3, 100.0, 3e6
# The rule's own weight suits the density. Separation lives on its slope at edges and peaks, and the
# error is lowest at about half of that weight.
_RELAXED = 0.5

_LOG_WIDTHS = np.log(NODE_WIDTHS)
_base = NODE_WIDTHS * (1 + NODES**2 / 64) ** -1.5  # a wide Student's t, with two degrees of freedom
_BASE = np.log(_base / _base.sum())
# Kernels hold nodes as [place in span, span], which lets their loops vectorise across spans.
_BASE_BY_SPAN = _BASE.reshape(_N_SPANS, _PER_SPAN).T.copy()


@kernel
def _objective(
    theta: np.ndarray, observed: np.ndarray, total: float, weight: float, fitted: np.ndarray
) -> tuple[float, float]:
    """The penalised Poisson loss and the roughness. Writes each node's expected count to ``fitted``."""
    loss = 0.0
    for q in range(_PER_SPAN):
        b0, b1, b2, b3 = _BASIS[q, 0], _BASIS[q, 1], _BASIS[q, 2], _BASIS[q, 3]
        for k in range(_N_SPANS):
            x = (
                _BASE_BY_SPAN[q, k]
                + b0 * theta[k]
                + b1 * theta[k + 1]
                + b2 * theta[k + 2]
                + b3 * theta[k + 3]
            )
            # exp(x) = exp(x / 256)^256 by a short series, since the library's exp does not vectorise.
            x = (x if x > -60.0 else -60.0) / 256
            x = 1 + x * (
                1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x / 5040)))))
            )
            x *= x
            x *= x
            x *= x
            x *= x
            x *= x
            x *= x
            x *= x
            fitted[q, k] = x * x * total
            loss += x * x * total
    roughness = 0.0
    for k in range(_N_BASIS - 3):
        third = theta[k + 3] - 3 * theta[k + 2] + 3 * theta[k + 1] - theta[k]
        roughness += third * third
    for k in range(_N_BASIS):
        loss += theta[k] * (0.5 * _RIDGE * theta[k] - observed[k])
    return loss + 0.5 * weight * roughness, roughness


@kernel
def _newton_step(
    theta: np.ndarray,
    observed: np.ndarray,
    weight: float,
    fitted: np.ndarray,
    bands: np.ndarray,
    step: np.ndarray,
) -> float:
    """Write the Newton step, and the Hessian's L D L^T factors (1 / D in band 0). Returns the decrement."""
    for k in range(_N_BASIS):
        step[k] = _RIDGE * theta[k] - observed[k]
        for d in range(4):
            bands[d, k] = weight * _PENALTY[d, k]
    for k in range(_N_BASIS - 3):
        third = weight * (theta[k + 3] - 3 * theta[k + 2] + 3 * theta[k + 1] - theta[k])
        step[k] -= third
        step[k + 1] += 3 * third
        step[k + 2] -= 3 * third
        step[k + 3] += third
    for i in range(np.uint64(4)):
        for q in range(_PER_SPAN):
            factor = _BASIS[q, i]
            for k in range(np.uint64(_N_SPANS)):
                step[k + i] += factor * fitted[q, k]
            for d in range(np.uint64(4) - i):
                product = factor * _BASIS[q, i + d]
                for k in range(np.uint64(_N_SPANS)):
                    bands[d, k + i] += product * fitted[q, k]
    decrement = 0.0
    for k in range(_N_BASIS):
        pivot = bands[0, k] + _RIDGE
        inverse = 1 / (pivot if pivot > _RIDGE else _RIDGE)
        h1, h2, h3, g = bands[1, k], bands[2, k], bands[3, k], step[k]
        l1, l2, l3 = h1 * inverse, h2 * inverse, h3 * inverse
        bands[0, k], bands[1, k], bands[2, k], bands[3, k] = inverse, l1, l2, l3
        bands[0, k + 1] -= l1 * h1
        bands[1, k + 1] -= l1 * h2
        bands[2, k + 1] -= l1 * h3
        bands[0, k + 2] -= l2 * h2
        bands[1, k + 2] -= l2 * h3
        bands[0, k + 3] -= l3 * h3
        step[k + 1] -= l1 * g
        step[k + 2] -= l2 * g
        step[k + 3] -= l3 * g
        decrement += g * g * inverse
    s1 = s2 = s3 = 0.0
    for k in range(_N_BASIS - 1, -1, -1):
        s1, s2, s3 = step[k] * bands[0, k] - bands[3, k] * s3 - bands[2, k] * s2 - bands[1, k] * s1, s1, s2
        step[k] = s1
    return decrement


@kernel
def _degrees_of_freedom(bands: np.ndarray, weight: float) -> float:
    """n_basis - trace(H^-1 penalty), by Takahashi's recursion for the band of H^-1."""
    trace = a11 = a12 = a13 = a22 = a23 = a33 = 0.0
    for k in range(_N_BASIS - 1, -1, -1):
        l1, l2, l3 = bands[1, k], bands[2, k], bands[3, k]
        a01 = -(l1 * a11 + l2 * a12 + l3 * a13)
        a02 = -(l1 * a12 + l2 * a22 + l3 * a23)
        a03 = -(l1 * a13 + l2 * a23 + l3 * a33)
        a00 = bands[0, k] - (l1 * a01 + l2 * a02 + l3 * a03)
        trace += a00 * (weight * _PENALTY[0, k] + _RIDGE)
        trace += 2 * weight * (a01 * _PENALTY[1, k] + a02 * _PENALTY[2, k] + a03 * _PENALTY[3, k])
        a11, a12, a13, a22, a23, a33 = a00, a01, a02, a11, a12, a22
    return _N_BASIS - trace


@kernel
def _fit(
    observed: np.ndarray,
    total: float,
    thetas: np.ndarray,
    weights: np.ndarray,
    rounds: int,
    losses: np.ndarray,
    fitted: np.ndarray,
    bands: np.ndarray,
    step: np.ndarray,
) -> None:
    """Damped Newton for each column, in place, with up to ``rounds`` updates of its penalty weight."""
    for i in range(len(thetas)):
        theta, rounds_left = thetas[i], rounds
        loss, roughness = _objective(theta, observed[i], total, weights[i], fitted)
        for _ in range(200):
            decrement = _newton_step(theta, observed[i], weights[i], fitted, bands, step)
            if decrement < 0.1 and rounds_left == 0:  # so near that the quadratic model is exact enough
                for k in range(_N_BASIS):
                    theta[k] -= step[k]
                loss -= decrement / 2
                break
            before, size, move = loss, 1.0, 1.0
            while size > 1e-9:
                for k in range(_N_BASIS):
                    theta[k] -= move * step[k]
                loss, roughness = _objective(theta, observed[i], total, weights[i], fitted)
                if loss <= before + 1e-6:
                    break
                move, size = -0.7 * size, 0.3 * size
            if decrement < 3.0 and rounds_left > 0:
                spare = _degrees_of_freedom(bands, weights[i]) - 3
                weight = _RELAXED * (spare if spare > 0.3 else 0.3) / (roughness + 1e-15)
                weight = weight if weight > _LEAST_SMOOTHING else _LEAST_SMOOTHING
                weight = weight if weight < _MOST_SMOOTHING else _MOST_SMOOTHING
                rounds_left = 0 if 0.74 < weight / weights[i] < 1.35 else rounds_left - 1
                loss += 0.5 * (weight - weights[i]) * roughness
                weights[i] = weight
        losses[i] = loss


_DESIGN = np.zeros((N_NODES, _N_BASIS))
for _span in range(_N_SPANS):
    _DESIGN[_span * _PER_SPAN : (_span + 1) * _PER_SPAN, _span : _span + 4] = _BASIS
_LOG_BASE_DENSITY = _BASE - _LOG_WIDTHS
_RISE_DESIGN = np.diff(-_DESIGN, axis=0, append=-_DESIGN[-1:]).T.copy()
_BASE_RISES = np.diff(-_LOG_BASE_DENSITY, append=-_LOG_BASE_DENSITY[-1])


@dataclass(frozen=True)
class SplineDensities:
    """The fitted densities of several standardized variables.

    Attributes
    ----------
    mass : ndarray of shape (n, N_NODES)
        The histograms that were fitted.
    coefficients : ndarray of shape (n, 67)
    smoothing : ndarray of shape (n,)
        The weight of each penalty.
    loss : ndarray of shape (n,)
        The mean of -log p plus the penalty: an estimate of the entropy, in nats.
    """

    mass: np.ndarray
    coefficients: np.ndarray
    smoothing: np.ndarray
    loss: np.ndarray

    def log_density(self) -> np.ndarray:
        """log p at the nodes."""
        return self.coefficients @ _DESIGN.T + _LOG_BASE_DENSITY

    @cached_property
    def rises(self) -> np.ndarray:
        """The growth of -log p across each cell: the table from which the score is read."""
        return (self.coefficients @ _RISE_DESIGN + _BASE_RISES).astype(np.float32)

    def fisher_information(self) -> tuple[np.ndarray, np.ndarray]:
        """Two estimates of the Fisher information: the means of score^2 and of the score's derivative."""
        score = self.rises * _PER_CELL
        share = self.mass[:, 1:-1].astype(np.float32)
        left, right = score[:, :-2], score[:, 1:-1]
        total = self.mass[0].sum()
        mean_square = np.vecdot(share, (left + right) ** 2) / (4 * total)
        return mean_square, (share * (right - left)) @ _PER_NODE / total


_PER_CELL = (1 / CELL_WIDTHS).astype(np.float32)
_PER_NODE = (1 / NODE_WIDTHS[1:-1]).astype(np.float32)


def fit_densities(
    mass: np.ndarray, start: SplineDensities | None = None, *, smooth: bool = True
) -> SplineDensities:
    """Fit a density to each row of ``mass``: histograms on the grid, all of the same number of samples.

    ``start`` gives a warm start. ``smooth=False`` keeps its penalty weights, so that losses can be compared.
    """
    n, total = len(mass), float(mass[0].sum())
    thetas = np.zeros((n, _N_BASIS)) if start is None else start.coefficients.copy()
    weights = np.full(n, _FIRST_SMOOTHING) if start is None else start.smoothing.copy()
    losses = np.empty(n)

    def fit(some: slice) -> None:
        scratch = np.empty((_PER_SPAN, _N_SPANS)), np.zeros((4, _N_BASIS + 3)), np.zeros(_N_BASIS + 3)
        _fit(mass[some] @ _DESIGN, total, thetas[some], weights[some], 6 * smooth, losses[some], *scratch)

    parallel_map(fit, slices(n, _AT_ONCE))
    return SplineDensities(mass, thetas, weights, (losses - mass @ _LOG_BASE_DENSITY) / total - 1)
