"""Evidence on time structure: whether the order of the rows matters, and which outputs nothing tells apart.

Two outputs stay mixed if both are Gaussian, so that their every rotation is independent too, and if their
spectra are alike.
"""

from itertools import accumulate

import numpy as np
from scipy import fft
from scipy.special import ndtr

from .._backend import column_sums
from .._density.grid import NODES
from .._moments.covariances import lagged_covariances
from .._utils.validation import skewness_and_kurtosis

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


def gaussian_outputs(mass: np.ndarray, segment: np.ndarray, searched: bool = True) -> np.ndarray:
    """The largest group of two or more outputs that could all be Gaussian, the most Gaussian first.

    ``mass`` holds the outputs' histograms, and ``segment`` some consecutive samples of them. If ICA has
    ``searched`` a group of k for its least Gaussian directions, the limits grow faster with k. In simulations
    with 2 to 25 Gaussian sources, about 99% of the groups stayed within them.
    """
    statistic, k = smooth_test(mass), np.arange(1, len(mass) + 1)
    growth = k if searched else k / 4
    largest = 20 + 4 * growth
    lumpy = np.flatnonzero(statistic > _LUMPY * mass[0].sum())
    statistic /= serial_inflation(segment)
    if np.count_nonzero(statistic < largest[-1]) < 2:
        return np.empty(0, int)
    # A short chunk of a slow Gaussian series has a lumpy histogram too, but it never jumps.
    if (lumpy := lumpy[statistic[lumpy] < largest[-1]]).size:
        statistic[lumpy[_jumps(segment[:, lumpy])]] = np.inf
    ordered = statistic[order := np.argsort(statistic)]
    plausible = (ordered < largest) & (ordered.cumsum() / k < 14 + 2 * growth) & (k > 1)
    return order[: k[plausible].max(initial=0)]


N_LAGS = 8
SHORT_SEGMENT = 2048
_SIGNIFICANT = 5.5  # standard errors, which chance gives once in 25 million tries


def middle(n_rows: int, length: int) -> slice:
    """The middle ``length`` rows, or all."""
    start = max(n_rows - length, 0) // 2
    return slice(start, min(start + length, n_rows))


def lag_matrices(Y: np.ndarray) -> np.ndarray:
    """Of centred series, covariances at lags 0 to ``N_LAGS``, tapered to be positive definite."""
    lags = np.arange(N_LAGS + 1)
    return lagged_covariances(Y, lags) * (1 - lags / len(Y))[:, None, None]


def _log_innovation(autocovariance: np.ndarray) -> np.ndarray:
    """The log variance that an autoregression leaves, for sequences along the last axis."""
    lags = np.arange(N_LAGS + 1)
    toeplitz = autocovariance[..., abs(lags - lags[:, None])] + 1e-9 * np.eye(N_LAGS + 1)
    return 2 * np.log(np.linalg.cholesky(toeplitz)[..., -1, -1])


def _different_spectra(C: np.ndarray, n_samples: int) -> np.ndarray:
    """Per pair, whether the likelihood ratio tells their autoregressions apart."""
    own = C.diagonal(axis1=1, axis2=2).T
    own = own / own[:, :1]
    own = own / np.exp(_log_innovation(own))[:, None]  # a chance difference in level is none in shape
    apart, pooled = _log_innovation(own), _log_innovation((own + own[:, None]) / 2)
    # For two series of one spectrum this is at most chi-square(2 N_LAGS), which passes 46 once in 10,000
    # times. Among more, the diagonalizer finds larger differences by chance.
    return n_samples * (2 * pooled - apart - apart[:, None]) > 34 + 6 * len(own)


def own_spectra(Y: np.ndarray) -> np.ndarray:
    """Which columns differ in spectrum from all others, as they are or, for slow waves, decimated."""
    different = np.zeros((Y.shape[1],) * 2, bool)
    while len(Y) > 10 * N_LAGS * Y.shape[1]:
        different |= _different_spectra(lag_matrices(Y), len(Y))
        Y = Y[: len(Y) // N_LAGS * N_LAGS].reshape(-1, N_LAGS, Y.shape[1]).mean(axis=1)
    return different.sum(axis=1) == len(different) - 1


def colour(Z: np.ndarray) -> float:
    """How far neighbouring rows of white ``Z`` are from being exchangeable: 0 if they are, over 2 for EEG.

    It compares the covariance of differences at lag one with those at longer lags. Rows that are only
    sorted or grouped drift slowly, but differ from their nearest neighbours as much as from the next.
    """
    N, n = Z.shape
    first, *others = ((step := Z[N_LAGS:] - Z[N_LAGS - lag : -lag]).T @ step for lag in (1, 2, N_LAGS))
    # The ridge hides a column by which the rows were sorted.
    ridge = 0.1 * first.trace() / n + 1e-20
    change = np.linalg.inv(first + ridge * np.eye(n)) @ (np.array(others) - first)
    return float((change * change.mT).sum(axis=(1, 2)).max() / n - 2 * n / N)


def has_memory(Y: np.ndarray) -> bool:
    """Whether any output, or its loudness, resembles its last value more than one from 32 rows before.

    Rows that are only sorted or grouped resemble both alike.
    """
    F = np.hstack([Y, np.tanh(abs(Y))])
    F -= column_sums(F) / len(F)
    excess = column_sums(F[32:] * (F[31:-1] - F[:-32])) / (column_sums(F * F) + 1e-20)
    return bool(abs(excess).max() * (len(F) / 2) ** 0.5 > _SIGNIFICANT)


def is_white(Y: np.ndarray) -> bool:
    """Whether no lagged covariance of the standardized Gaussian outputs ``Y`` differs from zero."""
    return len(Y) <= N_LAGS or bool(abs(lag_matrices(Y)[1:]).max() * len(Y) ** 0.5 < _SIGNIFICANT)
