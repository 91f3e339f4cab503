"""The null distribution of the pairs' statistic when the series are autocorrelated.

For independent stationary series, the sum of the products of two features has a variance that is the
inner product of their power spectra (Bartlett's formula). The statistic is the sum of the squares of
such sums. Every frequency is used, so there is no lag or block length to choose.
"""

import numpy as np
from scipy import fft

from ..._core.threads import parallel_map
from .features import feature_products, pair_norms
from .null import spectral_shape
from .ranks import N_FEATURES, Ranked


def _power_spectra(ranked: Ranked, length: int) -> np.ndarray:
    """``(n, k, n_frequencies)``, of features combined to be incoherent where the power is."""
    n, N = ranked.cells.shape
    tables = np.ascontiguousarray(ranked.features.mT / np.sqrt(N), np.float32)
    power = np.empty((n, N_FEATURES, length // 2 + 1), np.float32)

    def fill(column: int) -> None:
        cells = ranked.cells[column].astype(np.intp)
        parts = fft.rfft(tables[column].take(cells, axis=1, mode="wrap"), length).view(np.float32)
        total = np.einsum("kf,kf->f", parts, parts)
        weighted = parts * np.repeat(total[::2] + total[1::2], 2)
        squares = np.square(np.linalg.eigh(weighted @ parts.T)[1].T @ parts, out=weighted)
        np.add(squares[:, ::2], squares[:, 1::2], out=power[column])

    parallel_map(fill, range(n))
    return power


def serial_null(ranked: Ranked) -> tuple[np.ndarray, ...]:
    """Per pair, the mean, standard deviation, skewness and dominance of the squared norm over N."""
    N = ranked.cells.shape[1]
    length = fft.next_fast_len(N, real=True)
    power = _power_spectra(ranked, length)
    variances = 2 / length * feature_products(power, power).astype(float) + 1e-12
    skew, dominance = spectral_shape(variances, axis=(1, 3))
    return variances.sum(axis=(1, 3)), np.sqrt(2 * pair_norms(variances)), np.sqrt(8) * skew, dominance
