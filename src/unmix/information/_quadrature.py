"""Integrals and suprema over a distribution's support, which know when they are infinite.

The measures of information diverge for everyday distributions (the Fisher information of the uniform,
the chi-square divergence of the Laplace), and a general integrator then returns a finite artefact.
Here the panels follow each end geometrically, and what happens on the last of them decides.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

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
