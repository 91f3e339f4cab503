"""The mutual information of the outputs, with densities learned from their histograms.

Each sample costs two matrix products, one counter and one table look-up per output.
"""

from functools import partial

import numpy as np

from .._blocks import pieces, sum_shares
from .._core.linalg import unit_rows
from ..density import grid
from ..density.spline import SplineDensities, fit_densities

_SCALE_ROWS = 1000


def histogram_pass(Z: np.ndarray, positions: np.ndarray, W: np.ndarray) -> np.ndarray:
    """The counters of the outputs ``Z W^T``. Their grid positions are kept for the score pass."""
    columns, counters = np.ascontiguousarray(W.T, np.float32), grid.new_counters(len(W))
    for rows in pieces(Z):
        grid.count_values((Z[rows] @ columns).ravel(), positions[rows].ravel(), counters)
    return counters


def score_pass(Z: np.ndarray, positions: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """The sum of score(y) z^T."""
    total = np.zeros((len(rises), Z.shape[1]))
    for rows in pieces(Z):
        scores = np.empty(positions[rows].shape, np.float32)
        grid.look_up_slopes(positions[rows].ravel(), rises, scores.ravel())
        total += scores.T @ Z[rows]
    return total


class MutualInformation:
    """sum_i H(y_i) - log|det W| for unit rows of W, on whitened float32 samples ``Z``.

    The grid's scale and the densities' smoothness are chosen at the first ``W`` and then kept, so
    that this is one fixed function.
    """

    def __init__(self, Z: np.ndarray, W: np.ndarray, densities: SplineDensities | None = None) -> None:
        self.Z, self.densities = Z, densities
        self.positions = np.empty(Z.shape, np.uint16)
        self.scale = grid.robust_scale(Z[:_SCALE_ROWS] @ unit_rows(W).T.astype(np.float32))[:, None]
        self.started = False

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        W = unit_rows(W)
        counters = sum_shares(partial(histogram_pass, W=W / self.scale), self.Z, self.positions)
        densities = fit_densities(grid.node_mass(counters), self.densities, smooth=not self.started)
        self.started, self.trial = True, (W, densities)
        return W, densities.loss.sum() - np.linalg.slogdet(W / self.scale)[1]

    def slope(self) -> tuple[np.ndarray, np.ndarray]:
        W, self.densities = self.trial
        rises = self.densities.rises()
        G = sum_shares(partial(score_pass, rises=rises), self.Z, self.positions) @ W.T
        G /= len(self.Z) * self.scale
        G -= (G.diagonal() - 1)[:, None] * (W @ W.T)  # a step changes the row's length, which is then undone
        np.fill_diagonal(G, 0)
        fisher = np.maximum(*self.densities.fisher_information(rises))
        return G, fisher[:, None] / self.scale**2

    def settled(self, G: np.ndarray, D: np.ndarray) -> float:
        """The squared step per parameter, in units of its sampling variance."""
        return float(-np.vdot(D, G) * len(self.Z) / max(G.size - len(G), 1))
