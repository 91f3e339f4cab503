"""Finding the header and the data among a sheet's titles, units and totals."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from .._recording import Unreadable
from .cells import are_plain, decimal_mark, is_complex, is_missing, is_number, is_word, to_numbers

HEAD_ROWS = 400
"""The layout is judged from this many rows."""

_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(?:std?\.? ?(?:dev\w*)?|sd|sem|var\w*|min\w*|max\w*|median|count|n):?", re.IGNORECASE
)


class Row(NamedTuple):
    """A row that is not empty, with its number in the file, from 1, and whether "# " stood before it."""

    number: int
    cells: Sequence[str]
    commented: bool = False

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


class Layout(NamedTuple):
    """The column names if there are any, the rows above the data, the cells in a row, and the rows below.

    ``titles`` are the rows above that are no header. In a table that is ``open_ended``, a row whose last
    cell is empty ends before it.
    """

    names: list[str] | None
    above: Sequence[Row]
    width: int
    notes: list[str]
    below: Sequence[Row] = ()
    titles: Sequence[Row] = ()
    open_ended: bool = False
    separator: str = ","

    @classmethod
    def of(cls, labels: Iterable[object]) -> "Layout":
        """The layout of a table that has just these names above its data."""
        names = list(map(str, labels))
        return cls(names, [Row(0, names)], len(names), [])


def _numbers_as_names(row: Row, below: Sequence[Row], numeric: list[int]) -> bool:
    """Whether ``row`` numbers the columns, as pandas does, or gives each a wavelength or the like."""
    columns = [column for column in numeric if is_number(row.cell(column))]
    if len(columns) < 2 or columns != numeric[len(numeric) - len(columns) :] or len(below) < 4:
        return False
    own = [row.cell(column) for column in columns]
    if not (np.diff(to_numbers(own, decimal_mark(own) or ".")) > 0).all():
        return False
    cells = [other.cell(column) for other in (row, *below) for column in columns]
    values = to_numbers(cells, decimal_mark(cells) or ".").reshape(-1, len(columns))
    names, data = values[0], np.where(np.isfinite(values[1:]), values[1:], 0)
    if (names[0] in (0, 1) or len(columns) >= 3) and (np.diff(names) == 1).all():
        by_chance = len(columns) < 3 or np.log10(np.ptp(data, axis=0) + 1).sum() < 4
        unlike_data = not row.cell(0) or not by_chance or bool((data % 1).any(axis=0).all())
        if unlike_data and all(map(str.isdecimal, own)):
            return True
    far = abs(names - data.mean(axis=0)) > 2 * np.ptp(data, axis=0)
    return len(columns) >= 3 and bool(far.all())


def _holds_units(row: Row) -> bool:
    """Whether ``row`` has only words and the dashes that stand for no unit. A row of gaps has more."""
    return all(cell in ("-", "%") or (is_word(cell) and not cell[0].isdigit()) for cell in row.filled)


def _used_width(body: Sequence[Row]) -> int:
    """The number of columns, not counting the empty ones that trailing separators make."""
    return max(max(j for j, cell in enumerate(row.cells) if cell.strip()) for row in body) + 1


def _names(rows: Sequence[Row], body: Sequence[Row], width: int) -> tuple[list[str] | None, list[Row]]:
    """The names among rows of groups, names and units, and the row that they came from."""
    header = max(rows, key=lambda row: len(set(row.filled) - {"-"}))
    names, needed = [cell.strip() for cell in header.cells], min(_used_width(body), width)
    row_names = {row.cell(0) for row in body if row.cell(0).isdecimal() or is_word(row.cell(0))}
    if len(names) == needed - 1 and len(row_names) == len(body):  # R gives its row names no heading
        names.insert(0, "")
    if len(names) < needed or any(names[width:]):
        return None, []
    return (names + [""] * width)[:width], [header]


def _refuse_split_numbers(above: Row, body: Sequence[Row]) -> None:
    """Decimal commas between separating commas read as twice as many columns of whole numbers."""
    if 2 * len(above.cells) == _used_width(body) and all(
        all(map(str.isdecimal, row.cells[1::2])) and "." not in "".join(row.cells) for row in body
    ):
        raise Unreadable(
            f"Row {above.number} has half as many cells as the rows below it. If their commas are decimal "
            "marks, save the table with semicolons or with decimal points. If it is a title, delete it."
        )


def find_layout(head: Sequence[Row]) -> Layout:
    """Where the data starts. A row is data unless it is plainly something else, so no fault is skipped."""
    body = head[len(head) // 2 :][-40:]
    width = Counter(len(row.cells) for row in body).most_common(1)[0][0] if body else 0
    columns = enumerate(islice(zip_longest(*(row.cells for row in body), fillvalue=""), width))
    numeric = [
        column
        for column, cells in columns
        if are_plain(cells, ".") or sum(map(is_number, cells)) > sum(map(is_word, cells))
    ]
    if not numeric:
        hint = " Save complex numbers as .npy." * any(is_complex(cell) for row in body for cell in row.cells)
        raise Unreadable(f"It holds no column of real numbers.{hint}")

    def is_heading(row: Row) -> bool:
        cells = [row.cell(column) for column in numeric]
        words = sum(map(is_word, cells))
        return 2 * words > len(cells) or (words > 1 and not any(map(is_number, cells)))

    def is_title(row: Row) -> bool:
        out_of_place = len(row.cells) < width or any(is_word(row.cell(column)) for column in numeric[:1])
        alone = len(row.filled) == 1 and not row.filled[0][0].isdigit()
        return is_word(row.filled[0]) and (alone or (out_of_place and 2 * len(row.filled) <= width + 1))

    complete = (i for i, row in enumerate(head) if all(is_number(row.cell(column)) for column in numeric))
    headings = [i for i, row in enumerate(head[: next(complete, len(head) // 2)]) if is_heading(row)]
    names, used, notes = None, list[Row](), []
    if headings:
        headings += [i for i in [headings[-1] + 1] if i < len(head) and _holds_units(head[i])]
        start, block = headings[-1] + 1, [i for i in headings if len(head[i].cells) >= width - 1][-3:]
        names, used = _names([head[i] for i in block or headings[-1:]], body, width)
    else:
        start = next((i for i, row in enumerate(head) if not is_title(row)), 0)
        if _numbers_as_names(head[start], head[start + 1 :], numeric):
            names, used = _names(head[start : start + 1], body, width)
            notes.append(f"Took the numbers in row {head[start].number} for the names of the columns.")
            start += 1
    start = next((i for i in range(start, len(head)) if not head[i].commented), start)
    if start:
        _refuse_split_numbers(head[start - 1], head[start:] or body)
    skipped = [row for row in head[:start] if row not in used]
    return Layout(names, head[:start], width, notes, titles=skipped)


def transposed(rows: Iterable[Row]) -> list[Row]:
    """The columns of a sheet as its rows."""
    columns = enumerate(zip_longest(*(row.cells for row in rows), fillvalue=""), 1)
    return [Row(number, cells) for number, cells in columns if any(map(str.strip, cells))]


def split_footer(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The rows of data, and the totals and remarks below them."""
    end = len(rows)
    while end > 1 and (_is_footer(rows[end - 1], rows[0]) or _STATISTIC.fullmatch(rows[end - 1].filled[0])):
        end -= 1
    while end < len(rows) and not _is_footer(rows[end], rows[0]):  # above the total, Max may be a person
        end += 1
    return rows[:end], rows[end:]


def _is_footer(row: Row, typical: Row) -> bool:
    first = row.filled[0]
    if _TOTAL.fullmatch(first):
        return not _TOTAL.fullmatch(typical.filled[0])
    remark = len(row.filled) == 1 and not is_missing(first) and (first[0].isalpha() or first[0] in "`*")
    return remark and (len(row.cells) == 1 or not typical.filled[0][0].isalpha())


def skipped_note(rows: Sequence[Row], where: str) -> list[str]:
    """A sentence on these rows, if there are any."""
    if not rows:
        return []
    which = f"row {rows[0].number}" if len(rows) == 1 else f"{len(rows)} rows from row {rows[0].number}"
    return [f"Skipped {which}, {where}: {' '.join(rows[0].filled)[:50]!r}."]
