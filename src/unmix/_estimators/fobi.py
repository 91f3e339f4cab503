"""FOBI, and its form for any two scatter matrices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.checks import require_choice
from .._core.progress import Progress
from .._core.solution import Solution
from ..jointdiag._uniqueness import linked_groups
from ..moments.scatter import SCATTERS, fourth_moment_noise, two_scatter_unmixing
from ..moments.whitening import Whitened
from .bases.diagonalizing import DiagonalizingSeparator

Scatter = str | Callable[[np.ndarray], np.ndarray] | np.ndarray

_USUAL = {"covariance", "fourth-moment"}
_NOISE_ROWS = 20_000
_CLEAR_GAP = 6  # standard errors; two outputs then hold about a sixth of each other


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


class FOBI(DiagonalizingSeparator):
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
    mixed_groups_, identifiable_
        Which components have eigenvalues too close for the sample; see ``JointDiagonalizationBSS``. This
        is judged for the default scatters alone.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> X = make_mixture("bcu", 50_000, random_state=0).X
    >>> np.sort(FOBI().fit(X).eigenvalues_).round()
    array([4., 5., 8.])
    """

    takes_complex = False
    _likeness = "the same kurtosis. ICA uses whole densities"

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
            first * np.vdot(first, second), second * np.vdot(first, first), rtol=1e-12, atol=0
        ):
            raise ValueError("The two scatter matrices are proportional, so they single out no direction.")
        unmixing = two_scatter_unmixing(first, second)
        self._scatters = first, second
        return Solution(unmixing)

    def _describe(self, data: Whitened, unmixing: np.ndarray) -> None:
        first, second = (np.vecdot(unmixing @ scatter, unmixing) for scatter in self._scatters)
        del self._scatters
        self.eigenvalues_, self.mixed_groups_ = second / first, []
        self.__dict__.pop("identifiable_", None)
        if {scatter for scatter in self.scatters if isinstance(scatter, str)} == _USUAL:
            N, fourth = data.shape[0], np.maximum(first, second)  # the variances are 1
            noise = fourth_moment_noise(data.in_order(slice(0, N, N // _NOISE_ROWS + 1)) @ unmixing.T, N)
            confused = (abs(fourth[:, None] - fourth) < _CLEAR_GAP * noise) & ~np.eye(len(noise), dtype=bool)
            self.mixed_groups_, self.identifiable_ = linked_groups(confused), ~confused.any(axis=1)
