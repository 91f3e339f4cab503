"""Indices of non-Gaussianity, for projection pursuit on whitened samples."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._backend import add_up, cache_chunks, sum_chunks
from .._density.gaussian import NORMAL_ENTROPY, NORMAL_LOG_COSH
from .._ica.densities import OutputEntropy
from .._ica.start import cube, log_cosh, newton_update
from ..information import efficiency

Index = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps unit rows w to their values and to rows T: across w, T is the gradient; along it, the curvature."""

_DITHER = 0.05
_LOG_COSH_TO_NATS = 79.047  # Hyvarinen (1998): one over twice the variance that 1 and y^2 leave unexplained


def _square(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.multiply(Y, Y, out=Y), np.zeros(Y.shape[1])


def cumulant_index(Z: np.ndarray, skewness: bool = True, kurtosis: bool = True) -> Index:
    """kappa3^2 / 12 + kappa4^2 / 48, or either term."""
    Z = Z.astype(float)  # one heavy tail would drown the other rows' gains in single precision
    terms = [(_square, 3, 1 / 12)] * skewness + [(cube, 4, 1 / 48)] * kurtosis

    def term(W: np.ndarray, power: Callable, order: int, weight: float) -> tuple[np.ndarray, np.ndarray]:
        T = newton_update(Z, power, W)
        kappa = np.vecdot(T, W)
        return weight * kappa**2, 2 * order * weight * kappa[:, None] * T

    return lambda W: add_up(term(W, *each) for each in terms)


def _log_cosh_sums(Z: np.ndarray, W: np.ndarray) -> np.ndarray:
    sizes = (abs(Z[rows] @ W.T) for rows in cache_chunks(Z))
    return add_up((size + np.log(0.5 + 0.5 * np.exp(-2 * size))).sum(axis=0) for size in sizes)


def log_cosh_index(Z: np.ndarray) -> Index:
    """The squared distance of E log cosh y from its value for a normal."""
    Z = Z.astype(float)

    def index(W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        excess = sum_chunks(partial(_log_cosh_sums, W=W), Z) / len(Z) - NORMAL_LOG_COSH
        T = 2 * _LOG_COSH_TO_NATS * excess[:, None] * newton_update(Z, log_cosh, W)
        return _LOG_COSH_TO_NATS * excess**2, T

    return index


def negentropy_index(Z: np.ndarray) -> Index:
    """Negentropy by the default solver's spline densities, on float32 samples."""
    outputs = OutputEntropy(Z)

    def index(W: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fisher = np.maximum(*outputs.move(W).score_moments())
        return NORMAL_ENTROPY - outputs.entropies(), fisher[:, None] * W - outputs.gradient()

    return index


def fisher_index(n_samples: int) -> Callable[[np.ndarray], float]:
    """The Fisher information of a standardized sample. It has no usable gradient.

    A trace of fixed noise is added, or a discrete or sparse source would make it infinite at every angle.
    """
    noise = _DITHER * np.random.default_rng(0).standard_normal(n_samples)
    return lambda y: float(efficiency(y + noise))


INDICES: dict[str, Callable[[np.ndarray], Index]] = {
    "negentropy": negentropy_index,
    "cumulant": cumulant_index,
    "skewness": partial(cumulant_index, kurtosis=False),
    "kurtosis": partial(cumulant_index, skewness=False),
    "logcosh": log_cosh_index,
}


def non_gaussian_rows(Z: np.ndarray, W: np.ndarray) -> np.ndarray:
    """Which rows have more negentropy than a search finds among as many Gaussian channels."""
    return len(Z) * negentropy_index(Z)(W)[0] > 16 + 2.4 * Z.shape[1]
