"""The bases of all estimators: one input check, one whitening, one order and sign, one model file."""

import os
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._backend import (
    RowMap,
    Samples,
    as_backend,
    is_lazy,
    is_tensor,
    like,
    minus_row,
    numpy_type,
    on_device,
    to_numpy,
    transform_rows,
)
from ._model_file import save_model
from ._optimize import Solution, Status
from ._utils.linalg import leading_phase, unit_rows
from ._utils.progress import Progress, progress_bar
from ._utils.threads import own_threads
from ._utils.validation import (
    Names,
    channel_names,
    component_numbers,
    finite_samples,
    require_count,
    require_edges,
    require_positive,
    require_rank,
    row_mask,
)
from ._utils.wording import transpose_it
from .preprocessing import Whitened, Whitening, whiten

SMALL_LAZY_VALUES = 2**24
"""So few values, as in joblib's memory maps, are simply read and give the in-memory result exactly."""

MAX_LOADED_VALUES = 2**28
"""The most values that an estimator without ``takes_lazy_rows`` loads from disk or from a cluster."""


def _labels(X: Any) -> list[str]:
    return [str(label) for label in getattr(X, "columns", [])]


class Separator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An estimator that turns ``(n_samples, n_channels)`` into ``(n_samples, n_components_)``.

    Everything that a fit learns is kept in attributes whose names end in an underscore, and those are
    what the model file stores. ``channels_`` has the names of the channels, if they came with any: a
    frame's labels of any type, or those in a file.
    """

    takes_complex: ClassVar[bool] = False
    takes_lazy_rows: ClassVar[bool] = False  # whether its solver is all sums over chunks
    is_iterative: ClassVar[bool] = True  # whether it has ``max_iter`` and ``tol``
    is_linear: ClassVar[bool] = False  # whether it has ``components_``, ``mixing_`` and ``remove``
    has_independent_outputs: ClassVar[bool] = True  # if all goes well; else only refits can check them
    keeps_levels: ClassVar[bool] = False  # whether its sources share a unit, so their levels compare

    # Parameters that only some estimators have, and what holds for the others.
    outliers: str | None = None
    device: str | None = None
    verbose: bool = False

    n_components: int | None
    max_iter: int
    tol: float
    n_components_: int

    @property
    def outlier_mask_(self) -> np.ndarray:
        """Which samples the fit rejected as outliers. The model keeps only their row numbers."""
        return row_mask(self.outlier_rows_, self.n_samples_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to ``path``, for ``unmix.load_model``. The file holds no pickle."""
        check_is_fitted(self)
        save_model(self, path)

    def _samples(self, X: Any, *, load: bool, min_samples: int = 1, name: str = "X") -> Samples:
        """``X`` with its shape and type checked. Unless told to ``load``, it stays where it lives."""
        samples = as_backend(X, allow_complex=self.takes_complex, min_samples=min_samples, name=name)
        if not load or isinstance(samples, np.ndarray):
            return samples
        if (size := len(samples) * samples.shape[1]) > MAX_LOADED_VALUES:
            raise ValueError(
                f"{type(self).__name__} needs {name} in memory, and does not load {size:,} values "
                f"(the limit is {MAX_LOADED_VALUES:,}). ICA, FastICA and Infomax read it in chunks; "
                f"or, if it does fit, pass np.array({name})."
            )
        return to_numpy(samples[:])

    def _samples_to_fit(self, X: Any, min_samples: int = 2) -> Samples:
        """Forget any earlier fit, check the common arguments, and return ``X`` for a solver."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if self.is_iterative:
            require_count(self.max_iter, "max_iter")
        if self.is_iterative and self.tol != 0:
            require_positive(self.tol, "tol")
        samples = self._samples(X, load=not self.takes_lazy_rows, min_samples=min_samples)
        if is_lazy(samples) and len(samples) * samples.shape[1] <= SMALL_LAZY_VALUES:
            samples = samples[:]
        self._check_channels(X, samples, reset=True)
        if hasattr(X, "columns"):
            self.channels_ = _labels(X)
        return samples if self.device is None else on_device(samples, self.device)

    def _samples_like_fitted(self, X: Any, *, load: bool = True) -> Samples:
        """``X`` as ``_samples`` gives it, if it has the channels of the fit."""
        check_is_fitted(self)
        samples = self._samples(X, load=load)
        names, given = getattr(self, "channels_", []), _labels(X)
        if given != names and set(given) == set(names):
            moved = [name for name, other in zip(given, names, strict=False) if name != other]
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                f"Feature names must be in the same order as they were in fit.\nOut of place: {moved}"
            )
        if hasattr(self, "feature_names_in_") or not names:
            self._check_channels(X, samples, reset=False)
        elif given and given != names and isinstance(X.columns[0], str):
            raise ValueError(f"The model was fitted on the channels {names}, and the data has {given}.")
        else:
            self._check_channels(samples, samples, reset=False)
        return samples

    def _sources_like_fitted(self, S: Any, *, load: bool = True) -> Samples:
        """``S`` as ``_samples`` gives it, if it has a column for each source of the fit."""
        check_is_fitted(self)
        sources = self._samples(S, load=load, name="S")
        if sources.shape[1] != self.n_components_:
            raise ValueError(
                f"S has {sources.shape[1]} columns, but the model has {self.n_components_} sources."
            )
        return sources

    def _check_channels(self, X: Any, samples: Samples, *, reset: bool) -> None:
        if reset:
            self.n_features_in_ = samples.shape[1]
        named = hasattr(X, "columns")  # scikit-learn's check is slow, and has nothing to say of a plain array
        if named or hasattr(self, "feature_names_in_") or samples.shape[1] != self.n_features_in_:
            columns = X if named else np.empty((0, samples.shape[1]))
            validate_data(self, columns, skip_check_array=True, reset=reset)

    def _whiten(self, X: Samples, names: Names) -> Whitened:
        """Select the samples to fit, and whiten them."""
        return whiten(X, self.n_components, outliers=self.outliers, names=names)

    def _whiten_all(self, X: Samples, names: Names, most_channels: int | None = None) -> Whitened:
        """The same at full rank, for a model that uses every channel however few sources it is asked for."""
        if len(X) < X.shape[1]:
            raise ValueError(
                f"The data has {len(X)} samples (rows) and {X.shape[1]} channels (columns), and this model "
                f"needs more samples than channels. If its rows are the channels, {transpose_it()}."
            )
        if most_channels is not None and X.shape[1] > most_channels:
            raise ValueError(f"This model takes at most {most_channels:,} channels, not {X.shape[1]:,}.")
        data = whiten(X, outliers=self.outliers, names=names)
        require_rank(data.whitening.rank, self.n_components)
        return data

    def _record(self, data: Whitened, solution: Solution) -> None:
        """Keep the facts of the samples and of the search, and warn if that fell short."""
        self.rank_, self.n_samples_ = data.whitening.rank, len(data.X)
        self.outlier_rows_, self.n_glitches_ = data.outlier_rows, len(data.outlier_rows)
        if not self.is_iterative:
            return
        self.n_iter_, self.status_ = int(solution.n_iter), str(solution.status)
        self.converged_ = solution.converged
        if solution.converged:
            return
        if solution.status is Status.STALLED:
            ended, advice = "stalled", "No step improves the fit any further: raise tol."
        else:
            ended, advice = "stopped", "Raise max_iter, or ask for fewer components."
        warnings.warn(
            f"{type(self).__name__} {ended} after {solution.n_iter} steps with a residual of "
            f"{solution.residual:.2g}, above tol={self.tol:g}. {advice}",
            ConvergenceWarning,
            stacklevel=3,
        )

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def conventional_order(mixing: np.ndarray, whitening: Whitening) -> tuple[np.ndarray, np.ndarray]:
    """The order of the columns of ``mixing`` by explained variance, and then each one's sign (or phase)."""
    order = np.argsort(-np.linalg.norm(mixing / whitening.scale[:, None], axis=0), kind="stable")
    deviation = np.where(whitening.deviation > 0, whitening.deviation, 1)
    return order, leading_phase(mixing[:, order] / deviation[:, None])


def given_start(components: ArrayLike, whitening: Whitening) -> np.ndarray:
    """A user's ``components_init`` for the channels, as unit rows that act on the whitened ones."""
    W, shape = finite_samples(components, name="components_init"), whitening.matrix.shape
    if W.shape != shape:
        raise ValueError(f"components_init must be (n_components, n_channels), here {shape}, not {W.shape}.")
    W = W @ whitening.basis
    if not W.any(axis=1).all() or np.linalg.matrix_rank(unit_rows(W), tol=1e-6) < len(W):
        raise ValueError(
            "components_init is singular: on the data, one of its outputs is a mixture of the others."
        )
    return unit_rows(W)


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
        The number of directions in X that stand above its quantization noise.
    outlier_mask_ : ndarray of bool, shape (n_samples,)
        The samples that the fit rejected as outliers. The mean and the unit variance are those of the
        others. ``outliers=None``, which every estimator takes, rejects none.
    n_glitches_ : int
        Their number.
    n_iter_, status_, converged_
        Of an iterative method: its steps; "converged", "stalled" or "out of steps"; and whether the first.
    """

    is_linear = True

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        """Find an unmixing matrix for the whitened data. It may have fewer rows than columns."""
        raise NotImplementedError

    def _describe(self, data: Whitened, solution: Solution, order: np.ndarray) -> None:
        """Set further fitted attributes. Component k is row ``order[k]`` of the solution, rescaled."""

    def fit(self, X: ArrayLike, y: Any = None, *, edges: ArrayLike = ()) -> Self:
        """Estimate the unmixing of ``X``, of shape ``(n_samples, n_channels)``. ``y`` is ignored.

        ``edges`` are the rows at which time starts anew: the first of each epoch or run, or after a
        segment that was left out. No frame or filter of ``ICA`` reaches across one.
        """
        samples = self._samples_to_fit(X)
        edges = require_edges(edges, len(samples))
        with own_threads(), progress_bar(type(self).__name__, self.verbose) as progress:
            data = replace(self._whiten(samples, channel_names(X)), edges=edges)
            solution = self._solve(data, progress)
            order = self._adopt(solution.estimate, data.whitening)
            self._describe(data, solution, order)
        self._record(data, solution)
        return self

    def _arrange(
        self, W: np.ndarray, mixing: np.ndarray, whitening: Whitening
    ) -> tuple[np.ndarray, np.ndarray]:
        """The order in which to put the unit rows of ``W``, and then the sign of each."""
        return conventional_order(mixing, whitening)

    def _adopt(self, unmixing: np.ndarray, whitening: Whitening) -> np.ndarray:
        """Store the result by the shared convention, and return the order in which its rows were put."""
        W = unit_rows(unmixing)
        mixing = whitening.basis @ (np.linalg.inv(W) if W.shape[0] == W.shape[1] else np.linalg.pinv(W))
        order, phase = self._arrange(W, mixing, whitening)
        W = W[order] * phase[:, None]
        self.components_, self.mixing_ = W @ whitening.matrix, np.ascontiguousarray(mixing[:, order] / phase)
        self.mean_, self.n_components_ = whitening.mean, len(W)
        return order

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

    def _map_rows(self, samples: Samples, function: RowMap, names: Names, out: Any) -> Any:
        """``function`` of the samples, chunk by chunk."""
        return transform_rows(samples, function, names, out=out)

    def transform(self, X: ArrayLike, *, out: Any = None) -> np.ndarray:
        """The sources of ``X``, of shape ``(n_samples, n_components_)``.

        A Dask array gives a lazy Dask array, and a tensor a tensor. ``out`` may be an array to write
        to, such as a memory map or an HDF5 or Zarr array.
        """
        return self._map_rows(self._samples_like_fitted(X, load=False), self._unmix, channel_names(X), out)

    def inverse_transform(self, S: ArrayLike) -> np.ndarray:
        """The recording that the sources ``S`` make, of shape ``(n_samples, n_channels)``."""
        sources = self._sources_like_fitted(S, load=False)
        return transform_rows(sources, self._mix, name="S")

    def remove(self, X: ArrayLike, components: ArrayLike, *, out: Any = None) -> np.ndarray:
        """``X`` without some components, given by number or as a mask. Nothing else changes.

        That holds after a reduction too. A pandas frame comes back as a frame. ``out`` is as in
        ``transform``.
        """
        samples = self._samples_like_fitted(X, load=False)
        chosen = np.asarray(sorted(components) if isinstance(components, set) else components)
        if chosen.dtype == bool and chosen.shape == (self.n_components_,):
            chosen = np.flatnonzero(chosen)
        numbers = np.array(component_numbers(chosen.ravel().tolist(), self.n_components_), int)
        return _framed(X, self._map_rows(samples, partial(self._subtract, numbers), channel_names(X), out))


def _product(block: Any, matrix: np.ndarray) -> Any:
    """``block @ matrix`` in double precision, wherever the block lives."""
    dtype = np.result_type(numpy_type(block), matrix, float)
    return (like(block, block, dtype) if is_tensor(block) else block) @ like(block, matrix, dtype)


def _framed(X: Any, values: np.ndarray) -> Any:
    """``values`` with the index and columns of ``X``, if that is a pandas frame."""
    return type(X)(values, index=X.index, columns=X.columns) if hasattr(X, "iloc") else values


class MixingFirstSeparator(LinearSeparator):
    """A model that estimates its mixing matrix A, for which ``_solve`` returns the pseudo-inverse of A.

    The true sources have unit variance, which fixes the scale of ``mixing_``. Their estimates have less.
    """

    def _adopt(self, unmixing: np.ndarray, whitening: Whitening) -> np.ndarray:
        A = np.linalg.pinv(unmixing)
        order, sign = conventional_order(whitening.basis @ A, whitening)
        A = A[:, order] * sign
        self.mixing_, self.mean_, self.n_components_ = whitening.basis @ A, whitening.mean, len(order)
        self._adopt_estimate(A, whitening, order, sign)
        return order

    def _adopt_estimate(
        self, A: np.ndarray, whitening: Whitening, order: np.ndarray, sign: np.ndarray
    ) -> None:
        """Set ``components_`` and whatever else estimates the sources, which have just been put in order."""
        raise NotImplementedError
