"""Replacing variables and struct fields in a MATLAB file. All other bytes are copied.

Loading and saving through SciPy would fail on function handles, objects and empty structs, and would change
logical arrays and complex ones. The layout is that of MathWorks' "MAT-File Format", level 5.
"""

import io
import shutil
import struct
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

_HEADER = 128
_SUBSYSTEM = slice(116, 124)  # where the data of function handles and objects begins
_INT8, _INT32, _MATRIX, _COMPRESSED = 1, 5, 14, 15  # types of element
_STRUCT = 2  # a class of matrix
_NO_NAME = memoryview(struct.pack("<II", _INT8, 0))


def is_hdf5(path: Path) -> bool:
    """Whether the file is in format 7.3."""
    return scipy.io.matlab.matfile_version(str(path))[0] == 2


def is_level_5(path: Path) -> bool:
    """Whether the file is in one of the formats 5 to 7, and little-endian, as from any computer of today."""
    with path.open("rb") as file:
        return file.read(_HEADER)[-4:] == b"\0\1IM"


def _elements(data: memoryview) -> Iterator[memoryview]:
    """The tagged elements that follow one another in ``data``, each with its tag and its padding."""
    while data:
        kind, size = struct.unpack_from("<II", data)
        end = 8 if kind >> 16 else 8 + size + (0 if kind == _COMPRESSED else -size % 8)
        yield data[:end]
        data = data[end:]


def _content(element: memoryview) -> bytes:
    kind, size = struct.unpack_from("<II", element)
    return bytes(element[4 : 4 + (kind >> 16)] if kind >> 16 else element[8 : 8 + size])


def _tagged(kind: int, *parts: Any) -> bytes:
    return b"".join([struct.pack("<II", kind, sum(map(len, parts))), *parts])


def _matrix(value: Any, name: memoryview) -> bytes:
    """``value`` as SciPy stores it, under the name element of the matrix that it replaces."""
    stream = io.BytesIO()
    scipy.io.savemat(stream, {"x": value}, long_field_names=True)
    flags, shape, _, *values = _elements(stream.getbuffer()[_HEADER + 8 :])
    return _tagged(_MATRIX, flags, shape, name, *values)


def _is_one_struct(parts: list[memoryview]) -> bool:
    return len(parts) > 4 and parts[0][8] == _STRUCT and _content(parts[1]) == struct.pack("<2i", 1, 1)


def _updated(matrix: memoryview, key: str, updates: Mapping[str, Any], added: Collection[str]) -> Any:
    """The matrix that goes by ``key``, after the updates to it or to its fields."""
    if key not in updates and not any(other.startswith(f"{key}.") for other in updates):
        return matrix
    parts = list(_elements(matrix[8:]))
    if key in updates:
        return _matrix(updates[key], parts[2] if parts else _NO_NAME)  # an empty field may have no parts
    if not _is_one_struct(parts):
        return matrix
    width, names = int.from_bytes(_content(parts[3]), "little"), _content(parts[4])
    fields = [names[at : at + width].split(b"\0")[0].decode() for at in range(0, len(names), width or 1)]
    values = [
        _updated(part, f"{key}.{field}", updates, added)
        for field, part in zip(fields, parts[5:], strict=True)
    ]
    for field in _lacking(key, fields, updates, added):
        fields.append(field)
        values.append(_matrix(updates[f"{key}.{field}"], _NO_NAME))
    width = max([width, *(len(field) + 1 for field in fields)])
    names = b"".join(field.encode().ljust(width, b"\0") for field in fields)
    width_element, padding = struct.pack("<HHi", _INT32, 4, width), bytes(-len(names) % 8)
    return _tagged(_MATRIX, *parts[:3], width_element, _tagged(_INT8, names), padding, *values)


def _lacking(
    parent: str, present: Collection[str], updates: Mapping[str, Any], added: Collection[str]
) -> list[str]:
    """The names that are to be added to the struct ``parent``, or to the file if that is empty."""
    wanted = (key.rpartition(".") for key in added if key in updates)
    return [name for owner, _, name in wanted if owner == parent and name not in present]


def rewrite(source: Path, target: Path, updates: Mapping[str, Any], added: Collection[str] = ()) -> None:
    """Copy a level 5 file, with new values under names such as ``X`` or ``EEG.data``.

    An update to something that the file lacks is passed over, unless its name is among ``added``.
    """
    content = memoryview(source.read_bytes())
    header, names = bytearray(content[:_HEADER]), []
    subsystem, last, offset = int.from_bytes(header[_SUBSYSTEM], "little"), b"", _HEADER
    with target.open("wb") as file:
        file.write(header)
        for element in _elements(content[_HEADER:]):
            start, offset = offset, offset + len(element)
            if start == subsystem:
                last = bytes(element)
                continue
            packed = element[0] == _COMPRESSED
            matrix = memoryview(zlib.decompress(element[8:])) if packed else element
            names.append(_content(list(_elements(matrix[8:]))[2]).decode("latin-1"))
            new = _updated(matrix, names[-1], updates, added)
            if new is matrix:
                file.write(element)
            else:
                file.write(_tagged(_COMPRESSED, zlib.compress(new, 1)) if packed else new)
        appended = {name: updates[name] for name in _lacking("", names, updates, added)}
        scipy.io.savemat(file, appended)
        if last:
            header[_SUBSYSTEM] = file.tell().to_bytes(8, "little")
            file.write(last)
            file.seek(0)
            file.write(header)


def rewrite_hdf5(source: Path, target: Path, key: str, matrix: np.ndarray) -> None:
    """Copy a file of format 7.3, with new values for one of its real matrices."""
    import h5py

    shutil.copyfile(source, target)
    with h5py.File(target, "r+") as file:
        name = key.replace(".", "/")
        if file[name].dtype.kind == "f":
            file[name][...] = matrix.T.reshape(file[name].shape)
        else:
            del file[name]
            file.create_dataset(name, data=matrix.T.astype(float)).attrs["MATLAB_class"] = np.bytes_("double")
