"""L-BFGS within bounds, for the models whose parameters are more than an unmixing matrix."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._core.progress import Progress, silent
from .._core.quasi_newton import QuasiNewton

_MEMORY = 20
_STEP_SIZES = [0.3**k for k in range(10)]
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
    x, newton = np.clip(start, lower, upper), QuasiNewton(_MEMORY)
    value, gradient = function(x)
    losses, gain, scale = [value], np.inf, 1 / (np.linalg.norm(gradient * unit) or 1)
    while gain >= tol and len(losses) <= max_iter:
        free = np.where(gradient > 0, x > lower, x < upper)
        direction = free * newton.direction(free * gradient, partial(np.multiply, scale * unit**2))
        for size in _STEP_SIZES:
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
