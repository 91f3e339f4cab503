"""For functions that take one variable as readily as several."""

from typing import Any

import numpy as np


def as_table(x: Any) -> Any:
    """``x``, with a single variable made a column. A named series keeps its name."""
    if np.ndim(x) != 1:
        return x
    return x.to_frame() if hasattr(x, "to_frame") else np.asanyarray(x)[:, None]
