"""ICA for sensors that distort."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._backend import subsample, transform_rows
from ..._base import Separator
from ..._ica.estimator import ICA
from ..._optimize import Solution, Status
from ..._utils.progress import progress_bar
from ..._utils.threads import own_threads
from ..._utils.validation import channel_names
from ...preprocessing import padding_row
from .search import Model, best_model
from .tables import backward, each_channel, forward, straight_table

MAX_CHANNELS = 128
_MOST_ROWS = 100_000


def _straight_model(ica: ICA) -> Model:
    deviation = np.hypot.reduce(abs(ica.mixing_), axis=1)
    size = np.where(deviation > 0, deviation, 1)
    tables = [straight_table(*pair) for pair in zip(ica.mean_, size, strict=True)]
    search = Solution(None, ica.n_iter_, 0 if ica.converged_ else np.inf, Status(ica.status_))
    return Model(tables, ica.components_ * size, ica.mixing_ / size[:, None], search)


class PostNonlinearICA(Separator):
    """ICA for sensors that distort: channel i records f_i((A s)_i), with f_i monotone and unknown.

    The sources are identified if at most one is Gaussian, every channel mixes at least two of them, and
    noise after the distortion is small. A channel that sees a single source gives it only up to a monotone
    map. Where the outputs of plain ICA are independent, the distortions are taken to be straight. At most
    100,000 evenly spread samples are used for the fit.

    Parameters
    ----------
    n_components : int, optional
        The number of sources; by default the rank of X. Distortion hides a lack of rank, so give it
        when there are more channels than sources.
    outliers : "auto" or None
        Reject samples that dominate the covariance and belong to no source, where they could do harm: in
        the rank and in the plain ICA. The distortions are fitted to ranks, and so to all samples.
    max_iter : int
    tol : float
        The fit ends when a step adds less than this, per channel, to the log likelihood of the whole sample.
    verbose : bool

    Attributes
    ----------
    distortions_ : list of ndarray of shape (2, n_knots)
        Per channel, a table of the increasing map that undoes f_i: recorded values, then linearized ones.
    inner_components_ : ndarray of shape (n_components_, n_channels)
        The unmixing matrix of the linearized channels. The sources have unit variance.
    inner_mixing_ : ndarray of shape (n_channels, n_components_)
        A, with rows scaled so that the linearized channels have unit variance.
    identifiable_ : ndarray of bool, shape (n_components_,)
        False for Gaussian outputs, if there are several, and where other distortions give other outputs
        that are about as independent.
    n_components_, rank_ : int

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
        outliers: str | None = "auto",
        max_iter: int = 500,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the distortions and unmixing of ``X``, ``(n_samples, n_channels)``. ``y`` is ignored."""
        samples = self._samples_to_fit(X)
        with own_threads(), progress_bar(type(self).__name__, self.verbose) as progress:
            data = self._whiten_all(samples, channel_names(X), MAX_CHANNELS)
            samples = subsample(samples, _MOST_ROWS)
            padding = padding_row(samples)  # it would pass for a flat part of each distortion
            moving = samples if padding is None else samples[(samples != padding).any(axis=1)]
            n, straight, ica = self.n_components or data.shape[1], None, None
            if n == data.shape[1] == np.count_nonzero(data.whitening.deviation):
                with warnings.catch_warnings(action="ignore"):  # if this model is chosen, the fit warns of it
                    ica = ICA(outliers=self.outliers, max_iter=self.max_iter).fit(samples)
                straight = _straight_model(ica)
            model, unique = best_model(
                moving, n, straight, max_iter=self.max_iter, tol=self.tol, progress=progress
            )
        self.identifiable_ = ica.identifiable_ if ica and model is straight else unique
        self.distortions_, self.inner_components_, self.inner_mixing_, search = model
        self.n_components_ = len(model.unmixing)
        self._record(data, search)
        return self

    def linearize(self, X: ArrayLike) -> np.ndarray:
        """The channels of ``X`` without their distortions, with mean 0 and variance 1."""
        return transform_rows(self._samples_like_fitted(X), self._linearized, channel_names(X))

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The sources of ``X``, of shape ``(n_samples, n_components_)``."""
        samples = self._samples_like_fitted(X)
        return transform_rows(
            samples, lambda x: self._linearized(x) @ self.inner_components_.T, channel_names(X)
        )

    def inverse_transform(self, S: ArrayLike) -> np.ndarray:
        """The distorted recording that the sources ``S`` make, of shape ``(n_samples, n_channels)``."""
        sources = self._sources_like_fitted(S)
        return transform_rows(
            sources, lambda s: each_channel(backward, self.distortions_, s @ self.inner_mixing_.T), name="S"
        )

    def _linearized(self, block: np.ndarray) -> np.ndarray:
        return each_channel(forward, self.distortions_, block)
