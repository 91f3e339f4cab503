"""Estimators that separate by structure in time, and so can separate Gaussian sources."""

import numpy as np

from ..._diagonalizers.matrices import MatrixSet
from ..._diagonalizers.pham import solve_pham
from ..._diagonalizers.unitary import solve_unitary
from ..._moments.covariances import Lags
from ..._optimize import Solution
from ..._utils.linalg import adjoint
from ..._utils.progress import Progress
from ..._utils.validation import require_count
from ...preprocessing import Whitened
from .base import DiagonalizingSeparator, chosen_lags, chosen_windows
from .statistics import Lagged, Measured, Statistic, Variances, definite_and_weighted

_MOST_WINDOWS = 200


class SOBI(DiagonalizingSeparator):
    """Second-order blind identification: joint diagonalization of covariances at several lags.

    Every two sources, real or complex, must differ in their autocorrelation at one of the lags.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    lags : int or sequence of int, optional
        In samples. A single number stands for all lags from 1 to it. By default 12, or half the recording.
    max_iter : int
    tol : float
        Stop when no pair of components would rotate by this many radians.
    verbose : bool

    Attributes
    ----------
    collinearity_, mixed_groups_, identifiable_ : see ``JointDiagonalizationBSS``

    References
    ----------
    Belouchrani, Abed-Meraim, Cardoso and Moulines (1997), *A blind source separation technique using
    second-order statistics*, IEEE Transactions on Signal Processing 45.

    Examples
    --------
    >>> S = np.sin(np.arange(1000)[:, None] * [0.1, 0.7])
    >>> SOBI().fit(S @ [[1, 2], [1, -1]]).identifiable_.tolist()
    [True, True]
    """

    _likeness = "the same autocorrelations. Try other lags, ICA or JointDiagonalizationBSS"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        lags: int | Lags | None = None,
        max_iter: int = 2000,
        tol: float = 1e-7,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.lags = lags
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _statistics(self, data: Whitened) -> list[Statistic]:
        return [Lagged([0]), Lagged(chosen_lags(self.lags, data.shape[0]))]

    def _diagonalize(self, sets: list[MatrixSet], progress: Progress) -> Solution:
        return solve_unitary(sets[1].hermitian, max_iter=self.max_iter, tol=self.tol, progress=progress)


class AMUSE(DiagonalizingSeparator):
    """The closed form for the covariance and the Hermitian part of one lagged covariance.

    Every two sources must differ in (the real part of) their autocorrelation at that lag.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    lag : int
        In samples.

    Attributes
    ----------
    collinearity_, mixed_groups_, identifiable_ : see ``JointDiagonalizationBSS``

    References
    ----------
    Tong, Liu, Soon and Huang (1991), *Indeterminacy and identifiability of blind identification*, IEEE
    Transactions on Circuits and Systems 38.

    Examples
    --------
    >>> S = np.sin(np.arange(1000)[:, None] * [0.1, 0.7])
    >>> AMUSE().fit(S @ [[1, 2], [1, -1]]).identifiable_.tolist()
    [True, True]
    """

    is_iterative = False
    _likeness = "the same autocorrelation at this lag. Try another lag, SOBI or JointDiagonalizationBSS"

    def __init__(
        self, n_components: int | None = None, *, outliers: str | None = "auto", lag: int = 1
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.lag = lag

    def _statistics(self, data: Whitened) -> list[Statistic]:
        return [Lagged([0, require_count(self.lag, "lag")], skew=False)]

    def _diagonalize(self, sets: list[MatrixSet], progress: Progress) -> Solution:
        return Solution(adjoint(np.linalg.eigh(sets[0].hermitian[1]).eigenvectors))


class NonstationaryBSS(DiagonalizingSeparator):
    """Separation by variances that change in time: Pham's criterion on the covariances of windows.

    No two sources, real or complex, may have variances that change in proportion.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    n_windows : int, optional
        Each must have more samples than there are components. By default there are up to 200, of at
        least 100 samples and 10 for each component.
    max_iter : int
    tol : float
        Stop when a step would add less than this much of any component to another.
    verbose : bool

    Attributes
    ----------
    collinearity_, mixed_groups_, identifiable_ : see ``JointDiagonalizationBSS``

    References
    ----------
    Pham and Cardoso (2001), *Blind separation of instantaneous mixtures of nonstationary sources*, IEEE
    Transactions on Signal Processing 49.

    Examples
    --------
    >>> S = np.random.default_rng(0).normal(size=(2000, 2)) * np.linspace([0, 1], [1, 0], 2000)
    >>> NonstationaryBSS().fit(S @ [[1, 2], [1, -1]]).identifiable_.tolist()
    [True, True]
    """

    _likeness = "variances that change in proportion, or not at all. Try ICA or JointDiagonalizationBSS"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        n_windows: int | None = None,
        max_iter: int = 2000,
        tol: float = 1e-7,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.n_windows = n_windows
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _statistics(self, data: Whitened) -> list[Variances]:
        (n_samples, n), n_windows = data.shape, chosen_windows(self.n_windows, data.shape, _MOST_WINDOWS)
        if self.n_windows is not None and n_samples // n_windows <= n:
            raise ValueError(
                f"{n_windows} windows have {n_samples // n_windows} samples each, and the covariance of "
                f"{n} components needs more than {n}. Use at most {n_samples // (n + 1)} windows."
            )
        return [Variances(n_windows)]

    def _measure(self, data: Whitened) -> list[Measured]:
        matrix, size = data.whitening.matrix, data.whitening.deviation
        square = matrix.shape[0] == matrix.shape[1] and data.X.dtype == matrix.dtype
        if square and size.min() > 1e-100 and size.max() < 1e100 and abs(matrix * size).max() < 300:
            # Well conditioned, so whitening the sums loses no digit that matters, and spares a copy of X.
            return [variances.measure(data.X, matrix) for variances in self._statistics(data)]
        return super()._measure(data)

    def _diagonalize(self, sets: list[MatrixSet], progress: Progress) -> Solution:
        stack, weights = definite_and_weighted(sets[0].hermitian)
        return solve_pham(stack, weights, max_iter=self.max_iter, tol=self.tol, progress=progress)
