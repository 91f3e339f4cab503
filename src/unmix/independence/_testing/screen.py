"""The default solver's check of every pair of outputs: no ranks, no p-values, and few features."""

from typing import Any

import numpy as np

from ..._blocks import Samples, like, sum_shares
from .features import feature_products, gaussian_features, pair_norms

_CENTRES = np.linspace(-1.8, 1.8, 5, dtype=np.float32)


def _feature_sums(Y: Any) -> tuple[Any, Any]:
    F = gaussian_features(like(Y, Y.T, np.float32), like(Y, _CENTRES, np.float32))
    return F.sum(2), feature_products(F, F)


def screen_pairs(Y: Samples) -> np.ndarray:
    """For standardized columns, an ``(n, n)`` statistic that is chi-square(25) for an independent pair.

    Each column's five features are whitened, so that every direction of dependence counts alike.
    """
    (N, n), k = Y.shape, len(_CENTRES)
    sums, C = sum_shares(_feature_sums, Y)
    C -= np.multiply.outer(sums / N, sums)
    own = C[np.arange(n), :, np.arange(n)].astype(float) / N
    root = np.linalg.inv(np.linalg.cholesky(own + 1e-4 * np.eye(k))).astype(np.float32)
    for _ in range(2):
        C = (root @ C.reshape(n, k, n * k)).reshape(n * k, n * k).T
    return pair_norms(C.reshape(n, k, n, k)) / N
