"""Small tables that people edit by hand, read by the names of their columns."""

import csv
from collections.abc import Collection
from pathlib import Path

from .._recording import Unreadable, reading
from .text import as_utf8, lines_of

_MOST_BYTES = 2**24
_SEPARATORS = "\t;,| "


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def read_named_rows(path: Path, needed: Collection[str]) -> dict[int, dict[str, str]]:
    """The filled rows below the header that names the ``needed`` columns, by their number in the file.

    Each maps the columns' names, in lower case, to its cells.
    """
    with reading(path):
        if path.stat().st_size > _MOST_BYTES:
            raise Unreadable(f"Such a table may have up to {_MOST_BYTES >> 20} MiB.")
        lines = list(lines_of(as_utf8(path.read_bytes())[0]))
        for above, line in enumerate(lines, 1):
            for separator in _SEPARATORS:
                header = _cells(line.lower(), separator) if all(n in line.lower() for n in needed) else []
                if set(needed) <= set(header):
                    return _rows_below(lines, above, header, needed, separator)
        raise Unreadable(f"No row names the columns {' and '.join(map(repr, needed))}.")


def _rows_below(
    lines: list[str], above: int, header: list[str], needed: Collection[str], separator: str
) -> dict[int, dict[str, str]]:
    if twice := [name for name in needed if header.count(name) > 1]:
        raise Unreadable(f"Row {above} names two columns {twice[0]!r}. Rename one.")
    reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True)
    rows = enumerate(([cell.strip() for cell in cells] for cells in reader), above + 1)
    return {number: dict(zip(header, cells, strict=False)) for number, cells in rows if any(cells)}
