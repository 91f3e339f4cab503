"""Cutting rows into shares and pieces, and adding their results."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .._core.threads import parallel_map
from .arrays import is_tensor, like, minus_row

Total = TypeVar("Total")

_SHARE_VALUES = 90_000  # less work than this does not repay waking a thread
_SHARE_ROWS = 7_000  # or a share's own accumulators cost more than its rows
_MOST_SHARES = 32
_PIECE_VALUES = 2**17
_PIECE_ROWS = 1024  # BLAS wants this many, however wide the data
_DEVICE_VALUES = 2**25
_SCRATCH_BYTES = 8 * _PIECE_VALUES
_thread = threading.local()


def runs(n_rows: int, length: int) -> list[slice]:
    """Consecutive runs of rows, all but the last of this length."""
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


def equal_runs(n_rows: int, count: int) -> list[slice]:
    """``count`` consecutive runs of rows, whose lengths differ by one at most."""
    return [slice(*ends) for ends in pairwise(n_rows * k // count for k in range(count + 1))]


@lru_cache(maxsize=32)
def shares(n_rows: int, n_columns: int) -> tuple[slice, ...]:
    """Equal runs of rows, a power of two in number so that they divide evenly among workers."""
    worthwhile = min(
        n_rows * n_columns // _SHARE_VALUES, max(n_rows // _SHARE_ROWS, min(n_rows, 2)), _MOST_SHARES
    )
    return tuple(equal_runs(n_rows, 1 << max(worthwhile.bit_length() - 1, 0)))


def pieces(array: Any) -> Iterator[slice]:
    """Runs of rows of ``array`` that fit the cache, or that keep a GPU busy."""
    values = _DEVICE_VALUES if is_tensor(array) and array.device.type != "cpu" else _PIECE_VALUES
    return iter(runs(len(array), max(values // array.shape[1], _PIECE_ROWS)))


def scratch(block: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """This thread's work space, in the shape of a piece. It is good until the thread's next call.

    Fresh memory for every piece would cost more than the arithmetic wherever the allocator hands it
    back to the system each time, as it is told to in Dask's workers.
    """
    shape = block.shape
    if block.size * np.dtype(dtype).itemsize > _SCRATCH_BYTES:
        return np.empty(shape, dtype)
    if not hasattr(_thread, "space"):
        _thread.space = np.empty(_SCRATCH_BYTES, np.uint8)
    return np.ndarray(shape, dtype, _thread.space)


def centred(block: Any, centre: np.ndarray, dtype: DTypeLike) -> Any:
    """``block - centre``, taken in double precision and rounded to ``dtype``, in the scratch space."""
    if is_tensor(block):
        return like(block, minus_row(block, centre), dtype)
    space = scratch(block, dtype)
    if block.strides[0] < block.strides[1]:  # keep a channel's samples together, as they come
        space = space.reshape(block.shape[::-1]).T
    return minus_row(block, centre, space)


def add_up(terms: Iterable[Total]) -> Total:
    """The sum, in order, of arrays or of tuples of arrays. The first term may be overwritten."""
    iterator = iter(terms)
    total: Any = next(iterator)
    for term in iterator:
        if isinstance(term, tuple):
            total = tuple(a + b for a, b in zip(total, term, strict=True))
        else:
            total += term
    return total


def map_shares(function: Callable[[slice], Total], shape: tuple[int, ...]) -> list[Total]:
    """``function(rows)`` for each share of an array of this shape, side by side."""
    return parallel_map(function, shares(*shape))
