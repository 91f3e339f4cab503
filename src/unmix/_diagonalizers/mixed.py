"""Joint diagonalization of any mix of Hermitian and complex symmetric matrices, by any invertible matrix.

h and t are the diagonals of the two types, a_k is the energy of column k of both, and P = h^T h and
Q = t^T conj(t) hold the overlaps of the columns.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._optimize import Preconditioner, Solution, Status, pair_solver
from .._utils.linalg import adjoint
from .._utils.progress import Progress, silent
from .criterion import DAMPING, Criterion, Point, limited
from .matrices import MatrixSet, channel_sizes, generic_axes

_SINGULAR = 1e-14  # the smallest singular value of all matrices side by side, over the largest
_MAGNIFIED = 1e4  # a step over its gradient
_DAMPING_PER_SLOPE = 1e-3
_PATIENCE = 25  # steps within which Gauss-Newton must halve its gradient
_DIAGONAL_WEIGHT = 0.1


def _energies(h: np.ndarray, t: np.ndarray) -> np.ndarray:
    """a: for each source, the sum of the squares of its diagonal entries."""
    a = np.vecdot(h.T, h.T) + np.vecdot(t.T, t.T).real
    return np.maximum(a, 1e-30 * a.max() or 1)


def _overlaps(h: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """P, and Q if there are matrices of the symmetric type."""
    return h.T @ h, t.T @ t.conj() if len(t) else None


def normal_equations(P: np.ndarray, Q: np.ndarray | None, a: np.ndarray) -> Preconditioner:
    """The map from Y to the E, zero on its diagonal, with a_l E_kl + P_kl conj(E_lk) + Q_kl E_lk = Y_kl.

    These equations fit the entries (k, l) by (I + E) diag (I + E)^H or ^T.
    """
    return pair_solver(np.broadcast_to(a * (1 + DAMPING), P.shape), P, Q)


def _balancer(matrices: MatrixSet) -> np.ndarray:
    """S^(-1/4) for S = sum M M^H, with every channel first brought to one size."""
    size = channel_sizes(matrices.stack)
    transposes = MatrixSet(matrices.hermitian.conj(), matrices.symmetric).stack
    rows = (transposes * np.outer(1 / size, 1 / size)).reshape(-1, matrices.n)
    values, vectors = np.linalg.eigh(rows.T @ rows.conj())
    if values[0] <= 1e-10 * values[-1]:  # squaring has lost the small ones
        vectors, singular_values, _ = np.linalg.svd(rows.T, full_matrices=False)
        if (rank := np.count_nonzero(singular_values > _SINGULAR * singular_values[0])) < matrices.n:
            raise ValueError(
                f"The set is singular: its {matrices.n} x {matrices.n} matrices together have rank {rank}, "
                "so some direction is seen by none. Reduce them to their common range, or add a matrix."
            )
        values = singular_values**2
    return (vectors * values**-0.25) @ adjoint(vectors) / size


def _gauss_newton(
    matrices: MatrixSet, B: np.ndarray, *, max_iter: int, tol: float, progress: Progress
) -> Solution:
    """The iteration of U-WEDGE, for as long as it makes headway."""
    identity = base = np.eye(matrices.n, dtype=B.dtype)
    least, deadline = np.inf, _PATIENCE
    for n_iter in range(1, max_iter + 1):
        h, t, Y = matrices.correlate(B)
        square = _energies(h, t) ** -0.5
        scale = np.sqrt(square)[:, None]
        B, Y = B * scale, Y * scale * (scale.T * square)
        np.fill_diagonal(Y, 0)
        slope = abs(Y).max()
        damped = np.full(matrices.n, 1 + _DAMPING_PER_SLOPE * slope)
        E = normal_equations(*_overlaps(h * square, t * square), damped)(Y)
        B, residual = np.linalg.solve(identity + limited(E), B), float(abs(E).max())
        progress(f"step {residual:.1e}")
        if residual < tol:
            return Solution(B @ base, n_iter, residual)
        if residual > _MAGNIFIED * slope:
            # A nearly collinear pair magnifies rounding, of which nearly diagonal matrices have less.
            matrices, B, base = matrices.transformed(B), identity, B @ base
        if slope < least / 2:
            least, deadline = slope, n_iter + _PATIENCE
        elif n_iter >= deadline:
            break
    return Solution(B @ base, n_iter, residual, Status.OUT_OF_STEPS)


def _criterion(matrices: MatrixSet, B: np.ndarray) -> Point:
    """(off + w diag) / 4 - w log |det B|, where off and diag are the energies off and on the diagonals.

    An exact solution minimizes off, and also off + diag at a given determinant, so it minimizes this.
    The determinant keeps B from turning singular, and w > 0 keeps it from growing.
    """
    h, t, sums = matrices.correlate(B, squares=True)
    Y, S, w = sums[:, : len(B)], sums[:, len(B) :], _DIAGONAL_WEIGHT
    gradient = S - (1 - w) * adjoint(Y) - w * np.eye(len(B))
    loss = (np.trace(S) - (1 - w) * np.trace(Y)).real / 4 - w * np.linalg.slogdet(B).logabsdet
    pairs = normal_equations(*_overlaps(h, t), S.diagonal().real + abs(gradient).max())
    return Point(loss, gradient, lambda G: pairs(G) + np.diag(G.diagonal().real / (4 * w)))


def _settle(
    matrices: MatrixSet, starts: list[np.ndarray], *, max_iter: int, tol: float, progress: Progress
) -> Solution:
    """The safeguard: a descent from the best start, which cannot cycle, then one more try of Gauss-Newton."""
    criterion = partial(_criterion, matrices)
    B = min((start * _DIAGONAL_WEIGHT**0.25 for start in starts), key=lambda B: criterion(B).loss)
    search = Criterion(criterion).minimize(B, max_iter=max_iter, tol=tol, progress=progress)
    h, t, _ = matrices.correlate(search.estimate)
    search = replace(search, estimate=search.estimate / _energies(h, t)[:, None] ** 0.25)
    if search.n_iter == max_iter:
        return search
    again = _gauss_newton(
        matrices, search.estimate, max_iter=max_iter - search.n_iter, tol=tol, progress=progress
    )
    return replace(again if again.converged else search, n_iter=search.n_iter + again.n_iter)


def solve_mixed(matrices: MatrixSet, *, max_iter: int, tol: float, progress: Progress = silent) -> Solution:
    """The diagonalizer of any set that is not singular."""
    balancer = _balancer(matrices)
    matrices = matrices.transformed(balancer)
    start = generic_axes(matrices.hermitian)
    search = _gauss_newton(matrices, start, max_iter=max_iter, tol=tol, progress=progress)
    if not search.converged and (left := max_iter - search.n_iter):
        rest = _settle(matrices, [start, search.estimate], max_iter=left, tol=tol, progress=progress)
        search = replace(rest, n_iter=search.n_iter + rest.n_iter)
    return replace(search, estimate=search.estimate @ balancer)
