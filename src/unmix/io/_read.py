"""Taking a file, or whatever a Python caller has at hand, as a recording."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from .._utils.validation import as_samples, channel_names, require_choice
from .._utils.wording import quoted
from ._bids import Sidecars
from ._biosignals.mne_formats import files_of, from_mne
from ._clocks import GENE_ID
from ._formats import format_of, load, main_file
from ._recording import Options, Recording, numbered, reading
from ._tables.columns import from_frame

PathLike = str | os.PathLike[str]

_WHY_NOT = {  # for each option that only some formats take, why the others do not
    "variable": "has no variables or sheets to choose from",
    "transpose": "says which axis holds its channels, so it cannot be transposed",
    "decimal": "is no table, so it has no decimal mark",
    "image_shape": "is no .npy, .npz or .mat file, so it cannot be given an image shape",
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
    preload: bool = True,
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
    preload : bool
        If false, a long EDF, BDF, FIF or BrainVision file stays on disk, and ``data`` takes slices of rows
        only. ``clean`` and ``separate`` read a path in this way.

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
        preload,
    )
    files = list(map(main_file, files))
    format, *others = dict.fromkeys(map(format_of, files))
    if len(files) > 1 and (others or not format.several):
        raise ValueError("Several files can be read together only if all are sounds, or all are images.")
    for option, why_not in _WHY_NOT.items():
        if getattr(options, option) and option not in format.options.split():
            raise ValueError(f"{files[0]} {why_not}.")
    if format.several:
        recording = load(format.reader)(files, options)
    else:
        sidecars = Sidecars.of(files[0])
        with reading(files[0]):
            recording = load(format.reader)(files[0], replace(options, sidecars=sidecars))
        if sidecars and recording.kind == "biosignal":
            recording = sidecars.completed(replace(recording, paths=(*files, *recording.paths)))
    return replace(
        recording,
        paths=(*files, *(path for path in dict.fromkeys(recording.paths) if not path.samefile(files[0]))),
        notes=recording.notes + aside_notes(recording),
        transposed=transpose or recording.transposed,
    ).at_rate(rate)


def aside_notes(recording: Recording) -> list[str]:
    """A sentence on what is not taken as a signal, if there is any such."""
    by_role = groupby(sorted(recording.aside, key=lambda column: column.role), lambda column: column.role)
    parts = [f"{quoted([column.name for column in group])} ({role})" for role, group in by_role]
    return [f"Set aside as no signal: {'; '.join(parts)}."] if parts else []


def as_recording(data: Any, n_signals: int | None = None) -> Recording:
    """A recording, paths, an MNE Raw or Epochs, a data frame or an array, as a recording.

    A frame is judged as a table is, unless it has just ``n_signals`` columns.
    """
    if isinstance(data, Recording):
        return data
    if isinstance(data[0] if isinstance(data, list | tuple) and data else data, str | os.PathLike):
        return read(data, preload=False)
    names = channel_names(data)
    if hasattr(data, "info") and hasattr(data, "get_channel_types"):
        recording = from_mne(data, Options())
    elif hasattr(data, "iloc") and names is not None and len(names) != n_signals and _is_real(data):
        recording = replace(from_frame(data), index=_text_index(data))
    else:
        samples = as_samples(data, allow_complex=True)
        channels = numbered("channel", samples.shape[1]) if names is None else list(map(str, names))
        return Recording(
            samples, channels, "array", "array", named=names is not None, index=_text_index(data)
        )
    return replace(recording, notes=aside_notes(recording))


def _text_index(data: Any) -> list[str] | None:
    if not hasattr(data, "iloc"):
        return None
    named = data.index.inferred_type == "string" or GENE_ID.fullmatch(str(data.index.name))
    return list(map(str, data.index)) if named else None


def _is_real(frame: Any) -> bool:
    return all(dtype.kind != "c" for dtype in frame.dtypes)


def input_files(recording: Recording) -> list[Path]:
    """The recording's files, also where they were opened through MNE."""
    return [*recording.paths, *files_of(recording.origin), *recording.sidecars]
