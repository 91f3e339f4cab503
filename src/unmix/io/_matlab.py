"""Replacing variables and struct fields in a MATLAB file. All other bytes are copied.

Loading and saving through SciPy would fail on function handles, objects and empty structs, and would change
logical arrays and complex ones. The layout is that of MathWorks' "MAT-File Format", level 5.
"""

import io
import shutil
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

_HEADER = 128
_SUBSYSTEM = slice(116, 124)  # where the data of function handles and objects begins
_MATRIX, _COMPRESSED = 14, 15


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


def _updated(matrix: memoryview, key: str, updates: Mapping[str, Any]) -> Any:
    """The matrix that goes by ``key``, after the updates to it or to its fields."""
    if key not in updates and not any(other.startswith(f"{key}.") for other in updates):
        return matrix
    parts = list(_elements(matrix[8:])) or [memoryview(_tagged(1))] * 3  # an empty field has no parts
    if key in updates:
        return _matrix(updates[key], parts[2])
    width, names = int.from_bytes(_content(parts[3]), "little"), _content(parts[4])
    fields = [names[at : at + width].split(b"\0")[0].decode() for at in range(0, len(names), width)]
    values = [
        _updated(part, f"{key}.{field}", updates) for field, part in zip(fields, parts[5:], strict=True)
    ]
    return _tagged(_MATRIX, *parts[:5], *values)


def rewrite(source: Path, target: Path, updates: Mapping[str, Any]) -> None:
    """Copy a level 5 file, with new values under names such as ``X`` or ``EEG.data``.

    A variable that the file lacks is added. A field that its struct lacks is not.
    """
    content = memoryview(source.read_bytes())
    header, lacking = bytearray(content[:_HEADER]), {key for key in updates if "." not in key}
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
            name = _content(list(_elements(matrix[8:]))[2]).decode("latin-1")
            lacking.discard(name)
            new = _updated(matrix, name, updates)
            file.write(
                element if new is matrix else _tagged(_COMPRESSED, zlib.compress(new, 1)) if packed else new
            )
        scipy.io.savemat(file, {name: updates[name] for name in sorted(lacking)})  # it appends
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
