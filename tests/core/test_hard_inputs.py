"""What the defaults do with the inputs on which ICA usually fails."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import unmix
from unmix import ICA
from unmix.metrics import match_sources

N = 5000


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def base(rng, k=6, p=None, n=N):
    left, _, right = np.linalg.svd(rng.normal(size=(p or k, k)), full_matrices=False)
    return rng.laplace(0, 0.5**0.5, (n, k)), left * np.linspace(1, 3, k) @ right


def referenced(rng):
    S, A = base(rng, 7, 8)
    centring = np.linalg.svd(np.eye(8) - 1 / 8)[0][:, :7]
    A = centring @ base(rng, 7)[1]
    X = S @ A.T + rng.normal(size=(N, 1))
    return S, A, X - X.mean(axis=1, keepdims=True)


def recovered(X, S, A, model=None, *, round_trip=1e-9, count=True, rows=slice(None), patterns=slice(None)):
    model = (model or ICA()).fit(X)
    Y, values = model.transform(X), np.asarray(X, float)
    assert Y.shape[0] == len(X) and Y.dtype.kind == "f" and np.isfinite(Y).all()
    assert not count or model.n_components_ == S.shape[1]
    match = match_sources(Y[rows], S[rows])
    assert match.correlation.min() >= 0.98
    size = np.ptp(values[rows], axis=0)
    size[size == 0] = 1
    deviation = np.maximum((values[rows] / size).std(axis=0), 1e-3) * size
    true, found = (M / deviation[:, None] for M in (A, model.mixing_[:, match.order]))
    true, found = true / abs(true).max(axis=0), found / abs(found).max(axis=0)
    cosines = np.vecdot(true, found, axis=0) / np.linalg.norm(true, axis=0) / np.linalg.norm(found, axis=0)
    assert abs(cosines[patterns]).min() >= 0.98
    if round_trip:
        assert (abs(model.inverse_transform(Y) - values)[rows] / deviation).max() <= round_trip
    return model


class TestRank:
    def test_average_reference(self, rng):
        S, A, X = referenced(rng)
        recovered(X, S, A)

    def test_interpolated_and_bridged(self, rng):
        S, A = base(rng)
        A = np.vstack([A, [0.5, 0.3, 0.2] @ A[:3], A[4]])
        assert recovered(S @ A.T, S, A).mixing_.shape == (8, 6)

    @pytest.mark.parametrize("dtype", ["f4", ">f4", "f8", "g"])
    @pytest.mark.parametrize(
        ("gain", "offset", "round_trip"), [(2e-5, 0, 1e-4), (1, 0, 1e-4), (1, 2e4, 2e-2)]
    )
    def test_rounded_to_float32(self, rng, dtype, gain, offset, round_trip):
        S, A, X = referenced(rng)
        X = (gain * X + offset * rng.uniform(1, 3, 8)).astype("f4").astype(dtype)
        recovered(X, S, A, round_trip=round_trip)

    @pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", "u2", ">i4", "i8", "u8"])
    def test_rounded_to_integers(self, rng, dtype):
        S, A, X = referenced(rng)
        limits = np.iinfo(np.dtype(dtype).newbyteorder("="))
        top = min(limits.max, 2**23) // (1 if limits.min else 2)
        X = np.round(X * top / abs(X).max() + (0 if limits.min else top)).astype(dtype)
        recovered(X, S, A, round_trip=0.1)

    @pytest.mark.parametrize("steps", [20, 1000, 100_000])
    def test_calibrated_integers(self, rng, steps):
        S, A, X = referenced(rng)
        unit = rng.uniform(0.5, 2, 8) * 1e-6
        recovered(np.round(X * steps) * unit + 3e-3, S, A * unit[:, None], round_trip=2 / steps)

    def test_half_precision_and_printed_decimals(self, rng):
        S, A, X = referenced(rng)
        recovered(X.astype("f2"), S, A, round_trip=1e-2)
        recovered(X.round(3), S, A, round_trip=1e-2)
        recovered(np.char.mod("%.4g", X).astype(float), S, A, round_trip=1e-2)

    def test_weak_real_source(self, rng):
        S, A = base(rng)
        A[:, 5] *= 1e-4
        recovered(S @ A.T, S, A, patterns=slice(5))
        recovered((S @ A.T).astype("f4"), S, A, patterns=slice(5), round_trip=1e-4)

    @pytest.mark.parametrize("dtype", ["i2", "u1", "f4"])
    def test_exact_small_integers(self, rng, dtype):
        S, A = rng.integers(2, size=(N, 3)), np.array([[2, 1, 1], [3, 2, 1], [1, 1, 1]])
        recovered((S @ A.T).astype(dtype), S, A, round_trip=1e-5)

    def test_constant_channel(self, rng):
        S, A = base(rng)
        A = np.insert(A, 2, 0, axis=0)
        X = S @ A.T
        X[:, 2] = 0.1
        model = recovered(X, S, A)
        assert not model.components_[:, 2].any() and not model.mixing_[2].any()
        assert (model.inverse_transform(model.transform(X))[:, 2] == 0.1).all()

    def test_all_constant(self):
        with pytest.raises(ValueError, match="Every channel is constant"):
            ICA().fit(np.tile([0.1, 0, 7, -3.3], (100, 1)))
        with pytest.raises(ValueError, match="1 sample"):
            ICA().fit([[0.1, 0, 7, -3.3]])

    @pytest.mark.parametrize("gain", [1, 1 / 2000])
    def test_twelve_leads_have_rank_eight(self, recordings, gain):
        leads = np.fromfile(recordings / "ecg" / "s0010_re.dat", "<i2").reshape(-1, 12)
        assert ICA().fit(leads * gain).n_components_ == 8

    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    def test_referenced_eeg_has_rank_31(self, recordings, dtype):
        X = np.fromfile(recordings / "eeg" / "eeglab_data.fdt", "<f4").reshape(-1, 32).astype(dtype)
        X -= X.mean(axis=1, keepdims=True)
        model = ICA().fit(X)
        assert model.n_components_ == 31
        assert abs(model.inverse_transform(model.transform(X)) - X).max() < (1e-3 if dtype == "f4" else 1e-9)


class TestScale:
    @given(st.lists(st.integers(-200, 200), min_size=3, max_size=3), st.integers(0, 100))
    def test_any_units(self, exponents, seed):
        S, A = base(np.random.default_rng(seed))
        A *= np.repeat(10.0 ** np.array(exponents), 2)[:, None]
        recovered(S @ A.T, S, A)

    def test_tiny_float32(self, rng):
        S, A = base(rng)
        recovered((S @ A.T * 1e-15).astype("f4"), S, A, round_trip=1e-4)

    def test_large_offset(self, rng):
        S, A = base(rng)
        recovered(S @ A.T + 1e8 * np.arange(1, 7), S, A, round_trip=1e-5)

    @pytest.mark.parametrize("dtype", ["i1", "i2"])
    def test_full_range_audio(self, rng, dtype):
        S, A = base(rng, 2)
        X, lowest = S @ A.T, np.iinfo(dtype).min
        X = np.round(X * (-1 - lowest) / abs(X).max()).astype(dtype)
        X.flat[X.argmin()] = lowest
        recovered(X, S, A)

    def test_complex_is_refused(self, rng):
        with pytest.raises(ValueError, match=r"Complex data not supported.*SOBI.*FastICA"):
            ICA().fit(rng.normal(size=(100, 2)) * 1j)


class TestBadValues:
    @pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "inf")])
    @pytest.mark.parametrize(("row", "channel"), [(0, 0), (1234, 4), (N - 1, 5)])
    def test_the_place_is_named(self, value, word, row, channel):
        X = np.random.default_rng(0).laplace(size=(N, 6))
        model = ICA().fit(X)
        X[row : row + 6, channel] = value
        for call in (ICA().fit, model.transform, model.inverse_transform, lambda X: model.remove(X, [0])):
            with pytest.raises(ValueError, match=f"{word}.* row {row}, channel {channel}"):
                call(X)

    @pytest.mark.parametrize(("dtype", "missing"), [("Float64", pd.NA), ("Int32", pd.NA), (object, None)])
    def test_every_kind_of_missing_value(self, dtype, missing):
        frame = pd.DataFrame(np.arange(40).reshape(20, 2) ** 2, columns=["Fz", "Cz"]).astype(dtype)
        frame.iloc[7, 1] = missing
        with pytest.raises(ValueError, match=r"NaN at row 7, channel 1 \('Cz'\)"):
            ICA().fit(frame)

    def test_masks_words_and_times(self):
        X = np.random.default_rng(0).laplace(size=(50, 2))
        with pytest.raises(ValueError, match="masked value at row 3, channel 1"):
            ICA().fit(np.ma.masked_equal(X, X[3, 1]))
        with pytest.raises(ValueError, match=r"'n/a'.* row 50, channel 0"):
            ICA().fit([*X.tolist(), ["n/a", 1]])
        with pytest.raises(ValueError, match=r"times in channel 2 \('t'\)"):
            ICA().fit(pd.DataFrame(X, columns=["a", "b"]).assign(t=pd.date_range("2020", periods=50)))

    def test_a_failed_fit_leaves_no_model(self):
        model = ICA().fit(np.random.default_rng(0).laplace(size=(50, 2)))
        with pytest.raises(ValueError, match="NaN"):
            model.fit(np.full((50, 3), np.nan))
        with pytest.raises(NotFittedError):
            model.transform(np.ones((5, 3)))

    @pytest.mark.parametrize(
        ("size", "count"), [(1e3, 1), (1e3, 5), (1e3, 50), (100, 5), (1e9, 5), (1e37, 3)]
    )
    @pytest.mark.parametrize("kind", ["plain", "referenced", "reduced", "units"])
    def test_glitches(self, rng, size, count, kind):
        S, A = base(rng, p=10 if kind == "reduced" else 6)
        S, A, X = referenced(rng) if kind == "referenced" else (S, A, S @ A.T)
        bad = rng.choice(N, count, replace=False)
        X[bad] += size * rng.normal(size=(count, X.shape[1]))
        if kind == "reduced":
            X += 0.02 * rng.normal(size=X.shape)
        unit = np.repeat([1e-13, 1e-5, 1e3], 2) if kind == "units" else np.ones(len(A))
        model, good = ICA(6 if kind == "reduced" else None), np.setdiff1d(np.arange(N), bad)
        recovered(X * unit, S, A * unit[:, None], model, rows=good, round_trip=kind != "reduced" and 1e-9)

    @pytest.mark.parametrize("value", [-9999, 32767])
    def test_a_filler_value_in_whole_rows(self, rng, value):
        S, A = base(rng)
        X = S @ A.T
        X[2000:2020] = value
        assert recovered(X, S, A, rows=np.r_[:2000, 2020:N]).n_glitches_ == 20

    @pytest.mark.parametrize("count", [1, 5, 30])
    def test_pops_in_one_channel(self, rng, count):
        S, A = base(rng)
        X, bad = S @ A.T, rng.choice(N, count, replace=False)
        X[bad, 3] = 1e4
        recovered(X, S, A, rows=np.setdiff1d(np.arange(N), bad))

    @pytest.mark.parametrize("method", ["ICA", "FastICA"])
    def test_several_rare_sources_over_noise(self, rng, method):
        S, A = base(rng)
        S[:, :3] = 0.01 * rng.normal(size=(N, 3)) + 50 * (rng.random((N, 3)) < 0.002)
        recovered(S @ A.T, S, A, getattr(unmix, method)(outliers="auto"))

    @pytest.mark.parametrize(("k", "n"), [(2, 1000), (3, 5000), (4, 1000), (16, 20_000)])
    @pytest.mark.parametrize(
        "kind", ["stretch", "dropout", "dead channel", "fill cells", "huge", "wild channel"]
    )
    def test_faults_at_other_sizes(self, rng, k, n, kind):
        S, A = base(rng, k, n=n)
        X, start = S @ A.T, n // 3
        bad = np.arange(
            start, start + {"stretch": n // 40, "dropout": n // 5, "dead channel": n // 20}.get(kind, 20)
        )
        if kind in ("stretch", "huge"):
            X[bad] += (1e3 if kind == "stretch" else 1e20) * rng.normal(size=(len(bad), k))
        elif kind == "wild channel":
            X[bad, 1] += 1000 * rng.normal(size=len(bad))
        else:
            cells = {"dropout": slice(None), "dead channel": 1, "fill cells": rng.integers(k, size=len(bad))}[
                kind
            ]
            X[bad, cells] = 9.97e36 if kind == "fill cells" else -9999
        recovered(X, S, A, rows=np.setdiff1d(np.arange(n), bad))

    @pytest.mark.parametrize(("offset", "share"), [(4, 0.03), (10, 0.01), (10, 0.1), (1000, 0.3)])
    @pytest.mark.parametrize("k", [3, 6])
    def test_dropouts_stored_as_zero(self, rng, k, offset, share):
        S, A = base(rng, k)
        X = S @ A.T + offset * rng.uniform(1, 2, k)
        X[: int(share * N)] = 0
        assert recovered(X, S, A, rows=slice(int(share * N), N)).n_glitches_ == int(share * N)

    def test_bursts_that_overlap(self, rng):
        S, A = base(rng, n=50_000)
        S[:, :3] = 1e-3 * rng.normal(size=(len(S), 3))
        for column, start in enumerate([700, 725, 30_000]):
            S[start : start + 50, column] = rng.laplace(size=50) * 30
        model = ICA().fit(S @ A.T)
        assert model.n_glitches_ == 0 and match_sources(model.transform(S @ A.T), S).correlation.min() > 0.95

    def test_a_short_signal_in_long_silence_is_no_glitch(self, rng):
        S, A = base(rng, n=200_000)
        S[2000:] = 0
        X = S @ A.T + 1e-3 * rng.normal(size=S.shape)
        assert recovered(X, S, A, rows=slice(2000)).n_glitches_ == 0

    def test_glitches_among_coloured_gaussians(self, rng):
        S, A = base(rng, 3)
        S = np.column_stack([signal.lfilter([1], [1, -a], rng.normal(size=N)) for a in (0.8, 0.3, -0.5)])
        X = S @ A.T
        X[500::1000] += 1000 * rng.normal(size=(5, 3))
        recovered(X, S, A, rows=np.arange(N) % 1000 != 500)

    @pytest.mark.parametrize("count", [3, 5, 25])
    @pytest.mark.parametrize("background", [0, 0.01])
    @pytest.mark.parametrize("p", [6, 10])
    def test_a_rare_source_is_no_glitch(self, rng, count, background, p):
        S, A = base(rng, p=p)
        S[:, 0] *= background
        S[rng.choice(N, count, replace=False), 0] += 50
        X = S @ A.T + (p > 6) * 0.05 * rng.normal(size=(N, p))
        assert recovered(X, S, A, ICA(6 if p > 6 else None), round_trip=p == 6 and 1e-9).n_glitches_ == 0


class TestShape:
    def test_transposed(self):
        with pytest.raises(ValueError, match=r"6 samples.*5000 channels.*transpose.*n_components"):
            ICA().fit(np.random.default_rng(0).laplace(size=(6, N)))

    def test_wide_on_purpose(self):
        rng = np.random.default_rng(0)
        S, A = base(rng, 3, 1200, 1000)
        recovered(S @ A.T + 0.01 * rng.normal(size=(1000, 1200)), S, A, ICA(3), round_trip=None)

    @pytest.mark.parametrize("keep", ["strongest", "least-gaussian"])
    def test_more_than_the_rank(self, rng, keep):
        with pytest.raises(ValueError, match="rank 7, so 8 sources"):
            ICA(8, keep=keep).fit(referenced(rng)[2])

    def test_size_limit(self):
        with pytest.raises(ValueError, match="limit is 10,000"):
            ICA(2).fit(np.broadcast_to(0.0, (5, 10_001)))

    @pytest.mark.filterwarnings("error")
    def test_sensor_noise(self, rng):
        S, A = base(rng, 4, 12)
        X = S @ A.T + 0.05 * rng.normal(size=(N, 12))
        assert (
            recovered(X, S, A, count=False, round_trip=None).identifiable_.tolist()
            == [True] * 4 + [False] * 8
        )

    @pytest.mark.parametrize(
        "units", [[1] * 5, [1e-13, 1e-13, 1e-5, 1e3, 1e3], [1e3, 1e-5, 1e-5, 1e-13, 1e-13]]
    )
    def test_nearly_dead_channels(self, rng, units):
        S, A = base(rng, 6, 8)
        unit = np.repeat(units, 2)
        X = np.column_stack([S @ A.T, 2e-3 * rng.normal(size=(N, 2))]) * unit
        model = ICA(6).fit(X)
        assert match_sources(model.transform(X), S).correlation.min() >= 0.98

    @pytest.mark.parametrize("units", [[1, 10, 100, 1000], [1, 20], [1e-3, 0.05, 7, 300]])
    def test_reduction_with_units_close_together(self, rng, units):
        S, A = base(rng, 4, 12)
        X = (S @ A.T + 0.05 * rng.normal(size=(N, 12))) * np.resize(units, 12)
        assert match_sources(ICA(4).fit_transform(X), S).correlation.min() >= 0.98

    def test_small_channels_with_a_source_of_their_own_are_not_dead(self, rng):
        S, A = base(rng, 5, 15)
        A[:12, 4], A[12:] = 0, [0, 0, 0, 0, 1]
        X = (S @ A.T + 0.05 * rng.normal(size=(N, 15))) * np.repeat([1e-5, 1e-13], [12, 3])
        assert match_sources(ICA(5).fit_transform(X), S).correlation.min() >= 0.98

    def test_cleaning_after_reduction(self, rng):
        S, A = base(rng, 8)
        A[:, 3:] *= 0.05
        X = S @ A.T
        Y = (model := ICA(3)).fit_transform(X)
        assert match_sources(Y, S[:, :3]).correlation.min() >= 0.98
        assert np.array_equal(model.remove(X, []), X)
        np.testing.assert_allclose(
            model.remove(X, [1, 1]), X - np.outer(Y[:, 1], model.mixing_[:, 1]), atol=1e-9
        )
        assert np.array_equal(model.remove(X, [False, True, False]), model.remove(X, [1]))
        for wrong in ([3], [-1], [0.5], [True, False]):
            with pytest.raises(ValueError, match="numbered from 0 to 2"):
                model.remove(X, wrong)


class TestKindsOfSource:
    def test_flat_and_peaked_together(self, rng):
        S, A = base(rng)
        t = np.arange(N)
        S[:, :3] = np.column_stack([np.sin(t / 7), signal.square(t / 11), rng.uniform(-1, 1, N)])
        recovered(S @ A.T, S, A)

    @pytest.mark.parametrize(
        "memories", [(0.8, 0.4, -0.2, -0.7), (0.95, 0.5), (0.9, 0.6, 0.3, 0, -0.4, -0.8)]
    )
    @pytest.mark.parametrize("others", [0, 3])
    def test_coloured_gaussians(self, rng, memories, others):
        S, A = base(rng, len(memories) + others)
        S[:, others:] = np.column_stack([signal.lfilter([1], [1, -a], rng.normal(size=N)) for a in memories])
        S /= S.std(axis=0)
        assert recovered(S @ A.T, S, A).identifiable_.all()

    @pytest.mark.parametrize("memory", [0, 0.7, 0.98])
    def test_two_gaussians_of_one_spectrum(self, rng, memory):
        S, A = base(rng)
        S[:, 4:] = signal.lfilter([1], [1, -memory], rng.normal(size=(N, 2)), axis=0)
        match = match_sources((model := ICA()).fit_transform(S @ A.T), S[:, :4])
        assert match.correlation.min() >= 0.98
        assert set(np.flatnonzero(model.identifiable_)) == set(match.order)

    def test_a_few_periods_of_slow_waves(self):
        t, A = np.linspace(0, 8, 2000), np.array([[1, 1, 1], [0.5, 2, 1], [1.5, 1, 2]])
        waves = np.column_stack([np.sin(2 * t), np.sign(np.sin(3 * t)), signal.sawtooth(2 * np.pi * t)])
        for seed in range(30):
            S = waves + 0.2 * np.random.RandomState(seed).normal(size=waves.shape)
            assert recovered(S @ A.T, S, A).identifiable_.all()

    def test_one_gaussian_is_identifiable(self, rng):
        S, A = base(rng)
        S[:, 0] = rng.normal(size=N)
        assert recovered(S @ A.T, S, A).identifiable_.all()

    @pytest.mark.parametrize("noise", [0, 0.02])
    @pytest.mark.parametrize("k", [2, 6])
    def test_a_silence_that_all_sources_share(self, rng, k, noise):
        S, A = base(rng, k, n=10 * N)
        S[N:] = 0
        recovered(S @ A.T + noise * rng.normal(size=S.shape), S, A, rows=slice(N))

    @pytest.mark.parametrize("kind", ["binary", "silent", "cauchy"])
    def test_discrete_sparse_and_wild(self, rng, kind):
        S, A = base(rng)
        S = {
            "binary": np.sign(S),
            "silent": S * (rng.random(S.shape) < 0.1),
            "cauchy": S / rng.normal(size=S.shape),
        }[kind]
        recovered(S @ A.T, S, A)


class TestState:
    def test_another_seed_or_machine_gives_the_same_order_and_signs(self, rng):
        S, A = base(rng)
        X = S @ A.T
        Y = ICA().fit_transform(X)
        assert np.array_equal(ICA(random_state=5).fit_transform(X), Y)
        nudged = np.nextafter(X, rng.choice([-np.inf, np.inf], X.shape))
        assert abs(ICA().fit_transform(nudged) - Y).max() < 1e-4
        assert np.vecdot(ICA(n_init=3, random_state=5).fit_transform(X), Y, axis=0).min() > 0.999 * N

    def test_stopped_early(self, rng):
        S, A = base(rng)
        with pytest.warns(ConvergenceWarning, match="after 1 steps"):
            model = ICA(max_iter=1).fit(S @ A.T)
        assert (model.converged_, model.n_iter_) == (False, 1)

    @pytest.mark.parametrize("order", "CF")
    def test_the_callers_array_is_unchanged(self, order):
        X = np.asarray(np.random.default_rng(0).laplace(size=(N, 4)), order=order)
        X[5] *= 1e4
        X.flags.writeable, before = False, X.tobytes()
        model = ICA().fit(X)
        model.transform(X), model.inverse_transform(X), model.remove(X, [0])
        assert X.tobytes() == before

    def test_reordered_columns_are_named(self):
        frame = pd.DataFrame(np.random.default_rng(0).laplace(size=(500, 3)), columns=["Fz", "Cz", "Pz"])
        model = ICA().fit(frame)
        assert model.remove(frame, [0]).columns.equals(frame.columns)
        with pytest.raises(ValueError, match=r"\['Pz', 'Cz'\]"):
            model.transform(frame[["Fz", "Pz", "Cz"]])

    def test_reordered_columns_with_numbers_for_labels(self):
        frame = pd.DataFrame(np.random.default_rng(0).laplace(size=(500, 3)))
        with pytest.raises(ValueError, match=r"\['1', '0'\]"):
            ICA().fit(frame).transform(frame[[1, 0, 2]])

    def test_a_bad_value_spares_an_array_that_is_cleaned_in_place(self):
        X = np.random.default_rng(0).laplace(size=(1_200_000, 2))
        model, X[-1, 0] = ICA().fit(X[:N]), np.nan
        before = X.tobytes()
        with pytest.raises(ValueError, match="NaN"):
            model.remove(X, [0], out=X)
        assert X.tobytes() == before

    def test_saved_model(self, tmp_path):
        X = unmix.datasets.make_mixture("bcuu", random_state=0).X
        model = ICA(tol=0.02).fit(X)
        model.save(tmp_path / "model")
        for twin in (unmix.load_model(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
            assert np.array_equal(twin.transform(X), model.transform(X))
            assert twin.get_params() == model.get_params()
            assert unmix.diagnose(twin, X).to_dict() == unmix.diagnose(model, X).to_dict()

    @pytest.mark.parametrize(("kind", "limit"), [("plain", 1.25), ("glitches", 2), ("gaussian", 2)])
    def test_memory_of_a_long_recording(self, kind, limit):
        S, A = base(rng := np.random.default_rng(0), 32, n=100_000)
        if kind == "gaussian":
            S[:, 4:] = rng.normal(size=(len(S), 28))
        X = S @ A.T
        X[::20_000] += (kind == "glitches") * 1e4 * rng.normal(size=(5, 32))
        ICA().fit(X[:N])
        tracemalloc.start()
        ICA().fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak <= limit * X.nbytes
