"""The source model of independent samples: each output's density, learned from its histogram.

The loss depends on the histograms alone, and scores are read from a table. So a sample costs two matrix
products, one counter and one look-up per output. The histogram pass keeps each output's position on the
grid, at two bytes a value, so that the score pass need not find it again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from .._backend import (
    Samples,
    add_up,
    cache_chunks,
    equal_slices,
    first_rows,
    is_lazy,
    is_tensor,
    like,
    namespace,
    scratch,
    sum_chunks,
    to_numpy,
)
from .._density import grid, grid_on_device
from .._density.gaussian import NORMAL_ENTROPY
from .._density.spline import SplineDensities, fit_densities
from .._optimize import Objective, Preconditioner, Solution, lifted, pair_solver
from .._utils.linalg import unit_rows


def new_positions(Z: Samples, n_outputs: int) -> Any:
    """Room for the positions of the outputs; None for lazy rows, which cannot keep them."""
    if is_tensor(Z):
        return Z.new_empty(len(Z), n_outputs, dtype=namespace(Z).int32)
    return None if is_lazy(Z) else np.empty((len(Z), n_outputs), np.uint16)


def histogram_pass(Z: Any, positions: Any, W: np.ndarray) -> Any:
    """The histograms of the outputs ``Z W^T``."""
    columns = like(Z, W.T)
    if is_tensor(Z):
        counters = grid_on_device.new_counters(positions)
        for rows in cache_chunks(Z):
            grid_on_device.count_values(Z[rows] @ columns, positions[rows], counters)
        return grid_on_device.node_mass(counters)
    counters = grid.new_counters(len(W))
    for rows in cache_chunks(Z):
        Y = np.matmul(Z[rows], columns, out=scratch(positions[rows], np.float32))
        grid.count_values(Y.ravel(), positions[rows].ravel(), counters)
    return grid.node_mass(counters)


def scores_at(positions: np.ndarray, rises: np.ndarray, *, briefly: bool = False) -> np.ndarray:
    """The score of each output at each of its kept positions; ``briefly``, in the scratch space."""
    scores = scratch(positions, np.float32) if briefly else np.empty(positions.shape, np.float32)
    grid.look_up_slopes(positions.ravel(), rises, scores.ravel())
    return scores


def score_pass(Z: Any, positions: Any, rises: np.ndarray) -> Any:
    """The sum of score(y) z^T."""
    if is_tensor(Z):
        table = grid_on_device.slope_table(like(Z, rises))
        scores = (
            table.index_select(0, positions[rows].ravel()).view(-1, len(rises)) for rows in cache_chunks(Z)
        )
    else:
        scores = (scores_at(positions[rows], rises, briefly=True) for rows in cache_chunks(Z))
    return add_up(psi.T @ Z[rows] for psi, rows in zip(scores, cache_chunks(Z), strict=True))


def both_passes(Z: np.ndarray, W: np.ndarray, rises: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Histograms and scores in one read. The scores are then those of densities fitted a step earlier."""
    positions = new_positions(Z, len(W))
    return histogram_pass(Z, positions, W), score_pass(Z, positions, rises).astype(float)


def shared_loudness(Y: np.ndarray) -> float:
    """The mean correlation between the sizes of two outputs of unit variance: 0 if they are independent."""
    size, n = np.log1p(abs(Y) / 2), Y.shape[1]
    size = (size - size.mean(axis=0)) / (size.std(axis=0) + 1e-20)
    return float((n * size.mean(axis=1).var() - 1) / max(n - 1, 1))


_SCALE_ROWS = 1000
_DEPENDENT = 0.01  # in shared loudness: independent sources have under 0.001, embeddings 0.07, patches 0.2

Slopes = tuple[np.ndarray, np.ndarray]
"""Entry (i, j) of each: the first and second derivative of output i's entropy, as it takes up output j."""


class OutputEntropy:
    """The outputs ``Z W^T`` of centred float32 samples, for matrices W that give them unit variance.

    The grid's scale and the densities' smoothness are chosen at the first ``move`` and then kept, so that
    the entropies are one fixed function of W. The scale is judged from a subsample of ``Z``, unless it is
    given.
    """

    densities: SplineDensities

    def __init__(self, Z: Samples, scale: np.ndarray | None = None) -> None:
        self.Z, self._given_scale, self._started = Z, scale, False

    def move(self, W: np.ndarray, start: SplineDensities | None = None) -> Self:
        """Fit the densities to the outputs of ``W``, from ``start`` or else from the last ones.

        Lazy rows need one of them: their single read scores the outputs before they have all been counted.
        """
        if self._started:
            start = start or self.densities
        else:
            self.positions, self.scale = new_positions(self.Z, len(W)), self._first_scale(W)
        scaled, self._products = W / self.scale[:, None], None
        if is_lazy(self.Z) and start is not None:
            mass, self._products = sum_chunks(partial(both_passes, W=scaled, rises=start.rises), self.Z)
        else:
            mass = sum_chunks(partial(histogram_pass, W=scaled), self.Z, self.positions)
        self.densities, self._started = self._fit(mass, start), True
        return self

    def _fit(self, mass: np.ndarray, start: SplineDensities | None) -> SplineDensities:
        return fit_densities(mass, start, smooth=not self._started)

    def _first_scale(self, W: np.ndarray) -> np.ndarray:
        if self._given_scale is not None:
            return self._given_scale
        return grid.robust_scale(to_numpy(first_rows(self.Z, _SCALE_ROWS)) @ W.T.astype(np.float32))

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
            products = sum_chunks(partial(score_pass, rises=self.densities.rises), self.Z, self.positions)
        return products / (len(self.Z) * self.scale[:, None])

    def score_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means of each score's square and of its derivative: two estimates of the Fisher information."""
        squares, slopes = self.densities.fisher_information()
        return squares / self.scale**2, slopes / self.scale**2


class SourceModel:
    """An estimate of each output's entropy per sample, up to a constant, from some linear view of the data.

    Attributes
    ----------
    name : str
    n_samples : int
    """

    name: str
    n_samples: int

    def entropies(self, W: np.ndarray) -> np.ndarray:
        """Of the outputs of ``W``. Scaling a row by c adds log |c|."""
        raise NotImplementedError

    def slopes(self) -> Slopes:
        """At the last ``W``, which is now accepted."""
        raise NotImplementedError

    def gradient_terms(self, n_blocks: int) -> np.ndarray:
        """The gradient of ``slopes`` as a sum over consecutive blocks, ``(n_blocks, n, n)``, in memory."""
        raise NotImplementedError


class Densities(SourceModel):
    """The model of independent samples, on the ``outputs`` of data with this ``covariance``, or else white.

    Attributes
    ----------
    fitted : SplineDensities
        The densities at the last accepted ``W``. Each fit starts from them.
    """

    def __init__(
        self,
        outputs: OutputEntropy,
        fitted: SplineDensities | None = None,
        covariance: np.ndarray | None = None,
    ) -> None:
        self.outputs, self.fitted, self.covariance, self.n_samples = (
            outputs,
            fitted,
            covariance,
            len(outputs.Z),
        )
        self.name = "densities" if covariance is None else "residuals"

    def entropies(self, W: np.ndarray) -> np.ndarray:
        self._W, self._among = W, W @ W.T if self.covariance is None else W @ self.covariance @ W.T
        self._deviation = np.sqrt(self._among.diagonal())[:, None]
        return self.outputs.move(W / self._deviation, self.fitted).entropies() + np.log(self._deviation[:, 0])

    def slopes(self) -> Slopes:
        self.fitted, variance = self.outputs.densities, self._deviation**2
        G = self.outputs.gradient() @ self._W.T / self._deviation
        self._rescaling = (G.diagonal() - 1)[
            :, None
        ] / variance  # a step changes the variance, which is undone
        fisher = np.maximum(*self.outputs.score_moments())[:, None]
        return G - self._rescaling * self._among, fisher * variance.T / variance

    def first_outputs(self) -> np.ndarray:
        """Those of the first rows, at the last ``W``."""
        return to_numpy(first_rows(self.outputs.Z, _SCALE_ROWS)) @ (self._W / self._deviation).T

    def gradient_terms(self, n_blocks: int) -> np.ndarray:
        Y = self.outputs.Z @ self._W.T.astype(np.float32)
        scores = self.outputs.scores() / self._deviation.T.astype(np.float32) - Y * self._rescaling.T.astype(
            np.float32
        )
        return np.array([scores[rows].T @ Y[rows] for rows in equal_slices(len(Y), n_blocks)]) / len(Y)


class MutualInformation(Objective):
    """sum_i H(y_i) - log|det W|, for unit rows of W. Output i is judged by ``models[choice[i]]``.

    Attributes
    ----------
    value : float
        The loss where the derivatives were last taken.
    """

    value: float

    def __init__(self, *models: SourceModel, choice: np.ndarray | None = None) -> None:
        self.models, self.choice, self.names = models, choice, [model.name for model in models]

    def _chosen(self, by_model: Sequence[np.ndarray]) -> np.ndarray:
        """Each output's entry or row, from its own model."""
        return (
            by_model[0]
            if self.choice is None
            else np.array(by_model)[self.choice, np.arange(len(self.choice))]
        )

    def loss(self, W: np.ndarray) -> tuple[np.ndarray, float]:
        W, self._n_outputs = unit_rows(W), len(W)
        entropies = self._chosen([model.entropies(W) for model in self.models])
        self._trial = entropies.sum() - np.linalg.slogdet(W)[1]
        return W, self._trial

    def slopes(self) -> Slopes:
        """The relative gradient and curvatures at the last ``W``, which is now accepted."""
        self.value = self._trial
        G, h = map(self._chosen, zip(*(model.slopes() for model in self.models), strict=True))
        G.flat[:: len(G) + 1] = 0
        return G, h

    def derivatives(self) -> tuple[np.ndarray, Preconditioner]:
        G, h = self.slopes()
        # Far from the minimum, steps would overshoot where the loss is flat. So the gradient damps them.
        damping = np.linalg.norm(G) / np.sqrt(len(G))
        return G, pair_solver(lifted(h, max(damping, 0.05)))

    def _in_sampling_units(self, nats: float) -> float:
        """A change of the loss, over what fitting sampling error gains: half a nat for each parameter."""
        n = self._n_outputs
        return 2 * nats * self.models[0].n_samples / max(n * (n - 1), 1)

    def residual(self, G: np.ndarray, D: np.ndarray) -> float:
        """The squared step per parameter, in units of its sampling variance."""
        return self._in_sampling_units(-float(np.vdot(D, G)) / 2)

    def is_negligible(self, gain: float, tol: float) -> bool:
        """Outputs that stay dependent, as those of image patches do, let a descent creep on for ever.

        By default it ends below half a sampling unit and a quarter percent of the outputs' negentropy.
        Among independent sources, so slow a descent is leaving a saddle point, and goes on.
        """
        model, negentropy = self.models[0], self._n_outputs * NORMAL_ENTROPY - self.value
        if self.names != ["densities"] or not isinstance(model, Densities):
            return False
        is_slow = self._in_sampling_units(gain) < 50 * tol and gain < tol / 4 * negentropy
        return is_slow and shared_loudness(model.first_outputs()) > _DEPENDENT


@dataclass(frozen=True, kw_only=True)
class Minimum(Solution):
    """A solution with unit rows, its loss, and the densities of its outputs divided by ``scale``."""

    loss: float
    densities: SplineDensities
    scale: np.ndarray

    @property
    def entropy(self) -> np.ndarray:
        """Of each output, in nats."""
        return self.densities.loss + np.log(self.scale)
