"""Refusing a small workbook or Parquet file that would unpack to more than memory holds."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .._recording import Unreadable

MAX_PARQUET_GIB = 4
_MOST_EMPTY_CELLS = 2**22  # the reader takes 32 bytes for each cell up to the last row and column
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_EXCEL_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')
_OPEN_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)([ /][^>]*)?>")
_REPEATED = re.compile(rb'-repeated="(\d+)"')

Cell = tuple[int, int]
"""A row and a column, from 1."""


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> str:
    return _column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


def _cell_name(row: int, column: int) -> str:
    return f"{_column_letters(column)}{row}"


def _excel_sheets(archive: zipfile.ZipFile) -> Iterator[list[Cell]]:
    """The filled cells of each sheet that does not state a modest size."""
    for name in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            with archive.open(name) as file:
                start = file.read(4096)
                stated = _DIMENSION.search(start)
                if not stated or _column_number(stated[1]) * int(stated[2]) > _MOST_EMPTY_CELLS:
                    yield [
                        (int(row), _column_number(x)) for x, row in _EXCEL_CELL.findall(start + file.read())
                    ]


def _open_document_sheets(archive: zipfile.ZipFile) -> Iterator[list[Cell]]:
    """The filled cells of each sheet. Of a run of equal rows or cells, only the last."""
    cells, row, column = list[Cell](), 0, 0
    for match in _OPEN_TAG.finditer(archive.read("content.xml")):
        tag, attributes = match[1], match[2] or b""
        count = int(repeated[1]) if (repeated := _REPEATED.search(attributes)) else 1
        if tag == b"table":
            yield cells
            cells, row = [], 0
        elif tag == b"table-row":
            row, column = row + count, 0
        else:
            column += count
            cells += [(row, column)] * (b"value-type" in attributes)
    yield cells


def require_compact_sheets(path: Path) -> None:
    """Refuse a workbook in which a stray cell lies so far out that the empty ones would fill the memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        sheets = _open_document_sheets if "content.xml" in archive.namelist() else _excel_sheets
        for cells in filter(None, sheets(archive)):
            lowest, rightmost = max(cells), max(cells, key=lambda cell: cell[1])
            if lowest[0] * rightmost[1] > _MOST_EMPTY_CELLS + 10 * len(cells):
                names = " and ".join(dict.fromkeys(_cell_name(*cell) for cell in (lowest, rightmost)))
                raise Unreadable(
                    f"A sheet reaches to {names}, and is nearly all empty. "
                    "Delete what lies outside its table."
                )


def _require_within_limit(n_bytes: int) -> None:
    if n_bytes > MAX_PARQUET_GIB << 30:
        raise Unreadable(f"It unpacks to more than {MAX_PARQUET_GIB} GiB. Save the signals as .npy.")


def read_parquet_within_limit(file: Any) -> pa.Table:
    """The table, whose texts are still packed in dictionaries. Its size is checked before it is unpacked."""
    from pyarrow import parquet

    reader = parquet.ParquetFile(file)
    metadata = reader.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(j) for group in groups for j in range(metadata.num_columns)]
    n_bytes = sum(max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
    _require_within_limit(n_bytes)
    texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
    table = (parquet.ParquetFile(file, metadata=metadata, read_dictionary=texts) if texts else reader).read()
    for chunk in (chunk for column in table.columns for chunk in column.chunks):
        if pa.types.is_dictionary(chunk.type) and not pa.types.is_primitive(chunk.type.value_type):
            n_bytes += pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    _require_within_limit(n_bytes)
    return table
