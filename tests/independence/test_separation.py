import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import unmix
from unmix._methods.density_difference import binned_profile, least_squares_profile
from unmix._methods.pair_sweep import by_angle, sweep_pairs
from unmix.datasets import make_mixture
from unmix.independence import density_difference
from unmix.metrics import amari_error


@pytest.mark.parametrize("measure", ["fd", "gfd", "hfd", "mixed"])
def test_binned_profile_follows_the_exact_measure(measure):
    pair, angles = make_mixture("cj", 700, random_state=0).sources.T[None], np.array([[0.3, 0.7]])
    exact = by_angle(lambda Y: density_difference(Y, measure, "exact", 0.4, standardize=False))
    assert binned_profile(measure, 0.4)(pair, angles) == pytest.approx(exact(pair, angles), rel=0.02)


@pytest.mark.parametrize("estimator", ["ls-paired", "ls-grid"])
@pytest.mark.parametrize("measure", ["fd", "gfd", "hfd", "mixed"])
def test_least_squares_profile_follows_the_plain_fit(measure, estimator):
    pair, angles = make_mixture("cj", 700, random_state=0).sources.T[None], np.array([[0.3, 0.7]])
    plain = by_angle(lambda Y: density_difference(Y, measure, estimator, 0.4, centres=40, standardize=False))
    quick = least_squares_profile(measure, 0.4, estimator == "ls-grid", 40, 0.01)
    assert quick(pair, angles) == pytest.approx(plain(pair, angles), rel=0.02)


@pytest.mark.parametrize("n", [2, 3, 6])
def test_sweeps_undo_a_rotation_with_any_contrast(n):
    _, S, A, _ = make_mixture("c" * n, 12_000, condition=1, random_state=0)
    solution = sweep_pairs(
        S @ A.T, by_angle(lambda Y: np.mean((Y * Y) ** 2)), np.eye(n), max_iter=30, tol=1e-4
    )
    assert solution.converged
    assert amari_error(solution.estimate, A, normalize=True) < 0.015


@pytest.mark.parametrize(
    "options",
    [{"measure": measure} for measure in ("fd", "gfd", "hfd", "mixed")]
    + [{"estimator": estimator, "centres": 50} for estimator in ("exact", "ls-paired", "ls-grid")]
    + [{"estimator": "ls-grid", "centres": 30, "mode": "empirical"}]
    + [{"bandwidth": bandwidth} for bandwidth in ("exrot", "exrot-tensor", "cv", 0.3)],
    ids=str,
)
def test_every_choice_separates(options):
    X, _, A, _ = make_mixture("ejg", 500, random_state=1)
    assert amari_error(unmix.DensityDifferenceICA(**options).fit(X).components_, A, normalize=True) < 0.05


def test_separates_sources_that_kurtosis_cannot_see():
    X, _, A, _ = make_mixture("jjmmpqtt", 20_000, random_state=0)
    assert amari_error(unmix.DensityDifferenceICA().fit(X).components_, A, normalize=True) < 0.012


def test_normal_sources_do_not_keep_it_turning():
    assert unmix.DensityDifferenceICA().fit(make_mixture("uuuuub", 2000, random_state=0).X).n_iter_ < 20


def test_running_out_of_sweeps_warns():
    with pytest.warns(ConvergenceWarning):
        unmix.DensityDifferenceICA(max_iter=1, tol=1e-3).fit(make_mixture("jjj", 1000, random_state=0).X)


def test_saved_model_gives_the_same_sources(tmp_path):
    X = make_mixture("bce", 500, random_state=0).X
    model = unmix.DensityDifferenceICA(measure="gfd").fit(X)
    model.save(tmp_path / "model.npz")
    assert_array_equal(unmix.load_model(tmp_path / "model.npz").transform(X), model.transform(X))


def test_follows_scikit_learn():
    check_estimator(unmix.DensityDifferenceICA(), on_skip=None)


def test_exact_sums_over_a_long_recording_are_refused():
    with pytest.raises(ValueError, match="estimator='auto'"):
        unmix.DensityDifferenceICA(estimator="exact").fit(make_mixture(2, 100_000, random_state=0).X)
