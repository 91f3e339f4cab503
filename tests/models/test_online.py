"""OnlineICA follows a stream, however it is cut, and whatever interrupts it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.utils.estimator_checks import check_estimator

import unmix
from benchmarks.streams import COURSES, drifting, sir_and_swaps
from unmix import OnlineICA
from unmix._methods.online.memory import Memory
from unmix.metrics import amari_error

STEP = 250  # samples between looks at the unmixing


def follow(X, model=None):
    model = model or OnlineICA()
    return np.array([model.partial_fit(block).components_ for block in X.reshape(-1, STEP, X.shape[1])])


def steady(kind="Laplace and uniform", n=4, n_samples=20_000):
    blocks, A = drifting(0, kind, COURSES["at rest"], n, n_samples)
    return np.vstack(blocks), A[0]


@pytest.mark.parametrize("kind", ["Laplace and uniform", "Laplace, low-passed"])
def test_a_quarter_turn_in_four_minutes_is_followed_without_a_swap(kind):
    blocks, A = drifting(1, kind)
    sir, swaps = sir_and_swaps(follow(np.vstack(blocks))[29:-1], A[305::10])
    assert sir > 25 and swaps == 0


def test_the_memory_adapts_unless_half_life_fixes_it():
    def sir(course, half_life):
        blocks, A = drifting(2, course=COURSES[course], n=4, n_samples=30_000)
        return sir_and_swaps(follow(np.vstack(blocks), OnlineICA(half_life=half_life))[39:-1], A[405::10])[0]

    assert sir("at rest", None) > sir("at rest", 500) + 4
    assert sir("steady turn", None) > sir("steady turn", 500) > sir("steady turn", np.inf) + 6


def test_without_forgetting_it_is_nearly_as_good_as_the_batch():
    X, A = steady(n=8, n_samples=60_000)
    online, batch = (model.fit(X).components_ for model in (OnlineICA(half_life=np.inf), unmix.ICA()))
    assert amari_error(online, A) < 1.5 * amari_error(batch, A)


def test_gaussian_sources_are_followed_by_their_spectra():
    rng, A = np.random.default_rng(0), drifting(0, course=lambda t: t / 4, n=4, n_samples=20_000)[1]
    S = np.column_stack([lfilter([1], [1, -pole], rng.normal(size=20_000)) for pole in (0.9, 0.5, 0, -0.7)])
    X = np.vstack((S / S.std(axis=0)).reshape(len(A), -1, 4) @ A.mT)
    sir, swaps = sir_and_swaps(follow(X, model := OnlineICA())[19:-1], A[205::10])
    assert sir > 22 and swaps == 0 and "densities" not in model.source_models_


def test_a_filter_with_a_trend_is_weighted_least_squares():
    rng, h, pair = np.random.default_rng(0), np.full((2, 2), 3.0), np.array([[0, 1], [0, 0]])
    memory, taken = Memory.after_fit(h, 1e-9, 4, adaptive=True), np.zeros((2, 2))
    measured = 0.001 * np.arange(600) + 0.01 * rng.normal(size=600)
    for value in measured:
        error = taken - value * pair
        taken += memory.step(h * error + error.T, h, 1)
    ages = np.arange(600)[::-1]
    line = np.polyfit(-ages, measured, 1, w=memory.retention[5] ** (ages / 2))
    assert (taken + memory.offsets[5])[0, 1] == pytest.approx(np.polyval(line, 1))


def test_blocks_of_any_size_give_the_same_model_in_constant_memory():
    X = steady(n_samples=6000)[0]
    model, sizes = OnlineICA(), set()
    for block in np.split(X, [*range(1, 300), 1111, 4500, 4501]):
        assert model.partial_fit(block).transform(block).shape == block.shape
        sizes.add(len(pickle.dumps(model)) // 1000 if model.n_samples_seen_ >= 4500 else None)
    assert np.array_equal(model.components_, OnlineICA().fit(X).components_)
    assert model.n_samples_seen_ == 6000 and len(sizes) == 2
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-9)
    np.testing.assert_allclose(model.transform(X).std(axis=0), 1, atol=0.05)


@pytest.mark.parametrize("kind", ["Laplace", "Laplace, low-passed"])
@pytest.mark.parametrize("cut", [1, 700, 5001])
def test_a_saved_stream_goes_on_exactly(kind, cut, tmp_path):
    X = steady(kind, n=2, n_samples=6000)[0]
    (model := OnlineICA().partial_fit(X[:cut])).save(tmp_path / "model.npz")
    unmix.load_model(tmp_path / "model.npz").save(tmp_path / "again.npz")
    twin = unmix.load_model(tmp_path / "again.npz")
    assert np.array_equal(twin.partial_fit(X[cut:]).transform(X), model.partial_fit(X[cut:]).transform(X))


ACCIDENTS = {
    "burst": lambda X, rng: X + 100 * rng.normal(size=X.shape),
    "mild burst": lambda X, rng: X + 4 * rng.normal(size=X.shape),
    "spikes": lambda X, rng: X + 1e4 * rng.normal(size=X.shape) * (rng.random((len(X), 1)) < 0.02),
    "overflow": lambda X, rng: X * 1e200,
    "zeros": lambda X, rng: 0 * X,
    "hiss": lambda X, rng: 1e-3 * rng.normal(size=X.shape),
    "dead channel": lambda X, rng: X * [1, 0, 1, 1],
    "channel at its rail": lambda X, rng: X * [1, 0, 1, 1] + [0, 500, 0, 0],
    "loose channel": lambda X, rng: X * [1, 0, 1, 1] + [0, 1e-3, 0, 0] * rng.normal(size=X.shape),
}


@pytest.mark.parametrize("length", [600, 9000])  # shorter and longer than the window
@pytest.mark.parametrize("accident", ACCIDENTS)
def test_the_outputs_come_back_at_once_after(accident, length):
    X, A = steady()
    end = 6100 + length
    X[6100:end] = ACCIDENTS[accident](X[6100:end], np.random.default_rng(0))
    W = follow(X + 3)
    before, after = W[23], W[end // STEP + 3 :]
    assert np.isfinite(W).all() and sir_and_swaps(np.array([before, *after]), A)[1] == 0
    assert sir_and_swaps(after[:4], A)[0] > 25


@pytest.mark.parametrize("accident", ["burst", "zeros", "hiss", "dead channel"])
def test_a_bad_start_is_overcome(accident):
    X, A = steady()
    X[:5000] = ACCIDENTS[accident](X[:5000], np.random.default_rng(0))
    assert sir_and_swaps(follow(X)[-20:], A)[0] > 25


@pytest.mark.parametrize("change", [lambda X: X / 100, lambda X: X * 100, lambda X: X + 1000])
def test_a_lasting_change_of_gain_or_offset_is_adopted_in_the_same_order(change):
    X, A = steady()
    X[6100:] = change(X[6100:])
    W = follow(X, model := OnlineICA())
    assert sir_and_swaps(W[20:], A)[1] == 0 and model.learning_
    np.testing.assert_allclose(np.square(model.transform(X[-4000:])).mean(axis=0), 1, atol=0.2)


def test_spare_channels_stand_in_for_a_dead_one():
    X, A = steady(n_samples=7000)
    spread = np.random.default_rng(0).normal(size=(6, 4))
    X = X @ spread.T + 50
    X[6000:, 2] = 0
    model = OnlineICA(4).fit(X)
    assert model.dead_channels_.tolist() == [2] and not model.components_[:, 2].any()
    assert sir_and_swaps(model.components_[None], spread @ A)[0] > 25


def test_a_subspace_that_turns_away_is_followed():
    rng, A = np.random.default_rng(0), drifting(0, n=6, n_samples=40_000)[1][:, :, :2]
    X = np.vstack(rng.laplace(size=(len(A), 25, 2)) @ A.mT) + 0.01 * rng.normal(size=(40_000, 6))
    sir, swaps = sir_and_swaps(follow(X, OnlineICA(2))[19:-1], A[205::10])
    assert sir > 25 and swaps == 0


def test_outputs_beyond_the_rank_are_zero_in_any_units():
    X, A = steady(n_samples=6000)
    spread = np.vstack([np.eye(4), -np.ones(4)]) * np.array([1e-13, 1e-5, 1e-5, 1e3, 1])[:, None]
    model = OnlineICA().fit(X @ spread.T)
    assert model.rank_ == 4 and not model.components_[4].any()
    assert sir_and_swaps(model.components_[None, :4], spread @ A)[0] > 25


def test_outliers_are_counted_and_the_model_can_be_diagnosed():
    X = steady(n_samples=6000)[0]
    X[[1000, 5000]] = [1e3, -2e3, 5e2, 3e3]
    model = OnlineICA().fit(X)
    assert model.n_glitches_ == 2 and unmix.diagnose(model, X).trusted.all()


@pytest.mark.parametrize("n_before", [0, 300])
def test_a_refused_block_leaves_the_state_as_it_was(n_before):
    frame = pd.DataFrame(steady(n_samples=1000)[0], columns=list("abcd"))
    model = OnlineICA().partial_fit(frame[:n_before]) if n_before else OnlineICA()
    state, spoiled = pickle.dumps(model), frame.copy()
    spoiled.iloc[900, 2] = np.nan
    for call in model.partial_fit, model.fit:
        with pytest.raises(ValueError, match=r"NaN at row 900, channel 2 \('c'\)"):
            call(spoiled)
    assert pickle.dumps(model) == state


def test_bad_settings_are_named():
    X = steady(n_samples=500)[0]
    for model, samples, message in [
        (OnlineICA(half_life=10), X, "Multiply seconds by the sampling rate"),
        (OnlineICA(5), X, "4 channels, too few"),
        (OnlineICA(), np.ones((4, 1000)), "transpose"),
        (OnlineICA().fit(X), X[:, :3], "expecting 4 features"),
        (OnlineICA().fit(X).set_params(half_life=500), X, "cannot change in mid-stream"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(samples)
    with pytest.raises(ValueError, match="constant"):
        OnlineICA().fit(np.ones((300, 2)))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_checks():
    check_estimator(OnlineICA())
