"""What every linear solver and joint diagonalizer returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Solution:
    """An unmixing matrix for whitened data, in any scale and order, and how the search for it ended.

    A closed form leaves the other fields as they are.
    """

    unmixing: np.ndarray
    n_iter: int = 0
    residual: float = 0.0  # the quantity that the solver compares with its tolerance
    converged: bool = True
    identifiable: np.ndarray | None = None  # per row, where the solver can tell
