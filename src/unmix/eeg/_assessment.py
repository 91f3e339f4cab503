"""Running every detector, and the policy that chooses from their scores."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._backend import Samples, spread_segments
from .._utils.threads import parallel_map
from ..io import Recording
from . import _beats as beats
from . import _muscle as muscle
from ._components import Components
from ._eye_detector import detect_eyes
from ._labels import ARTIFACTS, DOUBTFUL, Label, support
from ._repair import Repaired, learn_repair
from ._sampling import Sample, take_sample
from ._sensors import Sensors
from ._signals import divided

_LEAST_RATE = 20
_LEAST_SECONDS = 4
_MOST_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class Assessment:
    """What the detectors found in the components of a sample.

    ``evidence`` has a label for each component under each class that could be looked for, and
    ``unexamined`` says of each other class why not.
    """

    components: Components
    evidence: dict[str, list[Label]]
    unexamined: dict[str, str]
    beat_finder: beats.BeatFinder | None
    frames: list[muscle.Frames]
    levels: muscle.Levels | None

    @cached_property
    def labels(self) -> list[Label]:
        """The class of each component."""
        return [self._label(k) for k in range(len(self.components))]

    @property
    def doubtful(self) -> dict[int, str]:
        """The components that fall just short of some class, with that class."""
        best = {k: self._best(k) for k, label in enumerate(self.labels) if not label}
        return {k: label.kind for k, label in best.items() if label is not None and label.score >= DOUBTFUL}

    @property
    def by_course_alone(self) -> bool:
        """Whether the eyes were looked for without the help of positions or a lead."""
        sensors = self.components.sample.sensors
        return "eye" in self.evidence and not sensors.placed.size and not sensors.rows("eog").size

    def _best(self, k: int) -> Label | None:
        return max(
            (labels[k] for labels in self.evidence.values()), key=lambda label: label.score, default=None
        )

    def _label(self, k: int) -> Label:
        # Eyes and heart have the more particular evidence: their components may hold some muscle too.
        if named := next((labels[k] for labels in self.evidence.values() if labels[k].score >= 0.5), None):
            return named
        if (best := self._best(k)) is None:
            return Label("other", "not examined", 0.0)
        if best.score >= DOUBTFUL:
            return Label("other", f"perhaps {best.kind}: {best.reason}", best.score)
        sensors, pattern = self.components.sample.sensors, self.components.patterns[:, k]
        where, score = sensors.strongest(pattern), 1 - best.score
        if sensors.n_brain >= 16 and self.components.spreads[k] < 0.2:
            return Label("other", f"no sign of an artefact, but at {where} alone", score)
        if self.levels is not None and self.levels.flatness()[k] > 0.5:
            return Label("other", f"a flat spectrum like that of sensor noise, strongest at {where}", score)
        return Label("brain", f"no sign of an artefact, strongest at {where}", score)


def _detect_line(components: Components, repaired: Repaired) -> list[Label]:
    if repaired.line is None:
        return [Label("line", "no line noise was found", 0.0)] * len(components)
    every = slice(None, None, repaired.line.shape[1] // 4000 + 1)
    noise = (components.filters @ repaired.line[:, every]).var(axis=1)
    sharp_courses = components.filters @ components.sharp.values[:, every]
    rest = components.slow_courses.var(axis=1) + sharp_courses.var(axis=1)
    # Under strong line noise every component is mostly that. One that is named so holds much of it, and
    # little else.
    weights = np.square(components.patterns).sum(axis=0)
    held, other = (divided(weights * part, weights @ part) for part in (noise, rest))
    labels = []
    for k, ratio in enumerate(divided(noise, rest)):
        score = min(support(ratio, 4), support(held[k], 0.2), 1 - support(other[k], 0.02))
        labels.append(Label("line", f"{ratio / (1 + ratio):.0%} of it is line noise", score))
    return labels


def _obstacles(sample: Sample) -> dict[str, str]:
    """The classes that cannot be looked for, and why."""
    signals, obstacles = sample.signals, {}
    if signals.seconds < _LEAST_SECONDS:
        return dict.fromkeys(ARTIFACTS, f"there are fewer than {_LEAST_SECONDS} s of good data")
    least_rates = {
        "eye": _LEAST_RATE,
        "electrode": _LEAST_RATE,
        "heart": beats.LEAST_RATE,
        "muscle": muscle.LEAST_RATE,
    }
    for kind, least in least_rates.items():
        if signals.rate < least:
            obstacles[kind] = f"that needs {least} samples a second"
    if not sample.sensors.outside_the_skull:
        obstacles |= dict.fromkeys(["eye", "muscle", "electrode"], "the electrodes lie under the skull")
        if not sample.sensors.rows("ecg").size:
            obstacles["heart"] = "under the skull that needs an ECG lead"
    return obstacles


def assess(sample: Sample, repaired: Repaired, unmixing: np.ndarray, mixing: np.ndarray) -> Assessment:
    """Examine the components of a model over the first rows of ``sample``, once that is ``repaired``."""
    components = Components.of(replace(sample, signals=repaired.signals), unmixing, mixing)
    unexamined, evidence = _obstacles(sample), {}
    finder, frames, levels = None, [], None
    if "eye" not in unexamined:
        evidence["eye"], evidence["electrode"] = detect_eyes(components)
    if "heart" not in unexamined:
        finder = beats.learn_beats(components)
        evidence["heart"] = beats.detect_heart(components, finder)
    if "muscle" not in unexamined:
        frames = muscle.frames(repaired.signals, components.filters)
        levels = muscle.Levels.of(components, frames)
        evidence["muscle"] = muscle.detect_muscle(components, frames, levels)
    if "line" not in unexamined:
        evidence["line"] = _detect_line(components, repaired)
    ordered = {kind: evidence[kind] for kind in ARTIFACTS if kind in evidence}
    return Assessment(components, ordered, unexamined, finder, frames, levels)


def choose_artefacts(labels: list[Label], artifacts: Collection[str], whole: bool) -> list[int]:
    """The policy: the components of these classes go. Doubtful ones stay.

    Unless components go ``whole``, line noise is taken from the channels instead.
    """
    kinds = set(artifacts) if whole else set(artifacts) - {"line"}
    return [k for k, label in enumerate(labels) if label.kind in kinds]


def label_components(
    model: Any, recording: Recording, samples: Samples, fitted: np.ndarray
) -> list[Label | None]:
    """The artefacts among the sources of a ``model`` of the ``fitted`` columns of ``samples``; else None.

    In anything but EEG and MEG, only a heartbeat is looked for.
    """
    rate = recording.rate
    if not rate or recording.kind in ("audio", "images", "cube") or samples.dtype.kind == "c":
        return [None] * model.n_components_
    if recording.types and model.is_linear and (sensors := Sensors.of(recording)).n_brain >= 2:
        sample = take_sample(replace(recording, data=samples, annotations=[]), sensors)
        unmixing, mixing = np.zeros((2, model.n_components_, len(recording.channels)))
        unmixing[:, fitted], mixing[:, fitted] = model.components_, model.mixing_.T
        repaired = learn_repair(sample)[1]
        found = assess(sample, repaired, unmixing[:, sensors.columns], mixing.T[sensors.columns])
        return [label or None for label in found.labels]
    X = spread_segments(samples, _MOST_VALUES // samples.shape[1])
    sources, whole = model.transform(X[:, fitted]), len(X) == len(recording.data)
    return parallel_map(lambda source: beats.label_beating(source, rate, whole), list(np.asarray(sources).T))
