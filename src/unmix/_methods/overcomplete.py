"""More sources than channels: their directions from fourth cumulants, and sparse estimates of their values.

De Lathauwer, Castaing and Cardoso (2007), *Fourth-order cumulant-based blind identification of
underdetermined mixtures*, IEEE Transactions on Signal Processing 55. For whitened samples with unit
patterns b, the cumulant matrices span the matrices b b^T, which are the only ones of rank one in that span.
"""

from bisect import bisect_left
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg
import scipy.optimize

from .._backend import like, to_numpy
from .._base import MixingFirstSeparator
from .._diagonalizers.matrices import MatrixSet
from .._diagonalizers.mixed import solve_mixed
from .._ica.estimator import ICA, Separated
from .._moments.cumulants import fourth_cumulant_matrix
from .._optimize import Solution
from .._utils.linalg import solve_each, unit_rows
from .._utils.progress import Progress, silent
from .._utils.validation import Names, require_choice, require_count
from ..preprocessing import Whitened, Whitening, whiten

MAX_SOURCES = 64  # the test for rank one has n (n + 1) / 2 unknowns
_LEAST_POWER = 1e-3  # of the strongest source's
_REWEIGHTINGS = 30
_CLEAR_DROP = 3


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
) -> Solution:
    """The pseudo-inverse of the mixing matrix of as many sources as there are ``eigenmatrices``."""
    H = np.sqrt(abs(values[:, None, None])) * matrices
    search = solve_mixed(MatrixSet.of(_rank_one_conditions(H)), max_iter=max_iter, tol=tol, progress=progress)
    sizes, vectors = np.linalg.eigh(np.tensordot(np.linalg.pinv(search.estimate).T, H, 1))
    mixing = scaled_to_covariance(vectors[np.arange(len(H)), :, abs(sizes).argmax(axis=1)].T)
    return Solution(np.linalg.pinv(mixing), search.n_iter, search.residual, search.status)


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


MAX_RANK = 40
_PARTS = 8  # of the samples, whose differences show the sampling error
_RECOVERIES = ("pseudo-inverse", "sparse")


class OvercompleteICA(MixingFirstSeparator):
    """ICA for more sources than channels, by the FOOBI algorithm.

    The mixing matrix is identified if every source has an excess kurtosis other than zero. The sources are
    not: many values of them give the same sample, and ``recovery`` says which to return. With no more
    sources than the rank of X, the result is that of ``ICA``.

    Parameters
    ----------
    n_components : int, optional
        The number of sources. It may reach 4, 6, 10 and 15 for 3, 4, 5 and 6 channels, and never more than
        64. By default it is the number of the fourth cumulants' eigenvalues that stand above their sampling
        error, which takes many samples and a rank of at most 40: give it if you know it.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    recovery : {"pseudo-inverse", "sparse"}
        The best linear estimate, or the sources of least absolute sum. "sparse" is much better for sources
        that are mostly near zero, and worse for others. It may be changed after the fit.
    max_iter : int
    tol : float
        As for ``ICA``. With more sources than the rank, the joint diagonalization ends at a millionth of it.
    verbose : bool

    Attributes
    ----------
    mixing_ : ndarray of shape (n_channels, n_components_)
        For sources of unit variance. Their estimates have less.
    components_ : ndarray of shape (n_components_, n_channels)
        The pseudo-inverse of ``mixing_``.
    mean_ : ndarray of shape (n_channels,)
    n_components_ : int

    References
    ----------
    De Lathauwer, Castaing and Cardoso (2007), *Fourth-order cumulant-based blind identification of
    underdetermined mixtures*, IEEE Transactions on Signal Processing 55.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> S = rng.normal(size=(20_000, 6)) * (rng.random((20_000, 6)) < 0.2)
    >>> X = S @ rng.normal(size=(6, 4))
    >>> OvercompleteICA(6, recovery="sparse").fit_transform(X).shape
    (20000, 6)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        recovery: str = "pseudo-inverse",
        max_iter: int = 2000,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.recovery = recovery
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _plain(self) -> ICA:
        return ICA(self.n_components, outliers=self.outliers, max_iter=self.max_iter, tol=self.tol)

    def _whiten(self, X: np.ndarray, names: Names) -> Whitened:
        require_choice(self.recovery, "recovery", _RECOVERIES)
        if self.n_components is None or len(X) < X.shape[1]:
            return self._plain()._whiten(X, names)
        n, data = (
            require_count(self.n_components, "n_components"),
            whiten(X, outliers=self.outliers, names=names),
        )
        if n <= (rank := data.shape[1]):
            return self._plain()._whiten(X, names)
        if rank > MAX_RANK:
            raise ValueError(
                f"The data has rank {rank}, and more sources than the rank are sought only up to rank "
                f"{MAX_RANK}. "
                f"Ask for at most {rank} components."
            )
        if n > (most := min(most_sources(rank), MAX_SOURCES)):
            raise ValueError(
                f"The data has {X.shape[1]} channels of rank {rank}, "
                f"from which at most {most} sources can be "
                f"identified, not {n}."
            )
        return data

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        n, rank = self.n_components, data.shape[1]
        if n != rank and rank <= MAX_RANK:
            chunks = np.array_split(data.shuffled(), 1 if n else min(_PARTS, data.shape[0]))
            parts = np.array([fourth_cumulant_matrix(chunk) for chunk in chunks])
            values, matrices = eigenmatrices(parts.mean(axis=0))
            if (n := n or count_eigenvalues(values, matrices, parts)) > rank:
                return foobi(
                    values[:n], matrices[:n], max_iter=self.max_iter, tol=1e-6 * self.tol, progress=progress
                )
        solution = self._plain()._solve(data, progress)
        return replace(solution, estimate=unit_rows(solution.estimate))

    def _describe(self, data: Whitened, solution: Solution, order: np.ndarray) -> None:
        if isinstance(solution, Separated):
            self.identifiable_ = solution.identifiable[order]

    def _adopt_estimate(
        self, A: np.ndarray, whitening: Whitening, order: np.ndarray, sign: np.ndarray
    ) -> None:
        self.components_ = np.linalg.pinv(A) @ whitening.matrix
        self.whitening_ = whitening.matrix

    def _sources(self, centred: Any, chosen: slice | np.ndarray = slice(None)) -> Any:
        if require_choice(self.recovery, "recovery", _RECOVERIES) == "pseudo-inverse":
            return super()._sources(centred, chosen)
        sources = sparsest_sources(self.whitening_ @ self.mixing_, to_numpy(centred) @ self.whitening_.T)
        return like(centred, sources[:, chosen], sources.dtype)
