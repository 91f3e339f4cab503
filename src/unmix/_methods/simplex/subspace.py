"""The noise of a scene, the number of its materials, and the subspace that they span."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

FEWEST_BANDS = 10
"""Fewer bands cannot predict one another, so their noise is unknown."""

# The tests of a material, on singular values. benchmarks/maps.py counts with them on real and made-up scenes.
_PLAIN = 0.03  # of the first: more than the spectra of one material vary, about two degrees
_FAINTEST = 0.002  # of the first: what multiple scattering between materials adds
_GAP = 2.0  # to the next: variability fades more gradually than this
_GAP_TO_NOISE = 1.2  # to the next, if that is white noise, whose values are nearly equal
_COPIED = 0.02  # of the median noise
_ROUNDING = 1e-6  # of the first: what single precision leaves


def band_noise(X: np.ndarray) -> np.ndarray | None:
    """The deviation of what the other bands cannot predict of each band, if there are enough to tell.

    See Bioucas-Dias and Nascimento (2008), *Hyperspectral subspace identification*, IEEE Trans. Geosci.
    Remote Sens. 46.
    """
    n_pixels, n_bands = X.shape
    if n_bands < FEWEST_BANDS or n_pixels <= n_bands:
        return None
    products = X.T @ X
    size = np.sqrt(products.diagonal())
    size = np.where(size > 0, size, 1)
    precision = np.linalg.inv(products / size / size[:, None] + 1e-10 * np.eye(n_bands))
    return size / np.sqrt(precision.diagonal() * (n_pixels - n_bands))


def band_weights(X: np.ndarray) -> np.ndarray:
    """Weights that bring the noisier bands down to the median noise.

    A band that copies or interpolates others seems free of noise, but repeats theirs. It hardly counts.
    """
    noise = band_noise(X)
    if noise is None:
        return np.ones(X.shape[1])
    relative = noise / np.median(noise)
    return np.where(relative < _COPIED, _COPIED, 1 / np.maximum(relative, 1))


@dataclass(frozen=True)
class Subspace:
    """The principal axes of a scene, about the origin.

    Attributes
    ----------
    axes : ndarray of shape (n_bands, n_bands)
        Columns, the strongest first. The first points towards the pixels.
    strength : ndarray of shape (n_bands,)
        Their singular values, relative to the first.
    noise_edge : float
        The largest that white noise would have; 0 if the noise is unknown.
    """

    axes: np.ndarray
    strength: np.ndarray
    noise_edge: float

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.strength > _ROUNDING))

    def has_variability(self, n_materials: int) -> bool:
        """Whether there is more than noise beyond the materials' directions."""
        return n_materials < self.rank and bool(self.strength[n_materials] > _GAP * self.noise_edge)

    def count_materials(self) -> int:
        """The last direction that is plain to see, or that a gap sets off from variability or from noise."""
        own = self.strength[: self.rank]
        if 2 * self.rank <= len(self.strength):  # no noise at all
            return self.rank
        following = np.append(self.strength[1:], np.inf)[: self.rank]
        least_gap = np.where(following < _GAP_TO_NOISE * self.noise_edge, _GAP_TO_NOISE, _GAP)
        set_off = (own > least_gap * following) & (own > _FAINTEST)
        materials = (set_off | (own > _PLAIN)) & (own > 1.1 * self.noise_edge)
        return int(np.flatnonzero(materials).max(initial=0)) + 1


def stabilized(X: np.ndarray) -> np.ndarray:
    """Each pixel divided by the root of its brightness.

    Photon noise and variability grow with brightness, and would drown a dark material such as water.
    """
    return X / np.sqrt(np.linalg.norm(X, axis=1, keepdims=True))


def find_subspace(X: np.ndarray) -> Subspace:
    """The principal axes of pixels whose bands are weighted."""
    Y = stabilized(X)
    if len(Y) > Y.shape[1]:
        power, axes = np.linalg.eigh(Y.T @ Y)
        values, axes = np.sqrt(np.maximum(power[::-1], 0)), axes[:, ::-1]
    else:
        _, values, rows = np.linalg.svd(Y, full_matrices=False)
        axes = rows.T
    axes = axes * np.where(X.mean(axis=0) @ axes < 0, -1, 1)
    noise = band_noise(Y)
    edge = 0.0 if noise is None else np.median(noise) * np.sqrt(Y.shape).sum()  # Marchenko and Pastur
    return Subspace(axes, values / values[0], float(edge / values[0]))


def pixel_noise(X: np.ndarray, subspace: Subspace, n_materials: int) -> np.ndarray:
    """How far each pixel may stray from the mixing model, along any one axis.

    Within the subspace that cannot be seen, so it is taken from the strongest axis outside. Its variance
    is a constant (the sensor) plus a multiple of the squared brightness (the materials' variability).
    """
    brightness = np.linalg.norm(X, axis=1)
    least = 1e-3 * brightness  # any less only makes the search for facets slow
    if n_materials >= subspace.rank:
        return least
    stray = np.square(X @ subspace.axes[:, n_materials])
    relative = brightness / brightness.mean()
    sensor, variability = nnls(np.column_stack([1 / relative, relative]), stray / relative)[0]
    return np.maximum(np.sqrt(sensor + variability * relative**2), least)
