"""Finding heartbeats: in an ECG lead, in the EEG or MEG itself, or in one separated source."""

from typing import NamedTuple

import numpy as np
import scipy

from ._components import Components, qrs_band
from ._labels import Label, support
from ._signals import Signals, divided, windows

LEAST_RATE = 50
"""In Hz. Below it a QRS complex cannot be seen."""

_SHORTEST, _LONGEST = 0.27, 1.6  # seconds between beats: 220 to 38 a minute
_WIDEST = 0.04  # seconds at half height. An R wave has 0.02 to 0.035, and a periodic discharge more
_PROMINENT = 5  # times the median size; noise and steady rhythms stay below this
_LOCKED_SHARE = 0.3  # of a heart component's variance repeats with every beat
_STARTS = 6  # components, and as many principal directions with either sign
_DIRECTIONS = 32
_SEARCH_STEPS = 8
_WINDOW = 1.0  # seconds
_SEARCHED = 120  # seconds


class BeatFinder(NamedTuple):
    """A spatial filter whose output peaks at each beat."""

    filter: np.ndarray  # (n_rows,), for the band of ``qrs_band``
    least: float  # the height that a beat must reach
    period: float  # seconds
    lead: str  # the ECG lead's name, if it is one

    def beats(self, signals: Signals) -> np.ndarray:
        """The times of the beats in undecimated samples, with their fractions."""
        course = qrs_band(signals.holding(self.filter @ signals.values))
        x, peaks = course.values, _peaks(course.values, course.rate, self.least, self.period)
        return course.rows[peaks] + (_vertices(x, peaks) + 0.5) * course.step - 0.5


def _peaks(x: np.ndarray, rate: float, least: float, period: float) -> np.ndarray:
    return scipy.signal.find_peaks(x, least, distance=max(0.55 * period, _SHORTEST) * rate)[0]


def _vertices(x: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """How far from each peak the parabola through its neighbours is highest."""
    before, at, after = x[peaks - 1], x[peaks], x[peaks + 1]
    return divided(after - before, 2 * (2 * at - before - after)).clip(-0.5, 0.5)


def _heights(X: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's usual extreme in two seconds, with its sign, and that over its median size."""
    cut = windows(X, 2 * rate)
    up, down = np.median(cut.max(axis=-1), axis=-1), np.median(cut.min(axis=-1), axis=-1)
    height = np.where(up >= -down, up, down)
    return height, divided(abs(height), np.median(abs(X[..., :: X.shape[-1] // 2000 + 1]), axis=-1))


def _train(x: np.ndarray, rate: float) -> tuple[np.ndarray, float, float]:
    """The upward peaks of ``x`` that may be beats, the height that they reach, and their period."""
    height = float(np.median(windows(x, 2 * rate).max(axis=-1)))
    clear = _peaks(x, rate, 0.7 * height, 0)
    period = min(float(np.median(np.diff(clear))) / rate, 2.0) if len(clear) > 1 else 2.0
    return _peaks(x, rate, 0.5 * height, period), 0.5 * height, period  # knowing the pace, weaker ones too


def _is_steady(beats: np.ndarray, signals: Signals, regular: bool = True) -> bool:
    """Whether these keep a heart's pace throughout, and if ``regular``, each interval is like the last."""
    if len(beats) < 5:
        return False
    intervals = np.diff(beats) / signals.rate
    usual = np.median(intervals)
    # A joint between segments spoils up to three comparisons.
    spoilt = min(3 * (len(signals.segments) - 1) / len(beats), 0.4)
    chance = 0.55 + 0.9 / np.sqrt(len(beats))  # the peaks of noise give 0.3 to 0.45
    alike = np.mean(abs(np.diff(intervals)) < 0.2 * intervals[1:]) >= chance * (1 - spoilt)
    return bool((alike or not regular) and usual <= _LONGEST and len(beats) * usual > 0.7 * signals.seconds)


def find_beats(x: np.ndarray, rate: float) -> np.ndarray:
    """The samples at which ``x`` beats like a heart: sharply and steadily. Empty if it does not."""
    none = np.empty(0, int)
    if rate < LEAST_RATE or len(x) < 4 * rate:
        return none
    sharp = qrs_band(Signals.whole(x, rate))
    height, prominence = _heights(sharp.values, sharp.rate)
    if prominence <= _PROMINENT:
        return none
    beats = _train(np.sign(height) * sharp.values, sharp.rate)[0]
    return sharp.rows[beats] if _is_steady(beats, sharp) else none


def _from_lead(components: Components) -> BeatFinder | None:
    """The clearest ECG lead that beats. With so clear a QRS, the rhythm need not be regular."""
    sharp, sensors = components.sharp, components.sample.sensors
    leads = sensors.rows("ecg")
    heights, prominence = _heights(sharp.values[leads], sharp.rate)
    for k in np.argsort(-prominence):
        filter = np.sign(heights[k]) * np.eye(len(sharp.values), dtype=np.float32)[leads[k]]
        beats, least, period = _train(filter @ sharp.values, sharp.rate)
        if _is_steady(beats, sharp, regular=prominence[k] < 2 * _PROMINENT):
            return BeatFinder(filter, least, period, sensors.names[leads[k]])
    return None


def _is_a_heart(components: Components, x: np.ndarray, beats: np.ndarray, pattern: np.ndarray) -> bool:
    """Whether steady beats are a heart's, and no stimulus's, discharge's or counter's."""
    rate = components.sharp.rate
    intervals = np.diff(beats + _vertices(x, beats)) / rate
    # Even a calm heart's intervals spread by over 1% (Shaffer and Ginsberg 2017). A machine's do not.
    varies = np.median(abs(intervals - np.median(intervals))) > 0.005 * np.median(intervals)
    signals, reach = components.sample.signals, round(0.12 * rate)
    inside = beats[(beats >= reach) & (beats < len(x) - reach)]
    broad = signals.holding(pattern @ signals.values).band(2, None, rate).values
    shape = broad[inside[:, None] + np.arange(-reach, reach + 1)].mean(axis=0)
    shape -= np.median(shape)
    fine = np.interp(np.arange(0, len(shape), 0.1), np.arange(len(shape)), shape)
    is_narrow = np.count_nonzero(fine > shape[reach] / 2) / 10 / rate < _WIDEST
    return bool(varies and is_narrow and components.sample.sensors.is_far_field(pattern))


def _peaky_filters(Z: np.ndarray, rate: float, starts: np.ndarray) -> np.ndarray:
    """From each start, a filter for the white rows ``Z`` whose output has a like peak in every window.

    Each step turns the filter toward the mean of ``Z`` at its output's peaks, as in denoising source
    separation (Sarela and Valpola 2005). Every window has one vote, so blinks and bursts do not lead.
    """
    length = round(_WINDOW * rate)
    for _ in range(_SEARCH_STEPS):
        cut = windows(starts @ Z, length)
        at_peaks = Z[:, cut.argmax(axis=-1) + length * np.arange(cut.shape[1])]
        votes = divided(at_peaks, np.linalg.norm(at_peaks, axis=0)).sum(axis=-1).T
        starts = divided(votes, np.linalg.norm(votes, axis=1, keepdims=True))
    return starts


def _from_channels(components: Components) -> BeatFinder | None:
    """A heart that the brain channels show by themselves. A model need not have given it a component."""
    sharp, n = components.sharp, components.sample.sensors.n_brain
    X, rate = sharp.values[:n], sharp.rate
    glance = X[:, : round(_SEARCHED * rate)]
    variances, axes = np.linalg.eigh((glance @ glance.T).astype(float) / glance.shape[1])
    scaled_axes = axes / np.sqrt(abs(variances) + 1e-4 * variances.mean() + 1e-12)
    whitening = scaled_axes.T[::-1][:_DIRECTIONS].astype(X.dtype)  # the strongest first
    Z = whitening @ glance

    heights, prominence = _heights(components.filters[:, :n] @ glance, rate)
    best = np.argsort(-prominence)[:_STARTS]
    strongest = np.eye(len(Z), dtype=X.dtype)[:_STARTS]
    starts = np.vstack(
        [(whitening @ components.patterns[:n, best] * np.sign(heights[best])).T, strongest, -strongest]
    )
    filters = _peaky_filters(Z, rate, starts)
    # A heart beats in the quietest windows too.
    lowest = np.quantile(windows(filters @ Z, _LONGEST * rate).max(axis=-1), 0.2, axis=-1)
    for filter in filters[np.argsort(-lowest)[:2]] @ whitening:
        beats, least, period = _train(x := filter @ X, rate)
        if _heights(x, rate)[1] > _PROMINENT and _is_steady(beats, sharp):
            to_all_rows = (0, len(sharp.values) - n)
            if _is_a_heart(components, x, beats, np.pad(X[:, beats].mean(axis=1), to_all_rows)):
                return BeatFinder(np.pad(filter, to_all_rows), least, period, "")
    return None


def learn_beats(components: Components) -> BeatFinder | None:
    """How to find this recording's beats. An ECG lead that beats has the last word."""
    signals = components.sample.signals
    if signals.rate < LEAST_RATE or signals.seconds < 8:
        return None
    from_lead = _from_lead(components)
    return from_lead or (_from_channels(components) if components.sample.sensors.outside_the_skull else None)


def locked_share(X: np.ndarray, beats: np.ndarray) -> np.ndarray:
    """The share of each row's variance that is the same in every beat, beyond chance."""
    period = int(np.median(np.diff(beats)))
    starts = beats[(beats >= period // 3) & (beats + period <= X.shape[-1])] - period // 3
    total = sum((X[..., start : start + period] for start in starts), np.zeros((*X.shape[:-1], period)))
    return divided((total / max(len(starts), 1)).var(axis=-1), X.var(axis=-1)) - 1 / max(len(starts), 1)


def pace(beats: np.ndarray, rate: float) -> float:
    """Beats a minute, without the intervals in which one was missed."""
    intervals = np.diff(beats)
    usual = intervals[abs(intervals / np.median(intervals) - 1) < 0.2]
    return float(60 * rate / (usual if usual.size else intervals).mean())


def detect_heart(components: Components, finder: BeatFinder | None) -> list[Label]:
    """For each component, the evidence that it comes from the heart."""
    if finder is None:
        return [Label("heart", "no heartbeat was found", 0.0)] * len(components)
    sharp = components.sharp
    beats = _peaks(finder.filter @ sharp.values, sharp.rate, finder.least, finder.period)
    whose = f"each beat of {finder.lead}" if finder.lead else "each heartbeat"
    told = f"of it repeats with {whose}, {pace(beats, sharp.rate):.0f} a minute"
    shares = locked_share(components.filters @ sharp.values, beats).clip(0, 1)
    return [Label("heart", f"{share:.0%} {told}", support(share, _LOCKED_SHARE)) for share in shares]


def label_beating(source: np.ndarray, rate: float, whole: bool) -> Label | None:
    """A label for one source of any recording, if it beats. Only a ``whole`` one has its beats counted."""
    beats = find_beats(source, rate)
    if not beats.size or (share := float(locked_share(source, beats))) < _LOCKED_SHARE:
        return None
    count = f"{len(beats)} " if whole else ""
    reason = f"{count}sharp and steady beats, {pace(beats, rate):.0f} a minute"
    return Label("heart", reason, support(share, _LOCKED_SHARE))
