"""Tables whose cells have types: spreadsheets and Parquet."""

import glob
from pathlib import Path

import numpy as np

from ..errors import require_unpacked_within
from ..recording import Options, Recording, listed
from .cells import is_number
from .columns import Column, from_columns, from_rows
from .layout import HEAD_ROWS, Layout, Row

MAX_SPREADSHEET_GIB = 2
# Wider integers go as text: as a float, a time in nanoseconds would lose digits.
_NUMERIC = ("TINYINT", "SMALLINT", "INTEGER", "FLOAT", "DOUBLE", "DECIMAL")


def _text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def read_spreadsheet(path: Path, options: Options) -> Recording:
    """The one sheet that holds a table of numbers, or the sheet that ``variable`` names."""
    from python_calamine import CalamineWorkbook

    require_unpacked_within(path, MAX_SPREADSHEET_GIB)
    sheets = {}
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        if options.variable is not None and options.variable not in book.sheet_names:
            raise ValueError(f"It has no sheet {options.variable!r}, only {listed(book.sheet_names, 20)}.")
        for name in [options.variable] if options.variable else book.sheet_names:
            grid = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            rows = [Row(number, list(map(_text, cells))) for number, cells in enumerate(grid, 1)]
            sheets[name] = [row for row in rows if any(map(str.strip, row.cells))]
    tables = [name for name, rows in sheets.items() if _is_table(rows)] or list(sheets)[:1]
    if len(tables) > 1:
        raise ValueError(f"The sheets {listed(tables, 20)} all hold tables. Name one with variable=.")
    recording = from_rows(sheets[tables[0]], options, "spreadsheet")
    if len(book.sheet_names) > 1:
        recording.notes.insert(0, f"Read the sheet {tables[0]!r}.")
    return recording


def _is_table(rows: list[Row]) -> bool:
    return sum(sum(map(is_number, row.cells)) > 1 for row in rows[:HEAD_ROWS]) > 2


def read_parquet(path: Path, options: Options) -> Recording:
    import duckdb

    with duckdb.connect() as connection:
        table = connection.read_parquet(glob.escape(str(path.resolve())))
        names, columns = list(table.columns), list[Column]()
        for place, kind in enumerate(map(str, table.types), 1):
            numeric = kind.removeprefix("U").startswith(_NUMERIC) and "[" not in kind
            value = f"coalesce(#{place}::DOUBLE, 'nan')" if numeric else f"coalesce(#{place}::VARCHAR, '')"
            values = np.asarray(table.project(f"{value} AS value").fetchnumpy()["value"])
            columns.append(values if numeric else values.tolist())
    if not len(columns[0]):
        raise ValueError("It has no rows.")
    layout = Layout(names, [Row(0, names)], len(names), [])
    return from_columns(columns, layout, range(1, len(columns[0]) + 1), options, "Parquet")
