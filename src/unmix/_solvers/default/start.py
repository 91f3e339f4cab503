"""Where the default solver starts: the fixed points of two simple contrasts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._blocks import Samples, add_up, column_sums, like, pieces, sum_shares, to_numpy
from ..._core.linalg import inverse_root, unit_rows
from ..._core.solution import Solution
from ..descent import Style, descend
from ..fixed_point import Nonlinearity, cube, log_cosh, newton_update, symmetric_fixed_points
from ..output_entropy import OutputEntropy
from .objective import MutualInformation

# Steps and tolerance. Where sources are not quite independent FastICA creeps on, and the descent does better.
_STAGES = (20, 2e-3), (280, 5e-2)
_MANY, _DEAR_PASS = 48, 2**20  # outputs and values, from which a descent among a few repays its set-up
_FAINT = 0.25  # of the outputs
_SPIKY = 0.5  # the mean absolute value, in deviations, of a source that is mostly at rest
_FAR_TAILED = 20  # the kurtosis beyond which log cosh sees little more than the spike at zero


def _products(Z: Any) -> Any:
    return Z.T @ Z


def covariance(Z: Samples) -> np.ndarray:
    """The second moments of a subsample of whitened data, which are only near the identity."""
    return sum_shares(_products, Z).astype(float) / len(Z)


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
    return replace(solution, unmixing=unit_rows(solution.unmixing @ white))


def _all_but_a_few(changes: np.ndarray) -> float:
    """The largest change but for a few: outputs that log cosh cannot see would wander on for ever."""
    return np.sort(changes)[int(0.85 * len(changes))]


def _fourth_powers(Z: Any, W: np.ndarray) -> Any:
    return add_up(column_sums((Y := (Z[rows] @ like(Z, W.T)) ** 2) * Y) for rows in pieces(Z))


def _reweighted_sums(Z: Any, W: np.ndarray, centre: np.ndarray) -> tuple[Any, Any]:
    def of_piece(rows: slice) -> tuple[Any, Any]:
        Y = Z[rows] @ like(Z, W.T) - like(Z, centre)
        weights = 1 / (abs(Y) + 1e-3)
        return (weights * Y).T @ Y, weights.T @ (Y * Y)

    return add_up(map(of_piece, pieces(Z)))


def _least_absolute(Z: Samples, W: np.ndarray) -> np.ndarray:
    """Regress each output on the others for the least absolute values, by reweighted least squares.

    Kurtosis leaves the outputs uncorrelated, which sources that are seldom active never quite are.
    """
    head = to_numpy(Z[:1000]) @ W.T
    if np.abs(head).mean(axis=0).min() > _SPIKY:
        return W
    Y, M = Z @ like(Z, W.T), np.eye(len(W))
    for _ in range(12):
        centre = np.median(head @ M.T, axis=0)
        products, squares = sum_shares(partial(_reweighted_sums, W=M, centre=centre), Y)
        D = -products / squares * (1 - np.eye(len(M)))
        M += D @ M / max(1, 2 * np.linalg.norm(D, 2))
        M /= np.linalg.norm(M @ W, axis=1, keepdims=True)
        if abs(D).max() < 3e-4:
            break
    return M @ W


def _descend_among_faintest(Z: Samples, W: np.ndarray) -> None:
    """Separate, in place, the outputs that log cosh sees least.

    They take most of the descent's steps, and a step among them alone costs a small part of one among all.
    """
    contrast = abs(np.vecdot(newton_update(Z, log_cosh, W), W))
    faint = np.argsort(contrast)[: int(_FAINT * len(W))]
    objective = MutualInformation(OutputEntropy(Z @ like(Z, W[faint].T)))
    found = descend(objective, np.eye(len(faint)), max_iter=40, tol=0.05, style=Style(calibrate=True))
    W[faint] = unit_rows(found.unmixing @ W[faint])


def first_guess(Z: Samples, C: np.ndarray, rotation: np.ndarray, max_iter: int) -> Solution:
    """Roughly converged FastICA on ``Z``, whose ``covariance`` is ``C``, from a ``rotation`` of its axes.

    Sparse and bursting sources stall log cosh. Kurtosis is at its best on just those, so it takes over
    among the outputs with far tails.
    """
    W, n_iter = rotation, 0
    for steps, tol in _STAGES:
        found = _fixed_points(Z, C, W, log_cosh, min(steps, max_iter - n_iter), tol, _all_but_a_few)
        W, n_iter = found.unmixing, n_iter + found.n_iter
        if found.converged:
            break
    kurtosis = sum_shares(partial(_fourth_powers, W=W), Z) / len(Z) / np.vecdot(W @ C, W) ** 2
    far = np.flatnonzero(kurtosis > _FAR_TAILED)
    if len(far) > 1:
        W[far] = _least_absolute(Z, _fixed_points(Z, C, W[far], cube, 30, 1e-4, np.max).unmixing)
    if len(W) >= _MANY and len(Z) * len(W) > _DEAR_PASS:
        _descend_among_faintest(Z, W)
    return Solution(W, n_iter)
