"""Targeted subtraction: learning it from a sample, and applying it chunk by chunk."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from .._backend import LazyRows
from .._utils.memory import release_freed_memory
from .._utils.threads import parallel_map
from ..io import Recording
from ._assessment import Assessment
from ._heart import Heart, learn_heart
from ._muscle import Muscle, learn_muscle
from ._repair import Prepared, Repair, Repaired
from ._sampling import Chunk, Units, chunks, finite_stretches
from ._signals import Signals, ramp
from ._slow_artefacts import SlowArtefacts, learn_slow_artefacts

_AT_ONCE = 2  # chunks that are cleaned side by side; each needs a dozen copies of itself

Estimates = dict[str, np.ndarray]
"""What each class of artefact adds to the brain channels of some signals."""


@dataclass(frozen=True, eq=False)
class Cleaner:
    """All that was learned. It is small, and each sample that it cleans depends on a few seconds around.

    It fits any recording that has the same channels at the same rate.
    """

    columns: np.ndarray  # of the recording: the cleaned channels, and then the leads
    units: Units
    averaged: np.ndarray  # the rows whose sum is zero, and must stay so
    artifacts: tuple[str, ...]
    repair: Repair
    slow: dict[str, SlowArtefacts]  # by class: the eyes, and loose electrodes
    heart: Heart | None
    muscle: Muscle | None

    def change(self, recording: Recording) -> LazyRows:
        """What to subtract from the cleaned channels. Rows are computed as they are read."""
        parts, n = list(chunks(recording, len(self.columns))), self.repair.n_brain
        starts, stops = [part.kept.start for part in parts], [part.kept.stop for part in parts]

        @lru_cache(maxsize=2)
        def batch(number: int) -> list[np.ndarray]:
            if parts[number * _AT_ONCE].overlap:  # the recording is long, and not merely in many epochs
                release_freed_memory()
            return parallel_map(partial(self._change_in, recording), parts[number * _AT_ONCE :][:_AT_ONCE])

        def read(rows: slice) -> np.ndarray:
            change = np.empty((n, rows.stop - rows.start), np.float32)
            for k in range(bisect_right(stops, rows.start), bisect_left(starts, rows.stop)):
                first, last = max(rows.start, starts[k]), min(rows.stop, stops[k])
                within = slice(first - starts[k], last - starts[k])
                own, earlier = batch(k // _AT_ONCE)[k % _AT_ONCE][:, within], change[:, first - rows.start :]
                fade = ramp(np.arange(parts[k].overlap), parts[k].overlap, -1)[within]
                shared = own[:, : len(fade)] + fade * (earlier[:, : len(fade)] - own[:, : len(fade)])
                earlier[:, : last - first] = own
                earlier[:, : len(fade)] = shared
            return change.T

        return LazyRows((len(recording.data), n), np.dtype(np.float32), read)

    def _change_in(self, recording: Recording, chunk: Chunk) -> np.ndarray:
        """The change of the rows that a chunk keeps, of shape ``(n_cleaned_channels, n_rows)``."""
        read, kept, _ = chunk
        X = self.units.normalized(np.asarray(recording.data[read]), self.columns)
        change, leads = np.zeros_like(X[: self.repair.n_brain]), X[self.repair.n_brain :]
        for lead in leads:  # a gap in a lead is no gap in the EEG
            if (gap := np.isnan(lead)).any():
                known = np.flatnonzero(~gap)
                lead[gap] = np.interp(np.flatnonzero(gap), known, lead[known]) if len(known) else 0
        for stretch in finite_stretches(X):
            repaired = self.repair(Signals.whole(X[:, stretch], recording.rate or 1))
            change[:, stretch] = self.total(repaired, self.estimates(repaired))
        return self.in_units(change[:, kept.start - read.start : kept.stop - read.start])

    def in_units(self, change: np.ndarray) -> np.ndarray:
        """A change of the normalized rows, in the recording's units."""
        return change * self.units.scale[: len(change), None].astype(np.float32)

    def estimates(self, repaired: Repaired) -> Estimates:
        signals, artefacts = repaired.signals, _repairs(repaired, self.repair.n_brain, self.artifacts)
        for kind, source in self.slow.items():
            artefacts[kind] = source.estimate(signals) + artefacts.get(kind, 0)
        if self.heart is not None:
            beats = self.heart.finder.beats(signals)
            artefacts["heart"] = self.heart.estimate(_without_eyes(signals, artefacts), beats)
        if self.muscle is not None:
            artefacts["muscle"] = self.muscle.estimate(signals)
        return artefacts

    def total(self, repaired: Repaired, estimates: Estimates) -> np.ndarray:
        """The sum of the estimates."""
        n = self.repair.n_brain
        total = np.zeros_like(repaired.signals.values[:n])
        for artefact in estimates.values():
            total += artefact
        if repaired.excess is not None:  # a clipped channel never held that part of the artefact
            for row, excess in zip(total, repaired.excess, strict=False):
                row -= np.clip(excess, np.minimum(row, 0), np.maximum(row, 0))
        if self.averaged.size:
            total[self.averaged] -= total[self.averaged].mean(axis=0)
        return total


def _repairs(repaired: Repaired, n_brain: int, artifacts: Collection[str]) -> dict[str, np.ndarray]:
    made = {"line": repaired.line, "electrode": repaired.electrode}
    return {kind: part[:n_brain] for kind, part in made.items() if part is not None and kind in artifacts}


def _without_eyes(signals: Signals, artefacts: dict[str, np.ndarray]) -> Signals:
    """Blinks would swamp the heart's average."""
    if (eyes := artefacts.get("eye")) is None:
        return signals
    return signals.holding(signals.values[: len(eyes)] - eyes)


def _averaged(prepared: Prepared) -> np.ndarray:
    """The EEG rows if they have an average reference; else none."""
    eeg, X = prepared.original.sensors.rows("eeg"), prepared.original.signals.values
    glance = X[eeg, :: X.shape[1] // 500 + 1]
    return eeg if eeg.size and glance.mean(axis=0).std() < 0.01 else eeg[:0]


def learn_cleaner(
    prepared: Prepared,
    assessment: Assessment,
    artifacts: Collection[str],
    chosen: list[int],
    spared: list[int],
    confined: bool = False,
) -> tuple[Cleaner, Estimates]:
    """The cleaner for these classes, and its ``estimates`` for the sample.

    The ``chosen`` components are used as their labels say. Nothing is taken from the ``spared``. If
    ``confined``, slow artefacts go only around their clear events.
    """
    components, labels, n = assessment.components, assessment.labels, prepared.repair.n_brain
    signals, artefacts = prepared.repaired.signals, _repairs(prepared.repaired, n, artifacts)
    slow, heart, muscle = {}, None, None
    for kind in ("eye", "electrode"):
        is_examined = kind in artifacts and kind not in assessment.unexamined
        # A lead or the temples would show again what is to be spared.
        beyond = kind == "eye" and is_examined and all(labels[k].kind != kind for k in spared)
        own = [k for k in chosen if labels[k].kind == kind]
        if learned := learn_slow_artefacts(components, own, beyond, confined):
            slow[kind], estimate = learned
            artefacts[kind] = estimate + artefacts.get(kind, 0)
    if "heart" in artifacts and (finder := assessment.beat_finder) is not None:
        beats, rest = finder.beats(signals), _without_eyes(signals, artefacts)
        without = np.eye(n) - components.patterns[:n, spared] @ components.filters[spared, :n]
        if (heart := learn_heart(rest, without, finder, beats)) is not None:
            artefacts["heart"] = heart.estimate(rest, beats)
        del rest  # and its spectra
    if "muscle" in artifacts and assessment.levels is not None:
        muscles = [k for k in chosen if labels[k].kind == "muscle"]
        muscle = learn_muscle(components, assessment.levels, muscles, spared)
        artefacts["muscle"] = muscle.estimate(signals, assessment.frames)
    sample = prepared.original
    cleaner = Cleaner(
        sample.sensors.columns,
        sample.units,
        _averaged(prepared),
        tuple(artifacts),
        prepared.repair,
        slow,
        heart,
        muscle,
    )
    return cleaner, artefacts
