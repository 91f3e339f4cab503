"""Jolts: a bite, a cough or a knock moves all electrodes at once, each in its own way.

No pattern describes that, so the slow part of every channel is bridged. The brain gives swings as large, in
a seizure or a newborn's burst; but not brief ones amid strong muscle activity in nearly every channel.
"""

import numpy as np

from ._components import eye_band
from ._muscle import LEAST_RATE
from ._signals import Signals, divided, runs, widened, window_power

_SWING = 10  # times the usual amplitude, in the median channel
_EDGE = 0.3  # of that, down to which the jolt is followed
_LONGEST = 2.0  # seconds
_CONTEXT = 4.0  # seconds to either side, which give the usual fast power
_MUSCLE = 3  # times that power, in three channels of four
_FLAT = 0.4  # the power from 30 to 46 Hz, over that from 14 to 22 Hz; the brain's is about a tenth
_VISIBLE = 0.3  # times the usual amplitude; an amplifier's noise is flat too, but fainter
_LEAST_CHANNELS = 4


def _is_amid_muscle(context: Signals, jolt: slice) -> bool:
    fast, beta = context.band(30, 46).values, context.band(14, 22).values
    usual = np.quantile(window_power(fast, context.rate / 2), 0.25, axis=1)
    during = fast[:, jolt].var(axis=1)
    flatness = divided(during / 16, beta[:, jolt].var(axis=1) / 8)
    is_strong = np.quantile(divided(during, usual), 0.25) > _MUSCLE and np.median(during) > _VISIBLE**2
    return bool(is_strong and np.median(flatness) > _FLAT)


def repair_jolts(X: np.ndarray, rate: float) -> list[slice]:
    """Take the swings of the jolts out of one segment of EEG, and return when they were."""
    if len(X) < _LEAST_CHANNELS or rate < LEAST_RATE:
        return []
    slow = eye_band(Signals.whole(X[:: -(-len(X) // 8)], rate))  # a few channels tell the median
    swing, repaired = np.median(abs(slow.values), axis=0), []
    if swing.max() < _SWING:
        return []
    peaks = slow.undecimated(swing > _SWING)
    for run in runs(slow.undecimated(widened(swing > _EDGE * _SWING, 0.1 * slow.rate))):
        if not peaks[run].any() or run.stop - run.start > _LONGEST * rate:
            continue
        first = max(run.start - round(_CONTEXT * rate), 0)
        context = Signals.whole(X[:, first : run.stop + round(_CONTEXT * rate)], rate)
        jolt = slice(run.start - first, run.stop - first)
        if _is_amid_muscle(context, jolt):
            part = context.band(None, 15).values[:, jolt]
            # At an end of the segment there is nothing to join, and the last value may be the jolt's own.
            start, stop = part[:, 0 if run.start else -1], part[:, -1 if run.stop < X.shape[1] else 0]
            X[:, run] -= part - np.linspace(start, stop, part.shape[1], axis=1)
            repaired.append(run)
    return repaired
