"""The criteria of joint diagonalization as objectives of the descent, to be solved down to rounding."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._optimize import DescentOptions, Objective, Preconditioner, Solution, Status, descend
from .._utils.progress import Progress

DAMPING = 1e-12  # keeps the Hessian of a pair invertible when nothing tells the two apart
_FLAT = 1e-14  # a gradient of this size, beside a Hessian of size 1, is rounding
_OPTIONS = DescentOptions(
    memory=8, step_sizes=tuple(0.3**k for k in range(12)), rounding=1e-13, local_memory=True
)


class Point(NamedTuple):
    """A criterion at B. The gradient and the approximate Hessian refer to D in B <- (I + D) B."""

    loss: float
    gradient: np.ndarray
    precondition: Preconditioner


def limited(D: np.ndarray) -> np.ndarray:
    """The step D, cut to where a model of separate pairs can hold and I + D is invertible."""
    size = abs(D)
    if size.sum(axis=1).max() < 0.5:
        return D
    D = D / np.maximum(1, 2 * np.maximum(size, size.T))
    gram = D @ D.conj().T
    gram = gram @ gram
    return D / max(1, np.linalg.norm(gram @ gram) ** 0.125 / 0.9)  # just above the spectral norm


class Criterion(Objective):
    """A function from an invertible B to its ``Point``. The residual is the step's largest entry."""

    def __init__(self, evaluate: Callable[[np.ndarray], Point]) -> None:
        self.evaluate, self._least_slope = evaluate, np.inf

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        self._trial = self.evaluate(W)
        return W, self._trial.loss

    def derivatives(self) -> tuple[np.ndarray, Preconditioner]:
        _, gradient, self._precondition = self._trial
        return gradient, self._precondition

    def residual(self, G: np.ndarray, D: np.ndarray) -> float:
        self._least_slope = min(self._least_slope, abs(G).max())
        self._step = D if self._least_slope >= _FLAT else np.zeros_like(D)
        self._length = float(abs(self._step).max())
        return self._length

    def shorten(self, G: np.ndarray, D: np.ndarray) -> np.ndarray:
        if self._length * len(D) <= 0.5:
            return D
        D = limited(D)
        if np.vdot(D, G).real < 0:
            return D
        D = -self._precondition(G)  # limiting has turned the step uphill
        return D / max(1, 2 * np.linalg.norm(D, 2))

    def minimize(self, B: np.ndarray, *, max_iter: int, tol: float, progress: Progress) -> Solution:
        """Descend from ``B``. The step that is found to be within ``tol`` is taken too."""
        self._least_slope = np.inf
        found = descend(self, B, max_iter=max_iter, tol=tol, options=_OPTIONS, progress=progress)
        B = self.move(found.estimate, self._step) if found.converged else found.estimate
        if found.status is Status.STALLED and self._least_slope**2 < _OPTIONS.rounding:
            # At a minimum that is not unique, the steps among equal solutions never shrink.
            found = replace(found, status=Status.CONVERGED)
        return replace(found, estimate=B, n_iter=max(found.n_iter, 1))
