"""Estimates of sparse sources, given their patterns: in time, or in time and frequency."""

from collections.abc import Callable

import numpy as np
from scipy import fft
from scipy.ndimage import convolve1d

from ..._backend import slices
from ..._ica.time_structure import middle
from ..._utils.linalg import solve_each, unit_rows
from ..._utils.threads import parallel_map
from ..iva.stft import hann

_REWEIGHTINGS = 30
_LOCAL_REWEIGHTINGS = 6
# On the power: 0.5 minimizes a convex sum. On speech, more gains little and can drop a source.
_SHARPNESS = 0.6
_OVERLAP = 4  # frames at each sample
_BLOCK_VALUES = 2**18
_FRAME_LENGTHS = (256, 1024, 4096)
_ABOVE_NOISE = 6  # times the median: a chi-square of four degrees passes this once in 2,000 times
_SILENT = 1e-4  # of the mean power: below, rounding decides the direction
_JUDGED_ROWS = 2**18


def _reweighted(
    A: np.ndarray, z: np.ndarray, weigh: Callable[[np.ndarray], np.ndarray], rounds: int
) -> np.ndarray:
    """For each column z, the s with A s = z of least sum |s|^2 / w, where ``weigh`` renews w from s.

    The largest weight of a column should be about 1.
    """
    m, n = A.shape
    outer, S = (A[:, None] * A).reshape(m * m, n), np.linalg.pinv(A) @ z
    for _ in range(rounds):
        weights = weigh(S) + 1e-6
        S = weights * (A.T @ solve_each((outer @ weights).reshape(m, m, -1), z))
    return S


def sparsest_sources(A: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """For each row z, the s of least sum |s| with A s = z, by reweighted least squares."""
    z = np.ascontiguousarray(Z.T)
    size = abs(z).max(axis=0) + np.finfo(float).tiny  # each sample is scaled by itself, so none sways another
    return (_reweighted(A, z / size, abs, _REWEIGHTINGS) * size).T


def _window(length: int) -> np.ndarray:
    """The Hann window, scaled so that its squares add up to 1 over the frames."""
    return hann(length) * np.sqrt(8 / 3 / _OVERLAP)


def _spectra(Z: np.ndarray, length: int, hop: int) -> np.ndarray:
    """``(n_channels, n_frames, n_frequencies)``: the STFT of the frames that lie within ``Z``."""
    return fft.rfft(np.lib.stride_tricks.sliding_window_view(Z.T, length, axis=1)[:, ::hop] * _window(length))


def coefficients(Z: np.ndarray, length: int) -> np.ndarray:
    """The real and the imaginary parts of the STFT as samples of unit variance. They are mixed as Z is."""
    parts = _spectra(Z, length, length // 2)[..., 2:].copy().view(float).reshape(Z.shape[1], -1).T
    return parts / np.sqrt(np.mean(parts**2) + np.finfo(float).tiny)


def single_source_points(Z: np.ndarray, length: int) -> list[np.ndarray]:
    """The directions of points of the STFT at which one source dominates: of loud points, and of faint ones.

    There, the point and its neighbour in time have real and imaginary parts along one line (Abrard and
    Deville 2005). Most points hold only noise, so the median power is taken for its floor.
    """
    spectra = _spectra(Z, length, length // 2)[..., 2:]
    parts = np.concatenate([[part[:, :-1], part[:, 1:]] for part in (spectra.real, spectra.imag)])
    parts = parts.reshape(4, Z.shape[1], -1)
    total = np.einsum("pct,pct->t", parts, parts)
    floor, points = max(_ABOVE_NOISE * np.median(total), _SILENT * total.mean()), []
    for chosen in (total > total.mean() / 2, total > floor):
        some = parts[..., chosen]
        power = np.einsum("pct,pct->pt", some, some)
        along = np.einsum("pct,tc->pt", some, some[power.argmax(axis=0), :, np.arange(power.shape[1])])
        purity = (along**2).sum(axis=0) / power.max(axis=0) / power.sum(axis=0)
        purer = np.argsort(-purity)[: len(purity) // 2]
        points.append(unit_rows(np.einsum("pct,pt->tc", some[..., purer], along[:, purer])))
    return points


def is_coloured(Z: np.ndarray) -> bool:
    """Whether centred samples are plainly correlated with the next few."""
    return any(abs(Z[lag:].T @ Z[:-lag]).max() > 0.1 * np.vdot(Z, Z) / Z.shape[1] for lag in (1, 2, 3))


def sparsest_frame_length(Z: np.ndarray) -> int | None:
    """The frame length at which whitened samples have the least absolute sum; None for the time domain."""
    Z = Z[middle(len(Z), _JUDGED_ROWS)]
    lengths = [length for length in _FRAME_LENGTHS if 16 * length <= len(Z)]
    if not lengths or not is_coloured(Z):
        return None

    def size(samples: np.ndarray) -> float:
        return float(np.linalg.norm(samples, axis=1).mean())

    sizes = [size(coefficients(Z, length)) for length in lengths]
    return lengths[np.argmin(sizes)] if min(sizes) < size(Z / np.sqrt(np.mean(Z**2))) else None


def sources_in_time_and_frequency(A: np.ndarray, Z: np.ndarray, length: int) -> np.ndarray:
    """Wiener estimates, in which a source's variance at a point of the STFT follows its neighbours' power.

    After Vincent, Arberet and Gribonval (2009), *Underdetermined instantaneous audio source separation via
    local Gaussian modeling*. The estimates add up to ``Z``. They are made block by block, with margins.
    """
    hop, n = length // _OVERLAP, A.shape[1]
    margin, S = length + _LOCAL_REWEIGHTINGS * hop, np.empty((len(Z), n))

    def fill(rows: slice) -> None:
        first, count = rows.start - margin, -(-(rows.stop - rows.start + 2 * margin) // hop) * hop
        padded, inside = np.zeros((count, Z.shape[1])), Z[max(first, 0) : first + count]
        padded[max(-first, 0) :][: len(inside)] = inside
        spectra = _spectra(padded, length, hop)
        shape = n, *spectra.shape[1:]

        def local_power(estimates: np.ndarray) -> np.ndarray:
            power = (estimates.real**2 + estimates.imag**2).reshape(shape)
            power = convolve1d(convolve1d(power, [1, 2, 1], axis=1), [1, 2, 1], axis=2).reshape(n, -1)
            return (power / (power.max(axis=0) + np.finfo(float).tiny)) ** _SHARPNESS

        found = _reweighted(A, spectra.reshape(len(A), -1), local_power, _LOCAL_REWEIGHTINGS)
        quarters = (fft.irfft(found.reshape(shape)) * _window(length)).reshape(n, -1, _OVERLAP, hop)
        signal = np.zeros((n, count // hop, hop))
        for k in range(_OVERLAP):
            signal[:, k : k + shape[1]] += quarters[:, :, k]
        S[rows] = signal.reshape(n, -1)[:, margin : margin + rows.stop - rows.start].T

    parallel_map(fill, slices(len(Z), max(_BLOCK_VALUES // n // hop, 128) * hop))
    return S
