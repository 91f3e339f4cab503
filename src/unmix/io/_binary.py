"""Binary files, a chunk at a time.

They are read and never mapped: every page of a map that was touched counts as the process's memory.
"""

import math
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from .._backend import LazyRows
from ._recording import Unreadable, reading


def read_values(file: IO[bytes], offset: int, dtype: DTypeLike, *shape: int) -> np.ndarray:
    """The array of this shape that starts at byte ``offset``."""
    file.seek(offset)
    values = np.fromfile(file, dtype, math.prod(shape))
    if values.size < math.prod(shape):
        raise Unreadable("It has become shorter since it was opened.")
    return values.reshape(shape)


def stored_rows(
    path: Path, offset: int, dtype: np.dtype, shape: tuple[int, int], by_channel: bool
) -> LazyRows:
    """The matrix in a file, which holds it sample after sample or else ``by_channel``."""
    n_samples, n_channels = shape

    def read(rows: slice) -> np.ndarray:
        count = rows.stop - rows.start
        with reading(path), path.open("rb") as file:
            if not by_channel:
                start = offset + rows.start * n_channels * dtype.itemsize
                return read_values(file, start, dtype, count, n_channels)
            starts = (offset + (j * n_samples + rows.start) * dtype.itemsize for j in range(n_channels))
            return np.array([read_values(file, start, dtype, count) for start in starts]).T

    return LazyRows(shape, dtype, read)


def write_rows(file: IO[bytes], rows: slice, block: np.ndarray, n_samples: int, by_channel: bool) -> None:
    """Write these rows of a matrix that fills its file. They come in order."""
    if not by_channel:
        file.write(np.ascontiguousarray(block).data)
        return
    for j, channel in enumerate(block.T):
        file.seek((j * n_samples + rows.start) * block.itemsize)
        file.write(np.ascontiguousarray(channel).data)
