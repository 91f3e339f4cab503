"""Separation by any combination of statistics."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._diagonalizers.matrices import MatrixSet, linked_groups
from ..._diagonalizers.mixed import solve_mixed
from ..._moments.covariances import Lags
from ..._moments.cumulants import require_room
from ..._optimize import Solution
from ..._utils.linalg import adjoint, inverse_root, unit_rows
from ..._utils.progress import Progress
from ..._utils.validation import require_choice
from ...preprocessing import Whitened
from .base import DiagonalizingSeparator, Judged, chosen_lags, chosen_windows
from .higher_order import CrossCumulants, FourthCumulants, ThirdCumulants
from .sampling_noise import Verdict
from .statistics import Lagged, Statistic, Windowed

_FIRST_CHOICE = (
    "covariance",
    "pseudo-covariance",
    "lagged-covariance",
    "lagged-pseudo-covariance",
    "windowed-covariance",
    "windowed-pseudo-covariance",
    "third-cumulant",
    "fourth-cumulant",
)
_RESERVE = (
    "third-pseudo-cumulant",
    "fourth-pseudo-cumulant",
    "lagged-third-cumulant",
    "lagged-fourth-cumulant",
)
STATISTICS = _FIRST_CHOICE + _RESERVE
# Many matrices of noise can drown a few that tell two sources apart, so a mixed group meets fewer at a time.
_SECOND_LOOKS = (("pseudo-covariance",), ("lagged-covariance", "lagged-pseudo-covariance"), _RESERVE)
_LARGEST_GROUP = 16  # for the reserve, whose cost grows with the fourth power of this
_CUMULANT_LAGS = (1, 2, 4, 8)
_WEIGHTS = {3: 0.5, 4: 0.3}  # by order: they bring a cumulant's noise near that of a covariance
_MOST_WINDOWS = 40
_MEANS_PER_WINDOW = 8
_LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256)


class JointDiagonalizationBSS(DiagonalizingSeparator):
    """Separation of real or complex sources by whichever statistics tell them apart.

    Two sources are separated if they differ in any one of colour, change of variance, circularity,
    skewness, kurtosis, symmetry of the phase or clustering of volatility, so they need not be of one kind.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    statistics : str or sequence of str, optional
        Any of ``"covariance"``, ``"lagged-covariance"`` and ``"windowed-covariance"``; the same three with
        ``pseudo-covariance``; ``"third-cumulant"`` and ``"fourth-cumulant"``; those two with
        ``pseudo-cumulant``, or after ``lagged-``. For real data "pseudo" changes nothing. By default all,
        but the last four only within groups of up to 16 components that the others leave mixed.
    lags : int or sequence of int, optional
        In samples. A single number stands for all lags from 1 to it. By default covariances take 13 lags,
        ever more widely spaced, from 1 to 256 or a twentieth of the recording, and cumulants 1, 2, 4 and 8.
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

    def _names(self) -> list[str]:
        names = _FIRST_CHOICE if self.statistics is None else self.statistics
        if isinstance(names, str) or not hasattr(names, "__len__") or not len(names):
            names = [names]  # type: ignore[list-item]
        return [require_choice(name, "Each of statistics", STATISTICS) for name in names]

    def _lags(self, default: Sequence[int], n_samples: int) -> list[int]:
        if self.lags is None:
            return [lag for lag in default if lag <= max(n_samples // 20, 1)]
        return chosen_lags(self.lags, n_samples)

    def _covariances(self, name: str, shape: tuple[int, int]) -> Statistic:
        pseudo = "pseudo" in name
        if name.startswith("lagged"):
            return Lagged(self._lags(_LADDER, shape[0]), pseudo)
        if name.startswith("windowed"):
            return Windowed(chosen_windows(self.n_windows, shape, _MOST_WINDOWS), pseudo, _MEANS_PER_WINDOW)
        return Lagged([0], pseudo)

    def _cumulants(self, name: str, n_samples: int, order: int) -> Sequence[Statistic]:
        weight = _WEIGHTS[order]
        if "pseudo" in name:
            patterns = [(0, 0)] if order == 3 else [(0, 0, 0), (0, 0, 1)]
            return [CrossCumulants(pattern, 0, weight) for pattern in patterns]
        if not name.startswith("lagged"):
            return [ThirdCumulants(weight) if order == 3 else FourthCumulants(weight)]
        lags = self._lags(_CUMULANT_LAGS, n_samples)
        if order == 3:  # a series may lead its own volatility, or follow it
            return [CrossCumulants((1, 0), sign * lag, weight) for lag in lags for sign in (1, -1)]
        return [CrossCumulants((1, 0, 1), lag, weight) for lag in lags]

    def _named(self, names: Sequence[str], shape: tuple[int, int], is_complex: bool) -> list[Statistic]:
        chosen = names if is_complex else [name.replace("pseudo-", "") for name in names]
        statistics, n_sets = list[Statistic](), {3: 0, 4: 0}
        for name in filter(chosen.__contains__, STATISTICS):
            if name.endswith("covariance"):
                statistics.append(self._covariances(name, shape))
                continue
            order = 3 if "third" in name else 4
            cumulants = self._cumulants(name, shape[0], order)
            statistics += cumulants
            n_sets[order] += len(cumulants)
            advice = ", leave the cumulants out, or use FastICA"
            require_room(order, shape[1], is_complex, advice, n_sets[order])
        return statistics

    def _statistics(self, data: Whitened) -> list[Statistic]:
        return self._named(self._names(), data.shape, data.whitening.mean.dtype.kind == "c")

    def _solve(self, data: Whitened, progress: Progress) -> Judged:
        found = super()._solve(data, progress)
        for names in _SECOND_LOOKS if self.statistics is None else ():
            for group in linked_groups(found.verdict.confused):
                if len(group) <= _LARGEST_GROUP:
                    found = self._look_again(data, found, group, names, progress)
        return found

    def _look_again(
        self, data: Whitened, found: Judged, group: list[int], names: Sequence[str], progress: Progress
    ) -> Judged:
        """``found``, with a mixed group separated by these statistics alone if they tell more pairs apart."""
        W, among = found.estimate.copy(), np.ix_(group, group)
        collinearity, confused = (pairs.copy() for pairs in found.verdict)
        white = inverse_root(W[group] @ adjoint(W[group])) @ W[group]
        Z = data.in_order() @ white.T
        statistics = self._named(("covariance", *names), Z.shape, Z.dtype.kind == "c")
        if len(statistics) == 1:
            return found
        again = self._judged([statistic.measure(Z) for statistic in statistics], progress)
        if not again.converged or again.verdict.confused.sum() >= confused[among].sum():
            return found
        W[group] = unit_rows(again.estimate @ white)
        collinearity[among], confused[among] = again.verdict
        return replace(found, estimate=W, verdict=Verdict(collinearity, confused))

    def _diagonalize(self, sets: list[MatrixSet], progress: Progress) -> Solution:
        return solve_mixed(MatrixSet.joined(sets), max_iter=self.max_iter, tol=self.tol, progress=progress)
