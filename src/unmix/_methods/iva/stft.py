"""The short-time Fourier transform (STFT) of a recording, and the way back to filters in time."""

from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from ..._utils.threads import parallel_map

_CACHE_VALUES = 2**18  # of the signals, to be worked on within the cache


def hann(length: int) -> np.ndarray:
    """The periodic Hann window, which is not worth the slow import of ``scipy.signal``."""
    return np.sin(np.pi / length * np.arange(length)) ** 2


def stft(
    read: Callable[[slice], np.ndarray],
    n_channels: int,
    frame_length: int,
    centres: np.ndarray,
    bins: slice = slice(None),
) -> np.ndarray:
    """The spectra in Hann windows around the increasing ``centres``, of signals ``read`` by rows."""
    Z = np.empty((len(centres), 2, n_channels, len(range(frame_length // 2 + 1)[bins])), np.float32)
    window = hann(frame_length).astype(np.float32)

    def fill(frames: np.ndarray) -> None:
        starts = centres[frames] - frame_length // 2
        first, last = int(starts[0]), int(starts[-1]) + frame_length
        padded, rows = np.zeros((n_channels, last - first), np.float32), read(slice(max(first, 0), last))
        padded[:, max(-first, 0) :][:, : len(rows)] = rows.T
        segments = sliding_window_view(padded, frame_length, axis=1).swapaxes(0, 1)[starts - first]
        segments *= window
        spectra = scipy.fft.rfft(segments)[:, :, bins]
        Z[frames, 0], Z[frames, 1] = spectra.real, spectra.imag

    chunk = centres // max(_CACHE_VALUES // (4 * n_channels), 2 * frame_length)
    parallel_map(fill, np.split(np.arange(len(centres)), np.flatnonzero(np.diff(chunk)) + 1))
    return Z


def impulse_responses(responses: np.ndarray) -> np.ndarray:
    """Centred filters of 2 L - 1 taps that act as ``responses`` do on Hann frames of length L.

    Windowing a frame, filtering it circularly and windowing it again is, on average over the frames'
    positions, a convolution with the periodic response times the window's autocorrelation.
    """
    L = 2 * (responses.shape[-1] - 1)
    periodic, turn = scipy.fft.irfft(responses), 2 * np.pi / L * np.arange(L)
    taper = ((2 * np.pi - turn) * (2 + np.cos(turn)) + 3 * np.sin(turn)) / (6 * np.pi)
    return np.concatenate([periodic[..., 1:] * taper[:0:-1], periodic * taper], axis=-1)


def convolve(filters: np.ndarray, X: np.ndarray, mean: np.ndarray, result: np.ndarray) -> None:
    """Fill ``result`` with ``X - mean`` through centred ``(n_outputs, n_channels, n_taps)`` filters."""
    overlap = filters.shape[2] - 1
    size = scipy.fft.next_fast_len(max(min(len(X) // 8, 7 * overlap), overlap, 4096) + overlap, real=True)
    responses = scipy.fft.rfft(filters, size)

    def fill(start: int) -> None:
        first, block = start - overlap // 2, np.zeros((X.shape[1], size))
        rows = X[max(first, 0) : first + size]
        np.subtract(rows.T, mean[:, None], out=block[:, max(-first, 0) :][:, : len(rows)])
        outputs = scipy.fft.irfft(np.einsum("kif,if->kf", responses, scipy.fft.rfft(block)), size)
        result[start : start + size - overlap] = outputs[:, overlap:][:, : len(X) - start].T

    parallel_map(fill, range(0, len(X), size - overlap))
