"""Estimating what repeats with each heartbeat: the QRS complex, the T wave and the pulse.

This is average artefact subtraction (Allen et al. 1998), with two changes. The average keeps only what
stands above its own sampling noise, and it is scaled to each beat as far as the beats truly differ.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ._beats import BeatFinder
from ._signals import Signals, divided, ramp, running_mean

_BEFORE, _AFTER = 0.3, 0.8  # periods; the ends fade into those of the neighbouring beats
_FADE = 0.1
_BANDS = (None, 4, 12, 30, None)
_CHANCE = 3.0  # times the noise power of the average
_SIGN_FLIPS = 4


class Heart(NamedTuple):
    """How to find the beats, and what each adds to the brain channels."""

    finder: BeatFinder
    template: np.ndarray  # (n_brain, n_lags)
    gauge: np.ndarray  # the same shape; its product with one beat's samples is that beat's size
    trust: float  # how far that size is believed, from 0 to 1

    def estimate(self, signals: Signals, beats: np.ndarray) -> np.ndarray:
        """What these ``beats`` add to the brain channels."""
        n, length = self.template.shape
        artefact, slope = np.zeros_like(signals.values[:n]), np.gradient(self.template, axis=1)
        for rows, lags, fraction in _cycles(signals, beats, self.finder.period):
            size = 1.0
            if lags.stop - lags.start == length:
                size += self.trust * (np.clip(np.vdot(self.gauge, signals.values[:n, rows]), 0, 2.5) - 1)
            artefact[:, rows] += size * (self.template[:, lags] - fraction * slope[:, lags])
        return artefact


def _extent(period: float, rate: float) -> tuple[int, int]:
    """The samples of a template before its beat, and in all."""
    return round(_BEFORE * period * rate), round((_BEFORE + _AFTER) * period * rate)


def _cycles(signals: Signals, beats: np.ndarray, period: float) -> Iterator[tuple[slice, slice, float]]:
    """For each beat: its samples within its segment, their place in the template, and its fraction."""
    before, length = _extent(period, signals.rate)
    numbers = np.searchsorted([segment.start for segment in signals.segments[1:]], beats, "right")
    for beat, number in zip(beats.tolist(), numbers, strict=True):
        first, segment = round(beat) - before, signals.segments[number]
        start, stop = max(first, segment.start), min(first + length, segment.stop)
        yield slice(start, stop), slice(start - first, stop - first), beat - round(beat)


def _averages(X: np.ndarray, cycles: list[tuple[slice, slice, float]], length: int) -> np.ndarray:
    """The mean cycle, and means with random signs, which hold only its noise. Loud cycles count less."""
    loudness = np.array([np.square(X[:, rows]).mean() for rows, _, _ in cycles])
    weights = divided(1, np.maximum(loudness, np.median(loudness)))
    pairs = np.random.default_rng(0).choice([-1, 1], (_SIGN_FLIPS, -(-len(cycles) // 2), 1)) * [1, -1]
    signs = np.vstack([np.ones(len(cycles)), pairs.reshape(_SIGN_FLIPS, -1)[:, : len(cycles)]])
    stack, covered = np.zeros((len(cycles), len(X), length), X.dtype), np.zeros(length)
    for cycle, weight, (rows, lags, _) in zip(stack, weights, cycles, strict=True):
        cycle[:, lags] = X[:, rows]
        covered[lags] += weight
    return np.tensordot((signs * weights).astype(X.dtype), stack, 1) / np.maximum(covered, weights.max())


def _denoised(averages: np.ndarray, rate: float) -> np.ndarray:
    """The mean cycle where it exceeds its noise: by band, by spatial direction and by time."""
    cycle, template = Signals.whole(averages, rate), np.zeros_like(averages[0])
    below = [0 * averages, *(cycle.band(None, edge).values for edge in _BANDS[1:])]
    for (lower, upper), edge in zip(pairwise(below), _BANDS[1:], strict=True):
        band = upper - lower
        directions = np.linalg.svd(band[0], full_matrices=False)[0]
        mean, *noises = directions.T @ band
        # Directions that are chosen for their power find some in noise too, so the noise gets that choice.
        chosen_noise = np.mean([np.linalg.svd(x, compute_uv=False) ** 2 for x in band[1:]], 0) / mean.shape[1]
        noise = np.maximum(np.square(noises).mean(axis=(0, 2)), 0.5 * chosen_noise)
        local = running_mean(mean**2, 1.5 * rate / (edge or 60))
        template += directions @ (mean * ramp(divided(local, noise[:, None]), _CHANCE / 2, _CHANCE))
    return template


def learn_heart(
    signals: Signals, projection: np.ndarray, finder: BeatFinder, beats: np.ndarray
) -> Heart | None:
    """The heart in the ``projection`` of the brain rows. None if nothing there repeats with the beats."""
    rate, length = signals.rate, _extent(finder.period, signals.rate)[1]
    n_brain, cycles = len(projection), list(_cycles(signals, beats, finder.period))
    X = signals.band(0.5 / finder.period, None).values[:n_brain]
    averages = _averages(X, cycles, length)
    lags = np.arange(length) / (finder.period * rate)
    template = projection @ _denoised(averages, rate) * ramp(np.minimum(lags, lags[::-1]), 0, _FADE)
    if np.square(template).sum() < 0.3 * np.square(averages[1:]).sum() / _SIGN_FLIPS:
        return None

    # A matched filter: it weighs the template against the covariance of the rest, in space and in frequency.
    sharp = np.diff(X[:, :: X.shape[1] // 20_000 + 1], axis=1).astype(float)
    covariance = sharp @ sharp.T
    covariance += (1e-2 * covariance.diagonal().mean() + 1e-12) * np.eye(n_brain)
    matched = Signals.whole(np.linalg.solve(covariance, template), rate).band(4, 30).values
    matched -= np.polynomial.polynomial.polyval(lags, np.polynomial.polynomial.polyfit(lags, matched.T, 1))
    gauge = divided(matched, np.vdot(matched, template)).astype(np.float32)
    whole = [rows for rows, _, _ in cycles if rows.stop - rows.start == length]
    heart = Heart(finder, template.astype(np.float32), gauge, 0.0)
    if len(whole) < 8:
        return heart
    sizes = [np.vdot(gauge, X[:, rows]) for rows in whole]
    by_chance = [np.vdot(gauge, np.roll(X[:, rows] - template, length // 3, axis=1)) for rows in whole]
    spread, chance = (np.subtract(*np.quantile(values, [0.75, 0.25])) for values in (sizes, by_chance))
    return heart._replace(trust=float(np.clip(1 - divided(chance, spread) ** 2, 0, 1)))
