"""ICA by a density-difference contrast."""

from .._core.progress import Progress
from .._core.solution import Solution
from .._solvers.contrasts.density_difference import minimize_density_difference
from ..independence._measuring.least_squares import FitOptions
from ..moments.whitening import Whitened
from .bases.linear import LinearSeparator


class DensityDifferenceICA(LinearSeparator):
    """ICA that makes the joint density of every two outputs equal the product of their own.

    It assumes nothing about the sources' shapes. Each dependent pair of whitened outputs is turned to the
    best of all angles, so multimodal sources do not trap it. See Dharmani, *Gradient of probability
    density functions based contrasts for blind source separation*.

    Parameters
    ----------
    n_components : int, optional
        The rank of the data, by default.
    measure : {"fd", "gfd", "hfd", "mixed"}
        See ``unmix.independence.density_difference``.
    estimator : {"auto", "binned", "exact", "ls-paired", "ls-grid"}
        ``"auto"`` is ``"binned"``. The others are far slower, and no more accurate.
    bandwidth : {"rot", "exrot", "exrot-tensor", "cv"} or float
        A rule is applied once, before the sweeps.
    centres, regularization, mode
        For the least-squares estimators; see ``unmix.independence.fit_difference``.
    max_iter : int
        The most sweeps over all pairs.
    tol : float
        Stop after a sweep that turns no pair by this many radians, or no longer lowers the summed contrast.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    components_, mixing_, mean_, n_components_, n_iter_, converged_
        As for ``ICA``.

    Examples
    --------
    >>> from unmix import datasets, metrics
    >>> X, _, A, _ = datasets.make_mixture("ejm", 3000, random_state=0)
    >>> metrics.amari_error(DensityDifferenceICA().fit(X).components_, A) < 0.05
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        measure: str = "fd",
        estimator: str = "auto",
        bandwidth: str | float = "rot",
        centres: int = 100,
        regularization: float = 0.01,
        mode: str = "kde",
        max_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.measure = measure
        self.estimator = estimator
        self.bandwidth = bandwidth
        self.centres = centres
        self.regularization = regularization
        self.mode = mode
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        return minimize_density_difference(
            data.shuffled(),
            self.measure,
            self.estimator,
            self.bandwidth,
            FitOptions(self.centres, self.regularization, self.mode),
            max_iter=self.max_iter,
            tol=self.tol,
            progress=progress,
        )
