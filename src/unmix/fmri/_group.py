"""The estimator for one run or many."""

import copy
import os
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._ica.estimator import ICA
from .._model_file import save_model
from .._utils.progress import Progress, progress_bar
from .._utils.resampling import RandomState
from .._utils.threads import own_threads
from .._utils.validation import require_order, require_positive
from .._utils.wording import argument
from ..io import Grid, Volumes, image_on, is_nifti
from ._dual_regression import Components, maps_of, timecourses_of, z_scores
from ._masking import find_mask, require_grid, unmask
from ._preparation import Prepared, drifts_of, prepare
from ._reduction import GroupPCA, Spectrum

_REGISTER = "Register all runs to one space, and resample them to one grid."


def _listed(runs: Any) -> list[Volumes]:
    single = is_nifti(runs) or isinstance(runs, str | os.PathLike | Volumes | np.ndarray)
    opened = [Volumes.open(run) for run in ([runs] if single or not isinstance(runs, Iterable) else runs)]
    if not opened:
        raise ValueError("Give at least one run.")
    return opened


class GroupICA(BaseEstimator):
    """Spatial ICA of fMRI: the maps that the runs of a group share, or those of a single run.

    Each run is masked, smoothed, detrended and scaled to the same noise in every voxel. Runs are read one at
    a time, so memory does not grow with their number. They must lie on one grid, and may differ in length.
    Motion correction and registration must be done before.

    Parameters
    ----------
    n_components : int, float or "auto"
        A number, a share of the variance, or as many as stand above the noise. For a group the last two
        give the median over the runs.
    mask : path, nibabel image or boolean array, optional
        The voxels to analyse. By default, those that are bright in most runs.
    smoothing_fwhm : float
        In millimetres. 0 for none, as for runs that are smoothed already.
    highpass : float
        In Hz. Slower drifts are removed; with 0, only each voxel's mean.
    t_r : float, optional
        The repetition time in seconds, if the headers are wrong.
    consensus : int
        The number of further fits to parts of the voxels, as in ``ICA``. With 0 there is no ``stability_``.
    random_state : int or Generator, optional
        Draws their starts and voxels. By default the draws are fixed.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_voxels)
        The maps over the mask's voxels, at unit variance, the strongest first. Their longer tail is positive.
    components_img_ : nibabel image of shape (x, y, z, n_components_)
        The maps as z-scores against their own background, and 0 outside the mask.
    z_maps_ : ndarray of shape (n_components_, n_voxels)
        The same, over the mask's voxels.
    timecourses_ : ndarray of shape (n_volumes, n_components_), or None
        For a single run. A group's come from ``transform`` or ``dual_regression``.
    stability_ : ndarray of shape (n_components_,), or None
        Each map's mean correlation between two fits. Above 0.8 is stable.
    mask_, mean_image_ : ndarray of shape (x, y, z)
    mask_img_ : nibabel image
    affine_ : ndarray of shape (4, 4)
    n_components_, n_runs_ : int
    converged_ : bool
    """

    def __init__(
        self,
        n_components: int | float | str = "auto",
        *,
        mask: Any = None,
        smoothing_fwhm: float = 6.0,
        highpass: float = 0.01,
        t_r: float | None = None,
        consensus: int = 10,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.mask = mask
        self.smoothing_fwhm = smoothing_fwhm
        self.highpass = highpass
        self.t_r = t_r
        self.consensus = consensus
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, runs: Any, y: Any = None) -> Self:
        """Find the maps of ``runs``: one or several paths of 4D NIfTI files, or nibabel images."""
        runs, asked = _listed(runs), require_order("auto" if self.n_components is None else self.n_components)
        if self.smoothing_fwhm:
            require_positive(self.smoothing_fwhm, "smoothing_fwhm")
        for run in runs:
            require_grid(run, runs[0].grid, runs[0].name, _REGISTER)
            drifts_of(run, self.t_r, self.highpass)  # refuses a run that is too short, before any is read
        mask = find_mask(runs, self.mask)
        with own_threads(), progress_bar(type(self).__name__, self.verbose) as progress:
            if len(runs) == 1:
                self._fit_one(runs[0], mask, asked, progress)
            else:
                self._fit_group(runs, mask, asked, progress)
        self.mask_, self.affine_, self.n_runs_ = mask, runs[0].grid.affine, len(runs)
        return self

    def _fit_one(self, run: Volumes, mask: np.ndarray, asked: Any, progress: Progress) -> None:
        progress("reading")
        prepared = self._prepare(run, mask)
        spectrum = Spectrum.of(prepared.data)
        progress("separating")
        self._separate(prepared.data, spectrum, spectrum.order(asked, prepared.data.shape[1]))
        timecourses = timecourses_of(prepared, self.components_)
        self.timecourses_: np.ndarray | None = timecourses
        self.z_maps_ = maps_of(prepared, timecourses)
        self.mean_image_ = prepared.mean_image.astype(np.float32)

    def _fit_group(self, runs: list[Volumes], mask: np.ndarray, asked: Any, progress: Progress) -> None:
        group = GroupPCA(asked, int(mask.sum()), len(runs))
        mean_image = np.zeros(mask.shape, np.float32)
        for number, run in enumerate(runs, 1):
            progress(f"reading run {number} of {len(runs)}")
            prepared = self._prepare(run, mask)
            group.add(prepared.data)
            mean_image += prepared.mean_image / len(runs)
            del prepared  # before the next is read
        progress("separating")
        self._separate(group.rows, Spectrum.of(group.rows), round(np.median(group.orders)))
        self.timecourses_, self.z_maps_, self.mean_image_ = None, z_scores(self.components_), mean_image

    def _prepare(self, run: Volumes, mask: np.ndarray) -> Prepared:
        return prepare(run, mask, self.smoothing_fwhm or 0, drifts_of(run, self.t_r, self.highpass))

    def _separate(self, rows: np.ndarray, spectrum: Spectrum, count: int) -> None:
        """ICA of the strongest principal components of ``rows``."""
        if count > (rank := len(spectrum.values)):
            raise ValueError(
                f"The data has rank {rank} once its drifts are removed, so {count} maps cannot be found. "
                f"Ask for at most {rank}, or leave {argument('n_components')} unset."
            )
        patterns = spectrum.patterns(rows, count).T
        ica = ICA(outliers=None, time_structure=False, orthogonal=True, signs="skew")
        ica.set_params(consensus=self.consensus, random_state=self.random_state).fit(patterns)
        maps = ica.transform(patterns)
        order = np.argsort(-spectrum.values[:count] @ ica.mixing_**2, kind="stable")
        self.components_ = np.ascontiguousarray(maps.T[order])
        self.stability_ = None if ica.stability_ is None else ica.stability_[order]
        self.n_components_, self.converged_ = ica.n_components_, ica.converged_

    @property
    def _grid(self) -> Grid:
        check_is_fitted(self)
        return Grid(self.mask_.shape, self.affine_)

    @property
    def components_img_(self) -> Any:
        return image_on(self._grid, unmask(self.z_maps_, self.mask_))

    @property
    def mask_img_(self) -> Any:
        return image_on(self._grid, self.mask_.astype(np.uint8))

    def _prepare_like_fitted(self, run: Volumes) -> Prepared:
        require_grid(run, self._grid, "the model", _REGISTER)
        return self._prepare(run, self.mask_)

    def transform(self, runs: Any) -> list[np.ndarray]:
        """For each run, the time courses of the maps, of shape ``(n_volumes, n_components_)``."""
        with own_threads():
            return [timecourses_of(self._prepare_like_fitted(run), self.components_) for run in _listed(runs)]

    def dual_regression(self, run: Any) -> Components:
        """One run's own version of the maps, and their time courses. The run need not be one of the fit."""
        run = Volumes.open(run)
        with own_threads():
            prepared = self._prepare_like_fitted(run)
            if prepared.freedom < self.n_components_:
                warnings.warn(
                    f"{run.name} has too few volumes to tell {self.n_components_} maps apart, so its own are "
                    f"mixtures of them. Ask for at most {prepared.freedom}.",
                    stacklevel=2,
                )
            timecourses = timecourses_of(prepared, self.components_)
            return Components(run.like(unmask(maps_of(prepared, timecourses), self.mask_)), timecourses)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to ``path``, for ``unmix.load_model``. The file holds no pickle."""
        check_is_fitted(self)
        stored = copy.copy(self)
        stored.mask = None if self.mask is None else self.mask_  # a path or an image may not be there later
        save_model(stored, path)
