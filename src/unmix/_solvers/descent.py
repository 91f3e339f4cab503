"""Preconditioned L-BFGS over unmixing matrices, in relative steps W <- W + D W.

After Ablin, Cardoso and Gramfort (2018), *Faster independent component analysis by preconditioning
with Hessian approximations*, IEEE Transactions on Signal Processing 66.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._core.progress import Progress, silent
from .._core.quasi_newton import QuasiNewton
from .._core.solution import Solution


class Objective(Protocol):
    """A function of the unmixing matrix, whose slope is asked for only where a step is accepted."""

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        """``W``, with its rows rescaled if the objective fixes their scale, and the loss there."""

    def slope(self) -> tuple[np.ndarray, np.ndarray]:
        """At the last ``W``: the relative gradient G, and the curvatures h along each entry of D."""

    def settled(self, G: np.ndarray, D: np.ndarray) -> float:
        """The quantity to compare with the tolerance, given the gradient and the proposed step."""


@dataclass(frozen=True)
class Style:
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
    h: np.ndarray, style: Style, last: tuple[np.ndarray, np.ndarray] | None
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
_USUAL = Style()


def descend(
    objective: Objective,
    W: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    style: Style = _USUAL,
    progress: Progress = silent,
) -> Solution:
    """Minimise ``objective`` from ``W``. It has converged, too, when no step lowers it any further."""
    W, loss = objective.loss(W)
    G, h = objective.slope()
    newton, gradient = QuasiNewton(style.memory), _GRADIENTS.get(style.solver)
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
