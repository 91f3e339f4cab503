"""Joint diagonalization of positive definite matrices by the likelihood criterion of Pham (2001)."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._moments.scatter import two_scatter_unmixing
from .._optimize import Solution, pair_solver
from .._utils.linalg import adjoint, unit_rows
from .._utils.progress import Progress, silent
from .criterion import DAMPING, Criterion, Point
from .matrices import congruent, contract, fixed_weights, hermitian_part


def _criterion(stack: np.ndarray, weights: np.ndarray, B: np.ndarray) -> Point:
    """Half of Pham's criterion, but for a constant. The Hessian is that of Ablin et al. (2019)."""
    diagonals, Y = contract(stack, B, B.conj(), lambda d, chunk: weights[chunk, None] / d)
    d = diagonals.real
    curvature = (weights / d.T) @ d * (1 + DAMPING)
    gradient = adjoint(Y)
    gradient.flat[:: len(B) + 1] = 0
    loss = (weights @ np.log(d)).sum() / 2 - np.linalg.slogdet(B).logabsdet
    return Point(loss, gradient, pair_solver(curvature))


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
    criterion = Criterion(partial(_criterion, stack, weights))
    search = criterion.minimize(identity, max_iter=max_iter, tol=tol, progress=progress)
    return replace(search, estimate=unit_rows(search.estimate) @ start)
