"""The samples as masses on a lattice, for measures in linear time.

Each sample is shared among six nodes along every axis, with the weights of polynomial interpolation.
A sum of any smooth function over the samples then equals the sum over the nodes to fifth order, and the
same weights read a smooth function at the samples from its values at the nodes. Linear binning would
not do: under heavy tails the standardized bulk is narrower than a cell. Only nodes near some sample
exist, so an outlier adds six nodes however far out it lies.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np

from .._density.gaussian import Derivative, overlap, overlap_slope
from .._utils.jit import kernel
from ._exact import QuadraticTerms
from ._setting import MAX_CELLS, Setting
from ._tensor import along_axes, outer

FINE = 3.2
"""Nodes to a bandwidth, for what is read at single samples or is magnified afterwards."""

_COARSE, MEDIUM = 1.7, 2.4  # the same, for the norm of the difference, and for that of its derivatives
_STENCIL = 6
_MAX_NODES = 5000  # along one axis, whose kernel matrix is dense
_OFFSETS = np.arange(_STENCIL) - (_STENCIL // 2 - 1)
# Column j holds the polynomial that is 1 at node j and 0 at the others.
_LAGRANGE = np.linalg.inv(np.vander(_OFFSETS))


@kernel
def _exchange(
    first_nodes: np.ndarray,
    fractions: np.ndarray,
    strides: np.ndarray,
    at_nodes: np.ndarray,
    at_samples: np.ndarray,
    reading: bool,
) -> None:
    """Spread ``at_samples`` onto the flat ``at_nodes``, or add the reverse if ``reading``.

    The first two arrays are ``(n, n_samples)``.
    """
    n, N = fractions.shape
    along = np.empty(_STENCIL)
    weights, places = np.empty(_STENCIL ** (n - 1)), np.empty(_STENCIL ** (n - 1), np.int64)
    for t in range(N):
        weights[0], places[0], count = 1.0 if reading else at_samples[t], 0, 1
        for k in range(n):
            fraction, first = fractions[k, t], first_nodes[k, t]
            for j in range(_STENCIL):
                weight = 0.0
                for power in range(_STENCIL):
                    weight = weight * fraction + _LAGRANGE[power, j]
                along[j] = weight
            if k < n - 1:
                for j in range(_STENCIL - 1, -1, -1):
                    for i in range(count):
                        weights[j * count + i] = weights[i] * along[j]
                        places[j * count + i] = places[i] + (first + j) * strides[k]
                count *= _STENCIL
        for i in range(count):
            weight, place = weights[i], places[i] + first
            if reading:
                for j in range(_STENCIL):
                    at_samples[t] += weight * along[j] * at_nodes[np.uint64(place + j)]
            else:
                for j in range(_STENCIL):
                    at_nodes[np.uint64(place + j)] += weight * along[j]


def nodes_near(cells: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The ascending whole numbers that lie at one of ``offsets`` from one of ``cells``."""
    low, span = cells.min(), np.ptp(cells)
    occupied = low + np.flatnonzero(np.bincount(cells - low)) if span < len(cells) else np.unique(cells)
    return np.unique(occupied[:, None] + offsets)


def _first_nodes(nodes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Where among the ``nodes`` the stencil of each cell starts."""
    starts = cells + _OFFSETS[0]
    if nodes[-1] - nodes[0] >= len(cells):
        return nodes.searchsorted(starts)
    return nodes.searchsorted(np.arange(nodes[0], nodes[-1])).take(starts - nodes[0])


@dataclass(frozen=True)
class Lattice:
    """Where the samples fall on a lattice. Its size is known before any mass is spread."""

    setting: Setting
    steps: np.ndarray
    cells: np.ndarray
    fractions: np.ndarray
    nodes: list[np.ndarray]

    @classmethod
    def of(cls, setting: Setting, nodes_per_width: float | None = None, *, gradient: bool = False) -> Self:
        """One that resolves the kernels; by default, just well enough for its norm or ``gradient``."""
        of_norm, of_gradient = (_COARSE, MEDIUM) if setting.measure == "fd" else (MEDIUM, FINE)
        steps = setting.widths / (nodes_per_width or (of_gradient if gradient else of_norm))
        places = np.divide(setting.Z.T, steps[:, None], order="C")
        cells = np.floor(places).astype(np.int64)
        places -= cells
        return cls(setting, steps, cells, places, [nodes_near(row, _OFFSETS) for row in cells])

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of nodes along each axis."""
        return tuple(map(len, self.nodes))

    @property
    def fits(self) -> bool:
        """Whether the masses fit in memory."""
        return prod(self.shape) <= MAX_CELLS and max(self.shape) <= _MAX_NODES

    def beats(self, direct_work: float) -> bool:
        """Whether it fits, and is quicker than a sum of so many kernel values."""
        (N, n), products = self.setting.Z.shape, prod(self.shape) * len(self.setting.derivatives)
        return self.fits and N * _STENCIL**n / 4 + products * (n + sum(self.shape) / 100) < direct_work

    @cached_property
    def positions(self) -> list[np.ndarray]:
        """The coordinates of the nodes along each axis."""
        return [nodes * step for nodes, step in zip(self.nodes, self.steps, strict=True)]

    @cached_property
    def _stencils(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        strides = np.array([prod(self.shape[k + 1 :]) for k in range(len(self.nodes))], np.int64)
        return np.array(list(map(_first_nodes, self.nodes, self.cells))), self.fractions, strides

    def masses(self, shares: np.ndarray | None = None) -> tuple[np.ndarray, list[np.ndarray]]:
        """The joint mass at every node, and its marginals. The samples have equal ``shares`` by default."""
        if not self.fits:
            raise ValueError(
                f"Binning X would take a lattice of shape {self.shape}, which is too large. "
                "Use fewer columns, a wider bandwidth, estimator='ls-paired', or independence_test."
            )
        joint, (N, n) = np.zeros(self.shape), self.setting.Z.shape
        _exchange(*self._stencils, joint.reshape(-1), np.full(N, 1 / N) if shares is None else shares, False)
        return joint, [joint.sum(axis=tuple(other for other in range(n) if other != k)) for k in range(n)]

    def read(self, field: np.ndarray) -> np.ndarray:
        """At each sample, the smooth function that has the values ``field`` at the nodes."""
        values = np.zeros(len(self.setting.Z))
        _exchange(*self._stencils, np.ascontiguousarray(field).reshape(-1), values, True)
        return values

    def condensed(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that hold any mass, ``(n_nodes, n)``, and their masses: a stand-in for the samples."""
        joint = self.masses()[0]
        held = np.nonzero(joint)
        return np.column_stack(list(map(np.take, self.positions, held))), joint[held]

    def _overlaps(self, derivative: Derivative) -> list[np.ndarray]:
        return list(map(overlap, self.positions, self.positions, self.setting.widths, derivative))

    def terms(self, shares: np.ndarray | None = None) -> QuadraticTerms:
        """The three integrals, each summed over the measure's derivatives."""
        (joint, marginals), total = self.masses(shares), np.zeros(3)
        for derivative, count in self.setting.derivatives.items():
            K = self._overlaps(derivative)
            u = list(map(np.matmul, K, marginals))
            cross = along_axes([vector[None] for vector in u], joint).item()
            total += count * np.array(
                [np.vdot(joint, along_axes(K, joint)), prod(map(np.dot, u, marginals)), cross]
            )
        return QuadraticTerms(*total.tolist())

    def gradient(self, weights: QuadraticTerms) -> np.ndarray:
        """The derivative, with respect to each entry of Z, of the integrals summed with these weights."""
        (joint, marginals), (N, n) = self.masses(), self.setting.Z.shape

        def field(k: int, derivative: Derivative) -> np.ndarray:
            """The gradient along column k, for a sample at each node."""
            K, x = self._overlaps(derivative), self.positions[k]
            K[k] = overlap_slope(x, x, self.setting.widths[k], derivative[k])
            u = list(map(np.matmul, K, marginals))
            # A sample belongs to the joint density, and through column k alone to the marginals' product.
            of_joint = weights.joint * along_axes(K, joint) + weights.cross / 2 * outer(u)
            cross = along_axes([K[k] if other == k else u[other][None] for other in range(n)], joint)
            marginal = prod(u[other] @ marginals[other] for other in range(n) if other != k) * u[k]
            return of_joint + (weights.cross / 2 * cross + weights.marginal * marginal.reshape(cross.shape))

        counts = self.setting.derivatives.items()
        fields = (np.asarray(sum(count * field(k, each) for each, count in counts)) for k in range(n))
        return 2 / N * np.column_stack(list(map(self.read, fields)))
