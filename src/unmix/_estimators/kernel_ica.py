"""Kernel ICA."""

from .._core.checks import require_choice, require_positive
from .._core.progress import Progress
from .._core.solution import Solution
from .._solvers.contrasts.kernel_ica import KernelContrast
from .._solvers.contrasts.pair_sweep import minimize_dependence
from ..moments.whitening import Whitened
from .bases.linear import LinearSeparator

_LEAST_WIDTH, _MOST_WIDTH = 0.1, 10
_LEAST_REGULARIZATION = 1e-6


class KernelICA(LinearSeparator):
    """ICA by the least correlation between any smooth functions of the outputs (Bach and Jordan 2002).

    It assumes nothing of the sources' shapes. Time is linear in the samples and quadratic in the sources.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    contrast : {"kgv", "kcca"}
        The kernel generalized variance weighs all canonical correlations, KCCA only the largest.
    bandwidth : float, optional
        Of the Gaussian kernel, in standard deviations. By default 0.7, or 1 below 1,000 samples.
    regularization : float, optional
        The paper's kappa. By default 0.005, or 0.02 below 1,000 samples.
    max_iter : int
        The most sweeps over all pairs.
    tol : float
        Stop after a sweep that turns no pair by this many radians. What is left is far less.
    verbose : bool

    Attributes
    ----------
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import amari_error
    >>> X, _, A, _ = make_mixture("jme", 2000, random_state=0)
    >>> amari_error(KernelICA().fit(X).components_, A) < 0.05
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        contrast: str = "kgv",
        bandwidth: float | None = None,
        regularization: float | None = None,
        max_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.contrast = contrast
        self.bandwidth = bandwidth
        self.regularization = regularization
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _contrast(self, n_samples: int) -> KernelContrast:
        width, regularization = (0.7, 0.005) if n_samples >= 1000 else (1.0, 0.02)
        if self.bandwidth is not None:
            width = require_positive(self.bandwidth, "bandwidth")
        if self.regularization is not None:
            regularization = require_positive(self.regularization, "regularization")
        if not _LEAST_WIDTH <= width <= _MOST_WIDTH:
            raise ValueError(
                f"bandwidth must be from {_LEAST_WIDTH} to {_MOST_WIDTH} deviations, not {width}."
            )
        if regularization < _LEAST_REGULARIZATION:
            raise ValueError(
                f"regularization must be at least {_LEAST_REGULARIZATION}, not {regularization}."
            )
        return KernelContrast(
            require_choice(self.contrast, "contrast", ("kgv", "kcca")), width, regularization
        )

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        contrast = self._contrast(data.shape[0])
        return minimize_dependence(
            data.shuffled(), lambda rows, W: contrast, max_iter=self.max_iter, tol=self.tol, progress=progress
        )
