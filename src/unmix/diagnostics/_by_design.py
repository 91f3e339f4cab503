"""The errors that a model makes even if it is right: its sources are noisy, or more than the channels."""

from typing import Any

import numpy as np

from .._ica.time_structure import middle
from ._examined import own_generator, sources_of

_ROWS = 2**15
_SIMULATED_ROWS = 2**12
_SPARSER = 2.0  # sparse estimates are sparser than their sources, and so come apart more cleanly
_BEST_GAIN = 10.0  # of a posterior mean over the linear estimate. Past it, the fitted densities decide.
_NEAR_A_FACET = 0.25  # of the mean abundance
_ON_A_FACET = 0.08  # of the pixels. Uniform abundances have 12 to 22% so near, and a normal cloud 1 to 3%.


def inverts(model: Any) -> bool:
    """Whether the model's outputs are the sources themselves if it is right, and not estimates of them."""
    if not model.is_linear:
        return not hasattr(model, "noise_variance_")
    return np.allclose(model.components_ @ model.mixing_, np.eye(model.n_components_), atol=1e-4)


def _remixed_error(model: Any, S: np.ndarray) -> np.ndarray:
    """The relative error with which the estimates ``S`` come back, once shifted apart and mixed anew."""
    S = np.column_stack([np.roll(s, k * len(S) // S.shape[1]) for k, s in enumerate(S.T)])
    return _relative_error(model._unmix(model._mix(S)), S)


def _noisy_error(model: Any, X: np.ndarray) -> np.ndarray:
    """The relative error with which the estimates come back, once mixed anew and given the fitted noise."""
    S = sources_of(model, X[:: -(-len(X) // _SIMULATED_ROWS)])
    noise = own_generator().normal(0, np.sqrt(model.noise_variance_), (len(S), X.shape[1]))
    return _relative_error(sources_of(model, model.inverse_transform(S) + noise), S)


def _relative_error(again: np.ndarray, S: np.ndarray) -> np.ndarray:
    S, again = S - S.mean(axis=0), again - again.mean(axis=0)
    shared = np.vecdot(S.T, again.T) ** 2
    return np.vecdot(S.T, S.T) * np.vecdot(again.T, again.T) / np.maximum(shared, 1e-30) - 1


def passed_by_design(model: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The power of each other source in each estimate, and that of the noise, relative to its own source."""
    X = X[middle(len(X), _ROWS)]
    if not model.is_linear:
        return np.zeros((model.n_components_,) * 2), _noisy_error(model, X)
    passed = abs(model.components_ @ model.mixing_)
    gain = passed.diagonal().clip(1e-6)  # which is also the squared correlation with the source
    crosstalk = (passed / gain[:, None]) ** 2 * (1 - np.eye(len(gain)))
    noise = np.maximum((1 - gain) / gain - crosstalk.sum(axis=1), 0)

    centred = model._centred(X)
    S = model._sources(centred)
    if np.allclose(S, centred @ model.components_.T, atol=1e-4):
        return crosstalk, noise
    linear = crosstalk.sum(axis=1) + noise + 1e-12
    if len(gain) > model.rank_:
        remaining = _SPARSER * _remixed_error(model, S) / linear
    else:  # the variance of a posterior mean is its squared correlation with the source
        remaining = ((1 / S.var(axis=0).clip(1e-6) - 1) / linear).clip(1 / _BEST_GAIN, 1)
    return crosstalk * remaining[:, None], noise * remaining


def abundance_errors(model: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which abundances are identifiable, and the power of the noise in each, relative to its own.

    An abundance is the distance from a facet of the simplex, which only pixels that lie on it determine.
    Noise as strong as what the endmembers leave unexplained is added once more, to see what it does.
    """
    X, weights = X[:: -(-len(X) // _SIMULATED_ROWS)], model.band_weights_
    S = model._abundances(X)
    identifiable = (_NEAR_A_FACET * S.mean(axis=0) > S).mean(axis=0) > _ON_A_FACET
    if (n_spare := X.shape[1] - S.shape[1]) < 1:
        return identifiable, np.zeros(S.shape[1])
    span = np.linalg.qr((model.endmembers_ * weights).T)[0]
    residuals = X * weights - X * weights @ span @ span.T
    deviation = np.sqrt(np.median(np.vecdot(residuals, residuals)) / n_spare)
    noise = own_generator().normal(0, deviation, X.shape) / weights.clip(1e-3)
    share = (model._abundances(X + noise) - S).var(axis=0) / S.var(axis=0).clip(1e-12)
    return identifiable | (S.shape[1] == 1), share / (1 - share).clip(1e-3)
