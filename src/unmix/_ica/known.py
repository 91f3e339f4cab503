"""Source densities that the user knows: maximum likelihood, from a solution with learned ones.

Each law is matched to an output, and to its location, scale and sign, by a quantile-quantile plot. Its
density is then tabulated on the grid and held. The table is slightly smoothed, which gives a finite
likelihood beyond the edge of a bounded law, and a slope to a discrete one.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._backend import Samples, subsample, to_numpy
from .._density.grid import histograms, robust_scale
from .._density.spline import SplineDensities, fit_densities
from .._optimize import Solution
from .._utils.linalg import unit_rows
from .._utils.wording import argument
from .densities import Densities, MutualInformation, OutputEntropy
from .solver import Search

_N_QUANTILES = 2**14
_LEVELS = (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES
_MATCHED = slice(_N_QUANTILES // 128, None, _N_QUANTILES // 64)  # 64 levels, symmetric about the median
_SHARPNESS = 32  # the table is as smooth as a density learned from so many times the samples


def quantiles_of(densities: Any, n: int) -> np.ndarray:
    """``(n, _N_QUANTILES)``, from one distribution for all sources or from a list of one for each."""
    laws = list(densities) if isinstance(densities, list | tuple) else [densities] * n
    if len(laws) != n:
        raise ValueError(f"{argument('densities')} names {len(laws)} distributions, for {n} components.")
    if not all(hasattr(law, "ppf") for law in laws):
        raise ValueError(f"{argument('densities')} takes distributions such as scipy.stats.laplace().")
    quantiles = np.array([law.ppf(_LEVELS) for law in laws], float)
    usable = np.isfinite(quantiles).all(axis=1) & (np.ptp(quantiles[:, _MATCHED], axis=1) > 0)
    if not usable.all():
        raise ValueError(f"Distribution {usable.argmin()} of {argument('densities')} is invalid or constant.")
    return quantiles


class _CrossEntropy(OutputEntropy):
    """The mean of -log p over the outputs, for densities p that stay as they are."""

    def __init__(self, Z: Samples, scale: np.ndarray, known: SplineDensities) -> None:
        super().__init__(Z, scale)
        self.known, self._log_density = known, known.log_density()

    def move(self, W: np.ndarray, start: SplineDensities | None = None) -> Self:
        return super().move(W, self.known)

    def _fit(self, mass: np.ndarray, start: SplineDensities | None) -> SplineDensities:
        return replace(self.known, mass=mass, loss=-np.vecdot(mass, self._log_density) / mass[0].sum())


def _centred(rows: np.ndarray) -> np.ndarray:
    return rows - rows.mean(axis=1, keepdims=True)


def _in_order_of(quantiles: np.ndarray, rows: np.ndarray, W: np.ndarray) -> np.ndarray:
    """The rows of ``W``, ordered and signed so that each output has the shape of its law."""
    observed = unit_rows(_centred(np.quantile(rows @ W.T, _LEVELS[_MATCHED], axis=0).T))
    laws = unit_rows(_centred(quantiles[:, _MATCHED]))
    upright, flipped = laws @ observed.T, -laws @ observed[:, ::-1].T
    which, order = linear_sum_assignment(np.maximum(upright, flipped), maximize=True)
    return W[order] * np.where(flipped > upright, -1, 1)[which, order, None]


def _placed(quantiles: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """The laws' quantiles, at the location and scale of the columns of ``Y``."""
    observed, laws = np.quantile(Y, _LEVELS[_MATCHED], axis=0).T, quantiles[:, _MATCHED]
    scale = np.vecdot(_centred(laws), observed) / np.vecdot(_centred(laws), laws)
    return (quantiles - laws.mean(axis=1)[:, None]) * scale[:, None] + observed.mean(axis=1)[:, None]


def maximize_likelihood(Z: Samples, W: np.ndarray, quantiles: np.ndarray, search: Search) -> Solution:
    """The maximum next to ``W``, with its rows in the order of the laws that have these ``quantiles``."""
    rows = to_numpy(subsample(Z, 2**16))
    W = _in_order_of(quantiles, rows, W)
    Y = rows @ W.T
    scale = robust_scale(Y.astype(np.float32))
    mass = histograms(_placed(quantiles, Y / scale).T)
    known = fit_densities(mass * (_SHARPNESS * len(Z) / _N_QUANTILES))
    model = Densities(_CrossEntropy(Z, scale, known))
    return search.descend(MutualInformation(model), W, final=True)
