"""Everything that MNE-Python reads, and FIF, which can hold any of it."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import require
from .._channel_names import is_electrode, type_by_name
from .._recording import Annotation, Changes, Options, Recording, Unreadable
from . import brainvision, eeglab
from .channels import assemble

_FORMATS = {
    "Raw": "FIF",
    "EpochsFIF": "FIF",
    "RawArray": "MNE",
    "Epochs": "MNE",
    "EpochsArray": "MNE",
    "EpochsEEGLAB": "EEGLAB",
}
_NO_NUMBERS = ("text", "empty")


def read_mne(path: Path, options: Options) -> Recording:
    mne = require("mne", "eeg")
    read, companions = partial(mne.io.read_raw, preload=True), list[Path]()
    if path.suffix.lower() == ".vhdr":
        companions = brainvision.companions(path)
    elif path.suffix.lower() == ".set":
        companions, epoched = eeglab.outline(path)
        read = partial(mne.read_epochs_eeglab) if epoched else read
    elif path.name.removesuffix(".gz").endswith("epo.fif"):
        read = partial(mne.read_epochs)
    with warnings.catch_warnings(record=True) as caught, mne.utils.catch_logging():
        warnings.simplefilter("always")
        try:
            instance = read(path, verbose="warning")
        except ValueError as error:
            if "Unsupported file type" in str(error):
                raise Unreadable("It is in no format that unmix or MNE-Python knows.") from error
            raise
    if any("Invalid tag with only" in str(warning.message) for warning in caught):  # MNE reads on
        raise Unreadable("It is truncated.")
    companions += map(Path, filter(None, getattr(instance, "filenames", ())))
    return replace(from_mne(instance, options), paths=tuple(companions))


def from_mne(instance: Any, options: Options) -> Recording:
    """A Raw or Epochs object as a recording. Epochs follow one another, with a boundary between them."""
    info, rate = instance.info, float(instance.info["sfreq"])
    if hasattr(instance, "first_samp"):
        marks, data = instance.annotations, instance.get_data(verbose="error")
        annotations = [
            Annotation(float(onset - instance.first_time), float(duration), str(text))
            for onset, duration, text in zip(marks.onset, marks.duration, marks.description, strict=True)
        ]
    elif not hasattr(instance, "events"):
        raise TypeError(f"Separation needs an mne.io.Raw or mne.Epochs, not {type(instance).__name__}.")
    else:
        epochs = instance.copy().get_data(verbose="error")  # reading drops bad epochs from the object
        annotations = [Annotation(k * epochs.shape[2] / rate, 0, "boundary") for k in range(1, len(epochs))]
        data = np.hstack(epochs)
    format = _FORMATS.get(type(instance).__name__, type(instance).__name__.removeprefix("Raw"))
    types = [  # most formats call every electrode EEG, but MNE's own have a type for ECG
        type_by_name(name, lead_names=format not in ("FIF", "MNE")) if kind == "eeg" else kind
        for name, kind in zip(info["ch_names"], instance.get_channel_types(), strict=True)
    ]
    return assemble(
        info["ch_names"],
        types,
        data.__getitem__,
        options,
        unusable={info["ch_names"].index(name): "bad" for name in info["bads"]},
        measured=np.array([channel["loc"][:3] for channel in info["chs"]]),
        annotations=annotations,
        guessed=format not in ("FIF", "MNE"),
        format=format,
        rate=rate,
        origin=instance,
    )


def new_raw(recording: Recording, names: list[str], types: list[str], data: np.ndarray) -> Any:
    """A Raw of ``(n_channels, n_samples)`` data, with the clock and annotations of ``recording``."""
    mne, origin = require("mne", "eeg"), recording.origin
    with mne.use_log_level("error"):
        info = mne.create_info(names, recording.rate, types)
        raw = mne.io.RawArray(data, info, first_samp=getattr(origin, "first_samp", 0))
        if isinstance(origin, mne.io.BaseRaw):
            raw.set_meas_date(origin.info["meas_date"])
        if recording.annotations:
            raw.set_annotations(mne.Annotations(*zip(*recording.annotations, strict=True)))
    return raw


def to_mne_object(recording: Recording, changes: Changes) -> Any:
    """The whole recording as a new Raw (or Epochs), with the changes made."""
    mne, unfit = require("mne", "eeg"), []
    if isinstance(recording.origin, mne.io.BaseRaw | mne.BaseEpochs):
        with mne.use_log_level("error"):
            instance = recording.origin.copy().load_data()
    else:
        names, types = list(recording.channels), list(recording.types)
        rows = list(np.asarray(recording.data).T)
        for column in recording.aside:
            names.insert(column.place, column.name)
            left_out = column.role in ("ignored", "not chosen") and is_electrode(column.name)
            types.insert(column.place, type_by_name(column.name, "eeg" if left_out else "misc"))
            rows.insert(column.place, _samples(column.values, recording))
        instance = new_raw(recording, names, types, np.array(rows, float))
        unfit = [instance.ch_names[column.place] for column in recording.aside if column.role in _NO_NUMBERS]
        if recording.format in ("EDF", "BDF"):
            header = mne.io.read_raw(recording.paths[0], verbose="error", encoding="latin-1")
            instance.set_meas_date(header.info["meas_date"])
    for place, values in changes:
        instance.apply_function(
            lambda old, new=values: new.reshape(old.shape), [place], channel_wise=False, verbose="error"
        )
    return instance.drop_channels(unfit) if unfit else instance


def _samples(values: Any, recording: Recording) -> np.ndarray:
    """A channel that is set aside, as numbers. In a table it may be text."""
    from .._tables.cells import to_numbers

    return values if isinstance(values, np.ndarray) else to_numbers(values, recording.origin.decimal)


def write_fif(recording: Recording, changes: Changes, path: Path) -> None:
    instance = to_mne_object(recording, changes)
    exact = getattr(instance, "orig_format", "") == "double" and recording.format in ("FIF", "BDF", "MNE")
    instance.save(path, fmt="double" if exact else "single", verbose="error")
