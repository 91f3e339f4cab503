"""Direct least-squares fits of the density difference: LSFD, LSGFD and their kin."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..._core.checks import finite_samples, require_choice, require_count, require_positive
from ..._core.threads import own_threads
from ...density.gaussian import gaussian, kernel_factor, overlap
from .._tensor import contract_samples, row_blocks
from .averages import Averages, direct_work, per_axis
from .ridge import Ridge, centre_rows
from .setting import Bandwidth, Setting, derivatives, prepare, value_shape

_SMOOTHING = {"kde": np.sqrt(2), "empirical": 1.0}


@dataclass(frozen=True)
class FitOptions:
    """The arguments of the least-squares estimators, as ``fit_difference`` describes them."""

    centres: int | ArrayLike
    regularization: float
    mode: str

    def __post_init__(self) -> None:
        if np.ndim(self.centres) == 0:
            require_count(self.centres, "centres")
        require_positive(self.regularization, "regularization")
        require_choice(self.mode, "mode", _SMOOTHING)


@dataclass(frozen=True)
class FittedDifference:
    """A sum of Gaussians fitted to the density difference. Call it on points to evaluate it.

    Coordinates are those of the standardized samples, ``(X - mean) / scale``.

    Attributes
    ----------
    value : float
        The estimate of the squared norm.
    coefficients : ndarray
        One set for each derivative of the measure: ``(n_derivatives, n_centres)`` for a paired basis,
        and an axis of centres for every column for a grid.
    centres : ndarray of shape (n_centres, n_columns)
    bandwidth, mean, scale : ndarray of shape (n_columns,)
    measure : str
    """

    value: float
    coefficients: np.ndarray
    centres: np.ndarray
    bandwidth: np.ndarray
    measure: str
    mean: np.ndarray | float
    scale: np.ndarray | float

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """The function at ``(n_points, n_columns)``: a number, a gradient or a Hessian for each point."""
        T, n = finite_samples(points, name="points"), len(self.bandwidth)
        if T.shape[1] != n:
            raise ValueError(f"points has {T.shape[1]} columns, but the function was fitted to {n}.")
        values = np.empty((len(T), len(self.coefficients)))
        for rows in row_blocks(len(T), max(self.coefficients[..., 0].size, self.centres.size)):
            factors = [gaussian(self.centres[:, k, None] - T[rows, k], self.bandwidth[k]) for k in range(n)]
            basis = "grid" if self.coefficients.ndim > 2 else "paired"
            values[rows] = contract_samples(self.coefficients, per_axis(factors, basis)).T
        return values.reshape(len(T), *value_shape(self.measure, n))


def least_squares(setting: Setting, basis: str, options: FitOptions) -> FittedDifference:
    """``fit_difference`` on prepared samples."""
    regularization, smoothing = options.regularization, _SMOOTHING[options.mode]
    C = setting.Z[centre_rows(options.centres, setting.Z.shape, basis)]
    ridge = Ridge(
        per_axis([overlap(c, c, width) for c, width in zip(C.T, setting.widths, strict=True)], basis)
    )
    averages = Averages(setting, direct_work(len(setting.Z), [len(C)] * C.shape[1], basis))
    value, thetas = 0.0, {}
    for derivative, count in setting.derivatives.items():
        factor = kernel_factor(list(C.T), smoothing * setting.widths, derivative)
        h = averages.product(factor, basis) - averages.joint(factor, basis)  # each function against it
        theta = thetas[derivative] = ridge.solve(h, regularization)
        value += count * float(np.vdot(theta, h + regularization * theta))  # = 2 h.theta - theta.V.theta
    coefficients = np.array([thetas[derivative] for derivative in derivatives(setting.measure, C.shape[1])])
    return FittedDifference(
        value, coefficients, C, setting.widths, setting.measure, setting.mean, setting.scale
    )


def fit_difference(
    X: ArrayLike,
    measure: str = "fd",
    basis: str = "grid",
    bandwidth: Bandwidth = "rot",
    *,
    centres: int | ArrayLike = 100,
    regularization: float = 0.01,
    mode: str = "kde",
) -> FittedDifference:
    """Fit the density difference, or its derivatives, by a sum of Gaussians (Dharmani).

    Large samples of two or three columns are binned first, which keeps the value within 1%.

    Parameters
    ----------
    X, measure, bandwidth
        As in ``density_difference``.
    basis : {"grid", "paired"}
        ``"paired"`` puts a Gaussian on each centre (LSFD, LSGFD). ``"grid"`` puts one on every
        combination of the centres' coordinates (LSFD2, LSGFD2), which suits two or three columns.
    centres : int or list of int
        How many rows serve as centres, spread evenly, or their row numbers.
    regularization : float
        The weight of the squared coefficients.
    mode : {"kde", "empirical"}
        Whether the basis is integrated against the kernel estimate or averaged over the samples.
        The latter aims at the unsmoothed difference, and is much noisier.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> fit_difference(X, "gfd")([[0, 0], [1, 1], [1, -1]]).shape
    (3, 2)
    """
    with own_threads():
        return least_squares(prepare(X, measure, bandwidth), basis, FitOptions(centres, regularization, mode))
