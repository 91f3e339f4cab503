"""Taking components out of a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backend import slices
from .._utils.validation import component_numbers, require_finite
from ..io import Volumes
from ._preparation import drifts_of


def regress_out(
    run: Any,
    timecourses: np.ndarray,
    remove: Sequence[int],
    *,
    highpass: float = 0.01,
    t_r: float | None = None,
) -> Any:
    """A run without some components, as a float32 NIfTI image.

    Every voxel is regressed on all time courses together, and only the part of those to ``remove`` is
    subtracted, so what they share with the others stays. FSL calls this non-aggressive denoising. Nothing
    is smoothed or filtered, and each voxel keeps its mean. One that holds NaN stays as it is.

    Parameters
    ----------
    run : path or nibabel image
    timecourses : ndarray of shape (n_volumes, n_components)
    remove : list of int
    highpass, t_r : float
        As in ``GroupICA``. Slower drifts are part of the regression, and stay.
    """
    volumes, timecourses = Volumes.open(run), np.asarray(timecourses, float)
    if timecourses.ndim != 2 or len(timecourses) != volumes.n_volumes:
        raise ValueError(
            f"{volumes.name} has {volumes.n_volumes} volumes, and the time courses have shape "
            f"{timecourses.shape}. They need a row for each volume."
        )
    require_finite(timecourses, name="timecourses")
    chosen = component_numbers(remove, timecourses.shape[1])
    timecourses = timecourses - timecourses.mean(axis=0)
    drifts = drifts_of(volumes, t_r, highpass)
    estimator = np.linalg.pinv(np.hstack([timecourses, drifts.T]))[chosen]

    values = np.empty((*volumes.grid.shape, volumes.n_volumes), np.float32, order="F")
    volumes.for_each_block(lambda part, block: np.copyto(values[..., part], block, "unsafe"))
    series = values.reshape(-1, volumes.n_volumes, order="F")
    for voxels in slices(len(series), 2**12):
        Y = series[voxels]
        with np.errstate(invalid="ignore"):
            amounts = (Y - Y[:, :1]) @ estimator.T  # the constant is a regressor, and this keeps zeros exact
        Y -= np.nan_to_num(amounts, posinf=0, neginf=0) @ timecourses[:, chosen].T
    return volumes.like(values, in_time=True)
