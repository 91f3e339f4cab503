"""What every linear solver and joint diagonalizer returns.

The memory of L-BFGS, over real or complex matrices and on top of any approximate Hessian.

Preconditioned L-BFGS over unmixing matrices, in relative steps W <- W + D W.

After Ablin, Cardoso and Gramfort (2018), *Faster independent component analysis by preconditioning
with Hessian approximations*, IEEE Transactions on Signal Processing 66.

L-BFGS within bounds, for the models whose parameters are more than an unmixing matrix.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.blas import daxpy, ddot  # on small matrices, several times quicker than NumPy's calls

from ._utils.progress import Progress, silent


@dataclass(frozen=True)
class Solution:
    """An unmixing matrix for whitened data, in any scale and order, and how the search for it ended.

    A closed form leaves the other fields as they are.
    """

    unmixing: np.ndarray
    n_iter: int = 0
    residual: float = 0.0  # the quantity that the solver compares with its tolerance
    converged: bool = True
    identifiable: np.ndarray | None = None  # per row, where the solver can tell


def _copied(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A copy in double precision, and the same memory as a vector of real numbers."""
    copy = array.astype(complex if array.dtype.kind == "c" else float, order="C")
    return copy, copy.ravel().view(float)


class LBFGS:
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


class Objective(Protocol):
    """A function of the unmixing matrix, whose slope is asked for only where a step is accepted."""

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        """``W``, with its rows rescaled if the objective fixes their scale, and the loss there."""

    def slope(self) -> tuple[np.ndarray, np.ndarray]:
        """At the last ``W``: the relative gradient G, and the curvatures h along each entry of D."""

    def settled(self, G: np.ndarray, D: np.ndarray) -> float:
        """The quantity to compare with the tolerance, given the gradient and the proposed step."""


@dataclass(frozen=True)
class DescentOptions:
    """How a descent steps.

    Attributes
    ----------
    solver : one of ``SOLVERS``
    trust : float
        A quasi-Newton step with a residual below this is taken unseen and ends the descent, if the
        step before shrank the residual so fast that this one should pass. That saves a whole pass.
    patience : float
        The tolerance is halved after this many steps, cut to a third after twice as many, and so on
        down to a sixteenth. Where a descent is slow, each step is only a small part of the way that is left.
    calibrate : bool
        Scale the approximate Hessian to the curvature that the last step met. Where sources are not
        quite independent it is too stiff, and steps fall short.
    rescue : bool
        After a failed line search, try the gradient itself before giving up.
    """

    memory: int = 10
    least_curvature: float = 0.05
    step_sizes: tuple[float, ...] = (1.0, 0.4, 0.1, 0.02)
    longest_step: float = 1.0
    solver: str = "lbfgs"
    trust: float = 0.0
    patience: float = np.inf
    calibrate: bool = False
    rescue: bool = False


def _inverse_hessian(
    h: np.ndarray, style: DescentOptions, last: tuple[np.ndarray, np.ndarray] | None
) -> Callable[[np.ndarray], np.ndarray]:
    """A solver of the 2 x 2 blocks [[h_ij, 1], [1, h_ji]], with their small eigenvalues lifted."""
    lifted = h + np.maximum(style.least_curvature - (h + h.T - np.sqrt((h - h.T) ** 2 + 4)) / 2, 0)
    across = 1 / (lifted * lifted.T - 1)
    along = lifted.T * across
    np.fill_diagonal(across, 0)
    np.fill_diagonal(along, 1 / np.maximum(h.diagonal() + 1, style.least_curvature))
    gain = 1.0
    if style.calibrate and last is not None and (met := np.vdot(*last)) > 0:
        change = last[1]
        gain = min(max(met / np.vdot(change, along * change - across * change.T), 0.5), 4)
    return lambda G: gain * (along * G - across * G.T)


def _natural_gradient(W: np.ndarray, G: np.ndarray) -> np.ndarray:
    return -G


def _plain_gradient(W: np.ndarray, G: np.ndarray) -> np.ndarray:
    """The step -dL/dW = -G W^-T, as a relative step."""
    return -np.linalg.solve(W @ W.T, G.T).T


_GRADIENTS = {"natural-gradient": _natural_gradient, "gradient": _plain_gradient}
SOLVERS = ("lbfgs", *_GRADIENTS)
_USUAL = DescentOptions()


def descend(
    objective: Objective,
    W: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    style: DescentOptions = _USUAL,
    progress: Progress = silent,
) -> Solution:
    """Minimise ``objective`` from ``W``. It has converged, too, when no step lowers it any further."""
    W, loss = objective.loss(W)
    G, h = objective.slope()
    newton, gradient = LBFGS(style.memory), _GRADIENTS.get(style.solver)
    n_iter, before, reach, failed = 0, 0.0, 1.0, False
    last: tuple[np.ndarray, np.ndarray] | None = None  # a step, and how it changed the gradient
    while True:
        D = newton.direction(G, _inverse_hessian(h, style, last))
        residual, goal = objective.settled(G, D), tol / min(1 + n_iter / style.patience, 16)
        if residual < goal or n_iter >= max_iter:
            return Solution(W, n_iter, residual, residual < tol)
        if gradient is not None:
            D = reach * gradient(W, G)
        elif failed and style.rescue:
            D = -G
        elif residual < style.trust and residual**2 < goal * before:
            return Solution(W + D @ W, n_iter + 1, residual**2 / before)
        D /= max(1, np.sqrt(np.vecdot(D, D).max()) / style.longest_step)
        for size in style.step_sizes:
            trial, trial_loss = objective.loss(W + size * D @ W)
            if trial_loss < loss:
                W, loss, previous, failed = trial, trial_loss, G, False
                before = min(residual, 10 * style.trust) * (size == 1)  # only a sound step predicts the next
                G, h = objective.slope()
                if gradient is None:
                    newton.learn(*(last := (size * D, G - previous)))
                break
        else:
            stuck = failed if style.rescue else not newton.memory
            if stuck and (gradient is None or reach < 1e-6):
                return Solution(W, n_iter, residual)
            newton.memory.clear()
            before, failed, last = 0.0, True, None
        n_iter, reach = n_iter + 1, min(1.5 * size * reach, 1e3)  # gradient steps keep their length
        progress(f"residual {residual:.1e}")


_MEMORY = 20
_BOUNDED_STEP_SIZES = [0.3**k for k in range(10)]
_SUFFICIENT = 1e-4  # of the gain that the gradient promises
_WINDOW = 3  # one short step is no sign of a minimum


class Search(NamedTuple):
    """Where a search ended. ``gain`` is how far the loss fell per step, over the last few."""

    x: np.ndarray
    n_iter: int
    gain: float
    converged: bool


def minimize_within(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    *,
    lower: np.ndarray,
    upper: np.ndarray,
    unit: np.ndarray,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Search:
    """Minimise ``function``, which also returns its gradient, until steps gain less than ``tol`` or nothing.

    ``unit`` is each parameter's natural step, in which the curvatures should be alike. Steps are clipped
    to the bounds. SciPy's L-BFGS-B, which is exact about them, spends more on a step than on the function.
    """
    x, newton = np.clip(start, lower, upper), LBFGS(_MEMORY)
    value, gradient = function(x)
    losses, gain, scale = [value], np.inf, 1 / (np.linalg.norm(gradient * unit) or 1)
    while gain >= tol and len(losses) <= max_iter:
        free = np.where(gradient > 0, x > lower, x < upper)
        direction = free * newton.direction(free * gradient, partial(np.multiply, scale * unit**2))
        for size in _BOUNDED_STEP_SIZES:
            trial = np.clip(x + size * direction, lower, upper)
            value, slope = function(trial)
            if value < losses[-1] + _SUFFICIENT * min(gradient @ (trial - x), 0):
                break
        else:
            if not newton.memory:
                return Search(x, max(len(losses) - 1, 1), gain, converged=True)
            newton.memory.clear()
            continue
        step, change = trial - x, free * (slope - gradient)
        newton.learn(step, change)
        scale = step @ change / np.sum((change * unit) ** 2) if step @ change > 0 else 2 * scale
        x, gradient = trial, slope
        losses.append(value)
        gain = (losses[-1 - _WINDOW] - value) / _WINDOW if len(losses) > _WINDOW else np.inf
        progress(f"gain {gain:.1e}")
    return Search(x, len(losses) - 1, gain, gain < tol)
