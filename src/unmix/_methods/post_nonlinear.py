"""Post-nonlinear ICA: the least mutual information of y = B g(u), with an increasing g for each channel.

Taleb and Jutten (1999), *Source separation in post-nonlinear mixtures*, IEEE Transactions on Signal
Processing 47. The samples u are normal scores. Each g is a positive combination of ramps, one for each cell
of u, so the covariance of the ramps gives all second moments without a pass over the samples. A fitted
map is kept as a table ``(2, n_knots)`` of arguments and values.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from .._backend import add_up, map_chunks, map_rows, slices, stratified_order, subsample, sum_chunks
from .._backend.transform import transform_rows
from .._base import Separator, conventional_order
from .._ica.densities import OutputEntropy
from .._ica.estimator import ICA
from .._ica.solver import minimize_mutual_information
from .._optimize import Solution, minimize_bounded
from .._utils.jit import kernel
from .._utils.progress import Progress, progress_bar, silent
from .._utils.threads import own_threads
from .._utils.validation import channel_names
from ..metrics import mutual_information_reduction
from ..preprocessing import padding_row, whiten

_SPACING = 0.05  # of the knots, in normal scores
_END = 0.5  # the stretch of values at each end whose slope is continued


def normal_score_table(x: np.ndarray) -> np.ndarray:
    """The map that makes the sample ``x`` standard normal. Tied values share their middle rank."""
    ordered, N = np.sort(x).astype(float), len(x)
    reach = -ndtri(0.5 / N)
    ranks = (N * ndtr(np.linspace(-reach, reach, int(2 * reach / _SPACING) + 2))).astype(int)
    knots = np.unique(ordered[ranks])
    middle = (np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")) / 2
    return np.array([knots, ndtri(middle / N)])


def straight_table(mean: float, deviation: float) -> np.ndarray:
    """The map that only standardizes. Knots at every power of ten keep it precise, near and far."""
    values = np.r_[-np.logspace(9, 0, 10), np.logspace(0, 9, 10)]
    return np.array([mean + deviation * values, values])


def _ends(table: np.ndarray) -> list[tuple[float, float, float, float]]:
    """For each end: its argument and value, and the signed steps in both over the last stretch."""
    arguments, values = table
    stretch = min(_END, values[-1] - values[0])
    return [
        (arguments[end], values[end], arguments[end] - np.interp(values[end] - step, values, arguments), step)
        for end, step in ((0, -stretch), (-1, stretch))
    ]


def forward(table: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Interpolate. Beyond the table the map grows like a logarithm, since the distortion there is unknown."""
    y = np.interp(x, *table)
    for argument, value, run, rise in _ends(table):
        if run:
            beyond = np.flatnonzero((x - argument) / run > 0)
            y[beyond] = value + rise * np.arcsinh((x[beyond] - argument) / run)
    return y


def backward(table: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The inverse of ``forward``."""
    x = np.interp(y, *table[::-1])
    for argument, value, run, rise in _ends(table):
        if run:
            beyond = np.flatnonzero((y - value) / rise > 0)
            x[beyond] = argument + run * np.sinh(np.minimum((y[beyond] - value) / rise, 300))
    return x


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
    """Fit g and B to float32 normal scores, from g(u) = u and the unmixing matrix ``start``."""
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


MAX_CHANNELS = 128
_MOST_ROWS, _PROBE_ROWS = 100_000, 10_000


def _each_channel(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], tables: list[np.ndarray], block: np.ndarray
) -> np.ndarray:
    columns = np.ascontiguousarray(block.T, float)
    return np.array([function(table, x) for table, x in zip(tables, columns, strict=True)]).T


class _Model(NamedTuple):
    tables: list[np.ndarray]
    unmixing: np.ndarray
    mixing: np.ndarray

    def explained(self, X: np.ndarray) -> float:
        """The mutual information that a square model removes. The tables alone would remove none."""
        live = self.unmixing.any(axis=0)
        try:
            return mutual_information_reduction(
                self.unmixing[:, live], _each_channel(forward, self.tables, X)[:, live]
            )
        except ValueError:  # too few distinct values to tell
            return np.nan


def _fit_straight(X: np.ndarray, outliers: str | None) -> _Model:
    with warnings.catch_warnings(action="ignore"):  # a poor fit merely loses the comparison
        ica = ICA(outliers=outliers, max_iter=200).fit(X)
    deviation = np.hypot.reduce(abs(ica.mixing_), axis=1)
    size = np.where(deviation > 0, deviation, 1)
    tables = [straight_table(*pair) for pair in zip(ica.mean_, size, strict=True)]
    return _Model(tables, ica.components_ * size, ica.mixing_ / size[:, None])


class PostNonlinearICA(Separator):
    """ICA for sensors that distort: channel i records f_i((A s)_i), with f_i monotone and unknown.

    The sources are identified if at most one is Gaussian, every channel mixes at least two of them, and
    noise after the distortion is small. A channel that sees a single source gives it only up to a monotone
    map. Where plain ICA explains the data better, the distortions are taken to be straight. At most
    100,000 evenly spread samples are used for the fit.

    Parameters
    ----------
    n_components : int, optional
        The number of sources; by default the rank of X. Distortion hides a lack of rank, so give it
        when there are more channels than sources.
    outliers : "auto" or None
        Reject samples that dominate the covariance and belong to no source, where they could do harm: in
        the rank and in the plain ICA. The distortions are fitted to ranks, and so to all samples.
    max_iter : int
    tol : float
        The fit ends when a step adds less than this, per channel, to the log likelihood of the whole sample.
    verbose : bool

    Attributes
    ----------
    distortions_ : list of ndarray of shape (2, n_knots)
        Per channel, a table of the increasing map that undoes f_i: recorded values, then linearized ones.
    inner_components_ : ndarray of shape (n_components_, n_channels)
        The unmixing matrix of the linearized channels. The sources have unit variance.
    inner_mixing_ : ndarray of shape (n_channels, n_components_)
        A, with rows scaled so that the linearized channels have unit variance.
    n_components_, rank_ : int

    References
    ----------
    Taleb and Jutten (1999), *Source separation in post-nonlinear mixtures*, IEEE Transactions on Signal
    Processing 47.

    Examples
    --------
    >>> from unmix.metrics import match_sources
    >>> S = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    >>> X = np.exp(3 * S @ [[1, 0.6], [-0.7, 1]])
    >>> match_sources(PostNonlinearICA().fit_transform(X), S).correlation.round(2)
    array([1., 1.])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        max_iter: int = 500,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the distortions and unmixing of ``X``, ``(n_samples, n_channels)``. ``y`` is ignored."""
        samples = self._samples_to_fit(X)
        with own_threads(), progress_bar(type(self).__name__, self.verbose) as progress:
            data = self._whiten_all(samples, channel_names(X), MAX_CHANNELS)
            samples = subsample(samples, _MOST_ROWS)
            # Padding would pass for a flat stretch of each distortion.
            moving = (
                samples
                if (padding := padding_row(samples)) is None
                else samples[(samples != padding).any(axis=1)]
            )
            model, search = self._fit_distorted(moving, self.n_components or data.shape[1], progress)
            if len(model.unmixing) == data.shape[1] == np.count_nonzero(data.whitening.deviation):
                # Learned maps blur a faint or rare source, so they have to explain more than straight ones.
                rows = subsample(moving, _PROBE_ROWS)
                model = max(
                    model, _fit_straight(samples, self.outliers), key=lambda rival: rival.explained(rows)
                )
        self.distortions_, self.inner_components_, self.inner_mixing_ = model
        self.n_components_ = len(model.unmixing)
        self._record(data, search)
        return self

    def _fit_distorted(self, X: np.ndarray, n: int, progress: Progress) -> tuple[_Model, Solution]:
        tables = [normal_score_table(x) for x in X.T]
        live = np.flatnonzero([table.shape[1] > 1 for table in tables])
        U = map_rows(
            lambda x: _each_channel(forward, tables, x)[:, live].astype(np.float32),
            X,
            stratified_order(len(X)),
        )
        data = whiten(U, self.n_components or min(n, whiten(U).shape[1]))
        start = minimize_mutual_information(data.shuffled(), max_iter=200, tol=0.1).estimate
        start = start @ data.whitening.matrix
        fit = undo_distortions(U, start, max_iter=self.max_iter, tol=self.tol, progress=progress)
        for channel, slopes, offset in zip(live, fit.slopes, fit.offset, strict=True):
            tables[channel][1] = ramps(tables[channel][1]) @ slopes - offset
        order, sign = conventional_order(fit.mixing, data.whitening)
        B, A = np.zeros((len(order), len(tables))), np.zeros((len(tables), len(order)))
        B[:, live], A[live] = fit.unmixing[order] * sign[:, None], fit.mixing[:, order] * sign
        return _Model(tables, B, A), fit.search

    def linearize(self, X: ArrayLike) -> np.ndarray:
        """The channels of ``X`` without their distortions, with mean 0 and variance 1."""
        return transform_rows(self._samples_like_fitted(X), self._linearized, channel_names(X))

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The sources of ``X``, of shape ``(n_samples, n_components_)``."""
        samples = self._samples_like_fitted(X)
        return transform_rows(
            samples, lambda x: self._linearized(x) @ self.inner_components_.T, channel_names(X)
        )

    def inverse_transform(self, S: ArrayLike) -> np.ndarray:
        """The distorted recording that the sources ``S`` make, of shape ``(n_samples, n_channels)``."""
        sources = self._sources_like_fitted(S)
        return transform_rows(
            sources, lambda s: _each_channel(backward, self.distortions_, s @ self.inner_mixing_.T), name="S"
        )

    def _linearized(self, block: np.ndarray) -> np.ndarray:
        return _each_channel(forward, self.distortions_, block)
