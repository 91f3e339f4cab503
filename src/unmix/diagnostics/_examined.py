"""The part of a recording that a diagnosis examines, and a model's outputs on it."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._backend import (
    add_up,
    cache_chunks,
    column_sums,
    edges_among,
    equal_slices,
    map_rows,
    refuse_bad_values,
    spread_edges,
    spread_segments,
)
from .._ica.series import Series, segments_between
from .._ica.time_structure import SHORT_SEGMENT, colour, has_memory, middle
from .._utils.validation import channel_names, require_edges, require_finite
from ..preprocessing import whiten, without_held_rows

MAX_VALUES = 2**25
"""Of a longer recording, segments with this many values in all are examined."""

FEW_VALUES = 2**20
"""Of so many values, a few copies need no thought of memory."""

_N_BLOCKS = 32
_SORTED = 5.0  # the variance of the blocks' means over that of exchangeable rows, which is 1 +- 0.25
_COLOURED = 0.3  # see ``colour``: sorted rows have about 0, and series 0.8 or more


@dataclass(frozen=True)
class Examined:
    """Rows of a recording in memory.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_channels)
    y : ndarray of shape (n_rows,), or None
        The rows' labels, for a model that is fitted to any.
    edges : ndarray of int
        The rows at which time starts anew.
    n_samples : int
        The length of the whole recording.
    share : float
        The part of it that these rows are.
    """

    X: np.ndarray
    y: np.ndarray | None
    edges: np.ndarray
    n_samples: int
    share: float

    @classmethod
    def of(cls, model: Any, X: ArrayLike, y: ArrayLike | None, edges: ArrayLike) -> Self:
        """``X`` after its checks. If it has more than ``MAX_VALUES``, segments from start to end."""
        samples = model._samples_like_fitted(X, load=False)
        N, n_channels = samples.shape
        if N < 10:
            raise ValueError(f"X has {N} samples, and a diagnosis needs at least 10.")
        labels = None if y is None else np.asarray(y)
        if labels is not None and len(labels) != N:
            raise ValueError(f"y must hold one label for each of the {N} samples, not {len(labels)}.")
        # Segments are a copy, and the refits copy half of them again.
        n_rows = N if N * n_channels <= MAX_VALUES else min(MAX_VALUES // n_channels, N // 2)
        edges = spread_edges(require_edges(edges, N), N, n_rows)
        rows = spread_segments(samples, n_rows)
        try:
            require_finite(rows)
        except ValueError:
            refuse_bad_values(samples, channel_names(X))  # which names the row of the whole
            raise
        if labels is not None:
            return cls(rows, spread_segments(labels, n_rows), edges, N, len(rows) / N)
        return cls(rows if len(edges) else without_held_rows(rows), None, edges, N, len(rows) / N)


def own_generator() -> np.random.Generator:
    """Fixed random numbers. With a small seed they could be the very ones that made simulated data."""
    return np.random.default_rng(0x9E3779B97F4A7C15)


def n_outliers_of(model: Any) -> int:
    """How many samples the fit rejected as outliers. A model of a stream keeps no count."""
    return getattr(model, "n_glitches_", 0)


def identifiable_of(model: Any) -> np.ndarray:
    """Which components the fit itself found identifiable. All of them, if it does not say."""
    return getattr(model, "identifiable_", np.ones(model.n_components_, bool))


def sources_of(model: Any, X: np.ndarray) -> np.ndarray:
    """The outputs of ``model``. Of a linear one, those of its matrix, in single precision."""
    if not model.is_linear:
        with warnings.catch_warnings(action="ignore"):  # of an array in place of the frame that was fitted
            return np.array(model.transform(X))

    def unmix(block: np.ndarray) -> np.ndarray:
        S = model._centred(block) @ model.components_.T
        return S.astype(np.complex64 if S.dtype.kind == "c" else np.float32)

    return map_rows(unmix, X)


def standardized(S: np.ndarray) -> np.ndarray:
    """``S`` with mean 0 and variance 1, in place. A column that is constant becomes 0."""
    chunks = list(cache_chunks(S))
    S -= add_up(column_sums(S[rows]) / np.float64(len(S)) for rows in chunks).astype(S.dtype)
    variance = add_up(column_sums(abs(S[rows]) ** 2) / np.float64(len(S)) for rows in chunks)
    S /= np.sqrt(np.where(variance > 0, variance, np.inf)).astype(S.real.dtype)
    return S


@dataclass(frozen=True)
class Outputs:
    """A model's standardized outputs in single precision, without the rows that are outliers.

    Attributes
    ----------
    series : Series
    outliers : ndarray of int
        The rows of the examined part that were left out.
    shuffled : bool
        Whether the rows came sorted or grouped by their values, and have been put in a random order.
    """

    series: Series
    outliers: np.ndarray
    shuffled: bool = False

    @classmethod
    def of(cls, model: Any, examined: Examined, beside: np.ndarray) -> Self:
        """The outputs, followed by a column for each further unmixing row in ``beside``."""
        S = sources_of(model, examined.X)
        if len(beside):
            S = np.hstack([S, map_rows(lambda x: (model._centred(x) @ beside.T).astype(S.dtype), examined.X)])
        outliers, edges = np.empty(0, int), examined.edges
        if n_outliers_of(model):
            outliers = whiten(S, len(S) if len(S) < S.shape[1] else None).outlier_rows
        if len(outliers):
            inliers = np.delete(np.arange(len(S)), outliers)
            S, edges = S[inliers], edges_among(inliers, edges)
        Y = standardized(S).astype(np.complex64 if S.dtype.kind == "c" else np.float32, order="C", copy=False)
        if (constant := np.flatnonzero(~Y.any(axis=0))).size:
            raise ValueError(f"Component {constant[0]} is constant on X, so there is nothing to diagnose.")
        return cls(Series(Y, segments_between(len(Y), edges)), outliers)

    def unsorted(self) -> Self:
        """These outputs, shuffled if their rows are sorted or grouped: no block of those is a fair sample."""
        Y = self.series.Z
        if len(Y) < 4 * _N_BLOCKS or Y.dtype.kind == "c":
            return self
        means = np.array([Y[rows].mean(axis=0) for rows in equal_slices(len(Y), _N_BLOCKS)])
        segment = Y[middle(len(Y), max(SHORT_SEGMENT, 16 * Y.shape[1]))]
        if means.var(axis=0).max() * len(Y) / _N_BLOCKS < _SORTED:
            return self
        if has_memory(segment) or colour(segment) > _COLOURED:
            return self
        shuffled = Y[own_generator().permutation(len(Y))]
        return replace(self, series=Series(shuffled, np.array([[0, len(Y)]])), shuffled=True)
