"""Writing sources in the kind of their recording."""

import re
from pathlib import Path

import numpy as np

from .._core.checks import require_choice
from .._core.progress import Progress, silent
from .recording import BRAIN_TYPES, Recording, SetAside
from .rows import Samples
from .tables.cells import with_point
from .tables.columns import Dialect
from .tables.layout import Row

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


def earlier_sources(folder: Path, format: str | None) -> list[Path]:
    """The files in ``folder`` that are named like sources in this format, or in any."""
    pattern = _FILES[format] if format else "|".join(_FILES.values())
    return sorted(path for path in folder.glob("source*") if re.fullmatch(pattern, path.name))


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
        clock = SetAside("time", 0, "time", np.arange(len(recording.data)) / recording.rate)
        columns = [clock, *(column for column in recording.aside if column.role == "trigger")]
    return [
        column._replace(place=place, name=column.name if recording.named else _unnamed(column))
        for place, column in enumerate(columns)
    ]


def _unnamed(column: SetAside) -> str:
    return column.role if column.role in ("time", "index") and column.place == 0 else column.name


def write_sources(
    folder: Path, sources: Samples, recording: Recording, format: str, progress: Progress = silent
) -> list[str]:
    """Write ``sources`` into ``folder``, and return notes on what the files hold."""
    names, copied = [f"source_{k}" for k in range(sources.shape[1])], _copied(recording)
    if format == "wav":
        from .audio import write_sounds

        write_sounds(folder, sources, recording.rate or 1, recording.origin, progress)
    elif format == "png":
        from .images import write_images

        write_images(folder, np.asarray(sources), recording)
    elif format == "fif":
        from .biosignals.mne_formats import new_raw

        triggers = copied[1:]
        data = np.vstack([np.asarray(sources).T, *(column.values for column in triggers)])
        types = ["misc"] * len(names) + ["stim"] * len(triggers)
        raw = new_raw(recording, names + [column.name for column in triggers], types, data)
        raw.save(folder / "sources_raw.fif", verbose="error")
    elif format == "npy":
        from .arrays import write_npy

        copied = copied if recording.kind == "array" else []
        write_npy(folder / "sources.npy", sources, copied, progress)
        return [f"In sources.npy the sources follow the {len(copied)} column(s) set aside."] if copied else []
    else:
        from .tables.writing import write_table

        header = [column.name for column in copied] + names
        write_table(folder / "sources.csv", sources, copied, Dialect(above=[Row(1, header)]), progress)
        return (
            ["What was set aside is copied to sources.csv."] if recording.kind == "table" and copied else []
        )
    return []
