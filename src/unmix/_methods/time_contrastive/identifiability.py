"""Which features the segments determine, and linear ICA for those that they leave mixed.

Where only the means of some sources vary, any linear mixture of them tells the segments just as well
(Hyvarinen and Morioka 2016, theorem 1). What is left to separate them is their law within a segment.
"""

import numpy as np
from scipy.special import chdtri, ndtri
from scipy.stats import rankdata

from ..._backend import add_up
from ..._density.gaussian import NORMAL_ENTROPY
from ..._ica.solver import minimize_mutual_information
from ..._utils.linalg import inverse_root
from ...preprocessing import whiten
from .network import Weights, features

# From simulations of 2 to 8 sources, under linear and three-layer mixings:
_STEADY = 0.3  # a variance's relative scatter: up to 0.26 for shifted sources, from 0.4 for modulated ones
_NON_GAUSSIAN = 0.015  # nats: the network's bends give Gaussian sources up to 0.005
_SUSPECT, _MIXED = 0.3, 0.5  # dependence within segments, at correlations with the sources of 0.95 and 0.85


def varied_enough(Z: np.ndarray, labels: np.ndarray, n: int) -> bool:
    """Whether the segments' means of z and z^2 differ in n directions or more, beyond chance.

    However many segments there are, those of k conditions differ in only k - 1. This is Bartlett's test
    of the canonical correlations with the labels.
    """
    statistics, sizes = np.concatenate([Z.T, Z.T**2], dtype=float), np.bincount(labels)
    statistics -= statistics.mean(axis=1, keepdims=True)
    sums = np.array([np.bincount(labels, row) for row in statistics])[:, sizes > 0]
    between = inverse_root(statistics @ statistics.T / len(Z)) @ (sums / np.sqrt(sizes[sizes > 0]))
    freedom = (len(between) - n + 1) * (between.shape[1] - n)
    return bool(np.sum(np.linalg.svdvals(between)[n - 1 :] ** 2) > chdtri(freedom, 1e-4))


def _segment_means(Y: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(labels, y) for y in Y.T]).T / np.bincount(labels)[:, None]


def _only_shifted(H: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Which features have a spread that follows from their level, as any map of a shifted source does."""
    U, sizes = ndtri(rankdata(H, axis=0) / (len(H) + 1)), np.bincount(labels)
    means = _segment_means(U, labels)
    squares = (U - means[labels]) ** 2 * (sizes / np.maximum(sizes - 1, 1))[labels, None]
    spreads, weights, excess = _segment_means(squares, labels), np.sqrt(sizes)[:, None], []
    for mean, spread, square in zip(means.T, spreads.T, squares.T, strict=True):
        design = np.vander(mean, 3)
        expected = design @ np.linalg.lstsq(design * weights, spread * weights[:, 0])[0]
        by_chance = np.mean((square - spread[labels]) ** 2) * (len(sizes) - 3)
        excess.append((sizes @ (spread - expected) ** 2 - by_chance) / len(H) / square.mean() ** 2)
    return np.array(excess) < _STEADY**2


def dependence_within(H: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each feature, its largest typical correlation within a segment with another, beyond chance.

    The features' sizes count too.
    """

    def standardized(Y: np.ndarray) -> np.ndarray:
        Y = Y - _segment_means(Y, labels)[labels]
        return Y / np.sqrt(_segment_means(Y * Y, labels) + 1e-30)[labels]

    U, n = standardized(H), H.shape[1]
    F = np.hstack([U, standardized(abs(U))])[np.argsort(labels, kind="stable")]
    segments = np.split(F, np.cumsum(np.bincount(labels))[:-1])
    excess = add_up((f.T @ f) ** 2 / len(f) - len(f) / max(len(f) - 1, 1) for f in segments) / len(H)
    return np.sqrt(abs((excess.reshape(2, n, 2, n).sum(axis=(0, 2)) * (1 - np.eye(n))).max(axis=1)))


def _ica_within(H: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that separates ``H`` about its segments' means, and which of its outputs that determines."""
    within, n = whiten(H - _segment_means(H, labels)[labels], outliers=None), H.shape[1]
    if within.shape[1] < n:
        return np.eye(n), np.zeros(n, bool)
    found = minimize_mutual_information(within.shuffled(), max_iter=200, tol=0.1)
    gaussian = NORMAL_ENTROPY - found.entropy < _NON_GAUSSIAN + (8 + 2 * n) / len(H)  # what a search finds
    return found.estimate @ within.whitening.matrix, ~gaussian | (np.count_nonzero(gaussian) < 2)


def finish_separation(weights: Weights, Z: np.ndarray, labels: np.ndarray) -> tuple[Weights, np.ndarray]:
    """The network with its shifted sources separated, and which of its outputs are determined.

    The classifier takes sources to be Gaussian within a segment, and bends others. If that leaves its
    features dependent where a linear map's are not, that map takes the network's place.
    """
    labels, H = np.unique(labels, return_inverse=True)[1], features(weights, Z)
    B, identifiable = np.eye(H.shape[1]), np.ones(H.shape[1], bool)
    if len(group := np.flatnonzero(_only_shifted(H, labels))) > 1:
        B[np.ix_(group, group)], identifiable[group] = _ica_within(H[:, group], labels)
    weights = weights | {name: (B @ weights[name]).astype(np.float32) for name in ("last", "skip")}
    dependence = dependence_within(H @ B.T, labels)
    if (dependence.max() > _SUSPECT or len(group) == H.shape[1] > 1) and H.shape == Z.shape:
        linear, determined = _ica_within(Z, labels)
        if dependence_within(Z @ linear.T, labels).max() < min(_SUSPECT / 2, dependence.max()):
            skip = np.pad(linear, ((0, 0), (0, 1))).astype(np.float32)
            return weights | {"last": 0 * weights["last"], "skip": skip}, determined
    return weights, identifiable & (dependence < _MIXED)
