"""The channels before and after a cleaning: a few seconds at the worst artefacts, and their spectra.

All is taken from the sample that the cleaning was learned from, so the cost does not grow with the recording.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _curves as curves
from ..eeg import Plan, Prepared
from ..io import Recording, good_segments

_SECONDS = 6  # of an excerpt
_SPECTRUM_SECONDS = 2
_SPECTRUM_VALUES = 2**21
_MOST_CANDIDATES = 600  # seconds that are compared to find the worst of a class


class Excerpt(NamedTuple):
    """Some seconds of the fitted channels, as rows in the recording's units, less the result's drift."""

    kind: str  # a class of artefact, "change" for the largest change, or "quiet"
    first: int  # row of the recording
    before: np.ndarray
    after: np.ndarray


class Comparison(NamedTuple):
    """Excerpts, and each fitted channel's spectrum in dB."""

    excerpts: list[Excerpt]
    before: curves.Curves
    after: curves.Curves


def _trends(X: np.ndarray) -> np.ndarray:
    """The straight line that fits each row."""
    time = np.linspace(-1, 1, X.shape[1])
    return X.mean(axis=1, keepdims=True) + np.outer(X @ time / (time @ time), time)


class _Reader(NamedTuple):
    """Reads the fitted channels, as rows, before and after. ``segments`` of it lie at the ``spans``."""

    read: Callable[[slice], tuple[np.ndarray, np.ndarray]]
    segments: list[slice]
    spans: list[slice]
    rate: float

    def windows(self, seconds: float, most: int) -> list[slice]:
        """At most so many evenly spread windows that cross no joint. They are shorter if they must be."""
        longest = max(segment.stop - segment.start for segment in self.segments)
        length = min(max(round(seconds * self.rate), 16), longest)
        starts = np.concatenate([np.arange(s.start, s.stop - length + 1, length) for s in self.segments])
        return [slice(start, start + length) for start in starts[curves.spread(len(starts), most)].tolist()]

    def excerpt(self, kind: str, window: slice) -> Excerpt:
        """The excerpt with this window in its middle, as far as its segment allows."""
        segment, span = next(
            pair for pair in zip(self.segments, self.spans, strict=True) if window.start < pair[0].stop
        )
        length = min(max(round(_SECONDS * self.rate), 100), segment.stop - segment.start)
        start = int(np.clip((window.start + window.stop - length) // 2, segment.start, segment.stop - length))
        before, after = self.read(slice(start, start + length))
        drifts = _trends(after)
        return Excerpt(kind, span.start + start - segment.start, before - drifts, after - drifts)

    def compare(self, excerpts: list[Excerpt], n_channels: int) -> Comparison:
        most = max(int(_SPECTRUM_VALUES / (n_channels * _SPECTRUM_SECONDS * self.rate)), 16)
        total = sum(segment.stop - segment.start for segment in self.segments) / self.rate
        windows = self.windows(min(_SPECTRUM_SECONDS, total / 4), most)
        length = windows[0].stop - windows[0].start
        before, after = (
            curves.spectra(np.hstack([x - x.mean(axis=1, keepdims=True) for x in parts]).T, self.rate, length)
            for parts in zip(*map(self.read, windows), strict=True)
        )
        return Comparison(excerpts, before, after)

    def most_changed(self) -> Excerpt:
        windows = self.windows(1, _MOST_CANDIDATES // 4)
        before = self.read(windows[len(windows) // 2])[0]
        sizes = np.maximum(before.std(axis=1, keepdims=True), np.finfo(float).tiny ** 0.25)
        changes = [(np.subtract(*self.read(window)) / sizes).var(axis=1).sum() for window in windows]
        return self.excerpt("change", windows[int(np.argmax(changes))])


def _without(model: Any, whole: list[int], X: np.ndarray) -> np.ndarray:
    """The rows ``X`` without the components that go ``whole``. They keep their means."""
    if not whole:
        return X
    return X - model.mixing_[:, whole] @ (model.components_[whole] @ (X - X.mean(axis=1, keepdims=True)))


def _size(kind: str, values: np.ndarray) -> float:
    """The power of an artefact in a second, without drift. Muscle is fast, and would lose to any blink."""
    return float((np.diff(values) if kind == "muscle" else values - _trends(values)).var(axis=1).sum())


def _at_artefacts(reader: _Reader, prepared: Prepared, plan: Plan) -> Iterator[Excerpt]:
    """The worst second of each class, removed or not; then a usual segment between artefacts."""
    repaired, moments, n = prepared.repaired, plan.moments, len(prepared.fitted)
    seconds, beats = reader.windows(1, len(moments.away)), np.zeros_like(moments.away)
    beats[moments.beats.astype(int)] = "heart" in plan.check.left
    shown: list[int] = []  # one jolt may be the worst of every class, and is shown once
    reach = _SECONDS * reader.rate / 2
    masks = {"eye": moments.eye, "muscle": moments.muscle, "electrode": moments.electrode, "heart": beats}
    hidden_by = {
        "eye": moments.electrode | moments.muscle,
        "muscle": moments.electrode,
        "heart": ~moments.away,
    }
    for kind, mask in masks.items():
        during = [second for second in seconds if mask[second].any()]
        during = [at for at in during if all(abs(at.start - start) > reach for start in shown)] or during
        hidden = hidden_by.get(kind)
        during = [second for second in during if hidden is None or not hidden[second].any()] or during
        if during := [during[k] for k in curves.spread(len(during), _MOST_CANDIDATES)]:
            faults = repaired.electrode if kind == "electrode" else None
            values = repaired.signals.values if faults is None else faults
            order = np.argsort([_size(kind, values[:n, second]) for second in during])
            worst = during[order[len(order) // 2 if kind == "heart" else -1]]  # all beats are alike
            shown.append(worst.start)
            yield reader.excerpt(kind, worst)
    windows = reader.windows(_SECONDS, _MOST_CANDIDATES)
    clear = np.array([moments.away[window].mean() for window in windows])
    if clear.max() > 0.5:
        clearest = np.flatnonzero(clear == clear.max())
        yield reader.excerpt("quiet", windows[clearest[len(clearest) // 2]])


def compare_sample(prepared: Prepared, plan: Plan, model: Any) -> Comparison:
    """The comparison for EEG or MEG. The ``plan`` must still hold its ``change`` of the sample.

    Line noise can hide everything else, so the excerpts are without it. The spectra show it.
    """
    sample, line, n = prepared.original, prepared.repaired.line, len(prepared.fitted)
    scale = sample.units.scale[:n, None]

    def read(rows: slice, with_line: bool = True) -> tuple[np.ndarray, np.ndarray]:
        before = sample.signals.values[:n, rows] * scale
        after = before if plan.change is None else before - plan.change[:, rows]
        if line is not None and not with_line:
            noise = line[:n, rows] * scale
            before, after = before - noise, after if "line" in plan.found else after - noise
        return before, _without(model, plan.whole, after)

    reader = _Reader(read, sample.signals.segments, sample.spans, sample.signals.rate)
    quieter = reader._replace(read=partial(read, with_line=False))
    excerpts = list(_at_artefacts(quieter, prepared, plan))
    if plan.asked or not excerpts:
        change = quieter.most_changed()
        is_new = all(abs(change.first - other.first) > _SECONDS * reader.rate / 2 for other in excerpts)
        if is_new:
            excerpts.insert(0, change)
    return reader.compare(excerpts, n)


def compare_recording(recording: Recording, fitted: np.ndarray, model: Any, whole: list[int]) -> Comparison:
    """The comparison for any recording from which components go whole."""

    def read(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        before = np.nan_to_num(np.asarray(recording.data[rows], float)[:, fitted].T)
        return before, _without(model, whole, before)

    segments = good_segments(recording)
    reader = _Reader(read, segments, segments, recording.rate or 100)
    return reader.compare([reader.most_changed()], len(fitted))
