"""The loops that touch every frame of the spectra."""

import numpy as np

from ..._backend import slices
from ..._utils.jit import kernel
from ..._utils.threads import parallel_map

_CHUNK_FRAMES = 32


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
def _fill_power(w: np.ndarray, Z: np.ndarray, power: np.ndarray) -> None:
    y = np.empty((2, 1, Z.shape[3]), np.float32)
    for t in range(len(Z)):
        _multiply(w, Z[t], y)
        for f in range(Z.shape[3]):
            power[t, f] = y[0, 0, f] * y[0, 0, f] + y[1, 0, f] * y[1, 0, f]


@kernel
def _add_products(Z: np.ndarray, weights: np.ndarray, V: np.ndarray) -> None:
    """V += weight z z^H, with the real parts on and below the diagonal and the imaginary parts above."""
    for i in range(Z.shape[2]):  # one row at a time, so that its sums stay in the cache
        for t in range(len(Z)):
            z, weight = Z[t], weights[t]
            for f in range(len(weight)):
                V[i, i, f] += weight[f] * (z[0, i, f] * z[0, i, f] + z[1, i, f] * z[1, i, f])
            for j in range(i):
                for f in range(len(weight)):
                    V[i, j, f] += weight[f] * (z[0, i, f] * z[0, j, f] + z[1, i, f] * z[1, j, f])
                for f in range(len(weight)):
                    V[j, i, f] += weight[f] * (z[1, i, f] * z[0, j, f] - z[0, i, f] * z[1, j, f])


@kernel
def _add_cross_products(Z: np.ndarray, weights: np.ndarray, w: np.ndarray, total: np.ndarray) -> None:
    """total += weight z conj(w z)."""
    y = np.empty((2, 1, Z.shape[3]), np.float32)
    for t in range(len(Z)):
        z, weight = Z[t], weights[t]
        _multiply(w, z, y)
        for i in range(z.shape[1]):
            for f in range(len(weight)):
                total[0, i, f] += weight[f] * (z[0, i, f] * y[0, 0, f] + z[1, i, f] * y[1, 0, f])
            for f in range(len(weight)):
                total[1, i, f] += weight[f] * (z[1, i, f] * y[0, 0, f] - z[0, i, f] * y[1, 0, f])


@kernel
def _add_neighbours(power: np.ndarray, reach: int, total: np.ndarray) -> None:
    n_frequencies = power.shape[1]
    padded = np.zeros(n_frequencies + 2 * reach, np.float32)
    own, part = padded[reach:], np.float32(1 / (2 * reach + 1))
    for t in range(len(power)):
        for f in range(n_frequencies):
            own[f] = part * power[t, f]
        for shift in range(2 * reach + 1):
            neighbour = padded[shift:]
            for f in range(n_frequencies):
                total[t, f] += neighbour[f]


def _parts(W: np.ndarray) -> np.ndarray:
    return np.array([W.real, W.imag], np.float32, order="C")


def _hermitian(packed: np.ndarray) -> np.ndarray:
    """The complex matrices that ``_add_products`` has packed."""
    V = np.empty(packed.shape, np.complex64)
    for i in range(len(V)):
        V[i, i] = packed[i, i]
        for j in range(i):
            V.real[i, j], V.imag[i, j] = packed[i, j], packed[j, i]
            np.conjugate(V[i, j], out=V[j, i])
    return V


def filter_in_place(W: np.ndarray, Z: np.ndarray) -> None:
    """Replace each z by W z, for square matrices W."""
    parts = _parts(W)
    parallel_map(lambda chunk: _multiply_frames(parts, Z[chunk]), slices(len(Z), _CHUNK_FRAMES))


def output_power(w: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """``[t, f]``: |w z|^2, for one row ``w[i, f]`` at each frequency."""
    power = np.empty((len(Z), Z.shape[3]), np.float32)
    _fill_power(_parts(w[None]), Z, power)
    return power


def covariance(Z: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean over the frames of z z^H, times ``weights[t, f]``."""
    n_frames, _, m, n_frequencies = Z.shape
    V = np.zeros((m, m, n_frequencies), np.float32)
    _add_products(Z, np.ones((n_frames, n_frequencies), np.float32) if weights is None else weights, V)
    return _hermitian(V / n_frames)


def cross_covariance(Z: np.ndarray, weights: np.ndarray, w: np.ndarray) -> np.ndarray:
    """``covariance(Z, weights)`` times the conjugate of ``w``, at the cost of one column."""
    total = np.zeros(Z.shape[1:], np.float32)
    _add_cross_products(Z, weights, _parts(w[None]), total)
    return (total[0] + 1j * total[1]) / len(Z)


def nearby_mean(power: np.ndarray, reach: int) -> np.ndarray:
    """The mean of ``power[t, f]`` within ``reach`` frequencies on either side, with zeros beyond the ends."""
    total = np.zeros_like(power)
    _add_neighbours(power, reach, total)
    return total
