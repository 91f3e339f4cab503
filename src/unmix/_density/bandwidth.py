"""Bandwidths for a Gaussian kernel estimate of a density, or of its derivatives of some order.

Each rule takes standardized samples ``Z``, ``(n_samples, n)``, and gives one width for all coordinates.
"""

from math import prod

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import eval_genlaguerre

from .._backend import stratified_rows
from .._moments.cumulants import fourth_cumulant_matrices, third_cumulant_matrices
from .._utils.validation import skewness_and_kurtosis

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

    Past 2,000 samples, the multiple of the rule of thumb is found on that many, spread evenly.
    """
    sample = Z[stratified_rows(len(Z), _CV_ROWS)]
    (N, n), widths = sample.shape, _CV_FACTORS[:, None] * rule_of_thumb(sample, order)
    counts, edges = np.histogram(pdist(sample), _CV_BINS, (0, 12 * widths.max()))
    distances = (edges[1:] + edges[:-1]) / 2

    def kernel(distance: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Minus the Laplacian, ``order`` times, of the normal density, up to a constant factor."""
        u = distance**2 / (2 * variance)
        return (
            eval_genlaguerre(order, n / 2 - 1, u)
            * np.exp(-u)
            * (variance / widths[-1] ** 2) ** -(n / 2 + order)
        )

    squared = (
        N * kernel(np.zeros(1), 2 * widths**2)[:, 0] + 2 * kernel(distances, 2 * widths**2) @ counts
    ) / N**2
    left_out = 2 * kernel(distances, widths**2) @ counts / (N * (N - 1))
    # The error is noisy at small widths, so the widest of its local minima is taken (Hall and Marron 1991).
    falls = np.flatnonzero(np.diff(squared - 2 * left_out, prepend=np.inf) < 0)
    return float(_CV_FACTORS[falls[-1]]) * rule_of_thumb(Z, order)
