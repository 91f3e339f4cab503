"""The density difference as a function on a grid, and its Lp norms by quadrature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from .._density.gaussian import bulk_axes, derivatives, kernel_factor
from .._utils.validation import require_count, require_positive
from ._averages import Averages, direct_work
from ._binned import MEDIUM, nodes_near
from ._setting import MAX_CELLS, Bandwidth, Setting, prepare, value_shape

_QUADRATURE_CELLS = 2**22
_POINTS_PER_WIDTH = (32, 16, 8, 6, 4, 3, 2)


@dataclass(frozen=True)
class DifferenceFunction:
    """A kernel estimate of the density difference, or of its derivatives, on a grid.

    The arrays end in one axis for each column. Before those, a gradient has an axis of coordinates, and
    a Hessian two.

    Attributes
    ----------
    axes : list of ndarray
        The grid, in the coordinates of the standardized samples ``(X - mean) / scale``.
    product : ndarray
        The product of the marginal densities, or its gradient (GPF) or Hessian (HPF).
    joint : ndarray
        The joint density, or its gradient (GJF) or Hessian (HJF).
    measure : str
    mean, scale : ndarray of shape (n_columns,)
    """

    axes: list[np.ndarray]
    product: np.ndarray
    joint: np.ndarray
    measure: str
    mean: np.ndarray | float
    scale: np.ndarray | float

    @property
    def difference(self) -> np.ndarray:
        """``product - joint``: FD, GFD or HFD."""
        return self.product - self.joint


def kernel_estimates(setting: Setting, axes: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each distinct derivative of the measure, of the marginals' product and of the joint density."""
    work = direct_work(len(setting.Z), list(map(len, axes)), "grid")
    averages = Averages(setting, work, MEDIUM)  # a finer lattice of three columns would not fit
    for derivative in setting.derivatives:
        factor = kernel_factor(axes, setting.widths, derivative)
        yield averages.product(factor, "grid"), averages.joint(factor, "grid")


def quadrature_grid(Z: np.ndarray, widths: np.ndarray, reach: float = 6) -> tuple[list[np.ndarray], float]:
    """The finest affordable axes that cover ``reach`` widths around every sample, and a cell's volume."""
    if Z.shape[1] > 3:
        raise ValueError(
            f"X has {Z.shape[1]} columns, and quadrature takes at most 3. Only order 2 has a closed form."
        )
    span = int(np.ceil(reach))
    covered = [nodes_near(np.floor(z).astype(np.int64), np.arange(-span, span + 1)) for z in (Z / widths).T]
    cells, n = prod(map(len, covered)), len(covered)
    fine = next((m for m in _POINTS_PER_WIDTH if cells * m**n <= _QUADRATURE_CELLS), _POINTS_PER_WIDTH[-1])
    if cells * fine**n > MAX_CELLS:
        raise ValueError(
            f"Quadrature would take {cells * fine**n:.1e} points, which is too many. Widen the bandwidth."
        )
    within = (np.arange(fine) + 0.5) / fine
    axes = [(whole[:, None] + within).ravel() * width for whole, width in zip(covered, widths, strict=True)]
    return axes, float(np.prod(widths / fine))


def difference_function(
    X: ArrayLike, measure: str = "fd", bandwidth: Bandwidth = "rot", *, grid: int | Sequence[ArrayLike] = 64
) -> DifferenceFunction:
    """The product of the marginal densities, the joint density and their difference, on a grid.

    Parameters
    ----------
    X, measure, bandwidth
        As in ``density_difference``.
    grid : int or list of arrays
        The number of points along each axis, which then reach three bandwidths beyond all but the
        outermost 1% of the samples on each side; or the standardized coordinates for each column.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> difference_function(X, "hfd", grid=50).difference.shape
    (2, 2, 50, 50)
    """
    setting = prepare(X, measure, bandwidth)
    Z, n = setting.Z, setting.Z.shape[1]
    if isinstance(grid, Sequence | np.ndarray):
        axes = [np.asarray(axis, float) for axis in grid]
        are_vectors = all(axis.ndim == 1 and axis.size and np.isfinite(axis).all() for axis in axes)
        if len(axes) != n or not are_vectors:
            raise ValueError(
                f"grid must be a count, or a vector of finite coordinates for each of the {n} columns."
            )
    else:
        axes = bulk_axes(Z, setting.widths, require_count(grid, "grid", 2))
    shape = (*value_shape(measure, n), *map(len, axes))
    if prod(shape) > MAX_CELLS:
        raise ValueError(
            f"The function would have shape {shape}, which is too large. Use a coarser grid or fewer columns."
        )
    parts = dict(zip(setting.derivatives, kernel_estimates(setting, axes), strict=True))
    product, joint = (
        np.reshape(part, shape) for part in zip(*map(parts.get, derivatives(measure, n)), strict=True)
    )
    return DifferenceFunction(axes, product, joint, measure, setting.mean, setting.scale)


def density_difference_norm(
    X: ArrayLike, p: float = 1, measure: str = "fd", bandwidth: Bandwidth = "rot", *, standardize: bool = True
) -> float:
    """The Lp norm of a kernel estimate's density difference, for two or three columns and ``p >= 1``.

    This is the norm itself: ``p=2`` gives the square root of ``density_difference``, which describes
    the other arguments. The L1 norm of ``"fd"`` lies between 0 and 2.
    """
    if require_positive(p, "p") < 1:
        raise ValueError(f"p must be at least 1 to give a norm, not {p!r}.")
    setting = prepare(X, measure, bandwidth, standardize=standardize)
    axes, volume = quadrature_grid(setting.Z, setting.widths)
    norms = [_norm(product - joint, p, volume) for product, joint in kernel_estimates(setting, axes)]
    return _norm(np.repeat(norms, list(setting.derivatives.values())), p, 1)


def _norm(values: np.ndarray, p: float, volume: float) -> float:
    largest = abs(values).max()  # taken out, or a large p would underflow
    return float(largest and largest * (volume * (abs(values / largest) ** p).sum()) ** (1 / p))
