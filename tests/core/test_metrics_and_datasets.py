import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from unmix.datasets import DISTRIBUTIONS, make_mixture, sample
from unmix.metrics import amari_error, match_sources, mutual_information_reduction, sir

SHAPES = {  # skewness and excess kurtosis
    "b": (0, 3), "c": (0, -1.2), "e": (2, 6), "f": (0, -1.16), "g": (0, -1.6834), "h": (0, -0.7436),
    "i": (0, -0.5), "j": (-0.9742, -0.5315), "k": (-0.3849, -0.6667), "l": (-0.2974, -0.4728),
    "m": (0, -0.8222), "n": (0, -0.6217), "o": (0, -0.8008), "p": (0.3077, -0.7743), "q": (-0.0924, -0.2904),
    "r": (-0.2981, -0.6727), "s": (-0.25, 3.75), "t": (0.75, 0), "u": (0, 0),
}  # fmt: skip


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_distributions_have_their_moments(name):
    x = sample(name, 400_000, 0)
    if name in SHAPES:
        moments = x.mean(), x.var(), stats.skew(x), stats.kurtosis(x)
        assert moments == pytest.approx((0, 1, *SHAPES[name]), abs=0.02, rel=0.06)
    else:
        freedom = {"a": 3, "d": 5}[name]
        assert stats.kstest(x * stats.t.std(freedom), stats.t(freedom).cdf).pvalue > 0.001


def test_a_mixture_is_its_sources_mixed():
    X, S, A, names = make_mixture(5, 100, n_channels=7, random_state=0)
    np.testing.assert_allclose(X, S @ A.T)
    assert len(names) == 5 and np.all(abs(np.linalg.svd(A)[1] - 1.5) <= 0.5)


@given(st.floats(0, np.pi / 4))
def test_the_amari_error_of_a_rotation_is_its_tangent(angle):
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    assert amari_error(rotation[::-1], np.eye(2)) == pytest.approx(np.tan(angle), abs=1e-12)


def test_the_worst_amari_error_is_one_when_normalized():
    assert amari_error(np.ones((4, 4)), np.eye(4), normalize=True) == 1


@given(st.permutations(range(4)), st.floats(-3, 3))
def test_matching_undoes_order_and_phase(order, phase):
    S = np.random.default_rng(0).normal(size=(50, 4, 2)) @ [1, 1j]
    Y = S[:, order] * np.exp(1j * phase)
    match = match_sources(Y, S)
    np.testing.assert_allclose(Y[:, match.order] * match.sign, S)


def test_sir_is_the_ratio_of_the_gains():
    S = stats.zscore(np.random.default_rng(0).normal(size=(1000, 2)))
    assert sir(S @ [[0.01, 5], [1, 0.5]], S) == pytest.approx([20, 40])


def test_whitening_gaussians_removes_their_mutual_information():
    root = np.linalg.cholesky([[1, 0.8], [0.8, 1]])
    X = np.random.default_rng(0).normal(size=(50_000, 2)) @ root.T
    expected = -np.log2(1 - 0.8**2) / 2
    assert mutual_information_reduction(7 * np.linalg.inv(root), X) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("unit", "offset"), [(1e200, 0), (1e-200, 0), (1, 1e9)])
def test_matching_takes_any_unit_and_a_single_source(unit, offset):
    S = np.random.default_rng(0).normal(size=(1000, 3))
    order, sign, correlation = match_sources(offset - unit * S, S[:, 2])
    assert (order, sign) == ([2], [-1]) and correlation == pytest.approx([1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources": ""}, "empty"),
        ({"condition": 0.5}, "at least 1"),
        ({"noise": -1}, "noise"),
        ({"n_channels": 0}, "n_channels"),
    ],
)
def test_impossible_mixtures_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make_mixture(**options)


def test_sir_refuses_true_sources_that_are_mixtures_of_each_other():
    S = np.random.default_rng(0).normal(size=(100, 3))
    with pytest.raises(ValueError, match="mixture of the others"):
        sir(S, S[:, [0, 1, 0]])


@pytest.mark.parametrize("n_samples", [50, 70_000])
@pytest.mark.parametrize("dtype", [np.int8, np.float32, float, complex])
def test_matching_gives_numpys_correlations(n_samples, dtype):
    rng = np.random.default_rng(0)
    S = 9 * rng.normal(size=(n_samples, 3, 2)) @ [1, 1j]
    Y = S[:, [2, 0, 1, 0]] * [1, -1, 2, 0.1] + 3 * rng.normal(size=(n_samples, 4))
    S, Y = (X if dtype is complex else X.real.astype(dtype) for X in (S, Y))
    S[0], Y[0] = -20, 20  # the first row is not typical
    order, sign, correlation = match_sources(Y, S)
    assert order.tolist() == [1, 2, 0]
    assert sign * correlation == pytest.approx(np.corrcoef(S.T, Y.T)[range(3), 3 + order], abs=1e-12)


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "estimated.*row 0, channel 1"), (0.1, "1 is constant")]
)
def test_matching_names_a_column_without_a_correlation(value, message):
    S = np.random.default_rng(0).normal(size=(100, 3))
    with pytest.raises(ValueError, match=message):
        match_sources(np.where([0, 1, 0], value, S), S)


def test_words_name_the_same_distributions_as_letters():
    by_word = make_mixture(["laplace", "uniform", "gaussian"], 100, random_state=0)
    assert by_word.distributions == "bcu"
    assert np.array_equal(by_word.X, make_mixture("bcu", 100, random_state=0).X)
