import tracemalloc
from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.stats import rankdata

from unmix._ica.escape import screen_pairs
from unmix._utils.resampling import resampled_pvalue
from unmix.independence import independence_test, pairwise_dependence
from unmix.independence._pairs import Pairs, holm, spectral_shape, upper_tail
from unmix.independence._ranks import N_RANGES, OUTLIER_CELL, Ranked, rank_cells
from unmix.independence._tests import _analytic


def own_pvalues(X, autocorrelated=False):
    """Every pair's p-value before adjustment: thousands of null runs from one call."""
    ranked = Ranked.from_cells(rank_cells(X))
    return _analytic(Pairs(ranked, ranked), ranked if autocorrelated else None)[1][
        np.triu_indices(X.shape[1], 1)
    ]


def autoregressive(rng, shape, poles=(1, -0.9)):
    return lfilter([1], poles, rng.normal(size=(shape[0] + 300, shape[1])), axis=0)[300:]


@given(st.lists(st.integers(-20, 20), min_size=2, max_size=200))
def test_cells_follow_mid_ranks(values):
    x = np.array(values)
    cells = rank_cells(np.column_stack([x, -x]))
    assume(OUTLIER_CELL not in cells)
    assert np.all(abs(cells[0] + 0.5 - (rankdata(x) - 0.5) / len(x) * N_RANGES) <= 0.5 + 1e-9)
    assert_array_equal(cells[0], N_RANGES - 1 - cells[1])


@pytest.mark.parametrize("outlier", [(1e6, 1e6), (1e6, -1e300), (0, 50)])
def test_a_wild_outlier_is_as_good_as_absent(outlier):
    X = np.random.default_rng(0).normal(size=(100, 2)) @ [[1, 0.4], [0, 1]]
    spoiled = independence_test(np.vstack([X, outlier]))
    assert spoiled.statistic == pytest.approx(independence_test(X).statistic, rel=0.1)


def test_large_integers_keep_their_order():
    x = np.arange(100)
    assert_array_equal(*rank_cells(np.column_stack([x, x + 2**62])))


def test_statistic_is_unbiased_hsic_of_the_rank_kernel():
    X, N = np.random.default_rng(0).integers(9, size=(40, 2)), 40
    ranked, centred = Ranked.from_cells(rank_cells(X)), []
    for table, cells in zip(ranked.features, ranked.cells, strict=True):
        K = table[cells] @ table[cells].T * (1 - np.eye(N))
        K = K - (K.sum(axis=0) + K.sum(axis=1)[:, None]) / (N - 2) + K.sum() / (N - 1) / (N - 2)
        centred.append(K * (1 - np.eye(N)) / np.linalg.norm(K * (1 - np.eye(N))))
    assert independence_test(X).statistic == pytest.approx(
        np.vdot(*centred) * np.sqrt(N * (N - 3) / 2), abs=1e-4
    )


def test_statistic_has_mean_0_and_variance_1_over_all_orders():
    X = np.column_stack([[0, 1, 1, 2, 3, 4], *permutations([0, 0, 1, 2, 3, 4])])
    ranked = Ranked.from_cells(rank_cells(X[:, :1]))
    cells = rank_cells(X[:, 1:])
    statistics = [Pairs(ranked, Ranked.from_cells(row[None])).deviates().item() for row in cells]
    assert (np.mean(statistics), np.var(statistics)) == pytest.approx((0, 1), abs=1e-3)


@pytest.mark.parametrize("N", [100, 1000])
@pytest.mark.parametrize("levels", [2, 5, 10**9])
def test_level_with_and_without_ties(N, levels):
    pvalues = own_pvalues(np.random.default_rng(0).integers(levels, size=(N, 200)))
    assert 0.04 < np.mean(pvalues < 0.05) < 0.06
    assert np.mean(pvalues < 0.001) < 0.002


@pytest.mark.parametrize(("N", "rate"), [(100, 0.02), (100, 0.1), (1000, 0.02)])
def test_rare_events_do_not_exceed_the_level(N, rate):
    X = (np.random.default_rng(0).random((N, 100)) < rate) | np.eye(N, 100, dtype=bool)
    assert np.mean(own_pvalues(X) < 0.05) < 0.06


@pytest.mark.parametrize(("n", "N"), [(3, 100), (6, 200), (14, 60)])
def test_joint_level(n, N):
    pvalues = [independence_test(X).pvalue for X in np.random.default_rng(0).standard_cauchy((500, N, n))]
    assert 0.02 < np.mean(np.less(pvalues, 0.05)) < 0.075


@pytest.mark.parametrize("poles", [(1, -0.9), (1, 0.9), (1, -1.8, 0.97)])
def test_level_on_autocorrelated_series(poles):
    X = autoregressive(np.random.default_rng(0), (3001, 80), poles)
    assert np.mean(own_pvalues(X) < 0.05) > 0.5
    assert 0.03 < np.mean(own_pvalues(X, autocorrelated=True) < 0.05) < 0.065


@pytest.mark.parametrize("n", [2, 3])
def test_autocorrelated_option_tells_dependence_from_smoothness(n):
    runs = [autoregressive(np.random.default_rng(seed), (1000, n)) for seed in range(10)]
    bound = [np.column_stack([X[:, 1:], X.prod(axis=1)]) for X in runs]

    def rejections(runs, **options):
        return sum(independence_test(X, n_resamples=99, **options).pvalue <= 0.05 for X in runs)

    assert rejections(runs) >= 8
    assert rejections(runs, autocorrelated=True) <= 2
    assert rejections(bound, autocorrelated=True) >= 8


@pytest.mark.parametrize(("n", "order"), [(3, 3), (4, 4), (7, 6), (20, 3)])
def test_finds_dependence_that_no_pair_shows(n, order):
    X = np.random.default_rng(0).normal(size=(5000, n))
    X[:, 0] = abs(X[:, 0]) * np.sign(X[:, 1 - order :].prod(axis=1))
    assert pairwise_dependence(X).pvalue[np.triu_indices(n, 1)].min() > 0.01
    assert independence_test(X).pvalue < 1e-4


@pytest.mark.parametrize("n", [2, 4])
def test_monotone_maps_and_the_order_of_rows_and_columns_change_nothing(n):
    X = np.random.default_rng(0).normal(size=(126, n)).round(1)
    assert independence_test(-np.exp(X[::-1, ::-1]))[:2] == pytest.approx(independence_test(X)[:2], abs=1e-4)


def test_permutations_agree_with_the_formula_and_serve_tiny_samples():
    X = np.random.default_rng(3).normal(size=(150, 2)) @ [[1, 0.15], [0, 1]]
    assert independence_test(X, method="permutation").pvalue == pytest.approx(
        independence_test(X).pvalue, abs=0.04
    )
    tiny = independence_test(np.column_stack([np.arange(5), np.arange(5)]))
    assert tiny.method == "permutation"
    assert tiny.pvalue >= 0.5 * 2 / 120


def test_resampling_counts_ties_and_the_observation():
    assert resampled_pvalue(0.1 + 0.2, lambda rng: 0.3, 9) == 1
    assert_allclose(resampled_pvalue([2, -1], lambda rng: rng.random(), 99), [0.01, 1])


def test_pairwise_is_the_two_column_test_adjusted():
    X = np.random.default_rng(0).normal(size=(200, 4)) @ (np.eye(4) + 0.2)
    found, upper = pairwise_dependence(X), np.triu_indices(4, 1)
    alone = np.array([independence_test(X[:, pair])[:2] for pair in np.transpose(upper)])
    assert_allclose(found.statistic[upper], alone[:, 0], rtol=1e-4)
    assert_allclose(found.pvalue[upper], holm(alone[:, 1]), rtol=1e-3)
    for matrix in found:
        assert_array_equal(matrix, matrix.T)
    assert_allclose(holm(np.array([0.04, 0.01, 0.03])), [0.06, 0.03, 0.06])


@pytest.mark.parametrize("autocorrelated", [False, True])
def test_lag_runs_from_row_to_column(autocorrelated):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[2:, 2] *= X[:-2, 0]
    for lag, pair in ((2, [0, 2]), (-2, [2, 0])):
        assert np.argwhere(
            pairwise_dependence(X, lag=lag, autocorrelated=autocorrelated).pvalue < 0.01
        ).tolist() == [pair]


def test_strength_does_not_grow_with_the_sample():
    X = np.random.default_rng(0).normal(size=(200_000, 3)) @ [[1, 1, 0], [0, 1, 0], [0, 0, 1]]
    small, large = pairwise_dependence(X[:2000]).strength, pairwise_dependence(X).strength
    assert small[0, 1] == pytest.approx(large[0, 1], abs=0.04)
    assert large[0, 2] < 0.01
    assert pairwise_dependence(X[:, [0, 0]] * [1, -2]).strength[0, 1] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"autocorrelated": True}, {"lag": 1}])
def test_a_column_with_one_odd_value_shows_nothing(options):
    X = np.column_stack([np.arange(50) == 0, np.arange(50) == 0, np.random.default_rng(0).normal(size=50)])
    assert pairwise_dependence(X, **options).pvalue[0, 1:].min() > 0.3


def test_tail_of_a_weighted_sum_of_squares():
    weights = np.outer(*[0.6 ** np.arange(4)] * 2).ravel()
    sums = np.random.default_rng(0).standard_normal((500_000, 16)) ** 2 @ weights
    levels, (skew, dominance) = np.array([0.05, 0.001]), spectral_shape(weights, axis=0)
    deviates = (np.quantile(sums, 1 - levels) - weights.sum()) / np.sqrt(2 * weights @ weights)
    assert_allclose(upper_tail(deviates, np.sqrt(8) * skew, dominance), levels, rtol=0.15)


def test_memory_is_a_few_copies_of_the_input():
    X = np.random.default_rng(0).normal(size=(500_000, 2))
    independence_test(X[:100])
    tracemalloc.start()
    independence_test(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.nbytes


def test_screen_is_chi_square_25_for_independent_columns():
    statistic = screen_pairs(np.random.default_rng(0).normal(size=(3000, 60)))[np.triu_indices(60, 1)]
    assert (statistic.mean(), statistic.var()) == pytest.approx((25, 50), rel=0.1)
