"""The checks of users' matrices."""

import numpy as np
from numpy.typing import ArrayLike

from .._utils.validation import working_type


def as_numbers(values: ArrayLike, name: str, form: str) -> np.ndarray:
    """``values`` as a finite array in double precision. ``form`` describes the shape that it should have."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must have the shape {form}, but its items differ in size.") from None
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name} must hold numbers, not values of type {array.dtype}.")
    if not (finite := np.isfinite(array)).all():
        raise ValueError(f"{name} contains NaN or infinity, first at {np.argwhere(~finite)[0].tolist()}.")
    return array.astype(working_type(array), copy=False)


def as_matrix(matrix: ArrayLike, name: str) -> np.ndarray:
    """One square matrix."""
    array = as_numbers(matrix, name, "(n, n)")
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise ValueError(f"{name} must be one square matrix, but has shape {array.shape}.")
    return array


def as_stack(matrices: ArrayLike, name: str) -> np.ndarray:
    """One or more square matrices."""
    array = as_numbers(matrices, name, "(n_matrices, n, n)")
    if array.ndim != 3 or array.shape[1] != array.shape[2] or not array.size:
        hint = " Put a single matrix in a list." if array.ndim == 2 else ""
        raise ValueError(
            f"{name} must be a stack of square matrices, (n_matrices, n, n), "
            f"but has shape {array.shape}.{hint}"
        )
    return array


def is_absent(family: ArrayLike | None) -> bool:
    """Whether a family of matrices, or of diagonals, was left out or is empty."""
    if isinstance(family, list | tuple):
        return not family
    return family is None or getattr(family, "shape", ())[:1] == (0,)
