"""Jacobi sweeps: each pair of outputs gets the Givens rotation at which a contrast is lowest.

Outputs that are independent in pairs are the sources (Comon 1994), so a contrast of two columns
is enough for any number. It must ignore the order and signs of its columns: its period is 90 degrees.
"""

from collections.abc import Callable

import numpy as np

from .._backend import slices
from .._ica.escape import screen_pairs
from .._ica.start import rough_fastica
from .._optimize import Solution, Status
from .._utils.progress import Progress, silent
from .._utils.threads import parallel_map
from .._utils.wording import argument

Profile = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps pairs of outputs ``(n_pairs, 2, n_samples)`` and angles ``(n_pairs, n_angles)`` to their contrasts."""

N_ANGLES = 12
MAX_COMPONENTS = 256

_SPACING = 0.05  # radians between the three points of a parabola: above a contrast's roughness
_MOST_PARABOLAS = 6
_USUAL_SWEEPS = 6  # most searches end by then, and are spared the sum over all pairs
_BATCH_ROWS = 2**16
_MOST_IN_A_BATCH = 8
_START_ROWS = 2**17
_SCAN_ROWS = 4000
_MOST_SCANS = 10
_SUSPECT = 40  # a chi-square(25) passes this 3% of the time


def rotation(angles: np.ndarray | float) -> np.ndarray:
    """The matrices that rotate a pair of axes by these ``angles``, in radians."""
    rows = np.exp(1j * np.asarray(angles))[..., None] * np.array([1, 1j])  # (cos, sin) and (-sin, cos)
    return rows.view(float).reshape(*rows.shape, 2)


def by_angle(contrast: Callable[[np.ndarray], float]) -> Profile:
    """The profile of a plain function of an ``(n_samples, 2)`` array."""
    return lambda pairs, angles: np.array(
        [
            [contrast((R @ pair).T) for R in rotations]
            for pair, rotations in zip(pairs, rotation(angles), strict=True)
        ]
    )


def _vertex(below: float, here: float, above: float) -> float:
    """The lowest point, from -2 to 2, of the parabola through three values at -1, 0 and 1."""
    slope, curvature = (above - below) / 2, above + below - 2 * here
    return -slope / curvature if abs(slope) < 2 * curvature else -2 * np.sign(slope)


def best_angles(profile: Profile, pairs: np.ndarray, n_angles: int) -> np.ndarray:
    """For each pair, the minimum next to the best of ``n_angles`` even angles; with one, that next to 0."""
    angles, moving = np.zeros(len(pairs)), np.arange(len(pairs))
    if n_angles > 1:
        even = (np.arange(n_angles) - n_angles // 2) * np.pi / (2 * n_angles)
        angles = even[profile(pairs, angles[:, None] + even).argmin(axis=1)]
    for _ in range(_MOST_PARABOLAS):
        values = profile(pairs, angles[moving, None] + (-_SPACING, 0, _SPACING))
        moves = np.array([_vertex(*three) for three in values.tolist()])
        angles[moving] += moves * _SPACING
        if not (far := abs(moves) >= 1).any():
            break
        pairs, moving = pairs[far], moving[far]
    return angles


def sweep_pairs(
    Z: np.ndarray,
    profile: Profile,
    W: np.ndarray,
    *,
    n_angles: int = N_ANGLES,
    among: Callable[[np.ndarray], np.ndarray] | None = None,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """Rotate pairs of rows of the orthogonal ``W`` until a sweep rotates none by ``tol`` radians.

    ``Z`` is whitened, ``(n_samples, n)``. Sweeps scan ``n_angles`` angles for as long as some pair
    moves far, and then look only nearby. ``n_angles=1`` looks only nearby from the start. ``among``
    maps the outputs to an ``(n, n)`` mask of the pairs that a sweep is to visit.

    Pairs that cannot all be independent would undo each other's rotations for ever. So the search has also
    converged when a sweep no longer lowers the sum of the contrast over all pairs.
    """
    W, n = np.array(W, float), len(W)
    Y, every_pair = W.astype(Z.dtype) @ Z.T, np.argwhere(np.tri(n, k=-1).T)
    rounds = every_pair.sum(axis=1) % n  # the pairs of a round share no output
    unsettled = np.ones((n, n), bool)  # pairs with an output that has moved since their last visit

    def rotate(pairs: np.ndarray) -> np.ndarray:
        outputs = Y[pairs]
        angles = best_angles(profile, outputs, n_angles)
        R = rotation(angles)
        Y[pairs], W[pairs] = R.astype(Y.dtype) @ outputs, R @ W[pairs]
        return abs(angles)

    def each(function: Callable[[np.ndarray], np.ndarray], pairs: np.ndarray) -> np.ndarray:
        size = min(_BATCH_ROWS // len(Z) + 1, _MOST_IN_A_BATCH)
        if len(pairs) <= size:
            return function(pairs)
        return np.concatenate(parallel_map(function, [pairs[batch] for batch in slices(len(pairs), size)]))

    largest, lowest, best = np.inf, np.inf, W
    for n_iter in range(1, max_iter + 1):
        largest = 0.0
        wanted = np.ones(len(rounds), bool) if among is None else among(Y.T)[*every_pair.T]
        for number in sorted(set(rounds[wanted].tolist())):
            pairs = every_pair[wanted & (rounds == number)]
            if len(pairs := pairs[unsettled[*pairs.T]]):
                rotations = each(rotate, pairs)
                unsettled[*pairs.T] = False
                moved = pairs[rotations >= tol].ravel()
                unsettled[moved] = unsettled[:, moved] = True
                largest = max(largest, float(rotations.max()))
        progress(f"largest rotation {largest:.1e}")
        if largest < tol:
            return Solution(W, n_iter, largest)
        if largest < np.pi / (2 * n_angles):
            n_angles = 1
        if n_iter >= _USUAL_SWEEPS:
            total = each(lambda pairs: profile(Y[pairs], np.zeros((len(pairs), 1))), every_pair).sum()
            if total >= lowest:
                return Solution(best, n_iter, largest)
            lowest, best = total, W.copy()
    return Solution(W, max_iter, largest, Status.OUT_OF_STEPS)


def minimize_dependence(
    Z: np.ndarray,
    profile_for: Callable[[np.ndarray, np.ndarray], Profile],
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """Rotate whitened, shuffled ``Z`` to where a measure of dependence is lowest for every pair.

    The pairs that are dependent are first scanned over all angles, on a subsample of ``Z``. Then all pairs
    go to the nearest minimum, on every row. ``profile_for(rows, W)`` gives the measure for either stage.
    """
    n, first = Z.shape[1], Z[:_SCAN_ROWS]
    if n > MAX_COMPONENTS:
        raise ValueError(
            f"This method visits every pair, and takes at most {MAX_COMPONENTS} components; the data has "
            f"{n:,}. Set {argument('n_components')}, or use ICA."
        )
    if n == 1:
        return Solution(np.eye(1), n_iter=1)
    # Among many sources, mixtures are too nearly normal for any pair to show a direction.
    W = rough_fastica(Z[:_START_ROWS], tol=1e-3, summary=np.mean) if n > 2 else np.eye(n)
    profile = profile_for(first, W)
    W = sweep_pairs(
        first,
        profile,
        W,
        among=(lambda Y: screen_pairs(Y) > _SUSPECT) if n > 3 else None,
        max_iter=min(max_iter, _MOST_SCANS) if n > 2 else 1,
        tol=np.pi / (2 * N_ANGLES),
        progress=progress,
    ).estimate
    profile = profile if len(first) == len(Z) else profile_for(Z, W)
    return sweep_pairs(Z, profile, W, n_angles=1, max_iter=max_iter, tol=tol, progress=progress)
