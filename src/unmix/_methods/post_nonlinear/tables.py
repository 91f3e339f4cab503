"""Increasing maps of a channel, kept as tables ``(2, n_knots)`` of arguments and values."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

_SPACING = 0.05  # of the knots, in normal scores
_END = 0.5  # the stretch of values at each end whose slope is continued


def score_table(x: np.ndarray, quantile: Callable[[np.ndarray], np.ndarray] = ndtri) -> np.ndarray:
    """The map that gives the sample ``x`` the law of this ``quantile`` function. Ties share a mid-rank."""
    ordered, N = np.sort(x).astype(float), len(x)
    reach = -ndtri(0.5 / N)
    ranks = (N * ndtr(np.linspace(-reach, reach, int(2 * reach / _SPACING) + 2))).astype(int)
    knots = np.unique(ordered[ranks])
    middle = (np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")) / 2
    return np.array([knots, quantile(middle / N)])


def straight_table(mean: float, deviation: float) -> np.ndarray:
    """The map that only standardizes. Knots at every power of ten keep it precise, near and far."""
    values = np.r_[-np.logspace(9, 0, 10), np.logspace(0, 9, 10)]
    return np.array([mean + deviation * values, values])


def _ends(table: np.ndarray) -> list[tuple[float, float, float, float]]:
    """For each end: its argument and value, and the signed steps in both over the last stretch."""
    arguments, values = table
    stretch = min(_END, values[-1] - values[0])
    return [
        (arguments[end], values[end], arguments[end] - np.interp(values[end] - step, values, arguments), step)
        for end, step in ((0, -stretch), (-1, stretch))
    ]


def forward(table: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Interpolate. Beyond the table the map grows like a logarithm, since the distortion there is unknown."""
    y = np.interp(x, *table)
    for argument, value, run, rise in _ends(table):
        if run:
            beyond = np.flatnonzero((x - argument) / run > 0)
            y[beyond] = value + rise * np.arcsinh((x[beyond] - argument) / run)
    return y


def backward(table: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The inverse of ``forward``."""
    x = np.interp(y, *table[::-1])
    for argument, value, run, rise in _ends(table):
        if run:
            beyond = np.flatnonzero((y - value) / rise > 0)
            x[beyond] = argument + run * np.sinh(np.minimum((y[beyond] - value) / rise, 300))
    return x


def each_channel(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], tables: list[np.ndarray], block: np.ndarray
) -> np.ndarray:
    """``forward`` or ``backward`` of each column of ``block``, by its own table."""
    columns = np.ascontiguousarray(block.T, float)
    return np.array([function(table, x) for table, x in zip(tables, columns, strict=True)]).T
