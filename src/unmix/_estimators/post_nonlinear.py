"""ICA through a monotone distortion on each channel."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._blocks import excerpt, fair_places, mapped
from .._core.checks import channel_names
from .._core.progress import Progress, progress_bar
from .._core.threads import own_threads
from .._solvers.bounded_search import Search
from .._solvers.default.mutual_information import minimize_mutual_information
from .._solvers.nonlinear.monotone import backward, forward, normal_score_table, straight_table
from .._solvers.nonlinear.post_nonlinear import ramps, undo_distortions, without_padding
from ..metrics import mutual_information_reduction
from ..moments.whitening import whiten
from .bases.all_channels import whiten_all
from .bases.linear import conventional_order
from .bases.row_maps import map_rows
from .bases.separator import Separator
from .ica import ICA

MAX_CHANNELS = 128
_MOST_ROWS, _PROBE_ROWS = 100_000, 10_000


def _each_channel(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], tables: list[np.ndarray], block: np.ndarray
) -> np.ndarray:
    columns = np.ascontiguousarray(block.T, float)
    return np.array([function(table, x) for table, x in zip(tables, columns, strict=True)]).T


class _Model(NamedTuple):
    tables: list[np.ndarray]
    unmixing: np.ndarray
    mixing: np.ndarray

    def explained(self, X: np.ndarray) -> float:
        """The mutual information that a square model removes. The tables alone would remove none."""
        live = self.unmixing.any(axis=0)
        try:
            return mutual_information_reduction(
                self.unmixing[:, live], _each_channel(forward, self.tables, X)[:, live]
            )
        except ValueError:  # too few distinct values to tell
            return np.nan


def _fit_straight(X: np.ndarray) -> _Model:
    with warnings.catch_warnings(action="ignore"):  # a poor fit merely loses the comparison
        ica = ICA(max_iter=200).fit(X)
    deviation = np.hypot.reduce(abs(ica.mixing_), axis=1)
    size = np.where(deviation > 0, deviation, 1)
    tables = [straight_table(*pair) for pair in zip(ica.mean_, size, strict=True)]
    return _Model(tables, ica.components_ * size, ica.mixing_ / size[:, None])


class PostNonlinearICA(Separator):
    """ICA for sensors that distort: channel i records f_i((A s)_i), with f_i monotone and unknown.

    The sources are identified if at most one is Gaussian, every channel mixes at least two of them, and
    noise after the distortion is small. A channel that sees a single source gives it only up to a monotone
    map. Where plain ICA explains the data better, the distortions are taken to be straight. At most
    100,000 evenly spread samples are used for the fit.

    Parameters
    ----------
    n_components : int, optional
        The number of sources; by default the rank of X. Distortion hides a lack of rank, so give it
        when there are more channels than sources.
    max_iter : int
    tol : float
        The fit ends when a step adds less than this, per channel, to the log likelihood of the whole sample.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    distortions_ : list of ndarray of shape (2, n_knots)
        Per channel, a table of the increasing map that undoes f_i: recorded values, then linearized ones.
    inner_components_ : ndarray of shape (n_components_, n_channels)
        The unmixing matrix of the linearized channels. The sources have unit variance.
    inner_mixing_ : ndarray of shape (n_channels, n_components_)
        A, with rows scaled so that the linearized channels have unit variance.
    n_components_, rank_, n_iter_ : int
    converged_ : bool

    References
    ----------
    Taleb and Jutten (1999), *Source separation in post-nonlinear mixtures*, IEEE Transactions on Signal
    Processing 47.

    Examples
    --------
    >>> from unmix.metrics import match_sources
    >>> S = np.random.default_rng(0).uniform(-1, 1, (3000, 2))
    >>> X = np.exp(3 * S @ [[1, 0.6], [-0.7, 1]])
    >>> match_sources(PostNonlinearICA().fit_transform(X), S).correlation.round(2)
    array([1., 1.])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        max_iter: int = 500,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the distortions and unmixing of ``X``, ``(n_samples, n_channels)``. ``y`` is ignored."""
        samples = self._samples_to_fit(X)
        with own_threads(), progress_bar(type(self).__name__, self.verbose) as progress:
            data, n = whiten_all(samples, self.n_components, channel_names(X), MAX_CHANNELS)
            samples = excerpt(samples, _MOST_ROWS)
            model, search = self._fit_distorted(moving := without_padding(samples), n, progress)
            if len(model.unmixing) == data.shape[1] == np.count_nonzero(data.whitening.deviation):
                # Learned maps blur a faint or rare source, so they have to explain more than straight ones.
                probe = excerpt(moving, _PROBE_ROWS)
                model = max(model, _fit_straight(samples), key=lambda rival: rival.explained(probe))
        self.distortions_, self.inner_components_, self.inner_mixing_ = model
        self.n_components_, self.rank_ = len(model.unmixing), data.whitening.rank
        self._record_convergence(search.n_iter, search.converged, search.gain)
        return self

    def _fit_distorted(self, X: np.ndarray, n: int, progress: Progress) -> tuple[_Model, Search]:
        tables = [normal_score_table(x) for x in X.T]
        live = np.flatnonzero([table.shape[1] > 1 for table in tables])
        U = mapped(
            lambda x: _each_channel(forward, tables, x)[:, live].astype(np.float32), X, fair_places(len(X))
        )
        data = whiten(U, self.n_components or min(n, whiten(U).shape[1]))
        start = minimize_mutual_information(data.shuffled(), max_iter=200, tol=0.1).unmixing
        start = start @ data.whitening.matrix
        fit = undo_distortions(U, start, max_iter=self.max_iter, tol=self.tol, progress=progress)
        for channel, slopes, offset in zip(live, fit.slopes, fit.offset, strict=True):
            tables[channel][1] = ramps(tables[channel][1]) @ slopes - offset
        order, sign = conventional_order(fit.mixing, data.whitening)
        B, A = np.zeros((len(order), len(tables))), np.zeros((len(tables), len(order)))
        B[:, live], A[live] = fit.unmixing[order] * sign[:, None], fit.mixing[:, order] * sign
        return _Model(tables, B, A), fit.search

    def linearize(self, X: ArrayLike) -> np.ndarray:
        """The channels of ``X`` without their distortions, with mean 0 and variance 1."""
        return map_rows(self._samples_like_fitted(X), self._linearized, channel_names(X))

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The sources of ``X``, of shape ``(n_samples, n_components_)``."""
        samples = self._samples_like_fitted(X)
        return map_rows(samples, lambda x: self._linearized(x) @ self.inner_components_.T, channel_names(X))

    def inverse_transform(self, S: ArrayLike) -> np.ndarray:
        """The distorted recording that the sources ``S`` make, of shape ``(n_samples, n_channels)``."""
        sources = self._sources_like_fitted(S)
        return map_rows(
            sources, lambda s: _each_channel(backward, self.distortions_, s @ self.inner_mixing_.T), name="S"
        )

    def _linearized(self, block: np.ndarray) -> np.ndarray:
        return _each_channel(forward, self.distortions_, block)
