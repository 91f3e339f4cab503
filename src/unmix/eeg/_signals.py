"""Signals in segments, their frequency bands, and the STFT.

Within this package time runs along the last axis, and values are in single precision.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import scipy  # loads its parts on first use, which a recording without a rate never makes

from .._utils.threads import own_threads

SLOW_RATE = 48
"""The least rate, in Hz, at which eye movements are examined."""

FAST_RATE = 100
"""The same for QRS complexes and the onset of muscle activity."""


def step_for(rate: float, least_rate: float) -> int:
    """The largest power of two by which ``rate`` can be divided and stay at ``least_rate`` or above."""
    return 2 ** max(int(np.log2(rate / least_rate)), 0)


def consecutive(lengths: list[int]) -> list[slice]:
    """Slices of these lengths, one after another."""
    return [slice(start, stop) for start, stop in pairwise([0, *np.cumsum(lengths).tolist()])]


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """The parts one after another in time. A single one is not copied."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def dct(values: np.ndarray, length: int) -> np.ndarray:
    """The DCT of ``values``, mirrored at their end up to ``length``."""
    period = 2 * values.shape[-1]
    mirror = np.arange(values.shape[-1], length) % period
    padded = np.concatenate([values, values[..., np.minimum(mirror, period - 1 - mirror)]], axis=-1)
    with own_threads() as workers:
        return scipy.fft.dct(padded, norm="forward", overwrite_x=True, workers=workers)


def idct(coefficients: np.ndarray, length: int) -> np.ndarray:
    """The inverse of ``dct``, resampled to ``length``."""
    with own_threads() as workers:
        return scipy.fft.idct(coefficients, n=length, norm="forward", overwrite_x=True, workers=workers)


@dataclass(frozen=True, eq=False)
class Signals:
    """Rows of samples, in segments that no filter may cross.

    ``step`` is the number of the recording's samples that each of these stands for.
    """

    values: np.ndarray
    rate: float
    segments: list[slice]
    step: int = 1
    lengths: list[int] | None = None  # of the segments before decimation

    @classmethod
    def whole(cls, values: np.ndarray, rate: float) -> "Signals":
        """Signals of one segment."""
        return cls(values, rate, [slice(0, values.shape[-1])])

    def holding(self, values: np.ndarray) -> "Signals":
        """Other values, at the same times."""
        return Signals(values, self.rate, self.segments, self.step, self.lengths)

    def parts(self) -> Iterator[np.ndarray]:
        """The values of each segment."""
        return (self.values[..., segment] for segment in self.segments)

    @property
    def seconds(self) -> float:
        return self.values.shape[-1] / self.rate

    @cached_property
    def _full_lengths(self) -> list[int]:
        return self.lengths or [segment.stop - segment.start for segment in self.segments]

    @cached_property
    def rows(self) -> np.ndarray:
        """For each sample, the first of the undecimated samples that it stands for."""
        segments = consecutive(self._full_lengths)
        return np.concatenate([np.arange(segment.start, segment.stop, self.step) for segment in segments])

    def undecimated(self, mask: np.ndarray) -> np.ndarray:
        """A mask over these samples, as one over the recording's."""
        return np.repeat(mask, np.diff(self.rows, append=sum(self._full_lengths)))

    @cached_property
    def _spectra(self) -> list[np.ndarray]:
        unit = step_for(self.rate, SLOW_RATE)
        fast_length = scipy.fft.next_fast_len
        return [dct(x, unit * fast_length(-(-x.shape[-1] // unit), real=True)) for x in self.parts()]

    def band(
        self, low: float | None, high: float | None, least_rate: float | None = None, order: int = 2
    ) -> "Signals":
        """What lies between two frequencies, decimated as far as ``least_rate`` allows.

        The gain is that of a Butterworth filter, run both ways. All bands share one transform.
        """
        step = step_for(self.rate, least_rate) if least_rate else 1
        segments = consecutive([-(-(segment.stop - segment.start) // step) for segment in self.segments])
        values = np.empty((*self.values.shape[:-1], segments[-1].stop), self._spectra[0].dtype)
        for segment, spectrum in zip(segments, self._spectra, strict=True):
            length = spectrum.shape[-1] // step
            gain = _gain(length, self.rate / step, low, high, order, step > 1)
            filtered = idct(spectrum[..., :length] * gain, length)
            values[..., segment] = filtered[..., : segment.stop - segment.start]
        return Signals(values, self.rate / step, segments, self.step * step, self._full_lengths)

    def upsampled(self) -> np.ndarray:
        """The values at the recording's rate."""
        if self.step == 1:
            return self.values
        parts = []
        for x, full_length in zip(self.parts(), self._full_lengths, strict=True):
            length = scipy.fft.next_fast_len(x.shape[-1], real=True)
            coefficients = dct(x, length) * _gain(length, 1, None, None, 0, True)
            parts.append(idct(coefficients, length * self.step)[..., :full_length])
        return joined(parts)


@lru_cache(maxsize=24)  # epochs and chunks ask for the same ones again and again
def _gain(
    length: int, rate: float, low: float | None, high: float | None, order: int, resampled: bool
) -> np.ndarray:
    """The gain of each DCT coefficient. Resampling needs one that fades out, or edges would ring."""
    share = np.arange(length) / length
    gain = ramp(share, 1, 0.6) if resampled else np.ones(length)
    if low:
        gain -= gain / (1 + (share * (rate / 2 / low)) ** (2 * order))
    if high:
        gain /= 1 + (share * (rate / 2 / high)) ** (2 * order)
    return gain.astype(np.float32)


def ramp(x: np.ndarray, start: float, stop: float) -> np.ndarray:
    """0 up to ``start``, 1 from ``stop`` on, and a smooth rise between."""
    share = np.clip((x - start) / (stop - start), 0, 1)
    return share * share * (3 - 2 * share)


def running_mean(x: np.ndarray, width: float, axis: int = -1) -> np.ndarray:
    """The mean over about ``width`` samples around each."""
    return scipy.ndimage.uniform_filter1d(x, int(width) // 2 * 2 + 1, axis)


def widened(mask: np.ndarray, reach: float) -> np.ndarray:
    """``mask``, with ``reach`` more samples on either side of what it marks."""
    return scipy.ndimage.maximum_filter1d(mask, 2 * round(reach) + 1)


def runs(mask: np.ndarray) -> list[slice]:
    """The stretches over which ``mask`` holds."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def windows(x: np.ndarray, length: float) -> np.ndarray:
    """``x`` cut into windows along a new last axis. What is shorter than one window is one."""
    length = int(np.clip(length, 1, x.shape[-1]))
    count = x.shape[-1] // length
    return x[..., : count * length].reshape(*x.shape[:-1], count, length)


def window_power(x: np.ndarray, length: float) -> np.ndarray:
    """The mean square in each of ``windows``."""
    cut = windows(x, length)
    return np.vecdot(cut, cut) / cut.shape[-1]


def divided(top: np.ndarray | float, bottom: np.ndarray | float) -> np.ndarray:
    """``top / bottom`` for a ``bottom`` that may be zero, as a flat channel's power is."""
    return np.divide(top, np.add(bottom, 1e-12))


def _sine_window(hop: int) -> np.ndarray:
    return np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)).astype(np.float32)


def stft(padded: np.ndarray, hop: int) -> np.ndarray:
    """The spectra of frames that overlap by half, of shape ``(..., n_frames, hop + 1)``.

    White noise of variance 1 gives a mean power of ``hop`` in each bin.
    """
    frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * hop, axis=-1)[..., ::hop, :]
    with own_threads() as workers:
        return scipy.fft.rfft(frames * _sine_window(hop), workers=workers)


def padding_for(length: int, hop: int) -> tuple[int, int]:
    """The samples to add before and after a signal, so that ``istft`` gives all of it back."""
    return hop, hop + -length % hop


def istft(spectra: np.ndarray, length: int) -> np.ndarray:
    """The inverse of ``stft``, without the padding."""
    hop = spectra.shape[-1] - 1
    with own_threads() as workers:
        frames = scipy.fft.irfft(spectra, workers=workers)
    frames *= _sine_window(hop)
    added = frames[..., :-1, hop:] + frames[..., 1:, :hop]
    return added.reshape(*spectra.shape[:-2], added.shape[-2] * hop)[..., :length]


def power(spectra: np.ndarray) -> np.ndarray:
    return np.square(np.abs(spectra))
