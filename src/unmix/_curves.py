"""The numbers behind the figures. Matplotlib and the report's own drawings share them."""

from typing import NamedTuple

import numpy as np
from scipy import fft, interpolate, ndimage


class Curves(NamedTuple):
    """``y[:, k]`` against ``x`` for each source k."""

    x: np.ndarray
    y: np.ndarray


def drawable(S: np.ndarray) -> np.ndarray:
    """The real part of the sources, standardized."""
    centred = S.real - S.real.mean(axis=0)
    deviation = centred.std(axis=0)
    return centred / np.where(deviation > 0, deviation, 1)


def traces(S: np.ndarray, n_columns: int) -> Curves:
    """The sources against the sample number. Long ones keep their extremes in ``n_columns`` segments."""
    if len(S) <= 2 * n_columns:
        return Curves(np.arange(len(S)), S)
    starts = np.arange(n_columns) * len(S) // n_columns
    extremes = np.stack([np.minimum.reduceat(S, starts), np.maximum.reduceat(S, starts)], axis=1)
    extremes[1::2] = extremes[1::2, ::-1]  # the line goes on from where it is
    return Curves(starts.repeat(2), extremes.reshape(-1, S.shape[1]))


def spread(count: int, most: int) -> np.ndarray:
    """At most ``most`` evenly spread numbers below ``count``."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def spectra(S: np.ndarray, rate: float | None, length: int | None = None, most: int = 1024) -> Curves:
    """Welch's estimate of each source's power, in dB, against Hz (or cycles a sample).

    It rests on at ``most`` so many evenly spread Hann windows of this ``length``.
    """
    length = min(length or int(np.clip(len(S) // 4, 16, 512)), len(S))
    count, taper = len(S) // length, np.hanning(length + 1)[:-1]
    windows = S[: count * length].T.reshape(-1, count, length)[:, spread(count, most)] * taper
    if S.dtype.kind == "c":
        frequency, transform = fft.fftshift(fft.fftfreq(length)), fft.fftshift(fft.fft(windows), axes=-1)
        sides: np.ndarray | int = 1
    else:
        frequency, transform = fft.rfftfreq(length), fft.rfft(windows)
        sides = np.where((frequency > 0) & (frequency < 0.5), 2, 1)
    power = np.square(abs(transform)).sum(axis=1) * sides / (windows.shape[1] * (rate or 1) * taper @ taper)
    floor = 1e-10 * power.max(axis=1) + np.finfo(power.dtype).tiny
    return Curves(frequency * (rate or 1), 10 * np.log10(power.T + floor))


def densities(S: np.ndarray, reach: float = 4.0) -> Curves:
    """Smoothed histograms of the standardized sources, within ``reach`` deviations."""
    n_bins = 160
    counts = np.column_stack([np.histogram(s, n_bins, (-reach, reach))[0] for s in drawable(S).T])
    width = 2 * reach / n_bins
    smooth = ndimage.gaussian_filter1d(counts / (len(S) * width), 0.5 * len(S) ** -0.2 / width, axis=0)
    return Curves(np.linspace(-reach + width / 2, reach - width / 2, n_bins), smooth)


def normal_density(x: np.ndarray) -> np.ndarray:
    """What the densities are drawn against."""
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)


class Topomaps(NamedTuple):
    """Square images, row 0 at the nose and NaN off the head, that reach ``radius`` from its centre."""

    images: np.ndarray
    radius: float


def map_radius(places: np.ndarray) -> float:
    """How far a map reaches: to the head's outline, or past the lowest sensor."""
    return max(1.0, 1.04 * float(np.hypot(*places.T).max(initial=0)))


def topomaps(patterns: np.ndarray, positions: np.ndarray, size: int = 80) -> Topomaps:
    """Each column of ``patterns`` between the sensors, by thin-plate splines, scaled to a peak of 1."""
    known = np.isfinite(positions).all(axis=1)
    places, values = positions[known], patterns[known].real
    radius = map_radius(places)
    x, y = np.meshgrid(np.linspace(-radius, radius, size), np.linspace(radius, -radius, size))
    values = values / np.maximum(abs(values).max(axis=0), np.finfo(float).tiny)
    spline = interpolate.RBFInterpolator(places, values, smoothing=1e-4)  # smoothed: sensors may coincide
    images = spline(np.column_stack([x.ravel(), y.ravel()])).T.reshape(-1, size, size).clip(-1, 1)
    images[:, np.hypot(x, y) > radius * (1 + 3 / size)] = np.nan
    return Topomaps(images, radius)
