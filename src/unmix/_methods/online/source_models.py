"""The default's source models, on one hop of outputs at a time.

Tiles and spectra need nothing but the hop. Densities are fitted to histograms that fade.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._density.grid import N_NODES, robust_scale
from ..._density.spline import SplineDensities, fit_densities
from ..._ica.densities import Slopes, histogram_pass, new_positions, score_pass
from ..._ica.series import Series
from ..._ica.tiles import Spectra, Tiles, TileShape, coefficients_of, flattened_mdct

_LONGEST_FRAME = 64  # so that a hop holds two rows of tiles


def _series(Y: np.ndarray) -> Series:
    return Series(Y, np.array([[0, len(Y)]]))


@dataclass
class RunningDensities:
    """The densities of the ``chosen`` outputs, or of what a ``predictor`` leaves of them, over ``scale``."""

    chosen: np.ndarray
    predictor: np.ndarray | None
    scale: np.ndarray
    fitted: SplineDensities | None = None

    @classmethod
    def of(cls, Y: np.ndarray, chosen: np.ndarray, predictor: np.ndarray | None) -> Self:
        """The model before it has counted anything, with a grid that suits the outputs ``Y``."""
        rows = (Y if predictor is None else _series(Y).residuals(predictor))[:, chosen]
        return cls(chosen, predictor, robust_scale(rows, rows.std(axis=0) + 1e-6))

    def slopes(self, Y: np.ndarray, inliers: np.ndarray, retention: float) -> Slopes:
        """Count a hop, after fading the earlier counts, and return the rows of the chosen outputs."""
        Z = Y[inliers] if self.predictor is None else np.asarray(_series(Y).residuals(self.predictor))
        scale, positions = self.scale[:, None], new_positions(Z, len(self.chosen))
        earlier = np.zeros((len(scale), N_NODES)) if self.fitted is None else self.fitted.mass
        mass = histogram_pass(Z, positions, np.eye(Z.shape[1])[self.chosen] / scale)
        self.fitted = fit_densities(retention * earlier + mass, self.fitted)
        G = score_pass(Z, positions, self.fitted.rises) / (len(Z) * scale)
        fisher = np.maximum(*self.fitted.fisher_information())[:, None] / scale**2
        return G, fisher * np.square(Z).mean(axis=0)


@dataclass
class SourceModels:
    """Each output's model, by its name in ``ICA.source_models_``. ``mdct`` and ``floor`` are the tiles'."""

    names: np.ndarray
    densities: list[RunningDensities]
    mdct: np.ndarray | None = None
    floor: float = 0.0

    @classmethod
    def of(cls, Y: np.ndarray, names: np.ndarray, tile_shape: tuple[float, ...] | None) -> Self:
        """The models that a batch fit has chosen for its float32 outputs ``Y``."""
        names = np.where(np.isin(names, ["densities", "residuals", "spectra"]), names, "tiles")
        densities = [
            RunningDensities.of(Y, chosen, _series(Y).predictor() if name == "residuals" else None)
            for name in ("densities", "residuals")
            if len(chosen := np.flatnonzero(names == name))
        ]
        if tile_shape is None:
            return cls(names, densities)
        length, flat_above, floor = tile_shape
        shape = TileShape(min(int(length), _LONGEST_FRAME), flat_above, floor)
        return cls(names, densities, flattened_mdct(_series(Y), shape), floor)

    def slopes(self, Y: np.ndarray, inliers: np.ndarray, retention: float) -> Slopes:
        """The relative gradient and curvatures, from float32 outputs that are zero but for ``inliers``."""
        identity = np.eye(Y.shape[1])
        G, h = np.empty_like(identity), np.empty_like(identity)
        for densities in self.densities:
            G[densities.chosen], h[densities.chosen] = densities.slopes(Y, inliers, retention)
        for name in "tiles", "spectra":
            if (chosen := self.names == name).any():
                model = self._in_frames(name, Y)
                model.entropies(identity)
                G[chosen], h[chosen] = (matrix[chosen] for matrix in model.slopes())
        np.fill_diagonal(G, 0)
        return G, h

    def _in_frames(self, name: str, Y: np.ndarray) -> Tiles | Spectra:
        assert self.mdct is not None
        coefficients = coefficients_of(_series(Y), self.mdct)
        if name == "spectra":
            return Spectra(coefficients)
        tiles = Tiles(coefficients, self.floor)
        # The floor is a part of an output's usual power, which is one, even in a hop where it pauses.
        tiles.covariance[np.diag_indices(Y.shape[1])] /= np.square(Y).mean(axis=0).clip(1e-12, 1)
        return tiles
