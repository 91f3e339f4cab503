"""Recordings that are Dask arrays. Each chunk is summed where it lives, and only the sums travel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._core.threads import own_threads
from .memory import Total, add_up, runs
from .shuffle import fair_rows
from .streams import RUN_VALUES, RowMap, Stream, apply_maps

_FAN_IN = 8


def _sum_chunk(function: Callable[[np.ndarray], Total], maps: tuple[RowMap, ...], chunk: np.ndarray) -> Total:
    with own_threads():  # Dask owns the cores, so BLAS must not compete for them
        spans = runs(len(chunk), max(RUN_VALUES // chunk.shape[1], 1))
        return add_up(function(apply_maps(maps, chunk[rows])) for rows in spans)


def _add(*terms: Any) -> Any:
    # Dask may hand the same result to a repeated task, so no term may be overwritten.
    first = terms[0] if isinstance(terms[0], tuple) else np.array(terms[0])
    return add_up((first, *terms[1:]))


def _sample_chunk(maps: tuple[RowMap, ...], fraction: float, number: int, chunk: np.ndarray) -> np.ndarray:
    """A fair sample of one chunk, at other rows than the next chunk's: chunks are often repeated trials."""
    rows = fair_rows(len(chunk), int(np.ceil(fraction * len(chunk)))) + 7919 * number
    with own_threads():
        return apply_maps(maps, chunk[np.sort(rows % len(chunk))])


@dataclass(frozen=True)
class DaskStream(Stream):
    """A stream whose source is a Dask array with whole rows in every chunk."""

    def _read(self, rows: slice) -> np.ndarray:
        return self.source[rows].compute()  # which, unlike a conversion, keeps a mask

    def _chunks(self) -> list[Any]:
        chunks = self.source.to_delayed().ravel()
        return [chunk for chunk, length in zip(chunks, self.source.chunks[0], strict=True) if length]

    def sum(self, function: Callable[[np.ndarray], Total]) -> Total:
        import dask

        terms = list(map(dask.delayed(partial(_sum_chunk, function, self.maps), pure=False), self._chunks()))
        while len(terms) > 1:  # a fixed tree, so the order of addition is fixed too
            terms = [dask.delayed(_add, pure=False)(*terms[group]) for group in runs(len(terms), _FAN_IN)]
        return terms[0].compute()

    def excerpt(self, count: int) -> np.ndarray:
        import dask

        sample = dask.delayed(partial(_sample_chunk, self.maps, count / len(self)), pure=False)
        return np.concatenate(dask.compute(*(sample(*chunk) for chunk in enumerate(self._chunks()))))
