"""The loops of ``grid``, as PyTorch operations on whichever device holds the values."""

from typing import Any

from .._blocks import namespace
from .grid import FRACTION_BITS, N_NODES, REACH

_STEPS = 1 << FRACTION_BITS
_CENTRE = (N_NODES - 1) / 2 * _STEPS


def _rows_start(values: Any, length: int) -> Any:
    """Where each column's table begins, in a flat stack of tables of this length."""
    torch = namespace(values)
    return torch.arange(values.shape[1], device=values.device, dtype=torch.int32) * length


def node_mass(values: Any, positions: Any) -> Any:
    """Write the position of each value, and return the linear binning of each column."""
    torch, n = namespace(values), values.shape[1]
    root = torch.sqrt(values * values + (REACH / 2) ** 2).add_(REACH / 2)
    positions.copy_(values.div(root).mul_(_CENTRE).add_(_CENTRE).clamp_(0, 2 * _CENTRE - 1))
    # Counting every position, fraction and all, takes integers alone, so no order of addition matters.
    counts = torch.bincount(
        (positions + _rows_start(values, N_NODES * _STEPS)).ravel(), minlength=n * N_NODES * _STEPS
    )
    counts = counts.reshape(n, N_NODES, _STEPS).double()
    upper = counts @ ((torch.arange(_STEPS, device=values.device).double() + 0.5) / _STEPS)
    return counts.sum(2) - upper + upper.roll(1, 1)


def slopes(positions: Any, rises: Any) -> Any:
    """As ``grid.look_up_slopes``."""
    cells = (positions >> FRACTION_BITS) + _rows_start(positions, N_NODES)
    squares = (positions + (0.5 - _CENTRE)).div_(_CENTRE).square_()
    rate = (1 - squares).square_().div_(squares.add_(1)).mul_(_CENTRE / _STEPS / REACH)
    return rate.mul_(rises.ravel().index_select(0, cells.ravel()).view_as(rate))
