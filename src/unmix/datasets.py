"""Test distributions, and mixtures of them with a known answer.

Distributions ``a`` to ``r`` are those of Bach and Jordan (2002), *Kernel independent component
analysis*, JMLR 3. ``s`` and ``t`` are Dharmani's two skewed ones, by Fleishman's power method, and
``u`` is normal. All are standardized by their exact mean and variance. Here, unlike in the
estimators and tests, ``random_state=None`` draws afresh at every call.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ._utils.linalg import orthonormal_rows
from ._utils.resampling import RandomState
from ._utils.validation import require_choice, require_count, require_positive

__all__ = ["DISTRIBUTIONS", "NAMES", "Mixture", "make_mixing", "make_mixture", "sample"]

# weights, means, standard deviations
_NORMAL_MIXTURES = {
    "g": ((1, 1), (-0.5, 0.5), (0.15, 0.15)),
    "h": ((1, 1), (-0.5, 0.5), (0.4, 0.4)),
    "i": ((1, 1), (-0.5, 0.5), (0.5, 0.5)),
    "j": ((1, 3), (-0.5, 0.5), (0.15, 0.15)),
    "k": ((1, 2), (-0.7, 0.5), (0.4, 0.4)),
    "l": ((1, 2), (-0.7, 0.5), (0.5, 0.5)),
    "m": ((1, 2, 2, 1), (-1, -0.33, 0.33, 1), (0.16, 0.16, 0.16, 0.16)),
    "n": ((1, 2, 2, 1), (-1, -0.2, 0.2, 1), (0.2, 0.3, 0.3, 0.2)),
    "o": ((1, 2, 2, 1), (-0.7, -0.2, 0.2, 0.7), (0.2, 0.3, 0.3, 0.2)),
    "p": ((1, 1, 2, 1), (-1, 0.3, -0.3, 1.1), (0.2, 0.2, 0.2, 0.2)),
    "q": ((1, 3, 2, 0.5), (-1, -0.2, 0.3, 1), (0.2, 0.3, 0.2, 0.2)),
    "r": ((1, 2, 2, 1), (-0.8, -0.2, 0.2, 0.5), (0.22, 0.3, 0.3, 0.2)),
}


def _normal_mixture(name: str, rng: np.random.Generator, size: int) -> np.ndarray:
    weights, means, deviations = np.array(_NORMAL_MIXTURES[name], float)
    weights /= weights.sum()
    means -= weights @ means
    part = rng.choice(len(weights), size, p=weights)
    return rng.normal(means[part], deviations[part]) / np.sqrt(weights @ (means**2 + deviations**2))


def _fleishman(b: float, c: float, d: float, rng: np.random.Generator, size: int) -> np.ndarray:
    return np.polyval([d, c, b, -c], rng.standard_normal(size))


_SAMPLERS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "a": lambda rng, size: rng.standard_t(3, size) / np.sqrt(3),
    "b": lambda rng, size: rng.laplace(0, np.sqrt(0.5), size),
    "c": lambda rng, size: rng.uniform(-np.sqrt(3), np.sqrt(3), size),
    "d": lambda rng, size: rng.standard_t(5, size) / np.sqrt(5 / 3),
    "e": lambda rng, size: rng.standard_exponential(size) - 1,
    "f": lambda rng, size: rng.laplace(rng.choice([-1, 1], size), np.sqrt(0.125)) / np.sqrt(1.25),
    **{name: partial(_normal_mixture, name) for name in _NORMAL_MIXTURES},
    "s": partial(_fleishman, 0.75031534111078, -0.02734119591845, 0.07699282409939),
    "t": partial(_fleishman, 1.11251460048528, 0.17363001955694, -0.05033444870926),
    "u": lambda rng, size: rng.standard_normal(size),
}

DISTRIBUTIONS = "".join(_SAMPLERS)
"""The names of the 21 distributions, one letter each."""

NAMES = {
    "student": "a",
    "laplace": "b",
    "uniform": "c",
    "exponential": "e",
    "bimodal": "g",
    "lopsided": "j",
    "multimodal": "m",
    "skewed": "t",
    "gaussian": "u",
    "normal": "u",
}
"""Words for some of the letters. "student" has 3 degrees of freedom, and "lopsided" two unequal modes."""


def sample(distribution: str, n_samples: int, random_state: RandomState = None) -> np.ndarray:
    """Draw from one of the ``NAMES`` or ``DISTRIBUTIONS``, with mean 0 and variance 1."""
    name = require_choice(distribution, "distribution", [*NAMES, *_SAMPLERS])
    sampler = _SAMPLERS[NAMES.get(name, name)]
    return sampler(np.random.default_rng(random_state), require_count(n_samples, "n_samples"))


def make_mixing(
    n_channels: int, n_sources: int, condition: float = 2, random_state: RandomState = None
) -> np.ndarray:
    """A matrix with random singular vectors, and singular values drawn between 1 and ``condition``."""
    if require_positive(condition, "condition") < 1:
        raise ValueError(
            f"condition is a ratio of the largest to the least, so at least 1, not {condition!r}."
        )
    rng = np.random.default_rng(random_state)
    rank = min(require_count(n_channels, "n_channels"), require_count(n_sources, "n_sources"))
    left, right = (orthonormal_rows(rng.standard_normal((rank, size))) for size in (n_channels, n_sources))
    return left.T * rng.uniform(1, condition, rank) @ right


class Mixture(NamedTuple):
    """``X = sources @ mixing.T``, plus any noise; ``distributions`` has a letter per source."""

    X: np.ndarray
    sources: np.ndarray
    mixing: np.ndarray
    distributions: str


def make_mixture(
    sources: int | str | Sequence[str] = 4,
    n_samples: int = 5000,
    *,
    n_channels: int | None = None,
    condition: float = 2,
    noise: float = 0,
    random_state: RandomState = None,
) -> Mixture:
    """Mix independent sources by a random matrix.

    Parameters
    ----------
    sources : int, list of str, or str
        How many to pick from distributions ``a`` to ``r``; or one of the ``NAMES`` for each source; or
        a string with a letter of ``DISTRIBUTIONS`` for each.
    n_samples : int
    n_channels : int, optional
        As many as there are sources, by default.
    condition : float
        The mixing matrix has singular values between 1 and this.
    noise : float
        The standard deviation of Gaussian noise added to each channel.
    random_state : int or Generator, optional

    Examples
    --------
    >>> make_mixture(["laplace", "uniform", "exponential"], 1000, n_channels=5, random_state=0).X.shape
    (1000, 5)
    """
    rng = np.random.default_rng(random_state)
    if not isinstance(sources, str | Sequence):
        sources = rng.choice(list(DISTRIBUTIONS[:18]), require_count(sources, "sources")).tolist()
    names = [sources] if isinstance(sources, str) and sources in NAMES else list(sources)
    if not names:
        raise ValueError(f"sources is empty. Give a number, or some of {', '.join(NAMES)}.")
    S = np.column_stack([sample(name, n_samples, rng) for name in names])
    A = make_mixing(len(names) if n_channels is None else n_channels, len(names), condition, rng)
    X = S @ A.T
    if noise:
        X += rng.normal(0, require_positive(noise, "noise"), X.shape)
    return Mixture(X, S, A, "".join(NAMES.get(name, name) for name in names))
