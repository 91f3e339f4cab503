"""The mutual information of the outputs, as an objective for the descent."""

import numpy as np

from ..._core.linalg import unit_rows
from ...density.spline import SplineDensities
from ..output_entropy import OutputEntropy


class MutualInformation:
    """sum_i H(y_i) - log|det W| for unit rows of W, over the ``outputs`` of whitened samples.

    Attributes
    ----------
    value, densities
        The loss and the densities where the slope was last taken. Each fit starts from these densities.
    """

    value: float

    def __init__(self, outputs: OutputEntropy, densities: SplineDensities | None = None) -> None:
        self.outputs, self.densities = outputs, densities

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        W = unit_rows(W)
        self._trial = W, self.outputs.move(W, self.densities).entropies().sum() - np.linalg.slogdet(W)[1]
        return self._trial

    def slope(self) -> tuple[np.ndarray, np.ndarray]:
        (W, self.value), self.densities = self._trial, self.outputs.densities
        G = self.outputs.gradient() @ W.T
        G -= (G.diagonal() - 1)[:, None] * (W @ W.T)  # a step changes the row's length, which is then undone
        np.fill_diagonal(G, 0)
        return G, np.maximum(*self.outputs.score_moments())[:, None].repeat(len(G), axis=1)

    def settled(self, G: np.ndarray, D: np.ndarray) -> float:
        """The squared step per parameter, in units of its sampling variance."""
        return float(-np.vdot(D, G) * len(self.outputs.Z) / max(G.size - len(G), 1))
