"""Reading numbers from cells, however a locale spells them."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import numpy as np


def _number(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}([{grouping}\s'\u2019])\d{{3}}(?:\1\d{{3}})*)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
_PLAIN = str.maketrans({"\u2212": "-", "%": None, "$": None, "€": None, "£": None})
_GROUPING = re.compile(r"[\s'\u2019]")
_MISSING = re.compile(r"|[-+]?(?:nan|inf|infinity)|n/?a|null|none|[-?.]|#\S+", re.IGNORECASE)
_COMPLEX = re.compile(r"\(?[-+]?\d[-+\d.eE ]*[ij]\)?")
_DRESSED = re.compile(
    r"[<>≤≥]=? ?-?[\d.,]+|\([\d.,]+\)|[\d.,]+-|[-+]?[\d.,]+ [^\d\s]+|[-+]?\d+[.,]\d+[^\d\s.,]+"
)


def _plain(cell: str) -> str:
    return cell.translate(_PLAIN).strip()


def _marks(cell: str) -> list[str]:
    """The decimal marks with which ``cell`` is a number."""
    text = _plain(cell)
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]


def is_number(cell: str) -> bool:
    return bool(_marks(cell))


def is_complex(cell: str) -> bool:
    return bool(_COMPLEX.fullmatch(cell.strip()))


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell.strip()))


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_number(cell)


def holds_numbers(cells: Sequence[str]) -> bool:
    """Whether half of the filled cells are numbers, counting such near misses as ``(1.5)`` or ``3 mV``."""
    filled = [cell for cell in cells[:: len(cells) // 200 + 1] if not is_missing(cell)]
    filled = filled or list(islice((cell for cell in cells if not is_missing(cell)), 200))
    numbers = sum(
        is_number(cell) or is_complex(cell) or bool(_DRESSED.fullmatch(cell.strip())) for cell in filled
    )
    return 2 * numbers >= len(filled) and any(map(str.strip, cells))


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark that the cells prove. Neither ``12`` nor ``1,234`` proves any."""
    readings = (_marks(cell) for cell in cells if "." in cell or "," in cell)
    votes = Counter(islice((marks[0] for marks in readings if len(marks) == 1), 50))
    return max(votes, key=votes.__getitem__, default=None)


def with_point(cell: str) -> str:
    """A number with a decimal comma as programs spell it. Any other cell stays as it is."""
    return _GROUPING.sub("", cell).replace(".", "").replace(",", ".") if "," in _marks(cell) else cell


def to_numbers(cells: Sequence[str], mark: str) -> np.ndarray:
    """The cells' values with this decimal mark; NaN for a cell that is no number."""
    other, joined = "." if mark == "," else ",", "\x1f".join(cells)
    if other not in joined and "_" not in joined:  # Python would read 1_2 as 12
        with suppress(ValueError):
            return np.array(joined.replace(mark, ".").split("\x1f"), float).reshape(len(cells))

    def value(text: str) -> float:
        if not _NUMBER[mark].fullmatch(text):
            return np.nan
        return float(_GROUPING.sub("", text).replace(other, "").replace(mark, "."))

    return np.array([value(_plain(cell)) for cell in cells])
