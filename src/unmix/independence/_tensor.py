"""Sums of outer products, and maps along each axis of the result."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod

import numpy as np

from .._backend import slices

_BLOCK_VALUES = 2**17


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """Slices of rows so short that ``width`` values for each row fit the cache."""
    return slices(n_rows, max(_BLOCK_VALUES // width, 8))


def outer(vectors: Sequence[np.ndarray]) -> np.ndarray:
    """The tensor whose entry (a, b, ...) is ``vectors[0][a] * vectors[1][b] * ...``."""
    return reduce(np.multiply.outer, vectors)


def _all_products(factors: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    ones = np.ones((1, n_rows))
    return reduce(lambda left, right: (left[:, None] * right).reshape(-1, n_rows), factors or [ones])


def outer_sum(factors: Callable[[slice], Sequence[np.ndarray]], n_samples: int) -> np.ndarray:
    """The sum over samples of the outer product of their vectors, one for each axis.

    ``factors(rows)`` gives, per axis, the vectors of those samples as ``(length, n_rows)``. Each half
    of the axes is multiplied out, and a matrix product joins the halves.
    """
    shape = [len(factor) for factor in factors(slice(1))]
    half = len(shape) // 2
    total = np.zeros((prod(shape[:half]), prod(shape[half:])))
    for rows in row_blocks(n_samples, sum(total.shape)):
        block = factors(rows)
        left, right = (_all_products(part, block[0].shape[1]) for part in (block[:half], block[half:]))
        total += left @ right.T
    return total.reshape(shape)


def contract_samples(tensor: np.ndarray, factors: Sequence[np.ndarray]) -> np.ndarray:
    """Per sample, the last axes of ``tensor`` summed against its vectors, each ``(length, n_samples)``."""
    partial = tensor @ factors[-1]
    for factor in reversed(factors[:-1]):
        partial = np.einsum("...as,as->...s", partial, factor)
    return partial


def along_axes(matrices: Sequence[np.ndarray], tensor: np.ndarray) -> np.ndarray:
    """``tensor`` with ``matrices[k]`` applied along axis k: their Kronecker product, never formed."""
    for matrix in matrices:
        tensor = (tensor.reshape(len(tensor), -1).T @ matrix.T).reshape(*tensor.shape[1:], len(matrix))
    return tensor
