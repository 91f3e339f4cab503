"""What the user says of the channels where the file does not: names, types and a montage."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._backend import LazyRows, Samples, is_lazy, slices
from ..._utils.extras import require
from ..._utils.validation import require_choice
from ..._utils.wording import argument, quoted, transpose_it
from .._channel_names import LEADS, electrode_of, type_by_name
from .._recording import BRAIN_TYPES, Amendments, Recording, place_of, reading
from .channels import scalp_positions, standard_place, typed_by_name
from .fif import samples_of

_TYPES = (*BRAIN_TYPES, *LEADS, "misc")

Positions = dict[int, np.ndarray]
ForChannels = str | Sequence[str] | Mapping[str, str]
"""One word for all signals, one for each, or a mapping from some channels' names or numbers."""


def all_names(recording: Recording) -> list[str]:
    """The names of the signals and of what is set aside, in the file's order."""
    names = list(recording.channels)
    for column in sorted(recording.aside, key=lambda column: column.place):
        names.insert(column.place, column.name)
    return names


def _by_place(recording: Recording, given: ForChannels, option: str) -> dict[int, str]:
    """What was ``given``, by each channel's place in the file."""
    names = all_names(recording)
    if isinstance(given, Mapping):
        return {place_of(channel, names): word for channel, word in given.items()}
    words = [given] * len(recording.channels) if isinstance(given, str) else list(given)
    for places in (recording.places.tolist(), range(len(names))):
        if len(words) == len(places):
            return dict(zip(places, words, strict=True))
    if len(words) == len(recording.data):
        raise ValueError(
            f"{recording.name} has {len(words)} rows. If they are its channels, {transpose_it()}."
        )
    raise ValueError(
        f"{argument(option)} has {len(words)} entries, and {recording.name} has {len(recording.channels)} "
        f"signals: {quoted(recording.channels)}. Give one for each, or pairs such as {names[0]}={words[0]}."
        if words
        else f"{argument(option)} is empty."
    )


def _has_a_number(values: Any) -> bool:
    return any(np.isfinite(values[rows]).any() for rows in slices(len(values), 2**16))


def _with_column(data: Samples, at: int, values: Any) -> Samples:
    def read(rows: slice) -> np.ndarray:
        return np.insert(np.asarray(data[rows], float), at, values[rows], axis=1)

    wider = LazyRows((len(data), data.shape[1] + 1), np.dtype(float), read)
    return wider if is_lazy(data) else wider[:]


def _readmitted(recording: Recording, places: list[int]) -> Recording:
    """The recording with the channels at these places among its signals, if they were set aside."""
    for column in (column for column in recording.aside if column.place in places):
        if column.role in ("ignored", "not chosen", "bad"):
            continue
        values = None if column.values is None else samples_of(column.values, recording)
        if values is None or column.role == "another sampling rate" or not _has_a_number(values):
            raise ValueError(f"{column.name!r} cannot be a signal, since it is set aside as {column.role!r}.")
        at, positions = int(np.searchsorted(recording.places, column.place)), recording.positions
        recording = replace(
            recording,
            data=_with_column(recording.data, at, values),
            channels=[*recording.channels[:at], column.name, *recording.channels[at:]],
            types=recording.types and [*recording.types[:at], "misc", *recording.types[at:]],
            positions=None if positions is None else np.insert(positions, at, np.nan, axis=0),
            aside=[other for other in recording.aside if other is not column],
            notes=[*recording.notes, f"{column.name!r} is taken as a signal after all, as asked."],
        )
    return recording


def _montage(montage: Any) -> Any:
    """An ``mne.channels.DigMontage`` from itself, its name in MNE, or a file."""
    channels = require("mne", "eeg").channels
    if not isinstance(montage, str | os.PathLike):
        return montage
    if Path(montage).is_file():
        with reading(Path(montage)):
            return channels.read_custom_montage(montage, verbose="error")
    try:
        return channels.make_standard_montage(str(montage))
    except ValueError as error:
        known = ", ".join(channels.get_builtin_montages())
        raise ValueError(f"The montage {str(montage)!r} is no file, and none of MNE's: {known}.") from error


def _placed(recording: Recording, montage: Any, bad: Mapping[int, str]) -> tuple[np.ndarray, Positions]:
    """The positions that a montage gives the EEG, from above and by place: by name, or else in its order.

    The ``bad`` channels, whose names are given by place, are set aside but may have to be interpolated.
    """
    in_head = require("mne", "eeg").channels.transform_to_head
    known = {name.lower(): place for name, place in in_head(montage).get_positions()["ch_pos"].items()}
    eeg, nowhere = recording.of_type("eeg"), np.full(3, np.nan)
    names = [recording.channels[j] for j in eeg]
    measured = np.full((len(recording.channels), 3), np.nan)

    def position_of(name: str) -> np.ndarray:
        return known.get(name.lower(), known.get(electrode_of(name), nowhere))

    for j, name in zip(eeg, names, strict=True):
        measured[j] = position_of(name)
    by_place = {place: position_of(name) for place, name in bad.items()}
    if 2 * np.isfinite(measured[:, 0]).sum() <= len(eeg):
        if len(known) != len(eeg):
            raise ValueError(
                f"The montage fits the {len(eeg)} EEG channels of {recording.name} ({quoted(names, 4)}) "
                f"neither by name nor by number: it has {len(known)} ({quoted(montage.ch_names, 4)})."
            )
        measured[eeg], by_place = list(known.values()), {}
    # The whole montage shows where the head is, which a few electrodes would not.
    count = len(recording.channels)
    types, everywhere = [*recording.types, *["eeg"] * len(known)], np.vstack([measured, *known.values()])
    positions = scalp_positions([""] * len(types), types, everywhere)
    if positions is None:
        raise ValueError("The montage has too few positions, or they all lie in one plane.")
    by_place |= dict(zip(recording.places[eeg].tolist(), measured[eeg], strict=True))
    return positions[:count], {place: xyz for place, xyz in by_place.items() if np.isfinite(xyz).all()}


def described(
    recording: Recording,
    names: ForChannels | None = None,
    types: ForChannels | None = None,
    montage: Any = None,
) -> Recording:
    """The recording with these names, types and positions. A table of EEG is typed by its names otherwise."""
    if names is None and types is None and montage is None:
        return typed_by_name(recording)
    renamed = {} if names is None else _by_place(recording, names, "names")
    before = all_names(recording)
    after = [renamed.get(place, name) for place, name in enumerate(before)]
    if repeated := [name for name in dict.fromkeys(renamed.values()) if after.count(name) > 1]:
        raise ValueError(f"{argument('names')} would give several channels the name {quoted(repeated)}.")
    if isinstance(types, Mapping):  # by the new names, or by the old
        types = {before[after.index(name)] if name in after else name: kind for name, kind in types.items()}
    typed = {place: type_by_name(name) for place, name in renamed.items() if name != before[place]}
    typed = {place: kind for place, kind in typed.items() if kind != "eeg" or _is_untyped(recording, place)}
    stated = {} if types is None else _by_place(recording, types, "types")
    typed |= {place: require_choice(kind.lower(), "types", _TYPES) for place, kind in stated.items()}

    signals = [place for place, kind in typed.items() if kind in (*BRAIN_TYPES, *LEADS)]
    recording = _readmitted(typed_by_name(recording), signals)
    places = recording.places.tolist()
    channels = [after[place] for place in places]
    kinds = recording.types or [type_by_name(name) for name in channels]
    kinds = [typed.get(place, kind) for place, kind in zip(places, kinds, strict=True)]
    positions, measured = recording.positions, Positions()
    recording = replace(recording, channels=channels, types=kinds)
    if montage is not None:
        bad = {column.place: after[column.place] for column in recording.aside if column.role == "bad"}
        positions, measured = _placed(recording, _montage(montage), bad)
    elif (by_name := scalp_positions(channels, kinds)) is not None and (renamed or positions is None):
        positions = by_name
    known = recording.amendments
    amendments = Amendments(renamed, {**known.types, **typed}, measured, known.bad)
    return replace(recording, positions=positions, amendments=amendments)


def _is_untyped(recording: Recording, place: int) -> bool:
    """Whether a new name may make this channel EEG. One of MEG or of ECoG stays what it is."""
    kinds = dict(zip(recording.places.tolist(), recording.types, strict=False))
    return kinds.get(place) not in BRAIN_TYPES


def is_placed_by_name(recording: Recording) -> bool:
    """Whether most EEG channels have standard names, and the user gave no montage."""
    standard = [np.isfinite(standard_place(recording.channels[j])).all() for j in recording.of_type("eeg")]
    return bool(standard and np.mean(standard) >= 0.6 and not recording.amendments.positions)


def sensor_directions(recording: Recording) -> np.ndarray:
    """Unit vectors from the head's centre to each signal's sensor: right, front and up. NaN where unknown.

    Without a montage from the user, standard names come first: no sphere can be fitted to a few positions.
    """
    directions, eeg = np.full((len(recording.channels), 3), np.nan), recording.of_type("eeg")
    if is_placed_by_name(recording):
        named = np.array([standard_place(recording.channels[j]) for j in eeg])
        directions[eeg] = named / np.linalg.norm(named, axis=1, keepdims=True)
    elif recording.positions is not None:
        radius = np.hypot(*recording.positions.T)
        across = recording.positions * (np.pi / 2 * np.sinc(radius / 2))[:, None]
        directions = np.column_stack([across, np.cos(radius * np.pi / 2)])
        placed = np.flatnonzero(np.isfinite(radius))
        directions[[j for j in placed if recording.types[j] not in BRAIN_TYPES]] = np.nan
    return directions
