"""What recording software adds to a table: a rate and names in its titles, events, and comments."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._channel_names import type_by_name
from .._clocks import may_count_rows
from .._recording import Unreadable, numbered
from .cells import Column, Texts, as_numpy, holds_numbers, is_number, is_word
from .layout import Layout, Row

_NUMBER = r"(?P<number>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
_RATE = re.compile(
    r"(?<![a-z])(?:sampl(?:e|ing)[\s_]?(?:rate|freq\w*)|sampling(?=:)|srate|sfreq|fs|abtastrate)"
    rf"\s*(?P<before>[(\[]k?hz[)\]])?[\s:=]*(?:eeg_)?{_NUMBER}\s*(?P<unit>k?hz)?"
)
_INTERVAL = re.compile(rf"(?:^\W*|sampl(?:e|ing)[\s_])interval[\s:=]*{_NUMBER}\s*(?P<unit>[mµu]?s)(?:ec)?\b")
_PER_SECOND = {"s": 1, "ms": 1e3, "µs": 1e6, "us": 1e6}
_SETTING = re.compile(r"[A-Za-z]+=")  # how LabChart starts each line above a block of samples
_EVENTS = re.compile(r"elements|(?:comment|event|marker|annotation|note)s?", re.IGNORECASE)
_NUMBER_AND_COMMENT = re.compile(r"(\S+)\s+(#.*)")
_TIME_OF_DAY = r"(?P<hours>\d\d?):(?P<minutes>\d\d):(?P<seconds>\d\d(?:[.,]\d+)?)"

Between = list[tuple[int, Row]]
"""Rows that are no samples, each with the number of samples above it."""


def _line(row: Row) -> str:
    return " ".join(row.filled)


def stated_rate(titles: Sequence[Row], names: Sequence[str]) -> float | None:
    """The sampling rate that a title gives, as in ``%Sample Rate = 250 Hz`` or ``Interval= 0.001 s``."""
    rates = set()
    for line in (_line(row).lower() for row in titles):
        if match := _RATE.search(line):
            kilo = "k" in (match["unit"] or match["before"] or "")
            rates.add(float(match["number"].replace(",", ".")) * (1000 if kilo else 1))
        elif (match := _INTERVAL.search(line)) and (interval := float(match["number"].replace(",", "."))):
            rates.add(_PER_SECOND[match["unit"]] / interval)
    if {"eeg 8", "battery level", "validation indicator"} <= set(map(str.lower, names)):
        rates = rates or {250.0}  # the Unicorn headset, which has no other rate and does not state it
    rates = {float(f"{rate:.6g}") for rate in rates if rate}
    return rates.pop() if len(rates) == 1 else None


def with_device_names(layout: Layout) -> Layout:
    """``layout``, with the names of its columns where a device gives them otherwise than in a header."""
    width, text = layout.width, "\n".join(", ".join(row.filled) for row in layout.above)
    names, used = None, None
    for row in layout.above:
        cells = [cell.strip() for cell in row.cells]
        if cells[0] == "ChannelTitle=":  # LabChart, which may put a time and a date before the channels
            channels = cells[1 : max(j for j, cell in enumerate(cells) if cell) + 1]
            names = [*["Time", "Date"][: max(width - len(channels), 0)], *channels]
        elif labels := next((cell for cell in cells if cell.startswith("labels:")), None):  # Emotiv
            names = labels.removeprefix("labels:").split()
        elif layout.names is None and len(cells) == width + 1 and _EVENTS.fullmatch(cells[-1]):
            names, used = cells, row  # Mind Monitor ends a row of samples before the column of events
    if names is None and layout.names is None and text.startswith("%OpenBCI"):
        stated = re.search(r"channels = (\d+)", text)
        count = int(stated[1]) if stated else 16 if width > 16 else 4 if "= 200" in text else 8
        names = ["Sample Index", *numbered("EXG Channel", count), *numbered("Aux", width - count - 1)]
    if names is None or len(names) != width + (used is not None):
        return layout
    titles = [row for row in layout.above if row is not used]
    return layout._replace(names=names, width=len(names), titles=titles, open_ended=used is not None)


def split_blocks(body: list[Row], layout: Layout) -> tuple[list[Row], Between]:
    """The rows of samples, and the lines with which LabChart starts each further block."""
    if not any(_SETTING.fullmatch(row.cells[0]) for row in layout.above):
        return body, []
    first = {row.cells[0]: row.filled for row in layout.above}
    samples, between = list[Row](), Between()
    for row in body:
        if not _SETTING.fullmatch(row.cells[0]):
            samples.append(row)
            continue
        setting = row.cells[0]
        if setting in ("Interval=", "ChannelTitle=", "UnitName=") and row.filled != first.get(setting):
            raise Unreadable(
                f"Row {row.number} starts a block with other settings ({_line(row)[:60]!r}). "
                "Export the blocks one by one."
            )
        between.append((len(samples), row))
    return samples, between


def with_comments_apart(body: list[Row], layout: Layout) -> tuple[list[Row], Layout]:
    """The rows and their layout, with the comments that end some rows in a column of their own."""
    width, rows, found = layout.width, list(body), False
    ends_in_number = bool(body) and is_number(body[len(body) // 2].cell(width - 1))
    for k, row in enumerate(body):
        if len(row.cells) == width and "#" in row.cells[-1] and ends_in_number:
            match = _NUMBER_AND_COMMENT.fullmatch(row.cell(width - 1))
            cells = [*row.cells[:-1], *match.groups()] if match and is_number(match[1]) else None
        elif len(row.cells) > width:
            extra = row.cell(width)
            is_comment = extra.startswith("#") or (ends_in_number and is_word(extra) and extra[0].isalpha())
            cells = [*row.cells[:width], layout.separator.join(row.cells[width:])] if is_comment else None
        else:
            continue
        if cells:
            rows[k], found = row._replace(cells=cells), True
    return (rows, with_comment_column(layout)) if found else (body, layout)


def with_comment_column(layout: Layout) -> Layout:
    names = layout.names and [*layout.names, "comment"]
    return layout._replace(names=names, width=layout.width + 1, open_ended=True)


def _filled(column: Column) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return ~np.isnan(column)
    return as_numpy(pc.binary_length(pc.utf8_trim_whitespace(Texts.of(column).cells)).chunks) > 0


def _names_events(name: str, column: Column) -> bool:
    if _EVENTS.fullmatch(name) or type_by_name(name) == "stim":
        return True
    return (
        not isinstance(column, np.ndarray)
        and not all(map(str.strip, column[:20]))
        and not holds_numbers(column)
    )


def event_rows(columns: Sequence[Column], names: Sequence[str]) -> np.ndarray:
    """The rows that hold only a time and an event.

    An event stands in a column that most rows leave empty, so a row of gaps beside a label is still a fault.
    """
    none = np.empty(0, int)
    sparse = {j: _filled(column) for j, column in enumerate(columns) if _names_events(names[j], column)}
    sparse = {j: filled for j, filled in sparse.items() if 0 < filled.mean() < 0.5}
    others = [
        j
        for j, column in enumerate(columns if sparse else ())
        if j not in sparse
        and not may_count_rows(names[j], j)
        and (isinstance(column, np.ndarray) or holds_numbers(column))
    ]
    if len(others) < 2:
        return none
    events = np.logical_or.reduce(list(sparse.values()))
    for j in others:
        events &= ~_filled(columns[j])
        if not events.any():
            break
    return np.flatnonzero(events)


def seconds_in(cells: Sequence[str]) -> np.ndarray | None:
    """Times such as ``12:00:53.329``, after a date or not, in seconds. None unless several share a second."""
    if not re.search(_TIME_OF_DAY, cells[0]):
        return None
    if len(cells) < 20 or len({re.sub(r"(:\d\d)[.,]\d+", r"\1", cell) for cell in cells[:20]}) > 10:
        return None
    if cells[0] == cells[len(cells) - 1]:
        return None
    times = pc.extract_regex(Texts.of(cells).cells, _TIME_OF_DAY)
    if times.null_count:
        return None
    hours, minutes, seconds = (
        as_numpy(pc.replace_substring(part, ",", ".").cast(pa.float64()).chunks) for part in times.flatten()
    )
    return np.unwrap(3600 * hours + 60 * minutes + seconds, period=12 * 3600)  # noon or midnight is no pause
