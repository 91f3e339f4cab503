"""The three integrals for more columns than a lattice can hold.

Two of them need only each column's own density, which is binned. The joint one remains a sum over all
pairs of samples, but of a function of their distance: one exponential for two pairs, however many columns.
"""

from math import factorial

import numpy as np
from scipy.special import genlaguerre

from .._blocks.memory import runs
from .._core.threads import parallel_map
from ..density.gaussian import overlap
from ._binned import Lattice
from ._exact import QuadraticTerms
from ._setting import ORDERS, Setting

_NODES_PER_WIDTH = (32, 16, 8)  # the three integrals nearly cancel, and here their errors do not
_TILE = 256
_FARTHEST = 1e4  # widths across; beyond, squared distances lose too many digits


def wide_work(setting: Setting) -> float:
    """The cost of ``wide_terms``, in the time that one kernel value of an exact sum takes."""
    return len(setting.Z) ** 2 / 4


def _finest(z: np.ndarray, width: np.ndarray) -> Lattice:
    """Heavy tails call for the finest lattice, and leave room for it, as their bulk is narrow."""
    for nodes_per_width in _NODES_PER_WIDTH:
        lattice = Lattice.of(Setting(z, width), nodes_per_width)
        if lattice.fits and lattice.shape[0] <= len(z):
            break
    return lattice


def column_lattices(setting: Setting) -> list[Lattice] | None:
    """A lattice for each column, or None if ``wide_terms`` does not apply."""
    Z, widths = setting.Z, setting.widths
    radial = setting.measure == "fd" or (setting.measure != "mixed" and np.ptp(widths) == 0)
    if not radial or (np.ptp(Z, axis=0) / widths).max() > _FARTHEST:
        return None
    lattices = [_finest(Z[:, [k]], widths[[k]]) for k in range(len(widths))]
    return lattices if all(lattice.fits for lattice in lattices) else None


def _joint(setting: Setting) -> float:
    """A measure's derivatives add up to a power of the Laplacian, which gives a Laguerre polynomial."""
    (N, n), widths, order = setting.Z.shape, setting.widths, ORDERS[setting.measure]
    V = (setting.Z - setting.Z.mean(axis=0)) / (2 * widths)
    squares, ones = np.vecdot(V, V), np.ones(N)
    left, right = np.column_stack([2 * V, -squares, ones]), np.vstack([V.T, ones, -squares])

    def sums(rows: slice) -> np.ndarray:
        """Of v^k exp(v), for v minus the squared distance, over these rows against themselves and later."""
        total = np.zeros(order + 1)
        for start in range(rows.start, N, _TILE):
            v = left[rows] @ right[:, start : start + _TILE]
            values = np.exp(np.maximum(v, -600, out=v))  # the floor keeps slow subnormal numbers out
            for power in range(order + 1):
                values = values * v if power else values
                total[power] += values.sum() * (1 if start == rows.start else 2)
        return total

    moments = np.sum(parallel_map(sums, runs(N, _TILE)), axis=0) * (-1.0) ** np.arange(order + 1) / N**2
    peak = factorial(order) / widths[0] ** (2 * order) / np.prod(2 * np.sqrt(np.pi) * widths)
    return float(peak * genlaguerre(order, n / 2 - 1).coef[::-1] @ moments)


def wide_terms(setting: Setting, lattices: list[Lattice]) -> QuadraticTerms:
    """The three integrals, each summed over the measure's derivatives."""

    def potentials(lattice: Lattice) -> list[np.ndarray]:
        (x,), (width,), mass = lattice.positions, lattice.setting.widths, lattice.masses()[0]
        return [
            lattice.read(overlap(x, x, width, order) @ mass) for order in range(ORDERS[setting.measure] + 1)
        ]

    by_order, marginal, cross = list(map(potentials, lattices)), 0.0, 0.0
    for derivative, count in setting.derivatives.items():
        u = np.array([column[order] for column, order in zip(by_order, derivative, strict=True)])
        marginal, cross = marginal + count * u.mean(axis=1).prod(), cross + count * u.prod(axis=0).mean()
    return QuadraticTerms(_joint(setting), float(marginal), float(cross))
