"""Outputs that depend on each other at a lag, in their waveforms or in their loudness."""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

_WEAKEST = 0.05


class LaggedPeaks(NamedTuple):
    """Entry (i, j): output j follows output i by ``lag`` samples, at this correlation; 0 if it does not."""

    strength: np.ndarray
    lag: np.ndarray


def _innovations(Y: np.ndarray) -> np.ndarray:
    """Each row with its spectrum flattened and its outliers softened, so that a delay is one sharp peak."""
    N = Y.shape[1]
    spectrum = fft.rfft(Y - Y.mean(axis=1, keepdims=True))
    edges = np.unique(np.geomspace(8, spectrum.shape[1] + 8, 48).astype(int) - 8)[:-1]
    widths = np.diff(edges, append=spectrum.shape[1])
    power = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, edges, axis=1) / widths
    gain = (power + 1e-4 * power.mean(axis=1, keepdims=True) + 1e-20) ** -0.5 * N**0.5
    return np.tanh(fft.irfft(spectrum * np.repeat(gain.astype(np.float32), widths, axis=1), N) / 2)


def _lagged_sums(E: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """For ``(n, n_segments, 2 reach)``: the sums of products at lags 1 to ``reach``, and the spectra."""
    spectra = np.ascontiguousarray(fft.rfft(E, 3 * reach).transpose(2, 0, 1))
    return fft.irfft(spectra.conj() @ spectra.mT, 3 * reach, axis=0)[1 : reach + 1], spectra


def _peaks(E: np.ndarray, reach: int, level: float) -> LaggedPeaks:
    """The significant peaks of the cross-correlations of the rows of ``E``, at lags 1 to ``reach``."""
    n, width = len(E), 2 * reach
    E = E[:, : E.shape[1] // width * width]
    E = E - E.mean(axis=1, keepdims=True)
    E = (E / (np.sqrt(np.vecdot(E, E))[:, None] + 1e-20)).reshape(n, -1, width)
    sums, spectra = _lagged_sums(E, reach)
    # The variance follows from the segments' own spectra, which covers coloured and bursting series, and
    # from how well their powers line up at each lag, which covers series that were upsampled together.
    power = (spectra.real**2 + spectra.imag**2).transpose(1, 0, 2).reshape(n, -1)
    overlap = (1 - np.arange(1, reach + 1) / width)[:, None, None]
    energies = _lagged_sums(E * E, reach)[0]
    rhythm = np.maximum(energies / overlap / ((energies / overlap).mean(axis=0) + 1e-20), 1)
    deviate = abs(sums) / np.sqrt(2 / (3 * reach * width) * (power @ power.T) * overlap * rhythm + 1e-20)
    best = deviate.argmax(axis=0)[None]
    strength = np.take_along_axis(abs(sums) / overlap, best, axis=0)[0]
    # Between sparse series a few coincidences make the sum, and its tail is longer than a normal one.
    z, squares = -ndtri(level / (2 * reach * n * (n - 1))), (E * E).reshape(n, -1)
    third, fourth = abs(np.vecdot(squares, E.reshape(n, -1))), np.vecdot(squares, squares)
    N = squares.shape[1]
    by_skewness = N**0.5 * np.outer(third, third) * (z**2 - 1) / 6  # the terms of Cornish and Fisher
    by_kurtosis = N * np.outer(fourth, fourth) * (z**3 - 3 * z) / 24
    significant = (deviate.max(axis=0) > z + (by_skewness + by_kurtosis)) & (strength > _WEAKEST)
    return LaggedPeaks(np.minimum(strength, 1) * significant * (1 - np.eye(n)), best[0] + 1)


def lagged_dependence(Y: np.ndarray, level: float) -> tuple[LaggedPeaks, LaggedPeaks]:
    """The lagged dependence of standardized float32 outputs: of their waveforms, and of their loudness."""
    N, n = Y.shape
    reach = min(N // 12, max(2**14 // n**2, 32), 2048)
    if reach < 2 or n < 2:
        nothing = LaggedPeaks(np.zeros((n, n)), np.zeros((n, n), int))
        return nothing, nothing
    waves = _innovations(np.ascontiguousarray(Y.T))
    return _peaks(waves, reach, level / 2), _peaks(abs(waves), reach, level / 2)
