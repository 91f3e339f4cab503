"""The few operations that NumPy arrays and PyTorch tensors spell differently."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

_FOLD = 64


def is_tensor(array: Any) -> bool:
    """Whether this is a PyTorch tensor. Asking never imports PyTorch."""
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def namespace(array: Any) -> ModuleType:
    """``numpy`` or ``torch``, whichever ``array`` belongs to."""
    return sys.modules["torch"] if is_tensor(array) else np


def like(block: Any, values: Any, dtype: Any = None) -> Any:
    """``values`` as a contiguous array where ``block`` lives, of this NumPy type or else of the block's."""
    if not is_tensor(block):
        return np.ascontiguousarray(values, block.dtype if dtype is None else dtype)
    torch = namespace(block)
    values = values if is_tensor(values) else torch.from_numpy(np.array(values, order="C"))
    return values.to(block.device, block.dtype if dtype is None else getattr(torch, np.dtype(dtype).name))


def to_numpy(value: Any) -> Any:
    """An array, or a tuple of arrays and numbers, in main memory."""
    if isinstance(value, tuple):
        return tuple(map(to_numpy, value))
    return value.numpy(force=True) if is_tensor(value) else value


def numpy_type(array: Any) -> np.dtype:
    """The element type of any array, as NumPy names it."""
    return to_numpy(array[:0]).dtype if is_tensor(array) else np.dtype(array.dtype)


def column_sums(block: Any) -> Any:
    """``block.sum(axis=0)``, by BLAS, which is several times faster."""
    return block.sum(0) if is_tensor(block) else np.ones(len(block), block.dtype) @ block


def minus_row(block: Any, row: np.ndarray, out: np.ndarray | None = None) -> Any:
    """``block - row``, taken in the row's double precision."""
    if is_tensor(block):
        return block - like(block, row, row.dtype)
    out = np.empty_like(block, np.result_type(block, row)) if out is None else out
    done = 0
    if block.shape[1] < _FOLD < len(block) / 8 and block.flags.c_contiguous and out.flags.c_contiguous:
        # NumPy's inner loop runs along a row, so short rows are laid end to end.
        done, rows = len(block) // _FOLD * _FOLD, row[None].repeat(_FOLD, 0).ravel()
        np.subtract(block[:done].reshape(-1, len(rows)), rows, out[:done].reshape(-1, len(rows)))
    np.subtract(block[done:], row, out[done:])
    return out


def as_tensor(X: Any) -> Any:
    """A tensor in a type that both PyTorch and NumPy can compute with."""
    return X.detach() if X.dtype.itemsize > 2 else X.detach().float()
