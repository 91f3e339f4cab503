"""The moments of a recording, its rank, and the matrix that whitens its real or strongest directions."""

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

    def principal_axes(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variances and axes of the standardized channels times ``weight``, the strongest first."""
        values, vectors = np.linalg.eigh(self.correlation * weight * weight[:, None])
        return values[::-1], vectors[:, ::-1] / leading_phase(vectors[:, ::-1])

    def correlated(self, channels: np.ndarray, level: float) -> bool:
        """Whether any of these channels correlates with another channel above ``level``."""
        return any(np.delete(abs(self.row(j)), j).max() > level for j in channels)

    def row(self, channel: int) -> np.ndarray:
        """A row of the correlation."""
        return self.correlation[channel]

    def times(self, matrix: np.ndarray) -> np.ndarray:
        """The product of the correlation and ``matrix``."""
        return self.correlation @ matrix


class WideMoments(Moments):
    """The moments of fewer samples than channels, whose correlation would be far larger than the data.

    In its place stands a factor G of shape ``(n_channels, n_samples)``, so that the correlation is G G^H.
    """

    @classmethod
    def of(cls, X: np.ndarray, origin: np.ndarray) -> "WideMoments":
        with np.errstate(all="ignore"):  # the caller finds bad values in the result
            shift = (X - origin).mean(axis=0)
            G = (X - origin - shift).T
            unit = abs(G).max(axis=1)
            deviation = unit * (G / np.where(unit == 0, 1, unit)[:, None]).std(axis=1)
            G /= np.where(deviation == 0, np.inf, deviation * np.sqrt(len(X)))[:, None]
        return cls(origin + shift, deviation, G, len(X))

    def principal_axes(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        vectors, roots, _ = np.linalg.svd(self.correlation * weight[:, None], full_matrices=False)
        return roots**2, vectors / leading_phase(vectors)

    def row(self, channel: int) -> np.ndarray:
        return (self.correlation @ self.correlation[channel].conj()).conj()

    def times(self, matrix: np.ndarray) -> np.ndarray:
        return self.correlation @ (adjoint(self.correlation) @ matrix)


def typical_row(rows: np.ndarray) -> np.ndarray:
    """A row near the median of ``rows``, in double precision.

    Sums about it lose no precision to an offset, and are exactly zero for a constant channel.
    """
    with np.errstate(all="ignore"):
        rows = rows[:: -(-len(rows) // 64)].astype(complex if rows.dtype.kind == "c" else float)
        distance = abs(rows - np.sort(rows.real, axis=0)[len(rows) // 2])
        return rows[(distance / (distance.max(axis=0) + np.finfo(float).tiny)).sum(axis=1).argmin()]


def _sums(X: Any, origin: np.ndarray, unit: np.ndarray | None) -> tuple[Any, Any]:
    def of_chunk(rows: slice) -> tuple[Any, Any]:
        block = centred(X[rows], origin, origin.dtype)
        if unit is not None:
            block /= like(X, unit, float)
        return column_sums(block), block.T @ block.conj()

    with np.errstate(all="ignore"):  # the caller finds bad values in the result
        return add_up(map(of_chunk, cache_chunks(X)))


def _spread(X: Any, origin: np.ndarray) -> Any:
    with np.errstate(all="ignore"):
        return add_up(column_sums(abs(X[rows] - like(X, origin, origin.dtype))) for rows in cache_chunks(X))


def measure_moments(X: Samples, origin: np.ndarray) -> Moments:
    """The moments of ``X``, accumulated about a ``typical_row``. Bad values give NaN."""
    if isinstance(X, np.ndarray) and len(X) < X.shape[1]:
        return WideMoments.of(X, origin)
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
_ABOVE_QUANTIZATION = 4  # times the variance of the quantization noise
_BEYOND_QUANTIZATION = 0.05  # an eigenvalue that not even the coarsest quantization accounts for
_OTHER_UNIT = 15  # channels that differ in size by more are taken to be in different units


@dataclass(frozen=True)
class Whitening:
    """The map from channels x to uncorrelated variables z of unit variance, and back.

    Attributes
    ----------
    mean : ndarray of shape (n_channels,)
    matrix : ndarray of shape (n_components, n_channels)
        ``z = matrix @ (x - mean)``.
    basis : ndarray of shape (n_channels, n_components)
        ``x - mean = basis @ z``, within the subspace that is kept.
    deviation : ndarray of shape (n_channels,)
        Each channel's standard deviation.
    scale : ndarray of shape (n_channels,)
        The size that a channel shares with those of its kind and unit.
    rank : int
        The number of directions that stand above quantization noise.
    """

    mean: np.ndarray
    matrix: np.ndarray
    basis: np.ndarray
    deviation: np.ndarray
    scale: np.ndarray
    rank: int


def _too_wide(deviation: np.ndarray) -> bool:
    return bool(deviation.min() < deviation.max() / _OTHER_UNIT)


def shared_scale(moments: Moments) -> np.ndarray:
    """Per channel, the typical deviation of the channels of its kind and unit.

    Arrays carry no units, so kinds are told apart by wide gaps in size. A group that is small and
    correlates with nothing is no other unit: its channels are nearly dead.
    """
    deviation = moments.deviation
    scale = np.full(len(deviation), size := deviation.max())
    if not _too_wide(deviation):
        return scale
    live = np.argsort(-deviation, kind="stable")[: np.count_nonzero(deviation)]
    gaps = 1 + np.flatnonzero(deviation[live[1:]] < deviation[live[:-1]] / _OTHER_UNIT)
    groups: list[np.ndarray] = []
    for group in np.split(live, gaps):  # one that is itself too wide for a unit gives no clue
        groups += list(group[:, None]) if _too_wide(deviation[group]) else [group]
    for group in groups:
        if group[0] == live[0] or moments.correlated(group, max(0.1, 4.5 / np.sqrt(moments.n_samples))):
            size = deviation[group[len(group) // 2]]
        scale[group] = size
    return scale


def _full_whitening(moments: Moments, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """For standardized channels, the matrix and basis of all directions above quantization noise."""
    live = moments.deviation > 0
    values, vectors = moments.principal_axes(np.ones(len(live)))

    def noise_by(step_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        step = (0 if rows is None else step_of(rows)) / np.where(live, moments.deviation, 1)
        return np.sqrt(
            np.minimum(_ABOVE_QUANTIZATION * step**2 / 12, _BEYOND_QUANTIZATION) + _RESOLVED * values[0]
        )

    if values[-1] < _BEYOND_QUANTIZATION and values[-1] <= noise_by(largest_step).max() ** 2:
        noise = noise_by(quantization_step)
        power, axes = moments.principal_axes(1 / noise)
        if power[-1] <= 1:
            axes, root = axes[:, power > 1] * live[:, None], np.sqrt(power[power > 1])
            return adjoint(axes / root) / noise, noise[:, None] * axes * root
    # The symmetric root does not depend on how the eigenvectors happen to come out.
    root = np.sqrt(values)
    return (vectors / root) @ adjoint(vectors), (vectors * root) @ adjoint(vectors)


def find_whitening(
    moments: Moments, at_most: int | None = None, rows: np.ndarray | None = None, mixed_units: bool = True
) -> Whitening:
    """The whitening of the real directions, or of the ``at_most`` strongest.

    ``rows`` holds some rows as they were stored, from which their quantization is judged.
    """
    if not moments.deviation.any():
        raise ValueError("Every channel is constant, so there is nothing to separate.")
    matrix, basis = _full_whitening(moments, rows)
    rank = len(matrix)
    scale = shared_scale(moments) if mixed_units else np.full(len(moments.mean), moments.deviation.max())
    if at_most is not None and at_most < rank:
        weight = moments.deviation / scale
        power, axes = moments.principal_axes(weight)
        matrix = adjoint(axes[:, :at_most] / np.sqrt(power[:at_most])) * weight
        basis = moments.times(adjoint(matrix))
    deviation = np.where(moments.deviation > 0, moments.deviation, 1)
    return Whitening(
        moments.mean, matrix / deviation, basis * deviation[:, None], moments.deviation, scale, rank
    )
