"""WFDB records, the format of PhysioNet."""

import datetime
import re
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import require
from .._changes import Changes
from .._channel_names import type_by_name
from .._recording import Annotation, Options, Recording, reading, require_size
from . import rounded
from .signals import Signal, from_signals, require_own_rate
from .units import volts_per

_BITS = {"80": 8, "212": 12, "16": 16, "24": 24, "32": 32}  # of the formats that can be written
_ANNOTATIONS = (".atr", ".qrs", ".ecg", ".ann", ".st", ".apn", ".arousal")


def _open(path: Path, kind: str) -> Any:
    wfdb = require("wfdb", "eeg")
    return wfdb.read_record(path.absolute(), layout="expanded", kind=kind).to_legacy_record()


def _signal(record: Any, place: int) -> Signal:
    name, unit = record.sig_name[place] or f"channel {place}", str(record.units[place] or "")
    volts = volts_per(unit)
    kind = type_by_name(name, "eeg" if volts and (volts < 1e-3 or "eeg" in name.lower()) else "misc")
    rate = float(record.fs * record.samps_per_frame[place])
    return Signal(name, kind, unit, rate, record.samps_per_frame[place])


def _frames(record: Any, frames: slice) -> Callable[[int], np.ndarray]:
    def values_of(place: int) -> np.ndarray:
        count = record.samps_per_frame[place]
        return record.e_p_signal[place][frames.start * count : frames.stop * count]

    return values_of


def _with_gaps_marked(recording: Recording) -> Recording:
    """The recording with an annotation, which keeps them from the fit, on each run of invalid samples."""
    invalid, rate = np.isnan(recording.data).any(axis=1), recording.rate or 1
    if not invalid.any():
        return recording
    runs = np.flatnonzero(np.diff(invalid, prepend=False, append=False)).reshape(-1, 2).tolist()
    marks = [Annotation(start / rate, (stop - start) / rate, "BAD invalid samples") for start, stop in runs]
    note = f"{invalid.sum():,} samples are marked as invalid, and stay so."
    return replace(recording, annotations=marks, notes=[*recording.notes, note])


def read_wfdb(path: Path, options: Options) -> Recording:
    header = require("wfdb", "eeg").read_header(path.absolute())
    bits = Counter[str]()  # in each file, for one frame
    for signal in getattr(header, "signals", ()):
        bits[signal.file_name] += _BITS.get(signal.format, 0) * (signal.samples_per_frame or 1)
    for name in bits:
        require_size(path.with_name(name), bits[name] * (header.n_frames or 0) // 8)
    record = _open(path, "physical")
    recording = from_signals(
        [_signal(record, place) for place in range(record.n_sig)],
        partial(_frames, record),
        record.sig_len,
        options,
        {j: "mostly invalid" for j, values in enumerate(record.e_p_signal) if np.isnan(values).mean() > 0.5},
        header,
        format="WFDB",
        paths=tuple(map(path.with_name, bits)),
    )
    return _with_gaps_marked(recording)


def facts(recording: Recording) -> dict[str, Any]:
    """The start, the comments, and the annotations in the files beside the record."""
    wfdb, header, path = require("wfdb", "eeg"), recording.origin.header, recording.paths[0].absolute()
    marks, signal_files = [], {file.name for file in recording.paths}
    for suffix in _ANNOTATIONS:
        if path.with_suffix(suffix).is_file() and path.with_suffix(suffix).name not in signal_files:
            with reading(path.with_suffix(suffix)):
                found = wfdb.read_annotations(path.with_suffix(""), annotator=suffix[1:])
            for sample, symbol, remark in zip(found.sample, found.symbol, found.aux_note, strict=True):
                marks.append(
                    Annotation(sample / (found.fs or header.fs), 0.0, f"{symbol} {remark}".strip(" \0"))
                )
    start = header.base_datetime and header.base_datetime.replace(tzinfo=datetime.UTC)
    return {"meas_date": start, "description": "\n".join(header.comments) or None, "annotations": marks}


def obstacle(recording: Recording, path: Path) -> str | None:
    """Why this record cannot be written to ``path``, if it cannot."""
    header = recording.origin.header
    if not re.fullmatch(r"[-\w]+", path.stem, re.ASCII):
        return "a WFDB record's name may have only letters, digits, hyphens and underscores"
    if hasattr(header, "segments") or any(signal.skew for signal in header.signals):
        return "this WFDB record has several segments, or skewed channels"
    return None


def _write_with_any_names(record: Any, path: Path) -> None:
    """The format allows two signals one name, and the library's writer does not."""
    names, record.sig_name = record.sig_name, [f"<signal{place}>" for place in range(record.n_sig)]
    record.write(path.with_suffix(""))
    header = path.with_suffix(".hea")
    named = re.sub(
        r" <signal(\d+)>", lambda match: f" {names[int(match[1])] or ''}".rstrip(), header.read_text("utf-8")
    )
    header.write_text(named, "utf-8")


def write_wfdb(recording: Recording, changes: Changes, path: Path) -> None:
    source = recording.paths[0]
    record = _open(source, "digital")
    gaps = [np.isnan(values) for values in record.dac(expanded=True)]
    digital = record.e_d_signal
    for place, volts in changes.columns():
        require_own_rate(record.sig_name[place], len(volts), len(digital[place]))
        physical = np.nan_to_num(volts) / recording.origin.volts[place]
        digital[place] = rounded(physical * record.adc_gain[place] + record.baseline[place]).astype(np.int64)
    for name in dict.fromkeys(record.file_name):
        places = [place for place, other in enumerate(record.file_name) if other == name]
        peak = max(abs(digital[place][~gaps[place]]).max(initial=0) for place in places)
        formats = (record.fmt[places[0]], "16", "24", "32")
        fmt = next((fmt for fmt in formats if fmt in _BITS and peak < 2 ** (_BITS[fmt] - 1)), "32")
        for place in places:
            record.fmt[place] = fmt
            digital[place][gaps[place]] = -(2 ** (_BITS[fmt] - 1))  # the mark of a gap
    if recording.history:
        record.comments = [*(record.comments or []), recording.history]
    _write_with_any_names(record, path)
    for suffix in _ANNOTATIONS:
        if source.with_suffix(suffix).is_file() and not path.with_suffix(suffix).exists():
            shutil.copyfile(source.with_suffix(suffix), path.with_suffix(suffix))
