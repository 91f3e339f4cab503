"""The default solver: minimum mutual information with learned densities, from coarse to fine."""

from dataclasses import dataclass

import numpy as np

from ..._blocks import Samples, Stream
from ..._core.linalg import unit_rows
from ..._core.progress import Progress, silent
from ..._core.solution import Solution
from ...density.spline import SplineDensities
from ..descent import Style, descend
from ..output_entropy import OutputEntropy
from .objective import MutualInformation
from .start import covariance, first_guess
from .untangle import Untangler

_GROWTH = 4
_WORTH_A_LEVEL = 2**20  # values saved in each pass
_COARSE_TOL = 0.3  # times the tolerance: steps on a subsample are cheap, and save steps on all
_TRUST = 1.0  # a step within the sampling error can do no harm
_PATIENCE = 2
_LONG_WAY = 10  # steps, after which the densities' scale and smoothness are out of date
_MOST_TURNS = 3
_SLIGHT_GAIN = 0.01  # nats: turns that gain less have freed no pair, and more would not


@dataclass(frozen=True, kw_only=True)
class Minimum(Solution):
    """A solution with unit rows, its loss, and the densities of its outputs divided by ``scale``."""

    loss: float
    densities: SplineDensities
    scale: np.ndarray

    @property
    def entropy(self) -> np.ndarray:
        """Of each output, at unit variance."""
        return self.densities.loss + np.log(self.scale)


def _levels(Z: Samples) -> tuple[list[int], np.ndarray]:
    """The numbers of samples at which to descend, and the covariance of the first.

    A subsample is no use if it lacks variance in some direction: it has missed a rare source.
    """
    n, levels = Z.shape[1], [len(Z)]
    if isinstance(Z, Stream) and Z.head is not None:
        levels.insert(0, len(Z.head))
    in_memory, fewest = levels[0], max(2000, 100 * n, 4 * n * n)  # on fewer, the start stalls
    while levels[0] // _GROWTH >= fewest:
        levels.insert(0, levels[0] // _GROWTH)
    if (levels[0] - fewest) * n > _WORTH_A_LEVEL:  # most steps are taken on the first level
        levels.insert(0, fewest)
    C = covariance(Z[: levels[0]])
    while levels[0] < in_memory and np.linalg.eigvalsh(C)[0] < 1 / 3:
        levels.pop(0)
        C = covariance(Z[: levels[0]])
    return levels, C


def minimize_mutual_information(
    Z: Samples,
    *,
    max_iter: int,
    tol: float,
    solver: str = "lbfgs",
    rotation: np.ndarray | None = None,
    progress: Progress = silent,
) -> Minimum:
    """Unmix whitened float32 samples, of which every head is a fair subsample.

    At each level the solver descends, turns any pairs that are stuck in a spurious minimum, and
    descends again. A turn is kept only if the loss falls. The start and all descents share ``max_iter``.
    """
    levels, C = _levels(Z)
    start = first_guess(Z[: levels[0]], C, np.eye(len(C)) if rotation is None else rotation, max_iter)
    W, n_iter, untangler = start.unmixing, start.n_iter, Untangler(Z)

    def settle(size: int, W: np.ndarray, earlier: Minimum | None) -> Minimum:
        nonlocal n_iter
        last = size == len(Z)
        samples = Z[:size]  # a stream is first scored by the earlier densities, and so on their scale
        outputs = OutputEntropy(samples, earlier.scale if earlier and isinstance(samples, Stream) else None)
        objective = MutualInformation(outputs, earlier.densities if earlier else None)
        found = descend(
            objective,
            W,
            max_iter=max_iter - n_iter,
            tol=tol if last else _COARSE_TOL * max(tol, 0.01),
            style=Style(solver=solver, trust=_TRUST, calibrate=True, patience=_PATIENCE if last else np.inf),
            progress=lambda status: progress(f"on {size:,} samples, {status}"),
        )
        n_iter += found.n_iter
        assert objective.densities is not None
        return Minimum(
            unit_rows(found.unmixing),
            n_iter,
            found.residual,
            found.converged,
            loss=objective.value,
            densities=objective.densities,
            scale=outputs.scale,
        )

    if len(W) <= 3 and (turned := untangler.turn(W)) is not None:
        W = turned
    best = None
    for size in levels:
        before = n_iter
        best = settle(size, W if best is None else best.unmixing, best)
        if size == len(Z) and best.converged and n_iter - before > _LONG_WAY:
            best = settle(size, best.unmixing, best)
        for _ in range(_MOST_TURNS):
            if not best.converged or (turned := untangler.turn(best.unmixing)) is None:
                break
            rival = settle(size, turned, best)
            gain, best = best.loss - rival.loss, rival if rival.loss < best.loss else best
            if gain < _SLIGHT_GAIN:
                break
    assert best is not None
    return best
