"""Partial orders of distributions, read from the shift function."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from .._utils.validation import require_choice, require_positive
from ._law import Unmeasurable
from ._variable import Variable, each

ORDERS = ("location", "dispersion", "skewness", "kurtosis", "dilation")
_ROUNDING = 1e-7
_LEAST_SAMPLES = 40


class Shift(NamedTuple):
    """``points + shift`` are the quantiles of y where ``points`` are those of x."""

    points: np.ndarray
    shift: np.ndarray


def shift_function(x: Any, y: Any, points: ArrayLike | None = None) -> Shift:
    """Delta(t) = G^-1(F(t)) - t, for x ~ F and y ~ G, so that x + Delta(x) is distributed as y.

    Each of x and y is a distribution or a sample. ``points`` are by default the percentiles of x.

    Examples
    --------
    >>> from scipy import stats
    >>> shift_function(stats.norm(), stats.norm(1, 2), [0, 1]).shift.round(6)
    array([1., 2.])
    """

    def measure(x: Variable, y: Variable) -> Shift:
        t = x.smooth_quantile(np.arange(1, 100) / 100) if points is None else np.asarray(points, float)
        if not np.isfinite(t).all():
            raise ValueError("points must be finite.")
        return Shift(t, y.smooth_quantile(x.cdf(t)) - t)

    return each(measure, x, y)


def verdict(margins: np.ndarray, slack: np.ndarray | float) -> str:
    """How the first of two things stands to the second, which exceeds it if no margin is negative."""
    less, greater = np.all(margins >= -slack), np.all(margins <= slack)
    return "equal" if less and greater else "less" if less else "greater" if greater else "neither"


def _levels(size: float) -> np.ndarray:
    """Probabilities, denser in the tails, with enough samples between them to judge a slope."""
    if size < _LEAST_SAMPLES:
        raise Unmeasurable(f"it has {size} samples, and an order needs at least {_LEAST_SAMPLES}")
    if size == np.inf:
        return expit(np.linspace(-12, 12, 241))
    reach = np.log(size) / 2
    return expit(np.linspace(-reach, reach, 2 * round(reach) + 1))


def _rises(values: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value less each earlier one, and the errors of those differences."""
    earlier, later = np.triu_indices(len(values), 1)
    return values[later] - values[earlier], np.hypot(errors[later], errors[earlier])


def _margins(x: Variable, y: Variable, order: str) -> tuple[np.ndarray, np.ndarray]:
    """Quantities without unit that are not negative if y exceeds x, and their standard errors."""
    u = _levels(min(x.size, y.size))
    qx, qy = x.smooth_quantile(u), y.smooth_quantile(u)
    unit = min(np.ptp(q[[len(u) // 2 - 1, len(u) // 2 + 1]]) for q in (qx, qy))
    if order == "location":
        spreads = (
            np.gradient(q, logit(u)) / np.sqrt(u * (1 - u) * size) for q, size in ((qx, x.size), (qy, y.size))
        )
        return (qy - qx) / unit, np.hypot(*spreads) / unit
    if order == "dilation":  # by the absolute Lorenz curves
        if not np.isfinite([x.mean, y.mean]).all():
            raise Unmeasurable("the dilation order needs finite means")
        (lower_x, error_x), (lower_y, error_y) = x.lower_deviations(u), y.lower_deviations(u)
        return (lower_x - lower_y) / unit, np.hypot(error_x, error_y) / unit
    # The slope of t + Delta(t). The error of a log spacing depends only on how many samples it covers,
    # and on the grain of floats, in which the quantiles beside a pole are lost.
    grains = [16 * np.spacing(np.maximum(abs(q[1:]), abs(q[:-1]))) for q in (qx, qy)]
    dx, dy = np.maximum(np.diff(qx), grains[0]), np.maximum(np.diff(qy), grains[1])
    log_slopes = np.log(dy / dx)
    errors = np.sqrt((1 / x.size + 1 / y.size) / np.diff(u)) + 20 * (grains[0] / dx + grains[1] / dy)
    if order == "dispersion":
        return log_slopes, errors
    if order == "skewness":
        return _rises(log_slopes, errors)
    half = len(log_slopes) // 2
    outward = [_rises(log_slopes[side], errors[side]) for side in (np.s_[half - 1 :: -1], np.s_[half:])]
    return np.r_[outward[0][0], outward[1][0]], np.r_[outward[0][1], outward[1][1]]


def compare(x: Any, y: Any, order: str, *, n_errors: float = 3.5) -> str | np.ndarray:
    """Whether x is ``"less"`` or ``"greater"`` than y in a partial order, ``"equal"``, or ``"neither"``.

    | ``order`` | x is less than y when |
    |---|---|
    | ``"location"`` | the ``shift_function`` is nowhere negative |
    | ``"dispersion"`` | it never falls |
    | ``"skewness"`` | it is convex |
    | ``"kurtosis"`` | it is concave below the median and convex above (meant for symmetric variables) |
    | ``"dilation"`` | E C(x - E x) <= E C(y - E y) for every convex C |

    Each of x and y is a distribution or a sample. With a sample, a breach counts only beyond
    ``n_errors`` standard errors, so ``"equal"`` means that the data cannot tell the two apart.

    Examples
    --------
    >>> from scipy import stats
    >>> compare(stats.norm(), stats.laplace(), "kurtosis")
    'less'
    >>> compare(stats.norm(), stats.norm(0, 2), "location")
    'neither'
    """
    require_choice(order, "order", ORDERS)
    require_positive(n_errors, "n_errors")

    def measure(x: Variable, y: Variable) -> str:
        margins, errors = _margins(x, y, order)
        return verdict(margins, n_errors * errors + _ROUNDING)

    return each(measure, x, y)
