"""The samples as masses on a lattice, for measures in linear time.

Each sample is shared among six nodes along every axis, with the weights of polynomial interpolation.
A sum of any smooth function over the samples then equals the sum over the nodes to fifth order. Linear
binning would not do: under heavy tails the standardized bulk is narrower than a cell. Only nodes near
some sample exist, so an outlier adds six nodes however far out it lies.
"""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from .._core.kernel import kernel
from ..density.gaussian import overlap
from ._exact import QuadraticTerms
from ._setting import MAX_CELLS, Setting
from ._tensor import along_axes

_STENCIL = 6
_NODES_PER_WIDTH = (1.7, 2.4)  # for the difference itself, and for its derivatives
_MAX_NODES = 5000  # along one axis, whose kernel matrix is dense
_OFFSETS = np.arange(_STENCIL) - (_STENCIL // 2 - 1)
_LAGRANGE = np.linalg.inv(
    np.vander(_OFFSETS)
)  # column j: the polynomial that is 1 at node j, 0 at the others


@kernel
def _spread(first_nodes: np.ndarray, fractions: np.ndarray, strides: np.ndarray, mass: np.ndarray) -> None:
    """Add each sample's weights to the flat ``mass``. The first two arrays are ``(n, n_samples)``."""
    n, N = fractions.shape
    along = np.empty(_STENCIL)
    weights, places = np.empty(_STENCIL ** (n - 1)), np.empty(_STENCIL ** (n - 1), np.int64)
    for t in range(N):
        weights[0], places[0], count = 1.0, 0, 1
        for k in range(n):
            for j in range(_STENCIL):
                weight = 0.0
                for power in range(_STENCIL):
                    weight = weight * fractions[k, t] + _LAGRANGE[power, j]
                along[j] = weight
            if k < n - 1:
                for j in range(_STENCIL - 1, -1, -1):
                    for i in range(count):
                        weights[j * count + i] = weights[i] * along[j]
                        places[j * count + i] = places[i] + (first_nodes[k, t] + j) * strides[k]
                count *= _STENCIL
        for i in range(count):
            for j in range(_STENCIL):
                mass[np.uint64(places[i] + first_nodes[n - 1, t] + j)] += weights[i] * along[j]


def nodes_near(cells: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The ascending whole numbers that lie at one of ``offsets`` from one of ``cells``."""
    low, span = cells.min(), np.ptp(cells)
    occupied = low + np.flatnonzero(np.bincount(cells - low)) if span < len(cells) else np.unique(cells)
    return np.unique(occupied[:, None] + offsets)


@dataclass(frozen=True)
class Lattice:
    """Where the samples fall on a lattice. Its size is known before any mass is spread."""

    setting: Setting
    steps: np.ndarray
    cells: np.ndarray
    fractions: np.ndarray
    nodes: list[np.ndarray]

    @classmethod
    def of(cls, setting: Setting) -> Self:
        """The lattice that resolves this setting's kernels."""
        steps = setting.widths / _NODES_PER_WIDTH[setting.measure != "fd"]
        places = np.ascontiguousarray((setting.Z / steps).T)
        cells = np.floor(places).astype(np.int64)
        return cls(setting, steps, cells, places - cells, [nodes_near(row, _OFFSETS) for row in cells])

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of nodes along each axis."""
        return tuple(map(len, self.nodes))

    @property
    def fits(self) -> bool:
        """Whether the masses fit in memory."""
        return prod(self.shape) <= MAX_CELLS and max(self.shape) <= _MAX_NODES

    def work(self) -> float:
        """The cost of :meth:`terms`, in the time that one kernel value of an exact sum takes."""
        (N, n), products = self.setting.Z.shape, prod(self.shape) * len(self.setting.derivatives)
        return N * _STENCIL**n / 4 + products * (n + sum(self.shape) / 100)

    def positions(self) -> list[np.ndarray]:
        """The coordinates of the nodes along each axis."""
        return [nodes * step for nodes, step in zip(self.nodes, self.steps, strict=True)]

    def masses(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The joint mass at every node, and its marginals."""
        if not self.fits:
            raise ValueError(
                f"Binning X would take a lattice of shape {self.shape}, which is too large. "
                "Use fewer columns, a wider bandwidth, estimator='ls_paired', or independence_test."
            )
        joint, n = np.zeros(self.shape), len(self.nodes)
        first = np.array(
            [nodes.searchsorted(row + _OFFSETS[0]) for nodes, row in zip(self.nodes, self.cells, strict=True)]
        )
        _spread(first, self.fractions, np.array(joint.strides) // joint.itemsize, joint.reshape(-1))
        joint /= len(self.setting.Z)
        return joint, [joint.sum(axis=tuple(other for other in range(n) if other != k)) for k in range(n)]

    def terms(self) -> QuadraticTerms:
        """The three integrals, each summed over the measure's derivatives."""
        joint, marginals = self.masses()
        axes, total = list(zip(self.positions(), self.setting.widths, strict=True)), np.zeros(3)
        for derivative, count in self.setting.derivatives.items():
            K = [overlap(x, x, width, order) for (x, width), order in zip(axes, derivative, strict=True)]
            u = [matrix @ mass for matrix, mass in zip(K, marginals, strict=True)]
            cross = along_axes([vector[None] for vector in u], joint).item()
            total += count * np.array(
                [np.vdot(joint, along_axes(K, joint)), prod(map(np.dot, u, marginals)), cross]
            )
        return QuadraticTerms(*total.tolist())
