"""A model and a recording: fitting the one to the other, matching their channels, and the sources."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from .._backend import LazyRows, Samples, read_in_chunks, select_columns
from .._base import Separator
from .._utils.memory import release_freed_memory
from .._utils.threads import own_threads
from .._utils.validation import require_finite
from .._utils.wording import quoted
from ..eeg import highpassed, shortened, stored_rank
from ..io import Recording, bad_samples, good_segments


def part_to_fit(recording: Recording, highpass: float) -> Recording:
    """The recording, or segments of a long one that is a biosignal or is to be filtered."""
    return shortened(recording) if highpass or recording.kind == "biosignal" else recording


def training_samples(
    model: Any, recording: Recording, channels: np.ndarray, parameters: Mapping[str, Any], highpass: float
) -> Samples:
    """The good segments of the recording, high-passed.

    Unless the user's ``parameters`` give a number of components, a filtered fit of these ``channels`` gets
    their stored rank.
    """
    if not highpass and not recording.annotations:
        return recording.data
    with own_threads():  # the threads of BLAS would make the result depend on their number
        samples = highpassed(recording, highpass)
    if highpass and "n_components" not in parameters and len(samples) > len(channels):
        limit_components(model, stored_rank(recording, channels), len(channels))
    return samples


def sample_notes(
    recording: Recording, n_samples: int, highpass: float, what: str = "The fit rests"
) -> list[str]:
    """How the samples that were learned from differ from the recording."""
    rate, notes = recording.rate or 1, []
    good = sum(segment.stop - segment.start for segment in good_segments(recording))
    if highpass:
        notes.append(f"The fit saw a copy high-passed at {highpass:g} Hz; the output is not filtered.")
    if left_out := len(recording.data) - good:
        notes.append(f"The fit left out {left_out / rate:.1f} s that are marked as bad.")
    if n_samples < good:
        notes.append(
            f"{what} on {n_samples / rate:,.0f} of the {good / rate:,.0f} s, in pieces from all over."
        )
    return notes


def training_edges(recording: Recording) -> np.ndarray:
    """The rows of the training samples at which one good segment ends and the next begins."""
    return np.cumsum([rows.stop - rows.start for rows in good_segments(recording)])[:-1]


def limit_components(model: Any, count: int, n_channels: int) -> None:
    """Ask ``model`` for ``count`` components, if they are fewer than the channels and it can be asked."""
    if count < n_channels and "n_components" in model.get_params():
        model.set_params(n_components=count)


def fit(model: Any, samples: Samples, recording: Recording, channels: list[str], y: Any = None) -> list[str]:
    """Fit ``model``, with errors that speak of the file, and record the channels for ``apply``.

    Its warnings are raised as usual, and also returned, for the report.
    """
    in_time = {"edges": training_edges(recording)} if has_fit_parameter(model, "edges") else {}
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            model.fit(samples, y, **in_time)
    except ValueError as error:
        for rows, block in read_in_chunks(samples):
            require_finite(block, channels, name=recording.name, first_row=rows.start)
        raise ValueError(f"Cannot separate {recording.name}. {error}") from error
    except TypeError as error:  # such as a word where a number belongs
        raise ValueError(f"Cannot separate {recording.name} with {model!r}: {error}") from error
    release_freed_memory()
    if recording.named:
        model.channels_ = channels
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)
    return [str(warning.message) for warning in caught if issubclass(warning.category, UserWarning)]


def require_fitted(model: Any) -> None:
    """Refuse anything but a fitted estimator of unmix."""
    if not (isinstance(model, Separator) and model.__sklearn_is_fitted__()):
        raise ValueError(f"This {type(model).__name__} is not a fitted model of unmix.")


def matched(model: Any, recording: Recording) -> tuple[Any, Recording]:
    """The model as one that takes plain arrays, and the recording with its channels in its order."""
    require_fitted(model)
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
            takes, has = model.n_features_in_, len(recording.channels)
            mismatch = f"The model takes {takes} channels, and {recording.name} has {has}."
            raise ValueError(" ".join([mismatch, *notes]))
        if names and not recording.named:
            notes.append(f"The channels have no names, and were taken as {quoted(names)}.")
        return model, replace(recording, notes=notes)
    if missing := [name for name in names if recording.channels.count(name) != 1]:
        lack = f"The model needs one signal of each of these names, which {recording.name} lacks"
        raise ValueError(" ".join([f"{lack}: {quoted(missing)}.", *notes]))
    if unused := [name for name in recording.channels if name not in names]:
        notes.append(f"The model does not use {quoted(unused)}.")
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
    """The recording's sources. Those of a linear model are computed as they are read, except for a cube."""
    data = recording.data
    if recording.kind == "cube":
        present = pixels_with_data(recording)
        if not model.is_linear:  # a black pixel has no abundances
            present &= np.asarray(data).any(axis=1)
        maps = np.full((len(data), model.n_components_), np.nan, np.float32)
        maps[present] = model.transform(np.asarray(data)[present])
        return maps
    if not model.is_linear:
        return model.transform(data)

    bad = bad_samples(recording) if recording.annotations else None  # these may have gaps, which stay gaps

    def fetch(rows: slice) -> np.ndarray:
        block = np.asarray(data[rows])
        gaps = None if bad is None else (bad(rows) & np.isnan(block).any(axis=1))[:, None]
        block = block if gaps is None else np.where(gaps, 0, block)
        require_finite(block, recording.channels, name=recording.name, first_row=rows.start)
        return model.transform(block) if gaps is None else np.where(gaps, np.nan, model.transform(block))

    return LazyRows((len(data), model.n_components_), fetch(slice(0, 1)).dtype, fetch)


def pixels_with_data(recording: Recording) -> np.ndarray:
    """Which pixels of a cube lie within the scene. The others are NaN in every band."""
    return ~np.isnan(np.asarray(recording.data)).all(axis=1)
