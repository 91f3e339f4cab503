"""Standard errors: the expected crosstalk of each source into each output.

An efficient estimator solves E[psi_i y_j] = 0, with psi_i the score of output i. For each pair, the
sampling error of those two means and the 2 x 2 slope of the equations give the error of that estimator
(Pham and Garat 1997). One Newton step on the same equations tells how far the model at hand lies from it.
The squares of the two add, so the result holds for any method, and on new data too.
"""

import numpy as np
from scipy import fft

from .._backend import slices
from .._ica.choice import Equations, Models, longest_frame, pair_variances, robust_shape
from .._ica.series import Series
from .._ica.tiles import TileShape
from .._ica.time_structure import N_LAGS, lag_matrices
from .._optimize import lifted, pair_solver
from .._utils.threads import parallel_map

_MOST_BLOCKS = 32  # over which the equations scatter; each must outlast the sources' memory

UNKNOWN = np.sqrt(0.5)
"""The crosstalk between two outputs that are an arbitrary rotation of their sources."""


def _identified(h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes ``h`` of the equations, lifted just enough to be solvable, and each pair's determinant."""
    h = lifted(h, 1e-6)
    return h, h * h.T - 1


def _long_run_moments(Y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """N times the variance of mean(psi_i y_j), and N times its covariance with mean(psi_j y_i).

    For independent series these are inner products of spectra (Bartlett's formula), so autocorrelation
    at every lag is counted, with no window to choose.
    """
    (N, n), length = Y.shape, fft.next_fast_len(len(Y), real=True)
    spectra = np.empty((4, n, length // 2), np.float32)

    def fill(columns: slice) -> None:
        y, psi = (fft.rfft(series[:, columns].T, length)[:, 1:] / N**0.5 for series in (Y, scores))
        cross = psi * y.conj()
        spectra[:, columns] = psi.real**2 + psi.imag**2, y.real**2 + y.imag**2, cross.real, cross.imag

    parallel_map(fill, slices(n, 16))
    power, own, real, imaginary = spectra
    return 2 / length * (power @ own.T), 2 / length * (real @ real.T - imaginary @ imaginary.T)


def by_density(Y: np.ndarray, scores: np.ndarray, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance of the efficient estimator's crosstalk, and the model's offset from that estimator."""
    N, n = Y.shape
    G = (scores.T @ Y).astype(float) / N
    gain = np.maximum(G.diagonal(), 0.1)  # rescaled, every score has E[psi y] = 1
    h = np.repeat((slope / gain)[:, None], n, axis=1)
    h, determinant = _identified(h)
    offset = pair_solver(h)(G / gain[:, None])
    own, mutual = _long_run_moments(Y, scores)
    own, mutual = own / gain[:, None] ** 2, mutual / gain / gain[:, None]
    return abs(h.T**2 * own - 2 * h.T * mutual + own.T) / (N * determinant**2), offset


def by_spectrum(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for Gaussian outputs, whose score is the output filtered by its inverse spectrum."""
    C, lags = lag_matrices(Y.astype(float)), np.arange(N_LAGS + 1)
    own, apart = C.diagonal(axis1=1, axis2=2).T, abs(lags - lags[:, None])
    predictor = np.linalg.inv(own[:, apart] + 1e-9 * np.eye(len(lags)))[:, 0]
    filters = (
        np.einsum("is,it,lst->il", predictor, predictor, apart == lags[:, None, None]) / predictor[:, :1]
    )
    h, determinant = _identified(filters @ own.T)
    offset = pair_solver(h)(np.einsum("il,lij->ij", filters, (C + C.mT) / 2))
    return h.T / (len(Y) * determinant), offset


def by_source_models(
    outputs: Series, names: np.ndarray, tile_shape: tuple[int, float, float] | None
) -> tuple[np.ndarray, np.ndarray]:
    """The same for outputs that the default has separated in time, each by the model of its name."""
    shape = TileShape(*tile_shape) if tile_shape else robust_shape(outputs)
    shape = shape._replace(frame_length=min(shape.frame_length, longest_frame(outputs, 32)))
    n_blocks = min(len(outputs.Z) // (2 * shape.frame_length), _MOST_BLOCKS)
    models, eye = Models(outputs), np.eye(len(names))
    used, which = np.unique(names, return_inverse=True)
    by_model = [Equations.of(models.named(name, shape, eye), eye, n_blocks) for name in used]
    equations = Equations.combined(by_model, which)
    offset = pair_solver(_identified(equations.slopes)[0])(equations.terms.sum(axis=0) * (1 - eye))
    held = names == "pulses"  # these solve no equation with the others, but are kept uncorrelated
    return pair_variances(equations, equations)[0], np.where(held | held[:, None], 0, offset)
