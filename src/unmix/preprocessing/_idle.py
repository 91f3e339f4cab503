"""Idle rows, which say nothing of the mixing: padding, held values, and a silence that all sources share."""

from typing import Any

import numpy as np

from .._backend import Samples, column_sums, is_lazy, to_numpy
from ._whitening import typical_row

MOST_PADDING = 0.4  # of the rows
_QUIET = 0.2  # of the mean power
_JUDGED_ROWS = 2000


def _repeats(X: np.ndarray) -> np.ndarray:
    """Which rows equal the row before."""
    same = np.zeros(len(X), bool)
    rows = 1 + np.flatnonzero(X[1:, 0] == X[:-1, 0])
    same[rows] = (X[rows] == X[rows - 1]).all(axis=1)
    return same


def padding_row(X: np.ndarray, most: float = MOST_PADDING) -> np.ndarray | None:
    """The one row that fills gaps, if any: it repeats, or holds one value such as -9999 in every channel.

    It may make up the fraction ``most`` of the rows.
    """
    suspect = _repeats(X)
    if X.shape[1] > 1:
        rows = np.flatnonzero(X[:, 0] == X[:, -1])
        suspect[rows] |= (X[rows] == X[rows, :1]).all(axis=1)
    if np.count_nonzero(suspect) < 2:
        return None
    row = typical_row(X[suspect])
    padded = (row == X).all(axis=1)
    return row if padded[suspect].mean() >= 0.8 and padded.mean() <= most else None


def without_held_rows(X: Samples) -> Samples:
    """Each row of an array once, if nearly all are repeated, as by a logger that outruns its sensors."""
    if not isinstance(X, np.ndarray) or np.count_nonzero(repeats := _repeats(X[:257])) < 2:
        return X
    lengths = np.diff(np.flatnonzero(~repeats)[1:])
    if len(lengths) < 2 or np.mean(lengths == 1) > 0.1:
        return X
    fresh = ~_repeats(X)
    return X[fresh] if max(10 * X.shape[1], 200) < fresh.sum() < 0.6 * len(X) else X


def _loud(Y: Any) -> Any:
    return column_sums((Y * Y).T) > _QUIET * Y.shape[1]


def without_shared_silence(Z: Samples, W: np.ndarray) -> Samples:
    """The loud rows of shuffled, whitened ``Z`` at unit power, if the outputs of ``W`` fall silent together.

    That is a pause, or a recorder left running. Learned densities would fit that one spike, and not the
    sources. Sparse sources are silent together too, but only as often as chance has it.
    """
    if is_lazy(Z) or len(W) == 1:
        return Z
    Y = to_numpy(Z[:_JUDGED_ROWS]) @ W.T.astype(np.float32)
    (N, n), n_loud = Y.shape, _loud(Y).sum()
    share = 1 - max(0.02, 0.3 / n)
    if n_loud > share * N:
        return Z
    shifted_apart = np.column_stack([np.roll(y, k * N // n) for k, y in enumerate(Y.T)])
    by_chance = _loud(shifted_apart).sum()
    if n_loud > min(share * by_chance, by_chance - 4 * np.sqrt(by_chance)):
        return Z
    loud = Z[_loud(Z)]
    return loud / float((loud * loud).mean()) ** 0.5 if len(loud) >= 50 * n else Z
