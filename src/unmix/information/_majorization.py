"""Information as concentration: discrete distributions, densities carried to (0, 1), and their order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import entr

from .._utils.validation import require_count, require_positive
from ._law import Law, Unmeasurable
from ._orderings import verdict
from ._variable import Variable, as_columns, each, is_distribution

_CELLS = 4096
_ROUNDING = 1e-9


class DiscreteInformation(NamedTuple):
    """H = -sum p log p, H* = sum p^2 and H** = max p."""

    entropy: float
    mean_probability: float
    peak_probability: float


class UnitDensity(NamedTuple):
    """A density on (0, 1), drawn as steps, with its information measures.

    Attributes
    ----------
    edges, heights : ndarray
        ``heights[k]`` holds from ``edges[k]`` to ``edges[k + 1]``.
    entropy, mean_density, peak_density : float
        H, H* and H**: 0, 1 and 1 for the uniform, which is the least informative. They are those of the
        density itself, however coarse the steps.
    """

    edges: np.ndarray
    heights: np.ndarray
    entropy: float
    mean_density: float
    peak_density: float

    @property
    def entropy_power(self) -> float:
        """exp(2 H)."""
        return np.exp(2 * self.entropy)


def _shares(weights: ArrayLike, name: str) -> np.ndarray:
    p = np.asarray(weights, float)
    if p.ndim != 1 or not p.size:
        raise ValueError(f"{name} must be a list of numbers, but has shape {p.shape}.")
    if (bad := np.flatnonzero(~(np.isfinite(p) & (p >= 0)))).size:
        raise ValueError(f"{name} must be finite and not negative, but {name}[{bad[0]}] is {p[bad[0]]}.")
    if not p.any():
        raise ValueError(f"{name} is all zeros.")
    return p / p.sum()


def discrete_information(p: ArrayLike) -> DiscreteInformation:
    """The information measures of probabilities or counts.

    Examples
    --------
    >>> discrete_information([4, 2, 1, 1])
    DiscreteInformation(entropy=1.213..., mean_probability=0.34375, peak_probability=0.5)
    """
    p = _shares(p, "p")
    return DiscreteInformation(float(entr(p).sum()), float(p @ p), float(p.max()))


def step_density(heights: ArrayLike, edges: ArrayLike | None = None) -> UnitDensity:
    """The density on (0, 1) that is proportional to ``heights`` between ``edges`` (or on equal cells)."""
    f = _shares(heights, "heights")
    edges = np.linspace(0, 1, len(f) + 1) if edges is None else np.asarray(edges, float)
    spans_unit = edges.shape == (len(f) + 1,) and np.allclose(edges[[0, -1]], [0, 1])
    if not (spans_unit and (np.diff(edges) > 0).all()):
        raise ValueError(f"For {len(f)} heights, edges must be {len(f) + 1} numbers that rise from 0 to 1.")
    widths = np.diff(edges)
    f /= f @ widths
    return UnitDensity(edges, f, float(entr(f) @ widths), float(f * f @ widths), float(f.max()))


def _unit_density(f: Any) -> UnitDensity:
    if isinstance(f, UnitDensity):
        if f.heights.ndim > 1:
            raise ValueError("This takes the density of one variable, not those of several columns.")
        return f
    if not is_distribution(f):
        return step_density(f)
    law, edges = Law(f), np.linspace(0, 1, _CELLS + 1)
    if law.ends[0] < 0 or law.ends[1] > 1:
        raise ValueError(
            "The distribution must lie in (0, 1). Take its density_quantile or relative_density."
        )
    heights = np.diff(law.cdf(edges)) * _CELLS
    return UnitDensity(edges, heights, law.entropy(), law.mean_density(), law.peak_density())


def decreasing_rearrangement(f: Any) -> UnitDensity:
    """The falling density on (0, 1) that spends as long at each height as ``f``, and so has its measures.

    ``f`` is a ``UnitDensity``, a distribution on (0, 1), or the heights of equal steps.

    Examples
    --------
    >>> decreasing_rearrangement([0.4, 2, 1.2, 0.4]).heights
    array([2. , 1.2, 0.4, 0.4])
    """
    f = _unit_density(f)
    order = np.argsort(-f.heights, kind="stable")
    return f._replace(edges=np.r_[0, np.cumsum(np.diff(f.edges)[order])], heights=f.heights[order])


def _concentration(f: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each length, the most mass that a set of that length holds."""
    f = decreasing_rearrangement(f)
    mass = np.r_[0, np.cumsum(f.heights * np.diff(f.edges))]
    return f.edges, mass / mass[-1]


def compare_information(p: Any, q: Any) -> str:
    """Whether p is ``"less"`` or ``"greater"`` than q by majorization, ``"equal"``, or ``"neither"``.

    The greater is the more concentrated, and has the larger value of every measure of information. Pass
    two vectors of probabilities or counts (the shorter is padded with zeros), or two densities on (0, 1),
    each a ``UnitDensity`` or a distribution.

    Examples
    --------
    >>> compare_information([0.4, 0.3, 0.15, 0.15], [0.5, 0.25, 0.125, 0.125])
    'less'
    """
    if not any(isinstance(f, UnitDensity) or is_distribution(f) for f in (p, q)):
        p, q = _shares(p, "p"), _shares(q, "q")
        p, q = (np.pad(f, (0, max(len(p), len(q)) - len(f))) for f in (p, q))
    first, second = _concentration(p), _concentration(q)
    lengths = np.union1d(first[0], second[0])
    return verdict(np.interp(lengths, *second) - np.interp(lengths, *first), _ROUNDING)


def _edges(n_cells: int | None, size: float) -> np.ndarray:
    if n_cells is None:
        n_cells = 1000 if size == np.inf else max(2, round(1.5 * size ** (1 / 3)))
    if require_count(n_cells, "n_cells") > min(size - 1, 10**7):
        raise ValueError(f"n_cells must be at most {min(size - 1, 10**7):,}, not {n_cells:,}.")
    return np.linspace(0, 1, n_cells + 1)


def density_quantile(x: Any, *, n_cells: int | None = None) -> UnitDensity:
    """The probability density quantile f*(u) = f(q(u)) / H* of Staudte (2017), with its measures.

    It determines the distribution up to location and positive scale, and is flat for a uniform.
    ``n_cells`` is the number of steps in which it is drawn.

    Examples
    --------
    >>> round(density_quantile(stats.laplace()).peak_density, 6)
    2.0
    """

    def measure(x: Variable) -> UnitDensity:
        measures, edges = x.quantile_density_measures(), _edges(n_cells, x.size)
        return UnitDensity(edges, x.quantile_density(edges), *measures, x.peak_density() / x.mean_density())

    return each(measure, x)


def _matching_normal(x: Variable) -> Law:
    if x.smooth_deviation == np.inf:
        raise Unmeasurable("it has no variance, so no normal matches it. Pass a reference")
    return Law(stats.norm(x.mean, x.smooth_deviation))


def relative_density(x: Any, reference: Any = None, *, n_cells: int | None = None) -> UnitDensity:
    """f:g, the density of G(x) where ``reference`` has the distribution function G, with its measures.

    It is flat only if x follows the reference. Its entropy is minus the Kullback-Leibler divergence,
    and its mean density is 1 plus the chi-square divergence.

    Parameters
    ----------
    x : distribution or sample
        For a sample ``peak_density`` is NaN, as it has no dependable estimate.
    reference : distribution or sample, optional
        By default the normal with the mean and variance of x, which gives f:phi. Against a sample, the
        measures are those of the steps.
    n_cells : int, optional
        The number of steps in which it is drawn.

    Examples
    --------
    >>> f_phi = relative_density(stats.laplace())
    >>> round(f_phi.entropy, 6), f_phi.mean_density
    (-0.072365, inf)
    """

    def measure(x: Variable, g: Variable | None = None) -> UnitDensity:
        g = _matching_normal(x) if g is None else g
        edges = _edges(n_cells, min(x.size, g.size))
        heights = np.diff(np.r_[0, x.cdf(g.smooth_quantile(edges[1:-1])), 1]) / np.diff(edges)
        if isinstance(g, Law):
            return UnitDensity(edges, heights, *x.relative_measures(g))
        return step_density(heights)

    return each(measure, x) if reference is None else each(measure, x, reference)


def _exchanged(t: np.ndarray, a: float, b: float, width: float) -> np.ndarray:
    """The points of [a, a + width) moved to [b, b + width), and the reverse."""
    in_first, in_second = (a <= t) & (t < a + width), (b <= t) & (t < b + width)
    return np.where(in_first, t + (b - a), np.where(in_second, t - (b - a), t))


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
