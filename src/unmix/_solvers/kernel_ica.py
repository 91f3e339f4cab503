"""Kernel ICA (Bach and Jordan 2002): the rotation under which outputs have least kernel correlation.

The outputs are binned linearly on a grid that is fine beside the kernel. One factorisation of the
nodes' Gram matrix then serves every output at every angle, in place of an incomplete Cholesky
factorisation for each, and a sample costs only its place in a two-way histogram. Binning acts as
independent noise of a tenth of the kernel's width, which lowers a contrast by a few percent.
"""

import numpy as np

from .._core.progress import Progress, silent
from .fixed_point import rough_fastica
from .pair_histogram import count_nodes, turned_histograms
from .pair_sweep import sweep_pairs
from .solution import Solution

_NODES_PER_WIDTH = 4
_NEGLIGIBLE = 1e-5  # of the Gram matrix's largest eigenvalue
_N_ANGLES = 16


class KernelContrast:
    """KGV or KCCA of two standardized outputs, as a ``Profile`` over angles."""

    def __init__(self, contrast: str, width: float, regularization: float) -> None:
        self.contrast, self.ridge = contrast, regularization / 2
        self.spacing = min(width, 1.0) / _NODES_PER_WIDTH
        nodes = self.spacing * np.arange(count_nodes(self.spacing))
        values, vectors = np.linalg.eigh(np.exp(-(((nodes - nodes[:, None]) / width) ** 2) / 2))
        kept = values > _NEGLIGIBLE * values[-1]
        self.features = vectors[:, kept] * np.sqrt(values[kept])

    def _moments(self, marginal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per angle, the features' mean, and C (C + ridge)^-2 for their covariance C."""
        mean = marginal @ self.features
        covariance = (self.features.T * marginal[:, None]) @ self.features - mean[:, :, None] * mean[:, None]
        inverse = np.linalg.inv(covariance + self.ridge * np.eye(mean.shape[1]))
        return mean, inverse - self.ridge * inverse @ inverse

    def __call__(self, pair: np.ndarray, angles: np.ndarray) -> np.ndarray:
        mass = turned_histograms(pair, angles, self.spacing, float)
        (mean_1, weight_1), (mean_2, weight_2) = map(self._moments, (mass.sum(axis=2), mass.sum(axis=1)))
        cross = self.features.T @ mass @ self.features - mean_1[:, :, None] * mean_2[:, None]
        squares = weight_1 @ cross @ weight_2 @ cross.mT  # its eigenvalues are the squared correlations
        if self.contrast == "kgv":
            return -np.linalg.slogdet(np.eye(squares.shape[1]) - squares)[1] / 2
        return -np.log1p(-np.sqrt(abs(np.linalg.eigvals(squares)).max(axis=1))) / 2


def kernel_ica(
    Z: np.ndarray, contrast: KernelContrast, *, max_iter: int, tol: float, progress: Progress = silent
) -> Solution:
    """Sweep over the pairs of outputs of whitened ``Z``, from FastICA's."""
    W = rough_fastica(Z) if Z.shape[1] > 2 else np.eye(Z.shape[1])
    return sweep_pairs(Z, contrast, W, n_angles=_N_ANGLES, max_iter=max_iter, tol=tol, progress=progress)
