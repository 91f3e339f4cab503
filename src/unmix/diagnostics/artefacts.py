"""Recognising the eyes and the heart among components.

A component is named only if both its course in time and its place (or a lead made for the purpose)
fit, because what is named here is removed without asking.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy import signal

_WORKING_RATE = 200  # Hz; a QRS complex needs no more
_SLOW_SHARE = 0.6  # of an eye component's variance lies below _SLOW Hz
_SLOW = 8.0
_HEAVY_TAILS = 2.0  # excess kurtosis
_FRONTAL_SHARE = 4.0  # times as much power per sensor beside the eyes as elsewhere
_EYE_VOLTS = 40e-6
_LOCKED_SHARE = 0.25  # of a heart component's variance repeats with every beat


class Label(NamedTuple):
    """What a component is, and the evidence."""

    kind: Literal["eye", "heart"]
    reason: str


class Lead(NamedTuple):
    """An EOG or ECG channel, over the same samples as the components."""

    name: str
    values: np.ndarray


def _band(x: np.ndarray, rate: float, low: float | None, high: float) -> np.ndarray:
    high = min(high, 0.45 * rate)
    edges, kind = ((low, high), "bandpass") if low else (high, "lowpass")
    return signal.sosfiltfilt(signal.butter(2, edges, kind, fs=rate, output="sos"), x)


def _thinned(x: np.ndarray, step: int) -> np.ndarray:
    """Means of ``step`` samples each, about zero."""
    means = x[: len(x) // step * step].reshape(-1, step).mean(axis=1, dtype=float)
    return means - means.mean()


def find_beats(x: np.ndarray, rate: float) -> np.ndarray:
    """The samples at which ``x`` beats like a heart: sharply and steadily. Empty if it does not."""
    none, window = np.empty(0, int), round(2 * rate)
    if rate < 50 or len(x) < 2 * window:
        return none
    sharp = _band(x, rate, 5, 45)
    windows = sharp[: len(x) // window * window].reshape(-1, window)
    up, down = np.median(windows.max(axis=1)), -np.median(windows.min(axis=1))
    sharp, height = (sharp, up) if up >= down else (-sharp, down)
    if height <= 5.5 * np.median(abs(sharp)):  # noise and steady rhythms stay below this
        return none
    beats = signal.find_peaks(sharp, height=0.5 * height, distance=0.27 * rate)[0]
    if len(beats) < 5:
        return none
    intervals = np.diff(beats) / rate
    steady = np.mean(abs(np.diff(intervals)) < 0.2 * intervals[1:]) >= 0.8
    throughout = len(beats) * np.median(intervals) > 0.7 * len(x) / rate
    return beats if steady and throughout and np.median(intervals) <= 1.6 else none


def _locked_share(x: np.ndarray, beats: np.ndarray) -> float:
    """The share of the variance of ``x`` that is the same in every beat, beyond chance."""
    period = int(np.median(np.diff(beats)))
    starts = beats[(beats >= period // 3) & (beats + period <= len(x))] - period // 3
    cycles = x[starts[:, None] + np.arange(period)]
    return float(cycles.mean(axis=0).var() / cycles.var() - 1 / len(cycles))


def _heart(x: np.ndarray, rate: float, lead_beats: dict[str, np.ndarray], whole: bool) -> Label | None:
    for name, beats in lead_beats.items():
        if (share := _locked_share(x, beats)) >= _LOCKED_SHARE:
            return Label("heart", f"{share:.0%} of it repeats with each beat of {name}, {_pace(beats, rate)}")
    beats = find_beats(x, rate)
    if beats.size and _locked_share(x, beats) >= _LOCKED_SHARE:
        return Label("heart", f"{f'{len(beats)} ' * whole}sharp and steady beats, {_pace(beats, rate)}")
    return None


def _pace(beats: np.ndarray, rate: float) -> str:
    intervals = np.diff(beats)
    usual = intervals[abs(intervals / np.median(intervals) - 1) < 0.2]
    return f"{60 * rate / (usual if usual.size else intervals).mean():.0f} a minute"


def _frontal_share(pattern: np.ndarray, positions: np.ndarray | None) -> float | None:
    """How much stronger the pattern is at the sensors nearest the eyes; None if there are no such."""
    if positions is None:
        return None
    known = np.isfinite(positions).all(axis=1)
    x, y = positions[known].T
    near = np.hypot(abs(x) - 0.35, y - 0.85) < 0.5
    if near.all() or not near.any():
        return None
    # A reference adds one value to every channel. Far from the eyes, that value is all there is.
    power = (pattern[known] - np.median(pattern[known][~near])) ** 2
    strongest, second = np.sort(np.append(power, 0))[:-3:-1]
    if near.sum() > 3 and second < 0.02 * strongest:  # one loose electrode
        return 0.0
    return float(power[near].mean() / (power[~near].mean() + np.finfo(float).tiny))


def _eye(
    x: np.ndarray, rate: float, frontal: float | None, volts: float | None, leads: list[Lead]
) -> Label | None:
    if frontal is not None and frontal < (_FRONTAL_SHARE / 2 if leads else _FRONTAL_SHARE):
        return None
    slow = _band(x, rate, None, _SLOW)
    if slow.var() < _SLOW_SHARE * x.var():
        return None
    heavy_tails = np.mean((slow**2) ** 2) / slow.var() ** 2 - 3 > _HEAVY_TAILS
    height = None if volts is None else volts * np.quantile(abs(slow), 0.999)
    large = height is None or height > _EYE_VOLTS
    for name, lead in leads:
        r = abs(np.corrcoef(slow, lead)[0, 1])
        if r > 0.8 or (r > 0.5 and heavy_tails and large):  # EOG electrodes pick up the brain too
            return Label("eye", f"it follows {name} (r = {r:.2f})")
    if frontal is not None and frontal >= _FRONTAL_SHARE and heavy_tails and large:
        size = f" of up to {height * 1e6:.0f} µV" if height else ""
        return Label("eye", f"slow, sudden swings{size}, strongest beside the eyes")
    return None


def label_components(
    sources: np.ndarray,
    rate: float,
    *,
    patterns: np.ndarray | None = None,
    positions: np.ndarray | None = None,
    eeg: np.ndarray | None = None,
    eog: tuple[Lead, ...] = (),
    ecg: tuple[Lead, ...] = (),
    whole: bool = True,
) -> list[Label | None]:
    """Label each component that comes from the eyes or the heart.

    Parameters
    ----------
    sources : array of shape (n_samples, n_components)
        Without slow drifts.
    rate : float
        Samples a second.
    patterns : array of shape (n_channels, n_components), optional
    positions : array of shape (n_channels, 2), optional
        As in :class:`unmix.io.Recording`.
    eeg : array of int, optional
        The channels that are scalp EEG in volts. There, eye movements must also be large.
    eog, ecg : tuple of Lead
    whole : bool
        Whether the samples are the whole recording, so that beats can be counted.
    """
    step = max(int(rate // _WORKING_RATE), 1)
    rate /= step
    if rate < 20 or len(sources) < 2 * rate * step or sources.dtype.kind == "c":
        return [None] * sources.shape[1]
    eyes = [Lead(name, _band(_thinned(x, step), rate, None, _SLOW)) for name, x in eog if np.ptp(x)]
    hearts = {name: beats for name, x in ecg if (beats := find_beats(_thinned(x, step), rate)).size}

    def label(k: int) -> Label | None:
        x, frontal, volts = _thinned(sources[:, k], step), None, None
        if patterns is not None:
            frontal = _frontal_share(patterns[:, k], positions)
            volts = abs(patterns[eeg, k]).max() if eeg is not None and eeg.size else None
        eye = _eye(x, rate, frontal, volts, eyes) if eyes or frontal is not None else None
        return eye or _heart(x, rate, hearts, whole)

    return [label(k) for k in range(sources.shape[1])]
