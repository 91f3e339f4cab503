"""FOBI, and its form for any two scatter matrices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.checks import require_choice
from .._core.progress import Progress
from .._solvers.solution import Solution
from ..moments.scatter import SCATTERS, two_scatter_unmixing
from ..moments.whitening import Whitened
from .linear import LinearSeparator

Scatter = str | Callable[[np.ndarray], np.ndarray] | np.ndarray


def _symmetric(matrix: Any, size: int) -> np.ndarray:
    S = np.asarray(matrix, float)
    if S.shape != (size, size) or not np.isfinite(S).all():
        raise ValueError(f"A scatter matrix must be finite and {size} x {size}, but one has shape {S.shape}.")
    if abs(S - S.T).max() > 1e-6 * abs(S).max():
        raise ValueError("A scatter matrix must be symmetric.")
    return S


def _whitened_scatter(scatter: Scatter, Z: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    if isinstance(scatter, str):
        return SCATTERS[require_choice(scatter, "a scatter's name", SCATTERS)](Z)
    if callable(scatter):
        return _symmetric(np.atleast_2d(scatter(Z.copy())), Z.shape[1])
    return matrix @ _symmetric(scatter, matrix.shape[1]) @ matrix.T


class FOBI(LinearSeparator):
    """Fourth-order blind identification (Cardoso 1989): ICA by one eigendecomposition.

    It recovers a source only if that source's eigenvalue differs from all the others. With the default
    scatters this means a kurtosis of its own, so two sources of one distribution stay mixed.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    scatters : pair
        The two matrices to diagonalize together. Each is one of:

        - ``"covariance"`` or ``"fourth-moment"``;
        - ``"cauchy"`` or ``"tyler"``, which resist outliers. They are taken on differences of rows, so
          skewed sources are welcome;
        - a function from samples to an affine equivariant scatter matrix. It is given whitened samples;
        - an ``(n_channels, n_channels)`` array.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components_,)
        Each source's second scatter over its first: by default, n_components_ + 2 + its excess kurtosis.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> X = make_mixture("bcu", 50_000, random_state=0).X
    >>> np.sort(FOBI().fit(X).eigenvalues_).round()
    array([4., 5., 8.])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        scatters: Sequence[Scatter] = ("covariance", "fourth-moment"),
    ) -> None:
        self.n_components = n_components
        self.scatters = scatters

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        if not isinstance(self.scatters, tuple | list | np.ndarray) or len(self.scatters) != 2:
            raise ValueError(
                f"scatters must be a pair, such as ('cauchy', 'covariance'), not {self.scatters!r}."
            )
        Z = data.in_order()
        first, second = (_whitened_scatter(scatter, Z, data.whitening.matrix) for scatter in self.scatters)
        if len(first) > 1 and np.allclose(
            first * np.vdot(first, second), second * np.vdot(first, first), 1e-12, 0
        ):
            raise ValueError("The two scatter matrices are proportional, so they single out no direction.")
        unmixing = two_scatter_unmixing(first, second)
        self._scatters = first, second
        return Solution(unmixing)

    def _describe(self, data: Whitened, unmixing: np.ndarray) -> None:
        first, second = (np.vecdot(unmixing @ scatter, unmixing) for scatter in self._scatters)
        del self._scatters
        self.eigenvalues_ = second / first
