import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import ShortTimeFFT, fftconvolve
from threadpoolctl import threadpool_limits

from benchmarks.model_data import speech
from benchmarks.rooms import at_rate, sdr, separation_sir
from unmix import IVA
from unmix._methods.iva import stft, sums
from unmix._methods.iva.auxiva import update_rows
from unmix._methods.iva.band import Band
from unmix._methods.iva.permutation import align_permutations
from unmix._methods.iva.source_models import LowRank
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


@pytest.mark.parametrize("frames", [np.arange(32), np.array([0, 3, 4, 20, 31])])
def test_spectra_match_scipy(monkeypatch, frames):
    monkeypatch.setattr(stft, "_CACHE_VALUES", 1)
    x = np.random.default_rng(0).normal(size=(500, 2))
    Z = stft.stft(x.__getitem__, 2, 64, 16 * frames, slice(0, 20, 3))
    expected = ShortTimeFFT(stft.hann(64), 16, 1, phase_shift=None).stft(x.T, p0=0, p1=32)
    np.testing.assert_allclose(
        Z[:, 0] + 1j * Z[:, 1], expected.transpose(2, 0, 1)[frames, :, :20:3], atol=1e-4
    )


@pytest.mark.parametrize("compiled", [True, False])
def test_sums_match_their_formulas(monkeypatch, compiled):
    if not compiled:  # NumPy then checks the bounds
        for name, function in vars(sums).items():
            monkeypatch.setattr(sums, name, getattr(function, "py_func", function))
    rng = np.random.default_rng(0)
    Z, W = rng.normal(size=(6, 2, 3, 9)).astype(np.float32), complex_normal(rng, 3, 3, 9)
    z, weights = Z[:, 0] + 1j * Z[:, 1], rng.random((6, 9), np.float32)
    y, V = np.einsum("kif,tif->tkf", W, z), np.einsum("tf,tif,tjf->ijf", weights, z, z.conj()) / 6
    close = partial(np.testing.assert_allclose, atol=1e-4)
    close(sums.output_power(W[0], Z), abs(y[:, 0]) ** 2)
    close(sums.covariance(Z, weights), V)
    close(sums.cross_covariance(Z, weights, W[0]), (V * W[0].conj()).sum(axis=1))
    close(sums.nearby_mean(weights, 2), fftconvolve(weights, np.full((1, 5), 0.2), "same", axes=1))
    sums.filter_in_place(W, Z)
    close(Z[:, 0] + 1j * Z[:, 1], y)


@given(st.integers(0, 100))
def test_the_low_rank_model_never_loses_likelihood(seed):
    rng = np.random.default_rng(seed)
    variance = rng.exponential(size=(40, 3)) ** 2 @ rng.exponential(size=(3, 50)) ** 2
    power = (variance / variance.mean(axis=0) * rng.exponential(size=(40, 50))).astype(np.float32)
    model = LowRank.fitted_to(power, np.full(50, 0.02, np.float32))
    precisions = [model.precision(power.copy()) for _ in range(10)]
    losses = [np.mean((power + 1e-3) * precision - np.log(precision)) for precision in precisions]
    assert (np.diff(losses) < 0).all()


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
    stft.convolve(filters, X, mean, result)
    expected = fftconvolve((X - mean).T[None], filters, axes=2).sum(axis=1)[:, 63 : 63 + N]
    np.testing.assert_allclose(result, expected.T, atol=1e-10)


def test_alignment_undoes_scattered_swaps():
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(200, 2, 3, 129)) * rng.exponential(size=(200, 1, 3, 1))
    patterns = np.exp(1j * np.pi * np.multiply.outer([[0, -3], [0, 0], [0, 2]], np.linspace(0, 1, 129)))
    swaps = np.array([rng.permutation(3) if rng.random() < 0.5 else range(3) for _ in range(129)]).T
    patterns = np.take_along_axis(patterns, swaps[:, None], 0)
    W = np.eye(3, dtype=complex)[swaps].swapaxes(1, 2)
    heard = np.einsum("kif,kjf->ijf", patterns, W).astype(np.complex64)
    W = align_permutations(W, Band(Y.astype(np.float32), W, heard))
    assert (W[:, :, :1] == W).all()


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


def test_a_long_recording_is_fitted_from_some_of_its_frames():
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


def hall(signals, m, seed=0, decay=1000):
    """``[source, sample, microphone]``: echoes that fall by 60 dB in seven times ``decay`` samples."""
    tails = np.random.default_rng(seed).normal(size=(len(signals), 8 * decay, m))
    tails *= np.exp(-np.arange(8 * decay) / decay)[:, None] / decay**0.5
    return fftconvolve(signals[:, :, None], tails, axes=1)[:, : signals.shape[1]]


def hiss(X, level=1e-2):
    return X + level * X.std() * np.random.default_rng(0).normal(size=X.shape)


def test_frames_follow_the_sample_rate_the_length_and_the_echoes():
    S = bursts(2, 0, 100_000)
    X = hall(S, 2).sum(axis=0)
    assert [IVA(sample_rate=rate).fit(X).frame_length_ for rate in (None, 8000)] == [7680, 3840]
    assert IVA().fit(X[:30_000]).frame_length_ == 2560
    assert IVA().fit(S.T + 0.7 * np.roll(S[::-1].T, 7, axis=0)).frame_length_ == 1920


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_empty_upper_bands_do_not_matter(rate):
    images = hall(bursts(2, 0, 16_000).repeat(4, axis=1), 2, decay=300)
    expected = sdr(IVA().fit_transform(images.sum(axis=0)), images[:, :, 0].T, 16_000)
    X, heard = (at_rate(x, rate, 16_000) for x in (images.sum(axis=0), images[:, :, 0].T))
    found = sdr(IVA(sample_rate=rate).fit_transform(hiss(X, 1e-3)), heard, rate)
    assert found.min() > 10 and found == pytest.approx(expected, abs=0.5)


def test_full_upper_bands_are_separated_too():
    images = echoes(bursts(2, 0, 100_000), 2, seed=0)
    images = images + 0.5 * np.roll(images, 1, axis=1)  # half of the power lies below 8 kHz
    model = IVA(sample_rate=48_000, frame_length=1024).fit(images.sum(axis=0))
    assert sir(model, np.diff(images, 3, axis=1)) > 20


@pytest.mark.parametrize(("n", "m"), [(1, 2), (2, 2), (2, 6), (3, 3), (3, 5)])
def test_sources_are_counted_and_add_up_to_the_reference(n, m):
    X = hiss(hall(bursts(n, 1, 48_000), m, decay=300).sum(axis=0))
    Y = IVA(sample_rate=8000).fit_transform(X)
    assert Y.shape[1] == n
    np.testing.assert_allclose(Y.sum(axis=1), X[:, 0] - X[:, 0].mean(), atol=1e-2)


def test_spare_microphones_help_and_a_dead_one_does_no_harm():
    images = hall(bursts(2, 0, 48_000), 6, decay=500)
    X = hiss(images.sum(axis=0))
    X[:, 5] = 1e-3 * np.random.default_rng(1).normal(size=len(X))
    outputs = [IVA(sample_rate=8000).fit_transform(X[:, :m]) for m in (2, 5, 6)]
    two, five, six = (sdr(Y, images[:, :, 0].T, 8000).mean() for Y in outputs)
    assert outputs[2].shape[1] == 2 and five > two + 1 and six > five - 0.5


def test_a_steady_noise_that_is_not_asked_for_stays_out():
    S = np.vstack([bursts(2, 0), 2 * np.random.default_rng(1).normal(size=40_000)])
    images = echoes(S, 4, seed=0)
    Y = IVA(2, frame_length=512).fit_transform(hiss(images.sum(axis=0)))
    assert Y.shape[1] == 2 and sdr(Y, images[:2, :, 0].T, 16_000).min() > 10


def test_a_tight_tolerance_does_no_harm():
    images = hall(bursts(2, 0, 32_000), 2, decay=200)
    usual, tight = (
        sir(IVA(sample_rate=8000, tol=tol).fit(images.sum(axis=0)), images) for tol in (1e-3, 1e-5)
    )
    assert tight > usual - 1


@pytest.mark.parametrize(
    ("options", "m", "message"),
    [
        ({"n_components": 17}, 18, "at most 16 sources"),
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
