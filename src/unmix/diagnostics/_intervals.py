"""Confidence intervals on the entries of ``mixing_`` and ``components_``."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from .._backend import equal_slices
from .._base import LinearSeparator
from .._utils.resampling import RandomState, generator
from .._utils.threads import own_threads
from .._utils.validation import require_count
from ._by_design import inverts
from ._crosstalk import UNKNOWN
from ._equations import MOST_BLOCKS
from ._evidence import gather_evidence
from ._examined import Examined, Outputs
from ._reliability import Matcher, refits

_N_RESAMPLES = 40


class Interval(NamedTuple):
    """Arrays of the estimate's shape. Entries that the data does not determine have infinite bounds."""

    low: np.ndarray
    high: np.ndarray
    standard_error: np.ndarray


class ConfidenceIntervals(NamedTuple):
    """An ``Interval`` for each entry of ``mixing_``, and of ``components_``."""

    mixing: Interval
    components: Interval


def _scale_variance(Y: np.ndarray, n_samples: int) -> np.ndarray:
    """The variance of each output's estimated deviation, from blocks of time and from single rows."""
    segments = equal_slices(len(Y), min(len(Y), MOST_BLOCKS))
    blocks = np.array([np.square(Y[rows]).mean(axis=0) for rows in segments])
    by_blocks, by_rows = blocks.var(axis=0, ddof=1) * len(Y) / len(blocks), np.square(Y).var(axis=0)
    return np.maximum(by_blocks, by_rows) / (4 * n_samples)


def _halves(n_rows: int, count: int, by_rows: bool, rng: np.random.Generator) -> Iterator[np.ndarray]:
    n_parts = n_rows if by_rows else min(n_rows, MOST_BLOCKS)
    part = np.arange(n_rows) * n_parts // n_rows
    for _ in range(count):
        yield rng.permutation(n_parts)[part] % 2 == 0


def _resampled(
    model: Any, examined: Examined, outliers: np.ndarray, halves: Iterator[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean squared change of each entry in fits to ``halves``. A lost component counts as zero."""
    matcher, mixings, unmixings = Matcher(model, examined.X, outliers), [], []
    for refit in refits(model, examined, halves):
        A, W = np.zeros_like(model.mixing_), np.zeros_like(model.components_)
        if refit is not None:
            own, matches, signs, _ = matcher.match(refit)
            A[:, own] = refit.mixing_[:, matches] * signs
            W[own] = refit.components_[matches] * signs[:, None]
        mixings.append((A - model.mixing_) ** 2)
        unmixings.append((W - model.components_) ** 2)
    return np.mean(mixings, axis=0) * examined.share, np.mean(unmixings, axis=0) * examined.share


def confidence_intervals(
    model: Any,
    X: ArrayLike,
    *,
    level: float = 0.95,
    n_resamples: int | None = None,
    edges: ArrayLike = (),
    random_state: RandomState = 0,
) -> ConfidenceIntervals:
    """Confidence intervals on each entry of a fitted model's ``mixing_`` and ``components_``.

    They are for sources of unit variance, in the model's order and signs, and allow for autocorrelation.
    They assume that the model holds, which ``diagnose`` checks.

    Parameters
    ----------
    model : a fitted linear estimator
    X : array of shape (n_samples, n_channels)
        The real data that it was fitted on, with its rows in their order.
    level : float
        The chance that an interval holds the true value.
    n_resamples : int, optional
        Take the errors from so many fits to random halves of the data. By default they follow from the
        estimating equations, with no refit, if there is a component for each direction of the data.
        Any other model gets 40 refits.
    edges : array of int
        The rows at which time starts anew, as for ``fit``.
    random_state : int or Generator
        Draws the halves.

    Examples
    --------
    >>> import unmix
    >>> X = np.random.default_rng(0).laplace(0, 0.5**0.5, (2000, 2)) @ [[2, 0], [1, 1]]
    >>> low, high, _ = confidence_intervals(unmix.ICA().fit(X), X).mixing
    >>> print((low < 0) & (0 < high))  # the first source does not reach the second channel
    [[False False]
     [ True False]]
    """
    if not isinstance(model, LinearSeparator):
        raise ValueError(f"Confidence intervals need a linear estimator, and {type(model).__name__} is none.")
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
    if n_resamples is not None:
        require_count(n_resamples, "n_resamples", minimum=2)
    examined = Examined.of(model, X, None, edges)
    A, W = model.mixing_, model.components_
    if A.dtype.kind == "c":
        raise ValueError("Complex entries have no intervals. diagnose gives the standard errors of W A.")

    with own_threads():
        evidence = gather_evidence(model, examined, None)
        if n_resamples is None and len(W) == model.rank_ and inverts(model):
            # The estimate of W is (I + E) W, and the entries of E in one row or column are uncorrelated.
            E, freedom = np.nan_to_num(evidence.power, nan=UNKNOWN), MOST_BLOCKS - 1
            Y = Outputs.of(model, examined, W[:0]).series.Z
            np.fill_diagonal(E, _scale_variance(Y, examined.n_samples))
            variances = A**2 @ E, E @ W**2
        else:
            count = n_resamples or _N_RESAMPLES
            freedom = min(count, MOST_BLOCKS - 1)
            halves = _halves(len(examined.X), count, evidence.shuffled, generator(random_state))
            variances = _resampled(model, examined, evidence.outliers, halves)

    def interval(estimate: np.ndarray, variance: np.ndarray, determined: np.ndarray) -> Interval:
        error = np.where(determined, np.sqrt(variance), np.inf)
        margin = stdtrit(freedom, (1 + level) / 2) * error
        return Interval(estimate - margin, estimate + margin, error)

    known = evidence.identifiable
    return ConfidenceIntervals(interval(A, variances[0], known), interval(W, variances[1], known[:, None]))
