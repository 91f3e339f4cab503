"""Which voxels are analysed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from ..io import Grid, Volumes

_FIRST_VOLUMES = 8  # they show the head well enough, and a packed file need not be read to its end
_TISSUE = 0.3  # of the 98th percentile: air has under a tenth of that, and brain over half
_FEWEST_VOXELS = 50


def require_grid(image: Volumes, grid: Grid, owner: str, remedy: str) -> None:
    """Refuse an image whose voxels are not those of ``grid``, which is that of ``owner``."""
    if difference := image.grid.difference(grid):
        raise ValueError(f"{image.name} is not on the grid of {owner}: {difference}. {remedy}")


def _brain(volumes: np.ndarray) -> np.ndarray:
    """The bright voxels that vary, without thin parts such as the scalp. Centred data has no bright ones."""
    volumes = np.nan_to_num(volumes, posinf=0, neginf=0)
    varies, mean = np.ptp(volumes, axis=3) > 0, volumes.mean(axis=3)
    if not varies.any() or np.mean(mean[varies] < 0) > 0.25:
        return varies
    bright = mean > _TISSUE * np.percentile(mean[varies], 98)
    core = ndimage.binary_erosion(bright, border_value=1)
    opened = ndimage.binary_dilation(core, mask=bright)
    if opened.sum() < bright.sum() / 2:  # all of it is thin, as a ribbon of cortex is
        return bright & varies
    return ndimage.binary_fill_holes(opened) & varies


def _given_mask(mask: Any, run: Volumes) -> np.ndarray:
    image = Volumes.open(run.like((mask > 0).astype(np.uint8)) if isinstance(mask, np.ndarray) else mask)
    require_grid(image, run.grid, run.name, "Resample the mask to the run.")
    if image.n_volumes > 1:
        raise ValueError(f"The mask {image.name} has {image.n_volumes} volumes, and must have one.")
    return image.first(1)[..., 0] > 0


def find_mask(runs: Sequence[Volumes], given: Any = None) -> np.ndarray:
    """The ``given`` mask, or the voxels that are brain in most runs. Voxels that hold NaN are left out."""
    mask = None if given is None else _given_mask(given, runs[0])
    votes, finite = np.zeros(runs[0].grid.shape, int), np.ones(runs[0].grid.shape, bool)
    for run in runs:
        volumes = run.first(_FIRST_VOLUMES if mask is None else 1)
        finite &= np.isfinite(volumes).all(axis=3)
        if mask is None:
            votes += _brain(volumes)
    mask = finite & (votes > len(runs) / 2 if mask is None else mask)
    if (count := np.count_nonzero(mask)) < _FEWEST_VOXELS:
        where = f"No brain was found in {runs[0].name}: its mask" if given is None else "The mask"
        raise ValueError(f"{where} has {count} voxels, and at least {_FEWEST_VOXELS} are needed.")
    return mask


def unmask(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Rows over the mask's voxels, as float32 volumes ``(x, y, z, n_rows)`` that are 0 elsewhere."""
    volumes = np.zeros((*mask.shape, len(values)), np.float32, order="F")
    volumes[mask] = values.T
    return volumes
