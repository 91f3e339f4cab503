"""Whitened samples in their order in time: their segments, subsamples of them, and their residuals."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._backend import (
    LazyRows,
    Samples,
    add_up,
    is_lazy,
    like,
    map_rows,
    namespace,
    slices,
    stratified_rows,
    to_numpy,
)
from .._utils.threads import parallel_map
from .time_structure import N_LAGS

_N_BLOCKS = 16
_NO_ROWS = np.empty(0, int)
_SHORTEST_SEGMENT = 24  # samples: three times the predictor's length
_FEWEST_ROWS = 256


def segments_between(n_samples: int, edges: np.ndarray, gaps: np.ndarray = _NO_ROWS) -> np.ndarray:
    """The start and stop of each segment, ``(k, 2)``: a new one begins at an edge, and none holds a gap."""
    if not len(edges) and not len(gaps):
        return np.array([[0, n_samples]])
    cuts = np.unique(np.concatenate([[0, n_samples], edges, gaps, gaps + 1])).astype(int)
    return np.column_stack([cuts[:-1], cuts[1:]])[~np.isin(cuts[:-1], gaps)]


def segments_within(segments: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The parts of ``segments`` between two rows, counted from the first."""
    first, last = np.searchsorted(segments[:, 1], start, "right"), np.searchsorted(segments[:, 0], stop)
    return segments[first:last].clip(start, stop) - start


def rows_with_a_past(segments: np.ndarray, n_samples: int, lag: int) -> np.ndarray:
    """Which rows have ``lag`` others before them in their own segment."""
    long = segments[segments[:, 1] - segments[:, 0] > lag]
    change = np.zeros(n_samples + 1, np.int8)
    change[long[:, 0] + lag] += 1
    change[long[:, 1]] -= 1
    return np.cumsum(change[:-1], dtype=np.int8).view(bool)


@dataclass(frozen=True)
class Series:
    """Whitened float32 samples ``Z`` on any backend, and the ``segments`` within which time runs on."""

    Z: Samples
    segments: np.ndarray

    @property
    def typical_length(self) -> float:
        """The length of the segment in which the average sample lies."""
        lengths = (self.segments[:, 1] - self.segments[:, 0]).astype(float)
        return lengths @ lengths / lengths.sum()

    @property
    def shows_time(self) -> bool:
        """Whether the series and its segments are long enough to say anything of time."""
        return len(self.Z) >= _FEWEST_ROWS and self.typical_length >= _SHORTEST_SEGMENT

    def subsample(self, n_rows: int) -> "Series":
        """About ``n_rows``, in blocks from all over the recording. Lazy rows are read into memory."""
        if len(self.Z) <= n_rows:
            return Series(self.Z[:], self.segments) if is_lazy(self.Z) else self
        length = n_rows // _N_BLOCKS
        starts = (stratified_rows(len(self.Z) // length, _N_BLOCKS) * length).tolist()
        blocks = parallel_map(lambda start: self.Z[start : start + length], starts)
        inner = [
            segments_within(self.segments, start, start + length) + k * length
            for k, start in enumerate(starts)
        ]
        return Series(namespace(blocks[0]).concatenate(blocks), np.concatenate(inner))

    def in_memory(self) -> "Series":
        """The series as a NumPy array."""
        return Series(to_numpy(self.Z[:]), self.segments)

    def outputs(self, W: np.ndarray) -> "Series":
        """The series ``Z W^T``."""
        return Series(map_rows(partial(_times, W.T), self.Z), self.segments)

    def predictor(self) -> np.ndarray:
        """The one filter that best whitens all channels, ``N_LAGS + 1`` taps from lag zero, in memory."""
        Z, rows = self.Z, np.flatnonzero(rows_with_a_past(self.segments, len(self.Z), N_LAGS))
        rows = rows[stratified_rows(len(rows), max(2**15 // Z.shape[1], 256))]
        past = Z[rows - np.arange(N_LAGS + 1)[:, None]].reshape(N_LAGS + 1, -1).astype(float)
        C = past @ past.T
        # The ridge keeps the filter from lifting empty bands, which hold only rounding.
        taps = np.linalg.solve(C + 1e-5 * C[0, 0] * np.eye(len(C)), np.eye(len(C))[0])
        return taps / np.sqrt(taps @ C @ taps / past.shape[1])

    def residuals(self, predictor: np.ndarray) -> Samples:
        """What ``predictor`` leaves of the samples that have a past, in their order."""
        starts = self.segments[:, 0] + N_LAGS
        counts = np.maximum(self.segments[:, 1] - starts, 0)
        ends = np.cumsum(counts)

        def read(some: slice) -> Any:
            numbers = np.arange(some.start, some.stop)
            rows = numbers + (starts + counts - ends)[np.searchsorted(ends, numbers, "right")]
            Z = self.Z[int(rows[0]) - N_LAGS : int(rows[-1]) + 1]
            filtered = add_up(
                Z[N_LAGS - lag : len(Z) - lag] * float(tap) for lag, tap in enumerate(predictor)
            )
            return filtered[rows - rows[0]]

        if is_lazy(self.Z):
            return LazyRows((int(ends[-1]), self.Z.shape[1]), self.Z.dtype, read)
        return namespace(self.Z).concatenate(
            parallel_map(read, slices(ends[-1], 2**17 // self.Z.shape[1] + 1))
        )


def _times(matrix: np.ndarray, chunk: Any) -> Any:
    return chunk @ like(chunk, matrix)
