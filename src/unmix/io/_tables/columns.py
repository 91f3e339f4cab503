"""From a table's columns to a recording: which are signals, and what is wrong with them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ..._utils.wording import argument
from .._clocks import rate_of, role_of
from .._recording import Options, Recording, Unreadable, numbered, sort_out
from .cells import decimal_mark, holds_numbers, is_number, signs_around, to_numbers
from .layout import HEAD_ROWS, Layout, Row, find_layout, skipped_note, split_footer, transposed

Column = np.ndarray | Sequence[str]
"""Numbers where the format has them, else the cells' text."""

RowNumbers = np.ndarray | Sequence[int]


class Dialect(NamedTuple):
    """How a table is spelled. ``above`` has its titles, header and units, and ``below`` its remarks."""

    separator: str = ","
    decimal: str = "."
    above: Sequence[Row] = ()
    below: Sequence[Row] = ()
    blank_columns: Sequence[int] = ()
    encoding: str = "utf-8"
    newline: str = "\n"
    signs: Sequence[tuple[str, str]] = ()  # per signal: what stands before and after its numbers


def from_rows(rows: list[Row], options: Options, format: str) -> Recording:
    """The recording in ``rows``, which start at the top of the sheet."""
    rows = transposed(rows) if options.transpose else rows
    layout = find_layout(rows[:HEAD_ROWS])
    body, footer = split_footer(rows[len(layout.above) :])
    for row in body:
        if len(row.cells) > layout.width and any(map(str.strip, row.cells[layout.width :])):
            raise Unreadable(f"Row {row.number} has {len(row.cells)} cells, and the others {layout.width}.")
    columns = list(zip_longest(*(row.cells for row in body), fillvalue=""))[: layout.width]
    return from_columns(columns, layout._replace(below=footer), [row.number for row in body], options, format)


def from_frame(frame: Any) -> Recording:
    """The recording in a pandas frame, whose rows count from 0."""
    columns: list[Column] = []
    for _, column in frame.items():
        values = column.to_numpy()
        exact = values.dtype.kind in "iuf" and not (column.dtype.kind in "iu" and column.hasnans)
        columns.append(values if exact else column.astype("string").fillna("").tolist())
    return from_columns(columns, Layout.of(frame.columns), range(len(frame)), Options(), "data frame")


def from_columns(
    columns: Sequence[Column], layout: Layout, row_numbers: RowNumbers, options: Options, format: str
) -> Recording:
    """The recording in ``columns``. Every column is a signal, set aside, or the cause of an error."""
    given = layout.names or [""] * len(columns)
    blank = [j for j, column in enumerate(columns) if not given[j] and _is_blank(column)]
    kept = sorted(set(range(len(columns))) - set(blank))
    columns, header = [columns[j] for j in kept], [given[j] if layout.names else None for j in kept]
    names = [name or default for name, default in zip(header, numbered("column", len(kept)), strict=True)]
    ruled = options.roles(names, [""] * len(names))  # "" where the user has not ruled
    marks = {
        j: options.decimal or decimal_mark(column)
        for j, column in enumerate(columns)
        if not isinstance(column, np.ndarray) and holds_numbers(column)
    }
    ignored = {marks.pop(j, None) for j, role in enumerate(ruled) if role == "ignored"}
    proven = set(marks.values()) - {None} or ignored - {None}
    usual = options.decimal or (proven.pop() if len(proven) == 1 else None)

    values: dict[int, np.ndarray] = {}
    found: list[str | None] = [None] * len(columns)
    for j, column in enumerate(columns):
        if not (isinstance(column, np.ndarray) or j in marks or ruled[j] is None):
            found[j] = "empty" if _is_blank(column) else "text"
            continue
        place = _Place(header[j] or j, row_numbers, options.transpose)
        with suppress(*[ValueError] if ruled[j] else []):  # what is left out may be faulty, or the clock
            values[j] = _numbers(column, marks.get(j) or usual, place)
            found[j] = role_of(header[j], j, values[j])

    signals, aside = sort_out(names, options.roles(names, found), columns.__getitem__)
    data = np.array([values[j] for j in signals], float).T
    if len(data) > 4 and _sums_up(data):
        raise Unreadable(f"Row {row_numbers[-1]} holds the sums of the rows above it. Delete that row.")
    rates = [rate_of(header[j], values[j]) for _, j, role, _ in aside if role == "time"]
    remarks = [row for row in layout.below if len(row.filled) == 1]  # a total would not outlast a change
    signs = [signs_around(str(next(iter(columns[j][:1]), ""))) for j in signals]
    return Recording(
        data,
        [names[j] for j in signals],
        "table",
        format,
        rate=next(filter(None, rates), None),
        named=layout.names is not None,
        aside=aside,
        notes=layout.notes + skipped_note(layout.below, "below the data"),
        origin=Dialect(
            decimal=usual or ".", above=layout.above, below=remarks, blank_columns=blank, signs=signs
        ),
    )


class _Place(NamedTuple):
    """Words for the place of a column's cell, as a spreadsheet counts it."""

    column: str | int
    row_numbers: RowNumbers
    transposed: bool

    def __call__(self, row: int) -> str:
        column = repr(self.column) if isinstance(self.column, str) else f"{self.column} (counting from 0)"
        across, down = ("Column", "row") if self.transposed else ("Row", "column")
        return f"{across} {self.row_numbers[row]}, {down} {column}"


def _is_blank(column: Column) -> bool:
    return not isinstance(column, np.ndarray) and not any(map(str.strip, column))


def _sums_up(data: np.ndarray) -> bool:
    """Whether the last row is a total that nobody labelled."""
    above, last = data[:-1], data[-1]
    sums = all(
        abs(column.sum() - total) <= 1e-4 * abs(total) for column, total in zip(above.T, last, strict=True)
    )
    return sums and bool((abs(last) > abs(above).max(axis=0)).any())


def _numbers(column: Column, mark: str | None, place: _Place) -> np.ndarray:
    if isinstance(column, np.ndarray):
        values = column
    else:
        unsure = (row for row, cell in enumerate(column) if "," in cell and is_number(cell))
        if mark is None and (row := next(unsure, None)) is not None:
            raise Unreadable(
                f"{place(row)} holds {column[row]!r}, whose comma may mark decimals or thousands. "
                f"Say which is the decimal mark, with {argument('decimal', ',')} or "
                f"{argument('decimal', '.')}."
            )
        values = to_numbers(column, mark or ".")
    if not np.isfinite(values).all():
        bad = np.flatnonzero(~np.isfinite(values))
        cell = str(column[bad[0]]).strip()
        fault = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
        if cell.lower().lstrip("+-") in ("nan", "inf", "infinity"):
            fault = "holds NaN, a missing value" if "a" in cell.lower() else "holds infinity"
        others = f" ({bad.size - 1:,} more in this column)" if bad.size > 1 else ""
        raise Unreadable(
            f"{place(bad[0])} {fault}{others}. Repair it, or leave the column out with {argument('ignore=')}."
        )
    return values
