"""Fixed-point iteration (Hyvarinen 1999): FastICA, projection pursuit and the default's start."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._blocks import Samples, add_up, column_sums, is_tensor, like, namespace, pieces, sum_shares, to_numpy
from .._core.linalg import orthonormal_rows, unit_rows
from .._core.progress import Progress, silent
from .._core.solution import Solution

Nonlinearity = Callable[[Any], tuple[Any, Any]]
"""Maps outputs ``(n_samples, n)``, which it may overwrite, to g(y) and the column sums of g'(y)."""


def log_cosh(Y: Any) -> tuple[Any, Any]:
    """g = tanh, the derivative of log cosh."""
    g = namespace(Y).tanh(Y, out=Y)
    return g, len(g) - column_sums(g * g)


def steep_log_cosh(Y: Any, alpha: float) -> tuple[Any, Any]:
    """g = tanh(alpha y)."""
    Y *= alpha
    g, slopes = log_cosh(Y)
    return g, alpha * slopes


def gaussian(Y: Any) -> tuple[Any, Any]:
    """g = y exp(-y^2 / 2), which ignores outliers."""
    squares = Y * Y
    bell = namespace(Y).exp(-0.5 * squares.clip(max=100))  # the clip keeps slow subnormal numbers out
    Y *= bell
    return Y, column_sums(bell - squares * bell)


def cube(Y: Any) -> tuple[Any, Any]:
    """g = y^3, which seeks extremes of kurtosis."""
    squares = Y * Y
    Y *= squares
    return Y, 3 * column_sums(squares)


def _sums(Z: Any, W: np.ndarray, nonlinearity: Nonlinearity) -> tuple[Any, Any]:
    columns = like(Z, W.T)

    def of_piece(block: Any) -> tuple[Any, Any]:
        g, slopes = nonlinearity(block @ columns)
        return like(Z, g.T @ block, float), like(Z, slopes, float)

    return add_up(of_piece(Z[rows]) for rows in pieces(Z))


def newton_update(Z: Samples, nonlinearity: Nonlinearity, W: np.ndarray) -> np.ndarray:
    """E[g(y) z] - E[g'(y)] w for each row w of ``W``, on whitened ``Z``."""
    products, slopes = sum_shares(partial(_sums, W=W, nonlinearity=nonlinearity), Z)
    return (products - slopes[:, None] * W) / len(Z)


def symmetric_fixed_points(
    update: Callable[[np.ndarray], np.ndarray],
    W: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    summary: Callable[[np.ndarray], float] = np.max,
    beside: Samples = None,
    progress: Progress = silent,
) -> Solution:
    """Repeat ``W <- update(W)``, made orthonormal, until the rows' 1 - |cos| are below ``tol``.

    The algebra is done ``beside`` the samples: on the host it would cost more than a GPU's pass.
    """
    change = np.inf
    for n_iter in range(1, max_iter + 1):
        moved = like(beside, update(W), W.dtype) if is_tensor(beside) else update(W)
        W, previous = to_numpy(orthonormal_rows(moved, namespace(moved))), W
        change = float(summary(abs(1 - abs(np.vecdot(W, previous)))))
        progress(f"change {change:.1e}")
        if change < tol:
            return Solution(W, n_iter, change)
    return Solution(W, max_iter, change, converged=False)


def rough_fastica(
    Z: Samples, *, max_iter: int = 100, tol: float = 1e-4, summary: Callable[[np.ndarray], float] = np.max
) -> np.ndarray:
    """Where FastICA gets to from the identity, converged or not: a start for a dearer method."""
    update, W = partial(newton_update, Z, log_cosh), np.eye(Z.shape[1])
    return symmetric_fixed_points(update, W, max_iter=max_iter, tol=tol, summary=summary, beside=Z).unmixing


def _update_apart(update: Callable[[np.ndarray], np.ndarray], found: np.ndarray, w: np.ndarray) -> np.ndarray:
    w = update(w)
    return w - w @ found.T @ found


def deflated_fixed_points(
    update: Callable[[np.ndarray], np.ndarray],
    W: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """Iterate one row of ``W`` after another, each kept orthogonal to those before it."""
    found, solutions = W[:0], []
    for start in unit_rows(W):
        apart = partial(_update_apart, update, found)
        solutions.append(
            symmetric_fixed_points(apart, start[None], max_iter=max_iter, tol=tol, progress=progress)
        )
        found = np.vstack([found, solutions[-1].unmixing])
    return worst_of(solutions, found)


def worst_of(solutions: list[Solution], unmixing: np.ndarray) -> Solution:
    """``unmixing``, with the record of the slowest of the searches that made it."""
    return Solution(
        unmixing,
        max(solution.n_iter for solution in solutions),
        max(solution.residual for solution in solutions),
        all(solution.converged for solution in solutions),
    )
