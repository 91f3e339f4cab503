"""Minimum mutual information of y = B g(u), with an increasing, piecewise linear g for each channel.

Taleb and Jutten (1999), *Source separation in post-nonlinear mixtures*, IEEE Transactions on Signal
Processing 47. The samples u are normal scores. Each g is a positive combination of ramps, so y is linear in
the ramps, and the default solver's passes give the entropies and their gradient.
"""

from typing import NamedTuple

import numpy as np

from .._core.progress import Progress, silent
from .bounded_search import Search, minimize_within
from .output_entropy import OutputEntropy

CORNERS = np.linspace(-2.5, 2.5, 11)
N_CELLS = len(CORNERS) + 1
_LOW, _HIGH = np.r_[-np.inf, CORNERS], np.r_[CORNERS, np.inf]
_SMOOTHING = 3.0  # on the squared steps between log slopes, in nats of the whole sample's likelihood
_STEEPEST = 4.0  # bounds a log slope, which tied values would drive to infinity
_NOISE_FLOOR = 1e-3  # with fewer sources than channels, the least variance that counts as left over


def ramps(U: np.ndarray) -> np.ndarray:
    """``U`` clipped to each cell, along a new last axis."""
    return np.clip(U[..., None], _LOW.astype(U.dtype), _HIGH.astype(U.dtype))


class Linearization(NamedTuple):
    """g(u) = ramps(u) @ slopes - offset for each channel, its covariance, and B."""

    slopes: np.ndarray
    offset: np.ndarray
    covariance: np.ndarray
    unmixing: np.ndarray
    search: Search


class PostNonlinearLoss:
    """The mutual information, up to a constant, as a function of W and the log slopes c, for B = W start.

    With fewer outputs than channels, what the outputs leave unexplained counts as Gaussian.
    """

    def __init__(self, U: np.ndarray, start: np.ndarray) -> None:
        (N, m), self.start = U.shape, start
        self.ramps = ramps(U).reshape(N, -1)
        self.centre = self.ramps.mean(axis=0, dtype=float)
        self.ramps -= self.centre.astype(U.dtype)
        self.gram = (self.ramps.T @ self.ramps).astype(float) / N
        self.share = np.array([np.bincount(np.searchsorted(CORNERS, u), minlength=N_CELLS) for u in U.T]) / N
        self.floor = _NOISE_FLOOR * (len(start) < m)
        self.outputs: OutputEntropy | None = None

    def unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """B, c, the covariance of g, and that of each ramp with g."""
        n, m = self.start.shape
        c = x[n * n :].reshape(m, N_CELLS)
        with_g = np.einsum("ijk,jk->ij", self.gram.reshape(-1, m, N_CELLS), np.exp(c)).reshape(m, N_CELLS, m)
        return x[: n * n].reshape(n, n) @ self.start, c, np.einsum("ij,ijk->ik", np.exp(c), with_g), with_g

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        B, c, C, with_g = self.unpack(x)
        slopes, deviation = np.exp(c), np.sqrt(np.vecdot(B @ C, B))[:, None]
        B = B / deviation
        weights = (B[:, :, None] * slopes).reshape(len(B), -1)
        if self.outputs is None:
            self.outputs = OutputEntropy(self.ramps, weights)
        else:
            self.outputs.move(weights)
        correlation, padded, steps = B @ C @ B.T, C + self.floor * np.diag(C.diagonal()), np.diff(c)
        smoothing = _SMOOTHING / len(self.ramps)
        loss = self.outputs.entropies().sum() - np.vdot(self.share, c) + smoothing * np.vdot(steps, steps)
        loss += (np.linalg.slogdet(padded)[1] - np.linalg.slogdet(correlation)[1]) / 2

        with_y = weights @ self.gram
        pull = self.outputs.gradient() - np.linalg.pinv(correlation, hermitian=True) @ with_y
        pull -= np.vecdot(pull, weights)[:, None] * with_y  # the outputs are rescaled after every step
        pull = pull.reshape(len(B), *c.shape)
        precision = np.linalg.pinv(padded, hermitian=True)
        precision += self.floor * np.diag(precision.diagonal())
        by_c = (
            slopes * (np.einsum("ki,kij->ij", B, pull) + np.vecdot(with_g, precision[:, None])) - self.share
        )
        by_c -= 2 * smoothing * np.diff(steps, prepend=0, append=0)
        by_W = np.vecdot(pull, slopes) / deviation @ self.start.T
        return loss, np.concatenate([by_W.ravel(), by_c.ravel()])


def undo_distortions(
    U: np.ndarray, start: np.ndarray, *, max_iter: int, tol: float, progress: Progress = silent
) -> Linearization:
    """Fit g and B to float32 normal scores, from g(u) = u and the unmixing matrix ``start``."""
    loss, n = PostNonlinearLoss(U, start), len(start)
    # A cell's log slope is as certain as its samples are many. In these units all curvatures are alike.
    unit = np.concatenate([np.full(n * n, 0.3), (loss.share.ravel() + 20 / len(U)) ** -0.5 * 0.3])
    bound = np.concatenate([np.full(n * n, np.inf), np.full(loss.share.size, _STEEPEST)]) / unit

    def in_units(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(x * unit)
        return value * len(U), gradient * unit * len(U)

    x, n_iter = np.concatenate([np.eye(n).ravel(), np.zeros(loss.share.size)]) / unit, 0
    for looser in (10, 1):  # cleaner outputs deserve sharper densities, so these are chosen a second time
        loss.outputs = None
        search = minimize_within(
            in_units, x, -bound, bound, max_iter=max_iter - n_iter, tol=looser * tol, progress=progress
        )
        x, n_iter = search.x, n_iter + search.n_iter
        if n_iter >= max_iter:
            break
    B, c, C, _ = loss.unpack(x * unit)
    offset = np.vecdot(np.exp(c), loss.centre.reshape(c.shape))
    return Linearization(
        np.exp(c), offset, C, B / np.sqrt(np.vecdot(B @ C, B))[:, None], search._replace(n_iter=n_iter)
    )
