"""Where the default solver starts: fixed points of two simple contrasts."""

from functools import partial

import numpy as np

from .._blocks import pieces, sum_shares
from .._core.linalg import inverse_root, unit_rows
from .fixed_point import Nonlinearity, cube, log_cosh, newton_update, symmetric_fixed_points

_FAR_TAILED = 20  # kurtosis


def _fixed_points(Z: np.ndarray, nonlinearity: Nonlinearity, **stop) -> np.ndarray:
    """Fixed points from the identity. A subsample is not quite white, so it is whitened once more."""
    white = inverse_root((Z.T @ Z).astype(float) / len(Z))
    update = partial(newton_update, Z @ white.astype(np.float32), nonlinearity)
    return symmetric_fixed_points(update, np.eye(len(white)), **stop).unmixing @ white


def first_guess(Z: np.ndarray) -> np.ndarray:
    """Roughly converged FastICA."""
    return unit_rows(_fixed_points(Z, log_cosh, max_iter=300, tol=1e-3, summary=np.mean))


def sort_out_far_tails(Z: np.ndarray, W: np.ndarray, far: np.ndarray) -> np.ndarray:
    W = W.copy()
    W[far] = _fixed_points(Z @ W[far].T.astype(np.float32), cube, max_iter=30, tol=1e-4) @ W[far]
    return unit_rows(W)
