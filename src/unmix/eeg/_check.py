"""Measuring a result: what changed away from the artefacts, and what is left at them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._assessment import Assessment
from ._components import Components, eye_band, qrs_band
from ._events import background, find_steps
from ._line_noise import LineNoise, frames_of, peak_and_floor
from ._muscle import burst_times
from ._repair import Prepared
from ._signals import FAST_RATE, SLOW_RATE, Signals, divided, power, widened
from ._views import View

_AWAY = 0.5  # seconds from any artefact
_AWAY_FROM_EYES = 1.0  # a blink's rebound, or a fixation, lasts so long
_EVENT = 3.5  # standard deviations of a component's background
_PRESENT = 0.5  # the least power of an artefact, over that of the rest, for a share of it to be measured


class Left(NamedTuple):
    """The share of an artefact's amplitude that is left. NaN for a channel that hardly had it."""

    overall: float
    channels: np.ndarray


@dataclass(frozen=True, eq=False)
class Check:
    """How a cleaning changed the sample that it was learned from. All figures are ratios of amplitudes.

    Attributes
    ----------
    channels : list of str
    changed : array of shape (n_channels,)
        The change from 1 to 20 Hz over the signal, a second from any blink or saccade and half a
        second from any burst or fault. What repeats with the heartbeat does not count.
    changed_overall : float
        The same for all channels together. NaN if the artefacts leave no such time.
    away : float
        The share of the time to which that refers.
    left : dict
        For each class that was found, the share that is left: ``overall``, and in each of the ``channels``.
    """

    channels: list[str]
    changed: np.ndarray
    changed_overall: float
    away: float
    left: dict[str, Left]

    def to_dict(self) -> dict[str, Any]:
        """The figures in plain types, for JSON, with None for what could not be measured."""

        def plain(overall: float, channels: np.ndarray) -> dict[str, Any]:
            first, *rest = (None if np.isnan(x) else round(float(x), 4) for x in [overall, *channels])
            return {"overall": first, "channels": dict(zip(self.channels, rest, strict=True))}

        left = {kind: plain(*shares) for kind, shares in self.left.items()}
        return {"changed": plain(self.changed_overall, self.changed), "away": self.away, "left": left}


def _mean_square(X: np.ndarray, at: np.ndarray) -> np.ndarray:
    weights = at.astype(X.dtype)
    return np.array([np.square(row) @ weights for row in X]) / max(np.count_nonzero(at), 1)


def _share(before: np.ndarray, after: np.ndarray, rest: np.ndarray) -> Left:
    """From each channel's power of an artefact before and after, and that of everything else."""
    present, after = before > _PRESENT * rest, np.maximum(after, 0)
    channels = np.where(present, np.sqrt(divided(after, abs(before))), np.nan)
    counted = present if present.any() else before > 0
    return Left(float(np.sqrt(divided(after[counted].sum(), before[counted].sum()))), channels)


def _left_at(before: Signals, after: Signals, at: np.ndarray, away: np.ndarray, *band: Any) -> Left:
    """By the power in a ``band`` ``at`` an artefact, less what the result has ``away`` from all."""

    def powers(signals: Signals) -> tuple[np.ndarray, np.ndarray]:
        filtered = signals.band(*band)
        X, during, elsewhere = filtered.values[: len(after.values)], at[filtered.rows], away[filtered.rows]
        return _mean_square(X, during), _mean_square(X, elsewhere if elsewhere.any() else ~during)

    (old, _), (new, usual) = powers(before), powers(after)
    return _share(old - usual, new - usual, usual)


def _left_of_eyes(assessment: Assessment, after: Signals, at: np.ndarray) -> Left:
    """By the power that follows the eye components' courses."""
    components, at = assessment.components, at[after.rows]
    courses = components.slow_courses[[label.kind == "eye" for label in assessment.labels]][:, at]
    basis = np.linalg.qr(courses.T)[0] / np.sqrt(at.sum())
    old, new = (
        np.square(X[:, at] @ basis).sum(axis=1)
        for X in (components.slow.values[: len(after.values)], after.values)
    )
    return _share(old, new, after.values.var(axis=1))


def _left_of_line(before: Signals, after: Signals, line: LineNoise) -> Left:
    n, excess = len(after.values), []
    for signals in (before, after):
        spectrum = power(frames_of(signals, line.hop)[:n]).mean(axis=1)
        peak, floor = np.sum([peak_and_floor(spectrum, f, signals.rate) for f in line.frequencies], axis=0)
        excess.append(peak - floor)
    return _share(excess[0], excess[1], floor)


def _left_of_heart(before: Signals, after: Signals, beats: np.ndarray) -> Left:
    """By the product of the means over odd and even beats, which holds no noise on average."""
    reach = round(0.05 * before.rate)
    around = np.searchsorted(before.rows, beats)[:, None] + np.arange(-reach, reach)
    around = around.clip(0, len(before.rows) - 1)
    old, new = (
        (X[:, around[::2]].mean(axis=1) * X[:, around[1::2]].mean(axis=1)).mean(axis=1)
        for X in (before.values[: len(after.values)], after.values)
    )
    return _share(old, new, 8 * after.values.var(axis=1) / len(beats))


class Moments(NamedTuple):
    """When the artefacts occur, as masks over the sample. They do not depend on what is subtracted."""

    eye: np.ndarray
    muscle: np.ndarray
    electrode: np.ndarray
    away: np.ndarray
    beats: np.ndarray

    def with_views(self, views: list[View], components: Components) -> "Moments":
        """These moments, and those of the eye movements that only the ``views`` show."""
        away, slow = self.away, components.slow
        for view in views:
            active = abs(view.filter @ slow.values) > _EVENT * view.deviation
            active[find_steps(view.filter @ components.wide.values, slow.rate)] = True
            away = away & ~widened(slow.undecimated(active), _AWAY_FROM_EYES * slow.rate * slow.step)
        return self._replace(away=away)


def find_moments(prepared: Prepared, assessment: Assessment) -> Moments:
    """When the artefacts of each class occur in the sample, and which samples lie away from all."""
    components, signals = assessment.components, prepared.repaired.signals
    beats = np.empty(0) if assessment.beat_finder is None else assessment.beat_finder.beats(signals)
    bursts = np.zeros(signals.values.shape[1], bool)
    if assessment.levels is not None:
        bursts = burst_times(signals, assessment.frames, assessment.levels)

    def events(kind: str) -> np.ndarray:
        courses = components.slow_courses[[label.kind == kind for label in assessment.labels]]
        large = abs(courses) > _EVENT * background(courses, components.slow.rate)[:, None]
        return components.slow.undecimated(large.any(axis=0))

    eye, faults = events("eye"), events("electrode")
    for fault in prepared.repaired.faults:
        faults[fault.samples] = True
    near = widened(bursts | faults, _AWAY * signals.rate) | widened(eye, _AWAY_FROM_EYES * signals.rate)
    return Moments(eye, bursts, faults, ~near, beats)


def check_result(
    prepared: Prepared, assessment: Assessment, moments: Moments, change: np.ndarray, spread: np.ndarray
) -> Check:
    """Measure a ``change`` of the brain channels.

    ``spread`` is that change without the heart's and the electrodes' parts. It should stay near the
    artefacts, and ``changed`` measures how much of it does not.
    """
    n, components = len(change), assessment.components
    original, repaired = prepared.original.signals, prepared.repaired.signals
    after = original.holding(original.values[:n] - change)
    away, left = moments.away, {}
    if moments.eye.any():
        left["eye"] = _left_of_eyes(assessment, eye_band(after), moments.eye)
    if len(moments.beats) > 4:
        left["heart"] = _left_of_heart(components.sharp, qrs_band(after), moments.beats)
    if moments.muscle.any():
        left["muscle"] = _left_at(repaired, after, moments.muscle, away, 28, 45, FAST_RATE)
    if (line := prepared.repair.line) is not None:
        left["line"] = _left_of_line(original, after, line)
    if moments.electrode.any():
        left["electrode"] = _left_at(original, after, moments.electrode, away, 0.5, None)
    del after  # and its spectra

    unlocked = original.holding(spread).band(1, 20, SLOW_RATE)
    at = away[unlocked.rows]
    changed, signal = (_mean_square(x.values[:n], at) for x in (unlocked, repaired.band(1, 20, SLOW_RATE)))
    unknown = 0.0 if np.count_nonzero(at) >= 2 * unlocked.rate else np.nan
    overall = float(np.sqrt(divided(changed.sum(), signal.sum())) + unknown)
    names = prepared.original.sensors.names[:n].tolist()
    return Check(names, np.sqrt(divided(changed, signal)) + unknown, overall, float(away.mean()), left)
