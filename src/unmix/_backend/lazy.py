"""Samples that are read or computed a chunk at a time: from files, HDF5 and Zarr arrays, or Dask."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._utils.extras import require
from .._utils.progress import Progress, silent
from .._utils.threads import own_threads, parallel_map
from .._utils.validation import as_samples
from .chunks import (
    RowMap,
    Samples,
    Total,
    add_up,
    as_tensor,
    cache_chunks,
    is_tensor,
    like,
    numpy_type,
    slices,
    stratified_rows,
    to_numpy,
)

READ_VALUES = 2**21
"""About so many values are read at once."""
_CHUNKS_AT_ONCE = 32  # bounds the partial sums that wait to be added
_SUBSAMPLE_READS = 512
_N_SEGMENTS = 8
_FAN_IN = 8


def apply_maps(maps: tuple[RowMap, ...], chunk: Any) -> np.ndarray:
    """``chunk`` after each of ``maps`` in turn. Masked values become NaN."""
    chunk = np.asarray(chunk.astype(float).filled(np.nan) if np.ma.is_masked(chunk) else chunk)
    for function in maps:
        empty = function(chunk[:0])
        result = np.empty((len(chunk), empty.shape[1]), empty.dtype)
        for rows in cache_chunks(chunk):
            result[rows] = function(chunk[rows])
        chunk = result
    return chunk


@dataclass(frozen=True)
class LazyRows:
    """An ``(n_samples, n_channels)`` array whose ``[rows]`` is ``read(rows)``, seen through ``maps``.

    Attributes
    ----------
    chunk_rows : int, optional
        How many rows to read at once. By default as many as hold ``READ_VALUES``.
    cached : ndarray, optional
        A subsample in memory, in stratified order. A solver takes most of its steps on it.
    """

    shape: tuple[int, int]
    dtype: np.dtype
    read: Callable[[slice], Any]
    chunk_rows: int | None = None
    maps: tuple[RowMap, ...] = ()
    cached: np.ndarray | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, step = rows.indices(len(self))
        return apply_maps(self.maps, self.read(slice(start, max(start, stop)))[::step])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def map(self, function: RowMap) -> Self:
        """These rows seen through one more function. Nothing is read."""
        empty = function(np.empty((0, self.shape[1]), self.dtype))
        shape, maps = (len(self), empty.shape[1]), (*self.maps, function)
        return replace(self, shape=shape, dtype=empty.dtype, chunk_rows=_chunk_rows(self), maps=maps)

    def chunks(self) -> list[slice]:
        """The slices in which the rows are read."""
        return slices(len(self), _chunk_rows(self))

    def sum(self, function: Callable[[np.ndarray, int], Total]) -> Total:
        """The sum of ``function(chunk, number of its first row)`` over all chunks, in one read."""
        chunks = self.chunks()
        waves = slices(len(chunks), _CHUNKS_AT_ONCE)
        return add_up(
            add_up(parallel_map(lambda rows: function(self[rows], rows.start), chunks[wave]))
            for wave in waves
        )

    def subsample(self, count: int) -> np.ndarray:
        """About ``count`` rows, in short segments from all over the recording."""
        length = -(-count // min(_SUBSAMPLE_READS, max(count // 32, 1)))
        starts = stratified_rows(-(-len(self) // length), -(-count // length)) * length
        return np.concatenate(parallel_map(lambda start: self[start : start + length], starts.tolist()))


def rows_at_once(n_columns: int) -> int:
    """How many rows hold about ``READ_VALUES``."""
    return max(READ_VALUES // n_columns, 1)


def _chunk_rows(samples: Samples) -> int:
    given = samples.chunk_rows if isinstance(samples, LazyRows) else None
    return given or rows_at_once(samples.shape[1])


@dataclass(frozen=True)
class DaskRows(LazyRows):
    """The rows of a Dask ``array``. Each chunk is summed where it lives, and only the sums travel."""

    array: Any = field(kw_only=True)

    def _delayed_chunks(self) -> list[Any]:
        chunks = self.array.to_delayed().ravel()
        return [chunk for chunk, length in zip(chunks, self.array.chunks[0], strict=True) if length]

    def sum(self, function: Callable[[np.ndarray, int], Total]) -> Total:
        import dask

        of_chunk = dask.delayed(partial(_sum_chunk, function, self.maps, _chunk_rows(self)), pure=False)
        starts = np.unique(np.cumsum([0, *self.array.chunks[0]])).tolist()
        terms = list(map(of_chunk, self._delayed_chunks(), starts))
        while len(terms) > 1:  # a fixed tree, so the order of addition is fixed too
            terms = [dask.delayed(_add, pure=False)(*terms[group]) for group in slices(len(terms), _FAN_IN)]
        return terms[0].compute()

    def subsample(self, count: int) -> np.ndarray:
        import dask

        sample = dask.delayed(partial(_subsample_chunk, self.maps, count / len(self)), pure=False)
        return np.concatenate(dask.compute(*(sample(*chunk) for chunk in enumerate(self._delayed_chunks()))))


def _sum_chunk(
    function: Callable[..., Total], maps: tuple[RowMap, ...], length: int, chunk: Any, start: int
) -> Total:
    with own_threads():  # Dask owns the cores, so BLAS must not compete for them
        return add_up(
            function(apply_maps(maps, chunk[rows]), start + rows.start) for rows in slices(len(chunk), length)
        )


def _add(*terms: Any) -> Any:
    # Dask may hand the same result to a repeated task, so no term may be overwritten.
    first = terms[0] if isinstance(terms[0], tuple) else np.array(terms[0])
    return add_up((first, *terms[1:]))


def _subsample_chunk(maps: tuple[RowMap, ...], fraction: float, number: int, chunk: Any) -> np.ndarray:
    """A subsample of one chunk, at other rows than the next chunk's: chunks are often repeated trials."""
    rows = stratified_rows(len(chunk), int(np.ceil(fraction * len(chunk)))) + 7919 * number
    with own_threads():
        return apply_maps(maps, chunk[np.sort(rows % len(chunk))])


def as_lazy(X: Any) -> LazyRows | None:
    """``X`` as lazy rows, if it is a two-dimensional array that is not held in memory."""
    if isinstance(X, LazyRows):
        return X
    is_array = isinstance(X, np.ndarray) and not isinstance(X, np.memmap)
    in_memory = is_array or is_tensor(X) or hasattr(X, "tocsr")
    if in_memory or not isinstance(getattr(X, "dtype", None), np.dtype) or len(getattr(X, "shape", ())) != 2:
        return None
    if hasattr(X, "__dask_graph__") and hasattr(X, "map_blocks"):
        array = (X[:].compute_chunk_sizes() if np.isnan(X.shape).any() else X).rechunk({1: -1})
        return DaskRows(array.shape, array.dtype, lambda rows: array[rows].compute(), array=array)
    length = _chunk_rows(X) if X.shape[1] else 1
    stored = (getattr(X, "chunks", None) or (1,))[0]
    if isinstance(stored, int) and stored <= 8 * length:  # follow the file's own chunks
        length = -(-length // stored) * stored
    return LazyRows(tuple(X.shape), X.dtype, lambda rows: np.asanyarray(X[rows]), length)


def select_columns(samples: Samples, columns: np.ndarray) -> Samples:
    """Some columns of ``samples``. What was on disk stays there."""
    if np.array_equal(columns, np.arange(samples.shape[1])):
        return samples
    lazy = as_lazy(samples)
    return samples[:, columns] if lazy is None else lazy.map(lambda chunk: chunk[:, columns])


def read_in_chunks(samples: Samples, progress: Progress = silent) -> Iterator[tuple[slice, np.ndarray]]:
    """All of ``samples`` in order, a few megabytes at a time."""
    for rows in slices(len(samples), _chunk_rows(samples)):
        yield rows, samples[rows]
        progress(rows.stop / len(samples))


def spread_segments(samples: Samples, n_rows: int) -> np.ndarray:
    """At most ``n_rows`` of ``samples``: all of them, or a few segments spread from start to end."""
    if len(samples) <= n_rows:
        return np.asarray(to_numpy(samples[:]))
    return np.concatenate([to_numpy(samples[rows]) for rows in _spread(len(samples), n_rows)])


def spread_edges(edges: np.ndarray, n_samples: int, n_rows: int) -> np.ndarray:
    """Where time starts anew in ``spread_segments``, if it does so at these ``edges`` of the samples."""
    if n_samples <= n_rows:
        return edges
    rows = np.r_[tuple(_spread(n_samples, n_rows))]
    return edges_among(rows, edges)


def edges_among(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Where time starts anew among the ascending ``rows``: after a gap, or at one of the ``edges``."""
    return np.flatnonzero((np.diff(rows) != 1) | np.isin(rows[1:], edges)) + 1


def _spread(n_samples: int, n_rows: int) -> list[slice]:
    length = n_rows // _N_SEGMENTS
    starts = np.linspace(0, n_samples - length, _N_SEGMENTS).astype(int)
    return [slice(start, start + length) for start in starts]


def on_device(X: Samples, device: str) -> Any:
    """``X`` as a tensor on ``device``. A device that is absent is an error."""
    torch = require("torch", "gpu")
    try:
        anchor = torch.empty(0, dtype=torch.float64, device=device)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"PyTorch cannot work in double precision on device={device!r}: {reason}") from error
    if is_tensor(X):
        return X.to(device)
    dtype = np.result_type(numpy_type(X), np.float32)  # PyTorch lacks arithmetic on several integer types
    tensor = torch.empty(X.shape, dtype=like(anchor, np.empty(0), dtype).dtype, device=device)

    def send(rows: slice) -> None:
        block = X[rows]  # a GPU reads page-locked memory several times faster than any other
        staged = torch.empty(block.shape, dtype=tensor.dtype, pin_memory=tensor.is_cuda)
        staged.numpy()[:] = block
        tensor[rows] = staged

    parallel_map(send, slices(len(X), _chunk_rows(X)))
    return tensor


def as_backend(X: Any, **checks: Any) -> Samples:
    """``X`` as an array, a tensor or lazy rows, left where it lives. ``as_samples`` makes the ``checks``."""
    samples = as_tensor(X) if is_tensor(X) else as_lazy(X)
    if samples is None:
        return as_samples(X, **checks)
    as_samples(np.broadcast_to(np.zeros((), numpy_type(samples)), tuple(samples.shape)), **checks)
    return samples
