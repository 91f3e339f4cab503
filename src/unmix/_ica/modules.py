"""The source model for tables such as gene expression, whose components are *modules*: a few rows each.

Such sources are not independent. A noisy row is noisy in all of them, and modules overlap. Mutual
information then falls most by narrowing the bulk of each output, which merges and splits modules, and few
rows for each weight leave it much room to do so. What defines a module is its tail. So here the outputs
are held uncorrelated, and the contrast is log cosh(y / 2), which is quadratic, and so blind, within the bulk.
benchmarks/maps.py shows what that is worth.
"""

from functools import partial

import numpy as np

from .._backend import subsample
from .._optimize import Solution
from .._utils.linalg import orthonormal_rows
from .._utils.progress import Progress
from .._utils.validation import row_mask, skewness_and_kurtosis
from .densities import OutputEntropy, shared_loudness
from .start import all_but_a_few, newton_update, steep_log_cosh, symmetric_fixed_points
from .time_structure import SHORT_SEGMENT, gaussian_outputs

FEWEST_MODULES = 16
MOST_VALUES = 2**26  # that are held in memory
ROWS_PER_WEIGHT = 10  # with more, learned densities do as well
# The tests of a table. In brackets: the least in three sets of gene expression, and what the test keeps out.
_UNEVEN_ROWS = 0.15  # the variance of log |z|^2 (0.47; many sources with moderate tails, under 0.1)
_SKEWED = 0.7  # the median size of the outputs' skewness (1; EEG, image patches and embeddings, under 0.5)
_BULK = 0.15  # their median absolute deviation (0.4; sparse sources without noise, under 0.1)
_SHARED_LOUDNESS = 0.05  # the mean correlation between their sizes (0.076; independent sources, under 0.02)
_FEWEST_TO_JUDGE = 6  # outputs
_PROBE_STEPS = 8
_MOMENTUM, _STEPS_WITH_MOMENTUM = 0.7, 80
_CHANGE = 0.1  # times the tolerance: 1 - cos of the last step, in all but a few outputs


class _Accelerated:
    """FastICA's update for the tails, taken ahead of the last step as in Nesterov's method.

    Among many modules the plain iteration creeps, and this takes a third of its steps.
    """

    def __init__(self, Z: np.ndarray) -> None:
        self.update = partial(newton_update, Z, partial(steep_log_cosh, alpha=0.5))
        self.previous, self.n_iter = np.empty(0), 0

    def __call__(self, W: np.ndarray) -> np.ndarray:
        ahead = W
        if 3 <= self.n_iter < _STEPS_WITH_MOMENTUM:  # the first steps are long; without it, the last settle
            ahead = (W + _MOMENTUM * (W - self.previous)).astype(np.float32)
            ahead = 1.5 * ahead - 0.5 * (ahead @ ahead.T) @ ahead  # Newton and Schulz: nearly orthonormal
        self.previous, self.n_iter = W, self.n_iter + 1
        moved = self.update(ahead)
        return moved * np.where(np.vecdot(moved, ahead) < 0, -1, 1)[:, None]


def look_like_modules(Y: np.ndarray) -> bool:
    """Whether the outputs have a noisy bulk and one long tail each, and grow loud together."""
    if Y.shape[1] < _FEWEST_TO_JUDGE or np.median(abs(skewness_and_kurtosis(Y)[0])) < _SKEWED:
        return False
    size = abs(Y - np.median(subsample(Y, 1000), axis=0))
    if np.median(subsample(size, 1000)) < _BULK:
        return False
    return shared_loudness(size) > _SHARED_LOUDNESS


def find_modules(
    Z: np.ndarray, start: np.ndarray, *, max_iter: int, tol: float, progress: Progress, probe: bool = True
) -> Solution | None:
    """The rotation of whitened float32 rows into modules. With ``probe``, None if they seem to hold none."""
    if probe and np.log(np.vecdot(Z, Z) + 1e-3).var() < _UNEVEN_ROWS:
        return None
    iterate = partial(symmetric_fixed_points, _Accelerated(Z), summary=all_but_a_few, progress=progress)
    first = iterate(orthonormal_rows(start), max_iter=min(_PROBE_STEPS, max_iter), tol=0)
    if probe and not look_like_modules(subsample(Z, 2**13) @ first.estimate.T.astype(np.float32)):
        return None
    rest = iterate(first.estimate, max_iter=max_iter - first.n_iter, tol=_CHANGE * tol)
    return Solution(rest.estimate, first.n_iter + rest.n_iter, rest.residual / _CHANGE, rest.status)


def identifiable_modules(Z: np.ndarray, W: np.ndarray) -> np.ndarray:
    """False for the outputs that could all be Gaussian."""
    mass = OutputEntropy(Z).move(W).densities.mass
    return ~row_mask(gaussian_outputs(mass, Z[:SHORT_SEGMENT] @ W.T.astype(np.float32)), len(W))
