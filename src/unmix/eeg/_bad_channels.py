"""Channels that record no brain: dead, saturated, or swamped by noise of their own.

The criteria follow PREP's (Bigdely-Shamlo et al. 2015), but need no positions. They look below 15 Hz
and at the median second, so that muscle, line noise and blinks, which can be cleaned, condemn no channel.
"""

import numpy as np

from ._sampling import Sample, amplitudes
from ._signals import SLOW_RATE, divided, window_power, windows

_LEAST_SECONDS = 10
_FAINT = 0.02  # of the median channel; the neighbours of a reference electrode have ten times that
_LOUD = 4.0  # times the median channel; a channel that others predict may be louder
_DENSE = 16  # channels, from which on neighbours share most of their signal


def _own_share(x: np.ndarray, rate: float) -> np.ndarray:
    """The share of each channel's amplitude that the others do not predict, in the median second."""
    cut = windows(divided(x, np.sqrt(np.median(window_power(x, rate), axis=1, keepdims=True))), rate)
    # Every second gets the same say, so that no artefact decides the regression.
    x = divided(cut, np.sqrt(np.vecdot(cut, cut).mean(axis=0))[:, None]).reshape(len(x), -1)
    covariance = (x @ x.T).astype(float)
    # The ridge keeps an average reference from predicting each channel by minus the sum of the others.
    precision = np.linalg.inv(covariance + (0.02 * covariance.diagonal().mean() + 1e-12) * np.eye(len(x)))
    residual = (precision / precision.diagonal()[:, None]).astype(x.dtype) @ x
    return np.sqrt(np.median(divided(window_power(residual, rate), window_power(x, rate)), axis=1))


def find_bad_channels(sample: Sample) -> dict[int, str]:
    """The rows of the bad EEG and MEG channels, each with the evidence."""
    signals, sensors = sample.signals, sample.sensors
    X = signals.values[: sensors.n_brain]
    bad = dict.fromkeys(np.flatnonzero(np.ptp(X, axis=1) == 0).tolist(), "no signal")
    if signals.seconds < _LEAST_SECONDS:
        return bad
    stuck = (np.ptp(windows(X, signals.rate), axis=2) == 0).mean(axis=1)
    for row in np.flatnonzero(stuck > 0.5 + np.median(stuck) / 2).tolist():
        bad.setdefault(row, f"flat or saturated {stuck[row]:.0%} of the time")
    if not sensors.outside_the_skull:  # under it, neighbours differ widely in size and share little
        return bad

    slow = signals.holding(signals.values).band(1, 15, SLOW_RATE)  # the sample is not to keep the spectra
    sizes = amplitudes(slow)
    for group in sensors.groups:
        rows = np.setdiff1d(group[group < sensors.n_brain], list(bad))
        if len(rows) < 3:
            continue
        relative = divided(sizes[rows], np.median(sizes[rows]))
        own = _own_share(slow.values[rows], slow.rate)
        dense = len(rows) >= _DENSE and np.median(own) < 0.4
        loud = _LOUD if len(rows) >= 8 else 2.5 * _LOUD
        for row, size, share in zip(rows.tolist(), relative, own, strict=True):
            if size < _FAINT and np.median(sizes[rows]) > 0:
                bad[row] = f"almost no signal ({size:.1%} of the median channel's)"
            elif size > loud and share > (0.6 if dense else 0.85):
                bad[row] = f"noise of its own, {size:.0f} times the median channel's size"
            elif dense and share > 0.85 and size > 0.5:
                bad[row] = "noise of its own, unrelated to any other channel"
    return dict(sorted(bad.items()))
