"""L-BFGS within bounds, for the models whose parameters are more than an unmixing matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from .._core.progress import Progress, silent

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

    ``unit`` is each parameter's natural step, in which the curvatures should be alike.
    """
    losses: list[float] = []

    def in_units(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = function(x * unit)
        return value, gradient * unit

    def gain() -> float:
        return (losses[-1 - _WINDOW] - losses[-1]) / _WINDOW if len(losses) > _WINDOW else np.inf

    def after_step(intermediate_result: Any) -> None:
        losses.append(intermediate_result.fun)
        progress(f"gain {gain():.1e}")
        if gain() < tol:
            raise StopIteration

    result = scipy.optimize.minimize(
        in_units,
        start / unit,
        jac=True,
        method="L-BFGS-B",
        bounds=scipy.optimize.Bounds(lower / unit, upper / unit),
        callback=after_step,
        options={"maxiter": max_iter, "ftol": 0, "gtol": 0, "maxls": 10, "maxcor": 20},
    )
    return Search(result.x * unit, len(losses), gain(), gain() < tol or len(losses) < max_iter)
