"""Writing text tables."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._core.progress import Progress, silent
from ..._core.threads import parallel_map
from ..recording import SetAside
from ..rows import Samples, blocks
from .cells import is_number
from .columns import Column, Dialect

_PIECE_VALUES = 2**17


def write_table(
    path: Path, samples: Samples, aside: Sequence[SetAside], dialect: Dialect, progress: Progress = silent
) -> None:
    """Write the rows that ``dialect`` has above the data, then ``samples`` with ``aside`` at its places.

    A number gets the fewest digits that read back as the same number.
    """
    separator = dialect.separator
    above = [_spelled(row, separator) for row in dialect.above]

    def cells(first: int, piece: np.ndarray) -> list[pa.Array]:
        text = _text(piece.ravel("F"), dialect)
        columns = [text[start : start + len(piece)] for start in range(0, len(text), len(piece))]
        for column in aside:
            columns.insert(column.place, _text(column.values[first : first + len(piece)], dialect))
        return columns

    def lines(piece: tuple[int, np.ndarray]) -> pa.Buffer:
        return _joined(pc.binary_join_element_wise(*cells(*piece), separator), "\n")

    with path.open("wb") as file:
        if dialect.transposed:
            headings = zip_longest(*above, fillvalue="")
            for column, heading in zip_longest(cells(0, np.asarray(samples)), headings, fillvalue=()):
                file.write("".join(cell + separator for cell in heading).encode())
                file.writelines([_joined(column, separator), b"\n"])
            return
        file.writelines(f"{separator.join(row)}\n".encode() for row in above)
        step = -(-_PIECE_VALUES // samples.shape[1])
        for rows, block in blocks(samples, progress):
            pieces = [(rows.start + at, block[at : at + step]) for at in range(0, len(block), step)]
            for text in parallel_map(lines, pieces):
                file.writelines([text, b"\n"])


def _joined(cells: pa.Array, separator: str) -> pa.Buffer:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), separator)[0].as_buffer()


def _text(column: Column, dialect: Dialect) -> pa.Array:
    if not isinstance(column, np.ndarray):
        return pa.array(_spelled(column, dialect.separator), pa.string())
    text = pa.array(column.astype(column.dtype.newbyteorder("="), copy=False)).cast(pa.string())
    if dialect.decimal == ".":
        return text
    text = pc.replace_substring(text, ".", ",")
    return pc.binary_join_element_wise('"', text, '"', "") if dialect.separator == "," else text


def _spelled(cells: Iterable[str], separator: str) -> list[str]:
    """Cells that each stay one cell, and that no spreadsheet takes for a formula."""
    splits = re.compile(rf'[{separator},;\t"\n\r]' + "|^$" * (separator == " ")).search

    def spell(text: str) -> str:
        if text.lstrip()[:1] in ("=", "+", "-", "@") and text != "-" and not is_number(text):
            text = f"'{text}"
        return '"' + text.replace('"', '""') + '"' if splits(text) else text

    return list(map(spell, cells))
