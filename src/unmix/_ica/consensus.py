"""Consensus components: the means of what many fits agree on, each with a stability score.

After Icasso: Himberg, Hyvarinen and Esposito (2004), *Validating the independent components of neuroimaging
time series via clustering and visualization*, NeuroImage 22. Every fit has its own start and its own part of
the rows. Icasso clusters all their components freely. Here each fit gives just one to each cluster, so no
threshold is needed, and the result is a full unmixing matrix.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._backend import spread_segments
from .._utils.linalg import orthonormal_rows, unit_rows
from .._utils.threads import parallel_map
from ..preprocessing import Whitened, whiten

FITS, FITS_OF_MODULES = 10, 40  # modules have many local optima, and each fit is cheap
_KEPT = 0.7  # of the rows: about as many as differ in a bootstrap sample, without its ties
_N_SEGMENTS = 20  # of a series
_MOST_VALUES = 2**24
_ROUNDS = 4


def _resampled(Z: np.ndarray, edges: np.ndarray | None, rng: np.random.Generator) -> Whitened:
    """Some rows, whitened anew. If ``edges`` says that they are in time, whole segments are drawn."""
    n_units = len(Z) if edges is None else _N_SEGMENTS
    drawn = rng.permutation(n_units) < _KEPT * n_units
    rows = np.flatnonzero(drawn[np.arange(len(Z)) * n_units // len(Z)])
    part = whiten(Z[rows], outliers=None)
    if edges is None:
        return part
    joints = np.union1d(1 + np.flatnonzero(np.diff(rows) > 1), np.searchsorted(rows, edges))
    return replace(part, edges=joints[(joints > 0) & (joints < len(rows))])


def refits(
    data: Whitened,
    separate: Callable[[Whitened, np.ndarray], np.ndarray],
    count: int,
    rng: np.random.Generator,
    *,
    in_time: bool,
) -> list[np.ndarray]:
    """Unit rows for the whitened ``data``, from ``count`` calls of ``separate(part, start)``."""
    N, n = data.shape
    Z = spread_segments(data.single_precision(), max(_MOST_VALUES // n, 10 * n * n))
    edges = None if not in_time else data.edges if len(Z) == N else data.edges[:0]

    def refit(own: np.random.Generator) -> np.ndarray:
        try:
            part = _resampled(Z, edges, own)
        except ValueError:  # too few rows, or constant ones: nothing is found again
            return np.empty((0, n))
        start = orthonormal_rows(own.standard_normal((part.shape[1],) * 2))
        return unit_rows(separate(part, start) @ part.whitening.matrix)

    return parallel_map(refit, rng.spawn(count))


def _matched(centres: np.ndarray, W: np.ndarray) -> np.ndarray:
    """The rows of ``W`` in the order and with the signs of ``centres``; zeros where it has too few."""
    correlation, matched = centres @ W.T, np.zeros_like(centres)
    rows, columns = linear_sum_assignment(abs(correlation), maximize=True)
    matched[rows] = W[columns] * np.sign(correlation[rows, columns])[:, None]
    return matched


def agree(first: np.ndarray, others: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each cluster, in the order of the ``first`` fit, and the mean correlation within it.

    All rows have unit length in whitened space, so their products are the correlations of their sources.
    """
    centres, count = first, len(others) + 1
    for _ in range(_ROUNDS):
        members = [_matched(centres, W) for W in (first, *others)]
        total = np.sum(members, axis=0)
        centres = unit_rows(total)
    own = sum(np.vecdot(W, W) for W in members)
    return total / count, ((np.vecdot(total, total) - own) / (count * (count - 1))).clip(0, 1)
