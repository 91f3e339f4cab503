"""From a run to the matrix that is decomposed: mask, smooth, detrend and scale."""

import threading
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .._backend import slices
from .._utils.threads import parallel_map
from .._utils.validation import require_positive
from .._utils.wording import argument
from ..io import Volumes
from ._reduction import Spectrum

_FWHM = np.sqrt(8 * np.log(2))  # of a Gaussian of unit deviation
_FEWEST_VOLUMES = 5  # beyond the drifts
_CHUNK_VALUES = 2**18
_SPECTRUM_VOXELS = 2**14
_PRIOR_FREEDOM = 2
_LEAST_NOISE = 1e-4  # of a voxel's variance: less is lost to single precision
_CONSTANT = 1e-6  # of a voxel's size: what single precision leaves of no variation


def slow_drifts(n_volumes: int, t_r: float | None, highpass: float) -> np.ndarray:
    """Orthonormal cosines ``(n_drifts, n_volumes)`` below ``highpass`` Hz, the constant first.

    Without a repetition time, the three slowest stand for a curved trend.
    """
    count = 1 if not highpass else 3 if t_r is None else int(2 * n_volumes * t_r * highpass) + 1
    half_cycles, times = np.arange(min(count, n_volumes)), np.arange(n_volumes) + 0.5
    cosines = np.cos(np.pi / n_volumes * np.outer(half_cycles, times))
    return cosines / np.linalg.norm(cosines, axis=1, keepdims=True)


def drifts_of(run: Volumes, t_r: float | None, highpass: float) -> np.ndarray:
    """The ``slow_drifts`` of a run, if they leave enough of it. ``t_r`` overrules its header."""
    for name, value in ("highpass", highpass), ("t_r", t_r):
        if value:
            require_positive(value, name)
    if run.n_volumes == 1:
        raise ValueError(f"{run.name} is a single volume. A run is one 4D file with all of its volumes.")
    drifts = slow_drifts(run.n_volumes, t_r or run.t_r, highpass)
    if run.n_volumes - len(drifts) < _FEWEST_VOLUMES:
        advice = f" Check its repetition time, or lower {argument('highpass')}." if len(drifts) > 2 else ""
        raise ValueError(
            f"{run.name} has {run.n_volumes} volumes, of which its mean and drifts take {len(drifts)}, "
            f"and at least {_FEWEST_VOLUMES} must be left.{advice}"
        )
    return drifts


class _Smoother:
    """Smooths within a mask and picks its voxels: one matrix product for each axis of its bounding box."""

    def __init__(self, mask: np.ndarray, deviations: np.ndarray) -> None:
        self.box = ndimage.find_objects(mask.view(np.uint8))[0]
        inside = mask[self.box]
        self.outside = ~inside.T
        self.places = np.ravel_multi_index(np.nonzero(inside), inside.shape, order="F")
        self.kernels = [
            ndimage.gaussian_filter(np.eye(length, dtype=np.float32), (0, deviation), mode="constant")
            for length, deviation in zip(inside.shape, deviations, strict=True)
        ]

    def __call__(self, block: np.ndarray) -> np.ndarray:
        """``(n_volumes, n_voxels)`` from ``(x, y, z, n_volumes)``."""
        B = block[self.box].T.astype(np.float32, order="C")
        np.copyto(B, 0, where=self.outside)
        along_x, along_y, along_z = self.kernels
        with np.errstate(invalid="ignore", over="ignore"):  # the caller names bad values
            B = along_y @ (B.reshape(-1, len(along_x)) @ along_x).reshape(B.shape)
            B = along_z @ B.reshape(len(B), len(along_z), -1)
        return B.reshape(len(B), -1).take(self.places, axis=1)


def require_finite_voxels(block: np.ndarray, mask: np.ndarray, first_volume: int, name: str) -> None:
    """Refuse NaN and infinity within the mask, naming the first such value's place."""
    if (bad := np.argwhere(~np.isfinite(block) & mask[..., None])).size:
        *voxel, volume = bad[0].tolist()
        raise ValueError(
            f"{name} holds {block[*bad[0]]} at voxel {tuple(voxel)} of volume {first_volume + volume}. "
            "Repair it, or give a mask without that voxel."
        )


def voxel_noise(data: np.ndarray, explained: np.ndarray, freedom: int) -> np.ndarray:
    """Each voxel's noise over the typical one, given the sum of squares that a model has ``explained``.

    Few degrees of ``freedom`` give a poor estimate, so it is drawn towards the median.
    """
    total = np.einsum("tv,tv->v", data, data)
    left = np.maximum(total - explained, _LEAST_NOISE * total)
    left[total == 0] = typical = np.median(left[total > 0])
    trust = max(freedom, 0) / (max(freedom, 0) + _PRIOR_FREEDOM)
    return (left / typical) ** (trust / 2)


def _scale_to_equal_noise(data: np.ndarray, freedom: int) -> None:
    """Divide each voxel by what the strongest principal components leave of it, as MELODIC does.

    At unit variance, a strong network would have a flat top, and would no longer add to the others.
    """
    sample = data[:, :: -(-data.shape[1] // _SPECTRUM_VOXELS)]
    spectrum = Spectrum.of(np.ascontiguousarray(sample))
    count = min(spectrum.order("auto", sample.shape[1]), freedom // 2)
    scores = spectrum.vectors[:, :count].T.astype(np.float32) @ data
    data /= voxel_noise(data, np.einsum("kv,kv->v", scores, scores), freedom - count)


class Prepared(NamedTuple):
    """A run as it is decomposed.

    Attributes
    ----------
    data : float32 ndarray of shape (n_volumes, n_voxels)
        Each voxel has about the same noise, or is 0 if constant. Then each volume's mean is taken away.
    freedom : int
        The number of volumes, less that of the drifts.
    mean_image : ndarray of shape (x, y, z)
    """

    data: np.ndarray
    freedom: int
    mean_image: np.ndarray


def standardized(
    run: Volumes, mask: np.ndarray, fwhm: float, drifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The smoothed, detrended voxels at unit variance, and the mean image.

    ``run`` is read once. Only the mask's voxels are ever held for all volumes.
    """
    smooth = _Smoother(mask, fwhm / _FWHM / run.voxel_size)
    data = np.empty((run.n_volumes, np.count_nonzero(mask)), np.float32)
    total, lock = np.zeros(mask.shape, order="F"), threading.Lock()

    def take(volumes: slice, block: np.ndarray) -> None:
        data[volumes] = smooth(block)
        if not np.isfinite(data[volumes, 0]).all():  # the products spread a bad value over its volume
            require_finite_voxels(block, mask, volumes.start, run.name)
        with np.errstate(invalid="ignore"), lock:
            np.add(total, block.sum(axis=3, dtype=np.float32), out=total)

    def standardize(voxels: slice) -> None:
        Y, cosines = data[:, voxels], drifts.astype(np.float32)
        size = abs(Y[0])
        Y -= Y[0].copy()  # exactly, so that a large baseline costs no precision
        Y -= cosines.T @ (cosines @ Y)
        deviation = np.sqrt(np.einsum("tv,tv->v", Y, Y) / len(Y))
        Y /= np.where(deviation > _CONSTANT * size, deviation, np.inf)

    run.for_each_block(take)
    parallel_map(standardize, slices(data.shape[1], max(_CHUNK_VALUES // len(data), 256)))
    return data, np.nan_to_num(total / len(data), posinf=0, neginf=0)


def prepare(run: Volumes, mask: np.ndarray, fwhm: float, drifts: np.ndarray) -> Prepared:
    """The matrix to decompose, without the ``drifts``, and smoothed by ``fwhm`` millimetres."""
    data, mean_image = standardized(run, mask, fwhm, drifts)
    if not data.any():
        raise ValueError(f"{run.name} does not vary within the mask, so there is nothing to separate.")
    _scale_to_equal_noise(data, len(data) - len(drifts))
    data -= data.mean(axis=1, keepdims=True)
    return Prepared(data, len(data) - len(drifts), mean_image)
