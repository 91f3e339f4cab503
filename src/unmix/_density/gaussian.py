"""The Gaussian kernel and its derivatives."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial.hermite_e import hermeval

NORMAL_ENTROPY = float((np.log(2 * np.pi) + 1) / 2)

_FAR = 25.0  # widths; further out, products of kernels would be slow subnormal numbers


def gaussian(distance: np.ndarray, width: float, order: int = 0) -> np.ndarray:
    """The derivative of this ``order`` of the normal density whose standard deviation is ``width``."""
    u = np.multiply(distance, 1 / width)
    np.clip(u, -_FAR, _FAR, out=u)
    values = np.square(u, out=None if order else u)
    np.exp(np.multiply(values, -0.5, out=values), out=values)
    values *= (-1 / width) ** order / (width * np.sqrt(2 * np.pi))
    return values * hermeval(u, [0] * order + [1]) if order else values


def overlap(first: np.ndarray, second: np.ndarray, width: float, order: int = 0) -> np.ndarray:
    """The integral of the product of two kernels' derivatives, for every two centres of the two lists."""
    values = gaussian(first[:, None] - second, np.sqrt(2) * width, 2 * order)
    return -values if order % 2 else values


def overlap_slope(first: np.ndarray, second: np.ndarray, width: float, order: int = 0) -> np.ndarray:
    """The derivative of ``overlap`` with respect to the ``first`` centre."""
    values = gaussian(first[:, None] - second, np.sqrt(2) * width, 2 * order + 1)
    return -values if order % 2 else values


def kernel_factor(
    centres: Sequence[np.ndarray], widths: np.ndarray, orders: Sequence[int]
) -> Callable[[int, np.ndarray], np.ndarray]:
    """Maps a column k and its values to their kernels' derivatives at ``centres[k]``, a row for each."""
    return lambda k, values: gaussian(centres[k][:, None] - values, widths[k], orders[k])
