"""FastICA's fixed-point iteration (Hyvarinen 1999), and the default's start, which is made of it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._backend import (
    Samples,
    add_up,
    cache_chunks,
    column_sums,
    is_tensor,
    like,
    namespace,
    sum_chunks,
    to_numpy,
)
from .._optimize import DescentOptions, Solution, Status, descend
from .._utils.linalg import inverse_root, orthonormal_rows, unit_rows
from .._utils.progress import Progress, silent
from .densities import Densities, MutualInformation, OutputEntropy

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

    def of_chunk(block: Any) -> tuple[Any, Any]:
        g, slopes = nonlinearity(block @ columns)
        return like(Z, g.T @ block, float), like(Z, slopes, float)

    return add_up(of_chunk(Z[rows]) for rows in cache_chunks(Z))


def newton_update(Z: Samples, nonlinearity: Nonlinearity, W: np.ndarray) -> np.ndarray:
    """E[g(y) z] - E[g'(y)] w for each row w of ``W``, on whitened ``Z``."""
    products, slopes = sum_chunks(partial(_sums, W=W, nonlinearity=nonlinearity), Z)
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
    return Solution(W, max_iter, change, Status.OUT_OF_STEPS)


def rough_fastica(
    Z: Samples, *, max_iter: int = 100, tol: float = 1e-4, summary: Callable[[np.ndarray], float] = np.max
) -> np.ndarray:
    """Where FastICA gets to from the identity, converged or not: a start for a dearer method."""
    update, W = partial(newton_update, Z, log_cosh), np.eye(Z.shape[1])
    return symmetric_fixed_points(update, W, max_iter=max_iter, tol=tol, summary=summary, beside=Z).estimate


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
        found = np.vstack([found, solutions[-1].estimate])
    return worst_of(solutions, found)


def worst_of(solutions: list[Solution], unmixing: np.ndarray) -> Solution:
    """``unmixing``, with the record of the slowest of the searches that made it."""
    return Solution(
        unmixing,
        max(solution.n_iter for solution in solutions),
        max(solution.residual for solution in solutions),
        next((solution.status for solution in solutions if not solution.converged), Status.CONVERGED),
    )


# Steps and tolerance. Where sources are not quite independent FastICA creeps on, and the descent does better.
_STAGES = (20, 2e-3), (280, 5e-2)
_MANY, _DEAR_PASS = 48, 2**20  # outputs and values, from which a descent among a few repays its set-up
_FAINT = 0.25  # of the outputs
_SPIKY = 0.5  # the mean absolute value, in deviations, of a source that is mostly at rest
_HEAVY_TAILED = 20  # the kurtosis beyond which log cosh sees little more than the spike at zero


def _products(Z: Any) -> Any:
    return Z.T @ Z


def covariance(Z: Samples) -> np.ndarray:
    """The second moments of a subsample of whitened data, which are only near the identity."""
    return sum_chunks(_products, Z).astype(float) / len(Z)


def _fixed_points(
    Z: Samples,
    C: np.ndarray,
    W: np.ndarray,
    nonlinearity: Nonlinearity,
    max_iter: int,
    tol: float,
    summary: Callable[[np.ndarray], float],
) -> Solution:
    """Fixed points within the span of ``W``, from the uncorrelated outputs nearest to its own."""
    white = inverse_root(W @ C @ W.T) @ W
    update = partial(newton_update, Z @ like(Z, white.T), nonlinearity)
    solution = symmetric_fixed_points(
        update, np.eye(len(white)), max_iter=max_iter, tol=tol, summary=summary, beside=Z
    )
    return replace(solution, estimate=unit_rows(solution.estimate @ white))


def all_but_a_few(changes: np.ndarray) -> float:
    """The largest change but for a few: outputs that log cosh cannot see would wander on for ever."""
    return np.sort(changes)[int(0.85 * len(changes))]


def _fourth_powers(Z: Any, W: np.ndarray) -> Any:
    return add_up(column_sums((Y := (Z[rows] @ like(Z, W.T)) ** 2) * Y) for rows in cache_chunks(Z))


def _reweighted_sums(Z: Any, W: np.ndarray, centre: np.ndarray) -> tuple[Any, Any]:
    def of_chunk(rows: slice) -> tuple[Any, Any]:
        Y = Z[rows] @ like(Z, W.T) - like(Z, centre)
        weights = 1 / (abs(Y) + 1e-3)
        return (weights * Y).T @ Y, weights.T @ (Y * Y)

    return add_up(map(of_chunk, cache_chunks(Z)))


def _least_absolute(Z: Samples, W: np.ndarray) -> np.ndarray:
    """Regress each output on the others for the least absolute values, by reweighted least squares.

    Kurtosis leaves the outputs uncorrelated, which sources that are seldom active never quite are.
    """
    first = to_numpy(Z[:1000]) @ W.T
    if np.abs(first).mean(axis=0).min() > _SPIKY:
        return W
    Y, M = Z @ like(Z, W.T), np.eye(len(W))
    for _ in range(12):
        centre = np.median(first @ M.T, axis=0)
        products, squares = sum_chunks(partial(_reweighted_sums, W=M, centre=centre), Y)
        D = -products / squares * (1 - np.eye(len(M)))
        M += D @ M / max(1, 2 * np.linalg.norm(D, 2))
        M /= np.linalg.norm(M @ W, axis=1, keepdims=True)
        if abs(D).max() < 3e-4:
            break
    return M @ W


def _descend_among_faintest(Z: Samples, W: np.ndarray, max_iter: int) -> int:
    """Separate, in place, the outputs that log cosh sees least. Returns the number of steps.

    They take most of the descent's steps, and a step among them alone costs a small part of one among all.
    """
    contrast = abs(np.vecdot(newton_update(Z, log_cosh, W), W))
    faint = np.argsort(contrast)[: int(_FAINT * len(W))]
    objective = MutualInformation(Densities(OutputEntropy(Z @ like(Z, W[faint].T))))
    found = descend(
        objective, np.eye(len(faint)), max_iter=max_iter, tol=0.05, options=DescentOptions(rescale=True)
    )
    W[faint] = unit_rows(found.estimate @ W[faint])
    return found.n_iter


def first_guess(Z: Samples, C: np.ndarray, rotation: np.ndarray, max_iter: int) -> Solution:
    """Roughly converged FastICA on ``Z``, whose ``covariance`` is ``C``, from a ``rotation`` of its axes.

    Sparse and bursting sources stall log cosh. Kurtosis is at its best on just those, so it takes over
    among the outputs with heavy tails.
    """
    W, n_iter = rotation, 0
    for steps, tol in _STAGES:
        found = _fixed_points(Z, C, W, log_cosh, min(steps, max_iter - n_iter), tol, all_but_a_few)
        W, n_iter = found.estimate, n_iter + found.n_iter
        if found.converged:
            break
    kurtosis = sum_chunks(partial(_fourth_powers, W=W), Z) / len(Z) / np.vecdot(W @ C, W) ** 2
    heavy = np.flatnonzero(kurtosis > _HEAVY_TAILED)
    if len(heavy) > 1:
        found = _fixed_points(Z, C, W[heavy], cube, min(30, max_iter - n_iter), 1e-4, np.max)
        W[heavy], n_iter = _least_absolute(Z, found.estimate), n_iter + found.n_iter
    if len(W) >= _MANY and len(Z) * len(W) > _DEAR_PASS:
        n_iter += _descend_among_faintest(Z, W, min(40, max_iter - n_iter))
    return Solution(W, n_iter)
