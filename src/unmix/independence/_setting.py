"""What every measure starts from: checked, standardized samples and a bandwidth for each column."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._density.gaussian import (
    ORDERS,
    Derivative,
    cross_validated,
    derivatives,
    extended_rule_of_thumb,
    rule_of_thumb,
)
from .._utils.validation import (
    as_samples,
    as_table,
    channel_names,
    describe_channel,
    require_choice,
    require_finite,
    varies,
)
from ..preprocessing import whiten


def varying_columns(X: Any, *, min_samples: int = 2, min_columns: int = 2, name: str = "X") -> np.ndarray:
    """``X`` as a finite ``(n_samples, n_columns)`` array of its own type, with no constant column."""
    samples, names = as_samples(X, min_samples=min_samples, name=name), channel_names(X)
    if samples.shape[1] < min_columns:
        raise ValueError(
            "X has one column, and dependence needs at least two. "
            "Pass the variables side by side: np.column_stack([x, y])."
        )
    require_finite(samples, names, name=name)
    if (constant := np.flatnonzero(~varies(samples))).size:
        raise ValueError(f"In {name}, {describe_channel(constant[0], names)} is constant. Drop that column.")
    return samples


Bandwidth = str | ArrayLike

MAX_CELLS = 2**25
"""No array with an axis for every column is larger than this."""

_MAX_COLUMNS = 100  # beyond, a product of that many kernels leaves the range of floating point
_MAX_TENSOR_COLUMNS = 30
_NARROWEST = 1e-13
_MOST_DIGITS = 280


def _tensor_rule(Z: np.ndarray, order: int) -> float:
    if Z.shape[1] > _MAX_TENSOR_COLUMNS:
        raise ValueError(f"'exrot-tensor' takes at most {_MAX_TENSOR_COLUMNS} columns. Use 'exrot'.")
    return extended_rule_of_thumb(whiten(Z, outliers=None).in_order(), order, tensor=True)


RULES = {
    "rot": rule_of_thumb,
    "exrot": extended_rule_of_thumb,
    "exrot-tensor": _tensor_rule,
    "cv": cross_validated,
}


def value_shape(measure: str, n: int) -> tuple[int, ...]:
    """The shape of a measure's function at one point: a number, a gradient or a Hessian."""
    return () if measure == "mixed" else (n,) * ORDERS[measure]


def _numeric_widths(bandwidth: Any, n: int) -> np.ndarray:
    """One positive number, or one for each column, as ``n`` of them."""
    widths = np.asarray(bandwidth)
    if (
        widths.dtype.kind not in "iuf"
        or widths.shape not in ((), (n,))
        or not np.all((widths > 0) & (widths < np.inf))
    ):
        raise ValueError(
            f"bandwidth must be a rule's name, a positive number, or one for each of the {n} columns, "
            f"not {bandwidth!r}."
        )
    return np.full(n, widths, float)


@dataclass(frozen=True)
class Setting:
    """Samples ``Z`` = (X - mean) / scale, with the kernel's standard deviation in each column."""

    Z: np.ndarray
    widths: np.ndarray
    measure: str = "fd"
    mean: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0

    @property
    def derivatives(self) -> Counter[Derivative]:
        """The measure's distinct derivatives, and how often each occurs."""
        return Counter(derivatives(self.measure, self.Z.shape[1]))


def prepare(
    X: Any,
    measure: str = "fd",
    bandwidth: Bandwidth = "rot",
    *,
    standardize: bool = True,
    min_columns: int = 2,
) -> Setting:
    """Check the arguments that the measures share, standardize the samples and settle the bandwidth."""
    order = ORDERS[require_choice(measure, "measure", ORDERS)]
    samples = np.asfortranarray(varying_columns(X, min_columns=min_columns), float)
    n = samples.shape[1]
    if n > _MAX_COLUMNS:
        raise ValueError(
            f"X has {n:,} columns, and a joint density takes at most {_MAX_COLUMNS}. "
            "Transpose it if its rows are the variables, or use pairwise_dependence."
        )
    # A power of two keeps squares in range, without rounding.
    size = np.ldexp(1.0, np.frexp(abs(samples).max(axis=0))[1] - 1)
    Z = samples / size
    mean = Z.mean(axis=0)
    Z -= mean
    scale = np.sqrt(np.vecdot(Z.T, Z.T) / len(Z))
    Z /= scale
    if isinstance(bandwidth, str):
        width = RULES[require_choice(bandwidth, "bandwidth", RULES)](Z, order)
        widths = np.full(n, width) if standardize else width * scale * size
    else:
        widths = _numeric_widths(bandwidth, n)
        if np.any(widths < _NARROWEST * (1 if standardize else size)):
            raise ValueError(f"A bandwidth of {bandwidth!r} is below the precision of the values. Widen it.")
    if standardize:
        return Setting(Z, widths, measure, mean * size, scale * size)
    if abs(digits := np.log10(widths)).sum() + 2 * order * abs(digits).max() > _MOST_DIGITS:
        raise ValueError(
            "In the units of X, its density is out of the range of floating point. Standardize it."
        )
    return Setting(samples, widths, measure)


def select_bandwidth(X: ArrayLike, rule: str = "rot", measure: str = "fd") -> float:
    """The kernel's standard deviation that a rule gives for the standardized columns of ``X``.

    Parameters
    ----------
    X : array of shape (n_samples,) or (n_samples, n_columns)
    rule : {"rot", "exrot", "exrot-tensor", "cv"}
        Silverman's rule of thumb; its extension by each column's skewness and kurtosis; the same with
        all cross-cumulants, which no rotation changes; or least-squares cross-validation.
    measure : {"fd", "gfd", "hfd", "mixed"}
        Derivatives need wider kernels.

    Examples
    --------
    >>> round(select_bandwidth(np.random.default_rng(0).normal(size=(300, 2))), 4)
    0.3865
    """
    return float(prepare(as_table(X), measure, require_choice(rule, "rule", RULES), min_columns=1).widths[0])
