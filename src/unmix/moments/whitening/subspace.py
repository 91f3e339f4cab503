"""Which directions of a recording are real, which are strongest, and the matrix that whitens them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._core.linalg import adjoint, leading_phase
from .rounding import largest_step, rounding_step
from .summary import Summary

_RESOLVED = 1e-12  # of the largest eigenvalue of the correlation
_ABOVE_ROUNDING = 4  # times the variance of rounding
_BEYOND_ROUNDING = 0.05  # an eigenvalue that not even the coarsest rounding accounts for
_OTHER_UNIT = 15


@dataclass(frozen=True)
class Whitening:
    """z = matrix (x - mean) has unit covariance, and x - mean = basis z within the kept subspace."""

    mean: np.ndarray
    matrix: np.ndarray
    basis: np.ndarray
    deviation: np.ndarray
    scale: np.ndarray  # per channel: the size shared by the channels of its kind and unit
    rank: int


def _too_wide(deviation: np.ndarray) -> bool:
    return bool(deviation.min() < deviation.max() / _OTHER_UNIT)


def shared_scale(summary: Summary) -> np.ndarray:
    """Per channel, the typical deviation of the channels of its kind and unit.

    Arrays carry no units, so kinds are told apart by wide gaps in size. A group that is small and
    correlates with nothing is no other unit: its channels are nearly dead.
    """
    deviation = summary.deviation
    scale = np.full(len(deviation), size := deviation.max())
    if not _too_wide(deviation):
        return scale
    live = np.argsort(-deviation, kind="stable")[: np.count_nonzero(deviation)]
    runs = np.split(live, 1 + np.flatnonzero(deviation[live[1:]] < deviation[live[:-1]] / _OTHER_UNIT))
    apart = abs(summary.correlation) * (1 - np.eye(len(deviation)))
    # A run of sizes that is itself too wide for one unit gives no clue, so each channel stands alone.
    for group in (g for run in runs for g in (run[:, None] if _too_wide(deviation[run]) else [run])):
        shared = apart[group].max()
        if group[0] == live[0] or shared > max(0.1, 4.5 / np.sqrt(summary.n_samples)):
            size = deviation[group[len(group) // 2]]
        scale[group] = size
    return scale


def _principal_axes(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1] / leading_phase(vectors[:, ::-1])


def _full_whitening(summary: Summary, probe: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and basis, for standardized channels, of every direction that stands above rounding."""
    correlation, live = summary.correlation, summary.deviation > 0
    values, vectors = np.linalg.eigh(correlation)

    def noise_by(step_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        step = (0 if probe is None else step_of(probe)) / np.where(live, summary.deviation, 1)
        return np.sqrt(np.minimum(_ABOVE_ROUNDING * step**2 / 12, _BEYOND_ROUNDING) + _RESOLVED * values[-1])

    if values[0] < _BEYOND_ROUNDING and values[0] <= noise_by(largest_step).max() ** 2:
        noise = noise_by(rounding_step)
        power, axes = _principal_axes(correlation / noise / noise[:, None])
        if power[-1] <= 1:
            axes, root = axes[:, power > 1] * live[:, None], np.sqrt(power[power > 1])
            return adjoint(axes / root) / noise, noise[:, None] * axes * root
    # The symmetric root does not depend on how the eigenvectors happen to come out.
    root = np.sqrt(values)
    return (vectors / root) @ adjoint(vectors), (vectors * root) @ adjoint(vectors)


def find_whitening(
    summary: Summary, at_most: int | None = None, probe: np.ndarray | None = None
) -> Whitening:
    """The whitening of the real directions, or of the ``at_most`` strongest.

    ``probe`` holds some rows as they were stored, from which their rounding is judged.
    """
    if not summary.deviation.any():
        raise ValueError("Every channel of X is constant, so there is nothing to separate.")
    matrix, basis = _full_whitening(summary, probe)
    rank, scale = len(matrix), shared_scale(summary)
    if at_most is not None and at_most < rank:
        weight = summary.deviation / scale
        power, axes = _principal_axes(summary.correlation * weight * weight[:, None])
        matrix = adjoint(axes[:, :at_most] / np.sqrt(power[:at_most])) * weight
        basis = summary.correlation @ adjoint(matrix)
    deviation = np.where(summary.deviation > 0, summary.deviation, 1)
    return Whitening(
        summary.mean, matrix / deviation, basis * deviation[:, None], summary.deviation, scale, rank
    )
