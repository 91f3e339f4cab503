"""Permutation alignment: putting the sources of a convolutive mixture in one order at every frequency.

Two cues are added. A source's share of the power rises and falls together at all frequencies (Sawada, Araki
and Makino 2007), and the phase between two microphones follows one delay.
"""

from itertools import combinations

import numpy as np
import scipy.fft

from .stft import output_powers

_WIDEST = 64
_BANDS = (None, None, None, _WIDEST, 16, 8)  # per round, how many frequencies make a band; None for all
_WHOLE_SPECTRUM = 0.3  # its weight beside the nearby bands'
_DELAY_CUE = 1.5
_LEAST_FREQUENCIES = 256


def _activity(W: np.ndarray, Z: np.ndarray, frames: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """``[k, f, t]``: output k's share of the power, centred and of length one over the frames.

    Rows of zeros fill up the last band.
    """
    n, _, n_frequencies = W.shape
    gain = (abs(patterns) ** 2).sum(axis=1, keepdims=True)
    share = np.zeros((n, n_frequencies + -n_frequencies % _WIDEST, len(frames)), np.float32)
    output_powers(W * np.sqrt(gain / gain.sum(axis=0)), Z, frames, share[:, :n_frequencies])
    share /= share.sum(axis=0) + 1e-30
    share -= share.mean(axis=2, keepdims=True)
    share *= (np.vecdot(share, share)[:, :, None] + 1e-12) ** -0.5
    return share


def _phases(patterns: np.ndarray) -> np.ndarray:
    """Each source's phase at the other microphones, relative to the first."""
    return np.sign(patterns[:, 1:] * patterns[:, :1].conj()).astype(np.complex64)


def echo_free(patterns: np.ndarray) -> bool:
    """Whether the microphones differ only by delays far shorter than the frames.

    Spread over delays, errors of estimation make a low, level floor, and echoes a slope above it.
    """
    if patterns.shape[1] < 2 or patterns.shape[2] < _LEAST_FREQUENCIES:
        return False
    power = (scipy.fft.irfft(_phases(patterns)) ** 2).mean(axis=(0, 1))
    L, power = len(power), power + power[::-1]
    early, floor = power[L // 32 : L // 16].mean(), power[L // 4 : L // 2].mean()
    return bool(early < 10 * floor and floor * L / 2 < 0.04)


def _agreement_in_time(activity: np.ndarray, emphasis: np.ndarray, width: int | None) -> np.ndarray:
    """``[i, f, j]``: the correlation of source i at frequency f with source j at the other frequencies."""
    n, _, n_frames = activity.shape
    overall = emphasis @ activity[:, : len(emphasis)]
    if width is None:
        return activity[:, : len(emphasis)] @ np.ascontiguousarray(overall.T)
    bands = activity.reshape(n, -1, width, n_frames)
    means = np.full(width, 1 / width, np.float32) @ bands
    means = np.concatenate([means[:, :1], means, means[:, -1:]], axis=1)
    nearby = (means[:, :-2] + 2 * means[:, 1:-1] + means[:, 2:]) / 4 + _WHOLE_SPECTRUM * overall[:, None]
    return (bands @ nearby.transpose(1, 2, 0)).reshape(n, -1, n)[:, : len(emphasis)]


def _agreement_in_delay(phases: np.ndarray) -> np.ndarray:
    """``[i, f, j]``: how well the phases of source i at frequency f fit the dominant delays of source j."""
    by_delay = scipy.fft.irfft(phases)
    ideal = scipy.fft.rfft(by_delay * by_delay * by_delay)  # cubing leaves little but the peak
    ideal *= (np.vecdot(ideal, ideal).real[:, :, None] / ideal.shape[2] + 1e-30) ** -0.5
    return (phases[:, None] * ideal.conj()).real.mean(axis=2).swapaxes(1, 2)


def align_permutations(
    W: np.ndarray, Z: np.ndarray, frames: np.ndarray, patterns: np.ndarray, emphasis: np.ndarray
) -> np.ndarray:
    """W with its rows in one order at all frequencies, as judged on some ``frames`` of the spectra ``Z``.

    ``patterns[k, i, f]`` is how output k reaches microphone i, and ``emphasis`` weighs the frequencies.
    """
    W, activity = W.copy(), _activity(W, Z, frames, patterns)
    phases = _phases(patterns)
    for width in _BANDS:
        fit = _agreement_in_time(activity, emphasis, width) + _DELAY_CUE * _agreement_in_delay(phases)
        for i, j in combinations(range(len(W)), 2):
            f = np.flatnonzero(fit[i, :, j] + fit[j, :, i] > fit[i, :, i] + fit[j, :, j])
            for array in (W.swapaxes(1, 2), activity, phases.swapaxes(1, 2), fit):
                array[i, f], array[j, f] = array[j, f], array[i, f]
    return W
