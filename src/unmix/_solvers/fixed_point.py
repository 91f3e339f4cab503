"""Symmetric fixed-point iteration (Hyvarinen 1999), the core of FastICA and of the default's start."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._blocks import pieces, sum_shares
from .._core.linalg import orthonormal_rows
from .._core.progress import Progress, silent
from .solution import Solution

Nonlinearity = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps outputs ``(n_samples, n)``, which it may overwrite, to g(y) and the column sums of g'(y)."""


def _column_sums(values: np.ndarray) -> np.ndarray:
    return np.ones(len(values), values.dtype) @ values  # several times faster than sum(axis=0)


def log_cosh(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """g = tanh, the derivative of log cosh."""
    g = np.tanh(Y, out=Y)
    return g, len(g) - _column_sums(g * g)


def cube(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """g = y^3, which seeks extremes of kurtosis."""
    squares = Y * Y
    return np.multiply(Y, squares, out=Y), 3 * _column_sums(squares)


def _sums(Z: np.ndarray, W: np.ndarray, nonlinearity: Nonlinearity) -> tuple[np.ndarray, np.ndarray]:
    columns = np.ascontiguousarray(W.T, Z.dtype)
    products, slopes = np.zeros(W.shape), np.zeros(len(W))
    for rows in pieces(Z):
        g, slope = nonlinearity(Z[rows] @ columns)
        products += g.T @ Z[rows]
        slopes += slope
    return products, slopes


def newton_update(Z: np.ndarray, nonlinearity: Nonlinearity, W: np.ndarray) -> np.ndarray:
    """E[g(y) z] - E[g'(y)] w for each row w of ``W``, on whitened ``Z``."""
    products, slopes = sum_shares(partial(_sums, W=W, nonlinearity=nonlinearity), Z)
    return (products - slopes[:, None] * W) / len(Z)


def symmetric_fixed_points(
    update: Callable[[np.ndarray], np.ndarray],
    W: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    summary: Callable[[np.ndarray], float] = np.max,
    progress: Progress = silent,
) -> Solution:
    """Repeat ``W <- update(W)``, made orthonormal, until ``summary`` of the rows' 1 - |cos| is below ``tol``."""
    change = np.inf
    for n_iter in range(1, max_iter + 1):
        W, previous = orthonormal_rows(update(W)), W
        change = float(summary(abs(1 - abs(np.vecdot(W, previous)))))
        progress(f"change {change:.1e}")
        if change < tol:
            return Solution(W, n_iter, change)
    return Solution(W, max_iter, change, converged=False)
