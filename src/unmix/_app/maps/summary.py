"""Which fits get a summary of their own, in place of what is said of signals in time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._backend import subsample
from ..._ica.estimator import ICA
from ..._methods.simplex.estimator import SimplexUnmixing
from ..._utils.wording import argument
from ...diagnostics import SAMPLES_PER_WEIGHT
from ...io import Recording
from .materials import Materials
from .ranked_rows import RankedRows

Summary = Materials | RankedRows
_FEWEST_WIDE = 20  # columns


def has_unordered_rows(model: Any, recording: Recording) -> bool:
    """Whether the rows are things, not moments: they have names, or a wide table is known to lack order."""
    declared = getattr(model, "time_structure", "auto")
    if recording.row_order == "unknown":
        return (declared is False or getattr(model, "modules_", False)) and is_wide(recording)
    return recording.row_order == "none" and declared is not True and recording.data.dtype.kind != "c"


def is_wide(recording: Recording) -> bool:
    """Whether there are many columns and few rows for each, as in gene expression or embeddings.

    Their components are sparse, so halves of the rows and standard errors say little. Stability does.
    """
    n_rows, n_columns = recording.data.shape
    return n_columns >= _FEWEST_WIDE and n_rows < SAMPLES_PER_WEIGHT * n_columns**2


def adapt_to_unordered_rows(model: Any, recording: Recording, given: Mapping[str, Any]) -> list[str]:
    """Set what suits a cube or a table of named rows, unless the user has ``given`` it. Returns notes."""
    is_cube = recording.kind == "cube"
    if not isinstance(model, ICA) or not (is_cube or has_unordered_rows(model, recording)):
        return []
    suited: dict[str, Any] = {"time_structure": False, "signs": "skew"}
    if is_wide(recording) and not is_cube:
        suited |= {"consensus": True} | ({"n_components": "auto"} if model.keep == "strongest" else {})
    suited = {name: value for name, value in suited.items() if name not in given}
    model.set_params(**suited)
    if "n_components" not in suited:
        return []
    option = argument("n_components")
    return [f"The components are as many as stand above the noise; {option} sets another number."]


def summarize(model: Any, recording: Recording, samples: np.ndarray) -> Summary | None:
    """The summary of a model that takes all channels of ``recording``, of which ``samples`` are some rows."""
    if isinstance(model, SimplexUnmixing):
        return Materials.of(model, recording, subsample(samples, 2**15))
    if model.is_linear and has_unordered_rows(model, recording):
        return RankedRows.of(model, recording)
    return None
