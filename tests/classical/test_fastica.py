"""FastICA and Infomax, against scikit-learn and against their own equations."""

import warnings

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.optimize import brentq
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from unmix import FastICA, Infomax
from unmix._methods.infomax import FixedDensity
from unmix.datasets import make_mixing, make_mixture
from unmix.metrics import amari_error, match_sources

X, S, A, _ = make_mixture("bcebc", 5000, random_state=1)
START = np.random.default_rng(0).normal(size=(5, 5))


def power(x, order=3):
    return x**order, (order * x ** (order - 1)).mean(axis=-1)


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"fun": "exp", "whiten_solver": "eigh"},
        {"fun": "cube", "whiten": "arbitrary-variance"},
        {"fun_args": {"alpha": 1.5}, "tol": 1e-8},
        {"fun": power, "fun_args": {"order": 3}},
        {"n_components": 3, "w_init": START[:3, :3]},
        {"whiten": False},
    ],
)
def test_same_start_gives_scikit_learns_result(algorithm, arguments):
    arguments = {"algorithm": algorithm, "w_init": START, **arguments}
    data = S @ make_mixing(5, 5, 1, 0) if arguments.get("whiten") is False else X + 3
    ours, theirs = FastICA(**arguments).fit(data), decomposition.FastICA(**arguments).fit(data)
    assert ours.n_iter_ == theirs.n_iter_
    for name in ("components_", "mixing_", "whitening_", "mean_"):
        if hasattr(theirs, name):
            assert getattr(ours, name) == pytest.approx(
                getattr(theirs, name), abs=1e-4 * abs(getattr(theirs, name)).max()
            )
    sources = ours.transform(data, copy=False)
    assert ours.inverse_transform(sources, copy=False) == pytest.approx(
        theirs.inverse_transform(theirs.transform(data))
    )


@pytest.mark.parametrize("seed", range(3))
def test_same_seed_gives_scikit_learns_sources(seed):
    ours, theirs = FastICA(random_state=seed), decomposition.FastICA(random_state=seed)
    assert match_sources(ours.fit_transform(X), theirs.fit_transform(X)).correlation.min() > 1 - 1e-9
    assert ours.n_iter_ == theirs.n_iter_


def test_a_long_search_still_follows_scikit_learn(recordings):
    raw = pytest.importorskip("mne").io.read_raw(
        recordings / "eeg" / "bci2000_64ch.edf", preload=True, verbose="error"
    )
    eeg = raw.filter(1, None, verbose="error").get_data().T
    ours, theirs = (cls(random_state=0).fit_transform(eeg) for cls in (FastICA, decomposition.FastICA))
    assert match_sources(ours, theirs).correlation.min() > 0.999


def test_takes_every_argument_of_scikit_learn_with_its_default():
    assert decomposition.FastICA().get_params().items() <= FastICA().get_params().items()
    with pytest.warns(UserWarning, match="too large"):
        assert FastICA(9).fit(X).n_components_ == 5
    with pytest.warns(ConvergenceWarning):
        assert FastICA(tol=0, max_iter=7, algorithm="deflation").fit(X).n_iter_ == 7


def test_complex_sources():
    rng = np.random.default_rng(0)
    sources = rng.exponential(size=(5000, 3)) * np.exp(2j * np.pi * rng.random((5000, 3)))
    mixed = sources @ (rng.normal(size=(3, 3)) + 1j * rng.normal(size=(3, 3)))
    assert match_sources(FastICA().fit_transform(mixed), sources).correlation.min() > 0.99
    with pytest.raises(ValueError, match="the data is complex"):
        FastICA(fun="cube").fit(mixed)


@pytest.mark.parametrize("extended", [False, True])
def test_infomax_gradient_and_curvature_equal_finite_differences(extended):
    Z = (S - S.mean(axis=0)) @ np.linalg.inv(np.linalg.cholesky(np.cov(S.T, bias=True))).T
    objective, W, step = FixedDensity(Z, extended), np.eye(5) + 0.1 * START, 1e-4
    objective.signs = np.array([1, -1, 1, 1, -1.0]) if extended else objective.signs
    here = objective.loss(W)[1]
    G, h = objective.derivatives()[0], objective.h
    for i, j in [(0, 1), (1, 3), (2, 2)]:
        D = step * np.outer(np.eye(5)[i], np.eye(5)[j])
        above, below = objective.loss(W + D @ W)[1], objective.loss(W - D @ W)[1]
        assert (above - below) / (2 * step) == pytest.approx(G[i, j], abs=1e-6)
        assert (above + below - 2 * here) / step**2 == pytest.approx(h[i, j] + (i == j), abs=1e-4)


@pytest.mark.parametrize("extended", [False, True])
def test_infomax_reaches_picards_optimum(extended):
    picard = pytest.importorskip("picard").picard
    data = X if extended else make_mixture("abde", 5000, random_state=0).X
    K, _, theirs = picard(data.T, ortho=False, extended=extended, w_init=np.eye(data.shape[1]))
    for start in (K, None):
        ours = Infomax(extended=extended, components_init=start).fit_transform(data)
        assert match_sources(ours, theirs.T).correlation.min() > 1 - 1e-6


def test_only_extended_infomax_separates_flat_sources():
    assert amari_error(Infomax().fit(X).components_, A, normalize=True) < 0.03
    assert amari_error(Infomax(extended=False).fit(X).components_, A, normalize=True) > 0.06


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (FastICA(w_init=np.eye(3)), "invalid shape"),
        (FastICA(whiten=True), "unit-variance"),
        (FastICA(fun_args={"alpha": 3}), "alpha"),
        (FastICA(fun=np.tanh), "must return"),
        (Infomax(components_init=np.ones((5, 5))), "singular"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


def test_infomax_reaches_a_tolerance_beyond_single_precision_or_says_that_it_stalled():
    X = make_mixture("bbbb", 20_000, random_state=0).X
    model = Infomax(extended=False, tol=1e-7).fit(X)
    objective = FixedDensity(X - X.mean(axis=0), extended=False)
    scales = [
        brentq(lambda a, y=y: np.mean(np.tanh(a * y) * a * y) - 1, 0.1, 10, xtol=1e-14)
        for y in model.transform(X).T
    ]
    objective.loss(model.components_ * np.array(scales)[:, None])
    assert model.status_ == "converged" and abs(objective.derivatives()[0]).max() < 2e-7
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = Infomax(tol=1e-30).fit(X)
    assert (model.status_, model.converged_) == ("stalled", False)


def test_a_reduction_keeps_the_same_subspace_as_scikit_learn():
    X = load_digits().data  # the pixels' deviations range from 0 to 6.5
    with warnings.catch_warnings(action="ignore"):
        ours = FastICA(10, max_iter=5, random_state=0).fit(X)
    principal = decomposition.PCA(10, svd_solver="full").fit(X).components_
    assert subspace_angles(ours.mixing_, principal.T).max() < 1e-4
