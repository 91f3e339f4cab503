"""All that the default does with a whitened recording."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..._blocks import Samples
from ..._core.progress import Progress
from ...moments.whitening import Whitened
from .idle_rows import without_repeats, without_shared_silence
from .mutual_information import Minimum, minimize_mutual_information
from .time_structure import use_time_structure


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
