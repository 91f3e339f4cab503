"""Telling blinks and saccades from the background of one component, in time.

The course is y = s + b. The background b is Gaussian, and the filter g whitens it. The transients s
are sparse: at most times their value, slope and curvature are all zero. With D_k the k-th difference,

    s = argmin  sum_t w_t (g * (y - s))_t^2  +  sum_k c_k sum_t (D_k s)_t^2 / v_kt

where v_kt is the local mean square of D_k s from the step before. That is iteratively reweighted least
squares for a logarithmic penalty (Candes, Wakin and Boyd 2008). Large events are taken at their full
height, a step stays a step, and between events s goes to zero. Each step solves one banded system.
"""

import numpy as np
import scipy

from ._signals import Signals, divided, ramp, running_mean, widened

_ORDER = 8
_STEPS = 8
_PRUNING_STEP = 2  # from here on, s may change only near swings of some size
_EVENT = (3.5, 6.0)  # that size, in standard deviations of the background
_REACH = 0.25  # seconds
# For value, slope and curvature: the difference, its weight c, and the half-width of its mean in seconds.
# The weights trade the error on simulated blinks and saccades against what is taken from EEG without any.
_PENALTIES = (([1.0], 0.02, 0.3), ([-1.0, 1.0], 0.2, 0.05), ([1.0, -2.0, 1.0], 0.75, 0.05))


def whitening_filter(course: Signals) -> np.ndarray:
    """The filter that turns the background of ``course`` into white noise of variance 1.

    It is an autoregression of the differences, so that drift counts as background. It is fitted
    where the course is quiet.
    """
    loudness = running_mean(course.band(1, 8).values ** 2, course.rate / 2)
    lagged = np.lib.stride_tricks.sliding_window_view(np.diff(course.values.astype(float)), _ORDER + 1)
    usable = loudness[_ORDER // 2 :][: len(lagged)] <= 4 * np.quantile(loudness, 0.2)
    for segment in course.segments[1:]:
        usable[max(segment.start - _ORDER - 1, 0) : segment.start] = False
    covariance = lagged[usable].T @ lagged[usable] / max(usable.sum(), 1)
    covariance += (1e-3 * covariance[0, 0] + 1e-12) * np.eye(_ORDER + 1)
    innovation = np.linalg.inv(covariance)[-1]
    return np.convolve(innovation / np.sqrt(innovation[-1]), [-1, 1])


def _add_penalty(bands: np.ndarray, taps: np.ndarray, weights: np.ndarray) -> None:
    """Add F^T diag(weights) F to a matrix in lower banded form, where F correlates with ``taps``."""
    for lag in range(len(taps)):
        bands[lag, : bands.shape[1] - lag] += np.convolve(weights, taps[: len(taps) - lag] * taps[lag:])


def _near_events(s: np.ndarray, rate: float, unit: np.ndarray) -> np.ndarray:
    """From 0 to 1: how near each sample is to a swing that the background would hardly make."""
    width = round(0.2 * rate) | 1
    swing = scipy.ndimage.maximum_filter1d(s, width) - scipy.ndimage.minimum_filter1d(s, width)
    return running_mean(widened(ramp(divided(swing, unit), *_EVENT), _REACH * rate), width) ** 2


def transients(
    y: np.ndarray, rate: float, whitener: np.ndarray, loudness: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """The sparse part of one segment.

    Its background has ``loudness`` times its usual power, and an event's swing is several times ``unit``.
    """
    if len(y) < 2 * len(whitener) or not _near_events(y, rate, unit).any():
        return np.zeros_like(y)
    lead_in = len(whitener)  # without it, the first samples would have no prediction to depart from
    course, loudness, unit = (np.pad(x.astype(float), lead_in, "symmetric") for x in (y, loudness, unit))
    weights = divided(1, loudness[lead_in // 2 :][: len(course) - lead_in + 1])
    background = np.zeros((len(whitener), len(course)), order="F")
    _add_penalty(background, whitener, weights)
    target = np.convolve(weights * np.correlate(course, whitener), whitener)

    least = 1e-7 / (whitener @ whitener)
    s = course - running_mean(running_mean(course, 3 * rate), 3 * rate)
    allowed = np.ones(len(s))
    for step in range(_STEPS):
        if step == _PRUNING_STEP:
            allowed = _near_events(s, rate, unit)
        bands = background.copy(order="F")
        for taps, weight, reach in _PENALTIES:
            window = np.hanning(2 * round(reach * rate) + 3)
            variance = scipy.ndimage.correlate1d(np.correlate(s, taps) ** 2, window / window.sum())
            variance *= allowed[: len(variance)] if len(taps) > 1 else 1
            _add_penalty(bands, np.array(taps), weight / (variance + least))
        s = scipy.linalg.solveh_banded(bands, target, overwrite_ab=True, lower=True, check_finite=False)
    return s[lead_in:-lead_in].astype(y.dtype)
