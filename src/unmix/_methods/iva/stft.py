"""The STFT of a recording, the loops that touch every frame, and the way back to filters in time.

Spectra are float32, ``(n_frames, 2, n_channels, n_frequencies)``, with the real parts before the imaginary
ones. Matrices that differ by frequency are complex, ``(rows, columns, n_frequencies)``. Frequency comes
last in both, and every inner loop runs along it.
"""

from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from ..._backend import add_up, equal_slices, slices
from ..._utils.jit import kernel
from ..._utils.threads import parallel_map

_WORKER_VALUES = 2**17  # less work than this does not repay waking a thread
_CACHE_VALUES = 2**18  # of the spectra, to be worked on within the cache
_MOST_CHUNKS = 32
_ONE, _FLOOR = np.float32(1), np.float32(1e-3)  # the floor is 30 dB below an output's mean power


@kernel
def _multiply(W: np.ndarray, z: np.ndarray, y: np.ndarray) -> None:
    """y = W z at each frequency of one frame."""
    for k in range(W.shape[1]):
        for f in range(z.shape[2]):
            y[0, k, f] = 0
            y[1, k, f] = 0
        for i in range(z.shape[1]):
            for f in range(z.shape[2]):
                a, b, real, imaginary = W[0, k, i, f], W[1, k, i, f], z[0, i, f], z[1, i, f]
                y[0, k, f] += a * real - b * imaginary
                y[1, k, f] += a * imaginary + b * real


@kernel
def _multiply_frames(W: np.ndarray, Z: np.ndarray) -> None:
    y = np.empty_like(Z[0])
    for t in range(len(Z)):
        _multiply(W, Z[t], y)
        z, product = Z[t].ravel(), y.ravel()
        for i in range(len(z)):
            z[i] = product[i]


@kernel
def _add_products(z: np.ndarray, weight: np.ndarray, V: np.ndarray) -> None:
    """V += weight z z^H, with the real parts on and below the diagonal and the imaginary parts above."""
    for i in range(z.shape[1]):
        for f in range(len(weight)):
            V[i, i, f] += weight[f] * (z[0, i, f] * z[0, i, f] + z[1, i, f] * z[1, i, f])
        for j in range(i):
            for f in range(len(weight)):
                V[i, j, f] += weight[f] * (z[0, i, f] * z[0, j, f] + z[1, i, f] * z[1, j, f])
            for f in range(len(weight)):
                V[j, i, f] += weight[f] * (z[1, i, f] * z[0, j, f] - z[0, i, f] * z[1, j, f])


@kernel
def _add_weighted_products(
    Z: np.ndarray, W: np.ndarray, emphasis: np.ndarray, shared: float, reach: int, V: np.ndarray
) -> None:
    """The sums behind ``weighted_covariances``."""
    n, n_frequencies = W.shape[1], Z.shape[3]
    y = np.empty((2, n, n_frequencies), np.float32)
    power, weight = np.zeros(n_frequencies + 2 * reach, np.float32), np.empty(n_frequencies, np.float32)
    local, own = np.float32((1 - shared) / (2 * reach + 1)), power[reach:]
    for t in range(len(Z)):
        _multiply(W, Z[t], y)
        for k in range(n):
            loudness = np.float32(0)
            for f in range(n_frequencies):
                own[f] = y[0, k, f] * y[0, k, f] + y[1, k, f] * y[1, k, f]
                loudness += emphasis[f] * own[f]
            base = np.float32(shared) * loudness + _FLOOR
            for f in range(n_frequencies):
                weight[f] = base
            for shift in range(2 * reach + 1):
                neighbour = power[shift:]
                for f in range(n_frequencies):
                    weight[f] += local * neighbour[f]
            for f in range(n_frequencies):
                weight[f] = _ONE / weight[f]
            _add_products(Z[t], weight, V[k])


def _worker_chunks(Z: np.ndarray, n_outputs: int) -> list[slice]:
    """Slices of frames for the workers. Each has sums of its own, which should be small beside its frames."""
    least_frames = max(24, 2 * n_outputs * Z.shape[2])
    count = min(Z.size // _WORKER_VALUES, max(len(Z) // least_frames, 2), len(Z), _MOST_CHUNKS)
    return equal_slices(len(Z), 1 << max(count.bit_length() - 1, 0))


def _cache_chunks(Z: np.ndarray, n_frames: int) -> list[slice]:
    return slices(n_frames, max(_CACHE_VALUES // Z[0].size, 8))


def _parts(W: np.ndarray) -> np.ndarray:
    return np.array([W.real, W.imag], np.float32, order="C")


def _hermitian(packed: np.ndarray) -> np.ndarray:
    """The complex matrices that ``_add_products`` has packed."""
    V = packed.astype(np.complex64)
    for i, j in zip(*np.tril_indices(V.shape[-2], -1), strict=True):
        V.imag[..., i, j, :] = packed[..., j, i, :]
        V[..., j, i, :] = V[..., i, j, :].conj()
    return V


def hann(length: int) -> np.ndarray:
    """The periodic Hann window, which is not worth the slow import of ``scipy.signal``."""
    return np.sin(np.pi / length * np.arange(length)) ** 2


def stft(
    read: Callable[[slice], np.ndarray], shape: tuple[int, int], frame_length: int, hop: int
) -> np.ndarray:
    """The spectra in Hann windows centred on every ``hop``-th sample, of signals ``read`` by rows."""
    Z = np.empty((shape[0] // hop + 1, 2, shape[1], frame_length // 2 + 1), np.float32)
    window = hann(frame_length).astype(np.float32)

    def fill(chunk: slice) -> None:
        first, length = (
            chunk.start * hop - frame_length // 2,
            (chunk.stop - chunk.start - 1) * hop + frame_length,
        )
        padded, rows = np.zeros((shape[1], length), np.float32), read(slice(max(first, 0), first + length))
        padded[:, max(-first, 0) :][:, : len(rows)] = rows.T
        frames = sliding_window_view(padded, frame_length, axis=1)[:, ::hop].swapaxes(0, 1)
        spectra = scipy.fft.rfft(frames * window)
        Z[chunk, 0], Z[chunk, 1] = spectra.real, spectra.imag

    parallel_map(fill, _cache_chunks(Z, len(Z)))
    return Z


def keep_frames(Z: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """``Z[frames]`` for increasing frame numbers, in the memory of ``Z``."""
    for chunk in _cache_chunks(Z, len(frames)):
        Z[chunk] = Z[frames[chunk]]
    return Z[: len(frames)]


def filter_in_place(W: np.ndarray, Z: np.ndarray) -> None:
    """Replace each z by W z, for square matrices W."""
    parts = _parts(W)
    parallel_map(lambda chunk: _multiply_frames(parts, Z[chunk]), _cache_chunks(Z, len(Z)))


def output_powers(W: np.ndarray, Z: np.ndarray, frames: np.ndarray, out: np.ndarray) -> None:
    """Write |W z|^2 in some ``frames`` to ``out[k, f, t]``."""
    parts = _parts(W)

    def fill(chunk: slice) -> None:
        Y = np.empty((chunk.stop - chunk.start, 2, len(W), Z.shape[3]), np.float32)
        for y, frame in zip(Y, frames[chunk], strict=True):
            _multiply(parts, Z[frame], y)
        out[:, :, chunk] = np.einsum("tpkf,tpkf->tkf", Y, Y).transpose(1, 2, 0)

    parallel_map(fill, _cache_chunks(Z, len(frames)))


def plain_covariances(Z: np.ndarray) -> np.ndarray:
    """The mean of z z^H over the frames."""
    m, n_frequencies = Z.shape[2:]
    V, weight = np.zeros((m, m, n_frequencies), np.float32), np.full(n_frequencies, 1 / len(Z), np.float32)
    for frame in Z:
        _add_products(frame, weight, V)
    return _hermitian(V)


def weighted_covariances(
    Z: np.ndarray, W: np.ndarray, emphasis: np.ndarray, shared: float, reach: int
) -> np.ndarray:
    """For each output y = w z, the mean of z z^H / v, where v models the variance of y in that frame.

    The part ``shared`` of v is the frame's power, averaged over all frequencies with the weights
    ``emphasis``. The rest is its mean power within ``reach`` frequencies on either side.
    """
    parts, (m, n_frequencies) = _parts(W), Z.shape[2:]

    def total(chunk: slice) -> np.ndarray:
        V = np.zeros((len(W), m, m, n_frequencies), np.float32)
        _add_weighted_products(Z[chunk], parts, emphasis, shared, reach, V)
        return V

    return _hermitian(add_up(parallel_map(total, _worker_chunks(Z, len(W)))) / len(Z))


def fluctuation(Z: np.ndarray) -> float:
    """The mean square of the power at one frequency, over its squared mean: 2 for any steady noise."""
    step = max(Z.shape[3] // 128, min(Z.size // _CACHE_VALUES, Z.shape[3] // 8), 1)
    power = np.square(Z[..., ::step]).sum(axis=1, dtype=float)
    return float(np.mean(np.square(power / (power.mean(axis=0) + 1e-300))))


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
