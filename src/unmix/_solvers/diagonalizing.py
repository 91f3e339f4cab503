"""From the matrices of whitened samples to a solution, by each of the three diagonalizers."""

from .._core.progress import Progress
from ..jointdiag._matrices import MatrixSet
from ..jointdiag._mixed import solve_mixed
from ..jointdiag._pham import solve_pham
from ..jointdiag._unitary import solve_unitary
from .solution import Solution
from .statistics import definite_and_weighted


def by_rotation(matrices: MatrixSet, *, max_iter: int, tol: float, progress: Progress) -> Solution:
    """The unitary diagonalizer of matrices of the Hermitian type."""
    return Solution(*solve_unitary(matrices.hermitian, max_iter=max_iter, tol=tol, progress=progress))


def by_any_matrix(matrices: MatrixSet, *, max_iter: int, tol: float, progress: Progress) -> Solution:
    """The non-unitary diagonalizer of matrices of either type."""
    return Solution(*solve_mixed(matrices, max_iter=max_iter, tol=tol, progress=progress))


def by_changing_variance(matrices: MatrixSet, *, max_iter: int, tol: float, progress: Progress) -> Solution:
    """Pham's diagonalizer of the covariances of windows."""
    stack, weights = definite_and_weighted(matrices.hermitian)
    return Solution(*solve_pham(stack, weights, max_iter=max_iter, tol=tol, progress=progress))
