"""Separation by the least density difference between every two outputs."""

import numpy as np

from ..._core.checks import require_choice, require_positive
from ..._core.progress import Progress, silent
from ..._core.solution import Solution
from ...independence._measuring.exact import require_affordable
from ...independence._measuring.least_squares import FitOptions
from ...independence._measuring.measures import ESTIMATORS, squared_norm
from ...independence._measuring.setting import ORDERS, RULES, Setting, derivatives
from .pair_histogram import even_nodes, turned_histograms
from .pair_sweep import Profile, by_angle, minimize_dependence

_VALUES_PER_PAIR = 20  # of the contrast, in a whole search
_NODES_PER_WIDTH = 2
_MOST_NODES = 750
_REACH = 4.5  # deviations; beyond, the squared density counts for nothing


def binned_profile(measure: str, width: float) -> Profile:
    """The measure of turned pairs on one fixed grid: cruder than the general lattice, and far faster.

    It is the power of the density difference, weighted by frequency. The kernel leaves fewer frequencies
    than there are nodes.
    """
    step = width / _NODES_PER_WIDTH
    if 2 * _REACH / step > _MOST_NODES:
        raise ValueError(
            f"A bandwidth of {width:g} is too narrow to bin. Widen it, or use estimator='exact'."
        )
    nodes = even_nodes(step, _REACH)
    spacing = 2 * np.pi / (2 * nodes[-1] + 5 * width)  # the margin keeps the two ends from meeting
    count = int((2.4 + ORDERS[measure] / 2) / (width * spacing))
    omega = spacing * np.arange(-count, count + 1)
    waves = np.cos(np.outer(nodes, omega) - np.pi / 4).astype(np.float32) * 2**0.5
    damping = (
        np.exp(-((width * omega) ** 2)) / np.sinc(omega * step / (2 * np.pi)) ** 4
    )  # binning smooths too
    along = [damping * omega ** (2 * order) * spacing / (2 * np.pi) for order in range(ORDERS[measure] + 1)]
    weights = sum(np.outer(along[first], along[second]) for first, second in derivatives(measure, 2))

    def profile(pairs: np.ndarray, angles: np.ndarray) -> np.ndarray:
        joint = waves.T @ turned_histograms(pairs, angles, nodes) @ waves
        joint /= pairs.shape[2]
        joint -= joint[..., count, None] * joint[..., count, None, :]  # frequency 0 gives the marginals
        return np.square(joint).reshape(*angles.shape, -1) @ np.ravel(weights)

    return profile


def _width(Z: np.ndarray, W: np.ndarray, measure: str, bandwidth: str | float) -> float:
    """One width for every pair and angle, or their contrasts could not be compared."""
    if not isinstance(bandwidth, str):
        return require_positive(bandwidth, "bandwidth")
    rule = RULES[require_choice(bandwidth, "bandwidth", RULES)]
    if bandwidth == "rot":  # it looks at the shape alone
        return rule(Z[:, :2], ORDERS[measure])
    return float(np.median([rule(Z @ W[k : k + 2].T, ORDERS[measure]) for k in range(0, len(W) - 1, 2)]))


def minimize_density_difference(
    Z: np.ndarray,
    measure: str,
    estimator: str,
    bandwidth: str | float,
    options: FitOptions,
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """Rotate whitened, shuffled ``Z`` to the least density difference of every pair."""
    require_choice(measure, "measure", ORDERS)
    require_choice(estimator, "estimator", ESTIMATORS)
    if estimator == "exact":
        require_affordable(_VALUES_PER_PAIR * Z.size**2, "Use estimator='auto'.")

    def profile_for(rows: np.ndarray, W: np.ndarray) -> Profile:
        width = _width(rows, W, measure, bandwidth)
        if estimator in ("auto", "binned"):
            return binned_profile(measure, width)
        return by_angle(lambda Y: squared_norm(Setting(Y, np.full(2, width), measure), estimator, options))

    return minimize_dependence(Z, profile_for, max_iter=max_iter, tol=tol, progress=progress)
