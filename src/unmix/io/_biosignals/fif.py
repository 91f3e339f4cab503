"""FIF, which can hold any biosignal, and the MNE objects that are saved as it."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._backend import LazyColumn, LazyRows, Samples, is_lazy, read_in_chunks, rows_at_once, slices
from ..._utils.extras import require
from ..._utils.wording import quoted
from .._changes import Changes
from .._channel_names import LEADS, is_electrode, type_by_name
from .._formats import format_named, load
from .._recording import Amendments, Annotation, Options, Recording, SetAside, Unreadable
from .mne_formats import files_of, from_mne, loaded_unless_long, quietly, read_channels
from .signals import Stored
from .units import JUDGED_SAMPLES, likely_volts

_NO_NUMBERS = ("text", "empty")
_OF_THE_TIME_COURSE = ("meas_date", "highpass", "lowpass")
_BUFFER_SECONDS = 10.0  # of a long file; MNE keeps a record of each buffer, in writing and in reading


def read_fif(path: Path, options: Options) -> Recording:
    """Raw data or epochs, whatever the file's name says. No projector is applied."""
    mne = require("mne", "eeg")
    try:
        instance = loaded_unless_long(quietly(mne.io.read_raw_fif, path, allow_maxshield="yes"), options)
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


def _raw_of(
    info: Any, layers: Sequence[Changes], first_samp: int, lazy: bool, buffer_seconds: float = _BUFFER_SECONDS
) -> Any:
    """A Raw with each channel from the last of the ``layers`` that has it: if ``lazy``, as it is read."""
    mne = require("mne", "eeg")
    if lazy:
        from .lazy_raw import LazyRaw

        return LazyRaw(info, [layer for layer in layers if layer.places], first_samp, buffer_seconds)
    dtype = np.result_type(*(layer.values.dtype for layer in layers), float)
    data = np.empty((info["nchan"], len(layers[0].values)), dtype)
    for places, values in layers:
        for rows, block in read_in_chunks(values) if places else ():
            data[places, rows] = block.T
    return mne.io.RawArray(data, info, first_samp=first_samp)


def _side_by_side(columns: dict[int, Any], recording: Recording) -> Changes:
    """Single channels of a recording, by their places, as one layer."""

    def read(rows: slice) -> np.ndarray:
        return np.array([values[rows] for values in columns.values()], float).T

    shape = len(recording.data), len(columns)
    length = rows_at_once(len(recording.channels) + len(recording.aside))
    return Changes(list(columns), LazyRows(shape, np.dtype(float), read, length))


def _new_raw(
    recording: Recording,
    names: list[str],
    types: list[str],
    layers: Sequence[Changes],
    facts: dict[str, Any],
    lazy: bool,
) -> Any:
    """A Raw of these ``layers``, with the clock and annotations of ``recording``."""
    mne, marks = require("mne", "eeg"), [*recording.annotations, *facts.pop("annotations", ())]
    with mne.use_log_level("error"):
        info = mne.create_info(names, recording.rate, types)
        with info._unlock():  # the filters have no setter
            info.update(facts)
            info["lowpass"] = min(info["lowpass"], info["sfreq"] / 2)
        raw = _raw_of(info, layers, getattr(recording.origin, "first_samp", 0), lazy)
        if marks:
            raw.set_annotations(_annotations(marks, raw.ch_names))
    return raw


def samples_of(values: Any, recording: Recording) -> Any:
    """A channel that is set aside, as numbers. In a table it may be text."""
    from .._tables.cells import to_numbers

    is_numeric = isinstance(values, np.ndarray | LazyColumn)
    return values if is_numeric else to_numbers(values, recording.origin.decimal)


def _type_of(column: SetAside) -> str:
    left_out = column.role in ("ignored", "not chosen", "bad") and is_electrode(column.name)
    return type_by_name(column.name, "eeg" if left_out else "misc")


def _whole_raw(recording: Recording, changes: Changes, lazy: bool) -> Any:
    """A Raw of all the channels of a recording that MNE did not read."""
    names, types, aside = list(recording.channels), list(recording.types), {}
    for column in recording.aside:
        names.insert(column.place, column.name)
        types.insert(column.place, _type_of(column))
        aside[column.place] = samples_of(column.values, recording)
        if types[column.place] == "stim" and not is_lazy(recording.data):
            aside[column.place] = np.nan_to_num(aside[column.place])  # a table has gaps between events
    resample, resampled = require("mne", "eeg").filter.resample, {}
    for place, read in (recording.origin.slower if isinstance(recording.origin, Stored) else {}).items():
        if np.isfinite(values := read()).all():  # as MNE's reader of EDF does
            resampled[place] = resample(values, len(recording.data), len(values), npad=0, verbose="error")
    signals = Changes(recording.places.tolist(), recording.data)
    layers = [signals, _side_by_side(aside | resampled, recording), changes]
    return _new_raw(recording, names, types, layers, _facts(recording), lazy)


def _changed_raw(raw: Any, changes: Changes) -> Any:
    """A copy of a Raw that is on disk, whose changes are made as it is read."""
    places, dtype = range(raw.info["nchan"]), raw.get_data(stop=1).dtype
    stored = LazyRows((int(raw.n_times), len(places)), dtype, lambda rows: read_channels(raw, rows, places).T)
    copy = _raw_of(
        raw.info.copy(), [Changes(places, stored), changes], raw.first_samp, True, raw.buffer_size_sec
    )
    marks = raw.annotations.copy()
    if marks.orig_time is None:  # without a date, they are set from the first sample and kept from sample 0
        marks.onset -= raw.first_time
    return copy.set_annotations(marks, emit_warning=False, verbose="error")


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
    marked = dict.fromkeys(instance.info["bads"], True)
    marked |= {names[place]: bad for place, bad in amendments.bad.items()}
    instance.info["bads"] = [name for name, bad in marked.items() if bad]


def _changed_copy(origin: Any, changes: Changes) -> Any:
    """A copy in memory of a Raw or Epochs."""
    mne = require("mne", "eeg")
    with mne.use_log_level("error"):
        instance = origin.copy().load_data()
    for place, values in changes.columns():
        if isinstance(instance, mne.io.BaseRaw):  # several times faster
            instance[place] = values
        else:
            instance.apply_function(
                lambda old, new=values: new.reshape(old.shape), [place], channel_wise=False, verbose="error"
            )
    return instance


def to_mne_object(recording: Recording, changes: Changes, lazy: bool = False) -> Any:
    """The whole recording as a new Raw (or Epochs), with the changes made: if ``lazy``, as it is read."""
    unfit = []
    if _is_mne(recording.origin):
        instance = (_changed_raw if lazy else _changed_copy)(recording.origin, changes)
    else:
        instance = _whole_raw(recording, changes, lazy)
        unfit = [instance.ch_names[column.place] for column in recording.aside if column.role in _NO_NUMBERS]
    _amend(instance, recording.amendments)
    return instance.drop_channels(unfit) if unfit else instance


def _codes(instance: Any, triggers: list[int]) -> Iterator[np.ndarray]:
    """The values of the trigger channels, in chunks."""
    if triggers and instance.preload:
        yield instance.get_data(triggers)
    elif triggers:
        for rows in slices(instance.n_times, rows_at_once(len(triggers))):
            yield read_channels(instance, rows, triggers)


def _save(instance: Any, path: Path, exact: bool) -> None:
    """Save in single precision, unless that would round trigger codes or the values must be ``exact``."""
    triggers = [place for place, kind in enumerate(instance.get_channel_types()) if kind == "stim"]
    for place in triggers:
        instance.info["chs"][place].update(cal=1.0, range=1.0)  # or a code of 5 may come back as 4.9999
    exact = exact or any(
        not np.array_equal(codes, codes.real.astype(np.float32)) for codes in _codes(instance, triggers)
    )
    if hasattr(instance, "first_time"):  # onsets have single precision, and one past the end is not read
        end = instance.first_time + instance.n_times / instance.info["sfreq"]
        np.minimum(instance.annotations.onset, end * (1 - 2**-22), out=instance.annotations.onset)
    instance.save(path, fmt="double" if exact else "single", verbose="error")


def obstacle(recording: Recording, path: Path) -> str | None:
    """Why FIF cannot hold all of this recording, if it cannot."""
    if odd := [name for name in recording.channels if not name.isascii()]:
        return f"FIF holds only ASCII in the names of channels, which rules out {quoted(odd)}"
    faster = recording.origin.faster if isinstance(recording.origin, Stored) else []
    return f"FIF has one sampling rate, and would lose samples of {quoted(faster)}" if faster else None


def _in_volts(raw: Any) -> Any:
    """The Raw of a table or array, whose electrodes have no stated unit, scaled by their usual amplitude."""
    types = raw.get_channel_types()
    electric = [place for place, kind in enumerate(types) if kind in ("eeg", *LEADS)]
    volts = likely_volts((raw.get_data([place], stop=JUDGED_SAMPLES)[0], types[place]) for place in electric)
    return raw.apply_function(lambda values: values * volts, electric, verbose="error") if electric else raw


def write_fif(recording: Recording, changes: Changes, path: Path) -> None:
    if recording.kind == "biosignal":
        instance = to_mne_object(recording, changes, is_lazy(recording.data))
    else:
        instance = _in_volts(to_mne_object(recording, changes))
    if recording.epoching and path.name.removesuffix(".gz").endswith("raw.fif"):
        warnings.warn(
            f"{path.name} holds epochs, despite its name. Open it with mne.read_epochs.", stacklevel=2
        )
    if recording.history:
        lines = [instance.info["description"], recording.history]
        instance.info["description"] = "\n".join(filter(None, lines))
    original = recording.origin if _is_mne(recording.origin) else instance  # a new Raw calls itself double
    is_wide = getattr(original, "orig_format", "") in ("double", "int")
    has_few_bits = recording.format in ("EDF", "EEGLAB", "Nicolet")
    _save(instance, path, exact=is_wide and not has_few_bits)


def write_sources(path: Path, sources: Samples, names: list[str], recording: Recording) -> None:
    """Write the sources with the recording's triggers and annotations, and nothing on its subject."""
    triggers = [column for column in recording.aside if column.role == "trigger"]
    codes = {len(names) + k: column.values for k, column in enumerate(triggers)}
    layers = [Changes(range(len(names)), sources), _side_by_side(codes, recording)]
    types = ["misc"] * len(names) + ["stim"] * len(triggers)
    facts = {
        key: fact for key, fact in _facts(recording).items() if key in (*_OF_THE_TIME_COURSE, "annotations")
    }
    facts["description"] = recording.history or None
    names = names + [column.name for column in triggers]
    _save(_new_raw(recording, names, types, layers, facts, is_lazy(recording.data)), path, False)
