"""Choosing the reader for a file.

Taking whatever a Python caller has at hand as a recording.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

from .._utils.validation import as_samples, channel_names, require_choice
from .._utils.wording import quoted
from ._recording import Options, Recording, numbered, reading
from ._tables.columns import from_frame

PathLike = str | os.PathLike[str]

_SOUNDS, _IMAGES, _TEXT = "_audio:read_audio", "_images:read_images", "_tables.text:read_text"
_MNE, _WFDB, _ENVI = "_biosignals.mne_formats:read_mne", "_biosignals.wfdb:read_wfdb", "_images:read_envi"
# Readers are named, not imported, so that a file loads only the libraries of its own format.
_READERS = {
    suffix: reader
    for reader, suffixes in {
        _TEXT: ".csv .tsv .txt .tab .dat",
        "_tables.typed:read_spreadsheet": ".xlsx .xlsm .xlsb .xls .ods",
        "_tables.typed:read_parquet": ".parquet .pq",
        "_arrays:read_npy": ".npy",
        "_arrays:read_npz": ".npz",
        "_arrays:read_mat": ".mat",
        _SOUNDS: ".wav .flac .ogg .aif .aiff .mp3 .w64 .rf64 .caf",
        _IMAGES: ".png .jpg .jpeg .tif .tiff .bmp .webp",
        _ENVI: ".hdr",
        _WFDB: ".hea",
        "_biosignals.edf:read_edf": ".edf .bdf",
    }.items()
    for suffix in suffixes.split()
}
_ARRAYS = (_READERS[".npy"], _READERS[".npz"], _READERS[".mat"])
_SHEETS, _PARQUET = _READERS[".xlsx"], _READERS[".parquet"]
_TAKEN_BY = {  # the options that only some readers take, and why the others do not
    "variable": ((_SHEETS, *_ARRAYS[1:]), "has no variables or sheets to choose from"),
    "transpose": (
        (_TEXT, _SHEETS, *_ARRAYS),
        "says which axis holds its channels, so it cannot be transposed",
    ),
    "decimal": ((_TEXT, _SHEETS, _PARQUET), "is no table, so it has no decimal mark"),
    "image_shape": (_ARRAYS, "is no .npy, .npz or .mat file, so it cannot be given an image shape"),
}
_HEADERS = {  # the header to open when the user names one of its companions
    ".dat": (".hea", ".vhdr", ".dap", ".lay"),
    ".eeg": (".vhdr",),
    ".vmrk": (".vhdr",),
    ".fdt": (".set",),
    **dict.fromkeys((".img", ".bil", ".bip", ".bsq", ".raw"), (".hdr",)),
}


def read(
    paths: PathLike | Sequence[PathLike],
    *,
    channels: Sequence[str | int] | int | None = None,
    ignore: Sequence[str | int] | int = (),
    variable: str | None = None,
    transpose: bool = False,
    decimal: str | None = None,
    rate: float | None = None,
    image_shape: tuple[int, int] | None = None,
) -> Recording:
    """Read a table, an array, sound, a biosignal, images or a hyperspectral cube.

    Parameters
    ----------
    paths : path or list of paths
        One file, or one sound or image file for each channel.
    channels : list of names or numbers, optional
        Take just these as signals, whatever they look like. They stay in the file's order.
    ignore : list of names or numbers
        Set these aside, unread.
    variable : str, optional
        The matrix of a .mat or .npz file, or the sheet of a spreadsheet, where there are several.
    transpose : bool
        For an array whose first axis runs over the channels, or a table with a row for each channel.
    decimal : {".", ","}, optional
        The decimal mark, for a table that leaves it in doubt.
    rate : float, optional
        Samples a second, for a table or array that does not say.
    image_shape : (rows, columns), optional
        For a matrix whose samples are pixels: row by row, or column by column in a .mat file.

    Returns
    -------
    Recording
        Its ``data`` has shape ``(n_samples, n_channels)``. Its ``notes`` say what was set aside.
    """
    files = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not files:
        raise ValueError("Name at least one file to read.")
    options = Options(
        [channels] if isinstance(channels, str | int) else channels,
        [ignore] if isinstance(ignore, str | int) else ignore,
        variable,
        transpose,
        decimal if decimal is None else require_choice(decimal, "decimal", (".", ",")),
        image_shape,
    )
    files = [_main_file(path) for path in files]
    readers = {_reader_name(path) for path in files}
    name = readers.pop()
    if len(files) > 1 and (readers or name not in (_SOUNDS, _IMAGES)):
        raise ValueError("Several files can be read together only if all are sounds, or all are images.")
    for option, (takers, why_not) in _TAKEN_BY.items():
        if getattr(options, option) and name not in takers:
            raise ValueError(f"{files[0]} {why_not}.")
    if name in (_SOUNDS, _IMAGES):
        recording = _load(name)(files, options)
    else:
        with reading(files[0]):
            recording = _load(name)(files[0], options)
    return replace(
        recording,
        paths=(*files, *(path for path in dict.fromkeys(recording.paths) if not path.samefile(files[0]))),
        notes=recording.notes + aside_notes(recording),
        transposed=transpose,
    ).at_rate(rate)


def aside_notes(recording: Recording) -> list[str]:
    """A sentence on what is not taken as a signal, if there is any such."""
    by_role = groupby(sorted(recording.aside, key=lambda column: column.role), lambda column: column.role)
    parts = [f"{quoted([column.name for column in group])} ({role})" for role, group in by_role]
    return [f"Set aside as no signal: {'; '.join(parts)}."] if parts else []


def _main_file(path: Path) -> Path:
    if not path.exists() and path.with_name(f"{path.name}.hea").exists():  # WFDB records go by this name
        return path.with_name(f"{path.name}.hea")
    if not path.exists():
        raise FileNotFoundError(f"Cannot read {path}. There is no such file.")
    if path.is_dir() and not path.suffix:
        raise IsADirectoryError(f"Cannot read {path}. It is a folder: name the files in it.")
    if path.is_file() and not path.stat().st_size:
        raise ValueError(f"Cannot read {path}. It is empty.")
    suffixes = _HEADERS.get(path.suffix.lower(), ())
    header = next((path.with_suffix(s) for s in suffixes if path.with_suffix(s).is_file()), None)
    if header is None and suffixes and path.suffix.lower() not in (".dat", ".eeg", ".raw"):
        raise FileNotFoundError(f"Cannot read {path}. Its header {path.stem}{suffixes[0]} is missing.")
    return header or path


def _reader_name(path: Path) -> str:
    suffix, start = path.suffix.lower(), b""
    if path.is_file():
        with reading(path), path.open("rb") as file:
            start = file.read(4096)
    if suffix == ".hdr" and not start.startswith(b"ENVI"):
        return _MNE
    if suffix == ".dat" and b"\0" in start and not start.startswith(b"\xff\xfe"):
        if not start.startswith((b"BCI2000", b"HeaderLen")):
            raise ValueError(f"Cannot read {path}. It is binary, and its header {path.stem}.hea is missing.")
        return _MNE
    if suffix in _READERS:
        return _READERS[suffix]
    headers = (".vhdr", ".ahdr", ".dap", ".rs3", ".lay", ".dpa", ".cef", ".asc")  # text, but no tables
    return _MNE if not start or b"\0" in start or suffix in headers else _TEXT


def _load(name: str) -> Callable[[Any, Options], Recording]:
    module, function = name.split(":")
    return getattr(import_module(f".{module}", __package__), function)


def as_recording(data: Any, n_signals: int | None = None) -> Recording:
    """A recording, paths, an MNE Raw or Epochs, a data frame or an array, as a recording.

    A frame is judged as a table is, unless it has just ``n_signals`` columns.
    """
    if isinstance(data, Recording):
        return data
    if isinstance(data[0] if isinstance(data, list | tuple) and data else data, str | os.PathLike):
        return read(data)
    names = channel_names(data)
    if hasattr(data, "info") and hasattr(data, "get_channel_types"):
        from ._biosignals.mne_formats import from_mne

        recording = from_mne(data, Options())
    elif hasattr(data, "iloc") and names is not None and len(names) != n_signals and _is_real(data):
        recording = from_frame(data)
    else:
        samples = as_samples(data, allow_complex=True)
        channels = numbered("channel", samples.shape[1]) if names is None else list(map(str, names))
        return Recording(samples, channels, "array", "array", named=names is not None)
    return replace(recording, notes=aside_notes(recording))


def _is_real(frame: Any) -> bool:
    return all(dtype.kind != "c" for dtype in frame.dtypes)


def input_files(recording: Recording) -> list[Path]:
    """The recording's files, also where they were opened through MNE."""
    return [*recording.paths, *map(Path, filter(None, getattr(recording.origin, "filenames", ())))]
