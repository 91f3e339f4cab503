"""WFDB records, the format of PhysioNet."""

import re
import shutil
from pathlib import Path

import numpy as np

from ..._core.extras import require
from ..errors import require_companion
from ..recording import Options, Recording
from . import Changes, rounded
from .channels import VOLTS, assemble, type_by_name

_BITS = {"80": 8, "212": 12, "16": 16, "24": 24, "32": 32}  # of the formats that can be written
_ANNOTATIONS = (".atr", ".qrs", ".ecg", ".ann", ".st", ".apn", ".arousal")


def _record_name(path: Path) -> str:
    return str(path.absolute().with_suffix(""))


def read_wfdb(path: Path, options: Options) -> Recording:
    wfdb = require("wfdb", "eeg")
    header = wfdb.rdheader(_record_name(path))
    files = list(getattr(header, "file_name", None) or [])
    for name in dict.fromkeys(files):
        size = require_companion(path.with_name(name)).stat().st_size
        bits = sum(_BITS.get(fmt, 0) for fmt, file in zip(header.fmt, files, strict=True) if file == name)
        if size < (needed := bits * (header.sig_len or 0) // 8):
            raise ValueError(f"Its data file {name} is truncated: it holds {size:,} of {needed:,} bytes.")
    record = wfdb.rdrecord(_record_name(path))
    names = [name or f"channel {place}" for place, name in enumerate(record.sig_name)]
    volts = [VOLTS.get(str(unit).lower()) for unit in record.units]
    types = [
        type_by_name(name, "eeg" if factor and (factor < 1e-3 or "eeg" in name.lower()) else "misc")
        for name, factor in zip(names, volts, strict=True)
    ]
    return assemble(
        names,
        types,
        lambda place: record.p_signal[:, place] * (volts[place] or 1),
        options,
        unusable={},
        format="WFDB",
        rate=float(record.fs),
        paths=tuple(path.with_name(name) for name in dict.fromkeys(files)),
        origin=header,
    )


def obstacle(recording: Recording, path: Path) -> str | None:
    """Why this record cannot be written to ``path``, if it cannot."""
    header = recording.origin
    if not re.fullmatch(r"[-\w]+", path.stem, re.ASCII):
        return "a WFDB record's name may have only letters, digits, hyphens and underscores"
    if hasattr(header, "segments") or set(header.samps_per_frame) != {1} or any(header.skew):
        return "this WFDB record has several segments or rates, or skewed channels"
    return None


def write_wfdb(recording: Recording, changes: Changes, path: Path) -> None:
    source = recording.paths[0]
    record = require("wfdb", "eeg").rdrecord(_record_name(source), physical=False)
    gaps = np.isnan(record.dac())
    for place, volts in changes:
        physical = np.nan_to_num(volts) / VOLTS.get(str(record.units[place]).lower(), 1)
        record.d_signal[:, place] = rounded(physical * record.adc_gain[place] + record.baseline[place])
    for name in dict.fromkeys(record.file_name):
        places = [place for place, other in enumerate(record.file_name) if other == name]
        peak = abs(np.where(gaps[:, places], 0, record.d_signal[:, places])).max()
        formats = (record.fmt[places[0]], "16", "24", "32")
        fmt = next((fmt for fmt in formats if fmt in _BITS and peak < 2 ** (_BITS[fmt] - 1)), "32")
        for place in places:
            record.fmt[place] = fmt
            record.d_signal[gaps[:, place], place] = -(2 ** (_BITS[fmt] - 1))  # the mark of a gap
    record.record_name = path.stem
    record.file_name = [
        path.stem + (name.removeprefix(source.stem) if name.startswith(source.stem) else f"_{name}")
        for name in record.file_name
    ]
    record.byte_offset = [None] * record.n_sig
    record.init_value, record.checksum = record.d_signal[0].tolist(), record.calc_checksum()
    record.wrsamp(write_dir=str(path.parent))
    for suffix in _ANNOTATIONS:
        if source.with_suffix(suffix).is_file() and not path.with_suffix(suffix).exists():
            shutil.copyfile(source.with_suffix(suffix), path.with_suffix(suffix))
