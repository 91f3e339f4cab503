"""The density difference of every pair of ranked columns, and its null distribution."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._blocks import add_up, runs, shares
from ..._core.threads import parallel_map
from .features import feature_products, pair_norms
from .null import spectral_shape
from .ranks import Ranked, look_up

_BLOCK_VALUES = 2**15
_ROWS_PER_PRODUCT = 2048


def _sums(first: Ranked, second: Ranked) -> tuple[np.ndarray, np.ndarray]:
    """Per pair, the sum of K(s, t) K'(s, t) over all pairs of samples, and over those with s = t alone."""
    n, N = first.cells.shape
    tables = [np.dstack([side.features, side.diagonal()]).astype(np.float32) for side in (first, second)]
    step = max(_BLOCK_VALUES // n, _ROWS_PER_PRODUCT)

    def products(share: slice, rows: slice) -> np.ndarray:
        F = look_up(tables[0], first.cells[:, share][:, rows])
        return feature_products(
            F, F if second is first else look_up(tables[1], second.cells[:, share][:, rows])
        )

    def of_share(share: slice) -> np.ndarray:
        return add_up(products(share, rows) for rows in runs(share.stop - share.start, step))

    # A share's result is large where there are many columns, so only a few exist at a time.
    cuts, at_once = shares(N, n), max(2, 2**20 // n**2)
    total = add_up(add_up(parallel_map(of_share, cuts[batch])) for batch in runs(len(cuts), at_once))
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
        size = _unbiased(N**2 * squares, N * np.vecdot(ranked.mass, diagonal**2), trace**2, N)
        # A column that is constant but for one sample has no pair of samples that tells anything.
        size[size <= 1e-9 * N**2 * squares] = np.inf
        sampling_skew = ranked.mean_cube() / (size / (N * (N - 3))) ** 1.5
        return cls(trace, size, *spectral_shape(np.linalg.eigvalsh(C), axis=1), sampling_skew)


def _unbiased(whole: np.ndarray, diagonal: np.ndarray, traces: np.ndarray, N: int) -> np.ndarray:
    """The sum without the pairing of a sample with itself (Song et al. 2012). Its null mean is exactly 0."""
    return whole - N / (N - 2) * diagonal + traces / ((N - 1) * (N - 2))


class Pairs:
    """Every column of ``first`` against every column of ``second``. All results are ``(n, n)``."""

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
        return _unbiased(norms, diagonal, self._traces, self.n_samples) / self._largest

    def deviates(self, reordered: tuple[Ranked, Ranked] | None = None) -> np.ndarray:
        """The statistic of these columns, or of ``reordered`` ones. Its null variance is exactly 1."""
        share = self._share if reordered is None else self._share_of_largest(*_sums(*reordered))
        return share * np.sqrt(self.n_samples * (self.n_samples - 3) / 2)

    def strength(self) -> np.ndarray:
        """The norm of the density difference, relative to those of each column with itself."""
        return np.sqrt(np.clip(self._share, 0, 1))
