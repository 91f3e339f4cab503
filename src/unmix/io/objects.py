"""Taking whatever a Python caller has at hand as a recording."""

import os
from dataclasses import replace
from typing import Any

from .._core.checks import as_samples, channel_names
from .reading import aside_notes, read
from .recording import Options, Recording, numbered


def is_mne(data: Any) -> bool:
    return hasattr(data, "info") and hasattr(data, "get_channel_types")


def as_recording(data: Any) -> Recording:
    """A recording, a path, an MNE Raw or Epochs, a data frame or an array, as a recording."""
    if isinstance(data, Recording):
        return data
    if isinstance(data, str | os.PathLike):
        return read(data)
    if is_mne(data):
        from .biosignals.mne_formats import from_mne

        recording = from_mne(data, Options())
        return replace(recording, notes=aside_notes(recording))
    samples, names = as_samples(data, allow_complex=True), channel_names(data)
    channels = numbered("channel", samples.shape[1]) if names is None else list(map(str, names))
    return Recording(samples, channels, "array", "array", named=names is not None)
