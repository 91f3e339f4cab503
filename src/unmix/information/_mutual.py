"""The mutual information of any number of columns."""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import digamma

from .._blocks import fair_rows
from .._core.checks import require_count
from .._core.linalg import inverse_root
from .._core.threads import parallel_map
from ._sample import Sample
from ._variable import as_columns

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
    """The first estimator of Kraskov, Stogbauer and Grassberger (2004), averaged over a share of the rows.

    Each column more nearly doubles the cost of a search, so the share shrinks as columns are added.
    """
    (N, n), counts = Z.shape, 0.0
    tree = KDTree(Z, balanced_tree=False, compact_nodes=False)
    # In the tree's order one search finds in the cache what the last one left, as do sorted bisections.
    centres = Z[tree.indices[fair_rows(N, max(2000, 2 ** (19 - n)))]]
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
