"""Faults of single electrodes: outlying samples, pops and clipping.

Each is far too abrupt to come from the brain, and is repaired in its own channel.
"""

import numpy as np
import scipy

from .._backend import slices
from ._signals import Signals, divided, runs, widened

_OUTLIER = 25  # times the usual change from one sample to the next, near it
_POP = 10  # times the usual change over the same time
_LEAST_POP = 3  # times the usual channel's amplitude
_RISE = 0.008  # seconds to either side; a saccade or an epileptic spike takes several times as long
_DECAYS = np.geomspace(0.05, 1.2, 12)  # seconds. A jump that lasts longer is left as a smooth drift


def usual_change(X: np.ndarray, lag: int) -> np.ndarray:
    """Each row's median change over ``lag`` samples. For a coarsely quantized row, no less than the mean."""
    starts = np.arange(0, X.shape[1] - lag, X.shape[1] // 1000 + 1)
    if not starts.size:
        return np.zeros(len(X), X.dtype)
    changes = np.sort(abs(X[:, starts + lag] - X[:, starts]), axis=1)
    return np.maximum(changes[:, len(starts) // 2], changes[:, : -(-len(starts) * 9 // 10)].mean(axis=1))


def rise_samples(rate: float) -> int:
    return 2 * max(round(_RISE * rate), 1)


def _jumps(X: np.ndarray, lag: int, least: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and first samples of the changes over ``lag`` that exceed ``least``, and their neighbours."""
    changes = X[:, lag:] - X[:, :-lag]
    np.abs(changes, out=changes)
    rows = np.flatnonzero(changes.max(axis=1, initial=0) > least)
    found, starts = np.nonzero(changes[rows] > least[rows, None])
    rows, last = rows[found], changes.shape[1] - 1
    here, before, after = (changes[rows, (starts + shift).clip(0, last)] for shift in (0, -1, 1))
    largest = (here >= before) & (here >= after)
    return rows[largest], starts[largest]


def repair_outliers(X: np.ndarray, change: np.ndarray) -> list[tuple[int, int]]:
    """Replace up to three samples in a row that leap away and back. Returns their rows and samples."""
    repaired = []
    rows, starts = _jumps(X, 1, _OUTLIER * change)
    changes = abs(np.diff(X[rows[:, None], (starts[:, None] + np.arange(-16, 20)).clip(0, X.shape[1] - 1)]))
    lone = changes[:, 16] > _OUTLIER / 2 * np.quantile(changes, 0.7, axis=1)  # spares a burst the closer look
    for row, start in zip(rows[lone].tolist(), starts[lone].tolist(), strict=True):
        x = X[row, max(start - 16, 0) : start + 20]
        if len(x) < 8:
            continue
        median = scipy.ndimage.median_filter(x, 7, mode="mirror")
        usual = max(np.quantile(abs(np.diff(x)), 0.7), change[row])  # higher within a burst of muscle
        departure = abs(x - median)
        outlying = departure > _OUTLIER * usual
        # A QRS complex at a low rate is as narrow, but has flanks.
        if outlying.any() and departure[~outlying].max(initial=0) < 0.15 * departure.max():
            x[outlying] = median[outlying]
            repaired += [(row, max(start - 16, 0) + k) for k in np.flatnonzero(outlying).tolist()]
    return repaired


def repair_pops(X: np.ndarray, rate: float, rise: np.ndarray) -> list[tuple[int, int]]:
    """Subtract each jump of one channel that decays slowly. Returns their rows and samples."""
    lag, held, repaired = rise_samples(rate), max(round(0.05 * rate), 3), []
    rows, starts = _jumps(X, lag, np.maximum(_POP * rise, _LEAST_POP))
    lone = np.zeros(len(rows), bool)
    # Most jumps are of the heart or of muscle, and reach several channels.
    for batch in slices(len(rows), 4096):
        edges = abs(X[:, starts[batch] + lag] - X[:, starts[batch]])
        own = edges[rows[batch], np.arange(edges.shape[1])]
        lone[batch] = np.count_nonzero(edges > 0.6 * own, axis=0) == 1
    for row, start in zip(rows[lone].tolist(), starts[lone].tolist(), strict=True):
        stop = start + lag
        if start < held or stop + held > X.shape[1]:
            continue
        jumps = np.median(X[:, stop : stop + held], axis=1) - np.median(X[:, start - held : start], axis=1)
        others, edge = np.delete(jumps, row), X[row, stop] - X[row, start]
        alone = abs(others - np.median(others) * (len(others) > 2)).max() < 0.25 * abs(jumps[row])
        alone &= abs(np.median(others)) < 0.4 * abs(jumps[row])
        calm_before = np.ptp(X[row, start - held : start]) < 0.4 * abs(edge)
        near = X[row, max(start - 5 * held, 0) : stop + 5 * held]
        sudden = abs(edge) > _POP * np.median(abs(near[lag:] - near[:-lag]))  # a loud stretch has jumps too
        if alone and calm_before and sudden and 0.5 < divided(jumps[row], edge) < 1.3:
            _subtract_pop(X[row], start, stop, rate)
            repaired.append((row, start))
    return repaired


def _subtract_pop(x: np.ndarray, start: int, stop: int, rate: float) -> None:
    """Take out the edge from ``start`` to ``stop``, and the exponential decay that fits what follows."""
    tail = x[stop : stop + round(6 * _DECAYS[-1] * rate)]
    decays = (x[stop] - x[start]) * np.exp(-np.arange(len(tail)) / rate / _DECAYS[:, None])
    second = round(rate)
    misfit = abs(tail[:second] - x[start] - decays[:, :second]).sum(axis=1)
    tail -= decays[misfit.argmin()]
    x[start:stop] = x[start]


def find_rails(X: np.ndarray, rate: float) -> np.ndarray:
    """The least and greatest value of each row, where it stays on them as only a clipped signal does."""
    rails = np.tile(np.array([-np.inf, np.inf], X.dtype), (len(X), 1))
    for side, extremes in enumerate([X.min(axis=1), X.max(axis=1)]):
        reached = np.equal(X, extremes[:, None])
        for row in np.flatnonzero(np.count_nonzero(reached, axis=1) >= 8):
            if any(run.stop - run.start >= max(0.02 * rate, 3) for run in runs(reached[row])):
                rails[row, side] = extremes[row]
    return rails


def clipped_samples(X: np.ndarray, rails: np.ndarray) -> np.ndarray | None:
    """Which values lie on a rail. None if no row has any."""
    if not np.isfinite(rails).any():
        return None
    return np.equal(X, rails[:, :1]) | np.equal(X, rails[:, 1:])


def flank_covariance(signals: Signals, clipped: np.ndarray | None) -> np.ndarray:
    """The covariance of the rows' changes during clipping, as the flanks before and after suggest it."""
    X, lag = signals.values, max(round(0.08 * signals.rate), 1)
    if clipped is None:
        return np.zeros((0, 0))
    anywhere = clipped.max(axis=0)
    usable = ~anywhere[:-lag] & ~anywhere[lag:]
    beside = widened(anywhere, lag / 3)

    def covariance(starts: np.ndarray) -> np.ndarray:
        starts = starts[:: len(starts) // 5000 + 1]
        changes = (X[:, starts + lag] - X[:, starts]).astype(float)
        return changes @ changes.T / max(len(starts), 1)

    flanks = covariance(np.flatnonzero(usable & (beside[:-lag] ^ beside[lag:])))
    usual = covariance(np.flatnonzero(usable))
    # The cause is far larger while it clips than on its flanks. A regression on those alone would shrink it.
    sizes, directions = np.linalg.eigh(flanks - usual)
    cause = 100 * abs(sizes[-1]) * np.outer(directions[:, -1], directions[:, -1])
    return cause + flanks + usual + (1e-3 * usual.diagonal().mean() + 1e-12) * np.eye(len(X))


def clipped_excess(X: np.ndarray, rate: float, clipped: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """What clipping cut off, as the unclipped rows predict it. It is zero at both ends of each stretch."""
    excess, weights = np.zeros_like(X), {}
    for run in runs(clipped.max(axis=0)):
        if run.start == 0 or run.stop == X.shape[1] or run.stop - run.start > 2 * rate:
            continue
        span, cut = slice(run.start - 1, run.stop + 1), clipped[:, run].any(axis=1)
        if (key := cut.tobytes()) not in weights:
            weights[key] = np.linalg.solve(covariance[~cut][:, ~cut], covariance[~cut][:, cut]).T
        missing = weights[key] @ X[~cut, span] - X[cut, span]
        for row, gap in zip(np.flatnonzero(cut), missing, strict=True):
            known = np.flatnonzero(~clipped[row, span])
            excess[row, span] = gap - np.interp(np.arange(len(gap)), known, gap[known])
    return excess
