"""ICA with more sources than channels."""

from typing import Any

import numpy as np

from .._blocks import like, to_numpy
from .._core.checks import Names, require_choice, require_count
from .._core.linalg import unit_rows
from .._core.progress import Progress
from .._solvers.foobi import MAX_SOURCES, count_sources, eigenmatrices, foobi, most_sources, sparsest_sources
from .._solvers.mutual_information import minimize_mutual_information
from .._solvers.solution import Solution
from ..moments.cumulants import fourth_cumulant_matrix
from ..moments.whitening import Whitened, Whitening, whiten
from .mixing_first import MixingFirstSeparator

MAX_RANK = 40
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
        64. By default it is read from the largest drop among the eigenvalues of the fourth cumulants,
        which takes many samples: give it if you know it.
    recovery : {"pseudo-inverse", "sparse"}
        The best linear estimate, or the sources of least absolute sum. "sparse" is much better for sources
        that are mostly near zero, and worse for others. It may be changed after the fit.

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

    def __init__(self, n_components: int | None = None, *, recovery: str = "pseudo-inverse") -> None:
        self.n_components = n_components
        self.recovery = recovery

    def _whiten(self, X: np.ndarray, names: Names) -> Whitened:
        require_choice(self.recovery, "recovery", _RECOVERIES)
        n = None if self.n_components is None else require_count(self.n_components, "n_components")
        if n is not None and len(X) < X.shape[1]:
            return whiten(X, n, names)
        data = whiten(X, None, names)
        rank = data.shape[1]
        if n is not None and n <= rank:
            return data if n == rank else whiten(X, n, names)
        if rank > MAX_RANK:
            raise ValueError(f"X has rank {rank}, and the limit for more sources than that is {MAX_RANK}.")
        if n is not None and n > (most := min(most_sources(rank), MAX_SOURCES)):
            raise ValueError(
                f"X has {X.shape[1]} channels of rank {rank}, from which at most {most} sources can be "
                f"identified, not {n}."
            )
        return data

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        Z, n, rank = data.shuffled(), self.n_components, data.shape[1]
        if n != rank:
            values, matrices = eigenmatrices(fourth_cumulant_matrix(Z))
            if (n := n or count_sources(values, rank)) > rank:
                return Solution(np.linalg.pinv(foobi(values, matrices, n)))
        return Solution(unit_rows(minimize_mutual_information(Z, max_iter=2000, tol=1e-2).unmixing))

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
