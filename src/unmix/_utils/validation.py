"""The one check of users' arrays and arguments, and small facts about their columns."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse

from .wording import argument

Names = Sequence[Any] | np.ndarray | None

COMPLEX_ESTIMATORS = "SOBI, AMUSE, NonstationaryBSS, SUT, PUT, JointDiagonalizationBSS, JADE and FastICA"


def channel_names(X: Any) -> Names:
    """The column names of a data frame, else None."""
    return list(X.columns) if hasattr(X, "columns") else None


def describe_channel(channel: int, names: Names) -> str:
    """``channel 4``, or ``channel 4 ('Cz')`` where it has a name."""
    name = None if names is None else names[channel]
    return f"channel {channel} ({str(name)!r})" if isinstance(name, str) else f"channel {channel}"


def as_samples(X: Any, *, allow_complex: bool = False, min_samples: int = 1, name: str = "X") -> np.ndarray:
    """``X`` as a numeric ``(n_samples, n_channels)`` array, in its own dtype and without a copy.

    Values are not read here. Follow with ``require_finite``, or call ``finite_samples``.
    """
    if scipy.sparse.issparse(X):
        raise TypeError(f"Sparse input is not supported, as centring fills it. Pass {name}.toarray().")
    names = channel_names(X)
    array = _from_frame(X, name) if hasattr(X, "iloc") and names is not None else np.asarray(X)
    if array.dtype.kind == "c" and not allow_complex:
        raise ValueError(f"Complex data not supported here. These estimators take it: {COMPLEX_ESTIMATORS}.")
    if array.ndim != 2:
        raise ValueError(
            f"{name} must be 2D, (n_samples, n_channels), but has shape {array.shape}. "
            "Reshape your data so that each column is a channel."
        )
    if array.shape[1] == 0:
        raise ValueError(f"{name} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    if len(array) < min_samples:
        count = "1 sample" if len(array) == 1 else f"{len(array)} samples"
        raise ValueError(f"{name} has {count} (shape={array.shape}), and at least {min_samples} are needed.")
    if np.ma.is_masked(X):
        row, channel = np.argwhere(X.mask)[0]
        raise ValueError(
            f"{name} has a masked value at row {row}, channel {channel}. Drop or fill the masked rows."
        )
    if array.dtype.kind in "OUS":
        array = _parsed(array, names, name)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name} holds values of type {array.dtype}, which are not numbers.")
    return array if np.can_cast(array.dtype, complex) else array.astype(working_type(array))


def _from_frame(frame: Any, name: str) -> np.ndarray:
    """The values of a pandas frame, with every kind of missing value as NaN."""
    types = list(frame.dtypes)
    for channel, dtype in enumerate(types):
        if dtype.kind in "mM":
            raise ValueError(
                f"{name} holds times in {describe_channel(channel, channel_names(frame))}, "
                "which are not a signal. Drop that column, or make it the index."
            )
    if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in types):
        return frame.to_numpy(np.result_type(*types) if types else float)
    numeric = all(dtype.kind in "biuf" for dtype in types)
    return frame.to_numpy(float if numeric else object, na_value=np.nan)


def _parsed(array: np.ndarray, names: Names, name: str) -> np.ndarray:
    try:
        return array.astype(float)
    except ValueError:
        for (row, channel), value in np.ndenumerate(array):
            try:
                float(value if value is not None else "nan")
            except ValueError:
                raise ValueError(
                    f"{name} holds {str(value)!r}, which is not a number, "
                    f"at row {row}, {describe_channel(channel, names)}."
                ) from None
        raise


def require_finite(X: np.ndarray, names: Names = None, *, name: str = "X", first_row: int = 0) -> None:
    """Refuse NaN and infinity, naming the first such value's place."""
    if X.dtype.kind in "biu" or X.size == 0:
        return
    step = max(1, 2**18 // X.shape[1])
    for start in range(0, len(X), step):
        finite = np.isfinite(X[start : start + step])
        if not finite.all():
            row, channel = np.argwhere(~finite)[0] + (start, 0)
            kind = "NaN" if np.isnan(X[row, channel]) else "infinity"
            raise ValueError(
                f"{name} contains {kind} at row {first_row + row}, {describe_channel(channel, names)}. "
                "Drop or repair such rows first."
            )


def finite_samples(
    X: Any, *, allow_complex: bool = False, min_samples: int = 1, name: str = "X"
) -> np.ndarray:
    """``X`` as a finite float64 (or complex128) ``(n_samples, n_channels)`` array."""
    array = as_samples(X, allow_complex=allow_complex, min_samples=min_samples, name=name)
    require_finite(array, channel_names(X), name=name)
    return array.astype(working_type(array), copy=False)


def working_type(X: np.ndarray) -> np.dtype:
    """The type in which sums over ``X`` are taken: float64 or complex128."""
    return np.dtype(complex if X.dtype.kind == "c" else float)


def require_count(value: Any, name: str, minimum: int = 1) -> int:
    """Refuse anything but a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def require_order(n_components: Any) -> Any:
    """Refuse anything but a number of components, a share of the variance, or "auto"."""
    is_whole = isinstance(n_components, Integral) and not isinstance(n_components, bool)
    is_count = is_whole and int(n_components) > 0
    is_share = isinstance(n_components, Real) and 0 < float(n_components) < 1
    if not (is_count or is_share or (isinstance(n_components, str) and n_components == "auto")):
        raise ValueError(
            f"{argument('n_components')} must be a whole number of at least 1, a share of the variance "
            f"between 0 and 1, or 'auto', not {n_components!r}."
        )
    return n_components


def component_numbers(chosen: int | Iterable[int] | None, count: int, verb: str = "removed") -> list[int]:
    """The ``chosen`` components, sorted, if all are among those of a model with ``count``."""
    numbers = list(chosen) if isinstance(chosen, Iterable) else [] if chosen is None else [chosen]
    if not all(isinstance(k, Integral) and not isinstance(k, bool) and 0 <= int(k) < count for k in numbers):
        raise ValueError(f"Components are numbered from 0 to {count - 1}, so {numbers} cannot be {verb}.")
    return sorted(set(map(int, numbers)))


def require_positive(value: Any, name: str) -> float:
    """Refuse anything but a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def require_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """Refuse anything but one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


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


def row_mask(rows: np.ndarray, n_samples: int) -> np.ndarray:
    """``n_samples`` booleans that are true at these row numbers."""
    mask = np.zeros(n_samples, bool)
    mask[rows] = True
    return mask


def require_rank(rank: int, n_components: int | None) -> None:
    """Refuse more components than the data has directions."""
    if n_components is not None and require_count(n_components, "n_components") > rank:
        raise ValueError(
            f"The data has rank {rank}, so {n_components} sources cannot be recovered. "
            f"Ask for at most {rank} components, or leave {argument('n_components')} unset."
        )


def require_edges(edges: Any, n_samples: int) -> np.ndarray:
    """Refuse anything but row numbers, and return those within the recording in order."""
    rows = np.asarray(edges)
    if not rows.size:
        return np.empty(0, int)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() > n_samples:
        raise ValueError(f"edges must be a list of row numbers from 0 to {n_samples}, not {edges!r}.")
    return np.setdiff1d(rows, [0, n_samples]).astype(int)
