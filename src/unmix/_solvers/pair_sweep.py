"""Jacobi sweeps: each pair of outputs in turn is rotated to the angle at which a contrast is lowest.

Outputs that are independent in pairs are the sources (Comon 1994), so a contrast of two columns
is enough for any number. It must ignore the order and signs of its columns: its period is 90 degrees.
"""

from collections.abc import Callable, Iterator

import numpy as np

from .._core.progress import Progress, silent
from .._core.threads import parallel_map
from .solution import Solution

Profile = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps two outputs ``(2, n_samples)`` and some angles to the contrast of ``rotation(angle) @ outputs``."""

_REACH = 0.03  # radians between the three points of a parabola: above a contrast's roughness
_MOST_PARABOLAS = 6
_THREADED_ROWS = 10_000


def rotation(angle: float) -> np.ndarray:
    """The matrix that turns a pair of axes by ``angle`` radians."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, sin], [-sin, cos]])


def by_angle(contrast: Callable[[np.ndarray], float]) -> Profile:
    """The profile of a plain function of an ``(n_samples, 2)`` array."""
    return lambda pair, angles: np.array([contrast((rotation(angle) @ pair).T) for angle in angles])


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


def _rounds(n: int) -> Iterator[list[tuple[int, int]]]:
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
    """
    W, n = np.array(W, float), len(W)
    Y = W.astype(Z.dtype) @ Z.T
    unsettled = np.ones((n, n), bool)  # pairs with an output that has moved since their last visit

    def turn(pair: tuple[int, int]) -> float:
        rows = slice(pair[0], pair[1] + 1, pair[1] - pair[0])
        angle = best_angle(profile, Y[rows], n_angles)
        Y[rows], W[rows] = rotation(angle).astype(Y.dtype) @ Y[rows], rotation(angle) @ W[rows]
        return abs(angle)

    largest = np.inf
    for n_iter in range(1, max_iter + 1):
        largest = 0.0
        for candidates in _rounds(n):
            pairs = [pair for pair in candidates if unsettled[pair]]
            turns = parallel_map(turn, pairs) if len(Z) >= _THREADED_ROWS else list(map(turn, pairs))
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
    return Solution(W, max_iter, largest, converged=False)
