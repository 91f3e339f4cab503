"""Split-half reliability: how well each component comes back in fits to half of the recording.

A fit to a random half differs from the whole fit by as much as that differs from the truth, like a
bootstrap sample at half the cost. Whole segments are drawn, so that autocorrelation is kept.
"""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._backend import add_up, cache_chunks, edges_among, spread_segments, subsample
from .._utils.linalg import adjoint
from ._examined import Examined, sources_of, standardized

_N_SEGMENTS = 16
# A given start would favour its answer, and signs are matched in any case.
_AFRESH = {"verbose": False, "w_init": None, "components_init": None, "signs": "pattern"}
_MATCHED_ROWS = 2**15
_MANY = 64  # components, above which a refit gets no more steps than the fit took
_LEAST_STEPS = 50


class SplitHalfReliability(NamedTuple):
    """Means over the refits.

    Attributes
    ----------
    reliability : ndarray of shape (n,)
        Each output's correlation with its match.
    crosstalk : ndarray of shape (n, n)
        The power of output j in the difference between output i and its match.
    """

    reliability: np.ndarray
    crosstalk: np.ndarray


def splits(n_rows: int, *, across_time: bool, by_rows: bool) -> list[np.ndarray]:
    """Two masks of half of the rows. The first is the earlier half if ``across_time``."""
    if by_rows:
        return [np.random.default_rng(seed).permutation(n_rows) % 2 == 0 for seed in range(2)]
    segment = (np.arange(n_rows) * _N_SEGMENTS // n_rows).astype(np.int8)
    return [segment < _N_SEGMENTS // 2 if across_time else segment % 2 == 0, (segment + 1) % 4 < 2]


def refits(model: Any, examined: Examined, halves: Iterable[np.ndarray]) -> Iterator[Any]:
    """A model like this one, fitted from a cold start to each of the ``halves``; None where that fails.

    One clone is fitted over and over, so each must be used before the next is asked for.
    """
    refit = clone(model)
    settings, in_time = refit.get_params(deep=False), has_fit_parameter(refit, "edges")
    vars(refit).update({name: value for name, value in _AFRESH.items() if name in settings})
    if set(getattr(model, "source_models_", ())) == {"densities"}:  # another model would be another method
        refit.time_structure = False
    if model.n_components_ > _MANY and "max_iter" in settings:
        # Half of a dense recording is too little to settle on, and a search would take twenty times the fit's
        # steps for nothing.
        refit.max_iter = min(refit.max_iter, max(getattr(model, "n_iter_", refit.max_iter), _LEAST_STEPS))
    for seed, half in enumerate(halves, 1):
        if "random_state" in settings:
            refit.random_state = seed
        edges = {"edges": edges_among(np.flatnonzero(half), examined.edges)} if in_time else {}
        y = None if examined.y is None else examined.y[half]
        with warnings.catch_warnings(action="ignore"):  # an unsettled fit shows in the result
            try:
                fitted = refit.fit(examined.X.compress(half, axis=0), y, **edges)
            except ValueError:
                fitted = None
        yield fitted


class Matcher:
    """Compares the outputs of models on the recording, without its ``outliers``.

    For linear models, a few rows with the recording's covariance stand in for it.
    """

    def __init__(self, model: Any, X: np.ndarray, outliers: np.ndarray) -> None:
        inliers = np.ones(len(X), bool)
        inliers[outliers] = False
        if not model.is_linear:
            self.rows = spread_segments(X, _MATCHED_ROWS)
            self.inliers = spread_segments(inliers, _MATCHED_ROWS)
        elif len(X) <= X.shape[1]:
            self.rows = model._centred(X[inliers])
        else:
            size = abs(model._centred(subsample(X, 256))).max(axis=0)
            size[size == 0] = 1
            blocks = (model._centred(X[rows][inliers[rows]]) / size for rows in cache_chunks(X))
            C = add_up(adjoint(block) @ block for block in blocks)
            deviation = np.sqrt(C.diagonal().real) + np.finfo(float).tiny ** 0.25
            values, vectors = np.linalg.eigh(C / deviation / deviation[:, None])
            self.rows = adjoint(vectors * np.sqrt(values.clip(0))) * (size * deviation)
        self.own = self.outputs(model)

    def outputs(self, model: Any) -> np.ndarray:
        """Columns of unit length, whose inner products are the outputs' correlations."""
        if model.is_linear:
            Y = self.rows @ model.components_.T
        else:
            Y = sources_of(model, self.rows)[self.inliers].astype(float)
            Y = standardized(Y if model.has_independent_outputs else rankdata(Y, axis=0))
        return Y / np.linalg.norm(Y, axis=0).clip(np.finfo(float).tiny)

    def match(self, refit: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The model's outputs that have a match in ``refit``, the matches, their signs, and those outputs."""
        other = self.outputs(refit)
        correlation = adjoint(other) @ self.own
        columns, rows = linear_sum_assignment(abs(correlation), maximize=True)
        signs = np.sign(correlation[columns, rows])
        return rows, columns, signs, other[:, columns] * signs


def split_half_reliability(
    model: Any, examined: Examined, outliers: np.ndarray, masks: list[np.ndarray], *, enough: float
) -> SplitHalfReliability:
    """Fit the model again to each of ``masks`` and to its complement.

    If all correlations of the first two fits exceed ``enough``, no more are made.
    """
    matcher = Matcher(model, examined.X, outliers)
    halves = (half for mask in masks for half in (mask, ~mask))
    correlations, crosstalk = [], []
    for refit in refits(model, examined, halves):
        matched = np.zeros_like(matcher.own)
        if refit is not None:
            rows, *_, outputs = matcher.match(refit)
            matched[:, rows] = outputs
        correlations.append(abs(np.vecdot(matched.T, matcher.own.T)))
        crosstalk.append(abs(adjoint(matched - matcher.own) @ matcher.own) ** 2)
        if len(correlations) == 2 and np.min(correlations) > enough:
            break
    return SplitHalfReliability(np.minimum(np.mean(correlations, axis=0), 1), np.mean(crosstalk, axis=0))
