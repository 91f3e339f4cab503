"""Separation of whitened samples, in their order in time, as a choice of matrices and a diagonalizer."""

from collections.abc import Sequence

import numpy as np

from .._core.progress import Progress
from ..jointdiag._mixed import solve_mixed
from ..jointdiag._pham import solve_pham
from ..jointdiag._unitary import solve_unitary
from .solution import Solution
from .statistics import Statistic, Windowed, collect

_SILENCE = 1e-8  # of the mean power: the floor of every source's variance in a window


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
    """Pham's diagonalizer of the covariances of windows.

    Where all sources are silent, a window says nothing and gets no weight.
    """
    stack = Windowed(n_windows).matrices(Z).hermitian * np.sqrt(n_windows)
    power = np.linalg.trace(stack).real / Z.shape[1]
    weights = (power + 1e-300) / (power + 1e3 * _SILENCE)
    stack += _SILENCE * np.eye(Z.shape[1])
    return Solution(
        *solve_pham(stack, weights / weights.sum(), max_iter=max_iter, tol=tol, progress=progress)
    )
