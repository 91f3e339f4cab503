"""ICA of tables: uncorrelated outputs, modules, consensus, the order, and signs."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, signal, stats

import unmix
from benchmarks.map_data import correlations, count_regulons, make_modules
from unmix import ICA
from unmix._ica.consensus import agree
from unmix._ica.densities import Densities, MutualInformation, OutputEntropy
from unmix._ica.orthogonal import AmongRotations
from unmix._ica.time_structure import colour
from unmix.datasets import make_mixture
from unmix.metrics import sir
from unmix.preprocessing import choose_order, whiten


@pytest.fixture(scope="module")
def table():
    return make_modules(0, 1200, 50, 20, noise=0.4)


def test_the_gradient_among_rotations_equals_finite_differences():
    Z = whiten(make_mixture("bce", 20000, random_state=0).X).shuffled()
    objective, D = (
        AmongRotations(MutualInformation(Densities(OutputEntropy(Z)))),
        np.cross(np.eye(3), [1, 2, 3]),
    )
    objective.loss(np.eye(3))
    G, _ = objective.derivatives()
    ahead, behind = (objective.loss(linalg.expm(step * D))[1] for step in (2e-3, -2e-3))
    assert (ahead - behind) / 4e-3 == pytest.approx(np.vdot(G, D), rel=0.05)


@pytest.mark.parametrize("in_time", [False, True])
def test_orthogonal_outputs_are_uncorrelated_and_separated(in_time):
    _, S, A, _ = make_mixture("bcej", 5000, random_state=0)
    if in_time:
        S = np.column_stack(
            [signal.lfilter([1], [1, -a], s) for a, s in zip([0.95, 0.8, 0, -0.6], S.T, strict=True)]
        )
    model = ICA(orthogonal=True).fit(X := S @ A.T)
    assert model.converged_ and sir(model.transform(X), S).min() > 25
    np.testing.assert_allclose(np.corrcoef(model.transform(X).T), np.eye(4), atol=1e-9)


def test_modules_are_recognised_and_point_up(table):
    X, modules = table
    model = ICA(20).fit(X)
    S = model.transform(X)
    assert model.modules_ and model.converged_ and (stats.skew(S) > 0).all()
    np.testing.assert_allclose(np.corrcoef(S.T), np.eye(20), atol=1e-6)
    np.testing.assert_allclose(model.components_ @ model.mixing_, np.eye(20), atol=1e-6)
    assert np.median(correlations(modules, S).max(axis=1)) > 0.75
    assert not ICA(20, orthogonal=False).fit(X).modules_


def test_a_few_modules_among_many_rows_point_up_too():
    X, _ = make_modules(0, 1200, 50, 8, noise=0.4)
    for flipped in (X, -X):
        assert (stats.skew(ICA(8).fit_transform(flipped)) > 0).all()


def test_the_diagnosis_of_modules_asks_for_no_fewer(table):
    diagnosis = unmix.diagnose(ICA(20).fit(table[0]), table[0])
    assert diagnosis.shortage is None and "consensus=True" in diagnosis.alarms[-1]


def test_operons_do_not_make_a_table_a_time_series(table):
    X = signal.lfilter([1], [1, -0.6], table[0], axis=0)  # neighbouring genes are expressed together
    assert colour(whiten(X, 20).in_order(slice(None))) > 1.5
    assert ICA(20).fit(X).modules_ and not ICA(20, time_structure=True).fit(X).modules_


def test_independent_sparse_sources_are_not_taken_for_modules():
    rng = np.random.default_rng(0)
    S = rng.exponential(size=(2000, 16)) * (rng.random((2000, 16)) < 0.1) + rng.normal(0, 0.01, (2000, 16))
    model = ICA().fit(X := S @ rng.normal(size=(16, 16)))
    assert not model.modules_ and sir(model.transform(X), S).mean() > 30


def test_signs_follow_the_skew_of_unordered_rows():
    rng = np.random.default_rng(0)
    S = rng.exponential(size=(2000, 4))
    X = S @ rng.normal(size=(4, 4))
    for flipped in (X, -X):
        assert correlations(S, ICA(time_structure=False).fit_transform(flipped)).max(axis=1).min() > 0.99


def test_stability_is_the_mean_correlation_within_a_cluster():
    rng = np.random.default_rng(0)
    fits = [linalg.expm(np.cross(np.eye(3), rng.normal(0, 0.15, 3))) for _ in range(5)]
    scrambled = [rng.permutation(W) * rng.choice([-1, 1], (3, 1)) for W in fits[1:]]
    means, stability = agree(fits[0], scrambled)
    pairs = [np.vecdot(fits[i], fits[j]) for i in range(5) for j in range(i)]
    np.testing.assert_allclose(means, np.mean(fits, axis=0))
    np.testing.assert_allclose(stability, np.mean(pairs, axis=0))


def test_consensus_tells_sources_from_noise(tmp_path):
    rng = np.random.default_rng(0)
    S = np.hstack([rng.laplace(size=(1500, 2)), rng.normal(size=(1500, 8))])
    model = ICA(consensus=6).fit(X := S @ rng.normal(size=(10, 10)))
    real = abs(correlations(S[:, :2], model.transform(X))).argmax(axis=1)
    assert model.stability_[real].min() > 0.95 and np.median(np.delete(model.stability_, real)) < 0.8
    model.save(tmp_path / "model.npz")
    assert np.array_equal(unmix.load_model(tmp_path / "model.npz").stability_, model.stability_)
    assert np.array_equal(ICA(consensus=6).fit(X).components_, model.components_)


def test_consensus_keeps_the_order_in_time():
    noise = np.random.default_rng(0).normal(size=(2, 6000))
    S = np.column_stack([signal.lfilter([1], [1, -a], s) for a, s in zip([0.95, 0.3], noise, strict=True)])
    model = ICA(consensus=3).fit(X := S @ [[1, 0.5], [0.6, 1]])
    assert model.stability_.min() > 0.99 and sir(model.transform(X), S).min() > 25


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "count"), [(2000, 60, 7), (2000, 60, 40), (2000, 8, 5), (80, 300, 6)]
)
def test_the_order_is_that_of_the_signal(n_rows, n_columns, count):
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(n_rows, count)) @ rng.normal(size=(count, n_columns))
    assert choose_order(X + rng.normal(0, 0.3, X.shape), "auto") == count


def test_without_a_noise_floor_all_is_kept():
    assert ICA("auto").fit(make_mixture(5, 1000, random_state=0).X).n_components_ == 5


@pytest.mark.parametrize("share", [0.3, 0.9, 0.999])
def test_a_fraction_keeps_that_share_of_the_variance(table, share):
    variances = np.linalg.eigvalsh(np.cov(table[0].T))[::-1]
    count = choose_order(table[0], share, outliers=None)
    assert variances[: count - 1].sum() < share * variances.sum() <= variances[:count].sum()


@pytest.mark.parametrize(
    "setting", [{"n_components": 1.5}, {"n_components": "all"}, {"orthogonal": "yes"}, {"consensus": -1}]
)
def test_bad_settings_are_named(table, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ICA(**setting).fit(table[0])


def test_regulons(recordings):
    expression = pd.read_csv(recordings / "table/ecoli_expression.csv", index_col=0)
    regulons = pd.read_csv(recordings / "table/ecoli_regulons.csv")
    assert count_regulons(ICA(150).fit_transform(expression), expression.index, regulons) >= 60  # FastICA's
