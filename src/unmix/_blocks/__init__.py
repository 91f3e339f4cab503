"""Sums over blocks of samples: in memory on threads, on disk, on Dask and on a GPU.

Rows are cut into *shares*, which depend on the data's shape alone. Each share is summed by one
worker and the shares are added in order, so the number of workers never changes a result. Within
a share, a pass walks over *pieces* that fit the processor's cache.

A pass is a function of one share. It works wherever the samples live if it moves its small
operands there with ``like`` and takes its functions from ``namespace``.
"""

from .arrays import column_sums, is_tensor, like, minus_row, namespace, numpy_type, to_numpy
from .cluster import DaskStream
from .homes import Samples, as_stream, as_tensor, excerpt, mapped, on_device, sum_shares
from .memory import add_up, centred, equal_runs, map_shares, pieces, runs, scratch, shares
from .shuffle import fair_places, fair_rows
from .streams import RowMap, Stream, apply_maps

__all__ = [
    "DaskStream",
    "RowMap",
    "Samples",
    "Stream",
    "add_up",
    "apply_maps",
    "as_stream",
    "as_tensor",
    "centred",
    "column_sums",
    "equal_runs",
    "excerpt",
    "fair_places",
    "fair_rows",
    "is_tensor",
    "like",
    "map_shares",
    "mapped",
    "minus_row",
    "namespace",
    "numpy_type",
    "on_device",
    "pieces",
    "runs",
    "scratch",
    "shares",
    "sum_shares",
    "to_numpy",
]
