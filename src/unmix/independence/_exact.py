"""Squared norms of a kernel estimate's density difference, as sums over all pairs of samples."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from .._backend import add_up
from .._density.gaussian import Derivative, overlap, overlap_slope
from .._utils.threads import parallel_map
from ._setting import Setting
from ._tensor import row_blocks


class QuadraticTerms(NamedTuple):
    """The integrals of p^2, m^2 and p m, for the joint density p and the product m of its marginals."""

    joint: float
    marginal: float
    cross: float


def exact_work(setting: Setting) -> int:
    """The number of kernel values in the measure's exact sum."""
    N, n = setting.Z.shape
    return N * N * n * len(setting.derivatives)


@dataclass(frozen=True)
class Exact:
    """Sums over all pairs, column by column. It has the ``terms`` and ``gradient`` of a ``Lattice``."""

    setting: Setting

    def _kernels(self, rows: slice, derivatives: Iterable[Derivative]) -> dict[tuple[int, int], np.ndarray]:
        """The rows of the kernel matrix K, for each (column, order) that some derivative needs."""
        Z, needed = self.setting.Z, {factor for derivative in derivatives for factor in enumerate(derivative)}
        return {
            (k, order): overlap(Z[rows, k], Z[:, k], self.setting.widths[k], order) for k, order in needed
        }

    @property
    def _blocks(self) -> list[slice]:
        return row_blocks(len(self.setting.Z), 8 * self.setting.Z.size)

    def terms(self) -> QuadraticTerms:
        """The three integrals, each summed over the measure's derivatives."""
        N, derivatives = len(self.setting.Z), self.setting.derivatives

        def sums(rows: slice) -> np.ndarray:
            """Per derivative: the joint sum, the cross sum, and each column's own."""
            K = self._kernels(rows, derivatives)
            means = {factor: values.mean(axis=1) for factor, values in K.items()}
            table = []
            for derivative in derivatives:
                *others, last = (K[factor] for factor in enumerate(derivative))
                u = np.array([means[factor] for factor in enumerate(derivative)])
                joint = np.vdot(prod(others), last) if others else last.sum()
                table.append([joint / N, u.prod(axis=0).sum(), *u.sum(axis=1)])
            return np.array(table)

        table, counts = add_up(parallel_map(sums, self._blocks)) / N, np.array(list(derivatives.values()))
        joint, cross, marginal = table[:, 0], table[:, 1], table[:, 2:].prod(axis=1)
        return QuadraticTerms(float(counts @ joint), float(counts @ marginal), float(counts @ cross))

    def gradient(self, weights: QuadraticTerms) -> np.ndarray:
        """The derivative, with respect to each entry of Z, of the integrals summed with these weights."""
        Z, (N, n), gradient = self.setting.Z, self.setting.Z.shape, np.zeros(self.setting.Z.shape)
        for derivative, count in self.setting.derivatives.items():
            blocks = (self._kernels(rows, [derivative]) for rows in self._blocks)
            u = np.hstack([[K[factor].mean(axis=1) for factor in enumerate(derivative)] for K in blocks])
            for rows in self._blocks:
                K = self._kernels(rows, [derivative])
                for k, order in enumerate(derivative):
                    others = np.arange(n) != k
                    cross, marginal = u[others].prod(axis=0), u[others].mean(axis=1).prod()
                    joint = prod(values for (column, _), values in K.items() if column != k)
                    pull = weights.joint * joint + weights.marginal * marginal
                    pull = pull + weights.cross / 2 * (cross[rows, None] + cross)
                    slope = overlap_slope(Z[rows, k], Z[:, k], self.setting.widths[k], order)
                    gradient[rows, k] += count * np.vecdot(slope, pull)
        return 2 * gradient / N**2
