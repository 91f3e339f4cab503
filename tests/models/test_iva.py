import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import ShortTimeFFT, fftconvolve
from threadpoolctl import threadpool_limits

from benchmarks.model_data import speech
from benchmarks.rooms import separation_sir
from unmix import IVA
from unmix._methods.iva import stft as spectra
from unmix._methods.iva.auxiva import update_rows
from unmix._methods.iva.permutation import align_permutations
from unmix._utils.linalg import cholesky_each, multiply_each, solve_each


def complex_normal(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def echoes(signals, m, seed):
    """``[source, sample, microphone]``: a direct path of up to 8 samples and a decaying tail."""
    rng = np.random.default_rng(seed)
    responses = 0.05 * rng.normal(size=(len(signals), 200, m)) * np.exp(-np.arange(200) / 40)[:, None]
    for response, bearing in zip(responses, (-1, 1, 0), strict=False):
        response[4 + bearing * np.arange(m), np.arange(m)] += 1
    return fftconvolve(np.array(signals)[:, :, None], responses, axes=1)


def bursts(n, seed, N=40_000):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, N)) * rng.exponential(size=(n, N // 1000)).repeat(1000, axis=1)


def sir(model, images):
    return separation_sir(lambda image: model.transform(image + model.mean_), images)


@given(st.integers(1, 6), st.integers(0, 100))
def test_small_systems_match_lapack(size, seed):
    rng = np.random.default_rng(seed)
    root, right = complex_normal(rng, size, size + 2, 5), complex_normal(rng, size, 5)
    C = multiply_each(root, root.conj().swapaxes(0, 1))
    np.testing.assert_allclose(np.einsum("ijf,jf->if", C, solve_each(C, right)), right, atol=1e-9)
    np.testing.assert_allclose(cholesky_each(C).transpose(2, 0, 1), np.linalg.cholesky(C.transpose(2, 0, 1)))


def test_spectra_match_scipy(monkeypatch):
    monkeypatch.setattr(spectra, "_CACHE_VALUES", 1)
    x = np.random.default_rng(0).normal(size=(500, 2))
    Z = spectra.stft(x.__getitem__, x.shape, 64, 16)
    expected = ShortTimeFFT(spectra.hann(64), 16, 1, phase_shift=None).stft(x.T, p0=0, p1=len(Z))
    np.testing.assert_allclose(Z[:, 0] + 1j * Z[:, 1], expected.transpose(2, 0, 1), atol=1e-4)


@pytest.mark.parametrize("compiled", [True, False])
def test_weighted_covariances_match_their_formula(monkeypatch, compiled):
    if not compiled:  # NumPy then checks the bounds
        for name in "_multiply", "_add_products", "_add_weighted_products":
            monkeypatch.setattr(spectra, name, getattr(spectra, name).py_func)
    rng = np.random.default_rng(0)
    Z, W = rng.normal(size=(6, 2, 3, 9)).astype(np.float32), complex_normal(rng, 2, 3, 9)
    z, emphasis = Z[:, 0] + 1j * Z[:, 1], rng.dirichlet(np.ones(9)).astype(np.float32)
    power = abs(np.einsum("kif,tif->tkf", W, z)) ** 2
    local = fftconvolve(power, np.full((1, 1, 5), 0.2), "same", axes=2)
    weight = 1 / (0.3 * (power @ emphasis)[:, :, None] + 0.7 * local + 1e-3)
    expected = np.einsum("tkf,tif,tjf->kijf", weight, z, z.conj()) / 6
    np.testing.assert_allclose(spectra.weighted_covariances(Z, W, emphasis, 0.3, 2), expected, atol=1e-6)


def test_row_updates_are_iterative_projection():
    rng = np.random.default_rng(0)
    W, roots = complex_normal(rng, 3, 3), complex_normal(rng, 3, 3, 6)
    W, V = W / np.linalg.norm(W, axis=1, keepdims=True), roots @ roots.conj().mT
    found = update_rows(W[..., None], V[..., None])[..., 0]
    for k in range(3):
        W[k] = np.linalg.inv(W @ V[k])[:, k].conj()
    np.testing.assert_allclose(abs(np.vecdot(found, W)), np.linalg.norm(W, axis=1), rtol=1e-6)


@pytest.mark.parametrize("N", [1, 100, 20_000])
def test_block_convolution_matches_scipy(N):
    rng = np.random.default_rng(0)
    filters, X, mean, result = (
        rng.normal(size=(2, 3, 127)),
        rng.normal(size=(N, 3)),
        np.ones(3),
        np.empty((N, 2)),
    )
    spectra.convolve(filters, X, mean, result)
    expected = fftconvolve((X - mean).T[None], filters, axes=2).sum(axis=1)[:, 63 : 63 + N]
    np.testing.assert_allclose(result, expected.T, atol=1e-10)


def test_alignment_undoes_scattered_swaps():
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(200, 2, 3, 129)) * rng.exponential(size=(200, 1, 3, 1))
    patterns = np.exp(1j * np.pi * np.multiply.outer([[0, -3], [0, 0], [0, 2]], np.linspace(0, 1, 129)))
    swaps = np.array([rng.permutation(3) if rng.random() < 0.5 else range(3) for _ in range(129)]).T
    patterns = np.take_along_axis(patterns, swaps[:, None], 0)
    W = np.eye(3, dtype=complex)[swaps].swapaxes(1, 2)
    W = align_permutations(
        W, Y.astype(np.float32), np.arange(200), patterns, np.full(129, 1 / 129, np.float32)
    )
    assert (np.eye(3)[:, :, None] == W).all()


@pytest.mark.parametrize(("n", "m"), [(2, 2), (3, 3), (2, 4)])
def test_filters_separate_another_recording_of_the_same_room(n, m):
    X = echoes(bursts(n, 0), m, seed=0).sum(axis=0)
    model = IVA(n, frame_length=512).fit(X + 1e-3 * np.random.default_rng(0).normal(size=X.shape))
    assert sir(model, echoes(bursts(n, 1), m, seed=0)) > 20


@pytest.mark.parametrize(("m", "reference"), [(2, 0), (2, 1), (4, 3)])
def test_outputs_are_the_sources_as_the_reference_hears_them_loudest_first(m, reference):
    images = echoes(bursts(2, 0) * [[1], [2]], m, seed=1)
    Y = IVA(2, frame_length=512, reference=reference).fit_transform(images.sum(axis=0))
    heard = images[::-1, :, reference].T
    assert ((Y - heard).std(axis=0) < 0.15 * heard.std(axis=0)).all()


def test_short_sounds_in_a_quiet_recording_are_no_glitches():
    images = np.pad(echoes(bursts(2, 0, 20_000), 2, seed=0), ((0, 0), (0, 300_000), (0, 0)))
    X = images.sum(axis=0) + 1e-3 * np.random.default_rng(0).normal(size=images.shape[1:])
    assert sir(IVA(frame_length=512).fit(X), images) > 20


def test_a_fit_holds_little_more_than_the_spectra():
    S = bursts(2, 0, 1_000_000).T
    X = S + 0.7 * np.roll(S[:, ::-1], 7, axis=0)
    model = IVA(frame_length=512).fit(X[:5000])
    with threadpool_limits(1):
        tracemalloc.start()
        model.fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1.4 * X.nbytes


def test_dropouts_are_no_sounds():
    images = echoes(bursts(2, 0), 2, seed=0)
    X = images.sum(axis=0)
    X[5000:5300] = -9999
    model = IVA(frame_length=512).fit(X)
    assert model.n_glitches_ == 300 and sir(model, images) > 20


def test_speech_with_delays_of_a_sample_or_two(recordings):
    gains = np.array([[1, 0.6, 0.4], [0.5, 1, 0.7], [0.3, 0.8, 1]])
    images = np.array(
        [[gains[i, j] * np.roll(s, abs(i - j)) for i in range(3)] for j, s in enumerate(speech(recordings))]
    ).mT
    assert sir(IVA().fit(images.sum(axis=0)), images) > 15


def test_frames_follow_the_sample_rate_the_length_and_the_echoes():
    S = bursts(2, 0, 150_000)
    tails = np.random.default_rng(0).normal(size=(2, 8000, 2)) * np.exp(-np.arange(8000) / 1000)[:, None]
    X = fftconvolve(S[:, :, None], tails, axes=1).sum(axis=0)
    assert [IVA(sample_rate=rate).fit(X).frame_length_ for rate in (None, 8000, 48_000)] == [
        4096,
        2048,
        12_288,
    ]
    assert IVA().fit(X[:10_000]).frame_length_ == 800
    assert IVA().fit(S.T + 0.7 * np.roll(S[::-1].T, 7, axis=0)).frame_length_ == 1024


@pytest.mark.parametrize(
    ("options", "m", "message"),
    [
        ({}, 18, "at most 16 sources"),
        ({"reference": 3}, 3, "channels are 0 to 2"),
        ({"reference": 1}, 3, "channel 1, is silent"),
        ({"frame_length": 63}, 3, "even"),
        ({"frame_length": 2048}, 3, "at most 1000"),
    ],
)
def test_bad_requests_are_refused(options, m, message):
    X = np.random.default_rng(0).normal(size=(2000, m))
    X[:, 1] = 0
    with pytest.raises(ValueError, match=message):
        IVA(**options).fit(X)


def test_steady_sources_are_reported():
    S = np.random.default_rng(0).laplace(size=(5000, 2))
    with pytest.warns(UserWarning, match="swells and fades"):
        IVA().fit(S + 0.7 * np.roll(S[:, ::-1], 7, axis=0))
