"""Infomax: maximum likelihood with a fixed source density, by the default's optimiser.

The plain form (Bell and Sejnowski 1995) has -log p(y) = log cosh y: the logistic density, in a scale
that changes nothing. The extended form (Lee, Girolami and Sejnowski 1999) has y^2 / 2 + k log cosh y,
with k = 1 for a peaked source and k = -1 for a flat one.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._blocks import Samples, add_up, column_sums, like, namespace, numpy_type, pieces, sum_shares
from ..._core.progress import Progress, silent
from ..._core.solution import Solution
from ..descent import Style, descend

_FOLD = 16
_EARLY_STEPS = 12  # these move far
_MOST_FLIPS = 12  # a nearly Gaussian source may ask for the other k at each optimum, for ever

_OWN = Style()
_PICARD = Style(7, 0.01, tuple(0.5**k for k in range(10)), longest_step=np.inf, rescue=True)


def _piece_sums(Y: Any, signs: Any, curvature: bool) -> tuple[Any, ...]:
    """With t = tanh y, the sums of k log cosh y and t y^T; for the ``curvature``, of t^2 (y^2)^T and t^2."""
    xp = namespace(Y)
    T = xp.tanh(Y)
    sums = [like(Y, T.T @ Y, float)]
    if curvature:
        squares = T * T
        sums += [squares.T @ (Y * Y), like(Y, column_sums(squares), float)]
    Y, T = xp.abs(Y, out=Y), xp.abs(T, out=T)
    T += 1
    # log cosh y = |y| - log(1 + |t|), which cannot overflow. One logarithm serves a product of many rows.
    fold = len(T) // _FOLD
    products = T[: _FOLD * fold].reshape(_FOLD, fold, T.shape[1]).prod(0)
    parts = [
        (part @ signs).sum(dtype=xp.float64) for part in (Y, xp.log(products), xp.log(T[_FOLD * fold :]))
    ]
    return parts[0] - parts[1] - parts[2], *sums  # the line search needs double precision


def _sums(Z: Any, W: np.ndarray, signs: np.ndarray, curvature: bool) -> tuple[Any, ...]:
    columns, signs = like(Z, W.T), like(Z, signs)
    return add_up(_piece_sums(Z[rows] @ columns, signs, curvature) for rows in pieces(Z))


class FixedDensity:
    """The negative log-likelihood per sample of whitened ``Z``, for given ``signs`` k.

    The curvature changes slowly and costs a third of a pass, so it is measured only every ``refresh``
    steps. With it come the signs that would make ``W`` stable. While these ``wanted`` signs differ from
    ``signs`` the objective counts as settled, so that the caller can change them.
    """

    def __init__(self, Z: Samples, extended: bool, refresh: int = 1) -> None:
        self.Z, self.extended, self.refresh = Z, extended, refresh
        self.signs = self.wanted = np.ones(Z.shape[1])
        self.flips, self.n_steps = np.zeros(Z.shape[1], int), 0

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        W = W.astype(numpy_type(self.Z)).astype(float)  # the determinant must be that of the matrix in use
        curvature = self.n_steps < _EARLY_STEPS or self.n_steps % self.refresh == 0
        sums = sum_shares(partial(_sums, W=W, signs=self.signs, curvature=curvature), self.Z)
        loss, *means = (total / len(self.Z) for total in sums)
        self.trial = W, means
        return W, loss + self.extended * np.vdot(W, W) / 2 - np.linalg.slogdet(W)[1]

    def slope(self) -> tuple[np.ndarray, np.ndarray]:
        W, (products, *second) = self.trial
        covariance, signs = W @ W.T, self.signs[:, None]
        if second:
            variance, (squares, tanh_squares) = covariance.diagonal(), second
            self.h = signs * (variance - squares) + self.extended * variance
            flat = self.extended & ((1 - tanh_squares) * variance < products.diagonal())
            self.wanted = np.where(self.flips < _MOST_FLIPS, np.where(flat, -1.0, 1.0), self.signs)
        self.n_steps += 1
        return signs * products + self.extended * covariance - np.eye(len(W)), self.h

    def settled(self, G: np.ndarray, D: np.ndarray) -> float:
        """The largest entry of the relative gradient."""
        return float(abs(G).max()) if (self.signs == self.wanted).all() else -np.inf

    def change_signs(self) -> bool:
        """Take the wanted signs, and say whether any is new."""
        changed = self.signs != self.wanted
        self.signs, self.flips = self.wanted, self.flips + changed
        self.n_steps -= self.n_steps % self.refresh  # the curvature has changed with them
        return bool(changed.any())


def infomax(
    Z: Samples,
    W: np.ndarray,
    *,
    extended: bool,
    max_iter: int,
    tol: float,
    as_picard: bool = False,
    progress: Progress = silent,
) -> Solution:
    """Maximise the likelihood of whitened samples ``Z``, from ``W``.

    ``as_picard`` takes the steps of the Picard package, which are slower and may end at another optimum.
    """
    style, refresh = (_PICARD, 1) if as_picard else (_OWN, 6)
    objective, n_iter = FixedDensity(Z, extended, refresh), 0
    while True:
        solution = descend(objective, W, max_iter=max_iter - n_iter, tol=tol, style=style, progress=progress)
        W, n_iter = solution.unmixing, n_iter + solution.n_iter
        if not objective.change_signs():
            return replace(solution, n_iter=n_iter)
