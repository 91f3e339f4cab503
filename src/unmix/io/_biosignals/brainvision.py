"""Writing BrainVision back. The header and markers are copied, so that nothing in them is lost."""

import re
from pathlib import Path

import numpy as np

from .._recording import Changes, Recording, Unreadable, require_companion
from . import rounded

_POSITION = re.compile(rb"^Mk\d+=[^,]*,[^,]*,(\d+)", re.MULTILINE)
_TYPES = {b"INT_16": "<i2", b"INT_32": "<i4", b"IEEE_FLOAT_32": "<f4"}


def _line(key: str) -> re.Pattern[bytes]:
    return re.compile(rb"^(" + key.encode() + rb"[ \t]*=[ \t]*)([^\r\n]*)", re.MULTILINE | re.IGNORECASE)


def _get(text: bytes, key: str) -> bytes:
    match = _line(key).search(text)
    return match[2].strip() if match else b""


def _set(text: bytes, key: str, value: str) -> bytes:
    return _line(key).sub(lambda match: match[1] + value.encode(_encoding(text)), text, count=1)


def _encoding(text: bytes) -> str:
    return "utf-8" if _get(text, "Codepage").upper() == b"UTF-8" else "cp1252"


def companions(path: Path) -> list[Path]:
    """The data file and the marker file, if they are there and whole."""
    header = path.read_bytes()
    names = [_get(header, key).decode(_encoding(header)) for key in ("DataFile", "MarkerFile")]
    if not names[0]:
        raise Unreadable("It names no data file, so it is no BrainVision header.")
    files = [require_companion(path.parent / name) for name in names if name]
    if dtype := _TYPES.get(_get(header, "BinaryFormat")):
        frame = np.dtype(dtype).itemsize * int(_get(header, "NumberOfChannels"))
        size = files[0].stat().st_size
        marked = max(map(int, _POSITION.findall(files[-1].read_bytes()) if files[1:] else []), default=0)
        # A recorder may set its last marker a moment after its last sample.
        if size % frame or size < frame * max(int(_get(header, "DataPoints") or 1), 0.99 * marked - 1):
            raise Unreadable(f"Its data file {files[0].name} is truncated, at {size:,} bytes.")
    return files


def obstacle(recording: Recording, path: Path) -> str | None:
    """Why this recording cannot be written, if it cannot."""
    header = recording.paths[0].read_bytes()
    binary = _get(header, "DataFormat") == b"BINARY" and _get(header, "BinaryFormat") in _TYPES
    return None if binary and recording.paths[0].suffix.lower() == ".vhdr" else "its data is not plain binary"


def write_brainvision(recording: Recording, changes: Changes, path: Path) -> None:
    header, (data_file, *marker_file) = recording.paths[0].read_bytes(), companions(recording.paths[0])
    channels = recording.origin.info["chs"]
    stored = np.fromfile(data_file, _TYPES[_get(header, "BinaryFormat")])
    order = "F" if _get(header, "DataOrientation") == b"VECTORIZED" else "C"
    for place, values in changes:
        steps = values / (channels[place]["cal"] * channels[place]["range"])
        if stored.dtype.kind == "i" and abs(steps).max() > np.iinfo(stored.dtype).max:
            stored, header = stored.astype("<f4"), _set(header, "BinaryFormat", "IEEE_FLOAT_32")
        table = stored.reshape((-1, len(channels)), order=order)  # type: ignore[call-overload]
        table[:, place] = rounded(steps) if stored.dtype.kind == "i" else steps
    data_path, marker_path = path.with_suffix(".eeg"), path.with_suffix(".vmrk")
    stored.tofile(data_path)
    header = _set(header, "DataFile", data_path.name)
    if marker_file:
        header = _set(header, "MarkerFile", marker_path.name)
        marker_path.write_bytes(_set(marker_file[0].read_bytes(), "DataFile", data_path.name))
    path.write_bytes(header)
