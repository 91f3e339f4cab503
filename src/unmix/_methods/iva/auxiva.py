"""Independent vector analysis by auxiliary-function updates.

Ono (2011), *Stable and fast update rules for independent vector analysis based on auxiliary function
technique*, WASPAA. Each frequency is whitened and has its own square unmixing W, with rows of length one.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..._optimize import Solution, Status
from ..._utils.linalg import identity_each, solve_each
from ..._utils.progress import Progress, silent
from ..._utils.threads import parallel_map
from .source_models import SourceModel
from .sums import covariance, output_power

RIDGE = 1e-5  # well above the rounding of single precision


def unit_each(rows: np.ndarray) -> np.ndarray:
    """Rows ``[..., :, f]``, scaled to length one at each frequency."""
    return rows * (rows * rows.conj()).real.sum(axis=-2, keepdims=True) ** -0.5


def update_rows(W: np.ndarray, V: Sequence[np.ndarray]) -> np.ndarray:
    """Ono's iterative projection: in turn, each row becomes V^-1 times its source's pattern."""
    W, (n, m) = W.copy(), W.shape[:2]
    for k in range(n):
        basis = [*W[k + 1 :], *W[: k + 1]]  # row k last: its part outside the others is the pattern
        for i in range(n - 1):
            for j in range(i + 1, n):
                basis[j] = basis[j] - (basis[j] * basis[i].conj()).sum(axis=0) * basis[i]
            basis[i + 1] = unit_each(basis[i + 1])
        W[k] = unit_each(solve_each(V[k] + RIDGE * identity_each(m), basis[-1].conj()).conj())
    return W


def _weighted_covariance(Z: np.ndarray, source: tuple[np.ndarray, SourceModel]) -> np.ndarray:
    row, model = source
    return covariance(Z, model.precision(output_power(row, Z)))


def auxiva(
    W: np.ndarray,
    Z: np.ndarray,
    models: Sequence[SourceModel],
    emphasis: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> Solution:
    """Step until the rows turn by a squared sine below ``tol``, averaged with the weights ``emphasis``."""
    n_iter, change = 0, np.inf
    while n_iter < max_iter and change >= tol:
        V = parallel_map(partial(_weighted_covariance, Z), list(zip(W, models, strict=True)))
        W, previous = update_rows(W, V), W
        squared_cosines = abs((W * previous.conj()).sum(axis=1)) ** 2
        change = float(abs(1 - squared_cosines).mean(axis=0) @ emphasis)
        n_iter += 1
        progress(f"change {change:.1e}")
    return Solution(W, n_iter, change, Status.at_end(change, tol))
