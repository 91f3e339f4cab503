"""The least mutual information of y = B g(u), with an increasing g for each channel.

Taleb and Jutten (1999), *Source separation in post-nonlinear mixtures*, IEEE Transactions on Signal
Processing 47. The samples u are a first guess at the undistorted channels, of about unit variance. Each g is
a positive combination of ramps, one for each cell of u, so the covariance of the ramps gives all second
moments without a pass over the samples.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._backend import add_up, map_chunks, slices, sum_chunks
from ..._ica.densities import OutputEntropy
from ..._optimize import Solution, minimize_bounded
from ..._utils.jit import kernel
from ..._utils.progress import Progress, silent

N_CELLS = 12
CORNERS = np.arange(1 - N_CELLS // 2, N_CELLS // 2) / 2
_LOW, _HIGH = np.r_[-np.inf, CORNERS], np.r_[CORNERS, np.inf]
_SMOOTHING = 3.0  # on the squared steps between log slopes, in nats of the whole sample's likelihood
_STEEPEST = 4.0  # bounds a log slope, which tied values would drive to infinity
_NOISE_FLOOR = 1e-3  # with fewer sources than channels, the least variance that counts as left over


def ramps(U: np.ndarray) -> np.ndarray:
    """How far the way from 0 to ``U`` runs within each cell, along a new last axis."""
    low, high = _LOW.astype(U.dtype), _HIGH.astype(U.dtype)
    return np.clip(U[..., None], low, high) - np.clip(0, low, high, dtype=U.dtype)


# [ramp, cell]: within a cell, each ramp is a constant, plus u if the cell is its own.
_inside = np.r_[CORNERS, CORNERS[-1] + 1] - 0.25
_CONSTANTS = ramps(_inside).T - np.diag(_inside)


@kernel
def _evaluate(U: np.ndarray, cells: np.ndarray, lines: np.ndarray, G: np.ndarray) -> None:
    """G = g(U), where ``lines[channel, cell]`` is an intercept and a slope."""
    for t in range(len(U)):
        for i in range(U.shape[1]):
            G[t, i] = lines[i, cells[t, i], 0] + lines[i, cells[t, i], 1] * U[t, i]


@kernel
def _add_by_cell(U: np.ndarray, cells: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """The adjoint of ``_evaluate``: per cell, the sums of the weights and of the weights times u."""
    for t in range(len(U)):
        for i in range(U.shape[1]):
            sums[i, cells[t, i], 0] += weights[t, i]
            sums[i, cells[t, i], 1] += weights[t, i] * U[t, i]


def _ramp_moments(U: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def of_chunk(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        R = ramps(U[rows]).reshape(-1, U.shape[1] * N_CELLS)
        return R.sum(axis=0, dtype=float), (R.T @ R).astype(float)

    return add_up(map(of_chunk, slices(len(U), 1024)))


class Linearization(NamedTuple):
    """g(u) = ramps(u) @ slopes - offset for each channel, with unit variance; then B and A."""

    slopes: np.ndarray
    offset: np.ndarray
    unmixing: np.ndarray
    mixing: np.ndarray
    search: Solution


class PostNonlinearLoss:
    """The mutual information, up to a constant, as a function of W and the log slopes c, for B = W start.

    With fewer outputs than channels, what the outputs leave unexplained counts as Gaussian.
    """

    def __init__(self, U: np.ndarray, start: np.ndarray) -> None:
        self.U, self.G, self.start, (N, m) = U, np.empty_like(U), start, U.shape
        self.cells = np.clip(np.floor(2 * U) + N_CELLS // 2, 0, N_CELLS - 1).astype(np.uint8)
        self.share = np.array([np.bincount(cells, minlength=N_CELLS) for cells in self.cells.T]) / N
        first, second = sum_chunks(_ramp_moments, U)
        self.centre, self.gram = first.reshape(m, N_CELLS) / N, second / N - np.outer(first, first) / N**2
        self.floor = _NOISE_FLOOR * (len(start) < m)
        self.outputs = OutputEntropy(self.G)

    def unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """B, c, the covariance of g, and that of each ramp with g."""
        n, m = self.start.shape
        c = x[n * n :].reshape(m, N_CELLS)
        with_g = np.einsum("ijk,jk->ij", self.gram.reshape(-1, m, N_CELLS), np.exp(c)).reshape(m, N_CELLS, m)
        return x[: n * n].reshape(n, n) @ self.start, c, np.einsum("ij,ijk->ik", np.exp(c), with_g), with_g

    def _move_outputs(self, B: np.ndarray, slopes: np.ndarray) -> OutputEntropy:
        intercepts = slopes @ _CONSTANTS - np.vecdot(slopes, self.centre)[:, None]
        lines = np.stack([intercepts, slopes], axis=2).astype(np.float32)
        map_chunks(lambda rows: _evaluate(self.U[rows], self.cells[rows], lines, self.G[rows]), self.U.shape)
        return self.outputs.move(B)

    def _entropy_by_slopes(self, outputs: OutputEntropy, B: np.ndarray) -> np.ndarray:
        def of_worker(rows: slice) -> np.ndarray:
            sums = np.zeros((*self.share.shape, 2))
            _add_by_cell(self.U[rows], self.cells[rows], outputs.scores(rows) @ B.astype(np.float32), sums)
            return sums

        plain, moment = np.moveaxis(add_up(map_chunks(of_worker, self.U.shape)) / len(self.U), 2, 0)
        return moment + plain @ _CONSTANTS.T - plain.sum(axis=1, keepdims=True) * self.centre

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        B, c, C, with_g = self.unpack(x)
        slopes, deviation = np.exp(c), np.sqrt(np.vecdot(B @ C, B))[:, None]
        B = B / deviation
        outputs = self._move_outputs(B, slopes)
        correlation, padded, steps = B @ C @ B.T, C + self.floor * np.diag(C.diagonal()), np.diff(c)
        smoothing = _SMOOTHING / len(self.U)
        loss = outputs.entropies().sum() - np.vdot(self.share, c) + smoothing * np.vdot(steps, steps)
        loss += (np.linalg.slogdet(padded)[1] - np.linalg.slogdet(correlation)[1]) / 2

        by_B, by_covariance = outputs.gradient(), -np.linalg.inv(correlation)
        by_covariance += np.diag(1 - np.vecdot(by_B, B))  # the outputs are rescaled after every step
        by_W = (by_B + by_covariance @ B @ C) / deviation @ self.start.T
        by_C = np.linalg.inv(padded)
        by_C += self.floor * np.diag(by_C.diagonal()) + B.T @ by_covariance @ B
        by_c = slopes * (self._entropy_by_slopes(outputs, B) + np.vecdot(with_g, by_C[:, None])) - self.share
        by_c -= 2 * smoothing * np.diff(steps, prepend=0, append=0)
        return loss, np.concatenate([by_W.ravel(), by_c.ravel()])


def undo_distortions(
    U: np.ndarray, start: np.ndarray, *, max_iter: int, tol: float, progress: Progress = silent
) -> Linearization:
    """Fit g and B to float32 samples u, from g(u) = u and the unmixing matrix ``start``."""
    loss, n = PostNonlinearLoss(U, start), len(start)
    # A cell's log slope is as certain as its samples are many. In these units all curvatures are alike.
    unit = np.concatenate([np.full(n * n, 0.3), (loss.share.ravel() + 20 / len(U)) ** -0.5 * 0.3])
    bound = np.concatenate([np.full(n * n, np.inf), np.full(loss.share.size, _STEEPEST)])

    def total(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(x)
        return value * len(U), gradient * len(U)

    x, n_iter = np.concatenate([np.eye(n).ravel(), np.zeros(loss.share.size)]), 0
    minimize = partial(minimize_bounded, total, lower=-bound, upper=bound, unit=unit, progress=progress)
    for looser in (10, 1):  # cleaner outputs deserve sharper densities, so these are chosen a second time
        loss.outputs = OutputEntropy(loss.G)
        search = minimize(x, max_iter=max_iter - n_iter, tol=looser * tol * len(U.T))
        x, n_iter = search.estimate, n_iter + search.n_iter
        if n_iter >= max_iter:
            break
    B, c, C, _ = loss.unpack(x)
    size = np.sqrt(C.diagonal())
    slopes, B = np.exp(c) / size[:, None], B * size / np.sqrt(np.vecdot(B @ C, B))[:, None]
    C = C / size / size[:, None]
    A = C @ B.T @ np.linalg.pinv(B @ C @ B.T)
    return Linearization(slopes, np.vecdot(slopes, loss.centre), B, A, replace(search, n_iter=n_iter))
