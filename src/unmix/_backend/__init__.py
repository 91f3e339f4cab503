"""Sums over blocks of samples: in memory on threads, on disk, on Dask and on a GPU.

Rows are cut into *shares*, which depend on the data's shape alone. Each share is summed by one
worker and the shares are added in order, so the number of workers never changes a result. Within
a share, a pass walks over *pieces* that fit the processor's cache.

A pass is a function of one share. It works wherever the samples live if it moves its small
operands there with ``like`` and takes its functions from ``namespace``.
"""

from .arrays import column_sums, is_tensor, like, minus_row, namespace, numpy_type, to_numpy
from .chunks import (
    add_up,
    cache_chunks,
    centred,
    equal_slices,
    map_chunks,
    scratch,
    slices,
    stratified_order,
    stratified_rows,
    worker_chunks,
)
from .homes import Samples, as_lazy, as_tensor, map_rows, on_device, subsample, sum_chunks
from .lazy import DaskRows, LazyRows, RowMap, apply_maps

__all__ = [
    "DaskRows",
    "LazyRows",
    "RowMap",
    "Samples",
    "add_up",
    "apply_maps",
    "as_lazy",
    "as_tensor",
    "cache_chunks",
    "centred",
    "column_sums",
    "equal_slices",
    "is_tensor",
    "like",
    "map_chunks",
    "map_rows",
    "minus_row",
    "namespace",
    "numpy_type",
    "on_device",
    "scratch",
    "slices",
    "stratified_order",
    "stratified_rows",
    "subsample",
    "sum_chunks",
    "to_numpy",
    "worker_chunks",
]
