"""The base of all linear estimators: one whitening, one order and sign, and the maps between X and S."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._blocks import Samples, is_tensor, like, minus_row, numpy_type, on_device
from ..._core.checks import Names, channel_names
from ..._core.linalg import leading_phase, unit_rows
from ..._core.progress import Progress, progress_bar
from ..._core.solution import Solution
from ..._core.threads import own_threads
from ...moments.whitening import Whitened, Whitening, whiten
from .row_maps import map_rows
from .separator import Separator


def conventional_order(mixing: np.ndarray, whitening: Whitening) -> tuple[np.ndarray, np.ndarray]:
    """The order of the columns of ``mixing`` by explained variance, and then each one's sign (or phase)."""
    order = np.argsort(-np.linalg.norm(mixing / whitening.scale[:, None], axis=0), kind="stable")
    deviation = np.where(whitening.deviation > 0, whitening.deviation, 1)
    return order, leading_phase(mixing[:, order] / deviation[:, None])


class LinearSeparator(Separator):
    """An estimator of the model X = S A^T + mean. A subclass supplies ``_solve``.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_channels)
        The unmixing matrix: ``S = (X - mean_) @ components_.T``. The sources have unit variance and
        are ordered by the variance that they explain.
    mixing_ : ndarray of shape (n_channels, n_components_)
        Each source's pattern, in the units of X. The first channel that carries a source strongly,
        relative to its own size, carries it with a positive sign.
    mean_ : ndarray of shape (n_channels,)
    n_components_ : int
    rank_ : int
        The number of directions in X that stand above its rounding.
    n_glitches_ : int
        How many wild rows the fit set aside. The mean and the unit variance are those of the others.
    """

    n_components: int | None

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        """Find an unmixing matrix for the whitened data. It may have fewer rows than columns."""
        raise NotImplementedError

    def _whiten(self, X: Samples, names: Names) -> Whitened:
        return whiten(X, self.n_components, names)

    def _describe(self, data: Whitened, unmixing: np.ndarray) -> None:
        """Set further fitted attributes, given the whitened data's unmixing matrix in its final order."""

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the unmixing of ``X``, of shape ``(n_samples, n_channels)``. ``y`` is ignored."""
        samples = self._samples_to_fit(X)
        if (device := getattr(self, "device", None)) is not None:
            samples = on_device(samples, device)
        with own_threads(), progress_bar(type(self).__name__, getattr(self, "verbose", False)) as progress:
            data = self._whiten(samples, channel_names(X))
            solution = self._solve(data, progress)
            if (again := data.reconsidered(solution.unmixing)) is not None:
                solution = self._solve(data := again, progress)
            unmixing = self._adopt(solution.unmixing, data.whitening)
            self._describe(data, unmixing)
            if solution.identifiable is not None:
                order = abs(unmixing.conj() @ unit_rows(solution.unmixing).T).argmax(axis=1)
                self.identifiable_ = solution.identifiable[order]
        self.rank_, self.n_glitches_ = data.whitening.rank, data.n_glitches
        if hasattr(self, "max_iter"):
            self._record_convergence(solution.n_iter, solution.converged, solution.residual)
        return self

    def _adopt(self, unmixing: np.ndarray, whitening: Whitening) -> np.ndarray:
        """Store the result by the shared convention, and return ``unmixing`` as it then stands."""
        W = unit_rows(unmixing)
        mixing = whitening.basis @ (np.linalg.inv(W) if W.shape[0] == W.shape[1] else np.linalg.pinv(W))
        order, phase = conventional_order(mixing, whitening)
        W = W[order] * phase[:, None]
        self.components_, self.mixing_ = W @ whitening.matrix, np.ascontiguousarray(mixing[:, order] / phase)
        self.mean_, self.n_components_ = whitening.mean, len(W)
        return W

    def _sources(self, centred: Any, chosen: slice | np.ndarray = slice(None)) -> Any:
        """The ``chosen`` sources of a block of centred samples."""
        return _product(centred, self.components_[chosen].T)

    def _centred(self, block: Any) -> Any:
        return minus_row(block, self.mean_)

    def _unmix(self, block: Any) -> Any:
        return self._sources(self._centred(block))

    def _mix(self, block: Any) -> Any:
        return minus_row(mixed := _product(block, self.mixing_.T), -self.mean_, mixed)

    def _subtract(self, chosen: np.ndarray, block: Any) -> Any:
        return block - _product(self._sources(self._centred(block), chosen), self.mixing_[:, chosen].T)

    def transform(self, X: ArrayLike, *, out: Any = None) -> np.ndarray:
        """The sources of ``X``, of shape ``(n_samples, n_components_)``.

        A Dask array gives a lazy Dask array, and a tensor a tensor. ``out`` may be an array to write
        to, such as a memory map or an HDF5 or Zarr array.
        """
        return map_rows(self._samples_like_fitted(X, load=False), self._unmix, channel_names(X), out=out)

    def inverse_transform(self, S: ArrayLike) -> np.ndarray:
        """The recording that the sources ``S`` make, of shape ``(n_samples, n_channels)``."""
        sources = self._sources_like_fitted(S, load=False)
        return map_rows(sources, self._mix, name="S")

    def remove(self, X: ArrayLike, components: ArrayLike, *, out: Any = None) -> np.ndarray:
        """``X`` without some components, given by number or as a mask. Nothing else changes.

        That holds after a reduction too. A pandas frame comes back as a frame. ``out`` is as in
        ``transform``.
        """
        samples = self._samples_like_fitted(X, load=False)
        chosen = np.asarray(sorted(components) if isinstance(components, set) else components)
        is_mask = chosen.dtype == bool and chosen.shape == (self.n_components_,)
        chosen = np.flatnonzero(chosen) if is_mask else np.unique(chosen)
        if chosen.size and (
            chosen.dtype.kind not in "iu" or chosen[0] < 0 or chosen[-1] >= self.n_components_
        ):
            raise ValueError(
                f"Components are numbered from 0 to {self.n_components_ - 1}, "
                f"so {np.asarray(components).tolist()} cannot be removed."
            )
        return _framed(
            X, map_rows(samples, partial(self._subtract, chosen.astype(int)), channel_names(X), out=out)
        )


def _product(block: Any, matrix: np.ndarray) -> Any:
    """``block @ matrix`` in double precision, wherever the block lives."""
    dtype = np.result_type(numpy_type(block), matrix, float)
    return (like(block, block, dtype) if is_tensor(block) else block) @ like(block, matrix, dtype)


def _framed(X: Any, values: np.ndarray) -> Any:
    return type(X)(values, index=X.index, columns=X.columns) if hasattr(X, "iloc") else values
