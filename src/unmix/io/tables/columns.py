"""From a table's columns to a recording: which are signals, and what is wrong with them."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from ..clocks import rate_of, role_of
from ..recording import Options, Recording, SetAside, numbered, signal_places
from .cells import decimal_mark, holds_numbers, is_number, to_numbers
from .layout import Layout, Row, without_footer

Column = np.ndarray | Sequence[str]
"""Numbers where the format has them, else the cells' text."""


def from_rows(rows: list[Row], layout: Layout, options: Options, format: str) -> Recording:
    """The recording in ``rows``, which start at the top of the sheet."""
    body, footer = without_footer(rows[layout.start :])
    for row in body:
        if len(row.cells) > layout.width and any(map(str.strip, row.cells[layout.width :])):
            raise ValueError(f"Row {row.number} has {len(row.cells)} cells, and the others {layout.width}.")
    columns = list(zip_longest(*(row.cells for row in body), fillvalue=""))[: layout.width]
    numbers = [row.number for row in body]
    return from_columns(columns, layout.names, numbers, options, format, layout.notes + footer)


def from_columns(
    columns: Sequence[Column],
    header: list[str] | None,
    row_numbers: Sequence[int],
    options: Options,
    format: str,
    notes: list[str],
) -> Recording:
    """The recording in ``columns``. Every column is a signal, set aside, or the cause of an error."""
    kept = [j for j, column in enumerate(columns) if (header and header[j]) or not _is_blank(column)]
    columns, header = [columns[j] for j in kept], header and [header[j] for j in kept]
    names = numbered("column", len(columns))
    names = [name or default for name, default in zip(header or names, names, strict=True)]
    overrides = options.overrides(names)
    marks = {
        j: decimal_mark(column)
        for j, column in enumerate(columns)
        if not isinstance(column, np.ndarray) and not overrides.get(j) and holds_numbers(column)
    }
    proven = set(marks.values()) - {None}
    usual = proven.pop() if len(proven) == 1 else None

    values: dict[int, np.ndarray] = {}
    roles: list[str | None] = []
    for j, column in enumerate(columns):
        if overrides.get(j):
            roles.append(overrides[j])
        elif isinstance(column, np.ndarray) or j in marks or j in overrides:
            place = _Place(names[j] if header and header[j] else j, row_numbers)
            values[j] = _numbers(column, options.decimal or marks.get(j) or usual, place)
            roles.append(overrides.get(j, role_of(header[j] if header else None, j, values[j])))
        else:
            roles.append("empty" if _is_blank(column) else "text")

    signals = signal_places(roles)
    data = np.column_stack([values[j] for j in signals])
    if len(data) > 4 and _sums_up(data):
        raise ValueError(f"Row {row_numbers[-1]} holds the sums of the rows above it. Delete that row.")
    rates = [rate_of(names[j], values[j]) for j, role in enumerate(roles) if role == "time"]
    return Recording(
        data,
        [names[j] for j in signals],
        "table",
        format,
        rate=next(filter(None, rates), None),
        named=header is not None,
        aside=[SetAside(names[j], j, role, columns[j]) for j, role in enumerate(roles) if role],
        notes=notes,
    )


class _Place:
    """Words for a cell's place, as a spreadsheet counts it."""

    def __init__(self, column: str | int, row_numbers: Sequence[int]) -> None:
        self.column = repr(column) if isinstance(column, str) else f"{column} (counting from 0)"
        self.row_numbers = row_numbers

    def __call__(self, row: int) -> str:
        return f"Row {self.row_numbers[row]}, column {self.column}"


def _is_blank(column: Column) -> bool:
    return not isinstance(column, np.ndarray) and not any(map(str.strip, column))


def _sums_up(data: np.ndarray) -> bool:
    """Whether the last row is a total that nobody labelled."""
    above = data[:-1]
    return bool(
        np.allclose(above.sum(axis=0), data[-1], 1e-4, 0) and (abs(data[-1]) > abs(above).max(0)).any()
    )


def _numbers(column: Column, mark: str | None, place: _Place) -> np.ndarray:
    if isinstance(column, np.ndarray):
        values = column
    else:
        unsure = (row for row, cell in enumerate(column) if "," in cell and is_number(cell))
        if mark is None and (row := next(unsure, None)) is not None:
            raise ValueError(
                f"{place(row)} holds {column[row]!r}, whose comma may mark decimals or thousands. "
                "Say which is the decimal mark, with decimal=',' or decimal='.'."
            )
        values = to_numbers(column, mark or ".")
    bad = np.flatnonzero(~np.isfinite(values))
    if bad.size:
        cell = str(column[bad[0]]).strip()
        fault = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
        if cell.lower().lstrip("+-") in ("nan", "inf", "infinity"):
            fault = "holds NaN, a missing value" if "a" in cell.lower() else "holds infinity"
        others = f" ({bad.size - 1:,} more in this column)" if bad.size > 1 else ""
        raise ValueError(f"{place(bad[0])} {fault}{others}. Repair it, or leave the column out with ignore=.")
    return values
