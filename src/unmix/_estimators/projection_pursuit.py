"""Projection pursuit with any index."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._core.checks import require_choice, require_count
from .._core.progress import Progress, silent
from .._solvers.pursuit import AngleSearch, FixedPointSearch, Search, non_gaussian_rows, pursue
from .._solvers.pursuit_indices import INDICES, fisher_index
from .._solvers.solution import Solution
from ..moments.whitening import Whitened
from .linear import LinearSeparator

MAX_ANGLE_SEARCH = 128


class ProjectionPursuit(LinearSeparator):
    """The uncorrelated projections that maximise an index of non-Gaussianity (Huber 1985).

    Parameters
    ----------
    n_components : int, optional
        Search among so many principal components. By default, among all.
    index : str or callable
        - ``"negentropy"`` and ``"fisher"`` (the Fisher information) see every non-Gaussian source.
        - ``"skewness"`` is kappa3^2 / 12, ``"kurtosis"`` kappa4^2 / 48, and ``"cumulant"`` their sum.
        - ``"logcosh"`` is FastICA's.
        - A function from a standardized 1-D sample to a number, the same for y and -y. No gradient is
          needed. It and ``"fisher"`` are maximised pair by pair, which is slow beyond 20 components.
    algorithm : {"symmetric", "deflation"}
        Maximise the sum over all directions, or each direction in turn.
    keep : "all", "non-gaussian" or int
        Return every direction, only those that are clearly not Gaussian, or so many of highest index.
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
        algorithm: str = "symmetric",
        keep: str | int = "all",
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

    def _search(self, data: Whitened, progress: Progress) -> Search:
        if not callable(self.index) and require_choice(self.index, "index", [*INDICES, "fisher"]) != "fisher":
            return FixedPointSearch(data.shuffled(), self.max_iter, self.tol, progress, INDICES[self.index])
        if data.shape[1] > MAX_ANGLE_SEARCH:
            raise ValueError(
                f"This index is searched pair by pair, for at most {MAX_ANGLE_SEARCH} components, and X has "
                f"{data.shape[1]}. Set n_components, or use index='negentropy'."
            )
        # The start is already at the sources, which is where the Fisher information has its maxima.
        index, n_angles = (self.index, 12) if callable(self.index) else (fisher_index(data.shape[0]), 1)
        return AngleSearch(data.shuffled(), self.max_iter, self.tol, progress, index, n_angles)

    def _count(self, rank: int) -> int:
        if isinstance(self.keep, str):
            require_choice(self.keep, "keep (unless a number)", ("all", "non-gaussian"))
            return rank
        if require_count(self.keep, "keep") > rank:
            raise ValueError(f"keep={self.keep}, but there are only {rank} components.")
        return self.keep

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        deflation = require_choice(self.algorithm, "algorithm", ("symmetric", "deflation")) == "deflation"
        count, search = self._count(data.shape[1]), self._search(data, progress)
        solution = pursue(search, deflation=deflation, count=count)
        if self.keep != "non-gaussian":
            return solution
        kept = non_gaussian_rows(search.Z, solution.unmixing)
        if not kept.any():
            raise ValueError(
                "No direction of X is clearly non-Gaussian. To see the best ones, give keep a number."
            )
        return replace(solution, unmixing=solution.unmixing[kept])

    def _describe(self, data: Whitened, unmixing: np.ndarray) -> None:
        self.index_values_ = self._search(data, silent).values(unmixing)
