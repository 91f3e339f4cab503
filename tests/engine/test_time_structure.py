"""The default's use of time: its source models, and its choice among them."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from threadpoolctl import threadpool_limits

from unmix import ICA
from unmix._ica import tile_sums, tiles
from unmix._ica.choice import Choice, Models
from unmix._ica.series import Series, segments_between
from unmix._ica.transients import with_large_pulses_regressed
from unmix._utils.linalg import unit_rows
from unmix.datasets import make_mixing, make_mixture
from unmix.metrics import amari_error, match_sources

NO_ROWS = np.empty(0, int)


def filtered(S, memories):
    return np.column_stack([signal.lfilter([1], [1, -a], s) for s, a in zip(S.T, memories, strict=True)])


def rhythms(n, n_samples, rng):
    """Gaussian sources of one spectrum that swell and fade, each in each band by itself."""
    low = filtered(rng.normal(size=(n_samples, n)), [0.9] * n) / 2
    envelopes = np.exp(0.5 * rng.normal(size=(2, n_samples // 200, n))).repeat(200, axis=1)
    return low * envelopes[0] + 0.5 * rng.normal(size=low.shape) * envelopes[1]


def mix(S, rng, noise=0):
    S, A = (S - S.mean(axis=0)) / S.std(axis=0), make_mixing(S.shape[1], S.shape[1], random_state=rng)
    return S @ A.T + noise * rng.normal(size=S.shape), A


def error(X, A, **options):
    return 100 * amari_error(ICA(**options).fit(X).components_, A)


def series_of(Z, edges=NO_ROWS):
    return Series(Z.astype("f4"), segments_between(len(Z), np.array(edges, int), NO_ROWS))


@pytest.mark.parametrize("length", [4, 16, 64])
def test_the_mdct_is_orthonormal(length):
    M = tiles.mdct_matrix(length).astype(float)
    np.testing.assert_allclose(M @ M.T, np.eye(length), atol=1e-6)
    np.testing.assert_allclose(M[:, length:] @ M[:, :length].T, 0, atol=1e-6)


@pytest.mark.parametrize("compiled", [True, False])
def test_the_kernel_equals_its_twin_in_array_operations(compiled, monkeypatch):
    rng = np.random.default_rng(0)
    C, W, floor = (
        rng.laplace(size=(11, 2, 10, 4)).astype("f4"),
        rng.normal(size=(3, 4)),
        np.full(3, 0.1, "f4"),
    )
    patches = map(pytest.importorskip("torch").from_numpy, (C[:8], C[8:]))
    first, second = (tile_sums.tile_sums(patch, W, floor) for patch in patches)
    for name, function in vars(tile_sums).items():  # in Python, NumPy checks the bounds
        if not compiled and hasattr(function, "py_func"):
            monkeypatch.setattr(tile_sums, name, function.py_func)
    for found, *parts in zip(tile_sums.tile_sums(C, W, floor), first, second, strict=True):
        np.testing.assert_allclose(found, sum(parts), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "names", [["tiles"] * 3, ["spectra"] * 3, ["residuals"] * 3, ["tiles", "densities", "residuals"]]
)
def test_each_gradient_equals_finite_differences_and_its_own_terms(names):
    rng = np.random.default_rng(0)
    S, W = rhythms(3, 40_000, rng), make_mixing(3, 3, 1.5, rng)
    objective = Models(series_of(S / S.std(axis=0))).objective(
        Choice(np.array(names), tiles.TileShape(32, 0.4, 0.1)), W
    )
    W, _ = objective.loss(W)
    G, off = objective.derivatives()[0], ~np.eye(3, dtype=bool)
    if len(objective.models) == 1:
        np.testing.assert_allclose(objective.models[0].gradient_terms(5).sum(axis=0)[off], G[off], atol=3e-3)
    for i, j in np.argwhere(off):
        D = 0.005 * np.outer(np.eye(3)[i], np.eye(3)[j])
        difference = (objective.loss(W + D @ W)[1] - objective.loss(W - D @ W)[1]) / 0.01
        assert G[i, j] == pytest.approx(difference, abs=4e-3)


@given(st.lists(st.integers(1, 599), max_size=4, unique=True))
def test_no_frame_or_filter_crosses_an_edge(edges):
    levels = np.searchsorted(sorted(edges), np.arange(600), "right")[:, None] * [1.0, -1]
    series = series_of(levels, edges)
    difference = np.r_[1, np.zeros(7), -1]
    assert not series.residuals(difference).any()
    windows = tiles.transform(series.Z, tiles.frame_starts(series.segments, 8), np.eye(16, dtype="f4"))
    assert not np.ptp(windows, axis=2).any()


def test_edges_keep_the_steps_between_epochs_from_the_fit():
    rng = np.random.default_rng(0)
    X, A = mix(filtered(rng.laplace(size=(12_000, 4)), [0.98] * 4), rng)
    X += (rng.normal(size=(120, 4)) * [3, 1, 0, 0]).repeat(100, axis=0)
    W = ICA().fit(X, edges=range(0, 12_000, 100)).components_
    assert amari_error(W / np.linalg.norm(W @ A, axis=1)[:, None], A) < 0.04
    with pytest.raises(ValueError, match="edges must be"):
        ICA().fit(X, edges=[0.5])


@pytest.mark.parametrize("seed", range(3))
def test_tiles_separate_far_better_than_densities_where_loudness_varies_by_band(seed):
    rng = np.random.default_rng(seed)
    X, A = mix(rhythms(6, 10_000, rng), rng)
    assert error(X, A) < 0.6 * error(X, A, time_structure=False)
    assert set(ICA().fit(X).source_models_) == {"tiles"}


@pytest.mark.parametrize("memory", [0.6, 0.95, 1])
@pytest.mark.parametrize("n", [3, 8])
def test_sources_through_one_filter_are_separated_as_well_as_their_innovations(memory, n):
    rng = np.random.default_rng(n)
    _, S, A, _ = make_mixture(n, 8000, random_state=rng)
    model = ICA().fit(filtered(S, [memory] * n) @ A.T)
    W = model.components_ / np.linalg.norm(model.components_ @ A, axis=1)[:, None]
    assert 100 * amari_error(W, A) < 1.5 * error(S @ A.T, A) and "residuals" in model.source_models_


def test_steady_gaussians_with_slight_differences_get_the_model_of_spectra():
    rng = np.random.default_rng(0)
    X, A = mix(filtered(rng.normal(size=(40_000, 3)), [0, 0.08, 0.16]), rng)
    model = ICA().fit(X)
    assert amari_error(model.components_, A) < 0.12 and "spectra" in model.source_models_
    assert model.identifiable_.all() and not ICA(time_structure=False).fit(X).identifiable_.any()


@pytest.mark.parametrize("arrangement", ["independent", "sorted", "grouped"])
@pytest.mark.parametrize("seed", range(3))
def test_an_order_that_means_nothing_changes_nothing(arrangement, seed):
    X = make_mixture("bcejk", 5000, random_state=seed).X
    X = X[
        np.argsort(
            {"independent": np.arange(5000), "sorted": X[:, 1], "grouped": X.argmax(axis=1)}[arrangement],
            kind="stable",
        )
    ]
    assert np.array_equal(ICA().fit(X).components_, ICA(time_structure=False).fit(X).components_)


@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_the_spectrum_of_sensor_noise_is_not_taken_for_the_sources(noise):
    rng = np.random.default_rng(0)
    X, A = mix(make_mixture(6, 2500, random_state=rng).sources.repeat(4, axis=0), rng, noise)
    assert error(X, A) < 1.2 * error(X, A, time_structure=False)


@pytest.fixture(scope="module")
def long_mixture():
    rng = np.random.default_rng(0)
    S = np.column_stack([rhythms(3, 150_000, rng), rng.uniform(-1, 1, (150_000, 2))])
    return mix(S, rng)


def test_the_result_is_the_same_for_any_number_of_threads(long_mixture):
    with threadpool_limits(1):
        alone = ICA().fit(long_mixture[0]).components_
    assert np.array_equal(ICA().fit(long_mixture[0]).components_, alone)


@pytest.mark.parametrize("backend", ["disk", "dask", "tensor"])
def test_every_backend_gives_the_result_in_memory(backend, long_mixture, tmp_path, monkeypatch):
    (X, A), edges = long_mixture, [40_000, 99_999]
    monkeypatch.setattr("unmix._base.SMALL_LAZY_VALUES", 0)
    monkeypatch.setattr("unmix._backend.lazy.READ_VALUES", 2**17)
    np.save(tmp_path / "x.npy", X)
    stored = {
        "disk": np.load(tmp_path / "x.npy", "r"),
        "dask": da.from_array(X, (30_000, 5)),
        "tensor": pytest.importorskip("torch").from_numpy(X) if backend == "tensor" else None,
    }
    reference, model = ICA().fit(X, edges=edges), ICA().fit(stored[backend], edges=edges)
    assert set(model.source_models_) == set(reference.source_models_) > {"densities"}
    assert amari_error(model.components_, reference.mixing_) < 0.4 * amari_error(reference.components_, A)


@pytest.mark.parametrize("in_time", [False, True])
def test_a_warm_start_keeps_order_and_signs_and_saves_steps(in_time):
    rng = np.random.default_rng(0)
    X, _ = mix(rhythms(8, 20_000, rng) if in_time else make_mixture(8, 20_000, random_state=rng).sources, rng)
    cold = ICA().fit(X)
    start = (cold.components_ * rng.choice([-3, 2], (8, 1)))[rng.permutation(8)]
    warm = ICA(components_init=start).fit(X)
    match = match_sources(warm.transform(X), X @ start.T)
    assert match.order.tolist() == list(range(8)) and (match.sign == 1).all() and warm.n_iter_ < cold.n_iter_


def test_every_step_is_counted(monkeypatch):
    from unmix._ica import solver, start

    counted = []
    for module, name in ((solver, "descend"), (start, "symmetric_fixed_points")):
        function = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *a, f=function, **k: counted.append(f(*a, **k)) or counted[-1]
        )
    rng = np.random.default_rng(0)
    for S in (filtered(rng.laplace(size=(5000, 4)), [0.9] * 4), rng.standard_t(2, (5000, 4))):
        counted.clear()
        assert ICA(n_init=2).fit(mix(S, rng)[0]).n_iter_ == sum(solution.n_iter for solution in counted)


@pytest.mark.parametrize("seed", range(3))
def test_faint_recurring_pulses_among_too_many_sources_are_extracted_as_well_as_any_filter_can(seed):
    rng = np.random.default_rng(seed)
    pulses = np.zeros(20_000)
    pulses[np.cumsum(rng.integers(90, 110, 180))] = 1
    pulses = np.convolve(pulses, np.hanning(7), "same")
    background = filtered(rhythms(40, 20_000, rng), rng.uniform(-0.5, 0.9, 40))
    S = np.column_stack([background / background.std(axis=0), 1.5 * (pulses - pulses.mean()) / pulses.std()])
    X = S @ rng.normal(size=(41, 20))
    best = np.corrcoef(X @ np.linalg.lstsq(X, S[:, -1])[0], pulses)[0, 1]
    found = abs(np.corrcoef(ICA().fit_transform(X).T, pulses)[-1, :-1])
    assert found.max() > 0.98 * best


def test_regressing_out_large_pulses_leaves_the_other_patterns_as_they_are():
    rng = np.random.default_rng(0)
    S = rng.normal(size=(20_000, 6))
    S[::500, 0] += 40
    Z = (S / S.std(axis=0)).astype(np.float32)
    W = unit_rows(np.eye(6) + 0.03 * rng.normal(size=(6, 6)))
    regressed, pulsed = with_large_pulses_regressed(Z, W, np.zeros(6, bool))
    assert pulsed.tolist() == [True] + 5 * [False]
    assert regressed[1:] @ regressed[0] == pytest.approx(np.zeros(5), abs=1e-12)
    before, after = (unit_rows(np.linalg.inv(V).T) for V in (W, regressed))
    assert after[1:] == pytest.approx(before[1:])


def test_a_recording_full_of_pulses_is_separated_as_well_as_by_its_densities(recordings):
    X = np.loadtxt(recordings / "ecg/foetal_ecg.dat")[:, 1:]
    default, densities = (ICA(time_structure=choice).fit_transform(X) for choice in ("auto", False))
    assert abs(default.T @ densities / len(X)).max(axis=0).min() > 0.99


def test_too_few_samples_are_no_proof_of_an_exact_model():
    rng = np.random.default_rng(0)
    X = filtered(rhythms(120, 1600, rng), rng.uniform(-0.5, 0.9, 120)) @ rng.normal(size=(120, 48))
    model = ICA().fit(X)
    assert set(model.source_models_) <= {"tiles", "pulses"} and model.tile_shape_[2] == 0.25
