"""What every estimator promises, for the five models that are not plain ICA."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import unmix
from unmix.metrics import match_sources

MODELS = {
    "noisy-likelihood": unmix.NoisyICA(3, route="likelihood"),
    "noisy-cumulant": unmix.NoisyICA(3, route="cumulant"),
    "overcomplete": unmix.OvercompleteICA(4),
    "post-nonlinear": unmix.PostNonlinearICA(),
    "time-contrastive": unmix.TimeContrastiveICA(max_iter=500, tol=1),
    "iva": unmix.IVA(frame_length=32),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


@pytest.fixture(scope="module")
def S():
    rng = np.random.default_rng(0)
    level, spread = rng.uniform([[[-1]], [[0.1]]], [[[1]], [[1.5]]], (2, 30, 3)).repeat(200, axis=1)
    return rng.laplace(level, spread)


@pytest.fixture
def X(S):
    return S @ np.array([[1, 0.5, -0.4], [0.6, -1, 0.5], [0.3, 0.7, 1]])


def agreement(first, second):
    return match_sources(first, second).correlation.min()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        unmix.NoisyICA(max_iter=5),
        unmix.OvercompleteICA(),
        unmix.PostNonlinearICA(max_iter=5),
        unmix.TimeContrastiveICA(1, n_segments=3, max_iter=5),  # the checks' own y has too few classes
        unmix.IVA(max_iter=5),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_checks(estimator):
    ordered = ("check_methods_sample_order_invariance", "check_methods_subset_invariance")
    expected = dict.fromkeys(ordered, "it filters in time") if isinstance(estimator, unmix.IVA) else None
    check_estimator(estimator, expected_failed_checks=expected)


@pytest.mark.parametrize("name", ["noisy-cumulant", "post-nonlinear", "time-contrastive"])
def test_too_many_channels_are_refused_before_any_is_read(name):
    with pytest.raises(ValueError, match=r"at most \d+ channels, not 513"):
        clone(MODELS[name]).fit(np.broadcast_to(np.nan, (10**6, 513)))


def test_saved_and_pickled_models_transform_alike(model, X, tmp_path):
    model.fit(X).save(tmp_path / "model.npz")
    for copy in unmix.load_model(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert copy.get_params() == model.get_params()
        np.testing.assert_array_equal(copy.transform(X[::-1]), model.transform(X[::-1]))


def test_a_fit_repeats_and_leaves_its_input_alone(model, X):
    before = X.copy()
    X.flags.writeable = False
    np.testing.assert_array_equal(model.fit_transform(X), clone(model).fit(X).transform(before))
    np.testing.assert_array_equal(X, before)


def test_units_and_offsets_do_not_matter(model, X):
    assert agreement(model.fit_transform(X * [1e-13, 1e-5, 1e3] + [0, 1, 1e9]), model.fit_transform(X)) > 0.99


def test_tiny_single_precision_stays_single(model, X):
    Y = model.fit_transform((X * 1e-15).astype(np.float32))
    assert Y.dtype == np.float32
    assert agreement(Y, model.fit_transform(X)) > 0.99


def test_a_constant_channel_is_ignored(model, X, S):
    padded = np.insert(X, 2, 0.1, axis=1)
    Y = model.fit_transform(padded)
    np.testing.assert_array_equal(model.transform(padded + np.array([0, 0, 5, 0])), Y)
    assert agreement(Y, S) > agreement(model.fit_transform(X), S) - 0.03


def test_a_copied_channel_adds_no_source(model, X):
    assert model.fit(X[:, [0, 1, 2, 1]]).n_components_ == clone(model).fit(X).n_components_


@pytest.mark.parametrize("name", [name for name in MODELS if name != "overcomplete"])
def test_glitches_do_not_spoil_the_fit(name, X, S):
    spoiled = X.copy()
    spoiled[500::1000] += 1000 * np.random.default_rng(1).normal(size=(6, 3))
    clean, model = clone(MODELS[name]).fit(X), clone(MODELS[name]).fit(spoiled)
    assert model.rank_ == 3 and getattr(model, "n_glitches_", 6) == 6
    assert agreement(model.transform(X), S) > agreement(clean.transform(X), S) - 0.03


def test_bad_values_are_named(model, X):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model.fit(frame)
    frame.iloc[1234, 2] = np.nan
    for method in model.transform, model.fit:
        with pytest.raises(ValueError, match=r"NaN at row 1234, channel 2 \('c'\)"):
            method(frame)


def test_transposed_input_is_refused(model, X):
    with pytest.raises(ValueError, match="transpose"):
        model.set_params(n_components=None).fit(X.T)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "time-contrastive"])
def test_stopping_early_is_recorded(name, X):
    with pytest.warns(ConvergenceWarning):
        model = clone(MODELS[name]).set_params(max_iter=1).fit(X)
    assert (model.n_iter_, model.converged_) == (1, False)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "overcomplete"])
def test_more_sources_than_the_rank_are_refused(name, X):
    with pytest.raises(ValueError, match="rank 3, so 4"):
        clone(MODELS[name]).set_params(n_components=4).fit(X[:, [0, 1, 2, 1]])
