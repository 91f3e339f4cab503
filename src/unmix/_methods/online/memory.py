"""How much of the past to remember: a bank of tracking filters, weighted by how well each predicts.

Each hop measures the error of the unmixing W by a Newton step. A filter fits a level to these measurements,
or a level and a trend, by exponentially weighted least squares (Brown 1963, *Smoothing, Forecasting and
Prediction of Discrete Time Series*). One with a trend follows a steady drift without lag, and so can afford
a long memory. Filter k holds that the truth is (I + offsets[k]) W. All filters share the hop's gradient G
and curvature h, since near W the loss is quadratic.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._optimize import lifted, pair_solver

# Time constants, as multiples of the shortest. Weights interpolate between them, so a factor of 3 will do.
_LEVELS, _TRENDS = (1, 3, 9, 27, np.inf), (3, 9, 27, 81)
_TREND_PRIOR = 100.0  # a hop's variance over that of the drift in one hop: (0.06 / 0.006)^2
_SCORED_HOPS = 48  # over which predictions are compared
_USUAL_HOPS = 8  # over which the usual size of a gradient is taken
_LONGEST_STEP = 0.3  # of a row of W; the quadratic model holds no further


def _row_norms(matrices: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(matrices, matrices))


@dataclass
class Memory:
    """The state of the filters, which run along the first axis.

    Attributes
    ----------
    retention : ndarray
        The part of its weight that a hop keeps from one update to the next.
    has_trend : ndarray of bool
    moments : ndarray of shape (n_filters, 3)
        The sums of the hops' weights times their age to the power 0, 1 and 2.
    offsets, trends, curvatures : ndarray of shape (n_filters, n, n)
    losses : ndarray of shape (n_filters, n)
        What each filter's predictions have lately cost, in nats, in the pairs that include each output.
    dispersion : float
        The usual squared gradient, over that of independent samples from the model.
    """

    retention: np.ndarray
    has_trend: np.ndarray
    moments: np.ndarray
    offsets: np.ndarray
    trends: np.ndarray
    curvatures: np.ndarray
    losses: np.ndarray
    dispersion: float

    @classmethod
    def after_fit(cls, h: np.ndarray, n_hops: float, time_constant: float, *, adaptive: bool) -> Self:
        """Filters that know a fit to ``n_hops``. If ``adaptive``, the ``time_constant`` is the shortest."""
        constants = time_constant * np.array(_LEVELS + _TRENDS if adaptive else [1])
        weight = np.minimum(constants, n_hops)
        age = weight / 2
        zeros = np.zeros((len(constants), *h.shape))
        return cls(
            retention=np.exp(-1 / constants),
            has_trend=np.arange(len(constants)) >= len(_LEVELS),
            moments=np.column_stack([weight, weight * age, weight * age**2 + _TREND_PRIOR]),
            offsets=zeros.copy(),
            trends=zeros.copy(),
            curvatures=zeros + h,
            losses=zeros[:, 0].copy(),
            dispersion=1.0,
        )

    @property
    def weights(self) -> np.ndarray:
        """``[k, i, j]``: the posterior probability of filter k for the pair of outputs i and j."""
        losses = self.losses[:, :, None] + self.losses[:, None]
        losses += self.losses.mean(axis=1)[:, None, None]  # a drift seldom keeps to one pair
        likelihood = np.exp(losses.min(axis=0) - losses)
        return likelihood / likelihood.sum(axis=0)

    def step(self, G: np.ndarray, h: np.ndarray, n_samples: int) -> np.ndarray:
        """Learn from a hop of ``n_samples``, and return the D for which (I + D) W suits the next one."""
        G = self._clipped(G, h, n_samples)
        gradients = G + h * self.offsets + self.offsets.mT  # at each filter's own unmixing
        costs = (G + gradients) * self.offsets * (n_samples / 2 / self.dispersion)
        self.losses *= 1 - 1 / _SCORED_HOPS
        self.losses += (costs.sum(axis=1) + costs.sum(axis=2)) / 2

        for k, (gain, trend_gain) in enumerate(zip(*self._gains(), strict=True)):
            self.curvatures[k] += gain * (h - self.curvatures[k])
            newton = -pair_solver(lifted(self.curvatures[k]))(gradients[k])
            newton /= np.maximum(gain * _row_norms(newton) / _LONGEST_STEP, 1)[:, None]
            self.trends[k] += trend_gain * newton
            self.offsets[k] += gain * newton + self.trends[k]

        D = (self.weights * self.offsets).sum(axis=0)
        D /= np.maximum(_row_norms(D) / _LONGEST_STEP, 1)[:, None]
        self.offsets -= D
        return D

    def rescale(self, deviation: np.ndarray) -> None:
        """Allow for each output having been divided by its ``deviation``."""
        ratio = deviation / deviation[:, None]
        self.offsets *= ratio
        self.trends *= ratio
        self.curvatures /= ratio**2

    def _clipped(self, G: np.ndarray, h: np.ndarray, n_samples: int) -> np.ndarray:
        """``G``, shrunk if it is far larger than of late, as in Huber's estimator. So no one hop decides."""
        n_parameters = max(G.size - len(G), 1)
        size = n_samples * np.vdot(G, pair_solver(lifted(h, 0.5))(G)) / n_parameters
        limit = self.dispersion * (2 + 8 / np.sqrt(n_parameters))  # over five deviations of a chi-square
        self.dispersion = max(self.dispersion + (min(size, limit) - self.dispersion) / _USUAL_HOPS, 1.0)
        return G if size <= limit else G * np.sqrt(limit / size)

    def _gains(self) -> tuple[np.ndarray, np.ndarray]:
        """Age the past by one hop, and return the new hop's weight in each level and in each trend."""
        self.moments = self.retention[:, None] * (self.moments @ [[1, 1, 1], [0, 1, 2], [0, 0, 1]])
        self.moments[:, 0] += 1
        total, first, second = self.moments.T
        slope = np.divide(first, second, out=np.zeros_like(first), where=self.has_trend)
        gain = 1 / (total - slope * first)
        return gain, gain * slope
