"""Simulated rooms, and scores of a separation in them."""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg import solve_toeplitz
from scipy.optimize import linear_sum_assignment
from scipy.signal import resample_poly

RATE = 48_000
# The first two microphones are a quarter of the ring apart, and each doubling fills in the gaps.
_PLACES = np.array([0, 2, 4, 6, 1, 5, 3, 7])


def room(seed, signals, reverberation=(0.2, 0.5), snr=(30, 60)):
    """Eight microphones, on a ring or a line, hear ``signals`` at ``RATE`` in a random shoebox room.

    Returns the recording ``(n_samples, 8)``, and each source as microphone 0 hears it. There the sources'
    levels are within 6 dB of each other. The microphones have white noise, and gains that differ by 2 dB.
    """
    import pyroomacoustics

    rng = np.random.default_rng(seed)
    size = rng.uniform([5, 4.5, 2.6], [8, 6, 3.2])
    absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(*reverberation), size)
    box = pyroomacoustics.ShoeBox(
        size, fs=RATE, materials=pyroomacoustics.Material(absorption), max_order=order
    )
    centre = np.append((size / 2 + rng.uniform(-0.3, 0.3, 3))[:2], 1.3)
    facing, radius = rng.uniform(0, 2 * np.pi), rng.uniform(0.04, 0.14)
    if rng.random() < 0.5:
        plan = radius * np.exp(1j * (facing + np.pi / 4 * _PLACES))
        bearings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.uniform(0.7, 1.8, len(signals)))
    else:  # a line cannot tell front from back, so all sources are in front
        plan = radius * np.exp(1j * facing) * (_PLACES / 3.5 - 1)
        sectors = np.arange(len(signals)) + rng.uniform(0.2, 0.8, len(signals))
        bearings = facing + np.pi / len(signals) * rng.permutation(sectors)
    box.add_microphone_array(centre[:, None] + [plan.real, plan.imag, np.zeros(8)])
    for signal, bearing in zip(signals, bearings, strict=True):
        direction = np.array([np.cos(bearing), np.sin(bearing), 0.15])
        box.add_source(centre + rng.uniform(1, 1.8) * direction, signal=signal)
    images = box.simulate(return_premix=True)[:, :, : len(signals[0])].mT
    images *= 10 ** (rng.uniform(-1, 1, 8) / 20)
    images *= (10 ** (rng.uniform(-3, 3, len(signals)) / 20) / images[:, :, 0].std(axis=1))[:, None, None]
    X = images.sum(axis=0)
    X += X.std() * 10 ** (-rng.uniform(*snr) / 20) * rng.normal(size=X.shape)
    return X.astype(np.float32), images[:, :, 0].T.astype(np.float32)


def at_rate(signals, rate, original=RATE):
    """Columns of samples, resampled."""
    return signals if rate == original else resample_poly(signals, rate, original, axis=0)


def sdr(estimates, references, rate):
    """BSS Eval's SDR in dB for each reference, under the best matching (Vincent, Gribonval and Févotte 2006).

    The filter that it allows lasts 32 ms at any rate, which is the usual 512 taps at 16 kHz.
    """
    taps = round(0.032 * rate)
    size = next_fast_len(len(references) + taps, real=True)
    found, true = (rfft(np.array(x.T, float), size) for x in (estimates, references))
    energy = np.square(estimates, dtype=float).sum(axis=0)
    ratios = []
    for spectrum in true:
        autocorrelation = irfft(abs(spectrum) ** 2, size)[:taps]
        autocorrelation[0] *= 1 + 1e-10  # empty bands make the system singular
        correlations = irfft(found * spectrum.conj(), size)[:, :taps].T
        explained = (solve_toeplitz(autocorrelation, correlations) * correlations).sum(axis=0)
        ratios.append(10 * np.log10(explained / (energy - explained)))
    ratios = np.array(ratios)
    return ratios[linear_sum_assignment(-ratios)]


def separation_sir(separate, images):
    """The mean SIR in dB of a linear map ``separate``, from each source's own passage through it."""
    power = np.array([(separate(image) ** 2).sum(axis=0) for image in images])
    ratio = 10 * np.log10(power / (power.sum(axis=0) - power))
    return float(ratio[linear_sum_assignment(-ratio)].mean())
