"""Taming the few wild rows that would otherwise own the covariance.

Far rows are first pulled in, keeping their direction. Once sources are known, those that lie along a
single source are given back, since a rare or heavy-tailed source is no glitch, and the rest are set aside.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._blocks import Samples, like, pieces, sum_shares, to_numpy
from .._core.linalg import adjoint, unit_rows
from .subspace import Whitening, find_whitening
from .summary import summarize

_OWNED = 0.25  # far rows matter once ordinary ones hold less than this share of some direction's variance
_MOST_FAR = 0.1  # more rows than this are part of the signal
_ALIGNED = 0.995
_RECURRING = 4


def _radius(n: int) -> float:
    """Twice a radius that whitened rows of a clean recording hardly pass."""
    return 6 * np.sqrt(n) + 6


@dataclass(frozen=True)
class Taming:
    """A map of rows that changes only those lying far from ``origin``, as ``metric`` measures."""

    origin: np.ndarray
    metric: np.ndarray  # whitens the ordinary rows
    spared: np.ndarray | None = None  # unit rows, in that metric: directions along which a row is left alone
    pull_in: bool = True  # else far rows are moved to the origin

    def wild(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the rows to be tamed, and their distances."""
        Z, radius = (X - self.origin) @ self.metric.T, _radius(len(self.metric))
        size = abs(Z).max(axis=1, initial=0)
        rows = np.flatnonzero(size > radius / np.sqrt(len(self.metric)))
        distance = np.linalg.norm(Z[rows] / size[rows, None], axis=1) * size[rows]  # cannot overflow
        far = distance > radius
        if self.spared is not None:
            cosine = abs(Z[rows] / distance[:, None] @ adjoint(self.spared)).max(axis=1, initial=0)
            far &= (cosine < _ALIGNED) & (distance * np.sqrt(1 - np.minimum(cosine, 1) ** 2) > radius / 2)
        return rows[far], distance[far]

    def __call__(self, block: Any) -> Any:
        X = to_numpy(block).astype(self.origin.dtype)
        rows, distance = self.wild(X)
        factor = self.pull_in * _radius(len(self.metric)) / 2 / distance
        X[rows] = self.origin + factor[:, None] * (X[rows] - self.origin)
        return like(block, X, X.dtype)

    def count(self, X: Samples) -> int:
        """How many rows of ``X`` are changed."""
        return int(sum_shares(partial(_count_wild, self), X))

    def sparing(self, patterns: np.ndarray) -> "Taming":
        """The taming that leaves rows along these columns alone, and sets the other far rows aside."""
        directions = (self.metric @ patterns).T
        return replace(self, spared=unit_rows(directions[directions.any(axis=1)]), pull_in=False)


def _count_wild(taming: Taming, X: Any) -> int:
    return sum(len(taming.wild(to_numpy(X[rows]))[0]) for rows in pieces(X))


def _wild_directions(taming: Taming, X: Any) -> tuple[list[np.ndarray]]:
    blocks = (to_numpy(X[rows]) for rows in pieces(X))
    return ([row for block in blocks for row in block[taming.wild(block)[0][:100]] - taming.origin][:500],)


def _sparing_recurrent(taming: Taming, X: Samples) -> Taming:
    """Spare the directions in which far rows recur. A reduction would else drop a rare source for good."""
    (rows,) = sum_shares(partial(_wild_directions, taming), X)
    if not rows:
        return taming
    Z = np.array(rows[:: -(-len(rows) // 1000)]) @ taming.metric.T
    Z = unit_rows(Z / abs(Z).max(axis=1, keepdims=True))
    return replace(taming, spared=Z[(abs(Z @ adjoint(Z)) > _ALIGNED).sum(axis=1) >= _RECURRING])


def find_taming(
    X: Samples, probe: np.ndarray, origin: np.ndarray, whitening: Whitening, at_most: int | None
) -> Taming | None:
    """The taming that ``X`` needs, if any. Clean data pays only for a look at the rows of ``probe``."""
    n = len(whitening.matrix)
    probe = probe[:: max(len(probe) // max(1000, 30 * n), 1)]
    if len(probe) < 10 * n:  # too few rows for any to be far
        return None
    ordinary, taming = probe, Taming(origin, whitening.matrix)
    for _ in range(30):
        rows, _ = taming.wild(ordinary)
        if len(rows) == 0:
            Z = (ordinary - origin) @ whitening.matrix.T
            Z -= Z.mean(axis=0)
            if np.linalg.eigvalsh(adjoint(Z) @ Z)[0] > _OWNED * len(Z):
                return None
            if taming.metric is not whitening.matrix:
                break
        ordinary = np.delete(ordinary, rows, axis=0)
        if (
            len(ordinary) < (1 - _MOST_FAR) * len(probe)
            or not (summary := summarize(ordinary, origin)).deviation.any()
        ):
            return None
        taming = Taming(origin, find_whitening(summary, at_most).matrix)
    return _sparing_recurrent(taming, X) if at_most is not None and at_most < X.shape[1] else taming
