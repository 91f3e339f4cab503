"""Preconditioned L-BFGS over unmixing matrices, in relative steps W <- W + D W.

After Ablin, Cardoso and Gramfort (2018), *Faster independent component analysis by preconditioning
with Hessian approximations*, IEEE Transactions on Signal Processing 66.
"""

from collections import deque
from typing import Protocol

import numpy as np

from .._core.progress import Progress, silent
from .solution import Solution

_MEMORY = 10
_LEAST_CURVATURE = 0.05
_STEP_SIZES = (1.0, 0.4, 0.1, 0.02)


class Objective(Protocol):
    """A function of the unmixing matrix, whose slope is asked for only where a step is accepted."""

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        """``W``, with its rows rescaled if the objective fixes their scale, and the loss there."""

    def slope(self) -> tuple[np.ndarray, np.ndarray]:
        """At the last ``W``: the relative gradient G, and the curvatures h along each entry of D."""

    def settled(self, G: np.ndarray, D: np.ndarray) -> float:
        """The quantity to compare with the tolerance, given the gradient and the proposed step."""


class _QuasiNewton:
    """Directions from the last few steps, on top of the 2 x 2 blocks [[h_ij, 1], [1, h_ji]]."""

    def __init__(self) -> None:
        self.memory: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        curvature = np.vdot(step, change)
        if curvature > 0:
            self.memory.append((step, change, 1 / curvature))

    def direction(self, G: np.ndarray, h: np.ndarray) -> np.ndarray:
        q, weights = G.copy(), []
        for step, change, rho in reversed(self.memory):
            weights.append(rho * np.vdot(step, q))
            q -= weights[-1] * change
        smallest = (h + h.T - np.sqrt((h - h.T) ** 2 + 4)) / 2
        h = h + np.maximum(_LEAST_CURVATURE - smallest, 0)
        D = (h.T * q - q.T) / (h * h.T - 1)
        for (step, change, rho), weight in zip(self.memory, reversed(weights), strict=True):
            D += (weight - rho * np.vdot(change, D)) * step
        return -D


def descend(
    objective: Objective, W: np.ndarray, *, max_iter: int, tol: float, progress: Progress = silent
) -> Solution:
    """Minimise ``objective`` from ``W``. It has converged, too, when no step lowers it any further."""
    W, loss = objective.loss(W)
    G, h = objective.slope()
    newton, n_iter = _QuasiNewton(), 0
    while True:
        D = newton.direction(G, h)
        residual = objective.settled(G, D)
        if residual < tol or n_iter >= max_iter:
            return Solution(W, n_iter, residual, residual < tol)
        D /= max(1, np.sqrt(np.vecdot(D, D).max()))
        for size in _STEP_SIZES:
            trial, trial_loss = objective.loss(W + size * D @ W)
            if trial_loss < loss:
                W, loss, previous = trial, trial_loss, G
                G, h = objective.slope()
                newton.learn(size * D, G - previous)
                break
        else:
            if not newton.memory:
                return Solution(W, n_iter, residual)
            newton.memory.clear()
        n_iter += 1
        progress(f"residual {residual:.1e}")
