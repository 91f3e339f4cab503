"""How many sources are not Gaussian, whether any direction is special, and how exact a projection is."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter
from scipy.special import eval_gegenbauer

import unmix
from unmix import information as info
from unmix.datasets import make_mixture
from unmix.information._symmetry import _squared_harmonic, _trace_terms
from unmix.metrics import match_sources

N = 3000


@pytest.mark.parametrize(
    ("count", "sources"),
    [
        (2, lambda rng: np.c_[rng.standard_t(1.5, N), rng.uniform(size=N), rng.normal(size=(N, 2))]),
        (0, lambda rng: lfilter([1], [1, -0.95], rng.normal(size=(N, 3)), axis=0)),
        (1, lambda rng: np.c_[np.sin(np.arange(N) / 7), rng.normal(size=(N, 2))]),
    ],
)
def test_the_count_withstands_heavy_tails_and_autocorrelation(count, sources):
    generators = map(np.random.default_rng, range(20))
    mixtures = ((S := sources(rng)) @ rng.normal(size=(S.shape[1],) * 2) for rng in generators)
    assert sum(info.non_gaussian_dimension(X).dimension == count for X in mixtures) >= 17


@pytest.mark.parametrize("degree", [2, 3, 4])
@pytest.mark.parametrize("n", [3, 6])
def test_the_traceless_norm_is_a_sum_of_gegenbauer_polynomials(degree, n):
    rng = np.random.default_rng(0)
    U, weights = stats.uniform_direction(n).rvs(40, random_state=rng), rng.exponential(size=40)
    kernel = eval_gegenbauer(degree, n / 2 - 1, U @ U.T) / eval_gegenbauer(degree, n / 2 - 1, 1)
    expected = weights @ kernel @ weights / 40**2 * _trace_terms(degree, n).sum()
    assert _squared_harmonic(U, weights, degree) == pytest.approx(expected)


@pytest.mark.parametrize("freedom", [1, 100])
def test_symmetric_samples_give_uniform_pvalues(freedom):
    rng = np.random.default_rng(0)
    samples = [rng.normal(size=(400, 3)) / np.sqrt(rng.chisquare(freedom, (400, 1))) + 5 for _ in range(100)]
    A = rng.normal(size=(3, 3))
    pvalues = np.array([(info.spherical_test(S).pvalue, info.elliptical_test(S @ A).pvalue) for S in samples])
    assert (abs(np.mean(pvalues < 0.2, axis=0) - 0.2) < 0.12).all()


@pytest.mark.parametrize(("laws", "degree"), [("bbb", 4), ("cuu", 4), ("tuu", 3)])
def test_independent_components_are_not_elliptical_however_they_are_mixed(laws, degree):
    X, S, *_ = make_mixture(laws, 2000, random_state=0)
    test = info.elliptical_test(X)
    assert test.pvalue < 1e-6 and test.degree == degree
    assert test.statistic == pytest.approx(info.elliptical_test(S).statistic, rel=0.02)


def test_samples_without_directions_are_refused():
    for test in info.spherical_test, info.elliptical_test:
        for X, message in (
            (np.ones((50, 2)), "constant"),
            (np.arange(50.0)[:, None], "rank 1"),
            (np.eye(4), "4 samples"),
        ):
            with pytest.raises(ValueError, match=message):
                test(X)


def test_limiting_variances_of_uniform_sources_are_those_of_their_moments():
    S = np.random.default_rng(0).uniform(size=(400_000, 2))
    own = (27 / 7 - 1.8**2) / 1.2**2  # (E s^6 - (E s^4)^2) / kurtosis^2
    variances = info.pursuit_variances(S, "kurtosis", "deflation")
    np.testing.assert_allclose(np.sort(variances.ravel()), [0.2, 0.2, own, own + 1], rtol=0.03)


@pytest.mark.parametrize(("index", "algorithm"), [("cumulant", "deflation"), ("logcosh", "parallel")])
def test_errors_of_projection_pursuit_have_their_limiting_variances(index, algorithm):
    errors, model = [], unmix.ProjectionPursuit(index=index, algorithm=algorithm, tol=1e-3)
    for seed in range(100):
        X, S, A, _ = make_mixture("jh", 2000, random_state=seed)
        order, sign, _ = match_sources(model.fit_transform(X), S)
        errors.append(np.sqrt(len(X)) * (sign[:, None] * model.components_[order] @ A - np.eye(2)))
    theory = info.pursuit_variances(make_mixture("jh", 200_000, random_state=0).sources, index, algorithm)
    np.testing.assert_allclose(np.mean(np.square(errors), axis=0), theory, rtol=0.45)  # three standard errors
