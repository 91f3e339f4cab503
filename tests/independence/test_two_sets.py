"""Independence of two sets of columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from unmix.independence import _two_sets, independence_test
from unmix.independence._ranks import rank_cells


def two_sets(rng, N, law="normal"):
    """Independent of each other, and dependent within."""
    return [getattr(rng, law)(size=(N, n)).cumsum(axis=1) for n in (3, 2)]


def test_each_statistic_is_standardized_over_the_orders_of_the_rows():
    rng = np.random.default_rng(0)
    sets = _two_sets.TwoSets(*map(rank_cells, two_sets(rng, 25)))
    deviates = np.array([sets.deviates(rng.permutation(25)) for _ in range(1500)])
    np.testing.assert_allclose([deviates.mean(axis=0), deviates.std(axis=0) - 1], 0, atol=0.12)


def test_blocks_change_nothing(monkeypatch):
    X, Y = two_sets(np.random.default_rng(0), 700)
    whole = independence_test(X, Y)
    monkeypatch.setattr(_two_sets, "_BLOCK_VALUES", 20_000)
    assert independence_test(X, Y)[:2] == pytest.approx(whole[:2], rel=1e-4)


@pytest.mark.parametrize("law", ["standard_cauchy", "poisson"])
def test_dependence_within_a_set_raises_no_alarm(law):
    rng = np.random.default_rng(0)
    assert (
        0.08 < np.mean([independence_test(*two_sets(rng, 60, law)).pvalue < 0.2 for _ in range(120)]) < 0.28
    )


@pytest.mark.parametrize(
    "relation",
    [
        lambda X, E: X.sum(axis=1, keepdims=True) + 3 * E,
        lambda X, E: np.column_stack([X[:, 0] ** 2 + E[:, 0], E[:, 1:]]),
        lambda X, E: np.linalg.norm(X, axis=1, keepdims=True) * E,
        lambda X, E: np.sign(X[:, 0] * X[:, 1]) + 0.1 * E[:, 0],
    ],
    ids=["weak trends", "one parabola", "common scale", "interaction"],
)
def test_every_kind_of_relation_is_found(relation):
    X, E = np.random.default_rng(0).normal(size=(2, 600, 5))
    assert independence_test(X, relation(X, E)).pvalue < 1e-4


def test_shifts_allow_for_autocorrelation():
    X, Y = (lfilter([1], [1, -0.95], side, axis=0) for side in two_sets(np.random.default_rng(0), 400))
    assert (
        independence_test(X, Y).pvalue
        < 0.01
        < independence_test(X, Y, autocorrelated=True, n_resamples=99).pvalue
    )
    assert independence_test(X, X[:, :2] + Y / 9, "permutation", n_resamples=99).pvalue == 0.01


def test_single_variables_and_a_method_in_second_place():
    X = np.random.default_rng(0).normal(size=(100, 2))
    assert independence_test(X[:, 0], pd.Series(X[:, 1])) == independence_test(X)
    assert independence_test(X, "permutation", n_resamples=9).method == "permutation"


def test_a_fault_names_its_set():
    X, Y = two_sets(np.random.default_rng(0), 50)
    for bad, message in [
        (Y[1:], "Y has 49"),
        (Y * [1, 0], "In Y, channel 1 is constant"),
        (Y * np.nan, "Y contains NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            independence_test(X, bad)
