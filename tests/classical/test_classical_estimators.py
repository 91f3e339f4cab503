"""What the five estimators share, and projection pursuit, FOBI and kernel ICA."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import check_estimator

import unmix
from unmix import FOBI, FastICA, Infomax, KernelICA, ProjectionPursuit
from unmix._methods import kernel_ica, pair_histograms
from unmix._methods.projection_indices import INDICES
from unmix._moments.scatter import fourth_moment_noise, fourth_moment_scatter
from unmix._utils.linalg import inverse_root
from unmix.datasets import make_mixing, make_mixture
from unmix.information import entropy, kurtosis
from unmix.jointdiag import NotUniqueWarning
from unmix.metrics import amari_error, match_sources

ESTIMATORS = [FastICA, Infomax, ProjectionPursuit, FOBI, KernelICA]


def four_shapes(seed):
    rng = np.random.default_rng(seed)
    two_bumps = np.where(rng.random(5000) < 0.4, rng.normal(size=5000), rng.normal(4, 2, 5000))
    S = stats.zscore(np.c_[make_mixture("ceb", 5000, random_state=rng).sources, two_bumps])
    return S @ (A := make_mixing(4, 4, 3, rng)).T, S, A


def median_error(model, mixtures):
    return np.median([amari_error(model.fit(X).components_, A, normalize=True) for X, _, A, *_ in mixtures])


@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::sklearn.exceptions.SkipTestWarning",
    "ignore:FOBI cannot tell",
)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_follows_scikit_learn(estimator):
    expected = {"check_complex_data": "complex data is supported"} if estimator.takes_complex else None
    check_estimator(estimator(), expected_failed_checks=expected)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_separates_redundant_channels_and_survives_saving(estimator, tmp_path):
    X, S, _, _ = make_mixture("cek", 10_000, n_channels=6, random_state=0)
    model = estimator().fit(X)
    assert match_sources(model.transform(X), S).correlation.min() > 0.98
    assert model.inverse_transform(model.transform(X)) == pytest.approx(X)
    model.save(tmp_path / "model.npz")
    loaded = unmix.load_model(tmp_path / "model.npz")
    assert vars(loaded).keys() >= {name for name in vars(model) if name.endswith("_")}
    assert np.array_equal(loaded.transform(X), model.transform(X))
    assert np.array_equal(estimator().fit(X).components_, model.components_)


@pytest.mark.parametrize("name", INDICES)
def test_index_gradient_equals_finite_differences(name):
    Z = make_mixture("ekb", 5000, random_state=0).sources
    Z = (Z - Z.mean(axis=0)) @ inverse_root(np.cov(Z.T, bias=True))
    index, w, across = INDICES[name](Z.astype(np.float32)), np.array([6, 2, 3]) / 7, np.array([3, -6, -2]) / 7
    T = index(w[None])[1][0]
    below, above = (index((np.cos(t) * w + np.sin(t) * across)[None])[0][0] for t in (-0.01, 0.01))
    assert (above - below) / 0.02 == pytest.approx(T @ across, rel=0.03)


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
@pytest.mark.parametrize(
    ("index", "bound"),
    [
        ("cumulant", 0.03),
        ("logcosh", 0.025),
        ("negentropy", 0.012),
        ("fisher", 0.012),
        (lambda y: -entropy(y), 0.012),
    ],
)
def test_projection_pursuit_separates(index, bound, algorithm):
    mixtures = [four_shapes(seed) for seed in range(5)]
    model = ProjectionPursuit(index=index, algorithm=algorithm)
    assert median_error(model, mixtures) < bound and model.converged_


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
def test_own_index_finds_the_optimum_of_the_same_built_in_one(algorithm):
    X = make_mixture("ceb", 3000, random_state=0).X
    own = ProjectionPursuit(index=lambda y: kurtosis(y) ** 2 / 48, algorithm=algorithm).fit(X)
    built_in = ProjectionPursuit(index="kurtosis", algorithm=algorithm).fit(X)
    assert own.components_ == pytest.approx(built_in.components_, abs=3e-3)
    assert built_in.index_values_ == pytest.approx(kurtosis(built_in.transform(X)) ** 2 / 48, rel=1e-4)


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
def test_keeps_the_non_gaussian_subspace(algorithm):
    X, S, _, _ = make_mixture("gtbuuuuu", 4000, random_state=0)  # t has no excess kurtosis
    for keep, asked, count in [("non-gaussian", None, 3), ("least-gaussian", 1, 1)]:
        Y = ProjectionPursuit(asked, keep=keep, algorithm=algorithm).fit_transform(X)
        assert Y.shape[1] == count and match_sources(Y, S[:, :count]).correlation.min() > 0.98


@pytest.mark.parametrize(
    "model", [ProjectionPursuit(), ProjectionPursuit(index="fisher"), KernelICA(), Infomax()]
)
def test_discrete_and_sparse_sources(model):
    rng = np.random.default_rng(0)
    for S in rng.integers(2, size=(3000, 3)), rng.normal(size=(5000, 3)) * (rng.random((5000, 3)) < 0.02):
        assert match_sources(model.fit_transform(S @ make_mixing(3, 3, 2, 0)), S).correlation.min() > 0.995


@pytest.mark.filterwarnings("ignore:FOBI cannot tell")  # so few rows could as well be a random sample
def test_fobi_is_exact_on_exactly_independent_sources():
    case = json.loads(Path(__file__).with_name("values.json").read_text())["fobi"]
    S = np.array(list(itertools.product(*case["alphabets"])))
    model = FOBI().fit(S @ np.transpose(case["A"]))
    assert np.sort(model.eigenvalues_) == pytest.approx(case["eigenvalues"])
    assert amari_error(model.components_, case["A"]) < 1e-9


def test_fobi_says_which_sources_it_leaves_mixed():
    X, S, _, _ = make_mixture("ccb", 20_000, random_state=0)
    with pytest.warns(NotUniqueWarning, match="same kurtosis"):
        model = FOBI().fit(X)
    assert model.identifiable_[match_sources(model.transform(X), S).order].tolist() == [False, False, True]
    assert FOBI().fit(make_mixture("cub", 20_000, random_state=0).X).identifiable_.all()


def test_noise_of_the_fourth_moments_is_that_of_many_draws():
    draws = [stats.zscore(make_mixture("kkb", 500, random_state=seed).sources) for seed in range(300)]
    entries = [fourth_moment_scatter(S @ inverse_root(S.T @ S / 500))[0, 1] for S in draws]
    assert fourth_moment_noise(np.vstack(draws), 500)[0, 1] == pytest.approx(np.std(entries), rel=0.1)


def test_infomax_sets_wild_rows_aside_from_a_given_start_too():
    X, _, A, _ = make_mixture("bcb", 4000, random_state=0)
    X[[5, 900, 3000]] = 1e4 * np.random.default_rng(0).normal(size=(3, 3))
    assert amari_error(Infomax(components_init=np.linalg.inv(A)).fit(X).components_, A) < 0.06


def test_infomax_ends_on_all_rows_at_the_same_optimum():
    X, _, A, _ = make_mixture("bcb", 40_000, random_state=0)
    direct = Infomax(components_init=np.linalg.inv(A)).fit(X)
    assert Infomax().fit(X).components_ == pytest.approx(direct.components_, abs=1e-3)


def test_fobi_takes_names_functions_and_matrices():
    X, _, A, _ = make_mixture("cek", 20_000, random_state=0)
    centred = X - X.mean(axis=0)
    fourth = centred.T * np.vecdot(centred @ np.linalg.inv(np.cov(X.T)), centred) @ centred
    assert FOBI(scatters=(lambda Z: np.cov(Z.T), fourth)).fit(X).components_ == pytest.approx(
        FOBI().fit(X).components_
    )
    for scatters in [("tyler", "covariance"), ("tyler", "cauchy")]:  # on skewed sources, too
        assert amari_error(FOBI(scatters=scatters).fit(X).components_, A) < 0.15


def gram_contrasts(pair, width, kappa):
    """KGV and KCCA from the full Gram matrices."""
    N = pair.shape[1]
    centre = np.eye(N) - 1 / N
    grams = [centre @ np.exp(-((y - y[:, None]) ** 2) / (2 * width**2)) @ centre for y in pair]
    first, second = (np.linalg.solve(K + N * kappa / 2 * np.eye(N), K) for K in grams)
    values = np.linalg.eigvalsh(np.block([[np.eye(N), first @ second], [second @ first, np.eye(N)]]))
    return {"kgv": -np.log(values).sum() / 2, "kcca": -np.log(values[0]) / 2}


@pytest.mark.parametrize(("width", "kappa"), [(0.5, 0.002), (1, 0.02)])
@pytest.mark.parametrize(("nodes", "error"), [(kernel_ica._NODES_PER_WIDTH, 0.06), (16, 0.005)])
def test_binned_kernel_contrasts_converge_to_the_gram_matrices(width, kappa, nodes, error, monkeypatch):
    monkeypatch.setattr(kernel_ica, "_NODES_PER_WIDTH", nodes)
    pair = make_mixture("ce", 300, condition=1, random_state=0).X.T
    for name, expected in gram_contrasts(pair, width, kappa).items():
        assert kernel_ica.KernelContrast(name, width, kappa)(
            pair[None], np.zeros((1, 1))
        ).item() == pytest.approx(expected, rel=error)


def test_pair_histogram_stays_in_bounds():
    values, counters = 256 * np.array([-1e9, -2, -0.5, 2, 1e9], np.float32), np.zeros((5, 5), np.int64)
    pair_histograms._count.py_func(values, values, np.float32(1), np.float32(0), counters)
    pair_histograms._share_out.py_func(counters, mass := np.zeros((5, 5)))
    assert mass.sum() == pytest.approx(5) and mass[1:3, 1:3] == pytest.approx(0.25) and not counters.any()


def test_pair_histogram_keeps_the_mass_and_mean_of_a_crowded_cell():
    pair = np.full((1, 2, 2_000_000), 0.0996, np.float32)
    nodes = pair_histograms.even_nodes(0.1, 1)
    mass = pair_histograms.rotated_histograms(pair, np.zeros((1, 1)), nodes)[0, 0] / 2_000_000
    assert mass.sum() == pytest.approx(1) and nodes @ mass @ nodes == pytest.approx(0.0996**2, rel=0.004)


def test_kernel_ica_separates_skewed_sources_without_kurtosis():
    def mixture(seed):
        rng = np.random.default_rng(seed)
        S = stats.zscore((rng.random((1000, 2)) < 0.2113) + 0.25 * rng.normal(size=(1000, 2)))
        return S @ (A := make_mixing(2, 2, 2, rng)).T, S, A

    mixtures = [mixture(seed) for seed in range(10)]
    assert median_error(KernelICA(), mixtures) < 0.05 > median_error(KernelICA(contrast="kcca"), mixtures)
    assert median_error(FastICA(max_iter=2000, tol=1e-2), mixtures) > 0.2


@pytest.mark.parametrize(
    ("model", "shape", "message"),
    [
        (KernelICA(), (400, 300), "at most 256.*use ICA"),
        (unmix.DensityDifferenceICA(), (400, 300), "at most 256"),
        (unmix.DensityDifferenceICA(mode="kernel"), (400, 2), "mode must be"),
        (KernelICA(bandwidth=1e-3), (400, 2), "bandwidth"),
        (ProjectionPursuit(index="fisher"), (400, 200), "index='negentropy'"),
        (ProjectionPursuit(index=np.sort), (400, 2), "one finite number"),
        (ProjectionPursuit(3, keep="least-gaussian"), (400, 2), "rank 2"),
        (ProjectionPursuit(keep="non-gaussian"), (2000, 6), "No direction"),
        (FOBI(scatters=("covariance", np.cov(np.eye(5)))), (400, 2), "2 x 2"),
        (FOBI(scatters=("tyler", "tyler")), (400, 2), "proportional"),
        (FOBI(scatters=(-np.eye(2), "fourth-moment")), (400, 2), "positive definite"),
    ],
)
def test_refusals(model, shape, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.random.default_rng(0).normal(size=shape))
