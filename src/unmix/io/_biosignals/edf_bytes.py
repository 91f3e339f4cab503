"""The parts of an EDF file that devices write loosely, and that edfio therefore refuses or misreads.

These are numbers with a decimal comma or NUL padding, annotations that are not UTF-8, and the times of the
data records. The layout is that of Kemp and Olivan (2003), Clin. Neurophysiol. 114.
"""

import io
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._recording import Annotation, Unreadable

# Offset and width. A signal's field starts at 256 + n_signals * offset + place * width.
_N_BYTES, _N_RECORDS, _DURATION, _N_SIGNALS = (184, 8), (236, 8), (244, 8), (252, 4)
_PATIENT = (8, 80)
_LABEL, _UNIT, _N_SAMPLES = (0, 16), (96, 8), (216, 8)
_NUMBERS = {
    "physical minimum": (104, 8),
    "physical maximum": (112, 8),
    "digital minimum": (120, 8),
    "digital maximum": (128, 8),
    "number of samples": _N_SAMPLES,
}
_ANNOTATIONS = re.compile(rb"([-+]\d+[.,]?\d*)(?:\x15(\d+[.,]?\d*))?\x14([^\0]*)\x14(?:\0|$)")


class Header(NamedTuple):
    """The header's bytes as the specification wants them, and whether the file has them so."""

    content: bytes
    as_stored: bool

    @property
    def is_bdf(self) -> bool:
        return self.content[0] == 255

    @property
    def n_records(self) -> int:
        """-1 if the recorder never closed the file."""
        return int(self.content[_field(_N_RECORDS)])

    @property
    def record_bytes(self) -> list[int]:
        """How many bytes of a data record each signal takes."""
        count, width = len(self.content) // 256 - 1, 3 if self.is_bdf else 2
        return [width * int(self.content[_field(_N_SAMPLES, count, place)]) for place in range(count)]

    def with_one_record(self) -> io.BytesIO:
        """A file of this header and one empty data record, for MNE's reader to see the header alone.

        What would stop that reader is blanked: the signals' reserved fields, and ``a=b=c`` for the patient.
        """
        content, n_reserved = bytearray(self.content), 32 * len(self.record_bytes)
        content[-n_reserved:] = b" " * n_reserved
        content[_field(_PATIENT)] = re.sub(rb"\S*=\S*=\S*", b"", content[_field(_PATIENT)]).ljust(80)
        content[_field(_N_BYTES)] = b"%-8d" % len(content)
        return io.BytesIO(content + bytes(sum(self.record_bytes)))


def _field(field: tuple[int, int], n_signals: int = 0, place: int = 0) -> slice:
    offset, width = field
    start = 256 + n_signals * offset + place * width if n_signals else offset
    return slice(start, start + width)


def _mend_number(content: bytearray, field: slice, what: str, whole: bool) -> None:
    text = content[field].split(b"\0")[0].replace(b",", b".")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise Unreadable(
            f"Its header gives {what} as {text.decode('latin-1').strip()!r}, which is no number."
        )
    if whole and not text.strip().lstrip(b"+-").isdigit():
        text = bytearray(b"%d" % value)
    content[field] = text.ljust(field.stop - field.start)


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        stored = file.read(256)
        if len(stored) < 256 or not stored.startswith((b"0", b"\xffBIOSEMI")):
            raise Unreadable("It does not start as an EDF or BDF file does.")
        content = bytearray(stored)
        _mend_number(content, _field(_N_SIGNALS), "the number of signals", True)
        count = int(content[_field(_N_SIGNALS)])
        stored += file.read(256 * max(count, 0))
    if len(stored) < 256 * (count + 1):
        raise Unreadable("It is truncated within its header.")
    content += stored[256:]
    _mend_number(content, _field(_N_BYTES), "its own length", True)
    _mend_number(content, _field(_N_RECORDS), "the number of data records", True)
    _mend_number(content, _field(_DURATION), "the duration of a data record", False)
    for place in range(count):
        for field in (_field(_LABEL, count, place), _field(_UNIT, count, place)):
            content[field] = content[field].split(b"\0")[0].ljust(field.stop - field.start)
        label = content[_field(_LABEL, count, place)].decode("latin-1").strip()
        for name, number in _NUMBERS.items():
            whole = not name.startswith("physical")
            _mend_number(content, _field(number, count, place), f"the {name} of {label!r}", whole)
    return Header(bytes(content), content == stored)


def _annotation_records(path: Path, header: Header, n_records: int) -> list[np.ndarray]:
    """For each signal of annotations, its bytes in each data record."""
    content, count = header.content, len(header.content) // 256 - 1
    labels = [content[_field(_LABEL, count, place)].strip() for place in range(count)]
    places = [j for j, label in enumerate(labels) if label in (b"EDF Annotations", b"BDF Annotations")]
    if not places:
        return []
    ends = np.cumsum([0, *header.record_bytes])
    records = np.memmap(path, np.uint8, "r", int(content[_field(_N_BYTES)]), (n_records, ends[-1]))
    return [np.asarray(records[:, ends[j] : ends[j + 1]]) for j in places]


def _seconds(text: bytes) -> float:
    return float(text.replace(b",", b".") or 0)


def _text(stored: bytes) -> str:
    try:
        return stored.decode()
    except UnicodeDecodeError:  # the specification asks for UTF-8, and many devices predate it
        return stored.decode("latin-1")


def read_annotations(path: Path, header: Header, n_records: int) -> tuple[list[Annotation], np.ndarray]:
    """The annotations, and the times at which the data records start, in seconds from the first sample."""
    annotations, starts = [], []
    for number, records in enumerate(_annotation_records(path, header, n_records)):
        for record in records:
            for k, (onset, duration, texts) in enumerate(_ANNOTATIONS.findall(record.tobytes())):
                if number == k == 0 and texts[:1] in (b"", b"\x14"):  # an empty annotation keeps the time
                    starts.append(_seconds(onset))
                for text in filter(None, texts.split(b"\x14")):
                    annotations.append(Annotation(_seconds(onset), _seconds(duration), _text(text)))
    first = starts[0] if starts else 0.0
    shifted = [mark._replace(onset=round(mark.onset - first, 12)) for mark in annotations]
    return sorted(shifted), np.array(starts) - first
