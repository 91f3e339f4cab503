"""The mean and covariance of a recording, in one pass and at any scale.

Which directions of a recording are real, which are strongest, and the matrix that whitens them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._backend import Samples, add_up, cache_chunks, centred, column_sums, like, sum_chunks
from .._utils.linalg import adjoint, leading_phase
from ._quantization import largest_step, quantization_step


@dataclass(frozen=True)
class Moments:
    """First and second moments, split so that no unit can overflow them.

    A constant channel has deviation 0, and zeros for its row and column of the correlation.
    """

    mean: np.ndarray
    deviation: np.ndarray
    correlation: np.ndarray
    n_samples: int


def typical_row(probe: np.ndarray) -> np.ndarray:
    """A row near the median of ``probe``, in double precision.

    Sums about it lose no precision to an offset, and are exactly zero for a constant channel.
    """
    with np.errstate(all="ignore"):
        rows = probe[:: -(-len(probe) // 64)].astype(complex if probe.dtype.kind == "c" else float)
        distance = abs(rows - np.sort(rows.real, axis=0)[len(rows) // 2])
        return rows[(distance / (distance.max(axis=0) + np.finfo(float).tiny)).sum(axis=1).argmin()]


def _sums(X: Any, origin: np.ndarray, unit: np.ndarray | None) -> tuple[Any, Any]:
    def of_piece(rows: slice) -> tuple[Any, Any]:
        block = centred(X[rows], origin, origin.dtype)
        if unit is not None:
            block /= like(X, unit, float)
        return column_sums(block), block.T @ block.conj()

    with np.errstate(all="ignore"):  # the caller finds bad values in the result
        return add_up(map(of_piece, cache_chunks(X)))


def _spread(X: Any, origin: np.ndarray) -> Any:
    with np.errstate(all="ignore"):
        return add_up(column_sums(abs(X[rows] - like(X, origin, origin.dtype))) for rows in cache_chunks(X))


def measure_moments(X: Samples, origin: np.ndarray) -> Moments:
    """The moments of ``X``, accumulated about a ``typical_row``. Bad values give NaN."""
    first, second = sum_chunks(partial(_sums, origin=origin, unit=None), X)
    size, unit = second.diagonal().real, np.ones(len(origin))
    with np.errstate(all="ignore"):
        if np.isfinite(first).all() and not np.all((size < 1e250) & ((size > 1e-250) | (first == 0))):
            # Squares have left the range of a float. Count again, in units of the values' size.
            unit = sum_chunks(partial(_spread, origin=origin), X).astype(float) / len(X)
            unit[unit == 0] = 1
            first, second = sum_chunks(partial(_sums, origin=origin, unit=unit), X)
        shift = first / len(X)
        covariance = second / len(X) - shift[:, None] * shift.conj()
        deviation = np.sqrt(np.maximum(covariance.diagonal().real, 0))
        divisor = np.where(deviation == 0, np.inf, deviation)
        return Moments(
            origin + shift * unit, deviation * unit, covariance / divisor / divisor[:, None], len(X)
        )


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


def shared_scale(summary: Moments) -> np.ndarray:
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


def _full_whitening(summary: Moments, probe: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and basis, for standardized channels, of every direction that stands above rounding."""
    correlation, live = summary.correlation, summary.deviation > 0
    values, vectors = np.linalg.eigh(correlation)

    def noise_by(step_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        step = (0 if probe is None else step_of(probe)) / np.where(live, summary.deviation, 1)
        return np.sqrt(np.minimum(_ABOVE_ROUNDING * step**2 / 12, _BEYOND_ROUNDING) + _RESOLVED * values[-1])

    if values[0] < _BEYOND_ROUNDING and values[0] <= noise_by(largest_step).max() ** 2:
        noise = noise_by(quantization_step)
        power, axes = _principal_axes(correlation / noise / noise[:, None])
        if power[-1] <= 1:
            axes, root = axes[:, power > 1] * live[:, None], np.sqrt(power[power > 1])
            return adjoint(axes / root) / noise, noise[:, None] * axes * root
    # The symmetric root does not depend on how the eigenvectors happen to come out.
    root = np.sqrt(values)
    return (vectors / root) @ adjoint(vectors), (vectors * root) @ adjoint(vectors)


def find_whitening(
    summary: Moments, at_most: int | None = None, probe: np.ndarray | None = None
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
