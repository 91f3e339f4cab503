"""CSV and other text tables."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path

import charset_normalizer
import numpy as np

from ..._core.progress import Progress, silent
from ..recording import Options, Recording, SetAside
from ..rows import Samples, blocks
from .cells import is_number
from .columns import Dialect, from_columns, from_rows
from .layout import HEAD_ROWS, Row, find_layout, without_footer

MAX_BYTES = 2**30


def read_text(path: Path, options: Options) -> Recording:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"Text tables may have up to {MAX_BYTES >> 30} GiB. Save it as .npy or Parquet.")
    readings = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    text = max(readings, key=lambda reading: "utf_8" in reading.could_be_from_charset, default="")
    lines = io.StringIO(str(text), newline=None).readlines()
    if not lines or "\0\0" in "".join(lines[:20]):
        raise ValueError("It is not a text table, nor in any other format that unmix knows.")
    separator = _separator(lines[:HEAD_ROWS])
    recording = _read_plain(lines, separator, options)
    recording = recording or from_rows(list(_rows(lines, separator)), options, "text")
    return replace(recording, origin=recording.origin._replace(separator=separator))


def _rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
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
            raise ValueError(
                f"Row {start + 1} opens a quotation mark that takes in the rows below. Close it."
            )
        remark = lines[start].startswith("# ")
        if "".join(cells).strip() and not (remark and in_data):
            in_data = in_data or (not remark and all(map(is_number, cells[-1:])))
            yield Row(start + 1, cells)


def _separator(lines: Sequence[str]) -> str:
    """The separator that uncovers the most numbers. Commas and spaces also occur within numbers and dates."""
    filled = [line for line in lines if line.strip(" \t\n,;|")]
    sample = [line[:2000] for line in filled[len(filled) // 2 :][-20:]]

    def uncovered(separator: str) -> int:
        rows = [row for line in sample for row in _rows([line], separator) if len(row.filled) > 1]
        digits = sum(len("".join(cell.split())) for row in rows for cell in row.cells if is_number(cell))
        return digits if 2 * len(rows) > len(sample) else 0

    best = max("\t;|", key=uncovered)
    return best if uncovered(best) else max(", ", key=uncovered)


def _read_plain(lines: list[str], separator: str, options: Options) -> Recording | None:
    """A long table without faults or local spellings, by NumPy's faster parser. None for any other."""
    if options.transpose or len(lines) < HEAD_ROWS:
        return None
    head = list(islice(_rows(lines, separator), HEAD_ROWS))
    if len(head) < HEAD_ROWS or any("," in cell for cell in head[-1].cells):
        return None
    if without_footer([head[-1], *_rows(lines[-20:], separator)])[1]:
        return None
    with suppress(ValueError):
        start, layout = from_rows(head, options, "text"), find_layout(head)
        if len(start.channels) + len(start.aside) != layout.width:
            return None
        signals = set(start.places)
        fields = [(str(j), float if j in signals else object) for j in range(layout.width)]
        body = [line for line in lines[head[len(layout.above)].number - 1 :] if not line.isspace()]
        table = np.loadtxt(
            body,
            fields,
            delimiter=None if separator == " " else separator,
            quotechar='"',
            comments=None,
        )
        if len(table) < len(body):  # some quoted cell spans rows
            return None
        columns = [table[name] if kind is float else table[name].tolist() for name, kind in fields]
        return from_columns(columns, layout, range(len(table)), options, "text")
    return None


def _spelled(cell: object, separator: str) -> str:
    """A cell that stays one cell, and that no spreadsheet takes for a formula."""
    text = str(cell)
    if text.lstrip()[:1] in ("=", "+", "-", "@") and text != "-" and not is_number(text):
        text = f"'{text}"
    splits = any(map(text.__contains__, f'{separator},;\t"\n\r')) or (separator == " " and not text)
    return '"' + text.replace('"', '""') + '"' if splits else text


def write_table(
    path: Path,
    samples: Samples,
    aside: Sequence[SetAside],
    dialect: Dialect,
    digits: int,
    progress: Progress = silent,
) -> None:
    """Write the rows that ``dialect`` has above the data, then ``samples`` with ``aside`` at its places."""
    separator, width = dialect.separator, samples.shape[1] + len(aside)
    places = np.delete(np.arange(width), [column.place for column in aside])
    number = f'"%.{digits}g"' if separator == dialect.decimal else f"%.{digits}g"
    formats = [number if j in places and dialect.decimal == "." else "%s" for j in range(width)]
    with path.open("w", encoding="utf-8", newline="") as file:
        for row in dialect.above:
            file.write(separator.join(_spelled(cell, separator) for cell in row) + "\n")
        for rows, block in blocks(samples, progress):
            cells = np.empty((len(block), width), object)
            cells[:, places] = (
                block if dialect.decimal == "." else np.char.replace(np.char.mod(number, block), ".", ",")
            )
            for column in aside:
                cells[:, column.place] = [_spelled(cell, separator) for cell in column.values[rows]]
            file.write((separator.join(formats) + "\n") * len(block) % tuple(cells.ravel()))
    if dialect.transposed:
        with path.open(encoding="utf-8", newline="") as file:
            columns = list(zip_longest(*csv.reader(file, delimiter=separator), fillvalue=""))
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(separator.join(_spelled(c, separator) for c in cells) + "\n" for cells in columns)
