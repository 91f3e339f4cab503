"""One sound file: whether it is whole, and its samples, also where its header cannot say how many."""

import io
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from ._recording import Unreadable, reading

# libsndfile reads a truncated file without an error, and says so only in its log.
_SHORT_CHUNK = re.compile(
    r"^\s*(data|SSND|riff|Riff size|Data Size) *: (\d+) \(should be (\d+)\)", re.MULTILINE
)
_NO_END = re.compile("lacks an end-of-stream bit|Junk after the last page")
_UNKNOWN_LENGTH = 2**31 - 2**13  # programs that write to a pipe promise this much, or more
_MOST_PADDING = 8  # bytes by which writers miscount a container
_MOST_TAGS = 2**20  # bytes after the sound


class Sound(NamedTuple):
    """A file, libsndfile's ``info`` on it, and its length.

    For a WAV file that is longer than its header can say, ``raw`` has the offset and size of its frames.
    """

    path: Path
    info: Any
    frames: int
    raw: tuple[int, int] | None = None

    def read(self, start: int, stop: int, dtype: str) -> np.ndarray:
        """The samples from ``start`` to ``stop``, of shape ``(n_samples, n_channels)``."""
        with reading(self.path):
            if self.raw is None:
                samples = soundfile.read(self.path, start=start, stop=stop, dtype=dtype, always_2d=True)[0]
            else:
                (offset, size), info = self.raw, self.info
                stored = np.fromfile(self.path, np.uint8, (stop - start) * size, offset=offset + start * size)
                how = {"samplerate": info.samplerate, "channels": info.channels, "subtype": info.subtype}
                samples = soundfile.read(
                    io.BytesIO(stored.data), dtype=dtype, always_2d=True, format="RAW", endian="LITTLE", **how
                )[0]
            if len(samples) < stop - start:
                raise Unreadable(f"It is truncated: it ends after {start + len(samples):,} samples.")
        return samples


def _ogg_ends(path: Path) -> bool:
    """Whether the last page is whole and ends the stream, whatever tags follow it (RFC 3533, section 6)."""
    tail = np.fromfile(path, np.uint8, offset=max(path.stat().st_size - _MOST_TAGS, 0)).tobytes()
    page = tail[tail.rfind(b"OggS") :]
    return len(page) > 27 and bool(page[5] & 4) and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])


def _require_whole(info: Any) -> None:
    for chunk, promised, held in _SHORT_CHUNK.findall(info.extra_info):
        of_container = chunk.lower().startswith("riff")  # which has 64 bits for its size
        padding, unknown = (_MOST_PADDING, 2**62) if of_container else (0, _UNKNOWN_LENGTH)
        if int(held) + padding < int(promised) < unknown:
            raise Unreadable(f"It is truncated: it holds {int(held):,} of {int(promised):,} bytes of sound.")
    if _NO_END.search(info.extra_info) and not _ogg_ends(Path(info.name)):
        raise Unreadable("It is truncated: its stream has no end.")


def _long_wav(path: Path, info: Any) -> Sound:
    """A WAV file of 2 GiB or more. Its 32 bits for the length may have wrapped around, or have stuck."""
    with path.open("rb") as file:
        file.seek(12)
        while (chunk := struct.unpack("<4sI", file.read(8)))[0] != b"data":
            content = file.read(chunk[1] + chunk[1] % 2)
            if chunk[0] == b"fmt ":
                (frame,) = struct.unpack_from("<H", content, 12)
        offset, stated = file.tell(), chunk[1]
    held = path.stat().st_size - offset
    after = (held - stated) % 2**32
    stuck = stated % 2**31 >= _UNKNOWN_LENGTH
    length = held - after if after <= _MOST_TAGS and not stuck else held
    if held < stated and not stuck:
        raise Unreadable(f"It is truncated: it holds {held:,} of {stated:,} bytes of sound.")
    if length == stated:
        return Sound(path, info, info.frames)
    return Sound(path, info, length // frame, (offset, frame))


def open_sound(path: Path) -> Sound:
    """The sound in ``path``, unless it is truncated."""
    with reading(path):
        info = soundfile.info(path)
        if info.format in ("WAV", "WAVEX") and path.stat().st_size > _UNKNOWN_LENGTH:
            return _long_wav(path, info)
        _require_whole(info)
    return Sound(path, info, info.frames)
