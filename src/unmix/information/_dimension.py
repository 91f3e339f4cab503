"""How many components are not Gaussian, from the eigenvalues of the fourth-moment scatter.

After Nordhausen, Oja, Tyler and Virta (2017), *Asymptotic and bootstrap tests for the dimension of the
non-Gaussian subspace*, IEEE Signal Processing Letters 24.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from .._moments.scatter import fourth_moment_scatter
from .._utils.linalg import inverse_root
from .._utils.resampling import RandomState, generator, resampled_pvalue
from .._utils.validation import channel_names, finite_samples, require_choice, require_count, require_positive
from ..preprocessing import whiten


class DimensionTest(NamedTuple):
    """A test of the hypothesis that no more than a given number of components are non-Gaussian."""

    statistic: float
    pvalue: float


class Dimension(NamedTuple):
    """The number of non-Gaussian components.

    ``pvalues[k]`` tests "no more than k", up to the first k that is not rejected. ``kurtosis`` estimates
    each component's excess kurtosis, from the least Gaussian to the most.
    """

    dimension: int
    pvalues: np.ndarray
    kurtosis: np.ndarray


def _kurtosis_axes(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(fourth_moment_scatter(Z))
    kurtosis = values - (len(values) + 2)
    order = np.argsort(-abs(kurtosis))
    return kurtosis[order], vectors[:, order]


class _Components:
    """The FOBI components of a recording, from the least Gaussian to the most."""

    def __init__(self, X: Any, method: str, n_resamples: int, random_state: RandomState) -> None:
        self.bootstrap = require_choice(method, "method", ("asymptotic", "bootstrap")) == "bootstrap"
        self.n_resamples, self.rng = n_resamples, generator(random_state)
        self.Z = whiten(finite_samples(X, min_samples=2), outliers=None, names=channel_names(X)).in_order()
        if len(self.Z) < (needed := 2 * self.Z.shape[1] + 10):
            raise ValueError(f"X has {len(self.Z)} samples, and at least {needed} are needed.")
        self.kurtosis, self.axes = _kurtosis_axes(self.Z)
        self.sigma = np.vecdot(self.Z, self.Z).var() + 8

    def test(self, k: int) -> DimensionTest:
        N, rest = len(self.Z), self.kurtosis[k:]
        r = len(rest)
        if not self.bootstrap:
            statistic = N * (r * rest.var() / (2 * self.sigma) + rest.mean() ** 2 / (2 * self.sigma / r + 4))
            return DimensionTest(float(statistic), float(chdtrc(r * (r + 1) / 2, statistic)))
        signal = self.Z @ self.axes[:, :k]

        def replicate(rng: np.random.Generator) -> float:
            Y = np.hstack([signal[rng.integers(N, size=N)], rng.standard_normal((N, r))])
            Y -= Y.mean(axis=0)
            return N * np.sum(_kurtosis_axes(Y @ inverse_root(Y.T @ Y / N))[0][k:] ** 2)

        statistic = N * rest @ rest
        return DimensionTest(
            float(statistic), float(resampled_pvalue(statistic, replicate, self.n_resamples, self.rng))
        )


def dimension_test(
    X: Any,
    dimension: int,
    method: str = "asymptotic",
    *,
    n_resamples: int = 199,
    random_state: RandomState = None,
) -> DimensionTest:
    """Test that no more than ``dimension`` components of ``X`` are non-Gaussian.

    The arguments and assumptions are those of ``non_gaussian_dimension``.
    """
    components = _Components(X, method, n_resamples, random_state)
    if require_count(dimension, "dimension", 0) >= (rank := len(components.kurtosis)):
        raise ValueError(f"X has rank {rank}, so dimension must be below that, not {dimension}.")
    return components.test(dimension)


def non_gaussian_dimension(
    X: Any,
    method: str = "asymptotic",
    *,
    level: float = 0.05,
    n_resamples: int = 199,
    random_state: RandomState = None,
) -> Dimension:
    """Count the non-Gaussian sources of ``X``: the first k = 0, 1, ... that a test does not reject.

    The rows are taken as independent. A source without excess kurtosis passes for Gaussian.

    Parameters
    ----------
    X : array of shape (n_samples, n_channels)
    method : {"asymptotic", "bootstrap"}
    level : float
        The level of each test, and so about the chance of counting too many.
    n_resamples : int
    random_state : int or Generator, optional
        For the bootstrap. By default its seed is fixed.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> non_gaussian_dimension(make_mixture("bceuuu", 5000, random_state=0).X).dimension
    3
    """
    if require_positive(level, "level") >= 1:
        raise ValueError(f"level must be below 1, not {level!r}.")
    components = _Components(X, method, n_resamples, random_state)
    if components.bootstrap and level * (require_count(n_resamples, "n_resamples") + 1) < 1:
        raise ValueError(f"With n_resamples={n_resamples}, no p-value can reach level={level}. Take more.")
    pvalues = []
    for k in range(len(components.kurtosis)):
        pvalues.append(components.test(k).pvalue)
        if pvalues[-1] > level:
            break
    return Dimension(sum(p <= level for p in pvalues), np.array(pvalues), components.kurtosis)
