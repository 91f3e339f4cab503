"""Finding the few wild rows that would otherwise own the covariance.

All but the last step look only at a probe of some thousand rows.

1. Drop a *filler*: one row that a logger repeats during dropouts.
2. Whiten the *core*, the innermost rows, if the others own some direction. Clean data stops here.
3. Grow the core to all *ordinary* rows: those that its whitening does not find far.
4. Survey the far rows of the whole recording, and spare any that only a source of its own can explain.

A first fit is made without the far rows. ``rare_sources`` then gives back those that belong to a source.
"""

import numpy as np

from ..._blocks import Samples, column_sums
from ..._core.linalg import adjoint
from .subspace import Whitening, find_whitening
from .summary import summarize, typical_row
from .taming import Taming, all_alike, survey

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
