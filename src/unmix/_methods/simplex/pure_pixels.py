"""Endmembers from the purest pixels of a scene.

Single pixels are noisy, and the most extreme are the noisiest. So every step takes several, as in Nadisic,
Gillis and Kervazo (2023), *Smoothed separable nonnegative matrix factorization*, Linear Algebra Appl. 676.
"""

import numpy as np

from ..._utils.linalg import unit_rows
from .subspace import stabilized

_PURE_SHARE = 0.004  # of the pixels, for each material
_SWEEPS = 4


def _fewest_pure(n_pixels: int) -> int:
    """The number of pixels that stand for a material."""
    return max(int(_PURE_SHARE * n_pixels), 1)


def _farthest(Z: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The rows that reach farthest along ``direction``."""
    count = _fewest_pure(len(Z))
    return np.argpartition(Z @ direction, -count)[-count:]


def _largest_simplex(Z: np.ndarray) -> np.ndarray:
    """Vertices by successive projections, each then moved away from the others as in N-FINDR."""
    rest, vertices = Z.copy(), np.empty((Z.shape[1], Z.shape[1]))
    for vertex in vertices:
        rows = _farthest(rest, rest[np.vecdot(rest, rest).argmax()])
        vertex[:] = np.median(Z[rows], axis=0)
        found = np.median(rest[rows], axis=0)
        rest -= np.outer(rest @ found, found) / max(found @ found, np.finfo(float).tiny)
    for k in list(range(len(vertices))) * _SWEEPS:
        vertices[k] = np.median(Z[_farthest(Z, np.linalg.pinv(vertices)[:, k])], axis=0)
    return vertices


def purest_pixels(Z: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """For each material, weights ``(n_materials, n_pixels)`` that average its purest pixels.

    ``Z`` holds the pixels in their subspace. Purity is a share, so that shading does not count, less its
    standard error, so that dark pixels do not win by luck. All within two errors of the best few are taken.
    """
    vertices, count = _largest_simplex(stabilized(Z)), _fewest_pure(len(Z))
    for _ in range(_SWEEPS):
        unmixing = np.linalg.pinv(unit_rows(vertices))
        amounts = Z @ unmixing
        total = np.maximum(amounts.clip(0).sum(axis=1), noise)
        error = np.outer(np.linalg.norm(unmixing, axis=0), noise / total)
        purity = amounts.T / total - error
        pure = purity >= np.partition(purity, -count, axis=1)[:, [-count]] - 2 * error
        weights = pure / pure.sum(axis=1, keepdims=True)
        vertices = weights @ Z
    return weights
