"""What outputs still have in common: which pairs are dependent, and how much of their power is shared."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from .._backend import equal_slices
from .._density.grid import robust_scale
from .._ica.time_structure import middle
from ..independence import pairwise_dependence
from ._examined import own_generator, standardized
from ._lagged_dependence import lagged_dependence

_LEVEL = 0.01  # of the test at lag zero, and again of that at other lags
_MOST_ROWS = 2**15
_MOST_VALUES = 2**20  # the work grows with the number of pairs, and the memory is 50 bytes a value
_FEW_VALUES = 2**16
_N_FRAMES = 32
_LONGEST_FRAME = 1024
_SUB_GAUSSIAN = 0.575  # the mean of tanh|y| is 0.556 for a Gaussian, and 0.62 for a uniform
_SKEWED = 0.02  # in the mean of tanh(y), which is -0.1 for an exponential
_DEGREE = 5
_CHANCE = 2.2  # chi-square(5) exceeds this times its mean in 5% of draws


class DependentPair(NamedTuple):
    """Output ``second`` depends on what output ``first`` was ``lag`` samples earlier. Strength is 0 to 1."""

    first: int
    second: int
    lag: int
    strength: float


class Dependence(NamedTuple):
    """Matrices are ``(n, n)`` and symmetric.

    Attributes
    ----------
    strength : ndarray
        At lag zero, from 0 to 1.
    pairs : list of DependentPair
    instant : ndarray of bool
        The pairs that are dependent at lag zero.
    echo : ndarray
        The peak correlation of a pair's flattened waveforms at another lag, or 0 if it is not significant.
    """

    strength: np.ndarray
    pairs: list[DependentPair]
    instant: np.ndarray
    echo: np.ndarray

    @property
    def lagged(self) -> np.ndarray:
        return self.echo > 0

    @classmethod
    def none(cls, n: int) -> "Dependence":
        return cls(np.eye(n), [], np.zeros((n, n), bool), np.zeros((n, n)))


def tested_rows(Y: np.ndarray, n_bytes: int) -> np.ndarray:
    """The middle rows, as many as time and the memory for an input of ``n_bytes`` allow."""
    n_values = min(max(n_bytes // 64, _FEW_VALUES), _MOST_VALUES)
    return Y[middle(len(Y), min(max(n_values // Y.shape[1], 2048), _MOST_ROWS))]


def _real_columns(Y: np.ndarray) -> np.ndarray:
    """Complex outputs give their real parts, and then their imaginary ones, each of unit variance."""
    if Y.dtype.kind != "c":
        return Y
    parts = np.hstack([Y.real, Y.imag])
    flat = parts.std(axis=0) == 0  # the imaginary part of a real source
    parts[:, flat] = np.roll(parts, Y.shape[1], axis=1)[:, flat]
    return parts / parts.std(axis=0).clip(1e-20)


def _strongest_pairs(strengths: np.ndarray, lags: np.ndarray, n: int) -> list[DependentPair]:
    """Each dependent pair of the ``n`` outputs once, the strongest first, from a matrix for each test."""
    test, i, j = np.nonzero(strengths)
    strength, lag = strengths[test, i, j], lags[test, i, j]
    i, j = i % n, j % n  # from real and imaginary parts to outputs
    order = np.argsort(-strength, kind="stable")
    pair = np.minimum(i, j) * n + np.maximum(i, j)
    firsts = np.unique(pair[order], return_index=True)[1]
    best = order[np.sort(firsts)]
    return list(map(DependentPair, *(column[best].tolist() for column in (i, j, lag, strength))))


def dependence_among(outputs: np.ndarray, *, at_lags: bool) -> Dependence:
    """Test all pairs of standardized outputs in single precision."""
    Y, n = _real_columns(outputs), outputs.shape[1]
    if n == 1:
        return Dependence.none(1)

    def by_output(matrix: np.ndarray) -> np.ndarray:
        return matrix.reshape(-1, n, len(matrix) // n, n).max(axis=(0, 2))

    apart = np.tile(1 - np.eye(n), (Y.shape[1] // n,) * 2)
    # Where a source rests at one value, the slightest crosstalk would decide its ranks. Noise hides that.
    noise = own_generator().random(Y.shape, np.float32)
    same_time = pairwise_dependence(Y + noise, autocorrelated=True)
    strengths = [np.triu(same_time.strength * (same_time.pvalue < _LEVEL)) * apart]
    lags = [np.zeros(apart.shape, int)]
    if at_lags:
        for peaks in lagged_dependence(Y + 0.1 * noise, _LEVEL):  # more would drown the weak bands of sound
            strengths.append(peaks.strength * apart)
            lags.append(peaks.lag)

    pairs = _strongest_pairs(np.array(strengths), np.array(lags), n)
    instant = by_output(strengths[0]) > 0
    echo = by_output(strengths[1]) if at_lags else np.zeros((n, n))
    return Dependence(by_output(same_time.strength), pairs, instant | instant.T, np.maximum(echo, echo.T))


def common_volatility(Y: np.ndarray) -> np.ndarray:
    """By how many standard errors two outputs' magnitudes correlate; 0 if one is sub-Gaussian or skewed."""
    sizes, n_blocks = np.tanh(abs(Y)), min(len(Y), _N_FRAMES)
    mean = sizes.mean(axis=0)
    blocks = standardized(sizes)[: len(Y) // n_blocks * n_blocks].reshape(n_blocks, -1, Y.shape[1])
    terms = blocks.mT @ blocks / blocks.shape[1]
    error = np.sqrt(np.maximum(terms.var(axis=0, ddof=1) / n_blocks, 1 / len(Y)))
    skewed = abs(np.copysign(sizes, Y).mean(axis=0)) > _SKEWED + 1 / len(Y) ** 0.5
    super_gaussian = (mean < _SUB_GAUSSIAN) & ~skewed
    judged = super_gaussian & super_gaussian[:, None]
    return terms.mean(axis=0) / error * judged * (1 - np.eye(len(mean)))


def predictable_amplitude(Y: np.ndarray) -> np.ndarray:
    """Entry (i, j): the deviation of the mean of output i given output j, beyond what chance gives.

    It is 0 for sources that only share a volatility, which does no harm to a fit. Noise or a further source
    that reaches both outputs makes it about as large as the share of their power that is not their own.
    """
    (N, n), n_blocks = Y.shape, min(len(Y), _N_FRAMES)
    squashed = np.tanh(Y / (1.5 * robust_scale(Y)).astype(np.float32)).T[:, :, None]
    powers = np.cumprod(squashed.repeat(_DEGREE, axis=2), axis=2)
    features = np.linalg.qr(powers - powers.mean(axis=1, keepdims=True))[0].swapaxes(0, 1).reshape(N, -1)
    target = standardized(Y.clip(-3, 3)) / N**0.5
    terms = np.array([target[rows].T @ features[rows] for rows in equal_slices(N, n_blocks)])
    excess = terms.sum(axis=0) ** 2 - _CHANCE * n_blocks * terms.var(axis=0, ddof=1)
    return np.sqrt(excess.reshape(n, n, _DEGREE).sum(axis=2).clip(0), dtype=float)


def coherent_share(Y: np.ndarray) -> np.ndarray:
    """Entry (i, j): the share of output i's power that some filter of output j predicts.

    That is their squared coherence, averaged over the spectrum of i. It is taken as the product of the
    cross-spectra of the even and the odd frames, to which chance adds nothing on average.
    """
    length = min(len(Y) // _N_FRAMES, _LONGEST_FRAME)
    frames = Y[: len(Y) // (2 * length) * 2 * length].reshape(-1, length, Y.shape[1])
    taper = np.sin(np.pi * (np.arange(length, dtype=np.float32) + 0.5) / length)[:, None]
    spectra = (fft.fft if Y.dtype.kind == "c" else fft.rfft)(frames * taper, axis=1).swapaxes(0, 1)
    even, odd = (half.conj().mT @ half for half in (spectra[:, ::2], spectra[:, 1::2]))
    power = (even + odd).diagonal(0, 1, 2).real / 2 + np.float32(1e-20)
    predicted = ((even * odd.conj()).real / power[:, None]).sum(axis=0)
    return (predicted / power.sum(axis=0)[:, None]).clip(0, 1).astype(float)
