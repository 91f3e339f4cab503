"""The default estimator."""

from dataclasses import replace

import numpy as np

from .._backend import Samples
from .._base import LinearSeparator
from .._optimize import SOLVERS, Solution
from .._utils.linalg import orthonormal_rows
from .._utils.progress import Progress
from .._utils.resampling import RandomState, generator
from .._utils.validation import Names, require_choice, require_count
from .._utils.wording import argument
from ..preprocessing import Whitened
from .densities import Minimum
from .solver import separate_sources

MAX_COMPONENTS = 1024


class ICA(LinearSeparator):
    """Independent component analysis by minimum mutual information, with learned densities.

    It separates any sources that are not Gaussian: super-Gaussian, sub-Gaussian,
    skewed, multimodal, sparse or
    discrete. Gaussian sources are separated if their spectra differ, and marked if not. No argument
    is needed, and nothing is random. ``X`` may be a memory map, an HDF5, Zarr or Dask array, or a tensor.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data, not counting directions that hold only quantization noise.
    outliers : "auto" or None
        Reject samples that dominate the covariance and belong to no source. None keeps all.
    keep : {"strongest", "least-gaussian"}
        With fewer components than the rank: reduce to the strongest principal components first, or
        separate everything and keep the outputs of lowest entropy.
    solver : {"lbfgs", "natural-gradient", "gradient"}
        All descend on the same loss. The last two are the classical rules, and are far slower.
    n_init : int
        The number of starts. The first is fixed; the best result is kept.
    max_iter : int
        The most steps of one start, over all levels.
    tol : float
        Stop when the squared step is below this fraction of its sampling variance.
    device : str, optional
        A PyTorch device, such as ``"cuda"``, on which to run the passes over the samples.
    random_state : int or Generator, optional
        Draws the further starts; unused if ``n_init`` is 1.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    components_, mixing_, mean_, n_components_, outlier_mask_, n_iter_, status_, converged_
        As for every linear estimator.
    identifiable_ : ndarray of bool, shape (n_components_,)
        False for outputs that are an arbitrary mixture of sources that cannot be told apart.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import sir
    >>> X, S, _, _ = make_mixture("bcej", 5000, random_state=0)
    >>> print(sir(ICA().fit_transform(X), S).min() > 30)
    True
    """

    takes_lazy_rows = True

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        keep: str = "strongest",
        solver: str = "lbfgs",
        n_init: int = 1,
        max_iter: int = 2000,
        tol: float = 1e-2,
        device: str | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.keep = keep
        self.solver = solver
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _whiten(self, X: Samples, names: Names) -> Whitened:
        require_choice(self.solver, "solver", SOLVERS)
        require_count(self.n_init, "n_init")
        reduce = require_choice(self.keep, "keep", ("strongest", "least-gaussian")) == "strongest"
        data = super()._whiten(X, names) if reduce else self._whiten_all(X, names)
        if data.shape[1] > MAX_COMPONENTS:
            raise ValueError(
                f"The data has rank {data.shape[1]:,}, and ICA separates at most {MAX_COMPONENTS:,} "
                f"components. Set {argument('n_components')}."
            )
        return data

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        n, rotations = data.shape[1], [np.eye(data.shape[1])]
        if self.n_init > 1:
            draws = generator(self.random_state).standard_normal((self.n_init - 1, n, n))
            rotations += map(orthonormal_rows, draws)
        best = separate_sources(
            data, rotations, max_iter=self.max_iter, tol=self.tol, solver=self.solver, progress=progress
        )
        kept = np.sort(np.argsort(best.entropy)[: self.n_components])
        return replace(best, estimate=best.estimate[kept], identifiable=best.identifiable[kept])

    def _describe(self, data: Whitened, solution: Minimum, order: np.ndarray) -> None:  # type: ignore[override]
        self.identifiable_ = solution.identifiable[order]
