"""ICA for more sources than channels."""

from typing import Any

import numpy as np

from ..._backend import RowMap, like, to_numpy, transform_rows
from ..._base import MixingFirstSeparator
from ..._ica.estimator import ICA
from ..._utils.linalg import unit_rows
from ..._utils.progress import Progress
from ..._utils.validation import Names, require_choice, require_count, require_finite
from ...preprocessing import Whitened, Whitening, whiten
from .foobi import MAX_SOURCES, Patterns
from .recovery import sources_in_time_and_frequency, sparsest_sources
from .routes import Search, are_independent

MAX_RANK = 40
_ROWS_TO_COUNT = 100  # for each channel
_RECOVERIES = ("auto", "pseudo-inverse", "sparse")


class OvercompleteICA(MixingFirstSeparator):
    """ICA for more sources than channels.

    Sparse sources, in time or in time and frequency, show as directions in which the samples crowd, and may
    be many. Others are found from fourth cumulants or, if their tails are heavy, from their likelihood. Many
    values of the sources give the same sample, and ``recovery`` says which to return. With no more sources
    than the rank of X, the result is that of ``ICA``.

    Parameters
    ----------
    n_components : int, optional
        The number of sources, at most 64. Unless they are sparse, it may reach 4, 6, 10 and 15 for 3, 4, 5
        and 6 channels, or 9 if their tails are heavy. By default they are counted, which for sources that are
        not sparse takes many samples: give the number if you know it.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    recovery : {"auto", "pseudo-inverse", "sparse"}
        The best linear estimate, or the sparsest sources, which is much better for sources that are mostly
        near zero and worse for others. "auto" follows ``sparse_``. It may be changed after the fit.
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
        The mean or, for sparse sources that rest elsewhere, the sample at which all are zero.
    route_ : {"peaks", "cumulants", "likelihood", "square"}
    sparse_ : bool
        Whether the sources were found to be sparse.
    frame_length_ : int or None
        If they are sparse in time and frequency, the frame length of the STFT. Their sparse estimates then
        depend on the neighbouring rows.
    identifiable_ : ndarray of bool, shape (n_components_,)
        Whether the data determines each column of ``mixing_``.
    n_components_ : int

    References
    ----------
    De Lathauwer, Castaing and Cardoso (2007), *Fourth-order cumulant-based blind identification of
    underdetermined mixtures*, IEEE Transactions on Signal Processing 55.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> S = rng.normal(size=(20_000, 3)) * (rng.random((20_000, 3)) < 0.2)
    >>> OvercompleteICA().fit_transform(S @ [[1, 0], [1, 1], [-1, 2]]).shape
    (20000, 3)
    """

    # What holds for a model of the first release, which has neither.
    sparse_ = False
    frame_length_: int | None = None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        recovery: str = "auto",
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
        n = require_count(self.n_components, "n_components")
        data = whiten(X, outliers=self.outliers, names=names)
        if n <= (rank := data.shape[1]):
            return self._plain()._whiten(X, names)
        if rank > MAX_RANK:
            raise ValueError(
                f"The data has rank {rank}, and more sources than the rank are sought only up to rank "
                f"{MAX_RANK}. Ask for at most {rank} components."
            )
        if rank == 1 or n > MAX_SOURCES:
            raise ValueError(
                f"The data has {X.shape[1]} channel(s) of rank {rank}, from which at most "
                f"{1 if rank == 1 else MAX_SOURCES} source(s) can be identified, not {n}."
            )
        return data

    def _solve(self, data: Whitened, progress: Progress) -> Patterns:
        (N, rank), n = data.shape, self.n_components
        search = Search(data, self.max_iter, self.tol, progress)
        if n is not None and n > rank:
            return search.given(n)
        plain: Any = self._plain()._solve(data, progress)
        W = unit_rows(plain.estimate)
        square = Patterns(
            W, plain.n_iter, plain.residual, plain.status, route="square", identifiable=plain.identifiable
        )
        countable = n is None and 1 < rank <= min(MAX_RANK, N // _ROWS_TO_COUNT)
        return search.counted(square) if countable and not are_independent(data, W) else square

    def _describe(self, data: Whitened, solution: Patterns, order: np.ndarray) -> None:  # type: ignore[override]
        self.route_, self.identifiable_ = solution.route, solution.identifiable[order]
        self.sparse_, self.frame_length_ = solution.sparse, solution.frame_length
        if solution.rest is not None:
            self.mean_ = self.mean_ + data.whitening.basis @ solution.rest

    def _adopt_estimate(
        self, A: np.ndarray, whitening: Whitening, order: np.ndarray, sign: np.ndarray
    ) -> None:
        self.components_ = np.linalg.pinv(A) @ whitening.matrix
        self.whitening_ = whitening.matrix

    def _is_sparse(self) -> bool:
        recovery = require_choice(self.recovery, "recovery", _RECOVERIES)
        return self.sparse_ if recovery == "auto" else recovery == "sparse"

    def _sources(self, centred: Any, chosen: slice | np.ndarray = slice(None)) -> Any:
        if not self._is_sparse():
            return super()._sources(centred, chosen)
        A, Z = self.whitening_ @ self.mixing_, to_numpy(centred) @ self.whitening_.T
        sources = (
            sources_in_time_and_frequency(A, Z, self.frame_length_)
            if self.frame_length_
            else sparsest_sources(A, Z)
        )
        return like(centred, sources[:, chosen], sources.dtype)

    def _map_rows(self, samples: Any, function: RowMap, names: Names, out: Any) -> Any:
        """An STFT needs each row's neighbours, so it takes the recording whole."""
        if not (self.frame_length_ and self._is_sparse()):
            return super()._map_rows(samples, function, names, out)
        X = self._samples(samples, load=True)
        require_finite(X, names)
        result = function(X).astype(np.float32 if X.dtype == np.float32 else float, copy=False)
        return result if out is None else transform_rows(result, np.copy, out=out)
