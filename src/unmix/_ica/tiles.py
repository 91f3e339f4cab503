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
    slices,
    stratified_rows,
    to_numpy,
)
from .._utils.threads import parallel_map
from .densities import Slopes, SourceModel
from .series import Series, segments_within
from .tile_sums import PATCH_PAIRS, tile_sums, weighted_outputs

_CHUNK_VALUES = 2**17
_WORKER_VALUES = 2**18
_MOST_WORKERS = 32
_MOST_BANDS = 16  # more would fit noise where spectra differ little
_LEAST_FLOOR = 1e-9  # for an output that is silent throughout a subsample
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


def _chunk_pairs(length: int, n: int, on_device: bool = False) -> int:
    """Whole patches that fit the cache, or that keep a GPU busy."""
    return PATCH_PAIRS * max((_CHUNK_VALUES << 8 * on_device) // (PATCH_PAIRS * 2 * length * n), 1)


def _sum_over(function: Any, C: Any) -> tuple[Any, ...]:
    """The sum of ``function`` over chunks of coefficients, in an order that no number of threads changes."""
    if isinstance(C, _LazyCoefficients):
        return C.sum(function)
    if is_tensor(C):
        chunks = slices(len(C), _chunk_pairs(C.shape[2], C.shape[3], on_device=True))
        return to_numpy(add_up(function(C[pairs]) for pairs in chunks))
    n_chunks = 1 << (C.size // _WORKER_VALUES).bit_length()  # a power of two is shared evenly among cores
    patches = equal_slices(-(-len(C) // PATCH_PAIRS), min(n_chunks, _MOST_WORKERS))
    chunks = [C[PATCH_PAIRS * some.start : PATCH_PAIRS * some.stop] for some in patches]
    return add_up(parallel_map(function, chunks))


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
    """The model on some coefficients. With a ``basis``, it takes the outputs of its rows for the channels."""

    name = "tiles"

    def __init__(self, coefficients: Any, floor: float, basis: np.ndarray | None = None) -> None:
        self.coefficients, self.floor, self.basis = coefficients, floor, basis
        products, self.n_samples = _sum_over(_products, coefficients)
        self.covariance = products / self.n_samples

    def entropies(self, W: np.ndarray) -> np.ndarray:
        self._W = W = W if self.basis is None else W @ self.basis
        self._outputs = W @ self.covariance @ W.T
        floor = self.floor * self._outputs.diagonal() + _LEAST_FLOOR
        self._pass = partial(tile_sums, W=W, floor=floor.astype(np.float32))
        *sums, n_tiles = _sum_over(self._pass, self.coefficients)
        log_variance, inverse, products, self._curvature = (total / n_tiles for total in sums)
        self._products = products / 4  # the coefficients of a tile
        self._through_floor = self.floor * inverse[:, None]  # the floor follows the output's variance
        return log_variance / 2

    def slopes(self) -> Slopes:
        gradient = self._products + self._through_floor * self._outputs
        return gradient, self._curvature + self._through_floor * self._outputs.diagonal()

    def gradient_terms(self, n_blocks: int) -> np.ndarray:
        blocks = [self.coefficients[pairs] for pairs in equal_slices(len(self.coefficients), n_blocks)]
        products = np.array([self._pass(block)[2] for block in blocks])
        covariances = self._W @ np.array([_products(block)[0] for block in blocks]) @ self._W.T
        return (products + self._through_floor * covariances) / self.n_samples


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
        weighted = weighted_outputs(Y, (level + _LEAST_FLOOR).astype(np.float32))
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
