"""ICA for a nonlinear mixing of known form, with noise on every channel."""

import os
import warnings
from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._backend import stratified_order, transform_rows
from ..._base import Separator
from ..._utils.progress import progress_bar
from ..._utils.threads import own_threads
from ..._utils.validation import channel_names, require_count
from ..._utils.wording import enumerated
from ...independence import pairwise_dependence
from .likelihood import blocks, maximize_likelihood
from .posterior import Mixing, Model, Posterior

MAX_CHANNELS = 128
MAX_SOURCES = 8
MAX_PARAMETERS = 256
_MOST_ROWS = 20_000
_JUDGED_ROWS = 4000
_LARGEST_ERROR = 0.15  # of a source, from that of theta: 16 dB
_DEPENDENT = 0.05  # a strength: in simulations, right fits reach 0.035 and wrong ones start at 0.2


class NoisyNonlinearICA(Separator):
    """ICA for x = f(s, theta) + noise, where you supply f and the fit finds theta.

    The sources are independent, with mean 0, variance 1 and densities that are learned. Each channel has
    Gaussian noise of its own, unknown size. The fit is by maximum likelihood, on at most 20,000 evenly spread
    samples. ``transform`` gives the posterior means, and ``inverse_transform`` of them is X denoised.

    Parameters
    ----------
    function : callable
        ``function(S, theta)`` maps ``(n_rows, n_components)`` to ``(n_rows, n_channels)``, row by row.
        It must be smooth and one-to-one where the sources lie, and hold any gain and offset among its
        parameters.
    theta : array
        A first guess, of any shape and up to 256 numbers. It settles the order and signs of the sources.
    n_components : int, optional
        The number of sources, at most 8. By default it is the number of channels.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    max_iter : int
    tol : float
        The fit ends when a step would add less than this to the log likelihood of the whole sample.
    verbose : bool

    Attributes
    ----------
    theta_, theta_errors_ : ndarray of the shape of ``theta``
        The estimate and its standard errors, for independent rows. Those are huge for parameters that the
        data does not determine.
    noise_variance_ : ndarray of shape (n_channels,)
        In the squared units of X, and at least 1e-4 of the channel's variance.
    densities_ : ndarray of shape (3, n_components_, 6)
        The weights, means and variances of each source's six Gaussians.
    log_likelihood_ : float
        Of a sample, on average. It compares functions and first guesses on the same data.
    identifiable_ : ndarray of bool, shape (n_components_,)
        False for sources that other values of theta would change at no cost, and for those that stay
        dependent. The fit warns of them.
    n_components_ : int

    Examples
    --------
    >>> def crosstalk(S, theta):
    ...     return np.column_stack([S, S[:, 0] * S[:, 1]]) @ theta
    >>> rng = np.random.default_rng(0)
    >>> S = rng.uniform(-(3**0.5), 3**0.5, (2000, 2))
    >>> X = crosstalk(S, [[1, 0.4], [-0.3, 1], [0.2, -0.1]]) + rng.normal(0, 0.1, (2000, 2))
    >>> NoisyNonlinearICA(crosstalk, np.eye(3, 2)).fit(X).theta_.round(1).tolist()
    [[1.0, 0.4], [-0.3, 1.0], [0.2, -0.1]]
    """

    def __init__(
        self,
        function: Callable[[np.ndarray, np.ndarray], ArrayLike] | None = None,
        theta: ArrayLike | None = None,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        max_iter: int = 100,
        tol: float = 0.5,
        verbose: bool = False,
    ) -> None:
        self.function = function
        self.theta = theta
        self.n_components = n_components
        self.outliers = outliers
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate theta, the noise and the densities from ``X``, ``(n_samples, n_channels)``."""
        samples, theta = self._samples_to_fit(X), self._first_theta()
        asked = samples.shape[1] if self.n_components is None else self.n_components
        n = require_count(asked, "n_components")
        with own_threads(), progress_bar(type(self).__name__, self.verbose) as progress:
            data = self._whiten_all(samples, channel_names(X), MAX_CHANNELS)
            self._check_problem(theta, n, data.shape)
            inliers = np.delete(np.arange(len(samples)), data.outlier_rows)
            rows = samples[inliers[np.argsort(stratified_order(len(inliers)))[:_MOST_ROWS]]]
            self.mean_, deviation = data.whitening.mean, data.whitening.deviation
            self.scale_ = np.where(deviation > 0, deviation, deviation.max())
            mix, Z = self._mixing(theta.shape), self._standardized(rows)
            found, likelihood = maximize_likelihood(
                mix, Z, theta.ravel(), n, max_iter=self.max_iter, tol=self.tol, progress=progress
            )
            model, covariance = found.estimate, likelihood.covariance_of_theta()
            loose, dependent = _doubts(Posterior(mix, model, Z[:, :_JUDGED_ROWS]), covariance)
        self.theta_ = model.theta.reshape(theta.shape)
        self.theta_errors_ = np.sqrt(covariance.diagonal()).reshape(theta.shape)
        self.noise_variance_, self.densities_ = model.noise * self.scale_**2, model.densities
        self.log_likelihood_ = float(likelihood.log_likelihood / len(rows) - np.log(self.scale_).sum())
        self.identifiable_, self.n_components_ = ~(loose | dependent), n
        self._record(data, found)
        _warn_of(loose, dependent)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The estimates of least squared error of the sources of ``X``, ``(n_samples, n_components_)``."""
        samples, mix = self._samples_like_fitted(X), self._mixing(self.theta_.shape)
        model = Model(self.theta_.ravel(), self.noise_variance_ / self.scale_**2, self.densities_)

        def unmix(block: np.ndarray) -> np.ndarray:
            Z, S = self._standardized(block), np.empty((len(block), self.n_components_))
            for rows in blocks(model, len(block)):
                S[rows] = Posterior(mix, model, Z[:, rows], fine=True).mean().T
            return S

        return transform_rows(samples, unmix, channel_names(X))

    def inverse_transform(self, S: ArrayLike) -> np.ndarray:
        """The recording without noise that the sources ``S`` make, of shape ``(n_samples, n_channels)``."""
        return transform_rows(self._sources_like_fitted(S), lambda s: self._call(s, self.theta_), name="S")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all but ``function``, as the file holds no code. After loading, use ``set_params``."""
        Separator.save(copy(self).set_params(function=None), path)

    def _first_theta(self) -> np.ndarray:
        theta = np.asarray([] if self.theta is None else self.theta)
        if not theta.size or theta.dtype.kind not in "iuf" or not np.isfinite(theta).all():
            raise ValueError(
                "theta must be a first guess of the function's parameters, in finite real numbers."
            )
        if theta.size > MAX_PARAMETERS:
            raise ValueError(f"theta has {theta.size:,} numbers, and the limit is {MAX_PARAMETERS}.")
        return theta.astype(float)

    def _check_problem(self, theta: np.ndarray, n: int, shape: tuple[int, int]) -> None:
        if n > (most := min(MAX_SOURCES, shape[1])):
            raise ValueError(f"This model finds at most {most} source(s) in X, not {n}. Set n_components.")
        if shape[0] < (needed := 2 * theta.size + 25 * n):
            raise ValueError(f"X has {shape[0]} samples, and this model needs at least {needed}.")
        images = self._call(np.random.default_rng(0).uniform(-1, 1, (4 * n + 1, n)), theta)
        if not np.isfinite(images).all():
            raise ValueError(
                "At the first theta, function gives NaN or infinity for sources between -1 and 1. They have "
                "mean 0, so write a positive quantity as exp(s)."
            )
        if (rank := np.linalg.matrix_rank(images - images[0])) < n:
            raise ValueError(
                f"At the first theta, function has rank {rank} and so loses some of the {n} sources. Start "
                "from one that passes them all, and set n_components if they are fewer than the channels."
            )

    def _call(self, S: np.ndarray, theta: np.ndarray) -> np.ndarray:
        if not callable(self.function):
            raise ValueError(
                "function must be the mixing, function(S, theta). A model file holds no code, so give it to "
                "a loaded model by set_params(function=...)."
            )
        with np.errstate(all="ignore"):  # the search also tries sources for which it is not defined
            X = np.asarray(self.function(S, theta))
        if X.shape != (len(S), self.n_features_in_) or X.dtype.kind != "f" or X.itemsize < 8:
            raise ValueError(
                f"For sources of shape {S.shape}, function must return float64 of shape "
                f"{(len(S), self.n_features_in_)}, not {X.dtype} of shape {X.shape}."
            )
        return X

    def _standardized(self, X: np.ndarray) -> np.ndarray:
        """Channels of unit variance, with the samples along the last axis."""
        Z = np.subtract(X.T, self.mean_[:, None], order="C")
        return np.divide(Z, self.scale_[:, None], out=Z)

    def _mixing(self, shape: tuple[int, ...]) -> Mixing:
        def mix(S: np.ndarray, theta: np.ndarray) -> np.ndarray:
            rows = S.reshape(len(S), -1).T
            X = self._call(rows.copy("F"), theta.reshape(shape).copy())  # the function may write to them
            return self._standardized(X).reshape(-1, *S.shape[1:])

        return mix


def _doubts(posterior: Posterior, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which sources the error of theta leaves loose, and which depend on another."""
    velocities, S = posterior.velocities(), posterior.draw(np.random.default_rng(0))
    errors = np.einsum("pjt,pjt->j", velocities, np.tensordot(covariance, velocities, 1)) / S.shape[1]
    loose = ~(errors < _LARGEST_ERROR**2)
    if len(S) == 1:
        return loose, np.zeros(1, bool)
    pairs = pairwise_dependence(S.T)
    dependent = (pairs.pvalue < 1e-3) & (pairs.strength > _DEPENDENT)
    np.fill_diagonal(dependent, False)
    return loose, dependent.sum(axis=1) > 0


def _warn_of(loose: np.ndarray, dependent: np.ndarray) -> None:
    if dependent.any():
        message = (
            f"Components {enumerated(np.flatnonzero(dependent))} stay dependent, so they are not the "
            "sources. Either function cannot make this data, or the first theta is too far off."
        )
    elif loose.any():
        message = (
            f"The data does not determine components {enumerated(np.flatnonzero(loose))}: other values of "
            "theta fit as well. That happens with Gaussian sources, few samples, or too flexible a function."
        )
    else:
        return
    warnings.warn(message, stacklevel=3)
