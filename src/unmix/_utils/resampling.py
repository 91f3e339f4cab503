"""Permutation and bootstrap p-values."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .validation import require_count

RandomState = int | np.random.Generator | None

_TIED = 1e-5  # relative; wide enough for sums taken in single precision


def generator(random_state: RandomState) -> np.random.Generator:
    """A generator from a seed. ``None`` is a fixed seed, as nothing is random by default."""
    try:
        return np.random.default_rng(0 if random_state is None else random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be a whole number from 0, a NumPy Generator or None, not {random_state!r}."
        ) from None


def resampled_pvalue(
    observed: ArrayLike,
    replicate: Callable[[np.random.Generator], ArrayLike],
    n_resamples: int,
    random_state: RandomState = None,
) -> np.ndarray:
    """How often a statistic drawn under the null hypothesis, ``replicate(rng)``, reaches ``observed``.

    The observation counts as one of the draws, and so does a draw that ties with it up to rounding.
    Without either, a permutation test would exceed its level (Phipson and Smyth 2010). Arrays broadcast.
    """
    rng, n_resamples = generator(random_state), require_count(n_resamples, "n_resamples")
    observed = np.asarray(observed, float)
    threshold = observed * (1 - _TIED * np.sign(observed))
    reached = sum(np.asarray(replicate(rng)) >= threshold for _ in range(n_resamples))
    return np.asarray((1 + reached) / (1 + n_resamples))


def decouple(series: np.ndarray, rng: np.random.Generator, *, keep_order: bool = False) -> np.ndarray:
    """The rows of ``series``, ``(n, n_samples)``, made independent of each other.

    Each is shuffled or, to keep its autocorrelation, rolled around by a random distance.
    """
    if keep_order:
        return np.array([np.roll(row, rng.integers(len(row))) for row in series])
    return rng.permuted(series, axis=1)
