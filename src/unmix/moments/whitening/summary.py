"""The mean and covariance of a recording, in one pass and at any scale."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._blocks import Samples, add_up, centred, column_sums, like, pieces, sum_shares


@dataclass(frozen=True)
class Summary:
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
        return add_up(map(of_piece, pieces(X)))


def _spread(X: Any, origin: np.ndarray) -> Any:
    with np.errstate(all="ignore"):
        return add_up(column_sums(abs(X[rows] - like(X, origin, origin.dtype))) for rows in pieces(X))


def summarize(X: Samples, origin: np.ndarray) -> Summary:
    """The moments of ``X``, accumulated about a ``typical_row``. Bad values give NaN."""
    first, second = sum_shares(partial(_sums, origin=origin, unit=None), X)
    size, unit = second.diagonal().real, np.ones(len(origin))
    with np.errstate(all="ignore"):
        if np.isfinite(first).all() and not np.all((size < 1e250) & ((size > 1e-250) | (first == 0))):
            # Squares have left the range of a float. Count again, in units of the values' size.
            unit = sum_shares(partial(_spread, origin=origin), X).astype(float) / len(X)
            unit[unit == 0] = 1
            first, second = sum_shares(partial(_sums, origin=origin, unit=unit), X)
        shift = first / len(X)
        covariance = second / len(X) - shift[:, None] * shift.conj()
        deviation = np.sqrt(np.maximum(covariance.diagonal().real, 0))
        divisor = np.where(deviation == 0, np.inf, deviation)
        return Summary(
            origin + shift * unit, deviation * unit, covariance / divisor / divisor[:, None], len(X)
        )
