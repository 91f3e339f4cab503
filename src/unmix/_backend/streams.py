"""Lazy rows on their way from one file to another: single columns, buffers, and progress."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from .._utils.progress import Progress
from .chunks import Samples, is_lazy, slices
from .lazy import LazyRows, read_in_chunks

_COLUMN_ROWS = 2**16


@dataclass(frozen=True)
class LazyColumn:
    """A one-dimensional array whose ``[rows]`` is ``read(rows)``."""

    length: int
    dtype: np.dtype
    read: Callable[[slice], np.ndarray]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice | int) -> Any:
        if not isinstance(rows, slice):
            row = range(self.length)[rows]
            return self.read(slice(row, row + 1))[0]
        start, stop, step = rows.indices(self.length)
        parts = slices(max(stop - start, 0), _COLUMN_ROWS)
        # A part may be a view of many columns, which a copy lets go.
        values = [self.read(slice(start + part.start, start + part.stop)).copy() for part in parts]
        return np.concatenate([np.empty(0, self.dtype), *values])[::step]

    def __iter__(self) -> Iterator[Any]:
        return (value for rows in slices(self.length, _COLUMN_ROWS) for value in self[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def sample_times(n_samples: int, rate: float) -> LazyColumn:
    """The time of each sample, in seconds from the first."""
    return LazyColumn(n_samples, np.dtype(float), lambda rows: np.arange(rows.start, rows.stop) / rate)


def columns_of(samples: Samples) -> list[Any]:
    """Each column of ``samples``. Lazy ones share a buffer, so that the same rows are read once for all."""
    if not is_lazy(samples):
        return list(samples.T)
    shared = buffered(samples)

    def column(j: int) -> LazyColumn:
        return LazyColumn(len(samples), samples.dtype, lambda rows: shared[rows][:, j])

    return list(map(column, range(samples.shape[1])))


def joined(samples: Samples, spans: Sequence[slice]) -> LazyRows:
    """These spans of rows, one after another. Nothing is read."""
    starts = [0, *accumulate(span.stop - span.start for span in spans)]

    def read(rows: slice) -> np.ndarray:
        parts = []
        for k in range(bisect_right(starts, rows.start) - 1, bisect_left(starts, rows.stop)):
            shift = spans[k].start - starts[k]
            parts.append(samples[max(rows.start, starts[k]) + shift : min(rows.stop, starts[k + 1]) + shift])
        return parts[0] if len(parts) == 1 else np.concatenate(parts or [samples[:0]])

    return LazyRows((starts[-1], samples.shape[1]), samples.dtype, read)


def buffered(samples: Samples) -> Samples:
    """The same rows, for a reader that takes a few at a time. The last two chunks are kept."""
    if not is_lazy(samples):
        return samples
    chunks = samples.chunks()
    length = chunks[0].stop
    chunk = lru_cache(maxsize=2)(lambda k: samples[chunks[k]])

    def read(rows: slice) -> np.ndarray:
        numbers = range(rows.start // length, -(-rows.stop // length))
        parts = [chunk(k)[max(rows.start - k * length, 0) : rows.stop - k * length] for k in numbers]
        return parts[0] if len(parts) == 1 else np.concatenate(parts or [samples[:0]])

    return LazyRows(samples.shape, samples.dtype, read, length)


def reported(samples: Samples, progress: Progress) -> LazyRows:
    """The same rows, which tell ``progress`` how far they have been read."""

    def read(rows: slice) -> np.ndarray:
        block = samples[rows]
        progress(rows.stop / len(samples))
        return block

    return LazyRows(samples.shape, samples.dtype, read)


def loaded(samples: Samples) -> np.ndarray:
    """``samples`` in memory, with each channel's together. Whatever computes them sees a chunk at a time."""
    if not is_lazy(samples):
        return samples
    values = np.empty(samples.shape, samples.dtype, order="F")
    for rows, chunk in read_in_chunks(samples):
        values[rows] = chunk
    return values
