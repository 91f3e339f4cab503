"""EDF and BDF, through edfio, which keeps every byte that is not changed."""

import io
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import require
from .._channel_names import is_electrode, type_by_name
from .._recording import Annotation, Changes, Options, Recording, Unreadable
from . import joint_at, rounded
from .edf_bytes import Header, read_annotations, read_header
from .signals import Signal, from_signals, main_rate, require_own_rate
from .units import volts_per

_CODE_BITS = 2**17 - 1  # BioSemi's higher bits tell the amplifier's state


def _source(path: Path, header: Header) -> Path | io.BytesIO:
    """The file, or a copy in memory if its header had to be mended."""
    if header.as_stored:
        return path
    copy = io.BytesIO(path.read_bytes())
    copy.write(header.content)
    copy.seek(0)
    return copy


def _open(path: Path) -> tuple[Any, Header]:
    edfio, header = require("edfio", "eeg"), read_header(path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a truncated file, which is refused below
        read = edfio.read_bdf if header.is_bdf else edfio.read_edf
        edf = read(_source(path, header), header_encoding="latin-1")
    if edf.num_data_records < max(header.n_records, 1):
        held = f"{edf.num_data_records} of its {header.n_records} data records"
        raise Unreadable(f"It is truncated: it holds {held}.")
    return edf, header


def _is_calibrated(signal: Any) -> bool:
    return signal.digital_min != signal.digital_max and signal.physical_min != signal.physical_max


def _step(signal: Any) -> float:
    return (signal.physical_max - signal.physical_min) / (signal.digital_max - signal.digital_min)


def _physical(signal: Any, rows: slice) -> np.ndarray:
    if not _is_calibrated(signal):
        return signal.digital[rows].astype(float)
    values = signal.digital[rows] * _step(signal)
    values += signal.physical_min - signal.digital_min * _step(signal)
    return values


def _codes(signal: Any, is_bdf: bool, rows: slice) -> np.ndarray:
    """The values of a trigger channel. For the two names that MNE knows, just the codes that MNE gives."""
    known = signal.label.strip().lower() in ("status", "trigger")
    if (known and is_bdf) or not _is_calibrated(signal):
        return signal.digital[rows].astype(int) & _CODE_BITS
    values = _physical(signal, rows)
    if known:
        return values.astype(int) & _CODE_BITS
    return np.rint(values) if abs(values - np.rint(values)).max() <= abs(_step(signal)) else values


def _signal(signal: Any, is_bdf: bool) -> Signal:
    name, unit = signal.label.strip(), signal.physical_dimension.strip()
    kind = type_by_name(name, "eeg" if not unit or volts_per(unit) or is_electrode(name) else "misc")
    read = partial(_codes, signal, is_bdf) if kind == "stim" else partial(_physical, signal)
    return Signal(name, kind, unit, signal.sampling_frequency, read)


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
    edf, header = _open(path)
    signals = [_signal(signal, header.is_bdf) for signal in edf.signals]
    if not signals:
        raise Unreadable("It holds annotations only.")
    annotations, starts = read_annotations(path, header, edf.num_data_records)
    notes: list[str] = []
    if edf.reserved[3:5] == "+D" and len(starts) == edf.num_data_records:
        annotations, notes = _closed_up(annotations, starts, edf.data_record_duration, main_rate(signals))
    uncalibrated = [j for j, signal in enumerate(edf.signals) if not _is_calibrated(signal)]
    return from_signals(
        signals,
        edf.duration,
        options,
        {j: "uncalibrated" for j in uncalibrated if signals[j].kind != "stim"},
        annotations=annotations,
        format="BDF" if header.is_bdf else "EDF",
        notes=notes,
    )


def facts(recording: Recording) -> dict[str, Any]:
    """The start, the filters and the subject, as MNE reads them."""
    mne, header = require("mne", "eeg"), read_header(recording.paths[0])
    read = mne.io.read_raw_bdf if header.is_bdf else mne.io.read_raw_edf
    info = read(header.with_one_record(), preload=True, encoding="latin-1", verbose="error").info
    return {key: info[key] for key in ("meas_date", "highpass", "lowpass", "subject_info")}


def write_edf(recording: Recording, changes: Changes, path: Path) -> None:
    edf = _open(recording.paths[0])[0]
    signals = edf.signals
    for place, volts in changes:
        signal = signals[place]
        require_own_rate(signal.label, volts, len(signal.digital))
        physical = volts / recording.origin.volts[place]
        if _is_calibrated(signal):
            digital = rounded((physical - signal.physical_min) / _step(signal) + signal.digital_min)
            low, high = sorted(signal.digital_range)
            if low <= digital.min() and digital.max() <= high:
                signal.digital[:] = digital
                continue
        signal.update_data(physical)  # stores a physical range that holds the new values
    edf.write(path)
