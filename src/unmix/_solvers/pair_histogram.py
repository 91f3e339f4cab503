"""The two-way histogram of a pair of outputs, turned by each of some angles."""

import numpy as np

from .._core.kernel import kernel

_REACH = 6.0  # deviations; an output is clipped there, which leaves independent outputs independent
_RUN = 512


@kernel
def _bin_turned(x: np.ndarray, y: np.ndarray, cos: np.float32, sin: np.float32, mass: np.ndarray) -> None:
    """Add the turned points to the square ``mass`` by linear binning. The unit is a cell, 0 the middle."""
    middle, last = np.float32((len(mass) - 1) / 2), np.float32(len(mass) - 1.001)
    zero, one, width = np.float32(0), np.float32(1), np.int32(len(mass))
    flat, cells, shares = mass.reshape(-1), np.empty(_RUN, np.uint32), np.empty((2, _RUN), np.float32)
    for start in range(0, len(x), _RUN):
        xs, ys = x[start : start + _RUN], y[start : start + _RUN]
        for t in range(len(xs)):  # vectorises only while it is a loop of its own
            u = min(max(middle + cos * xs[t] + sin * ys[t], zero), last)
            v = min(max(middle + cos * ys[t] - sin * xs[t], zero), last)
            row, column = np.int32(u), np.int32(v)
            cells[t] = row * width + column
            shares[0, t], shares[1, t] = u - np.float32(row), v - np.float32(column)
        for t in range(len(xs)):
            low, u, v = np.uint64(cells[t]), shares[0, t], shares[1, t]
            high = low + np.uint64(width)
            flat[low] += (one - u) * (one - v)
            flat[low + np.uint64(1)] += (one - u) * v
            flat[high] += u * (one - v)
            flat[high + np.uint64(1)] += u * v


def count_nodes(step: float) -> int:
    """The number of nodes along each axis of a histogram whose nodes lie ``step`` deviations apart."""
    return 2 * int(np.ceil(_REACH / step)) + 1


def turned_histograms(pair: np.ndarray, angles: np.ndarray, step: float, dtype: type) -> np.ndarray:
    """The share of the samples ``(2, n_samples)`` at each node, ``(n_angles, n_nodes, n_nodes)``."""
    x, y = (np.ascontiguousarray(output, np.float32) for output in pair)
    histograms: np.ndarray = np.empty((len(angles), count_nodes(step), count_nodes(step)), dtype)
    for angle, histogram in zip(angles, histograms, strict=True):
        mass = np.zeros(histogram.shape)  # a discrete source would fill a cell past single precision
        _bin_turned(x, y, np.float32(np.cos(angle) / step), np.float32(np.sin(angle) / step), mass)
        np.multiply(mass, 1 / len(x), out=histogram, casting="same_kind")
    return histograms
