"""Giving back the far rows that a first fit explains, since a rare or heavy-tailed source is no glitch."""

from dataclasses import replace

import numpy as np

from ..._blocks import Samples
from ..._core.columns import skewness_and_kurtosis
from .taming import Taming, directions, survey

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
