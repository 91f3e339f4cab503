"""Least-squares fits on Gaussian bases: of the density difference (LSFD, LSGFD), and of the ratio (LSMI).

The Gram matrix of a grid basis is the Kronecker product of the coordinates' own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._backend import stratified_rows
from .._density.gaussian import derivatives, gaussian, kernel_factor, overlap
from .._utils.resampling import generator
from .._utils.threads import own_threads, parallel_map
from .._utils.validation import finite_samples, require_choice, require_count, require_positive
from ._averages import Averages, direct_work, per_axis
from ._setting import MAX_CELLS, Bandwidth, Setting, prepare, value_shape
from ._tensor import along_axes, contract_samples, outer, row_blocks

BASES = ("paired", "grid")

_MAX_CENTRES = 5000
_MAX_GRID_WORK = 5e12


def centre_rows(centres: int | ArrayLike, shape: tuple[int, ...], basis: str) -> np.ndarray:
    """The row numbers of the centres, given as such or as how many to spread evenly over the rows."""
    N, n = shape
    is_count = np.ndim(centres) == 0
    rows = stratified_rows(N, require_count(centres, "centres")) if is_count else np.asarray(centres)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows) or rows.min() < 0 or rows.max() >= N:
        raise ValueError(f"centres must be a count, or a list of row numbers from 0 to {N - 1}.")
    if len(rows) > _MAX_CENTRES:
        raise ValueError(
            f"There are {len(rows):,} centres, and the limit is {_MAX_CENTRES:,}. Ask for fewer."
        )
    most = min(MAX_CELLS, _MAX_GRID_WORK / N)
    if require_choice(basis, "basis", BASES) == "grid" and len(rows) ** n > most:
        raise ValueError(
            f"A grid basis of {len(rows)} centres in {n} columns has {len(rows)}^{n} functions, which is too "
            f"many for {N:,} samples. Pass centres={int(most ** (1 / n))} or fewer, or use the paired basis."
        )
    return rows


class Ridge:
    """Solves (V + regularization I) theta = h, where V is the Kronecker product of ``grams``."""

    def __init__(self, grams: Sequence[np.ndarray]) -> None:
        values, self._vectors = zip(*map(np.linalg.eigh, grams), strict=True)
        self._values = outer([np.maximum(vector, 0) for vector in values])

    def solve(self, h: np.ndarray, regularization: float) -> np.ndarray:
        """The coefficients theta, in the shape of ``h``."""
        rotated = along_axes([vectors.T for vectors in self._vectors], h)
        return along_axes(self._vectors, rotated / (self._values + regularization))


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
    grams = [overlap(c, c, width) for c, width in zip(C.T, setting.widths, strict=True)]
    ridge = Ridge(per_axis(grams, basis))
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


_LSMI_CENTRES = 200
_MOST_VALIDATED = 2**20  # functions
_N_FOLDS = 5
_WIDEST_RESOLVED = 0.15  # wider functions are nearly collinear, so their sums need more digits
_WIDTHS = np.geomspace(0.01, 100, 9)
_REGULARIZATIONS = np.geomspace(0.001, 10, 9)


def _means(Z: np.ndarray, C: np.ndarray, widths: np.ndarray, basis: str) -> tuple[np.ndarray, np.ndarray]:
    """Over the rows of Z, each coordinate's Gram matrix, and h."""

    def factor(k: int, values: np.ndarray) -> np.ndarray:  # with a peak of 1
        F = gaussian(C[:, k, None] - values, widths[k])
        return np.multiply(F, np.sqrt(2 * np.pi) * widths[k], out=F)

    def gram(k: int) -> np.ndarray:  # products of two functions are narrower than either
        setting = Setting(Z[:, [k]], resolved[[k]] / np.sqrt(2))
        column = Averages(setting, direct_work(N, [len(C)] * 2, "grid"))
        return column.gram(partial(factor, k))

    (N, n), resolved = Z.shape, np.minimum(widths, _WIDEST_RESOLVED)
    h = Averages(Setting(Z, resolved), direct_work(N, [len(C)] * n, basis)).joint(factor, basis)
    return np.array([gram(k) for k in range(n)]), h


def _held_out_loss(
    folds: list[np.ndarray], C: np.ndarray, basis: str, penalties: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """The ratio's squared error on held-out folds, up to a constant, for each regularization."""
    sizes = np.array(list(map(len, folds)))
    all_grams, all_h = map(np.array, zip(*(_means(fold, C, widths, basis) for fold in folds), strict=True))
    loss = np.zeros(len(penalties))
    for fold, (grams, h) in enumerate(zip(all_grams, all_h, strict=True)):
        rest = np.where(np.arange(len(folds)) == fold, 0, sizes / (sizes.sum() - sizes[fold]))
        ridge = Ridge(per_axis(list(np.tensordot(rest, all_grams, 1)), basis))
        H, target = per_axis(list(grams), basis), np.tensordot(rest, all_h, 1)
        thetas = (ridge.solve(target, penalty) for penalty in penalties)
        loss += [np.vdot(theta, along_axes(H, theta) / 2 - h) for theta in thetas]
    return loss


def lsmi(
    X: ArrayLike,
    basis: str = "paired",
    bandwidth: Bandwidth = "cv",
    *,
    centres: int | ArrayLike | None = None,
    regularization: float | str = "cv",
) -> float:
    """Squared-loss mutual information, by a least-squares fit of the ratio of joint to marginal densities.

    The estimate can be slightly negative. See Sugiyama (2013), *Machine learning with squared-loss mutual
    information*, and for the grid basis Sakai and Sugiyama (2014).

    Parameters
    ----------
    X : array of shape (n_samples, n_columns)
    basis : {"paired", "grid"}
        LSMI or LSMI2; see ``fit_difference``.
    bandwidth : "cv", another rule's name, float or one float for each column
        ``"cv"`` here is five-fold cross-validation of the ratio, over nine widths from 0.01 to 100.
    centres : int or list of int, optional
        How many rows serve as centres, or their row numbers. The default is 200, or for a grid of more
        than two columns as many as give it 200^2 functions.
    regularization : "cv" or float
        ``"cv"`` tries nine values from 0.001 to 10.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
    >>> lsmi(np.column_stack([x, x**2 + noise / 5])) > 0.2
    True
    """
    search = isinstance(bandwidth, str) and bandwidth == "cv"
    setting = prepare(X, "fd", 1 if search else bandwidth)
    Z, n_axes = setting.Z, setting.Z.shape[1] if basis == "grid" else 1
    usual = min(_LSMI_CENTRES, max(2, round(_LSMI_CENTRES ** (2 / n_axes))))
    C = Z[centre_rows(usual if centres is None else centres, Z.shape, basis)]
    widths = np.outer(_WIDTHS if search else 1, setting.widths)
    penalties = _REGULARIZATIONS
    if regularization != "cv":
        penalties = np.array([require_positive(regularization, "regularization")])
    best: tuple[int, ...] = (0, 0)
    with own_threads():
        if len(widths) * len(penalties) > 1:
            if len(Z) < 2 * _N_FOLDS:
                raise ValueError(
                    f"X has {len(Z)} samples, and cross-validation needs {2 * _N_FOLDS}. "
                    "Give numbers for bandwidth and regularization."
                )
            if len(C) ** n_axes > _MOST_VALIDATED:
                raise ValueError(
                    f"A grid of {len(C)}^{n_axes} functions is too large to cross-validate. "
                    "Ask for fewer centres, or give numbers for bandwidth and regularization."
                )
            folds = [Z[rows] for rows in np.array_split(generator(None).permutation(len(Z)), _N_FOLDS)]
            losses = parallel_map(partial(_held_out_loss, folds, C, basis, penalties), list(widths))
            best = divmod(int(np.argmin(losses)), len(penalties))
        grams, h = _means(Z, C, widths[best[0]], basis)
        theta = Ridge(per_axis(list(grams), basis)).solve(h, penalties[best[1]])
    return float(np.vdot(h, theta) - 1) / 2
