import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmix import PostNonlinearICA
from unmix._methods.post_nonlinear.objective import N_CELLS, PostNonlinearLoss
from unmix._methods.post_nonlinear.tables import backward, forward, score_table


@given(st.integers(0, 1000), st.integers(2, 500), st.sampled_from([0, 1, 8]))
def test_normal_scores_increase_and_invert_everywhere(seed, size, decimals):
    sample = np.append(np.random.default_rng(seed).lognormal(size=size).round(decimals), -1)
    table, x = score_table(sample), np.linspace(-100, 100, 401)
    assert (np.diff(forward(table, x)) > 0).all()
    np.testing.assert_allclose(backward(table, forward(table, x)), x, atol=1e-8)


@pytest.mark.parametrize("n", [3, 2])
def test_gradient(make, differences, n):
    rng = np.random.default_rng(0)
    U = make.draw(["laplace"], 3, 50_000, rng) @ make.mixing(3, 3, 1, rng)
    loss = PostNonlinearLoss(U.astype(np.float32), rng.normal(size=(n, 3)))
    x = np.concatenate([np.eye(n).ravel(), rng.normal(0, 0.3, 3 * N_CELLS)])
    gradient = loss(x)[1]
    error = gradient - differences(lambda x: loss(x)[0], x, 1e-2)  # the loss is read from histograms
    assert np.linalg.norm(error) < 2e-3 * np.linalg.norm(gradient)


@pytest.mark.parametrize("shape", [{"n": 3}, {"n": 5}, {"n": 3, "m": 5}])
def test_unseen_samples_are_separated(make, shape):
    scores = []
    for seed in range(10):
        X, S = make.post_nonlinear(seed, **shape)
        scores.append(make.mcc(PostNonlinearICA(shape["n"]).fit(X[:3000]).transform(X[3000:]), S[3000:]))
    assert np.median(scores) > 0.997


def test_outputs_are_standardized_and_invert_beyond_the_fitted_range(make):
    X, _ = make.post_nonlinear(0)
    model = PostNonlinearICA().fit(X)
    for values in model.transform(X), model.linearize(X):
        np.testing.assert_allclose([values.mean(axis=0), values.std(axis=0) - 1], 0, atol=0.005)
    np.testing.assert_allclose(model.inverse_transform(model.transform(3 * X)), 3 * X, atol=1e-8)


def test_a_falling_distortion_and_coarse_rounding(make):
    X, S = make.post_nonlinear(1)
    X = np.column_stack([np.round(100 * X[:, 0]), X[:, 1], 1 / X[:, 2]])
    assert make.mcc(PostNonlinearICA().fit_transform(X), S) > 0.995


def test_a_faint_source_in_an_undistorted_mixture_is_kept(make):
    rng = np.random.default_rng(0)
    S = make.draw(["laplace"], 3, 5000, rng)
    X = (S * [1, 1, 1e-4]) @ make.mixing(3, 3, 2, rng).T
    model = PostNonlinearICA().fit(X)
    assert make.mcc(model.transform(X), S) > 0.995
    np.testing.assert_allclose(model.inverse_transform(model.transform(5 * X)), 5 * X, atol=1e-9)


def test_a_silent_lead_in_does_not_bend_the_distortions(make):
    X, S = make.post_nonlinear(0)
    model = PostNonlinearICA().fit(np.vstack([np.zeros((3000, 3)), X]))
    assert make.mcc(model.transform(X), S) > 0.997


def gently_distorted(S, A):
    V = (S - S.mean(axis=0)) / S.std(axis=0) @ np.transpose(A)
    return np.column_stack([np.tanh(V[:, 0]), V[:, 1] ** 3 + 0.3 * V[:, 1], np.exp(V[:, 2:] / 2)])


@pytest.mark.parametrize("shape", [1, 2, 5])
def test_skewed_mixtures_that_are_straight_stay_so(make, shape):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        S = rng.gamma(shape, size=(4000, 2))
        assert make.mcc(PostNonlinearICA().fit_transform(S @ make.mixing(2, 2, 3, rng).T), S) > 0.995


def test_sparse_sources_are_found_behind_distortions(make):
    S = make.draw(["sparse"], 3, 2500, np.random.default_rng(0))
    X = gently_distorted(S, [[0.8, 0.6, 0.4], [0.6, -0.8, 0.3], [0.4, 0.5, -0.8]])
    assert make.mcc(PostNonlinearICA().fit_transform(X), S) > 0.97


@pytest.mark.parametrize(
    ("law", "across", "unique"),
    [("exponential", 0.4, False), ("normal", -0.4, False), ("uniform", -0.4, True)],
)
def test_a_second_solution_is_marked(law, across, unique):
    S = getattr(np.random.default_rng(0), law)(size=(3000, 2))
    X = gently_distorted(S, [[0.9, 0.4], [across, 0.9]])
    assert PostNonlinearICA().fit(X).identifiable_.all() == unique
