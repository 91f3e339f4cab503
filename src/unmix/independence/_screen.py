"""A quick density-difference statistic for every pair of columns at once."""

import numpy as np

_CENTRES = np.linspace(-1.8, 1.8, 5, dtype=np.float32)


def screen_pairs(Y: np.ndarray) -> np.ndarray:
    """For standardized columns, an ``(n, n)`` statistic that is chi-square(25) for an independent pair.

    Each column becomes five Gaussian features. The covariance between two columns' features is their
    density difference, smoothed and read on a 5 x 5 grid, and one matrix product gives all of them.
    """
    (N, n), k = Y.shape, len(_CENTRES)
    F = np.ascontiguousarray(Y.T, np.float32)[:, None] - _CENTRES[:, None]
    F = np.exp(np.negative(np.square(F, out=F), out=F), out=F).reshape(n * k, N)
    F -= F.mean(axis=1, keepdims=True)
    C = F @ F.T / N
    own = C.reshape(n, k, n, k)[np.arange(n), :, np.arange(n)].astype(float)
    root = np.linalg.inv(np.linalg.cholesky(own + 1e-4 * np.eye(k))).astype(np.float32)
    for _ in range(2):
        C = (root @ C.reshape(n, k, n * k)).reshape(n * k, n * k).T
    return N * np.square(C).reshape(n, k, n * k).sum(axis=1).reshape(n, n, k).sum(axis=2)
