"""Sums over blocks of samples: in memory on threads, on disk, on Dask and on a GPU.

Rows are cut into *shares*, which depend on the data's shape alone. Each share is summed by one
worker and the shares are added in order, so the number of workers never changes a result. Within
a share, a pass walks over *pieces* that fit the processor's cache.

A pass is a function of one share. It works wherever the samples live if it moves its small
operands there with ``like`` and takes its functions from ``namespace``.
"""

from .arrays import column_sums, is_tensor, like, namespace, to_numpy
from .homes import Samples, excerpt, mapped, sum_shares
from .memory import add_up, centred, map_shares, pieces, scratch, shares
from .streams import Stream

__all__ = [
    "Samples",
    "Stream",
    "add_up",
    "centred",
    "column_sums",
    "excerpt",
    "is_tensor",
    "like",
    "map_shares",
    "mapped",
    "namespace",
    "pieces",
    "scratch",
    "shares",
    "sum_shares",
    "to_numpy",
]
