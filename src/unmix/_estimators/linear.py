"""The base of all linear estimators: one whitening, one order and sign, and the maps between X and S."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._blocks import map_shares, pieces
from .._core.checks import Names, as_samples, channel_names, require_finite
from .._core.linalg import leading_phase, unit_rows
from .._core.progress import Progress, progress_bar
from .._core.threads import own_threads
from .._solvers.solution import Solution
from ..moments.whitening import Whitened, Whitening, whiten
from .base import Separator


def conventional_order(mixing: np.ndarray, whitening: Whitening) -> tuple[np.ndarray, np.ndarray]:
    """The order of the columns of ``mixing`` by explained variance, and then each one's sign (or phase)."""
    order = np.argsort(-np.linalg.norm(mixing / whitening.scale[:, None], axis=0), kind="stable")
    deviation = np.where(whitening.deviation > 0, whitening.deviation, 1)
    return order, leading_phase(mixing[:, order] / deviation[:, None])


def map_rows(
    X: np.ndarray, function: Callable[[np.ndarray], np.ndarray], names: Names = None, name: str = "X"
) -> np.ndarray:
    """``function`` of the rows of ``X``, piece by piece, refusing bad values. Single precision is kept."""
    empty = function(X[:0])
    single = X.dtype.newbyteorder("=") in (np.float32, np.complex64)
    dtype = (np.complex64 if empty.dtype.kind == "c" else np.float32) if single else empty.dtype
    result = np.empty((len(X), empty.shape[1]), dtype)

    def fill(share: slice) -> bool:
        for rows in pieces(X[share]):
            if not np.isfinite(block := X[share][rows]).all():
                return False
            result[share][rows] = function(block)
        return True

    if not all(map_shares(fill, X.shape)):
        require_finite(X, names, name=name)
    return result


class LinearSeparator(Separator):
    """An estimator of the model X = S A^T + mean. A subclass supplies :meth:`_solve`.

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
    """

    n_components: int | None

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        """Find an unmixing matrix for the whitened data. It may have fewer rows than columns."""
        raise NotImplementedError

    def _whiten(self, X: np.ndarray, names: Names) -> Whitened:
        return whiten(X, self.n_components, names)

    def _describe(self, data: Whitened, unmixing: np.ndarray) -> None:
        """Set further fitted attributes, given the whitened data's unmixing matrix in its final order."""

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the unmixing of ``X``, of shape ``(n_samples, n_channels)``. ``y`` is ignored."""
        samples = self._samples_to_fit(X)
        with own_threads(), progress_bar(type(self).__name__, getattr(self, "verbose", False)) as progress:
            data = self._whiten(samples, channel_names(X))
            solution = self._solve(data, progress)
            self._describe(data, self._adopt(solution.unmixing, data.whitening))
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

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The sources of ``X``, of shape ``(n_samples, n_components_)``."""
        samples = self._samples_like_fitted(X)
        columns = np.ascontiguousarray(self.components_.T)
        return map_rows(samples, lambda x: (x - self.mean_) @ columns, channel_names(X))

    def inverse_transform(self, S: ArrayLike) -> np.ndarray:
        """The recording that the sources ``S`` make, of shape ``(n_samples, n_channels)``."""
        check_is_fitted(self)
        sources = as_samples(S, allow_complex=self.takes_complex, name="S")
        if sources.shape[1] != self.n_components_:
            raise ValueError(
                f"S has {sources.shape[1]} columns, but the model has {self.n_components_} sources."
            )
        columns = np.ascontiguousarray(self.mixing_.T)
        return map_rows(sources, lambda s: s @ columns + self.mean_, name="S")

    def remove(self, X: ArrayLike, components: ArrayLike) -> np.ndarray:
        """``X`` without the numbered components. Nothing else changes, even after a reduction.

        A pandas frame comes back as a frame.
        """
        samples = self._samples_like_fitted(X)
        chosen = np.unique(np.asarray(sorted(components) if isinstance(components, set) else components))
        if chosen.size and (
            chosen.dtype.kind not in "iu" or chosen[0] < 0 or chosen[-1] >= self.n_components_
        ):
            raise ValueError(
                f"Components are numbered from 0 to {self.n_components_ - 1}, "
                f"so {np.asarray(components).tolist()} cannot be removed."
            )
        filters, patterns = self.components_[chosen.astype(int)].T, self.mixing_[:, chosen.astype(int)].T
        cleaned = map_rows(samples, lambda x: x - ((x - self.mean_) @ filters) @ patterns, channel_names(X))
        return _like(X, cleaned)


def _like(X: Any, values: np.ndarray) -> Any:
    return type(X)(values, index=X.index, columns=X.columns) if hasattr(X, "iloc") else values
