"""The part of the joint density difference that no pair of columns shows.

The joint difference is a sum of uncorrelated terms, one for each set of two or more columns. This
module sums the squared norms of those with three or more, order by order, with as many features a
column as keep the tensor of all their products small.
"""

import numpy as np

from ._pairs import upper_tail
from ._ranks import Ranked, look_up
from ._tensor import outer_sum, row_blocks

ALL_ORDERS_UP_TO = 12
"""With more columns than this, only sets of three are examined."""

_TENSOR_VALUES = 2**ALL_ORDERS_UP_TO
_MOST_FEATURES = 3
_DOMINANCE = 0.7  # not derived: it fits simulations of 3 to 12 columns


def _symmetric_sums(values: np.ndarray, top: int) -> np.ndarray:
    """For each order up to ``top``, the sum over all sets of that many rows of their product."""
    sums = np.zeros((top + 1, *values.shape[1:]))
    sums[0] = 1
    for row in values:
        sums[1:] += sums[:-1] * row
    return sums


def _norms_of_all_orders(ranked: Ranked) -> np.ndarray:
    tables = np.dstack([np.ones_like(ranked.mass), ranked.features])
    tensor = outer_sum(
        lambda rows: list(look_up(tables, ranked.cells[:, rows]).copy()), ranked.cells.shape[1]
    )
    orders = (np.indices(tensor.shape) > 0).sum(axis=0)
    return np.bincount(orders.ravel(), np.square(tensor).ravel())


def _norms_of_triples(ranked: Ranked) -> np.ndarray:
    n, N = ranked.cells.shape
    sums = np.zeros((n, n, n))
    for rows in row_blocks(N, n):
        F = look_up(ranked.features.astype(np.float32), ranked.cells[:, rows])[:, 0].copy()
        for middle in range(1, n - 1):
            sums[middle, :middle, middle + 1 :] += (F[:middle] * F[middle]) @ F[middle + 1 :].T
    return np.array([0, 0, 0, np.vdot(sums, sums)])


class Interactions:
    """The statistic of all sets of three or more columns, and its skewness under independence."""

    def __init__(self, ranked: Ranked) -> None:
        n, N = ranked.cells.shape
        self._top = top = n if n <= ALL_ORDERS_UP_TO else 3
        count = max(k for k in range(1, _MOST_FEATURES + 1) if k == 1 or (k + 1) ** n <= _TENSOR_VALUES)
        self._ranked = ranked = ranked.leading(count)
        self._norms = _norms_of_all_orders if top == n else _norms_of_triples

        eigenvalues, n_pairs = np.diagonal(ranked.covariance(), axis1=1, axis2=2), N * (N - 1)
        self_pairs = np.vecdot(ranked.mass, ranked.diagonal() ** 2)
        squares = (N * (eigenvalues**2).sum(axis=1) - self_pairs) / (N - 1)
        variance = 2 * n_pairs * _symmetric_sums(squares, top)
        self._mean = n_pairs * _symmetric_sums(-eigenvalues.sum(axis=1) / (N - 1), top)
        share = np.array([0, 0, 0, *(1 / np.sqrt(np.arange(1, top - 1)))])  # low orders count for more
        self._weights = share / np.linalg.norm(share) / np.sqrt(np.where(variance > 0, variance, np.inf))

        triangles = 8 * n_pairs * (N - 2) * _symmetric_sums((eigenvalues**3).sum(axis=1), top)
        self._skewness = float(self._weights**3 @ triangles + 4 * n_pairs * self._mean_cube(squares))

    def _mean_cube(self, squares: np.ndarray) -> float:
        """The mean cube of the whole kernel: of three sets, a column must be in none, two or all."""
        by_orders = np.zeros((self._top + 1,) * 3)
        by_orders[0, 0, 0] = 1
        for square, cube in zip(squares, self._ranked.mean_cube(), strict=True):
            before = by_orders.copy()
            by_orders[1:, 1:, :] += square * before[:-1, :-1, :]
            by_orders[1:, :, 1:] += square * before[:-1, :, :-1]
            by_orders[:, 1:, 1:] += square * before[:, :-1, :-1]
            by_orders[1:, 1:, 1:] += cube * before[:-1, :-1, :-1]
        return float(by_orders @ self._weights @ self._weights @ self._weights)

    def deviate(self, cells: np.ndarray) -> float:
        """The statistic in null standard deviations, for the columns' cells in any order."""
        ranked = Ranked(cells, self._ranked.mass, self._ranked.features)
        diagonal = ranked.diagonal()[:, :, None]
        self_pairs = sum(
            _symmetric_sums(look_up(diagonal, cells[:, rows])[:, 0], self._top).sum(axis=1)
            for rows in row_blocks(cells.shape[1], 8 * len(cells))
        )
        return float(self._weights @ (self._norms(ranked) - self_pairs - self._mean))

    def pvalue(self, deviate: float) -> float:
        """The chance of so large a statistic under independence."""
        return float(upper_tail(deviate, self._skewness, _DOMINANCE))
