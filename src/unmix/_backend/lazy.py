"""Recordings that are read a run of rows at a time: memory maps, HDF5 and Zarr arrays, and their like.

Recordings that are Dask arrays. Each chunk is summed where it lives, and only the sums travel.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._utils.threads import own_threads, parallel_map
from .chunks import Total, add_up, cache_chunks, slices, stratified_rows

RowMap = Callable[[Any], Any]
"""Maps a block of samples to another with as many rows, each from its own row alone."""

READ_VALUES = 2**21
_RUNS_AT_ONCE = 32  # bounds the partial sums that wait to be added
_EXCERPT_RUNS = 512


def apply_maps(maps: tuple[RowMap, ...], block: Any) -> np.ndarray:
    """``block`` after each of ``maps`` in turn, taken piece by piece. Masked values become NaN."""
    block = np.asarray(block.astype(float).filled(np.nan) if np.ma.is_masked(block) else block)
    for function in maps:
        empty = function(block[:0])
        result = np.empty((len(block), empty.shape[1]), empty.dtype)
        for rows in cache_chunks(block):
            result[rows] = function(block[rows])
        block = result
    return block


@dataclass(frozen=True)
class LazyRows:
    """The rows of ``source``, seen through ``maps``.

    ``head``, where there is one, is a fair subsample held in memory. It then serves every ``[:k]``,
    so that a solver's coarse levels never touch the source.
    """

    source: Any
    shape: tuple[int, int]
    dtype: np.dtype
    maps: tuple[RowMap, ...] = ()
    head: np.ndarray | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def _read(self, rows: slice) -> np.ndarray:
        return np.asanyarray(self.source[rows])

    def __getitem__(self, rows: slice) -> Any:
        if self.head is None:
            return apply_maps(self.maps, self._read(rows))
        return self if rows.indices(len(self)) == (0, len(self), 1) else self.head[rows]

    def map(self, function: RowMap) -> Self:
        """These rows seen through one more function. Nothing is read."""
        empty = function(np.empty((0, self.shape[1]), self.dtype))
        return replace(
            self, shape=(len(self), empty.shape[1]), dtype=empty.dtype, maps=(*self.maps, function)
        )

    def chunks(self) -> list[slice]:
        """The runs in which the source is read. They follow its own chunks, where it has any."""
        length = max(READ_VALUES // self.source.shape[1], 1)
        chunk = (getattr(self.source, "chunks", None) or (1,))[0]
        if isinstance(chunk, int) and chunk <= 8 * length:
            length = -(-length // chunk) * chunk
        return slices(len(self), length)

    def sum(self, function: Callable[[np.ndarray], Total]) -> Total:
        """The sum of ``function`` over all rows, in one read."""
        rows, spans = replace(self, head=None), self.chunks()
        return add_up(
            add_up(parallel_map(lambda span: function(rows[span]), spans[wave]))
            for wave in slices(len(spans), _RUNS_AT_ONCE)
        )

    def excerpt(self, count: int) -> np.ndarray:
        """About ``count`` rows, in short runs from all over the recording."""
        length = -(-count // min(_EXCERPT_RUNS, max(count // 32, 1)))
        starts = stratified_rows(-(-len(self) // length), -(-count // length)) * length
        return np.concatenate(parallel_map(lambda start: self[start : start + length], starts.tolist()))


_FAN_IN = 8


def _sum_chunk(
    function: Callable[[np.ndarray], Total], maps: tuple[RowMap, ...], n_values: int, chunk: np.ndarray
) -> Total:
    with own_threads():  # Dask owns the cores, so BLAS must not compete for them
        spans = slices(len(chunk), max(n_values // chunk.shape[1], 1))
        return add_up(function(apply_maps(maps, chunk[rows])) for rows in spans)


def _add(*terms: Any) -> Any:
    # Dask may hand the same result to a repeated task, so no term may be overwritten.
    first = terms[0] if isinstance(terms[0], tuple) else np.array(terms[0])
    return add_up((first, *terms[1:]))


def _sample_chunk(maps: tuple[RowMap, ...], fraction: float, number: int, chunk: np.ndarray) -> np.ndarray:
    """A fair sample of one chunk, at other rows than the next chunk's: chunks are often repeated trials."""
    rows = stratified_rows(len(chunk), int(np.ceil(fraction * len(chunk)))) + 7919 * number
    with own_threads():
        return apply_maps(maps, chunk[np.sort(rows % len(chunk))])


@dataclass(frozen=True)
class DaskRows(LazyRows):
    """A stream whose source is a Dask array with whole rows in every chunk."""

    def _read(self, rows: slice) -> np.ndarray:
        return self.source[rows].compute()  # which, unlike a conversion, keeps a mask

    def _chunks(self) -> list[Any]:
        chunks = self.source.to_delayed().ravel()
        return [chunk for chunk, length in zip(chunks, self.source.chunks[0], strict=True) if length]

    def sum(self, function: Callable[[np.ndarray], Total]) -> Total:
        import dask

        terms = list(
            map(
                dask.delayed(partial(_sum_chunk, function, self.maps, READ_VALUES), pure=False),
                self._chunks(),
            )
        )
        while len(terms) > 1:  # a fixed tree, so the order of addition is fixed too
            terms = [dask.delayed(_add, pure=False)(*terms[group]) for group in slices(len(terms), _FAN_IN)]
        return terms[0].compute()

    def excerpt(self, count: int) -> np.ndarray:
        import dask

        sample = dask.delayed(partial(_sample_chunk, self.maps, count / len(self)), pure=False)
        return np.concatenate(dask.compute(*(sample(*chunk) for chunk in enumerate(self._chunks()))))
