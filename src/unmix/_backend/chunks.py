"""The same operations on every backend: arithmetic, sums and maps over chunks, and subsamples."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .._utils.threads import parallel_map

Total = TypeVar("Total")
Samples = Any
"""``(n_samples, n_channels)`` as a NumPy array, as ``LazyRows`` or as a PyTorch tensor."""
RowMap = Callable[[Any], Any]
"""Maps a chunk of samples to another with as many rows, each from its own row alone."""

_WORKER_VALUES = 90_000  # less work than this does not repay waking a thread
_WORKER_ROWS = 7_000  # with fewer, a worker's accumulators cost more than its rows
_MOST_CHUNKS = 32
_CACHE_VALUES = 2**17
_CACHE_ROWS = 1024  # BLAS wants this many, however wide the data
_DEVICE_VALUES = 2**25
_SCRATCH_BYTES = 8 * _CACHE_VALUES
_thread = threading.local()

_N_STRATA = 250
_GOLDEN = (5**0.5 - 1) / 2
_OFFSETS = np.random.default_rng(0).random(_N_STRATA)

_FOLD = 64  # short rows that ``minus_row`` lays end to end


def is_tensor(array: Any) -> bool:
    """Whether this is a PyTorch tensor. Asking never imports PyTorch."""
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def namespace(array: Any) -> ModuleType:
    """``numpy`` or ``torch``, whichever ``array`` belongs to."""
    return sys.modules["torch"] if is_tensor(array) else np


def like(block: Any, values: Any, dtype: Any = None) -> Any:
    """``values`` as a contiguous array where ``block`` lives, of this NumPy type or else of the block's."""
    if not is_tensor(block):
        return np.ascontiguousarray(values, block.dtype if dtype is None else dtype)
    torch = namespace(block)
    values = values if is_tensor(values) else torch.from_numpy(np.array(values, order="C"))
    return values.to(block.device, block.dtype if dtype is None else getattr(torch, np.dtype(dtype).name))


def to_numpy(value: Any) -> Any:
    """An array, or a tuple of arrays and numbers, in main memory."""
    if isinstance(value, tuple):
        return tuple(map(to_numpy, value))
    return value.numpy(force=True) if is_tensor(value) else value


def numpy_type(array: Any) -> np.dtype:
    """The element type of any array, as NumPy names it."""
    return to_numpy(array[:0]).dtype if is_tensor(array) else np.dtype(array.dtype)


def column_sums(block: Any) -> Any:
    """``block.sum(axis=0)``, by BLAS, which is several times faster."""
    return block.sum(0) if is_tensor(block) else np.ones(len(block), block.dtype) @ block


def minus_row(block: Any, row: np.ndarray, out: np.ndarray | None = None) -> Any:
    """``block - row``, taken in the row's double precision."""
    if is_tensor(block):
        return block - like(block, row, row.dtype)
    out = np.empty_like(block, np.result_type(block, row)) if out is None else out
    done = 0
    if block.shape[1] < _FOLD < len(block) / 8 and block.flags.c_contiguous and out.flags.c_contiguous:
        # NumPy's inner loop runs along a row, so short rows are laid end to end.
        done, rows = len(block) // _FOLD * _FOLD, row[None].repeat(_FOLD, 0).ravel()
        np.subtract(block[:done].reshape(-1, len(rows)), rows, out[:done].reshape(-1, len(rows)))
    np.subtract(block[done:], row, out[done:])
    return out


def as_tensor(X: Any) -> Any:
    """A tensor in a type that both PyTorch and NumPy can compute with."""
    return X.detach() if X.dtype.itemsize > 2 else X.detach().float()


def is_lazy(samples: Samples) -> bool:
    """Whether these are ``LazyRows``, which are read as they are needed."""
    return not (isinstance(samples, np.ndarray) or is_tensor(samples))


def slices(n_rows: int, length: int) -> list[slice]:
    """Consecutive slices of rows, all but the last of this length."""
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


def equal_slices(n_rows: int, count: int) -> list[slice]:
    """``count`` consecutive slices of rows, whose lengths differ by one at most."""
    return [slice(*ends) for ends in pairwise(n_rows * k // count for k in range(count + 1))]


@lru_cache(maxsize=32)
def worker_chunks(n_rows: int, n_columns: int) -> tuple[slice, ...]:
    """Equal slices of rows, a power of two in number so that they divide evenly among workers."""
    by_rows = max(n_rows // _WORKER_ROWS, min(n_rows, 2))
    worthwhile = min(n_rows * n_columns // _WORKER_VALUES, by_rows, _MOST_CHUNKS)
    return tuple(equal_slices(n_rows, 1 << max(worthwhile.bit_length() - 1, 0)))


def cache_chunks(array: Any) -> Iterator[slice]:
    """Slices of the rows of ``array`` that fit the cache, or that keep a GPU busy."""
    values = _DEVICE_VALUES if is_tensor(array) and array.device.type != "cpu" else _CACHE_VALUES
    return iter(slices(len(array), max(values // array.shape[1], _CACHE_ROWS)))


def scratch(chunk: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """This thread's work space, in the shape of a cache chunk. It is good until the thread's next call.

    Fresh memory for every chunk would cost more than the arithmetic wherever the allocator hands it
    back to the system each time, as it is told to in Dask's workers.
    """
    if chunk.size * np.dtype(dtype).itemsize > _SCRATCH_BYTES:
        return np.empty(chunk.shape, dtype)
    if not hasattr(_thread, "space"):
        _thread.space = np.empty(_SCRATCH_BYTES, np.uint8)
    return np.ndarray(chunk.shape, dtype, _thread.space)


def centred(chunk: Any, centre: np.ndarray, dtype: DTypeLike) -> Any:
    """``chunk - centre``, taken in double precision and rounded to ``dtype``, in the scratch space."""
    if is_tensor(chunk):
        return like(chunk, minus_row(chunk, centre), dtype)
    space = scratch(chunk, dtype)
    if chunk.strides[0] < chunk.strides[1]:  # keep a channel's samples together, as they come
        space = space.reshape(chunk.shape[::-1]).T
    return minus_row(chunk, centre, space)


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
    """``function(rows)`` for each worker chunk of an array of this shape, side by side."""
    return parallel_map(function, worker_chunks(*shape))


def sum_chunks(function: Callable[..., Total], samples: Samples, *beside: Any) -> Total:
    """The sum of ``function`` over chunks of ``samples``, with the same rows of any arrays ``beside``."""
    if is_lazy(samples):
        return samples.sum(lambda chunk, start: function(chunk))
    if is_tensor(samples):
        return to_numpy(function(samples, *beside))
    return add_up(map_chunks(lambda rows: function(samples[rows], *(a[rows] for a in beside)), samples.shape))


def map_rows(function: RowMap, samples: Samples, places: np.ndarray | None = None) -> Samples:
    """``function`` of the rows: lazily for lazy rows, else at once and with row t put at ``places[t]``.

    ``function`` must not return its argument or the scratch space, unless there are ``places``.
    """
    if is_lazy(samples):
        return samples.map(function)
    if places is None and len(list(cache_chunks(samples))) == 1:
        return function(samples)
    empty = function(samples[:0])
    result = namespace(empty).empty((len(samples), empty.shape[1]), dtype=empty.dtype, device=empty.device)
    if is_tensor(samples):
        for rows in cache_chunks(samples):
            result[rows if places is None else places[rows]] = function(samples[rows])
        return result
    whole_row = np.dtype((np.void, result.strides[0]))  # lets NumPy move a row as one item

    def fill(part: slice) -> None:
        for rows in cache_chunks(samples[part]):
            chunk = function(samples[part][rows])
            if places is None:
                result[part][rows] = chunk
            else:
                result.view(whole_row).put(places[part][rows], np.ascontiguousarray(chunk).view(whole_row))

    map_chunks(fill, samples.shape)
    return result


def stratified_order(n_rows: int) -> np.ndarray:
    """A place for each row, such that the first k places hold a stratified subsample, for every k.

    The strata are equal segments of the recording, and take turns. Each gives its rows in the order of
    the golden-ratio sequence, which spreads them evenly, from a fixed pseudo-random offset: with one
    offset for all, a subsample would be a comb and would alias periodic sources.
    """
    length = n_rows // _N_STRATA
    places = np.arange(n_rows)
    if length > 1:
        order = np.argsort(np.arange(length) * _GOLDEN % 1) * _N_STRATA
        # Row k of this view is the order rolled by k.
        rolled = np.ndarray((length, length), order.dtype, np.tile(order, 2), strides=2 * order.strides)
        orders = rolled[(_OFFSETS * length).astype(int)]
        places[: orders.size] = (orders + places[:_N_STRATA, None]).ravel()
    return places


def stratified_rows(n_rows: int, count: int) -> np.ndarray:
    """The numbers of ``count`` rows, one from each of as many equal segments; all rows if fewer.

    A row on the border of two segments may be drawn by both, which is common if the segments are short.
    """
    if n_rows <= count:
        return np.arange(n_rows)
    return ((np.arange(count) + np.resize(_OFFSETS, count)) * (n_rows / count)).astype(int)


def subsample(samples: Samples, count: int) -> np.ndarray:
    """About ``count`` rows from all over the recording, in main memory and in their order."""
    if len(samples) <= count:
        return to_numpy(samples[:])
    if is_lazy(samples):
        return samples.subsample(count)
    return to_numpy(samples[stratified_rows(len(samples), count)])


def first_rows(shuffled: Samples, count: int) -> Any:
    """A subsample, at no cost, of samples in ``stratified_order``. Lazy rows give it from their cache."""
    return (shuffled.cached if is_lazy(shuffled) else shuffled)[:count]


def coarse_to_fine(shuffled: Samples, fewest: int, growth: int) -> list[Samples]:
    """Subsamples of ``fewest`` rows or more, each ``growth`` times the one before, and then all rows."""
    levels = [shuffled.cached, shuffled] if is_lazy(shuffled) else [shuffled]
    while (size := len(levels[0]) // growth) >= fewest:
        levels.insert(0, levels[0][:size])
    return levels
