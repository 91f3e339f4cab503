"""Reading a recording: a bounded sample to learn from, and overlapping chunks to clean."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._backend import equal_slices
from .._utils.validation import require_finite
from ..io import Recording, good_segments, segments_between
from ._sensors import Sensors
from ._signals import SLOW_RATE, Signals, consecutive, runs, window_power

_USUAL_VALUES = 2**23  # a cleaning holds some fifteen copies of its sample, and is to stay below 1 GB
_MOST_VALUES = 2**26
_AMPLE = 30  # samples for each entry of the unmixing matrix
_LEAST_SECONDS = 300  # some dozens of blinks
_PIECE = 30  # seconds
_GLANCES = 16
_CHUNK_VALUES = 2**21
_MARGIN = 8  # seconds; nothing that is subtracted depends noticeably on samples further away
_OVERLAP = 1  # seconds over which one chunk fades into the next


class Units(NamedTuple):
    """The map from a recording's values to those that are worked on, in which a usual channel has size 1."""

    offset: np.ndarray
    scale: np.ndarray

    def normalized(self, block: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The ``columns`` of a block of the recording, as rows."""
        rows = np.empty((len(columns), len(block)), np.float32)
        for row, column, offset in zip(rows, columns, self.offset, strict=True):
            np.subtract(block[:, column], offset, out=row, casting="unsafe")
        rows /= self.scale.astype(np.float32)[:, None]
        return rows


@dataclass(frozen=True, eq=False)
class Sample:
    """The part of a recording that everything is learned from. ``spans`` are its rows in the recording."""

    signals: Signals
    sensors: Sensors
    units: Units
    spans: list[slice]

    def select(self, rows: np.ndarray) -> "Sample":
        """The same with only some of the sensors."""
        units = Units(self.units.offset[rows], self.units.scale[rows])
        return Sample(
            self.signals.holding(self.signals.values[rows]), self.sensors.select(rows), units, self.spans
        )

    def microvolts(self, pattern: np.ndarray) -> float | None:
        """The largest EEG weight of a pattern in µV, if the unit is known."""
        eeg = self.sensors.rows("eeg")
        # Tables, and some EDF files, give no unit. In any unit but volts, EEG is far larger than this.
        if not eeg.size or self.units.scale[eeg[0]] > 5e-4:
            return None
        return float(abs(pattern[eeg]).max() * self.units.scale[eeg[0]] * 1e6)


def _spans(segments: list[slice], n_rows: int, piece: int) -> list[slice]:
    """All the segments, or pieces of them that are spread evenly and have about ``n_rows`` in all."""
    total = sum(segment.stop - segment.start for segment in segments)
    if total <= n_rows:
        return segments
    pieces = [
        slice(segment.start + part.start, segment.start + part.stop)
        for segment in segments
        for part in equal_slices(segment.stop - segment.start, -(-(segment.stop - segment.start) // piece))
    ]
    count = max(len(pieces) * n_rows // total, 1)
    return [pieces[k] for k in np.linspace(0, len(pieces) - 1, count).round().astype(int)]


def sample_spans(recording: Recording, n: int, times: int = 1) -> list[slice]:
    """The good segments or, if they are more than a fit of ``n`` channels needs, pieces from all over.

    A job that makes fewer copies than a cleaning may ask for some ``times`` the usual number of values.
    """
    rate = recording.rate or 1
    n_rows = min(
        max(times * _USUAL_VALUES // n, _AMPLE * n**2, round(_LEAST_SECONDS * rate)), _MOST_VALUES // n
    )
    return _spans(good_segments(recording), n_rows, round(_PIECE * rate))


def take_sample(recording: Recording, sensors: Sensors) -> Sample:
    """A bounded part of the good segments. A channel without any number in it reads as zero."""
    rate, n = recording.rate or 1, len(sensors.columns)
    spans = sample_spans(recording, n)
    segments = consecutive([span.stop - span.start for span in spans])
    first = np.asarray(recording.data[spans[0]])
    offset = np.median(first[:: len(first) // 200 + 1, sensors.columns], axis=0).astype(float)
    empty = np.isnan(first[:, sensors.columns]).all(axis=0) if np.isnan(offset).any() else np.zeros(n, bool)
    units, values = Units(np.nan_to_num(offset), np.ones(n)), np.empty((n, segments[-1].stop), np.float32)
    for span, segment in zip(spans, segments, strict=True):
        block = np.asarray(recording.data[span])
        values[:, segment] = units.normalized(block, sensors.columns)
        values[empty, segment] = 0
        if not np.isfinite(values[:, segment]).all():
            names = sensors.names[~empty].tolist()
            require_finite(
                block[:, sensors.columns[~empty]], names, name=recording.name, first_row=span.start
            )

    scale = _usual_sizes(Signals(values, rate, segments), sensors)
    values /= scale.astype(np.float32)[:, None]
    return Sample(Signals(values, rate, segments), sensors, Units(units.offset, scale), spans)


def amplitudes(signals: Signals) -> np.ndarray:
    """The size of each row between artefacts: the median over seconds of its root mean square."""
    return np.sqrt(np.median(window_power(signals.values, signals.rate), axis=-1))


def _usual_sizes(signals: Signals, sensors: Sensors) -> np.ndarray:
    """For each row, the amplitude from 1 to 20 Hz of the median channel of its type, by a few glances."""
    length = round(2 * signals.rate)
    spans = _spans(signals.segments, _GLANCES * length, length)
    glances = np.hstack([signals.values[:, span] for span in spans], dtype=float)  # teslas squared are tiny
    segments = consecutive([span.stop - span.start for span in spans])
    sizes = amplitudes(Signals(glances, signals.rate, segments).band(1, 20, SLOW_RATE))
    scale = np.ones(len(sizes))
    for rows in sensors.groups:
        if (live := sizes[rows][sizes[rows] > 1e-6 * sizes[rows].max()]).size:
            scale[rows] = np.median(live)
    return scale


class Chunk(NamedTuple):
    """Rows to read, and those of them to keep. The first ``overlap`` of these end the chunk before, too."""

    read: slice
    kept: slice
    overlap: int


def chunks(recording: Recording, n_channels: int) -> Iterator[Chunk]:
    """Chunks that cover the recording, bad segments included, and cross no joint."""
    rate = recording.rate or 1
    margin, overlap = round(_MARGIN * rate), round(_OVERLAP * rate)
    longest = max(_CHUNK_VALUES // n_channels, 6 * margin)
    for segment in segments_between(recording.annotations, rate, len(recording.data), omit_bad=False):
        length = segment.stop - segment.start
        for part in equal_slices(length, -(-length // longest)):
            shared = overlap if part.start else 0
            start, stop = segment.start + part.start - shared, segment.start + part.stop
            read = slice(max(start - margin, segment.start), min(stop + margin, segment.stop))
            yield Chunk(read, slice(start, stop), shared)


def finite_stretches(values: np.ndarray) -> list[slice]:
    """The stretches without a gap in any row. A segment that is marked as bad may have gaps."""
    return runs(np.isfinite(values).all(axis=0))
