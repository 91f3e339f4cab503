"""The map that sets wild rows aside, and a survey of the rows that it would change.

A row is set aside by putting the mean of the ordinary rows in its place, so that every other row keeps
its place in time.

Finding the few wild rows that would otherwise own the covariance.

All but the last step look only at a probe of some thousand rows.

1. Drop a *filler*: one row that a logger repeats during dropouts.
2. Whiten the *core*, the innermost rows, if the others own some direction. Clean data stops here.
3. Grow the core to all *ordinary* rows: those that its whitening does not find far.
4. Survey the far rows of the whole recording, and spare any that only a source of its own can explain.

A first fit is made without the far rows. ``rare_sources`` then gives back those that belong to a source.

Giving back the far rows that a first fit explains, since a rare or heavy-tailed source is no glitch.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import bdtrc

from .._backend import Samples, cache_chunks, column_sums, like, sum_chunks, to_numpy
from .._utils.linalg import adjoint, unit_rows
from .._utils.validation import skewness_and_kurtosis
from ._whitening import Whitening, find_whitening, measure_moments, typical_row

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
    blocks = (to_numpy(X[rows]) for rows in cache_chunks(X))
    wild = np.concatenate([block[taming.wild(block)] for block in blocks])
    telling = wild[~all_alike(wild) & (wild != taming.filler).any(axis=1)]
    return len(wild), list(telling[:: len(telling) // 500 + 1] - taming.origin)


def survey(taming: Taming, X: Samples) -> tuple[int, np.ndarray, np.ndarray]:
    """How many rows of ``X`` are wild; some of those, less the origin; and which of these recur."""
    count, found = sum_chunks(partial(_find_wild, taming), X)
    rows = np.reshape(found[:: len(found) // 2000 + 1], (-1, X.shape[1]))
    return count, rows, taming.gather_on(rows, rows, own=1)


_OWNED = 0.25  # far rows matter once ordinary ones hold less than this share of some direction's variance
_OUTERMOST = 0.08  # the share of rows that the search leaves out at first
_MOST_FAR = 0.1  # more rows than this are part of the signal, unless they hold a filler value
_MOST_FILLED = 0.4


def _owned(Z: np.ndarray) -> bool:
    """Whether these whitened rows lack most of the variance of some direction."""
    Z = Z - column_sums(Z) / len(Z)
    return bool(np.linalg.eigvalsh(adjoint(Z) @ Z)[0] < _OWNED * len(Z))


def _filled(probe: np.ndarray) -> np.ndarray:
    """Which rows may hold a filler: an extreme value that some channel repeats, in a minority of rows."""
    channels, filled = np.ascontiguousarray(probe.real.T), np.zeros(len(probe), bool)
    for extreme in (channels.min(axis=1), channels.max(axis=1)):
        at = channels == extreme[:, None]
        if np.count_nonzero(at) > len(at):
            count = at.sum(axis=1)
            filled |= at[(count > 2) & (count < _MOST_FILLED * len(probe))].any(axis=0)
    return filled & (np.count_nonzero(filled) < _MOST_FILLED * len(probe))


def _whitening_of(rows: np.ndarray, at_most: int | None, *, exact: bool = False) -> Whitening | None:
    """The whitening of a few rows, None if they are constant. ``exact`` also judges their rounding."""
    summary = measure_moments(rows, typical_row(rows))
    return find_whitening(summary, at_most, rows if exact else None) if summary.deviation.any() else None


def _core(
    probe: np.ndarray, filled: np.ndarray, whitening: Whitening, at_most: int | None
) -> Whitening | None:
    """The whitening of the innermost rows, if the others own some direction of ``whitening``.

    Large glitches hide smaller ones, so the outermost rows are sought again until they own nothing.
    """
    core, rank = None, int(len(probe) * (1 - _OUTERMOST))
    for _ in range(10):
        Z = (probe - whitening.mean) @ whitening.matrix.T
        distance = np.where(filled, 0, np.vecdot(Z, Z).real)
        inside = ~filled & (distance <= np.partition(distance, rank)[rank])
        if not _owned(Z.compress(inside, axis=0)) or (inner := _whitening_of(probe[inside], at_most)) is None:
            break
        core = whitening = inner
    return core


def _ordinary_whitening(probe: np.ndarray, whitening: Whitening, at_most: int | None) -> Whitening | None:
    """The whitening of the rows that are not far, if the far ones own some direction of ``whitening``."""
    filled, inside, count = _filled(probe), np.ones(len(probe), bool), 0
    ordinary = _core(probe, filled, whitening, at_most)
    while ordinary is not None:
        inside[Taming(ordinary.mean, ordinary.matrix).wild(probe)] = False
        if (inside | filled).mean() < 1 - _MOST_FAR:
            break
        before, count = count, int(inside.sum())
        if count == before:
            owned = _owned((probe[inside] - ordinary.mean) @ whitening.matrix.T)
            return _whitening_of(probe[inside], at_most, exact=True) if owned else None
        ordinary = _whitening_of(probe[inside], at_most)
    return None


def _find_filler(probe: np.ndarray) -> np.ndarray | None:
    """The one row that repeats, or has one value throughout, if it lies outside the bulk of the others.

    The row at which sparse sources rest repeats too, but that lies near their mean.
    """
    suspect = all_alike(probe)
    again = np.flatnonzero(probe[1:, 0] == probe[:-1, 0])
    suspect[again[(probe[again] == probe[again + 1]).all(axis=1)]] = True
    if np.count_nonzero(suspect) < 2:
        return None
    row = typical_row(probe[suspect])
    filled = (probe == row).all(axis=1)
    if filled[suspect].mean() < 0.8 or filled.mean() > _MOST_FILLED:
        return None
    if (others := _whitening_of(probe[~filled], None)) is None:
        return None
    return row if np.linalg.norm(others.matrix @ (row - others.mean)) > np.sqrt(1.5 * others.rank) else None


def find_taming(X: Samples, probe: np.ndarray, whitening: Whitening, at_most: int | None) -> Taming | None:
    """The taming for a first fit, if ``X`` needs one. Clean data pays only for a look at ``probe``."""
    n = len(whitening.matrix)
    probe = probe[:: max(len(probe) // max(1000, 30 * n), 1)]
    if len(probe) < 10 * n:
        return None
    if (filler := _find_filler(probe)) is not None:
        probe = probe[(probe != filler).any(axis=1)]
        whitening = _whitening_of(probe, at_most, exact=True) or whitening
    if (ordinary := _ordinary_whitening(probe, whitening, at_most)) is None:
        return None if filler is None else Taming(whitening.mean, whitening.matrix, filler, lenient=True)
    taming = Taming(ordinary.mean, ordinary.matrix, filler)
    count, rows, recurs = survey(taming, X)
    # A pattern that recurs outside the span of the ordinary rows is a source that no first fit could find.
    outside = rows - rows @ (ordinary.basis @ ordinary.matrix).T
    new = abs(outside / ordinary.scale).max(axis=1) > 0.02 * abs(rows / ordinary.scale).max(axis=1)
    if ordinary.rank > len(ordinary.matrix):  # but after a reduction, any one channel lies outside
        new &= ~taming.in_one_channel(rows, ordinary.deviation)
    return taming.sparing(rows[recurs & new]) if count else None


_FAINT = 6  # mean absolute values, beyond which a sample may be the foot of a rare source
_PLAINLY_NOT_GAUSSIAN = 30  # Jarque and Bera's statistic
_HEAVY_TAILED = 9  # excess kurtosis
_ROWS_PER_SOURCE = 25  # with this many far rows for each shapeless output, those rows are its source
_CROWD = 20  # far rows in the probe
_CUTS_ACROSS = 0.1  # the share of a row's energy in found sources other than its strongest
_UNTOUCHED = 0.01  # the share of a row's energy in all found sources


def _plainly_found(Y: np.ndarray) -> np.ndarray:
    """Which outputs have a shape of their own. The few faint samples of a rare source do not place it."""
    skewness, kurtosis = skewness_and_kurtosis(np.where(abs(Y) > _FAINT * abs(Y).mean(axis=0), 0, Y))
    return len(Y) * (skewness**2 / 6 + kurtosis**2 / 24) > _PLAINLY_NOT_GAUSSIAN


def _loud_end(taming: Taming, probe: np.ndarray, ordinary: np.ndarray) -> bool:
    """Whether the far rows are a crowd with no gap below it, and so the loud end of the signal."""
    nearly_far = np.count_nonzero(np.linalg.norm(ordinary @ taming.metric.T, axis=1) > taming.radius)
    return bool(_CROWD < len(taming.wild(probe)) < 10 * nearly_far)


def give_back(
    taming: Taming, X: Samples, probe: np.ndarray, unmixing: np.ndarray, mixing: np.ndarray
) -> Taming:
    """The taming that spares what the sources of a first fit explain."""
    ordinary = np.delete(probe, taming.wild(probe), axis=0) - taming.origin
    Y = (ordinary @ unmixing.T).real
    found = _plainly_found(Y)

    # Far rows belong to a source if they gather on its pattern, or if it has heavy tails anyway.
    gathered = taming.gather_on(mixing.T, survey(taming, X)[1])
    taming = taming.sparing(mixing.T[gathered | (skewness_and_kurtosis(Y)[1] > _HEAVY_TAILED)])

    # The first fit cannot place rare sources that are Gaussian while at rest. So the other far rows, if
    # they recur or are many, count as glitches only where they cut across sources that were found.
    _, rows, recurs = survey(taming, X)
    lone = taming.in_one_channel(rows, ordinary.std(axis=0))
    many = np.count_nonzero(~lone) > _ROWS_PER_SOURCE * np.count_nonzero(~found) > 0
    silence = many and not found.any()  # the ordinary rows are silence, and the far ones the signal
    if silence or (not lone.all() and _loud_end(taming, probe, ordinary)):
        return replace(taming, lenient=True)
    energy = abs(directions(rows @ unmixing.T)) ** 2
    in_found = energy @ found
    across = in_found - energy.max(axis=1) * found[energy.argmax(axis=1)]
    return taming.sparing(rows[(recurs & ~lone & (across < _CUTS_ACROSS)) | (many & (in_found < _UNTOUCHED))])
