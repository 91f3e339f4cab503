"""What the report shows of a cleaning: channels before and after, the check, and the table to review."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import _curves as curves
from ..cleaned import Cleaning
from ..cleaning_text import NOUNS
from ..comparison import Comparison, Excerpt
from ..components_table import COLUMNS, table_path, table_rows
from . import axes
from .cards import shown_band
from .sensors import Group, shares_a_unit

_MOST_CHANNELS = 24
_MOST_CHANGED = 8  # of those, the channels that change most; the others are spread evenly
_COLUMNS = 450
_LEVELS_A_CHANNEL = 60
_HEADROOM = (1, 6)  # traces: the least and the most room above the first channel, and below the last
_CAPTIONS = {
    "eye": "The worst eye artefact",
    "muscle": "The worst burst of muscle",
    "electrode": "The worst electrode fault",
    "heart": "Usual heartbeats",
    "change": "The largest change",
    "quiet": "Between artefacts, where little should change",
}


class CheckTable(NamedTuple):
    """The check's figures in words: a heading, and a row for all channels and for each."""

    heading: list[str]
    rows: list[list[str]]
    away: float


class Review(NamedTuple):
    """The table that the page saves: its name, and its cells with the header first."""

    name: str
    rows: list[list[str]]


def _shown_channels(change: np.ndarray) -> np.ndarray:
    most = np.argsort(change)[::-1][:_MOST_CHANGED]
    others = np.delete(np.arange(len(change)), most)
    return np.sort([*most, *others[curves.spread(len(others), _MOST_CHANNELS - len(most))]])


def _spacings(excerpt: Excerpt, groups: list[Group]) -> np.ndarray:
    """For each channel, the round amplitude from one trace to the next.

    It lets the cleaned signal be read, unless the artefact would then cover more than six traces.
    """
    spacings = np.ones(len(excerpt.before))
    for group in groups:
        usual = np.quantile(excerpt.after[group.rows].std(axis=1), 0.8)
        peak = np.quantile(abs(excerpt.before[group.rows]), 0.995, axis=1).max()
        spacings[group.rows] = axes.round_number(max(8 * usual, peak / 2.5) or 1)
    return spacings


def _stacked(excerpt: Excerpt, cleaning: Cleaning, groups: list[Group]) -> axes.Plot:
    """Many channels, one below the other, each over its former self."""
    comparable = shares_a_unit(cleaning)
    each = [Group("", np.array([row]), "", 1.0) for row in range(len(excerpt.before))]
    spacings = _spacings(excerpt, groups if comparable else each)
    rows = _shown_channels((excerpt.before - excerpt.after).std(axis=1) / spacings)
    traces, after = (
        curves.traces((values[rows] / spacings[rows, None]).T, _COLUMNS).y - np.arange(len(rows))
        for values in (excerpt.before, excerpt.after)
    )
    last = 1 - len(rows)
    low, high = last - np.clip(last - traces.min(), *_HEADROOM), np.clip(traces.max(), *_HEADROOM)
    levels = round(_LEVELS_A_CHANNEL * (high - low))
    lines = [axes.line(trace, low, high, "before", levels) for trace in traces.T]
    lines += [axes.line(trace, low, high, "", levels) for trace in after.T]
    names = cleaning.channels
    ticks = [(names[row], round(100 * (-place - low) / (high - low), 1)) for place, row in enumerate(rows)]
    steps = [
        f"{axes.number(spacings[group.rows[0]] * group.factor)} {group.unit or 'input units'}"
        for group in groups
    ]
    scale = f"{' or '.join(steps)} between traces" if comparable else "each on its own scale"
    x = axes.time_axis(excerpt.first + np.array([0, excerpt.before.shape[1] - 1]), cleaning.recording.rate, 6)
    return axes.Plot(
        _CAPTIONS[excerpt.kind], x, axes.Axis(scale, ticks), lines, len(traces) - 1, levels=levels
    )


def stacked_traces(comparison: Comparison, cleaning: Cleaning, groups: list[Group]) -> list[axes.Plot]:
    """A plot for each excerpt."""
    return [_stacked(excerpt, cleaning, groups) for excerpt in comparison.excerpts]


def _mean_power(decibels: np.ndarray) -> np.ndarray:
    top = decibels.max()
    return top + 10 * np.log10(np.mean(10 ** ((decibels - top) / 10), axis=1) + 1e-30)


def spectra(comparison: Comparison, cleaning: Cleaning, groups: list[Group]) -> Iterator[axes.Plot]:
    """For each type of channel, the mean spectrum. Then those of the channels that change most and least."""
    frequency, rate = comparison.before.x, cleaning.recording.rate
    band = shown_band(frequency, cleaning.recording)
    before, after = comparison.before.y[band], comparison.after.y[band]
    x = axes.axis(frequency[band], "Hz", 5) if rate else axes.axis((0, 0.5), "cycles")

    def pair(caption: str, group: Group, rows: np.ndarray) -> axes.Plot:
        old, new = (_mean_power(y[:, rows]) + 20 * np.log10(group.factor) for y in (before, after))
        top = max(old.max(), new.max()) + 2
        limits = max(min(old.min(), new.min()) - 2, top - 80), top
        return axes.plot(caption, x, [(old, "before"), (new, "")], group.decibels, limits, n_ticks=6)

    for group in groups if shares_a_unit(cleaning) else ():
        yield pair(f"Mean of {group.name or 'all channels'}", group, group.rows)
    rows = groups[0].rows[np.argsort(abs(before - after).mean(axis=0)[groups[0].rows])]
    for word, row in (("most", rows[-1]), ("least", rows[0])):
        yield pair(f"Changed {word}: {cleaning.channels[row]}", groups[0], np.array([row]))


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


def review_of(cleaning: Cleaning, report: Path) -> Review:
    """The table that belongs beside this ``report``."""
    name = table_path(Path(report.name.replace(".report.html", ".html"))).name
    return Review(name, [list(COLUMNS), *table_rows(cleaning.model, cleaning.labels, cleaning.removed or [])])
