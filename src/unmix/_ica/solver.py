"""The default solver: minimum mutual information with learned densities, from coarse to fine.

All that the default does with a whitened recording.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._backend import LazyRows, Samples
from .._optimize import DescentOptions, descend
from .._utils.linalg import unit_rows
from .._utils.progress import Progress, silent
from ..preprocessing import Whitened
from ..preprocessing._idle import without_repeats, without_shared_silence
from .densities import Minimum, MutualInformation, OutputEntropy
from .escape import SpuriousMinimumEscape
from .start import covariance, first_guess
from .time_structure import use_time_structure

_GROWTH = 4
_WORTH_A_LEVEL = 2**20  # values saved in each pass
_COARSE_TOL = 0.3  # times the tolerance: steps on a subsample are cheap, and save steps on all
_TRUST = 1.0  # a step within the sampling error can do no harm
_PATIENCE = 2
_LONG_WAY = 10  # steps, after which the densities' scale and smoothness are out of date
_MOST_ESCAPES = 3
_SLIGHT_GAIN = 0.01  # nats: turns that gain less have freed no pair, and more would not


def _levels(Z: Samples) -> tuple[list[int], np.ndarray]:
    """The numbers of samples at which to descend, and the covariance of the first.

    A subsample is no use if it lacks variance in some direction: it has missed a rare source.
    """
    n, levels = Z.shape[1], [len(Z)]
    if isinstance(Z, LazyRows) and Z.head is not None:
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
    W, n_iter, untangler = start.unmixing, start.n_iter, SpuriousMinimumEscape(Z)

    def settle(size: int, W: np.ndarray, earlier: Minimum | None) -> Minimum:
        nonlocal n_iter
        last = size == len(Z)
        samples = Z[:size]  # a stream is first scored by the earlier densities, and so on their scale
        outputs = OutputEntropy(samples, earlier.scale if earlier and isinstance(samples, LazyRows) else None)
        objective = MutualInformation(outputs, earlier.densities if earlier else None)
        found = descend(
            objective,
            W,
            max_iter=max_iter - n_iter,
            tol=tol if last else _COARSE_TOL * max(tol, 0.01),
            style=DescentOptions(
                solver=solver, trust=_TRUST, calibrate=True, patience=_PATIENCE if last else np.inf
            ),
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
        for _ in range(_MOST_ESCAPES):
            if not best.converged or (turned := untangler.turn(best.unmixing)) is None:
                break
            rival = settle(size, turned, best)
            gain, best = best.loss - rival.loss, rival if rival.loss < best.loss else best
            if gain < _SLIGHT_GAIN:
                break
    assert best is not None
    return best


def separate_sources(
    data: Whitened,
    rotations: Sequence[np.ndarray],
    *,
    max_iter: int,
    tol: float,
    solver: str,
    progress: Progress,
) -> Minimum:
    """The least mutual information from any of these starts, on the rows that tell of the mixing.

    What the densities leave mixed is then separated by its structure in time, or marked.
    """

    def best_of_starts(Z: Samples) -> Minimum:
        solve = partial(minimize_mutual_information, Z, max_iter=max_iter, tol=tol, solver=solver)
        return min((solve(rotation=R, progress=progress) for R in rotations), key=lambda found: found.loss)

    data = replace(data, X=without_repeats(data.X))
    best = best_of_starts(Z := data.shuffled())
    if (loud := without_shared_silence(Z, best.unmixing)) is not None:
        best = best_of_starts(loud)
    return use_time_structure(data, best)
