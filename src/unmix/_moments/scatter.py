"""Scatter matrices that are diagonal for independent components, and the unmixing that two of them give.

After Oja, Sirkia and Eriksson (2006), *Scatter matrices and independent component analysis*, Austrian
Journal of Statistics 35. The scatters take whitened samples ``(n_samples, n)``.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._backend import add_up, cache_chunks, column_sums, sum_chunks
from .._utils.linalg import adjoint, inverse_root

Weight = Callable[[np.ndarray], np.ndarray]
"""Maps the squared length of each row to its weight."""

_DIFFERENCES = 50_000  # a small sample lends each row to several differences, to make up this many
_MOST_PARTNERS = 10
_MOST_STEPS = 500


def _weighted_sums(Z: np.ndarray, weight: Weight, root: np.ndarray | None = None) -> np.ndarray:
    def term(block: np.ndarray) -> np.ndarray:
        Y = block if root is None else block @ root
        return (Y * weight(np.einsum("ij,ij->i", Y, Y))[:, None]).T @ Y

    return add_up(term(Z[rows]) for rows in cache_chunks(Z))


def fourth_moment_scatter(Z: np.ndarray) -> np.ndarray:
    """E[|z|^2 z z^T]. For independent components its eigenvalues are n + 2 + each one's excess kurtosis."""
    return sum_chunks(partial(_weighted_sums, weight=lambda squares: squares), Z) / len(Z)


def fourth_moment_noise(Y: np.ndarray, n_samples: int) -> np.ndarray:
    """The standard errors off the diagonal of ``fourth_moment_scatter``, given some rows of the sources.

    They are for two sources of equal kurtosis. Each adds the variance of the part of its cube that is not
    linear in it, and every other source the variance of its square.
    """
    squares = Y * Y
    cubes = squares * Y
    m3, m4, m6 = (column_sums(power) / len(Y) for power in (cubes, squares * squares, cubes * cubes))
    own = m6 - m3**2 - m4**2 - (m4 - 1)
    return np.sqrt(np.maximum(own[:, None] + own + (m4 - 1).sum(), 0) / n_samples)


def _differences(Z: np.ndarray) -> np.ndarray:
    """Differences of rows, which are symmetric whatever the sources: a few for each row, not all N^2 / 2."""
    partners = int(np.clip(_DIFFERENCES // len(Z), 1, min(_MOST_PARTNERS, len(Z) - 1)))
    shuffled = Z[np.random.default_rng(0).permutation(len(Z))]
    return np.vstack([shuffled - np.roll(shuffled, lag + 1, axis=0) for lag in range(partners)])


def _robust_scatter(Z: np.ndarray, freedom: float) -> np.ndarray:
    """The maximum likelihood shape of Student's t, on differences of rows, with trace n."""
    n, differences = Z.shape[1], _differences(Z)
    scatter = np.eye(n)
    for _ in range(_MOST_STEPS):
        root = inverse_root(scatter)
        sums = partial(_weighted_sums, weight=lambda squares: 1 / (freedom + squares + 1e-12), root=root)
        change = sum_chunks(sums, differences)
        # At the solution the weights average 1 / (freedom + n). Dividing by their actual mean, which the
        # trace gives, is the faster iteration of Kent, Tyler and Vardi (1994).
        trace = change.trace()
        change /= (len(differences) - trace) / freedom if freedom else trace / n
        scatter = scatter @ root @ change @ root @ scatter
        if abs(change - np.eye(n)).max() < 1e-8:
            return scatter * n / scatter.trace()
    raise ValueError(
        "The robust scatter does not exist for X: too many of its rows lie in one subspace, as those of "
        "sparse or discrete sources do. Use the covariance and the fourth moments."
    )


SCATTERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "covariance": lambda Z: np.eye(Z.shape[1]),
    "fourth-moment": fourth_moment_scatter,
    "cauchy": partial(_robust_scatter, freedom=1),
    "tyler": partial(_robust_scatter, freedom=0),
}


def two_scatter_unmixing(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """B with B first B^H = I and B second B^H diagonal. It separates where that diagonal has no ties."""
    try:
        white = np.linalg.inv(np.linalg.cholesky(first))
    except np.linalg.LinAlgError:
        raise ValueError("The first scatter matrix must be positive definite.") from None
    return adjoint(np.linalg.eigh(white @ second @ adjoint(white)).eigenvectors) @ white
