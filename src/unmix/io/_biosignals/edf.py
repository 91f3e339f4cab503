"""EDF and BDF. Writing keeps every byte that is not changed."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..._utils.extras import require
from .._changes import Changes
from .._channel_names import is_electrode, type_by_name
from .._recording import Annotation, Options, Recording, Unreadable, reading
from . import joint_at, rounded
from .edf_bytes import Header, SignalHeader, read_annotations, read_header
from .signals import Signal, from_signals, main_rate, require_own_rate
from .units import volts_per

_CODE_BITS = 2**17 - 1  # BioSemi's higher bits tell the amplifier's state


def _physical(signal: SignalHeader, records: np.ndarray) -> np.ndarray:
    if not signal.is_calibrated:
        return signal.digital(records).astype(float)
    values = signal.digital(records) * signal.step
    values += signal.physical_min - signal.digital_min * signal.step
    return values


def _codes(signal: SignalHeader, is_bdf: bool, records: np.ndarray) -> np.ndarray:
    """The values of a trigger channel. For the two names that MNE knows, just the codes that MNE gives."""
    known = signal.label.lower() in ("status", "trigger")
    if (known and is_bdf) or not signal.is_calibrated:
        return signal.digital(records).astype(int) & _CODE_BITS
    values = _physical(signal, records)
    if known:
        return values.astype(int) & _CODE_BITS
    return np.where(abs(values - np.rint(values)) <= abs(signal.step), np.rint(values), values)


def _signal(signal: SignalHeader, duration: float) -> Signal:
    name, unit = signal.label, signal.unit
    kind = type_by_name(name, "eeg" if not unit or volts_per(unit) or is_electrode(name) else "misc")
    return Signal(name, kind, unit, signal.per_record / duration, signal.per_record)


def _read_records(
    path: Path, header: Header, signals: list[Signal], chunk: slice
) -> Callable[[int], np.ndarray]:
    with reading(path), path.open("rb") as file:
        records = header.read_records(file, chunk)

    def values_of(place: int) -> np.ndarray:
        if signals[place].kind == "stim":
            return _codes(header.signals[place], header.is_bdf, records)
        return _physical(header.signals[place], records)

    return values_of


def _closed_up(
    annotations: list[Annotation], starts: np.ndarray, duration: float, rate: float
) -> tuple[list[Annotation], list[str]]:
    """The annotations of an interrupted recording, in the time of its samples, with each pause marked."""
    gaps = np.diff(starts) - duration
    resumed = np.flatnonzero(abs(gaps) > max(1 / rate, 1e-3)) + 1  # starts are often rounded to milliseconds
    if not resumed.size:
        return annotations, []

    def sample_time(time: float) -> float:
        record = max(int(np.searchsorted(starts, time, "right")) - 1, 0)
        return record * duration + min(time - float(starts[record]), duration)

    marks = [
        Annotation(sample_time(onset), sample_time(onset + length) - sample_time(onset), text)
        for onset, length, text in annotations
    ]
    for record in resumed.tolist():
        marks += joint_at(record * duration, gaps[record - 1])
    note = f"Pauses in the recording: {len(resumed):,}, of {gaps[resumed - 1].sum():g} s in all."
    return sorted(marks), [note]


def read_edf(path: Path, options: Options) -> Recording:
    header = read_header(path)
    if not header.signals:
        raise Unreadable("It holds annotations only.")
    if header.duration <= 0:
        raise Unreadable(f"Its header gives the duration of a data record as {header.duration:g} s.")
    signals = [_signal(signal, header.duration) for signal in header.signals]
    annotations, starts = read_annotations(path, header)
    notes: list[str] = []
    if header.is_interrupted and len(starts) == header.n_records:
        annotations, notes = _closed_up(annotations, starts, header.duration, main_rate(signals))
    uncalibrated = [j for j, signal in enumerate(header.signals) if not signal.is_calibrated]
    return from_signals(
        signals,
        partial(_read_records, path.absolute(), header, signals),
        header.n_records,
        options,
        {j: "uncalibrated" for j in uncalibrated if signals[j].kind != "stim"},
        header,
        lazy=options.leaves_on_disk(header.n_records * sum(signal.per_record for signal in signals)),
        annotations=annotations,
        format="BDF" if header.is_bdf else "EDF",
        notes=notes,
    )


def facts(recording: Recording) -> dict[str, Any]:
    """The start, the filters and the subject, as MNE reads them."""
    mne, header = require("mne", "eeg"), recording.origin.header
    read = mne.io.read_raw_bdf if header.is_bdf else mne.io.read_raw_edf
    info = read(header.with_one_record(), preload=True, encoding="latin-1", verbose="error").info
    return {key: info[key] for key in ("meas_date", "highpass", "lowpass", "subject_info")}


def _digital(signal: SignalHeader, physical: np.ndarray) -> np.ndarray:
    return rounded((physical - signal.physical_min) / signal.step + signal.digital_min)


def _stored(signal: SignalHeader, records: np.ndarray, physical: np.ndarray) -> bool:
    """Put these values into the data records, if the signal's range holds them."""
    if not signal.is_calibrated:
        return False
    digital, (low, high) = _digital(signal, physical), signal.digital_range
    if fits := bool(low <= digital.min() and digital.max() <= high):
        signal.store(records, digital)
    return fits


class _Excess:
    """The parts of signals that exceed their range. They wait in a file until the new ranges are known."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.offsets: dict[int, dict[int, int]] = {}  # by place, and by the first data record

    def add(self, place: int, chunk: slice, physical: np.ndarray) -> None:
        self.offsets.setdefault(place, {})[chunk.start] = self.file.tell()
        np.save(self.file, physical)

    def get(self, place: int, chunk: slice) -> np.ndarray | None:
        if (offset := self.offsets[place].get(chunk.start)) is None:
            return None
        self.file.seek(offset)
        return np.load(self.file)


def _widen(file: IO[bytes], header: Header, ranges: dict[int, tuple[float, float]], excess: _Excess) -> None:
    """Give some signals of a written file these ranges, and the values that did not fit before."""
    wider = header.with_ranges(ranges)
    for chunk in header.chunks():
        records = header.read_records(file, chunk)
        for place in ranges:
            signal, physical = wider.signals[place], excess.get(place, chunk)
            physical = _physical(header.signals[place], records) if physical is None else physical
            signal.store(records, _digital(signal, physical).clip(*signal.digital_range))
        file.seek(header.offset + chunk.start * records.shape[1])
        file.write(records.data)
    file.seek(0)
    file.write(wider.content)


def write_edf(recording: Recording, changes: Changes, path: Path) -> None:
    """Copy the file, with the changes made. A signal that outgrows its range gets a new one."""
    source, volts = recording.origin.header, recording.origin.volts
    header, length = source.for_a_copy(), len(recording.data) // source.n_records
    for place in changes.places:
        require_own_rate(header.signals[place].label, length, header.signals[place].per_record)
    low, high = np.full(len(volts), np.inf), np.full(len(volts), -np.inf)
    with path.open("w+b") as file, tempfile.TemporaryFile(dir=path.parent) as spare:
        excess = _Excess(spare)
        file.write(header.content)
        for chunk in header.chunks():
            with reading(recording.paths[0]), recording.paths[0].open("rb") as original:
                records = source.read_records(original, chunk)
            for place, values in changes.columns(slice(chunk.start * length, chunk.stop * length)):
                physical = values / volts[place]
                low[place], high[place] = min(low[place], physical.min()), max(high[place], physical.max())
                if not _stored(header.signals[place], records, physical):
                    excess.add(place, chunk, physical)
            file.write(records.data)
        if excess.offsets:
            _widen(file, header, {place: (low[place], high[place]) for place in excess.offsets}, excess)
