"""The one way from a recording to whitened samples: checks, moments, rank, reduction and glitches."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._backend import (
    LazyRows,
    Samples,
    centred,
    like,
    map_rows,
    stratified_order,
    subsample,
    to_numpy,
)
from .._backend.transform import refuse_bad_values
from .._utils.validation import Names, require_count
from ._outliers import Taming, find_taming, give_back, survey
from ._whitening import Whitening, find_whitening, measure_moments, typical_row

MAX_CHANNELS = 10_000
HEAD_VALUES = 2**26
"""The most whitened values that are held in memory when the recording itself is not."""


def _project(mean: np.ndarray, columns: np.ndarray, dtype: np.dtype, X: Any) -> Any:
    """(X - mean) @ columns, taken in the precision of ``columns``."""
    block = centred(X, mean, columns.dtype)
    return like(X, block @ like(block, columns), dtype)


@dataclass(frozen=True)
class Whitened:
    """A recording with its whitening. Solvers take from it the form of the samples that they need.

    Attributes
    ----------
    X : the recording, with any glitches tamed.
    whitening : Whitening
    n_glitches : int
        How many rows were set aside.
    """

    X: Samples
    whitening: Whitening
    n_glitches: int = 0
    _recording: "_Recording | None" = None
    _taming: Taming | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """``(n_samples, n_components)``."""
        return len(self.X), len(self.whitening.matrix)

    def in_order(self, rows: slice = slice(None)) -> np.ndarray:
        """The whitened samples in their order in time, in double precision and in main memory."""
        mean, columns = self.whitening.mean, np.ascontiguousarray(self.whitening.matrix.T)
        return to_numpy(map_rows(partial(_project, mean, columns, columns.dtype), self.X[rows]))

    def shuffled(self) -> Samples:
        """The whitened samples in single precision, such that every head ``[:k]`` is a fair subsample."""
        mean, columns = self.whitening.mean, np.ascontiguousarray(self.whitening.matrix.T)
        single = np.dtype(np.complex64 if mean.dtype.kind == "c" else np.float32)
        size = self.whitening.deviation
        if abs(columns * size[:, None]).max() < 100 and size.max() < 1e20 and abs(columns).max() < 1e20:
            columns = columns.astype(single)  # well conditioned, so this costs no digit that matters
        project = partial(_project, mean, columns, single)
        if not isinstance(self.X, LazyRows):
            return map_rows(project, self.X, stratified_order(len(self.X)))
        Z, (N, n) = self.X.map(project), self.shape
        head = subsample(Z, min(max(N // 16, 4 * n * n, 50_000), HEAD_VALUES // n, N // 2))
        return replace(Z, head=map_rows(lambda rows: rows, head, stratified_order(len(head))))

    def reconsidered(self, unmixing: np.ndarray) -> "Whitened | None":
        """The data to fit again, if rows were set aside that the sources of ``unmixing`` explain."""
        if self._recording is None or self._taming is None or self._taming.lenient:
            return None
        filters, patterns = unmixing @ self.whitening.matrix, self.whitening.basis @ np.linalg.pinv(unmixing)
        taming = give_back(self._taming, self._recording.X, self._recording.probe, filters, patterns)
        if (n_glitches := survey(taming, self._recording.X)[0]) == self.n_glitches:
            return None
        again = self._recording.whitened(taming, n_glitches)
        return again if again.shape[1] >= self.shape[1] else None  # a vast row would drown the other sources


@dataclass(frozen=True)
class _Recording:
    """A recording as it came, with what is needed to whiten it under any taming."""

    X: Samples
    probe: np.ndarray
    whitening: Whitening  # of all rows
    n_components: int | None

    def whitened(self, taming: Taming | None, n_glitches: int) -> Whitened:
        if taming is None or n_glitches == 0:
            return Whitened(self.X, require_rank(self.whitening, self.n_components))
        X = map_rows(taming, self.X)
        whitening = find_whitening(measure_moments(X, taming.origin), self.n_components, self.probe)
        return Whitened(X, require_rank(whitening, self.n_components), n_glitches, self, taming)


def _check_shape(n_samples: int, n_channels: int, n_components: int | None) -> None:
    if n_components is None and n_samples < n_channels:
        raise ValueError(
            f"X has {n_samples} samples (rows) and {n_channels} channels (columns). If its rows are the "
            "channels, transpose it. If it is wide on purpose, set n_components."
        )
    if n_components is not None and require_count(n_components, "n_components") > n_channels:
        raise ValueError(
            f"n_components={n_components}, but X has {n_channels} channels, so its rank is at most that."
        )
    if n_channels > MAX_CHANNELS:
        raise ValueError(
            f"X has {n_channels:,} channels, and the limit is {MAX_CHANNELS:,}. Is it transposed?"
        )


def require_rank(whitening: Whitening, n_components: int | None) -> Whitening:
    """``whitening``, if it has room for that many components."""
    if n_components is not None and require_count(n_components, "n_components") > whitening.rank:
        raise ValueError(
            f"X has rank {whitening.rank}, so {n_components} sources cannot be recovered. "
            f"Ask for at most {whitening.rank} components, or leave n_components unset."
        )
    return whitening


def whiten(
    X: Samples, n_components: int | None = None, names: Names = None, *, tame: bool = True
) -> Whitened:
    """Check the values of numeric ``(n_samples, n_channels)`` data, and whiten it."""
    _check_shape(len(X), X.shape[1], n_components)
    probe = subsample(X, max(2048, 30 * (n_components or X.shape[1])))
    summary = measure_moments(X, typical_row(probe))
    if not np.isfinite(summary.deviation).all():
        refuse_bad_values(X, names)
        raise ValueError("The values of X are too large to be summed in double precision. Scale them down.")
    if np.any((summary.deviation > 0) & (summary.deviation < 1e-290)):
        raise ValueError("The values of X are too small for double precision. Scale them up.")
    whitening = find_whitening(summary, n_components, probe)
    taming = find_taming(X, probe, whitening, n_components) if tame else None
    n_glitches = 0 if taming is None else survey(taming, X)[0]
    return _Recording(X, probe, whitening, n_components).whitened(taming, n_glitches)
