"""CSV and other text tables.

The layout is found among the first lines. Data that is one regular block is then parsed by Arrow, on all
cores. Ragged rows, or comments among the data, are left to the reader of spreadsheets' rows.
"""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .._recording import Options, Recording, Unreadable
from .cells import Column, Texts, are_plain, as_numpy, decimal_mark, holds_numbers, is_number
from .columns import from_columns, from_rows
from .devices import with_comment_column, with_device_names
from .layout import HEAD_ROWS, Layout, Row, find_layout, split_footer


def lines_of(content: bytes) -> Iterator[str]:
    """The lines of UTF-8 text, each with its own ending."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def split_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """The rows that are neither empty nor comments."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    # NumPy puts "# " before a header. Further down it starts a comment.
    reader = csv.reader(
        (line.removeprefix("# ") for line in lines), delimiter=separator, skipinitialspace=True
    )
    end, in_data = 0, False
    for cells in reader:
        start, end = end, reader.line_num
        if (
            end - start > 1
            and lines[start + 1].count(separator) >= lines[start].count(separator) >= len(cells) - 1
        ):
            raise Unreadable(
                f"Row {start + 1} opens a quotation mark that takes in the rows below. Close it."
            )
        remark = lines[start].startswith("# ")
        if any(map(str.strip, cells)) and not (remark and in_data):
            in_data = in_data or (not remark and (is_number(cells[-1]) or sum(map(is_number, cells)) > 1))
            yield Row(start + 1, cells, remark)


def find_separator(lines: Sequence[str]) -> str:
    """The separator that uncovers the most numbers. Commas and spaces also occur within numbers and dates."""
    filled = [line for line in lines if line.strip(" \t\r\n,;|")]
    sample = [line[:2000] for line in filled[len(filled) // 2 :][-12:]]
    text = "".join(sample)
    present = [separator for separator in "\t;|, " if separator in text]
    if present in ([], [","]):
        return ","

    def uncovered(separator: str) -> int:
        rows = [row for line in sample for row in split_rows([line], separator) if len(row.filled) > 1]
        digits = sum(
            len("".join(cell.split()).rstrip(",")) for row in rows for cell in row.cells if is_number(cell)
        )
        return digits if 2 * len(rows) > len(sample) else 0

    digits = dict.fromkeys("\t;|, ", 0) | {separator: uncovered(separator) for separator in present}
    best = max("\t;|", key=digits.__getitem__)
    return best if digits[best] else max(", ", key=digits.__getitem__)


_TOP_LINES = 16
_LAST_LINES = 16


class _Block(NamedTuple):
    """The lines of data, some of their rows from the first on, and what lies around them."""

    body: pa.Buffer
    sample: list[Row]
    layout: Layout
    separator: str
    may_hide_rows: bool

    def parse(self, numeric: Mapping[int, bool], mark: str = ".") -> list[Column]:
        """The columns at the places in ``numeric``: as numbers where it says so, else as text."""
        types = {str(j): pa.float64() if is_numeric else pa.string() for j, is_numeric in numeric.items()}
        names = list(map(str, range(self.layout.width)))
        table = pa.csv.read_csv(
            pa.BufferReader(self.body),
            pa.csv.ReadOptions(column_names=names, block_size=max(2**20, 2**12 * len(names))),
            pa.csv.ParseOptions(delimiter=self.separator),
            pa.csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[], decimal_point=mark
            ),
        )
        return [
            as_numpy(column.chunks) if is_numeric else self._texts(column)
            for column, is_numeric in zip(table.columns, numeric.values(), strict=True)
        ]

    def completed(self) -> "_Block":
        """This block, with empty cells added to a last row that breaks off."""
        body = self.body.to_pybytes()[:-1]
        lacking = self.layout.width - 1 - body.count(self.separator.encode(), body.rfind(b"\n") + 1)
        return self._replace(body=pa.py_buffer(body + (self.separator * lacking + "\n").encode()))

    def squared(self) -> "_Block":
        """This block, with an empty last cell in the rows that lack a device's event or comment."""
        codes, layout = np.frombuffer(self.body, np.uint8), self.layout
        ends, separators = (np.flatnonzero(codes == ord(sign)) for sign in ("\n", self.separator))
        passed = np.searchsorted(separators, ends)
        n_cells = np.diff(passed, prepend=0) + 1
        longer = n_cells == layout.width + 1
        if longer.any() and (codes[separators[passed[longer] - 1] + 1] == ord("#")).all():
            layout = with_comment_column(layout)
        if not layout.open_ended:
            return self
        is_short = (n_cells == layout.width - 1) & (np.diff(ends, prepend=-1) > 1)
        body = np.insert(codes, ends[is_short], ord(self.separator))
        return self._replace(body=pa.py_buffer(body), layout=layout)

    def row_numbers(self) -> np.ndarray:
        """The place in the file of each line that is not empty."""
        ends = np.flatnonzero(np.frombuffer(self.body, np.uint8) == ord("\n"))
        return self.sample[0].number + np.flatnonzero(np.diff(ends, prepend=-1) > 1)

    def _texts(self, column: pa.ChunkedArray) -> Texts:
        """Arrow lets an open quotation mark take in the rows below, and knows no comments."""
        texts = Texts(pc.ascii_ltrim(column, " "))
        if self.may_hide_rows and texts.contain(r'["\n\r]|^#( |$)|\d\s+#'):
            raise ValueError("A quotation mark or a comment needs a closer look.")
        return texts


def read_regular(content: bytes, head: list[str], separator: str, options: Options) -> Recording | None:
    """What ``from_rows`` makes of ``content``, whose first lines are ``head``. None if rows are irregular."""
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
            return _with_numbers(_find_block(content, top, others, separator), options)
    # The table has gaps or faults. Its cells are kept as text, with their row numbers for the message.
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    bare_separators = rf'\n(?:[{separator} \t]|""|\xc2\xa0)++(?![^\n])'.encode()
    content = re.sub(bare_separators, b"\n", content).rstrip(b"\n") + b"\n"
    try:
        block = _find_block(content, list(islice(lines_of(content), HEAD_ROWS)), [], separator)
        block = block.completed().squared()
        columns = block.parse(dict.fromkeys(range(block.layout.width), False))
    except ValueError:
        return None
    return from_columns(columns, block.layout, block.row_numbers(), options, "text")


def _find_block(content: bytes, top: list[str], others: list[str], separator: str) -> _Block:
    rows = list(split_rows(top + others, separator))
    layout = with_device_names(find_layout(rows))
    sample = rows[len(layout.above) :]
    if not sample or sample[0].number > len(top):
        raise ValueError("The data starts further down.")
    start = len("".join(top[: sample[0].number - 1]).encode())
    end, footer = _end_of_data(content, start, sample[0], separator)
    body, quoted = pa.py_buffer(content)[start:end], content.find(b'"', start) >= 0
    body = _squeezed(body) if separator == " " and not quoted else body
    may_hide_rows = quoted or content.find(b"#", start) >= 0
    return _Block(body, sample, layout._replace(below=footer, separator=separator), separator, may_hide_rows)


def _with_numbers(block: _Block, options: Options) -> Recording:
    """Let Arrow convert the columns that begin with numbers. Its errors do not know their rows."""
    cells = list(zip_longest(*(row.cells for row in block.sample), fillvalue=""))[: block.layout.width]
    proven = options.decimal or decimal_mark(
        cell for column in filter(holds_numbers, cells) for cell in column
    )
    mark = proven or "."
    if not proven and block.separator != "," and b"." in block.body.to_pybytes():
        raise ValueError("A point may mark thousands, which only the cells' text can show.")
    # What is set aside gets copied, so it keeps its spelling: 007, or every digit of a time in nanoseconds.
    # To expect that of a column that rises spares most tables the second pass.
    numeric = [are_plain(column, mark) and not (proven == "." and _rises(column)) for column in cells]
    columns = block.parse(dict(enumerate(numeric)), mark)
    recording = from_columns(
        columns, block.layout, range(len(columns[0])), replace(options, decimal=proven), "text"
    )
    if recording.origin.decimal != mark:
        raise ValueError("The decimal mark shows only further down.")

    parsed = [column for column in recording.aside if isinstance(column.values, np.ndarray)]
    if not parsed:
        return recording
    places = np.delete(np.arange(len(columns)), recording.origin.blank_columns).tolist()
    texts = block.parse({places[column.place]: False for column in parsed})
    spelled = {column.place: column._replace(values=text) for column, text in zip(parsed, texts, strict=True)}
    return replace(recording, aside=[spelled.get(column.place, column) for column in recording.aside])


def _rises(cells: Sequence[str]) -> bool:
    return all(before < after for before, after in pairwise(map(float, cells)))


def _end_of_data(content: bytes, start: int, first: Row, separator: str) -> tuple[int, list[Row]]:
    """Where the data ends, and the totals and remarks below it."""
    reach = _LAST_LINES * len(separator.join(first.cells)) + 200
    tail = content[max(start, len(content) - reach) :].splitlines(keepends=True)[1:][-_LAST_LINES:]
    lines, offset = [line.decode() for line in tail], len(content) - sum(map(len, tail))
    rows, footer = split_footer([Row(0, first.cells), *split_rows(lines, separator)])
    if len(rows) == 1:
        raise ValueError("The data ends further up.")
    if footer:  # its note is worth counting all the lines for
        above = content.count(b"\n", 0, offset) or content.count(b"\r", 0, offset)
        footer = [row._replace(number=above + row.number) for row in footer]
    return offset + sum(map(len, tail[: rows[-1].number])), footer


def _squeezed(body: pa.Buffer) -> pa.Buffer:
    """Aligned columns with single spaces between them, and none around."""
    codes = np.frombuffer(body, np.uint8)
    for side in (1, -1):  # few tables have spaces at the end, and so need the second copy
        needless = (codes == ord(" ")) & np.roll(codes <= ord(" "), side)
        needless[0] |= codes[0] == ord(" ")
        codes = codes[~needless] if needless.any() else codes
    return pa.py_buffer(codes)


MAX_BYTES = 2**30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # by preference: a table has too few words to judge by language


def read_text(path: Path, options: Options) -> Recording:
    if path.stat().st_size > MAX_BYTES:
        raise Unreadable(f"Text tables may have up to {MAX_BYTES >> 30} GiB. Save it as .npy or Parquet.")
    content, encoding = as_utf8(path.read_bytes())
    head = list(islice(lines_of(content), HEAD_ROWS)) or [""]
    separator, newline = find_separator(head), head[0][len(head[0].rstrip("\r\n")) :] or "\n"
    recording = read_regular(content, head, separator, options)
    if recording is None:
        rows = list(split_rows(list(lines_of(content)), separator))
        recording = from_rows(rows, options, "text", separator)
    dialect = recording.origin._replace(separator=separator, encoding=encoding, newline=newline)
    return replace(recording, origin=dialect)


def as_utf8(content: bytes) -> tuple[bytes, str]:
    """``content`` in UTF-8, and its own encoding."""
    if content.isascii():  # two copies of a long file would take half as long as parsing it
        return content, "utf_8"
    readings = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    text = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise Unreadable("It is not a text table, nor in any other format that unmix knows.")
    return str(text).encode(), "utf_8_sig" if text.bom and text.encoding == "utf_8" else text.encoding
