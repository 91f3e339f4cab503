"""Recordings that are read a run of rows at a time: memory maps, HDF5 and Zarr arrays, and their like."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._core.threads import parallel_map
from .memory import Total, add_up, pieces, runs
from .shuffle import fair_rows

RowMap = Callable[[Any], Any]
"""Maps a block of samples to another with as many rows, each from its own row alone."""

RUN_VALUES = 2**21
_RUNS_AT_ONCE = 32  # bounds the partial sums that wait to be added
_EXCERPT_RUNS = 512


def apply_maps(maps: tuple[RowMap, ...], block: Any) -> np.ndarray:
    """``block`` after each of ``maps`` in turn, taken piece by piece. Masked values become NaN."""
    block = np.asarray(block.astype(float).filled(np.nan) if np.ma.is_masked(block) else block)
    for function in maps:
        empty = function(block[:0])
        result = np.empty((len(block), empty.shape[1]), empty.dtype)
        for rows in pieces(block):
            result[rows] = function(block[rows])
        block = result
    return block


@dataclass(frozen=True)
class Stream:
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

    def runs(self) -> list[slice]:
        """The runs in which the source is read. They follow its own chunks, where it has any."""
        length = max(RUN_VALUES // self.source.shape[1], 1)
        chunk = (getattr(self.source, "chunks", None) or (1,))[0]
        if isinstance(chunk, int) and chunk <= 8 * length:
            length = -(-length // chunk) * chunk
        return runs(len(self), length)

    def sum(self, function: Callable[[np.ndarray], Total]) -> Total:
        """The sum of ``function`` over all rows, in one read."""
        rows, spans = replace(self, head=None), self.runs()
        return add_up(
            add_up(parallel_map(lambda span: function(rows[span]), spans[wave]))
            for wave in runs(len(spans), _RUNS_AT_ONCE)
        )

    def excerpt(self, count: int) -> np.ndarray:
        """About ``count`` rows, in short runs from all over the recording."""
        length = -(-count // min(_EXCERPT_RUNS, max(count // 32, 1)))
        starts = fair_rows(-(-len(self) // length), -(-count // length)) * length
        return np.concatenate(parallel_map(lambda start: self[start : start + length], starts.tolist()))
