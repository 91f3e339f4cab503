"""Silence that all sources share: padding, a pause, or a recorder left running.

Such rows say nothing of the mixing, but they put one spike into every density, and the descent then
fits that spike, or the noise within it, and not the sources.
"""

from typing import Any

import numpy as np

from .._blocks import Samples, Stream, to_numpy

_QUIET = 0.2  # of the mean power
_ROWS = 2000


def _loud(Y: Any) -> Any:
    return (Y * Y).mean(1) > _QUIET


def without_shared_silence(Z: Samples, W: np.ndarray) -> Samples | None:
    """The loud rows of ``Z``, at unit power, if the outputs fall silent together beyond chance."""
    if isinstance(Z, Stream) or len(W) == 1:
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
