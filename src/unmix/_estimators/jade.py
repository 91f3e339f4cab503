"""JADE."""

from .._core.progress import Progress
from .._core.solution import Solution
from .._solvers.matrices.statistics import FourthCumulants, Lagged, Statistic
from ..jointdiag._matrices import MatrixSet
from ..jointdiag._unitary import solve_unitary
from ..moments.cumulants import require_room
from ..moments.whitening import Whitened
from .bases.diagonalizing import DiagonalizingSeparator


class JADE(DiagonalizingSeparator):
    """Joint diagonalization of all slices of the fourth cumulant, for real or complex sources.

    At most one source may have zero kurtosis. Time and memory grow with the fourth power of the number
    of components, of which it takes up to 129 real or 92 complex ones.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    max_iter : int
    tol : float
        Stop when no pair of components would turn by this many radians.
    verbose : bool

    Attributes
    ----------
    collinearity_, mixed_groups_, identifiable_
        Which components the statistics tell apart; see ``JointDiagonalizationBSS``.

    References
    ----------
    Cardoso and Souloumiac (1993), *Blind beamforming for non-Gaussian signals*, IEE Proceedings F 140.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import amari_error
    >>> X, _, A, _ = make_mixture("bcg", 5000, random_state=0)
    >>> amari_error(JADE().fit(X).components_, A) < 0.05
    True
    """

    _likeness = "no kurtosis. ICA uses whole densities, and SOBI time structure"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        max_iter: int = 2000,
        tol: float = 1e-7,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _statistics(self, data: Whitened) -> list[Statistic]:
        is_complex = data.whitening.mean.dtype.kind == "c"
        require_room(
            4, data.shape[1], is_complex, f", or use {'FastICA' if is_complex else 'ICA or FastICA'}"
        )
        return [Lagged([0]), FourthCumulants()]

    def _diagonalize(self, sets: list[MatrixSet], progress: Progress) -> Solution:
        return solve_unitary(sets[1].hermitian, max_iter=self.max_iter, tol=self.tol, progress=progress)
