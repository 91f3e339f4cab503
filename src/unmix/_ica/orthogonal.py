"""A descent among rotations, which keeps whitened outputs uncorrelated.

See Ablin, Cardoso and Gramfort (2018), *Faster ICA under orthogonal constraint*, ICASSP.
"""

import numpy as np

from .._optimize import Objective, Preconditioner
from .._utils.linalg import orthonormal_rows
from .densities import MutualInformation

_LEAST_CURVATURE = 0.05  # of a pair of nearly Gaussian outputs


class AmongRotations(Objective):
    """The ``free`` objective at orthonormal W. Steps are antisymmetric, with one angle for each pair."""

    def __init__(self, free: MutualInformation) -> None:
        self.free = free

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        return self.free.loss(orthonormal_rows(W))

    def derivatives(self) -> tuple[np.ndarray, Preconditioner]:
        G, h = self.free.slopes()
        curvature = np.maximum((h + h.T) / 2 - 1, _LEAST_CURVATURE)
        return (G - G.T) / 2, lambda gradient: gradient / curvature

    def residual(self, G: np.ndarray, D: np.ndarray) -> float:
        return 2 * self.free.residual(G, D)  # there are half as many parameters

    def is_negligible(self, gain: float, tol: float) -> bool:
        return self.free.is_negligible(gain, tol)
