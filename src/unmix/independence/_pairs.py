"""The density difference of every pair of ranked columns, and its null distribution.

For independent stationary series, the sum of the products of two features has a variance that is the
inner product of their power spectra (Bartlett's formula). The statistic is the sum of the squares of
such sums. Every frequency is used, so there is no lag or block length to choose.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import ArrayLike
from scipy import fft
from scipy.special import gammaincc

from .._backend import add_up, slices, worker_chunks
from .._utils.linalg import feature_products, pair_norms
from .._utils.threads import parallel_map
from ._ranks import N_FEATURES, Ranked, look_up

_NODES, _WEIGHTS = hermegauss(9)


def upper_tail(deviate: ArrayLike, skewness: ArrayLike, dominance: ArrayLike) -> np.ndarray:
    """The chance that a variable of mean 0, variance 1 and this ``skewness`` exceeds ``deviate``.

    The law is a gamma variable, for the few largest squares, plus a normal one for the many small.
    ``dominance`` is the former's part of the variance. For weights w, four moments agree when it is
    sum(w^3)^2 / (sum(w^2) sum(w^4)). A gamma law alone would miss either the 5% point or the far tail.
    """
    part = np.minimum(dominance, 1)[..., None]
    rest = (np.asarray(deviate)[..., None] - np.sqrt(1 - part) * _NODES) / np.sqrt(part)
    # An extreme skewness gathers the mass at one point, and would make any value above that look rare.
    capped = np.clip(np.asarray(skewness)[..., None] / part**1.5, 1e-3, np.maximum(np.sqrt(8), rest))
    shape = 4 / capped**2
    tails = gammaincc(shape, np.maximum(shape + np.sqrt(shape) * rest, 0))
    return np.minimum(tails @ _WEIGHTS / _WEIGHTS.sum(), 1)


def spectral_shape(weights: np.ndarray, axis: int | tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The skewness, over that of one square, and the dominance of a sum of squares with these weights."""
    second, third, fourth = (((abs(weights) + 1e-30) ** power).sum(axis=axis) for power in (2, 3, 4))
    return third / second**1.5, third**2 / (second * fourth)


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Holm's (1979) adjustment of a vector of p-values for their number."""
    order, adjusted = np.argsort(pvalues), np.empty_like(pvalues)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1)


_BLOCK_VALUES = 2**15
_ROWS_PER_PRODUCT = 2048


def _sums(first: Ranked, second: Ranked) -> tuple[np.ndarray, np.ndarray]:
    """Per pair, the sum of K(s, t) K'(s, t) over all pairs of samples, and over those with s = t alone."""
    n, N = first.cells.shape
    tables = [np.dstack([side.features, side.diagonal()]).astype(np.float32) for side in (first, second)]
    step = max(_BLOCK_VALUES // n, _ROWS_PER_PRODUCT)

    def products(part: slice, rows: slice) -> np.ndarray:
        F = look_up(tables[0], first.cells[:, part][:, rows])
        G = F if second is first else look_up(tables[1], second.cells[:, part][:, rows])
        return feature_products(F, G)

    def of_worker(part: slice) -> np.ndarray:
        return add_up(products(part, rows) for rows in slices(part.stop - part.start, step))

    # A worker's result is large where there are many columns, so only a few exist at a time.
    cuts, at_once = worker_chunks(N, n), max(2, 2**20 // n**2)
    total = add_up(add_up(parallel_map(of_worker, cuts[batch])) for batch in slices(len(cuts), at_once))
    return pair_norms(total[:, :-1, :, :-1]).astype(float), total[:, -1, :, -1].astype(float)


@dataclass(frozen=True)
class _Margins:
    """What the null distribution needs to know of each column alone."""

    trace: np.ndarray  # the sum of K(s, s)
    size: np.ndarray  # the unbiased statistic of the column with itself
    spectral_skew: np.ndarray
    dominance: np.ndarray
    sampling_skew: np.ndarray  # what rare coincidences add in a finite sample

    @classmethod
    def of(cls, ranked: Ranked) -> Self:
        N, C, diagonal = ranked.cells.shape[1], ranked.covariance(), ranked.diagonal()
        squares = np.square(C).sum(axis=(1, 2))
        trace = N * np.vecdot(ranked.mass, diagonal)
        size = unbiased_sum(N**2 * squares, N * np.vecdot(ranked.mass, diagonal**2), trace**2, N)
        # A column that is constant but for one sample has no pair of samples that tells anything.
        size[size <= 1e-9 * N**2 * squares] = np.inf
        sampling_skew = ranked.mean_cube() / (size / (N * (N - 3))) ** 1.5
        return cls(trace, size, *spectral_shape(np.linalg.eigvalsh(C), axis=1), sampling_skew)


def unbiased_sum(whole: np.ndarray, diagonal: np.ndarray, traces: np.ndarray, N: int) -> np.ndarray:
    """The sum without the pairing of a sample with itself (Song et al. 2012). Its null mean is exactly 0."""
    return whole - N / (N - 2) * diagonal + traces / ((N - 1) * (N - 2))


class Pairs:
    """Every column of ``first`` (the rows of a result) against every column of ``second``."""

    def __init__(self, first: Ranked, second: Ranked) -> None:
        self.n_samples = N = first.cells.shape[1]
        a = _Margins.of(first)
        b = a if second is first else _Margins.of(second)
        self._traces = np.outer(a.trace, b.trace)
        self._largest = np.sqrt(np.outer(a.size, b.size))
        self.dominance = np.outer(a.dominance, b.dominance)
        self.skewness = np.sqrt(8) * np.outer(a.spectral_skew, b.spectral_skew)
        self.skewness += np.sqrt(2) / N * np.outer(a.sampling_skew, b.sampling_skew)
        self.norms, diagonal = _sums(first, second)
        self._share = self._share_of_largest(self.norms, diagonal)

    def _share_of_largest(self, norms: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        return unbiased_sum(norms, diagonal, self._traces, self.n_samples) / self._largest

    def deviates(self, reordered: tuple[Ranked, Ranked] | None = None) -> np.ndarray:
        """The statistic of these columns, or of ``reordered`` ones. Its null variance is exactly 1."""
        part = self._share if reordered is None else self._share_of_largest(*_sums(*reordered))
        return part * np.sqrt(self.n_samples * (self.n_samples - 3) / 2)

    def strength(self) -> np.ndarray:
        """The norm of the density difference, relative to those of each column with itself."""
        return np.sqrt(np.clip(self._share, 0, 1))


def _power_spectra(ranked: Ranked, length: int) -> np.ndarray:
    """``(n, k, n_frequencies)``, of features combined to be incoherent where the power is."""
    n, N = ranked.cells.shape
    tables = np.ascontiguousarray(ranked.features.mT / np.sqrt(N), np.float32)
    power = np.empty((n, N_FEATURES, length // 2 + 1), np.float32)

    def fill(column: int) -> None:
        cells = ranked.cells[column].astype(np.intp)
        parts = fft.rfft(tables[column].take(cells, axis=1, mode="wrap"), length).view(np.float32)
        total = np.einsum("kf,kf->f", parts, parts)
        weighted = parts * np.repeat(total[::2] + total[1::2], 2)
        squares = np.square(np.linalg.eigh(weighted @ parts.T)[1].T @ parts, out=weighted)
        np.add(squares[:, ::2], squares[:, 1::2], out=power[column])

    parallel_map(fill, range(n))
    return power


def serial_null(ranked: Ranked) -> tuple[np.ndarray, ...]:
    """Per pair, the mean, standard deviation, skewness and dominance of the squared norm over N."""
    N = ranked.cells.shape[1]
    length = fft.next_fast_len(N, real=True)
    power = _power_spectra(ranked, length)
    variances = 2 / length * feature_products(power, power).astype(float) + 1e-12
    skew, dominance = spectral_shape(variances, axis=(1, 3))
    return variances.sum(axis=(1, 3)), np.sqrt(2 * pair_norms(variances)), np.sqrt(8) * skew, dominance
