"""Recognising the eyes and the heart among components.

A component is named only if both its course in time and its place (or a lead made for the purpose)
fit, because what is named here is removed without asking.
"""

from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy  # loads scipy.signal on first use, which a recording without a rate never makes

from .._backend import Samples, as_lazy, select_columns, spread_segments
from .._utils.threads import parallel_map
from .._utils.validation import skewness_and_kurtosis
from ..io import BRAIN_TYPES, Recording

_WORKING_RATE = 200  # Hz; a QRS complex needs no more
_SLOW_SHARE = 0.5  # of an eye component's variance lies below _SLOW Hz
_SLOW = 8.0
_HEAVY_TAILS = 2.0  # excess kurtosis
_DOMINANCE = 8.0
_FRONTAL_R = 0.3
_EYE_VOLTS = 40e-6
_MOST_VALUES = 2**23
_GLANCE = 30  # seconds
_LOCKED_SHARE = 0.3  # of a heart component's variance repeats with every beat


class Label(NamedTuple):
    """What a component is, and the evidence."""

    kind: Literal["eye", "heart"]
    reason: str
    score: float  # from 0 to 1: the correlation with the eyes, or the fraction that repeats with each beat


class Lead(NamedTuple):
    """An EOG or ECG channel, over the same samples as the components."""

    name: str
    values: np.ndarray


@lru_cache  # designing a filter takes longer than a glance
def _sections(rate: float, low: float | None, high: float) -> np.ndarray:
    high = min(high, 0.45 * rate)
    edges, kind = ((low, high), "bandpass") if low else (high, "lowpass")
    return scipy.signal.butter(2, edges, kind, fs=rate, output="sos")


def _band(x: np.ndarray, rate: float, low: float | None, high: float) -> np.ndarray:
    return scipy.signal.sosfiltfilt(_sections(rate, low, high), x)


def _decimated(X: np.ndarray, step: int) -> np.ndarray:
    """Means of ``step`` samples each, about zero, with time along the last axis."""
    means = X if step == 1 else X[: len(X) // step * step].reshape(-1, step, *X.shape[1:]).mean(axis=1)
    decimated = np.empty(means.shape[::-1], np.float32 if X.ndim == 2 else float)  # sources are of size 1
    for start in range(0, len(means), 2048):  # chunks that fit the cache transpose several times faster
        decimated[..., start : start + 2048] = means[start : start + 2048].T
    decimated -= decimated.mean(axis=-1, keepdims=True)
    return decimated


def find_beats(x: np.ndarray, rate: float) -> np.ndarray:
    """The samples at which ``x`` beats like a heart: sharply and steadily. Empty if it does not."""
    none, window = np.empty(0, int), round(2 * rate)
    if rate < 50 or len(x) < 2 * window:
        return none
    sharp = _band(x, rate, 5, 45)
    windows = sharp[: len(x) // window * window].reshape(-1, window)
    up, down = np.median(windows.max(axis=1)), -np.median(windows.min(axis=1))
    sharp, height = (sharp, up) if up >= down else (-sharp, down)
    if height <= 5 * np.median(abs(sharp)):  # noise and steady rhythms stay below this
        return none
    beats = scipy.signal.find_peaks(sharp, height=0.5 * height, distance=0.27 * rate)[0]
    if len(beats) < 5:
        return none
    # Knowing the pace, look again: for weaker beats, and not between two.
    beats = scipy.signal.find_peaks(sharp, height=0.4 * height, distance=0.7 * np.median(np.diff(beats)))[0]
    intervals = np.diff(beats) / rate
    steady = len(beats) >= 5 and np.mean(abs(np.diff(intervals)) < 0.2 * intervals[1:]) >= 0.75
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
            return Label(
                "heart", f"{share:.0%} of it repeats with each beat of {name}, {_pace(beats, rate)}", share
            )
    # A heart beats throughout, so most components are ruled out by a few glances.
    glances = (part[: round(_GLANCE * rate)] for part in np.array_split(x, 4))
    if len(x) > 8 * _GLANCE * rate and not any(find_beats(part, rate).size for part in glances):
        return None
    beats = find_beats(x, rate)
    if beats.size and (share := _locked_share(x, beats)) >= _LOCKED_SHARE:
        return Label(
            "heart", f"{f'{len(beats)} ' * whole}sharp and steady beats, {_pace(beats, rate)}", share
        )
    return None


def _pace(beats: np.ndarray, rate: float) -> str:
    intervals = np.diff(beats)
    usual = intervals[abs(intervals / np.median(intervals) - 1) < 0.2]
    return f"{60 * rate / (usual if usual.size else intervals).mean():.0f} a minute"


class _Frontal(NamedTuple):
    """How a component stands to the sensors beside the eyes."""

    dominance: float  # its power per sensor there, over that elsewhere
    r: float  # its correlation with their mean, or with their left minus their right


def _frontal(patterns: np.ndarray, positions: np.ndarray) -> list[_Frontal] | None:
    """None if no sensor, or every one, lies beside the eyes."""
    known = np.isfinite(positions).all(axis=1)
    x, y = positions[known].T
    near = np.hypot(abs(x) - 0.35, y - 0.85) < 0.5
    if near.all() or not near.any():
        return None
    # A reference adds one value to every channel. Far from the eyes, that value is all there is.
    A = patterns[known] - np.median(patterns[known][~near], axis=0)
    tiny = np.finfo(float).tiny
    dominance = (A[near] ** 2).mean(axis=0) / np.maximum(
        (A[~near] ** 2).mean(axis=0), 1e-6 * (A**2).max(0) + tiny
    )
    second, strongest = np.sort(abs(A), axis=0)[-2:]
    if near.sum() > 3:
        dominance[second < 0.15 * strongest] = 0  # one loose electrode
    # The sources are uncorrelated and of unit variance, so patterns alone give these correlations.
    contrasts = np.array([A[near].sum(axis=0), x[near] @ A[near]])
    r = abs(contrasts) / (np.linalg.norm(contrasts, axis=1, keepdims=True) + tiny)
    return list(map(_Frontal, dominance, r.max(axis=0)))


def _eye(
    x: np.ndarray, rate: float, frontal: _Frontal | None, volts: float | None, leads: list[Lead]
) -> Label | None:
    if frontal and frontal.dominance < _DOMINANCE / 2:
        return None
    slow = _band(x, rate, None, _SLOW)
    height = None if volts is None else volts * np.quantile(abs(slow), 0.999)
    if slow.var() < _SLOW_SHARE * x.var() or (height is not None and height < _EYE_VOLTS):
        return None
    sudden = skewness_and_kurtosis(slow)[1] > _HEAVY_TAILS
    r, name = max(((abs(np.corrcoef(slow, lead)[0, 1]), name) for name, lead in leads), default=(0, ""))
    size = f" of up to {height * 1e6:.0f} µV" if height else ""
    if r > (0.5 if sudden else 0.85):  # EOG electrodes pick up the brain too
        return Label("eye", f"slow swings{size} that follow {name} (r = {r:.2f})", r)
    if frontal and frontal.dominance >= _DOMINANCE and frontal.r >= _FRONTAL_R and sudden:
        return Label(
            "eye",
            f"slow, sudden swings{size} in the channels beside the eyes (r = {frontal.r:.2f})",
            frontal.r,
        )
    return None


def label_sources(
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
        As in ``unmix.io.Recording``.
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
    eyes = [Lead(name, _band(_decimated(x, step), rate, None, _SLOW)) for name, x in eog if np.ptp(x)]
    hearts = {name: beats for name, x in ecg if (beats := find_beats(_decimated(x, step), rate)).size}

    frontal = None if patterns is None or positions is None else _frontal(patterns, positions)

    courses = _decimated(sources, step)

    def label(k: int) -> Label | None:
        x = courses[k].astype(float)
        volts = abs(patterns[eeg, k]).max() if patterns is not None and eeg is not None and eeg.size else None
        eye = _eye(x, rate, frontal[k] if frontal else None, volts, eyes) if eyes or frontal else None
        return eye or _heart(x, rate, hearts, whole)

    return parallel_map(label, range(sources.shape[1]))


def label_components(
    model: Any, recording: Recording, samples: Samples, fitted: np.ndarray
) -> list[Label | None]:
    """The same for a ``model`` that was fitted on the ``fitted`` columns of the prepared ``samples``."""
    if not recording.rate or recording.kind in ("audio", "images", "cube"):
        return [None] * model.n_components_
    X = (
        spread_segments(samples, _MOST_VALUES // samples.shape[1])
        if as_lazy(samples) is not None
        else np.asarray(samples)
    )
    brain = bool(recording.of_type("eeg", "mag", "grad").size)
    eog, ecg = (
        tuple(Lead(recording.channels[j], X[:, j]) for j in recording.of_type(kind) if brain)
        for kind in ("eog", "ecg")
    )
    eeg = np.flatnonzero(np.isin(fitted, recording.of_type("eeg")))
    # Tables, and some EDF files, give no unit. In any unit but volts, EEG is far larger than this.
    in_volts = eeg.size and np.median(X[:: len(X) // 1000 + 1, fitted[eeg]].std(axis=0)) < 1e-3
    return label_sources(
        model.transform(select_columns(X, fitted)),
        recording.rate,
        patterns=getattr(model, "mixing_", None),
        positions=None if recording.positions is None else recording.positions[fitted],
        eeg=eeg if in_volts else None,
        eog=eog,
        ecg=ecg,
        whole=len(X) == len(recording.data),
    )


def choose_artefacts(labels: list[Label | None], recording: Recording) -> list[int]:
    """The policy: all labelled components of EEG or MEG go. Elsewhere the heart may be the signal."""
    return [k for k, label in enumerate(labels) if label] if recording.of_type(*BRAIN_TYPES).size else []
