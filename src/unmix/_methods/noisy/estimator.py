"""ICA with noise on every channel."""

from functools import partial
from typing import Any

import numpy as np

from ..._backend import like, to_numpy
from ..._base import MixingFirstSeparator
from ..._ica.time_structure import SHORT_SEGMENT, middle
from ..._optimize import Solution
from ..._utils.progress import Progress
from ..._utils.validation import Names, require_choice
from ...preprocessing import Whitened, Whitening
from .cumulants import (
    count_sources,
    first_model,
    identifiable_sources,
    lacks_a_source,
    match_cumulants,
    with_one_more_source,
)
from .likelihood import Posterior, maximize_likelihood, noise_covariance, unbiased_unmixing

FEW_SOURCES = 4
MAX_LIKELIHOOD_SOURCES = 7
MAX_CHANNELS = 512
_CLEAN = 0.01  # with less noise variance than this in every source, there is nothing to denoise


def _channel_directions(whitening: Whitening) -> tuple[np.ndarray, np.ndarray]:
    """The unit direction of each channel among the whitened ones, and its length in the channel's units."""
    columns = whitening.matrix * whitening.deviation
    length = np.where(whitening.deviation > 0, np.linalg.norm(columns, axis=0), 1)
    return columns / length, whitening.deviation / length


class NoisyICA(MixingFirstSeparator):
    """ICA for X = S A^T + mean + noise, where each channel has Gaussian noise of its own, unknown size.

    Noise biases ordinary ICA however long the recording is; this estimator is free of that bias. The
    sources cannot be recovered exactly, so ``transform`` gives the estimates of least squared error. Their
    variance is below 1, the more so the noisier they are, and ``inverse_transform`` of them is X denoised.

    Parameters
    ----------
    n_components : int, optional
        The number of sources: at most the rank of X, and only 1 for two channels. By default it is the
        number of non-Gaussian components, and then as many more as the covariance needs.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    route : {"auto", "likelihood", "cumulant"}
        The likelihood route learns each source's density, with which it denoises better than any linear
        map, at a cost that triples with every source. It takes up to 7, and "auto" picks it for up to 4
        if there is noise to remove. The cumulant route has no such growth and gives linear estimates.
    max_iter : int
    tol : float
        The fit ends when a step changes the whole sample's log likelihood by less than this or, on the
        cumulant route, its chi-square by less than this per entry of ``mixing_``.
    verbose : bool

    Attributes
    ----------
    mixing_ : ndarray of shape (n_channels, n_components_)
        A, for sources of unit variance.
    noise_variance_ : ndarray of shape (n_channels,)
        In the squared units of X.
    components_ : ndarray of shape (n_components_, n_channels)
        The best linear estimate of the sources, which is not an inverse of ``mixing_``.
    noise_share_ : ndarray of shape (n_channels,)
        The noise's share, from 0 to 1, of what the other channels cannot predict of each channel.
    unbiased_components_ : ndarray of shape (n_components_, n_channels)
        The inverse of ``mixing_`` that lets least noise through: it has no crosstalk.
    error_covariance_ : ndarray of shape (n_components_, n_components_)
        The covariance of that noise.
    identifiable_ : ndarray of bool, shape (n_components_,)
        False for sources that pass for Gaussian, if there are several, or too few channels to place one.
    route_ : str
        The route that was taken.
    densities_ : ndarray of shape (3, n_components_, 3) or None
        On the likelihood route: the weights, means and variances of each source's three Gaussians.
    mean_ : ndarray of shape (n_channels,)
    n_components_ : int

    References
    ----------
    Attias (1999), *Independent factor analysis*, Neural Computation 11.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> sources = ["uniform", "exponential", "bimodal"]
    >>> X = make_mixture(sources, 20_000, n_channels=6, noise=0.5, random_state=0).X
    >>> model = NoisyICA().fit(X)
    >>> model.n_components_, np.sqrt(model.noise_variance_).round(1)
    (3, array([0.5, 0.5, 0.5, 0.5, 0.5, 0.5]))
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        route: str = "auto",
        max_iter: int = 500,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.route = route
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _whiten(self, X: np.ndarray, names: Names) -> Whitened:
        require_choice(self.route, "route", ("auto", "likelihood", "cumulant"))
        return self._whiten_all(X, names, MAX_CHANNELS)

    def _check_count(self, n: int, rank: int) -> None:
        if n > (most := rank * (rank - 1) // 2):
            raise ValueError(
                f"The data has rank {rank} (n_features={self.n_features_in_}), where noise can be told apart "
                f"from at most {most} source(s), not {n}. Record at least {n + 1} channels, or use ICA."
            )
        if self.route == "likelihood" and n > MAX_LIKELIHOOD_SOURCES:
            raise ValueError(
                f"The likelihood route takes at most {MAX_LIKELIHOOD_SOURCES} sources, not {n}. "
                "Pass route='cumulant'."
            )

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        Z, (G, length) = data.shuffled(), _channel_directions(data.whitening)
        n = self.n_components or count_sources(Z, G)
        self._check_count(n, len(G))
        match = partial(match_cumulants, Z, G, max_iter=self.max_iter, tol=self.tol, progress=progress)
        found = match(first_model(Z, G, n))
        while self.n_components is None and lacks_a_source(Z, G, found.estimate):
            n += 1
            fewer, found = found, match(first_model(Z, G, n))
            if lacks_a_source(Z, G, found.estimate):  # ICA may have had too little to go by
                found = match(with_one_more_source(fewer.estimate, G))
        self._check_count(n, len(G))
        model = found.estimate
        self.route_, self.densities_ = self.route, None
        if self.route == "auto":
            error = unbiased_unmixing(model.mixing, noise_covariance(G, model.noise))[1].diagonal().max()
            self.route_ = "likelihood" if n <= FEW_SOURCES and error > _CLEAN else "cumulant"
        if self.route_ == "likelihood":
            found, self.densities_ = maximize_likelihood(
                data.in_order(), G, model, max_iter=self.max_iter, tol=self.tol, progress=progress
            )
            model = found.estimate
        self.noise_variance_, self.noise_share_ = model.noise * length**2, model.noise
        self.identifiable_ = identifiable_sources(Z, data.in_order(middle(len(Z), SHORT_SEGMENT)), model)
        return Solution(np.linalg.pinv(model.mixing), found.n_iter, found.residual, found.status)

    def _adopt_estimate(
        self, A: np.ndarray, whitening: Whitening, order: np.ndarray, sign: np.ndarray
    ) -> None:
        noise = noise_covariance(_channel_directions(whitening)[0], self.noise_share_)
        self.components_ = np.linalg.solve(A @ A.T + noise, A).T @ whitening.matrix
        unbiased, self.error_covariance_ = unbiased_unmixing(A, noise)
        self.unbiased_components_ = unbiased @ whitening.matrix
        self.identifiable_ = self.identifiable_[order]
        if self.densities_ is not None:
            self.densities_ = self.densities_[:, order]
            self.densities_[1] *= sign[:, None]

    def _sources(self, centred: Any, chosen: slice | np.ndarray = slice(None)) -> Any:
        if self.densities_ is None:
            return super()._sources(centred, chosen)
        posterior = Posterior(self.densities_, self.error_covariance_)
        sources = posterior.mean(to_numpy(centred) @ self.unbiased_components_.T)
        return like(centred, sources[:, chosen], sources.dtype)
