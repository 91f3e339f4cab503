"""Columns as ranks, and the kernel of several bandwidths that the tests apply to them.

A value is known by its *cell*: which of 63 equally likely ranges its mid-rank falls in. A kernel is
then a small table of features per cell, and its moments are sums over cells instead of samples.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import ndtri

from .._utils.jit import kernel
from .._utils.threads import parallel_map

N_RANGES = 63  # odd, so that no edge lies on the median and a change of sign mirrors the cells
OUTLIER_CELL = N_RANGES  # one more cell, without features, for a lone value far from all others
N_CELLS = N_RANGES + 1
N_FEATURES = 7
BANDWIDTHS = (0.3, 0.6, 1.2)  # in standardized scores
_BASIS_BANDWIDTH = 2.5
_SCORE_COVERAGE = 0.85  # scores follow the middle of a normal law, as its tails would favour a few samples
_OUTLIER_GAP = 5  # times the range of the other values
_THREADED_ROWS = 20_000


@kernel
def _find_cells(values: np.ndarray, starts: np.ndarray, cells: np.ndarray) -> None:
    """Bisect the 64 ascending ``starts`` of the cells, without branches."""
    for t in range(len(values)):
        cell = np.uint64(0)
        for bit in range(5, -1, -1):
            cell += np.uint64(values[t] >= starts[cell + np.uint64(1 << bit)]) << np.uint64(bit)
        cells[t] = cell


def _cells_of(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "iu" and column.itemsize == 8:  # floats would merge large neighbours
        column = (column - column.min()).astype(np.uint64)
    values = np.array(column, float)
    ordered, N, edges = np.sort(values), len(values), np.arange(1, N_RANGES)
    at_edge = ordered[edges * N // N_RANGES]
    # Equal values stay together, on the side of their mid-rank, or else on the side of the median.
    twice_mid_rank = ordered.searchsorted(at_edge) + ordered.searchsorted(at_edge, "right")
    excess = twice_mid_rank * N_RANGES - 2 * edges * N
    above = excess + (2 * edges < N_RANGES) > 0
    starts = np.concatenate([[-np.inf], np.where(above, at_edge, np.nextafter(at_edge, np.inf)), [np.inf]])
    cells = np.empty(N, np.uint8)
    _find_cells(values, starts, cells)
    lowest, low, high, highest = ordered[[0, 1, -2, -1]].tolist()
    for extreme, gap in ((lowest, low - lowest), (highest, highest - high)):
        # Even as a mere top rank, a lone outlier would cost a small sample power.
        if gap > _OUTLIER_GAP * (high - low) > 0:
            cells[values == extreme] = OUTLIER_CELL
    return cells


def rank_cells(X: np.ndarray) -> np.ndarray:
    """The cell of every value of ``X``, as ``(n_columns, n_samples)``."""
    columns = list(X.T)
    return np.array(
        parallel_map(_cells_of, columns) if len(X) > _THREADED_ROWS else list(map(_cells_of, columns))
    )


@cache
def cell_features() -> np.ndarray:
    """The features of each range, ``(N_RANGES, N_FEATURES)``, whose inner products are the tests' kernel.

    The directions are the leading ones of a wide Gaussian kernel on normal scores: nearly a line, a
    parabola, and so on. Each has the weight that the kernels of all ``BANDWIDTHS`` together give it.
    """
    scores = ndtri(0.5 + _SCORE_COVERAGE * ((np.arange(N_RANGES) + 0.5) / N_RANGES - 0.5))
    scores, centres = scores / scores.std(), np.linspace(-12, 12, 241)

    def centred_kernel(bandwidth: float) -> np.ndarray:
        F = np.exp(-np.square(scores / bandwidth - centres[:, None] / bandwidth))
        F -= F.mean(axis=1, keepdims=True)
        return F.T @ F / np.linalg.norm(F.T @ F)

    basis = np.linalg.eigh(centred_kernel(_BASIS_BANDWIDTH))[1][:, : -N_FEATURES - 1 : -1]
    weights = sum(np.diag(basis.T @ centred_kernel(bandwidth) @ basis) for bandwidth in BANDWIDTHS)
    return basis * np.sqrt(N_RANGES * weights / np.linalg.norm(weights))


@dataclass(frozen=True)
class Ranked:
    """Columns by their ``cells`` (n, N), each cell's share ``mass`` (n, N_CELLS) and centred ``features``.

    The kernel of a column is K(s, t) = f(s) . f(t), with f the features (n, N_CELLS, k) of a value's cell.
    """

    cells: np.ndarray
    mass: np.ndarray
    features: np.ndarray

    @classmethod
    def from_cells(cls, cells: np.ndarray) -> Self:
        """The columns whose cells are ``(n_columns, n_samples)``."""
        mass = np.array([np.bincount(row, minlength=N_CELLS) for row in cells]) / cells.shape[1]
        ordinary, features = mass[:, :OUTLIER_CELL], np.zeros((*mass.shape, N_FEATURES))
        means = ordinary @ cell_features() / ordinary.sum(axis=1, keepdims=True)
        features[:, :OUTLIER_CELL] = cell_features() - means[:, None]
        return cls(cells, mass, features)

    def covariance(self) -> np.ndarray:
        """The covariance of each column's features, ``(n, k, k)``. It has the kernel's eigenvalues."""
        return (self.features.mT * self.mass[:, None]) @ self.features

    def diagonal(self) -> np.ndarray:
        """K(s, s) for each cell, ``(n, N_CELLS)``."""
        return np.vecdot(self.features, self.features)

    def mean_cube(self) -> np.ndarray:
        """The mean of K(s, t)^3 over all pairs of different samples, per column."""
        N, K = self.cells.shape[1], self.features @ self.features.mT
        by_cell = N * np.vecdot(K * K * K, self.mass[:, None]) - self.diagonal() ** 3
        return np.vecdot(by_cell, self.mass) / (N - 1)

    def leading(self, count: int) -> Self:
        """The same columns, with only each one's ``count`` strongest combinations of features."""
        directions = np.linalg.eigh(self.covariance())[1][:, :, -count:]
        return type(self)(self.cells, self.mass, self.features @ directions)


def look_up(tables: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The entries ``(n, N_CELLS, k)`` at ``cells`` (n, N), as ``(n, k, N)`` with each sample contiguous."""
    places = np.add(cells.T, N_CELLS * np.arange(len(cells)), order="C")
    return tables.reshape(-1, tables.shape[2]).take(places, axis=0, mode="clip").transpose(1, 2, 0)
