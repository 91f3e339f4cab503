"""Shares and pieces of arrays in memory, on threads."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from .._core.threads import parallel_map

Total = TypeVar("Total")

_SHARE_VALUES = 90_000  # less work than this does not repay waking a thread
_SHARE_ROWS = 2_000  # or a share's own accumulators cost more than its rows
_MOST_SHARES = 32
_PIECE_VALUES = 2**16
_PIECE_ROWS = 512  # BLAS wants this many, however wide the data


def _cut(n_rows: int, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(n_rows * k // count for k in range(count + 1))]


def shares(n_rows: int, n_columns: int) -> list[slice]:
    """Equal runs of rows, a power of two in number so that they divide evenly among workers."""
    worthwhile = min(n_rows * n_columns // _SHARE_VALUES, n_rows // _SHARE_ROWS, _MOST_SHARES)
    return _cut(n_rows, 1 << max(worthwhile.bit_length() - 1, 0))


def pieces(array: np.ndarray) -> Iterator[slice]:
    """Runs of rows of ``array`` that fit the cache."""
    step = max(_PIECE_VALUES // array.shape[1], _PIECE_ROWS)
    return (slice(start, start + step) for start in range(0, len(array), step))


def add_up(terms: Iterable[Total]) -> Total:
    """The sum, in order, of arrays or of tuples of arrays. The first term is overwritten."""
    iterator = iter(terms)
    total: Any = next(iterator)
    for term in iterator:
        if isinstance(term, tuple):
            total = tuple(a + b for a, b in zip(total, term, strict=True))
        else:
            total += term
    return total


def map_shares(function: Callable[[slice], Total], shape: tuple[int, ...]) -> list[Total]:
    """``function(rows)`` for each share of an array of this shape, side by side."""
    return parallel_map(function, shares(*shape))


def sum_shares(function: Callable[..., Total], *arrays: np.ndarray) -> Total:
    """The sum of ``function(*shares)`` over corresponding shares of ``arrays``."""
    return add_up(map_shares(lambda rows: function(*(array[rows] for array in arrays)), arrays[0].shape))
