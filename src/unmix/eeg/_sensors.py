"""The channels that are cleaned, and what a pattern over them says about its source."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..io import BRAIN_TYPES, Recording, sensor_directions
from ._signals import divided

_EYES = np.array([[-0.5, 0.866, 0], [0.5, 0.866, 0]])  # directions from the head's centre
_BRIDGE_OF_THE_NOSE = np.array([0, 0.9, -0.3])
_FRONTAL_ROW = 1.35  # head radii from there: Fz lies at 1.0, FCz at 1.3 and Cz at 1.6
_SPREAD_OUT = 0.25  # 1 over the kurtosis of a pattern: 0.55 for an even rise, and 0.1 to 0.2 for a patch
_BESIDE_THE_EYES = np.radians(42)  # takes in Fp1, AF3 and F7, but not Fz or T7

SIDEWAYS = 0.7
"""From where ``Sensors.sideways`` speaks for saccades. Few patterns of the brain reach it."""


def _correlation(x: np.ndarray, y: np.ndarray) -> float:
    x, y = x - x.mean(), y - y.mean()
    return float(divided(x @ y, np.sqrt((x @ x) * (y @ y))))


@dataclass(frozen=True, eq=False)
class Sensors:
    """The EEG and MEG channels of a recording, and after them its EOG and ECG leads.

    Each is one row of the signals that this package works on.
    """

    columns: np.ndarray  # in the recording
    names: np.ndarray
    types: np.ndarray
    directions: np.ndarray  # (n_rows, 3): right, front and up from the head's centre; NaN if unknown

    @classmethod
    def of(cls, recording: Recording) -> "Sensors":
        columns = np.concatenate([recording.of_type(*BRAIN_TYPES), recording.of_type("eog", "ecg")])
        names, types = np.array(recording.channels, object), np.array(recording.types, object)
        return cls(columns, names[columns], types[columns], sensor_directions(recording)[columns])

    def select(self, rows: np.ndarray) -> "Sensors":
        return replace(self, **{name: getattr(self, name)[rows] for name in self.__dataclass_fields__})

    def rows(self, *types: str) -> np.ndarray:
        """The rows of these types."""
        return np.flatnonzero([kind in types for kind in self.types])

    @cached_property
    def n_brain(self) -> int:
        """The number of rows before the leads."""
        return len(self.rows(*BRAIN_TYPES))

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """The rows that share a unit and a size: each type of brain channel, and each lead by itself."""
        kinds = dict.fromkeys(self.types[: self.n_brain])
        return [*map(self.rows, kinds), *np.arange(self.n_brain, len(self.types))[:, None]]

    @cached_property
    def outside_the_skull(self) -> bool:
        """Under the skull, sharp transients and broadband bursts are what the brain itself gives."""
        return bool(self.rows("eeg", "mag", "grad").size)

    @cached_property
    def placed(self) -> np.ndarray:
        """The rows with a known direction. They are all of one type."""
        return np.flatnonzero(np.isfinite(self.directions).all(axis=1))

    @cached_property
    def beside_the_eyes(self) -> np.ndarray:
        """Which of the ``placed`` rows lie there."""
        return (self.directions[self.placed] @ _EYES.T).max(axis=1, initial=-1) > np.cos(_BESIDE_THE_EYES)

    def frontal_dominance(self, patterns: np.ndarray) -> np.ndarray | None:
        """Each pattern's power per sensor beside the eyes, over that elsewhere. None if that is unknown."""
        near = self.beside_the_eyes
        if not near.any() or np.count_nonzero(~near) < 2:
            return None
        A = patterns[self.placed]
        if self.types[self.placed[0]] == "eeg":
            # A reference adds one value to every channel. Far from the eyes, that value is all there is.
            common = np.median(A[~near], axis=0)
            return divided(
                ((A[near] - common) ** 2).mean(0), ((A[~near] - common) ** 2).mean(0) + common**2 / 100
            )
        return divided((A[near] ** 2).mean(axis=0), (A[~near] ** 2).mean(axis=0))

    def balance(self, pattern: np.ndarray) -> float:
        """A pattern beside the one eye over that beside the other, from -1 to 1. The eyes move together.

        It is 1 if only one side has a sensor.
        """
        near, a = self.beside_the_eyes, pattern[self.placed]
        if self.types[self.placed[0]] == "eeg":
            a = a - np.median(a[~near])
        across = self.directions[self.placed, 0]
        sides = [near & (sign * across > 0.1) for sign in (-1, 1)]
        if not all(side.any() for side in sides):
            return 1.0
        weaker, stronger = sorted((np.average(a[side], weights=across[side] ** 2) for side in sides), key=abs)
        return float(weaker / stronger) if stronger else 0.0

    def sideways(self, pattern: np.ndarray) -> float:
        """How like a glance to one side a pattern of EEG is, as the square of a correlation.

        That field is odd from left to right and grows toward the temples, which a cap may leave out.
        """
        if len(self.placed) < 8 or self.types[self.placed[0]] != "eeg":
            return 0.0
        across, front, up = self.directions[self.placed].T
        return _correlation(across * np.exp(front - up / 2), pattern[self.placed]) ** 2

    def frontward(self, pattern: np.ndarray) -> float:
        """The correlation of a pattern of EEG with a blink's, as a cap without the forehead sees that.

        From F3 and Fz back, it falls evenly with the distance from the eyes.
        """
        distances = np.linalg.norm(self.directions[self.placed] - _BRIDGE_OF_THE_NOSE, axis=1)
        if len(distances) < 3 or self.types[self.placed[0]] != "eeg" or distances.min() > _FRONTAL_ROW:
            return 0.0
        return _correlation(-distances, pattern[self.placed])

    def spread(self, patterns: np.ndarray) -> np.ndarray:
        """Each pattern's second largest weight over its largest, under any reference: 0 for one channel."""
        A = patterns[: self.n_brain]
        second, largest = np.sort(abs(A - np.median(A, axis=0) * (len(A) > 3)), axis=0)[-2:]
        return divided(second, largest)

    def concentration(self, pattern: np.ndarray, centred: bool = True) -> float:
        """The kurtosis of a pattern about its median, or about zero: 2 if it is widespread, more if focal."""
        own = pattern[self.groups[0]] - centred * np.median(pattern[self.groups[0]])
        return float(divided(np.mean(own**4), np.mean(own**2) ** 2)) if len(own) >= 6 else 0.0

    def is_far_field(self, pattern: np.ndarray) -> bool:
        """Whether a pattern may be that of a distant source such as the heart, as far as the sensors tell.

        Such a field reaches many sensors. In EEG it is the same in all, from the reference, or else it rises
        evenly from one side of the head to the other; a generalized discharge is symmetric.
        """
        own = pattern[self.groups[0]]
        if len(own) >= 6 and np.mean(own**2) ** 2 < _SPREAD_OUT * np.mean(own**4):
            return False
        places, values = self.directions[self.placed], pattern[self.placed]
        if len(places) < 6 or self.types[self.placed[0]] != "eeg" or values.std() < 0.2 * abs(values.mean()):
            return True
        places, values = places - places.mean(axis=0), values - values.mean()
        slope = np.linalg.lstsq(places, values)[0]
        return bool(
            (places @ slope).var() > 0.7 * values.var() and abs(slope[0]) > 0.25 * np.linalg.norm(slope)
        )

    def strongest(self, pattern: np.ndarray) -> str:
        """The name of the channel at which a pattern is largest."""
        return str(self.names[abs(pattern[: self.n_brain]).argmax()])
