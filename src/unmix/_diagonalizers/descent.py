"""The descent that all three criteria share: L-BFGS in relative steps, over a Hessian of pairs.

Exact sets of matrices are solved down to rounding, on real, complex or unitary B. The solvers that work
on samples have another descent, which stops at their sampling error and spends as few passes as it can.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._optimize import LBFGS, Solution
from .._utils.progress import Progress

DAMPING = 1e-12  # keeps the Hessian of a pair invertible when nothing tells the two apart
_PATIENCE = 20  # steps within which the loss or the gradient must reach a new low
_MEMORY = 8
_QUADRATIC = 0.2  # a longer step teaches nothing about the Hessian at its end
_FLAT = 1e-14  # a gradient of this size, beside a Hessian of size 1, is rounding
_LOSS_ROUNDING = 1e-13
_STEP_SIZES = [0.3**k for k in range(12)]


class Point(NamedTuple):
    """A criterion at B. The gradient and the approximate Hessian refer to D in B <- (I + D) B."""

    loss: float
    gradient: np.ndarray
    solve: Callable[[np.ndarray], np.ndarray]  # applies the inverse Hessian


def limited(D: np.ndarray) -> np.ndarray:
    """The step D, shortened to where a model of separate pairs can hold and I + D is invertible."""
    size = abs(D)
    if size.sum(axis=1).max() < 0.5:
        return D
    D = D / np.maximum(1, 2 * np.maximum(size, size.T))
    gram = D @ D.conj().T
    gram = gram @ gram
    return D / max(1, np.linalg.norm(gram @ gram) ** 0.125 / 0.9)  # just above the spectral norm


def shear(B: np.ndarray, D: np.ndarray) -> np.ndarray:
    """(I + D) B."""
    return B + D @ B


def descend(
    criterion: Callable[[np.ndarray], Point],
    B: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    progress: Progress,
    move: Callable[[np.ndarray, np.ndarray], np.ndarray] = shear,
) -> Solution:
    """Lower ``criterion`` at every step, until the next would change no entry of D by ``tol``."""
    point, newton, n_iter, deadline = criterion(B), LBFGS(_MEMORY), 0, _PATIENCE
    previous = least = lowest = np.inf
    while True:
        slope, rounding = abs(point.gradient).max(), _LOSS_ROUNDING * (1 + abs(point.loss))
        if slope < 0.1 * previous:  # the Hessian of pairs is doing well, and older steps would mislead it
            newton.memory.clear()
        D, previous = newton.direction(point.gradient, point.solve), slope
        residual = float(abs(D).max())
        if residual < tol:
            return Solution(move(B, D), max(n_iter, 1), residual)
        if slope < least or point.loss < lowest - rounding:
            least, lowest, deadline = min(slope, least), point.loss, n_iter + _PATIENCE
        if slope < _FLAT or n_iter > deadline:  # only rounding is left
            return Solution(B, max(n_iter, 1), residual)
        if n_iter >= max_iter:
            return Solution(B, n_iter, residual, converged=False)
        if residual * len(D) > 0.5:
            D = limited(D)
            if np.vdot(D, point.gradient).real >= 0:  # limiting has turned the step uphill
                newton.memory.clear()
                D = -point.solve(point.gradient)
                D /= max(1, 2 * np.linalg.norm(D, 2))
        for size in _STEP_SIZES:
            step = size * D
            moved = move(B, step)
            trial = criterion(moved)
            if trial.loss < point.loss + rounding:
                if size * residual < _QUADRATIC:
                    newton.learn(step, trial.gradient - point.gradient)
                else:
                    newton.memory.clear()
                B, point = moved, trial
                break
        else:
            if not newton.memory:
                return Solution(B, n_iter + 1, residual)
            newton.memory.clear()
        n_iter += 1
        progress(f"step {residual:.1e}")
