"""The loops of ``grid``, as PyTorch operations on whichever device holds the values.

A device has room for a table with an entry for every position of every column. A value's *index* into
such a table is kept in place of its position, so counting is one addition and scoring one look-up.
"""

from typing import Any

import numpy as np

from .._backend import like, namespace
from .grid import CENTRE, N_NODES, REACH, STEPS, look_up_slopes

_N_POSITIONS = N_NODES * STEPS


def new_counters(indices: Any) -> Any:
    """Empty counters for ``count_values``, beside the indices."""
    return indices.new_zeros(indices.shape[1], N_NODES, STEPS)


def count_values(values: Any, indices: Any, counters: Any) -> None:
    """Write the index of each value, and count it. Integers add up alike in any order."""
    torch = namespace(values)
    root = torch.hypot(values, values.new_full((), REACH / 2)).add_(REACH / 2)
    places = torch.addcdiv(values.new_full((), CENTRE), values, root, value=CENTRE, out=root)
    indices.copy_(places.clamp_(0, 2 * CENTRE - 1))
    indices += torch.arange(len(counters), dtype=indices.dtype, device=indices.device) * _N_POSITIONS
    counters.ravel().index_add_(0, indices.ravel(), counters.new_ones(1).expand(indices.numel()))


def node_mass(counters: Any) -> Any:
    """As ``grid.node_mass``."""
    counts = counters.double()
    upper = counts @ like(counts, (np.arange(STEPS) + 0.5) / STEPS)
    return counts.sum(2) - upper + upper.roll(1, 1)


def slope_table(rises: Any) -> Any:
    """What ``grid.look_up_slopes`` gives, at every index."""
    rates = np.empty(_N_POSITIONS, np.float32)
    look_up_slopes(np.arange(_N_POSITIONS, dtype=np.uint16), np.ones((1, N_NODES), np.float32), rates)
    return (rises[:, :, None] * like(rises, rates).view(N_NODES, STEPS)).ravel()
