"""The squared norms of the density difference by any estimator, QMI, and their landscape over rotations."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._density.gaussian import require_affordable
from .._utils.threads import own_threads
from .._utils.validation import require_choice, require_count
from ..preprocessing import whiten
from ._binned import FINE, Lattice
from ._exact import Exact, QuadraticTerms, exact_work
from ._least_squares import FitOptions, least_squares
from ._many_columns import TOO_WIDE, Columns, radial_work, usual_work
from ._setting import Bandwidth, Setting, prepare, varying_columns

PLUG_IN = ("auto", "exact", "binned")
ESTIMATORS = (*PLUG_IN, "ls-paired", "ls-grid")

_KINDS = ("euclidean", "cauchy-schwarz")
ALWAYS_EXACT = 500  # samples
_QUICK_SUM = 2e7  # kernel values, which few samples pass only with the many derivatives of many columns
_DIFFERENCE = QuadraticTerms(joint=1, marginal=1, cross=-2)


def summation(
    setting: Setting, estimator: str = "auto", *, gradient: bool = False
) -> Exact | Lattice | Columns:
    """The quickest way that ``estimator`` allows to the three integrals, or their ``gradient``."""
    N, work, way_out = len(setting.Z), exact_work(setting) * (3 if gradient else 1), "Use estimator='auto'."
    if require_choice(estimator, "estimator", PLUG_IN) == "binned":
        return Lattice.of(setting, gradient=gradient)
    if estimator == "auto" and (N > ALWAYS_EXACT or work > _QUICK_SUM):
        lattice, way_out = Lattice.of(setting, gradient=gradient), TOO_WIDE
        if lattice.beats(radial_work(N, N) if gradient else usual_work(N)):
            return lattice
        if (columns := Columns.of(setting)) is not None:
            return columns
        if lattice.beats(work):
            return lattice
    require_affordable(work, way_out)
    return Exact(setting)


def difference_of(terms: ArrayLike) -> float:
    """``joint + marginal - 2 * cross``, which only rounding could make negative."""
    return max(float(np.dot(_DIFFERENCE, terms)), 0.0)


def squared_norm(setting: Setting, estimator: str, options: FitOptions) -> float:
    """``density_difference`` on prepared samples."""
    if require_choice(estimator, "estimator", ESTIMATORS) not in PLUG_IN:
        return least_squares(setting, estimator.removeprefix("ls-"), options).value
    return difference_of(summation(setting, estimator).terms())


def density_difference(
    X: ArrayLike,
    measure: str = "fd",
    estimator: str = "auto",
    bandwidth: Bandwidth = "rot",
    *,
    standardize: bool = True,
    centres: int | ArrayLike = 100,
    regularization: float = 0.01,
    mode: str = "kde",
) -> float:
    """The squared L2 distance between the joint density of the columns and the product of their own.

    It is never negative, and in the population it is zero only under independence. A sample always
    gives a little more; ``independence_test`` says whether it is more than chance. See Dharmani,
    *Gradient of probability density functions based contrasts for blind source separation*.

    Parameters
    ----------
    X : array of shape (n_samples, n_columns)
    measure : {"fd", "gfd", "hfd", "mixed"}
        The norm of the difference itself, of its gradient, of its Hessian, or of its derivative once
        along every coordinate.
    estimator : {"auto", "exact", "binned", "ls-paired", "ls-grid"}
        ``"exact"`` is the norm for a Gaussian kernel estimate, in quadratic time. ``"binned"`` is the same
        within 1%, in linear time, for up to about four columns. ``"auto"`` is exact for small tables, of up
        to 500 samples, and else the quickest way. For a large sample of many columns it draws pairs of rows
        or frequencies, from a fixed seed, until the standard error is 0.5%.
        The other two are the least-squares fits of ``fit_difference``.
    bandwidth : {"rot", "exrot", "exrot-tensor", "cv"}, float or one float for each column
        The kernel's standard deviation, or a rule of ``select_bandwidth``.
    standardize : bool
        Scale the columns to unit variance first. Without it, the value falls as the columns grow.
    centres, regularization, mode
        For the least-squares estimators; see ``fit_difference``.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).uniform(-1, 1, size=(2, 1000))
    >>> density_difference(np.column_stack([x, x**2])) > 100 * density_difference(np.column_stack([x, y]))
    True
    """
    with own_threads():
        setting = prepare(X, measure, bandwidth, standardize=standardize)
        return squared_norm(setting, estimator, FitOptions(centres, regularization, mode))


def quadratic_terms(
    X: ArrayLike,
    measure: str = "fd",
    estimator: str = "auto",
    bandwidth: Bandwidth = "rot",
    *,
    standardize: bool = True,
) -> QuadraticTerms:
    """The three parts of ``density_difference``, which is ``joint + marginal - 2 * cross``."""
    with own_threads():
        return summation(prepare(X, measure, bandwidth, standardize=standardize), estimator).terms()


def qmi(
    X: ArrayLike, kind: str = "euclidean", estimator: str = "auto", bandwidth: Bandwidth = "rot"
) -> float:
    """Quadratic mutual information (Principe 2010).

    ``kind="euclidean"`` is ``density_difference``. ``kind="cauchy-schwarz"`` is
    ``log(joint * marginal / cross**2)`` of the ``quadratic_terms``.
    """
    require_choice(kind, "kind", _KINDS)
    terms = quadratic_terms(X, "fd", estimator, bandwidth)
    return difference_of(terms if kind == "euclidean" else np.log(terms))


def _gradient(setting: Setting, estimator: str, *, logarithms: bool = False) -> np.ndarray:
    """The gradient of the difference of the three integrals, or of their ``logarithms``."""
    with own_threads():
        sums = summation(setting, estimator, gradient=True)
        return sums.gradient(QuadraticTerms(*np.divide(_DIFFERENCE, sums.terms() if logarithms else 1)))


def density_difference_gradient(
    X: ArrayLike,
    measure: str = "fd",
    estimator: str = "auto",
    bandwidth: Bandwidth = "rot",
    *,
    standardize: bool = True,
) -> np.ndarray:
    """The derivative of ``density_difference`` with respect to each standardized value.

    It has the shape of ``X``. ``estimator`` is ``"auto"``, ``"exact"`` or ``"binned"``, whose errors are
    below 1% of the largest entry. The bandwidth and the standardization are held fixed, which is right
    for rotations of whitened data.
    """
    return _gradient(prepare(X, measure, bandwidth, standardize=standardize), estimator)


def qmi_gradient(
    X: ArrayLike, kind: str = "euclidean", estimator: str = "auto", bandwidth: Bandwidth = "rot"
) -> np.ndarray:
    """The derivative of ``qmi``, in the manner of ``density_difference_gradient``."""
    logarithms = require_choice(kind, "kind", _KINDS) == "cauchy-schwarz"
    return _gradient(prepare(X, "fd", bandwidth), estimator, logarithms=logarithms)


class Landscape(NamedTuple):
    """A contrast's ``values`` at evenly spaced ``angles``, in degrees from -45 up to 45: one period.

    An angle t stands for the outputs ``cos(t) z0 + sin(t) z1`` and ``cos(t) z1 - sin(t) z0``.
    """

    angles: np.ndarray
    values: np.ndarray

    @property
    def best_angle(self) -> float:
        """Where the contrast is lowest, by a parabola through the lowest value and its neighbours."""
        lowest = int(self.values.argmin())
        below, here, above = self.values.take([lowest - 1, lowest, lowest + 1], mode="wrap")
        shift = (below - above) / (2 * (below + above - 2 * here) or 1)
        return float((self.angles[lowest] + shift * 90 / len(self.angles) + 45) % 90 - 45)


def _measure(
    Z: np.ndarray, measure: str, estimator: str = "auto", bandwidth: Bandwidth = "rot", **options: Any
) -> tuple[np.ndarray, Callable[[np.ndarray], float]]:
    """The points to rotate, and their measure. A large sample is binned once, and only its nodes move."""
    setting = prepare(Z, measure, bandwidth)
    if estimator in ("auto", "binned") and not options:
        lattice = Lattice.of(replace(setting, widths=np.full(2, setting.widths.min())), FINE)
        if lattice.fits and len((nodes := lattice.condensed())[0]) < len(Z) / 2:
            points, shares = nodes
            return points, lambda Y: difference_of(Lattice.of(replace(setting, Z=Y)).terms(shares))
    return Z, partial(
        density_difference, measure=measure, estimator=estimator, bandwidth=setting.widths, **options
    )


def landscape(
    X: ArrayLike, contrast: str | Callable[..., float] = "fd", *, n_angles: int = 90, **options: Any
) -> Landscape:
    """Evaluate a contrast on every rotation of the two whitened columns of ``X``.

    The whitening is symmetric, so columns that are independent already have their minimum near 0.
    As in a fit, a few outliers that would decide it are rejected.

    Parameters
    ----------
    X : array of shape (n_samples, 2)
    contrast : {"fd", "gfd", "hfd", "mixed"} or callable
        A measure of ``density_difference``, whose bandwidth is then chosen once for all angles; or any
        function of an ``(n_samples, 2)`` array that is low for independent columns, such as ``lsmi``.
    n_angles : int
    **options
        Passed on to the contrast.

    Examples
    --------
    >>> S = np.random.default_rng(0).uniform(size=(1000, 2))
    >>> round(landscape(S @ [[0.94, 0.34], [-0.34, 0.94]]).best_angle / 10)  # mixed by 20 degrees
    2
    """
    samples = varying_columns(X, min_samples=3)
    if samples.shape[1] != 2:
        raise ValueError(f"A landscape is of two columns, and X has {samples.shape[1]}. Pick a pair.")
    Z = whiten(samples).in_order()
    if Z.shape[1] < 2:
        raise ValueError(
            "One column of X is a linear function of the other, so there is no plane to rotate in."
        )
    angles = np.linspace(-45, 45, require_count(n_angles, "n_angles", 3), endpoint=False)
    if callable(contrast):
        contrast = partial(contrast, **options)
    else:
        Z, contrast = _measure(Z, contrast, **options)
    with own_threads():
        points = Z[:, :1] + 1j * Z[:, 1:]
        rotations = np.exp(-1j * np.radians(angles))
        values = [contrast((points * rotation).view(float)) for rotation in rotations]
    return Landscape(angles, np.array(values))
