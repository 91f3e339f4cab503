"""From a table's columns to a recording: which are signals, and what is wrong with them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from ..._utils.wording import argument
from .._channel_names import role_beside_eeg, types_of_columns
from .._clocks import role_of
from .._rates import Timing, timing_of
from .._recording import Annotation, Options, Recording, Unreadable, numbered, sort_out
from . import devices
from .cells import (
    Column,
    Texts,
    column_mark,
    first_unsure_point,
    holds_numbers,
    is_number,
    signs_around,
    to_numbers,
)
from .layout import HEAD_ROWS, Layout, Row, find_layout, skipped_note, split_footer, transposed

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
    between: Sequence[tuple[int, Row]] = ()  # rows that are no samples, each after so many samples
    open_ended: bool = False  # whether a row ends before its last cell, if that is empty


def from_rows(rows: list[Row], options: Options, format: str, separator: str = ",") -> Recording:
    """The recording in ``rows``, which start at the top of the sheet."""
    rows = transposed(rows) if options.transpose else rows
    layout = devices.with_device_names(find_layout(rows[:HEAD_ROWS]))
    body, footer = split_footer(rows[len(layout.above) :])
    body, blocks = devices.split_blocks(body, layout)
    body, layout = devices.with_comments_apart(body, layout._replace(separator=separator))
    for row in body:
        if len(row.cells) > layout.width and any(map(str.strip, row.cells[layout.width :])):
            raise Unreadable(f"Row {row.number} has {len(row.cells)} cells, and the others {layout.width}.")
    columns = list(zip_longest(*(row.cells for row in body), fillvalue=""))[: layout.width]
    columns += [("",) * len(body)] * (layout.width - len(columns))
    layout = layout._replace(below=footer)
    return from_columns(columns, layout, [row.number for row in body], options, format, blocks)


def from_frame(frame: Any) -> Recording:
    """The recording in a pandas frame, whose rows count from 0."""
    columns: list[Column] = []
    for _, column in frame.items():
        values = column.to_numpy()
        exact = values.dtype.kind in "iuf" and not (column.dtype.kind in "iu" and column.hasnans)
        columns.append(values if exact else column.astype("string").fillna("").tolist())
    return from_columns(columns, Layout.of(frame.columns), range(len(frame)), Options(), "data frame")


def from_columns(
    columns: Sequence[Column],
    layout: Layout,
    row_numbers: RowNumbers,
    options: Options,
    format: str,
    blocks: Sequence[tuple[int, Row]] = (),
) -> Recording:
    """The recording in ``columns``. Every column is a signal, set aside, or the cause of an error."""
    given = layout.names or [""] * len(columns)
    events: devices.Between = []
    if not options.transpose and not blocks and (rows := devices.event_rows(columns, given)).size:
        columns, row_numbers, events = _without_rows(columns, row_numbers, rows)
    blank = [j for j, column in enumerate(columns) if not given[j] and _is_blank(column)]
    kept = sorted(set(range(len(columns))) - set(blank))
    columns, header = [columns[j] for j in kept], [given[j] if layout.names else None for j in kept]
    names = [name or default for name, default in zip(header, numbered("column", len(kept)), strict=True)]
    ruled = options.roles(names, [""] * len(names))  # "" where the user has not ruled
    marks = {
        j: options.decimal or column_mark(column)
        for j, column in enumerate(columns)
        if not isinstance(column, np.ndarray) and holds_numbers(column)
    }
    ignored = {marks.pop(j, None) for j, role in enumerate(ruled) if role == "ignored"}
    proven = set(marks.values()) - {None} or ignored - {None}
    usual = options.decimal or (proven.pop() if len(proven) == 1 else None)

    values: dict[int, np.ndarray] = {}
    found: list[str | None] = [None] * len(columns)
    numeric = [j for j, column in enumerate(columns) if isinstance(column, np.ndarray) or j in marks]
    types = types_of_columns([names[j] for j in numeric]) if layout.names else None
    no_eeg = dict(zip(numeric, map(role_beside_eeg, types), strict=True)) if types else {}
    edges = {*numeric[:1], *numeric[-1:]}
    for j, column in enumerate(columns):
        if not (isinstance(column, np.ndarray) or j in marks or ruled[j] is None):
            found[j] = "empty" if _is_blank(column) else "text"
            continue
        place = _Place(header[j] or j, row_numbers, options.transpose)
        left_out = ruled[j] or (ruled[j] is not None and no_eeg.get(j))
        with suppress(*[ValueError] if left_out else []):  # what is left out may be faulty, or the clock
            values[j] = _numbers(column, marks.get(j) or usual, layout.separator, place)
            found[j] = role_of(header[j], j in edges, values[j])
        found[j] = "trigger" if no_eeg.get(j) == "trigger" else found[j] or no_eeg.get(j)

    signals, aside = sort_out(names, options.roles(names, found), columns.__getitem__)
    data = np.array([values[j] for j in signals], float).T
    if len(data) > 4 and _sums_up(data):
        raise Unreadable(f"Row {row_numbers[-1]} holds the sums of the rows above it. Delete that row.")
    clocks = chain(
        (timing_of(header[j], values[j]) for _, j, role, _ in aside if role == "time"),
        (_timing_of_text(column.values) for column in aside if column.role == "text"),
    )
    clock = next(filter(None, clocks), None)
    rate, notes = _rate(devices.stated_rate(layout.above, names), clock)
    joints = sorted({*(clock.pauses if clock else ()), *(at for at, _ in blocks)})
    marked = [(at, "boundary") for at in joints] + [(at, row.filled[-1]) for at, row in events]
    if events:
        notes.append(
            f"Rows that hold an event and no sample: {len(events):,}, from row {events[0][1].number}."
        )
    if joints:
        notes.append(
            f"Pauses in the recording: {len(joints):,}, the first before row {row_numbers[joints[0]]}."
        )
    remarks = [row for row in layout.below if len(row.filled) == 1]  # a total would not outlast a change
    signs = [signs_around(str(next(iter(columns[j][:1]), ""))) for j in signals]
    return Recording(
        data,
        [names[j] for j in signals],
        "table",
        format,
        rate=rate,
        named=layout.names is not None,
        aside=aside,
        notes=[
            *skipped_note(layout.titles, "above the data"),
            *layout.notes,
            *skipped_note(layout.below, "below the data"),
            *notes,
        ],
        annotations=[Annotation(at / (rate or 1), 0.0, text) for at, text in sorted(marked)],
        origin=Dialect(
            decimal=usual or ".",
            above=layout.above,
            below=remarks,
            blank_columns=blank,
            signs=signs,
            between=[*blocks, *events],
            open_ended=layout.open_ended,
        ),
    )


def _without_rows(
    columns: Sequence[Column], row_numbers: RowNumbers, rows: np.ndarray
) -> tuple[list[Column], RowNumbers, devices.Between]:
    """The columns and the row numbers without these rows, and the rows themselves."""

    def cell(column: Column, row: int) -> str:
        return str(column[row]).replace("nan", "") if isinstance(column, np.ndarray) else column[row]

    taken = [
        (row - count, Row(int(row_numbers[row]), [cell(column, row) for column in columns]))
        for count, row in enumerate(rows.tolist())
    ]
    kept = np.delete(np.arange(len(row_numbers)), rows)
    rest: list[Column] = [
        column[kept] if isinstance(column, np.ndarray) else Texts(Texts.of(column).cells.take(kept))
        for column in columns
    ]
    return rest, np.asarray(row_numbers)[kept], taken


def _timing_of_text(cells: Sequence[str]) -> Timing | None:
    seconds = devices.seconds_in(cells)
    return None if seconds is None else timing_of(None, seconds)


def _rate(stated: float | None, clock: Timing | None) -> tuple[float | None, list[str]]:
    """The rate that the titles or the times give; none, and a note, if they contradict each other."""
    if stated and clock and abs(clock.rate / stated - 1) > 0.2:  # lost packets explain less than that
        advice = f"Say which holds, with {argument('rate=')}."
        return None, [f"The titles give a rate of {stated:g} Hz, and the times {clock.rate:g} Hz. {advice}"]
    return stated or (clock.rate if clock else None), []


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


def _numbers(column: Column, mark: str | None, separator: str, place: _Place) -> np.ndarray:
    if isinstance(column, np.ndarray):
        values = column
    else:
        unsure = (row for row, cell in enumerate(column) if "," in cell and is_number(cell))
        row = None if mark else next(unsure, first_unsure_point(column, separator))
        if row is not None:
            sign = "comma" if "," in column[row] else "point"
            raise Unreadable(
                f"{place(row)} holds {column[row]!r}, whose {sign} may mark decimals or thousands. "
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
