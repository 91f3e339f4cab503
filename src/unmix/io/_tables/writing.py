"""Writing text tables."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._backend import Samples, read_in_chunks
from ..._utils.progress import Progress, silent
from ..._utils.threads import parallel_map
from .._changes import Changes, changed_data
from .._recording import Recording, SetAside
from .cells import Column, Texts, is_number
from .columns import Dialect
from .layout import Row

_PIECE_VALUES = 2**17
_HARMLESS = re.compile(r"-|[-+](?:[\d:.,]+|inf|infinity|nan)", re.IGNORECASE)


def write_table(
    path: Path,
    samples: Samples,
    aside: Sequence[SetAside],
    dialect: Dialect,
    progress: Progress = silent,
    *,
    transposed: bool = False,
) -> None:
    """Write ``samples``, with ``aside`` at its places, between the rows that ``dialect`` has around the data.

    A number gets the fewest digits that read back as the same number.
    """
    separator, newline = dialect.separator, dialect.newline
    above, below = ([_cells(row, separator) for row in rows] for rows in (dialect.above, dialect.below))
    between = [(at, separator.join(_cells(row, separator))) for at, row in dialect.between]

    def columns(first: int, chunk: np.ndarray) -> list[pa.Array]:
        text = _text(chunk.ravel("F"), dialect)
        columns = [text[start : start + len(chunk)] for start in range(0, len(text), len(chunk))]
        for k, (before, after) in enumerate(dialect.signs):
            if before or after:  # within any quotation marks
                columns[k] = pc.replace_substring_regex(columns[k], '[^"]+', rf"{before}\0{after}")
        for column in aside:
            columns.insert(column.place, _text(column.values[first : first + len(chunk)], dialect))
        for place in dialect.blank_columns:
            columns.insert(place, pa.repeat("", len(chunk)))
        return columns

    def lines(chunk: tuple[int, np.ndarray]) -> str:
        first, cells = chunk[0], columns(*chunk)
        if dialect.open_ended:
            cells[-1] = pc.if_else(pc.is_in(cells[-1], pa.array(["", '""'])), None, cells[-1])
        rows = pc.binary_join_element_wise(*cells, separator, null_handling="skip")
        inserted = [(at - first, line) for at, line in between if first <= at < first + len(rows)]
        if not inserted:
            return _joined(rows, newline)
        texts = rows.to_pylist()
        for at, line in reversed(inserted):
            texts.insert(at, line)
        return newline.join(texts)

    with path.open("w", encoding=dialect.encoding, newline="") as file:
        if transposed:
            headings = zip_longest(*above, fillvalue="")
            for column, heading in zip_longest(columns(0, np.asarray(samples)), headings, fillvalue=()):
                file.write(separator.join([*heading, _joined(column, separator)]) + newline)
            return
        file.writelines(separator.join(row) + newline for row in above)
        step = -(-_PIECE_VALUES // samples.shape[1])
        for rows, block in read_in_chunks(samples, progress):
            chunks = [(rows.start + at, block[at : at + step]) for at in range(0, len(block), step)]
            for text in parallel_map(lines, chunks):
                file.writelines([text, newline])
        file.writelines(line + newline for at, line in between if at == len(samples))
        file.writelines(separator.join(row) + newline for row in below)


def _cells(row: Row, separator: str) -> list[str]:
    first, *others = _spelled(row.cells, separator)
    return ["# " * row.commented + first, *others]


def _joined(cells: pa.Array, separator: str) -> str:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), separator)[0].as_py()


def _text(column: Column, dialect: Dialect) -> pa.Array:
    if not isinstance(column, np.ndarray):
        texts = Texts.of(column)
        if texts.contain(f"[^0-9A-Za-z_.,:/+ -]|^ *[-+]|{_splitting(dialect.separator)}"):
            texts = Texts.of(_spelled(texts, dialect.separator))
        return texts.cells.combine_chunks()
    text = pa.array(column.astype(column.dtype.newbyteorder("="), copy=False)).cast(pa.string())
    if dialect.decimal == ".":
        return text
    text = pc.replace_substring(text, ".", ",")
    return pc.binary_join_element_wise('"', text, '"', "") if dialect.separator == "," else text


def _splitting(separator: str) -> str:
    """A pattern for what would end a cell, also if a spreadsheet expects another separator."""
    return rf'[{separator};\t"\n\r]|,\D' + "|^$" * (separator == " ")


def _spelled(cells: Iterable[str], separator: str) -> list[str]:
    """Cells that each stay one cell, and that no spreadsheet takes for a formula."""
    splits = re.compile(_splitting(separator)).search

    def spell(text: str) -> str:
        if text.lstrip()[:1] in ("=", "+", "-", "@") and not (_HARMLESS.fullmatch(text) or is_number(text)):
            text = f"'{text}"
        return '"' + text.replace('"', '""') + '"' if splits(text) else text

    return list(map(spell, cells))


def rewrite_table(recording: Recording, changes: Changes, path: Path) -> None:
    """Write a table back as it was spelled, with some columns changed."""
    data = changed_data(recording, changes)
    write_table(path, data, recording.aside, recording.origin, transposed=recording.transposed)
