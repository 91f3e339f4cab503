"""Which of several ICA outputs cannot be told from Gaussian."""

from itertools import accumulate

import numpy as np
from scipy import fft
from scipy.special import ndtr

from .._core.columns import skewness_and_kurtosis
from .grid import NODES

_N_FEATURES = 6
_LUMPY = 0.02  # the smooth statistic per sample


def _features(y: np.ndarray) -> np.ndarray:
    """Powers of the normal distribution function: bounded, so that no single sample decides."""
    return np.array(list(accumulate([2 * ndtr(y) - 1] * _N_FEATURES, np.multiply)))


def _null() -> tuple[np.ndarray, np.ndarray]:
    """The features' means for a normal variable, and their precision once mean and variance are fitted."""
    y = np.linspace(-9, 9, 721)
    weight = np.exp(-y * y / 2) / np.exp(-y * y / 2).sum()
    F, fitted = _features(y), np.stack([np.ones_like(y), y, (y * y - 1) / np.sqrt(2)])
    residual = F - (F * weight) @ fitted.T @ fitted
    return F @ weight, np.linalg.inv((residual * weight) @ residual.T)


_MEANS, _PRECISION = _null()


def smooth_test(mass: np.ndarray) -> np.ndarray:
    """Neyman's smooth statistic of each histogram: chi-square(6) for independent normal samples."""
    used = np.flatnonzero(mass.any(axis=0))
    total, nodes = mass[0].sum(), NODES[used]
    share = mass[:, used] / total
    y = nodes - (share @ nodes)[:, None]
    y /= np.sqrt(np.vecdot(share, y * y))[:, None]
    excess = np.vecdot(_features(y), share).T - _MEANS
    return total * np.vecdot(excess, excess @ _PRECISION)


def serial_inflation(Y: np.ndarray) -> np.ndarray:
    """By how much autocorrelation can inflate ``smooth_test``, for each Gaussian column of ``Y``.

    The features are of third and higher order, so theirs is at most the cube of the series' own.
    """
    series, length = np.ascontiguousarray(Y.T), fft.next_fast_len(len(Y) * 5 // 4, real=True)
    spectrum = fft.rfft(series - series.mean(axis=1, keepdims=True), length)
    covariance = fft.irfft(spectrum.real**2 + spectrum.imag**2, length)[:, : max(len(Y) // 4, 1)]
    correlation = abs(covariance[:, 1:]) / np.maximum(covariance[:, :1], np.finfo(covariance.dtype).tiny)
    return 1 + 2 * (correlation * correlation * correlation).sum(axis=1)


def _jumps(Y: np.ndarray) -> np.ndarray:
    """Which columns have steps with plainly heavier tails than normal ones."""
    steps = np.diff(Y, axis=0)
    return skewness_and_kurtosis(steps)[1] > 5 * np.sqrt(24 * serial_inflation(steps) / len(steps))


def gaussian_outputs(mass: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """The largest group of two or more outputs that could all be Gaussian, the most Gaussian first.

    ``mass`` holds the outputs' histograms, and ``stretch`` some consecutive samples of them. ICA has
    searched a group of k for its least Gaussian directions, so the limits grow with k. In simulations
    with 2 to 25 Gaussian sources, about 99% of the groups stayed within them.
    """
    statistic, k = smooth_test(mass), np.arange(1, len(mass) + 1)
    largest = 20 + 4 * k
    lumpy = np.flatnonzero(statistic > _LUMPY * mass[0].sum())
    statistic /= serial_inflation(stretch)
    if np.count_nonzero(statistic < largest[-1]) < 2:
        return np.empty(0, int)
    # A short piece of a slow Gaussian series has a lumpy histogram too, but it never jumps.
    if (lumpy := lumpy[statistic[lumpy] < largest[-1]]).size:
        statistic[lumpy[_jumps(stretch[:, lumpy])]] = np.inf
    ordered = statistic[order := np.argsort(statistic)]
    plausible = (ordered < largest) & (ordered.cumsum() / k < 14 + 2 * k) & (k > 1)
    return order[: k[plausible].max(initial=0)]
