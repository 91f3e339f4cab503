"""Averages over the samples of products of smooth functions, one of each column.

Kernel estimates on a grid and all least-squares fits are made of these. A *paired* basis multiplies
the first functions of all columns, then the second, and so on. A *grid* basis has every combination.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._backend import add_up
from .._density.gaussian import require_affordable
from ._binned import FINE, Lattice
from ._setting import Setting
from ._tensor import along_axes, contract_samples, outer, outer_sum, row_blocks

Factor = Callable[[int, np.ndarray], np.ndarray]
"""Maps a column's number and some of its values to its functions there, ``(n_functions, n_values)``."""

_ALWAYS_DIRECT = 5e6  # kernel values, which take too little time to be worth any approximation


def per_axis(parts: Sequence[np.ndarray], basis: str) -> list[np.ndarray]:
    """From a vector or Gram matrix for each coordinate, one for each axis of the coefficients."""
    return list(parts) if basis == "grid" else [np.prod(parts, axis=0)]


def direct_work(n_samples: int, lengths: Sequence[int], basis: str) -> float:
    """The cost of a pass over the samples with so many functions of each column, in kernel values."""
    return n_samples * (sum(lengths) + (basis == "grid") * float(np.prod(lengths, dtype=float)) / 100)


class Averages:
    """The samples of a setting or, where that is quicker than so much ``work``, their masses on a lattice.

    The functions must be as smooth as the setting's kernels.
    """

    def __init__(self, setting: Setting, work: float, nodes_per_width: float = FINE) -> None:
        Z, work = setting.Z, work * len(setting.derivatives)
        lattice = Lattice.of(setting, nodes_per_width) if work > _ALWAYS_DIRECT else None
        self._lattice = lattice if lattice is not None and lattice.beats(work) else None
        if self._lattice is None:
            require_affordable(work, "Use fewer samples, or a wider bandwidth.")
            self._points, self._masses = list(Z.T), [np.full(len(Z), 1 / len(Z))] * Z.shape[1]
        else:
            self._points, (self._joint, self._masses) = self._lattice.positions, self._lattice.masses()

    def _factors(self, factor: Factor, rows: slice = slice(None)) -> list[np.ndarray]:
        return [factor(k, points[rows]) for k, points in enumerate(self._points)]

    def _sample_blocks(self, factor: Factor, width: int = 0) -> Iterator[list[np.ndarray]]:
        width += sum(map(len, self._factors(factor, slice(1))))
        return (self._factors(factor, rows) for rows in row_blocks(len(self._points[0]), width))

    def _column_blocks(self, factor: Factor, k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        x, mass = self._points[k], self._masses[k]
        return ((factor(k, x[rows]), mass[rows]) for rows in row_blocks(len(x), len(factor(k, x[:1]))))

    def product(self, factor: Factor, basis: str) -> np.ndarray:
        """Each basis function's mean under the product of the marginals."""
        columns = (self._column_blocks(factor, k) for k in range(len(self._points)))
        return outer(per_axis([add_up(F @ mass for F, mass in blocks) for blocks in columns], basis))

    def gram(self, functions: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The mean product of every two ``functions`` of the first column."""
        return add_up((F * mass) @ F.T for F, mass in self._column_blocks(lambda _, x: functions(x), 0))

    def joint(self, factor: Factor, basis: str) -> np.ndarray:
        """Each basis function's mean over the samples."""
        if self._lattice is None:
            N = len(self._points[0])
            if basis == "grid":
                return outer_sum(lambda rows: self._factors(factor, rows), N) / N
            return add_up(np.prod(F, axis=0).sum(axis=1) for F in self._sample_blocks(factor)) / N
        factors = self._factors(factor)
        if basis == "grid":
            return along_axes(factors, self._joint)
        blocks = row_blocks(len(factors[0]), self._joint[..., 0].size)
        return np.concatenate([contract_samples(self._joint, [F[b].T for F in factors]) for b in blocks])

    def at_samples(self, factor: Factor, coefficients: np.ndarray) -> np.ndarray:
        """At each sample, the sum of the functions of a grid basis with these ``coefficients``."""
        if self._lattice is not None:
            return self._lattice.read(along_axes([F.T for F in self._factors(factor)], coefficients))
        blocks = self._sample_blocks(factor, coefficients[..., 0].size)
        return np.concatenate([contract_samples(coefficients, F) for F in blocks])
