"""A fitted model's components, in the form in which the detectors look at them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ._sampling import Sample
from ._signals import FAST_RATE, SLOW_RATE, Signals


@dataclass(frozen=True, eq=False)
class Components:
    """The components of a sample, with the bands that several detectors share.

    Each pattern's largest weight is 1 or -1, so a course has the size that it has in its strongest channel.
    """

    sample: Sample
    filters: np.ndarray  # (n_components, n_rows)
    patterns: np.ndarray  # (n_rows, n_components)

    @classmethod
    def of(cls, sample: Sample, unmixing: np.ndarray, mixing: np.ndarray) -> "Components":
        """From matrices in the recording's units, over the first rows of the sample."""
        n, scale = len(mixing), sample.units.scale
        filters, patterns = np.zeros((2, len(unmixing), len(scale)), np.float32)
        size = abs(mixing / scale[:n, None])[: sample.sensors.n_brain].max(axis=0) + 1e-30
        filters[:, :n] = unmixing * scale[:n] * size[:, None]
        patterns[:, :n] = mixing.T / scale[:n] / size[:, None]
        return cls(sample, filters, patterns.T)

    def __len__(self) -> int:
        return len(self.filters)

    @cached_property
    def slow(self) -> Signals:
        """The channels from 1 to 10 Hz, where blinks stand out most."""
        return eye_band(self.sample.signals)

    @cached_property
    def wide(self) -> Signals:
        """The channels at the rate of ``slow``, unfiltered."""
        return self.sample.signals.band(None, None, SLOW_RATE)

    @cached_property
    def sharp(self) -> Signals:
        """The channels from 8 to 35 Hz, where QRS complexes stand out most."""
        return qrs_band(self.sample.signals)

    @cached_property
    def spreads(self) -> np.ndarray:
        return self.sample.sensors.spread(self.patterns)

    @cached_property
    def slow_courses(self) -> np.ndarray:
        return self.filters @ self.slow.values


def eye_band(signals: Signals) -> Signals:
    return signals.band(1, 10, SLOW_RATE)


def qrs_band(signals: Signals) -> Signals:
    return signals.band(8, 35, FAST_RATE)
