"""Covariances and cumulants, against their definitions and the forms that independence gives them."""

from itertools import product

import numpy as np
import pytest
from jointdiag.problems import improper, mixture, normal, off_diagonal
from scipy import stats

from unmix import jointdiag
from unmix._moments.covariances import lagged_sums
from unmix._moments.cumulants import fourth_cumulant_matrix, third_cumulant_matrices

both_fields = pytest.mark.parametrize("real", [True, False])


def skewed(n_samples, n, real):
    rng = np.random.default_rng(0)
    X = normal(rng, n_samples, n, real=real) ** 2 @ normal(rng, n, n, real=real) + rng.exponential(
        size=(n_samples, 1)
    )
    return X, X - X.mean(axis=0)


@both_fields
@pytest.mark.parametrize("pseudo", [False, True])
def test_covariances_equal_their_definitions(real, pseudo):
    X, Z = skewed(70_000, 3, real)
    other, lags = Z if pseudo else Z.conj(), [0, 1, 30_000, 69_999]
    expected = np.array([Z[lag:].T @ other[: len(Z) - lag] / (len(Z) - lag) for lag in lags])
    found = jointdiag.lagged_covariances(X, lags, pseudo=pseudo)
    assert found.dtype == X.dtype
    assert found == pytest.approx(expected)
    backward = (jointdiag.pseudo_covariance if pseudo else jointdiag.covariance)(X, -1)
    assert backward == pytest.approx(expected[1].T if pseudo else expected[1].conj().T)
    windows = jointdiag.windowed_covariances(X, 7, pseudo=pseudo)
    assert windows[2] == pytest.approx(Z[20_000:30_000].T @ other[20_000:30_000] / 10_000)


def test_circularity_coefficients_are_those_of_the_sources():
    X, S, _ = mixture(lambda rng: improper(rng, 20_000, 0.1, 1, 0.5), 0)
    assert jointdiag.circularity(S) == pytest.approx([0.1, 1, 0.5], abs=0.02)
    assert jointdiag.circularity_coefficients(X) == pytest.approx([1, 0.5, 0.1], abs=0.02)


def test_both_measures_of_circularity_count_wild_rows():
    X = normal(np.random.default_rng(0), 5000, 1)
    X[::2000] = 1e3
    assert jointdiag.circularity_coefficients(X) == pytest.approx(jointdiag.circularity(X))


@both_fields
@pytest.mark.parametrize(("n_samples", "n_stretches"), [(5, 32), (1001, 32), (70_001, 32), (150_001, 2)])
def test_sums_by_stretch_equal_their_definition(real, n_samples, n_stretches):
    _, Z = skewed(n_samples, 3, real)
    lags, length = [0, 3, n_samples // 2], -(-n_samples // n_stretches)
    for stretch, sums in enumerate(lagged_sums(Z, lags, n_stretches)):
        for lag, found in zip(lags, sums, strict=True):
            t = np.arange(stretch * length, min((stretch + 1) * length, n_samples - lag))
            np.testing.assert_allclose(found, Z[t + lag].T @ Z[t].conj(), atol=1e-12 * abs(sums).max())


@both_fields
def test_all_slices_at_once_equal_each_slice(real):
    X, Z = skewed(2500, 3, real)
    Q = fourth_cumulant_matrix(Z).reshape(3, 3, 3, 3)
    for i, j in product(range(3), repeat=2):
        assert Q[:, :, i, j] == pytest.approx(jointdiag.cumulant_slice(X, [None, None, i, j], [0, 1, 1, 0]))
    assert np.linalg.norm(jointdiag.cumulant_matrices(X)) == pytest.approx(np.linalg.norm(Q))
    third = third_cumulant_matrices(Z)
    assert third[1] + (0 if real else 1j * third[4]) == pytest.approx(
        jointdiag.cumulant_slice(X, [None, None, 1], [0, 1, 0])
    )


@pytest.mark.parametrize("order", range(2, 9))
def test_cumulants_of_a_fair_coin(order):
    expected = {2: 1, 4: -2, 6: 16, 8: -272}.get(order, 0)
    assert jointdiag.cumulant_slice([[1], [-1]], [None, None] + [0] * (order - 2)) == pytest.approx(expected)


@pytest.mark.parametrize("order", [3, 4, 5])
def test_slices_of_independent_sources_have_the_stated_type(order):
    rng = np.random.default_rng(0)
    S = np.array(list(product(*normal(rng, 3, 4))))  # every combination, so exactly independent
    A = normal(rng, 3, 3)
    B, channels = np.linalg.inv(A), [1, None, None, 2, 0][:order]
    for conjugate in product([0, 1], repeat=order):
        left, right = (B.conj() if conjugated else B for conjugated in conjugate[1:3])
        D = left @ jointdiag.cumulant_slice(S @ A.T, channels, conjugate) @ right.T
        assert off_diagonal(D) < 1e-10 * abs(D).max()


def test_a_lagged_slice_is_the_plain_slice_of_shifted_channels():
    X, _ = skewed(500, 2, False)
    shifted = np.hstack([X[5:], X[:-5], X[2:-3]])
    expected = jointdiag.cumulant_slice(shifted, [None, 5, None, 0], [0, 1, 1, 0])[:2, 2:4]
    assert jointdiag.cumulant_slice(X, [None, 1, None, 0], [0, 1, 1, 0], [3, 0, -2, 3]) == pytest.approx(
        expected
    )
    x = X.real[:, :1]
    assert jointdiag.cumulant_slice(x, [None, None, 0, 0]) / x.var() ** 2 == pytest.approx(
        stats.kurtosis(x).item()
    )


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("covariance", [10], "lag of 10 lies beyond the recording, which has 10 samples"),
        ("lagged_covariances", [[1, -12]], "lag of 12"),
        ("lagged_covariances", [[0.5]], "whole numbers"),
        ("windowed_covariances", [6], "6 windows"),
        ("cumulant_slice", [[None, 0, 0]], "two are None"),
        ("cumulant_slice", [[None, None] + [0] * 11], "2 to 12"),
        ("cumulant_slice", [[None, None, 2]], "from 0 to 1"),
        ("cumulant_slice", [[None, None, 0], [0, 1]], "conjugate"),
        ("cumulant_slice", [[None, None, 0], None, [5, 0, -5]], "lag of 10"),
    ],
)
def test_bad_input_is_named(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(jointdiag, name)(skewed(10, 2, True)[0], *arguments)


@pytest.mark.parametrize("value", [0.1, 0.1 + 0.7j])
def test_a_constant_channel_has_exactly_no_covariance(value):
    X = np.asfortranarray(np.column_stack([np.full(999, value), np.arange(999)]))
    assert not jointdiag.covariance(X)[0].any()
    with pytest.raises(ValueError, match="channel 0 is constant"):
        jointdiag.circularity(X)
