"""Separating by lagged covariances those outputs that their densities cannot separate.

These are Gaussian outputs, whose every rotation is independent too, and sums of steady tones. Tones
that are locked in phase, as the harmonics of line noise are, depend on each other, so the least mutual
information lies at a mixture of them.
"""

from dataclasses import replace
from itertools import accumulate

import numpy as np
from scipy import fft
from scipy.special import chdtri, ndtr

from .._backend import column_sums, minus_row
from .._density.grid import NODES
from .._diagonalizers.unitary import solve_unitary
from .._moments.covariances import lagged_covariances
from .._utils.linalg import inverse_root
from .._utils.validation import skewness_and_kurtosis
from ..preprocessing import Whitened
from .densities import Minimum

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


def gaussian_outputs(mass: np.ndarray, segment: np.ndarray) -> np.ndarray:
    """The largest group of two or more outputs that could all be Gaussian, the most Gaussian first.

    ``mass`` holds the outputs' histograms, and ``segment`` some consecutive samples of them. ICA has
    searched a group of k for its least Gaussian directions, so the limits grow with k. In simulations
    with 2 to 25 Gaussian sources, about 99% of the groups stayed within them.
    """
    statistic, k = smooth_test(mass), np.arange(1, len(mass) + 1)
    largest = 20 + 4 * k
    lumpy = np.flatnonzero(statistic > _LUMPY * mass[0].sum())
    statistic /= serial_inflation(segment)
    if np.count_nonzero(statistic < largest[-1]) < 2:
        return np.empty(0, int)
    # A short chunk of a slow Gaussian series has a lumpy histogram too, but it never jumps.
    if (lumpy := lumpy[statistic[lumpy] < largest[-1]]).size:
        statistic[lumpy[_jumps(segment[:, lumpy])]] = np.inf
    ordered = statistic[order := np.argsort(statistic)]
    plausible = (ordered < largest) & (ordered.cumsum() / k < 14 + 2 * k) & (k > 1)
    return order[: k[plausible].max(initial=0)]


N_LAGS = 8
SHORT_SEGMENT = 2048
_LONG_SEGMENT = 2**23  # values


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


def _uncoupled(C: np.ndarray, n_samples: int) -> bool:
    """Whether separate autoregressions predict unit-variance series as well as a joint one does."""
    k, lags = C.shape[1], np.arange(N_LAGS + 1)
    C = C + 0.01 * np.eye(k) * (lags == 0)[:, None, None]  # or the ends of very smooth series would decide
    blocks = np.concatenate([C[:0:-1].mT, C])[N_LAGS + lags[:, None] - lags]
    root = np.linalg.cholesky(blocks.swapaxes(1, 2).reshape(len(lags) * k, -1))
    gain = _log_innovation(C.diagonal(axis1=1, axis2=2).T).sum() - 2 * np.log(root.diagonal()[-k:]).sum()
    return bool(n_samples * gain < 1.1 * chdtri(k * (k - 1) * N_LAGS, 1e-4))


def _diagonalizer(C: np.ndarray) -> np.ndarray:
    white = inverse_root(C[0])
    return solve_unitary(white @ (C[1:] + C[1:].mT) @ white, max_iter=50, tol=1e-5).estimate @ white


def _tonal_outputs(segment: np.ndarray) -> np.ndarray:
    """The numbers of the outputs that have nearly all their power in a few spectral lines."""
    if len(segment) < SHORT_SEGMENT // 2:
        return np.empty(0, int)
    spectrum = fft.rfft(segment.T * np.hanning(len(segment)).astype(segment.dtype))
    power = spectrum.real**2 + spectrum.imag**2
    lines = np.sort(power[:, 3:], axis=1)[:, -32:].sum(axis=1)  # the lowest frequencies are drift
    return np.flatnonzero(lines > 0.98 * power.sum(axis=1))


def _cross_power(C: np.ndarray) -> float:
    return float(np.square((C + C.mT) / 2 * (1 - np.eye(C.shape[1]))).sum(axis=(1, 2)).mean())


def _split_tones(Y: np.ndarray) -> np.ndarray | None:
    """The matrix that separates tonal outputs, if they plainly share tones and need not."""
    C = lag_matrices(Y)
    B = _diagonalizer(C)
    return B if _cross_power(C) > max(1e-3, 25 * _cross_power(B @ C @ B.T)) else None


def _own_spectra(Y: np.ndarray) -> np.ndarray:
    """Which columns differ in spectrum from all others, as they are or, for slow waves, decimated."""
    different = np.zeros((Y.shape[1],) * 2, bool)
    while len(Y) > 10 * N_LAGS * Y.shape[1]:
        different |= _different_spectra(lag_matrices(Y), len(Y))
        Y = Y[: len(Y) // N_LAGS * N_LAGS].reshape(-1, N_LAGS, Y.shape[1]).mean(axis=1)
    return different.sum(axis=1) == len(different) - 1


def _split_gaussians(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The matrix that separates the columns by their spectra, and which of them that determines.

    None if no matrix uncouples them. They are then no mixture of independent Gaussian series.
    """
    N, k = Y.shape
    if 10 * N_LAGS * k >= N:
        return np.eye(k), np.zeros(k, bool)
    C = lag_matrices(Y)
    B = _diagonalizer(C)
    if not _different_spectra(turned := B @ C @ B.T, N).any():
        return np.eye(k), _own_spectra(Y)
    if not _uncoupled(turned, N):
        return None
    # A few periods of a slow wave pass for Gaussian too. What ICA found stays, unless this predicts better.
    before, after = (_log_innovation(M.diagonal(axis1=1, axis2=2).T).sum() for M in (C, turned))
    if N * (before - after + 2 * np.linalg.slogdet(B)[1]) < chdtri(k * (k - 1), 0.01):
        return np.eye(k), _own_spectra(Y)
    return B, _own_spectra(Y @ B.T)


def use_time_structure(data: Whitened, minimum: Minimum) -> Minimum:
    """``minimum``, with tonal and Gaussian outputs separated where they can be, and the rest marked."""
    (N, n), W = data.shape, minimum.estimate.copy()

    def outputs(group: np.ndarray | slice, length: int = _LONG_SEGMENT // data.X.shape[1]) -> np.ndarray:
        whitening = replace(data.whitening, matrix=W[group] @ data.whitening.matrix)
        Y = replace(data, whitening=whitening).in_order(middle(N, length))
        return minus_row(Y, column_sums(Y) / len(Y), Y)

    segment = outputs(slice(None), SHORT_SEGMENT).astype(np.float32)
    tonal = _tonal_outputs(segment)
    if len(tonal) > 1 and (B := _split_tones(outputs(tonal))) is not None:
        W[tonal] = B @ W[tonal]
    group, identifiable = gaussian_outputs(minimum.densities.mass, segment), np.ones(n, bool)
    group = group[~np.isin(group, tonal)]
    while len(group) > 1:
        if (split := _split_gaussians(outputs(group))) is not None:
            W[group], identifiable[group] = split[0] @ W[group], split[1]
            break
        group = group[: len(group) // 2]
    return replace(minimum, estimate=W, identifiable=identifiable)
