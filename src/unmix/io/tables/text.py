"""CSV and other text tables."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import charset_normalizer

from ..recording import Options, Recording
from .columns import from_rows
from .layout import HEAD_ROWS
from .lines import find_separator, lines_of, split_rows
from .regular import read_regular

MAX_BYTES = 2**30


def read_text(path: Path, options: Options) -> Recording:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"Text tables may have up to {MAX_BYTES >> 30} GiB. Save it as .npy or Parquet.")
    content = _as_utf8(path.read_bytes())
    head = list(islice(lines_of(content), HEAD_ROWS))
    if not head or any("\0\0" in line for line in head[:20]):
        raise ValueError("It is not a text table, nor in any other format that unmix knows.")
    separator = find_separator(head)
    recording = read_regular(content, head, separator, options) or from_rows(
        list(split_rows(list(lines_of(content)), separator)), options, "text"
    )
    return replace(recording, origin=recording.origin._replace(separator=separator))


def _as_utf8(content: bytes) -> bytes:
    if content.isascii():
        return content
    readings = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    return str(
        max(readings, key=lambda reading: "utf_8" in reading.could_be_from_charset, default="")
    ).encode()
