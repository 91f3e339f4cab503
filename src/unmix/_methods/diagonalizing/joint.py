"""Separation by any combination of statistics."""

from collections.abc import Sequence

from ..._diagonalizers.matrices import MatrixSet
from ..._diagonalizers.mixed import solve_mixed
from ..._moments.covariances import Lags
from ..._moments.cumulants import require_room
from ..._optimize import Solution
from ..._utils.progress import Progress
from ..._utils.validation import require_choice
from ...preprocessing import Whitened
from .base import DiagonalizingSeparator, chosen_lags, chosen_windows
from .statistics import FourthCumulants, Lagged, Statistic, ThirdCumulants, Windowed

STATISTICS = (
    "covariance",
    "pseudo-covariance",
    "lagged-covariance",
    "lagged-pseudo-covariance",
    "windowed-covariance",
    "windowed-pseudo-covariance",
    "third-cumulant",
    "fourth-cumulant",
)
_MOST_WINDOWS = 40
_MEANS_PER_WINDOW = 8
_LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256)


class JointDiagonalizationBSS(DiagonalizingSeparator):
    """Separation of real or complex sources by whichever statistics tell them apart.

    Two sources are separated if they differ in any one of colour, change of variance, circularity,
    skewness or kurtosis, so the sources need not all be of one kind.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    statistics : str or sequence of str, optional
        Any of ``"covariance"``, ``"lagged-covariance"`` and ``"windowed-covariance"``; the same three with
        ``pseudo-covariance``; ``"third-cumulant"`` and ``"fourth-cumulant"``. By default all. For real
        data a pseudo-covariance is the covariance.
    lags : int or sequence of int, optional
        In samples. A single number stands for all lags from 1 to it. By default 13 lags, ever more
        widely spaced, from 1 to 256 or a twentieth of the recording.
    n_windows : int, optional
        By default up to 40, of at least 100 samples and 10 for each component.
    max_iter : int
    tol : float
        Stop when a step would add less than this much of any component to another.
    verbose : bool

    Attributes
    ----------
    collinearity_ : ndarray of shape (n_components_, n_components_)
        How alike each two components look to the statistics, from 0 to 1. The diagonal is 0. The error
        of a pair grows like ``1 / sqrt(1 - collinearity**2)``.
    mixed_groups_ : list of list of int
        The groups of components whose differences are within the sampling noise, so that they may still
        be mixed with one another. ``fit`` names them in a ``unmix.jointdiag.NotUniqueWarning``.
    identifiable_ : ndarray of bool, shape (n_components_,)
        Whether each component is in no such group.

    Examples
    --------
    Three Gaussian sources: one coloured, one that fades, and one with neither.

    >>> import numpy as np
    >>> S = np.random.default_rng(0).normal(size=(5000, 3))
    >>> S[1:, 0] += S[:-1, 0]
    >>> S[:, 1] *= np.linspace(1, 0, 5000)
    >>> JointDiagonalizationBSS().fit(S @ [[1, 2, 0], [1, -1, 1], [0, 1, 3]]).identifiable_.tolist()
    [True, True, True]
    """

    _likeness = "the same values of all statistics in use. Try more of them, other lags, or ICA"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        statistics: str | Sequence[str] | None = None,
        lags: int | Lags | None = None,
        n_windows: int | None = None,
        max_iter: int = 2000,
        tol: float = 1e-7,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.statistics = statistics
        self.lags = lags
        self.n_windows = n_windows
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _names(self, is_complex: bool) -> list[str]:
        names = STATISTICS if self.statistics is None else self.statistics
        if isinstance(names, str) or not hasattr(names, "__len__") or not len(names):
            names = [names]  # type: ignore[list-item]
        chosen = {require_choice(name, "Each of statistics", STATISTICS) for name in names}
        chosen = chosen if is_complex else {name.replace("pseudo-", "") for name in chosen}
        return [name for name in STATISTICS if name in chosen]

    def _statistic(self, name: str, data: Whitened) -> Statistic:
        pseudo = "pseudo" in name
        if name.startswith("lagged"):
            ladder = [lag for lag in _LADDER if lag <= max(data.shape[0] // 20, 1)]
            return Lagged(ladder if self.lags is None else chosen_lags(self.lags, data.shape[0]), pseudo)
        if name.startswith("windowed"):
            return Windowed(
                chosen_windows(self.n_windows, data.shape, _MOST_WINDOWS), pseudo, _MEANS_PER_WINDOW
            )
        if name.endswith("covariance"):
            return Lagged([0], pseudo)
        order, is_complex = 3 if name == "third-cumulant" else 4, data.whitening.mean.dtype.kind == "c"
        require_room(order, data.shape[1], is_complex, ", leave the cumulants out, or use FastICA")
        return ThirdCumulants(0.5) if order == 3 else FourthCumulants(0.3)

    def _statistics(self, data: Whitened) -> list[Statistic]:
        return [self._statistic(name, data) for name in self._names(data.whitening.mean.dtype.kind == "c")]

    def _diagonalize(self, sets: list[MatrixSet], progress: Progress) -> Solution:
        return solve_mixed(MatrixSet.joined(sets), max_iter=self.max_iter, tol=self.tol, progress=progress)
