"""The squared norm for many columns, from random draws that each take linear time.

It is a mean over pairs of samples and also, by Parseval's theorem, a mean over frequencies. Few pairs are
needed where the columns are many or clearly dependent, and few frequencies where they are nearly
independent. The spread of some first draws says how many of which kind give the accuracy wanted.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri

from ..._blocks import add_up, runs
from ..._core.linalg import unit_rows
from ..._core.threads import parallel_map
from .radial import TILE, Radial, radial_work
from .setting import ORDERS, Setting

_STANDARD_ERROR = 0.005  # as a share of the result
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
        others = sum(radial.total(order[k], partners[k]) / (k.stop - k.start) for k in runs(N, TILE)) / N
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
            for rows in runs(N, _WAVE_ROWS)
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
