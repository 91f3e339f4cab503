"""Finding outliers: the few samples that would otherwise dominate the covariance, and belong to no source.

1. Whiten the *inliers* of a subsample. If they hold a fair part of the variance of every direction, there
   are no outliers, and clean data stops here.
2. A sample is *extreme* if its Mahalanobis distance, among n channels, exceeds 6 sqrt(n) + 6.
3. An extreme sample is kept if it lies along a rare or heavy-tailed source. The others are outliers, and
   so is padding that lies outside the bulk.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import bdtrc, chdtri

from .._backend import Samples, cache_chunks, column_sums, like, slices, subsample, sum_chunks, to_numpy
from .._utils.linalg import adjoint, inverse_root, unit_rows
from ._idle import MOST_PADDING, padding_row
from ._whitening import Whitening, find_whitening, measure_moments, typical_row

_FAIR_PART = 0.25  # of a direction's variance: inliers that hold less are dominated
_MOST_OUTLIERS = 0.08  # of the samples; more are part of the signal
_ABSURD = 1e8  # deviations: no source reaches this far
_LEAST_LEEWAY = 1e-3  # deviations, outside the span of the inliers: less could be rounding
_NEARLY_ZERO = 0.15  # deviations: the median size of a normal variable is 0.67, and of a Laplacian one 0.49
_AT_ONCE = 128  # extreme samples; each takes a dozen numbers for every inlier
_CROWD = 20  # extreme samples
_MOST_EXAMINED = 500  # extreme samples, beside twenty times as many of the bulk


@dataclass(frozen=True)
class OutlierRule:
    """Which samples are outliers. As a map of rows, it puts the inliers' mean in their place.

    Attributes
    ----------
    inliers : Whitening
    padding : ndarray of shape (n_channels,), optional
        A row that is an outlier, however near it lies.
    sources : ndarray of shape (k, n_components), optional
        Whitened samples of rare or heavy-tailed sources. An extreme sample in line with one is kept.
    keep_extremes : bool
        Keep all but absurd ones.
    """

    inliers: Whitening
    padding: np.ndarray | None = None
    sources: np.ndarray | None = None
    keep_extremes: bool = False

    @property
    def radius(self) -> float:
        """The Mahalanobis distance that clean samples hardly pass. Twice as far out, a sample is extreme."""
        return 3 * np.sqrt(len(self.inliers.matrix)) + 3

    def whitened(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The samples in the inliers' coordinates, and their Mahalanobis distances."""
        Z = (X - self.inliers.mean) @ self.inliers.matrix.T
        with np.errstate(over="ignore"):
            return Z, np.sqrt(np.vecdot(Z, Z).real)

    def beyond(self, X: np.ndarray) -> np.ndarray:
        """The parts of the samples that lie outside the inliers' span, in deviations of the channels."""
        return (X - self.inliers.mean - self.whitened(X)[0] @ self.inliers.basis.T) / self.inliers.scale

    def misalignment(self, Z: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Entry (i, j) is below 1 if extreme samples i and j lie on one line, but for an inlier each."""
        squares, other_squares = np.vecdot(Z, Z).real[:, None], np.vecdot(others, others).real
        squared_sine = 1 - abs(Z @ adjoint(others)) ** 2 / (squares * other_squares)
        return squared_sine / (self.radius**2 / np.minimum(squares, other_squares) + 1e-12)

    def mask(self, X: np.ndarray) -> np.ndarray:
        """Which rows of ``X`` are outliers."""
        Z, distance = self.whitened(X)
        outlier = distance > (_ABSURD if self.keep_extremes else 2 * self.radius)
        if self.sources is not None:
            rows = np.flatnonzero(outlier & (distance < _ABSURD))
            outlier[rows] = (self.misalignment(Z[rows], self.sources) >= 1).all(axis=1)
        return outlier if self.padding is None else outlier | (self.padding == X).all(axis=1)

    def __call__(self, chunk: Any) -> Any:
        X = to_numpy(chunk).copy()
        X[self.mask(X)] = self.inliers.mean if X.dtype.kind in "fc" else self.inliers.mean.round()
        return like(chunk, X)

    def find(self, X: Samples) -> tuple[np.ndarray, np.ndarray]:
        """In one pass: the row numbers of all outliers, and the values of some that are not padding."""

        def of_chunk(chunk: Any) -> tuple[list[tuple[int, np.ndarray]], list[np.ndarray]]:
            chunk = to_numpy(chunk)
            rows = np.flatnonzero(np.concatenate([self.mask(chunk[part]) for part in cache_chunks(chunk)]))
            values = chunk[rows][(chunk[rows] != self.padding).any(axis=1)]
            return [(len(chunk), rows)], [values[:: len(values) // _MOST_EXAMINED + 1]]

        chunks, examples = sum_chunks(of_chunk, X)
        starts = np.cumsum([0, *(length for length, _ in chunks)])
        values = np.concatenate(examples)
        rows = np.concatenate([start + rows for start, (_, rows) in zip(starts, chunks, strict=False)])
        return rows, values[:: len(values) // _MOST_EXAMINED + 1]


def _whitening_of(rows: np.ndarray, at_most: int | None, *, quantized: bool = False) -> Whitening | None:
    """The whitening of a few rows, None if they are constant. ``quantized`` also judges their rank."""
    moments = measure_moments(rows, typical_row(rows))
    return find_whitening(moments, at_most, rows if quantized else None) if moments.deviation.any() else None


def _dominated(Z: np.ndarray) -> bool:
    """Whether these whitened rows lack a fair part of the variance of some direction."""
    Z = Z - column_sums(Z) / len(Z)
    return bool(np.linalg.eigvalsh(adjoint(Z) @ Z)[0] < _FAIR_PART * len(Z))


def _stuck(rows: np.ndarray) -> np.ndarray:
    """Which rows have a channel that is stuck at its extreme value, as a dead one at -9999 is."""
    channels, stuck = np.ascontiguousarray(rows.real.T), np.zeros(len(rows), bool)
    for extreme in (channels.min(axis=1), channels.max(axis=1)):
        at = channels == extreme[:, None]
        if np.count_nonzero(at) > len(at):
            count = at.sum(axis=1)
            stuck |= at[(count > 2) & (count < MOST_PADDING * len(rows))].any(axis=0)
    return stuck & (np.count_nonzero(stuck) < MOST_PADDING * len(rows))


def _inlier_whitening(rows: np.ndarray, overall: Whitening, at_most: int | None) -> Whitening | None:
    """The whitening of the rows that are not extreme, if the others dominate a direction of ``overall``.

    Large outliers mask smaller ones, so the outermost rows are trimmed again and again, as in the
    concentration steps of Rousseeuw and Van Driessen (1999). Then all rows that are not extreme come back.
    """
    stuck, rank = _stuck(rows), int(len(rows) * (1 - _MOST_OUTLIERS))
    current: Whitening | None = overall
    for _ in range(10):
        Z, distance = OutlierRule(current or overall).whitened(rows)
        distance[stuck] = 0
        inside = ~stuck & (distance <= np.partition(distance, rank)[rank])
        if (
            not _dominated(Z.compress(inside, axis=0))
            or (inner := _whitening_of(rows[inside], at_most)) is None
        ):
            break
        current = inner
    inside, count = np.ones(len(rows), bool), 0
    while current is not None and current is not overall:
        inside &= ~OutlierRule(current).mask(rows)
        if np.count_nonzero(inside | stuck) < rank:
            break
        if inside.sum() == count:
            dominated = _dominated(OutlierRule(overall).whitened(rows[inside])[0])
            return _whitening_of(rows[inside], at_most, quantized=True) if dominated else None
        current, count = _whitening_of(rows[inside], at_most), inside.sum()
    return None


def _recurrence_pvalue(rule: OutlierRule, Z: np.ndarray, beyond: np.ndarray | None = None) -> np.ndarray:
    """For each extreme sample, the chance that so many scattered others would lie in line with it.

    Of those within a cone some times wider than the leeway, they would do so in proportion to volume.
    Their parts ``beyond`` the inliers' span add a dimension.
    """
    n = max(Z.shape[1] + (beyond is not None), 2)
    Z = Z if beyond is None else np.hstack([Z, beyond])
    apart = rule.misalignment(Z, Z)
    wider = np.clip(np.linalg.norm(Z, axis=1) / (2 * rule.radius), 3, 10)
    in_line, near = (apart < 1).sum(axis=0) - 1, (apart < wider**2).sum(axis=0) - 1
    return bdtrc(in_line - 1, near, wider ** (1 - n))


def _independent(bulk: np.ndarray, extremes: np.ndarray) -> np.ndarray:
    """Along which ``extremes`` the whitened ``bulk`` is independent of its other directions.

    Three functions of the projection y must be uncorrelated with those directions, and one with their length.
    """
    (N, n), bulk = bulk.shape, bulk - bulk.mean(axis=0)
    white = inverse_root(bulk.T @ bulk.conj() / N)
    Z, directions = bulk @ white.T, unit_rows(extremes @ white.T)
    Y = directions.conj() @ Z.T
    length = np.sqrt(np.maximum(np.vecdot(Z, Z).real - abs(Y) ** 2, 0))

    def normalized(F: np.ndarray) -> np.ndarray:
        F = F - F.mean(axis=1, keepdims=True)
        return F / (np.linalg.norm(F, axis=1, keepdims=True) + 1e-30)

    even, odd, spread = normalized(np.tanh(abs(Y))), Y / (1 + abs(Y)), normalized(np.tanh(length / n**0.5))
    odd -= Y * np.vecdot(Y, odd)[:, None] / N  # whitening has used up the linear part
    squared = np.vecdot(even, spread) ** 2
    for feature in (even, normalized(odd), normalized(Y * spread)):
        correlations = feature.conj() @ Z / np.sqrt(N)
        squared += np.vecdot(correlations, correlations).real - abs(np.vecdot(directions, correlations)) ** 2
    misdirection = n / np.vecdot(extremes, extremes).real  # each extreme sample holds an inlier too
    # Where y alone is mostly zero, it is a sparse source, and its features hold little but that misdirection.
    typical, others = (np.median(abs(values[:, :1000]), axis=1) for values in (Y, length))
    is_sparse = (typical < _NEARLY_ZERO) & (others > 3 * _NEARLY_ZERO * np.sqrt(n - 1))
    return is_sparse | (squared < 1.2 * chdtri(3 * n, 1e-4) / N + misdirection)


def _along_a_channel(rule: OutlierRule, Z: np.ndarray) -> np.ndarray:
    """Which whitened samples lie in line with the axis of one channel, as an electrode's pop does."""
    matrix = rule.inliers.matrix
    axes = _ABSURD * unit_rows(matrix.T[matrix.any(axis=0)])
    return rule.misalignment(Z, axes).min(axis=1) < 1


def _keeping_sources(rule: OutlierRule, X: Samples, extremes: np.ndarray) -> OutlierRule:
    """``rule``, changed to keep those of the ``extremes`` of ``X`` that belong to a source."""
    inliers, (Z, distance) = rule.inliers, rule.whitened(extremes)
    rows = subsample(X, max(20 * _MOST_EXAMINED, 50 * Z.shape[1]))
    is_extreme = rule.mask(rows)
    bulk, bulk_distance = rule.whitened(rows[~is_extreme])
    widespread = (abs(extremes - inliers.mean) > rule.radius / 2 * inliers.deviation).sum(axis=1) > 1
    one_channel = ~widespread & _along_a_channel(rule, Z)
    independent = np.concatenate([_independent(bulk, Z[some]) for some in slices(len(Z), _AT_ONCE)])
    if np.count_nonzero(widespread) > _CROWD:
        # A crowd is the signal itself, if there is no gap below it or if the inliers are mere background.
        no_gap = 0.02 * len(rows) < is_extreme.sum() < 10 * np.count_nonzero(bulk_distance > rule.radius)
        if no_gap or independent.mean() > 0.9:
            return replace(rule, keep_extremes=True)
    in_a_tail = abs(bulk @ adjoint(unit_rows(Z))).max(axis=0) > rule.radius
    kept = independent & (in_a_tail | (distance**2 < len(X) / _CROWD))
    # A rare source recurs among the rest: the tails of other sources are no evidence against it.
    rest = replace(rule, sources=Z[kept]).mask(extremes)
    recurs = _recurrence_pvalue(rule, Z[rest]) * np.count_nonzero(rest) < 0.005
    kept[rest] = recurs & ((independent | in_a_tail) & ~one_channel)[rest]
    # A source that is exactly zero in all inliers lies outside their span. After a reduction, so do pops.
    leeway = np.quantile(np.linalg.norm(rule.beyond(rows[~is_extreme]), axis=1), 0.9) + _LEAST_LEEWAY
    beyond = rule.beyond(extremes) / leeway
    outside = (np.linalg.norm(beyond, axis=1) > rule.radius) & (~one_channel | (inliers.rank == Z.shape[1]))
    kept[outside] |= _recurrence_pvalue(rule, Z[outside], beyond[outside]) < 0.02
    return replace(rule, sources=Z[kept])


def find_outliers(
    X: Samples, rows: np.ndarray, overall: Whitening, at_most: int | None
) -> tuple[OutlierRule | None, np.ndarray]:
    """The rule that picks the outliers of ``X``, if it has any, and their row numbers.

    ``rows`` is a subsample of ``X``, ``overall`` the whitening of all of it, and ``at_most`` the number
    of components that are asked for.
    """
    n, none = len(overall.matrix), (None, np.empty(0, int))
    rows = rows[:: max(len(rows) // max(1000, 30 * n), 1)]
    if len(rows) < 10 * n:
        return none
    if (padding := padding_row(rows)) is not None:
        others = rows[(rows != padding).any(axis=1)]
        without = _whitening_of(others, at_most, quantized=True)
        # The row at which sparse sources rest repeats too, but it lies near their mean.
        if without is not None and OutlierRule(without).whitened(padding)[1] ** 2 > 1.5 * len(without.matrix):
            rows, overall = others, without
        else:
            padding = None
    inliers = _inlier_whitening(rows, overall, at_most)
    if inliers is None and padding is None:
        return none
    rule = OutlierRule(inliers or overall, padding, keep_extremes=inliers is None)
    outliers, extremes = rule.find(X)
    extremes = extremes[rule.whitened(extremes)[1] < _ABSURD]
    if len(extremes):
        rule = _keeping_sources(rule, X, extremes)
        if rule.sources is None or len(rule.sources):  # some are kept
            outliers = rule.find(X)[0]
    return (rule, outliers) if len(outliers) else none
