"""Entropies and scores of any number of linear outputs, by the default solver's learned densities."""

from functools import partial

import numpy as np

from .._blocks import sum_shares
from ..density import grid
from ..density.spline import SplineDensities, fit_densities
from .passes import histogram_pass, score_pass

_SCALE_ROWS = 1000


class OutputEntropy:
    """The outputs ``Z W^T`` of centred float32 samples, for matrices W that give them unit variance.

    The grid's scale and the densities' smoothness are chosen at the first W and then kept.
    """

    def __init__(self, Z: np.ndarray, W: np.ndarray) -> None:
        self.Z, self.positions = Z, np.empty((len(Z), len(W)), np.uint16)
        self.scale = grid.robust_scale(Z[:_SCALE_ROWS] @ W.T.astype(np.float32))
        self._fit(W, None)

    def _fit(self, W: np.ndarray, start: SplineDensities | None) -> None:
        mass = sum_shares(partial(histogram_pass, W=W / self.scale[:, None]), self.Z, self.positions)
        self.densities = fit_densities(mass, start, smooth=start is None)
        self.rises = self.densities.rises()

    def move(self, W: np.ndarray) -> None:
        """Fit the densities to the outputs of another W."""
        self._fit(W, self.densities)

    def entropies(self) -> np.ndarray:
        """In nats."""
        return self.densities.loss + np.log(self.scale)

    def scores(self, rows: slice) -> np.ndarray:
        """-p'(y) / p(y) for these rows."""
        scores = np.empty(self.positions[rows].shape, np.float32)
        grid.look_up_slopes(self.positions[rows].ravel(), self.rises, scores.ravel())
        return scores / self.scale.astype(np.float32)

    def gradient(self) -> np.ndarray:
        """The mean of score(y) z^T: the gradient of the entropies in W."""
        products = sum_shares(partial(score_pass, rises=self.rises), self.Z, self.positions)
        return products / (len(self.Z) * self.scale[:, None])

    def score_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means of each score's square and of its derivative."""
        squares, slopes = self.densities.fisher_information(self.rises)
        return squares / self.scale**2, slopes / self.scale**2
