"""A fitted model with a recording: their channels matched, and the sources."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.checks import require_finite
from .recording import Recording, listed
from .rows import Rows, Samples, select_columns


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
    names = list(getattr(model, "channels_", []))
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


def sources_of(model: Any, recording: Recording) -> Samples:
    """The recording's sources. Where each row's are its own affair, they are computed as they are read."""
    data = recording.data
    if recording.kind == "cube":
        present = pixels_with_data(recording)
        maps = np.full((len(data), model.n_components_), np.nan, np.float32)
        maps[present] = model.transform(np.asarray(data)[present])
        return maps
    if not hasattr(model, "components_"):
        return model.transform(data)

    def fetch(start: int, stop: int) -> np.ndarray:
        block = np.asarray(data[start:stop])
        require_finite(block, recording.channels, name=recording.name, first_row=start)
        return model.transform(block)

    return Rows((len(data), model.n_components_), fetch(0, 1).dtype, fetch)


def pixels_with_data(recording: Recording) -> np.ndarray:
    """Which pixels of a cube lie within the scene. The others are NaN in every band."""
    return ~np.isnan(np.asarray(recording.data)).all(axis=1)
