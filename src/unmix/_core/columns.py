"""Small questions about the columns of a table."""

from typing import Any

import numpy as np


def as_table(x: Any) -> Any:
    """``x``, with a single variable made a column. A named series keeps its name."""
    if np.ndim(x) != 1:
        return x
    return x.to_frame() if hasattr(x, "to_frame") else np.asanyarray(x)[:, None]


def varies(X: np.ndarray) -> np.ndarray:
    """Which columns are not constant. Most show it in their first rows."""
    result = (X[:64] != X[0]).any(axis=0)
    result[~result] = (X[:, ~result] != X[0, ~result]).any(axis=0)
    return result


def skewness_and_kurtosis(Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a centred series, or of each centred column: both 0 for a normal one."""
    squares = np.square(Y, dtype=float)
    variance = np.maximum(squares.mean(axis=0), 1e-150)
    return (squares * Y).mean(axis=0) / variance**1.5, (squares * squares).mean(axis=0) / variance**2 - 3
