"""The format and the sidecars with which a recording that was written is one of BIDS."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._utils.extras import require
from ._bids import bids_name, find_sidecars, read_json, read_tsv
from ._biosignals.described import all_names
from ._channel_names import type_by_name
from ._recording import Recording
from ._write import writer_for

_EXTENSIONS = (".edf", ".bdf", ".vhdr", ".set")
_TYPES = {kind: kind.upper() for kind in ("eeg", "ecog", "seeg", "dbs", "eog", "ecg", "emg", "resp")} | {
    "stim": "TRIG",
    "mag": "MEGMAG",
    "grad": "MEGGRADPLANAR",
    "ref_meg": "MEGREFMAG",
    "chpi": "HLU",
}
_FORMULA = re.compile(r"[=@]|[+-].*[(!|]|.*[\t\r\n]")  # or what would begin a cell that may be one


def bids_datatype(recording: Recording) -> str:
    """BIDS's word for what this is a recording of: "meg", "eeg" or "ieeg"."""
    if recording.of_type("mag", "grad").size:
        return "meg"
    return "eeg" if recording.of_type("eeg").size else "ieeg"


def bids_extension(recording: Recording) -> str:
    """That of the recording's own format, if BIDS has that and unmix can write it; else that of FIF."""
    if (own := recording.paths[0].suffix.lower()) in _EXTENSIONS:
        with suppress(ValueError):
            writer_for(recording, Path(f"recording{own}"))
            return own
    return ".fif"


def _write_tsv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    lines = [list(rows[0]), *([" ".join(str(cell).split("\t")) for cell in row.values()] for row in rows)]
    text = "".join("\t".join(cell or "n/a" for cell in line) + "\n" for line in lines)
    path.write_text(text, "utf-8", "replace")


def _is_plain(texts: Iterable[str]) -> bool:
    """Whether all would stay text in a spreadsheet. A sidecar cannot escape any, or it would not match."""
    return not any(map(_FORMULA.match, texts))


def _types(recording: Recording) -> dict[int, str]:
    """MNE's type of every channel, by place."""
    stored: list[str] = getattr(recording.origin, "get_channel_types", list)()
    types = dict(zip(recording.places.tolist(), recording.types, strict=True))
    for column in recording.aside:
        own = stored[column.place] if stored else "eeg"
        otherwise = "eeg" if column.role in ("bad", "ignored", "not chosen") else "misc"
        types[column.place] = type_by_name(column.name, otherwise) if own == "eeg" else own
    return types | dict(recording.amendments.types)


def _as_mne_reads(names: Sequence[str]) -> list[str]:
    """MNE numbers the channels that share a name."""
    counts, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        numbered.append(f"{name}-{seen[name]}" if counts[name] > 1 else name)
        seen[name] += 1
    return numbered


def _channel_rows(
    recording: Recording,
    file_names: list[str],
    stated: list[dict[str, str]],
    reasons: Mapping[str, str],
    is_fif: bool,
) -> list[dict[str, str]]:
    """The rows of channels.tsv: those ``stated`` of the input, with each channel's type and status now."""
    names, types, file_names = all_names(recording), _types(recording), _as_mne_reads(file_names)
    marked = {column.place: True for column in recording.aside if column.role == "bad"}
    bad = marked | dict(recording.amendments.bad)
    renamed = recording.amendments.names if is_fif else {}
    by_name, rows = {row["name"]: row for row in stated}, []
    columns = dict.fromkeys(
        ["name", "type", "units", *(stated[0] if stated else ()), "status", "status_description"]
    )
    for place in sorted(types):
        row = dict.fromkeys(columns, "n/a") | by_name.get(file_names[place], {})
        row["name"] = renamed.get(place, file_names[place])
        if row["type"] == "n/a" or (row["type"].upper() == "EEG") != (types[place] == "eeg"):
            row["type"] = _TYPES.get(types[place], "MISC")
        if names[place] in reasons:
            mended = "" if bad.get(place, True) else "interpolated; "
            row["status_description"] = f"unmix: {mended}{reasons[names[place]]}"
        elif place in marked and not bad[place]:
            row["status_description"] = "unmix: interpolated"
        row["status"] = "bad" if bad.get(place, names[place] in reasons) else "good"
        rows.append(row)
    return rows


def _essentials(recording: Recording, path: Path) -> dict[str, Any]:
    """What BIDS requires of a JSON sidecar, as far as the recording itself says it."""
    entities, datatype = bids_name(path)
    tasks = [entity.removeprefix("task-") for entity in entities if entity.startswith("task-")]
    reference = {"eeg": {"EEGReference": "n/a"}, "ieeg": {"iEEGReference": "n/a"}}
    return {
        "TaskName": tasks[0] if tasks else "n/a",
        "SamplingFrequency": recording.rate,
        "PowerLineFrequency": "n/a",
        "SoftwareFilters": "n/a",
        "RecordingType": "epoched" if recording.epoching else "continuous",
        **reference.get(datatype, {}),
    }


def write_sidecars(
    path: Path,
    recording: Recording,
    file_names: list[str],
    reasons: Mapping[str, str],
    entries: Mapping[str, Any],
) -> None:
    """Write the sidecars of the ``recording`` at ``path``, from those of its input if it had any.

    ``file_names`` are all channels as the input names them, ``reasons`` say why channels were found to be
    bad, and ``entries`` go into the JSON sidecar.
    """
    found, (entities, datatype) = find_sidecars(recording.paths[0]), bids_name(path)

    def beside(ending: str) -> Path:
        return path.with_name("_".join([*entities, ending]))

    stated = read_tsv(found["channels.tsv"][0], "name") if "channels.tsv" in found else []
    rows = _channel_rows(recording, file_names, stated, reasons, path.suffix == ".fif")
    if path.suffix == ".fif":  # which has none of a table's columns of text
        written = require("mne", "eeg").io.read_info(path, verbose="error").ch_names
        rows = [row for row in rows if row["name"] in written]
    if _is_plain({row["name"] for row in rows} - {row["name"] for row in stated}):
        _write_tsv(beside("channels.tsv"), rows)
    marks = [] if recording.epoching else recording.annotations
    if "events.tsv" in found:
        shutil.copyfile(found["events.tsv"][0], beside("events.tsv"))
    elif marks and _is_plain(mark.text for mark in marks):
        events = [{"onset": m.onset, "duration": m.duration, "trial_type": m.text} for m in marks]
        _write_tsv(beside("events.tsv"), events)
    described: dict[str, Any] = {
        ending: read_json(found[ending]) for ending in ("channels.json", "events.json") if ending in found
    }
    own = f"{datatype}.json"
    described[own] = _essentials(recording, path) | read_json(found.get(own, [])) | dict(entries)
    for ending, content in described.items():
        beside(ending).write_text(json.dumps(content, indent=2) + "\n", "utf-8")
