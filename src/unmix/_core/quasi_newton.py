"""The memory of L-BFGS, over real or complex matrices and on top of any approximate Hessian."""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy, ddot  # on small matrices, several times quicker than NumPy's calls


def _copied(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A copy in double precision, and the same memory as a vector of real numbers."""
    copy = array.astype(complex if array.dtype.kind == "c" else float, order="C")
    return copy, copy.ravel().view(float)


class QuasiNewton:
    """Search directions that learn from the last few steps (Nocedal 1980)."""

    def __init__(self, length: int = 10) -> None:
        self.memory: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=length)

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """Remember that ``step`` changed the gradient by ``change``."""
        s, y = _copied(step)[1], _copied(change)[1]
        if (curvature := ddot(s, y)) > 0:
            self.memory.append((s, y, 1 / curvature))

    def direction(self, gradient: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The step to try. ``solve`` applies the inverse of a positive definite approximate Hessian."""
        if not self.memory:
            return solve(-gradient)
        (downhill, q), weights = _copied(-gradient), []
        for s, y, rho in reversed(self.memory):
            weights.append(rho * ddot(s, q))
            daxpy(y, q, len(q), -weights[-1])
        D, r = _copied(solve(downhill))
        for s, y, rho in self.memory:
            daxpy(s, r, len(r), weights.pop() - rho * ddot(y, r))
        return D
