"""Joint diagonalization of positive definite matrices by the likelihood criterion of Pham (2001)."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._moments.scatter import two_scatter_unmixing
from .._optimize import Solution
from .._utils.linalg import adjoint, unit_rows
from .._utils.progress import Progress, silent
from .descent import DAMPING, Point, descend
from .matrices import congruent, contract, fixed_weights, hermitian_part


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
