"""Recognising the eyes, and single loose electrodes, among the components.

Both give slow events that stand far above the component's background. So do a newborn's bursts,
K-complexes and discharges; but those stir the rest of the head too, or are not confined to the forehead.
Each piece of evidence is a ``support`` from 0 to 1, so that ``min`` is "and", and ``max`` is "or".
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ._components import Components
from ._events import EVENT, Events, Shapes, background, find_events
from ._labels import Label, support
from ._sensors import SIDEWAYS
from ._signals import divided, window_power

# Each threshold lies between what eyes and what the brain give, in the recordings and simulations of
# benchmarks/cleaning.py. The figures in brackets are those of the eyes, and then of the brain.
_VISIBLE = 2.0  # height, in amplitudes of the usual channel
_LEAST_MICROVOLTS = 25  # a saccade of some three degrees
_CONTRAST = 8.0  # height over background (blinks 14 to 80; a rhythm's peaks 5 to 7)
_DOMINANCE = 8.0  # power beside the eyes over that elsewhere (blinks 15 to 100; slow waves 1 to 4)
_BALANCE = 0.3  # the weaker side over the stronger (0.7 to 1; a focus under 0.15)
_ONE_CHANNEL = 0.2  # the second channel over the first
_STEEP = 2.6  # the kurtosis of a pattern (blinks 3 to 16; K-complexes about 2)
_FRONTWARD = 7.0  # the power of a pattern that is like a blink's, over the rest
_IRREGULAR = 0.03  # the spread of the intervals
_STIR = 4.0  # the rise in power of the rest of the head (1 to 4; a newborn's bursts 20 to 35)
_STIR_BESIDE = 0.15  # that rise in amplitude, over the events' height (under 0.1; over 0.2)
_LOOSE, _LOOSE_MICROVOLTS = 8.0, 100  # the height that one electrode's events must reach


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A component with slow events."""

    components: Components
    number: int
    events: Events

    @cached_property
    def pattern(self) -> np.ndarray:
        return self.components.patterns[:, self.number]

    @cached_property
    def microvolts(self) -> float | None:
        return self.components.sample.microvolts(self.pattern * self.events.height)

    @property
    def told(self) -> str:
        """The number and size of the events, in words."""
        count = len(self.events.times)
        size = (
            f"{self.microvolts:.0f} µV"
            if self.microvolts
            else f"{self.events.contrast:.0f} times its background"
        )
        return f"{count} slow event{'s' * (count > 1)} of {size}"

    @cached_property
    def size(self) -> float:
        """The evidence that the events matter. A single one must be huge."""
        times, height, contrast = self.events
        visible = min(support(height, _VISIBLE), support(self.microvolts or np.inf, _LEAST_MICROVOLTS))
        return min(visible, support(len(times) * contrast, 25))

    @cached_property
    def clear(self) -> float:
        """The evidence that the events stand out. One who blinks all the time has no quiet background."""
        return max(support(self.events.contrast, _CONTRAST), support(self.events.height, _CONTRAST))

    @cached_property
    def several(self) -> float:
        """The evidence that more than one channel has the events."""
        return support(self.components.spreads[self.number], _ONE_CHANNEL)

    @cached_property
    def steep(self) -> float:
        return support(self.components.sample.sensors.concentration(self.pattern), _STEEP)

    @cached_property
    def shapes(self) -> Shapes:
        wide = self.components.wide
        return Shapes.of(self.components.filters[self.number] @ wide.values, self.events.times, wide.rate)

    @cached_property
    def stepping(self) -> float:
        """The evidence of many saccades. Frequent ones stand out little, but the brain makes no steps."""
        return min(support(self.shapes.steps, 0.7), support(len(self.events.times), 10))

    @cached_property
    def _around(self) -> tuple[np.ndarray, np.ndarray]:
        """The channels and the course around the events."""
        slow = self.components.slow
        at = self.events.around(0.2 * slow.rate, slow.values.shape[1])
        return slow.values[:, at], self.components.slow_courses[self.number, at]

    @cached_property
    def dominance(self) -> float | None:
        """How frontal the events are, both by the pattern and by the channels themselves.

        A model may give the frontal part of a widespread wave a component of its own.
        """
        channels, course = self._around
        both = self.components.sample.sensors.frontal_dominance(
            np.column_stack([self.pattern, channels @ course])
        )
        return None if both is None else float(min(both[0], 1.5 * both[1]))

    def by_shape(self) -> float:
        """The evidence that the events have the waveform of blinks or saccades, and keep no steady time."""
        times, height, contrast = self.events
        # Blinks that follow closely spoil each other's shape. But they are huge, and fall off steeply.
        steep = min(
            self.steep, support(self.components.sample.sensors.concentration(self.pattern, False), _STEEP)
        )
        crowded = min(
            support(self.shapes.pulses, 0.15), support(height, _CONTRAST), support(contrast, _CONTRAST), steep
        )
        return min(
            max(min(support(self.shapes.pulses, 0.6), self.clear), support(self.shapes.steps, 0.6), crowded),
            support(len(times) * contrast, 60),  # two large events will do, or eight modest ones
            support(self.events.irregularity, _IRREGULAR),
            self.several if self.components.sample.sensors.n_brain > 4 else 1,
        )

    @cached_property
    def frontward(self) -> float:
        """How like a blink's the events' pattern is, with its sign: a blink is positive at the front."""
        polarity = np.sign(np.median(self.components.slow_courses[self.number, self.events.times]))
        return self.components.sample.sensors.frontward(polarity * self.pattern)

    def by_shape_alone(self) -> float:
        """The evidence where the place says little. A K-complex may have that shape, but is negative."""
        sensors = self.components.sample.sensors
        if self.shapes.steps >= 0.6 and self.shapes.steps > self.shapes.pulses:
            return self.by_shape()
        if self.frontward < 0 and not sensors.beside_the_eyes.any():
            return 0.0
        return min(self.by_shape(), self.steep if sensors.n_brain >= 8 else 1)

    def outside_the_cap(self) -> float:
        """The evidence that some EOG lead has the events larger than the EEG, or inverted.

        In sleep the leads follow every K-complex, but are further from it than the frontal electrodes.
        """
        sample, (channels, course) = self.components.sample, self._around
        sizes, eeg = channels @ course * sample.units.scale, sample.sensors.rows("eeg")
        if not eeg.size:
            return 1.0
        gains = sizes[sample.sensors.rows("eog")] / max(sizes[eeg], key=abs)
        return support(max(gains.max(initial=0), -4 * gains.min(initial=0)), 1)

    def from_afar(self) -> float:
        """The evidence of blinks where no electrode lies beside the eyes, so that they stand out less."""
        (times, _, contrast), r = self.events, max(self.frontward, 0)
        return min(
            support(r**2 / (1.001 - r**2), _FRONTWARD),
            support(self.shapes.pulses, 0.35),
            support(len(times) * contrast, 50),
            support(self.events.irregularity, _IRREGULAR),
        )

    def by_lead(self, least_r: float) -> tuple[float, str]:
        """EOG electrodes pick up the brain too, so a lead counts only for clear events, or for steps."""
        sensors, (channels, course) = self.components.sample.sensors, self._around
        leads = channels[sensors.rows("eog")]
        correlations = divided(abs(leads @ course), np.linalg.norm(leads, axis=1) * np.linalg.norm(course))
        r, name = max(
            zip(correlations.tolist(), sensors.names[sensors.rows("eog")], strict=True), default=(0, "")
        )
        follows = support(r**2 / (1.001 - r**2), least_r**2 / (1 - least_r**2))
        return min(follows, max(self.clear, self.stepping)), f"that follow {name} (r = {r:.2f})"

    def by_place(self, dominance: float) -> float:
        """The evidence that the pattern is frontal, and comes from both eyes."""
        sensors, steps = self.components.sample.sensors, self.shapes.steps
        balance = sensors.balance(self.pattern)
        # A glance to one side reaches the temples too, with opposite signs.
        sideways = max(
            support(dominance, _DOMINANCE / 2), min(support(dominance, _DOMINANCE / 4), support(steps, 0.6))
        )
        least = _DOMINANCE if sensors.n_brain >= 8 else 3 * _DOMINANCE  # a few channels say less
        frontal = support(dominance, least)
        frontal = max(frontal, min(sideways, support(-balance, _BALANCE)))
        # A frontal source in the brain lies on one side, and makes no steps.
        both_eyes = min(
            support(abs(balance), _BALANCE),
            support(self.events.contrast, EVENT) if balance < 0 else self.clear,
        )
        stepping = min(support(steps, 0.4), support(len(self.events.times), 4))
        # One electrode by itself may be loose, unless it is the only one near the eyes.
        not_loose = self.several if sensors.beside_the_eyes.sum() > 1 else max(self.several, self.by_shape())
        return min(frontal, max(both_eyes, stepping), not_loose)

    def ocular(self) -> tuple[float, str]:
        """The best evidence, by place, shape or lead, that the events come from the eyes."""
        like_blinks = self.shapes.pulses >= min(self.shapes.steps, 0.6)
        shaped = "shaped like blinks" if like_blinks else "shaped like saccades"
        if self.dominance is None:
            follows, followed = self.by_lead(0.82)
            options = [
                (min(follows, self.outside_the_cap()), followed),
                (self.by_shape_alone(), f"that are {shaped}"),
                (self.from_afar(), "that are largest at the front, and shaped like blinks"),
            ]
        else:
            leaning, (follows, followed) = support(self.dominance, _DOMINANCE / 2), self.by_lead(0.7)
            options = [
                (min(follows, leaning), followed),
                (min(self.by_shape(), leaning), f"beside the eyes, {shaped}"),
                (self.by_place(self.dominance), "beside the eyes"),
            ]
        sideways = support(self.components.sample.sensors.sideways(self.pattern), SIDEWAYS)
        options.append((min(sideways, self.stepping), "from side to side, shaped like saccades"))
        score, reason = max(options)
        return min(score, self.size), next((words for value, words in options if value >= 0.5), reason)

    def companion(self, blinks: np.ndarray) -> float:
        """The evidence of a blink's lesser part, whose pattern is broader. Clipping always gives one."""
        dominance = self.components.sample.sensors.frontal_dominance(self.pattern[:, None])
        frontal = 0.0 if dominance is None else support(dominance[0], _DOMINANCE / 2)
        slow = self.components.slow
        chance = min(len(blinks) * 0.6 / slow.seconds, 0.9)
        together = support((self.events.shared_with(blinks, 0.3 * slow.rate) - chance) / (1 - chance), 0.4)
        return min(together, frontal, self.clear, self.several, self.size)

    def loose(self) -> float:
        """The evidence of one loose electrode. Of a few channels, a brain source may reach only one."""
        if self.components.sample.sensors.n_brain < 16:
            return 0.0
        size = min(support(self.events.height, _LOOSE), support(self.microvolts or np.inf, _LOOSE_MICROVOLTS))
        not_a_rhythm = min(support(sum(self.shapes), 0.4), support(self.events.irregularity, _IRREGULAR))
        return min(1 - self.several, size, self.clear, not_a_rhythm)

    def stirred(self, loudness: np.ndarray, window: int) -> float:
        """The evidence that the rest of the head, whose ``loudness`` is given by windows, is active too.

        It must gain much, both for itself and beside the events: a large blink leaves a little everywhere.
        """
        times, usual = self.events.times, np.median(loudness)
        during = loudness[np.minimum(times // window, len(loudness) - 1)]
        beside = divided(
            np.sqrt(np.maximum(during - usual, 0)), abs(self.components.slow_courses[self.number, times])
        )
        return min(
            support(divided(np.median(during), usual), _STIR), support(np.median(beside), _STIR_BESIDE)
        )


def _candidates(components: Components) -> list[_Candidate]:
    courses, rate = components.slow_courses, components.slow.rate
    deviations = background(courses, rate)
    large = np.flatnonzero(abs(courses).max(axis=1) > np.maximum(EVENT * deviations, 0.75 * _VISIBLE))
    candidates = []
    for k in large.tolist():
        if (usual := find_events(courses[k], rate, deviations[k])) is None:
            continue
        candidates.append(_Candidate(components, k, usual))
        # A few blinks may share their component with much that is small.
        if abs(courses[k]).max() > 2 * usual.height:
            largest = find_events(courses[k], rate, deviations[k], largest=True) or usual
            if largest.height > 2 * usual.height:
                candidates.append(_Candidate(components, k, largest))
    return [candidate for candidate in candidates if candidate.size >= 0.3]


def detect_eyes(components: Components) -> tuple[list[Label], list[Label]]:
    """For each component, the evidence that it comes from the eyes, and from a single electrode."""
    slow, sensors = components.slow, components.sample.sensors
    ocular = {candidate: candidate.ocular() for candidate in _candidates(components)}
    if sure := [candidate.events.times for candidate, (score, _) in ocular.items() if score >= 0.5]:
        for candidate in [candidate for candidate, (score, _) in ocular.items() if score < 0.5]:
            score = candidate.companion(np.concatenate(sure))
            ocular[candidate] = max(ocular[candidate], (score, "beside the eyes, during their other events"))

    suspects = sorted({candidate.number for candidate, (score, _) in ocular.items() if score >= 0.5})
    n, window = sensors.n_brain, max(int(slow.rate / 2), 1)
    rest = slow.values[:n] - components.patterns[:n, suspects] @ components.slow_courses[suspects]
    loudness = np.median(window_power(rest, window), axis=0)

    eyes = [Label("eye", "no large slow events", 0.0)] * len(components)
    electrodes = [Label("electrode", "no large slow events", 0.0)] * len(components)
    for candidate, (score, reason) in ocular.items():
        calm = 1 - candidate.stirred(loudness, window)
        doubt = ", but the whole head is active then" if calm < 0.5 else ""
        k = candidate.number
        alone = f"{candidate.told} at {sensors.strongest(candidate.pattern)} alone{doubt}"
        eye = Label("eye", f"{candidate.told} {reason}{doubt}", min(score, calm))
        eyes[k] = eye if eyes[k].score < min(eye.score, 0.5) or not eyes[k].score else eyes[k]
        electrode = Label("electrode", alone, min(candidate.loose(), calm))
        electrodes[k] = max(electrode, electrodes[k], key=lambda label: label.score)
    return eyes, electrodes
