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

PLUG_IN = ("auto", "exact", "binned")
ESTIMATORS = (*PLUG_IN, "ls_paired", "ls_grid")

_KINDS = ("euclidean", "cauchy_schwarz")
_ALWAYS_EXACT = 500  # samples
_DIFFERENCE = QuadraticTerms(joint=1, marginal=1, cross=-2)


def plug_in_terms(setting: Setting, estimator: str = "auto") -> QuadraticTerms:
    """The kernel estimate's three integrals, by the exact sum or on a lattice."""
    require_choice(estimator, "estimator", PLUG_IN)
    way_out = "Use estimator='auto' or 'ls_paired', or a subsample."
    if estimator == "binned" or (estimator == "auto" and len(setting.Z) > _ALWAYS_EXACT):
        lattice = Lattice.of(setting)
        if estimator == "binned" or (lattice.fits and lattice.work() < exact_work(setting)):
            return lattice.terms()
        way_out = (
            "X is too wide to bin. Use fewer columns or rows, estimator='ls_paired', or independence_test."
        )
    require_affordable(exact_work(setting), way_out)
    return exact_terms(setting)


def squared_norm(setting: Setting, estimator: str, **options: Any) -> float:
    """:func:`density_difference` on prepared samples."""
    if require_choice(estimator, "estimator", ESTIMATORS) not in PLUG_IN:
        return least_squares(setting, estimator.removeprefix("ls_"), **options).value
    return max(float(np.dot(_DIFFERENCE, plug_in_terms(setting, estimator))), 0.0)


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
    gives a little more; :func:`independence_test` says whether it is more than chance. See Dharmani,
    *Gradient of probability density functions based contrasts for blind source separation*.

    Parameters
    ----------
    X : array of shape (n_samples, n_columns)
    measure : {"fd", "gfd", "hfd", "mixed"}
        The norm of the difference itself, of its gradient, of its Hessian, or of its derivative once
        along every coordinate.
    estimator : {"auto", "exact", "binned", "ls_paired", "ls_grid"}
        ``"exact"`` is the norm for a Gaussian kernel estimate, in quadratic time. ``"binned"`` is the same
        within 1%, in linear time, for up to about four columns; ``"auto"`` takes it above 500 samples where
        it is quicker. The other two are the least-squares fits of :func:`fit_difference`.
    bandwidth : {"rot", "exrot", "exrot_tensor", "cv"}, float or one float for each column
        The kernel's standard deviation, or a rule of :func:`select_bandwidth`.
    standardize : bool
        Scale the columns to unit variance first. Without it, the value falls as the columns grow.
    centres, regularization, mode
        For the least-squares estimators; see :func:`fit_difference`.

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
    """The three parts of :func:`density_difference`, which is ``joint + marginal - 2 * cross``."""
    with own_threads():
        return plug_in_terms(prepare(X, measure, bandwidth), estimator)


def qmi(
    X: ArrayLike, kind: str = "euclidean", estimator: str = "auto", bandwidth: Bandwidth = "rot"
) -> float:
    """Quadratic mutual information (Principe 2010).

    ``kind="euclidean"`` is :func:`density_difference`. ``kind="cauchy_schwarz"`` is
    ``log(joint * marginal / cross**2)`` of the :func:`quadratic_terms`.
    """
    require_choice(kind, "kind", _KINDS)
    terms = quadratic_terms(X, "fd", estimator, bandwidth)
    return max(float(np.dot(_DIFFERENCE, terms if kind == "euclidean" else np.log(terms))), 0.0)


def _for_gradient(X: ArrayLike, measure: str, bandwidth: Bandwidth, standardize: bool) -> Setting:
    setting = prepare(X, measure, bandwidth, standardize=standardize)
    require_affordable(3 * exact_work(setting), "Use a subsample.")
    return setting


def density_difference_gradient(
    X: ArrayLike, measure: str = "fd", bandwidth: Bandwidth = "rot", *, standardize: bool = True
) -> np.ndarray:
    """The derivative of the exact :func:`density_difference` with respect to each standardized value.

    It has the shape of ``X``, and takes quadratic time. The bandwidth and the standardization are held
    fixed, which is right for rotations of whitened data.
    """
    return exact_gradient(_for_gradient(X, measure, bandwidth, standardize), _DIFFERENCE)


def qmi_gradient(X: ArrayLike, kind: str = "euclidean", bandwidth: Bandwidth = "rot") -> np.ndarray:
    """The derivative of :func:`qmi`, in the manner of :func:`density_difference_gradient`."""
    require_choice(kind, "kind", _KINDS)
    setting = _for_gradient(X, "fd", bandwidth, standardize=True)
    if kind == "euclidean":
        return exact_gradient(setting, _DIFFERENCE)
    return exact_gradient(setting, QuadraticTerms(*np.divide(_DIFFERENCE, exact_terms(setting))))
