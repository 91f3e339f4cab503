"""From a standardized sum of weighted squares to a p-value."""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import ArrayLike
from scipy.special import gammaincc

_NODES, _WEIGHTS = hermegauss(9)


def upper_tail(deviate: ArrayLike, skewness: ArrayLike, dominance: ArrayLike) -> np.ndarray:
    """The chance that a variable of mean 0, variance 1 and this ``skewness`` exceeds ``deviate``.

    The law is a gamma variable, for the few largest squares, plus a normal one for the many small.
    ``dominance`` is the former's share of the variance. For weights w, four moments agree when it is
    sum(w^3)^2 / (sum(w^2) sum(w^4)). A gamma law alone would miss either the 5% point or the far tail.
    """
    share = np.minimum(dominance, 1)[..., None]
    rest = (np.asarray(deviate)[..., None] - np.sqrt(1 - share) * _NODES) / np.sqrt(share)
    # An extreme skewness gathers the mass at one point, and would make any value above that look rare.
    capped = np.clip(np.asarray(skewness)[..., None] / share**1.5, 1e-3, np.maximum(np.sqrt(8), rest))
    shape = 4 / capped**2
    tails = gammaincc(shape, np.maximum(shape + np.sqrt(shape) * rest, 0))
    return np.minimum(tails @ _WEIGHTS / _WEIGHTS.sum(), 1)


def spectral_shape(weights: np.ndarray, axis: int | tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The skewness, over that of one square, and the dominance of a sum of squares with these weights."""
    second, third, fourth = (((abs(weights) + 1e-30) ** power).sum(axis=axis) for power in (2, 3, 4))
    return third / second**1.5, third**2 / (second * fourth)


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Holm's (1979) adjustment of a vector of p-values for their number."""
    order, adjusted = np.argsort(pvalues), np.empty_like(pvalues)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1)
