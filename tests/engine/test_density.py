import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from scipy import optimize, stats

from unmix._density import grid, spline
from unmix._ica import time_structure as normality
from unmix.datasets import sample


def place(z):
    return (1 + z / (grid.REACH / 2 + np.hypot(grid.REACH / 2, z))) * (grid.N_NODES - 1) / 2


def test_counters_are_linear_binning():
    z = np.random.default_rng(0).standard_t(2, (3000, 2)).astype("f4")
    naive = np.maximum(1 - abs(place(z).T[:, :, None] - np.arange(grid.N_NODES)), 0).sum(axis=1)
    np.testing.assert_allclose(grid.histograms(z), naive, atol=0.1)


@given(arrays("f4", (7, 3)))
def test_no_value_falls_off_the_grid(values):
    """Run as plain Python, where NumPy checks every index."""
    counters, positions, slopes = grid.new_counters(3), np.empty(21, "u2"), np.empty(21, "f4")
    with np.errstate(all="ignore"):
        grid.count_values.py_func(values.ravel(), positions, counters)
    grid.look_up_slopes.py_func(positions, np.ones((3, grid.N_NODES), "f4"), slopes)
    grid.spread_counters.py_func(counters, mass := np.zeros(counters.shape))
    assert mass.sum(axis=1) == pytest.approx([7] * 3) and mass.min() >= 0 and np.isfinite(slopes).all()
    assert grid.histograms(values).sum() == pytest.approx(21)


def test_looked_up_slopes_are_the_derivative():
    z = np.linspace(-30, 30, 999, dtype="f4")
    positions, slopes = np.empty(999, "u2"), np.empty(999, "f4")
    grid.count_values(z, positions, grid.new_counters(1))
    grid.look_up_slopes(positions, np.diff(np.arcsinh(grid.NODES), append=0)[None].astype("f4"), slopes)
    np.testing.assert_allclose(slopes, 1 / np.hypot(1, z), rtol=0.02)


@pytest.mark.parametrize("name", "bcg")
def test_the_banded_newton_fit_equals_a_dense_one(name):
    mass = grid.histograms(sample(name, 2000, 0)[:, None])
    fit = spline.fit_densities(mass)
    differences = np.diff(np.eye(spline._N_BASIS), 3, axis=0)
    penalty = fit.smoothing[0] * differences.T @ differences + spline._RIDGE * np.eye(spline._N_BASIS)

    def fitted(theta):
        return 2000 * np.exp(spline._BASE + spline._DESIGN @ theta)

    def hessian(theta):
        return spline._DESIGN.T * fitted(theta) @ spline._DESIGN + penalty

    def loss(theta):
        value = fitted(theta).sum() - mass[0] @ spline._DESIGN @ theta + theta @ penalty @ theta / 2
        return value, (fitted(theta) - mass[0]) @ spline._DESIGN + penalty @ theta

    theta = fit.coefficients[0]
    dense = optimize.minimize(loss, theta, jac=True, hess=hessian, method="trust-exact")
    assert loss(theta)[0] - dense.fun < 0.05
    bands, step = np.zeros((4, len(theta) + 3)), np.zeros(len(theta) + 3)
    by_span = fitted(theta + 0.1).reshape(-1, 8).T.copy()
    spline._newton_step.py_func(theta + 0.1, mass[0] @ spline._DESIGN, fit.smoothing[0], by_span, bands, step)
    np.testing.assert_allclose(
        step[:-3], np.linalg.solve(hessian(theta + 0.1), loss(theta + 0.1)[1]), atol=1e-4
    )
    freedom = len(theta) - np.trace(np.linalg.solve(hessian(theta + 0.1), penalty))
    assert spline._degrees_of_freedom.py_func(bands, fit.smoothing[0]) == pytest.approx(freedom, abs=1e-4)


@pytest.mark.parametrize(
    ("law", "fisher"), [(stats.norm(), 1), (stats.t(5), 0.75), (stats.logistic(0, 0.5), 4 / 3)]
)
def test_the_fit_gives_entropy_and_fisher_information(law, fisher):
    fit = spline.fit_densities(grid.histograms(law.rvs((100_000, 1), random_state=0)))
    assert fit.loss[0] == pytest.approx(law.entropy(), abs=0.01)
    assert np.exp(fit.log_density()[0]) @ grid.NODE_WIDTHS == pytest.approx(1, abs=1e-3)
    assert np.ravel(fit.fisher_information()) == pytest.approx([fisher] * 2, rel=0.03)


def test_the_smooth_test_is_chi_square_under_the_null():
    statistic = normality.smooth_test(grid.histograms(np.random.default_rng(0).normal(0.3, 1.2, (2000, 500))))
    assert stats.kstest(statistic, stats.chi2(6).cdf).pvalue > 0.001
