"""The same few operations, wherever the samples live: in an array, a stream or a tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._utils.extras import require
from .._utils.threads import parallel_map
from .arrays import is_tensor, like, namespace, numpy_type, to_numpy
from .chunks import Total, add_up, cache_chunks, map_chunks, slices, stratified_rows
from .lazy import READ_VALUES, DaskRows, LazyRows, RowMap

Samples = Any
"""``(n_samples, n_channels)`` as a NumPy array, a ``LazyRows`` or a PyTorch tensor."""


def is_dask(X: Any) -> bool:
    """Whether this is a Dask array. Asking never imports Dask."""
    return hasattr(X, "__dask_graph__") and hasattr(X, "map_blocks")


def as_lazy(X: Any) -> LazyRows | None:
    """``X`` as a stream, if it is a two-dimensional array that is not held in memory."""
    in_memory = is_tensor(X) or (isinstance(X, np.ndarray) and not isinstance(X, np.memmap))
    if in_memory or not isinstance(getattr(X, "dtype", None), np.dtype) or len(getattr(X, "shape", ())) != 2:
        return None
    if is_dask(X):
        X = (X[:].compute_chunk_sizes() if np.isnan(X.shape).any() else X).rechunk({1: -1})
        return DaskRows(X, X.shape, X.dtype)
    return None if hasattr(X, "tocsr") else LazyRows(X, tuple(X.shape), X.dtype)


def as_tensor(X: Any) -> Any:
    """A tensor in a type that both PyTorch and NumPy can compute with."""
    return X.detach() if X.dtype.itemsize > 2 else X.detach().float()


def on_device(X: Samples, device: str) -> Any:
    """``X`` as a tensor on ``device``. A device that is absent is an error."""
    torch = require("torch", "gpu")
    try:
        anchor = torch.empty(0, dtype=torch.float64, device=device)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"PyTorch cannot work in double precision on device={device!r}: {reason}") from error
    if is_tensor(X):
        return X.to(device)
    dtype = np.result_type(numpy_type(X), np.float32)  # PyTorch lacks arithmetic on several integer types
    tensor = torch.empty(X.shape, dtype=like(anchor, np.empty(0), dtype).dtype, device=device)

    def send(rows: slice) -> None:
        block = X[rows]  # a GPU reads page-locked memory several times faster than any other
        staged = torch.empty(block.shape, dtype=tensor.dtype, pin_memory=tensor.is_cuda)
        staged.numpy()[:] = block
        tensor[rows] = staged

    parallel_map(
        send, X.chunks() if isinstance(X, LazyRows) else slices(len(X), max(READ_VALUES // X.shape[1], 1))
    )
    return tensor


def sum_chunks(function: Callable[..., Total], samples: Samples, *beside: Any) -> Total:
    """The sum of ``function`` over the shares of ``samples``, with the same rows of any arrays ``beside``."""
    if isinstance(samples, LazyRows):
        return samples.sum(function)
    if is_tensor(samples):
        return to_numpy(function(samples, *beside))
    return add_up(map_chunks(lambda rows: function(samples[rows], *(a[rows] for a in beside)), samples.shape))


def subsample(samples: Samples, count: int) -> np.ndarray:
    """About ``count`` rows from all over the recording, in main memory and in their order."""
    if len(samples) <= count:
        return to_numpy(samples[:])
    if isinstance(samples, LazyRows):
        return samples.excerpt(count)
    return to_numpy(samples[stratified_rows(len(samples), count)])


def map_rows(function: RowMap, samples: Samples, places: np.ndarray | None = None) -> Samples:
    """``function`` of the rows: lazily for a stream, else at once and with row t put at ``places[t]``.

    ``function`` must not return its argument or the scratch space, unless there are ``places``.
    """
    if isinstance(samples, LazyRows):
        return samples.map(function)
    if places is None and len(list(cache_chunks(samples))) == 1:
        return function(samples)
    empty = function(samples[:0])
    result = namespace(empty).empty((len(samples), empty.shape[1]), dtype=empty.dtype, device=empty.device)
    if is_tensor(samples):
        for rows in cache_chunks(samples):
            result[rows if places is None else places[rows]] = function(samples[rows])
        return result
    whole_row = np.dtype((np.void, result.strides[0]))  # lets NumPy move a row as one item

    def fill(share: slice) -> None:
        for rows in cache_chunks(samples[share]):
            block = function(samples[share][rows])
            if places is None:
                result[share][rows] = block
            else:
                result.view(whole_row).put(places[share][rows], np.ascontiguousarray(block).view(whole_row))

    map_chunks(fill, samples.shape)
    return result
