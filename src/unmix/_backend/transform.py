"""Applying a fitted model to every row of a recording, wherever that lives, and refusing bad values."""

import tempfile
import threading
from functools import partial
from typing import Any

import numpy as np

from .._utils.threads import parallel_map
from .._utils.validation import Names, require_finite
from .chunks import RowMap, Samples, is_lazy, is_tensor, like, map_rows, namespace, numpy_type, to_numpy
from .lazy import DaskRows, LazyRows, apply_maps, read_in_chunks

_MOST_BYTES_IN_MEMORY = 2**29  # of a result whose input is on disk


class _BadValueError(Exception):
    """A block is not finite. Whoever knows where the block lies names the place."""


def _checked(function: RowMap, dtype: np.dtype, block: Any) -> Any:
    if not namespace(block).isfinite(block).all():
        raise _BadValueError
    return like(block, function(block), dtype)


def _map_chunk(function: RowMap, name: str, chunk: np.ndarray, block_info: Any) -> np.ndarray:
    chunk = apply_maps((), chunk)  # masked values become NaN
    require_finite(chunk, name=name, first_row=block_info[0]["array-location"][0][0])
    return apply_maps((function,), chunk)


def _store(source: LazyRows, out: Any) -> Any:
    lock = threading.Lock()  # two writers to one Zarr chunk would lose each other's rows

    def write(rows: slice) -> None:
        block = to_numpy(source[rows])
        with lock:
            out[rows] = like(out, block) if is_tensor(out) else block

    parallel_map(write, source.chunks())
    return out


def _check_out(out: Any, shape: tuple[int, int], dtype: np.dtype) -> None:
    if tuple(out.shape) != shape or not np.can_cast(dtype, numpy_type(out), "same_kind"):
        raise ValueError(f"out must have shape {shape} and hold {dtype}, but is {out.shape} of {out.dtype}.")


def _new_result(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    if shape[0] * shape[1] * dtype.itemsize <= _MOST_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:  # lasts as long as the map
        return np.memmap(file, dtype, "w+", shape=shape)


def transform_rows(
    X: Samples, function: RowMap, names: Names = None, name: str = "X", out: Any = None
) -> Any:
    """``function`` of the rows of ``X``, chunk by chunk, in ``out`` if given. Single precision is kept."""
    empty = function(np.empty((0, X.shape[1]), numpy_type(X)))
    shape, dtype = (len(X), empty.shape[1]), empty.dtype
    if numpy_type(X).newbyteorder("=") in (np.float32, np.complex64):
        dtype = np.dtype(np.complex64 if dtype.kind == "c" else np.float32)
    function = partial(_checked, function, dtype)
    if out is not None:
        _check_out(out, shape, dtype)
        refuse_bad_values(X, names, name)  # before anything is overwritten, as ``out`` may be ``X``
    if isinstance(X, DaskRows):
        chunks, meta = (X.array.chunks[0], shape[1:]), np.empty((0, 0), dtype)
        lazy = X.array.map_blocks(partial(_map_chunk, function, name), chunks=chunks, meta=meta)
        if out is not None:
            _store(LazyRows(shape, dtype, lambda rows: lazy[rows].compute()), out)
        return lazy if out is None else out
    try:
        if out is None and not is_lazy(X):
            return map_rows(function, X)
        source = X if is_lazy(X) else LazyRows(tuple(X.shape), numpy_type(X), to_numpy(X).__getitem__)
        return _store(source.map(function), _new_result(shape, dtype) if out is None else out)
    except _BadValueError:
        refuse_bad_values(X, names, name)
        raise


def refuse_bad_values(X: Samples, names: Names = None, name: str = "X") -> None:
    """Name the first NaN or infinity of ``X``, wherever it lives."""
    for rows, chunk in read_in_chunks(X):
        require_finite(to_numpy(chunk), names, name=name, first_row=rows.start)
