"""Whitening for the models that use every channel, however few sources they are asked for."""

import numpy as np

from .._core.checks import Names, require_count
from ..moments.whitening import Whitened, whiten


def whiten_all(X: np.ndarray, n_components: int | None, names: Names) -> tuple[Whitened, int]:
    """``X`` whitened at its full rank, and the number of sources: ``n_components``, or else that rank."""
    if len(X) < X.shape[1]:
        raise ValueError(
            f"X has {len(X)} samples (rows) and {X.shape[1]} channels (columns), and this model needs more "
            "samples than channels. If its rows are the channels, transpose it."
        )
    data = whiten(X, None, names)
    rank = data.shape[1]
    if n_components is not None and require_count(n_components, "n_components") > rank:
        raise ValueError(
            f"X has rank {rank}, so {n_components} sources cannot be recovered. "
            f"Ask for at most {rank} components, or leave n_components unset."
        )
    return data, rank if n_components is None else int(n_components)
