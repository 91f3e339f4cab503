"""The default solver's check of every pair of outputs: no ranks, no p-values, and few features."""

import numpy as np

from ._features import feature_products, gaussian_features, pair_norms

_CENTRES = np.linspace(-1.8, 1.8, 5, dtype=np.float32)


def screen_pairs(Y: np.ndarray) -> np.ndarray:
    """For standardized columns, an ``(n, n)`` statistic that is chi-square(25) for an independent pair.

    Each column's five features are whitened, so that every direction of dependence counts alike.
    """
    (N, n), k = Y.shape, len(_CENTRES)
    F = gaussian_features(np.ascontiguousarray(Y.T, np.float32), _CENTRES)
    F -= F.mean(axis=2, keepdims=True)
    C = feature_products(F, F) / N
    own = C[np.arange(n), :, np.arange(n)].astype(float)
    root = np.linalg.inv(np.linalg.cholesky(own + 1e-4 * np.eye(k))).astype(np.float32)
    for _ in range(2):
        C = (root @ C.reshape(n, k, n * k)).reshape(n * k, n * k).T
    return N * pair_norms(C.reshape(n, k, n, k))
