"""Gaussian bases centred on samples, and the ridge solution that all least-squares estimators share.

The Gram matrix of a grid basis is the Kronecker product of the coordinates' own.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..._blocks import fair_rows
from ..._core.checks import require_choice, require_count
from .._tensor import along_axes, outer
from .setting import MAX_CELLS

BASES = ("paired", "grid")

_MAX_CENTRES = 5000
_MAX_GRID_WORK = 5e12


def centre_rows(centres: int | ArrayLike, shape: tuple[int, ...], basis: str) -> np.ndarray:
    """The row numbers of the centres, given as such or as how many to spread evenly over the rows."""
    N, n = shape
    rows = fair_rows(N, require_count(centres, "centres")) if np.ndim(centres) == 0 else np.asarray(centres)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows) or rows.min() < 0 or rows.max() >= N:
        raise ValueError(f"centres must be a count, or a list of row numbers from 0 to {N - 1}.")
    if len(rows) > _MAX_CENTRES:
        raise ValueError(
            f"There are {len(rows):,} centres, and the limit is {_MAX_CENTRES:,}. Ask for fewer."
        )
    most = min(MAX_CELLS, _MAX_GRID_WORK / N)
    if require_choice(basis, "basis", BASES) == "grid" and len(rows) ** n > most:
        raise ValueError(
            f"A grid basis of {len(rows)} centres in {n} columns has {len(rows)}^{n} functions, which is too "
            f"many for {N:,} samples. Pass centres={int(most ** (1 / n))} or fewer, or use the paired basis."
        )
    return rows


class Ridge:
    """Solves (V + regularization I) theta = h, where V is the Kronecker product of ``grams``."""

    def __init__(self, grams: Sequence[np.ndarray]) -> None:
        values, self._vectors = zip(*map(np.linalg.eigh, grams), strict=True)
        self._values = outer([np.maximum(vector, 0) for vector in values])

    def solve(self, h: np.ndarray, regularization: float) -> np.ndarray:
        """The coefficients theta, in the shape of ``h``."""
        rotated = along_axes([vectors.T for vectors in self._vectors], h)
        return along_axes(self._vectors, rotated / (self._values + regularization))
