"""ICA with more sources than channels."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._blocks import like, to_numpy
from .._core.checks import Names, require_choice, require_count
from .._core.linalg import unit_rows
from .._core.progress import Progress
from .._core.solution import Solution
from .._solvers.noisy.foobi import (
    MAX_SOURCES,
    count_eigenvalues,
    eigenmatrices,
    foobi,
    most_sources,
    sparsest_sources,
)
from ..moments.cumulants import fourth_cumulant_matrix
from ..moments.whitening import Whitened, Whitening, whiten
from .bases.mixing_first import MixingFirstSeparator
from .ica import ICA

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
    recovery : {"pseudo-inverse", "sparse"}
        The best linear estimate, or the sources of least absolute sum. "sparse" is much better for sources
        that are mostly near zero, and worse for others. It may be changed after the fit.
    max_iter : int
    tol : float
        As for ``ICA``. With more sources than the rank, the joint diagonalization ends at a millionth of it.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    mixing_ : ndarray of shape (n_channels, n_components_)
        For sources of unit variance. Their estimates have less.
    components_ : ndarray of shape (n_components_, n_channels)
        The pseudo-inverse of ``mixing_``.
    mean_ : ndarray of shape (n_channels,)
    n_components_, n_iter_ : int
    converged_ : bool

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
        recovery: str = "pseudo-inverse",
        max_iter: int = 2000,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.recovery = recovery
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _plain(self) -> ICA:
        return ICA(self.n_components, max_iter=self.max_iter, tol=self.tol)

    def _whiten(self, X: np.ndarray, names: Names) -> Whitened:
        require_choice(self.recovery, "recovery", _RECOVERIES)
        if self.n_components is None or len(X) < X.shape[1]:
            return self._plain()._whiten(X, names)
        n, data = require_count(self.n_components, "n_components"), whiten(X, None, names)
        if n <= (rank := data.shape[1]):
            return self._plain()._whiten(X, names)
        if rank > MAX_RANK:
            raise ValueError(
                f"X has rank {rank}, and more sources than the rank are sought only up to rank {MAX_RANK}. "
                f"Ask for at most {rank} components."
            )
        if n > (most := min(most_sources(rank), MAX_SOURCES)):
            raise ValueError(
                f"X has {X.shape[1]} channels of rank {rank}, from which at most {most} sources can be "
                f"identified, not {n}."
            )
        return data

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        n, rank = self.n_components, data.shape[1]
        if n != rank and rank <= MAX_RANK:
            pieces = np.array_split(data.shuffled(), 1 if n else min(_PARTS, data.shape[0]))
            parts = np.array([fourth_cumulant_matrix(piece) for piece in pieces])
            values, matrices = eigenmatrices(parts.mean(axis=0))
            if (n := n or count_eigenvalues(values, matrices, parts)) > rank:
                return foobi(
                    values[:n], matrices[:n], max_iter=self.max_iter, tol=1e-6 * self.tol, progress=progress
                )
        solution = self._plain()._solve(data, progress)
        return replace(solution, unmixing=unit_rows(solution.unmixing))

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
