"""The map that sets wild rows aside, and a survey of the rows that it would change.

A row is set aside by putting the mean of the ordinary rows in its place, so that every other row keeps
its place in time.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import bdtrc

from ..._blocks import Samples, like, pieces, sum_shares, to_numpy
from ..._core.linalg import adjoint, unit_rows

_ALIGNED = 0.01  # the squared sine of an angle that counts as none
_BY_CHANCE = 0.005
_ABSURD = 1e8  # deviations: no source reaches this far


def directions(rows: np.ndarray) -> np.ndarray:
    """The rows that are not zero, at length one, however large they are."""
    rows = rows[rows.any(axis=1)]
    return unit_rows(rows / abs(rows).max(axis=1, keepdims=True))


def all_alike(X: np.ndarray) -> np.ndarray:
    """Which rows hold one value, such as -9999, in every channel."""
    alike = (X[:, 0] == X[:, -1]) & (X.shape[1] > 1)
    alike[alike] = (X[alike] == X[alike, :1]).all(axis=1)
    return alike


@dataclass(frozen=True)
class Taming:
    """A map of rows that moves those lying far from ``origin``, as ``metric`` measures, to the origin."""

    origin: np.ndarray
    metric: np.ndarray  # whitens the ordinary rows
    filler: np.ndarray | None = None  # a row that stands for a dropout, however near it lies
    lenient: bool = False  # sets aside only the filler and absurd values
    spared: np.ndarray | None = None  # patterns, as rows, along which a far row is left alone

    @property
    def radius(self) -> float:
        """Whitened rows of a clean recording hardly pass this. Twice as far out, a row is far."""
        return 3 * np.sqrt(len(self.metric)) + 3

    def _misalignment(self, offsets: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        """Entry (i, j) is below 1 if far row i is an ordinary row plus some of pattern j."""
        Z = offsets @ self.metric.T
        cosine = abs(directions(Z) @ adjoint(directions(patterns @ self.metric.T)))
        with np.errstate(over="ignore"):
            return (1 - cosine**2) / np.maximum(_ALIGNED, self.radius**2 / np.vecdot(Z, Z).real)[:, None]

    def gather_on(self, patterns: np.ndarray, offsets: np.ndarray, own: int = 0) -> np.ndarray:
        """On which patterns these far rows gather beyond chance, not counting each pattern's ``own`` row.

        Of the rows that lie within three times the leeway, scattered ones would fall within it by volume.
        """
        apart = self._misalignment(offsets, patterns)
        on, near = (apart < 1).sum(axis=0) - own, (apart < 9).sum(axis=0) - own
        chance = 3.0 ** (1 - max(len(self.metric), 2))
        level = _BY_CHANCE / max(own * len(offsets), 1)  # where every row is a pattern, each is one more try
        return (on > 0) & (bdtrc(np.maximum(on - 1, 0), near, chance) < level)

    def in_one_channel(self, offsets: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """Which of these far rows stand out in a single channel, as a pop of one electrode does."""
        return (abs(offsets) > self.radius / 2 * deviation).sum(axis=1) <= 1

    def wild(self, X: np.ndarray) -> np.ndarray:
        """The numbers of the rows to be set aside."""
        Z = (X - self.origin) @ self.metric.T
        with np.errstate(over="ignore"):
            distance = np.sqrt(np.vecdot(Z, Z).real)
        rows = np.flatnonzero(distance > (_ABSURD if self.lenient else 2 * self.radius))
        if len(rows) and self.spared is not None and len(self.spared):
            astray = (self._misalignment(X[rows] - self.origin, self.spared) >= 1).all(axis=1)
            rows = rows[astray | (distance[rows] > _ABSURD)]
        return (
            rows if self.filler is None else np.union1d(rows, np.flatnonzero((self.filler == X).all(axis=1)))
        )

    def __call__(self, block: Any) -> Any:
        X = to_numpy(block).copy()
        X[self.wild(X)] = self.origin if X.dtype.kind in "fc" else self.origin.round()
        return like(block, X)

    def sparing(self, patterns: np.ndarray) -> Self:
        """This taming, with more patterns spared."""
        return replace(
            self, spared=patterns if self.spared is None else np.concatenate([self.spared, patterns])
        )


def _find_wild(taming: Taming, X: Any) -> tuple[int, list[np.ndarray]]:
    blocks = (to_numpy(X[rows]) for rows in pieces(X))
    wild = np.concatenate([block[taming.wild(block)] for block in blocks])
    telling = wild[~all_alike(wild) & (wild != taming.filler).any(axis=1)]
    return len(wild), list(telling[:: len(telling) // 500 + 1] - taming.origin)


def survey(taming: Taming, X: Samples) -> tuple[int, np.ndarray, np.ndarray]:
    """How many rows of ``X`` are wild; some of those, less the origin; and which of these recur."""
    count, found = sum_shares(partial(_find_wild, taming), X)
    rows = np.reshape(found[:: len(found) // 2000 + 1], (-1, X.shape[1]))
    return count, rows, taming.gather_on(rows, rows, own=1)
