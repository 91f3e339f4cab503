"""From what the user passes, a distribution or columns of data, to a ``Law`` or ``Sample`` each."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from .._utils.threads import parallel_map
from .._utils.validation import as_table, channel_names, describe_channel, finite_samples
from ._law import Law, Unmeasurable
from ._sample import Sample

Variable = Law | Sample
Measure = float | np.ndarray
"""A number for a distribution or a 1-D sample, and one per column for a 2-D sample."""

THREADED_ROWS = 20_000


def is_distribution(x: Any) -> bool:
    return callable(getattr(x, "logpdf", None)) or callable(getattr(x, "logpmf", None))


def as_columns(x: Any, name: str = "x") -> tuple[np.ndarray, bool]:
    """A sample as a finite ``(n_samples, n_columns)`` array, and whether it came as a single 1-D column."""
    if np.iscomplexobj(x):
        raise ValueError(f"{name} is complex. Pass its real and imaginary parts as columns.")
    return finite_samples(as_table(x), min_samples=2, name=name), np.ndim(x) == 1


def _measured(measure: Callable[..., Any], place: str, *variables: Variable) -> Any:
    try:
        return measure(*variables)
    except Unmeasurable as error:
        raise ValueError(f"Cannot measure {place}: {error}.") from None


def each(measure: Callable[..., Any], *inputs: Any) -> Any:
    """``measure`` of a distribution or a 1-D sample, or of each column, stacked along a last axis.

    Two inputs are taken column against column, or each column against the one other variable.
    """
    groups: list[list[Variable]] = []
    wide: list[Any] = []
    for x, name in zip(inputs, "xy", strict=False):
        if is_distribution(x):
            groups.append([Law(x)])
            continue
        columns, single = as_columns(x, name)
        groups.append([Sample(column) for column in columns.T])
        if not single:
            wide.append(x)
    if not wide:
        return _measured(measure, " or ".join("xy"[: len(inputs)]), *(group[0] for group in groups))
    count, names = max(map(len, groups)), channel_names(max(wide, key=lambda x: np.shape(x)[1]))
    if any(len(group) not in (1, count) for group in groups):
        raise ValueError(f"x has {len(groups[0])} columns and y has {len(groups[1])}: they cannot be paired.")

    def column(k: int) -> Any:
        variables = (copy(group[k % len(group)]) for group in groups)  # what a copy caches is freed with it
        return _measured(measure, describe_channel(k, names), *variables)

    threaded = len(wide[0]) >= THREADED_ROWS
    results = parallel_map(column, range(count)) if threaded else [column(k) for k in range(count)]
    if isinstance(results[0], tuple):
        return type(results[0])(*(np.stack(field, axis=-1) for field in zip(*results, strict=True)))
    return np.stack(results, axis=-1)
