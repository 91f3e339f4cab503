"""The directions of more sources than channels, from fourth cumulants.

De Lathauwer, Castaing and Cardoso (2007), *Fourth-order cumulant-based blind identification of
underdetermined mixtures*, IEEE Transactions on Signal Processing 55. For whitened samples with unit
patterns b, the cumulant matrices span the matrices b b^T, which are the only ones of rank one in that span.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.optimize

from ..._diagonalizers.matrices import MatrixSet
from ..._diagonalizers.mixed import solve_mixed
from ..._optimize import Solution
from ..._utils.progress import Progress, silent

MAX_SOURCES = 64  # the test for rank one has n (n + 1) / 2 unknowns
_LEAST_POWER = 1e-3  # of the strongest source's
_CLEAR_DROP = 3
_RANK_ONE = 0.25  # a second eigenvalue over the first; the pattern is then off by some ten degrees


@dataclass(frozen=True, kw_only=True)
class Patterns(Solution):
    """The pseudo-inverse of a mixing matrix of whitened samples, and what is known of each source."""

    route: str
    identifiable: np.ndarray
    sparse: bool = False  # whether the sources of least absolute sum beat the linear estimate
    sub_gaussian: bool = False  # whether one is, so that no model of heavy tails can do better
    frame_length: int | None = None  # of the STFT in which they are sparse
    rest: np.ndarray | None = None  # the whitened sample at which they are all zero, if not the mean


def most_sources(m: int) -> int:
    """The largest n for m channels: n (n - 1) / 2 may not exceed m^2 (m^2 - 1) / 12."""
    return int((1 + np.sqrt(1 + 2 * m * m * (m * m - 1) / 3)) / 2 + 1e-9)


def eigenmatrices(Q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of a cumulant matrix by falling modulus, and its eigenvectors as symmetric matrices."""
    m = round(len(Q) ** 0.5)
    values, vectors = np.linalg.eigh(Q)
    order = np.argsort(-abs(values), kind="stable")[: m * (m + 1) // 2]
    return values[order], vectors.T[order].reshape(-1, m, m)


def count_eigenvalues(values: np.ndarray, matrices: np.ndarray, parts: np.ndarray) -> int:
    """How many eigenvalues stand above the sampling error that the cumulant matrices of ``parts`` show.

    If all do, the sources are not quite independent, and only a clear drop tells their number. The count
    is never below that of the channels.
    """
    m, axes = matrices.shape[1], matrices.reshape(len(matrices), -1)
    errors = axes @ (parts - parts.mean(axis=0)) @ axes.T / np.sqrt(len(parts) - 1)

    def within_error(n: int) -> bool:
        """Whether the eigenvalues after the n-th could all be zero. Few of them scatter more widely."""
        largest = abs(np.linalg.eigvalsh(errors[:, n:, n:])).max(axis=1)
        return bool(abs(values[n]) <= (1.3 + 4.5 / (len(axes) - n)) * np.sqrt(np.mean(largest**2)))

    counts = range(m, min(most_sources(m), MAX_SOURCES) + 1)
    if not counts or within_error(m):
        return m
    if (place := bisect_left(counts, True, key=within_error)) < len(counts):
        return counts[place]
    sizes = abs(values[m - 1 : counts.stop]) + 1e-12
    drops = sizes[:-1] / sizes[1:]
    return counts[drops.argmax()] if drops.max() > _CLEAR_DROP else m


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


def _rank_one_conditions(H: np.ndarray) -> np.ndarray:
    """n matrices V D V^T, where the columns of V are the combinations of ``H`` that have rank one."""
    n, (p, q) = len(H), np.triu_indices(len(H))
    kernel = scipy.linalg.eigh(minor_products(H), subset_by_index=(0, n - 1))[1].T
    W = np.empty((n, n, n))
    W[:, p, q] = W[:, q, p] = kernel / np.where(p == q, 1, np.sqrt(2))
    return W


def scaled_to_covariance(B: np.ndarray) -> np.ndarray:
    """The unit columns of ``B`` at the lengths that bring B B^T nearest the identity."""
    power = scipy.optimize.nnls((B[:, None] * B).reshape(-1, B.shape[1]), np.eye(len(B)).ravel())[0]
    return B * np.sqrt(np.maximum(power, _LEAST_POWER * power.max()))


def foobi(
    values: np.ndarray, matrices: np.ndarray, *, max_iter: int, tol: float, progress: Progress = silent
) -> Patterns:
    """The patterns of as many sources as there are ``eigenmatrices``."""
    H = np.sqrt(abs(values[:, None, None])) * matrices
    search = solve_mixed(MatrixSet.of(_rank_one_conditions(H)), max_iter=max_iter, tol=tol, progress=progress)
    sizes, vectors = np.linalg.eigh(np.tensordot(np.linalg.pinv(search.estimate).T, H, 1))
    mixing = scaled_to_covariance(vectors[np.arange(len(H)), :, abs(sizes).argmax(axis=1)].T)
    second, first = np.sort(abs(sizes), axis=1)[:, -2:].T
    return Patterns(
        np.linalg.pinv(mixing),
        search.n_iter,
        search.residual,
        search.status,
        route="cumulants",
        identifiable=second < _RANK_ONE * first,
    )


def angular_errors(A: np.ndarray, kurtosis: np.ndarray, n_samples: int) -> np.ndarray:
    """In radians, what the sampling error of fourth cumulants does to each column of a whitened mixing.

    Three patterns near one plane get huge errors, although matrices of rank one are found for them. Each
    coordinate of the cumulants has the variance 24 / N in normal samples. The factor for other tails is from
    simulations with kurtoses from -1.2 to 12.
    """
    (m, n), lengths = A.shape, np.linalg.norm(A, axis=0)
    B, weights = (A / lengths).T, kurtosis * lengths**4
    cosines = (B @ B.T)[:, None, :, None]
    gram = 4 * cosines**2 * (cosines * np.eye(m)[:, None] + 3 * B.T[:, :, None] * B[:, None, None])
    inverse = np.linalg.inv(gram.reshape(n * m, n * m) + 1e-9 * np.eye(n * m))
    own = np.einsum("kikj->kij", inverse.reshape(n, m, n, m))
    across = own.trace(axis1=1, axis2=2) - np.einsum("ki,kij,kj->k", B, own, B)
    variance = 24 * max(1 + 0.6 * np.median(kurtosis), 0.3) / n_samples
    return np.sqrt(variance * abs(across)) / abs(weights)
