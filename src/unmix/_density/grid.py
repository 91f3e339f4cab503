"""The grid on which outputs are counted, and the loops that touch every sample.

A standardized value z is squeezed into u in (-1, 1) by z = REACH u / (1 - u^2), and the nodes are
evenly spaced in u. Cells are 1/32 wide near zero and grow in the tails, so 512 nodes resolve a sharp
edge and still reach an artefact at 1,000 deviations; nothing falls outside. Zero lies in the middle
of a cell, as a repeated value on a node would put a kink in the loss.

A value's *position* is 16 bits: its cell, then its fraction of the way across that cell.
"""

import numpy as np

from .._utils.jit import kernel

N_NODES = 512
REACH = 8.0
_FRACTION_BITS = 7
STEPS = 1 << _FRACTION_BITS
_MIDDLE = (N_NODES - 1) / 2
CENTRE = _MIDDLE * STEPS  # the position of zero

# One addition updates a cell's count (high bits) and its sum of fractions (low bits).
# A counter holds 2^28 values, and a worker's chunk has that many rows only in an array of 2^33.
_COUNT_SHIFT = 35


def _value(u: np.ndarray) -> np.ndarray:
    return REACH * u / (1 - u * u)


def _cell_width(u: np.ndarray) -> np.ndarray:
    return REACH * (1 + u * u) / (1 - u * u) ** 2 / _MIDDLE


# The outermost nodes stand for infinity, and are given the place of their cell's middle.
_U = np.clip(np.arange(N_NODES) / _MIDDLE - 1, 0.5 / _MIDDLE - 1, 1 - 0.5 / _MIDDLE)
NODES = _value(_U)
NODE_WIDTHS = _cell_width(_U)
CELL_WIDTHS = _cell_width((np.arange(N_NODES) % (N_NODES - 1) + 0.5) / _MIDDLE - 1)

_ONE, _HALF_REACH = np.float32(1), np.float32(REACH / 2)
_CENTRE = np.float32(CENTRE)
_LAST = np.float32(2 * CENTRE - 1)
_PER_UNIT = np.float32(_MIDDLE / REACH)
_ZERO = np.float32(0)


@kernel
def count_values(values: np.ndarray, positions: np.ndarray, counters: np.ndarray) -> None:
    """Write the position of each float32 value, and add it to its column's counters.

    ``values`` and ``positions`` are flat, row after row; ``counters`` is ``(n_columns, N_NODES)``.
    """
    for t in range(len(values)):  # vectorises only while it is a loop of its own
        z = values[t]
        place = _CENTRE + _CENTRE * z / (_HALF_REACH + np.sqrt(_HALF_REACH * _HALF_REACH + z * z))
        place = place if place < _LAST else _LAST  # also catches NaN
        positions[t] = np.int32(place if place > _ZERO else _ZERO)
    n = np.uint64(len(counters))
    for row in range(np.uint64(len(values)) // n):
        for i in range(n):
            position = np.uint64(positions[row * n + i])
            fraction = position & np.uint64(STEPS - 1)
            counters[i, position >> np.uint64(_FRACTION_BITS)] += fraction + np.uint64(1 << _COUNT_SHIFT)


@kernel
def look_up_slopes(positions: np.ndarray, rises: np.ndarray, slopes: np.ndarray) -> None:
    """The derivative in z, at each position, of a function that is linear in u within each cell.

    ``rises`` is float32 ``(n_columns, N_NODES)``: by how much the function grows across each cell.
    """
    n = np.uint64(len(rises))
    for row in range(np.uint64(len(positions)) // n):
        for i in range(n):
            slopes[row * n + i] = rises[i, np.uint64(positions[row * n + i]) >> np.uint64(_FRACTION_BITS)]
    for t in range(len(positions)):
        u = (np.float32(positions[t]) + np.float32(0.5) - _CENTRE) * (_ONE / _CENTRE)
        slopes[t] *= _PER_UNIT * (_ONE - u * u) * (_ONE - u * u) / (_ONE + u * u)


@kernel
def spread_counters(counters: np.ndarray, mass: np.ndarray) -> None:
    """Add to ``mass`` the linear binning of the counted values: each is shared by its cell's two nodes."""
    for i in range(len(counters)):
        carried = 0.0
        for b in range(N_NODES):
            count = np.float64(np.int64(counters[i, b] >> np.uint64(_COUNT_SHIFT)))
            fractions = np.float64(np.int64(counters[i, b] & np.uint64((1 << _COUNT_SHIFT) - 1)))
            upper = (fractions + 0.5 * count) / STEPS
            mass[i, b] += count - upper + carried
            carried = upper


def new_counters(n_columns: int) -> np.ndarray:
    """Empty counters for ``count_values``."""
    return np.zeros((n_columns, N_NODES), np.uint64)


def node_mass(counters: np.ndarray) -> np.ndarray:
    """The number of counted values at each node, ``(n_columns, N_NODES)``."""
    mass = np.zeros(counters.shape)
    spread_counters(counters, mass)
    return mass


def histograms(values: np.ndarray) -> np.ndarray:
    """``node_mass`` of the columns of a small ``(n_samples, n_columns)`` array of standardized values."""
    counters, flat = new_counters(values.shape[1]), np.ascontiguousarray(values, np.float32).ravel()
    count_values(flat, np.empty(len(flat), np.uint16), counters)
    return node_mass(counters)


def robust_scale(values: np.ndarray, deviation: np.ndarray | float = 1.0) -> np.ndarray:
    """Per column, the divisor that puts the bulk of centred ``values`` on the finest part of the grid.

    It is the distance between the 10% and 90% quantiles, in units that give 1 for a normal sample.
    That collapses for sparse sources, so it is never less than 0.3 deviations.
    """
    ordered = np.sort(values.T, axis=1)
    tenth = len(values) // 10
    return np.maximum((ordered[:, -1 - tenth] - ordered[:, tenth]) / 2.56, 0.3 * deviation).astype(float)
