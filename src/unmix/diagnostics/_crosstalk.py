"""The crosstalk of each source into each output: by sampling error, by a poor fit, and by drift.

The reference is the default estimator, which is close to efficient. Its sampling error follows from the
scatter of its estimating equations over blocks of time (a sandwich estimate), so no source model need be
true. Any other model lies at some distance from the reference, and the squares of the two add.
"""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import fft
from scipy.special import stdtrit

from .._ica.choice import Equations
from .._ica.estimator import ICA
from .._ica.series import Series
from .._optimize import lifted, pair_solver
from ._equations import estimating_equations

UNKNOWN = 0.5
"""The power of the crosstalk between two outputs that are an arbitrary rotation of their sources."""

_RESOLUTION = 1 / 16  # two cells of the densities' grid, within which a sharp peak may lie anywhere
_BY_CHANCE = 2.5  # standard errors of contrast, which a pair without any exceeds once in 23 times
_BY_CHANCE_IF_DEPENDENT = 5.0  # as all spherical pairs but Gaussian ones are; a group offers many to search
# The same as a function of a pair's ``common_volatility``; set on the calibration suite's spherical data.
_BY_CHANCE_BY_VOLATILITY = (0.6, 1.5, 4.0, 9.0), (_BY_CHANCE, 4.0, 6.0, 9.0)
_WEAK_CONTRAST = 6.0
_FEWEST_BLOCKS = 16  # for a drift to stand out from their scatter
_DRIFT_LEVEL = 0.01  # per component


class Suspicion(NamedTuple):
    """The signs that a pair is spherical, each ``(n, n)``: dependence, and ``common_volatility``."""

    dependent: np.ndarray
    volatility: np.ndarray


@dataclass(frozen=True)
class Crosstalk:
    """Powers relative to an output's own source.

    Attributes
    ----------
    variance : ndarray of shape (n, n)
        Entry (i, j), of source j in output i: what chance leaves in the reference.
    offset : ndarray of shape (n, n)
        What the reference would take out of the model.
    drift : ndarray of shape (n,)
        What a mixing that changes adds, where it is farthest from its average.
    """

    variance: np.ndarray
    offset: np.ndarray
    drift: np.ndarray


def _scatter_and_drift(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the blocks' Newton ``steps`` into the variance of their sum, and a slow drift about it.

    Steps and drift are ``(n_blocks, n, n)``. A slow cosine belongs to the drift if it stands out from the
    faster ones, by Student's t.
    """
    n_blocks, n = steps.shape[:2]
    n_slow = n_blocks // 4
    cosines = fft.dct(steps * n_blocks, axis=0, norm="ortho", overwrite_x=True)
    cosines[0] = 0
    total, slow, fast = _squares(cosines), cosines[1 : n_slow + 1], cosines[n_slow + 1 :]
    limit = stdtrit(len(fast), _DRIFT_LEVEL / (2 * max(n_slow, 1) * (n - 1))) ** 2
    slow *= (slow**2 > limit * _squares(fast) / len(fast)) & (n_blocks >= _FEWEST_BLOCKS)
    fast[:] = 0
    freedom = n_blocks - 1 - np.count_nonzero(slow, axis=0)
    scatter = (total - _squares(slow)) / (n_blocks * freedom)
    return scatter, fft.idct(cosines, axis=0, norm="ortho", overwrite_x=True)


def _squares(stack: np.ndarray) -> np.ndarray:
    return np.einsum("bij,bij->ij", stack, stack)


def allowing_for_chance(variance: np.ndarray, by_chance: np.ndarray) -> np.ndarray:
    """The variances with each pair's curvature reduced by what the search finds where there is none.

    A pair's contrast is close to a cosine of four times its angle, whose amplitude is z = 1 / (4 s) times its
    own standard error if s is that of the angle. Without any contrast, z^2 is chi-square(2), and s comes out
    at a harmless 0.1 or 0.2.
    """
    left = 1 - (4 * by_chance) ** 2 * np.minimum(variance, variance.T)
    return np.minimum(variance / np.maximum(left, 1e-6), UNKNOWN)


def _contrast_by_chance(variance: np.ndarray, suspicion: Suspicion) -> np.ndarray:
    """How many standard errors of contrast each pair must beat: more, the more it looks spherical.

    Outputs with little contrast between them are pooled, as a whole group of them shares one volatility.
    """
    weak = np.minimum(variance, variance.T) > (4 * _WEAK_CONTRAST) ** -2
    group = weak | np.eye(len(variance), dtype=bool)
    size = group.sum(axis=1)
    pooled = np.vecdot(group @ suspicion.volatility, group) / np.sqrt(np.maximum(2 * size * (size - 1), 1))
    volatility = np.maximum(np.maximum(pooled, pooled[:, None]), suspicion.volatility)
    least = np.where(suspicion.dependent, _BY_CHANCE_IF_DEPENDENT, _BY_CHANCE)
    return np.maximum(least, np.interp(volatility, *_BY_CHANCE_BY_VOLATILITY))


def _sampling_error(equations: Equations, suspicion: Suspicion) -> tuple[np.ndarray, ...]:
    """The variance of the equations' solution, the Newton step towards it, and its slow drift."""
    h = lifted(equations.slopes, 1e-6)
    solve, steps = pair_solver(h), np.empty(equations.terms.shape, np.float32)
    for step, terms in zip(steps, equations.terms, strict=True):
        step[:] = solve(terms)
    scatter, drift = _scatter_and_drift(steps)
    # Periodic signals make all blocks err alike, and samples on a sharp peak have no score at all.
    expected = h.T / (h * h.T - 1) / equations.n_samples
    variance = np.maximum(scatter, expected) + _RESOLUTION**2 / equations.n_samples
    variance *= 1 - np.eye(len(h))
    variance = allowing_for_chance(variance, _contrast_by_chance(variance, suspicion))
    return variance, steps.sum(axis=0), drift


def is_own_reference(model: Any) -> bool:
    """Whether the model is the default, and has converged."""
    return type(model) is ICA and model.converged_ and hasattr(model, "source_models_")


def fit_reference(outputs: Series, time_structure: str | bool) -> ICA | None:
    """The default, fitted to a model's ``outputs`` and started from them. None if those are collinear."""
    start = np.eye(outputs.Z.shape[1])
    reference = ICA(outliers=None, time_structure=time_structure, components_init=start)
    with warnings.catch_warnings(action="ignore"):
        try:
            return reference.fit(outputs.Z, edges=outputs.segments[:, 0])
        except ValueError:
            return None


def crosstalk(outputs: Series, reference: ICA, suspicion: Suspicion, mixing: np.ndarray | None) -> Crosstalk:
    """The crosstalk in the standardized ``outputs`` of the ``reference``, or in a model that mixes those.

    ``mixing`` takes the reference's outputs to that model's, and is None if the two are one.
    """
    n = outputs.Z.shape[1]
    equations = estimating_equations(outputs, reference.source_models_, reference.tile_shape_)
    variance, step, drift = _sampling_error(equations, suspicion)
    del equations
    apart = reference.identifiable_ | reference.identifiable_[:, None]
    variance = np.where(apart, variance, UNKNOWN) * (1 - np.eye(n))
    known = variance < UNKNOWN
    drift *= known
    if mixing is None:
        held = reference.source_models_ == "pulses"  # these solve no equation, but are kept uncorrelated
        offset = np.where(held | held[:, None], 0, step * known)
    else:
        offset = mixing / abs(mixing.diagonal()[:, None]).clip(1e-3) * (1 - np.eye(n))
    return Crosstalk(variance, offset**2, np.vecdot(drift, drift).max(axis=0).astype(float))
