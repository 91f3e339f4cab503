"""FastICA for complex sources, circular or not, with a check of pairs against saddle points.

The fixed point is that of Novey and Adali (2008), *On extending the complex FastICA algorithm to
noncircular sources*, IEEE Transactions on Signal Processing 56, for G(u) = log(0.1 + u) and u = |y|^2.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._backend import cache_chunks, sum_chunks
from .._diagonalizers.matrices import fixed_rotation
from .._diagonalizers.unitary import jacobi_rotations, rotate_pairs
from .._ica.start import symmetric_fixed_points
from .._moments.covariances import lagged_covariances
from .._optimize import Solution, Status
from .._utils.linalg import orthonormal_rows
from .._utils.progress import Progress, silent

_OFFSET = 0.1
_CHECKED_ROWS = 20_000
_LARGE_ROTATION = 0.25  # the sine of an angle that no sampling error accounts for
_CLEAR_GAIN = 100  # over the number of samples
_STEPS_PER_CHECK = 10
_MOST_ROTATIONS = 8


def _sums(Z: np.ndarray, W: np.ndarray) -> np.ndarray:
    """For each output, the sums of g y conj(z), of g + u g' and of g' y^2, side by side."""
    columns, sums = np.ascontiguousarray(W.T, Z.dtype), np.zeros((len(W), len(W) + 2), complex)
    for rows in cache_chunks(Z):
        Y = Z[rows] @ columns
        g = 1 / (_OFFSET + Y.real**2 + Y.imag**2)
        Y *= g
        ones = np.ones(len(Y), g.dtype)
        sums[:, :-2] += Y.T @ Z[rows].conj()
        sums[:, -2] += _OFFSET * (ones @ (g * g))
        sums[:, -1] -= ones @ (Y * Y)
    return sums


def _update(Z: np.ndarray, pseudo_covariance: np.ndarray, W: np.ndarray) -> np.ndarray:
    means = sum_chunks(partial(_sums, W=W), Z) / len(Z)
    return means[:, -2:-1] * W + means[:, -1:] * (W @ pseudo_covariance).conj() - means[:, :-2]


def _half_step(update: Callable[[np.ndarray], np.ndarray], W: np.ndarray) -> np.ndarray:
    """Halfway to the next iterate. Sources that are not quite independent can make full steps swing."""
    target = orthonormal_rows(update(W))
    return W + target * np.sign(np.vecdot(target, W))[:, None]


def _rotated(Z: np.ndarray, W: np.ndarray) -> np.ndarray | None:
    """W with each pair rotated that its fourth cumulants find far from independent; None if none is."""
    Y = Z[:_CHECKED_ROWS] @ W.T
    power, square, n_samples = abs(Y) ** 2, Y * Y, len(Y)
    C, R = Y.T @ Y.conj() / n_samples, Y.T @ Y / n_samples
    c, r = C.diagonal().real[:, None], R.diagonal()[:, None]
    # The cumulants of outputs k and l, with conjugates in the second and fourth places.
    kkll = (power.T @ power / n_samples - c * c.T - abs(C) ** 2 - abs(R) ** 2).real
    kkkl = (power * Y).T @ Y.conj() / n_samples - 2 * c * C - r * R.conj()
    klkl = square.T @ square.conj() / n_samples - 2 * C * C - r * r.conj().T
    pairs = i, j = np.triu_indices(len(W), 1)
    own, cross, first, second = kkll.diagonal(), kkll[pairs], kkkl[pairs], kkkl.T[pairs].conj()
    root = np.sqrt(2)
    differences = [own[i] - cross, cross - own[j], root * (first - second).real, root * (first - second).imag]
    entries = [first, second, (klkl[pairs] + cross) / root, (klkl[pairs] - cross) / (root * 1j)]
    rotations, gains = jacobi_rotations(np.transpose(differences), np.transpose(entries))
    far = (abs(rotations[:, 0, 1]) > _LARGE_ROTATION) & (gains > _CLEAR_GAIN / n_samples)
    return rotate_pairs(W, np.transpose(pairs)[far], rotations[far], gains[far]) if far.any() else None


def complex_fastica(Z: np.ndarray, *, max_iter: int, tol: float, progress: Progress = silent) -> Solution:
    """Separate whitened complex samples, in stratified order.

    Near a saddle the iteration either stands still or swings for ever, so pairs are checked when it
    stops and also every few steps.
    """
    update = partial(_update, Z, lagged_covariances(Z, [0], pseudo=True)[0])
    W, n_iter, n_rotations = fixed_rotation(Z.shape[1]).astype(complex), 0, 0
    step, limit, previous = update, tol, np.inf
    while True:
        count = min(_STEPS_PER_CHECK, max_iter - n_iter)
        solution = symmetric_fixed_points(step, W, max_iter=count, tol=limit, progress=progress)
        W, n_iter = solution.estimate, n_iter + solution.n_iter
        rotated = _rotated(Z, W) if n_rotations < _MOST_ROTATIONS else None
        if n_iter >= max_iter or (solution.converged and rotated is None):
            status = solution.status if rotated is None else Status.OUT_OF_STEPS
            return replace(solution, n_iter=n_iter, status=status)
        if rotated is not None:
            W, n_rotations, previous = rotated, n_rotations + 1, np.inf
        elif solution.residual > previous / 2:
            step, limit = partial(_half_step, update), tol / 4
        else:
            previous = solution.residual
