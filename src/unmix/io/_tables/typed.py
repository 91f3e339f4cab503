"""Tables whose cells have types: spreadsheets and Parquet."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from ..._utils.wording import argument, quoted
from .._recording import Options, Recording, Unreadable, require_unpacked_within
from .cells import Column, Texts, is_number
from .columns import from_columns, from_rows
from .layout import HEAD_ROWS, Layout, Row
from .sizes import read_parquet_within_limit, require_compact_sheets

MAX_SPREADSHEET_GIB = 2


def _spelled(cells: list[Any], mark: str) -> list[str]:
    """A row as text. Its numbers get the decimal mark that the user gives for those that are text already."""
    return [
        str(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else str(cell)
        for cell in cells
    ]


def read_spreadsheet(path: Path, options: Options) -> Recording:
    """The one sheet that holds a table of numbers, or the sheet that ``variable`` names."""
    from python_calamine import CalamineWorkbook

    require_unpacked_within(path, MAX_SPREADSHEET_GIB)
    require_compact_sheets(path)
    sheets = {}
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        if options.variable is not None and options.variable not in book.sheet_names:
            raise Unreadable(f"It has no sheet {options.variable!r}, only {quoted(book.sheet_names, 20)}.")
        for name in [options.variable] if options.variable else book.sheet_names:
            grid = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            filled = ((number, cells) for number, cells in enumerate(grid, 1) if cells.count("") < len(cells))
            rows = [Row(number, _spelled(cells, options.decimal or ".")) for number, cells in filled]
            sheets[name] = [row for row in rows if any(map(str.strip, row.cells))]
    tables = [name for name, rows in sheets.items() if _is_table(rows)] or list(sheets)[:1]
    if len(tables) > 1:
        raise Unreadable(
            f"The sheets {quoted(tables, 20)} all hold tables. Name one with {argument('variable=')}."
        )
    recording = from_rows(sheets[tables[0]], options, "spreadsheet")
    if len(book.sheet_names) > 1:
        recording.notes.insert(0, f"Read the sheet {tables[0]!r}.")
    return recording


def _is_table(rows: list[Row]) -> bool:
    return sum(sum(map(is_number, row.cells)) > 1 for row in rows[:HEAD_ROWS]) > 2


def read_parquet(path: Path, options: Options) -> Recording:
    with pa.OSFile(str(path)) as file:
        table = read_parquet_within_limit(file)
    if not len(table):
        raise Unreadable("It has no rows.")
    layout = Layout.of(table.column_names)
    return from_columns(
        list(map(_column, table.columns)), layout, range(1, len(table) + 1), options, "Parquet"
    )


def _column(column: pa.ChunkedArray) -> Column:
    """Numbers in their own type, or as text if gaps would cost a long whole number its digits."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count):
        return column.to_numpy()
    try:
        return Texts(column.cast(pa.string()).fill_null(""))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, bytes and the like
        return list(map(str, column.to_pylist()))
