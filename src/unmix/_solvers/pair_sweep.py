"""Jacobi sweeps: each pair of outputs in turn is rotated to the angle at which a contrast is lowest.

Outputs that are independent in pairs are the sources (Comon 1994), so a contrast of two columns
is enough for any number. It must ignore the order and signs of its columns: its period is 90 degrees.
"""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from .._core.progress import Progress, silent
from .._core.threads import parallel_map
from ..independence._rotation import Profile, by_angle, rotation
from .solution import Solution

__all__ = ["Profile", "best_angle", "by_angle", "rotation", "sweep_pairs"]

Pair = tuple[int, int]

_REACH = 0.05  # radians between the three points of a parabola: above a contrast's roughness
_MOST_PARABOLAS = 6
_USUAL_SWEEPS = 3  # most searches end by then, and are spared the sum over all pairs
_THREADED_ROWS = 10_000


def best_angle(profile: Profile, pair: np.ndarray, n_angles: int) -> float:
    """The minimum next to the best of ``n_angles`` evenly spaced angles; with one, the minimum next to 0."""
    angle = 0.0
    if n_angles > 1:
        angles = (np.arange(n_angles) - n_angles // 2) * np.pi / (2 * n_angles)
        angle = angles[profile(pair, angles).argmin()]
    for _ in range(_MOST_PARABOLAS):
        below, here, above = profile(pair, angle + _REACH * np.array([-1, 0, 1]))
        slope, curvature = (above - below) / 2, above + below - 2 * here
        move = -slope / curvature if abs(slope) < 2 * curvature else -2 * np.sign(slope)
        angle += move * _REACH
        if abs(move) < 1:
            break
    return float(angle)


def _rounds(n: int) -> Iterator[list[Pair]]:
    """Every pair once, in rounds whose pairs share no output."""
    for total in range(n):
        yield [(i, j) for i in range(n) if i < (j := (total - i) % n)]


def sweep_pairs(
    Z: np.ndarray,
    profile: Profile,
    W: np.ndarray,
    *,
    n_angles: int = 12,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """Turn pairs of rows of the orthogonal ``W`` until a sweep turns none by ``tol`` radians.

    ``Z`` is whitened, ``(n_samples, n)``. Sweeps scan ``n_angles`` angles for as long as some pair
    moves far, and then look only nearby. ``n_angles=1`` looks only nearby from the start.

    Pairs that cannot all be independent would undo each other's turns for ever. So the search has also
    converged when a sweep no longer lowers the sum of the contrast over all pairs.
    """
    W, n = np.array(W, float), len(W)
    Y = W.astype(Z.dtype) @ Z.T
    unsettled = np.ones((n, n), bool)  # pairs with an output that has moved since their last visit

    def turn(pair: Pair) -> float:
        rows = slice(pair[0], pair[1] + 1, pair[1] - pair[0])
        angle = best_angle(profile, Y[rows], n_angles)
        Y[rows], W[rows] = rotation(angle).astype(Y.dtype) @ Y[rows], rotation(angle) @ W[rows]
        return abs(angle)

    def each(function: Callable[[Pair], float], pairs: list[Pair]) -> list[float]:
        return parallel_map(function, pairs) if len(Z) >= _THREADED_ROWS else list(map(function, pairs))

    largest, lowest, best = np.inf, np.inf, W
    for n_iter in range(1, max_iter + 1):
        largest = 0.0
        for candidates in _rounds(n):
            pairs = [pair for pair in candidates if unsettled[pair]]
            turns = each(turn, pairs)
            for pair, angle in zip(pairs, turns, strict=True):
                if angle >= tol:
                    unsettled[list(pair)] = unsettled[:, list(pair)] = True
                else:
                    unsettled[pair] = False
            largest = max([largest, *turns])
        progress(f"largest turn {largest:.1e}")
        if largest < tol:
            return Solution(W, n_iter, largest)
        if largest < np.pi / (2 * n_angles):
            n_angles = 1
        if n_iter >= _USUAL_SWEEPS:
            total = sum(
                each(lambda pair: profile(Y[list(pair)], np.zeros(1))[0], list(combinations(range(n), 2)))
            )
            if total >= lowest:
                return Solution(best, n_iter, largest)
            lowest, best = total, W.copy()
    return Solution(W, max_iter, largest, converged=False)
