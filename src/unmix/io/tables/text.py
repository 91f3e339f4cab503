"""CSV and other text tables."""

import math
from dataclasses import replace
from itertools import islice
from pathlib import Path

import charset_normalizer

from ..errors import Unreadable
from ..recording import Options, Recording
from .columns import from_rows
from .layout import HEAD_ROWS
from .lines import find_separator, lines_of, split_rows
from .regular import read_regular

MAX_BYTES = 2**30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # by preference: a table has too few words to judge by language


def read_text(path: Path, options: Options) -> Recording:
    if path.stat().st_size > MAX_BYTES:
        raise Unreadable(f"Text tables may have up to {MAX_BYTES >> 30} GiB. Save it as .npy or Parquet.")
    content, encoding = _as_utf8(path.read_bytes())
    head = list(islice(lines_of(content), HEAD_ROWS)) or [""]
    separator, newline = find_separator(head), head[0][len(head[0].rstrip("\r\n")) :] or "\n"
    recording = read_regular(content, head, separator, options)
    recording = recording or from_rows(list(split_rows(list(lines_of(content)), separator)), options, "text")
    dialect = recording.origin._replace(separator=separator, encoding=encoding, newline=newline)
    return replace(recording, origin=dialect)


def _as_utf8(content: bytes) -> tuple[bytes, str]:
    """``content`` in UTF-8, and its own encoding."""
    if content.isascii():  # two copies of a long file would take half as long as parsing it
        return content, "utf_8"
    readings = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    text = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise Unreadable("It is not a text table, nor in any other format that unmix knows.")
    return str(text).encode(), "utf_8_sig" if text.bom and text.encoding == "utf_8" else text.encoding
