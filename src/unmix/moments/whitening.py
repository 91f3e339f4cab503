"""The one whitening: automatic rank, reduction to fewer components, and the whitened samples."""

from dataclasses import dataclass

import numpy as np

from .._blocks import map_shares, pieces
from .._blocks.shuffle import fair_places, fair_rows
from .._core.checks import Names, require_count, require_finite, working_type
from .._core.linalg import adjoint, leading_phase
from .rounding import rounding_step
from .summary import Summary, summarize, typical_row

MAX_CHANNELS = 10_000
_PROBE_ROWS = 4096
_RESOLVED = 1e-12  # of the largest eigenvalue of the correlation
_ABOVE_ROUNDING = 4  # times the variance of rounding


@dataclass(frozen=True)
class Whitening:
    """z = matrix (x - mean) has unit covariance, and x - mean = basis z within the kept subspace."""

    mean: np.ndarray
    matrix: np.ndarray
    basis: np.ndarray
    deviation: np.ndarray
    scale: np.ndarray  # per channel: the size shared by the channels of its kind and unit


@dataclass(frozen=True)
class Whitened:
    """A recording with its whitening. Solvers take from it the form of the samples that they need."""

    X: np.ndarray
    whitening: Whitening

    @property
    def shape(self) -> tuple[int, int]:
        """``(n_samples, n_components)``."""
        return len(self.X), len(self.whitening.matrix)

    def in_order(self) -> np.ndarray:
        """The whitened samples in their order in time, in double precision."""
        return self._whitened(working_type(self.X), None)

    def shuffled(self) -> np.ndarray:
        """The whitened samples in single precision, ordered so that every head is a fair subsample."""
        single = np.dtype(np.complex64 if self.X.dtype.kind == "c" else np.float32)
        return self._whitened(single, fair_places(len(self.X)))

    def _whitened(self, dtype: np.dtype, places: np.ndarray | None) -> np.ndarray:
        Z, columns = np.empty(self.shape, dtype), np.ascontiguousarray(self.whitening.matrix.T)
        offset = self.whitening.mean @ columns
        whole_row = np.dtype((np.void, Z.strides[0]))  # lets NumPy move a row as one item

        def fill(share: slice) -> None:
            X = self.X[share]
            for rows in pieces(X):
                block = X[rows].astype(columns.dtype, copy=False) @ columns
                block -= offset
                if places is None:
                    Z[share][rows] = block
                else:
                    Z.view(whole_row).put(places[share][rows], block.astype(dtype).view(whole_row))

        map_shares(fill, self.X.shape)
        return Z


def shared_scale(summary: Summary, n_samples: int) -> np.ndarray:
    """Per channel, the typical deviation of the channels of its kind and unit.

    Arrays carry no units, so kinds are told apart by gaps of 30 times or more in size. A group that is
    small and shares nothing with the others is no other unit: its channels are nearly dead.
    """
    deviation = summary.deviation
    live = np.argsort(-deviation, kind="stable")[: np.count_nonzero(deviation)]
    scale, size = np.ones_like(deviation), deviation.max()
    for group in np.split(live, 1 + np.flatnonzero(deviation[live[1:]] < deviation[live[:-1]] / 30)):
        shared = abs(np.delete(summary.correlation[group], group, axis=1)).max(initial=0)
        if group[0] == live[0] or shared > max(0.1, 4.5 / np.sqrt(n_samples)):
            size = deviation[group[len(group) // 2]]
        scale[group] = size
    return scale


def _principal_axes(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1] / leading_phase(vectors[:, ::-1])


def _full_whitening(summary: Summary, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and basis, for standardized channels, of every direction that stands above rounding."""
    correlation, live = summary.correlation, summary.deviation > 0
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < 0.05:  # else not even the coarsest rounding accounts for a direction
        step = rounding_step(X[fair_rows(len(X), _PROBE_ROWS)]) / np.where(live, summary.deviation, 1)
        noise = np.sqrt(np.minimum(_ABOVE_ROUNDING * step**2 / 12, 0.05) + _RESOLVED * values[-1])
        power, axes = _principal_axes(correlation / noise / noise[:, None])
        if power[-1] <= 1:
            axes, root = axes[:, power > 1] * live[:, None], np.sqrt(power[power > 1])
            return adjoint(axes / root) / noise, noise[:, None] * axes * root
    # The symmetric root does not depend on how the eigenvectors happen to come out.
    root = np.sqrt(values)
    return (vectors / root) @ adjoint(vectors), (vectors * root) @ adjoint(vectors)


def find_whitening(summary: Summary, X: np.ndarray, n_components: int | None) -> Whitening:
    """The whitening of the ``n_components`` strongest directions, or of all that are real."""
    if not summary.deviation.any():
        raise ValueError("Every channel of X is constant, so there is nothing to separate.")
    matrix, basis = _full_whitening(summary, X)
    rank, scale = len(matrix), shared_scale(summary, len(X))
    deviation = np.where(summary.deviation > 0, summary.deviation, 1)
    if n_components is not None and n_components > rank:
        raise ValueError(
            f"X has rank {rank}, so {n_components} sources cannot be recovered. "
            f"Pass n_components={rank}, or leave it unset."
        )
    if n_components is not None and n_components < rank:
        weight = summary.deviation / scale
        power, axes = _principal_axes(summary.correlation * weight * weight[:, None])
        matrix = adjoint(axes[:, :n_components] / np.sqrt(power[:n_components])) * weight
        basis = summary.correlation @ adjoint(matrix)
    return Whitening(summary.mean, matrix / deviation, basis * deviation[:, None], summary.deviation, scale)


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


def whiten(X: np.ndarray, n_components: int | None = None, names: Names = None) -> Whitened:
    """Check the values of a numeric ``(n_samples, n_channels)`` array, and whiten it."""
    _check_shape(*X.shape, n_components)
    with np.errstate(invalid="ignore"):
        origin = typical_row(X[fair_rows(len(X), 64)].astype(working_type(X)))
    summary = summarize(X, origin)
    if not np.isfinite(summary.deviation).all():
        require_finite(X, names)
        raise ValueError("The values of X are too large to be summed in double precision. Scale them down.")
    return Whitened(X, find_whitening(summary, X, n_components))
