"""The default solver's passes over a share of whitened samples.

Each sample costs two matrix products, one counter and one table look-up per output. The histogram
pass keeps each output's grid position, at two bytes a value, so the score pass need not find it again.
"""

from typing import Any

import numpy as np

from .._blocks import Samples, Stream, add_up, is_tensor, like, namespace, pieces, scratch
from ..density import grid, grid_on_device


def new_positions(Z: Samples, n_outputs: int) -> Any:
    """Room for the positions of the outputs; None for a stream, which cannot keep them."""
    if is_tensor(Z):
        return Z.new_empty(len(Z), n_outputs, dtype=namespace(Z).int32)
    return None if isinstance(Z, Stream) else np.empty((len(Z), n_outputs), np.uint16)


def histogram_pass(Z: Any, positions: Any, W: np.ndarray) -> Any:
    """The histograms of the outputs ``Z W^T``."""
    columns = like(Z, W.T)
    if is_tensor(Z):
        counters = grid_on_device.new_counters(positions)
        for rows in pieces(Z):
            grid_on_device.count_values(Z[rows] @ columns, positions[rows], counters)
        return grid_on_device.node_mass(counters)
    counters = grid.new_counters(len(W))
    for rows in pieces(Z):
        Y = np.matmul(Z[rows], columns, out=scratch(positions[rows], np.float32))
        grid.count_values(Y.ravel(), positions[rows].ravel(), counters)
    return grid.node_mass(counters)


def scores_at(positions: np.ndarray, rises: np.ndarray, *, briefly: bool = False) -> np.ndarray:
    """The score of each output at each of its kept positions; ``briefly``, in the scratch space."""
    scores = scratch(positions, np.float32) if briefly else np.empty(positions.shape, np.float32)
    grid.look_up_slopes(positions.ravel(), rises, scores.ravel())
    return scores


def score_pass(Z: Any, positions: Any, rises: np.ndarray) -> Any:
    """The sum of score(y) z^T."""
    if is_tensor(Z):
        table = grid_on_device.slope_table(like(Z, rises))
        scores = (table.index_select(0, positions[rows].ravel()).view(-1, len(rises)) for rows in pieces(Z))
    else:
        scores = (scores_at(positions[rows], rises, briefly=True) for rows in pieces(Z))
    return add_up(psi.T @ Z[rows] for psi, rows in zip(scores, pieces(Z), strict=True))


def both_passes(Z: np.ndarray, W: np.ndarray, rises: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Histograms and scores in one read. The scores are then those of densities fitted a step earlier."""
    positions = new_positions(Z, len(W))
    return histogram_pass(Z, positions, W), score_pass(Z, positions, rises).astype(float)
