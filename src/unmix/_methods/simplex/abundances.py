"""Non-negative least squares for many pixels at once.

Block principal pivoting, from Kim and Park (2011), *Fast nonnegative matrix factorization: an
active-set-like method and comparisons*, SIAM J. Sci. Comput. 33.
"""

import numpy as np

from ..._backend import slices
from ..._utils.linalg import solve_each

_BLOCK_STEPS = 6  # then one variable changes at a time, which cannot cycle (Murty's rule)
_MOST_STEPS = 1000  # only rounding gets this far
_CHUNK_VALUES = 2**17


def _pivot(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The b >= 0 that minimises b G b / 2 - r b, for each column r of ``right``."""
    identity = np.eye(len(gram))[:, :, None]
    amounts = np.linalg.solve(gram, right)
    waiting = np.flatnonzero((amounts < 0).any(axis=0))
    free = amounts[:, waiting] > 0
    for step in range(_MOST_STEPS):
        if not waiting.size:
            break
        r = right[:, waiting]
        gram_of_free = np.where(free & free[:, None], gram[:, :, None], identity)
        amounts[:, waiting] = b = solve_each(gram_of_free, r * free)
        wrong = np.where(free, b < 0, gram @ b - r < -1e-12 * abs(r).max(axis=0))
        if step >= _BLOCK_STEPS:
            wrong &= wrong.cumsum(axis=0) == 1
        unsolved = wrong.any(axis=0)
        waiting, free = waiting[unsolved], (free ^ wrong)[:, unsolved]
    return amounts.clip(0)


def nonnegative_amounts(products: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The B >= 0 that minimises |X - B E|, given the ``products`` X E^T and the ``gram`` matrix E E^T."""
    size = np.sqrt(gram.diagonal())
    gram = gram / size / size[:, None] + 1e-13 * np.eye(len(gram))
    chunks = slices(len(products), max(_CHUNK_VALUES // gram.size, 256))
    amounts = np.empty(products.shape)
    for rows in chunks:
        amounts[rows] = _pivot(gram, (products[rows] / size).T.copy()).T / size
    return amounts
