"""The dependence between two sets of columns, whatever there is within each.

No one kernel sees everything, so several are tried, each as an inner product of a few features:

- *trends*, for weak monotone relations that are spread over many columns;
- *shapes*, the sum of the columns' own kernels, for any relation between single columns;
- *waves*, random Fourier features of a Gaussian kernel on whole rows (Rahimi and Recht 2007), for
  interactions;
- each *pair* of columns alone, where a row's distance from the centre counts as one more column.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from .._backend import add_up, slices
from ._pairs import Pairs, spectral_shape, unbiased_sum, upper_tail
from ._ranks import N_FEATURES, N_RANGES, Ranked, look_up, rank_cells

_WAVES = 48
_BLOCK_VALUES = 2**19
_CUBED_ROWS = 300  # what rare coincidences add to the skewness matters only in small samples
_SCORES = np.append(ndtri((np.arange(N_RANGES) + 0.5) / N_RANGES), 0).astype(np.float32)


class ColumnSet:
    """The features of one set, for each of the three kernels, and their moments."""

    def __init__(self, cells: np.ndarray) -> None:
        (n, N), rng = cells.shape, np.random.default_rng(0)
        self.ranked = Ranked.from_cells(cells)
        self._blocks = slices(N, _BLOCK_VALUES // (N_FEATURES * n + 2 * _WAVES))
        self._scores = (_SCORES - (self.ranked.mass @ _SCORES)[:, None]).astype(np.float32)
        self._frequencies = (rng.standard_normal((n, _WAVES)) / np.sqrt(n)).astype(np.float32)
        wave_sums = (self._waves(self._trends(rows)).sum(axis=0, dtype=float) for rows in self._blocks)
        self._mean_waves = add_up(wave_sums) / N
        squares = np.concatenate([np.square(self._trends(rows)).sum(axis=1) for rows in self._blocks])
        self.with_distance = np.vstack([cells, rank_cells(squares[:, None])]) if n > 1 else cells

    def _trends(self, rows: slice | np.ndarray) -> np.ndarray:
        return look_up(self._scores[:, :, None], self.ranked.cells[:, rows])[:, 0].T

    def _waves(self, trends: np.ndarray) -> np.ndarray:
        phases = trends @ self._frequencies
        return np.hstack([np.cos(phases), np.sin(phases)])

    def features(self, rows: slice | np.ndarray) -> list[np.ndarray]:
        """Centred, ``(n_rows, n_features)`` for each kernel."""
        trends, shapes = self._trends(rows), look_up(self.ranked.features, self.ranked.cells[:, rows])
        return [
            trends.astype(float),
            shapes.reshape(-1, len(trends)).T,
            self._waves(trends) - self._mean_waves,
        ]

    def margins(self) -> Iterator[tuple[np.ndarray, ...]]:
        """For each kernel: its trace, its statistic with itself, two skewnesses and the dominance."""
        N = self.ranked.cells.shape[1]
        sums = add_up(
            tuple(part for F in self.features(rows) for part in _sums(F, F)) for rows in self._blocks
        )
        first_rows = self.features(slice(_CUBED_ROWS))
        for products, diagonal, F in zip(sums[::2], sums[1::2], first_rows, strict=True):
            squares, trace = np.vdot(products, products), products.trace()
            size = unbiased_sum(squares, diagonal, trace**2, N)
            size = np.where(size > 1e-9 * squares, size, np.inf)  # no pair of samples tells anything
            K = np.triu(F @ F.T, 1)
            cube = np.sum(K * K * K) * 2 / (len(K) * (len(K) - 1)) / (size / (N * (N - 3))) ** 1.5
            yield trace, size, cube, *spectral_shape(np.linalg.eigvalsh(products / N), axis=0)


def _sums(F: np.ndarray, G: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return F.T @ G, np.vecdot(F, F) @ np.vecdot(G, G)


class TwoSets:
    """The statistics between two sets, given their cells. Over all orders of rows, each is standardized."""

    def __init__(self, first: np.ndarray, second: np.ndarray) -> None:
        self._sets, self._n_samples = (ColumnSet(first), ColumnSet(second)), first.shape[1]
        a, b = (np.array(list(side.margins())).T for side in self._sets)
        self._traces, squared_largest, cubes, skews, dominance = a * b
        self._largest = np.sqrt(squared_largest)
        self._step = _BLOCK_VALUES // (N_FEATURES * (len(first) + len(second)) + 4 * _WAVES)
        self._columns = [Ranked.from_cells(side.with_distance) for side in self._sets]
        self._pairs = Pairs(*self._columns)
        skewness = np.sqrt(8) * skews + np.sqrt(2) / self._n_samples * cubes
        self._skewness = np.append(skewness, self._pairs.skewness)
        self._dominance = np.append(dominance, self._pairs.dominance)

    def deviates(self, order: np.ndarray | None = None) -> np.ndarray:
        """Those of the three kernels and then of the pairs, with the second set's rows in this ``order``."""
        N, (first, second) = self._n_samples, self._sets

        def of_block(rows: slice) -> tuple[np.ndarray, ...]:
            partners = rows if order is None else order[rows]
            sides = zip(first.features(rows), second.features(partners), strict=True)
            return tuple(part for F, G in sides for part in _sums(F, G))

        sums = add_up(map(of_block, slices(N, self._step)))
        norms = np.array([np.vdot(products, products) for products in sums[::2]])
        kernels = unbiased_sum(norms, np.array(sums[1::2]), self._traces, N) / self._largest
        left, right = self._columns
        moved = None if order is None else (left, Ranked(right.cells[:, order], right.mass, right.features))
        return np.append(kernels * np.sqrt(N * (N - 3) / 2), self._pairs.deviates(moved))

    def pvalue(self, deviates: np.ndarray) -> float:
        """Simes' (1986) combination of the kernels' p-values with the pairs' least, times their number."""
        pvalues = upper_tail(deviates, self._skewness, self._dominance)
        four = np.append(pvalues[:3], pvalues[3:].min() * len(pvalues[3:]))
        return min(float((np.sort(four) * 4 / np.arange(1, 5)).min()), 1.0)
