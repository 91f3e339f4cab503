from itertools import product

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.decomposition import FastICA

from unmix import ICA, NoisyICA
from unmix._methods.noisy.cumulants import misfit
from unmix._methods.noisy.likelihood import (
    FactorLoss,
    Posterior,
    noise_covariance,
    scale_penalty,
    unbiased_unmixing,
)
from unmix._optimize import minimize_bounded
from unmix.datasets import make_mixture
from unmix.metrics import match_sources


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    loss = FactorLoss(rng.laplace(size=(200, 4)), rng.normal(size=(4, 5)) / 2, 2)
    return loss, np.concatenate([rng.normal(size=8), rng.uniform(0.2, 1, 5), rng.normal(size=18) / 2])


def test_likelihood_and_posterior_mean_equal_the_sums_over_states(problem):
    loss, x = problem
    A, psi, densities = loss.unpack(x)
    noise, terms, means = noise_covariance(loss.G, psi), [], []
    for state in product(range(3), repeat=2):
        w, mu, v = densities[:, [0, 1], state]
        C = A * v @ A.T + noise
        terms.append(np.log(w).sum() + multivariate_normal(A @ mu, C).logpdf(loss.Z))
        means.append(mu + (loss.Z - A @ mu) @ np.linalg.solve(C, A * v))
    assert loss(x)[0] + 2 * np.log(2 * np.pi) == pytest.approx(-logsumexp(terms, axis=0).mean())
    to_t, error = unbiased_unmixing(A, noise)
    expected = np.einsum("qt,qtj->tj", softmax(terms, axis=0), means)
    np.testing.assert_allclose(Posterior(densities, error).mean(loss.Z @ to_t.T), expected, atol=1e-7)


def test_likelihood_gradient(problem, differences):
    loss, x = problem
    np.testing.assert_allclose(loss(x)[1], differences(lambda x: loss(x)[0], x, 1e-6), atol=1e-6)


def test_scale_penalty_gradient(problem, differences):
    loss, x = problem
    expected = differences(lambda x: scale_penalty(loss.unpack(x)[2])[0], x, 1e-6)
    np.testing.assert_allclose(scale_penalty(loss.unpack(x)[2])[1], expected[-18:], atol=1e-7)


@pytest.mark.parametrize(("n", "route"), [(3, "auto"), (3, "likelihood"), (6, "auto")])
def test_clean_binary_sources_converge(make, n, route):
    rng = np.random.default_rng(0)
    S = rng.integers(2, size=(5000, n))
    model = NoisyICA(route=route).fit(X := S @ make.mixing(n, n, 3, rng).T)
    assert model.converged_ and match_sources(model.transform(X), S).correlation.min() > 0.995


def test_misfit_gradient(differences):
    rng = np.random.default_rng(1)
    G, directions, x = rng.normal(size=(4, 4)), rng.normal(size=(4, 2)), rng.normal(size=12)

    def at(x):
        return misfit(x[:8].reshape(4, 2), x[8:], G, directions)

    np.testing.assert_allclose(
        np.r_[at(x)[1].ravel(), at(x)[2]], differences(lambda x: at(x)[0], x, 1e-6), atol=1e-5
    )


def test_likelihood_route_finds_mixing_noise_and_sources(make):
    rows = []
    for seed in range(10):
        X, S, A, noise = make.noisy(seed)
        model = NoisyICA(3).fit(X)
        gain = make.mcc(model.transform(X), S) - make.mcc(FastICA(3, random_state=0).fit_transform(X), S)
        rows.append(
            [make.angle(model.mixing_, A), (abs(model.noise_variance_ - noise) / X.var(axis=0)).mean(), gain]
        )
    angle, noise_error, gain = np.median(rows, axis=0)
    assert model.route_ == "likelihood"
    assert angle < 2 and noise_error < 0.02 and gain > 0.03


def test_many_sources_take_the_cumulant_route_and_beat_ica(make):
    X, _, A, noise = make.noisy(0, m=16, n=10, N=50_000)
    model = NoisyICA().fit(X)
    assert (model.route_, model.n_components_) == ("cumulant", 10)
    assert make.angle(model.mixing_, A) < make.angle(ICA(10).fit(X).mixing_, A) / 4
    assert (abs(model.noise_variance_ - noise) / X.var(axis=0)).mean() < 0.005


def test_cumulant_route_needs_no_kurtosis(make):
    rng = np.random.default_rng(0)
    S = rng.normal(rng.random((20_000, 6)) < 0.2113, 0.25)
    X, _, A, _ = make.noisy(0, 8, 6, len(S), (S - S.mean(axis=0)) / S.std(axis=0))
    assert make.angle(NoisyICA(6).fit(X).mixing_, A) < 2


@pytest.mark.parametrize("n", [3, 6])
def test_clean_data_is_separated(n):
    X, S, *_ = make_mixture("b" * n, random_state=n)
    assert match_sources(NoisyICA().fit_transform(X), S).correlation.min() > 0.98


@pytest.mark.parametrize("route", ["likelihood", "cumulant"])
def test_round_trip_denoises_and_removal_subtracts_one_source(make, route):
    X, S, A, _ = make.noisy(3)
    model = NoisyICA(3, route=route).fit(X)
    Y = model.transform(X)
    assert np.std(model.inverse_transform(Y) - S @ A.T) < 0.8 * np.std(X - S @ A.T)
    np.testing.assert_allclose(X - model.remove(X, [1]), np.outer(Y[:, 1], model.mixing_[:, 1]), atol=1e-12)


@pytest.mark.parametrize(("m", "n"), [(3, 2), (4, 3)])
def test_a_noisy_channel_is_no_source_and_a_faint_source_is_counted(make, m, n):
    angles = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        S, A = make.draw(("laplace", "uniform"), n, 10_000, rng), 3 * make.mixing(m, n, 3, rng)
        model = NoisyICA(route="cumulant").fit(
            S @ A.T + rng.normal(size=(len(S), m)) * rng.uniform(0.4, 1.4, m)
        )
        assert model.n_components_ == n
        angles.append(make.angle(model.mixing_, A))
    assert max(angles) < 12


@pytest.mark.parametrize(
    ("laws", "m", "expected"), [("buu", 7, [1, 0, 0]), ("bcu", 7, [1, 1, 1]), ("bu", 3, [1, 0])]
)
def test_gaussian_sources_are_marked_unless_the_covariance_places_them(laws, m, expected):
    X, S, *_ = make_mixture(laws, 8000, n_channels=m, noise=0.5, random_state=0)
    model = NoisyICA(len(laws), route="cumulant").fit(X)
    assert model.identifiable_[match_sources(model.transform(X), S).order].tolist() == expected


def test_what_cannot_be_identified_is_refused():
    X = make_mixture("bc", random_state=0).X
    for n in (2, None):
        with pytest.raises(ValueError, match="at most 1 source"):
            NoisyICA(n).fit(X)
    with pytest.raises(ValueError, match="at most 7 sources"):
        NoisyICA(8, route="likelihood").fit(make_mixture(8, random_state=0).X)


@pytest.mark.parametrize("seed", range(3))
def test_the_bounded_search_solves_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    A, b, one = rng.normal(size=(30, 12)), 3 * rng.normal(size=30), np.ones(12)

    def loss(x):
        return np.sum((A @ x - b) ** 2) / 2, A.T @ (A @ x - b)

    search = minimize_bounded(loss, one, lower=0 * one, upper=one / 2, unit=one, max_iter=200, tol=1e-14)
    assert search.converged
    np.testing.assert_allclose(search.estimate, lsq_linear(A, b, (0, 0.5), method="bvls").x, atol=1e-6)
