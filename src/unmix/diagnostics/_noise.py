"""Noise that several outputs share, found by a score test.

Gaussian noise with a small covariance c between outputs i and j multiplies their joint density by
1 + c psi_i psi_j, where psi is an output's score. So mean(psi_i psi_j) estimates c, once the part that a
change of the unmixing explains is projected out. Noise that reaches one output alone is part of its source
for all that data can say.
"""

import numpy as np
from scipy.special import chdtri, ndtri

from .._backend import subsample
from .._density.grid import robust_scale
from .._ica.densities import OutputEntropy
from ._equations import MOST_BLOCKS
from ._examined import own_generator, standardized

_LEVEL = 0.01  # of each of the two tests
_SIGNIFICANT = 2.0  # standard errors, from which a pair counts once all together are significant
_DITHER = 0.15  # noise of their own gives discrete and sparse outputs a score
_SLOW = 0.05  # of the power is new in each sample: too little noise to matter, and blocks that are alike
_LEAST_INFORMATION = 30  # a standard error of 0.18; nearly Gaussian outputs have far more
_UNEVEN = 1.5  # the test measures only slight noise in full, and channels differ
_OWN_OVER_SHARED = 3.0  # an output's noise over its largest covariance; set on the calibration suite


def _shared_covariance(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each block's estimate of c, the information per sample on c, and each output's Fisher information."""
    n, length = Y.shape[1], len(Y) // MOST_BLOCKS
    outputs = OutputEntropy(Y, robust_scale(subsample(Y, 2000))).move(np.eye(n))
    scores, sharpness = standardized(outputs.scores()), outputs.score_moments()[1]
    scores /= np.maximum(np.einsum("ti,ti->i", scores, Y) / len(Y), 0.01)
    scores -= Y  # the nonlinear part, which is uncorrelated with the output
    excess = np.einsum("ti,ti->i", scores, scores) / len(Y) + 1e-3
    weight = 1 / (1 / excess + 1 / excess[:, None] + 1)
    information = np.outer(excess, excess) + weight
    r, y = (Z[: MOST_BLOCKS * length].reshape(MOST_BLOCKS, length, n) for Z in (scores, Y))
    mixed = r.mT @ y / excess[:, None]
    terms = (r.mT @ r + weight * (mixed + mixed.mT - y.mT @ y)) / (length * information)
    apart = 1 - np.eye(n)
    return terms * apart, information * apart, np.maximum(1 + excess, sharpness)


def noise_share(outputs: np.ndarray, unmixing: np.ndarray | None) -> np.ndarray:
    """The share of noise in each real output's power, or 0 where none is significant.

    With the ``unmixing`` matrix, noise that is equal in all channels gets a sharper test of its own.
    """
    (N, n), Y = outputs.shape, standardized(np.array(outputs, np.float32, order="C"))
    if n == 1 or N < 2 * MOST_BLOCKS:
        return np.zeros(n)
    memory = np.einsum("ti,ti->i", Y[1:], Y[:-1]) / N
    if (fast := 1 - memory**2 > _SLOW).sum() < 2:
        return np.zeros(n)
    Y += _DITHER * own_generator().standard_normal(Y.shape, np.float32)
    terms, information, fisher = _shared_covariance(standardized(Y))
    judged = fast & fast[:, None] & (N * information > _LEAST_INFORMATION)
    terms, information = terms * judged, information * judged
    if not judged.any():
        return np.zeros(n)
    share = np.zeros(n)
    if unmixing is not None:
        W = unmixing / abs(unmixing).max()
        pattern = W @ W.T
        weights = information * pattern
        levels = np.tensordot(terms, weights) / (np.vdot(weights, pattern) + 1e-30)
        if levels.mean() > -ndtri(_LEVEL) * levels.std(ddof=1) / MOST_BLOCKS**0.5:
            share = _UNEVEN * levels.mean() * pattern.diagonal() * judged.any(axis=1)
            terms = terms - levels.mean() * pattern * judged

    covariance = terms.mean(axis=0)
    t_squared = covariance**2 / (terms.var(axis=0, ddof=1) / MOST_BLOCKS + 1e-30)
    pooled = t_squared.sum() / 2 * (MOST_BLOCKS - 3) / (MOST_BLOCKS - 1)  # each t^2 scaled to a mean of 1
    plain = (t_squared > _SIGNIFICANT**2) & (pooled > chdtri(judged.sum() / 2, _LEVEL))
    share += _OWN_OVER_SHARED * abs(covariance * plain).max(axis=1)
    # No output holds more white Gaussian noise than its sharpness, or its last value, leaves room for.
    return np.minimum(share, np.minimum((1 / fisher - _DITHER**2).clip(0), 1 - memory**2))
