"""Projection pursuit with any index."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._blocks import Samples
from .._core.checks import Names, require_choice
from .._core.progress import Progress, silent
from .._core.solution import Solution
from .._solvers.contrasts.pair_sweep import N_ANGLES
from .._solvers.contrasts.pursuit import AngleSearch, FixedPointSearch, Strategy, non_gaussian_rows, pursue
from .._solvers.contrasts.pursuit_indices import INDICES, fisher_index
from ..moments.whitening import Whitened, require_rank, whiten
from .bases.linear import LinearSeparator

MAX_ANGLE_SEARCH = 128


class ProjectionPursuit(LinearSeparator):
    """The uncorrelated projections that maximise an index of non-Gaussianity (Huber 1985).

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    index : str or callable
        - ``"negentropy"`` and ``"fisher"`` (the Fisher information) see every non-Gaussian source.
        - ``"skewness"`` is kappa3^2 / 12, ``"kurtosis"`` kappa4^2 / 48, and ``"cumulant"`` their sum.
        - ``"logcosh"`` is FastICA's.
        - A function from a standardized 1-D sample to a number, the same for y and -y. No gradient is
          needed. It and ``"fisher"`` are maximised pair by pair, which is slow beyond 20 components.
    algorithm : {"parallel", "deflation"}
        Maximise the sum over all directions, or each direction in turn.
    keep : {"strongest", "least-gaussian", "non-gaussian"}
        With fewer components than the rank: reduce to the strongest principal components first, or search
        among all and keep the directions of highest index. ``"non-gaussian"`` does the latter, and also
        drops those that are not clearly non-Gaussian.
    max_iter : int
    tol : float
        Stop when a step raises the index by less than ``tol / n_samples``.
    verbose : bool

    Attributes
    ----------
    index_values_ : ndarray of shape (n_components_,)
        Each component's index. Components come in the usual order, by explained variance.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> X = make_mixture("guuuu", 2000, random_state=0).X  # two clusters, hidden among four Gaussians
    >>> ProjectionPursuit(keep="non-gaussian").fit_transform(X).shape
    (2000, 1)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        index: str | Callable[[np.ndarray], float] = "negentropy",
        algorithm: str = "parallel",
        keep: str = "strongest",
        max_iter: int = 500,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.index = index
        self.algorithm = algorithm
        self.keep = keep
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _search(self, data: Whitened, progress: Progress) -> Strategy:
        if not callable(self.index) and require_choice(self.index, "index", [*INDICES, "fisher"]) != "fisher":
            return FixedPointSearch(data.shuffled(), self.max_iter, self.tol, progress, INDICES[self.index])
        if data.shape[1] > MAX_ANGLE_SEARCH:
            raise ValueError(
                f"This index is searched pair by pair, for at most {MAX_ANGLE_SEARCH} components, and X has "
                f"{data.shape[1]}. Set n_components, or use index='negentropy'."
            )
        # The start is already at the sources, which is where the Fisher information has its maxima.
        index, n_angles = (self.index, N_ANGLES) if callable(self.index) else (fisher_index(data.shape[0]), 1)
        return AngleSearch(data.shuffled(), self.max_iter, self.tol, progress, index, n_angles)

    def _whiten(self, X: Samples, names: Names) -> Whitened:
        reduce = (
            require_choice(self.keep, "keep", ("strongest", "least-gaussian", "non-gaussian")) == "strongest"
        )
        data = whiten(X, self.n_components if reduce else None, names)
        require_rank(data.whitening, self.n_components)
        return data

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        deflation = require_choice(self.algorithm, "algorithm", ("parallel", "deflation")) == "deflation"
        search = self._search(data, progress)
        solution = pursue(search, deflation=deflation, count=self.n_components or data.shape[1])
        if self.keep != "non-gaussian":
            return solution
        kept = non_gaussian_rows(search.Z, solution.unmixing)
        if not kept.any():
            raise ValueError(
                "No direction of X is clearly non-Gaussian. To see the best ones, pass keep='least-gaussian'."
            )
        return replace(solution, unmixing=solution.unmixing[kept])

    def _describe(self, data: Whitened, unmixing: np.ndarray) -> None:
        self.index_values_ = self._search(data, silent).values(unmixing)
