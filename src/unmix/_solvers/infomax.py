"""Infomax: maximum likelihood with a fixed source density, by the default's optimiser.

The plain form (Bell and Sejnowski 1995) has -log p(y) = log cosh y: the logistic density, in a scale
that changes nothing. The extended form (Lee, Girolami and Sejnowski 1999) has y^2 / 2 + k log cosh y,
with k = 1 for a peaked source and k = -1 for a flat one.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._blocks import Samples, add_up, column_sums, like, namespace, pieces, sum_shares
from .._blocks.arrays import numpy_type
from .._core.progress import Progress, silent
from .descent import Style, descend
from .solution import Solution

_MOST_FLIPS = 12  # a nearly Gaussian source may ask for the other k at each optimum, for ever

PICARD = Style(
    memory=7, least_curvature=0.01, step_sizes=tuple(0.5**k for k in range(10)), longest_step=np.inf
)
"""The steps of the Picard package. The usual style is quicker, and may end at another optimum."""


def _piece_sums(Y: Any, signs: Any) -> tuple[Any, ...]:
    """With t = tanh y, the sums of k log cosh y, t y^T, t^2 (y^2)^T and t^2. ``Y`` is overwritten."""
    xp = namespace(Y)
    T = xp.tanh(Y)
    products = T.T @ Y
    Y, T = xp.abs(Y, out=Y), xp.abs(T, out=T)
    log_cosh = T + 1
    log_cosh = xp.subtract(Y, xp.log(log_cosh, out=log_cosh), out=log_cosh)  # cannot overflow
    loss = (log_cosh @ signs).sum(dtype=xp.float64)  # the line search needs these digits
    Y *= Y
    T *= T
    return loss, like(Y, products, float), T.T @ Y, like(Y, column_sums(T), float)


def _sums(Z: Any, W: np.ndarray, signs: np.ndarray) -> tuple[Any, ...]:
    columns, signs = like(Z, W.T), like(Z, signs)
    return add_up(_piece_sums(Z[rows] @ columns, signs) for rows in pieces(Z))


class FixedDensity:
    """The negative log-likelihood per sample of whitened ``Z``, for given ``signs`` k.

    ``wanted`` holds the signs that would make the last accepted ``W`` stable. While they differ from
    ``signs`` the objective counts as settled, so that the caller can change them.
    """

    def __init__(self, Z: Samples, extended: bool) -> None:
        self.Z, self.extended = Z, extended
        self.signs = self.wanted = np.ones(Z.shape[1])
        self.flips = np.zeros(Z.shape[1], int)

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        W = W.astype(numpy_type(self.Z)).astype(float)  # the determinant must be that of the matrix in use
        loss, *means = (
            total / len(self.Z) for total in sum_shares(partial(_sums, W=W, signs=self.signs), self.Z)
        )
        self.trial = W, means
        return W, loss + self.extended * np.vdot(W, W) / 2 - np.linalg.slogdet(W)[1]

    def slope(self) -> tuple[np.ndarray, np.ndarray]:
        W, (products, squares, tanh_squares) = self.trial
        covariance, signs = W @ W.T, self.signs[:, None]
        variance = covariance.diagonal()
        G, h = signs * products - np.eye(len(W)), signs * (variance - squares)
        if not self.extended:
            return G, h
        peaked = (1 - tanh_squares) * variance >= products.diagonal()
        self.wanted = np.where(self.flips < _MOST_FLIPS, np.where(peaked, 1.0, -1.0), self.signs)
        return G + covariance, h + variance

    def settled(self, G: np.ndarray, D: np.ndarray) -> float:
        """The largest entry of the relative gradient."""
        return float(abs(G).max()) if (self.signs == self.wanted).all() else -np.inf

    def change_signs(self) -> bool:
        """Take the wanted signs, and say whether any is new."""
        changed = self.signs != self.wanted
        self.signs, self.flips = self.wanted, self.flips + changed
        return bool(changed.any())


def infomax(
    Z: Samples,
    W: np.ndarray,
    *,
    extended: bool,
    max_iter: int,
    tol: float,
    style: Style,
    progress: Progress = silent,
) -> Solution:
    """Maximise the likelihood of whitened samples ``Z``, from ``W``."""
    objective, n_iter = FixedDensity(Z, extended), 0
    while True:
        solution = descend(objective, W, max_iter=max_iter - n_iter, tol=tol, style=style, progress=progress)
        W, n_iter = solution.unmixing, n_iter + solution.n_iter
        if not objective.change_signs():
            return replace(solution, n_iter=n_iter)
