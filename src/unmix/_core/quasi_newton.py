"""The memory of L-BFGS, over real or complex matrices and on top of any approximate Hessian."""

from collections import deque
from collections.abc import Callable

import numpy as np


class QuasiNewton:
    """Search directions that learn from the last few steps (Nocedal 1980)."""

    def __init__(self, length: int = 10) -> None:
        self.memory: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=length)

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """Remember that ``step`` changed the gradient by ``change``."""
        curvature = np.vdot(step, change).real
        if curvature > 0:
            self.memory.append((step, change, 1 / curvature))

    def direction(self, gradient: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The step to try. ``solve`` applies the inverse of a positive definite approximate Hessian."""
        q, weights = gradient.copy(), []
        for step, change, rho in reversed(self.memory):
            weights.append(rho * np.vdot(step, q).real)
            q -= weights[-1] * change
        D = solve(q)
        for (step, change, rho), weight in zip(self.memory, reversed(weights), strict=True):
            D += (weight - rho * np.vdot(change, D).real) * step
        return -D
