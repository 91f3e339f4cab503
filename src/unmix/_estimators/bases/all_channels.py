"""Whitening for the models that use every channel, however few sources they are asked for."""

import numpy as np

from ..._core.checks import Names
from ...moments.whitening import MAX_CHANNELS, Whitened, require_rank, whiten


def whiten_all(
    X: np.ndarray, n_components: int | None, names: Names, most_channels: int = MAX_CHANNELS
) -> tuple[Whitened, int]:
    """``X`` whitened at its full rank, and the number of sources: ``n_components``, or else that rank."""
    if len(X) < X.shape[1]:
        raise ValueError(
            f"X has {len(X)} samples (rows) and {X.shape[1]} channels (columns), and this model needs more "
            "samples than channels. If its rows are the channels, transpose it."
        )
    if X.shape[1] > most_channels:
        raise ValueError(f"This model takes at most {most_channels:,} channels, and X has {X.shape[1]:,}.")
    data = whiten(X, None, names)
    require_rank(data.whitening, n_components)
    return data, data.shape[1] if n_components is None else int(n_components)
