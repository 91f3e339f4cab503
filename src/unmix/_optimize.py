"""What every iterative solver shares: its result, and one descent over matrices.

The descent is L-BFGS in relative steps W <- W + D W, preconditioned by a Hessian that couples only
D_ij with D_ji. See Ablin, Cardoso and Gramfort (2018), *Faster independent component analysis by
preconditioning with Hessian approximations*, IEEE Transactions on Signal Processing 66.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Generic, TypeVar

import numpy as np
from scipy.linalg.blas import daxpy, ddot  # on small matrices, several times quicker than NumPy's calls

from ._utils.linalg import adjoint
from ._utils.progress import Progress, silent

Estimate = TypeVar("Estimate")
Preconditioner = Callable[[np.ndarray], np.ndarray]
"""Applies the inverse of a positive definite approximate Hessian."""

SOLVERS = ("lbfgs", "natural-gradient", "gradient")
_BOUNDED_STEP_SIZES = tuple(0.3**k for k in range(10))
_ARMIJO = 1e-4  # the share of the promised gain that a step must reach (Nocedal and Wright 2006)
_STEPS_WITHOUT_GAIN = 20  # after so many, only rounding is left


class Status(StrEnum):
    """How a search ended."""

    CONVERGED = "converged"
    STALLED = "stalled"  # no step improves the result, yet the tolerance is not met
    OUT_OF_STEPS = "out of steps"

    @classmethod
    def at_end(cls, residual: float, tol: float) -> "Status":
        """Of a search that ends only at its tolerance or at its last step."""
        return cls.CONVERGED if residual < tol else cls.OUT_OF_STEPS


@dataclass(frozen=True)
class Solution(Generic[Estimate]):
    """What a solver found, and how its search ended. A closed form gives only the ``estimate``.

    For a linear solver, that is an unmixing matrix of the whitened data, in any scale and order.
    """

    estimate: Estimate
    n_iter: int = 0
    residual: float = 0.0  # the quantity that the solver compares with its tolerance
    status: Status = Status.CONVERGED

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED


def pair_solver(h: np.ndarray, p: np.ndarray | float = 1.0, q: np.ndarray | None = None) -> Preconditioner:
    """The map from G to the D, zero on its diagonal, with h_ij D_ij + p_ij conj(D_ji) + q_ij D_ji = G_ij.

    These are 2 x 2 systems, one for each pair: for real matrices [[h_ij, p], [p, h_ji]]. They must be
    positive definite. ``q`` arises only with pseudo-covariances. G may be a stack.
    """
    determinant = h * h.T - p * p
    if q is None:
        determinant.flat[:: len(h) + 1] = np.inf
        along, across = h.T / determinant, p / determinant
        return lambda G: along * G - across * adjoint(G)
    alpha, beta = determinant - abs(q) ** 2, 2 * p * q
    determinant = (alpha - abs(beta)) * (alpha + abs(beta))
    np.fill_diagonal(determinant, np.inf)

    def solve(G: np.ndarray) -> np.ndarray:
        gamma = h.T * G - p * adjoint(G) - q * G.mT
        return (alpha * gamma + beta * gamma.conj()) / determinant

    return solve


def lifted(h: np.ndarray, least: float = 0.05) -> np.ndarray:
    """Curvatures ``h``, raised until no block [[h_ij, 1], [1, h_ji]] has an eigenvalue under ``least``."""
    smallest = (h + h.T - np.sqrt((h - h.T) ** 2 + 4)) / 2
    return h + np.maximum(least - smallest, 0)


class Objective:
    """A function of a matrix W. Its derivatives are asked for only where a step is accepted."""

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        """``W``, with its rows rescaled if the objective fixes their scale, and the loss there."""
        raise NotImplementedError

    def derivatives(self) -> tuple[np.ndarray, Preconditioner]:
        """At the last ``W``: the relative gradient G, and the inverse of an approximate Hessian."""
        raise NotImplementedError

    def residual(self, G: np.ndarray, D: np.ndarray) -> float:
        """The quantity to compare with the tolerance, given the gradient and the proposed step."""
        raise NotImplementedError

    def is_negligible(self, gain: float, tol: float) -> bool:
        """Whether a descent may end whose last ten steps have together lowered the loss by only ``gain``."""
        return False

    def shorten(self, G: np.ndarray, D: np.ndarray) -> np.ndarray:
        """The step ``D``, cut to where the quadratic model can hold: no row moves by more than its length."""
        return D / max(1, np.sqrt(np.vecdot(D, D).max()))

    def move(self, W: np.ndarray, D: np.ndarray) -> np.ndarray:
        """``W`` after the step ``D``."""
        return W + D @ W


@dataclass(frozen=True)
class DescentOptions:
    """How a descent steps.

    Attributes
    ----------
    solver : one of ``SOLVERS``
    memory : int
        The number of steps that L-BFGS remembers.
    step_sizes : tuple of float
        What the line search tries, in order.
    rounding : float
        The relative error of the loss. A step that raises it by less is accepted.
    unchecked_below : float
        A step with a smaller residual is taken without a look at its loss and ends the descent, if the
        step before shrank the residual so fast that this one should pass. That saves a pass over the data.
    tighten_after, tightest : float
        The tolerance is halved after this many steps, cut to a third after twice as many, and so on
        until it is cut ``tightest`` times. Where a descent is slow, each step is only a small part of the
        way that is left.
    rescale : bool
        Scale the approximate Hessian to the curvature that the last step met. Where sources are not
        quite independent it is too stiff, and steps fall short.
    local_memory : bool
        Forget earlier steps after one with a residual over 0.2, and when the gradient falls tenfold. This
        suits a Hessian that becomes exact at the solution, which old steps would only spoil.
    try_gradient : bool
        After a failed line search, try the gradient itself before giving up.
    """

    solver: str = "lbfgs"
    memory: int = 10
    step_sizes: tuple[float, ...] = (1.0, 0.4, 0.1, 0.02)
    rounding: float = 0.0
    unchecked_below: float = 0.0
    tighten_after: float = np.inf
    tightest: float = 16
    rescale: bool = False
    local_memory: bool = False
    try_gradient: bool = False


def _as_vector(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A copy in double precision, and the same memory as a vector of real numbers."""
    copy = array.astype(complex if array.dtype.kind == "c" else float, order="C")
    return copy, copy.ravel().view(float)


class LBFGS:
    """Search directions that learn from the last few steps (Nocedal 1980), for real or complex matrices."""

    def __init__(self, options: DescentOptions) -> None:
        self.memory: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=options.memory)
        self.rescale = options.rescale

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        """Remember that ``step`` changed the gradient by ``change``."""
        s, y = _as_vector(step)[1], _as_vector(change)[1]
        if (curvature := ddot(s, y)) > 0:
            self.memory.append((s, y, 1 / curvature))

    def direction(self, G: np.ndarray, precondition: Preconditioner) -> np.ndarray:
        """The step to try, by the two-loop recursion."""
        if not self.memory:
            return precondition(-G)
        (downhill, q), weights = _as_vector(-G), []
        for s, y, rho in reversed(self.memory):
            weights.append(rho * ddot(s, q))
            daxpy(y, q, len(q), -weights[-1])
        D, r = _as_vector(precondition(downhill))
        if self.rescale:
            _, y, rho = self.memory[-1]
            r *= min(max(1 / (rho * np.vdot(y, precondition(y.reshape(G.shape)))), 0.5), 4)
        for s, y, rho in self.memory:
            daxpy(s, r, len(r), weights.pop() - rho * ddot(y, r))
        return D


def _line_search(
    objective: Objective, W: np.ndarray, D: np.ndarray, ceiling: float, sizes: tuple[float, ...]
) -> tuple[float, np.ndarray, float] | None:
    """The first of ``sizes`` whose step has a loss under ``ceiling``, with its matrix and that loss."""
    for size in sizes:
        trial, loss = objective.loss(objective.move(W, size * D))
        if loss < ceiling:
            return size, trial, loss
    return None


def descend(
    objective: Objective,
    W: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    options: DescentOptions = DescentOptions(),
    progress: Progress = silent,
) -> Solution[np.ndarray]:
    """Minimise ``objective`` from ``W``."""
    W, loss = objective.loss(W)
    G, precondition = objective.derivatives()
    lbfgs, first_order = LBFGS(options), options.solver != "lbfgs"
    rate = 1.0  # of the first-order solvers
    last_residual = 0.0  # before the last step, if that was a full one
    failed = False  # whether the last line search did
    slope = least_slope = abs(G).max()
    n_iter = last_gain = 0
    recent = deque([loss], maxlen=11)
    while True:
        D = lbfgs.direction(G, precondition)
        residual, goal = (
            objective.residual(G, D),
            tol / min(1 + n_iter / options.tighten_after, options.tightest),
        )
        if residual < goal or n_iter >= max_iter:
            return Solution(W, n_iter, residual, Status.at_end(residual, tol))
        if first_order:
            D = -rate * (G if options.solver == "natural-gradient" else np.linalg.solve(W @ W.T, G.T).T)
        elif failed and options.try_gradient:
            D = -G
        elif residual < options.unchecked_below and residual**2 < goal * last_residual:
            return Solution(objective.move(W, D), n_iter + 1, residual**2 / last_residual)

        D, slack = objective.shorten(G, D), options.rounding * (1 + abs(loss))
        found = _line_search(objective, W, D, loss + slack, options.step_sizes)
        if found is None:
            no_other_way = failed if options.try_gradient else not lbfgs.memory
            if no_other_way and (not first_order or rate < 1e-6):
                break
            lbfgs.memory.clear()
            size, last_residual = options.step_sizes[-1], 0.0
        else:
            old_loss, old_G = loss, G
            size, W, loss = found
            G, precondition = objective.derivatives()
            last_residual = min(residual, 10 * options.unchecked_below) if size == 1 else 0.0
            old_slope, slope = slope, abs(G).max()
            if loss < old_loss - slack or slope < least_slope:
                last_gain, least_slope = n_iter, min(slope, least_slope)
            if options.local_memory and (size * residual > 0.2 or slope < old_slope / 10):
                lbfgs.memory.clear()
            elif not first_order:
                lbfgs.learn(size * D, G - old_G)
        failed, rate = found is None, min(1.5 * size * rate, 1e3)
        n_iter += 1
        progress(f"residual {residual:.1e}")
        recent.append(loss)
        if len(recent) == recent.maxlen and objective.is_negligible(recent[0] - loss, tol):
            return Solution(W, n_iter, residual)
        if n_iter > last_gain + _STEPS_WITHOUT_GAIN:
            break
    return Solution(W, n_iter, residual, Status.CONVERGED if residual < tol else Status.STALLED)


def minimize_bounded(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    *,
    lower: np.ndarray,
    upper: np.ndarray,
    unit: np.ndarray,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution[np.ndarray]:
    """Projected L-BFGS on a vector, until the last three steps have each gained less than ``tol`` on average.

    ``function`` returns the loss and its gradient. ``unit`` is each parameter's natural step, in which
    the curvatures should be alike. SciPy's L-BFGS-B spends more on a call and a step than these functions do.
    """
    x, lbfgs = np.clip(start, lower, upper), LBFGS(DescentOptions(memory=20))
    loss, gradient = function(x)
    losses, gain = [loss], np.inf
    scale = 1 / (np.linalg.norm(gradient * unit) or 1)  # of the first inverse Hessian
    while gain >= tol and len(losses) <= max_iter:
        free = np.where(gradient > 0, x > lower, x < upper)
        direction = free * lbfgs.direction(free * gradient, partial(np.multiply, scale * unit**2))
        for size in _BOUNDED_STEP_SIZES:
            trial = np.clip(x + size * direction, lower, upper)
            loss, new_gradient = function(trial)
            if loss < losses[-1] + _ARMIJO * min(gradient @ (trial - x), 0):
                break
        else:
            if not lbfgs.memory:  # no step gains anything, which is less than ``tol``
                return Solution(x, max(len(losses) - 1, 1))
            lbfgs.memory.clear()
            continue
        step, change = trial - x, free * (new_gradient - gradient)
        lbfgs.learn(step, change)
        scale = step @ change / np.sum((change * unit) ** 2) if step @ change > 0 else 2 * scale
        x, gradient = trial, new_gradient
        losses.append(loss)
        gain = (losses[-4] - loss) / 3 if len(losses) > 3 else np.inf
        progress(f"gain {gain:.1e}")
    return Solution(x, len(losses) - 1, gain, Status.at_end(gain, tol))
