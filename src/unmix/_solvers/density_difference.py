"""Separation by the least density difference between every two outputs."""

from typing import Any

import numpy as np

from .._core.checks import require_choice, require_positive
from .._core.progress import Progress, silent
from ..density.gaussian import overlap
from ..independence._exact import require_affordable
from ..independence._measures import ESTIMATORS, squared_norm
from ..independence._setting import ORDERS, RULES, Setting, derivatives
from .fixed_point import rough_fastica
from .pair_histogram import count_nodes, turned_histograms
from .pair_sweep import Profile, by_angle, sweep_pairs
from .solution import Solution

_SCAN_ROWS = 4000
_VALUES_PER_PAIR = 20  # of the contrast, in a whole search
_NODES_PER_WIDTH = 2
_MOST_NODES = 1000


def binned_profile(measure: str, width: float) -> Profile:
    """The measure of a turned pair on one fixed grid: cruder than the general lattice, and far faster."""
    step = width / _NODES_PER_WIDTH
    n_nodes = count_nodes(step)
    if n_nodes > _MOST_NODES:
        raise ValueError(
            f"A bandwidth of {width:g} is too narrow to bin. Widen it, or use estimator='exact'."
        )
    nodes = step * np.arange(n_nodes)
    narrowed = np.sqrt(width**2 - step**2 / 6)  # binning smooths too
    overlaps = (overlap(nodes, nodes, narrowed, order) for order in range(3))
    K = [np.where(abs(matrix) > 1e-9, matrix, 0).astype(np.float32) for matrix in overlaps]

    def profile(pair: np.ndarray, angles: np.ndarray) -> np.ndarray:
        D = turned_histograms(pair, angles, step, np.float32)
        ones = np.ones(n_nodes, np.float32)
        D -= (D @ ones)[:, :, None] * (ones @ D)[:, None]
        smoothed = sum(K[first] @ D @ K[second] for first, second in derivatives(measure, 2))
        return np.vecdot(D, smoothed).sum(axis=1, dtype=float)

    return profile


def _width(Y: np.ndarray, measure: str, bandwidth: str | float) -> float:
    """One width for every pair and angle, or their contrasts could not be compared."""
    if not isinstance(bandwidth, str):
        return require_positive(bandwidth, "bandwidth")
    rule = RULES[require_choice(bandwidth, "bandwidth", RULES)]
    return float(
        np.median([rule(Y[:, k : k + 2].astype(float), ORDERS[measure]) for k in range(0, Y.shape[1] - 1, 2)])
    )


def minimize_density_difference(
    Z: np.ndarray,
    measure: str,
    estimator: str,
    bandwidth: str | float,
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
    **options: Any,
) -> Solution:
    """Rotate whitened, shuffled ``Z``: scan all angles on its first rows, then refine on every row."""
    require_choice(measure, "measure", ORDERS)
    require_choice(estimator, "estimator", ESTIMATORS)
    W = np.eye(Z.shape[1])
    if len(W) == 1:
        return Solution(W, n_iter=1)
    if estimator == "exact":
        require_affordable(_VALUES_PER_PAIR * (len(Z) * len(W)) ** 2, "Use estimator='auto'.")

    def sweep(rows: np.ndarray, W: np.ndarray, **stop: Any) -> Solution:
        width = _width(rows @ W.T.astype(rows.dtype), measure, bandwidth)
        if estimator in ("auto", "binned"):
            profile = binned_profile(measure, width)
        else:
            profile = by_angle(
                lambda Y: squared_norm(Setting(Y, np.full(2, width), measure), estimator, **options)
            )
        return sweep_pairs(rows, profile, W, progress=progress, **stop)

    head = Z[:_SCAN_ROWS]
    if len(W) > 2:  # among many sources, mixtures are too nearly normal for any pair to show a direction
        W = rough_fastica(Z, tol=1e-3, summary=np.mean)
    if len(head) == len(Z):
        return sweep(Z, W, max_iter=max_iter, tol=tol)
    W = sweep(head, W, max_iter=min(max_iter, 10), tol=np.pi / 24).unmixing
    return sweep(Z, W, n_angles=1, max_iter=max_iter, tol=tol)
