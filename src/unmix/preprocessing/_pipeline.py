"""From a recording to whitened samples: checks, moments, rank, outliers and reduction."""

from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from .._backend import (
    Samples,
    as_backend,
    centred,
    is_lazy,
    like,
    map_rows,
    refuse_bad_values,
    stratified_order,
    subsample,
    to_numpy,
)
from .._utils.validation import (
    Names,
    channel_names,
    require_choice,
    require_count,
    require_order,
    require_rank,
    row_mask,
)
from .._utils.wording import argument, transpose_it
from ._order import count_for
from ._outliers import find_outliers
from ._whitening import Whitening, find_whitening, measure_moments, typical_row

MAX_CHANNELS = 10_000
CACHED_VALUES = 2**26
"""The most whitened values that are held in memory when the recording itself is not."""


def _project(mean: np.ndarray, columns: np.ndarray, dtype: np.dtype, X: Any) -> Any:
    """(X - mean) @ columns, taken in the precision of ``columns``."""
    chunk = centred(X, mean, columns.dtype)
    return like(X, chunk @ like(chunk, columns), dtype)


@dataclass(frozen=True)
class Whitened:
    """A recording with its whitening. As an array, it is the whitened samples.

    Attributes
    ----------
    X : array of shape (n_samples, n_channels)
        The recording, with the mean in place of each outlier, so that all samples keep their places in time.
    whitening : Whitening
    outlier_rows : ndarray of int
        The row numbers of the outliers.
    edges : ndarray of int
        The rows at which time starts anew.
    """

    X: Samples
    whitening: Whitening
    outlier_rows: np.ndarray
    edges: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @property
    def shape(self) -> tuple[int, int]:
        """``(n_samples, n_components)``."""
        return len(self.X), len(self.whitening.matrix)

    @property
    def outlier_mask(self) -> np.ndarray:
        """Which samples are outliers."""
        return row_mask(self.outlier_rows, len(self.X))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.in_order(), dtype)

    def in_order(self, rows: slice = slice(None)) -> np.ndarray:
        """The whitened samples in their order in time, in double precision and in main memory."""
        mean, columns = self.whitening.mean, np.ascontiguousarray(self.whitening.matrix.T)
        return to_numpy(map_rows(partial(_project, mean, columns, columns.dtype), self.X[rows]))

    def single_precision(self, places: np.ndarray | None = None) -> Samples:
        """The whitened samples in float32, on the recording's backend, with row t at ``places[t]``."""
        mean, columns = self.whitening.mean, np.ascontiguousarray(self.whitening.matrix.T)
        single = np.dtype(np.complex64 if mean.dtype.kind == "c" else np.float32)
        size = self.whitening.deviation
        if abs(columns * size[:, None]).max() < 100 and size.max() < 1e20 and abs(columns).max() < 1e20:
            columns = columns.astype(single)  # well conditioned, so this costs no digit that matters
        return map_rows(partial(_project, mean, columns, single), self.X, places)

    def shuffled(self) -> Samples:
        """The same, ordered so that the first k are a subsample, for any k. Lazy rows cache one."""
        if not is_lazy(self.X):
            return self.single_precision(stratified_order(len(self.X)))
        Z, (N, n) = self.single_precision(), self.shape
        rows = subsample(Z, min(max(N // 16, 4 * n * n, 50_000), CACHED_VALUES // n, N // 2))
        return replace(Z, cached=map_rows(lambda chunk: chunk, rows, stratified_order(len(rows))))


def _check_shape(n_samples: int, n_channels: int, n_components: int | None) -> None:
    if n_components is None and n_samples < n_channels:
        raise ValueError(
            f"The data has {n_samples} samples (rows) and {n_channels} channels (columns). If its rows are "
            f"the channels, {transpose_it()}. If it is wide on purpose, set {argument('n_components')}."
        )
    if n_components is not None and require_count(n_components, "n_components") > n_channels:
        raise ValueError(
            f"The data has {n_channels} channels, so its rank is at most that, "
            f"and too low for {argument('n_components', n_components)}."
        )
    if n_channels > MAX_CHANNELS:
        raise ValueError(
            f"The data has {n_channels:,} channels, and the limit is {MAX_CHANNELS:,}. Is it transposed?"
        )


def whiten(
    X: Any,
    n_components: int | None = None,
    *,
    outliers: str | None = "auto",
    mixed_units: bool = True,
    names: Names = None,
) -> Whitened:
    """Centre and decorrelate a recording, and scale it to unit variance, as every estimator does first.

    Directions that hold only quantization noise are dropped, whatever the channels' units.

    Parameters
    ----------
    X : array of shape (n_samples, n_channels)
        Real or complex; in memory, on disk, on Dask or on a GPU.
    n_components : int, optional
        Keep only the strongest principal components. By default, as many as the rank.
    outliers : "auto" or None
        ``"auto"`` rejects samples that dominate the covariance and belong to no source. ``None`` keeps all.
    mixed_units : bool
        With ``n_components``, take channels of very different sizes to be in other units, and weigh them
        alike. ``False`` gives plain PCA.
    names : list of str, optional
        Of the channels, for error messages. A data frame gives its own.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 2)) @ [[1, 2, 3], [0, 1, 1]]
    >>> white = whiten(X)
    >>> white.whitening.rank, np.allclose(np.cov(white, rowvar=False, bias=True), np.eye(2))
    (2, True)
    """
    names = channel_names(X) if names is None else names
    X = as_backend(X, allow_complex=True, min_samples=2)
    _check_shape(len(X), X.shape[1], n_components)
    rows = subsample(X, max(2048, 30 * (n_components or X.shape[1])))
    moments = measure_moments(X, typical_row(rows))
    if not np.isfinite(moments.deviation).all():
        refuse_bad_values(X, names)
        raise ValueError("The values are too large to be summed in double precision. Scale them down.")
    if np.any((moments.deviation > 0) & (moments.deviation < 1e-290)):
        raise ValueError("The values are too small for double precision. Scale them up.")
    whitening, outlier_rows = find_whitening(moments, n_components, rows, mixed_units), np.empty(0, int)
    if outliers is not None:
        require_choice(outliers, "outliers (unless None)", ["auto"])
        rule, outlier_rows = find_outliers(X, rows, whitening, n_components)
        if rule is not None:
            X = map_rows(rule, X)
            whitening = find_whitening(measure_moments(X, rule.inliers.mean), n_components, rows, mixed_units)
    require_rank(whitening.rank, n_components)
    return Whitened(X, whitening, outlier_rows)


def choose_order(X: Any, n_components: Any, *, outliers: str | None = "auto", names: Names = None) -> int:
    """The number of principal components that ``n_components`` asks for.

    That is a number itself, a share of the variance, or "auto" for those above the noise floor.
    """
    if isinstance(require_order(n_components), Integral):
        return int(n_components)
    X = as_backend(X, allow_complex=True, min_samples=2)
    if len(X) >= X.shape[1]:
        whitening = whiten(X, outliers=outliers, names=names).whitening
    else:
        rank = whiten(X, 1, outliers=None, names=names).whitening.rank
        whitening = whiten(X, rank, outliers=None).whitening
    variances = np.linalg.svdvals(whitening.basis / whitening.scale[:, None]) ** 2
    return count_for(n_components, variances, max(X.shape))
