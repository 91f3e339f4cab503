"""The source model of time and frequency: Gaussian, with a variance of its own in each tile.

Any linear map along time commutes with the mixing, so the whitened channels are transformed once, by the
modified discrete cosine transform (MDCT). A *tile* is 2 frames by 2 frequencies. With E the mean square of
an output in each tile, v = smooth(E) + floor estimates its variance there, and mean(log v) / 2 its entropy
rate. See Pham and Cardoso (2001), *Blind separation of instantaneous mixtures of nonstationary sources*,
IEEE Transactions on Signal Processing 49, and Fevotte and Cardoso (2005), *Maximum likelihood approach for
blind audio source separation using time-frequency Gaussian source models*, WASPAA.

Coefficients are float32 ``(n_pairs, 2, n_frequencies, n)``: pairs of frames, each a row of tiles.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._backend import (
    LazyRows,
    add_up,
    column_sums,
    equal_slices,
    is_tensor,
    like,
    namespace,
    scratch,
    slices,
    stratified_rows,
    to_numpy,
)
from .._utils.jit import kernel
from .._utils.threads import parallel_map
from .densities import Slopes, SourceModel
from .series import Series, segments_within

_NEIGHBOUR = np.float32(0.2)  # the weight of each adjacent tile, in time and again in frequency
# Of one coefficient in the variances that it enters: 0.048, raised until white noise has a curvature of 1.
_OWN_WEIGHT = 0.065
_PATCH_PAIRS = 8  # smoothing stays within so many pairs of frames, which makes chunks independent
_CHUNK_VALUES = 2**17
_MOST_WORKERS = 32
_MOST_BANDS = 16  # more would fit noise where spectra differ little
_SPECTRAL_FLOOR = 1e-3


class TileShape(NamedTuple):
    """The settings of the model.

    Attributes
    ----------
    frame_length : int
        The number of frequencies, and of samples from one frame to the next.
    flat_above : float
        The channels' common spectrum is flattened where it exceeds this fraction of its mean, so that a
        few strong frequencies do not decide everything.
    floor : float
        The fraction of an output's mean power below which the model is not believed.
    """

    frame_length: int
    flat_above: float
    floor: float


@lru_cache(maxsize=8)
def mdct_matrix(length: int) -> np.ndarray:
    """The orthonormal MDCT with a sine window, ``(length, 2 * length)``."""
    t, k = np.arange(2 * length) + 0.5, np.arange(length)[:, None] + 0.5
    waves = np.cos(np.pi / length * (t + length / 2) * k)
    return (np.sqrt(2 / length) * np.sin(np.pi * t / (2 * length)) * waves).astype(np.float32)


def frame_starts(segments: np.ndarray, length: int) -> np.ndarray:
    """For each frame, its first sample and the bounds of its segment: ``(n_frames, 3)``, an even number."""
    counts = (segments[:, 1] - segments[:, 0] + length // 2) // length
    bounds = segments.repeat(counts, axis=0)
    number = np.arange(len(bounds)) - (np.cumsum(counts) - counts).repeat(counts)
    frames = np.column_stack([bounds[:, 0] + number * length - length // 2, bounds])
    return frames[: len(frames) // 2 * 2]


def transform(Z: Any, frames: np.ndarray, matrix: np.ndarray) -> Any:
    """The coefficients of these frames. At the end of its segment, a frame sees the samples mirrored."""
    first, start, stop = frames.T[:, :, None]
    rows = first + np.arange(matrix.shape[1])
    rows = np.where(rows < start, 2 * start - 1 - rows, rows)
    rows = np.maximum(np.where(rows >= stop, 2 * stop - 1 - rows, rows), start)
    windows = Z[rows] if is_tensor(Z) else Z.take(rows, axis=0)
    return (like(Z, matrix) @ windows).reshape(-1, 2, len(matrix), Z.shape[1])


def _smooth(E: Any) -> Any:
    """Each tile mixed with its neighbours, along the first two axes. The map is its own adjoint."""
    for _ in range(2):
        step = _NEIGHBOUR * (E[1:] - E[:-1])
        E = E + 0  # a copy, on either backend
        E[:-1] += step
        E[1:] -= step
        E = E.swapaxes(0, 1)
    return E


def weigh_on_device(Y: Any, floor: Any) -> tuple[Any, ...]:
    """What ``_weigh`` computes, by array operations: the weighted outputs, E, v and the curvature."""
    n_pairs, _, length, n = Y.shape
    Y = Y.reshape(n_pairs, 2, length // 2, 2, n)
    E = (Y * Y).sum((1, 3)) / 4
    v = _smooth(E) + floor
    weight = _smooth(1 / v)
    return Y * weight[:, None, :, None], E, v, weight - 2 * _OWN_WEIGHT * E / (v * v)


@kernel
def _smooth_into(E: np.ndarray, between: np.ndarray, out: np.ndarray) -> None:
    """``_smooth``, for ``(n_pairs, n_tiles, n)``."""
    P, B, n = E.shape
    own = np.float32(1) - np.float32(2) * _NEIGHBOUR
    for p in range(P):
        before, here, after, row = (
            E[max(p - 1, 0)].ravel(),
            E[p].ravel(),
            E[min(p + 1, P - 1)].ravel(),
            between[1:].ravel(),
        )
        for k in range(B * n):
            row[k] = own * here[k] + _NEIGHBOUR * (before[k] + after[k])
        for i in range(n):
            between[0, i], between[B + 1, i] = between[1, i], between[B, i]
        below, above, result = between.ravel(), between[2:].ravel(), out[p].ravel()
        for k in range(B * n):
            result[k] = own * row[k] + _NEIGHBOUR * (below[k] + above[k])


@kernel
def _weigh(
    Y: np.ndarray, floor: np.ndarray, weighted: np.ndarray, tiles: np.ndarray, between: np.ndarray
) -> None:
    """Write the outputs times their weights, and to ``tiles``: E, v, the curvature and 1 / v."""
    P, B, n = tiles.shape[1:]
    E, v, curvature, inverse = tiles[0], tiles[1], tiles[2], tiles[3]
    for p in range(P):
        for b in range(B):
            y0, y1, y2, y3, e = (
                Y[p, 0, 2 * b],
                Y[p, 0, 2 * b + 1],
                Y[p, 1, 2 * b],
                Y[p, 1, 2 * b + 1],
                E[p, b],
            )
            for i in range(n):
                e[i] = np.float32(0.25) * (y0[i] * y0[i] + y1[i] * y1[i] + y2[i] * y2[i] + y3[i] * y3[i])
    for start in range(0, P, _PATCH_PAIRS):
        stop = min(start + _PATCH_PAIRS, P)
        _smooth_into(E[start:stop], between, v[start:stop])
        for p in range(start, stop):
            variance, reciprocal = v[p].ravel(), inverse[p].ravel()
            for k in range(B * n):
                variance[k] += floor[k]
                reciprocal[k] = np.float32(1) / variance[k]
        _smooth_into(inverse[start:stop], between, curvature[start:stop])
    for p in range(P):
        for frame in range(2):
            for f in range(2 * B):
                y, weight, out = Y[p, frame, f], curvature[p, f // 2], weighted[p, frame, f]
                for i in range(n):
                    out[i] = y[i] * weight[i]
    flat, energy, reciprocal = curvature.ravel(), E.ravel(), inverse.ravel()
    for k in range(len(flat)):
        flat[k] -= np.float32(2 * _OWN_WEIGHT) * energy[k] * reciprocal[k] * reciprocal[k]


def _weighted(Y: np.ndarray, floor: np.ndarray, out: np.ndarray) -> tuple[np.ndarray, ...]:
    P, _, length, n = Y.shape
    tiles = np.empty((4, P, length // 2, n), np.float32)
    _weigh(
        Y, floor[None].repeat(length // 2, 0).ravel(), out, tiles, np.empty((length // 2 + 2, n), np.float32)
    )
    return out, *tiles


def tile_sums(C: Any, W: np.ndarray, floor: np.ndarray) -> tuple[Any, ...]:
    """Over the tiles of ``C``, the sums of log v, of 1 / v, of weight y_i y_j and of curvature_i E_j."""
    (P, _, length, width), n, xp = C.shape, len(W), namespace(C)
    Y = (C.reshape(-1, width) @ like(C, W.T)).reshape(P, 2, length, n)
    if is_tensor(C):
        weighted, E, v, curvature = weigh_on_device(Y, like(C, floor))
        inverse = 1 / v
    else:
        weighted, E, v, curvature, inverse = _weighted(Y, floor, scratch(Y, np.float32))
    ones = like(C, np.ones(P * length // 2))
    sums = (
        (like(C, np.ones(length // 2)) @ xp.log(v)).sum(0, dtype=xp.float64),
        ones @ inverse.reshape(-1, n),
        weighted.reshape(-1, n).T @ Y.reshape(-1, n) / 4,
        curvature.reshape(-1, n).T @ E.reshape(-1, n),
    )
    return *(like(C, total, float) for total in sums), len(ones)


def _chunk_pairs(length: int, n: int, on_device: bool = False) -> int:
    """Whole patches that fit the cache, or that keep a GPU busy."""
    return _PATCH_PAIRS * max((_CHUNK_VALUES << 8 * on_device) // (_PATCH_PAIRS * 2 * length * n), 1)


def _sum_over(function: Any, C: Any) -> tuple[Any, ...]:
    """The sum of ``function`` over chunks of coefficients, in an order that no number of threads changes."""
    if isinstance(C, _LazyCoefficients):
        return C.sum(function)
    chunks = slices(len(C), _chunk_pairs(C.shape[2], C.shape[3], is_tensor(C)))
    if is_tensor(C):
        return to_numpy(add_up(function(C[pairs]) for pairs in chunks))
    workers = equal_slices(len(chunks), min(1 << max(len(chunks) // 2, 1).bit_length() - 1, _MOST_WORKERS))
    return add_up(parallel_map(lambda some: add_up(function(C[pairs]) for pairs in chunks[some]), workers))


def _products(C: Any) -> tuple[Any, int]:
    flat = C.reshape(-1, C.shape[-1])
    return like(C, flat.T @ flat, float), len(flat)


def _sum_lazy_chunk(
    function: Any, segments: np.ndarray, matrix: np.ndarray, Z: np.ndarray, start: int
) -> Any:
    frames = frame_starts(segments_within(segments, start, start + len(Z)), len(matrix))
    chunks = slices(len(frames), 2 * _chunk_pairs(len(matrix), Z.shape[1])) or [slice(0)]
    return add_up(function(transform(Z, frames[some], matrix)) for some in chunks)


@dataclass(frozen=True)
class _LazyCoefficients:
    """Those of a series on disk, which are made anew from each chunk that is read."""

    series: Series
    matrix: np.ndarray

    def sum(self, function: Any) -> Any:
        assert isinstance(self.series.Z, LazyRows)
        return self.series.Z.sum(partial(_sum_lazy_chunk, function, self.series.segments, self.matrix))


class Tiles(SourceModel):
    """The model on some coefficients."""

    name = "tiles"

    def __init__(self, coefficients: Any, floor: float) -> None:
        self.coefficients, self.floor = coefficients, floor
        products, self.n_samples = _sum_over(_products, coefficients)
        self.covariance = products / self.n_samples

    def entropies(self, W: np.ndarray) -> np.ndarray:
        self._outputs = W @ self.covariance @ W.T
        self._pass = partial(tile_sums, W=W, floor=(self.floor * self._outputs.diagonal()).astype(np.float32))
        *sums, n_tiles = _sum_over(self._pass, self.coefficients)
        log_variance, *self._means = (total / n_tiles for total in sums)
        return log_variance / 2

    def slopes(self) -> Slopes:
        inverse, products, curvature = self._means
        through_floor = self.floor * inverse[:, None]  # the floor follows the output's variance
        return products + through_floor * self._outputs, curvature + through_floor * self._outputs.diagonal()

    def gradient_terms(self, n_blocks: int) -> np.ndarray:
        C, through_floor = self.coefficients, self.floor * self._means[0][:, None]
        W, blocks = self._pass.keywords["W"], equal_slices(len(C), n_blocks)
        terms = [
            self._pass(C[pairs])[2] * 4 + through_floor * (W @ _products(C[pairs])[0] @ W.T)
            for pairs in blocks
        ]
        return np.array(terms) / self.n_samples


def _band_products(C: Any) -> tuple[Any, int]:
    length, n = C.shape[2:]
    n_bands = min(length, _MOST_BANDS)
    bands = C.reshape(-1, n_bands, length // n_bands, n).swapaxes(0, 1).reshape(n_bands, -1, n)
    return like(C, bands.mT @ bands, float), bands.shape[1]


class Spectra(SourceModel):
    """Whittle's model of steady Gaussian sources: as ``Tiles``, but each tile is a band over all of time."""

    name = "spectra"

    def __init__(self, coefficients: Any) -> None:
        products, count = _sum_over(_band_products, coefficients)
        self.coefficients, self.bands, self.n_samples = coefficients, products / count, count * len(products)
        self.floor = _SPECTRAL_FLOOR * self.bands.mean(axis=0)

    def entropies(self, W: np.ndarray) -> np.ndarray:
        self._W, self._outputs = W, W @ (self.bands + self.floor) @ W.T
        self._variances = self._outputs.diagonal(0, 1, 2)
        return np.log(self._variances).mean(axis=0) / 2

    def slopes(self) -> Slopes:
        weights = 1 / (self._variances * len(self.bands))
        return np.einsum("bi,bij->ij", weights, self._outputs), weights.T @ self._variances

    def gradient_terms(self, n_blocks: int) -> np.ndarray:
        blocks = (
            _band_products(self.coefficients[pairs])[0]
            for pairs in equal_slices(len(self.coefficients), n_blocks)
        )
        terms = [
            np.einsum("bi,bij->ij", 1 / self._variances, self._W @ bands @ self._W.T) for bands in blocks
        ]
        return np.array(terms) / self.n_samples


def flattened_mdct(sample: Series, shape: TileShape) -> np.ndarray:
    """The MDCT matrix with a gain for each frequency, which flattens the spectrum of ``sample``.

    Each frame counts alike in that spectrum, so that no loud artefact decides it.
    """
    matrix = mdct_matrix(shape.frame_length)
    frames = frame_starts(sample.segments, shape.frame_length)
    C = to_numpy(transform(sample.Z, frames[stratified_rows(len(frames), 128)], matrix))
    power = np.vecdot(C, C).reshape(-1, shape.frame_length)
    spectrum = (power / (power.mean(axis=1, keepdims=True) + 1e-3 * power.mean() + 1e-30)).mean(axis=0)
    gain = (spectrum / (spectrum.mean() + 1e-30) + shape.flat_above) ** -0.5
    return matrix * gain[:, None].astype(np.float32)


def coefficients_of(series: Series, matrix: np.ndarray) -> Any:
    """The series through ``matrix``."""
    Z, length = series.Z, len(matrix)
    if isinstance(Z, LazyRows):
        return _LazyCoefficients(series, matrix)
    frames = frame_starts(series.segments, length)
    C = namespace(Z).empty((len(frames) // 2, 2, length, Z.shape[1]), dtype=Z.dtype, device=Z.device)

    def fill(pairs: slice) -> None:
        C[pairs] = transform(Z, frames[2 * pairs.start : 2 * pairs.stop], matrix)

    parallel_map(fill, slices(len(C), _chunk_pairs(length, Z.shape[1], is_tensor(Z))))
    return C


def band_misfit(C: np.ndarray, W: np.ndarray, floor: float = 0.02) -> float:
    """How much the outputs of ``W`` are still correlated within bands: 0 if they are independent sources.

    It is the squared coherence, summed over all pairs and averaged over eight bands. Two halves of the
    coefficients must agree on it, so that chance adds nothing.
    """
    n, n_bands = len(W), min(C.shape[2] // 2, 8)
    halves = [C[: len(C) // 2], C[len(C) // 2 :]]

    def coherence(half: np.ndarray) -> np.ndarray:
        Y = (half.reshape(-1, n) @ W.T.astype(np.float32)).reshape(half.shape)
        level = floor * column_sums(np.square(Y[::4]).reshape(-1, n)) / (Y[::4].size / n)
        weighted = _weighted(Y, level.astype(np.float32) + np.float32(1e-12), np.empty_like(Y))[0]
        # Half of the weight on either side leaves outputs of about unit variance in every tile.
        np.copysign(np.sqrt(np.multiply(weighted, Y, out=weighted), out=weighted), Y, out=Y)
        bands = Y.reshape(2 * len(Y), n_bands, -1, n).swapaxes(0, 1).reshape(n_bands, -1, n)
        return bands.mT @ bands / bands.shape[1]

    first, second = parallel_map(coherence, halves)
    power = np.sqrt(np.square((first + second).diagonal(0, 1, 2) / 2).sum(axis=0)) + 1e-12
    weight = (1 - np.eye(n)) / np.outer(power, power)
    agreed, chance = (
        np.vdot(weight, (first * second).sum(axis=0)),
        np.vdot(weight, np.square(first - second).sum(axis=0)) / 4,
    )
    return float(agreed) if agreed > 0.2 * chance else 0.0
