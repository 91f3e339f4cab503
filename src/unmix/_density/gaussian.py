"""Gaussian kernel estimates of densities and their derivatives: the kernel, and rules for its bandwidth.

Each rule takes standardized samples ``Z``, ``(n_samples, n)``, and gives one width for all coordinates.
"""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod

import numpy as np
from numpy.polynomial.hermite_e import hermeval
from scipy.spatial.distance import pdist
from scipy.special import eval_genlaguerre

from .._backend import stratified_rows
from .._moments.cumulants import fourth_cumulant_matrices, third_cumulant_matrices
from .._utils.validation import skewness_and_kurtosis

Derivative = tuple[int, ...]
"""How many times to differentiate along each coordinate."""

ORDERS = {"fd": 0, "gfd": 1, "hfd": 2, "mixed": 1}
"""The measures of the density difference, with the order of derivative that sets each one's bandwidth."""

MAX_WORK = 5e10
"""The most kernel values in one sum: a few minutes."""

NORMAL_ENTROPY = float((np.log(2 * np.pi) + 1) / 2)
NORMAL_LOG_COSH = 0.3745672075

_FAR = 25.0  # widths; further out, products of kernels would be slow subnormal numbers


def gaussian(distance: np.ndarray, width: float, order: int = 0) -> np.ndarray:
    """The derivative of this ``order`` of the normal density whose standard deviation is ``width``."""
    u = np.multiply(distance, 1 / width)
    np.clip(u, -_FAR, _FAR, out=u)
    values = np.square(u, out=None if order else u)
    np.exp(np.multiply(values, -0.5, out=values), out=values)
    values *= (-1 / width) ** order / (width * np.sqrt(2 * np.pi))
    return values * hermeval(u, [0] * order + [1]) if order else values


def overlap(first: np.ndarray, second: np.ndarray, width: float, order: int = 0) -> np.ndarray:
    """The integral of the product of two kernels' derivatives, for every two centres of the two lists."""
    values = gaussian(first[:, None] - second, np.sqrt(2) * width, 2 * order)
    return -values if order % 2 else values


def overlap_slope(first: np.ndarray, second: np.ndarray, width: float, order: int = 0) -> np.ndarray:
    """The derivative of ``overlap`` with respect to the ``first`` centre."""
    values = gaussian(first[:, None] - second, np.sqrt(2) * width, 2 * order + 1)
    return -values if order % 2 else values


def kernel_factor(
    centres: Sequence[np.ndarray], widths: np.ndarray, orders: Sequence[int]
) -> Callable[[int, np.ndarray], np.ndarray]:
    """Maps a column k and its values to their kernels' derivatives at ``centres[k]``, a row for each."""
    return lambda k, values: gaussian(centres[k][:, None] - values, widths[k], orders[k])


def derivatives(measure: str, n: int) -> list[Derivative]:
    """The partial derivatives that make up a measure, a Hessian's row by row."""
    if measure == "mixed":
        return [(1,) * n]
    return [tuple(map(axes.count, range(n))) for axes in product(range(n), repeat=ORDERS[measure])]


def require_affordable(work: float, way_out: str) -> None:
    """Refuse a sum that would run for very long."""
    if work > MAX_WORK:
        raise ValueError(
            f"The exact sum would take {work:.1e} kernel values, and the limit is {MAX_WORK:.0e}. {way_out}"
        )


def bulk_axes(Z: np.ndarray, widths: np.ndarray, count: int) -> list[np.ndarray]:
    """Even axes that leave out the tips of the tails, or far points would leave no node for the rest."""
    far = int(0.01 * len(Z))
    low, high = np.partition(Z, [far, -1 - far], axis=0)[[far, -1 - far]]
    return list(np.linspace(low - 3 * widths, high + 3 * widths, count).T)


_LEAST_EXROT = 0.5  # times the rule of thumb; heavy tails would drive the series lower than is useful
_CV_ROWS = 2000
_CV_FACTORS = np.geomspace(1 / 6, 2, 61)
_CV_BINS = 4096


def _rate(n: int, order: int) -> float:
    return 1 / (n + 2 * order + 4)


def rule_of_thumb(Z: np.ndarray, order: int = 0) -> float:
    """The width that is best for normal data (Silverman 1986)."""
    N, n = Z.shape
    return (4 / ((n + 2 * order + 2) * N)) ** _rate(n, order)


def _marginal_terms(Z: np.ndarray) -> tuple[float, float, float]:
    skewness, kurtosis = skewness_and_kurtosis(Z)
    return kurtosis.sum(), 15 * skewness @ skewness, 96 * kurtosis @ kurtosis + 9 * kurtosis.sum() ** 2


def _tensor_terms(Z: np.ndarray) -> tuple[float, float, float]:
    c3, c4, n = third_cumulant_matrices(Z), fourth_cumulant_matrices(Z), Z.shape[1]
    y, Y = np.trace(c3, axis1=1, axis2=2), c4[:n].sum(axis=0)  # the first n slices are those along the axes
    S = np.trace(Y)
    return S, 6 * np.vdot(c3, c3) + 9 * y @ y, 24 * np.vdot(c4, c4) + 72 * np.vdot(Y, Y) + 9 * S**2


def roughness_ratio(Z: np.ndarray, order: int = 0, *, tensor: bool = False) -> float:
    """How much rougher than a normal density the Gram-Charlier series of ``Z`` is. It is always positive.

    The series takes each column's skewness and kurtosis or, with ``tensor``, all cumulants of orders
    three and four. ``Z`` must then be white, and the result is the same for every rotation.
    """
    n = Z.shape[1]
    S, M3, M4 = _tensor_terms(Z) if tensor else _marginal_terms(Z)
    T2, T3, T4 = (prod((n + 2 * order + 4 + 2 * i) / (2 * n + 4 * i) for i in range(j)) for j in (2, 3, 4))
    return float(1 + T2 * S / 4 + T3 * M3 / 36 + T4 * M4 / 576)


def extended_rule_of_thumb(Z: np.ndarray, order: int = 0, *, tensor: bool = False) -> float:
    """The width that is best for the Gram-Charlier series of ``Z``, after Dharmani's ExROT."""
    factor = roughness_ratio(Z, order, tensor=tensor) ** -_rate(Z.shape[1], order)
    return rule_of_thumb(Z, order) * max(factor, _LEAST_EXROT)


def cross_validated(Z: np.ndarray, order: int = 0) -> float:
    """The width of least leave-one-out integrated squared error, from 1/6 to 2 times the rule of thumb.

    Past 2,000 samples, the multiple of the rule of thumb is found on about that many, spread evenly.
    """
    sample = Z[np.unique(stratified_rows(len(Z), _CV_ROWS))]  # a row drawn twice would be a tie
    (N, n), widths = sample.shape, _CV_FACTORS[:, None] * rule_of_thumb(sample, order)
    counts, edges = np.histogram(pdist(sample), _CV_BINS, (0, 12 * widths.max()))
    distances = (edges[1:] + edges[:-1]) / 2

    def kernel(distance: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Minus the Laplacian, ``order`` times, of the normal density, up to a constant factor."""
        u = distance**2 / (2 * variance)
        relative_variance = variance / widths[-1] ** 2
        return eval_genlaguerre(order, n / 2 - 1, u) * np.exp(-u) * relative_variance ** -(n / 2 + order)

    self_pairs = N * kernel(np.zeros(1), 2 * widths**2)[:, 0]
    squared = (self_pairs + 2 * kernel(distances, 2 * widths**2) @ counts) / N**2
    left_out = 2 * kernel(distances, widths**2) @ counts / (N * (N - 1))
    # The error is noisy at small widths, so the widest of its local minima is taken (Hall and Marron 1991).
    falls = np.flatnonzero(np.diff(squared - 2 * left_out, prepend=np.inf) < 0)
    return float(_CV_FACTORS[falls[-1]]) * rule_of_thumb(Z, order)
