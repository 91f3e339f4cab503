"""The density swap: an exchange of two pieces of a density's graph, which keeps its information."""

from typing import Any

import numpy as np
from scipy import stats

from .._utils.validation import require_positive
from ._law import Law
from ._majorization import UnitDensity
from ._variable import as_columns, is_distribution


def _exchanged(t: np.ndarray, a: float, b: float, width: float) -> np.ndarray:
    """The points of [a, a + width) moved to [b, b + width), and the reverse."""
    return np.where(
        (a <= t) & (t < a + width), t + (b - a), np.where((b <= t) & (t < b + width), t - (b - a), t)
    )


class _Swapped(stats.rv_continuous):
    """Five pieces of another distribution, each moved by its own distance."""

    def __init__(self, law: Law, swap: tuple[float, float, float]) -> None:
        a, b, width = self.swap = swap
        self.law, self.cuts = law, np.array([-np.inf, a, a + width, b, b + width, np.inf])
        self.moves = np.array([0, b - a, 0, a - b, 0])
        self.below = law.cdf(self.cuts[:-1] + self.moves)  # the mass before each piece, where it came from
        masses = np.diff(law.cdf(self.cuts))[[0, 3, 2, 1, 4]]
        self.before, filled = np.cumsum(masses) - masses, masses > 0
        starts = np.maximum(self.cuts[:-1], law.ends[0] - self.moves)[filled]
        stops = np.minimum(self.cuts[1:], law.ends[1] - self.moves)[filled]
        super().__init__(a=starts[0], b=stops[-1], name="swapped")
        heights = law.log_density(self.cuts[1:-1])
        self.jumps = not np.allclose(heights[:2], heights[2:])

    def _logpdf(self, t: np.ndarray) -> np.ndarray:
        return self.law.log_density(_exchanged(t, *self.swap))

    def _pdf(self, t: np.ndarray) -> np.ndarray:
        return np.exp(self._logpdf(t))

    def _cdf(self, t: np.ndarray) -> np.ndarray:
        piece = np.searchsorted(self.cuts[1:-1], t, "right")
        return self.before[piece] + self.law.cdf(t + self.moves[piece]) - self.below[piece]

    def _ppf(self, u: np.ndarray) -> np.ndarray:
        piece = np.searchsorted(self.before[1:], u, "right")
        return self.law.quantile(u - self.before[piece] + self.below[piece]) - self.moves[piece]

    def _munp(self, order: int) -> float:
        return Law(self).support.integral(lambda t, log_f: t**order * np.exp(log_f))


def density_swap(x: Any, a: float, b: float, width: float) -> Any:
    """Exchange the pieces of a density over [a, a + width) and [b, b + width).

    H, H*, H** and the measures of f* stay as they are, while variance and kurtosis move: information
    is not a matter of spread. A sample, a distribution or a ``UnitDensity`` comes back in its kind.

    Examples
    --------
    >>> density_swap([0.5, 1.5, 2.5, 3.5], a=0, b=2, width=1)
    array([2.5, 1.5, 0.5, 3.5])
    """
    if not -np.inf < a + require_positive(width, "width") <= b + 1e-12 * width < np.inf:
        raise ValueError(
            f"The pieces must be apart, with a + width <= b, but a={a}, b={b} and width={width}."
        )
    if is_distribution(x):
        return _Swapped(Law(x), (a, b, width))
    if not isinstance(x, UnitDensity):
        columns, single = as_columns(x)
        return _exchanged(columns[:, 0] if single else columns, a, b, width)
    if a < 0 or b + width > 1 or x.heights.ndim > 1:
        raise ValueError("A UnitDensity must be that of one variable, and both pieces must lie in (0, 1).")
    edges = np.unique(np.r_[1, _exchanged(x.edges, a, b, width), a, a + width, b, b + width].round(14))
    origins = _exchanged((edges[1:] + edges[:-1]) / 2, a, b, width)
    return x._replace(edges=edges, heights=x.heights[np.searchsorted(x.edges, origins) - 1])
