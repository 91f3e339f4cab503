"""Columns of text, kept in Arrow, and the numbers in them, however a locale spells those."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._utils.threads import parallel_map

_BATCH = 1024


class Texts(Sequence[str]):
    """A column's cells. Making Python strings of all would take as long as reading the whole table."""

    def __init__(self, cells: pa.ChunkedArray) -> None:
        self.cells = cells

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Texts":
        return cells if isinstance(cells, Texts) else cls(pa.chunked_array([cells], pa.string()))

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _BATCH):
            yield from self.cells.slice(start, _BATCH).to_pylist()

    def __getitem__(self, rows: Any) -> Any:
        return Texts(self.cells[rows]) if isinstance(rows, slice) else self.cells[rows].as_py()

    def __repr__(self) -> str:
        return f"<{len(self):,} cells: {', '.join(map(repr, self[:3]))}, ...>"

    def contain(self, pattern: str) -> bool:
        """Whether the regular expression is found in any cell."""
        return bool(pc.any(pc.match_substring_regex(self.cells, pattern)).as_py())


Column = np.ndarray | Sequence[str]
"""Numbers where the format has them, else the cells' text."""


def as_numpy(chunks: Sequence[pa.Array]) -> np.ndarray:
    """The numbers of all chunks. Arrow's ``to_numpy`` would import pandas."""
    return np.concatenate([np.from_dlpack(chunk) for chunk in chunks])


_GROUPING = " \xa0\u2009\u202f'\u2019"
_OTHER = {".": ",", ",": "."}


def _number(mark: str) -> re.Pattern[str]:
    """A pattern that Arrow can run too, which rules out a reference to an earlier group."""
    groups = "|".join(rf"(?:[{sign}]\d{{3}})+" for sign in _OTHER[mark] + _GROUPING)
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{groups}))"
    return re.compile(rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?")


_NUMBER = {mark: _number(mark) for mark in ".,"}
_PLAIN_LINES = {
    mark: re.compile(rf"(?:[-+]?(?:\d++(?:[{mark}]\d*+)?|[{mark}]\d++)(?:[eE][-+]?\d++)? *+\n)++")
    for mark in ".,"
}
_SIGNS = "%$€£"
_WITHOUT_SIGNS = str.maketrans("\u2212", "-", _SIGNS)
_SIGNED = re.compile(rf"[-+\u2212]?([{_SIGNS}]?).*?(\s?[{_SIGNS}]|)")
_WITH_POINT = {mark: str.maketrans(mark, ".", _OTHER[mark] + _GROUPING) for mark in ".,"}
_MISSING = re.compile(r"|[-+]?(?:nan|inf|infinity)|n/?a|null|none|[-?.]|#\S+", re.IGNORECASE)
_COMPLEX = re.compile(r"\(?[-+]?\d[-+\d.eE ]*[ij]\)?")
_PROVING_NOTHING = r"^ *[-+]?(\d+|[1-9]\d{0,2}[.,]\d{3}) *$"
_DRESSED = re.compile(
    r"[<>≤≥]=? ?-?[\d.,]+|\([\d.,]+\)|[\d.,]+-|[-+]?[\d.,]+ [^\d\s]+|[-+]?\d+[.,]\d+[^\d\s.,]+"
)


def _marks(cell: str) -> list[str]:
    """The decimal marks with which ``cell`` is a number."""
    text = cell.translate(_WITHOUT_SIGNS).strip()
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]


def is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or _marks(cell))


def are_plain(cells: Iterable[str], mark: str) -> bool:
    """Whether all cells are numbers as programs write them, with this decimal mark."""
    return bool(_PLAIN_LINES[mark].fullmatch("\n".join(cells) + "\n"))


def is_complex(cell: str) -> bool:
    return bool(_COMPLEX.fullmatch(cell.strip()))


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell.strip()))


def is_word(cell: str) -> bool:
    return not is_number(cell) and not is_missing(cell)


def holds_numbers(cells: Sequence[str]) -> bool:
    """Whether half of the filled cells are numbers, counting such near misses as ``(1.5)`` or ``3 mV``."""
    sample = list(cells[:: len(cells) // 200 + 1])
    if are_plain(sample, "."):
        return True
    filled = [cell for cell in sample if not is_missing(cell)]
    filled = filled or list(islice((cell for cell in cells if not is_missing(cell)), 200))
    numbers = sum(
        is_number(cell) or is_complex(cell) or bool(_DRESSED.fullmatch(cell.strip())) for cell in filled
    )
    return 2 * numbers >= len(filled) and any(map(str.strip, cells))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that the cells prove. Neither ``12`` nor ``1,234`` proves any."""
    readings = (_marks(cell) for cell in cells if "." in cell or "," in cell)
    votes = Counter(islice((marks[0] for marks in readings if len(marks) == 1), 11))
    return max(votes, key=votes.__getitem__, default=None)


def column_mark(cells: Sequence[str]) -> str | None:
    """``decimal_mark`` of a whole column. Arrow passes over the many cells that may prove nothing."""
    if len(cells) <= _BATCH:
        return decimal_mark(cells)
    if mark := decimal_mark(cells[:_BATCH]):
        return mark
    text = Texts.of(cells).cells
    return decimal_mark(Texts(text.filter(pc.invert(pc.match_substring_regex(text, _PROVING_NOTHING)))))


def first_unsure_point(cells: Sequence[str], separator: str) -> int | None:
    """The row of a number such as ``1.204`` that may be 1204, in a table that proves no decimal mark.

    That is so between semicolons, as German spreadsheets write them, and beside numbers without a point.
    Between commas a point marks decimals.
    """
    texts = Texts.of(cells)
    if separator == "," or not (separator == ";" or texts.contain(r"^[^.]*\d[^.]*$")):
        return None
    row = pc.index(pc.match_substring_regex(texts.cells, r"\d\.\d{3}"), True).as_py()
    return row if row >= 0 and is_number(cells[row]) else None


def signs_around(cell: str) -> tuple[str, str]:
    """The percent or currency signs before and after a number."""
    match = _SIGNED.fullmatch(cell.strip())
    return (match[1], match[2]) if match else ("", "")


def with_point(cell: str) -> str:
    """A number with a decimal comma as programs spell it. Any other cell stays as it is."""
    return cell.translate(_WITH_POINT[","]) if "," in _marks(cell) else cell


def to_numbers(cells: Sequence[str], mark: str) -> np.ndarray:
    """The cells' values with this decimal mark. That of a cell which is no number is not finite."""
    text = Texts.of(cells).cells
    if mark == "." and are_plain(cells[:20], mark):
        with suppress(pa.ArrowInvalid):
            return as_numpy(text.cast(pa.float64()).chunks)
    return as_numpy(parallel_map(partial(_values, mark=mark), text.chunks))


def _values(text: pa.Array, mark: str) -> pa.Array:
    text = pc.utf8_trim_whitespace(_translated(text, _WITHOUT_SIGNS))
    valid = pc.match_substring_regex(text, f"^{_NUMBER[mark].pattern}$")
    return _translated(pc.if_else(valid, text, "nan"), _WITH_POINT[mark]).cast(pa.float64())


def _translated(text: pa.Array, table: dict[int, int | None]) -> pa.Array:
    """``str.translate`` on each cell. Deletions come first, or they would take what was just put in."""
    content = bytes(text.buffers()[-1] or b"")
    for old, new in sorted(table.items(), key=lambda change: change[1] is not None):
        if old != new and chr(old).encode() in content:
            text = pc.replace_substring(text, chr(old), chr(new) if new else "")
    return text
