"""The sampling rate and the pauses that a column of times implies."""

from typing import NamedTuple

import numpy as np

from ._clocks import even_step, seconds_per_tick

_USUAL_RATES = np.array([100, 125, 128, 160, 200, 220, 250, 256, 300, 500, 512, 1000, 1024, 2000, 2048])
_CLOCK_ERROR = 0.005  # an OpenBCI board's 250 Hz are 250.3 by the computer that receives them
_N_BLOCKS = 16
_CATCHING_UP = 500  # samples; more than any of the headsets sends at once


class Timing(NamedTuple):
    """Samples a second, and the rows before which the clock pauses or starts anew."""

    rate: float
    pauses: tuple[int, ...] = ()


def timing_of(name: str | None, times: np.ndarray) -> Timing | None:
    """What the times in a column of this name imply. None if they are irregular, or their unit unknown."""
    tick, sure = seconds_per_tick(name, times)
    if not tick or len(times) < 5:
        return None
    if step := even_step(times):
        timing = Timing(_rounded(1 / (step * tick), 1e-4))
    else:
        seconds = (times - times[0]).astype(float) * tick
        timing = _even_between_pauses(seconds) or _jittered(seconds) or Timing(0)
    return timing if timing.rate > (0 if sure else 1) else None  # whole steps may be days, years or ticks


def _rounded(rate: float, error: float) -> float:
    """The whole number within this relative error, or else six digits."""
    return float(round(rate)) if abs(round(rate) - rate) <= error * rate else float(f"{rate:.6g}")


def _fit_lines(seconds: np.ndarray, pauses: np.ndarray) -> tuple[float, float]:
    """The slope of parallel lines, one from each pause to the next, and the largest distance from them."""
    starts = np.r_[0, pauses]
    lengths = np.diff(starts, append=len(seconds))

    def centred(values: np.ndarray) -> np.ndarray:
        return values - np.repeat(np.add.reduceat(values, starts) / lengths, lengths)

    rows, times = centred(np.arange(len(seconds), dtype=float)), centred(seconds)
    step = float(rows @ times / max(rows @ rows, 1))
    return step, float(abs(times - step * rows).max())


def _even_between_pauses(seconds: np.ndarray) -> Timing | None:
    """A device's own clock, in a recording with pauses, trials or lost packets."""
    steps = np.diff(seconds)
    usual = np.median(steps)
    pauses = np.flatnonzero((steps > 2.5 * usual) | (steps < 0)) + 1
    if usual <= 0 or len(pauses) > len(steps) / 20:
        return None
    step, distance = _fit_lines(seconds, pauses)
    pace = np.median([block.mean() for block in np.array_split(steps, min(_N_BLOCKS, len(steps)))])
    if distance > 0.75 * step or step < pace / 20:  # samples that are stamped as they arrive come in bursts
        return None
    return Timing(_rounded(1 / step, 1e-3), tuple(pauses.tolist()))


def _jittered(seconds: np.ndarray) -> Timing | None:
    """The clock of a computer that receives the samples, late and several at a time.

    A step is a pause if it is three times as long as the longest that most parts of the recording have, and
    the samples after it do not catch up.
    """
    steps = np.diff(seconds)
    if len(steps) < 4 * _N_BLOCKS:
        return None
    blocks = np.array_split(steps, _N_BLOCKS)
    longest = np.median([block.max() for block in blocks])
    delay = seconds - np.median([block.mean() for block in blocks]) * np.arange(len(seconds))

    def lasts(row: int) -> bool:
        before, after = delay[max(row - _CATCHING_UP, 0) : row], delay[row : row + _CATCHING_UP]
        return bool(abs(after.min() - before.min()) > 2 * longest)

    pauses = np.array(
        [row for row in (np.flatnonzero(abs(steps) > 3 * longest) + 1).tolist() if lasts(row)], int
    )
    step, distance = _fit_lines(seconds, pauses)
    if step <= 0 or distance > max(step, min(0.05 * step * len(seconds), 1)):  # no delay exceeds a second
        return None
    usual = _USUAL_RATES[abs(_USUAL_RATES * step - 1) <= _CLOCK_ERROR]
    return Timing(float(usual[0]) if usual.size else _rounded(1 / step, 1e-3), tuple(pauses.tolist()))
