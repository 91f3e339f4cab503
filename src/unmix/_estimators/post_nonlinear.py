"""ICA through a monotone distortion on each channel."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._blocks import excerpt
from .._blocks.shuffle import fair_places
from .._core.checks import channel_names
from .._core.progress import progress_bar
from .._core.threads import own_threads
from .._solvers.monotone import backward, forward, normal_score_table
from .._solvers.mutual_information import minimize_mutual_information
from .._solvers.post_nonlinear import ramps, undo_distortions
from ..moments.whitening import whiten
from .all_channels import whiten_all
from .base import Separator
from .linear import conventional_order
from .row_maps import map_rows

MAX_CHANNELS = 128
_MOST_ROWS = 100_000


def _each_channel(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], tables: list[np.ndarray], block: np.ndarray
) -> np.ndarray:
    columns = np.ascontiguousarray(block.T, float)
    return np.array([function(table, x) for table, x in zip(tables, columns, strict=True)]).T


class PostNonlinearICA(Separator):
    """ICA for sensors that distort: channel i records f_i((A s)_i), with f_i monotone and unknown.

    The sources are identified if at most one is Gaussian, every channel mixes at least two of them, and
    noise after the distortion is small. A channel that sees a single source gives it only up to a monotone
    map. At most 100,000 evenly spread samples are used for the fit.

    Parameters
    ----------
    n_components : int, optional
        The number of sources; by default the rank of X. Distortion hides a lack of rank, so give it
        when there are more channels than sources.
    max_iter : int
    tol : float
        The fit ends when a step adds less than this to the log likelihood of the whole sample.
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
    n_components_, n_iter_ : int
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
        """Estimate the distortions and the unmixing of ``X``, ``(n_samples, n_channels)``. ``y`` is ignored."""
        samples, names = self._samples_to_fit(X), channel_names(X)
        if MAX_CHANNELS < samples.shape[1] <= len(samples):
            raise ValueError(
                f"PostNonlinearICA takes at most {MAX_CHANNELS} channels, not {samples.shape[1]}."
            )
        with own_threads(), progress_bar(type(self).__name__, self.verbose) as progress:
            n = whiten_all(samples, self.n_components, names)[1]
            samples = excerpt(samples, _MOST_ROWS)
            tables = [normal_score_table(x) for x in samples.T]
            live = np.array([table.shape[1] > 1 for table in tables])
            scores = _each_channel(forward, tables, samples)[:, live]
            data = whiten(scores, self.n_components or min(n, whiten(scores).shape[1]))
            W = minimize_mutual_information(data.shuffled(), max_iter=200, tol=0.1).unmixing
            U = scores.astype(np.float32)[np.argsort(fair_places(len(scores)))]
            fit = undo_distortions(
                U, W @ data.whitening.matrix, max_iter=self.max_iter, tol=self.tol, progress=progress
            )
        deviation = np.sqrt(fit.covariance.diagonal())
        for channel, slopes, offset, size in zip(
            np.flatnonzero(live), fit.slopes, fit.offset, deviation, strict=True
        ):
            tables[channel][1] = (ramps(tables[channel][1]) @ slopes - offset) / size
        B, C = fit.unmixing * deviation, fit.covariance / deviation / deviation[:, None]
        A = C @ B.T @ np.linalg.pinv(B @ C @ B.T)
        order, sign = conventional_order(A, data.whitening)
        self.inner_components_, self.inner_mixing_ = (
            np.zeros((len(B), len(live))),
            np.zeros((len(live), len(B))),
        )
        self.inner_components_[:, live], self.inner_mixing_[live] = (
            B[order] * sign[:, None],
            A[:, order] * sign,
        )
        self.distortions_, self.n_components_ = tables, len(B)
        self._record_convergence(fit.search.n_iter, fit.search.converged, fit.search.gain)
        return self

    def linearize(self, X: ArrayLike) -> np.ndarray:
        """The channels of ``X`` without their distortions, with mean 0 and variance 1."""
        return map_rows(self._samples_like_fitted(X), self._linearized, channel_names(X))

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The sources of ``X``, of shape ``(n_samples, n_components_)``."""
        samples = self._samples_like_fitted(X)
        return map_rows(samples, lambda x: self._linearized(x) @ self.inner_components_.T, channel_names(X))

    def inverse_transform(self, S: ArrayLike) -> np.ndarray:
        """The distorted recording that the sources ``S`` make, of shape ``(n_samples, n_channels)``."""
        check_is_fitted(self)
        sources = self._samples(S, load=True, name="S")
        if sources.shape[1] != self.n_components_:
            raise ValueError(
                f"S has {sources.shape[1]} columns, but the model has {self.n_components_} sources."
            )
        return map_rows(
            sources, lambda s: _each_channel(backward, self.distortions_, s @ self.inner_mixing_.T), name="S"
        )

    def _linearized(self, block: np.ndarray) -> np.ndarray:
        return _each_channel(forward, self.distortions_, block)
