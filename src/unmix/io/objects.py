"""Taking whatever a Python caller has at hand as a recording, and pairing it with a model."""

import copy
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._core.checks import as_samples, channel_names
from .biosignals.channels import typed_by_name
from .reading import aside_notes, read
from .recording import Options, Recording, listed, numbered
from .rows import select_columns

# Names such as F1 to F9 may also be those of features.
_SURELY_ELECTRODE = re.compile(r"(?<![a-z])(?:fp[12z]|af[3478]|[fcpo]z)(?![a-z\d])", re.IGNORECASE)


def is_mne(data: Any) -> bool:
    return hasattr(data, "info") and hasattr(data, "get_channel_types")


def as_recording(data: Any) -> Recording:
    """A recording, paths, an MNE Raw or Epochs, a data frame or an array, as a recording."""
    if isinstance(data, Recording):
        return data
    if isinstance(data[0] if isinstance(data, list | tuple) and data else data, str | os.PathLike):
        return read(data)
    if is_mne(data):
        from .biosignals.mne_formats import from_mne

        recording = from_mne(data, Options())
        return replace(recording, notes=aside_notes(recording))
    samples, names = as_samples(data, allow_complex=True), channel_names(data)
    channels = numbered("channel", samples.shape[1]) if names is None else list(map(str, names))
    return Recording(samples, channels, "array", "array", named=names is not None)


def with_electrodes(recording: Recording) -> Recording:
    """A table that is surely EEG with its types and positions, if the ``eeg`` extra is there to know them."""
    if any(map(_SURELY_ELECTRODE.search, recording.channels)):
        with suppress(ModuleNotFoundError):
            return typed_by_name(recording)
    return recording


def input_files(recording: Recording) -> list[Path]:
    """The recording's files, also where they were opened through MNE."""
    return [*recording.paths, *map(Path, filter(None, getattr(recording.origin, "filenames", ())))]


def matched(model: Any, recording: Recording) -> tuple[Any, Recording]:
    """The model as one that takes plain arrays, and the recording with its channels in its order."""
    if not (hasattr(model, "save") and hasattr(model, "n_components_")):
        raise ValueError(f"This {type(model).__name__} is not a fitted model of unmix.")
    if (rate := getattr(model, "sample_rate", None)) and recording.rate not in (None, rate):
        raise ValueError(
            f"The model's filters are for {rate:g} Hz, and {recording.name} is sampled at "
            f"{recording.rate:g} Hz. Resample it, or fit anew."
        )
    model, notes = copy.copy(model), list(recording.notes)
    names = list(getattr(model, "channels_", vars(model).get("feature_names_in_", [])))
    vars(model).pop("feature_names_in_", None)
    if not names or not recording.named or names == recording.channels:
        if model.n_features_in_ != len(recording.channels):
            counts = (
                f"takes {model.n_features_in_} channels, and {recording.name} has {len(recording.channels)}"
            )
            raise ValueError(" ".join([f"The model {counts}.", *notes]))
        if names and not recording.named:
            notes.append(f"The channels have no names, and were taken as {listed(names)}.")
        return model, replace(recording, notes=notes)
    if missing := [name for name in names if recording.channels.count(name) != 1]:
        lack = f"The model needs one signal of each of these names, which {recording.name} lacks"
        raise ValueError(" ".join([f"{lack}: {listed(missing)}.", *notes]))
    if unused := [name for name in recording.channels if name not in names]:
        notes.append(f"The model does not use {listed(unused)}.")
    columns = np.array([recording.channels.index(name) for name in names])
    return model, replace(
        recording,
        data=select_columns(recording.data, columns),
        channels=names,
        types=[recording.types[j] for j in columns] if recording.types else [],
        positions=None if recording.positions is None else recording.positions[columns],
        notes=notes,
    )
