"""How many components are not Gaussian, from the eigenvalues of the fourth-moment scatter.

After Nordhausen, Oja, Tyler and Virta (2017), *Asymptotic and bootstrap tests for the dimension of the
non-Gaussian subspace*, IEEE Signal Processing Letters 24. Their tests take rows as independent and all
moments as finite. The default method applies the same statistic to what is left once the k least Gaussian
components are taken out, one at a time, and allows for autocorrelation.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import fft
from scipy.special import chdtrc

from .._moments.scatter import fourth_moment_scatter
from .._utils.linalg import inverse_root
from .._utils.resampling import RandomState, generator, resampled_pvalue
from .._utils.validation import channel_names, finite_samples, require_choice, require_count, require_positive
from ..preprocessing import whiten

_METHODS = ("deflation", "asymptotic", "bootstrap")
_N_SEGMENTS = 10
_SERIAL_ROWS = 2**16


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


def _chi_square(kurtosis: np.ndarray, sigma: float, n_samples: int) -> DimensionTest:
    """The test that these components are Gaussian. ``sigma`` is 8 + the variance of the squared lengths."""
    r = len(kurtosis)
    statistic = n_samples * (r * kurtosis.var() / (2 * sigma) + kurtosis.mean() ** 2 / (2 * sigma / r + 4))
    return DimensionTest(float(statistic), float(chdtrc(r * (r + 1) / 2, statistic)))


def _serial_inflation(Y: np.ndarray) -> np.ndarray:
    """For each column, a bound on how many times autocorrelation raises the variance of its fourth moments.

    For Gaussian series that is a sum of products of four autocorrelations. A periodic source would make it
    huge, but gives all segments the same kurtosis, so their scatter is a second bound, with a margin of four.
    """
    N = len(Y)
    power = abs(fft.rfft(Y.T, fft.next_fast_len(2 * N, real=True))) ** 2
    squares = (fft.irfft(power)[:, 1 : N // 4] / N) ** 2
    length = N // _N_SEGMENTS
    Y = Y[: length * _N_SEGMENTS].reshape(_N_SEGMENTS, length, -1) ** 2
    scatter = (Y * (Y - 6)).mean(axis=1).var(axis=0, ddof=1) * length / 24
    return np.clip(4 * scatter, 1, 1 + 2 * squares @ squares.max(axis=0))


def _deflated(Z: np.ndarray) -> Iterator[tuple[DimensionTest, np.ndarray]]:
    """For k = 0, 1, ...: the test of what k components leave, and its kurtoses, the least Gaussian first.

    A heavy tail, while it is still there, swamps the fourth moments of all other components.
    """
    while r := Z.shape[1]:
        series = Z[:_SERIAL_ROWS]
        axes = np.linalg.eigh(series[1:].T @ series[:-1] + series[:-1].T @ series[1:]).eigenvectors
        Z = Z @ axes  # series of different colour come apart
        excess = fourth_moment_scatter(Z) - (r + 2) * np.eye(r)
        weights = _serial_inflation(Z[:_SERIAL_ROWS]) ** -0.25
        values, axes = np.linalg.eigh(excess * weights * weights[:, None])
        axes = axes[:, np.argsort(-abs(values))]
        yield _chi_square(values, 2 * r + 8, len(Z)), np.vecdot(axes.T @ excess, axes.T)
        Z = Z @ axes[:, 1:]


class _Components:
    """The FOBI components of a recording, from the least Gaussian to the most."""

    def __init__(self, X: Any, method: str, n_resamples: int, random_state: RandomState) -> None:
        self.method = require_choice(method, "method", _METHODS)
        self.n_resamples, self.rng = n_resamples, generator(random_state)
        self.Z = whiten(finite_samples(X, min_samples=2), outliers=None, names=channel_names(X)).in_order()
        if len(self.Z) < (needed := 2 * self.Z.shape[1] + 10):
            raise ValueError(f"X has {len(self.Z)} samples, and at least {needed} are needed.")
        self.kurtosis, self.axes = _kurtosis_axes(self.Z)
        self.sigma = np.vecdot(self.Z, self.Z).var() + 8

    def tests(self, first: int = 0) -> Iterator[DimensionTest]:
        """Those of k = ``first`` and up. Deflation renews ``kurtosis`` as it goes."""
        if self.method != "deflation":
            yield from map(self._test, range(first, len(self.kurtosis)))
            return
        for k, (test, kurtosis) in enumerate(_deflated(self.Z)):
            self.kurtosis[k:] = kurtosis
            if k >= first:
                yield test

    def _test(self, k: int) -> DimensionTest:
        N, rest = len(self.Z), self.kurtosis[k:]
        r = len(rest)
        if self.method == "asymptotic":
            return _chi_square(rest, self.sigma, N)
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
    method: str = "deflation",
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
    return next(components.tests(dimension))


def non_gaussian_dimension(
    X: Any,
    method: str = "deflation",
    *,
    level: float = 0.05,
    n_resamples: int = 199,
    random_state: RandomState = None,
) -> Dimension:
    """Count the non-Gaussian sources of ``X``: the first k = 0, 1, ... that a test does not reject.

    A source without excess kurtosis passes for Gaussian.

    Parameters
    ----------
    X : array of shape (n_samples, n_channels)
    method : {"deflation", "asymptotic", "bootstrap"}
        The last two are the published tests, which take the rows as independent and fail under heavy tails.
    level : float
        The level of each test, and so about the chance of counting too many.
    n_resamples : int
    random_state : int or Generator, optional
        For the bootstrap. By default its seed is fixed.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> sources = ["laplace", "uniform", "exponential"] + 3 * ["gaussian"]
    >>> non_gaussian_dimension(make_mixture(sources, 5000, random_state=0).X).dimension
    3
    """
    if require_positive(level, "level") >= 1:
        raise ValueError(f"level must be below 1, not {level!r}.")
    components = _Components(X, method, n_resamples, random_state)
    if method == "bootstrap" and level * (require_count(n_resamples, "n_resamples") + 1) < 1:
        raise ValueError(f"With n_resamples={n_resamples}, no p-value can reach level={level}. Take more.")
    pvalues = []
    for test in components.tests():
        pvalues.append(test.pvalue)
        if pvalues[-1] > level:
            break
    return Dimension(sum(p <= level for p in pvalues), np.array(pvalues), components.kurtosis)
