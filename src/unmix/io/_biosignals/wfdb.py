"""WFDB records, the format of PhysioNet."""

import re
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import require
from .._channel_names import type_by_name
from .._recording import Changes, Options, Recording, require_size
from . import rounded
from .channels import VOLTS, assemble

_BITS = {"80": 8, "212": 12, "16": 16, "24": 24, "32": 32}  # of the formats that can be written
_ANNOTATIONS = (".atr", ".qrs", ".ecg", ".ann", ".st", ".apn", ".arousal")


def _open(path: Path, kind: str) -> Any:
    wfdb = require("wfdb", "eeg")
    return wfdb.read_record(path.absolute(), layout="uniform", kind=kind).to_legacy_record()


def read_wfdb(path: Path, options: Options) -> Recording:
    header = require("wfdb", "eeg").read_header(path.absolute())
    bits = Counter[str]()  # in each file, for one frame
    for signal in getattr(header, "signals", ()):
        bits[signal.file_name] += _BITS.get(signal.format, 0) * (signal.samples_per_frame or 1)
    for name in bits:
        require_size(path.with_name(name), bits[name] * (header.n_frames or 0) // 8)
    record = _open(path, "physical")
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
        paths=tuple(map(path.with_name, bits)),
        origin=header,
    )


def obstacle(recording: Recording, path: Path) -> str | None:
    """Why this record cannot be written to ``path``, if it cannot."""
    header = recording.origin
    if not re.fullmatch(r"[-\w]+", path.stem, re.ASCII):
        return "a WFDB record's name may have only letters, digits, hyphens and underscores"
    if hasattr(header, "segments") or any(s.skew or s.samples_per_frame > 1 for s in header.signals):
        return "this WFDB record has several segments or rates, or skewed channels"
    return None


def write_wfdb(recording: Recording, changes: Changes, path: Path) -> None:
    source = recording.paths[0]
    record = _open(source, "digital")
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
    record.write(path.with_suffix(""))
    for suffix in _ANNOTATIONS:
        if source.with_suffix(suffix).is_file() and not path.with_suffix(suffix).exists():
            shutil.copyfile(source.with_suffix(suffix), path.with_suffix(suffix))
