"""Two ways to carry any density over to (0, 1), free of location and scale."""

from typing import Any

import numpy as np
from scipy import stats

from .._core.checks import require_count
from ._law import Law, Unmeasurable
from ._majorization import UnitDensity, step_density
from ._variable import Variable, each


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
