"""Which frames and frequencies of a recording the fit sees, so that its sampling rate does not matter."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from scipy.fft import prev_fast_len

from ..._backend import slices, stratified_rows
from ...preprocessing import Whitened
from .band import Band
from .stft import stft

_LONGEST_SECONDS = 0.48  # about as long as a living room rings
_STEP_SECONDS = 0.04  # a whole number of samples, and of hops, at 8, 16, 32, 44.1, 48 and 96 kHz
_LEAST_FRAMES, _FRAMES_PER_CHANNEL = 11, 1.5  # counted without overlap; from the tuning rooms
_MANY_FRAMES = 48  # from here on, more overlap adds little
_MOST_FRAMES = 512  # and from here on, nor do more frames
_SILENT = 1e-3  # of the mean power
_CORE_HERTZ = 7000  # the band that a recording at 16 kHz holds unharmed by its anti-aliasing filter
_SEGMENT, _MOST_SEGMENTS = 64, 32  # of consecutive frames, in which the sources are counted


def rounded_length(longest: float, rate: float) -> int:
    """A frame length up to ``longest`` samples, that lasts equally long at all the usual rates if it can."""
    step = _STEP_SECONDS * rate
    if longest >= 3 * step and step % 4 == 0:
        return round(longest // step * step)
    return 4 * prev_fast_len(max(round(longest / 4), 1), real=True)


def default_length(n_samples: int, n_channels: int, rate: float) -> int:
    """Frames as long as a room's echoes, unless too few of them would fit."""
    n_frames = max(_LEAST_FRAMES, _FRAMES_PER_CHANNEL * n_channels)
    return rounded_length(min(round(_LONGEST_SECONDS * rate), n_samples / n_frames), rate)


@dataclass(frozen=True)
class Framing:
    """A recording at ``rate`` Hz, in frames of ``length`` samples."""

    data: Whitened
    rate: float
    length: int

    @property
    def _quarter(self) -> int:
        return max(self.length // 4, 1)

    @cached_property
    def _standardized(self) -> np.ndarray:
        """The channels that are not constant, at unit variance, in terms of the whitened ones."""
        live = np.flatnonzero(self.data.whitening.deviation)
        return self.data.whitening.basis[live] / self.data.whitening.deviation[live, None]

    @cached_property
    def _powers(self) -> np.ndarray:
        """``[block, microphone]``: the mean square in each quarter of a frame."""
        size, n_channels = self._quarter, self.data.shape[1]
        per_chunk, powers = max(2**15 // size, 1), []
        for chunk in slices(len(self.data.X) // size, per_chunk):
            blocks = self.data.in_order(slice(chunk.start * size, chunk.stop * size))
            blocks = blocks.reshape(-1, size, n_channels)
            powers.append(np.vecdot(self._standardized @ (blocks.mT @ blocks), self._standardized) / size)
        return np.concatenate(powers)

    @cached_property
    def weights(self) -> np.ndarray:
        """Of the microphones: one, or less for one that stays steady while the others swell and fade.

        Such a one hears only its own hiss or hum, which at unit variance would pass for a source.
        """
        variation = self._powers.std(axis=0) + 1e-9
        return np.clip(2 * variation / variation.max(), 0.03, 1) ** 2

    @cached_property
    def microphones(self) -> np.ndarray:
        """The weighted microphones, in terms of the whitened channels."""
        return self.weights[:, None] * self._standardized

    @cached_property
    def _audible(self) -> np.ndarray:
        """The centres of the frames that are not silent. Long pauses would outweigh the sound."""
        loudness = np.convolve(self._powers @ self.weights**2, [1, 1])
        return self._quarter * np.flatnonzero(loudness >= _SILENT * loudness.mean())

    def _stft(self, centres: np.ndarray, bins: slice = slice(None)) -> np.ndarray:
        return stft(self.data.in_order, self.data.shape[1], self.length, centres, bins)

    def spectra(self) -> np.ndarray:
        """The spectra to fit. Those of a long recording are spread over all of it."""
        centres = self._audible[:: 1 if len(self._audible) < 4 * _MANY_FRAMES else 2]
        return self._stft(centres[stratified_rows(len(centres), _MOST_FRAMES)])

    def n_core_bins(self, Z: np.ndarray) -> int:
        """How many of the frequencies of ``Z`` reach to 7 kHz, or to an octave above the median of the power.

        Speech and music have nearly all their power there. What lies above is often only noise, and at
        48 kHz it would have two votes in three.
        """
        if (n_bins := int(_CORE_HERTZ * self.length / self.rate) + 1) >= Z.shape[3]:
            return Z.shape[3]
        some = Z[stratified_rows(len(Z), 16)]
        power = np.cumsum(np.square(self.microphones.astype(np.float32) @ some).sum(axis=(0, 1, 2)))
        return min(max(n_bins, 2 * int(np.searchsorted(power, power[-1] / 2))), Z.shape[3])

    def band_to_count(self, n_bins: int) -> Band:
        """The principal components of segments of frames, at some of the first ``n_bins`` frequencies."""
        segments = slices(len(self._audible), _SEGMENT)
        chosen = stratified_rows(len(segments), _MOST_SEGMENTS)
        centres = np.concatenate([self._audible[segments[k]] for k in chosen])
        step = ceil(n_bins * len(chosen) / (_MOST_SEGMENTS * _SEGMENT))  # more frames need fewer frequencies
        return Band.whitened(self._stft(centres, slice(0, n_bins, step)), self.microphones, principal=True)
