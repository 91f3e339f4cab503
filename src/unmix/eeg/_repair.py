"""The first stage: what is repaired before any model sees the data, because it would hide everything else."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ..io import Annotation, Recording
from . import _electrodes as electrodes
from ._bad_channels import find_bad_channels
from ._jolts import repair_jolts
from ._line_noise import LineNoise, find_line_noise
from ._preparation import require_cutoff
from ._sampling import Sample, chunks, take_sample
from ._sensors import Sensors
from ._signals import Signals

NOT_IN_MODEL = "not in the model"
_LEAST_RATE = 100  # Hz; below it, a pop rises no faster than a saccade


class Fault(NamedTuple):
    """One repair. A jolt has no row, since it is in all."""

    kind: Literal["outlier", "pop", "jolt"]
    row: int | None
    samples: slice


class Repaired(NamedTuple):
    """Signals without line noise and faults, and what was taken from or added to them."""

    signals: Signals
    line: np.ndarray | None
    electrode: np.ndarray | None
    excess: np.ndarray | None  # what clipping had cut off
    faults: list[Fault]


class Repair(NamedTuple):
    """What the first stage has learned."""

    n_brain: int
    change: np.ndarray  # each row's usual change from one sample to the next
    line: LineNoise | None
    rise: np.ndarray | None  # its usual change over the time in which a pop rises; None to leave pops
    eeg: np.ndarray  # the rows that a jolt moves
    rails: np.ndarray  # (n_rows, 2): the values at which each row clips, or infinite
    covariance: np.ndarray  # of the rows' changes beside clipped samples

    def __call__(self, original: Signals) -> Repaired:
        signals, outliers = _without_outliers(original, self.change)
        return self.finish(original, signals, outliers, _subtract_line(signals, self.line))

    def finish(
        self, original: Signals, signals: Signals, faults: list[Fault], line: np.ndarray | None
    ) -> Repaired:
        """Mend pops, jolts and clipping in ``signals``, which is ``original`` less outliers and ``line``."""
        for segment, X in zip(signals.segments, signals.parts(), strict=True):
            found = self._pops_and_jolts(X, signals.rate)
            faults = faults + [_shifted(fault, segment.start) for fault in found]
        electrode = original.values - signals.values - (0 if line is None else line) if faults else None
        excess = None
        if (clipped := electrodes.clipped_samples(original.values, self.rails)) is not None:
            excess = np.zeros_like(signals.values)
            for segment, X in zip(signals.segments, signals.parts(), strict=True):
                excess[:, segment] = electrodes.clipped_excess(
                    X, signals.rate, clipped[:, segment], self.covariance
                )
                X += excess[:, segment]
        return Repaired(signals, line, electrode, excess, faults)

    def _pops_and_jolts(self, X: np.ndarray, rate: float) -> Iterator[Fault]:
        if self.rise is None:
            return
        for row, start in electrodes.repair_pops(X[: self.n_brain], rate, self.rise[: self.n_brain]):
            yield Fault("pop", row, slice(start, min(start + round(rate), X.shape[1])))
        eeg = X[self.eeg]
        if jolts := repair_jolts(eeg, rate):
            X[self.eeg] = eeg
        yield from (Fault("jolt", None, samples) for samples in jolts)


def _shifted(fault: Fault, first: int) -> Fault:
    return fault._replace(samples=slice(first + fault.samples.start, first + fault.samples.stop))


def _without_outliers(original: Signals, change: np.ndarray) -> tuple[Signals, list[Fault]]:
    signals = original.holding(original.values.copy())
    return signals, [
        _shifted(Fault("outlier", row, slice(sample, sample + 1)), segment.start)
        for segment, X in zip(signals.segments, signals.parts(), strict=True)
        for row, sample in electrodes.repair_outliers(X, change)
    ]


def _subtract_line(signals: Signals, line: LineNoise | None) -> np.ndarray | None:
    """Take the line noise out of ``signals``, and return it."""
    if line is None:
        return None
    noise = np.empty_like(signals.values)
    for segment, X in zip(signals.segments, signals.parts(), strict=True):
        noise[:, segment] = line.estimate(X, signals.rate)
        X -= noise[:, segment]
    return noise


def learn_repair(sample: Sample, mains: float | None = None) -> tuple[Repair, Repaired]:
    """The first stage for this sample, and its result there."""
    original, sensors = sample.signals, sample.sensors
    change = electrodes.usual_change(original.values, 1)
    signals, outliers = _without_outliers(original, change)
    rails = electrodes.find_rails(signals.values, signals.rate)
    line = find_line_noise(signals, sensors.groups, mains)
    noise = _subtract_line(signals, line)
    rise = electrodes.usual_change(signals.values, electrodes.rise_samples(signals.rate))
    covariance = electrodes.flank_covariance(signals, electrodes.clipped_samples(original.values, rails))
    popping = sensors.outside_the_skull and signals.rate >= _LEAST_RATE
    repair = Repair(
        sensors.n_brain, change, line, rise if popping else None, sensors.rows("eeg"), rails, covariance
    )
    return repair, repair.finish(original, signals, outliers, noise)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A sample of the good channels of a recording, before and after the first stage."""

    original: Sample
    repair: Repair
    repaired: Repaired
    bad_channels: dict[int, str]  # by column of the recording, with the evidence

    @property
    def sample(self) -> Sample:
        """The repaired sample."""
        return replace(self.original, signals=self.repaired.signals)

    @property
    def fitted(self) -> np.ndarray:
        """The columns of the recording that a model is to take."""
        return self.original.sensors.columns[: self.repair.n_brain]

    def is_all_of(self, recording: Recording) -> bool:
        """Whether the sample is just what a cleaner would read, so that its result there serves."""
        reads = (chunk.read for chunk in chunks(recording, len(self.original.sensors.columns)))
        return list(reads) == self.original.spans

    def to_fit(self, recording: Recording, highpass: float) -> Recording:
        """The repaired brain channels as a recording in the original's units, with a joint between segments.

        They are high-passed as ``highpassed`` does it, and keep their means.
        """
        signals, (offset, scale), n = self.repaired.signals, self.original.units, self.repair.n_brain
        require_cutoff(recording, highpass)
        filtered = signals.band(highpass, None, order=4).values if highpass else signals.values
        data = (filtered[:n] * scale[:n, None]).T
        data += offset[:n] + (signals.values[:n].mean(axis=1, dtype=float) * scale[:n] if highpass else 0)
        return replace(
            recording,
            data=data,
            channels=self.original.sensors.names[:n].tolist(),
            types=self.original.sensors.types[:n].tolist(),
            positions=None,
            annotations=[
                Annotation(part.start / signals.rate, 0, "boundary") for part in signals.segments[1:]
            ],
        )


def prepare(recording: Recording, mains: float | None = None, channels: list[str] | None = None) -> Prepared:
    """Take a sample, leave out its bad channels, and learn the first stage.

    If a model exists already, its ``channels`` decide which are left out.
    """
    sample = take_sample(recording, Sensors.of(recording))
    sensors, bad = sample.sensors, find_bad_channels(sample)
    if channels is not None:
        absent = [row for row in range(sensors.n_brain) if sensors.names[row] not in channels]
        bad = {row: bad.get(row, NOT_IN_MODEL) for row in absent}
    if sensors.n_brain - len(bad) < 2:
        raise ValueError(
            f"{recording.name} has fewer than two channels with a signal, which separation needs."
        )
    if bad:
        sample = sample.select(np.delete(np.arange(len(sensors.columns)), list(bad)))
    by_column = {int(sensors.columns[row]): reason for row, reason in bad.items()}
    return Prepared(sample, *learn_repair(sample, mains), by_column)


def bad_channels_of(recording: Recording) -> list[str]:
    """The names of the channels that ``prepare`` would leave out."""
    sample = take_sample(recording, Sensors.of(recording))
    return sample.sensors.names[list(find_bad_channels(sample))].tolist()
