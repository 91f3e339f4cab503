"""The measures of a SciPy distribution, by a quadrature that knows when an integral is infinite.

The measures of information diverge for everyday distributions (the Fisher information of the uniform,
the chi-square divergence of the Laplace), and a general integrator then returns a finite artefact.
Here the panels follow each end geometrically, and what happens on the last of them decides.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import special, stats

Function = Callable[[np.ndarray], np.ndarray]
Integrand = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps points and the log density there to the values to be integrated over x."""

_UNDERFLOW = -690.0  # a log density below this counts as no density
_REMOTE = -400.0  # an integral that still gathers below this log density diverges
_NO_DECAY = 0.97  # the ratio of successive panels, toward an end, from which their series diverges
_RELATIVE_ERROR = 1e-11
_MOST_PANELS = 20_000

# Lobatto's rule includes the ends of a panel, so a jump cannot hide beside one.
_P8 = legendre.Legendre.basis(8)
_NODES = np.r_[-1, _P8.deriv().roots(), 1]
_WEIGHTS = 1 / (72 * _P8(_NODES) ** 2)


class Support:
    """The panels for one density: between ``landmarks`` (an odd number of quantiles), and out to the ends."""

    def __init__(self, log_density: Function, landmarks: np.ndarray, ends: tuple[float, float]) -> None:
        self.log_density, self.ends = log_density, ends
        self.centre, self.width = landmarks[len(landmarks) // 2], np.ptp(landmarks[[1, -2]])
        lower, upper = map(self._ladder, ends)
        inner = landmarks[(landmarks > lower[-3]) & (landmarks < upper[-3])]
        self.edges = np.unique(np.r_[lower, inner, upper])

    def _ladder(self, end: float) -> np.ndarray:
        """Points from the centre toward ``end``, while floats tell them apart and density is left."""
        if np.isfinite(end):
            distance = (self.centre - end) * 0.5 ** np.arange(300)
            rungs = end + distance[: max(np.count_nonzero(abs(distance) > 1e-9 * abs(end)), 4)]
        else:
            rungs = self.centre + np.sign(end) * self.width * 2.0 ** np.arange(-5, 450)
        with np.errstate(all="ignore"):
            alive = np.flatnonzero(self._level(self.log_density(rungs)) > _UNDERFLOW)
        return rungs[: max(alive.max(initial=0) + 3, 4)]

    def _level(self, log_density: np.ndarray) -> np.ndarray:
        return log_density + np.log(self.width)

    def _values(self, integrand: Integrand, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            log_density = self.log_density(x)
            level = self._level(log_density)
            values = np.where((level > _UNDERFLOW) & (level < np.inf), integrand(x, log_density), 0)
        return np.nan_to_num(values, posinf=1e200, neginf=-1e200).clip(-1e200, 1e200), level

    def _rule(self, integrand: Integrand, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The integral over each panel, and its part from where the density has all but vanished."""
        values, level = self._values(integrand, low[:, None] + (high - low)[:, None] * (_NODES + 1) / 2)
        with np.errstate(over="ignore"):
            terms = (values * _WEIGHTS * (high - low)[:, None]).clip(-1e250, 1e250)
        return terms.sum(axis=1), (terms * (level < _REMOTE)).sum(axis=1)

    def panels(self, integrand: Integrand, edges: np.ndarray, tol: float = _RELATIVE_ERROR) -> np.ndarray:
        """The integral between each two ``edges``, halving panels until it stands still."""
        low, high, owner = edges[:-1], edges[1:], np.arange(len(edges) - 1)
        whole, remote = self._rule(integrand, low, high)
        size, totals = abs(whole).sum(), np.zeros(len(whole))
        if (endless := abs(remote) > 1e-6 * size).any():
            return np.where(endless, np.copysign(np.inf, remote), whole)
        for depth in range(45):
            middle = (low + high) / 2
            low, high = np.r_[low, middle], np.r_[middle, high]
            halves = self._rule(integrand, low, high)[0].reshape(2, -1)
            np.add.at(totals, owner, halves.sum(axis=0) - whole * (depth > 0))
            rough = np.tile(abs(halves.sum(axis=0) - whole) > tol * size, 2)
            low, high, owner, whole = low[rough], high[rough], np.tile(owner, 2)[rough], halves.ravel()[rough]
            if not 0 < len(low) < _MOST_PANELS:
                break
        return totals

    def beyond(self, panels: np.ndarray) -> list[float]:
        """What lies between the outermost of the ``panels`` and each end: the rest of a geometric series."""
        rests = []
        for last, before in (panels[:2], panels[:-3:-1]):
            if not abs(last) > 1e-13 * abs(panels).sum():
                rests.append(0.0)
            elif abs(last) >= _NO_DECAY * abs(before):
                rests.append(np.copysign(np.inf, last))
            else:
                rests.append(last * last / (before - last))
        return rests

    def integral(self, integrand: Integrand, tol: float = _RELATIVE_ERROR) -> float:
        """The integral over the support: infinite if it diverges, NaN if it does so in both directions."""
        panels = self.panels(integrand, self.edges, tol)
        with np.errstate(invalid="ignore"):
            return float(panels.sum() + sum(self.beyond(panels)))

    def log_supremum(self, log_function: Integrand) -> float:
        """The supremum of a function that is given by its logarithm."""
        x = np.linspace(self.edges[:-1], self.edges[1:], 16, endpoint=False, axis=1).ravel()
        for zoom in range(9):
            with np.errstate(all="ignore"):
                log_density = self.log_density(x)
                alive = np.flatnonzero(self._level(log_density) > _UNDERFLOW)
                values = np.fmax(log_function(x, log_density), -np.inf)[alive]
            best = values.argmax()
            if values[best] == np.inf or (zoom == 0 and _runs_away(values, best)):
                return np.inf
            x = np.linspace(x[max(alive[best] - 1, 0)], x[min(alive[best] + 1, len(x) - 1)], 33)
        return float(values[best])


def _runs_away(values: np.ndarray, best: np.intp) -> bool:
    """Whether the largest value is the outermost, and is still clearly above that of one panel further in."""
    if 0 < best < len(values) - 1:
        return False
    return bool(values[best] > values[16 if best == 0 else -17] + 1e-3)


_LANDMARKS = np.r_[1e-3, np.arange(1, 32) / 32, 1 - 1e-3]


class Unmeasurable(ValueError):
    """Why a variable lacks a measure. The caller, which knows the variable's place, completes the message."""


def normal_log_density(x: np.ndarray, mean: float = 0.0, variance: float = 1.0) -> np.ndarray:
    return -((x - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2


def _check_kind(distribution: Any) -> None:
    if not hasattr(distribution, "support"):
        raise ValueError(f"This takes a distribution of one variable, not a {type(distribution).__name__}.")
    if isinstance(distribution, stats.rv_continuous) and distribution.numargs:
        raise ValueError(f"Give the distribution its parameters: {distribution.name}({distribution.shapes}).")
    if hasattr(distribution, "icdf"):  # the newer kind gives an atom an infinite density
        discrete = all(np.all(distribution.logpdf(distribution.icdf(u)) == np.inf) for u in (0.3, 0.7))
    else:
        discrete = not hasattr(distribution, "logpdf")
    if discrete:
        raise ValueError(
            "A discrete distribution has no density. Pass its probabilities to discrete_information."
        )


class Law:
    """A continuous distribution of either of SciPy's kinds: ``stats.laplace()``, or ``stats.Normal()``.

    It has the methods of ``Sample``, so that each measure is written once for both.
    """

    size = np.inf

    def __init__(self, distribution: Any) -> None:
        _check_kind(distribution)
        self.distribution, classic = distribution, hasattr(distribution, "ppf")
        self.quantile = self.smooth_quantile = distribution.ppf if classic else distribution.icdf
        self.cdf, self.log_density = distribution.cdf, distribution.logpdf
        self._survival = distribution.sf if classic else distribution.ccdf
        self._variance = distribution.var if classic else distribution.variance
        self.ends = distribution.support()
        if np.shape(self.ends) != (2,) or np.isnan(self.ends).any():
            raise ValueError("The distribution needs one valid value for each of its parameters.")

    @cached_property
    def support(self) -> Support:
        return Support(self.log_density, self.quantile(_LANDMARKS), self.ends)

    @cached_property
    def mean(self) -> float:
        return float(self.distribution.mean())

    @cached_property
    def variance(self) -> float:
        variance = float(self._variance())
        return np.inf if np.isnan(variance) else variance  # SciPy's answer where not even the mean exists

    @property
    def deviation(self) -> float:
        return self.variance**0.5

    smooth_deviation = deviation

    def _power(self, order: float, signed: bool, unit: float) -> Integrand:
        def integrand(x: np.ndarray, log_f: np.ndarray) -> np.ndarray:
            z = (x - self.mean) / unit
            return np.exp(order * np.log(abs(z)) + log_f) * (np.sign(z) ** order if signed else 1)

        return integrand

    def moment(self, order: float, unit: float, *, signed: bool = True) -> float:
        if not np.isfinite(self.mean):
            return np.nan
        return self.support.integral(self._power(order, signed, unit))

    def lower_deviations(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        quantiles = self.quantile(u)
        edges = np.union1d(self.support.edges, quantiles)
        panels = self.support.panels(self._power(1, True, 1), edges)
        with np.errstate(invalid="ignore"):
            sums = np.cumsum(np.r_[self.support.beyond(panels)[0], panels])
        return sums[np.searchsorted(edges, quantiles)], np.zeros(len(u))

    def entropy(self) -> float:
        return -self.support.integral(lambda x, log_f: np.exp(log_f) * log_f)

    def mean_density(self) -> float:
        return self.support.integral(lambda x, log_f: np.exp(2 * log_f))

    def quantile_density_measures(self) -> tuple[float, float]:
        if (log_mean := np.log(self.mean_density())) == np.inf:
            raise Unmeasurable(
                "the square of its density has no finite integral, so it has no density quantile"
            )
        return (
            -self.support.integral(lambda x, log_f: np.exp(2 * log_f - log_mean) * (log_f - log_mean)),
            self.support.integral(lambda x, log_f: np.exp(3 * log_f - 2 * log_mean)),
        )

    def peak_density(self) -> float:
        return float(np.exp(self.support.log_supremum(lambda x, log_f: log_f)))

    def median_density(self) -> float:
        return float(np.exp(self.log_density(self.support.centre)))

    def quantile_density(self, edges: np.ndarray) -> np.ndarray:
        return np.exp(self.log_density(self.quantile((edges[1:] + edges[:-1]) / 2))) / self.mean_density()

    def _ends_abruptly(self) -> bool:
        """Whether the density fails to vanish toward a finite end."""
        with np.errstate(all="ignore"):
            outermost, inner = self.log_density(self.support.edges[np.array([[0, -1], [1, -2]])])
        return bool((np.isfinite(self.ends) & (outermost > inner - 1e-3)).any())

    def normal_scores_density(self) -> float:
        def integrand(x: np.ndarray, log_f: np.ndarray) -> np.ndarray:
            tail = np.minimum(self.cdf(x), self._survival(x))
            return np.where(tail > 0, np.exp(2 * log_f - normal_log_density(special.ndtri(tail))), 0)

        return np.inf if self._ends_abruptly() else self.support.integral(integrand)

    def fisher_information(self) -> float:
        def integrand(x: np.ndarray, log_f: np.ndarray) -> np.ndarray:
            room = np.minimum(x - self.ends[0], self.ends[1] - x)
            reach = np.minimum(room, self.support.width / 8 + abs(x - self.support.centre))
            step = np.maximum(1e-7 * reach, 64 * np.spacing(abs(x)))
            below, above = x - step, x + step
            score = (self.log_density(above) - self.log_density(below)) / (above - below)
            return np.exp(2 * np.log(abs(score)) + log_f)

        if (
            self._ends_abruptly()
            or getattr(self.distribution, "jumps", False)
            or self.peak_density() == np.inf
        ):
            return np.inf
        return self.support.integral(integrand, 1e-8)  # the score is a finite difference, and so is noisy

    def fisher_ratio(self) -> float:
        return self.variance * self.fisher_information()

    def relative_measures(self, reference: "Law") -> tuple[float, float, float]:
        if self.ends[0] < reference.ends[0] or self.ends[1] > reference.ends[1]:
            return -np.inf, np.inf, np.inf

        def log_ratio(x: np.ndarray, log_f: np.ndarray) -> np.ndarray:
            return log_f - reference.log_density(x)

        with np.errstate(over="ignore"):
            return (
                -self.support.integral(lambda x, log_f: np.exp(log_f) * log_ratio(x, log_f)),
                self.support.integral(lambda x, log_f: np.exp(log_f + log_ratio(x, log_f))),
                float(np.exp(self.support.log_supremum(log_ratio))),
            )
