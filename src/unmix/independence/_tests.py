"""Tests of independence, in linear time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._utils.resampling import RandomState, decouple, resampled_pvalue
from .._utils.threads import own_threads
from .._utils.validation import as_table, require_choice, require_count
from ._interactions import Interactions
from ._pairs import Pairs, holm, serial_null, upper_tail
from ._ranks import Ranked, rank_cells
from ._setting import varying_columns
from ._two_sets import TwoSets

MIN_SAMPLES = 5
MAX_PAIRWISE_COLUMNS = 1000
MAX_JOINT_COLUMNS = 200

_TINY_SAMPLE = 30
_PAIRS_SHARE = 2 / 3  # of the joint test's level; larger sets of columns have the rest


class IndependenceTest(NamedTuple):
    """The result of ``independence_test``.

    ``statistic`` is the density difference, in standard deviations above its mean under independence;
    with more than two columns, that of the part that stands out most. ``method`` says how ``pvalue`` was
    found: ``"analytic"`` or ``"permutation"``.
    """

    statistic: float
    pvalue: float
    method: str


class PairwiseDependence(NamedTuple):
    """The result of ``pairwise_dependence``: three ``(n_columns, n_columns)`` arrays.

    ``statistic`` is as in ``IndependenceTest``, and ``pvalue`` is adjusted for the number of pairs.
    ``strength`` runs from 0 (independent) to 1 (the same ranks), and does not grow with the sample.
    """

    statistic: np.ndarray
    pvalue: np.ndarray
    strength: np.ndarray


def _cells(X: Any, max_columns: int, advice: str, min_columns: int = 2, name: str = "X") -> np.ndarray:
    samples = varying_columns(X, min_samples=MIN_SAMPLES, min_columns=min_columns, name=name)
    if samples.shape[1] > max_columns:
        raise ValueError(
            f"{name} has {samples.shape[1]:,} columns, and the limit is {max_columns:,}. {advice}"
        )
    return rank_cells(samples)


def _analytic(pairs: Pairs, series: Ranked | None) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's statistic and its own p-value, allowing for the autocorrelation of ``series`` if given."""
    statistic = pairs.deviates()
    pvalue = upper_tail(statistic, pairs.skewness, pairs.dominance)
    if series is None:
        return statistic, pvalue
    mean, deviation, skewness, dominance = serial_null(series)
    deviate = (pairs.norms / pairs.n_samples - mean) / deviation
    serial = upper_tail(deviate, np.maximum(pairs.skewness, skewness), dominance)
    # The spectra know nothing of rare values, which the ordinary p-value allows for: keep the larger.
    return np.where(serial > pvalue, deviate, statistic), np.maximum(serial, pvalue)


def pairwise_dependence(X: ArrayLike, *, lag: int = 0, autocorrelated: bool = False) -> PairwiseDependence:
    """Test every pair of columns for dependence of any shape.

    The test is the analytic one of ``independence_test``. Its p-values are adjusted by Holm's
    method, so calling the pairs below 0.05 dependent makes any false claim at most 5% of the time.

    Parameters
    ----------
    X : array of shape (n_samples, n_columns)
        At least 5 rows, and at most 1,000 columns.
    lag : int
        Entry (i, j) concerns column i at time t and column j at time t + lag. Without a lag the
        results are symmetric, and the diagonal has strength 1 and p-value 0. With one, the
        diagonal tests each column against its own past.
    autocorrelated : bool
        Set this when the rows are successive times of stationary series. Otherwise rows are taken to be
        independent draws, and two unrelated smooth series would be called dependent.

    Examples
    --------
    >>> x, y, z = np.random.default_rng(0).normal(size=(3, 500))
    >>> result = pairwise_dependence(np.column_stack([x, x * y, z]))
    >>> np.argwhere(np.triu(result.pvalue < 0.05, 1))
    array([[0, 1]])
    """
    if isinstance(lag, int | np.integer) and lag < 0:
        forward = pairwise_dependence(X, lag=-lag, autocorrelated=autocorrelated)
        return PairwiseDependence(*(matrix.T for matrix in forward))
    lag = require_count(lag, "lag", minimum=0)
    with own_threads():
        cells = _cells(X, MAX_PAIRWISE_COLUMNS, "Is it transposed?", min_columns=1 if lag else 2)
        n, N = cells.shape
        if N - lag < MIN_SAMPLES:
            raise ValueError(f"X has {N} samples, so a lag of {lag} leaves fewer than {MIN_SAMPLES}.")
        whole = Ranked.from_cells(cells)
        sides = map(Ranked.from_cells, (cells[:, :-lag], cells[:, lag:])) if lag else (whole, whole)
        pairs = Pairs(*sides)
        statistic, pvalue = _analytic(pairs, whole if autocorrelated else None)
    if lag:
        return PairwiseDependence(statistic, holm(pvalue.ravel()).reshape(n, n), pairs.strength())
    upper, adjusted = np.triu_indices(n, 1), np.zeros((n, n))
    adjusted[upper] = holm(pvalue[upper])
    strength = np.triu(pairs.strength(), 1)
    statistic = np.triu(statistic) + np.triu(statistic, 1).T
    return PairwiseDependence(statistic, adjusted + adjusted.T, strength + strength.T + np.eye(n))


def _either(pvalues: np.ndarray, shares: np.ndarray) -> float:
    """The p-value of the most significant of nearly independent tests, which share the level."""
    with np.errstate(divide="ignore"):
        return float(-np.expm1((np.log1p(-pvalues) / shares).max()))


def _test_two_sets(
    X: ArrayLike, Y: ArrayLike, method: str, autocorrelated: bool, n_resamples: int, random_state: RandomState
) -> IndependenceTest:
    advice = "Is it transposed? If not, reduce it to its principal components."
    first, second = (
        _cells(as_table(side), MAX_JOINT_COLUMNS, advice, 1, name) for side, name in ((X, "X"), (Y, "Y"))
    )
    if (N := first.shape[1]) != second.shape[1]:
        raise ValueError(f"X has {N:,} samples and Y has {second.shape[1]:,}. They need the same rows.")
    if len(first) == len(second) == 1:
        pair = np.column_stack([np.asarray(X), np.asarray(Y)])
        options: dict[str, Any] = {"n_resamples": n_resamples, "random_state": random_state}
        return independence_test(pair, method=method, autocorrelated=autocorrelated, **options)
    sets = TwoSets(first, second)
    deviates = sets.deviates()
    statistic, pvalue = float(deviates.max()), sets.pvalue(deviates)
    if not autocorrelated and (method == "analytic" or (method == "auto" and N >= _TINY_SAMPLE)):
        return IndependenceTest(statistic, pvalue, "analytic")

    def evidence(deviates: np.ndarray) -> float:
        """It keeps growing where the p-value underflows."""
        return deviates.max() / 1000 - np.log(max(sets.pvalue(deviates), 1e-300))

    def replicate(rng: np.random.Generator) -> float:
        return evidence(sets.deviates(decouple(np.arange(N)[None], rng, keep_order=autocorrelated)[0]))

    pvalue = float(resampled_pvalue(evidence(deviates), replicate, n_resamples, random_state))
    return IndependenceTest(statistic, pvalue, "permutation")


def independence_test(
    X: ArrayLike,
    Y: ArrayLike | str | None = None,
    method: str = "auto",
    *,
    autocorrelated: bool = False,
    n_resamples: int = 999,
    random_state: RandomState = None,
) -> IndependenceTest:
    """Test whether the columns of ``X`` are jointly independent or, given ``Y``, independent of its columns.

    The statistic is the squared density difference of the ranks, at several bandwidths together. So
    ties and heavy tails do no harm, and a lone value far from all others is left out altogether. Among
    more than two columns the test also finds dependence that no pair shows: in sets of any size among up
    to 12 columns, and in sets of three among more.

    Parameters
    ----------
    X : array of shape (n_samples, n_columns)
        At least 5 rows, and from 2 to 200 columns.
    Y : array of shape (n_samples, n_other_columns), optional
        A second set, as in dcor and hyppo. Dependence within either set then does not count, and either may
        be a single variable. The name of a method may stand here instead.
    method : {"auto", "analytic", "permutation"}
        ``"auto"`` is analytic, but takes permutations below 30 samples.
    autocorrelated : bool
        Set this when the rows are successive times of stationary series. Permutations are then
        circular shifts, which keep each series' own structure. Sets of three or more columns are judged
        by such shifts under every method, and so are two sets.
    n_resamples : int
        The number of permutations.
    random_state : int or Generator, optional
        For the permutations. The default is a fixed seed.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 200))
    >>> independence_test(np.column_stack([x, y])).pvalue < 0.05
    False
    >>> independence_test(np.column_stack([x, x**2 + y])).pvalue < 0.05
    True
    >>> independence_test(np.column_stack([x, y]), x * y).pvalue < 0.05
    True
    """
    if isinstance(Y, str):
        method = Y
        Y = None
    require_choice(method, "method", ("auto", "analytic", "permutation"))
    require_count(n_resamples, "n_resamples")
    with own_threads():
        if Y is not None:
            return _test_two_sets(X, Y, method, autocorrelated, n_resamples, random_state)
        ranked = Ranked.from_cells(_cells(X, MAX_JOINT_COLUMNS, "Use pairwise_dependence."))
        n, N = ranked.cells.shape
        pairs, upper = Pairs(ranked, ranked), np.triu_indices(n, 1)
        larger_sets = Interactions(ranked) if n > 2 else None

        def permuted(deviate: Callable[[np.ndarray], float], observed: float) -> float:
            reorder = partial(decouple, ranked.cells, keep_order=autocorrelated)
            return float(
                resampled_pvalue(observed, lambda rng: deviate(reorder(rng)), n_resamples, random_state)
            )

        def largest_deviate(cells: np.ndarray) -> float:
            reordered = replace(ranked, cells=cells)
            of_pairs = float(pairs.deviates((reordered, reordered))[upper].max())
            return max(of_pairs, larger_sets.deviate(cells)) if larger_sets else of_pairs

        if method == "permutation" or (method == "auto" and N < _TINY_SAMPLE):
            observed = largest_deviate(ranked.cells)
            return IndependenceTest(observed, permuted(largest_deviate, observed), "permutation")

        statistics, pvalues = (part[upper] for part in _analytic(pairs, ranked if autocorrelated else None))
        shares = np.full(len(pvalues), 1 / len(pvalues))
        if larger_sets:
            observed = larger_sets.deviate(ranked.cells)
            pvalue = (
                permuted(larger_sets.deviate, observed) if autocorrelated else larger_sets.pvalue(observed)
            )
            statistics, pvalues = np.append(statistics, observed), np.append(pvalues, pvalue)
            shares = np.append(_PAIRS_SHARE * shares, 1 - _PAIRS_SHARE)
        return IndependenceTest(float(statistics.max()), _either(pvalues, shares), "analytic")
