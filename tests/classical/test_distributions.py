"""The measures of distributions, against reference values and closed forms."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from unmix import information as info

VALUES = json.loads(Path(__file__).with_name("values.json").read_text())
LAWS = {
    "gaussian": stats.norm(),
    "laplace": stats.laplace(),
    "lognormal": stats.lognorm(1),
    "uniform": stats.uniform(),
    "mixture": stats.Mixture([stats.Normal(), stats.Normal(mu=4, sigma=2)], weights=[0.4, 0.6]),
}


def table(x):
    pdq, relative = info.density_quantile(x), info.relative_density(x)
    return {
        "mean": info.location(x),
        "var": info.cumulant(x, 2),
        "kappa3": info.skewness(x),
        "kappa4": info.kurtosis(x),
        "median": info.location(x, "quantile"),
        "iqr": info.dispersion(x, "quantile"),
        "bowley": info.skewness(x, "quantile"),
        "moors": info.kurtosis(x, "moors"),
        "H": info.entropy(x),
        "entropy_power": info.entropy_power(x),
        "Hstar": info.mean_density(x),
        "Hstar_m2": info.mean_density(x) ** -2,
        "Hstarstar": info.peak_density(x),
        "J": info.fisher_information(x),
        "Q": info.normal_scores_density(x),
        "entropy_ratio": info.efficiency(x, "entropy"),
        "wilcoxon": info.efficiency(x, "wilcoxon"),
        "mode_ratio": info.efficiency(x, "mode"),
        "sign": info.efficiency(x, "sign"),
        "van_der_waerden": info.efficiency(x, "van-der-waerden"),
        "fisher_ratio": info.efficiency(x, "fisher"),
        "negentropy": info.negentropy(x),
        "negentropy_cumulant": info.negentropy(x, "cumulant"),
        "pdq_H": pdq.entropy,
        "pdq_entropy_power": pdq.entropy_power,
        "pdq_Hstar": pdq.mean_density,
        "pdq_Hstar_m2": pdq.mean_density**-2,
        "pdq_Hstarstar": pdq.peak_density,
        "pdq_neglog": info.entropy(x) + np.log(info.mean_density(x)),
        "rel_H": relative.entropy,
        "rel_entropy_power": relative.entropy_power,
        "rel_Hstar": relative.mean_density,
        "rel_Hstar_m2": relative.mean_density**-2,
        "rel_Hstarstar": relative.peak_density,
    }


@pytest.mark.parametrize("name", LAWS)
def test_table_of_true_values(name):
    expected = {key: float(value) for key, value in VALUES["distributions"][name].items() if key != "law"}
    assert table(LAWS[name]) == pytest.approx(expected, rel=1e-7, abs=1e-8)


@pytest.mark.parametrize(
    ("law", "fisher"),
    [
        (stats.t(3), 2 / 3),
        (stats.cauchy(), 0.5),
        (stats.gamma(2.5), 2),
        (stats.beta(3, 4), 45),
        (stats.gumbel_r(), 1),
        (stats.norm(1e6, 1e-2), 1e4),
        (stats.norm(0, 1e-20), 1e40),
        (stats.Normal(mu=1, sigma=2), 0.25),
        (stats.exp(stats.Normal()), 2 * np.e**2),
        (stats.gamma(2), np.inf),
        (stats.triang(0.3), np.inf),
        (stats.dgamma(0.7), np.inf),
        (stats.beta(0.7, 0.7), np.inf),
        (stats.uniform(5, 1e-3), np.inf),
        (stats.rv_histogram(([1, 3, 0, 2], [0, 1, 2, 3, 4]), density=False), np.inf),
    ],
)
def test_poles_kinks_jumps_and_scales(law, fisher):
    assert info.fisher_information(law) == pytest.approx(fisher, rel=1e-6)
    assert info.entropy(law) == pytest.approx(law.entropy(), abs=1e-6)


def test_what_diverges_is_infinite():
    assert info.kurtosis(stats.t(3)) == info.negentropy(stats.cauchy()) == np.inf
    assert info.kurtosis(stats.t(4.5)) == pytest.approx(12)
    assert np.isnan(info.skewness(stats.t(3)))
    assert info.mean_density(stats.chi2(1)) == info.peak_density(stats.chi2(1)) == np.inf
    assert info.normal_scores_density(stats.uniform(5, 1e-3)) == np.inf
    assert info.relative_density(stats.norm(), stats.uniform()).entropy == -np.inf


def test_cumulants_of_any_order():
    assert [info.cumulant(stats.gamma(3, 50, 2), k) for k in (1, 2, 6)] == pytest.approx(
        [56, 12, 3 * 120 * 64]
    )
    assert info.dispersion(stats.expon(), "cumulant", order=3) == pytest.approx(2 ** (1 / 3))
    assert info.dispersion(stats.norm(), order=1) == pytest.approx(np.sqrt(2 / np.pi))


def test_curves_have_their_closed_forms():
    f = info.density_quantile(stats.laplace(3, 2))
    u = (f.edges[1:] + f.edges[:-1]) / 2
    assert f.heights == pytest.approx(4 * np.minimum(u, 1 - u))
    assert info.relative_density(stats.norm(3, 2)).heights == pytest.approx(1)
    assert info.relative_density(stats.norm(1), stats.norm()).entropy == pytest.approx(-0.5)


def test_wilcoxon_bound_is_met_by_the_parabola():
    assert info.efficiency(stats.beta(2, 2), "wilcoxon") == pytest.approx(0.864)


ORDERED = [
    (stats.norm(), stats.norm(1), "location", "less"),
    (stats.norm(), stats.norm(0, 2), "location", "neither"),
    (stats.norm(), stats.norm(0, 2), "dispersion", "less"),
    (stats.norm(), stats.norm(1), "dispersion", "equal"),
    (stats.norm(), stats.laplace(0, 0.9), "dispersion", "neither"),
    (stats.norm(), stats.lognorm(1), "skewness", "less"),
    (stats.norm(), stats.laplace(), "skewness", "neither"),
    (stats.uniform(), stats.norm(), "kurtosis", "less"),
    (stats.norm(), stats.laplace(), "kurtosis", "less"),
    (stats.norm(), stats.norm(2, 3), "kurtosis", "equal"),
    (stats.norm(5), stats.norm(0, 2), "dilation", "less"),
    (stats.norm(), stats.laplace(0, 0.9), "dilation", "less"),  # so dilation does not imply dispersion
    (stats.norm(), stats.laplace(0, 0.7), "dilation", "neither"),
]


@pytest.mark.parametrize(("x", "y", "order", "verdict"), ORDERED)
def test_orders_of_distributions_and_of_their_samples(x, y, order, verdict):
    mirrored = {"less": "greater"}.get(verdict, verdict)
    rng = np.random.default_rng(0)
    for pair in [(x, y), (x.rvs(30_000, rng), y.rvs(20_000, rng)), (x, y.rvs(20_000, rng))]:
        assert (info.compare(*pair, order), info.compare(*pair[::-1], order)) == (verdict, mirrored)


def test_quantiles_lost_to_rounding_decide_no_order():
    assert info.compare(stats.beta(0.3, 0.3), stats.norm(), "kurtosis") == "less"
    assert info.compare(stats.uniform(1e6), stats.uniform(), "skewness") == "equal"


def test_shift_function():
    t = np.linspace(-2, 2, 9)
    assert info.shift_function(stats.norm(), stats.lognorm(1), t).shift == pytest.approx(np.exp(t) - t)
    x = np.random.default_rng(0).laplace(size=500)
    points, shift = info.shift_function(x, 3 * x + 1)
    assert shift == pytest.approx(2 * points + 1)


def test_discrete_information_and_majorization():
    case = VALUES["discrete"]
    assert info.discrete_information(case["p"]) == pytest.approx(
        [case["H"], case["Hstar"], case["Hstarstar"]]
    )
    assert info.compare_information(case["p"], case["majorizes"]) == "greater"
    assert info.compare_information(case["p"], case["incomparable_with"]) == "neither"
    assert info.compare_information(case["p"], [0.4, 0.3, 0.2, 0.1]) == "neither"  # 0.875 < 0.9
    assert info.compare_information([1, 1, 1], [1, 1]) == "less"
    assert info.compare_information([3, 1, 0], [0.25, 0.75]) == "equal"


def test_continuous_majorization():
    normal, laplace = (info.density_quantile(LAWS[name]) for name in ("gaussian", "laplace"))
    assert info.compare_information(normal, laplace) == "less"
    assert info.compare_information(stats.uniform(), stats.beta(2, 5)) == "less"
    assert info.compare_information(stats.beta(5, 2), stats.beta(2, 5)) == "equal"


def test_step_density_rearranged_and_swapped():
    case = VALUES["step_density"]
    f = info.step_density(case["heights"])
    swapped, falling = info.density_swap(f, 0, 0.25, 0.25), info.decreasing_rearrangement(f)
    assert swapped.heights == pytest.approx(case["swapped"])
    assert falling.heights == pytest.approx(case["rearranged"])
    for g in (f, swapped, falling, info.density_swap(f, 0.1, 0.6, 0.3)):
        assert info.step_density(g.heights, g.edges)[2:] == pytest.approx(
            [case[k] for k in ("H", "Hstar", "Hstarstar")]
        )
    law = stats.rv_histogram((f.heights, f.edges), density=True)
    assert info.density_swap(law, 0, 0.25, 0.25).var() == pytest.approx(case["var_swapped"])


@pytest.mark.parametrize("law", [stats.norm(), stats.expon(), stats.uniform(0, 1.5)])
def test_swap_keeps_information_and_agrees_with_the_swapped_sample(law):
    swapped = info.density_swap(law, -0.5, 1, 1)
    for measure in (info.entropy, info.mean_density, info.peak_density):
        assert measure(swapped) == pytest.approx(measure(law), abs=1e-7)
    sample = info.density_swap(law.rvs(5000, np.random.default_rng(0)), -0.5, 1, 1)
    assert stats.kstest(sample, swapped.cdf).pvalue > 0.01
    assert swapped.cdf(swapped.ppf([0.1, 0.5, 0.9])) == pytest.approx([0.1, 0.5, 0.9])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: info.entropy(stats.poisson(3)), "discrete_information"),
        (lambda: info.entropy(stats.Binomial(n=3, p=0.5)), "discrete_information"),
        (lambda: info.entropy(stats.gamma), "parameters"),
        (lambda: info.entropy(stats.norm([0, 1])), "one valid value"),
        (lambda: info.entropy(stats.norm(0, -1)), "one valid value"),
        (lambda: info.entropy(stats.multivariate_normal([0, 0])), "one variable"),
        (lambda: info.relative_density(stats.cauchy()), "no variance"),
        (lambda: info.density_quantile(stats.chi2(1)), "no density quantile"),
        (lambda: info.discrete_information([1, -1]), r"p\[1\] is -1"),
        (lambda: info.decreasing_rearrangement(stats.norm()), r"in \(0, 1\)"),
        (lambda: info.density_swap([1, 2], 0, 0.5, 1), "apart"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
