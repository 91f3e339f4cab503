"""CSV and other text tables."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np

from ..._core.progress import Progress, silent
from ..recording import Options, Recording, SetAside
from ..rows import Samples, blocks
from .cells import is_number
from .columns import from_columns, from_rows
from .layout import HEAD_ROWS, Layout, Row, find_layout, without_footer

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
    head = list(islice(_rows(lines, separator), HEAD_ROWS))
    layout = find_layout(head)
    recording = _read_plain(lines, separator, head, layout, options)
    recording = recording or from_rows(list(_rows(lines, separator)), layout, options, "text")
    return replace(recording, origin=separator)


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
    sample = filled[len(filled) // 2 :][-20:]

    def uncovered(separator: str) -> int:
        rows = [row for line in sample for row in _rows([line], separator) if len(row.filled) > 1]
        digits = sum(len("".join(cell.split())) for row in rows for cell in row.cells if is_number(cell))
        return digits if 2 * len(rows) > len(sample) else 0

    best = max("\t;|", key=uncovered)
    return best if uncovered(best) else max(", ", key=uncovered)


def _read_plain(
    lines: list[str], separator: str, head: list[Row], layout: Layout, options: Options
) -> Recording | None:
    """A long table without faults or local spellings, by NumPy's faster parser. None for any other."""
    if len(head) < HEAD_ROWS or any("," in cell for cell in head[-1].cells):
        return None
    if without_footer([head[-1], *_rows(lines[-20:], separator)])[1]:
        return None
    with suppress(ValueError):
        start = from_rows(head, layout, options, "text")
        if len(start.channels) + len(start.aside) != layout.width:
            return None
        fields = [(str(j), float if j in start.places else object) for j in range(layout.width)]
        body = [line for line in lines[head[layout.start].number - 1 :] if not line.isspace()]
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
        return from_columns(columns, layout.names, range(len(table)), options, "text", layout.notes)
    return None


def as_text(cell: object) -> str:
    """A cell that no spreadsheet takes for a formula."""
    text = str(cell)
    return f"'{text}" if text.lstrip()[:1] in ("=", "+", "-", "@") and not is_number(text) else text


def write_table(
    path: Path,
    samples: Samples,
    names: Iterable[str] | None,
    aside: Sequence[SetAside],
    separator: str = ",",
    digits: int = 9,
    progress: Progress = silent,
) -> None:
    """Write ``samples``, with each column of ``aside`` at its place. Without ``names`` there is no header."""
    if samples.dtype.kind == "c":
        raise ValueError("A text table cannot hold complex numbers. Write .npy.")
    width, header = samples.shape[1] + len(aside), list(names or [])
    formats = [f"%.{digits}g"] * width
    for column in aside:
        header.insert(column.place, column.name)
        formats[column.place] = "%s"
    places = np.delete(np.arange(width), [column.place for column in aside])

    def quoted(cell: object) -> str:
        text = as_text(cell)
        return (
            '"' + text.replace('"', '""') + '"'
            if any(map(text.__contains__, f'{separator},;\t"\n\r'))
            else text
        )

    with path.open("w", encoding="utf-8", newline="") as file:
        if names is not None:
            file.write(separator.join(map(quoted, header)) + "\n")
        for rows, block in blocks(samples, progress):
            cells = np.empty((len(block), width), object)
            cells[:, places] = block
            for column in aside:
                cells[:, column.place] = list(map(quoted, column.values[rows]))
            file.write((separator.join(formats) + "\n") * len(block) % tuple(cells.ravel()))
