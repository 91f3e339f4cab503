"""The squared norms of the density difference, by any estimator, and quadratic mutual information."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core.checks import require_choice
from .._core.threads import own_threads
from ._binned import Lattice
from ._exact import QuadraticTerms, exact_gradient, exact_terms, exact_work, require_affordable
from ._least_squares import least_squares
from ._setting import Bandwidth, Setting, prepare
from ._wide import column_lattices, wide_terms, wide_work

PLUG_IN = ("auto", "exact", "binned")
ESTIMATORS = (*PLUG_IN, "ls_paired", "ls_grid")

_KINDS = ("euclidean", "cauchy_schwarz")
ALWAYS_EXACT = 500  # samples
_TOO_WIDE = "X is too wide to bin. Use fewer columns or rows, estimator='ls_paired', or independence_test."
_DIFFERENCE = QuadraticTerms(joint=1, marginal=1, cross=-2)


def _may_bin(setting: Setting, estimator: str) -> bool:
    automatic = require_choice(estimator, "estimator", PLUG_IN) == "auto"
    return len(setting.Z) > ALWAYS_EXACT if automatic else estimator == "binned"


def plug_in_terms(setting: Setting, estimator: str = "auto") -> QuadraticTerms:
    """The kernel estimate's three integrals, by the exact sum or on a lattice."""
    work, way_out = exact_work(setting), "Use estimator='auto' or 'ls_paired', or a subsample."
    if _may_bin(setting, estimator):
        lattice, way_out = Lattice.of(setting), _TOO_WIDE
        if estimator == "binned" or lattice.beats(wide_work(setting)):
            return lattice.terms()
        if (columns := column_lattices(setting)) is not None:
            require_affordable(wide_work(setting), way_out)
            return wide_terms(setting, columns)
        if lattice.beats(work):
            return lattice.terms()
    require_affordable(work, way_out)
    return exact_terms(setting)


def difference_of(terms: ArrayLike) -> float:
    """``joint + marginal - 2 * cross``, which only rounding could make negative."""
    return max(float(np.dot(_DIFFERENCE, terms)), 0.0)


def squared_norm(setting: Setting, estimator: str, **options: Any) -> float:
    """``density_difference`` on prepared samples."""
    if require_choice(estimator, "estimator", ESTIMATORS) not in PLUG_IN:
        return least_squares(setting, estimator.removeprefix("ls_"), **options).value
    return difference_of(plug_in_terms(setting, estimator))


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
    estimator : {"auto", "exact", "binned", "ls_paired", "ls_grid"}
        ``"exact"`` is the norm for a Gaussian kernel estimate, in quadratic time. ``"binned"`` is the same
        within 1%, in linear time, for up to about four columns; above 500 samples ``"auto"`` takes it
        where it is quicker, and else bins each column alone.
        The other two are the least-squares fits of ``fit_difference``.
    bandwidth : {"rot", "exrot", "exrot_tensor", "cv"}, float or one float for each column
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
        return squared_norm(setting, estimator, centres=centres, regularization=regularization, mode=mode)


def quadratic_terms(
    X: ArrayLike, measure: str = "fd", estimator: str = "auto", bandwidth: Bandwidth = "rot"
) -> QuadraticTerms:
    """The three parts of ``density_difference``, which is ``joint + marginal - 2 * cross``."""
    with own_threads():
        return plug_in_terms(prepare(X, measure, bandwidth), estimator)


def qmi(
    X: ArrayLike, kind: str = "euclidean", estimator: str = "auto", bandwidth: Bandwidth = "rot"
) -> float:
    """Quadratic mutual information (Principe 2010).

    ``kind="euclidean"`` is ``density_difference``. ``kind="cauchy_schwarz"`` is
    ``log(joint * marginal / cross**2)`` of the ``quadratic_terms``.
    """
    require_choice(kind, "kind", _KINDS)
    terms = quadratic_terms(X, "fd", estimator, bandwidth)
    return difference_of(terms if kind == "euclidean" else np.log(terms))


def _gradient(setting: Setting, estimator: str, *, logarithms: bool = False) -> np.ndarray:
    """The gradient of the difference of the three integrals, or of their ``logarithms``."""
    work, weights = 3 * exact_work(setting), _DIFFERENCE
    lattice = Lattice.of(setting, gradient=True) if _may_bin(setting, estimator) else None
    if lattice is None or not (estimator == "binned" or lattice.beats(work)):
        require_affordable(work, "Use fewer columns or rows." if lattice else "Use estimator='auto'.")
        lattice = None
    with own_threads():
        if logarithms:
            weights = QuadraticTerms(
                *np.divide(weights, lattice.terms() if lattice else exact_terms(setting))
            )
        return lattice.gradient(weights) if lattice else exact_gradient(setting, weights)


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
    logarithms = require_choice(kind, "kind", _KINDS) == "cauchy_schwarz"
    return _gradient(prepare(X, "fd", bandwidth), estimator, logarithms=logarithms)
