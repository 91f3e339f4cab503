"""Closed forms for non-circular complex sources."""

import numpy as np

from ..._diagonalizers.matrices import MatrixSet
from ..._optimize import Solution
from ..._utils.progress import Progress
from ..._utils.validation import require_count
from ...jointdiag import put, sut
from ...preprocessing import Whitened
from .base import DiagonalizingSeparator, Judged
from .statistics import Lagged, Statistic


class SUT(DiagonalizingSeparator):
    """The strong uncorrelating transform: the closed form for the covariance and the pseudo-covariance.

    It separates complex sources, even white Gaussian ones, whose circularities all differ. Real sources
    all have circularity 1, so on real data it only whitens, and says so.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``

    Attributes
    ----------
    circularity_ : ndarray of shape (n_components_,)
        ``|E s^2| / E |s|^2`` of each component.
    collinearity_, mixed_groups_, identifiable_ : see ``JointDiagonalizationBSS``

    References
    ----------
    Eriksson and Koivunen (2006), *Complex random vectors and ICA models: identifiability, uniqueness,
    and separability*, IEEE Transactions on Information Theory 52.

    Examples
    --------
    >>> u, v = np.random.default_rng(0).normal(size=(2, 20_000, 2))
    >>> S = u + 1j * v * [0, 0.5]
    >>> sorted(SUT().fit(S @ [[1, 2j], [1, -1]]).circularity_.round(1).tolist())
    [0.6, 1.0]
    """

    is_iterative = False
    _likeness = "the same circularity, as all real signals do. Try PUT or JointDiagonalizationBSS"

    def __init__(self, n_components: int | None = None, *, outliers: str | None = "auto") -> None:
        self.n_components = n_components
        self.outliers = outliers

    def _statistics(self, data: Whitened) -> list[Statistic]:
        return [Lagged([0]), Lagged([0], pseudo=True)]

    def _diagonalize(self, sets: list[MatrixSet], progress: Progress) -> Solution:
        C, R = MatrixSet.joined(sets).stack
        if R.dtype.kind != "c":  # or rounding would choose the rotation
            return Solution(np.eye(len(R)))
        return Solution(sut(C, R).diagonalizer)

    def _describe(self, data: Whitened, solution: Judged, order: np.ndarray) -> None:  # type: ignore[override]
        super()._describe(data, solution, order)
        outputs = MatrixSet.joined(solution.sets).transformed(solution.estimate[order])
        power, square = abs(outputs.stack.diagonal(0, 1, 2))
        self.circularity_ = np.minimum(square / power, 1)


class PUT(DiagonalizingSeparator):
    """The pseudo-uncorrelating transform: the closed form for a lagged covariance and a pseudo-covariance.

    It separates non-circular sources that ``SUT`` cannot, if the ratio of the two statistics differs
    in modulus from source to source. With both lags 0 it is SUT; on real data it is ``AMUSE``.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    lag : int
        Of the covariance, in samples. Its Hermitian part is used.
    pseudo_lag : int
        Of the pseudo-covariance, which must be invertible.

    Attributes
    ----------
    collinearity_, mixed_groups_, identifiable_ : see ``JointDiagonalizationBSS``

    References
    ----------
    Kleinsteuber and Shen (2013), *Uniqueness analysis of non-unitary matrix joint diagonalization*,
    IEEE Transactions on Signal Processing 61.

    Examples
    --------
    >>> S = np.sin(np.arange(1000)[:, None] * [0.1, 0.7])
    >>> PUT().fit(S @ [[1, 2j], [1, -1]]).identifiable_.tolist()
    [True, True]
    """

    is_iterative = False
    _likeness = "the same ratio of the two statistics. Try other lags, or JointDiagonalizationBSS"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        lag: int = 1,
        pseudo_lag: int = 0,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.lag = lag
        self.pseudo_lag = pseudo_lag

    def _statistics(self, data: Whitened) -> list[Statistic]:
        return [
            Lagged([require_count(self.lag, "lag", minimum=0)], skew=False),
            Lagged([require_count(self.pseudo_lag, "pseudo_lag", minimum=0)], pseudo=True),
        ]

    def _diagonalize(self, sets: list[MatrixSet], progress: Progress) -> Solution:
        C, R = MatrixSet.joined(sets).stack
        if np.linalg.svdvals(R)[-1] < 1e-12:
            raise ValueError(
                f"The pseudo-covariance at lag {self.pseudo_lag} is singular, as when a source is exactly "
                "circular. Use another pseudo_lag, SUT or JointDiagonalizationBSS."
            )
        return Solution(put(C, R).diagonalizer)
