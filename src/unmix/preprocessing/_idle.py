"""Rows that say nothing of the mixing, but would put spikes into every learned density."""

from typing import Any

import numpy as np

from .._backend import LazyRows, Samples, column_sums, to_numpy

_QUIET = 0.2  # of the mean power
_ROWS = 2000


def without_repeats(X: Samples) -> Samples:
    """One row for each run of equal rows, if nearly all are held, as by a logger that outruns its sensors."""
    if not isinstance(X, np.ndarray) or np.count_nonzero(X[1:257, 0] == X[: min(256, len(X) - 1), 0]) < 2:
        return X
    runs = np.diff(np.flatnonzero((X[1:257] != X[: min(256, len(X) - 1)]).any(axis=1)))
    if len(runs) < 2 or np.count_nonzero(runs == 1) > len(runs) / 10:
        return X
    changes = np.concatenate([[True], (X[1:] != X[:-1]).any(axis=1)])
    return X[changes] if max(10 * X.shape[1], 200) < changes.sum() < 0.6 * len(X) else X


def _loud(Y: Any) -> Any:
    return column_sums((Y * Y).T) > _QUIET * Y.shape[1]


def without_shared_silence(Z: Samples, W: np.ndarray) -> Samples | None:
    """The loud rows of ``Z``, at unit power, if the outputs fall silent together beyond chance.

    That is padding, a pause, or a recorder left running. The descent would fit that one spike, or the
    noise within it, and not the sources.
    """
    if isinstance(Z, LazyRows) or len(W) == 1:
        return None
    Y = to_numpy(Z[:_ROWS]) @ W.T.astype(np.float32)
    (N, n), loud = Y.shape, _loud(Y).sum()
    excess = max(0.02, 0.3 / n)
    if loud > (1 - excess) * N:
        return None
    by_chance = _loud(np.column_stack([np.roll(y, k * N // n) for k, y in enumerate(Y.T)])).sum()
    if loud > (1 - excess) * by_chance or loud > by_chance - np.sqrt(by_chance):
        return None
    Z = Z[_loud(Z)]
    return Z / float((Z * Z).mean()) ** 0.5 if len(Z) >= 50 * n else None
