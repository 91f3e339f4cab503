"""Sums over blocks of samples.

Rows are cut into *shares*, which depend on the data's shape alone. Each share is summed by one
worker and the shares are added in order, so the number of workers never changes a result. Within
a share, a pass walks over *pieces* that fit the processor's cache.
"""

from .memory import add_up, map_shares, pieces, shares, sum_shares

__all__ = ["add_up", "map_shares", "pieces", "shares", "sum_shares"]
