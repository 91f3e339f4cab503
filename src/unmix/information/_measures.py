"""Entropy, Fisher information, mutual information, and the affine-invariant ratios made of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import digamma

from .._backend import stratified_rows
from .._density.gaussian import NORMAL_ENTROPY
from .._utils.linalg import inverse_root
from .._utils.threads import parallel_map
from .._utils.validation import require_choice, require_count
from ._sample import Sample, is_smooth, spacing_entropy
from ._shape import unit_cumulant
from ._variable import THREADED_ROWS, Measure, Variable, as_columns, each, is_distribution


def entropy(x: Any) -> Measure:
    """The differential entropy H = -E log f(x), in nats.

    A sample's is estimated from spacings. Tied values are taken as rounded: the result is the entropy
    of the signal before rounding, and is always finite.

    Examples
    --------
    >>> from scipy import stats
    >>> round(entropy(stats.norm()), 4)
    1.4189
    >>> x = np.random.default_rng(0).normal(size=100_000)
    >>> entropy(np.column_stack([x, x.round(1)])).round(2)
    array([1.42, 1.42])
    """
    short = not is_distribution(x) and np.ndim(x) == 2 and len(x) < THREADED_ROWS
    if short and is_smooth(ordered := np.sort(np.ascontiguousarray(as_columns(x)[0].T))):
        return spacing_entropy(ordered)  # many short columns are quicker all at once
    return each(lambda x: x.entropy(), x)


def entropy_power(x: Any) -> Measure:
    """exp(2 H): a superadditive squared dispersion. For a normal it is 2 pi e times the variance."""
    return each(lambda x: float(np.exp(2 * x.entropy())), x)


def mean_density(x: Any) -> Measure:
    """H* = E f(x), the integral of the squared density. Its inverse is a dispersion."""
    return each(lambda x: x.mean_density(), x)


def peak_density(x: Any) -> Measure:
    """H** = sup f. Its inverse is a dispersion. A sample's estimate rounds off a sharp peak."""
    return each(lambda x: x.peak_density(), x)


def normal_scores_density(x: Any) -> Measure:
    """Q, the mean over u of f(q(u)) / phi(Phi^-1(u)). Its inverse is a dispersion."""
    return each(lambda x: x.normal_scores_density(), x)


def fisher_information(x: Any) -> Measure:
    """J = E (f'(x) / f(x))^2, the Fisher information for location. 1 / J is superadditive.

    It is infinite for a density that jumps, as the uniform does. A sample's estimate is then finite,
    and grows with the sample.

    Examples
    --------
    >>> from scipy import stats
    >>> round(fisher_information(stats.logistic()), 6), fisher_information(stats.expon())
    (0.333333, inf)
    """
    return each(lambda x: x.fisher_information(), x)


def negentropy_of(x: Variable) -> float:
    return NORMAL_ENTROPY + float(np.log(x.smooth_deviation)) - x.entropy()


def negentropy(x: Any, method: str = "entropy") -> Measure:
    """The entropy of the normal of the same variance, less that of x: zero for a normal alone.

    ``method="cumulant"`` gives the approximation (skewness^2 + kurtosis^2 / 4) / 12 of Jones and Sibson
    (1987), which holds only near the normal. A sample's negentropy can fall below zero by its error.
    """
    if require_choice(method, "method", ("entropy", "cumulant")) == "entropy":
        return each(negentropy_of, x)
    return each(lambda x: (unit_cumulant(x, 3) ** 2 + unit_cumulant(x, 4) ** 2 / 4) / 12, x)


_RATIOS: dict[str, Callable[[Variable], float]] = {
    "entropy": lambda x: float(np.exp(2 * negentropy_of(x))),
    "fisher": lambda x: x.fisher_ratio(),
    "van-der-waerden": lambda x: (x.smooth_deviation * x.normal_scores_density()) ** 2,
    "wilcoxon": lambda x: 12 * (x.smooth_deviation * x.mean_density()) ** 2,
    "mode": lambda x: 4 * (x.smooth_deviation * x.peak_density()) ** 2,
    "sign": lambda x: 4 * (x.smooth_deviation * x.median_density()) ** 2,
}


def efficiency(x: Any, kind: str = "fisher") -> Measure:
    """The variance V over another squared dispersion: a measure of shape, free of location and scale.

    For a symmetric density, most are asymptotic relative efficiencies: how many times more samples the
    mean, or the t-test, needs than the named method.

    | ``kind`` | Ratio | Method | Least value |
    |---|---|---|---|
    | ``"fisher"`` | V J | maximum likelihood | 1, normal |
    | ``"van-der-waerden"`` | V Q^2 | the normal scores test | 1, normal |
    | ``"wilcoxon"`` | 12 V H*^2 | the rank test | 0.864, parabolic |
    | ``"sign"`` | 4 V f(median)^2 | the sign test | 0 |
    | ``"mode"`` | 4 V H**^2 | the sign test, if the mode is the median | 1/3, uniform |
    | ``"entropy"`` | 2 pi e V exp(-2 H) | none: it is exp(2 negentropy) | 1, normal |

    Examples
    --------
    >>> from scipy import stats
    >>> round(efficiency(stats.laplace(), "wilcoxon"), 6)
    1.5
    """
    return each(_RATIOS[require_choice(kind, "kind", _RATIOS)], x)


MAX_COLUMNS = 64
_LEAST_SAMPLES = 20
_SEARCHES = 4


def _normal_scores(X: np.ndarray) -> np.ndarray:
    """Each column replaced, rank for rank, by one normal sample. Ties are broken at random."""
    rng, scores = np.random.default_rng(0), np.empty(X.shape)
    half = np.sort(abs(rng.standard_normal(len(X) // 2)))
    normal = np.r_[-half[::-1], np.zeros(len(X) % 2), half]  # symmetric, so that a reversal changes nothing
    normal /= normal.std()
    for column, score in zip(X.T, scores.T, strict=True):
        shuffle = rng.permutation(len(X))
        score[shuffle[np.argsort(column[shuffle])]] = normal
    return scores


def _by_neighbours(Z: np.ndarray, k: int) -> float:
    """The first estimator of Kraskov, Stogbauer and Grassberger (2004), averaged over a part of the rows.

    Each column more nearly doubles the cost of a search, so the share shrinks as columns are added.
    """
    (N, n), counts = Z.shape, 0.0
    tree = KDTree(Z, balanced_tree=False, compact_nodes=False)
    # In the tree's order one search finds in the cache what the last one left, as do sorted bisections.
    centres = Z[tree.indices[stratified_rows(N, max(2000, 2 ** (19 - n)))]]
    searches = parallel_map(partial(tree.query, k=[k + 1], p=np.inf), np.array_split(centres, _SEARCHES))
    radii = np.concatenate([distances[:, 0] for distances, _ in searches]) * (1 - 1e-9)
    for column, centre in zip(Z.T, centres.T, strict=True):
        ordered, order = np.sort(column), np.argsort(centre)
        low, high = (centre - radii)[order], (centre + radii)[order]
        counts += digamma(ordered.searchsorted(high, "right") - ordered.searchsorted(low)).mean()
    return float(digamma(k) + (n - 1) * digamma(N) - counts)


def mutual_information(X: Any, *, n_neighbors: int = 5) -> float:
    """The summed entropies of the columns of ``X`` less their joint entropy, in nats.

    It is zero for independent columns alone, and no monotone function of a column changes it. Columns may
    be tied or discrete. The linear dependence of their normal scores is taken in closed form, and the
    rest from nearest neighbours, which see less of it beyond about ten columns.

    Parameters
    ----------
    X : array of shape (n_samples, n_columns)
    n_neighbors : int
        More give less noise and miss finer structure.

    Returns
    -------
    float
        Never negative; infinite if one continuous column is a monotone function of another.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    >>> round(mutual_information(np.column_stack([x, x + noise])), 1)  # log(2) / 2
    0.3
    """
    X = as_columns(X, "X")[0]
    N, n = X.shape
    if not 2 <= n <= MAX_COLUMNS:
        raise ValueError(f"X must have from 2 to {MAX_COLUMNS} columns, one per variable, but has {n}.")
    if (needed := max(_LEAST_SAMPLES, 2 * n, require_count(n_neighbors, "n_neighbors") + 1)) > N:
        raise ValueError(f"X has {N} samples of {n} columns, and at least {needed} are needed.")
    scores = _normal_scores(X)
    correlation = scores.T @ scores / N
    variances = np.linalg.eigvalsh(correlation)
    if variances[0] < 1e-13:
        return np.inf
    Z = scores @ inverse_root(correlation)
    marginal = n * Sample(scores[:, 0]).entropy() - sum(Sample(column).entropy() for column in Z.T)
    return max(float(marginal - np.log(variances).sum() / 2) + _by_neighbours(Z, n_neighbors), 0.0)
