"""The default solver: minimum mutual information with learned densities, from coarse to fine."""

import numpy as np

from .._core.progress import Progress, silent
from ..density import grid
from .descent import descend
from .likelihood import MutualInformation
from .solution import Solution
from .start import first_guess, sort_out_far_tails
from .untangle import untangle

LOG = None


def _levels(Z: np.ndarray) -> list[int]:
    N, n = Z.shape
    levels = [N]
    while levels[0] // 4 >= max(2000, 100 * n, 4 * n * n):
        levels.insert(0, levels[0] // 4)
    while len(levels) > 1:
        variances = np.linalg.eigvalsh(Z[: levels[0]].T @ Z[: levels[0]]) / levels[0]
        if variances[0] > 1 / 3 and variances[-1] < 3:
            break
        levels.pop(0)
    return levels


def minimize_mutual_information(Z, *, max_iter, tol, progress=silent) -> Solution:
    levels = _levels(Z)
    W = first_guess(Z[: levels[0]])
    if len(W) <= 3 and (turned := untangle(Z, W)) is not None:
        W = turned
    densities, n_iter, seen = None, 0, set()
    for size in levels:
        level = Z[:size]
        if size == levels[0]:
            Y2 = np.square(level @ W.T.astype("f4"))
            far = np.flatnonzero((Y2 * Y2).mean(0) > 20 * Y2.mean(0) ** 2)
            if len(far) > 1:
                W = sort_out_far_tails(level, W, far)
        best = None
        for _ in range(4):
            objective = MutualInformation(level, W, densities)
            solution = descend(
                objective,
                W,
                max_iter=max_iter - n_iter,
                tol=tol if size == len(Z) else 3 * tol,
                progress=progress,
            )
            n_iter += solution.n_iter
            if LOG is not None:
                LOG.append((size, solution.n_iter))
            W, densities = solution.unmixing, objective.densities
            turned = untangle(level, W)
            if turned is None:
                break
            W = turned
        W = solution.unmixing
    return Solution(W, n_iter, solution.residual, solution.converged)
