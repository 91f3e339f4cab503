"""Slow events in one course: finding them against its background, and describing their shape."""

from typing import NamedTuple

import numpy as np
import scipy

from ._signals import divided, running_mean, widened, window_power

EVENT = 4.5
"""How far an event stands out, in standard deviations of the background."""

_SUSTAINED = 4.0  # seconds; a flutter of the lids is shorter, and a seizure longer
_RHYTHM = 3.0  # Hz; slower swings count less toward that, since a blink's rebound is one


class Events(NamedTuple):
    """The slow events of one course."""

    times: np.ndarray
    height: float  # of the larger ones
    contrast: float  # that height over the background's standard deviation

    @property
    def irregularity(self) -> float:
        """How much the intervals vary, relative to their median. A stimulus or a discharge keeps time."""
        intervals = np.diff(self.times)
        return float(np.median(abs(intervals / np.median(intervals) - 1))) if len(intervals) >= 8 else 1.0

    def around(self, reach: float, length: int) -> np.ndarray:
        """The samples within ``reach`` of any event."""
        lags = np.arange(-round(reach), round(reach) + 1)
        return np.unique((self.times[:, None] + lags).clip(0, length - 1))

    def shared_with(self, others: np.ndarray, reach: float) -> float:
        """The share of the events that lie within ``reach`` of one of the ``others``."""
        return float((abs(self.times[:, None] - others) < reach).any(axis=1).mean())


def background(courses: np.ndarray, rate: float) -> np.ndarray:
    """The standard deviation of each row between events, even if they fill most of the time."""
    # For EEG from 1 to 10 Hz, the lower quartile of the power of half seconds is about half its mean.
    return np.sqrt(2 * np.quantile(window_power(courses, rate / 2), 0.25, axis=-1))


def sustained_power(course: np.ndarray, rate: float) -> np.ndarray:
    """The power that a course keeps up for seconds on end, as a seizure does and blinks do not."""
    slope = np.diff(course, prepend=course[0]) * (rate / (2 * np.pi * _RHYTHM))
    local = np.minimum(running_mean(slope**2, 0.35 * rate), running_mean(course**2, 0.35 * rate))
    kept_up = scipy.ndimage.minimum_filter1d(local, round(_SUSTAINED * rate) | 1)
    return widened(kept_up, (_SUSTAINED + 1) / 2 * rate)


def find_events(course: np.ndarray, rate: float, deviation: float, largest: bool = False) -> Events | None:
    """The peaks of a course from 1 to 10 Hz that stand out, without those far smaller than the rest.

    With ``largest``, the two largest set that standard, however many small ones there are.
    """
    least = EVENT * np.sqrt(np.maximum(deviation**2, sustained_power(course, rate)))
    times = scipy.signal.find_peaks(abs(course), least, distance=max(0.4 * rate, 1))[0]
    if not times.size:
        return None
    heights = np.sort(abs(course[times]))
    height = float(heights[-2:][0] if largest else np.quantile(heights, 0.75))
    return Events(times[abs(course[times]) > height / 3], height, float(divided(height, deviation)))


class Shapes(NamedTuple):
    """The shares of some events that are one-sided pulses of one sign, and that are steps."""

    pulses: float
    steps: float

    @classmethod
    def of(cls, unfiltered: np.ndarray, times: np.ndarray, rate: float) -> "Shapes":
        around = _around(unfiltered, times, rate)
        # In a flutter of the lids, only the first pulse has the resting level before it.
        firsts = times[np.diff(times, prepend=-len(unfiltered)) > rate]
        earlier = _around(unfiltered, (firsts - round(0.4 * rate)).clip(0), rate)
        pulses = _pulse_share(around, around, rate)
        first_pulses = _pulse_share(_around(unfiltered, firsts, rate), earlier, rate)
        return cls(max(pulses, first_pulses), _are_steps(around, rate).mean())


def _around(unfiltered: np.ndarray, times: np.ndarray, rate: float) -> np.ndarray:
    reach = round(0.4 * rate)
    return np.pad(unfiltered, reach, "edge")[times[:, None] + np.arange(2 * reach + 1)]


def rises(unfiltered: np.ndarray, times: np.ndarray, rate: float) -> np.ndarray:
    """The mean over the tenth of a second after each time, less that over the tenth before."""
    lags, last = np.arange(round(0.02 * rate), round(0.12 * rate)) + 1, unfiltered.shape[-1] - 1
    after, before = (unfiltered[..., (times[:, None] + sign * lags).clip(0, last)] for sign in (1, -1))
    return after.mean(axis=-1) - before.mean(axis=-1)


def find_steps(unfiltered: np.ndarray, rate: float) -> np.ndarray:
    """The times of the steps in a course, also of those too small to stand out as events."""
    sizes = abs(rises(unfiltered, np.arange(len(unfiltered)), rate))
    least = 8.5 * np.quantile(sizes, 0.25)  # 2.7 standard deviations, even if steps fill half the time
    times = scipy.signal.find_peaks(sizes, least, distance=max(0.2 * rate, 1))[0]
    return times[_are_steps(_around(unfiltered, times, rate), rate)]


def without_steps(unfiltered: np.ndarray, rate: float) -> np.ndarray:
    """The course as it would run on if its steps were cut out."""
    stepping = np.zeros(len(unfiltered), bool)
    stepping[find_steps(unfiltered, rate)] = True
    return np.cumsum(np.diff(unfiltered, prepend=unfiltered[0]) * ~widened(stepping, 0.05 * rate))


def _pulse_share(around: np.ndarray, resting: np.ndarray, rate: float) -> float:
    """The share of the rows with a blink's pulse near their middle, above the start of ``resting``."""
    quarter, samples = around.shape[1] // 4, np.arange(around.shape[1])
    pulse = around - np.median(resting[:, :quarter], axis=1, keepdims=True)
    top = quarter + abs(pulse[:, quarter:-quarter]).argmax(axis=1, keepdims=True)
    peak = np.take_along_axis(pulse, top, axis=1)
    pulse = divided(pulse, peak)
    start = np.where((pulse < 0.5) & (samples < top), samples, -len(samples)).max(axis=1)
    stop = np.where((pulse < 0.5) & (samples > top), samples, 2 * len(samples)).min(axis=1)
    width = (stop - start - 1) / rate
    # An amplifier's high-pass gives a blink a rebound, which follows it. Waves swing both ways at once.
    one_sided = (pulse.min(axis=1) > -0.7) & (pulse[:, : 2 * quarter].min(axis=1) > -0.3)
    signs = np.sign(peak[:, 0]) * (one_sided & (width > 0.07) & (width < 0.4))
    return float(max(np.mean(signs > 0), np.mean(signs < 0)))


def _are_steps(around: np.ndarray, rate: float) -> np.ndarray:
    """Whether each row jumps near its middle within a saccade's time, and is level for a fixation's."""
    rise, hold = max(round(0.06 * rate), 1), max(round(0.14 * rate), 1)
    first = np.abs(around[:, hold + rise : -hold] - around[:, hold : -hold - rise]).argmax(axis=1)
    near = np.take_along_axis(around, first[:, None] + np.arange(2 * hold + rise + 1), axis=1)
    shift = abs(np.median(near[:, -hold:], axis=1) - np.median(near[:, :hold], axis=1))
    edge = abs(near[:, hold + rise] - near[:, hold])
    return (shift > 0.6 * np.ptp(near, axis=1)) & (edge > 0.6 * shift)
