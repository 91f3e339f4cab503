"""The mean and covariance of a recording, in one pass and at any scale."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._blocks import pieces, sum_shares
from .._core.checks import working_type


@dataclass(frozen=True)
class Summary:
    """First and second moments, split so that no unit can overflow them.

    A constant channel has deviation 0, and zeros for its row and column of the correlation.
    """

    mean: np.ndarray
    deviation: np.ndarray
    correlation: np.ndarray


def _sums(X: np.ndarray, origin: np.ndarray, unit: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.zeros_like(origin), np.zeros((len(origin), len(origin)), origin.dtype)
    with np.errstate(all="ignore"):  # the caller finds bad values in the result
        for rows in pieces(X):
            block = np.subtract(X[rows], origin, dtype=origin.dtype)
            if unit is not None:
                block /= unit
            first += np.ones(len(block)) @ block
            second += block.T @ block.conj()
    return first, second


def typical_row(probe: np.ndarray) -> np.ndarray:
    """The row of ``probe`` that lies nearest its median.

    Sums about it lose no precision to an offset, and are exactly zero for a constant channel.
    """
    rows = probe[:: -(-len(probe) // 64)]
    distance = abs(rows - np.sort(rows.real, axis=0)[len(rows) // 2])
    return rows[(distance / np.maximum(distance.max(axis=0), np.finfo(float).tiny)).sum(axis=1).argmin()]


def summarize(X: np.ndarray, origin: np.ndarray) -> Summary:
    """The moments of ``X``, accumulated in double precision about ``origin``. Bad values give NaN."""
    origin, unit = origin.astype(working_type(X)), None
    first, second = sum_shares(partial(_sums, origin=origin, unit=None), X)
    with np.errstate(all="ignore"):
        size = second.diagonal().real
        if not np.all((size < 1e250) & ((size > 1e-250) | ((size == 0) & (first == 0)))):
            # Squares have left the range of a float. Count again, in units of the largest values.
            unit = np.max([abs(X[rows] - origin).max(axis=0) for rows in pieces(X)], axis=0).astype(float)
            unit[unit == 0] = 1
            first, second = sum_shares(partial(_sums, origin=origin, unit=unit), X)
        shift = first / len(X)
        covariance = second / len(X) - shift[:, None] * shift.conj()
        deviation = np.sqrt(np.maximum(covariance.diagonal().real, 0))
        divisor = np.where(deviation == 0, np.inf, deviation)
        correlation = covariance / divisor / divisor[:, None]
    unit = 1.0 if unit is None else unit
    return Summary(origin + shift * unit, deviation * unit, correlation)
