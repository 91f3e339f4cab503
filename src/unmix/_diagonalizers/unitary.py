"""Joint diagonalization by a unitary matrix: the criterion of Cardoso and Souloumiac (1996)."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._optimize import Solution
from .._utils.linalg import adjoint
from .._utils.progress import Progress, silent
from .criterion import DAMPING, Criterion, Point
from .matrices import MatrixSet, generic_axes


def _criterion(matrices: MatrixSet, U: np.ndarray) -> Point:
    """Minus the energy on the diagonals, which is the energy off them but for a constant."""
    h, _, Y = matrices.correlate(U)
    P = h.T @ h
    energy = P.diagonal()
    curvature = (energy + energy[:, None] - 2 * P) / 2 + DAMPING
    gradient = (Y - adjoint(Y)) / 2
    curvature += abs(gradient)  # far from the solution, no pair rotates by more than a radian
    return Point(-energy.sum() / 4, gradient, lambda G: G / curvature)


class _UnitaryCriterion(Criterion):
    def move(self, W: np.ndarray, D: np.ndarray) -> np.ndarray:
        """The Cayley transform of the skew-Hermitian D, applied to W."""
        return np.linalg.solve(np.eye(len(D)) - D / 2, W + D @ W / 2)


def jacobi_rotations(differences: np.ndarray, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Jacobi rotations ``(n_pairs, 2, 2)``, and by how much each raises the energy of the diagonals.

    The arguments are M_kk - M_ll and M_kl, each ``(n_pairs, n_matrices)``.
    """
    is_complex = entries.dtype.kind == "c"
    g = np.stack([differences, 2 * entries.real, *[2 * entries.imag] * is_complex], axis=1)
    gram = g @ g.mT
    values, vectors = np.linalg.eigh(gram)
    v = vectors[:, :, -1] * np.where(vectors[:, :1, -1] < 0, -1, 1)
    c = np.sqrt((1 + v[:, 0]) / 2)
    s = (v[:, 1] + 1j * v[:, 2] if is_complex else v[:, 1]) / (2 * c)
    return np.array([[c, s], [-s.conj(), c]]).transpose(2, 0, 1), (values[:, -1] - gram[:, 0, 0]) / 2


def rotate_pairs(U: np.ndarray, pairs: np.ndarray, rotations: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """U with the rows of some ``pairs`` rotated: those that gain most, and no row twice."""
    U, rotated = U.copy(), set[int]()
    for number in np.argsort(-gains, kind="stable"):
        if rotated.isdisjoint(pair := pairs[number].tolist()):
            U[pair] = rotations[number] @ U[pair]
            rotated.update(pair)
    return U


def _escape(matrices: MatrixSet, U: np.ndarray) -> np.ndarray | None:
    """U with pairs rotated out of a saddle, or None if every pair is at its best angle."""
    M = matrices.transformed(U).hermitian
    h, parts = M.diagonal(0, 1, 2).real, M.view(float)
    off = np.einsum("akl,akl->kl", parts, parts).reshape(len(U), len(U), -1).sum(axis=2)
    P = h.T @ h
    # At a stationary point, a pair can gain only if its own entries outweigh its difference.
    pairs = np.argwhere(np.triu(4 * off > P.diagonal() + P.diagonal()[:, None] - 2 * P, 1))
    if not len(pairs):
        return None
    first, second = pairs.T
    rotations, gains = jacobi_rotations((h[:, first] - h[:, second]).T, M[:, first, second].T)
    useful = (abs(rotations[:, 0, 1]) > 0.3) & (gains > 1e-12)
    return rotate_pairs(U, pairs[useful], rotations[useful], gains[useful]) if useful.any() else None


def solve_unitary(stack: np.ndarray, *, max_iter: int, tol: float, progress: Progress = silent) -> Solution:
    """The unitary diagonalizer of a stack of Hermitian matrices."""
    n = stack.shape[1]
    stack = stack / (abs(stack).max() or 1)
    # Multiples of the identity are the same in every basis, and would only cost precision.
    stack[:, range(n), range(n)] -= stack.diagonal(0, 1, 2).mean(axis=1, keepdims=True)
    stack /= np.linalg.norm(stack) / np.sqrt(n) or 1
    matrices, n_iter = MatrixSet.of(stack), 0
    criterion = _UnitaryCriterion(partial(_criterion, matrices))
    U: np.ndarray | None = generic_axes(stack)
    while U is not None:
        search = criterion.minimize(U, max_iter=max_iter - n_iter, tol=tol, progress=progress)
        n_iter += search.n_iter
        U = _escape(matrices, search.estimate) if n_iter < max_iter else None
    return replace(search, n_iter=n_iter)
