"""The sidecars of a BIDS recording: the channels' types and status, events, electrodes and the mains."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.extras import require
from .._utils.wording import quoted
from ._biosignals.mne_formats import quietly
from ._channel_names import LEADS, type_by_name
from ._recording import BRAIN_TYPES, Amendments, Annotation, Recording, Unreadable, reading
from ._tables.named import read_named_rows

DATATYPES = ("eeg", "meg", "ieeg")
SHARED_SIDECARS = ("electrodes.tsv", "electrodes.json", "coordsystem.json")
_OWN = ("channels.tsv", "channels.json", "events.tsv", "events.json")
_TYPES = {kind: kind for kind in ("eeg", "ecog", "seeg", "dbs", *LEADS)}
_TYPES |= {"heog": "eog", "veog": "eog", "ekg": "ecg", "trig": "stim"}
_NOSE_FIRST = ("EEGLAB", "EEGLAB-HJ", "CTF", "4DBti", "KitYokogawa")  # x is to the front, and y to the left
_PER_METRE = {"m": 1, "cm": 100, "mm": 1000}


def bids_name(path: Path) -> tuple[list[str], str]:
    """The entities of a file's name, such as ``sub-01``, and its suffix, such as ``eeg``."""
    *entities, suffix = path.name.partition(".")[0].split("_")
    return entities, suffix


def _levels(path: Path) -> list[Path]:
    """The folders whose sidecars may apply to a recording, from its own up to the data set's root."""
    levels = [Path(os.path.abspath(path)).parent]  # noqa: PTH100  (a link's target has another name)
    if levels[0].name in DATATYPES and levels[0].parent.name.startswith(("ses-", "sub-")):
        levels.append(levels[0].parent)
        while levels[-1].name.startswith(("ses-", "sub-")) and levels[-1].name in bids_name(path)[0]:
            levels.append(levels[-1].parent)
    return levels


def find_sidecars(path: Path) -> dict[str, list[Path]]:
    """The sidecars that apply by BIDS's inheritance principle, nearest first, by ending: ``events.tsv``."""
    entities, datatype = bids_name(path)
    found: dict[str, list[Path]] = {}
    for folder in _levels(path) if entities and datatype in DATATYPES else ():
        files = [file for file in folder.iterdir() if file.suffix in (".tsv", ".json")]
        for file in sorted(files, key=lambda file: (-file.name.count("_"), file.name)):
            *own, ending = file.name.split("_")
            own = [
                entity for entity in own if not (ending in SHARED_SIDECARS and entity.startswith("space-"))
            ]
            if ending in (*_OWN, *SHARED_SIDECARS, f"{datatype}.json") and {*own} <= {*entities}:
                found.setdefault(ending, []).append(file)
    return found


def read_tsv(path: Path, *needed: str) -> list[dict[str, str]]:
    """The rows of a BIDS table that has the ``needed`` columns, each with a cell in all columns."""
    rows = read_named_rows(path, needed).values()
    absent = {column: "n/a" for row in rows for column in row}
    return [absent | row for row in rows]


def read_json(paths: Sequence[Path]) -> dict[str, Any]:
    """The entries of JSON sidecars. Those of the first prevail."""
    entries: dict[str, Any] = {}
    for path in reversed(paths):
        with reading(path):
            entries |= json.loads(path.read_text("utf-8-sig", errors="replace"))
    return entries


def _type(name: str, stated: str, own: str) -> str:
    """MNE's word for the type that channels.tsv has ``stated`` of a channel of the type ``own``."""
    stated = stated.lower()
    if stated in ("", "n/a", "hlu") or stated.startswith("meg"):  # the file knows its coils better
        return own
    # Converters write EEG for every channel of a format that records no types.
    if stated == "eeg" and own in ("stim", *LEADS) and own == type_by_name(name, lead_names=False):
        return own
    return _TYPES.get(stated, "misc" if own in (*BRAIN_TYPES, *LEADS) else own)


def _positions(electrodes: Path, system: dict[str, Any]) -> dict[str, np.ndarray]:
    """By name, to the right, the front and the top. There are none unless the axes are known."""
    axes = system.get("EEGCoordinateSystem", "Other")
    rows = read_tsv(electrodes, "name", "x", "y", "z") if axes not in ("Other", "n/a") else []
    with reading(electrodes):
        cells = [
            [row[axis].replace("n/a", "nan").replace(",", ".") or "nan" for axis in "xyz"] for row in rows
        ]
        places = np.array(cells, float).reshape(-1, 3)
        places /= _PER_METRE.get(system.get("EEGCoordinateUnits", ""), 1)
    if axes in _NOSE_FIRST:
        places = places[:, [1, 0, 2]] * [-1, 1, 1]
    return {row["name"]: place for row, place in zip(rows, places, strict=True) if np.isfinite(place).all()}


def _events(path: Path) -> list[Annotation]:
    with reading(path):
        if b"\n" not in path.read_bytes().strip():  # a header at most
            return []
        events = quietly(require("mne_bids", "eeg").events_file_to_annotation_kwargs, path)
        columns = events["onset"], np.nan_to_num(events["duration"]), events["description"]
        return list(map(Annotation, *(np.asarray(column).tolist() for column in columns)))


@dataclass(frozen=True)
class Sidecars:
    """What the sidecars of one recording say.

    A reader asks about the channels before it sorts them. ``completed`` adds the rest to its result.
    """

    files: dict[str, list[Path]]
    channels: dict[str, dict[str, str]]
    positions: dict[str, np.ndarray]

    @classmethod
    def of(cls, path: Path) -> "Sidecars | None":
        """Those of the recording at ``path``, if it has any."""
        if not (files := find_sidecars(path)):
            return None
        rows = read_tsv(files["channels.tsv"][0], "name") if "channels.tsv" in files else []
        for row in rows:
            if row.get("status", "").lower() not in ("good", "bad", "n/a", ""):
                what = f"gives {row['name']!r} the status {row['status']!r}"
                raise ValueError(f"{files['channels.tsv'][0]} {what}. Write good or bad.")
        positions = {}
        for electrodes in files.get("electrodes.tsv", []):
            systems = files.get("coordsystem.json", [])
            own = [system for system in systems if bids_name(system)[0] == bids_name(electrodes)[0]]
            if positions := _positions(electrodes, read_json(own or systems[:1])):
                break
        return cls(files, {row["name"]: row for row in rows}, positions)

    def _column(self, names: Sequence[str], column: str) -> list[str]:
        return [self.channels.get(name, {}).get(column, "n/a").lower() for name in names]

    def types(self, names: Sequence[str], own: Sequence[str]) -> list[str]:
        """Each channel's type, given those that its file suggests."""
        return list(map(_type, names, self._column(names, "type"), own))

    def unusable(self, names: Sequence[str], own: dict[int, str]) -> dict[int, str]:
        """The reasons to leave channels out, by place, given those of the file."""
        absent = [name for name in self.channels if name not in names]
        if lost := [name for name in absent if self._column([name], "status") == ["bad"]]:
            table = self.files["channels.tsv"][0].name
            raise Unreadable(f"{table} marks {quoted(lost)} as bad, and the channels are {quoted(names)}.")
        status = self._column(names, "status")
        kept = {place: role for place, role in own.items() if (role, status[place]) != ("bad", "good")}
        return {place: "bad" for place, word in enumerate(status) if word == "bad"} | kept

    def measured(
        self, names: Sequence[str], types: Sequence[str], own: np.ndarray | None
    ) -> np.ndarray | None:
        """The sensors' positions, of shape ``(n_channels, 3)``: those of the file, with the electrodes'."""
        if not self.positions:
            return own
        measured = np.full((len(names), 3), np.nan) if own is None else own.copy()
        for place in (place for place, kind in enumerate(types) if kind == "eeg"):
            measured[place] = self.positions.get(names[place], np.nan)
        return measured

    def electrodes(self, names: Sequence[str], types: Sequence[str]) -> dict[int, np.ndarray]:
        """The positions that electrodes.tsv gives the EEG channels, by place."""
        eeg = (place for place, kind in enumerate(types) if kind == "eeg")
        return {place: self.positions[names[place]] for place in eeg if names[place] in self.positions}

    def amendments(self, names: Sequence[str], own: Sequence[str]) -> Amendments:
        """What an MNE object or a FIF file of these channels is to be told."""
        types = self.types(names, own)
        stated, status = self._column(names, "type"), self._column(names, "status")
        return Amendments(
            types={j: types[j] for j, word in enumerate(stated) if word in _TYPES or types[j] != own[j]},
            bad={j: word == "bad" for j, word in enumerate(status) if word in ("good", "bad")},
        )

    def completed(self, recording: Recording) -> Recording:
        """The recording with the events and the mains frequency, and a note on where they came from."""
        rate, marks = recording.rate or 1, list(recording.annotations)
        if "events.tsv" in self.files and not recording.epoching:
            known = {(round(mark.onset * rate), round(mark.duration * rate), mark.text) for mark in marks}
            for mark in _events(self.files["events.tsv"][0]):
                if (round(mark.onset * rate), round(mark.duration * rate), mark.text) not in known:
                    marks.append(mark)
        datatype = bids_name(recording.paths[0])[1]
        mains = read_json(self.files.get(f"{datatype}.json", [])).get("PowerLineFrequency")
        notes = [f"Read the BIDS sidecars {quoted([paths[0].name for paths in self.files.values()])}."]
        names = {*recording.channels, *(column.name for column in recording.aside)}
        if absent := [name for name in self.channels if name not in names]:
            notes.append(f"The sidecar lists channels that the recording lacks: {quoted(absent)}.")
        return replace(
            recording,
            annotations=sorted(marks),
            mains=float(mains) if isinstance(mains, int | float) and mains > 0 else None,
            sidecars=tuple(path for paths in self.files.values() for path in paths),
            notes=recording.notes + notes,
        )
