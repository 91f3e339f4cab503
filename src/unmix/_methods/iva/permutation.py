"""Permutation alignment: putting the sources of a convolutive mixture in one order at every frequency.

Two cues are added. A source's power rises and falls together at all frequencies (Sawada, Araki and Makino
2007), and the phase between two microphones follows one delay.
"""

from itertools import combinations

import numpy as np
import scipy.fft

from ..._backend import stratified_rows
from .band import Band
from .sums import output_power

# The weights and widths come from the tuning rooms.
_WIDEST = 128
_BANDS = (_WIDEST, _WIDEST, 32, 32)  # per round, how many frequencies make a band
_MOST_ROUNDS, _SETTLED = 12, 0.02  # over the whole spectrum, before those: until so few frequencies change
_WHOLE_SPECTRUM = 0.5  # its weight beside the nearby bands'
_DELAY_CUE = 0.9
_PEAK = 0.15  # where a pure delay has 1
_QUIET = 0.03  # of an output's mean power
_MOST_FRAMES = 256
_LEAST_FREQUENCIES = 64


def _activity(W: np.ndarray, Z: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """``[k, f, :]``: output k's share of the power in each frame, and then the logarithm of its power.

    Both halves are centred and of length one. Rows of zeros fill up the last band.
    """
    n, _, n_frequencies = W.shape
    power = np.array([output_power(row, Z) for row in W])
    share = power * (abs(patterns) ** 2).sum(axis=1, keepdims=True)
    share /= share.sum(axis=0) + 1e-30
    activity = np.zeros((n, n_frequencies + -n_frequencies % _WIDEST, 2, len(Z)), np.float32)
    for half, values in enumerate([share, np.log(power + _QUIET)]):
        values -= values.mean(axis=1, keepdims=True)
        values *= (np.einsum("ktf,ktf->kf", values, values)[:, None] + 1e-12) ** -0.5
        activity[:, :n_frequencies, half] = values.mT
    return activity.reshape(n, -1, 2 * len(Z))


def _phases(patterns: np.ndarray) -> np.ndarray:
    """Each source's phase at the other microphones, relative to the first."""
    return np.sign(patterns[:, 1:] * patterns[:, :1].conj()).astype(np.complex64)


def smoothness(patterns: np.ndarray) -> float:
    """How alike the phases of the patterns are eight frequencies apart, from 0 to 1.

    It is near 1 if the microphones differ by delays and echoes that are far shorter than the frames.
    """
    if patterns.shape[1] < 2 or patterns.shape[2] < _LEAST_FREQUENCIES:
        return 0.0
    phases, weights = _phases(patterns), np.sqrt(np.linalg.norm(patterns[:, :, 8:], axis=(0, 1)))
    return float(abs((phases[:, :, 8:] * phases[:, :, :-8].conj()) @ weights).mean() / weights.sum())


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
    # Only clear peaks are kept. The rest is the phases' own noise, which would confirm any order.
    by_delay[by_delay < _PEAK] = 0
    ideal = scipy.fft.rfft(by_delay * (1 + by_delay))  # the purer a delay, the surer each phase
    return (phases[:, None] * ideal.conj()).real.mean(axis=2).swapaxes(1, 2)


def _agreement_with_peaks(phases: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
    """The same before there is any order: source j has the strongest delays that those before it leave."""
    n, _, n_frequencies = phases.shape
    frequencies, n_lags = np.arange(n_frequencies), 4 * (n_frequencies - 1)
    unclaimed, fit = np.ones((n, n_frequencies), np.float32), np.empty((n, n_frequencies, n), np.float32)
    for j in range(n):
        weights = unclaimed
        for first in (True, False, False):
            by_delay = scipy.fft.irfft((phases * (weights * np.sqrt(emphasis))[:, None]).sum(axis=0), n_lags)
            turns = (np.outer(by_delay.argmax(axis=1), frequencies) % n_lags / n_lags).astype(np.float32)
            cosines = phases.real * np.cos(2 * np.pi * turns) - phases.imag * np.sin(2 * np.pi * turns)
            # At first each microphone's peak may be another source's, so the clearest alone is followed.
            fit[:, :, j] = cosines[:, by_delay.max(axis=1).argmax()] if first else cosines.mean(axis=1)
            weights = unclaimed * np.exp(3 * fit[:, :, j])
        unclaimed[np.where(unclaimed, fit[:, :, j], -np.inf).argmax(axis=0), frequencies] = 0
    return fit


def _reorder(fit: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    """Swap the sources of ``arrays[k, f]``, in place, wherever that raises the sum of ``fit[k, f, k]``.

    Returns a mask of the frequencies that changed.
    """
    changed = np.zeros(fit.shape[1], bool)
    for i, j in combinations(range(len(fit)), 2):
        f = np.flatnonzero(fit[i, :, j] + fit[j, :, i] > fit[i, :, i] + fit[j, :, j])
        changed[f] = True
        for array in (*arrays, fit):
            array[i, f], array[j, f] = array[j, f], array[i, f]
    return changed


def align_permutations(W: np.ndarray, band: Band) -> np.ndarray:
    """The unmixing ``W`` of the band, with its rows in one order at all frequencies."""
    if len(W) == 1:
        return W
    W, patterns = W.copy(), band.patterns(W)
    activity = _activity(W, band.Z[stratified_rows(len(band.Z), _MOST_FRAMES)], patterns)
    phases = _phases(patterns)
    arrays = W.swapaxes(1, 2), activity, phases.swapaxes(1, 2)

    def improve(width: int | None) -> np.ndarray:
        in_time = _agreement_in_time(activity, band.emphasis, width)
        return _reorder(in_time + _DELAY_CUE * _agreement_in_delay(phases), *arrays)

    _reorder(_agreement_with_peaks(phases, band.emphasis), *arrays)
    for _ in range(_MOST_ROUNDS):
        if improve(None) @ band.emphasis < _SETTLED:
            break
    for width in _BANDS:
        improve(width)
    return W


def align_to_envelopes(W: np.ndarray, Z: np.ndarray, envelopes: np.ndarray) -> np.ndarray:
    """``W`` in the order most likely if source k's variance is proportional to ``envelopes[t, k]``."""
    W = W.copy()
    log_likelihood = np.array([-np.log(output_power(row, Z).T @ (1 / envelopes) + 1e-30) for row in W])
    _reorder(log_likelihood, W.swapaxes(1, 2))
    return W
