import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

from unmix import independence as ind
from unmix._density.gaussian import cross_validated, rule_of_thumb

MEASURES = ("fd", "gfd", "hfd", "mixed")
ESTIMATORS = ("exact", "ls-paired", "ls-grid")


def dependent(N=40, n=2, seed=0):
    X = np.random.default_rng(seed).normal(size=(N, n))
    X[:, 1] += X[:, 0] ** 2
    return X


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def central_difference(function, Z, place, step=1e-5):
    nudge = np.zeros(Z.shape)
    nudge[place] = step
    return (function(Z + nudge) - function(Z - nudge)) / (2 * step)


@given(
    measure=st.sampled_from(MEASURES),
    estimator=st.sampled_from(ESTIMATORS),
    rule=st.sampled_from(["rot", "exrot", "exrot-tensor", "cv"]),
    order=st.permutations(range(3)),
    scale=st.lists(st.sampled_from([-1e200, -3, 1e-200, 0.5, 7]), min_size=3, max_size=3),
)
def test_order_and_units_of_columns_change_nothing(measure, estimator, rule, order, scale):
    X = dependent(n=3)
    before, after = (
        ind.density_difference(Y, measure, estimator, rule, centres=10)
        for Y in (X, (X + 5)[:, order] * scale)
    )
    assert after == pytest.approx(before, rel=1e-10)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("estimator", [*ESTIMATORS, "binned"])
def test_a_cartesian_product_gives_zero(measure, estimator):
    X = np.stack(np.meshgrid([0, 1, 5], [-1, 0.3, 2, 2.5], [1, 4]), axis=-1).reshape(-1, 3)
    assert 0 <= ind.density_difference(X, measure, estimator) < 1e-14


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("estimator", ["auto", "ls-paired", "ls-grid"])
def test_the_lowest_angle_separates_uniform_sources(measure, estimator):
    turn = np.radians(20)
    X = np.random.default_rng(0).uniform(size=(1000, 2)) @ [
        [np.cos(turn), np.sin(turn)],
        [-np.sin(turn), np.cos(turn)],
    ]
    assert ind.landscape(
        X, measure, n_angles=15, estimator=estimator, centres=50
    ).best_angle == pytest.approx(20, abs=5)


def test_landscape_of_any_function():
    S = np.random.default_rng(0).uniform(size=(2000, 2))
    assert ind.landscape(S, lambda Y, power: (Y**power).mean(), power=4).best_angle == pytest.approx(0, abs=3)


def test_two_columns_give_biased_hsic():
    Z, H = standardized(dependent()), np.eye(40) - 1 / 40
    K, L = (norm.pdf(z[:, None] - z, scale=np.sqrt(2) * 0.4) for z in Z.T)
    assert ind.density_difference(Z, bandwidth=0.4) == pytest.approx(np.trace(K @ H @ L @ H) / 40**2)


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize(("measure", "order"), [("fd", 0), ("mixed", 1)])
def test_scaling_law_without_standardization(p, measure, order):
    X, t = dependent(15), np.array([-2, 3])
    before, after = (
        ind.density_difference_norm(X * s, p, measure, 0.7 * abs(s), standardize=False) for s in (t**0, t)
    )
    assert (after / before) ** p == pytest.approx(6.0 ** (1 - p - p * order))


TAILS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "t3": lambda rng, size: rng.standard_t(3, size),
    "cauchy": lambda rng, size: rng.standard_cauchy(size),
    "lognormal": lambda rng, size: rng.lognormal(0, 2, size),
    "integers": lambda rng, size: rng.integers(4, size=size),
    "outliers": lambda rng, size: rng.normal(size=size) + 1e4 * np.eye(*size),
}


@pytest.mark.parametrize("tails", TAILS)
@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("n", "slope"), [(2, 0), (2, 0.5), (3, 0)])
def test_binned_is_within_one_percent_of_exact(tails, measure, n, slope):
    X = TAILS[tails](np.random.default_rng(1), (1200 // n**2, n)) @ (np.eye(n) + slope * np.eye(n, k=1))
    assert ind.density_difference(X, measure, "binned") == pytest.approx(
        ind.density_difference(X, measure, "exact"), rel=0.01
    )


def test_auto_bins_a_large_sample_and_meets_the_population_value():
    covariance, width = np.array([[1, 0.6], [0.6, 1]]), 0.3
    X = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 300_000)
    joint, product = (C + width**2 * np.eye(2) for C in (covariance, np.eye(2)))
    J, M, C = (np.linalg.det(2 * np.pi * S) ** -0.5 for S in (2 * joint, 2 * product, joint + product))
    assert ind.density_difference(X, bandwidth=width) == pytest.approx(J + M - 2 * C, rel=0.03)


@pytest.mark.parametrize("measure", MEASURES)
def test_gradient_equals_finite_differences(measure):
    Z = dependent(20, 3)
    expected = central_difference(
        lambda Y: ind.density_difference(Y, measure, bandwidth=0.6, standardize=False), Z, (7, 1)
    )
    assert ind.density_difference_gradient(Z, measure, bandwidth=0.6, standardize=False)[
        7, 1
    ] == pytest.approx(expected, rel=1e-5)


def test_cauchy_schwarz_gradient_equals_finite_differences():
    Z = standardized(dependent(20, 3))  # widths that follow the scale undo the standardization
    expected = central_difference(
        lambda Y: ind.qmi(Y, "cauchy-schwarz", bandwidth=0.6 / Y.std(axis=0)), Z, (7, 1)
    )
    assert ind.qmi_gradient(Z, "cauchy-schwarz", bandwidth=0.6)[7, 1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("n", [2, 3])
def test_quadrature_equals_the_closed_form(measure, n):
    X = dependent(12, n)
    assert ind.density_difference_norm(X, 2, measure) ** 2 == pytest.approx(
        ind.density_difference(X, measure)
    )


@pytest.mark.parametrize("part", ["product", "joint"])
def test_gradient_and_hessian_are_derivatives_of_the_function(part):
    grid = [0.3 + 1e-4 * np.arange(-1, 2), -0.5 + 1e-4 * np.arange(-1, 2)]
    f, g, h = (getattr(ind.difference_function(dependent(), m, 0.5, grid=grid), part) for m in MEASURES[:3])
    assert_allclose(np.array(np.gradient(f, 1e-4))[..., 1, 1], g[..., 1, 1], rtol=1e-5)
    assert_allclose(np.array(np.gradient(g, 1e-4, axis=(1, 2)))[..., 1, 1], h[..., 1, 1], rtol=1e-5)


@pytest.mark.parametrize("measure", MEASURES)
def test_least_squares_is_a_lower_bound_and_the_grid_is_tighter(measure):
    paired, grid, exact = (
        ind.density_difference(dependent(), measure, e, regularization=1e-6)
        for e in ("ls-paired", "ls-grid", "exact")
    )
    assert 0 < paired <= grid <= exact


def test_a_full_grid_basis_recovers_the_kernel_estimate():
    X, axis = dependent(12), np.linspace(-2, 2, 5)
    fit = ind.fit_difference(X, regularization=1e-12)
    assert fit.value == pytest.approx(ind.density_difference(X), rel=1e-8)
    points = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)
    assert_allclose(fit(points), ind.difference_function(X, grid=[axis, axis]).difference.ravel(), atol=1e-5)


def test_a_paired_fit_is_its_sum_of_gaussians():
    fit, point = ind.fit_difference(dependent(n=3), "hfd", "paired", centres=7), np.array([0.1, -0.2, 0.3])
    expected = fit.coefficients @ norm.pdf(point, fit.centres, fit.bandwidth).prod(axis=1)
    assert_allclose(fit([point])[0], expected.reshape(3, 3))


@pytest.mark.parametrize("basis", ["paired", "grid"])
def test_cross_validated_lsmi_nears_the_normal_value(basis):
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 1500)
    assert ind.lsmi(X, basis, centres=40) == pytest.approx(0.25 / 0.75 / 2, abs=0.06)


@pytest.mark.parametrize("order", range(3))
def test_cross_validation_agrees_with_the_rule_of_thumb_only_for_normal_data(order):
    def median_ratio(samples):  # for derivatives, a single choice is very noisy
        return np.median(
            [cross_validated(Z, order) / rule_of_thumb(Z, order) for Z in map(standardized, samples)]
        )

    rng, shape = np.random.default_rng(0), (9, 1000, 2)
    assert 0.7 < median_ratio(rng.normal(size=shape)) < 1.4
    assert 0.25 < median_ratio(rng.normal(rng.choice([-1, 1], shape), 0.3)) < 0.5


def test_potentials_and_their_matrices():
    X = dependent()
    references = X[:6]
    IP, RIP = ind.information_potential(X), ind.reference_potential(X, references)
    CRIP, B = ind.cross_reference_potential(X, references), ind.interaction_matrix(X, references)
    assert (ind.interaction_matrix(X).mean(), B[:6].mean(), B.mean()) == pytest.approx((IP, RIP, CRIP))
    assert CRIP**2 <= IP * RIP
    assert_allclose(ind.sample_potentials(X, references), B.mean(axis=1))
    assert_allclose(ind.force_matrix(X).mean(axis=1), ind.information_forces(X))
    assert_allclose(ind.information_forces(X).sum(axis=0), 0, atol=1e-14)


@pytest.mark.parametrize("alpha", [0.5, 1, 2, 3.5])
def test_potentials_of_any_order(alpha):
    x, t = standardized(dependent(15)[:, 1]), np.linspace(-12, 12, 4001)

    def naive(z):
        return np.trapezoid(norm.pdf(t[:, None], z, 0.4).mean(axis=1) ** alpha, t)

    assert ind.information_potential(x, 0.4, alpha=alpha) == pytest.approx(naive(x))
    assert ind.reference_potential(x, x[:3], 0.4, alpha=alpha) == pytest.approx(naive(x[:3]))
    assert ind.cross_reference_potential(x, x, 0.4, alpha=alpha) == pytest.approx(naive(x))
    assert ind.information_forces(x, 0.4, alpha=alpha)[4] == pytest.approx(
        15 / 2 * central_difference(naive, x, 4), abs=1e-7
    )


def test_quadrature_forces_of_vectors_near_order_two_are_the_exact_ones():
    assert_allclose(
        ind.information_forces(dependent(10), alpha=2 + 1e-9),
        ind.information_forces(dependent(10)),
        atol=1e-8,
    )


@pytest.mark.parametrize(
    "function",
    [ind.density_difference, ind.lsmi, ind.independence_test, ind.pairwise_dependence, ind.landscape],
)
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.column_stack([np.arange(99), np.ones(99)]), "channel 1 is constant"),
        (np.where(np.eye(9, 2, -3), np.nan, dependent(9)), "NaN at row 3, channel 0"),
        (dependent(1), "1 sample"),
        (dependent()[:, :1], "one column"),
    ],
)
def test_bad_samples_are_refused(function, X, message):
    with pytest.raises(ValueError, match=message):
        function(X)


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((200, 5), {"estimator": "ls-grid"}, "centres=3[12] or fewer"),
        ((200_000, 2), {"estimator": "exact"}, "estimator='auto'"),
        ((100_000, 8), {"measure": "mixed"}, "too wide to bin"),
        ((200, 8), {"estimator": "binned"}, "lattice"),
        ((50, 2), {"bandwidth": -1}, "positive number"),
        ((1000, 2), {"bandwidth": 1e-30}, "precision"),
        ((50, 2), {"bandwidth": "scott"}, "'rot'"),
        ((50, 2), {"measure": "FD"}, "'gfd'"),
        ((50, 2), {"estimator": "ls-grid", "regularization": 0}, "positive"),
        ((50, 2), {"estimator": "ls-grid", "centres": [50]}, "0 to 49"),
    ],
)
def test_impossible_requests_name_the_way_out(shape, options, message):
    with pytest.raises(ValueError, match=message):
        ind.density_difference(dependent(*shape), **options)


@pytest.mark.parametrize(
    ("measure", "estimator", "independent", "sine"),
    [
        ("fd", "ls-paired", 0.722e-3, 0.0265),
        ("fd", "ls-grid", 0.741e-3, 0.0518),
        ("gfd", "ls-paired", 2.85e-3, 0.0914),
        ("gfd", "ls-grid", 3.03e-3, 0.166),
        ("mixed", "ls-paired", 4.71e-3, 0.138),
        ("mixed", "ls-grid", 5.44e-3, 0.223),
    ],
)
def test_dharmanis_independence_table(measure, estimator, independent, sine):
    trials = np.random.default_rng(0).uniform(-20, 20, (60, 300, 2))
    waves = [np.column_stack([x, np.sin(np.pi * x / 20)]) for x in trials[:30, :, 0]]
    apart, bound = (
        [ind.density_difference(X, measure, estimator) for X in group] for group in (trials, waves)
    )
    assert np.mean(apart) == pytest.approx(independent, rel=0.2)
    assert np.mean(bound) == pytest.approx(sine, rel=0.03)


def test_lsmi_fits_its_grid_to_the_number_of_columns():
    assert ind.lsmi(dependent(100, 3), "grid") > 0.05
    with pytest.raises(ValueError, match="too large to cross-validate"):
        ind.lsmi(dependent(300, 3), "grid", centres=200)


def test_the_default_grid_resolves_the_kernel_under_heavy_tails():
    X = np.random.default_rng(0).standard_t(2, (5000, 2)) @ [[1, 0.5], [0, 1]]
    function = ind.difference_function(X)
    cell = np.prod([axis[1] - axis[0] for axis in function.axes])
    assert cell * np.square(function.difference).sum() == pytest.approx(ind.density_difference(X), rel=0.01)


def test_a_landscape_needs_a_plane():
    with pytest.raises(ValueError, match="linear function of the other"):
        ind.landscape(dependent()[:, [0, 0]] * [1, -3])


def test_a_series_is_named_in_errors():
    pandas = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match=r"row 1, channel 0 \('Cz'\)"):
        ind.information_potential(pandas.Series([1, None, 2], name="Cz"))


def test_a_density_that_overflows_in_its_own_units_is_refused():
    volts = 1e-6 * np.random.default_rng(0).normal(size=(100, 64))
    with pytest.raises(ValueError, match="Standardize"):
        ind.density_difference(volts, standardize=False)


@pytest.mark.parametrize("N", [2100, 2500, 3000])
def test_cross_validation_finds_no_ties_in_its_own_subsample(N):
    X = np.random.default_rng(0).normal(size=(N, 4))
    assert ind.select_bandwidth(X, "cv") == pytest.approx(ind.select_bandwidth(X, "rot"), rel=0.2)
