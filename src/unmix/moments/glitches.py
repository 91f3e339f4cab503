"""Finding the few wild rows that would otherwise own the covariance.

A first fit is made without the far rows. Those that then turn out to lie along a single source are
given back, since a rare or heavy-tailed source is no glitch.
"""

from dataclasses import replace

import numpy as np

from .._blocks import Samples, column_sums
from .._core.linalg import adjoint
from .subspace import Whitening, find_whitening
from .summary import summarize, typical_row
from .taming import Taming, all_alike, directions, survey

_OWNED = 0.25  # far rows matter once ordinary ones hold less than this share of some direction's variance
_OUTERMOST = 0.08  # the share of rows that the search leaves out at first
_MOST_FAR = 0.1  # more rows than this are part of the signal, unless they hold a filler value
_MOST_FILLED = 0.4
_ROWS_PER_SOURCE = 25
_CROWD = 20  # far rows in the probe
_PLAINLY_NOT_GAUSSIAN = 30  # Jarque and Bera's statistic
_HEAVY_TAILED = 12  # kurtosis


def _owned(Z: np.ndarray) -> bool:
    """Whether these whitened rows lack most of the variance of some direction."""
    Z = Z - column_sums(Z) / len(Z)
    return bool(np.linalg.eigvalsh(adjoint(Z) @ Z)[0] < _OWNED * len(Z))


def _filled(probe: np.ndarray) -> np.ndarray:
    """Which rows may hold a filler: an extreme value that some channel repeats, in a minority of rows."""
    channels, filled = np.ascontiguousarray(probe.real.T), np.zeros(len(probe), bool)
    for extreme in (channels.min(axis=1), channels.max(axis=1)):
        at = channels == extreme[:, None]
        count = at.sum(axis=1)
        filled |= at[(count > 2) & (count < _MOST_FILLED * len(probe))].any(axis=0)
    return filled & (filled.mean() < _MOST_FILLED)


def _whitening_of(rows: np.ndarray, at_most: int | None, *, exact: bool = False) -> Whitening | None:
    """The whitening of a few rows, None if they are constant. ``exact`` also judges their rounding."""
    summary = summarize(rows, typical_row(rows))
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
        inside[Taming(ordinary.mean, ordinary.matrix, probe[:0]).wild(probe)] = False
        if (inside | filled).mean() < 1 - _MOST_FAR:
            break
        if count == (count := int(inside.sum())):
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
        return (
            None
            if filler is None
            else Taming(whitening.mean, whitening.matrix, probe[:0], filler, lenient=True)
        )
    taming = Taming(ordinary.mean, ordinary.matrix, probe[:0], filler)
    count, rows, recurs = survey(taming, X)
    # A pattern that recurs outside the span of the ordinary rows is a source that no first fit could find.
    outside = rows - rows @ (ordinary.basis @ ordinary.matrix).T
    new = abs(outside / ordinary.scale).max(axis=1) > 0.02 * abs(rows / ordinary.scale).max(axis=1)
    if ordinary.rank > len(ordinary.matrix):  # but after a reduction, any one channel lies outside
        new &= ~_in_one_channel(rows, ordinary.deviation, taming.radius)
    return taming.sparing(rows[recurs & new]) if count else None


def _in_one_channel(offsets: np.ndarray, deviation: np.ndarray, radius: float) -> np.ndarray:
    return (abs(offsets) > radius / 2 * deviation).sum(axis=1) <= 1


def _moments(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    Y = Y / (Y.std(axis=0) + np.finfo(float).tiny)
    return (Y**3).mean(axis=0), (Y**4).mean(axis=0)


def give_back(
    taming: Taming, X: Samples, probe: np.ndarray, unmixing: np.ndarray, mixing: np.ndarray
) -> Taming:
    """The taming that spares what the sources of a first fit explain."""
    offsets = np.delete(probe, taming.wild(probe), axis=0) - taming.origin
    Y = (offsets @ unmixing.T).real
    # The few faint samples of a rare source do not place it, so an output's shape is judged without them.
    skewness, kurtosis = _moments(np.where(abs(Y) > 6 * abs(Y).mean(axis=0), 0, Y))
    shaped = len(Y) * (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24) > _PLAINLY_NOT_GAUSSIAN

    _, rows, _ = survey(taming, X)
    theirs = taming.gather_on(mixing.T, rows)
    _, rows, recurs = survey(taming := taming.sparing(mixing.T[theirs | (_moments(Y)[1] > _HEAVY_TAILED)]), X)

    # The first fit cannot place rare sources that are Gaussian while at rest. So rows that recur, or
    # are many, count as glitches only if they cut across sources that were plainly found.
    recurs &= ~(lone := _in_one_channel(rows, offsets.std(axis=0), taming.radius))
    many = np.count_nonzero(~lone) > _ROWS_PER_SOURCE * np.count_nonzero(~shaped) > 0
    if many and not shaped.any():  # the ordinary rows are silence, and the far ones the signal
        return replace(taming, lenient=True)
    nearly_far = np.count_nonzero(np.linalg.norm(offsets @ taming.metric.T, axis=1) > taming.radius)
    if not lone.all() and _CROWD < len(taming.wild(probe)) < 10 * nearly_far:
        return replace(
            taming, lenient=True
        )  # a crowd of far rows with no gap below it is the loud end of the signal
    energy = abs(directions(rows @ unmixing.T)) ** 2
    across = energy @ shaped - energy.max(axis=1) * shaped[energy.argmax(axis=1)]
    return taming.sparing(rows[recurs & (across < 0.1) | many & (energy @ shaped < 0.01)])
