"""Writing a recording back in its own format, with some channels changed, and writing its sources."""

import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Samples, reported, sample_times
from .._utils.progress import Progress, silent
from .._utils.validation import require_choice
from ._changes import NO_CHANGES, Changes, keeping_baseline
from ._formats import FIF, TEXT, Format, format_named, has_suffix, load
from ._recording import BRAIN_TYPES, Recording, SetAside
from ._tables.cells import with_point
from ._tables.columns import Dialect
from ._tables.layout import Row

Writer = Callable[[Recording, Changes, Path], None]


def _copy(recording: Recording, changes: Changes, path: Path) -> None:
    shutil.copyfile(recording.paths[0], path)


def _keeping_baseline(write: Writer) -> Writer:
    return lambda recording, changes, path: write(recording, keeping_baseline(recording, changes), path)


def _obstacle(format: Format | None, recording: Recording, path: Path) -> str | None:
    """What keeps ``recording`` from being written to ``path`` in this format."""
    if format is FIF and not has_suffix(path, FIF):
        return "the names of FIF files end in .fif"
    if format is not FIF and not recording.paths:
        return "it came from no file, so it has no format to keep"
    if format is None or format.writer is None:
        return f"unmix does not write the {recording.format} format"
    return format.obstacle and load(format.obstacle)(recording, path)


def writer_for(recording: Recording, path: Path, unchanged: bool = False) -> Writer:
    """What writes ``recording`` to ``path``, or an error that says why nothing does and what would."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name the file to write.")
    own, biosignal = format_named(recording.format), recording.kind == "biosignal"
    if (biosignal or (recording.types and recording.rate)) and has_suffix(path, FIF):
        if obstacle := _obstacle(FIF, recording, path):
            raise ValueError(f"Cannot write {path.name}: {obstacle}. Keep the input's format.")
        return _keeping_baseline(load(FIF.writer or ""))
    if recording.kind == "table" and own is not TEXT and path.suffix.lower() == ".csv":
        return load(TEXT.writer or "")
    ending = "-epo.fif" if recording.epoching else "_raw.fif" if biosignal else ".csv"
    other = path.with_name(path.stem + ending)
    if obstacle := _obstacle(own, recording, path):
        offer = f"Name the output {other} to get {'FIF' if biosignal else 'a text table'}."
        offer = offer if biosignal or recording.kind == "table" else "Use unmix separate for this input."
        raise ValueError(f"Cannot write {path.name}: {obstacle}. {offer}")
    if path.suffix.lower() != recording.paths[0].suffix.lower():
        offer = f", or {other} to get FIF" if biosignal else ""
        same = path.with_suffix(recording.paths[0].suffix)
        raise ValueError(f"The output keeps the input's format. Name it {same}{offer}.")
    assert own is not None and own.writer is not None
    return _copy if unchanged and not own.companions else _keeping_baseline(load(own.writer))


def companions_of(recording: Recording, path: Path) -> list[Path]:
    """The files beside ``path`` that writing ``recording`` there also makes."""
    own = None if has_suffix(path, FIF) else format_named(recording.format)
    suffixes = own.companions.split() if own else []
    return [path.with_suffix(suffix) for suffix in suffixes[: len(recording.paths) - 1]]


def as_mne(recording: Recording, changes: Changes = NO_CHANGES) -> Any:
    """The whole recording as a new ``mne.io.Raw``, or ``mne.Epochs``, with the changes made."""
    if not recording.types or not recording.rate:
        raise ValueError(f"The sampling rate and channel types of {recording.name} are not known.")
    return load("_biosignals.fif:to_mne_object")(recording, keeping_baseline(recording, changes))


_USUAL = {"table": "csv", "array": "npy", "audio": "wav", "images": "png", "cube": "png"}
_FILES = {
    "csv": r"sources\.csv",
    "npy": r"sources\.npy",
    "wav": r"source_\d+\.wav",
    "png": r"source_\d+\.png",
    "fif": r"sources_raw(?:-\d+)?\.fif",
    "envi": r"sources\.(?:hdr|img)",
}


def source_format(recording: Recording, wanted: str | None = None) -> str:
    """The format for this recording's sources: the one ``wanted``, or that of its own kind."""
    usual = _USUAL.get(recording.kind, "fif" if recording.of_type(*BRAIN_TYPES).size else "csv")
    if wanted == "csv" and recording.data.dtype.kind == "c":
        raise ValueError("A text table cannot hold complex numbers. Write .npy.")
    return require_choice(wanted or usual, "format", dict.fromkeys((usual, "csv", "npy")))


def named_like_sources(folder: Path, format: str | None = None, count: float = np.inf) -> list[Path]:
    """The files in ``folder`` that are named like one of ``count`` sources in this format, or in any."""
    pattern = _FILES[format] if format else "|".join(_FILES.values())
    named = [path for path in folder.glob("source*") if re.fullmatch(pattern, path.name)]
    return sorted(path for path in named if int(re.sub(r"\D", "", path.stem) or 0) < count)


def _copied(recording: Recording) -> list[SetAside]:
    """The columns that go before the sources: times, labels and triggers."""
    columns = recording.aside if recording.kind == "table" else []
    if columns and recording.origin.decimal == ",":
        columns = [
            column._replace(values=list(map(with_point, column.values)))
            if not isinstance(column.values, np.ndarray)
            else column
            for column in columns
        ]
    elif recording.kind == "array":
        columns = [column for column in recording.aside if column.role in ("time", "index")]
    elif recording.kind == "biosignal" and recording.rate:
        clock = SetAside("time", 0, "time", sample_times(len(recording.data), recording.rate))
        columns = [clock, *(column for column in recording.aside if column.role == "trigger")]
    return [
        column._replace(place=place, name=column.name if recording.named else _unnamed(column))
        for place, column in enumerate(columns)
    ]


def _unnamed(column: SetAside) -> str:
    return column.role if column.role in ("time", "index") and column.place == 0 else column.name


def write_sources(
    folder: Path,
    sources: Samples,
    recording: Recording,
    format: str,
    progress: Progress = silent,
    *,
    keep_levels: bool = False,
) -> list[str]:
    """Write ``sources`` into ``folder``, and return notes on what the files hold.

    With ``keep_levels``, sounds share one gain.
    """
    names, copied = [f"source_{k}" for k in range(sources.shape[1])], _copied(recording)
    if format == "wav":
        from ._audio import write_sounds

        write_sounds(folder, sources, recording.rate or 1, recording.origin, progress, keep_levels)
    elif format == "png":
        from ._images import write_images

        write_images(folder, np.asarray(sources), recording)
    elif format == "fif":
        from ._biosignals import fif

        fif.write_sources(folder / "sources_raw.fif", reported(sources, progress), names, recording)
    elif format == "npy":
        from ._arrays import write_npy

        copied = copied if recording.kind == "array" else []
        write_npy(folder / "sources.npy", sources, copied, progress)
        return [f"In sources.npy the sources follow the {len(copied)} column(s) set aside."] if copied else []
    else:
        from ._tables.writing import write_table

        header = [column.name for column in copied] + names
        write_table(folder / "sources.csv", sources, copied, Dialect(above=[Row(1, header)]), progress)
        if recording.kind == "table" and copied:
            return ["What was set aside is copied to sources.csv."]
    return []


def write_labelled(path: Path, values: np.ndarray, labels: Mapping[str, Any] | None = None) -> None:
    """Write a .csv or .tsv file with a column for each source, after any columns of ``labels``."""
    from ._tables.writing import write_table

    aside = [SetAside(name, j, "label", cells) for j, (name, cells) in enumerate((labels or {}).items())]
    header = [*(labels or {}), *(f"source_{k}" for k in range(values.shape[1]))]
    write_table(path, values, aside, Dialect("\t" if path.suffix == ".tsv" else ",", above=[Row(1, header)]))
