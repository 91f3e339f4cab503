"""Two-way histograms of pairs of outputs, at many angles of rotation."""

import numpy as np

from .._utils.jit import kernel

_CHUNK = 512
_MOST_COUNTED = 2**16 - _CHUNK  # or a counter's fields would overflow


@kernel
def _count(x: np.ndarray, y: np.ndarray, cos: np.float32, sin: np.float32, counters: np.ndarray) -> None:
    """Add the rotated points to the square ``counters``. The unit is 1/256 of a cell, and 0 the middle.

    A counter holds, in 16, 24 and 24 bits, the number of its points and their summed places in the cell.
    """
    size, flat = np.uint32(len(counters)), counters.reshape(-1)
    middle, last = np.float32(128 * size - 127.5), np.float32(256 * size - 257)
    cells, marks = np.empty(_CHUNK, np.uint32), np.empty(_CHUNK, np.int64)
    for start in range(0, len(x), _CHUNK):
        xs, ys = x[start : start + _CHUNK], y[start : start + _CHUNK]
        for t in range(len(xs)):  # vectorises only while it is a loop of its own
            u = np.int64(np.int32(min(max(middle + cos * xs[t] + sin * ys[t], np.float32(0)), last)))
            v = np.int64(np.int32(min(max(middle + cos * ys[t] - sin * xs[t], np.float32(0)), last)))
            cells[t], marks[t] = (u >> 8) * size + (v >> 8), 1 | (u & 255) << 16 | (v & 255) << 40
        for t in range(len(xs)):
            flat[cells[t]] += marks[t]


@kernel
def _share_out(counters: np.ndarray, mass: np.ndarray) -> None:
    """Move each cell's points to its four corners, by their mean place: linear binning, but cheaper."""
    for i in range(len(counters) - 1):
        cells, upper, lower = counters[i], mass[i], mass[i + 1]
        for j in range(len(cells) - 1):
            count = cells[j] & 0xFFFF
            if count:
                down, across = (cells[j] >> 16 & 0xFFFFFF) / 256, (cells[j] >> 40 & 0xFFFFFF) / 256
                both, cells[j] = down * across / count, 0
                upper[j] += count - down - across + both
                upper[j + 1] += across - both
                lower[j] += down - both
                lower[j + 1] += both


@kernel
def _bin_rotated(
    pairs: np.ndarray, cos: np.ndarray, sin: np.ndarray, counters: np.ndarray, mass: np.ndarray
) -> None:
    for p in range(len(pairs)):
        for start in range(0, pairs.shape[2], _MOST_COUNTED):
            x, y = pairs[p, 0][start : start + _MOST_COUNTED], pairs[p, 1][start : start + _MOST_COUNTED]
            for a in range(cos.shape[1]):
                _count(x, y, cos[p, a], sin[p, a], counters)
                _share_out(counters, mass[p, a])


def even_nodes(step: float, reach: float) -> np.ndarray:
    """Nodes ``step`` deviations apart. Outputs are clipped at their ends, which keeps them independent."""
    count = np.ceil(reach / step)
    return step * np.arange(-count, count + 1)


def rotated_histograms(pairs: np.ndarray, angles: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The number of samples at each node, ``(n_pairs, n_angles, n_nodes, n_nodes)``, in single precision."""
    mass, step = np.zeros((*angles.shape, len(nodes), len(nodes)), np.float32), nodes[1] - nodes[0]
    cos, sin = ((256 / step * part(angles)).astype(np.float32) for part in (np.cos, np.sin))
    _bin_rotated(np.ascontiguousarray(pairs, np.float32), cos, sin, np.zeros(mass.shape[2:], np.int64), mass)
    return mass
