"""Every path over a lattice gives what the sum over the samples gives, within 1%."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from unmix import independence as ind
from unmix.independence import _averages, _binned, _many_columns, _potentials, _setting

TAILS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "lognormal": lambda rng, size: rng.lognormal(0, 2, size),
    "integers": lambda rng, size: rng.integers(4, size=size),
}


@pytest.fixture(params=TAILS)
def sample(request):
    def draw(N, n, slope=0.5):
        return TAILS[request.param](np.random.default_rng(2), (N, n)) @ (np.eye(n) + slope * np.eye(n, k=1))

    return draw


@pytest.fixture
def both_ways(monkeypatch):
    """A call's result with the lattice forced on, and then off."""

    def results(call):
        monkeypatch.setattr(_averages, "_ALWAYS_DIRECT", 0)
        monkeypatch.setattr(_potentials, "ALWAYS_EXACT", 0)
        monkeypatch.setattr(_binned.Lattice, "beats", lambda self, work: self.fits)
        binned = call()
        monkeypatch.setattr(_binned.Lattice, "beats", lambda self, work: False)
        direct = call()
        assert not np.array_equal(binned, direct)
        return binned, direct

    return results


def assert_near(binned, exact):
    assert_allclose(binned, exact, rtol=0, atol=0.01 * abs(np.asarray(exact)).max())


@pytest.mark.parametrize("measure", ["fd", "gfd", "hfd", "mixed"])
@pytest.mark.parametrize(("n", "slope"), [(2, 0), (2, 0.5), (3, 0)])
def test_gradient(sample, measure, n, slope):
    X = sample(1200 // n**2, n, slope)
    assert_near(*(ind.density_difference_gradient(X, measure, way) for way in ("binned", "exact")))


@pytest.mark.parametrize("kind", ["euclidean", "cauchy-schwarz"])
def test_qmi_gradient(sample, kind):
    assert_near(*(ind.qmi_gradient(sample(400, 2, 0), kind, way) for way in ("binned", "exact")))


@pytest.mark.parametrize("n", [1, 2, 3])
def test_potentials_and_forces(sample, both_ways, n):
    X = sample(400, n)
    assert_allclose(*both_ways(partial(ind.sample_potentials, X)), rtol=0.01)
    assert_near(*both_ways(partial(ind.sample_potentials, X, X[:50] + X.std(axis=0) / 2)))
    assert_near(*both_ways(partial(ind.information_forces, X)))


@pytest.mark.parametrize("alpha", [0.5, 3])
def test_potentials_and_forces_of_other_orders(sample, both_ways, alpha):
    x = sample(400, 1)
    assert_near(*both_ways(partial(ind.information_potential, x, alpha=alpha)))
    assert_near(*both_ways(partial(ind.information_forces, x, alpha=alpha)))


@pytest.mark.parametrize("measure", ["fd", "hfd"])
def test_function_on_a_grid(sample, both_ways, measure):
    assert_near(*both_ways(lambda: ind.difference_function(sample(300, 2), measure).difference))


@pytest.mark.parametrize("measure", ["fd", "hfd"])
@pytest.mark.parametrize("mode", ["kde", "empirical"])
@pytest.mark.parametrize("basis", ["paired", "grid"])
def test_least_squares(sample, both_ways, measure, mode, basis):
    assert_near(*both_ways(lambda: ind.fit_difference(sample(400, 2, 0), measure, basis, mode=mode).value))


@pytest.mark.parametrize("bandwidth", [0.03, 0.3, 3])
@pytest.mark.parametrize("basis", ["paired", "grid"])
def test_lsmi(sample, both_ways, basis, bandwidth):
    X = sample(400, 2)
    assert_near(*both_ways(partial(ind.lsmi, X, basis, bandwidth, centres=50, regularization=0.001)))


@pytest.mark.parametrize("measure", ["fd", "hfd"])
def test_landscape(sample, measure):
    X = sample(30_000, 2)
    by_nodes = ind.landscape(X, measure, n_angles=4)
    by_samples = ind.landscape(X, partial(ind.density_difference, measure=measure), n_angles=4)
    assert_allclose(by_nodes.values, by_samples.values, rtol=0.01)


def test_samples_too_many_for_an_exact_sum_are_taken():
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    x, variance = X[:, 0], 1 + 2 * 0.3**2
    potential = np.exp(-(x**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    assert_near(ind.sample_potentials(x, bandwidth=0.3), potential)
    assert_allclose(ind.information_forces(x, 0.3), -x / variance * potential, atol=0.005)
    gradient = ind.density_difference_gradient(X)
    assert abs(gradient.sum(axis=0)).max() < 1e-3 * abs(gradient).sum()  # a shift changes nothing


def test_spreading_and_reading_are_transposes_and_stay_in_bounds(sample, monkeypatch):
    monkeypatch.setattr(_binned, "_exchange", _binned._exchange.py_func)
    lattice, rng = _binned.Lattice.of(_setting.prepare(sample(20, 3))), np.random.default_rng(0)
    shares, field = rng.normal(size=20), rng.normal(size=lattice.shape)
    assert np.vdot(lattice.masses(shares)[0], field) == pytest.approx(shares @ lattice.read(field))


@pytest.mark.parametrize("measure", ["fd", "gfd", "hfd"])
@pytest.mark.parametrize("slope", [0, 0.5])
def test_many_columns_are_binned_one_by_one(sample, measure, slope):
    X = sample(520, 5, slope)
    auto, exact = (ind.density_difference(X, measure, way) for way in ("auto", "exact"))
    assert auto != exact and auto == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize("measure", ["fd", "gfd", "hfd"])
def test_gradient_of_many_columns(sample, measure):
    setting = _setting.prepare(sample(120, 4), measure)
    by_columns = _many_columns.Columns.of(setting).gradient(ind.QuadraticTerms(1, 1, -2))
    assert_near(by_columns, ind.density_difference_gradient(sample(120, 4), measure, "exact"))


@pytest.mark.parametrize("measure", ["fd", "hfd"])
@pytest.mark.parametrize(("kind", "slope"), [(0, 1), (1, 0), (1, 0.2)], ids=["pairs", "flat", "weak"])
def test_draws_of_pairs_or_frequencies_give_the_whole_sum(monkeypatch, measure, kind, slope):
    X = np.random.default_rng(0).uniform(size=(1300, 5)) @ (np.eye(5) + slope * np.eye(5, k=1))
    whole = ind.density_difference(X, measure)
    mean = _many_columns.sampled_mean
    monkeypatch.setattr(_many_columns, "sampled_mean", lambda ways, _: mean([ways[kind]], np.inf))
    drawn = ind.density_difference(X, measure)
    assert drawn != whole and drawn == pytest.approx(whole, rel=0.015)


def test_pairs_are_not_drawn_where_a_few_rows_decide_the_value():
    X = np.random.default_rng(0).normal(size=(1300, 5))
    X[:2] += 1e7  # the two meet in few draws
    radial = _many_columns.Radial(_setting.prepare(X))
    near_cancellation = 10 * radial.peak / 1300**2 - radial.mean()
    assert (
        _many_columns.sampled_mean(
            [pairs := _many_columns.by_pairs(radial, near_cancellation)], 99 * pairs.work
        )
        is None
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (ind.density_difference, "too wide to bin"),
        (ind.density_difference_gradient, "too wide to bin"),
        (ind.information_forces, "fewer samples"),
    ],
)
def test_many_columns_are_refused_where_all_pairs_are_too_many(monkeypatch, function, message):
    monkeypatch.setattr("unmix._density.gaussian.MAX_WORK", 1e5)
    with pytest.raises(ValueError, match=message):
        function(np.random.default_rng(0).normal(size=(1000, 6)))


def test_potentials_of_samples_many_widths_apart():
    x = np.random.default_rng(0).normal(size=(50, 2))
    assert_allclose(ind.interaction_matrix(x, bandwidth=1e-9), np.eye(50) / (4 * np.pi * 1e-18), atol=1e-9)


@pytest.mark.parametrize("measure", ["fd", "gfd", "mixed"])
def test_many_columns_in_their_own_units(measure):
    X = np.random.default_rng(0).laplace(size=(520, 4)) * [1, 10, 0.1, 3] + 1e6
    auto, exact = (ind.density_difference(X, measure, way, standardize=False) for way in ("auto", "exact"))
    assert auto == pytest.approx(exact, rel=0.01)
