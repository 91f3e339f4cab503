"""What the report shows of a cleaning: channels before and after, and the check."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ... import _curves as curves
from ..cleaned import Cleaning
from ..cleaning_text import NOUNS
from . import drawing
from .cards import Chart

_SECONDS = 15
_MOST_TRACES = 3
_MOST_VALUES = 2**22  # of a longer recording, the middle is shown


class CheckTable(NamedTuple):
    """The check's figures in words: a heading, and a row for all channels and for each."""

    heading: list[str]
    rows: list[list[str]]
    away: float


def _trace(name: str, before: np.ndarray, after: np.ndarray, rate: float | None, offset: int) -> Chart:
    """A channel over its former self, around a moment of much change. The most may be one outlying sample."""
    length = min(round(_SECONDS * (rate or 100)), len(before))
    change = np.nan_to_num(abs(before - after))[: len(before) // length * length].reshape(-1, length)
    start = length * int(np.quantile(change, 0.98, axis=1).argmax())
    pair = np.column_stack([before[start : start + length], after[start : start + length]])
    pair = np.nan_to_num(pair - np.nanmedian(pair[:, 1]) if np.isfinite(pair).any() else pair)
    x, y = curves.traces(pair, 1000)
    low, high = np.quantile(pair, [0.001, 0.999])
    behind, points = (drawing.path(x, line, low, high) for line in y.T)
    first, last = (
        f"{row / rate:,.0f} s" if rate else f"sample {row:,}"
        for row in (offset + start, offset + start + length)
    )
    return Chart(f"{name} before (grey) and after", points, first, last, behind)


def traces(cleaning: Cleaning) -> Iterator[Chart]:
    """The channels that change most, each in another way than those before it."""
    data, rate = cleaning.recording.data, cleaning.recording.rate
    start = max(len(data) - _MOST_VALUES // data.shape[1], 0) // 2
    rows = slice(start, len(data) - start)
    X, after = np.asarray(data[rows])[:, cleaning.fitted], cleaning.cleaned_rows[rows]
    every = len(X) // 20_000 + 1
    changes = np.nan_to_num(X[::every] - after[::every]).T
    changes /= np.maximum(cleaning.samples.std(axis=0), 1e-300)[:, None]
    changes = changes.clip(-5, 5)
    chosen, least = list[int](), 0.01 * np.vecdot(changes, changes).max()
    while len(chosen) < _MOST_TRACES and (powers := np.vecdot(changes, changes)).max() > least:
        chosen.append(row := int(powers.argmax()))
        changes -= np.outer(changes @ changes[row] / powers[row], changes[row])
    for row in chosen:
        yield _trace(cleaning.channels[row], X[:, row], after[:, row], rate, start)


def check_table(cleaning: Cleaning) -> CheckTable | None:
    if (check := cleaning.check) is None:
        return None
    columns = [
        [check.changed_overall, *check.changed],
        *([left.overall, *left.channels] for left in check.left.values()),
    ]
    rows = [
        [name, *("" if np.isnan(share) else f"{share:.0%}" for share in shares)]
        for name, *shares in zip(["All channels", *check.channels], *columns, strict=True)
    ]
    heading = ["Channel", "Changed between artefacts", *(f"Left of {NOUNS[kind]}" for kind in check.left)]
    return CheckTable(heading, rows, check.away)
