"""The input check that all measures and tests share."""

from typing import Any

import numpy as np

from .._core.checks import as_samples, channel_names, describe_channel, require_finite
from .._core.columns import varies


def varying_columns(X: Any, *, min_samples: int = 2, min_columns: int = 2) -> np.ndarray:
    """``X`` as a finite ``(n_samples, n_columns)`` array of its own type, with no constant column."""
    samples, names = as_samples(X, min_samples=min_samples), channel_names(X)
    if samples.shape[1] < min_columns:
        raise ValueError(
            "X has one column, and dependence needs at least two. "
            "Pass the variables side by side: np.column_stack([x, y])."
        )
    require_finite(samples, names)
    if (constant := np.flatnonzero(~varies(samples))).size:
        raise ValueError(f"In X, {describe_channel(constant[0], names)} is constant. Drop that column.")
    return samples
