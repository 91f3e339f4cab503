import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.hard_sources import HARD_SOURCES, mixed
from benchmarks.scorecard import bound, error
from unmix import ICA
from unmix._backend.chunks import stratified_order, stratified_rows
from unmix._ica.densities import Densities, MutualInformation, OutputEntropy
from unmix._ica.escape import SpuriousMinimumEscape
from unmix._optimize import DescentOptions, Objective, descend, pair_solver
from unmix.datasets import make_mixing, make_mixture
from unmix.metrics import amari_error, match_sources
from unmix.preprocessing import whiten


@parametrize_with_checks([ICA()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_with_named_outputs():
    X = make_mixture(3, 500, random_state=0).X
    frame = make_pipeline(StandardScaler(), ICA(2)).set_output(transform="pandas").fit_transform(X)
    assert list(frame.columns) == ["ica0", "ica1"]


def test_the_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    Z, W = whiten(make_mixture("bej", 50_000, random_state=rng).X).shuffled(), make_mixing(3, 3, 1.5, rng)
    objective = MutualInformation(Densities(OutputEntropy(Z)))
    W, _ = objective.loss(W)
    G, _ = objective.derivatives()
    for i, j in np.argwhere(1 - np.eye(3)):
        D = 0.003 * np.outer(np.eye(3)[i], np.eye(3)[j])
        difference = (objective.loss(W + D @ W)[1] - objective.loss(W - D @ W)[1]) / 0.006
        assert G[i, j] == pytest.approx(difference, abs=2e-3)


@given(st.integers(1, 20_000))
def test_the_stratified_order_holds_every_row_once(n_rows):
    assert np.array_equal(np.sort(stratified_order(n_rows)), np.arange(n_rows))
    rows = stratified_rows(n_rows, 100)
    assert len(rows) == min(n_rows, 100) and np.all(np.diff(rows) >= 0) and rows[-1] < n_rows


@pytest.mark.parametrize("period", [2, 25, 200, 400, 50_000])
def test_the_first_rows_of_the_stratified_order_alias_no_period(period):
    head = np.flatnonzero(stratified_order(100_000) < 2500)
    assert abs(np.exp(2j * np.pi * head / period).mean()) < 0.15


@pytest.mark.parametrize(
    ("n", "n_samples", "runs", "limit"), [(2, 1000, 200, 1.25), (8, 4000, 20, 1.15), (32, 100_000, 2, 1.25)]
)
def test_the_error_is_near_the_cramer_rao_bound(n, n_samples, runs, limit):
    mixtures = [make_mixture(n, n_samples, random_state=1000 + seed) for seed in range(runs)]
    assert sum(error(ICA().fit(m.X).components_, m) for m in mixtures) < limit * sum(map(bound, mixtures))


# Of 100 x the Amari error: about twice the median that ICA has on each kind.
HARD_LIMITS = dict(zip(HARD_SOURCES, [0.6, 0.08, 0.05, 0.04, 0.9, 100, 1.0, 40], strict=True))


@pytest.mark.parametrize("name", HARD_SOURCES)
def test_hard_sources_are_separated(name):
    mixtures = (mixed(HARD_SOURCES[name](rng), rng) for rng in map(np.random.default_rng, range(1000, 1005)))
    assert np.median([error(ICA().fit(m.X).components_, m) for m in mixtures]) < HARD_LIMITS[name]


def test_a_slow_descent_among_independent_sources_goes_on():
    rng = np.random.default_rng(1)  # a draw that lingers at a saddle point, with an error of 160
    mixture = mixed(HARD_SOURCES["Distributions a to r, 64 x 4,000"](rng), rng)
    assert error(ICA().fit(mixture.X).components_, mixture) < 100


@given(st.integers(0, 1000))
def test_remixing_leaves_the_sources_unchanged(seed):
    X = make_mixture("bcej", 3000, random_state=0).X
    remixed = X @ make_mixing(4, 4, 100, seed) + seed
    assert match_sources(ICA().fit_transform(remixed), ICA().fit_transform(X)).correlation.min() > 0.9999


def test_sources_are_standardized_and_ordered_by_explained_variance():
    S = (model := ICA()).fit_transform(make_mixture(6, 3001, condition=5, random_state=0).X + 3)
    np.testing.assert_allclose([S.mean(axis=0), S.var(axis=0)], [[0] * 6, [1] * 6], atol=1e-9)
    np.testing.assert_allclose(model.components_ @ model.mixing_, np.eye(6), atol=1e-9)
    assert np.all(np.diff(np.linalg.norm(model.mixing_, axis=0)) < 0)


def test_a_tied_pattern_keeps_its_sign():
    for seed in range(10):
        X = make_mixture("bb", random_state=seed).sources @ [[2, -2], [1, 1]]
        assert np.array_equal(np.sign(ICA().fit(X).mixing_), [[1, 1], [-1, 1]])


def test_the_last_samples_count():
    X = make_mixture("bbc", 10_123, random_state=0).X
    Z = whiten(X).shuffled()
    np.testing.assert_allclose(np.sort(Z, axis=0), np.sort(whiten(X).in_order(), axis=0), atol=1e-5)


def test_a_pair_in_a_spurious_minimum_is_rotated_out():
    Z, W = make_mixture("ggbbe", random_state=0).sources.astype("f4"), np.eye(5)
    assert SpuriousMinimumEscape(Z).rotate(W) is None
    W[:2, :2] = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    assert amari_error(SpuriousMinimumEscape(Z).rotate(W), np.eye(5)) < 0.02


@pytest.mark.parametrize("solver", ["natural-gradient", "gradient"])
def test_gradient_descent_reaches_the_same_minimum(solver):
    X = make_mixture("bdhk", 3000, random_state=0).X
    model = ICA(solver=solver).fit(X)
    assert model.converged_ and amari_error(model.components_, ICA().fit(X).mixing_) < 0.015


def test_keeping_the_least_gaussian_finds_weak_sources():
    rng = np.random.default_rng(0)
    S = make_mixture("cguuu", random_state=rng).sources
    X = S * [0.1, 0.1, 1, 1, 1] @ make_mixing(5, 5, random_state=rng).T
    model = ICA(2, keep="least-gaussian").fit(X)
    assert match_sources(model.transform(X), S[:, :2]).correlation.min() > 0.99 and model.identifiable_.all()
    assert match_sources(ICA(2).fit_transform(X), S[:, :2]).correlation.max() < 0.5


@pytest.mark.parametrize(
    "wrong",
    [
        {"n_components": 0},
        {"n_components": 1.5},
        {"tol": -1},
        {"max_iter": 0},
        {"solver": "x"},
        {"n_init": 0},
    ],
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        ICA(**wrong).fit(make_mixture(3, 100, random_state=0).X)


def test_verbose_shows_progress(capsys):
    ICA(verbose=True).fit(make_mixture(3, random_state=0).X)
    assert "residual" in capsys.readouterr().err


@pytest.mark.parametrize(("losses", "unseen"), [([3, 2, 1], True), ([3, 4, 2, 1], False)])
def test_a_last_step_is_taken_unseen_only_after_a_full_one(losses, unseen):
    losses, residuals = list(losses), [3, 0.05, 0]
    objective = Objective()
    objective.loss = lambda W: (W, losses.pop(0))
    objective.derivatives = lambda: (0.01 * (1 - np.eye(2)), pair_solver(np.full((2, 2), 3.0)))
    objective.residual = lambda G, D: residuals.pop(0)
    assert (
        descend(objective, np.eye(2), max_iter=9, tol=0.01, options=DescentOptions(unchecked_below=1)).n_iter
        == 2
    )
    assert bool(losses) == unseen
