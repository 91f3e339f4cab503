"""Many tiny positive definite systems at once.

The systems lie along the *last* axis, so each NumPy call works on all of them. LAPACK would be called once
per system, which at these sizes costs ten times more.
"""

import numpy as np


def solve_each(matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve ``matrices[:, :, i] @ x[:, i] = right[:, i]`` for each i, by elimination without pivoting."""
    U, x = matrices.copy(), right.copy()
    for k in range(len(x)):
        inverse = 1 / U[k, k].real
        x[k] *= inverse
        if k + 1 < len(x):
            U[k, k + 1 :] *= inverse
            U[k + 1 :, k + 1 :] -= U[k + 1 :, k, None] * U[k, k + 1 :]
            x[k + 1 :] -= U[k + 1 :, k] * x[k]
    for k in range(len(x) - 1, 0, -1):
        x[:k] -= U[:k, k] * x[k]
    return x


def multiply_each(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The products ``left[:, :, i] @ right[:, :, i]``."""
    product = left[:, 0, None] * right[0]
    for k in range(1, len(right)):
        product += left[:, k, None] * right[k]
    return product


def cholesky_each(matrices: np.ndarray) -> np.ndarray:
    """The lower triangular L with ``L[:, :, i] @ L[:, :, i].conj().T = matrices[:, :, i]``."""
    rest, L = matrices.copy(), np.zeros_like(matrices)
    for k in range(len(L)):
        L[k:, k] = rest[k:, k] * rest[k, k].real ** -0.5
        rest[k + 1 :, k + 1 :] -= L[k + 1 :, k, None] * L[k + 1 :, k].conj()
    return L


def identity_each(size: int) -> np.ndarray:
    """The identity matrix, shaped to broadcast against a stack of any precision."""
    return np.eye(size, dtype=np.float32)[:, :, None]
