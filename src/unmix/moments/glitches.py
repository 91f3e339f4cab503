"""Setting aside the few wild rows that would otherwise own the covariance.

A first fit is made without the far rows. Those that then turn out to lie along a single source are
given back, since a rare or heavy-tailed source is no glitch. A row is set aside by putting a typical
row in its place, so that every other row keeps its place in time.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._blocks import Samples, column_sums, like, pieces, sum_shares, to_numpy
from .._core.linalg import adjoint, unit_rows
from .subspace import Whitening, find_whitening
from .summary import summarize

_OWNED = 0.25  # far rows matter once ordinary ones hold less than this share of some direction's variance
_MOST_FAR = 0.1  # more rows than this are part of the signal
_OUTERMOST = 0.04
_ALIGNED = 0.995
_RECURRING = 4
_ROWS_PER_SOURCE = 10
_PLAINLY_NOT_GAUSSIAN = 50  # Jarque and Bera's statistic


def _directions(rows: np.ndarray) -> np.ndarray:
    rows = rows[rows.any(axis=1)]
    return unit_rows(rows / abs(rows).max(axis=1, keepdims=True))


@dataclass(frozen=True)
class Taming:
    """A map of rows that moves those lying far from ``origin``, as ``metric`` measures, to the origin."""

    origin: np.ndarray
    metric: np.ndarray  # whitens the ordinary rows
    spared: np.ndarray  # patterns, as rows, along which a far row is left alone

    @property
    def radius(self) -> float:
        """Whitened rows of a clean recording hardly pass this. Twice as far out, a row is far."""
        return 3 * np.sqrt(len(self.metric)) + 3

    def along(self, offsets: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        """Entry (i, j): whether far row i, less the origin, is an ordinary row plus some of pattern j."""
        Z = offsets @ self.metric.T
        cosine = abs(_directions(Z) @ adjoint(_directions(patterns @ self.metric.T)))
        with np.errstate(over="ignore"):
            return 1 - cosine**2 < np.maximum(1 - _ALIGNED**2, self.radius**2 / np.vecdot(Z, Z).real[:, None])

    def wild(self, X: np.ndarray) -> np.ndarray:
        """The numbers of the rows to be set aside."""
        Z = (X - self.origin) @ self.metric.T
        with np.errstate(over="ignore"):
            rows = np.flatnonzero(np.vecdot(Z, Z).real > 4 * self.radius**2)
        if len(rows) == 0 or len(self.spared) == 0:
            return rows
        filler = (X[rows] == X[rows, :1]).all(axis=1) & (X.shape[1] > 2)  # such as -9999 in every channel
        return rows[filler | ~self.along(X[rows] - self.origin, self.spared).any(axis=1)]

    def __call__(self, block: Any) -> Any:
        X = to_numpy(block).astype(self.origin.dtype)
        X[self.wild(X)] = self.origin
        return like(block, X, X.dtype)

    def sparing(self, patterns: np.ndarray) -> Self:
        """This taming, with more patterns spared."""
        return replace(self, spared=np.concatenate([self.spared, patterns]))


def _find_wild(taming: Taming, X: Any) -> tuple[int, list[np.ndarray]]:
    blocks = (to_numpy(X[rows]) for rows in pieces(X))
    wild = np.concatenate([block[taming.wild(block)] for block in blocks])
    return len(wild), list(wild[:: len(wild) // 500 + 1] - taming.origin)


def survey(taming: Taming, X: Samples) -> tuple[int, np.ndarray, np.ndarray]:
    """How many rows of ``X`` are wild; some of those, less the origin; and which of these recur."""
    count, found = sum_shares(partial(_find_wild, taming), X)
    rows = np.reshape(found[:: len(found) // 2000 + 1], (-1, X.shape[1]))
    return count, rows, taming.along(rows, rows).sum(axis=1) >= _RECURRING


def _owned(Z: np.ndarray) -> bool:
    """Whether these whitened rows lack most of the variance of some direction."""
    Z = Z - column_sums(Z) / len(Z)
    return bool(np.linalg.eigvalsh(adjoint(Z) @ Z)[0] < _OWNED * len(Z))


def _ordinary_whitening(
    probe: np.ndarray, origin: np.ndarray, whitening: Whitening, at_most: int | None
) -> Whitening | None:
    """The whitening of the rows that are not far, if the far ones own some direction of ``whitening``.

    Glitches that share a direction hide each other, so the search starts without the outermost rows.
    """
    Z = (probe - origin) @ whitening.matrix.T
    distance = np.vecdot(Z, Z).real
    inside = distance <= np.partition(distance, rank := int(len(Z) * (1 - _OUTERMOST)))[rank]
    if not _owned(Z.compress(inside, axis=0)):
        return None
    kept = np.ones(len(probe), bool)
    while True:
        if inside.mean() < 1 - _MOST_FAR or not (summary := summarize(probe[inside], origin)).deviation.any():
            return None
        kept[Taming(origin, find_whitening(summary, at_most).matrix, probe[:0]).wild(probe)] = False
        if np.array_equal(kept, inside):
            break
        inside = kept.copy()
    return find_whitening(summary, at_most, probe[inside]) if _owned(Z[inside]) else None


def find_taming(
    X: Samples, probe: np.ndarray, origin: np.ndarray, whitening: Whitening, at_most: int | None
) -> Taming | None:
    """The taming for a first fit, if ``X`` needs one. Clean data pays only for a look at ``probe``."""
    n = len(whitening.matrix)
    probe = probe[:: max(len(probe) // max(1000, 30 * n), 1)]
    if len(probe) < 10 * n or (ordinary := _ordinary_whitening(probe, origin, whitening, at_most)) is None:
        return None
    taming = Taming(origin, ordinary.matrix, probe[:0])
    count, rows, recurs = survey(taming, X)
    recurrent = rows[recurs]
    # A pattern that recurs outside the span of the ordinary rows is a source that no first fit could find.
    outside = recurrent - recurrent @ (ordinary.basis @ ordinary.matrix).T
    new = abs(outside / ordinary.scale).max(axis=1) > 0.02 * abs(recurrent / ordinary.scale).max(axis=1)
    return taming.sparing(recurrent[new]) if count else None


def _plainly_shaped(Y: np.ndarray) -> np.ndarray:
    """Which columns are plainly not Gaussian, leaving out the few faint samples of a rare source."""
    Y = Y - Y.mean(axis=0)
    Y[abs(Y) > 6 * abs(Y).mean(axis=0)] = 0
    Y /= Y.std(axis=0) + np.finfo(float).tiny
    skewness, kurtosis = (Y**3).mean(axis=0), (Y**4).mean(axis=0) - 3
    return len(Y) * (skewness**2 / 6 + kurtosis**2 / 24) > _PLAINLY_NOT_GAUSSIAN


def give_back(
    taming: Taming, X: Samples, probe: np.ndarray, unmixing: np.ndarray, mixing: np.ndarray
) -> Taming | None:
    """The taming that spares what the sources of a first fit explain; None if nothing is a glitch."""
    shaped = _plainly_shaped(((taming(probe) - taming.origin) @ unmixing.T).real)
    count, rows, recurs = survey(taming := taming.sparing(mixing.T), X)
    many = count > _ROWS_PER_SOURCE * np.count_nonzero(~shaped)
    if many and not shaped.any():  # the ordinary rows are silence, and the far ones the signal
        return None
    # The first fit cannot place rare sources that are Gaussian while at rest. So rows that recur, or
    # are many, count as glitches only if they cut across sources that were plainly found.
    energy = abs(_directions(rows @ unmixing.T)) ** 2
    across = energy @ shaped - energy.max(axis=1) * shaped[energy.argmax(axis=1)]
    return taming.sparing(rows[recurs & (across < 0.1) | many & (energy @ shaped < 0.1)])
