"""The measures of samples."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

from unmix import information as info
from unmix.datasets import make_mixture
from unmix.plot import _information as plot

VALUES = json.loads(Path(__file__).with_name("values.json").read_text())


def draw(name, shape, seed=0):
    rng = np.random.default_rng(seed)
    if name == "mixture":
        return np.where(rng.random(shape) < 0.4, rng.normal(size=shape), rng.normal(4, 2, shape))
    return getattr(rng, name.replace("gaussian", "normal"))(size=shape)


def test_spacing_estimators_match_their_reference():
    case = VALUES["spacing_estimators"]
    x, f = case["x"], info.density_quantile(case["x"])
    found = [info.entropy(x), info.mean_density(x), f.mean_density, f.entropy]
    assert found == pytest.approx([case[key] for key in ("H", "Hstar", "pdq_Hstar", "pdq_H")], rel=1e-9)


@pytest.mark.parametrize("name", VALUES["distributions"])
def test_errors_at_ten_thousand_samples(name):
    """Root mean square errors, within a quarter of the method's known ones: 60 samples fix them to 9%."""
    X, truth = draw(name, (10_000, 60)), VALUES["distributions"][name]
    known = {
        "H": (info.entropy(X), [0.008, 0.010, 0.012, 0.001, 0.006]),
        "Hstar": (info.mean_density(X), [0.009, 0.012, 0.014, 0.002, 0.008]),
        "Q": (info.normal_scores_density(X), [0.008, 0.010, 0.014, None, 0.008]),
        "Hstarstar": (info.peak_density(X), [0.028, 0.071, 0.027, 0.053, 0.027]),
        "J": (info.fisher_information(X), [0.016, 0.073, 0.25, None, 0.029]),
    }
    for key, (found, errors) in known.items():
        if bound := errors[list(VALUES["distributions"]).index(name)]:
            error = found - truth[key] if key == "H" else found / truth[key] - 1
            assert np.sqrt(np.mean(error**2)) < 1.25 * bound, key


@pytest.mark.parametrize("step", [0.01, 0.25, 0.7])
def test_rounding_changes_little(step):
    x = draw("gaussian", 50_000)
    rounded = np.round(x / step) * step
    assert info.entropy(rounded) == pytest.approx(info.entropy(x), abs=0.01)
    assert info.negentropy(rounded) == pytest.approx(0, abs=0.01)
    for measure in (
        info.mean_density,
        info.peak_density,
        info.fisher_information,
        info.normal_scores_density,
    ):
        assert measure(rounded) == pytest.approx(measure(x), rel=0.04)


def test_integers_binary_values_and_clipping_are_finite():
    x = draw("gaussian", 5000)
    assert info.entropy((20 * x).round().astype(np.int8)) == pytest.approx(info.entropy(20 * x), abs=0.01)
    assert info.entropy((x + 1e7).astype(np.float32)) == pytest.approx(info.entropy(x), abs=0.03)
    assert info.entropy(x > 0) == pytest.approx(np.log(2), abs=0.01)
    for odd in (x.clip(-1, 1), x * (x > 1), np.r_[np.zeros(999), 1], np.array([0, 0, 0, 1])):
        assert np.isfinite([info.entropy(odd), info.fisher_information(odd), info.peak_density(odd)]).all()


@given(st.floats(-100, 100), st.sampled_from([-1, 1]), st.floats(-100, 100), st.integers(20, 400))
def test_affine_equivariance(exponent, sign, offset, n):
    x, a = draw("lognormal", n, n), sign * 10.0**exponent
    y = a * (x + offset)
    assert info.entropy(y) == pytest.approx(info.entropy(x) + np.log(abs(a)))
    for method in ("moment", "quantile"):
        assert info.location(y, method) / a == pytest.approx(info.location(x, method) + offset)
        assert info.dispersion(y, method, order=3) / abs(a) == pytest.approx(
            info.dispersion(x, method, order=3)
        )
        assert info.skewness(y, method) == pytest.approx(sign * info.skewness(x, method), abs=1e-9)
        assert info.kurtosis(y, method) == pytest.approx(info.kurtosis(x, method))
    for kind in ("entropy", "fisher", "van-der-waerden", "wilcoxon", "mode"):
        assert info.efficiency(y, kind) == pytest.approx(info.efficiency(x, kind), rel=1e-5)


def test_cumulants_match_scipy_and_add_over_independent_terms():
    x, y = draw("lognormal", 30), draw("uniform", 20)
    assert (info.skewness(x), info.kurtosis(x)) == pytest.approx((stats.skew(x), stats.kurtosis(x)))
    for order in range(1, 8):
        total = info.cumulant(np.add.outer(x, y).ravel(), order)
        assert total == pytest.approx(info.cumulant(x, order) + info.cumulant(y, order))


def test_columns_are_measured_one_by_one():
    frame = pd.DataFrame(draw("laplace", (500, 3)), columns=list("abc"))
    assert info.entropy(frame) == pytest.approx([info.entropy(frame[name]) for name in frame])
    assert info.density_quantile(frame).heights[:, 1] == pytest.approx(info.density_quantile(frame.b).heights)
    assert info.compare(frame + np.array([0, 2, -2]), stats.laplace(), "location").tolist() == [
        "equal",
        "greater",
        "less",
    ]
    with pytest.raises(ValueError, match=r"channel 1 \('b'\): it is constant"):
        info.entropy(frame.assign(b=0.1))
    with pytest.raises(ValueError, match="NaN at row 2"):
        info.entropy([1, 2, np.nan, 4, 5])
    with pytest.raises(ValueError, match="masked"):
        info.entropy(np.ma.masked_less(frame.a.to_numpy(), 0))


@pytest.mark.parametrize("order", ["location", "dispersion", "skewness", "kurtosis", "dilation"])
def test_samples_of_one_law_are_seldom_ordered(order):
    verdicts = info.compare(draw("laplace", (1000, 100), 1), draw("laplace", (700, 100), 2), order)
    assert np.mean(verdicts == "equal") >= 0.93


def test_relative_density_of_two_samples():
    f = info.relative_density(draw("gaussian", 20_000) + 0.5, draw("gaussian", 20_000, 1))
    assert f.entropy == pytest.approx(-0.125, abs=0.015)


@pytest.mark.parametrize(("n", "rho"), [(2, 0), (2, 0.6), (2, -0.999), (6, 0), (6, 0.7)])
def test_mutual_information_of_a_gaussian_copula(n, rho):
    R = np.where(np.eye(n), 1, rho)
    X = np.exp(3 * draw("gaussian", (5000, n)) @ np.linalg.cholesky(R).T)
    assert info.mutual_information(X) == pytest.approx(-np.linalg.slogdet(R)[1] / 2, abs=0.06)


def test_mutual_information_without_correlation_and_with_ties():
    x, y = draw("uniform", (2, 10_000))
    assert info.mutual_information(np.c_[x, (x + y / 4) % 1]) == pytest.approx(np.log(4), abs=0.08)
    assert info.mutual_information(np.c_[x > 0.5, x > 0.5]) == pytest.approx(np.log(2), abs=0.05)
    assert info.mutual_information(np.c_[x > 0.5, y > 0.5, (x > 0.5) ^ (y > 0.5)]) > 0.55
    assert info.mutual_information(np.c_[x > 0.5, (5 * y).round(), np.ones_like(x)]) < 0.02
    assert info.mutual_information(np.c_[x, x**3]) == info.mutual_information(np.c_[x, -x]) == np.inf


def test_dimension_test_has_power_and_keeps_its_level():
    mixtures = [make_mixture("cebuuu", 2000, random_state=seed).X for seed in range(200)]
    rejected = np.mean(
        [[info.dimension_test(X, k).pvalue <= 0.05 for k in (2, 3, 4)] for X in mixtures], axis=0
    )
    assert rejected[0] == 1 and 0.01 < rejected[1] < 0.09 and rejected[2] < 0.02
    found = [info.non_gaussian_dimension(X, "bootstrap", n_resamples=39).dimension for X in mixtures[:10]]
    assert min(found) == np.median(found) == 3


def test_plots_draw_what_is_measured_and_keep_names_as_text():
    frame = pd.DataFrame(draw("laplace", (500, 2)), columns=["_$x^$", "b"])
    figure = Figure()
    axes = figure.subplots(1, 5)
    curve = plot.density_quantile(frame, ax=axes[0]).lines[-1]
    assert curve.get_ydata()[:-1] == pytest.approx(info.density_quantile(frame.b).heights)
    assert len(axes[0].get_legend().get_texts()) == 2
    plot.relative_density(stats.laplace(), ax=axes[1], label="Laplace")
    plot.shift_function(stats.norm(), frame, ax=axes[2])
    plot.unit_density(info.decreasing_rearrangement([1, 3, 2]), ax=axes[3])
    profile = plot.information_profile(stats.gennorm, [1, 2], "f:phi", ax=axes[4])
    assert profile.lines[1].get_ydata() == pytest.approx([0, 1])
    figure.draw_without_rendering()
