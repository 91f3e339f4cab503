"""Line noise: finding its peaks, and lowering them to the spectrum beside them.

A notch filter takes a band from every channel at all times. This takes only what stands above the
neighbouring frequencies, frame by frame, and only along the spatial directions that carry the noise.
"""

from typing import NamedTuple

import numpy as np
import scipy

from ._signals import Signals, divided, istft, padding_for, power, ramp, running_mean, stft

_FRAME = 4.0  # seconds, where the segments are that long
_MOST_FRAMES = 32  # for finding the peaks
_REACH = 3.0  # Hz; a change of contact or a splice spreads a line about so far
_FLANK = 2.0  # Hz beyond that, whose power is the floor
_DRIFT = 0.01  # how far a headset's clock may be off
_NEIGHBOURS = np.array([1.0, 2, 1, 0, 1, 2, 1])  # the nearest frames share samples, and so the brain
_HARMONICS = 20
_RHYTHMS_END = 45.0  # Hz; a peak below may be the brain's, such as a steady evoked response


class LineNoise(NamedTuple):
    """Where line noise lies, in frequency and among the channels."""

    frequencies: np.ndarray
    directions: np.ndarray  # (n_channels, n_directions), orthonormal
    hop: int

    def estimate(self, X: np.ndarray, rate: float) -> np.ndarray:
        """The line noise in one segment."""
        Y = self.directions.T @ X
        Y -= Y.mean(axis=1, keepdims=True)
        spectra = stft(_continued(Y, rate, self.frequencies, self.hop), self.hop)
        noise = np.zeros_like(spectra)
        for frequency in self.frequencies:
            peak, flanks = _bins(frequency, rate, self.hop)
            level = _floor(running_mean(power(spectra[..., flanks]), 3, axis=1), flanks, peak)
            core = peak[abs(peak - frequency * 2 * self.hop / rate) <= 2.5]
            noise[..., core] = _steady_part(spectra[..., core])
            rest = spectra[..., peak] - noise[..., peak]
            here = power(rest)
            # The gain leaves the floor. It acts only where the line stands out for longer than chance does.
            is_line = ramp(divided(running_mean(here, 5, axis=1), level), 1.5, 3)
            is_line = np.maximum(is_line, ramp(divided(here, level), 6, 10))
            smoothed = np.maximum(running_mean(here, 3, axis=1), here / 2)
            noise[..., peak] += rest * is_line * (1 - np.sqrt(divided(level, smoothed).clip(0, 1)))
        return self.directions @ istft(noise, X.shape[1])


def _steady_part(spectra: np.ndarray) -> np.ndarray:
    """What the neighbouring frames predict of each, if the line runs on in phase.

    Subtracting that leaves the brain at the line's own frequency, which lowering a bin cannot.
    """
    n_frames = spectra.shape[1]
    if n_frames < 2 * len(_NEIGHBOURS):
        return np.zeros_like(spectra)
    advance = np.angle(np.vdot(spectra[:, :-1], spectra[:, 1:]))
    carrier = np.exp(1j * advance * np.arange(n_frames))[:, None]
    weights = scipy.ndimage.correlate1d(np.ones(n_frames), _NEIGHBOURS, mode="constant")[:, None]
    neighbours = scipy.ndimage.correlate1d(spectra / carrier, _NEIGHBOURS, axis=1, mode="constant")
    predicted = neighbours * carrier / weights
    agreement = divided((predicted.conj() * spectra).real.sum(axis=(1, 2)), power(predicted).sum(axis=(1, 2)))
    return predicted * ramp(agreement, 0.4, 0.9)[:, None, None]


def _bins(frequency: float, rate: float, hop: int) -> tuple[np.ndarray, np.ndarray]:
    """The bins that a line may reach, and those beside them."""
    width = rate / (2 * hop)
    distance = abs(np.arange(hop + 1) * width - frequency)
    reach = max(_REACH if frequency > _RHYTHMS_END else 0.5, 2 * width)
    flanks = (distance > reach) & (distance <= reach + max(_FLANK, 2 * width))
    return np.flatnonzero(distance <= reach), np.flatnonzero(flanks)


def _sides(flank_power: np.ndarray, flanks: np.ndarray, peak: np.ndarray) -> list[np.ndarray]:
    """The mean power of the lower and of the upper flank. At the end of the spectrum there is only one."""
    sides = [side for side in (flanks < peak[0], flanks > peak[0]) if side.any()]
    return [abs(flank_power[..., side].mean(axis=-1)) for side in sides]


def _floor(flank_power: np.ndarray, flanks: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """The power under each bin of a ``peak``: a straight line in decibels from one flank to the other."""
    sides = _sides(flank_power, flanks, peak)
    along = np.linspace(0, 1, len(peak) + len(flanks) // 2, dtype=np.float32)[len(flanks) // 4 :][: len(peak)]
    return sides[0][..., None] ** (1 - along) * sides[-1][..., None] ** along


def _continued(Y: np.ndarray, rate: float, frequencies: np.ndarray, hop: int) -> np.ndarray:
    """``Y`` padded for the STFT: the lines run on in phase, and the rest is mirrored."""
    before, after = padding_for(Y.shape[1], hop)

    def beyond(inside: np.ndarray, count: int) -> np.ndarray:
        """The ``count`` samples before ``inside``, the nearest first."""
        inside = inside[:, :count]
        time = np.arange(-count, inside.shape[1]) / rate
        phases = 2 * np.pi * np.outer(frequencies, time)
        basis = np.vstack([np.cos(phases), np.sin(phases), time, np.ones_like(time)]).astype(Y.dtype)
        fitted = min(round(rate / 2), inside.shape[1])
        weights = inside[:, :fitted] @ np.linalg.pinv(basis[:, count : count + fitted], rtol=1e-3)
        lines = weights[:, :-2] @ basis[:-2]
        mirrored = np.pad(inside - lines[:, count:], [(0, 0), (0, count - inside.shape[1])], "symmetric")
        return mirrored + lines[:, count - 1 :: -1]

    return np.hstack([beyond(Y, before)[:, ::-1], Y, beyond(Y[:, ::-1], after)])


def frames_of(signals: Signals, hop: int) -> np.ndarray:
    """The spectra of a bounded number of whole frames, spread over the signals."""
    starts = [
        start for part in signals.segments for start in range(part.start, part.stop - 2 * hop + 1, 2 * hop)
    ]
    starts = starts[:: len(starts) // _MOST_FRAMES + 1]
    frames = np.stack([signals.values[:, start : start + 2 * hop] for start in starts], axis=1)
    drift = np.linspace(0, 1, 2 * hop, dtype=frames.dtype) * (frames[..., -1:] - frames[..., :1])
    return stft(frames - frames[..., :1] - drift, hop)[:, :, 0]


def peak_and_floor(spectrum: np.ndarray, frequency: float, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """For each row of a power spectrum, the power at a line and under it."""
    hop = spectrum.shape[-1] - 1
    peak, flanks = _bins(frequency, rate, hop)
    core = abs(peak - frequency * 2 * hop / rate) <= 1
    floor = _floor(spectrum[..., flanks], flanks, peak)
    return spectrum[..., peak[core]].mean(axis=-1), floor[..., core].mean(axis=-1)


def _alias(frequency: float, rate: float) -> float:
    return abs(frequency - rate * round(frequency / rate))


def _lines(spectrum: np.ndarray, n_frames: int, rate: float, nominal: float, stated: bool) -> list[float]:
    """The harmonics and aliases of one mains frequency that stand out in some channel's ``spectrum``."""
    width = rate / 2 / (spectrum.shape[1] - 1)
    # The most that noise gives, over hundreds of channels.
    chance = 1.5 + 8 / np.sqrt(n_frames) + 40 / n_frames**2

    def excess(frequency: float) -> float:
        peak, floor = peak_and_floor(spectrum, frequency, rate)
        # The shoulder of a low-pass lies above the floor too, but not above the bins just below it.
        below = round(frequency / width) - np.arange(3, 6)
        floor = np.maximum(floor, spectrum[:, below.clip(0)].min(axis=1))
        stands_out = (peak > chance * floor).any() or peak.sum() > chance / 1.5 * floor.sum()
        return float(np.maximum(peak - floor, 0).sum()) if stands_out else 0.0

    if nominal > rate / 2 and not stated:
        return []
    near = abs(np.arange(spectrum.shape[1]) * width - nominal) <= max(_DRIFT * nominal, width)
    total = spectrum[:, near].sum(axis=0, dtype=float) ** 2
    measured = float(total @ np.flatnonzero(near) * width / total.sum()) if total.any() else nominal
    strength = excess(_alias(measured, rate))
    mains = measured if strength and width <= 0.5 else nominal  # the harmonics multiply any error
    found = [_alias(mains, rate)] if strength else []
    for harmonic in mains * np.arange(2, _HARMONICS + 1):
        frequency = _alias(harmonic, rate)
        if frequency < 5 or any(abs(frequency - other) < _REACH for other in found):
            continue
        if harmonic < rate / 2:
            limit = np.inf
        elif harmonic < 5.5 * mains:  # an alias has passed the amplifier's low-pass, so it is faint
            limit = strength * (1 if frequency > _RHYTHMS_END else 0.01)
        else:
            break
        if 0 < excess(frequency) < limit:
            found.append(frequency)
    return found


def find_line_noise(
    signals: Signals, groups: list[np.ndarray], mains: float | None = None
) -> LineNoise | None:
    """The line noise at 50 and 60 Hz, or at ``mains``, with harmonics and aliases. None if there is none."""
    usual = np.median([segment.stop - segment.start for segment in signals.segments])
    hop = scipy.fft.prev_fast_len(max(int(min(_FRAME * signals.rate, usual) / 2), 1), real=True)
    if hop < max(0.2 * signals.rate, 16):
        return None
    spectra = frames_of(signals, hop)
    spectrum, n_frames = np.median(power(spectra), axis=1), spectra.shape[1]
    frequencies: list[float] = []
    for nominal in [mains] if mains else [50, 60]:
        lines = _lines(spectrum, n_frames, signals.rate, nominal, mains is not None)
        frequencies += [line for line in lines if all(abs(line - other) >= _REACH for other in frequencies)]
    if not frequencies:
        return None

    at_lines = spectra[..., np.rint(np.array(frequencies) * 2 * hop / signals.rate).astype(int).clip(0, hop)]
    floors = [peak_and_floor(spectrum, frequency, signals.rate)[1].mean() for frequency in frequencies]
    at_lines = divided(at_lines, np.sqrt(floors)).reshape(len(spectra), -1).astype(complex)
    directions = np.zeros((len(spectra), len(spectra)), np.float32)
    for rows in groups:  # so that nothing passes from one type of channel to another
        directions[np.ix_(rows, rows)] = np.linalg.eigh((at_lines[rows] @ at_lines[rows].conj().T).real)[1]
    rotated = power(np.tensordot(directions.T, spectra, 1)).mean(axis=1)
    levels = [peak_and_floor(rotated, frequency, signals.rate) for frequency in frequencies]
    noisy = np.any([peak > 1.25 * floor for peak, floor in levels], axis=0)
    return LineNoise(np.array(frequencies), directions[:, noisy], hop) if noisy.any() else None
