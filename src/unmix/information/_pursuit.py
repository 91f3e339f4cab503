"""The limiting distribution of the projection-pursuit estimate.

A direction w is stationary where E g(y) z is parallel to it, with g the derivative of the index in the output
y. Linearizing that, and the whitening, gives normal errors whose variances depend on three moments of each
source's g (Miettinen, Taskinen, Nordhausen and Oja 2015, *Fourth moments and independent component analysis*,
Statistical Science 30, for g = y^3).
"""

from typing import Any, NamedTuple

import numpy as np

from .._density.gaussian import NORMAL_LOG_COSH
from .._utils.validation import (
    describe_channel,
    finite_samples,
    require_choice,
    skewness_and_kurtosis,
    varies,
)
from ._measures import efficiency, negentropy

_INDICES = ("negentropy", "cumulant", "skewness", "kurtosis", "logcosh")


class _Moments(NamedTuple):
    """For each source: its index, Var g(y), E g(y) y and E g'(y)."""

    value: np.ndarray
    variance: np.ndarray
    product: np.ndarray
    slope: np.ndarray


def _moments(Y: np.ndarray, index: str) -> _Moments:
    if index == "negentropy":  # g is p' / p, whose moments follow from the Fisher information
        fisher = np.maximum(efficiency(Y), 1)
        return _Moments(np.asarray(negentropy(Y)), fisher, -np.ones_like(fisher), -fisher)
    if index == "logcosh":
        excess, tanh = np.mean(np.logaddexp(Y, -Y), axis=0) - np.log(2) - NORMAL_LOG_COSH, np.tanh(Y)
        value, g, slope = excess**2, excess * tanh, excess * (1 - tanh**2)
    else:
        skewness, kurtosis = skewness_and_kurtosis(Y)
        skewness, kurtosis = skewness * (index != "kurtosis"), kurtosis * (index != "skewness")
        value = skewness**2 / 12 + kurtosis**2 / 48
        g, slope = (skewness / 2 + kurtosis / 6 * Y) * Y * Y, (skewness + kurtosis / 2 * Y) * Y
    return _Moments(value, g.var(axis=0), np.mean(g * Y, axis=0), slope.mean(axis=0))


def pursuit_variances(sources: Any, index: str = "negentropy", algorithm: str = "parallel") -> np.ndarray:
    """The limiting variances of the errors of ``ProjectionPursuit``, for independent rows.

    With W the estimated unmixing and A the true mixing, in the same order and signs, sqrt(N) (W A - I) tends
    to a normal matrix of mean zero. Entry (k, l) says how much of source l is in output k. Entries (k, l) and
    (l, k) add up to a variable of variance 1, which gives their covariance.

    Parameters
    ----------
    sources : array of shape (n_samples, n_sources)
        The estimated sources, or a large sample of the true ones. Their scale does not matter.
    index : {"negentropy", "cumulant", "skewness", "kurtosis", "logcosh"}
    algorithm : {"parallel", "deflation"}
        As in ``ProjectionPursuit``.

    Returns
    -------
    ndarray of shape (n_sources, n_sources)
        The root of an entry over N is a standard error. It is huge or infinite for two sources that look
        Gaussian to the index.

    Examples
    --------
    >>> S = np.random.default_rng(0).uniform(size=(200_000, 2))
    >>> pursuit_variances(S, "kurtosis").round(1)
    array([[0.2, 0.5],
           [0.5, 0.2]])
    """
    require_choice(index, "index", _INDICES)
    deflation = require_choice(algorithm, "algorithm", ("parallel", "deflation")) == "deflation"
    S = finite_samples(sources, min_samples=10, name="sources")
    if not (varying := varies(S)).all():
        raise ValueError(f"In sources, {describe_channel(int(varying.argmin()), None)} is constant.")
    Y = (S - S.mean(axis=0)) / S.std(axis=0)
    value, variance, product, slope = _moments(Y, index)
    noise, curvature = variance - product**2, product - slope
    with np.errstate(divide="ignore", invalid="ignore"):
        if deflation:  # an earlier direction fixes the pair, and a later one is merely uncorrelated with it
            own = noise / curvature**2
            variances = np.where(value[:, None] >= value, own[:, None], own + 1)
        else:
            variances = (noise[:, None] + noise + curvature**2) / (curvature[:, None] + curvature) ** 2
    np.fill_diagonal(variances, (skewness_and_kurtosis(Y)[1] + 2) / 4)
    return np.where(np.isnan(variances), np.inf, variances)
