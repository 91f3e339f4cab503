"""Kernel ICA (Bach and Jordan 2002): the rotation under which outputs have least kernel correlation.

The outputs are binned linearly on a grid that is fine beside the kernel. One factorisation of the
nodes' Gram matrix then serves every output at every angle, in place of an incomplete Cholesky
factorisation for each, and a sample costs only its place in a two-way histogram. Binning acts as
independent noise of a tenth of the kernel's width, which lowers a contrast by a few percent.
"""

from functools import lru_cache

import numpy as np

from .pair_histogram import even_nodes, turned_histograms

_NODES_PER_WIDTH = 4
_REACH = 6.0  # deviations
_NEGLIGIBLE = 0.02  # times the regularization: the share of the largest eigenvalue that is lost under it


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
        mass = np.divide(turned_histograms(pairs, angles, self.nodes), pairs.shape[2], dtype=float)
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
