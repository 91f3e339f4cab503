"""A run's own time courses and maps, given maps of the group.

See Nickerson, Smith, Ongur and Beckmann (2017), *Using dual regression to investigate network shape and
amplitude in functional connectivity analyses*, Front. Neurosci. 11.
"""

from typing import Any, NamedTuple

import numpy as np

from ._preparation import Prepared, voxel_noise

_ONE_DEVIATION = (0.1587, 0.5, 0.8413)  # the quantiles of a standard normal law at -1, 0 and 1


class Components(NamedTuple):
    """The components of one run.

    Attributes
    ----------
    maps : nibabel image of shape (x, y, z, n_components)
        z-scores, and 0 outside the mask.
    timecourses : ndarray of shape (n_volumes, n_components)
        For maps of unit variance, in units of a typical voxel's standard deviation.
    """

    maps: Any
    timecourses: np.ndarray


def z_scores(maps: np.ndarray) -> np.ndarray:
    """Each row against its own background: about its median, by the spread of its narrower side."""
    low, median, high = np.quantile(maps, _ONE_DEVIATION, axis=1, keepdims=True).astype(np.float32)
    spread = np.minimum(median - low, high - median)
    spread = np.maximum(spread, 1e-3 * maps.std(axis=1, keepdims=True))  # made-up maps may have no noise
    return (maps - median) / np.where(spread > 0, spread, 1)


def timecourses_of(run: Prepared, maps: np.ndarray) -> np.ndarray:
    """Each volume regressed on ``maps``, ``(n_components, n_voxels)``."""
    return np.linalg.solve((maps @ maps.T).astype(float), maps @ run.data.T).T


def maps_of(run: Prepared, timecourses: np.ndarray) -> np.ndarray:
    """Each voxel regressed on ``timecourses``, over the noise that they leave in it, as z-scores."""
    maps = np.linalg.pinv(timecourses).astype(np.float32) @ run.data
    explained = np.einsum("kv,kv->v", maps, (timecourses.T @ timecourses).astype(np.float32) @ maps)
    return z_scores(maps / voxel_noise(run.data, explained, run.freedom - timecourses.shape[1]))
