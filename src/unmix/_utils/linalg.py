"""Small dense linear algebra, real or complex.

Functions that end in ``_each`` take many tiny matrices along the *last* axis, so that each NumPy call works
on all. LAPACK would be called once per matrix, which at these sizes costs ten times more.
"""

from types import ModuleType

import numpy as np


def adjoint(matrices: np.ndarray) -> np.ndarray:
    """The conjugate transpose of a matrix, or of each in a stack."""
    return matrices.conj().swapaxes(-1, -2)


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """The Hermitian inverse square root of a positive definite matrix.

    Eigenvalues lost to rounding are lifted, so the result is always finite.
    """
    values, vectors = np.linalg.eigh(matrix)
    floor = max(values[-1] * np.finfo(float).eps, np.finfo(float).tiny)
    return (vectors / np.sqrt(np.maximum(values, floor))) @ adjoint(vectors)


def orthonormal_rows(matrix: np.ndarray, xp: ModuleType = np) -> np.ndarray:
    """The nearest matrix with orthonormal rows: the unitary polar factor. ``xp`` is its array library."""
    values, vectors = xp.linalg.eigh(matrix @ adjoint(matrix))
    if values[0] > 1e-9 * values[-1]:  # the usual case, at a third of the cost of an SVD
        return (vectors / xp.sqrt(values)) @ adjoint(vectors) @ matrix
    left, _, right = xp.linalg.svd(matrix, full_matrices=False)
    return left @ right


def unit_rows(matrix: np.ndarray) -> np.ndarray:
    """The matrix with each row scaled to length one."""
    return matrix / np.sqrt(np.vecdot(matrix, matrix).real)[:, None]


def leading_phase(columns: np.ndarray) -> np.ndarray:
    """Per column, the sign (or phase) of its first entry that reaches 73% of the largest.

    The largest entry itself is no guide: in a pattern such as (1, -1) rounding would choose it.
    """
    size = abs(columns)
    leading = columns[(size >= 0.73 * size.max(axis=0)).argmax(axis=0), np.arange(columns.shape[1])]
    return np.where(leading == 0, 1, np.sign(leading))


def feature_products(F: np.ndarray, G: np.ndarray) -> np.ndarray:
    """For features ``(n, k, n_samples)``, the sums over samples of all their products, ``(n, k, n, k)``."""
    N = F.shape[2]
    return (F.reshape(-1, N) @ G.reshape(-1, N).T).reshape(*F.shape[:2], *G.shape[:2])


def pair_norms(products: np.ndarray) -> np.ndarray:
    """The squared norm of each pair's block of ``products``, ``(n, n)``."""
    return np.square(products).sum(axis=1).sum(axis=2)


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
