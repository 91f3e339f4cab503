"""From the lines of a text table to its cells."""

import csv
import io
from collections.abc import Iterator, Sequence

from ..errors import Unreadable
from .cells import is_number
from .layout import Row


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
        digits = sum(len("".join(cell.split())) for row in rows for cell in row.cells if is_number(cell))
        return digits if 2 * len(rows) > len(sample) else 0

    digits = dict.fromkeys("\t;|, ", 0) | {separator: uncovered(separator) for separator in present}
    best = max("\t;|", key=digits.__getitem__)
    return best if digits[best] else max(", ", key=digits.__getitem__)
