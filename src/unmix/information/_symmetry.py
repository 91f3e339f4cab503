"""Tests of the spherical and the elliptical model, under which no rotation of the sources is special.

The direction u of a spherical vector is uniform, and independent of its length. So the traceless part of the
mean of w u x u x ... x u (a spherical harmonic) vanishes, for any weight w that depends on the length.
Independent components break that at degree 3 if one is skewed, and at degree 4 if one has any kurtosis. An
error in the centre or the shape moves only degrees 1 and 2, so estimating them costs nothing in the limit
(Manzotti, Perez and Quiroz 2002, *A statistic for testing the null hypothesis of elliptical symmetry*,
Journal of Multivariate Analysis 81).
"""

from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri

from .._moments.cumulants import fourth_moment_matrices, third_cumulant_matrices
from .._utils.linalg import inverse_root
from .._utils.threads import own_threads
from .._utils.validation import channel_names, finite_samples
from ..preprocessing import whiten

_STEPS = 12
_LONGEST_LAG = 1000


class SymmetryTest(NamedTuple):
    """A test of the hypothesis that no direction is special.

    ``statistic`` is in standard deviations above what that hypothesis gives, for the ``degree`` that stands
    out most: 2 for variance, 3 for skewness and 4 for kurtosis.
    """

    statistic: float
    pvalue: float
    degree: int


def _polar(Z: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's length, its direction, and the one of the ascending ``scores`` of its length's rank."""
    length, weights = np.sqrt(np.vecdot(Z, Z)), np.empty(len(Z))
    weights[np.argsort(length)] = scores
    length += 1e-9 * length.mean()
    return length, Z / length[:, None], weights


def _directions(Z: np.ndarray, *, reshape: bool) -> tuple[np.ndarray, np.ndarray]:
    """Directions about the centre, and weights: the squared lengths that normal samples of their ranks have.

    The centre, and the shape if asked for, are those that balance the directions. They need no moments.
    """
    N, n = Z.shape
    ranks = np.linspace(1 - 0.5 / N, 0.5 / N, N)
    knots = np.linspace(0, N - 1, min(N, 1000)).round()
    scores = np.interp(np.arange(N), knots, chdtri(n, ranks[knots.astype(int)]))
    Z = Z - np.median(Z, axis=0)
    for _ in range(_STEPS):
        length, U, weights = _polar(Z, scores)
        roots = np.sqrt(weights)
        Z = Z - roots @ U / (roots / length).sum()
        if reshape:
            Z = Z @ inverse_root(U.T * weights @ U / N)
    return _polar(Z, scores)[1:]


def _trace_terms(degree: int, n: int) -> np.ndarray:
    """The weights of the squared norms of a tensor, its trace and so on, in that of its traceless part."""
    return np.array(
        {2: [1, -1 / n], 3: [1, -3 / (n + 2)], 4: [1, -6 / (n + 4), 3 / (n + 2) / (n + 4)]}[degree]
    )


def _squared_harmonic(U: np.ndarray, weights: np.ndarray, degree: int) -> float:
    """The squared norm of the traceless part of the weighted mean of this power of the directions."""
    n, V = U.shape[1], U * weights[:, None] ** (1 / degree)
    if degree == 2:
        moments = V.T @ V / len(V)
        tensors = [moments, moments.trace()]
    elif degree == 3:
        slices = third_cumulant_matrices(V)
        tensors = [slices, slices.trace(axis1=1, axis2=2)]
    else:
        slices = fourth_moment_matrices(V)
        trace = slices[:n].sum(axis=0)
        tensors = [slices, trace, trace.trace()]
    return float(_trace_terms(degree, n) @ [np.vdot(tensor, tensor) for tensor in tensors])


def _test_of_degree(U: np.ndarray, weights: np.ndarray, degree: int) -> SymmetryTest:
    (N, n), signal = U.shape, _squared_harmonic(U, weights, degree)
    terms, freedom = _trace_terms(degree, n), comb(n + degree - 1, degree) - comb(n + degree - 3, degree - 2)
    noise = alone = np.mean(weights**2) * terms.sum()
    for lag in range(1, min(N // 10, _LONGEST_LAG)):  # rows that resemble their neighbours say less
        cosines = np.vecdot(U[lag:], U[:-lag])
        products = np.polyval(terms, cosines * cosines) * (cosines if degree % 2 else 1)
        covariance = np.mean(weights[lag:] * weights[:-lag] * products) - signal
        if covariance < 3 * alone / np.sqrt(N * freedom):
            break
        noise += 2 * covariance
    chi_square = N * signal / noise * freedom
    return SymmetryTest(
        float((chi_square - freedom) / np.sqrt(2 * freedom)), float(chdtrc(freedom, chi_square)), degree
    )


def _test(Z: np.ndarray, *, reshape: bool) -> SymmetryTest:
    N, n = Z.shape
    if n < 2:
        raise ValueError("X has rank 1, and a test of its directions needs at least 2.")
    if (needed := 10 * n) > N:
        raise ValueError(f"X has {N} samples, and at least {needed} are needed.")
    with own_threads():
        U, weights = _directions(Z, reshape=reshape)
        tests = [_test_of_degree(U, weights, degree) for degree in ((3, 4) if reshape else (2, 3, 4))]
    best = min(tests, key=lambda test: (test.pvalue, -test.statistic))
    return best._replace(pvalue=min(len(tests) * best.pvalue, 1.0))


def elliptical_test(X: Any) -> SymmetryTest:
    """Test that ``X`` is a linear mixture of a spherical vector, against independent components.

    Multivariate normal and Student's t samples are elliptical, as are any sources with one common volatility.
    Every rotation of their whitened channels is as good as another, so ICA means something only if this test
    rejects. It needs no moments, and allows for autocorrelation.

    Parameters
    ----------
    X : array of shape (n_samples, n_channels)
        At least 10 samples for each channel. Time grows with the fourth power of the channels, up to 129.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> elliptical_test(rng.normal(size=(1000, 3)) / np.sqrt(rng.chisquare(5, (1000, 1)))).pvalue < 0.01
    False
    >>> elliptical_test(rng.standard_t(5, size=(1000, 3))).pvalue < 0.01
    True
    """
    samples = finite_samples(X, min_samples=2)
    return _test(whiten(samples, outliers=None, names=channel_names(X)).in_order(), reshape=True)


def spherical_test(X: Any) -> SymmetryTest:
    """Test that no rotation about its centre changes the distribution of ``X``.

    This is ``elliptical_test`` for channels that must also be uncorrelated and of equal size.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 3))
    >>> spherical_test(X).pvalue < 0.01, spherical_test(X * [1, 1, 1.5]).degree
    (False, 2)
    """
    samples = finite_samples(X, min_samples=2)
    if not (size := np.ptp(samples, axis=0).max()):
        raise ValueError("Every channel is constant, so there are no directions to test.")
    return _test((samples - samples[0]) / size, reshape=False)
