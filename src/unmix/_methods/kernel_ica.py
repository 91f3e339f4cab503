"""Kernel ICA (Bach and Jordan 2002): the rotation under which outputs have least kernel correlation.

The outputs are binned linearly on a grid that is fine beside the kernel. One factorisation of the
nodes' Gram matrix then serves every output at every angle, in place of an incomplete Cholesky
factorisation for each, and a sample costs only its place in a two-way histogram. Binning acts as
independent noise of a tenth of the kernel's width, which lowers a contrast by a few percent.
"""

from functools import lru_cache

import numpy as np

from .._base import LinearSeparator
from .._optimize import Solution
from .._utils.progress import Progress
from .._utils.validation import require_choice, require_positive
from ..preprocessing import Whitened
from .pair_histograms import even_nodes, rotated_histograms
from .pair_sweep import minimize_dependence

_NODES_PER_WIDTH = 4
_REACH = 6.0  # deviations
_NEGLIGIBLE = 0.02  # times the regularization: the share of the largest eigenvalue that is lost under it
_LEAST_WIDTH, _MOST_WIDTH = 0.1, 10
_LEAST_REGULARIZATION = 1e-6


@lru_cache(maxsize=4)
def _features(width: float, step: float, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, and a factor of their Gram matrix without the eigenvalues under ``least`` of the largest."""
    nodes = even_nodes(step, _REACH)
    values, vectors = np.linalg.eigh(np.exp(-(((nodes - nodes[:, None]) / width) ** 2) / 2))
    kept = values > least * values[-1]
    return nodes, vectors[:, kept] * np.sqrt(values[kept])


class KernelContrast:
    """KGV or KCCA of two standardized outputs, as a ``Profile`` over angles."""

    def __init__(self, contrast: str, width: float, regularization: float) -> None:
        self.contrast, self.ridge = contrast, regularization / 2
        step, least = min(width, 1.0) / _NODES_PER_WIDTH, min(_NEGLIGIBLE * regularization, 1e-4)
        self.nodes, F = _features(width, step, least)
        self.features = F
        self._products, self._eye = (F[:, :, None] * F[:, None]).reshape(len(F), -1), np.eye(F.shape[1])

    def __call__(self, pairs: np.ndarray, angles: np.ndarray) -> np.ndarray:
        mass = np.divide(rotated_histograms(pairs, angles, self.nodes), pairs.shape[2], dtype=float)
        ones = np.ones(len(self.features))
        marginals = np.array([mass @ ones, ones @ mass])
        means = (marginals @ self.features)[..., None]
        own = (marginals @ self._products).reshape(*means.shape[:-1], -1) - means * means.mT
        inverse = np.linalg.inv(own + self.ridge * self._eye)
        first, second = inverse - self.ridge * inverse @ inverse  # C (C + ridge)^-2, for each covariance C
        cross = self.features.T @ mass @ self.features - means[0] * means[1].mT
        squares = first @ cross @ second @ cross.mT  # its eigenvalues are the squared correlations
        if self.contrast == "kgv":
            return -np.linalg.slogdet(self._eye - squares)[1] / 2
        return -np.log1p(-np.sqrt(abs(np.linalg.eigvals(squares)).max(axis=-1))) / 2


class KernelICA(LinearSeparator):
    """ICA by the least correlation between any smooth functions of the outputs (Bach and Jordan 2002).

    It assumes nothing of the sources' shapes. Time is linear in the samples and quadratic in the sources.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    contrast : {"kgv", "kcca"}
        The kernel generalized variance weighs all canonical correlations, KCCA only the largest.
    bandwidth : float, optional
        Of the Gaussian kernel, in standard deviations. By default 0.7, or 1 below 1,000 samples.
    regularization : float, optional
        The paper's kappa. By default 0.005, or 0.02 below 1,000 samples.
    max_iter : int
        The most sweeps over all pairs.
    tol : float
        Stop after a sweep that rotates no pair by this many radians. What is left is far less.
    verbose : bool

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import amari_error
    >>> X, _, A, _ = make_mixture(["lopsided", "multimodal", "exponential"], 2000, random_state=0)
    >>> amari_error(KernelICA().fit(X).components_, A) < 0.05
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        contrast: str = "kgv",
        bandwidth: float | None = None,
        regularization: float | None = None,
        max_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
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
