"""Text tables whose data is one regular block, which Arrow's parser reads on all cores."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..recording import Options, Recording
from .cells import are_plain, decimal_mark, holds_numbers
from .columns import Column, from_columns
from .layout import HEAD_ROWS, Row, find_layout, split_footer
from .lines import lines_of, split_rows

_TOP_LINES = 16
_LAST_LINES = 16


def read_regular(content: bytes, head: list[str], separator: str, options: Options) -> Recording | None:
    """What ``from_rows`` makes of ``content``, whose first lines are ``head``. None at any irregularity."""
    if options.transpose:
        if b'"' in content:
            return None
        rows = [row.cells for row in split_rows(list(lines_of(content)), separator)]
        separator = separator.replace(" ", "\t")
        content = "\n".join(map(separator.join, zip_longest(*rows, fillvalue=""))).encode()
        head = list(islice(lines_of(content), HEAD_ROWS))
    # Unless the titles are long, the top lines and a few of the others show the layout.
    for top, others in ((head[:_TOP_LINES], head[_TOP_LINES::32]), (head, [])):
        with suppress(ValueError):
            return _read(content, top, others, separator, options)
    return None


def _read(content: bytes, top: list[str], others: list[str], separator: str, options: Options) -> Recording:
    rows = list(split_rows(top + others, separator))
    layout = find_layout(rows)
    sample = rows[len(layout.above) :]
    if not sample or sample[0].number > len(top):
        raise ValueError("The data starts further down.")
    start = len("".join(top[: sample[0].number - 1]).encode())
    end, footer = _end_of_data(content, start, sample[0], separator)
    layout = layout._replace(below=footer)
    body = pa.py_buffer(content)[start:end]
    if separator == " " and b'"' not in content:
        body = _squeezed(body)

    cells = list(zip_longest(*(row.cells for row in sample), fillvalue=""))[: layout.width]
    proven = options.decimal or decimal_mark(
        cell for column in filter(holds_numbers, cells) for cell in column
    )
    mark = proven or "."

    def parse(numeric: Mapping[int, bool]) -> list[Column]:
        return _parse(body, separator, mark, layout.width, numeric)

    columns = parse({j: are_plain(column, mark) for j, column in enumerate(cells)})
    if b'"' in content or b"#" in content:
        _require_no_hidden_rows(columns)
    recording = from_columns(
        columns, layout, range(len(columns[0])), replace(options, decimal=proven), "text"
    )
    if recording.origin.decimal != mark:
        raise ValueError("The decimal mark shows only further down.")

    # What is set aside gets copied, so it keeps its spelling: 007, or every digit of a time in nanoseconds.
    parsed = [column for column in recording.aside if isinstance(column.values, np.ndarray)]
    if not parsed:
        return recording
    places = np.delete(np.arange(len(columns)), recording.origin.blank_columns).tolist()
    texts = parse({places[column.place]: False for column in parsed})
    spelled = {column.place: column._replace(values=text) for column, text in zip(parsed, texts, strict=True)}
    return replace(recording, aside=[spelled.get(column.place, column) for column in recording.aside])


def _end_of_data(content: bytes, start: int, first: Row, separator: str) -> tuple[int, list[Row]]:
    """Where the data ends, and the totals and remarks below it."""
    reach = _LAST_LINES * len(separator.join(first.cells)) + 200
    tail = content[max(start, len(content) - reach) :].splitlines(keepends=True)[1:][-_LAST_LINES:]
    lines, offset = [line.decode() for line in tail], len(content) - sum(map(len, tail))
    rows, footer = split_footer([Row(0, first.cells), *split_rows(lines, separator)])
    if footer:  # its note is worth counting all the lines for
        above = content.count(b"\n", 0, offset) or content.count(b"\r", 0, offset)
        footer = [row._replace(number=above + row.number) for row in footer]
    return offset + sum(map(len, tail[: rows[-1].number])), footer


def _squeezed(body: pa.Buffer) -> pa.Buffer:
    """Aligned columns with single spaces between them, and none around."""
    codes = np.frombuffer(body, np.uint8)
    for side in (-1, 1):
        needless = (codes == ord(" ")) & np.roll(codes <= ord(" "), side)
        needless[0] |= codes[0] == ord(" ")
        codes = codes[~needless] if needless.any() else codes
    return pa.py_buffer(codes)


def _parse(
    body: pa.Buffer, separator: str, mark: str, width: int, numeric: Mapping[int, bool]
) -> list[Column]:
    """The columns at the places in ``numeric``: as numbers where it says so, else as text."""
    types = {str(j): pa.float64() if is_numeric else pa.string() for j, is_numeric in numeric.items()}
    table = pa.csv.read_csv(
        pa.BufferReader(body),
        pa.csv.ReadOptions(column_names=list(map(str, range(width))), block_size=max(2**20, 2**12 * width)),
        pa.csv.ParseOptions(delimiter=separator),
        pa.csv.ConvertOptions(
            column_types=types, include_columns=list(types), null_values=[], decimal_point=mark
        ),
    )
    return [
        _numbers(column) if is_numeric else _Texts(column)
        for column, is_numeric in zip(table.columns, numeric.values(), strict=True)
    ]


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks])  # to_numpy imports pandas


class _Texts(Sequence[str]):
    """A column's cells. Making Python strings of all would take as long as reading the whole table."""

    def __init__(self, cells: pa.ChunkedArray) -> None:
        self.cells = cells

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[str]:
        return (cell.lstrip(" ") for chunk in self.cells.chunks for cell in chunk.to_pylist())

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, slice):
            return self.cells[rows].as_py().lstrip(" ")
        return [self[row] for row in range(len(self))[rows]] if rows.step else list(_Texts(self.cells[rows]))


def _require_no_hidden_rows(columns: list[Column]) -> None:
    """Arrow lets an open quotation mark take in the rows below, and knows no comments."""
    for column in columns:
        text = "" if isinstance(column, np.ndarray) else "\0" + "\0".join(column)
        if any(sign in text for sign in ('"', "\n", "\r", "\0# ")):
            raise ValueError("A quotation mark or a comment needs a closer look.")
