"""The bytes of an EDF or BDF file: its header, its data records and its annotations.

Records are read a few at a time, which no library does for BDF. What devices write loosely is mended: numbers
with a decimal comma or NUL padding, and annotations that are not UTF-8. The layout is that of Kemp and Olivan
(2003), Clin. Neurophysiol. 114.
"""

import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from ..._backend import rows_at_once, slices
from .._binary import read_values
from .._recording import Annotation, Unreadable

# Offset and width. A signal's field starts at 256 + n_signals * offset + place * width.
_N_BYTES, _N_RECORDS, _DURATION, _N_SIGNALS = (184, 8), (236, 8), (244, 8), (252, 4)
_PATIENT, _RESERVED = (8, 80), (192, 44)
_LABEL, _UNIT, _N_SAMPLES = (0, 16), (96, 8), (216, 8)
_NUMBERS = {
    "physical minimum": (104, 8),
    "physical maximum": (112, 8),
    "digital minimum": (120, 8),
    "digital maximum": (128, 8),
    "number of samples": _N_SAMPLES,
}
_ANNOTATION_LABELS = ("EDF Annotations", "BDF Annotations")
_ANNOTATIONS = re.compile(rb"([-+]\d+[.,]?\d*)(?:\x15(\d+[.,]?\d*))?\x14([^\0]*)\x14(?:\0|$)")


class SignalHeader(NamedTuple):
    """What the header says of one signal. Its samples start at byte ``start`` of each data record."""

    number: int  # among all signals, those of annotations too
    label: str
    unit: str
    physical_min: float
    physical_max: float
    digital_min: float
    digital_max: float
    per_record: int
    start: int
    width: int  # bytes for a sample

    @property
    def is_calibrated(self) -> bool:
        return self.digital_min != self.digital_max and self.physical_min != self.physical_max

    @property
    def step(self) -> float:
        """One digital step, in the signal's unit."""
        return (self.physical_max - self.physical_min) / (self.digital_max - self.digital_min)

    @property
    def digital_range(self) -> tuple[float, float]:
        """The numbers that may be stored. A header may promise more than the bytes hold."""
        (low, high), limit = sorted((self.digital_min, self.digital_max)), 256**self.width // 2
        return max(low, -limit), min(high, limit - 1)

    def digital(self, records: np.ndarray) -> np.ndarray:
        """The stored numbers in these data records."""
        if self.width == 2:
            return self._view(records, "<i2").ravel()
        return (self._view(records, "i1", 2).astype(np.int32) << 16 | self._view(records, "<u2")).ravel()

    def store(self, records: np.ndarray, digital: np.ndarray) -> None:
        """Put other numbers into these data records."""
        digital = digital.astype(np.int32).reshape(len(records), -1)
        self._view(records, "<u2")[:] = digital  # keeps the lower two bytes
        if self.width == 3:
            self._view(records, "i1", 2)[:] = digital >> 16

    def _view(self, records: np.ndarray, dtype: str, skip: int = 0) -> np.ndarray:
        shape, strides = (len(records), self.per_record), (records.shape[1], self.width)
        return np.ndarray(shape, dtype, records, self.start + skip, strides)


@dataclass(frozen=True)
class Header:
    """The header's bytes as the specification wants them, and where the file's whole data records lie."""

    content: bytes
    offset: int
    n_records: int

    @property
    def is_bdf(self) -> bool:
        return self.content[0] == 255

    @property
    def is_interrupted(self) -> bool:
        """Whether the recording may have pauses between its data records."""
        return self.content[_field(_RESERVED)][3:5] == b"+D"

    @property
    def duration(self) -> float:
        """Of a data record, in seconds."""
        return float(self.content[_field(_DURATION)])

    @cached_property
    def record_bytes(self) -> list[int]:
        """How many bytes of a data record each signal takes."""
        return _record_bytes(self.content)

    @cached_property
    def signals(self) -> list[SignalHeader]:
        """All signals but those of annotations."""
        return [signal for signal in self._all_signals if signal.label not in _ANNOTATION_LABELS]

    @cached_property
    def annotation_bytes(self) -> list[slice]:
        """Where each signal of annotations lies in a data record."""
        signals = (signal for signal in self._all_signals if signal.label in _ANNOTATION_LABELS)
        return [slice(signal.start, signal.start + self.record_bytes[signal.number]) for signal in signals]

    @cached_property
    def _all_signals(self) -> list[SignalHeader]:
        count, width = len(self.record_bytes), 3 if self.is_bdf else 2

        def signal(number: int, start: int) -> SignalHeader:
            fields = (
                self.content[_field(field, count, number)] for field in (_LABEL, _UNIT, *_NUMBERS.values())
            )
            label, unit, *ranges, per_record = (field.decode("latin-1").strip() for field in fields)
            low, high, digital_low, digital_high = map(float, ranges)
            return SignalHeader(
                number, label, unit, low, high, digital_low, digital_high, int(per_record), start, width
            )

        return list(map(signal, range(count), accumulate(self.record_bytes, initial=0)))

    def chunks(self) -> list[slice]:
        """All data records, a few megabytes at a time."""
        return slices(self.n_records, rows_at_once(sum(self.record_bytes) // 2))

    def read_records(self, file: IO[bytes], records: slice) -> np.ndarray:
        """The bytes of these data records, a row for each."""
        size = sum(self.record_bytes)
        return read_values(
            file, self.offset + records.start * size, np.uint8, records.stop - records.start, size
        )

    def for_a_copy(self) -> "Header":
        """The header of a new file with the same records. It counts them, as a recorder may not have."""
        content = bytearray(self.content)
        content[_field(_N_BYTES)] = b"%-8d" % len(content)
        content[_field(_N_RECORDS)] = b"%-8d" % self.n_records
        return Header(bytes(content), len(content), self.n_records)

    def with_ranges(self, ranges: dict[int, tuple[float, float]]) -> "Header":
        """The header in which the signals at these places hold the physical values from one to the other."""
        content, count = bytearray(self.content), len(self.record_bytes)
        for place, (low, high) in ranges.items():
            signal = self.signals[place]
            texts = [
                _eight_characters(low, math.floor),
                _eight_characters(high if high > low else low + 1, math.ceil),
            ]
            stated = (signal.digital_min, signal.digital_max)
            if signal.digital_min == signal.digital_max or signal.digital_range != stated:
                texts += [str(-(256**signal.width) // 2), str(256**signal.width // 2 - 1)]
            for field, text in zip(_NUMBERS.values(), texts, strict=False):
                content[_field(field, count, signal.number)] = text.encode().ljust(8)
        return Header(bytes(content), self.offset, self.n_records)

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


def _record_bytes(content: bytes | bytearray) -> list[int]:
    count, width = len(content) // 256 - 1, 3 if content[0] == 255 else 2
    return [width * int(content[_field(_N_SAMPLES, count, place)]) for place in range(count)]


def _eight_characters(value: float, outwards: Callable[[float], int]) -> str:
    """``value``, rounded down or up so that it fits a field of the header."""
    for digits in range(6, -1, -1):
        if len(text := f"{outwards(value * 10**digits) / 10**digits:.{digits}f}") <= 8:
            return text
    exponent = int(math.log10(abs(value))) - 3
    return f"{outwards(value / 10**exponent)}e{exponent}"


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
    record_bytes = _record_bytes(content)
    if min(record_bytes, default=0) <= 0:
        raise Unreadable("Its header names no signal, or one without samples.")
    offset, promised = max(int(content[_field(_N_BYTES)]), len(content)), int(content[_field(_N_RECORDS)])
    held = max(path.stat().st_size - offset, 0) // sum(record_bytes)
    if held < max(promised, 1):  # a recorder that never closed the file promises -1
        raise Unreadable(f"It is truncated: it holds {held} of its {promised} data records.")
    return Header(bytes(content), offset, held)


def _annotation_records(path: Path, header: Header) -> Iterator[tuple[int, bytes]]:
    """The number of a signal of annotations, and its bytes in one data record, for all of both."""
    with path.open("rb") as file:
        for chunk in header.chunks() if header.annotation_bytes else ():
            records = header.read_records(file, chunk)
            for number, part in enumerate(header.annotation_bytes):
                yield from ((number, record.tobytes()) for record in records[:, part])


def _seconds(text: bytes) -> float:
    return float(text.replace(b",", b".") or 0)


def _text(stored: bytes) -> str:
    try:
        return stored.decode()
    except UnicodeDecodeError:  # the specification asks for UTF-8, and many devices predate it
        return stored.decode("latin-1")


def read_annotations(path: Path, header: Header) -> tuple[list[Annotation], np.ndarray]:
    """The annotations, and the times at which the data records start, in seconds from the first sample."""
    annotations, starts = [], []
    for number, record in _annotation_records(path, header):
        for k, (onset, duration, texts) in enumerate(_ANNOTATIONS.findall(record)):
            if number == k == 0 and texts[:1] in (b"", b"\x14"):  # an empty annotation keeps the time
                starts.append(_seconds(onset))
            for text in filter(None, texts.split(b"\x14")):
                annotations.append(Annotation(_seconds(onset), _seconds(duration), _text(text)))
    first = starts[0] if starts else 0.0
    shifted = [mark._replace(onset=round(mark.onset - first, 12)) for mark in annotations]
    return sorted(shifted), np.array(starts) - first
