"""Outliers are a stated policy: it can be read, switched off, and run by itself."""

import numpy as np
import pytest
from scipy import linalg

import unmix
from benchmarks.map_data import make_scene
from unmix.datasets import make_mixing, make_mixture
from unmix.metrics import amari_error
from unmix.preprocessing import whiten

BAD = [7, 1500, 4999]


@pytest.fixture
def X():
    X = make_mixture("bce", 5000, random_state=0).X
    X[BAD] += 1000 * np.random.default_rng(0).normal(size=(3, 3))
    return X


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", unmix._ESTIMATORS)
def test_every_estimator_names_its_outliers_and_can_keep_them(name, X, tmp_path):
    model = getattr(unmix, name)(outliers="auto")
    model.set_params(**{"max_iter": 5} if model.is_iterative else {})
    model.fit(X).save(tmp_path / "model.npz")
    for fitted in (model, unmix.load_model(tmp_path / "model.npz")):
        assert np.flatnonzero(fitted.outlier_mask_).tolist() == BAD and fitted.outlier_mask_.shape == (5000,)
    model.set_params(outliers=None).fit(X)
    assert not model.outlier_mask_.any() and model.n_glitches_ == 0


def test_whiten_is_the_whitening_of_the_estimators(X):
    white = whiten(X)
    assert np.flatnonzero(white.outlier_mask).tolist() == BAD
    np.testing.assert_allclose(np.cov(white, rowvar=False, bias=True), np.eye(3), atol=1e-9)
    np.testing.assert_allclose(white.whitening.mean, unmix.JADE().fit(X).mean_)
    np.testing.assert_allclose(whiten(X, outliers=None).whitening.mean, X.mean(axis=0))
    with pytest.raises(ValueError, match="outliers"):
        whiten(X, outliers="robust")


def test_without_rejection_jade_is_the_textbooks(X):
    root = linalg.inv(linalg.sqrtm(np.cov(X.T, bias=True)))
    Z, eye = (X - X.mean(axis=0)) @ root, np.eye(3)
    gaussian = sum(np.einsum(form, eye, eye) for form in ("ij,kl->ijkl", "ik,jl->ijkl", "il,jk->ijkl"))
    cumulants = np.einsum("ti,tj,tk,tl->ijkl", Z, Z, Z, Z) / len(Z) - gaussian
    textbook = unmix.jointdiag.unitary_diagonalize(cumulants.reshape(9, 3, 3)).diagonalizer @ root
    assert amari_error(textbook, unmix.JADE(outliers=None).fit(X).mixing_) < 1e-4


def test_fastica_keeps_them_by_default_as_scikit_learn_does(X):
    np.testing.assert_allclose(unmix.FastICA().fit_transform(X).var(axis=0), 1)


@pytest.mark.parametrize("law", ["cauchy", "t2", "lognormal"])
@pytest.mark.parametrize("n", [2, 6, 16])
def test_heavy_tails_are_no_outliers(law, n):
    rng, shape = np.random.default_rng(n), (10_000, n)
    S = {
        "cauchy": rng.standard_cauchy(shape),
        "t2": rng.standard_t(2, shape),
        "lognormal": rng.lognormal(0, 1.5, shape),
    }
    # Where two sources are extreme at once, a sample lies along neither.
    assert whiten(S[law] @ make_mixing(n, n, 3, rng)).outlier_mask.mean() < 0.002


@pytest.mark.parametrize("n", [3, 6, 16])
@pytest.mark.parametrize("fault", ["common spikes", "dead for a fifth"])
def test_a_fault_that_recurs_is_no_source(fault, n):
    rng = np.random.default_rng(n)
    X = rng.laplace(size=(10_000, n)) @ make_mixing(n, n, 3, rng)
    bad = np.arange(100, 10_000, 800) if fault == "common spikes" else np.arange(3000, 5000)
    X[bad] = X[bad] + rng.uniform(300, 900, (len(bad), 1)) if fault == "common spikes" else X[bad]
    X[bad, 1] = X[bad, 1] if fault == "common spikes" else -9999
    assert np.array_equal(whiten(X).outlier_rows, bad)


@pytest.mark.parametrize(("n", "n_events"), [(3, 10), (4, 5), (4, 30), (8, 10)])
@pytest.mark.parametrize("freedom", [1, 1.5, 30])
def test_a_rare_source_keeps_its_direction_beside_heavy_tails(n, n_events, freedom):
    for seed in range(8):
        rng = np.random.default_rng([seed, n])
        S = np.column_stack([np.zeros(6000), rng.standard_t(freedom, (6000, n - 1))])
        S[rng.choice(len(S), n_events, replace=False), 0] = rng.normal(size=n_events)
        assert whiten(S / S.std(axis=0) @ rng.normal(size=(n, n))).whitening.rank == n


@pytest.mark.parametrize("active", [0.01, 0.02, 0.04])
def test_a_sparse_source_among_dense_ones_is_not_taken_for_outliers(active):
    for rng in map(np.random.default_rng, range(20)):
        sparse = rng.normal(size=4000) * (rng.random(4000) < active)
        S = np.column_stack([sparse, rng.exponential(size=4000), rng.laplace(size=(4000, 3))])
        assert whiten(S / S.std(axis=0) @ rng.normal(size=(5, 5))).outlier_mask.sum() <= 1  # of 40 or more


def test_a_crowd_of_black_pixels_does_not_shelter_bad_ones():
    X = make_scene(3, 3, alpha=0.5, n_pixels=4000)[0]
    junk = 3 * np.random.default_rng(0).random((5, X.shape[1]))
    assert whiten(np.vstack([X, np.zeros((500, X.shape[1])), junk])).outlier_mask[-5:].all()
