"""The overlap of two samples' kernels by their distance: one exponential, however many columns.

A measure's derivatives add up to a power of the Laplacian, which multiplies it by a Laguerre polynomial.
"""

from math import comb, prod

import numpy as np
from scipy.spatial.distance import cdist

from ..._blocks import add_up, runs
from ..._core.threads import parallel_map
from .setting import ORDERS, Setting

TILE = 256
_FARTHEST = 1e4  # widths from the mean; beyond, a matrix product loses digits of the squared distances

Rows = slice | np.ndarray


def is_radial(setting: Setting) -> bool:
    """Whether the measure's overlaps depend on the distance alone."""
    return setting.measure == "fd" or (setting.measure != "mixed" and np.ptp(setting.widths) == 0)


def radial_work(n_samples: int, n_references: int) -> float:
    """The cost of visiting every pair, in the time that one kernel value of an exact sum takes."""
    return n_samples * n_references / 2


class Radial:
    """The overlaps of a setting's samples with ``references``, by default with each other."""

    def __init__(self, setting: Setting, references: np.ndarray | None = None) -> None:
        self.n_samples, self._n = setting.Z.shape
        self._widths, self._order, origin = setting.widths, ORDERS[setting.measure], setting.Z.mean(axis=0)
        self._U = U = np.ascontiguousarray((setting.Z - origin) / (2 * setting.widths))
        self._V = V = U if references is None else (references - origin) / (2 * setting.widths)
        self._left = np.column_stack([2 * U, -np.vecdot(U, U), np.ones(len(U))])
        self._right = np.column_stack([V, np.ones(len(V)), -np.vecdot(V, V)])
        self._unit = 1 / self._widths[0] ** (2 * self._order) / np.prod(2 * np.sqrt(np.pi) * self._widths)
        self.compact = 2 * abs(U).max() < _FARTHEST
        self.peak = self._unit * self._laguerre(0)[-1]

    def _laguerre(self, shift: int) -> list[float]:
        """The coefficients of order! L(-v), of parameter n/2 - 1 + shift, from the highest, which is 1."""
        r, start = self._order, self._n / 2 + shift
        return [comb(r, k) * prod(start + j for j in range(k, r)) for k in range(r, -1, -1)]

    def _tile(self, rows: Rows, columns: Rows, shift: int = 0) -> np.ndarray:
        """Overlaps over ``_unit``, in v = -distance^2. With a ``shift`` of 1, their derivatives in v."""
        if self.compact:
            v = self._left[rows] @ self._right[columns].T
        else:
            v = -cdist(self._U[rows], self._V[columns], "sqeuclidean")
        np.maximum(v, -600, out=v)  # keeps slow subnormal numbers out
        if not self._order:
            return np.exp(v, out=v)
        _, second, *rest = self._laguerre(shift)
        values = v + second
        for coefficient in rest:
            values *= v
            values += coefficient
        return np.multiply(values, np.exp(v, out=v), out=values)

    def overlaps(self) -> np.ndarray:
        """All of them, ``(n_samples, n_references)``."""
        values = self._tile(slice(None), slice(None))
        return np.multiply(values, self._unit, out=values)

    def total(self, rows: Rows, columns: Rows) -> float:
        """The sum of the overlaps of these samples with these references."""
        return self._unit * float(self._tile(rows, columns).sum())

    def mean(self) -> float:
        """The mean overlap of the samples with each other. Half of the pairs are enough."""
        tiles = runs(self.n_samples, TILE)

        def from_the_diagonal(k: int) -> float:
            return sum(self.total(tiles[k], other) * (1 + (other != tiles[k])) for other in tiles[k:])

        return sum(parallel_map(from_the_diagonal, range(len(tiles)))) / self.n_samples**2

    def _row_means(self, factors: np.ndarray, shift: int) -> np.ndarray:
        tiles = runs(len(factors), TILE)

        def of_rows(rows: slice) -> np.ndarray:
            return add_up(self._tile(rows, columns, shift) @ factors[columns] for columns in tiles)

        blocks = runs(self.n_samples, TILE**2 // min(len(factors), TILE))
        return np.concatenate(parallel_map(of_rows, blocks)) * (self._unit / len(factors))

    def potentials(self) -> np.ndarray:
        """Each sample's mean overlap with the references."""
        return self._row_means(np.ones(len(self._V)), 0)

    def forces(self) -> np.ndarray:
        """The gradient of each sample's potential, with the references held still."""
        means = self._row_means(self._right[:, :-1], 1)
        return (means[:, :-1] - self._U * means[:, -1:]) / self._widths
