"""The model x = f(s, theta) + noise."""

import numpy as np
import pytest
from scipy import stats

import unmix
from benchmarks.model_data import known_form, linear_quadratic, saturating
from unmix._methods.noisy_nonlinear.likelihood import N_PARTS, Likelihood
from unmix._methods.noisy_nonlinear.posterior import Model, Posterior
from unmix.metrics import match_sources


def linear(S, theta):
    return S @ theta


def bent(S, theta):
    return np.array([theta[0] * S[0] + theta[1] * np.tanh(S[1]), S[1] + theta[2] * np.sin(S[0]), S[0] + S[1]])


@pytest.fixture(scope="module")
def fitted():
    X, S, theta, guess = known_form(0, linear_quadratic, 2, 3, 2000, noise=0.2)
    return unmix.NoisyNonlinearICA(linear_quadratic, guess, 2).fit(X), X, S, theta


def test_the_posterior_equals_a_sum_over_a_fine_grid():
    rng = np.random.default_rng(0)
    densities = np.array([[[0.5, 0.5], [0.8, 0.2]], [[-0.7, 0.7], [0, 0]], [[0.5, 0.5], [0.5, 3]]])
    model = Model(np.array([1, 0.5, 0.3]), np.array([0.02, 0.05, 0.1]), densities)
    X = bent(rng.normal(size=(2, 20)), model.theta) + 0.2 * rng.normal(size=(3, 20))
    grid = np.mgrid[-5:5:0.05, -5:5:0.05].reshape(2, -1)
    weights, means, variances = densities[..., None]
    prior = (weights * stats.norm.pdf(grid[:, None], means, variances**0.5)).sum(axis=1).prod(axis=0)
    joint = prior * stats.norm.pdf(
        X.T[:, :, None], bent(grid, model.theta), model.noise[:, None] ** 0.5
    ).prod(1)
    posterior = Posterior(bent, model, X, fine=True)
    np.testing.assert_allclose(posterior.log_likelihood, np.log(joint.sum(axis=1) * 0.05**2), atol=0.01)
    np.testing.assert_allclose(posterior.mean(), grid @ joint.T / joint.sum(axis=1), atol=0.01)


@pytest.mark.parametrize("noise", [1e-3, 0.03])
def test_the_gradient_equals_finite_differences(noise):
    rng = np.random.default_rng(0)
    X = bent(rng.laplace(size=(2, 300)), [1, 0.5, 0.3]) + noise**0.5 * rng.normal(size=(3, 300))
    x = np.concatenate([[1.02, 0.48, 0.3], np.log([noise] * 3), rng.normal(0, 0.5, 6 * N_PARTS)])
    likelihood = Likelihood(bent, X, x, 3)
    steps = 1e-4 * np.eye(len(x))[[0, 1, 2, 3, 5, 7, 20, 35]]
    slopes = [(likelihood.loss(x + step)[1] - likelihood.loss(x - step)[1]) / 2 for step in steps]
    likelihood.loss(x)
    np.testing.assert_allclose(steps @ likelihood.gradient, slopes, rtol=0.03, atol=1e-4)


def test_theta_and_the_noise_are_found(fitted):
    model, X, S, theta = fitted
    assert (abs(model.theta_ - theta) < 4 * model.theta_errors_).all()
    assert model.theta_errors_.max() < 0.05
    assert model.noise_variance_ == pytest.approx(0.04 * X.var(axis=0), rel=0.4)
    clean = linear_quadratic(S, theta)
    assert np.std(model.inverse_transform(model.transform(X)) - clean) < 0.85 * np.std(X - clean)


def test_a_row_is_transformed_alone_as_among_others(fitted):
    model, X, *_ = fitted
    np.testing.assert_allclose(model.transform(X[7:8]), model.transform(X[:50])[7:8], atol=1e-5)


def test_clean_saturated_channels_from_a_guess_without_crosstalk():
    X, S, _, guess = known_form(1, saturating, 3, 4, 1000, noise=0)
    model = unmix.NoisyNonlinearICA(saturating, guess, 3)
    assert match_sources(model.fit_transform(X), S).correlation.min() > 0.995
    assert model.identifiable_.all()


def test_the_units_do_not_matter(fitted):
    model, X, *_ = fitted
    in_volts = unmix.NoisyNonlinearICA(linear_quadratic, model.theta, 2).fit(1e-6 * X)
    np.testing.assert_allclose(1e6 * in_volts.theta_, model.theta_, atol=0.02)


def test_a_function_that_is_not_defined_everywhere():
    def root(S, theta):
        return np.sqrt(3 + S @ theta)

    rng = np.random.default_rng(0)
    S = rng.uniform(-(3**0.5), 3**0.5, (800, 2))
    X = root(S, [[1, 0.5], [-0.5, 1]]) + rng.normal(0, 0.01, (800, 2))
    assert (
        match_sources(unmix.NoisyNonlinearICA(root, np.eye(2)).fit_transform(X), S).correlation.min() > 0.99
    )


def test_gaussian_sources_and_a_wrong_function_are_marked():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2)) @ [[1, 0.5], [-0.5, 1]]
    with pytest.warns(UserWarning, match="does not determine components 0 and 1"):
        assert unmix.NoisyNonlinearICA(linear, np.eye(2)).fit(X).theta_errors_.max() > 0.3
    X = rng.uniform(-1, 1, (1000, 2)) @ [[1, 0.5], [-0.5, 1]]
    X[:, 1] += 2 * X[:, 0] ** 2
    with pytest.warns(UserWarning, match="stay dependent"):
        assert not unmix.NoisyNonlinearICA(linear, np.eye(2)).fit(X - X.mean(axis=0)).identifiable_.any()


def test_diagnose_trusts_a_good_fit(fitted):
    model, X, *_ = fitted
    assert np.all(unmix.diagnose(model, X).trusted)


def test_a_saved_model_asks_for_its_function(fitted, tmp_path):
    model, X, *_ = fitted
    model.save(tmp_path / "model.npz")
    loaded = unmix.load_model(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="set_params"):
        loaded.transform(X)
    loaded.set_params(function=linear_quadratic)
    np.testing.assert_array_equal(loaded.transform(X[:9]), model.transform(X[:9]))


@pytest.mark.parametrize(
    ("function", "theta", "message"),
    [
        (linear, None, "first guess"),
        (linear, np.ones(300), "limit is 256"),
        (linear, np.zeros((2, 2)), "rank 0"),
        (linear, np.eye(2, 3), r"must return float64 of shape \(9, 2\)"),
        (lambda S, theta: np.log(S) @ theta, np.eye(2), "NaN"),
    ],
)
def test_a_bad_problem_is_refused(function, theta, message):
    with pytest.raises(ValueError, match=message):
        unmix.NoisyNonlinearICA(function, theta).fit(np.random.default_rng(0).laplace(size=(200, 2)))
