"""What every joint diagonalizer returns."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._core.solution import Solution
from ._matrices import MatrixSet
from ._uniqueness import Uniqueness, verdict


@dataclass(frozen=True)
class Diagonalization:
    """A diagonalizer, with the means to judge it.

    Attributes
    ----------
    diagonalizer : ndarray of shape (n, n)
        The B of ``B C B^H`` and ``B R B^T``.
    n_iter : int
        0 for a closed form.
    converged : bool
    """

    diagonalizer: np.ndarray
    n_iter: int
    converged: bool
    _matrices: MatrixSet = field(repr=False)
    _unitary: bool = field(default=False, repr=False)

    @cached_property
    def _transformed(self) -> MatrixSet:
        return self._matrices.transformed(self.diagonalizer)

    @cached_property
    def residual(self) -> float:
        """The norm of all that is left off the diagonals, over the norm of the diagonals."""
        sizes, on = abs(self._transformed.stack), np.eye(self._matrices.n, dtype=bool)
        sizes /= sizes.max() or 1
        return float(np.linalg.norm(sizes[:, ~on]) / (np.linalg.norm(sizes[:, on]) or 1))

    @cached_property
    def uniqueness(self) -> Uniqueness:
        """The verdict on the diagonals that were found, taken as exact."""
        h, t = self._transformed.diagonals()
        if self._unitary:  # to be unitary is to keep the identity diagonal
            h = np.vstack([np.full(h.shape[1], abs(h).max() or 1), h])
        return verdict(h, t, 1e-12)


def conclude(search: Solution, matrices: MatrixSet, name: str, *, unitary: bool = False) -> Diagonalization:
    """The result of the public function ``name``, with a warning if it did not converge."""
    if not search.converged:
        from sklearn.exceptions import ConvergenceWarning  # slow to import

        warnings.warn(
            f"{name} stopped after {search.n_iter} steps, when a step still had the size "
            f"{search.residual:.2g}. Raise max_iter, or check that the matrices share a diagonalizer.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return Diagonalization(search.unmixing, search.n_iter, search.converged, matrices, unitary)
