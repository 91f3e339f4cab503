"""The three integrals, and their gradient, for more columns than a lattice can hold.

Two of them need only each column's own density, which is binned. The joint one is a sum over pairs of
samples, of which a large sample needs only a part.
"""

from itertools import accumulate
from math import factorial
from typing import Self

import numpy as np

from ...density.gaussian import overlap, overlap_slope
from .binned import Lattice
from .exact import MAX_WORK, QuadraticTerms, require_affordable
from .radial import Radial, is_radial, radial_work
from .sampled import by_frequencies, by_pairs, sampled_mean
from .setting import ORDERS, Setting

TOO_WIDE = "X is too wide to bin. Use fewer columns or rows, or independence_test."

_NODES_PER_WIDTH = 8  # the three integrals nearly cancel, and here their errors do not


def _lattice(z: np.ndarray, width: np.ndarray) -> Lattice:
    """Heavy tails call for a finer lattice, and leave room for it, as their bulk is narrow."""
    narrow = np.ptp(np.quantile(z, [0.25, 0.75])) < 2 * width
    for finer in (4, 2, 1) if narrow else (1,):
        if (lattice := Lattice.of(Setting(z, width), finer * _NODES_PER_WIDTH)).fits:
            break
    return lattice


def _times(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The product of two polynomials, up to their own degree. The first axis holds the powers."""
    return np.array([(p[: power + 1] * q[power::-1]).sum(axis=0) for power in range(len(p))])


def _cofactors(u: np.ndarray) -> np.ndarray:
    """The gradient, in ``u[k, order]``, of the sum over a measure's derivatives r of prod_k u[k, r_k].

    That sum is the top coefficient of a product of one polynomial for each column, which spares a
    Hessian its n^2 terms.
    """
    factorials = np.array([factorial(order) for order in range(u.shape[1])])[:, None]
    one = np.zeros_like(u[0])
    one[0] = 1
    before, after = (list(accumulate(side[:-1] / factorials, _times, initial=one)) for side in (u, u[::-1]))
    return np.array(list(map(_times, before, after[::-1])))[:, ::-1] * (factorials[-1] / factorials)


class Columns:
    """A lattice for each column. It has the ``terms`` and ``gradient`` of a whole ``Lattice``."""

    def __init__(self, setting: Setting, lattices: list[Lattice]) -> None:
        self._setting, self._lattices, self._radial = setting, lattices, Radial(setting)
        self._orders = range(ORDERS[setting.measure] + 1)
        self._marginals = [(lattice.positions[0], lattice.masses()[0]) for lattice in lattices]
        self._potentials = u = np.array(
            [
                [lattice.read(overlap(x, x, width, order) @ mass) for order in self._orders]
                for lattice, (x, mass), width in zip(lattices, self._marginals, setting.widths, strict=True)
            ]
        )
        self._of_cross, self._of_marginal = _cofactors(u), _cofactors(u.mean(axis=2, keepdims=True))

    @classmethod
    def of(cls, setting: Setting) -> Self | None:
        """None if the measure, or a column's range, does not allow it."""
        if not is_radial(setting):
            return None
        lattices = [_lattice(setting.Z[:, [k]], setting.widths[[k]]) for k in range(len(setting.widths))]
        return cls(setting, lattices) if all(lattice.fits for lattice in lattices) else None

    def terms(self) -> QuadraticTerms:
        """The three integrals, each summed over the measure's derivatives."""
        radial, N = self._radial, len(self._setting.Z)
        marginal, cross = (
            float((self._potentials[0] * others[0]).sum() / N)
            for others in (self._of_marginal, self._of_cross)
        )
        rest, work = marginal - 2 * cross, radial_work(N, N) / 2
        samplers = [by_pairs(radial, rest)]
        if radial.compact:
            samplers.append(by_frequencies(self._setting, self._marginals, radial.peak))
        if (difference := sampled_mean(samplers, min(work / 2, MAX_WORK))) is not None:
            return QuadraticTerms(difference - rest, marginal, cross)
        require_affordable(work, TOO_WIDE)
        return QuadraticTerms(radial.mean(), marginal, cross)

    def gradient(self, weights: QuadraticTerms) -> np.ndarray:
        """The derivative, with respect to each entry of Z, of the integrals summed with these weights."""
        N = len(self._setting.Z)
        require_affordable(radial_work(N, N), TOO_WIDE)
        gradient = weights.joint * self._radial.forces()
        for k, (lattice, (x, mass)) in enumerate(zip(self._lattices, self._marginals, strict=True)):
            for order in self._orders:
                slope = overlap_slope(x, x, self._setting.widths[k], order)
                cross = weights.cross / 2 * self._of_cross[k, order]
                own = (cross + weights.marginal * self._of_marginal[k, order]) * lattice.read(slope @ mass)
                gradient[:, k] += own + lattice.read(slope @ lattice.masses(cross / N)[0])
        return 2 / N * gradient
