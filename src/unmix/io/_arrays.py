"""Arrays: .npy, .npz and MATLAB files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Samples, columns_of, is_lazy, read_in_chunks, select_columns
from .._utils.progress import Progress, silent
from .._utils.wording import argument, quoted
from ._binary import stored_rows
from ._changes import Changes, changed_data, changed_rows
from ._channel_names import role_beside_eeg, types_of_columns
from ._clocks import JUDGED_VALUES, role_of, wraps
from ._rates import timing_of
from ._recording import (
    MOST_LOADED_VALUES,
    Options,
    Recording,
    SetAside,
    Unreadable,
    numbered,
    require_unpacked_within,
    sort_out,
)

MAX_ARCHIVE_GIB = 16
_FIELDTRIP = {"label", "trial", "time"}
_RATE_NAME = re.compile(
    r"fs|sr|sfreq|srate|rate|fsample|sampl(?:e|ing)_?(?:rate|freq(?:uency)?)", re.IGNORECASE
)


def read_npy(path: Path, options: Options) -> Recording:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        if "greater than file size" in str(error):
            raise Unreadable("It is truncated: its header promises more values than it holds.") from error
        raise
    return from_array(array if array.size > MOST_LOADED_VALUES else np.array(array), options, "NumPy")


def read_npz(path: Path, options: Options) -> Recording:
    require_unpacked_within(path, MAX_ARCHIVE_GIB)
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        variables = {}
        for name in archive.files:
            try:
                variables[name] = archive[name]
            except ValueError:  # Python objects, which are never unpickled
                continue
    return _from_variables(variables, options, "NumPy archive")


def read_mat(path: Path, options: Options) -> Recording:
    import pymatreader
    import scipy.io

    from ._matlab import is_hdf5

    # For older formats, pymatreader would copy all that SciPy reads.
    variables = pymatreader.read_mat(path) if is_hdf5(path) else scipy.io.loadmat(path, simplify_cells=True)
    structs = [
        name for name, value in variables.items() if isinstance(value, dict) and value.keys() >= _FIELDTRIP
    ]
    chosen = [name for name in structs if options.variable in (None, name)]
    if len(chosen) > 1:
        raise Unreadable(
            f"It holds the FieldTrip structures {quoted(chosen)}. Name one with {argument('variable=')}."
        )
    if chosen and not options.transpose:
        from ._biosignals.vendors import read_fieldtrip

        return read_fieldtrip(path, chosen[0], variables[chosen[0]], options)
    return _from_variables(_fields(variables), options, "MATLAB")


def _fields(struct: dict[str, Any], prefix: str = "") -> dict[str, np.ndarray]:
    """The arrays in nested structs, under names such as ``EEG.data``."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in struct.items():
        if isinstance(value, dict):
            arrays |= _fields(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray | np.number | int | float):
            arrays[prefix + name] = np.asarray(value)
        elif isinstance(value, list) and value and all(isinstance(item, str) for item in value):
            arrays[prefix + name] = np.array(value)
    return arrays


def _labels(variables: dict[str, np.ndarray], count: int) -> list[str] | None:
    """The one list of ``count`` different names among the variables, if there is just one."""
    lists = [
        [str(name).strip() for name in array.flat]
        for array in variables.values()
        if array.size == count and array.dtype.kind in "UO" and all(isinstance(x, str) for x in array.flat)
    ]
    lists = [names for names in lists if len(set(names)) == count]
    return lists[0] if len(lists) == 1 else None


def _from_variables(variables: dict[str, np.ndarray], options: Options, format: str) -> Recording:
    numeric = {name: array for name, array in variables.items() if array.dtype.kind in "biufc"}
    matrices = {name: array for name, array in numeric.items() if np.squeeze(array).ndim in (2, 3)}
    choices = ", ".join(f"{name!r} ({' x '.join(map(str, a.shape))})" for name, a in matrices.items())
    rates = [
        a.item() for key, a in numeric.items() if _RATE_NAME.fullmatch(key.split(".")[-1]) and a.size == 1
    ]
    rate = float(rates[0]) if len(rates) == 1 and rates[0] > 0 else None
    if not matrices and options.variable is None:
        vectors = {name: array.ravel() for name, array in numeric.items() if np.squeeze(array).ndim == 1}
        if len(vectors) < 2 or len(set(map(len, vectors.values()))) > 1 or options.transpose:
            held = quoted(list(variables), 20) or "nothing"
            raise Unreadable(f"It holds neither a matrix nor vectors of one length, only {held}.")
        return from_array(np.column_stack(list(vectors.values())), options, format, rate, list(vectors))
    if options.variable is None and len(matrices) > 1:
        raise Unreadable(f"It holds several matrices: {choices}. Name one with {argument('variable=')}.")
    name = options.variable or next(iter(matrices))
    if name not in matrices:
        raise Unreadable(f"It has no matrix {name!r}, only {choices or 'vectors and the like'}.")
    matrix, header = np.squeeze(matrices[name]), None
    if matrix.ndim == 2 and not options.image_shape:
        rows = _labels(variables, len(matrix)) if options.transpose or len(matrix) < matrix.shape[1] else None
        if rows and types_of_columns(rows):  # electrodes are never samples
            options = replace(options, transpose=True)
        header = rows if options.transpose else _labels(variables, matrix.shape[1])
    recording = from_array(matrix, options, format, rate, header)
    recording = replace(recording, transposed=options.transpose, origin=name)
    if options.variable is None and sum(array.size > 1 for array in numeric.values()) > 1:
        recording.notes.append(f"Read the matrix {name!r}, and not the vectors beside it.")
    return recording


def _role(at_edge: bool, start: np.ndarray, spread: np.ndarray, last: Any) -> str | None:
    """Whether a column is a time or an index, judged by its start, values from all over, and its last."""
    if len(start) <= 20 or start.dtype.kind == "c":
        return None
    if wraps(start) and not (start[:1000] % 1).any():
        return "index"
    role = role_of(None, at_edge, spread)
    if role is None:
        return None
    head = start[:1000].astype(float)
    if (np.diff(head) * np.sign(float(last) - head[0]) < 0).mean() > 0.1:  # a signal with a trend
        return None
    return "time" if role == "time" or (head % 1).any() else "index"


def _roles(matrix: Samples) -> list[str | None]:
    (n_rows, n_columns), step = matrix.shape, len(matrix) // 1000 + 1
    if is_lazy(matrix):
        spread = np.vstack([matrix[row : row + 1] for row in range(0, n_rows, step)])
    else:
        spread = matrix[::step]
    columns = zip(matrix[:JUDGED_VALUES].T, spread.T, matrix[-1:][0], strict=True)
    return [_role(j in (0, n_columns - 1), *values) for j, values in enumerate(columns)]


def _unmapped(array: np.ndarray, options: Options) -> Samples:
    """A memory map as lazy rows, unless the caller wants an array. Any other matrix as it is."""
    if options.preload or not isinstance(array, np.memmap) or array.filename is None:
        return array
    return stored_rows(
        Path(array.filename), array.offset, array.dtype, array.shape, not array.flags.c_contiguous
    )


def from_array(
    array: np.ndarray,
    options: Options,
    format: str,
    rate: float | None = None,
    header: list[str] | None = None,
) -> Recording:
    """A matrix as signals, or a three-dimensional array as a cube of rows x columns x bands."""
    if array.dtype.kind not in "biufc":
        raise Unreadable(f"It holds values of type {array.dtype}, which are not plain numbers.")
    if array.ndim not in (2, 3) or not array.size:
        raise Unreadable(f"It holds an array of shape {array.shape}, not one of samples x channels.")
    array = array.view(np.uint8) if array.dtype == bool else array
    array = np.moveaxis(array, 0, -1) if options.transpose else array
    if options.image_shape and array.ndim == 2:
        if np.prod(options.image_shape) != len(array):
            raise Unreadable(f"Its {len(array)} rows do not fill an image of shape {options.image_shape}.")
        array = array.reshape((*options.image_shape, -1), order="F" if format == "MATLAB" else "C")
    if array.ndim == 3:
        return from_cube(array, options, format)
    if len(array) < array.shape[1] and array.shape[1] > 10_000:
        raise Unreadable(
            f"It has {len(array)} samples (rows) and {array.shape[1]} channels (columns). "
            f"If its rows are the channels, pass {argument('transpose', True)}."
        )
    names, matrix = header or numbered("column", array.shape[1]), _unmapped(array, options)
    found = _roles(matrix)
    if types := types_of_columns(header or []):
        found = [role or role_beside_eeg(kind) for role, kind in zip(found, types, strict=True)]
    signals, aside = sort_out(names, options.roles(names, found), columns_of(matrix).__getitem__)
    clocks = [timing_of(None, column.values[:10_000]) for column in aside if column.role == "time"]
    return Recording(
        select_columns(matrix, signals),
        [names[j] for j in signals],
        "array",
        format,
        rate=rate or next((clock.rate for clock in clocks if clock), None),
        named=header is not None,
        aside=aside,
    )


def from_cube(
    cube: np.ndarray,
    options: Options,
    format: str,
    wavelengths: Sequence[float] | None = None,
    usable: Sequence[float] | None = None,
) -> Recording:
    """A cube of rows x columns x bands, of which each pixel is a sample."""
    names, pixels = numbered("band", cube.shape[2]), cube.reshape(-1, cube.shape[2])
    found = [None if good else "bad" for good in usable or [1] * len(names)]
    for band in np.flatnonzero(np.isnan(pixels[:: len(pixels) // 100 + 1]).all(axis=0)):
        found[band] = "empty" if np.isnan(pixels[:, band]).all() else found[band]
    bands, aside = sort_out(names, options.roles(names, found), pixels.T.__getitem__)
    return Recording(
        select_columns(pixels, bands),
        [names[j] for j in bands],
        "cube",
        format,
        aside=aside,
        image_shape=cube.shape[:2],
        wavelengths=np.array(wavelengths)[bands] if wavelengths else None,
    )


def write_npy(
    path: Path,
    samples: Samples,
    aside: Sequence[SetAside],
    progress: Progress = silent,
    *,
    transposed: bool = False,
) -> None:
    """Write ``samples`` block by block, with each column of ``aside`` at its place."""
    dtype = np.result_type(samples.dtype, *(column.values.dtype for column in aside)).newbyteorder("=")
    shape = (len(samples), samples.shape[1] + len(aside))
    before = [column.place - count for count, column in enumerate(aside)]
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file,
            {"descr": dtype.str, "fortran_order": transposed, "shape": shape[::-1] if transposed else shape},
        )
        for rows, block in read_in_chunks(samples, progress):
            block = np.ascontiguousarray(block, dtype)
            if aside:
                block = np.insert(block, before, np.transpose([column.values[rows] for column in aside]), 1)
            file.write(block.data)


def obstacle(recording: Recording, path: Path) -> str | None:
    """Why this array cannot be written back, if it cannot."""
    return None if recording.kind == "array" else "unmix does not write a cube back"


def rewrite_npy(recording: Recording, changes: Changes, path: Path) -> None:
    """Write an array back, with some columns changed."""
    write_npy(path, changed_rows(recording, changes), recording.aside, transposed=recording.transposed)


def obstacle_to_mat(recording: Recording, path: Path) -> str | None:
    """Why this MATLAB file cannot be written back, if it cannot."""
    from ._matlab import is_hdf5, is_level_5

    if not (is_level_5(recording.paths[0]) or is_hdf5(recording.paths[0])):
        return "its MATLAB format is older than version 5, or big-endian"
    return obstacle(recording, path) or (None if recording.origin else "it holds vectors, and no matrix")


def rewrite_mat(recording: Recording, changes: Changes, path: Path) -> None:
    """Write a MATLAB file back, with some channels of its matrix changed and all else as it was."""
    from ._matlab import is_hdf5, rewrite, rewrite_hdf5

    signals = changed_data(recording, changes)
    matrix = np.empty((len(signals), signals.shape[1] + len(recording.aside)), signals.dtype)
    matrix[:, recording.places] = signals
    for column in recording.aside:
        matrix[:, column.place] = column.values
    source, matrix = recording.paths[0], matrix.T if recording.transposed else matrix
    if is_hdf5(source):
        rewrite_hdf5(source, path, recording.origin, matrix)
    else:
        rewrite(source, path, {recording.origin: matrix})
