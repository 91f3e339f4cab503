"""The estimating equations of the default's source models, by block of time.

An efficient estimator solves mean(psi_i y_j) = 0, with psi_i the score of output i under its source model
(Pham and Garat 1997). Everything that ``_crosstalk`` says follows from the terms and slopes of these.
"""

import numpy as np

from .._backend import add_up, cache_chunks, column_sums, equal_slices, subsample
from .._density.grid import CELL_WIDTHS, robust_scale
from .._ica.choice import Equations, Models, longest_frame, robust_shape
from .._ica.densities import OutputEntropy, scores_at
from .._ica.series import Series
from .._ica.tiles import TileShape

MOST_BLOCKS = 32  # with fewer the scatter is too noisy for 95% intervals, and each must outlast the memory
_COMMON_VOLATILITY = 1.5  # standard errors. It errs towards the slopes that hold with or without it.
_STEEPEST = 4  # the slope's relative fall over the correlation of sizes; multivariate t3 has 2


def _by_densities(Y: np.ndarray, n_blocks: int) -> Equations:
    """Those of learned densities, for centred columns of unit variance.

    The slope mean(psi_i' y_j^2) factors for independent outputs, and is then far less noisy. Where outputs
    share a volatility it does not, and for a spherical pair it leaves no curvature at all.
    """
    N, n = Y.shape
    outputs = OutputEntropy(Y, robust_scale(subsample(Y, 2000))).move(np.eye(n))
    scale, rises = outputs.scale[:, None], outputs.densities.rises
    bends = (np.gradient(rises / CELL_WIDTHS, axis=1) / scale**2).astype(np.float32)
    rises = (rises / scale).astype(np.float32)

    def sums(rows: slice) -> tuple[np.ndarray, ...]:
        y, bend = Y[rows], scores_at(outputs.positions[rows], bends)
        size = np.tanh(abs(y))
        return bend.T @ (y * y), size.T @ size, column_sums(bend), column_sums(size)

    terms = np.empty((n_blocks, n, n), np.float32)
    for term, rows in zip(terms, equal_slices(N, n_blocks), strict=True):
        np.matmul(scores_at(outputs.positions[rows], rises).T, Y[rows], out=term)
    joint, sizes, bend, size = (total.astype(float) / N for total in add_up(map(sums, cache_chunks(Y))))
    gain = np.maximum(terms.sum(axis=0).diagonal() / N, 0.1)[:, None]  # rescaled, mean(psi y) is 1
    covariance = sizes - np.outer(size, size)
    deviation = np.sqrt(np.maximum(covariance.diagonal(), 1e-6))
    together, factored = covariance / np.outer(deviation, deviation), bend[:, None]
    least = factored * (1 - _STEEPEST * together)  # a chance coincidence of sparse sources explains no more
    slopes = np.where(together * N**0.5 > _COMMON_VOLATILITY, joint.clip(least, factored), factored)
    terms /= N * gain
    return Equations(terms, slopes / gain, N)


def _by_residuals(models: Models, n_blocks: int) -> Equations:
    residuals = models.samples("residuals")
    residuals -= column_sums(residuals) / len(residuals)
    deviation = np.sqrt(np.einsum("ti,ti->i", residuals, residuals) / len(residuals)) + np.float32(1e-12)
    residuals /= deviation
    terms, slopes, count = _by_densities(residuals, n_blocks)
    ratio = deviation / deviation[:, None]  # back to the units of the outputs
    return Equations(terms * ratio, slopes * ratio**2, count)


def estimating_equations(outputs: Series, names: np.ndarray, tile_shape: tuple | None) -> Equations:
    """The equations of standardized ``outputs``, each by the source model of its name."""
    used, which = np.unique(np.where(names == "pulses", "tiles", names), return_inverse=True)
    n_blocks = min(len(outputs.Z) // 2, MOST_BLOCKS)
    if not outputs.shows_time or set(used) == {"densities"}:
        return _by_densities(outputs.Z, n_blocks)
    shape = TileShape(*tile_shape) if tile_shape else robust_shape(outputs)
    shape = shape._replace(frame_length=min(shape.frame_length, longest_frame(outputs, 32)))
    if {"spectra", "tiles"} & set(used):
        n_blocks = min(len(outputs.Z) // (2 * shape.frame_length), n_blocks)
    models, eye = Models(outputs, outputs.subsample(2**16)), np.eye(len(names))

    def by(name: str) -> Equations:
        if name in ("spectra", "tiles"):
            return Equations.of(models.named(name, shape, eye), eye, n_blocks)
        return _by_residuals(models, n_blocks) if name == "residuals" else _by_densities(outputs.Z, n_blocks)

    return Equations.combined([by(name) for name in used], which)
