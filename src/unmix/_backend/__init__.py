"""Sums over chunks of samples: in memory on threads, on disk, on Dask and on a GPU.

Rows are cut into *worker chunks*, which depend on the data's shape alone. Each is summed by one worker
and the sums are added in order, so the number of workers never changes a result. A worker walks through
its rows in *cache chunks*, which fit the processor's cache.

A pass over the data is a function of one worker chunk. It runs on every backend if it moves its small
operands there with ``like`` and takes its functions from ``namespace``.
"""

from .chunks import (
    RowMap,
    Samples,
    add_up,
    cache_chunks,
    centred,
    coarse_to_fine,
    column_sums,
    equal_slices,
    first_rows,
    is_lazy,
    is_tensor,
    like,
    map_chunks,
    map_rows,
    minus_row,
    namespace,
    numpy_type,
    scratch,
    slices,
    stratified_order,
    stratified_rows,
    subsample,
    sum_chunks,
    to_numpy,
    worker_chunks,
)
from .lazy import (
    DaskRows,
    LazyRows,
    as_backend,
    as_lazy,
    edges_among,
    on_device,
    read_in_chunks,
    rows_at_once,
    select_columns,
    spread_edges,
    spread_segments,
)
from .streams import LazyColumn, buffered, columns_of, joined, loaded, reported, sample_times
from .transform import refuse_bad_values, transform_rows
