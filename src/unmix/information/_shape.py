"""Location, dispersion, skewness and kurtosis: by moments, cumulants and quantiles."""

from math import comb
from typing import Any

import numpy as np

from .._utils.validation import require_choice, require_count, require_positive
from ._law import Unmeasurable
from ._variable import Measure, Variable, each

MAX_ORDER = 100


def _tail_share(value: float, name: str, *, median: bool = False) -> float:
    if require_positive(value, name) > 0.5 or (value == 0.5 and not median):
        raise ValueError(f"{name} is the share of one tail, so it must be below 0.5, not {value!r}.")
    return value


def _ratio(numerator: float, spread: float) -> float:
    if spread == 0:
        raise Unmeasurable("the quantiles that measure its spread are equal")
    return float(numerator / spread)


def _range(x: Variable, u: float) -> float:
    return float(np.ptp(x.quantile(np.array([u, 1 - u]))))


def _unit(x: Variable) -> float:
    """A length in which to take powers: the deviation, where that is of any use."""
    return x.deviation if 0 < x.deviation < np.inf else 1.0


def unit_cumulant(x: Variable, order: int) -> float:
    """The cumulant of the standardized variable, for an order of at least 3."""
    if x.deviation == 0:
        raise Unmeasurable("it is constant")
    if x.deviation == np.inf:
        return np.nan
    # The moment just below the order is multiplied by the mean, which is zero.
    moments = [1.0, 0.0, 1.0]
    moments += [0 if k == order - 1 else x.moment(k, x.deviation) for k in range(3, order + 1)]
    if not np.isfinite(moments[-1]):
        return moments[-1]
    cumulants = [0.0]
    for k in range(1, order + 1):
        cumulants.append(
            moments[k] - sum(comb(k - 1, j - 1) * cumulants[j] * moments[k - j] for j in range(1, k))
        )
    return cumulants[-1]


def _order(order: int, minimum: int) -> int:
    if require_count(order, "order", minimum) > MAX_ORDER:
        raise ValueError(f"order must be at most {MAX_ORDER}, not {order}.")
    return order


def cumulant(x: Any, order: int, *, standardize: bool = False) -> Measure:
    """The cumulant of any order: 1 is the mean, 2 the variance. Sample moments divide by n.

    Cumulants add over independent terms. ``standardize`` takes them of (x - mean) / deviation.
    One that a distribution lacks is infinite, or NaN if it has no sign.

    Examples
    --------
    >>> from scipy import stats
    >>> round(cumulant(stats.expon(), 5), 6)
    24.0
    """

    def measure(x: Variable) -> float:
        if order == 1:
            return 0.0 if standardize else x.mean
        if x.deviation == 0 and not standardize:
            return 0.0
        standardized = 1.0 if order == 2 else unit_cumulant(x, order)
        return standardized if standardize else standardized * float(np.power(x.deviation, order))

    _order(order, 1)
    return each(measure, x)


def location(x: Any, method: str = "moment", *, u: float = 0.5) -> Measure:
    """The mean, or with ``method="quantile"`` the midpoint of q(u) and q(1 - u): by default the median."""
    if require_choice(method, "method", ("moment", "cumulant", "quantile")) != "quantile":
        return cumulant(x, 1)
    levels = np.array([_tail_share(u, "u", median=True), 1 - u])
    return each(lambda x: float(x.quantile(levels).mean()), x)


def dispersion(x: Any, method: str = "moment", *, order: float = 2, u: float = 0.25) -> Measure:
    """A measure S with S(a x + b) = |a| S(x). By default, the standard deviation.

    Parameters
    ----------
    x : distribution or sample
    method : {"moment", "cumulant", "quantile"}
        (E |x - E x|^order)^(1 / order); |cumulant|^(1 / order), whose square is subadditive; or
        q(1 - u) - q(u).
    order : float
        At least 1 for a moment; a whole number of at least 2 for a cumulant.
    u : float
    """
    if require_choice(method, "method", ("moment", "cumulant", "quantile")) == "quantile":
        _tail_share(u, "u")
        return each(lambda x: _range(x, u), x)
    if order == 2:
        return each(lambda x: x.deviation, x)
    if method == "cumulant":
        k = _order(order, 2)  # type: ignore[arg-type]
        return each(lambda x: x.deviation and x.deviation * abs(unit_cumulant(x, k)) ** (1 / k), x)
    if require_positive(order, "order") < 1:
        raise ValueError(f"order must be at least 1, not {order!r}.")
    return each(lambda x: _unit(x) * x.moment(order, _unit(x), signed=False) ** (1 / order), x)


def skewness(x: Any, method: str = "moment", *, u: float = 0.25) -> Measure:
    """A measure of asymmetry, which changes sign when x does.

    Parameters
    ----------
    x : distribution or sample
    method : {"moment", "cumulant", "quantile", "pearson"}
        The third standardized moment, which is also the cumulant; (q(u) + q(1 - u) - 2 median) /
        (q(1 - u) - q(u)), Bowley's by default; or (mean - median) / deviation.
    u : float
    """

    def measure(x: Variable) -> float:
        if method in ("moment", "cumulant"):
            return unit_cumulant(x, 3)
        low, median, high = x.quantile(np.array([u, 0.5, 1 - u]))
        if method == "pearson":
            return _ratio(x.mean - median, x.deviation)
        return _ratio((high - median) - (median - low), high - low)

    require_choice(method, "method", ("moment", "cumulant", "quantile", "pearson"))
    _tail_share(u, "u")
    return each(measure, x)


def kurtosis(x: Any, method: str = "cumulant", *, u: float = 0.05, v: float = 0.25) -> Measure:
    """A measure of the tails' weight, free of location and scale. By default the excess, as in SciPy.

    Parameters
    ----------
    x : distribution or sample
    method : {"cumulant", "moment", "quantile", "moors"}
        The fourth standardized cumulant (0 for a normal) or moment (3); (q(1 - u) - q(u)) /
        (q(1 - v) - q(v)); or Moors' ratio of octiles.
    u, v : float
        With u < v.

    Examples
    --------
    >>> from scipy import stats
    >>> round(kurtosis(stats.laplace()), 6), round(kurtosis(stats.uniform(), "moors"), 6)
    (3.0, 1.0)
    """

    def measure(x: Variable) -> float:
        if method == "quantile":
            return _ratio(_range(x, u), _range(x, v))
        if method == "moors":
            return _ratio(_range(x, 1 / 8) - _range(x, 3 / 8), _range(x, 1 / 4))
        return unit_cumulant(x, 4) + 3 * (method == "moment")

    require_choice(method, "method", ("cumulant", "moment", "quantile", "moors"))
    if _tail_share(u, "u") >= _tail_share(v, "v"):
        raise ValueError(f"u must be below v, but they are {u} and {v}.")
    return each(measure, x)
