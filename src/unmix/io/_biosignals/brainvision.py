"""BrainVision. Writing copies the header and the markers, so that nothing in them is lost.

MNE's reader knows only little-endian values that fill the whole data file, and the usual spelling of units.
So it is given a copy of whatever departs from that.
"""

import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._backend import Samples, read_in_chunks
from ..._utils.extras import require
from .._binary import stored_rows, write_rows
from .._changes import Changes
from .._recording import Options, Recording, Unreadable, require_companion
from . import rounded
from .mne_formats import from_mne, loaded_unless_long, quietly
from .units import volts_per

_POSITION = re.compile(rb"^Mk\d+=[^,]*,[^,]*,(\d+)", re.MULTILINE)
_UNIT = re.compile(r"^(Ch\d+=[^,\n]*,[^,\n]*,[^,\n]*,)([^,\r\n]+)", re.MULTILINE)
_TYPES = {b"INT_16": "<i2", b"UINT_16": "<u2", b"INT_32": "<i4", b"IEEE_FLOAT_32": "<f4"}
_USUAL_UNITS = {1.0: "V", 1e-3: "mV", 1e-6: "µV", 1e-9: "nV"}
_PADDING = ("DataOffset", "TrailerSize", "ChannelOffset", "SegmentHeaderSize")


def _line(key: str) -> re.Pattern[bytes]:
    return re.compile(rb"^(" + key.encode() + rb"[ \t]*=[ \t]*)([^\r\n]*)", re.MULTILINE | re.IGNORECASE)


def _get(text: bytes, key: str) -> bytes:
    match = _line(key).search(text)
    return match[2].strip() if match else b""


def _count(text: bytes, key: str) -> int:
    return int(_get(text, key) or 0)


def _set(text: bytes, key: str, value: str) -> bytes:
    return _line(key).sub(lambda match: match[1] + value.encode(_encoding(text)), text, count=1)


def _encoding(text: bytes) -> str:
    return "utf-8" if _get(text, "Codepage").upper() == b"UTF-8" else "cp1252"


def _decoded(text: bytes) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("cp1252", "replace")


class _Files(NamedTuple):
    data: Path
    markers: Path | None


def _companions(path: Path, header: bytes) -> _Files:
    """The files that the header names or, since people rename all three, those named like the header."""

    def find(key: str, *suffixes: str) -> Path | None:
        name = _decoded(_get(header, key))
        named = [path.parent / name, *(path.with_suffix(suffix) for suffix in suffixes)] if name else []
        return next(filter(Path.is_file, named), None)

    if not (name := _decoded(_get(header, "DataFile"))):
        raise Unreadable("It names no data file, so it is no BrainVision header.")
    data = find("DataFile", Path(name).suffix or ".eeg", ".eeg") or require_companion(path.parent / name)
    return _Files(data, find("MarkerFile", ".vmrk"))


def _is_binary(header: bytes) -> bool:
    return _get(header, "DataFormat") == b"BINARY" and _get(header, "BinaryFormat") in _TYPES


def _is_by_channel(header: bytes) -> bool:
    return _get(header, "DataOrientation") == b"VECTORIZED"


def _is_big_endian(header: bytes) -> bool:
    return _get(header, "UseBigEndianOrder").upper() == b"YES"


def _is_plain(header: bytes) -> bool:
    """Whether MNE can read the data file as it is."""
    unusual = _is_big_endian(header) or _get(header, "BinaryFormat") == b"UINT_16"
    return not unusual and not any(_count(header, key) for key in _PADDING)


def _as_plain(header: bytes, dtype: np.dtype) -> bytes:
    """The header for values of this type that fill their file."""
    for key in _PADDING:
        header = _set(header, key, "0")
    name = next(name for name, other in _TYPES.items() if other == dtype)
    return _set(_set(header, "UseBigEndianOrder", "NO"), "BinaryFormat", name.decode())


def _values(header: bytes, file: Path) -> np.ndarray:
    """The stored values in their order, without what the header says lies around them."""
    dtype, n_channels = np.dtype(_TYPES[_get(header, "BinaryFormat")]), _count(header, "NumberOfChannels")
    content = np.asarray(np.memmap(file, np.uint8, "r"))
    content = content[_count(header, "DataOffset") : len(content) - _count(header, "TrailerSize")]
    if skip := _count(header, "SegmentHeaderSize"):
        length = skip + _count(header, "SegmentDataPoints") * n_channels * dtype.itemsize
        content = content.reshape(-1, length if length > skip else len(content))[:, skip:].ravel()
    if (skip := _count(header, "ChannelOffset")) and _is_by_channel(header):
        content = content.reshape(n_channels, -1)[:, skip:].ravel()
    frame = dtype.itemsize * n_channels
    if len(content) % frame or len(content) < frame * max(_count(header, "DataPoints"), 1):
        raise Unreadable(f"Its data file {file.name} is truncated, at {file.stat().st_size:,} bytes.")
    values = content.view(dtype)
    if _is_big_endian(header) and not _are_sane_floats(values):
        values = values.byteswap()
    return values.astype("<i4") if dtype.kind == "u" else values


def _are_sane_floats(values: np.ndarray) -> bool:
    """The byte order is specified for integers alone, and writers differ on floats.

    In the wrong order, their exponents are random or extreme.
    """
    if values.dtype.kind != "f":
        return False
    sample = np.array(values[:: len(values) // 10_000 + 1])
    with np.errstate(invalid="ignore"):
        own, swapped = (abs(np.frexp(x)[1]).mean() for x in (sample, sample.byteswap()))
    return bool(own < swapped)


def _marker_notes(header: bytes, files: _Files, n_samples: int) -> list[str]:
    """Notes on markers that are missing or late. Without a stated length, very late ones show truncation."""
    if files.markers is None:
        name = _decoded(_get(header, "MarkerFile"))
        return [f"Its marker file {name} is missing, so it has no events."] if name else []
    late = [at for at in map(int, _POSITION.findall(files.markers.read_bytes())) if at > n_samples + 1]
    if not late:
        return []
    if max(late) > 2 * n_samples and not _count(header, "DataPoints"):
        reach = f"it holds {n_samples:,} samples, and the markers reach {max(late):,}"
        raise Unreadable(f"Its data file {files.data.name} is truncated: {reach}.")
    return [
        f"Markers after the last of the {n_samples:,} samples: {len(late):,}, up to sample {max(late):,}."
    ]


def _save_for_mne(text: bytes, path: Path) -> None:
    """Save a header or markers in UTF-8, and with the usual names for units."""

    def usual(match: re.Match[str]) -> str:
        return match[1] + _USUAL_UNITS.get(volts_per(match[2]) or 0, match[2])

    path.write_bytes(_set(_UNIT.sub(usual, _decoded(text)).encode(), "Codepage", "UTF-8"))


def read_brainvision(path: Path, options: Options) -> Recording:
    mne, header = require("mne", "eeg"), path.read_bytes()
    files = _companions(path, header)
    values = _values(header, files.data) if _is_binary(header) else None
    with tempfile.TemporaryDirectory() as folder:
        copy, data = Path(folder, "copy.vhdr"), files.data.absolute()
        if values is not None and not _is_plain(header):
            options = replace(options, preload=True)  # the copy does not last
            header, data = _as_plain(header, values.dtype), copy.with_suffix(".eeg")
            values.tofile(data)
        _save_for_mne(header, copy)
        if files.markers:
            _save_for_mne(files.markers.read_bytes(), copy.with_suffix(".vmrk"))
        overrides = {"data_fname": str(data), "marker_fname": "copy.vmrk" if files.markers else False}
        raw = quietly(mne.io.read_raw_brainvision, copy, overrides=overrides)
        is_text = values is None  # which has no rows to seek
        raw = quietly(raw.load_data) if is_text else loaded_unless_long(raw, options)
    notes = _marker_notes(header, files, raw.n_times)
    return from_mne(raw, options, "BrainVision", paths=tuple(filter(None, files)), notes=notes)


def obstacle(recording: Recording, path: Path) -> str | None:
    """Why this recording cannot be written, if it cannot."""
    source = recording.paths[0]
    is_binary = source.suffix.lower() == ".vhdr" and _is_binary(source.read_bytes())
    return None if is_binary else "its data is not binary"


def _stored_matrix(header: bytes, file: Path) -> Samples:
    """The stored values, a column for each channel. A plain file stays on disk."""
    values, n_channels = _values(header, file), _count(header, "NumberOfChannels")
    shape = (len(values) // n_channels, n_channels)
    if _is_plain(header):
        return stored_rows(file, 0, values.dtype, shape, _is_by_channel(header))
    return values.reshape(shape, order="F" if _is_by_channel(header) else "C")


def _write_values(
    recording: Recording, changes: Changes, stored: Samples, path: Path, dtype: np.dtype, by_channel: bool
) -> bool:
    """Write the changed values in this type. False if one of them is too large for it."""
    steps_of = [channel["cal"] * channel["range"] for channel in recording.origin.info["chs"]]
    with path.open("wb") as file:
        for rows, block in read_in_chunks(stored):
            block = np.array(block, dtype, order="F")
            for place, values in changes.columns(rows):
                steps = values / steps_of[place]
                if dtype.kind == "i" and abs(steps).max() > np.iinfo(dtype).max:
                    return False
                block[:, place] = rounded(steps) if dtype.kind == "i" else steps
            write_rows(file, rows, block, len(stored), by_channel)
    return True


def _with_comment(header: bytes, line: str) -> bytes:
    """The header with this line first in its section of free text."""
    newline = b"\r\n" if b"\r\n" in header else b"\n"
    if b"[Comment]" not in header:
        header += newline + b"[Comment]" + newline
    above, _, below = header.partition(b"[Comment]")
    return above + b"[Comment]" + newline + line.encode() + below


def write_brainvision(recording: Recording, changes: Changes, path: Path) -> None:
    header = recording.paths[0].read_bytes()
    files = _companions(recording.paths[0], header)
    stored = _stored_matrix(header, files.data)
    data_path, marker_path = path.with_suffix(".eeg"), path.with_suffix(".vmrk")
    for dtype in (stored.dtype, np.dtype("<f4")):
        if _write_values(recording, changes, stored, data_path, dtype, _is_by_channel(header)):
            break
    header = _set(_as_plain(header, dtype), "DataFile", data_path.name)
    if files.markers:
        header = _set(header, "MarkerFile", marker_path.name)
        marker_path.write_bytes(_set(files.markers.read_bytes(), "DataFile", data_path.name))
    path.write_bytes(_with_comment(header, recording.history) if recording.history else header)
