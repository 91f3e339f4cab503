"""The iterative joint diagonalizers as users call them, and the result that all diagonalizers return."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._diagonalizers.matrices import MatrixSet, hermitian_part, map_stack
from .._diagonalizers.mixed import solve_mixed
from .._diagonalizers.pham import solve_pham
from .._diagonalizers.unitary import solve_unitary
from .._optimize import Solution, Status
from .._utils.linalg import adjoint
from .._utils.threads import own_threads
from .._utils.validation import require_count, require_positive
from ._checks import as_matrix, as_numbers, as_stack, is_absent
from ._uniqueness import Uniqueness, verdict

_SINGULAR = 1e-13


@dataclass(frozen=True)
class Diagonalization:
    """A diagonalizer, with the means to judge it.

    Attributes
    ----------
    diagonalizer : ndarray of shape (n, n)
        The B of ``B C B^H`` and ``B R B^T``.
    n_iter : int
        0 for a closed form.
    converged : bool
    """

    diagonalizer: np.ndarray
    n_iter: int
    converged: bool
    _matrices: MatrixSet = field(repr=False)
    _unitary: bool = field(default=False, repr=False)

    @cached_property
    def _transformed(self) -> MatrixSet:
        return self._matrices.transformed(self.diagonalizer)

    @cached_property
    def residual(self) -> float:
        """The norm of all that is left off the diagonals, over the norm of the diagonals."""
        sizes, on = abs(self._transformed.stack), np.eye(self._matrices.n, dtype=bool)
        sizes /= sizes.max() or 1
        return float(np.linalg.norm(sizes[:, ~on]) / (np.linalg.norm(sizes[:, on]) or 1))

    @cached_property
    def uniqueness(self) -> Uniqueness:
        """The verdict on the diagonals that were found, taken as exact."""
        h, t = self._transformed.diagonals()
        if self._unitary:  # to be unitary is to keep the identity diagonal
            h = np.vstack([np.full(h.shape[1], abs(h).max() or 1), h])
        return verdict(h, t, 1e-12)


def _conclude(search: Solution, matrices: MatrixSet, name: str, *, unitary: bool = False) -> Diagonalization:
    """The result of the public function ``name``, with a warning if it did not converge."""
    if not search.converged:
        from sklearn.exceptions import ConvergenceWarning  # slow to import

        advice = "Raise max_iter, or check that the matrices share a diagonalizer."
        warnings.warn(
            f"{name} stopped after {search.n_iter} steps, "
            f"when a step still had the size {search.residual:.2g}. "
            + ("Rounding allows no better: raise tol." if search.status is Status.STALLED else advice),
            ConvergenceWarning,
            stacklevel=3,
        )
    return Diagonalization(search.estimate, search.n_iter, search.converged, matrices, unitary)


def _matrix_set(hermitian: ArrayLike | None, symmetric: ArrayLike | None) -> MatrixSet:
    """The set for a user's arguments."""
    given = {"hermitian": hermitian, "symmetric": symmetric}
    stacks = {name: as_stack(stack, name) for name, stack in given.items() if not is_absent(stack)}  # type: ignore[arg-type]
    sizes = [stack.shape[1] for stack in stacks.values()]
    if not sizes:
        raise ValueError("There are no matrices to diagonalize. Pass hermitian, symmetric or both.")
    if sizes[0] != sizes[-1]:
        raise ValueError(
            f"The hermitian matrices are {sizes[0]} x {sizes[0]} and the symmetric ones "
            f"{sizes[1]} x {sizes[1]}, but all must have one size."
        )
    return MatrixSet.prepared(
        stacks.get("hermitian", np.empty((0, sizes[0], sizes[0]))), stacks.get("symmetric")
    )


def joint_diagonalize(
    hermitian: ArrayLike | None = None,
    symmetric: ArrayLike | None = None,
    *,
    max_iter: int = 2000,
    tol: float = 1e-9,
) -> Diagonalization:
    """An invertible B that makes every ``B C B^H`` and every ``B R B^T`` as diagonal as it can.

    No matrix need be definite. To give one more weight, scale it; whiten the data before estimating
    matrices of different kinds, so that they are comparable. Each row of B is scaled so that the squares
    of its diagonal entries sum to 1.

    Parameters
    ----------
    hermitian : array of shape (n_matrices, n, n), optional
        Matrices of the form ``A D A^H``. D may be complex, as in a lagged covariance.
    symmetric : array of shape (n_matrices, n, n), optional
        Matrices of the form ``A D A^T``. If all input is real, so is B, and the two types are one.
    max_iter : int
    tol : float
        It stops when a step would add less than this much of any row to another.

    References
    ----------
    Tichavsky and Yeredor (2009), *Fast approximate joint diagonalization incorporating weight matrices*,
    IEEE Transactions on Signal Processing 57, for the Gauss-Newton step with Hermitian matrices.

    Examples
    --------
    >>> A = np.array([[1, 2j], [1 + 1j, 1]])
    >>> result = joint_diagonalize([A @ A.conj().T], [A @ np.diag([0.8, 0.2]) @ A.T])
    >>> result.residual < 1e-12, result.uniqueness.unique
    (True, True)
    """
    matrices = _matrix_set(hermitian, symmetric)
    with own_threads():
        search = solve_mixed(
            matrices, max_iter=require_count(max_iter, "max_iter"), tol=require_positive(tol, "tol")
        )
    return _conclude(search, matrices, "joint_diagonalize")


def unitary_diagonalize(hermitian: ArrayLike, *, max_iter: int = 2000, tol: float = 1e-8) -> Diagonalization:
    """The unitary U that leaves the least energy off the diagonals of every ``U C U^H``.

    This is the diagonalizer of JADE and SOBI, for statistics of whitened data. It rotates all pairs of
    rows at once, by a quasi-Newton descent, and ends where no Jacobi rotation would gain.

    Parameters
    ----------
    hermitian : array of shape (n_matrices, n, n)
        They need not be Hermitian themselves: see ``joint_diagonalize``.
    max_iter : int
    tol : float
        It stops when no pair would rotate by this many radians.

    References
    ----------
    Cardoso and Souloumiac (1996), *Jacobi angles for simultaneous diagonalization*, SIAM Journal on
    Matrix Analysis and Applications 17.

    Examples
    --------
    >>> U = unitary_diagonalize([[[3, -1], [-1, 3]], [[3, 1], [1, 3]]]).diagonalizer
    >>> abs(U).round(3).tolist()
    [[0.707, 0.707], [0.707, 0.707]]
    """
    matrices = MatrixSet.prepared(as_stack(hermitian, "hermitian"))
    with own_threads():
        search = solve_unitary(
            matrices.hermitian, max_iter=require_count(max_iter, "max_iter"), tol=require_positive(tol, "tol")
        )
    return _conclude(search, matrices, "unitary_diagonalize", unitary=True)


def _least_pivot(stack: np.ndarray) -> float:
    """The smallest share of a channel's variance that earlier channels leave unexplained, or 0."""
    try:
        pivots = np.linalg.cholesky(stack).diagonal(0, 1, 2).real ** 2
    except np.linalg.LinAlgError:
        return 0.0
    return float((pivots / stack.diagonal(0, 1, 2).real).min())


def _positive_definite(hermitian: ArrayLike) -> np.ndarray:
    stack = hermitian_part(as_stack(hermitian, "hermitian"))
    if min(map_stack(lambda chunk: _least_pivot(stack[chunk]), stack)) < _SINGULAR:
        values = np.linalg.eigvalsh(stack)
        worst = (values[:, 0] / np.maximum(abs(values).max(axis=1), np.finfo(float).tiny)).argmin()
        raise ValueError(
            f"Pham's criterion needs positive definite matrices, but matrix {worst} is singular or "
            f"indefinite: its eigenvalues run from {values[worst, 0]:.3g} to {values[worst, -1]:.3g}. "
            "joint_diagonalize takes such matrices."
        )
    return stack


def _normalized_weights(weights: ArrayLike | None, n_matrices: int) -> np.ndarray:
    array = np.ones(n_matrices) if weights is None else as_numbers(weights, "weights", "(n_matrices,)")
    if array.shape != (n_matrices,) or array.dtype.kind == "c" or array.min() < 0 or not array.any():
        raise ValueError(
            f"weights must be {n_matrices} numbers, one a matrix, none negative and not all zero."
        )
    return array / array.sum()


def pham_criterion(B: ArrayLike, hermitian: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The weighted mean of ``log det diag(D) - log det D`` over ``D = B C B^H``; 0 if all are diagonal.

    Examples
    --------
    >>> round(pham_criterion(np.eye(2), [[[1, 0.6], [0.6, 1]]]), 4)
    0.4463
    """
    stack, rows = _positive_definite(hermitian), as_matrix(B, "B")
    if rows.shape != stack.shape[1:]:
        raise ValueError(f"B has shape {rows.shape}, but the matrices have shape {stack.shape[1:]}.")
    D = rows @ stack @ adjoint(rows)
    gaps = np.log(D.diagonal(0, 1, 2).real).sum(axis=1) - np.linalg.slogdet(D).logabsdet
    return float(_normalized_weights(weights, len(stack)) @ gaps)


def pham_diagonalize(
    hermitian: ArrayLike, weights: ArrayLike | None = None, *, max_iter: int = 2000, tol: float = 1e-6
) -> Diagonalization:
    """The B that minimizes ``pham_criterion``, scaled so that the mean matrix gets a unit diagonal.

    For the covariances of windows, weighted by their lengths, this is the maximum-likelihood separation
    of Gaussian sources whose variances change from window to window.

    Parameters
    ----------
    hermitian : array of shape (n_matrices, n, n)
        Positive definite.
    weights : array of shape (n_matrices,), optional
    max_iter : int
    tol : float
        It stops when a step would add less than this much of any row to another.

    References
    ----------
    Pham (2001), *Joint approximate diagonalization of positive definite Hermitian matrices*, SIAM Journal
    on Matrix Analysis and Applications 22. Ablin, Cardoso and Gramfort (2019), *Beyond Pham's algorithm
    for joint diagonalization*, ESANN.

    Examples
    --------
    >>> matrices = [[[2, 1], [1, 1]], [[5, 1], [1, 1]]]
    >>> pham_criterion(pham_diagonalize(matrices).diagonalizer, matrices) < 1e-12
    True
    """
    with own_threads():
        stack = _positive_definite(hermitian)
        search = solve_pham(
            stack,
            _normalized_weights(weights, len(stack)),
            max_iter=require_count(max_iter, "max_iter"),
            tol=require_positive(tol, "tol"),
        )
    return _conclude(search, MatrixSet.of(stack), "pham_diagonalize")
