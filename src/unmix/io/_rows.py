"""Samples that are read, or computed, only as they are asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.progress import Progress, silent

STREAMED_VALUES = 2**25
"""A .npy or sound file with more values than this stays on disk."""

_BLOCK_VALUES = 2**21
_N_SEGMENTS = 8


@dataclass(frozen=True)
class Rows:
    """An ``(n_samples, n_channels)`` array of which ``rows[start:stop]`` is ``fetch(start, stop)``."""

    shape: tuple[int, int]
    dtype: np.dtype
    fetch: Callable[[int, int], np.ndarray]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, step = rows.indices(len(self))
        return self.fetch(start, max(start, stop))[::step]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


Samples = np.ndarray | Rows


def on_disk(samples: Samples) -> bool:
    return isinstance(samples, Rows | np.memmap)


def select_columns(samples: Samples, columns: np.ndarray) -> Samples:
    """Some columns of ``samples``. What was on disk stays there."""
    if np.array_equal(columns, np.arange(samples.shape[1])):
        return samples
    if on_disk(samples):
        return Rows((len(samples), len(columns)), samples.dtype, lambda a, b: samples[a:b][:, columns])
    return np.asarray(samples)[:, columns]


def blocks(samples: Samples, progress: Progress = silent) -> Iterator[tuple[slice, np.ndarray]]:
    """All of ``samples`` in order, a few megabytes at a time."""
    step = max(1, _BLOCK_VALUES // samples.shape[1])
    for start in range(0, len(samples), step):
        rows = slice(start, min(start + step, len(samples)))
        yield rows, samples[rows]
        progress(f"{rows.stop / len(samples):.0%}")


def spread_segments(samples: Samples, n_rows: int) -> np.ndarray:
    """At most ``n_rows`` of ``samples``: all of them, or a few stretches spread from start to end."""
    if len(samples) <= n_rows:
        return np.asarray(samples)
    length = n_rows // _N_SEGMENTS
    starts = np.linspace(0, len(samples) - length, _N_SEGMENTS).astype(int)
    return np.concatenate([samples[start : start + length] for start in starts])
