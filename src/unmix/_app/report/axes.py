"""Plots with axes. The page stretches a plot's lines, and sets its ticks around them as text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LEVELS = 250
"""The height of the box in which lines are drawn, in whole numbers."""


class Axis(NamedTuple):
    """A unit, and ticks as pairs of a label and its place, in percent from the left or from the foot."""

    unit: str
    ticks: list[tuple[str, float]]


class Line(NamedTuple):
    """An SVG path with one step across for each value, and the CSS class that colours it."""

    path: str
    style: str = ""


class Plot(NamedTuple):
    """Lines in a box of ``width`` by ``levels``, or a picture, between two axes."""

    caption: str
    x: Axis
    y: Axis
    lines: Sequence[Line] = ()
    width: int = 1
    image: str = ""
    levels: int = LEVELS


def round_number(size: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that does not exceed ``size``."""
    decade = 10.0 ** np.floor(np.log10(size))
    return float(max(factor * decade for factor in (1, 2, 5) if factor * decade <= size * (1 + 1e-9)))


def number(value: float) -> str:
    """A tick's label, with a true minus sign."""
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e9 and value % 1 == 0 else f"{value + 0.0:.7g}"
    return text.replace("-", "\N{MINUS SIGN}")


def axis(values: np.ndarray | Sequence[float], unit: str, count: int = 4) -> Axis:
    """About ``count`` round ticks among rising ``values``, which are drawn evenly spaced and may jump."""
    low, high = values[0], values[-1]
    if not high > low:
        return Axis(unit, [(number(low), 0.0)])
    step = round_number(1.4 * (high - low) / count)
    marks = step * np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1)
    places = np.interp(marks, values, np.linspace(0, 100, len(values))).round(1)
    apart = np.diff(places, prepend=-100) > 40 / count  # within a jump, several ticks fall on one place
    return Axis(unit, list(zip(map(number, marks[apart]), places[apart].tolist(), strict=True)))


def line(y: np.ndarray, low: float, high: float, style: str = "", levels: int = LEVELS) -> Line:
    """The line of evenly spaced values, in a box of so many ``levels`` from ``low`` to ``high``."""
    down = np.rint(np.nan_to_num((high - y) / (high - low or 1)).clip(-0.01, 1.01) * levels).astype(int)
    return Line(f"M0 {down[0]}l1 " + " 1 ".join(map(str, np.diff(down).tolist() or [0])), style)


def plot(
    caption: str,
    x: Axis,
    curves: Sequence[tuple[np.ndarray, str]],
    unit: str,
    limits: tuple[float, float] | None = None,
    n_ticks: int = 3,
) -> Plot:
    """A plot of ``curves``, each with its style. By default it reaches a little beyond their extremes."""
    if limits is None:
        low, high = min(y.min() for y, _ in curves), max(y.max() for y, _ in curves)
        limits = low - 0.04 * (high - low), high + 0.04 * (high - low)
    lines = [line(y, *limits, style) for y, style in curves]
    return Plot(caption, x, axis(limits, unit, n_ticks), lines, max(len(curves[0][0]) - 1, 1))


def time_axis(rows: np.ndarray, rate: float | None, count: int = 5) -> Axis:
    """The axis of values that lie at these rows."""
    return axis(rows / (rate or 1), "s" if rate else "row", count)
