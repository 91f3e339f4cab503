"""The default estimator."""

from .._core.progress import Progress
from .._solvers.mutual_information import minimize_mutual_information
from .._solvers.solution import Solution
from ..moments.whitening import Whitened
from .linear import LinearSeparator


class ICA(LinearSeparator):
    """Independent component analysis by minimum mutual information, with learned densities."""

    def __init__(
        self,
        n_components: int | None = None,
        *,
        max_iter: int = 2000,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        return minimize_mutual_information(
            data.shuffled(), max_iter=self.max_iter, tol=self.tol, progress=progress
        )
