"""The escape from the spurious minima that multimodal sources give to mutual information.

Every pair of outputs is screened for dependence. A dependent pair gets the Givens rotation of least entropy.
"""

from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from .._backend import Samples, first_rows, like, namespace, sum_chunks, to_numpy
from .._density import grid
from .._utils.linalg import feature_products, pair_norms
from .._utils.threads import parallel_map

_CENTRES = np.linspace(-1.8, 1.8, 5, dtype=np.float32)


def _feature_sums(Y: Any) -> tuple[Any, Any]:
    xp = namespace(Y)
    F = like(Y, Y.T, np.float32)[:, None] - like(Y, _CENTRES[:, None], np.float32)
    xp.exp(xp.negative(xp.square(F, out=F), out=F), out=F)
    return F.sum(2), feature_products(F, F)


def screen_pairs(Y: Samples) -> np.ndarray:
    """For standardized columns, an ``(n, n)`` statistic that is chi-square(25) for an independent pair.

    Each column's five features are whitened, so that every direction of dependence counts alike.
    """
    (N, n), k = Y.shape, len(_CENTRES)
    sums, C = sum_chunks(_feature_sums, Y)
    C -= np.multiply.outer(sums / N, sums)
    own = C[np.arange(n), :, np.arange(n)].astype(float) / N
    root = np.linalg.inv(np.linalg.cholesky(own + 1e-4 * np.eye(k))).astype(np.float32)
    for _ in range(2):
        C = (root @ C.reshape(n, k, n * k)).reshape(n * k, n * k).T
    return pair_norms(C.reshape(n, k, n, k)) / N


_ROWS = 6000
_CLEARLY_DEPENDENT = 55  # a chi-square(25) passes this once in 2,000 times
_UNMOVED = 0.12  # no output has taken up this much of another
_N_ANGLES = 12
_ANGLES = np.arange(2 * _N_ANGLES) * np.pi / (2 * _N_ANGLES)
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)


@lru_cache(maxsize=8)
def _smoother(n_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrix from a histogram to a kernel estimate at every fourth node, and their log widths."""
    nodes, widths = grid.NODES[2::4], 4 * grid.NODE_WIDTHS[2::4]
    bandwidth = np.maximum(0.9 * n_samples**-0.2, 2 * grid.NODE_WIDTHS)[:, None]
    weights = np.exp(-0.5 * np.minimum(((grid.NODES[:, None] - nodes) / bandwidth) ** 2, 100)) * widths
    return (weights / weights.sum(axis=1, keepdims=True) / n_samples).astype(np.float32), np.log(widths)


def _entropy_by_angle(pair: np.ndarray) -> np.ndarray:
    """The summed kernel entropy of two uncorrelated columns, rotated by each angle below 90 degrees."""
    smoother, log_widths = _smoother(len(pair))
    mass = grid.histograms(pair @ _DIRECTIONS).astype(np.float32) @ smoother
    return np.vecdot(mass, log_widths - np.log(mass)).reshape(2, _N_ANGLES).sum(axis=0)


def _best_rotation(pair: np.ndarray, correlation: float) -> np.ndarray | None:
    """The 2 x 2 matrix that takes two rows of outputs to their lowest entropy, if that lies far off."""
    decorrelate = np.array([[1, 0], [-correlation, 1] / np.sqrt(max(1 - correlation**2, 1e-12))])
    best = _entropy_by_angle(pair.T @ decorrelate.T.astype(np.float32)).argmin()
    return _DIRECTIONS[:, [best, best + _N_ANGLES]].T @ decorrelate if 1 < best < _N_ANGLES - 1 else None


def _dependent_pairs(Y: Any) -> list[list[int]]:
    """Clearly dependent pairs of the rows of ``Y``: the most dependent first, and no row twice."""
    statistic = np.triu(screen_pairs(Y.T), 1)
    suspects = np.argwhere(statistic > _CLEARLY_DEPENDENT)
    pairs, seen = [], set[int]()
    for pair in suspects[np.argsort(-statistic[*suspects.T], kind="stable")].tolist():
        if seen.isdisjoint(pair):
            pairs.append(pair)
            seen.update(pair)
    return pairs


class SpuriousMinimumEscape:
    """Checks pairs on a subsample of whitened samples, and remembers where it last found all in order."""

    def __init__(self, Z: Samples) -> None:
        self.rows = first_rows(Z, _ROWS)
        self.checked: np.ndarray | None = None

    def rotate(self, W: np.ndarray) -> np.ndarray | None:
        """``W`` with each dependent pair rotated to its best angle; None if all are there already."""
        n = len(W)
        if (
            self.checked is not None
            and abs(np.linalg.solve(self.checked.T, W.T) - np.eye(n)).max() < _UNMOVED
        ):
            return None
        self.checked, Y = W, like(self.rows, W) @ self.rows.T
        pairs = _dependent_pairs(Y) if n > 3 else list(map(list, combinations(range(n), 2)))
        if not pairs:
            return None
        rotations = parallel_map(
            lambda pair: _best_rotation(to_numpy(Y[pair]), W[pair[0]] @ W[pair[1]]), pairs
        )
        rotated, untouched = W.copy(), set(range(n))
        for pair, rotation in zip(pairs, rotations, strict=True):
            if rotation is not None and untouched.issuperset(pair):
                rotated[pair] = rotation @ W[pair]
                untouched.difference_update(pair)
        return rotated if len(untouched) < n else None
