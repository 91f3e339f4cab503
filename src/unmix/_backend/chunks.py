"""Cutting rows into shares and pieces, and adding their results.

An order of the rows in which every head is a fair subsample of the whole recording.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .._utils.threads import parallel_map
from .arrays import is_tensor, like, minus_row

Total = TypeVar("Total")

_WORKER_VALUES = 90_000  # less work than this does not repay waking a thread
_WORKER_ROWS = 7_000  # or a share's own accumulators cost more than its rows
_MOST_CHUNKS = 32
_CACHE_VALUES = 2**17
_CACHE_ROWS = 1024  # BLAS wants this many, however wide the data
_DEVICE_VALUES = 2**25
_SCRATCH_BYTES = 8 * _CACHE_VALUES
_thread = threading.local()


def slices(n_rows: int, length: int) -> list[slice]:
    """Consecutive runs of rows, all but the last of this length."""
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


def equal_slices(n_rows: int, count: int) -> list[slice]:
    """``count`` consecutive runs of rows, whose lengths differ by one at most."""
    return [slice(*ends) for ends in pairwise(n_rows * k // count for k in range(count + 1))]


@lru_cache(maxsize=32)
def worker_chunks(n_rows: int, n_columns: int) -> tuple[slice, ...]:
    """Equal runs of rows, a power of two in number so that they divide evenly among workers."""
    worthwhile = min(
        n_rows * n_columns // _WORKER_VALUES, max(n_rows // _WORKER_ROWS, min(n_rows, 2)), _MOST_CHUNKS
    )
    return tuple(equal_slices(n_rows, 1 << max(worthwhile.bit_length() - 1, 0)))


def cache_chunks(array: Any) -> Iterator[slice]:
    """Runs of rows of ``array`` that fit the cache, or that keep a GPU busy."""
    values = _DEVICE_VALUES if is_tensor(array) and array.device.type != "cpu" else _CACHE_VALUES
    return iter(slices(len(array), max(values // array.shape[1], _CACHE_ROWS)))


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


def map_chunks(function: Callable[[slice], Total], shape: tuple[int, ...]) -> list[Total]:
    """``function(rows)`` for each share of an array of this shape, side by side."""
    return parallel_map(function, worker_chunks(*shape))


_N_STRATA = 250
_GOLDEN = (5**0.5 - 1) / 2
_OFFSETS = np.random.default_rng(0).random(_N_STRATA)


def stratified_order(n_rows: int) -> np.ndarray:
    """The place of each row in the fair order.

    The recording is cut into equal stretches, which take turns. Each gives its rows in the order of
    the golden-ratio sequence, which spreads them evenly, from a fixed pseudo-random offset: with one
    offset for all, the head would be a comb and would alias periodic sources.
    """
    length = n_rows // _N_STRATA
    places = np.arange(n_rows)
    if length > 1:
        turn = np.argsort(np.arange(length) * _GOLDEN % 1) * _N_STRATA
        rolled = np.ndarray(
            (length, length), turn.dtype, np.concatenate([turn, turn]), strides=2 * turn.strides
        )
        turns = rolled[(_OFFSETS * length).astype(int)]  # row k of that view is the order rolled by k
        places[: turns.size] = (turns + places[:_N_STRATA, None]).ravel()
    return places


def stratified_rows(n_rows: int, count: int) -> np.ndarray:
    """The numbers of ``count`` rows, one from each of as many equal stretches; all rows if fewer."""
    if n_rows <= count:
        return np.arange(n_rows)
    return ((np.arange(count) + np.resize(_OFFSETS, count)) * (n_rows / count)).astype(int)
