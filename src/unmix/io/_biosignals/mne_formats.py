"""MNE-Python's objects as recordings."""

import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import require
from .._channel_names import type_by_name
from .._recording import (
    BRAIN_TYPES,
    Annotation,
    Epoching,
    Options,
    Recording,
    Unreadable,
    reading,
    segments_between,
)
from .channels import Reader, assemble

_FORMATS = {
    "Raw": "FIF",
    "EpochsFIF": "FIF",
    "RawArray": "MNE",
    "Epochs": "MNE",
    "EpochsArray": "MNE",
    "EpochsEEGLAB": "EEGLAB",
    "RawMff": "EGI",
}
_BASELINE_ROWS = 32


def quietly(read: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """What one of MNE's readers returns, without its log and its warnings."""
    mne = require("mne", "eeg")
    with warnings.catch_warnings(record=True) as caught, mne.utils.catch_logging("warning"):
        warnings.simplefilter("always")
        with redirect_stdout(io.StringIO()):  # the library behind MFF prints
            instance = read(*arguments, **keywords)
    if any("Invalid tag with only" in str(warning.message) for warning in caught):  # MNE reads on
        raise Unreadable("It is truncated.")
    return instance


def files_of(instance: Any) -> tuple[Path, ...]:
    """The files from which MNE read this object."""
    return tuple(map(Path, filter(None, getattr(instance, "filenames", ()))))


def loaded_unless_long(raw: Any, options: Options) -> Any:
    """A Raw that was just opened, with its samples in memory or else known to be all there."""
    packed = any(path.suffix == ".gz" for path in files_of(raw))  # each read would unpack it from the start
    if packed or not options.leaves_on_disk(raw.n_times * raw.info["nchan"]):
        return quietly(raw.load_data)
    quietly(raw.get_data, start=raw.n_times - 1)
    return raw


def read_channels(raw: Any, rows: slice, places: Sequence[int]) -> np.ndarray:
    """Some rows of some channels of a Raw, of shape ``(n_places, n_rows)``."""
    if rows.start == rows.stop:
        return np.empty((len(places), 0))
    with nullcontext() if raw.preload or not files_of(raw) else reading(files_of(raw)[0]):
        return raw.get_data(list(places), rows.start, rows.stop)


def _baseline(epochs: np.ndarray) -> slice | None:
    """The samples over which every epoch has a mean of zero, if there are such.

    Only FIF records a baseline, but the data shows it: the running sums are equal at its two ends.
    """
    from scipy.spatial import KDTree

    rows = epochs.reshape(-1, epochs.shape[2])
    rows = rows[:: len(rows) // _BASELINE_ROWS + 1].real
    rows = rows[rows.std(axis=1) > 0]
    if len(rows) < 4:
        return None
    sums = np.cumsum(np.pad(rows / rows.std(axis=1, keepdims=True), ((0, 0), (1, 0))), axis=1).T
    distances, nearest = (found[:, 1] for found in KDTree(sums).query(sums, 2, p=np.inf))
    means = distances / np.maximum(abs(nearest - np.arange(len(sums))), 1)
    end = int(means.argmin())
    return slice(*sorted((end, int(nearest[end])))) if means[end] < 1e-3 else None  # far above rounding


def _raw_marks(raw: Any) -> list[Annotation]:
    marks = raw.annotations
    return [
        Annotation(float(onset - raw.first_time), float(duration), str(text))
        for onset, duration, text in zip(marks.onset, marks.duration, marks.description, strict=True)
    ]


def mne_segments(raw: Any, omit_bad: bool) -> list[slice]:
    """The segments of unbroken time in a Raw, with or without those that are marked as bad."""
    segments = segments_between(_raw_marks(raw), raw.info["sfreq"], raw.n_times, omit_bad)
    if not segments:
        raise ValueError("All of the recording is marked as bad, so there is nothing to learn from.")
    return segments


def _epoch_marks(epochs: Any) -> list[Annotation]:
    """A boundary between each two epochs, and each epoch's event at its time zero."""
    duration = len(epochs.times) / epochs.info["sfreq"]
    names = {code: name for name, code in epochs.event_id.items()}
    marks = [Annotation(k * duration, 0, "boundary") for k in range(1, len(epochs.events))]
    if epochs.tmin <= 0 <= epochs.tmax:
        codes = enumerate(epochs.events[:, 2])
        marks += [Annotation(k * duration - epochs.tmin, 0, names.get(code, str(code))) for k, code in codes]
    return sorted(marks)


def from_mne(
    instance: Any, options: Options, format: str | None = None, untyped: str = "eeg", **fields: Any
) -> Recording:
    """A Raw or Epochs object as a recording. Epochs follow one another, with a boundary between them.

    Channels of the type ``untyped``, which a reader gives where the file has none, are typed by name.
    """
    info, rate = instance.info, float(instance.info["sfreq"])
    format = format or _FORMATS.get(type(instance).__name__, type(instance).__name__.removeprefix("Raw"))
    guessed = format not in ("FIF", "MNE")
    types = [
        type_by_name(name, lead_names=guessed) if kind == untyped else kind
        for name, kind in zip(info["ch_names"], instance.get_channel_types(), strict=True)
    ]
    if hasattr(instance, "first_samp"):
        annotations, n_samples = _raw_marks(instance), int(instance.n_times)
        read: Reader = partial(read_channels, instance)
        fields["lazy"] = not instance.preload and options.leaves_on_disk(n_samples * len(types))
    elif not hasattr(instance, "events"):
        raise TypeError(f"Separation needs an mne.io.Raw or mne.Epochs, not {type(instance).__name__}.")
    else:
        kept = instance.copy()  # reading drops bad epochs from the object
        epochs = kept.get_data(verbose="error")
        corrected = [j for j, kind in enumerate(types) if kind in BRAIN_TYPES] or slice(None)
        fields["epoching"] = Epoching(epochs.shape[2], _baseline(epochs[:_BASELINE_ROWS, corrected]))
        annotations, data = _epoch_marks(kept), np.hstack(epochs)
        n_samples, read = data.shape[1], lambda rows, places: data[places, rows]
    return assemble(
        info["ch_names"],
        types,
        read,
        n_samples,
        options,
        unusable={info["ch_names"].index(name): "bad" for name in info["bads"]},
        measured=np.array([channel["loc"][:3] for channel in info["chs"]]),
        annotations=annotations,
        guessed=guessed,
        format=format,
        rate=rate,
        origin=instance,
        **fields,
    )
