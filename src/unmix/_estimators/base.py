"""What all estimators share: the input check, the record of convergence, and saving."""

import os
import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.checks import as_samples, require_count, require_positive
from .model_file import save_model


class Separator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An estimator that turns ``(n_samples, n_channels)`` into ``(n_samples, n_components_)``.

    Everything that a fit learns is kept in attributes whose names end in an underscore, and those are
    what the model file stores.
    """

    takes_complex: ClassVar[bool] = False
    n_components_: int

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to ``path``, for :func:`unmix.load_model`. The file holds no pickle."""
        check_is_fitted(self)
        save_model(self, path)

    def _samples_to_fit(self, X: Any) -> np.ndarray:
        """Forget any earlier fit, check the common arguments, and return ``X`` as an array."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if hasattr(self, "max_iter"):
            require_count(self.max_iter, "max_iter")
        if hasattr(self, "tol"):
            require_positive(self.tol, "tol")
        samples = as_samples(X, allow_complex=self.takes_complex, min_samples=2)
        validate_data(self, X if hasattr(X, "columns") else samples, skip_check_array=True)
        return samples

    def _samples_like_fitted(self, X: Any) -> np.ndarray:
        """``X`` as an array, if it has the channels of the fit."""
        check_is_fitted(self)
        samples = as_samples(X, allow_complex=self.takes_complex)
        names = list(getattr(self, "feature_names_in_", []))
        if hasattr(X, "columns") and list(X.columns) != names and set(X.columns) == set(names):
            moved = [name for name, other in zip(X.columns, names, strict=False) if name != other]
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                f"Feature names must be in the same order as they were in fit.\nOut of place: {moved}"
            )
        validate_data(self, X if hasattr(X, "columns") else samples, skip_check_array=True, reset=False)
        return samples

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
