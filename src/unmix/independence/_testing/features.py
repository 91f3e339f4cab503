"""The feature map and the product behind every statistic for all pairs at once.

A column becomes a few Gaussian bumps of its values. The covariance between two columns' bumps is
their density difference, smoothed and read on a grid, so one matrix product gives it for every pair.
"""

import numpy as np

from ..._blocks import namespace


def gaussian_features(values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """exp(-(value - centre)^2), of shape ``(..., n_centres, n_values)``."""
    F, xp = values[..., None, :] - centres[:, None], namespace(values)
    return xp.exp(xp.negative(xp.square(F, out=F), out=F), out=F)


def feature_products(F: np.ndarray, G: np.ndarray) -> np.ndarray:
    """For features ``(n, k, n_samples)``, the sums over samples of all their products, ``(n, k, n, k)``."""
    n, k, N = F.shape
    return (F.reshape(n * k, N) @ G.reshape(n * k, N).T).reshape(n, k, n, k)


def pair_norms(products: np.ndarray) -> np.ndarray:
    """The squared norm of each pair's block of ``products``, ``(n, n)``."""
    return np.square(products).sum(axis=1).sum(axis=2)
