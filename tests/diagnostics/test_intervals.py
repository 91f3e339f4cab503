import numpy as np
import pytest

import unmix
from benchmarks.calibration import interval_coverage
from unmix import ICA, confidence_intervals
from unmix.datasets import make_mixture


@pytest.mark.parametrize(
    ("name", "sources"),
    [("ICA", "Laplace, 2,000"), ("ICA", "exponential, 500"), ("FastICA", "Laplace, 2,000")],
)
def test_intervals_keep_their_level(name, sources):
    coverage = interval_coverage(name, sources, range(40))
    assert coverage.min() >= 0.9 and coverage.max() <= 0.99


def test_equations_and_refits_agree():
    X = make_mixture("bde", 3000, random_state=0).X
    model = ICA().fit(X)
    for quick, slow in zip(
        confidence_intervals(model, X), confidence_intervals(model, X, n_resamples=40), strict=True
    ):
        assert 0.7 < np.median(quick.standard_error / slow.standard_error) < 1.4


def test_errors_follow_the_units_of_the_channels():
    X, units = make_mixture("bce", 2000, random_state=0).X, np.array([1e-3, 1, 50])
    model = ICA().fit(X)
    plain = confidence_intervals(model, X)
    scaled = confidence_intervals(ICA(components_init=model.components_ / units).fit(X * units), X * units)
    assert scaled.mixing.standard_error / units[:, None] == pytest.approx(
        plain.mixing.standard_error, rel=0.2
    )
    assert scaled.components.standard_error * units == pytest.approx(plain.components.standard_error, rel=0.2)


def test_gaussian_sources_get_no_bounds():
    X = make_mixture("bcuu", 3000, random_state=0).X
    mixing, components = confidence_intervals(model := ICA().fit(X), X)
    assert (np.isfinite(mixing.low) == model.identifiable_).all()
    assert (model.identifiable_ == np.isfinite(components.high).T).all()


def test_a_reduced_model_has_an_interval_for_each_channel():
    X = make_mixture("bc", 1000, n_channels=5, noise=0.05, random_state=0).X
    low, high, error = confidence_intervals(model := ICA(2).fit(X), X, n_resamples=8).mixing
    assert (low + high) / 2 == pytest.approx(model.mixing_) and error.max() < 0.1 * abs(model.mixing_).max()


def test_bad_input_is_named():
    X = make_mixture("bb", 500, random_state=0).X
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        confidence_intervals(ICA().fit(X), X, level=95)
    with pytest.raises(ValueError, match="IVA is none"):
        confidence_intervals(unmix.IVA(), X)
    Z = X + 1j * X[::-1]
    with pytest.raises(ValueError, match="Complex"):
        confidence_intervals(unmix.JADE().fit(Z), Z)
