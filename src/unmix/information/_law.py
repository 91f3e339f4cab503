"""The measures of a SciPy distribution, by quadrature."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from ._quadrature import Integrand, Support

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
