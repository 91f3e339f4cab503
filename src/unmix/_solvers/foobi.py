"""More sources than channels: their directions from fourth cumulants, and sparse estimates of their values.

De Lathauwer, Castaing and Cardoso (2007), *Fourth-order cumulant-based blind identification of
underdetermined mixtures*, IEEE Transactions on Signal Processing 55. For whitened samples with unit
patterns b, the cumulant matrices span the matrices b b^T, which are the only ones of rank one in that span.
"""

import numpy as np
import scipy.linalg
import scipy.optimize

from ..jointdiag._mixed import MatrixSet, solve_mixed
from .small_systems import solve_each

MAX_SOURCES = 64  # the test for rank one has n (n + 1) / 2 unknowns
_LEAST_POWER = 1e-3  # of the strongest source's
_REWEIGHTINGS = 30


def most_sources(m: int) -> int:
    """The largest n for m channels: n (n - 1) / 2 may not exceed m^2 (m^2 - 1) / 12."""
    return int((1 + np.sqrt(1 + 2 * m * m * (m * m - 1) / 3)) / 2 + 1e-9)


def eigenmatrices(Q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of a cumulant matrix by falling modulus, and its eigenvectors as symmetric matrices."""
    m = round(len(Q) ** 0.5)
    values, vectors = np.linalg.eigh(Q)
    order = np.argsort(-abs(values), kind="stable")[: m * (m + 1) // 2]
    return values[order], vectors.T[order].reshape(-1, m, m)


def count_sources(values: np.ndarray, m: int) -> int:
    """The n of at least m after which the eigenvalues drop furthest; m if they never fall to a third."""
    sizes = abs(values[m - 1 : min(most_sources(m), MAX_SOURCES) + 1]) + 1e-12
    drops = sizes[:-1] / sizes[1:]
    return m + int(drops.argmax()) if drops.max(initial=0) > 3 else m


def minor_products(H: np.ndarray) -> np.ndarray:
    """The Gram matrix of the 2 x 2 minors of sum_p v_p H_p, as a quadratic form in the v_p v_q with p <= q.

    The unknowns with p < q are scaled by sqrt(2). Traces stand in for the m^4 minors themselves.
    """
    n, (p, q) = len(H), np.triu_indices(len(H))
    inner = H.reshape(n, -1) @ H.reshape(n, -1).T
    products = H[:, None] @ H
    traces = (products.reshape(n * n, -1) @ products.reshape(n * n, -1).T).reshape(n, n, n, n)
    a, b, c, d = p[:, None], q[:, None], p, q
    gram = inner[a, c] * inner[b, d] + inner[a, d] * inner[b, c] - traces[a, c, d, b] - traces[a, d, c, b]
    scale = np.where(p == q, 1, np.sqrt(2))
    return gram * scale * scale[:, None]


def rank_one_directions(H: np.ndarray) -> np.ndarray:
    """The unit columns b whose b b^T span the same space as the matrices ``H``."""
    n, (p, q) = len(H), np.triu_indices(len(H))
    kernel = scipy.linalg.eigh(minor_products(H), subset_by_index=(0, n - 1))[1].T
    W = np.empty((n, n, n))
    W[:, p, q] = W[:, q, p] = kernel / np.where(p == q, 1, np.sqrt(2))
    V = np.linalg.pinv(solve_mixed(MatrixSet.prepared(W), max_iter=200, tol=1e-9).B)
    values, vectors = np.linalg.eigh(np.tensordot(V.T, H, 1))
    return vectors[np.arange(n), :, abs(values).argmax(axis=1)].T


def scaled_to_covariance(B: np.ndarray) -> np.ndarray:
    """The unit columns of ``B`` at the lengths that bring B B^T nearest the identity."""
    power = scipy.optimize.nnls((B[:, None] * B).reshape(-1, B.shape[1]), np.eye(len(B)).ravel())[0]
    return B * np.sqrt(np.maximum(power, _LEAST_POWER * power.max()))


def foobi(values: np.ndarray, matrices: np.ndarray, n: int) -> np.ndarray:
    """The mixing matrix of n sources of unit variance, from the ``eigenmatrices`` of whitened samples."""
    return scaled_to_covariance(rank_one_directions(np.sqrt(abs(values[:n, None, None])) * matrices[:n]))


def sparsest_sources(A: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """For each row z, the s of least sum |s| with A s = z, by reweighted least squares."""
    (m, n), z = A.shape, np.ascontiguousarray(Z.T)
    size = abs(z).max(axis=0) + np.finfo(float).tiny  # each sample is scaled by itself, so none sways another
    z, outer = z / size, (A[:, None] * A).reshape(m * m, n)
    S = np.linalg.pinv(A) @ z
    for _ in range(_REWEIGHTINGS):
        weight = abs(S) + 1e-6
        S = weight * (A.T @ solve_each((outer @ weight).reshape(m, m, -1), z))
    return (S * size).T
