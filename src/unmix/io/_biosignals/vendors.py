"""The other formats that MNE reads, with what ``mne.io.read_raw`` cannot know of some of them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import require
from .._recording import Options, Recording, Unreadable, require_companion
from . import joint_at
from .mne_formats import files_of, from_mne, loaded_unless_long, quietly

_MOST_VOLTS = 0.01  # no EEG varies by so much within a second


def _cnt(io: Any, path: Path) -> Any:
    """Two makers use this suffix, and Neuroscan's header does not always tell 16 bits from 32."""
    with path.open("rb") as file:
        if file.read(4) in (b"RIFF", b"RF64"):
            return io.read_raw_ant(path)
    try:
        return io.read_raw_cnt(path)
    except RuntimeError as error:
        if "data_format" not in str(error):
            raise
    wide = io.read_raw_cnt(path, data_format="int32")
    first = wide.get_data(stop=round(wide.info["sfreq"]))
    # Two values of 16 bits that are read as one are 65,536 times too large.
    return wide if np.median(first.std(axis=1)) < _MOST_VOLTS else io.read_raw_cnt(path, data_format="int16")


def _nicolet(io: Any, path: Path) -> Any:
    require_companion(path.with_suffix(".head"))
    return io.read_raw_nicolet(path, "eeg")


def _bti_companion(path: Path, usual: str, word: str) -> Path | None:
    """BTi's files have fixed names, unless all were renamed alike."""
    names = [usual, path.name.replace("pdf", word)] if "pdf" in path.name else [usual]
    return next(filter(Path.is_file, map(path.absolute().with_name, names)), None)


def _bti(io: Any, path: Path) -> Any:
    config = _bti_companion(path, "config", "config") or require_companion(path.with_name("config"))
    return io.read_raw_bti(path, config, _bti_companion(path, "hs_file", "hs"))


_BY_SUFFIX: dict[str, Callable[[Any, Path], Any]] = {
    ".cnt": _cnt,
    ".data": _nicolet,
    ".raw": lambda io, path: io.read_raw_egi(path),
}


def _open(io: Any, path: Path) -> Any:
    if read := _BY_SUFFIX.get(path.suffix.lower()):
        return read(io, path)
    try:
        return io.read_raw(path)
    except ValueError as error:
        if "Unsupported file type" not in str(error):
            raise
        if path.name[1:2] == "," or _bti_companion(path, "config", "config"):  # such as c,rfDC
            return _bti(io, path)
        raise Unreadable("It is in no format that unmix or MNE-Python knows.") from error


def read_by_mne(path: Path, options: Options) -> Recording:
    raw = loaded_unless_long(quietly(_open, require("mne", "eeg").io, path), options)
    return from_mne(raw, options, paths=files_of(raw))


def _joined_trials(struct: dict[str, Any]) -> Any:
    """Trials that differ in length or in their times, one after another."""
    mne, trials = require("mne", "eeg"), list(struct["trial"])
    rate = float(struct.get("fsample") or 1 / np.diff(struct["time"][0][:2]).item())
    raw = mne.io.RawArray(np.hstack(trials), mne.create_info(list(struct["label"]), rate))
    starts = np.cumsum([trial.shape[1] for trial in trials[:-1]]) / rate
    marks = [mark for start in starts for mark in joint_at(start)]
    return raw.set_annotations(mne.Annotations(*zip(*marks, strict=True)))


def read_fieldtrip(path: Path, name: str, struct: dict[str, Any], options: Options) -> Recording:
    """The FieldTrip structure of this name, whose fields are ``struct``."""
    mne = require("mne", "eeg")
    if np.ndim(struct["trial"][0]) < 2 or len(struct["trial"]) == 1:
        instance = quietly(mne.io.read_raw_fieldtrip, path, None, name)
    elif len({(len(times), times[0]) for times in struct["time"]}) == 1:
        instance = quietly(mne.read_epochs_fieldtrip, path, None, name)
    else:
        instance = quietly(_joined_trials, struct)
    untyped = "eeg" if instance.get_channel_types().count("misc") < len(instance.ch_names) / 2 else "misc"
    notes = [f"Read the FieldTrip structure {name!r}, in its own unit."]
    return from_mne(instance, options, "FieldTrip", untyped, notes=notes)
