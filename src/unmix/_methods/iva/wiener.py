"""From the unmixing of a few principal components to filters that use every microphone.

Scaling an output to a microphone (projection back) is right only if no echo outlasts the frames. Otherwise
a multichannel Wiener filter does better. Given the variances v_k of Gaussian sources at one time and
frequency, source k's part of a microphone's signal x has the mean m_k x and the variance
m_k (1 - m_k) sum(v), for the mask m_k = v_k / sum(v). The filter is the least-squares fit of all microphones
to that mean, weighted by the inverse of that variance. So it learns most where its source is alone or
silent, and keeps that source's own echoes.
"""

from functools import partial

import numpy as np

from ..._utils.linalg import identity_each, solve_each
from ..._utils.threads import parallel_map
from .band import Band
from .permutation import smoothness
from .sums import covariance, cross_covariance, nearby_mean, output_power

# All were chosen on the tuning rooms, where halving or doubling one changes the mean SDR by about 0.2 dB.
_REACH = 6  # frequencies on either side, over which a variance is averaged
_FLOOR = 3e-3  # under each variance, of the mean power at its frequency
_RIDGE = 1e-4
_SAMPLING_ERROR = 4e-3  # the squared error that the masks' noise puts in a filter, in the same unit
_ECHOING = 0.7  # the `smoothness` below which projection back has no advantage
_LEAST_KEPT = 0.8  # of projection back's amplitude; so much is usual, as that holds crosstalk too


def _variance(Z: np.ndarray, row: np.ndarray) -> np.ndarray:
    return nearby_mean(output_power(row, Z), _REACH) + _FLOOR


def _fit(Z: np.ndarray, target: np.ndarray, total: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The row that takes Z nearest to ``mask`` times the output of the row ``target``."""
    masked_weights = 1 / ((1 + 1e-6 - mask) * total)
    V = covariance(Z, masked_weights / mask)
    V += _RIDGE * np.trace(V).real / len(V) * identity_each(len(V))
    return solve_each(V, cross_covariance(Z, masked_weights, target)).conj()


def _kept(rows: np.ndarray, projected: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``[k, 1, 1]``: the regression of output k of ``rows`` on that of ``projected``, over the band."""
    shared = (weights * (rows * projected.conj()).real).sum(axis=(1, 2), keepdims=True)
    return shared / ((weights * abs(projected) ** 2).sum(axis=(1, 2), keepdims=True) + 1e-30)


def wiener_filters(band: Band, leading: Band, W: np.ndarray, reference: int) -> np.ndarray:
    """``[k, :, f]``: the row that takes ``band.Z`` to source k as the ``reference`` microphone hears it.

    ``W`` unmixes the ``leading`` channels of the band. The rows add up to that microphone.
    """
    target, n = band.heard[reference], len(W)
    if n == 1:
        return target[None]
    patterns = leading.patterns(W)
    powers = (abs(patterns) ** 2).sum(axis=1, keepdims=True)
    level = nearby_mean(powers.sum(axis=0), _REACH)
    variances = np.array(parallel_map(partial(_variance, leading.Z), list(W * np.sqrt(powers / level))))
    # Crosstalk makes the outputs' powers more alike than the sources' are. The power 1.5 makes up for it.
    masks = variances * np.sqrt(variances)
    masks /= masks.sum(axis=0)
    rows = np.array(parallel_map(partial(_fit, band.Z, target, variances.sum(axis=0)), list(masks)))

    # A faint source's mask is small even where it is active, which would make it fainter still.
    projected = patterns[:, reference, None] * W
    rows /= np.clip(_kept(rows[:, :n], projected, band.emphasis / level), 0.1, _LEAST_KEPT) / _LEAST_KEPT

    # Projection back has less sampling error, so it is left only as far as the echoes give reason to.
    change = rows[:, :n] - projected
    size = (abs(change) ** 2).sum(axis=1, keepdims=True) / level
    echoing = min((1 - smoothness(patterns)) / (1 - _ECHOING), 1)
    rows[:, :n] = projected + echoing * size / (size + _SAMPLING_ERROR) * change
    return rows + powers / powers.sum(axis=0) * (target - rows.sum(axis=0))
