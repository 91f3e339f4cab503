"""Turning pairs of outputs out of the spurious minima that multimodal sources give mutual information."""

from functools import lru_cache

import numpy as np

from ..density import grid
from ..independence._screen import screen_pairs

_ROWS = 6000
_CLEARLY_DEPENDENT = 55  # a chi-square(25) passes this once in 2,000 times
_N_ANGLES = 12
_ANGLES = np.arange(2 * _N_ANGLES) * np.pi / (2 * _N_ANGLES)
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)


@lru_cache(maxsize=8)
def _smoother(n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrix from a histogram to a kernel estimate of the mass at every fourth node, and their log widths."""
    nodes, widths = grid.NODES[2::4], 4 * grid.NODE_WIDTHS[2::4]
    bandwidth = np.maximum(0.9 * n_samples**-0.2, 2 * grid.NODE_WIDTHS)[:, None]
    weights = np.exp(-0.5 * np.minimum(((grid.NODES[:, None] - nodes) / bandwidth) ** 2, 100)) * widths
    return weights / weights.sum(axis=1, keepdims=True) / n_samples, np.log(widths)


def _entropy_by_angle(pair: np.ndarray) -> np.ndarray:
    """The summed kernel entropy of two uncorrelated columns, turned by each angle below 90 degrees."""
    smoother, log_widths = _smoother(len(pair))
    mass = grid.histograms(pair @ _DIRECTIONS) @ smoother
    return np.vecdot(mass, log_widths - np.log(mass)).reshape(2, _N_ANGLES).sum(axis=0)


def untangle(Z: np.ndarray, W: np.ndarray) -> np.ndarray | None:
    """``W`` with each dependent pair turned to its best angle; None if all are there already."""
    Z, n = Z[:_ROWS], len(W)
    Y = W.astype(np.float32) @ Z.T
    statistic = np.triu(screen_pairs(Y.T) if n > 3 else np.full((n, n), np.inf), 1)
    suspects = np.argwhere(statistic > _CLEARLY_DEPENDENT)
    turned, seen = W.copy(), set[int]()
    for i, j in suspects[np.argsort(-statistic[*suspects.T], kind="stable")].tolist():
        if i in seen or j in seen:
            continue
        seen |= {i, j}
        r = W[i] @ W[j]
        decorrelate = np.array([[1, 0], [-r, 1] / np.sqrt(max(1 - r * r, 1e-12))])
        best = _entropy_by_angle((decorrelate.astype(np.float32) @ Y[[i, j]]).T).argmin()
        if 1 < best < _N_ANGLES - 1:
            turned[[i, j]] = _DIRECTIONS[:, [best, best + _N_ANGLES]].T @ decorrelate @ W[[i, j]]
    return None if np.array_equal(turned, W) else turned
