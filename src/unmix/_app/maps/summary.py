"""Which fits get a summary of their own, in place of what is said of signals in time."""

from typing import Any

import numpy as np

from ..._backend import subsample
from ..._methods.simplex.estimator import SimplexUnmixing
from ...diagnostics import SAMPLES_PER_WEIGHT
from ...io import Recording
from .materials import Materials
from .ranked_rows import RankedRows

Summary = Materials | RankedRows
_FEWEST_WIDE = 20  # columns


def has_unordered_rows(model: Any, recording: Recording) -> bool:
    """Whether the rows are things and not moments: they have names, or the user says so."""
    declared = recording.row_order == "unknown" and getattr(model, "time_structure", None) is False
    return (declared or recording.row_order == "none") and recording.data.dtype.kind != "c"


def is_wide(recording: Recording) -> bool:
    """Whether there are many columns and few rows for each, as in gene expression or embeddings.

    Their components are sparse, so halves of the rows and standard errors say little. Stability does.
    """
    n_rows, n_columns = recording.data.shape
    return n_columns >= _FEWEST_WIDE and n_rows < SAMPLES_PER_WEIGHT * n_columns**2


def summarize(model: Any, recording: Recording, samples: np.ndarray) -> Summary | None:
    """The summary of a model that takes all channels of ``recording``, of which ``samples`` are some rows."""
    if isinstance(model, SimplexUnmixing):
        return Materials.of(model, recording, subsample(samples, 2**15))
    takes_all = samples.shape[1] == len(recording.channels)
    if model.is_linear and takes_all and has_unordered_rows(model, recording):
        return RankedRows.of(model, recording)
    return None
