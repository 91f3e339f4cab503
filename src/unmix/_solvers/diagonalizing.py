"""Separation of whitened samples, in their order in time, as a choice of matrices and a diagonalizer."""

from collections.abc import Sequence

import numpy as np

from .._core.progress import Progress
from ..jointdiag._mixed import solve_mixed
from ..jointdiag._pham import solve_pham
from ..jointdiag._unitary import solve_unitary
from .solution import Solution
from .statistics import Statistic, Variances, collect


def by_rotation(
    statistics: Sequence[Statistic], Z: np.ndarray, *, max_iter: int, tol: float, progress: Progress
) -> Solution:
    """The unitary diagonalizer of statistics of the Hermitian type."""
    stack = collect(statistics, Z).hermitian
    return Solution(*solve_unitary(stack, max_iter=max_iter, tol=tol, progress=progress))


def by_any_matrix(
    statistics: Sequence[Statistic], Z: np.ndarray, *, max_iter: int, tol: float, progress: Progress
) -> Solution:
    """The non-unitary diagonalizer of statistics of either type."""
    return Solution(*solve_mixed(collect(statistics, Z), max_iter=max_iter, tol=tol, progress=progress))


def by_changing_variance(
    n_windows: int, Z: np.ndarray, *, max_iter: int, tol: float, progress: Progress
) -> Solution:
    """Pham's diagonalizer of the covariances of windows."""
    return Solution(
        *solve_pham(*Variances(n_windows).weighted(Z), max_iter=max_iter, tol=tol, progress=progress)
    )
