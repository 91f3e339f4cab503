"""How many components a linear model of a spectral cube gets."""

import numpy as np

from ..._backend import spread_segments
from ...preprocessing import whiten


def count_above_noise(pixels: np.ndarray) -> int:
    """The number of spectral directions in which the signal has more power than the noise.

    A band's noise is what the other bands cannot predict of it, as in Bioucas-Dias and Nascimento
    (2008), *Hyperspectral subspace identification*, IEEE Trans. Geosci. Remote Sens. 46.
    """
    X = spread_segments(pixels, 2**17).astype(float)
    X = X[:, np.ptp(X, axis=0) > 0]
    (n_pixels, n_bands), rank = X.shape, whiten(X).shape[1]
    if n_bands < 10 or 2 * rank <= n_bands:  # too few bands to predict one another, or no noise at all
        return rank
    correlation = np.corrcoef(X, rowvar=False) + 1e-10 * np.eye(n_bands)
    noise = n_pixels / max(n_pixels - n_bands, 1) / np.linalg.inv(correlation).diagonal()
    # A band that copies or interpolates others shows no noise of its own, and would stand above it.
    measured = np.flatnonzero(noise > 1e-3 * np.median(noise))
    power = np.linalg.eigvalsh((correlation / np.sqrt(noise * noise[:, None]))[np.ix_(measured, measured)])
    noise_reaches = (1 + np.sqrt(n_bands / n_pixels)) ** 2
    return int(np.clip(np.count_nonzero(power > 2 * noise_reaches), 1, rank))
