"""Estimators on fourth moments: FOBI, with its form for any two scatter matrices, and JADE."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._diagonalizers.matrices import MatrixSet, linked_groups
from ..._diagonalizers.unitary import solve_unitary
from ..._moments.cumulants import require_room
from ..._moments.scatter import SCATTERS, fourth_moment_noise, two_scatter_unmixing
from ..._optimize import Solution
from ..._utils.linalg import unit_rows
from ..._utils.progress import Progress
from ..._utils.validation import require_choice
from ...preprocessing import Whitened
from .base import DiagonalizingSeparator
from .higher_order import FourthCumulants
from .statistics import Lagged, Statistic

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


@dataclass(frozen=True, kw_only=True)
class _ScatterSolution(Solution):
    """An unmixing matrix, and the two scatter matrices that it makes diagonal."""

    scatters: tuple[np.ndarray, np.ndarray]


def _proportional(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first * np.vdot(first, second), second * np.vdot(first, first), rtol=1e-12, atol=0)


class FOBI(DiagonalizingSeparator):
    """Fourth-order blind identification (Cardoso 1989): ICA by one eigendecomposition.

    It recovers a source only if that source's eigenvalue differs from all the others. With the default
    scatters this means a kurtosis of its own, so two sources of one distribution stay mixed.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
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
    >>> X = make_mixture(["laplace", "uniform", "gaussian"], 50_000, random_state=0).X
    >>> np.sort(FOBI().fit(X).eigenvalues_).round()
    array([4., 5., 8.])
    """

    takes_complex = False
    is_iterative = False
    _likeness = "the same kurtosis. ICA uses whole densities"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        scatters: Sequence[Scatter] = ("covariance", "fourth-moment"),
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.scatters = scatters

    def _solve(self, data: Whitened, progress: Progress) -> _ScatterSolution:  # type: ignore[override]
        if not isinstance(self.scatters, tuple | list | np.ndarray) or len(self.scatters) != 2:
            raise ValueError(
                f"scatters must be a pair, such as ('cauchy', 'covariance'), not {self.scatters!r}."
            )
        Z = data.in_order()
        first, second = (_whitened_scatter(scatter, Z, data.whitening.matrix) for scatter in self.scatters)
        if len(first) > 1 and _proportional(first, second):
            raise ValueError("The two scatter matrices are proportional, so they single out no direction.")
        return _ScatterSolution(two_scatter_unmixing(first, second), scatters=(first, second))

    def _describe(self, data: Whitened, solution: _ScatterSolution, order: np.ndarray) -> None:  # type: ignore[override]
        unmixing = unit_rows(solution.estimate)[order]
        first, second = (np.vecdot(unmixing @ scatter, unmixing) for scatter in solution.scatters)
        self.eigenvalues_, self.mixed_groups_ = second / first, []
        if {scatter for scatter in self.scatters if isinstance(scatter, str)} == _USUAL:
            N, fourth = data.shape[0], np.maximum(first, second)  # the variances are 1
            noise = fourth_moment_noise(data.in_order(slice(0, N, N // _NOISE_ROWS + 1)) @ unmixing.T, N)
            confused = (abs(fourth[:, None] - fourth) < _CLEAR_GAP * noise) & ~np.eye(len(noise), dtype=bool)
            self.mixed_groups_, self.identifiable_ = linked_groups(confused), ~confused.any(axis=1)


class JADE(DiagonalizingSeparator):
    """Joint diagonalization of all slices of the fourth cumulant, for real or complex sources.

    At most one source may have zero kurtosis. Time and memory grow with the fourth power of the number
    of components, of which it takes up to 129 real or 92 complex ones.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    max_iter : int
    tol : float
        Stop when no pair of components would rotate by this many radians.
    verbose : bool

    Attributes
    ----------
    collinearity_, mixed_groups_, identifiable_ : see ``JointDiagonalizationBSS``

    References
    ----------
    Cardoso and Souloumiac (1993), *Blind beamforming for non-Gaussian signals*, IEE Proceedings F 140.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import amari_error
    >>> X, _, A, _ = make_mixture(["laplace", "uniform", "bimodal"], 5000, random_state=0)
    >>> amari_error(JADE().fit(X).components_, A) < 0.05
    True
    """

    _likeness = "no kurtosis. ICA uses whole densities, and SOBI time structure"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        max_iter: int = 2000,
        tol: float = 1e-7,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _statistics(self, data: Whitened) -> list[Statistic]:
        is_complex = data.whitening.mean.dtype.kind == "c"
        advice = ", or use FastICA" if is_complex else ", or use ICA or FastICA"
        require_room(4, data.shape[1], is_complex, advice)
        return [Lagged([0]), FourthCumulants()]

    def _diagonalize(self, sets: list[MatrixSet], progress: Progress) -> Solution:
        return solve_unitary(sets[1].hermitian, max_iter=self.max_iter, tol=self.tol, progress=progress)
