"""Joint diagonalization of positive definite matrices by the likelihood criterion of Pham (2001)."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._core.checks import require_count, require_positive
from .._core.linalg import adjoint, unit_rows
from .._core.progress import Progress, silent
from .._core.solution import Solution
from .._core.threads import own_threads
from ..moments.scatter import two_scatter_unmixing
from ._checks import as_matrix, as_numbers, as_stack
from ._descent import DAMPING, Point, descend
from ._matrices import MatrixSet, congruent, contract, hermitian_part, map_chunks
from ._result import Diagonalization, conclude
from ._starts import fixed_weights

_SINGULAR = 1e-13


def _criterion(stack: np.ndarray, weights: np.ndarray, B: np.ndarray) -> Point:
    """Half of Pham's criterion, but for a constant. The Hessian is that of Ablin et al. (2019)."""
    diagonals, Y = contract(stack, B, B.conj(), lambda d, chunk: weights[chunk, None] / d)
    d = diagonals.real
    W = (weights / d.T) @ d * (1 + DAMPING)
    determinant, gradient = W * W.T - 1, adjoint(Y)
    gradient.flat[:: len(B) + 1], determinant.flat[:: len(B) + 1] = 0, np.inf
    loss = (weights @ np.log(d)).sum() / 2 - np.linalg.slogdet(B).logabsdet
    return Point(loss, gradient, lambda G: (W.T * G - adjoint(G)) / determinant)


def solve_pham(
    stack: np.ndarray, weights: np.ndarray, *, max_iter: int, tol: float, progress: Progress = silent
) -> Solution:
    """The diagonalizer of positive definite matrices, with weights that sum to 1."""
    # The start diagonalizes two means of the matrices, and so solves an exact set at once.
    others = weights * fixed_weights(len(stack))
    mean, other = (np.array([weights, others]) @ stack.reshape(len(stack), -1)).reshape(2, *stack.shape[1:])
    start = two_scatter_unmixing(mean, other)
    stack = congruent(stack, start, start.conj(), hermitian_part)
    identity = np.eye(len(start), dtype=stack.dtype)
    search = descend(
        partial(_criterion, stack, weights), identity, max_iter=max_iter, tol=tol, progress=progress
    )
    return replace(search, unmixing=unit_rows(search.unmixing) @ start)


def _least_pivot(stack: np.ndarray) -> float:
    """The smallest share of a channel's variance that earlier channels leave unexplained, or 0."""
    try:
        return float(
            (np.linalg.cholesky(stack).diagonal(0, 1, 2).real ** 2 / stack.diagonal(0, 1, 2).real).min()
        )
    except np.linalg.LinAlgError:
        return 0.0


def _positive_definite(hermitian: ArrayLike) -> np.ndarray:
    stack = hermitian_part(as_stack(hermitian, "hermitian"))
    if min(map_chunks(lambda chunk: _least_pivot(stack[chunk]), stack)) < _SINGULAR:
        values = np.linalg.eigvalsh(stack)
        worst = (values[:, 0] / np.maximum(abs(values).max(axis=1), np.finfo(float).tiny)).argmin()
        raise ValueError(
            f"Pham's criterion needs positive definite matrices, but matrix {worst} is singular or "
            f"indefinite: its eigenvalues run from {values[worst, 0]:.3g} to {values[worst, -1]:.3g}. "
            "joint_diagonalize takes such matrices."
        )
    return stack


def _shares(weights: ArrayLike | None, n_matrices: int) -> np.ndarray:
    array = np.ones(n_matrices) if weights is None else as_numbers(weights, "weights", "(n_matrices,)")
    if array.shape != (n_matrices,) or array.dtype.kind == "c" or array.min() < 0 or not array.any():
        raise ValueError(
            f"weights must be {n_matrices} numbers, one a matrix, none negative and not all zero."
        )
    return array / array.sum()


def pham_criterion(B: ArrayLike, hermitian: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The weighted mean of ``log det diag(D) - log det D`` over ``D = B C B^H``; 0 if all are diagonal.

    Examples
    --------
    >>> round(pham_criterion(np.eye(2), [[[1, 0.6], [0.6, 1]]]), 4)
    0.4463
    """
    stack, rows = _positive_definite(hermitian), as_matrix(B, "B")
    if rows.shape != stack.shape[1:]:
        raise ValueError(f"B has shape {rows.shape}, but the matrices have shape {stack.shape[1:]}.")
    D = rows @ stack @ adjoint(rows)
    gaps = np.log(D.diagonal(0, 1, 2).real).sum(axis=1) - np.linalg.slogdet(D).logabsdet
    return float(_shares(weights, len(stack)) @ gaps)


def pham_diagonalize(
    hermitian: ArrayLike, weights: ArrayLike | None = None, *, max_iter: int = 2000, tol: float = 1e-6
) -> Diagonalization:
    """The B that minimizes ``pham_criterion``, scaled so that the mean matrix gets a unit diagonal.

    For the covariances of windows, weighted by their lengths, this is the maximum-likelihood separation
    of Gaussian sources whose variances change from window to window.

    Parameters
    ----------
    hermitian : array of shape (n_matrices, n, n)
        Positive definite.
    weights : array of shape (n_matrices,), optional
    max_iter : int
    tol : float
        It stops when a step would add less than this much of any row to another.

    References
    ----------
    Pham (2001), *Joint approximate diagonalization of positive definite Hermitian matrices*, SIAM Journal
    on Matrix Analysis and Applications 22. Ablin, Cardoso and Gramfort (2019), *Beyond Pham's algorithm
    for joint diagonalization*, ESANN.

    Examples
    --------
    >>> matrices = [[[2, 1], [1, 1]], [[5, 1], [1, 1]]]
    >>> pham_criterion(pham_diagonalize(matrices).diagonalizer, matrices) < 1e-12
    True
    """
    with own_threads():
        stack = _positive_definite(hermitian)
        search = solve_pham(
            stack,
            _shares(weights, len(stack)),
            max_iter=require_count(max_iter, "max_iter"),
            tol=require_positive(tol, "tol"),
        )
    return conclude(search, MatrixSet.of(stack), "pham_diagonalize")
