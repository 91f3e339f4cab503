"""The density difference of more columns than a grid can hold.

Two of its three integrals need only each column's own density, which is binned. The joint one is a sum over
pairs of samples. The overlap of two kernels depends on their distance alone, and a measure's derivatives
multiply it by a Laguerre polynomial.

A large sample needs only random draws: of pairs or, by Parseval's theorem, of frequencies. Few pairs are
needed where the columns are many or clearly dependent, and few frequencies where they are nearly
independent. The spread of some first draws says how many of which kind give the accuracy wanted.
"""

from collections.abc import Callable
from itertools import accumulate
from math import comb, factorial, prod
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaincinv, ndtri

from .._backend import add_up, slices
from .._density.gaussian import MAX_WORK, ORDERS, overlap, overlap_slope, require_affordable
from .._utils.linalg import unit_rows
from .._utils.threads import parallel_map
from ._binned import Lattice
from ._exact import QuadraticTerms
from ._setting import Setting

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
        tiles = slices(self.n_samples, TILE)

        def from_the_diagonal(k: int) -> float:
            return sum(self.total(tiles[k], other) * (1 + (other != tiles[k])) for other in tiles[k:])

        return sum(parallel_map(from_the_diagonal, range(len(tiles)))) / self.n_samples**2

    def _row_means(self, factors: np.ndarray, shift: int) -> np.ndarray:
        tiles = slices(len(factors), TILE)

        def of_rows(rows: slice) -> np.ndarray:
            return add_up(self._tile(rows, columns, shift) @ factors[columns] for columns in tiles)

        blocks = slices(self.n_samples, TILE**2 // min(len(factors), TILE))
        return np.concatenate(parallel_map(of_rows, blocks)) * (self._unit / len(factors))

    def potentials(self) -> np.ndarray:
        """Each sample's mean overlap with the references."""
        return self._row_means(np.ones(len(self._V)), 0)

    def forces(self) -> np.ndarray:
        """The gradient of each sample's potential, with the references held still."""
        means = self._row_means(self._right[:, :-1], 1)
        return (means[:, :-1] - self._U * means[:, -1:]) / self._widths


_STANDARD_ERROR = 0.005  # as a fraction of the result
_FIRST_DRAWS = 12
_FREQUENCIES = 192  # for each half of the columns
_WARP = 3  # dependence shows at low frequencies, so these are drawn more often, and weigh less
_WAVE_ROWS = 512
_WAVE_WORK = 2 * _FREQUENCIES  # of one sample in one draw


class Sampler(NamedTuple):
    """A maker of unbiased estimates, the work of one, and a deviation that its first few may not show."""

    draw: Callable[[np.random.Generator], float]
    work: float
    unseen: float = 0.0


def by_pairs(radial: Radial, rest: float) -> Sampler:
    """Estimates of the mean overlap plus ``rest``.

    Every sample counts alike in every draw, or the differences among their potentials would be noise.
    """
    N = radial.n_samples

    def draw(rng: np.random.Generator) -> float:
        order = rng.permutation(N)
        partners = np.roll(order, TILE)
        others = sum(radial.total(order[k], partners[k]) / (k.stop - k.start) for k in slices(N, TILE)) / N
        return (radial.peak + (N - 1) * others) / N + rest

    return Sampler(draw, radial_work(N, TILE), unseen=radial.peak / (N * TILE))


def _waves(phases: np.ndarray) -> np.ndarray:
    """The cosines of the rows, and below them the sines."""
    waves = np.empty((2, *phases.shape), np.float32)
    np.cos(phases, out=waves[0])
    np.sin(phases, out=waves[1])
    return waves.reshape(-1, phases.shape[1])


def _directions(n: int, rng: np.random.Generator) -> np.ndarray:
    """Random unit vectors, any run of which is evenly spread: a shifted sequence of golden-ratio kind."""
    ratio = np.roots([1, *[0] * (n - 1), -1, -1]).real.max()
    steps = np.outer(np.arange(_FREQUENCIES), ratio ** -np.arange(1, n + 1))
    return unit_rows(ndtri((steps + rng.random(n)) % 1))


def by_frequencies(setting: Setting, marginals: list[tuple[np.ndarray, np.ndarray]], peak: float) -> Sampler:
    """Estimates from the characteristic function, given each column's points and masses.

    Each half of the columns has its own frequencies, and one matrix product gives all their combinations.
    """
    (N, n), origin, unit = setting.Z.shape, setting.Z.mean(axis=0), np.sqrt(2) * setting.widths
    Z, halves = ((setting.Z - origin) / unit).T.astype(np.float32), np.array_split(np.arange(n), 2)
    points = [((x - origin[k]) / unit[k]).astype(np.float32) for k, (x, _) in enumerate(marginals)]

    def of_marginals(omega: np.ndarray, columns: np.ndarray) -> np.ndarray:
        parts = (
            _waves(np.outer(w, points[k])) @ marginals[k][1] for w, k in zip(omega.T, columns, strict=True)
        )
        product = np.prod([part[:_FREQUENCIES] + 1j * part[_FREQUENCIES:] for part in parts], axis=0)
        return np.r_[product.real, product.imag]

    def draw(rng: np.random.Generator) -> float:
        t = (np.arange(_FREQUENCIES) + rng.random((2, _FREQUENCIES))) / _FREQUENCIES
        squares = 2 * gammaincinv([[len(half) / 2] for half in halves], t**_WARP)
        omegas = [
            (_directions(len(half), rng) * radii[:, None]).astype(np.float32)
            for half, radii in zip(halves, np.sqrt(squares), strict=True)
        ]
        joint = add_up(
            (_waves(omegas[0] @ Z[halves[0], rows]) @ _waves(omegas[1] @ Z[halves[1], rows]).T).astype(float)
            for rows in slices(N, _WAVE_ROWS)
        )
        difference = joint / N - np.outer(*map(of_marginals, omegas, halves))
        power = np.square(difference).reshape(2, _FREQUENCIES, 2, _FREQUENCIES).sum(axis=(0, 2))
        weights = np.outer(*t ** (_WARP - 1)) * np.add.outer(*squares) ** ORDERS[setting.measure]
        return peak * float(np.average(power, weights=weights))

    return Sampler(draw, N * _WAVE_WORK)


def usual_work(n_samples: int) -> float:
    """What the whole sum or, for a larger sample, the draws usually cost."""
    return min(radial_work(n_samples, n_samples) / 2, 2 * _FIRST_DRAWS * _WAVE_WORK * n_samples)


def _draws(sampler: Sampler, seeds: range) -> list[float]:
    return parallel_map(lambda seed: sampler.draw(np.random.default_rng(seed)), seeds)


def sampled_mean(samplers: list[Sampler], budget: float) -> float | None:
    """The mean of enough draws of the sampler that needs least work; None if all need over ``budget``."""
    best = None
    for sampler in samplers:
        if 2 * _FIRST_DRAWS * sampler.work > budget:
            continue
        first = _draws(sampler, range(_FIRST_DRAWS))
        deviation = np.hypot(np.std(first, ddof=1), sampler.unseen)
        least = np.mean(first) - deviation / np.sqrt(_FIRST_DRAWS)
        count = (deviation / (_STANDARD_ERROR * least)) ** 2 if least > 0 else np.inf
        if (work := (count - _FIRST_DRAWS) * sampler.work) < budget:
            best, budget = (sampler, first, range(_FIRST_DRAWS, int(count))), work
    return None if best is None else float(np.mean(best[1] + _draws(best[0], best[2])))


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
