"""The search for distortions: from one first guess after another, until the outputs are independent.

Normal scores are a good guess where channels mix many sources. A mixture of two skewed or sparse sources is
far from normal, and from there the descent ends at outputs that are bent and only nearly independent.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri

from ..._backend import map_rows, stratified_order
from ..._base import conventional_order
from ..._density.grid import histograms
from ..._ica.solver import minimize_mutual_information
from ..._ica.time_structure import SHORT_SEGMENT, gaussian_outputs
from ..._optimize import Solution
from ..._utils.progress import Progress
from ..._utils.resampling import decouple
from ..._utils.validation import varies
from ...independence import pairwise_dependence
from ...preprocessing import whiten
from .objective import ramps, undo_distortions
from .tables import each_channel, forward, score_table

# Strengths of dependence, in simulations: true distortions leave up to 0.08, from noise or sharp edges, and
# false minima 0.1 or more.
_SLIGHT = 0.09
_CHANCE = 7  # over the number of rows: five standard errors of a squared strength
_STRAIGHT = 1e-4  # a p-value: distortions are learned only on clear evidence
_SAME_OUTPUT = 0.9  # a correlation, with the tails left out
_DITHER = 0.05  # where a source rests at one value, the slightest crosstalk would decide its ranks
_ROUNDS = 3
_TESTED_ROWS = 10_000


class Model(NamedTuple):
    """Each channel's table, B and A, and how the search for them ended."""

    tables: list[np.ndarray]
    unmixing: np.ndarray
    mixing: np.ndarray
    search: Solution

    def outputs(self, X: np.ndarray) -> np.ndarray:
        return each_channel(forward, self.tables, X) @ self.unmixing.T


class Candidate(NamedTuple):
    """A model, some rows of its outputs, and their pairs' mean strength of dependence and least p-value."""

    model: Model
    outputs: np.ndarray
    dependence: float
    pvalue: float


def _tested(model: Model, X: np.ndarray) -> Candidate:
    """``model``, with the dependence of its outputs on some rows of ``X``."""
    Y = model.outputs(X[:: len(X) // _TESTED_ROWS + 1])
    if Y.shape[1] == 1 or len(Y) < 5:
        return Candidate(model, Y, 0, 1)
    pairs = pairwise_dependence(Y + np.random.default_rng(0).normal(0, _DITHER, Y.shape))
    upper = np.triu_indices(Y.shape[1], 1)
    return Candidate(model, Y, np.sqrt(np.mean(pairs.strength[upper] ** 2)), pairs.pvalue[upper].min())


def fit_distortions(
    X: np.ndarray, guess: list[np.ndarray], n: int, *, max_iter: int, tol: float, progress: Progress
) -> Model:
    """The model of at most n sources that lies nearest to a ``guess`` at each channel's table."""
    live, tables = np.flatnonzero(varies(X)), [table.copy() for table in guess]
    U = map_rows(
        lambda x: each_channel(forward, guess, x)[:, live].astype(np.float32), X, stratified_order(len(X))
    )
    data = whiten(U, outliers=None)
    if n < data.shape[1]:
        data = whiten(U, n, outliers=None)
    start = minimize_mutual_information(data.shuffled(), max_iter=200, tol=0.1).estimate
    fit = undo_distortions(U, start @ data.whitening.matrix, max_iter=max_iter, tol=tol, progress=progress)
    for channel, slopes, offset in zip(live, fit.slopes, fit.offset, strict=True):
        tables[channel][1] = ramps(tables[channel][1]) @ slopes - offset
    order, sign = conventional_order(fit.mixing, data.whitening)
    B, A = np.zeros((len(order), len(tables))), np.zeros((len(tables), len(order)))
    B[:, live], A[live] = fit.unmixing[order] * sign[:, None], fit.mixing[:, order] * sign
    return Model(tables, B, A, fit.search)


def _table_like(x: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """The table that gives ``x`` the law of ``sample``, standardized. It rises even where that has ties."""
    standard = (sample - sample.mean()) / (sample.std() or 1)
    return score_table(x, lambda p: np.quantile(standard, p) + 1e-3 * ndtri(p))


def _first_guesses(X: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Channels that are normal; that are as recorded; and that are heavy-tailed, but for a point of rest.

    Two channels are also tried with every pattern of skewness.
    """
    yield [score_table(x) for x in X.T]
    yield [_table_like(x, x) for x in X.T]
    yield [score_table(np.unique(x), lambda p: np.log(p / (1 - p)) * 0.55) for x in X.T]
    if X.shape[1] == 2:
        skewed = (
            lambda p: (gammaincinv(3, p) - 3) / 3**0.5,
            ndtri,
            lambda p: (3 - gammaincinv(3, 1 - p)) / 3**0.5,
        )
        for laws in product(skewed, repeat=2):
            if laws != (ndtri, ndtri):
                yield [score_table(x, law) for x, law in zip(X.T, laws, strict=True)]


def _implied(model: Model, X: np.ndarray) -> list[np.ndarray]:
    """The tables that give each channel the law that it would have if the outputs were independent."""
    rng, outputs = np.random.default_rng(0), model.outputs(X).T
    channels = np.hstack([model.mixing @ decouple(outputs, rng) for _ in range(_TESTED_ROWS // len(X) + 1)])
    return [_table_like(x, sample) for x, sample in zip(X.T, channels, strict=True)]


def _candidates(
    X: np.ndarray, n: int, *, max_iter: int, tol: float, progress: Progress
) -> Iterator[Candidate]:
    """The best model from each first guess, renewed from the laws that it implies while that helps."""
    fit: Callable[..., Model] = partial(
        fit_distortions, X, n=n, max_iter=max_iter, tol=tol, progress=progress
    )
    rivals_are_likely = X.shape[1] == 2
    for count, guess in enumerate(_first_guesses(X)):
        best = _tested(fit(guess), X)
        goal = _SLIGHT / 2 if count or rivals_are_likely else _SLIGHT  # most data ends at the first
        for _ in range(_ROUNDS):
            if best.dependence < goal:
                break
            renewed = _tested(fit(_implied(best.model, X)), X)
            if renewed.dependence >= best.dependence:
                break
            best, goal = renewed, _SLIGHT / 2
        yield best
        if best.dependence < goal and not rivals_are_likely:
            return


def _identifiable(best: Candidate, found: list[Candidate]) -> np.ndarray:
    """Which outputs are not among several Gaussian ones, and come back in every model that is about as good.

    Two mixtures of gamma variables have a second solution, as their sum and their ratio are independent.
    """
    Y = best.outputs
    identifiable = ~np.isin(np.arange(Y.shape[1]), gaussian_outputs(histograms(Y), Y[:SHORT_SEGMENT]))
    for rival in found:
        if rival is not best and rival.dependence**2 < best.dependence**2 + _SLIGHT**2:
            agreement = abs(np.corrcoef(np.tanh(Y.T), np.tanh(rival.outputs.T))[: Y.shape[1], Y.shape[1] :])
            identifiable &= agreement.max(axis=1) > _SAME_OUTPUT
    return identifiable


def best_model(
    X: np.ndarray, n: int, straight: Model | None, *, max_iter: int, tol: float, progress: Progress
) -> tuple[Model, np.ndarray | None]:
    """The first model that no other clearly beats and, unless it is ``straight``, its unique outputs."""
    found = [] if straight is None else [_tested(straight, X)]
    if found and found[0].pvalue > _STRAIGHT:
        return found[0].model, None
    found += _candidates(X, n, max_iter=max_iter, tol=tol, progress=progress)
    least = min(candidate.dependence for candidate in found)
    best = next(c for c in found if c.dependence**2 <= least**2 + _CHANCE / len(c.outputs))
    return best.model, None if best.model is straight else _identifiable(best, found)
