"""Least-squares mutual information, the density-ratio counterpart of the density difference."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..._core.checks import require_positive
from ..._core.resampling import generator
from ..._core.threads import own_threads, parallel_map
from ...density.gaussian import gaussian
from .._tensor import along_axes
from .averages import Averages, direct_work, per_axis
from .ridge import Ridge, centre_rows
from .setting import Bandwidth, Setting, prepare

_CENTRES = 200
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
        column = Averages(
            Setting(Z[:, [k]], resolved[[k]] / np.sqrt(2)), direct_work(N, [len(C)] * 2, "grid")
        )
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
    usual = min(_CENTRES, max(2, round(_CENTRES ** (2 / n_axes))))
    C = Z[centre_rows(usual if centres is None else centres, Z.shape, basis)]
    widths = np.outer(_WIDTHS if search else 1, setting.widths)
    penalties = (
        _REGULARIZATIONS
        if regularization == "cv"
        else np.array([require_positive(regularization, "regularization")])
    )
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
