"""The rules on rank, scale, bad values and state hold for every estimator."""

from functools import partial

import numpy as np
import pytest
from scipy import signal, stats

import unmix
from unmix._base import LinearSeparator
from unmix.datasets import make_mixing
from unmix.metrics import match_sources

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N = 4000
ALL = sorted(unmix._ESTIMATORS)
# SUT and PUT need complex sources, and OvercompleteICA more sources than channels.
SQUARE = [
    name
    for name in ALL
    if issubclass(getattr(unmix, name), LinearSeparator) and name not in ("SUT", "PUT", "OvercompleteICA")
]


@pytest.fixture(scope="module")
def sources():
    """Sources that differ in shape, spectrum and changes of loudness, so any method can find them."""
    rng, t = np.random.default_rng(0), np.arange(N) / N
    smooth = signal.lfilter([1], [1, -0.8], rng.normal(size=N))
    flat = np.sign(smooth) * (1 + 0.6 * t) + 0.2 * smooth / smooth.std()
    rough = signal.lfilter([1, -0.7], [1], rng.laplace(size=N)) * (1.6 - t)
    return stats.zscore(np.column_stack([flat, rough, rng.laplace(size=N) * (1 + 0.9 * np.sin(25 * t))]))


def quick(name):
    estimator = partial(getattr(unmix, name), outliers="auto")
    return (
        estimator(max_iter=20) if name in ("TimeContrastiveICA", "PostNonlinearICA", "IVA") else estimator()
    )


def test_the_registers_agree():
    assert set(unmix._STORED) == {name for name in unmix.__all__ if hasattr(getattr(unmix, name), "fit")}


@pytest.mark.parametrize("name", SQUARE)
def test_lost_rank_mixed_units_and_glitches_together(name, sources):
    rng, good = np.random.default_rng(1), np.arange(N) % 1000 != 500
    A = make_mixing(4, 3, 3, rng)
    X = np.insert(sources @ A.T + 50, 1, 0.1, axis=1)
    X[~good, 2:] += 1000 * rng.normal(size=(4, 3))
    X = (X * [1e-13, 1, 1e-5, 1e3, 1e3]).astype("f4")
    X.flags.writeable = False
    model = quick(name).fit(X)
    assert model.n_components_ == 3 and not model.mixing_[1].any()
    assert match_sources(model.transform(X)[good], sources[good]).correlation.min() > 0.98
    assert len(unmix.diagnose(model, X).identifiable) == 3


@pytest.mark.parametrize("name", ALL)
def test_bad_input_is_named(name, sources):
    X = sources @ make_mixing(3, 3, 2, 0)
    model, spoiled = quick(name).fit(X), X.copy()
    spoiled[1234, 2] = np.nan
    for call in (quick(name).fit, model.transform):
        with pytest.raises(ValueError, match="NaN at row 1234, channel 2"):
            call(spoiled)
    with pytest.raises(ValueError, match="constant"):
        quick(name).fit(np.ones((N, 3)))
    with pytest.raises(ValueError, match="transpose"):
        quick(name).fit(X.T)
    if not model.takes_complex:
        with pytest.raises(ValueError, match="Complex data not supported"):
            quick(name).fit(X * 1j)


@pytest.mark.parametrize("name", ALL)
def test_a_fit_repeats_and_survives_the_model_file(name, sources, tmp_path):
    X = sources @ make_mixing(3, 3, 2, 0)
    (model := quick(name).fit(X)).save(tmp_path / "model.npz")
    for twin in (unmix.load_model(tmp_path / "model.npz"), quick(name).fit(X)):
        assert np.array_equal(twin.transform(X), model.transform(X))
        np.testing.assert_equal(vars(twin), vars(model))
