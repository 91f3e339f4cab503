"""Putting the sources of a convolutive mixture in the same order at every frequency.

Two cues are added. A source's share of the power rises and falls together at all frequencies (Sawada, Araki
and Makino 2007), and the phase between two microphones follows one delay.
"""

from itertools import combinations

import numpy as np
import scipy.fft

_BANDS = (None, None, 24, 24)  # per round, the width in frequencies of a neighbourhood; None for all
_WHOLE_SPECTRUM = 0.3  # its weight beside a neighbourhood's
_DELAY_CUE = 0.7


def _activity(power: np.ndarray) -> np.ndarray:
    """Each source's share of ``power`` over the frames, centred and of length one. Overwrites it."""
    power /= power.sum(axis=0) + 1e-30
    power -= power.mean(axis=2, keepdims=True)
    power /= np.sqrt(np.vecdot(power, power) + 1e-12)[:, :, None]
    return power


def _agreement_in_time(activity: np.ndarray, emphasis: np.ndarray, width: int | None) -> np.ndarray:
    """``[i, j, f]``: the correlation of source i at frequency f with source j at the other frequencies."""
    overall = emphasis @ activity
    if width is None:
        return (activity @ overall.T).swapaxes(1, 2)
    n, n_frequencies, n_frames = activity.shape
    bands = np.zeros((n, -(-n_frequencies // width) * width, n_frames), np.float32)
    bands[:, :n_frequencies] = activity
    bands = bands.reshape(n, -1, width, n_frames)
    means = np.pad(np.full(width, 1 / width, np.float32) @ bands, ((0, 0), (1, 1), (0, 0)), mode="edge")
    nearby = (means[:, :-2] + 2 * means[:, 1:-1] + means[:, 2:]) / 4 + _WHOLE_SPECTRUM * overall[:, None]
    return (bands @ nearby.transpose(1, 2, 0)).reshape(n, -1, n)[:, :n_frequencies].swapaxes(1, 2)


def _agreement_in_delay(phases: np.ndarray) -> np.ndarray:
    """``[i, j, f]``: how well the phases of source i at frequency f fit the dominant delays of source j."""
    by_delay = scipy.fft.irfft(phases)
    ideal = scipy.fft.rfft(by_delay * by_delay * by_delay)  # cubing leaves little but the peak
    ideal *= (np.vecdot(ideal, ideal).real[:, :, None] / ideal.shape[2] + 1e-30) ** -0.5
    return (phases[:, None] * ideal.conj()).real.mean(axis=2)


def align(Y: np.ndarray, patterns: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
    """``order[k, f]``: which output at frequency f belongs to source k.

    ``Y`` holds the outputs' spectra, ``patterns[k, i, f]`` is how output k reaches microphone i, and
    ``emphasis`` weighs the frequencies.
    """
    n, _, n_frequencies = patterns.shape
    gain = (abs(patterns) ** 2).sum(axis=1)
    power = np.einsum("tpkf,tpkf->tkf", Y, Y) * (gain / gain.sum(axis=0))
    activity = _activity(np.ascontiguousarray(power.transpose(1, 2, 0), np.float32))
    phases = np.sign(patterns[:, 1:] * patterns[:, :1].conj()).astype(np.complex64)
    order = np.repeat(np.arange(n)[:, None], n_frequencies, axis=1)
    for width in _BANDS:
        fit = _agreement_in_time(activity, emphasis, width) + _DELAY_CUE * _agreement_in_delay(phases)
        for i, j in combinations(range(n), 2):
            f = np.flatnonzero(fit[i, j] + fit[j, i] > fit[i, i] + fit[j, j])
            for array in (order, activity, phases.swapaxes(1, 2), fit.swapaxes(1, 2)):
                array[i, f], array[j, f] = array[j, f], array[i, f]
    return order
