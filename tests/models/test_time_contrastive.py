import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from unmix import TimeContrastiveICA
from unmix._methods.time_contrastive.network import _inputs, _views, first_weights, surprises, write_gradient
from unmix.metrics import match_sources


def test_back_propagation(differences):
    rng = np.random.default_rng(0)
    shapes, Z, labels = (
        first_weights(np.eye(2, 3), 5, 4, rng),
        _inputs(rng.normal(size=(30, 3))),
        rng.integers(5, size=30),
    )
    x, slope = rng.normal(0, 0.4, (2, sum(array.size for array in shapes.values())))
    write_gradient(_views(x, shapes), Z, labels, _views(slope, shapes))
    expected = differences(lambda x: surprises(_views(x, shapes), Z, labels).sum(), x, 1e-6)
    np.testing.assert_allclose(slope, expected, atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(2))
def test_unseen_samples_are_separated(make, seed):
    X, S, labels = make.segmented(seed)
    model = TimeContrastiveICA().fit(X[::2], labels[::2])
    assert make.mcc(model.transform(X[1::2]), S[1::2]) > 0.97
    assert model.cross_entropy_ < 3 < model.chance_cross_entropy_ == pytest.approx(np.log(40))
    Y = model.transform(X[::2])
    np.testing.assert_allclose([Y.mean(axis=0), Y.std(axis=0) - 1], 0, atol=1e-4)


@pytest.mark.filterwarnings("ignore:The segments do not determine")  # after so few steps
def test_labels_of_any_type_equal_a_number_of_segments(make):
    X, _, labels = make.segmented(0, n_segments=12, length=200)
    quick = {"max_iter": 50, "tol": 1}
    expected = TimeContrastiveICA(n_segments=12, **quick).fit_transform(X)
    for y in labels, -1.5 * labels, pd.Series(labels).map("trial {}".format):
        np.testing.assert_array_equal(TimeContrastiveICA(**quick).fit_transform(X, y), expected)


def test_labels_without_information_are_reported():
    with pytest.warns(UserWarning, match="cannot be told apart"):
        TimeContrastiveICA(max_iter=300).fit(np.random.default_rng(0).laplace(size=(3000, 2)))


def test_many_segments_of_two_kinds_are_reported(make):
    X, _, _ = make.segmented(0, n_segments=2, length=3000)
    with pytest.warns(UserWarning, match="60 segments are of too few kinds to identify 3"):
        TimeContrastiveICA(max_iter=200, tol=1).fit(X)


def test_every_seed_finds_heavy_tailed_sources_without_labels():
    rng = np.random.default_rng(0)
    S = rng.laplace(*rng.uniform([[[-1]], [[0.1]]], [[[1]], [[1.5]]], (2, 26, 3)).repeat(230, axis=1))
    for seed in range(6):
        model = TimeContrastiveICA(max_iter=300, tol=1, random_state=seed)
        Y = model.fit_transform(S @ rng.normal(size=(3, 3)))
        assert match_sources(rankdata(Y, axis=0), rankdata(S, axis=0)).correlation.min() > 0.95


def shifted(law):
    """Two sources of which only the means vary, and one whose variance does too."""
    rng, labels = np.random.default_rng(0), np.arange(30).repeat(200)
    S = getattr(rng, law)(size=(len(labels), 3))
    S = (S - S.mean(axis=0)) / S.std(axis=0) * 0.6
    S[:, 2] *= rng.uniform(0.5, 2.5, 30)[labels]
    S += rng.uniform(-1, 1, (30, 3))[labels]
    return S @ rng.normal(size=(3, 3)), S, labels


def test_gaussian_sources_that_only_shift_are_marked():
    X, S, labels = shifted("normal")
    with pytest.warns(UserWarning, match="do not determine components"):
        model = TimeContrastiveICA(max_iter=1000, tol=1).fit(X, labels)
    assert model.identifiable_[match_sources(model.transform(X), S).order].tolist() == [False, False, True]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("law", ["laplace", "uniform"])
def test_other_sources_that_only_shift_are_separated(law):
    X, S, labels = shifted(law)
    Y = TimeContrastiveICA(max_iter=1000, tol=1).fit_transform(X, labels)
    assert match_sources(rankdata(Y, axis=0), rankdata(S, axis=0)).correlation.min() > 0.95


ROWS = np.arange(600)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"n_segments": 6}, None, "at least 7"),
        ({}, ROWS % 6, "at least 7"),
        ({}, ROWS / 7, "at most 300 segments"),
        ({}, ROWS[1:] % 9, "one label for each"),
        ({}, np.where(ROWS == 17, np.nan, ROWS % 9), "missing label.* row 17"),
        ({}, pd.Series(ROWS % 9, dtype="Int64").mask(ROWS == 17), "missing label.* row 17"),
        ({}, np.ma.masked_where(ROWS == 17, ROWS % 9), "missing label.* row 17"),
        ({}, [None, *"abcdefghi"] * 60, "missing label.* row 0"),
    ],
)
def test_unusable_segments_are_refused(options, y, message):
    with pytest.raises(ValueError, match=message):
        TimeContrastiveICA(**options).fit(np.random.default_rng(0).normal(size=(600, 3)), y)


def test_too_many_segments_are_refused():
    with pytest.raises(ValueError, match=r"at most 5,?000 segments"):
        TimeContrastiveICA(n_segments=5001).fit(np.random.default_rng(0).normal(size=(20_000, 2)))


def test_a_linear_mixture_of_shifted_sources_is_not_bent(make):
    X, S, labels = make.shifted(0, "laplace")
    assert make.mcc(TimeContrastiveICA(max_iter=1000, tol=1).fit_transform(X, labels), S) > 0.99
