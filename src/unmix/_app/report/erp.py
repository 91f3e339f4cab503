"""The components around the events of an experiment: an ERP image of the trials, and their means."""

from typing import NamedTuple

import numpy as np

from ... import _curves as curves
from ...io import Recording, events_of, good_segments
from ..findings import Findings
from . import axes, drawing

_BEFORE, _AFTER = 0.2, 0.8  # seconds from the event
_MARGIN = 0.4  # seconds more on either side, in which the filter settles
_BAND = (1, 30)  # Hz
_N_TIMES = 76  # enough for that band
_LEAST_RATE = 40
_LEAST_TRIALS = 5
_MOST_TYPES = 3
_MOST_VALUES = 2**25  # that are read
_MOST_TRIALS = 300
_MOST_ROWS = 40  # of the image


class Trials(NamedTuple):
    """The sources ``(n_components, n_trials, n_times)``, sorted by type of event and then by time."""

    values: np.ndarray
    times: np.ndarray  # seconds
    counts: dict[str, int]


class _Window(NamedTuple):
    """In samples from the event: what is shown, and what more is read on either side."""

    before: int
    after: int
    margin: int


def _window(recording: Recording, rate: float, onset: int) -> _Window:
    before, after = round(_BEFORE * rate), round(_AFTER * rate)
    if recording.epoching is None:
        return _Window(before, after, round(_MARGIN * rate))
    zero = onset % recording.epoching.length
    return _Window(min(before, zero), min(after, recording.epoching.length - 1 - zero), 0)


def _usable(events: dict[str, list[int]], recording: Recording, window: _Window) -> dict[str, np.ndarray]:
    """The most frequent types, with those of their events that lie well within a good segment."""
    starts, stops = np.array([(part.start, part.stop) for part in good_segments(recording)]).T

    def within(rows: list[int]) -> np.ndarray:
        onsets = np.unique(rows)
        segment = np.searchsorted(starts, onsets - window.before - window.margin, "right") - 1
        return onsets[(segment >= 0) & (onsets + window.after + window.margin < stops[segment])]

    frequent = sorted(events, key=lambda name: -len(events[name]))[:_MOST_TYPES]
    usable = {name: rows for name in sorted(frequent) if len(rows := within(events[name])) >= _LEAST_TRIALS}
    pooled = within([row for rows in events.values() for row in rows]) if not usable else ()
    return usable or ({"any event": np.asarray(pooled)} if len(pooled) >= 2 * _LEAST_TRIALS else {})


def _band_pass(window: _Window, rate: float, times: np.ndarray) -> np.ndarray:
    """The matrix that filters a trial, mirrored at its ends, and reads it off at these times."""
    length = window.before + window.after + 2 * window.margin + 1
    waves = np.arange(1, min(length, round(2.4 * _BAND[1] * length / rate)))
    frequency = waves * rate / (2 * length)
    gain = 1 / (1 + (_BAND[0] / frequency) ** 4) / (1 + (frequency / _BAND[1]) ** 16)

    def cosines(samples: np.ndarray) -> np.ndarray:
        return np.cos(np.pi / length * np.outer(samples + 0.5, waves))

    shown = times * rate + window.before + window.margin
    return 2 / length * (cosines(shown) * gain) @ cosines(np.arange(length)).T


def trials_of(findings: Findings, count: int) -> Trials | None:
    """A bounded number of trials of the first ``count`` sources, from the recording; None without events."""
    recording, rate = findings.recording, findings.recording.rate or 0
    if not recording.types or rate < _LEAST_RATE or not (events := events_of(recording)):
        return None
    window = _window(recording, rate, next(iter(events.values()))[0])
    if window.before + window.after < 8 or not (usable := _usable(events, recording, window)):
        return None
    times = np.linspace(-window.before, window.after, _N_TIMES) / rate
    band_pass = _band_pass(window, rate, times)
    most = int(np.clip(_MOST_VALUES / (band_pass.shape[1] * recording.data.shape[1]), 30, _MOST_TRIALS))
    usable = {name: rows[curves.spread(len(rows), most // len(usable))] for name, rows in usable.items()}
    unmixing, trials = findings.model.components_[:count].real, []
    for first in (np.concatenate(list(usable.values())) - window.before - window.margin).tolist():
        filtered = band_pass @ np.asarray(recording.data[first : first + band_pass.shape[1]]).real
        trials.append((unmixing @ filtered[:, findings.fitted].T).astype(np.float32))
    values = np.nan_to_num(np.stack(trials, axis=1))
    if window.before:
        values -= values[..., times <= 0].mean(axis=-1, keepdims=True)
    return Trials(values, times, {name: len(rows) for name, rows in usable.items()})


def erp_plots(trials: Trials, k: int, gain: float, unit: str) -> list[axes.Plot]:
    """The ERP image of source ``k``, and its mean for each type of event."""
    values, x = trials.values[k] * gain, axes.axis(1000 * trials.times, "ms", 2)
    starts = curves.spread(len(values) + 1, _MOST_ROWS + 1)
    rows = np.add.reduceat(values, starts[:-1]) / np.diff(starts)[:, None]
    reach = float(f"{np.quantile(abs(rows), 0.98):.2g}") or 1
    image = drawing.heat_map((rows[::-1] / reach + 1) / 2, drawing.DIVERGING, n_levels=15)
    scale = f"trials, ±{reach:g}" + f" {unit}" * (0 < len(unit) < 6)  # a longer one stands beside it
    means = [part.mean(axis=0) for part in np.split(values, np.cumsum(list(trials.counts.values()))[:-1])]
    return [
        axes.Plot("ERP image", x, axes.axis((0, len(values)), scale, 3), image=image),
        axes.plot("ERP", x, [(mean, f"event-{j}") for j, mean in enumerate(means)], unit),
    ]
