"""Entropies and scores of linear outputs, by densities learned from their histograms."""

from functools import partial
from typing import Self

import numpy as np

from .._blocks import Samples, Stream, sum_shares, to_numpy
from ..density import grid
from ..density.spline import SplineDensities, fit_densities
from .passes import both_passes, histogram_pass, new_positions, score_pass, scores_at

_SCALE_ROWS = 1000


class OutputEntropy:
    """The outputs ``Z W^T`` of centred float32 samples, for matrices W that give them unit variance.

    The grid's scale and the densities' smoothness are chosen at the first ``move`` and then kept, so that
    the entropies are one fixed function of W. The scale is judged from the head of ``Z``, unless it is given.
    """

    densities: SplineDensities

    def __init__(self, Z: Samples, scale: np.ndarray | None = None) -> None:
        self.Z, self._given_scale, self._started = Z, scale, False

    def move(self, W: np.ndarray, start: SplineDensities | None = None) -> Self:
        """Fit the densities to the outputs of ``W``, from ``start`` or else from the last ones.

        A stream needs one of them: its single read scores the outputs before they have all been counted.
        """
        if self._started:
            start = start or self.densities
        else:
            self.positions, self.scale = new_positions(self.Z, len(W)), self._first_scale(W)
        scaled, self._products = W / self.scale[:, None], None
        if isinstance(self.Z, Stream) and start is not None:
            mass, self._products = sum_shares(partial(both_passes, W=scaled, rises=start.rises), self.Z)
        else:
            mass = sum_shares(partial(histogram_pass, W=scaled), self.Z, self.positions)
        self.densities, self._started = fit_densities(mass, start, smooth=not self._started), True
        return self

    def _first_scale(self, W: np.ndarray) -> np.ndarray:
        if self._given_scale is not None:
            return self._given_scale
        return grid.robust_scale(to_numpy(self.Z[:_SCALE_ROWS]) @ W.T.astype(np.float32))

    def entropies(self) -> np.ndarray:
        """In nats."""
        return self.densities.loss + np.log(self.scale)

    def scores(self, rows: slice = slice(None)) -> np.ndarray:
        """-p'(y) / p(y) for these rows of an array."""
        return scores_at(self.positions[rows], self.densities.rises / self.scale[:, None].astype(np.float32))

    def gradient(self) -> np.ndarray:
        """The mean of score(y) z^T: the gradient of the entropies in W."""
        products = self._products
        if products is None:
            products = sum_shares(partial(score_pass, rises=self.densities.rises), self.Z, self.positions)
        return products / (len(self.Z) * self.scale[:, None])

    def score_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means of each score's square and of its derivative: two estimates of the Fisher information."""
        squares, slopes = self.densities.fisher_information()
        return squares / self.scale**2, slopes / self.scale**2
