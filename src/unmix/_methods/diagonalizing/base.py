"""The base of the estimators that diagonalize matrices: it reports what their statistics tell apart."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._base import LinearSeparator
from ..._diagonalizers.matrices import MatrixSet, linked_groups
from ..._moments.covariances import Lags, require_lags, require_windows
from ..._optimize import Solution
from ..._utils.linalg import unit_rows
from ..._utils.progress import Progress
from ..._utils.validation import require_count
from ..._utils.wording import argument, enumerated
from ...jointdiag import NotUniqueWarning
from ...preprocessing import Whitened
from .sampling_noise import Verdict
from .statistics import Measured, Statistic, judge

MAX_COMPONENTS = 1024
_LAGS = 12


def chosen_lags(lags: int | Lags | None, n_samples: int) -> list[int]:
    """The lags that the argument ``lags`` of an estimator stands for."""
    if lags is None:
        return list(range(1, min(_LAGS, n_samples // 2) + 1))
    if isinstance(lags, Integral):
        require_lags([require_count(lags, "lags")], n_samples)
        return list(range(1, int(lags) + 1))
    chosen = np.setdiff1d(abs(require_lags(lags, n_samples)), [0]).tolist()  # type: ignore[arg-type]
    if not chosen:
        raise ValueError("lags must include one other than 0, which whitening has used up.")
    return chosen


def chosen_windows(n_windows: int | None, shape: tuple[int, int], most: int) -> int:
    """The number of windows that the argument ``n_windows`` stands for, given the whitened shape."""
    n_samples, n = shape
    if n_windows is None:
        return min(max(n_samples // max(100, 10 * n), 2), most)
    return require_windows(n_windows, n_samples, minimum=2)


@dataclass(frozen=True, kw_only=True)
class Judged(Solution):
    """A solution with unit rows, the matrices that it makes diagonal, and which pairs they tell apart."""

    sets: list[MatrixSet]
    verdict: Verdict


class DiagonalizingSeparator(LinearSeparator):
    """A linear estimator that makes some statistics diagonal. A subclass names them in ``_statistics``.

    It sets ``collinearity_``, ``mixed_groups_`` and ``identifiable_``, as described for
    ``JointDiagonalizationBSS``.
    """

    takes_complex = True
    _likeness: ClassVar[str]  # what components that stay mixed have in common, and what to try

    def _statistics(self, data: Whitened) -> Sequence[Statistic]:
        """All that the fit makes diagonal, with the covariance if whitening has fixed it."""
        raise NotImplementedError

    def _diagonalize(self, sets: list[MatrixSet], progress: Progress) -> Solution:
        """The unmixing matrix, given the matrices of each of ``_statistics``."""
        raise NotImplementedError

    def _measure(self, data: Whitened) -> list[Measured]:
        statistics, Z = self._statistics(data), data.in_order()
        return [statistic.measure(Z) for statistic in statistics]

    def _solve(self, data: Whitened, progress: Progress) -> Judged:
        if data.shape[1] > MAX_COMPONENTS:
            self._statistics(data)  # these may have a lower limit, which is then the one to name
            raise ValueError(
                f"The data has rank {data.shape[1]:,}, and {type(self).__name__} separates at most "
                f"{MAX_COMPONENTS:,} components. Set {argument('n_components')}."
            )
        return self._judged(self._measure(data), progress)

    def _judged(self, measured: list[Measured], progress: Progress) -> Judged:
        sets = [statistic.matrices for statistic in measured]
        found = self._diagonalize(sets, progress)
        W = unit_rows(found.estimate)
        return Judged(W, found.n_iter, found.residual, found.status, sets=sets, verdict=judge(measured, W))

    def _describe(self, data: Whitened, solution: Judged, order: np.ndarray) -> None:  # type: ignore[override]
        self.collinearity_, confused = (pairs[np.ix_(order, order)] for pairs in solution.verdict)
        self.mixed_groups_, self.identifiable_ = linked_groups(confused), ~confused.any(axis=1)

    def fit(self, X: ArrayLike, y: Any = None, *, edges: ArrayLike = ()) -> Self:
        """Estimate the unmixing of ``X``, real or complex, of shape ``(n_samples, n_channels)``."""
        super().fit(X, edges=edges)
        if self.mixed_groups_:
            groups = "; nor components ".join(map(enumerated, self.mixed_groups_))
            warnings.warn(
                f"{type(self).__name__} cannot tell apart components {groups}, so they may still be mixed. "
                f"Within sampling noise, they have {self._likeness}.",
                NotUniqueWarning,
                stacklevel=2,
            )
        return self
