"""The mutual information of the outputs, with densities learned from their histograms."""

from functools import partial

import numpy as np

from .._blocks import Samples, sum_shares, to_numpy
from .._core.linalg import unit_rows
from ..density import grid
from ..density.spline import SplineDensities, fit_densities
from .passes import both_passes, histogram_pass, new_positions, score_pass

_SCALE_ROWS = 1000


class MutualInformation:
    """sum_i H(y_i) - log|det W| for unit rows of W, on whitened float32 samples ``Z``.

    The grid's scale and the densities' smoothness are chosen at the first ``W`` and then kept, so that
    this is one fixed function. ``earlier`` lends densities, with their scale, as a start. A stream
    needs them, as its first read must already score the outputs.
    """

    accepted: tuple[float, SplineDensities]
    """The loss and the densities where the slope was last taken."""

    def __init__(
        self, Z: Samples, W: np.ndarray, earlier: tuple[SplineDensities, np.ndarray] | None = None
    ) -> None:
        self.Z, self.positions, self.started = Z, new_positions(Z), False
        self.densities = None if earlier is None else earlier[0]
        if self.positions is None and earlier is not None:
            self.scale = earlier[1]
        else:
            self.scale = grid.robust_scale(to_numpy(Z[:_SCALE_ROWS]) @ unit_rows(W).T.astype(np.float32))

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        W, products = unit_rows(W), None
        scaled = W / self.scale[:, None]
        if self.positions is None and self.densities is not None:
            mass, products = sum_shares(partial(both_passes, W=scaled, rises=self.densities.rises()), self.Z)
        else:
            mass = sum_shares(partial(histogram_pass, W=scaled), self.Z, self.positions)
        densities = fit_densities(mass, self.densities, smooth=not self.started)
        loss = densities.loss.sum() - np.linalg.slogdet(scaled)[1]
        self.started, self.trial = True, (W, loss, densities, products)
        return W, loss

    def slope(self) -> tuple[np.ndarray, np.ndarray]:
        W, loss, densities, products = self.trial
        self.accepted, self.densities, rises = (loss, densities), densities, densities.rises()
        if products is None:
            products = sum_shares(partial(score_pass, rises=rises), self.Z, self.positions)
        G = products @ W.T / (len(self.Z) * self.scale[:, None])
        G -= (G.diagonal() - 1)[:, None] * (W @ W.T)  # a step changes the row's length, which is then undone
        np.fill_diagonal(G, 0)
        fisher = np.maximum(*densities.fisher_information(rises)) / self.scale**2
        return G, np.repeat(fisher[:, None], len(G), axis=1)

    def settled(self, G: np.ndarray, D: np.ndarray) -> float:
        """The squared step per parameter, in units of its sampling variance."""
        return float(-np.vdot(D, G) * len(self.Z) / max(G.size - len(G), 1))
