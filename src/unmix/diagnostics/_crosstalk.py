"""Standard errors: the expected crosstalk of each source into each output.

An efficient estimator solves E[psi_i y_j] = 0, with psi_i the score of output i. For each pair, the
sampling error of those two means and the 2 x 2 slope of the equations give the error of that estimator
(Pham and Garat 1997). One Newton step on the same equations tells how far the model at hand lies from it.
The squares of the two add, so the result holds for any method, and on new data too.
"""

import numpy as np
from scipy import fft

from .._backend import slices
from .._ica.time_structure import N_LAGS, lag_matrices
from .._optimize import lifted, pair_solver
from .._utils.threads import parallel_map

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
