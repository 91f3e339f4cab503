"""Which columns of a recording depend on which."""

from itertools import combinations, compress, product
from operator import itemgetter
from typing import Any

import numpy as np

from .._backend import spread_segments
from .._utils.validation import require_finite, varies
from ..independence import independence_test, pairwise_dependence
from ..io import Recording

_MOST_VALUES = 2**25
_JOINT_COLUMNS = 12
_FEWEST_ROWS = 6  # for a test at lag one


def _usable(recording: Recording, least: int) -> tuple[np.ndarray, list[str], list[str]]:
    """The samples of the columns that vary, their names, and notes on what was left out."""
    X = spread_segments(recording.data, _MOST_VALUES // len(recording.channels))
    notes = list(recording.notes)
    if X.dtype.kind == "c":
        raise ValueError(f"{recording.name} is complex. Test its real and imaginary parts, as columns.")
    require_finite(X, recording.channels, name=recording.name)
    if len(X) < len(recording.data):
        notes.append(f"Only {len(X):,} of the {len(recording.data):,} samples were read, in segments.")
    live = varies(X)
    notes += [f"{name!r} is constant, and was left out." for name in compress(recording.channels, ~live)]
    if live.sum() < least:
        raise ValueError(
            " ".join([f"{recording.name} has too few columns that vary to make a pair.", *notes])
        )
    return X[:, live], list(compress(recording.channels, live)), notes


def _follows_its_past(X: np.ndarray) -> bool:
    """Whether two or more columns depend on their previous row. A single one does the tests no harm."""
    serial = (
        pairwise_dependence(column[:, None], lag=1).pvalue.item() <= 0.05 / X.shape[1] for column in X.T
    )
    return len(X) >= _FEWEST_ROWS and sum(serial) >= 2


def _pairs(
    X: np.ndarray, names: list[str], level: float, lag: int, autocorrelated: bool
) -> list[dict[str, Any]]:
    """A record for each pair, the strongest first."""
    found, columns = pairwise_dependence(X, lag=lag, autocorrelated=autocorrelated), range(len(names))
    pairs = [
        {"first": names[i], "second": names[j], "dependent": bool(found.pvalue[i, j] <= level)}
        | {field: values[i, j] for field, values in found._asdict().items()}
        for i, j in (product(columns, columns) if lag else combinations(columns, 2))
    ]
    return sorted(pairs, key=itemgetter("strength"), reverse=True)


def find_dependence(
    recording: Recording, level: float, lag: int, autocorrelated: bool | None
) -> dict[str, Any]:
    """Test every pair, and all columns jointly. If ``autocorrelated`` is None, the data decide."""
    X, names, notes = _usable(recording, 1 if lag else 2)
    as_series = _follows_its_past(X) if autocorrelated is None else autocorrelated
    pairs = _pairs(X, names, level, lag, as_series)
    if as_series and autocorrelated is None:
        notes.append("Each row resembles the one before, so the columns were tested as time series.")
        otherwise = sum(pair["dependent"] for pair in _pairs(X, names, level, lag, False))
        if otherwise > sum(pair["dependent"] for pair in pairs):
            notes.append(
                "A shared trend is then no evidence: of trending series, test the changes between rows. "
                f"If the rows are only sorted, add --independent-rows, which makes the count {otherwise:,}."
            )
    joint = 2 < len(names) <= _JOINT_COLUMNS and not lag and not as_series
    return {
        "n_samples": len(X),
        "columns": names,
        "level": level,
        "lag": lag,
        "autocorrelated": as_series,
        "pairs": pairs,
        "joint": independence_test(X)._asdict() if joint else None,
        "notes": notes,
    }
