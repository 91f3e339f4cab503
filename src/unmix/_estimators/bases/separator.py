"""What all estimators share: the input check, the record of convergence, and saving."""

import os
import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._blocks import Samples, Stream, as_stream, as_tensor, is_tensor, numpy_type, to_numpy
from ..._core.checks import as_samples, require_count, require_positive
from .model_file import save_model

SMALL_STREAM_VALUES = 2**24
"""So few values, as in joblib's memory maps, are simply read and give the in-memory result exactly."""

MAX_LOADED_VALUES = 2**28
"""The most values that an estimator without ``takes_streams`` loads from disk or from a cluster."""


def _labels(X: Any) -> list[str]:
    return [str(label) for label in getattr(X, "columns", [])]


class Separator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An estimator that turns ``(n_samples, n_channels)`` into ``(n_samples, n_components_)``.

    Everything that a fit learns is kept in attributes whose names end in an underscore, and those are
    what the model file stores. ``channels_`` has the names of the channels, if they came with any: a
    frame's labels of any type, or those in a file.
    """

    takes_complex: ClassVar[bool] = False
    takes_streams: ClassVar[bool] = False  # whether its solver is all sums over blocks
    n_components_: int

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to ``path``, for ``unmix.load_model``. The file holds no pickle."""
        check_is_fitted(self)
        save_model(self, path)

    def _samples(self, X: Any, *, load: bool, min_samples: int = 1, name: str = "X") -> Samples:
        """``X`` with its shape and type checked. Unless told to ``load``, it stays where it lives."""
        samples = as_tensor(X) if is_tensor(X) else as_stream(X)
        if samples is None:
            return as_samples(X, allow_complex=self.takes_complex, min_samples=min_samples, name=name)
        outline = np.broadcast_to(np.zeros((), numpy_type(samples)), tuple(samples.shape))
        as_samples(outline, allow_complex=self.takes_complex, min_samples=min_samples, name=name)
        if load and outline.size > MAX_LOADED_VALUES:
            raise ValueError(
                f"{type(self).__name__} needs {name} in memory, and does not load {outline.size:,} values "
                f"(the limit is {MAX_LOADED_VALUES:,}). ICA, FastICA and Infomax read it in runs; "
                f"or, if it does fit, pass np.array({name})."
            )
        return to_numpy(samples[:]) if load else samples

    def _samples_to_fit(self, X: Any) -> Samples:
        """Forget any earlier fit, check the common arguments, and return ``X`` for a solver."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if hasattr(self, "max_iter"):
            require_count(self.max_iter, "max_iter")
        if hasattr(self, "tol") and self.tol != 0:
            require_positive(self.tol, "tol")
        samples = self._samples(X, load=not self.takes_streams, min_samples=2)
        if isinstance(samples, Stream) and len(samples) * samples.shape[1] <= SMALL_STREAM_VALUES:
            samples = samples[:]
        self._check_channels(X, samples, reset=True)
        if hasattr(X, "columns"):
            self.channels_ = _labels(X)
        return samples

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
            raise ValueError(f"The model was fitted on the channels {names}, and X has {given}.")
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

    def _record_convergence(self, n_iter: int, converged: bool, residual: float) -> None:
        self.n_iter_, self.converged_ = int(n_iter), bool(converged)
        if not converged:
            warnings.warn(
                f"{type(self).__name__} stopped after {n_iter} steps with a residual of {residual:.2g}, "
                f"above tol={self.tol:g}. Raise max_iter, or ask for fewer components.",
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
