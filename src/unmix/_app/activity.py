"""What each component does over time, reduced to the few thousand numbers that its card draws."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _curves as curves
from .._backend import slices
from .._utils.threads import parallel_map
from .._utils.validation import skewness_and_kurtosis
from ..io import Recording
from .channels import is_eeg_or_meg

MAX_CARDS = 512
_COLUMNS = 300  # of a trace: about its width in pixels
_HELD_VALUES = 2**23  # of sources, at a time
_BLOCK_VALUES = 2**19
_SPECTRUM_SAMPLES = 2**15  # for a component of the brain; 65 windows at 250 Hz
_DENSITY_SAMPLES = 2**15


class Activity(NamedTuple):
    """One source, centred and in the model's scale. Of a complex one, only the spectrum has both parts."""

    overview: np.ndarray  # its extremes in each of equal segments
    close_up: np.ndarray
    close_up_rows: slice  # empty, if the overview shows as much
    spectrum: curves.Curves
    density: curves.Curves
    skewness: float
    kurtosis: float


class Activities(NamedTuple):
    """The first sources of ``n_samples`` samples, which are these ``spans`` of the recording, if known."""

    sources: list[Activity]
    n_samples: int
    spans: Sequence[slice] | None

    def rows(self, samples: np.ndarray) -> np.ndarray:
        """Where these samples lie in the recording; their own numbers if that is unknown."""
        if self.spans is None:
            return samples
        firsts = np.cumsum([0, *(span.stop - span.start for span in self.spans[:-1])])
        shifts = np.array([span.start for span in self.spans]) - firsts
        return samples + shifts[np.searchsorted(firsts, samples, "right") - 1]


def _close_up_rows(source: np.ndarray, length: int) -> slice:
    """Rows about a large value, which is where a sparse source shows itself. The largest may be a fault."""
    if len(source) < 2 * length:
        return slice(0, 0)
    peaks = abs(source[: len(source) // length * length]).reshape(-1, length).max(axis=1)
    start = int(np.argsort(peaks)[len(peaks) * 9 // 10]) * length
    return slice(start, start + length)


def _activity(source: np.ndarray, recording: Recording) -> Activity:
    rate, source = recording.rate, source - source.mean()
    if rate and is_eeg_or_meg(recording):
        window = min(round(2 * rate), recording.epoching.length if recording.epoching else len(source))
        spectrum = curves.spectra(source[:, None], rate, window, max(_SPECTRUM_SAMPLES // window, 32))
        length = max(round(5 * rate), 100)
    else:
        spectrum = curves.spectra(source[:, None], rate)
        length = int(np.clip(5 * (rate or 0), 300, 2500))
    real, rows = source.real, _close_up_rows(source.real, length)
    decimated = real[:: len(real) // _DENSITY_SAMPLES + 1]
    skewness, kurtosis = skewness_and_kurtosis(decimated)
    return Activity(
        curves.traces(real[:, None], _COLUMNS).y[:, 0].copy(),
        curves.traces(real[rows, None], _COLUMNS).y[:, 0].copy(),
        rows,
        spectrum,
        curves.densities(decimated[:, None]),
        float(skewness),
        float(kurtosis),
    )


def _source_groups(model: Any, samples: np.ndarray) -> Iterator[np.ndarray]:
    """The sources that get a card, as rows, a bounded number at a time."""
    if samples.size <= _HELD_VALUES or not model.is_linear or samples.dtype.kind == "c":
        yield np.ascontiguousarray(np.asarray(model.transform(samples)).T[:MAX_CARDS])
        return
    unmixing = model.components_[:MAX_CARDS]
    blocks = slices(len(samples), _BLOCK_VALUES // samples.shape[1])
    for group in slices(len(unmixing), max(_HELD_VALUES // len(samples), 32)):
        sources = np.empty((group.stop - group.start, len(samples)))
        for rows in blocks:
            sources[:, rows] = unmixing[group] @ samples[rows].T
        yield sources


def activities(
    model: Any, samples: np.ndarray, recording: Recording, spans: Sequence[slice] | None = None
) -> Activities:
    """The activity of the model's sources in ``samples``, which are these ``spans`` of ``recording``."""
    sources: list[Activity] = []
    for group in _source_groups(model, samples):
        sources += parallel_map(lambda source: _activity(source, recording), list(group))
    whole = [slice(0, len(samples))] if len(samples) == len(recording.data) else None
    return Activities(sources, len(samples), spans or whole)
