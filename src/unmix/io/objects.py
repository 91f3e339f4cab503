"""Taking whatever a Python caller has at hand as a recording."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._core.checks import as_samples, channel_names
from .reading import aside_notes, read
from .recording import Options, Recording, numbered
from .tables.columns import from_frame


def as_recording(data: Any, n_signals: int | None = None) -> Recording:
    """A recording, paths, an MNE Raw or Epochs, a data frame or an array, as a recording.

    A frame is judged as a table is, unless it has just ``n_signals`` columns.
    """
    if isinstance(data, Recording):
        return data
    if isinstance(data[0] if isinstance(data, list | tuple) and data else data, str | os.PathLike):
        return read(data)
    names = channel_names(data)
    if hasattr(data, "info") and hasattr(data, "get_channel_types"):
        from .biosignals.mne_formats import from_mne

        recording = from_mne(data, Options())
    elif hasattr(data, "iloc") and names is not None and len(names) != n_signals and _is_real(data):
        recording = from_frame(data)
    else:
        samples = as_samples(data, allow_complex=True)
        channels = numbered("channel", samples.shape[1]) if names is None else list(map(str, names))
        return Recording(samples, channels, "array", "array", named=names is not None)
    return replace(recording, notes=aside_notes(recording))


def _is_real(frame: Any) -> bool:
    return all(dtype.kind != "c" for dtype in frame.dtypes)


def input_files(recording: Recording) -> list[Path]:
    """The recording's files, also where they were opened through MNE."""
    return [*recording.paths, *map(Path, filter(None, getattr(recording.origin, "filenames", ())))]
