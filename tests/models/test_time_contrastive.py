import numpy as np
import pandas as pd
import pytest

from unmix import TimeContrastiveICA
from unmix._solvers.time_contrastive import _views, first_weights, surprises, write_gradient


def test_back_propagation(differences):
    rng = np.random.default_rng(0)
    shapes, Z, labels = first_weights(3, 2, 5, 4, rng), rng.normal(size=(30, 3)), rng.integers(5, size=30)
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


def test_labels_of_any_type_equal_a_number_of_segments(make):
    X, _, labels = make.segmented(0, n_segments=12, length=200)
    quick = {"max_iter": 50, "tol": 1}
    expected = TimeContrastiveICA(n_segments=12, **quick).fit_transform(X)
    for y in None, labels, -1.5 * labels, pd.Series(labels).map("trial {}".format):
        np.testing.assert_array_equal(TimeContrastiveICA(**quick).fit_transform(X, y), expected)


def test_labels_without_information_are_reported():
    with pytest.warns(UserWarning, match="cannot be told apart"):
        TimeContrastiveICA(max_iter=300).fit(np.random.default_rng(0).laplace(size=(3000, 2)))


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
