"""FIF, which can hold any biosignal, and the MNE objects that are saved as it."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import require
from ..._utils.wording import quoted
from .._channel_names import is_electrode, type_by_name
from .._formats import format_named, load
from .._recording import Amendments, Annotation, Changes, Options, Recording, SetAside, Unreadable
from .mne_formats import files_of, from_mne, quietly
from .signals import Stored

_NO_NUMBERS = ("text", "empty")
_OF_THE_TIME_COURSE = ("meas_date", "highpass", "lowpass")


def read_fif(path: Path, options: Options) -> Recording:
    """Raw data or epochs, whatever the file's name says. No projector is applied."""
    mne = require("mne", "eeg")
    try:
        instance = quietly(mne.io.read_raw_fif, path, allow_maxshield="yes", preload=True)
    except ValueError as error:
        if "No raw data" not in str(error):
            raise
        try:
            instance = quietly(mne.read_epochs, path, proj=False)
        except ValueError:
            if (kind := quietly(mne.what, path)) in ("epochs", "unknown"):
                raise
            raise Unreadable(f"It holds MNE's {kind!r}, and neither raw data nor epochs.") from error
    shielded = ["It was recorded with MaxShield, and still needs Maxwell filtering."]
    notes = shielded if instance.info.get("maxshield") else []
    return from_mne(instance, options, paths=files_of(instance), notes=notes)


def _is_mne(origin: Any) -> bool:
    mne = require("mne", "eeg")
    return isinstance(origin, mne.io.BaseRaw | mne.BaseEpochs)


def _facts(recording: Recording) -> dict[str, Any]:
    """What the file says beyond the recording's fields: entries of ``mne.Info``, and more annotations."""
    if _is_mne(recording.origin):
        return {key: recording.origin.info[key] for key in _OF_THE_TIME_COURSE}
    format = format_named(recording.format)
    return load(format.facts)(recording) if format and format.facts else {}


def _annotations(marks: Sequence[Annotation], names: list[str]) -> Any:
    """MNE's annotations. In EDF, one that concerns some channels stands once for each, as ``text@@name``."""
    general, concerned = [], defaultdict[Annotation, list[str]](list)
    for mark in marks:
        text, sign, channel = mark.text.rpartition("@@")
        if sign and channel in names:
            concerned[mark._replace(text=text)].append(channel)
        else:
            general.append(mark)
    channels = [list[str]()] * len(general) + list(concerned.values())
    return require("mne", "eeg").Annotations(*zip(*general, *concerned, strict=True), ch_names=channels)


def _new_raw(
    recording: Recording, names: list[str], types: list[str], data: np.ndarray, facts: dict[str, Any]
) -> Any:
    """A Raw of ``(n_channels, n_samples)`` data, with the clock and annotations of ``recording``."""
    mne, marks = require("mne", "eeg"), [*recording.annotations, *facts.pop("annotations", ())]
    with mne.use_log_level("error"):
        info = mne.create_info(names, recording.rate, types)
        with info._unlock():  # the filters have no setter
            info.update(facts)
            info["lowpass"] = min(info["lowpass"], info["sfreq"] / 2)
        raw = mne.io.RawArray(data, info, first_samp=getattr(recording.origin, "first_samp", 0))
        if marks:
            raw.set_annotations(_annotations(marks, raw.ch_names))
    return raw


def samples_of(values: Any, recording: Recording) -> np.ndarray:
    """A channel that is set aside, as numbers. In a table it may be text."""
    from .._tables.cells import to_numbers

    return values if isinstance(values, np.ndarray) else to_numbers(values, recording.origin.decimal)


def _type_of(column: SetAside) -> str:
    left_out = column.role in ("ignored", "not chosen", "bad") and is_electrode(column.name)
    return type_by_name(column.name, "eeg" if left_out else "misc")


def _whole_raw(recording: Recording) -> Any:
    """A Raw of all the channels of a recording that MNE did not read."""
    names, types = list(recording.channels), list(recording.types)
    rows = list(np.asarray(recording.data).T)
    for column in recording.aside:
        names.insert(column.place, column.name)
        types.insert(column.place, _type_of(column))
        rows.insert(column.place, samples_of(column.values, recording))
        if types[column.place] == "stim":  # a table leaves it empty between events
            rows[column.place] = np.nan_to_num(rows[column.place])
    resample = require("mne", "eeg").filter.resample
    for place, values in (recording.origin.slower if isinstance(recording.origin, Stored) else {}).items():
        if np.isfinite(values).all():  # as MNE's reader of EDF does
            rows[place] = resample(values, len(recording.data), len(values), npad=0, verbose="error")
    return _new_raw(recording, names, types, np.array(rows, float), _facts(recording))


def _amend(instance: Any, amendments: Amendments) -> None:
    names = instance.ch_names
    if types := {names[place]: kind for place, kind in amendments.types.items()}:
        instance.set_channel_types(types, on_unit_change="ignore", verbose="error")
    if renamed := {names[place]: name for place, name in amendments.names.items() if name != names[place]}:
        instance.rename_channels(renamed, verbose="error")
    names = instance.ch_names
    if positions := {names[place]: position for place, position in amendments.positions.items()}:
        montage = require("mne", "eeg").channels.make_dig_montage(positions, coord_frame="head")
        instance.set_montage(montage, on_missing="ignore", verbose="error")
    marked = dict.fromkeys(instance.info["bads"], True) | {
        names[place]: bad for place, bad in amendments.bad.items()
    }
    instance.info["bads"] = [name for name, bad in marked.items() if bad]


def to_mne_object(recording: Recording, changes: Changes) -> Any:
    """The whole recording as a new Raw (or Epochs), with the changes made."""
    mne, unfit = require("mne", "eeg"), []
    if _is_mne(recording.origin):
        with mne.use_log_level("error"):
            instance = recording.origin.copy().load_data()
    else:
        instance = _whole_raw(recording)
        unfit = [instance.ch_names[column.place] for column in recording.aside if column.role in _NO_NUMBERS]
    for place, values in changes:
        if isinstance(instance, mne.io.BaseRaw):  # several times faster
            instance[place] = values
        else:
            instance.apply_function(
                lambda old, new=values: new.reshape(old.shape), [place], channel_wise=False, verbose="error"
            )
    _amend(instance, recording.amendments)
    return instance.drop_channels(unfit) if unfit else instance


def _save(instance: Any, path: Path, exact: bool) -> None:
    """Save in single precision, unless that would round trigger codes or the values must be ``exact``."""
    for place in np.flatnonzero([kind == "stim" for kind in instance.get_channel_types()]):
        codes = instance.get_data([place])
        instance.info["chs"][place].update(cal=1.0, range=1.0)  # or a code of 5 may come back as 4.9999
        exact = exact or not np.array_equal(codes, codes.real.astype(np.float32))
    if hasattr(instance, "first_time"):  # onsets have single precision, and one past the end is not read
        end = instance.first_time + instance.n_times / instance.info["sfreq"]
        np.minimum(instance.annotations.onset, end * (1 - 2**-22), out=instance.annotations.onset)
    instance.save(path, fmt="double" if exact else "single", verbose="error")


def obstacle(recording: Recording, path: Path) -> str | None:
    """Why FIF, which has one sampling rate, would lose a part of this recording, if it would."""
    faster = recording.origin.faster if isinstance(recording.origin, Stored) else []
    return f"FIF has one sampling rate, and would lose samples of {quoted(faster)}" if faster else None


def write_fif(recording: Recording, changes: Changes, path: Path) -> None:
    instance = to_mne_object(recording, changes)
    if recording.epoching and path.name.removesuffix(".gz").endswith("raw.fif"):
        warnings.warn(
            f"{path.name} holds epochs, despite its name. Open it with mne.read_epochs.", stacklevel=2
        )
    wide = getattr(instance, "orig_format", "") in ("double", "int")
    _save(
        instance, path, wide and recording.format not in ("EDF", "EEGLAB", "Nicolet")
    )  # these have few bits


def write_sources(path: Path, sources: np.ndarray, names: list[str], recording: Recording) -> None:
    """Write the sources with the recording's triggers and annotations, and nothing on its subject."""
    triggers = [column for column in recording.aside if column.role == "trigger"]
    data = np.vstack([sources.T, *(column.values for column in triggers)])
    types = ["misc"] * len(names) + ["stim"] * len(triggers)
    facts = {
        key: fact for key, fact in _facts(recording).items() if key in (*_OF_THE_TIME_COURSE, "annotations")
    }
    _save(_new_raw(recording, names + [column.name for column in triggers], types, data, facts), path, False)
