"""Closed forms for two matrices, and the Takagi factorization behind them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._diagonalizers.matrices import MatrixSet, channel_sizes, hermitian_part, linked_groups, symmetric_part
from .._diagonalizers.mixed import solve_mixed
from .._moments.scatter import two_scatter_unmixing
from .._utils.linalg import adjoint, unit_rows
from .._utils.threads import own_threads
from ._checks import as_matrix
from ._iterative import Diagonalization

_SINGULAR = 1e-14  # the smallest singular value over the largest
_EXACT = 1e-9


class Takagi(NamedTuple):
    """``R = unitary @ diag(singular_values) @ unitary.T``, with the values in decreasing order."""

    unitary: np.ndarray
    singular_values: np.ndarray


@dataclass(frozen=True)
class ClosedForm(Diagonalization):
    """A ``Diagonalization`` of two matrices.

    Attributes
    ----------
    values : ndarray of shape (n,)
        For each row of the diagonalizer, the ratio of its two diagonal entries, in decreasing order.
        Two sources with equal values stay mixed; ``uniqueness`` lists them.
    """

    values: np.ndarray = field(kw_only=True)


def _takagi(R: np.ndarray) -> Takagi:
    n = len(R)
    if R.dtype.kind != "c":
        values, vectors = np.linalg.eigh(R)
        order, negative = np.argsort(-abs(values), kind="stable"), values < -_SINGULAR * abs(values).max()
        vectors = vectors * np.where(negative, 1j, 1) if negative.any() else vectors
        return Takagi(vectors[:, order], abs(values[order]))
    # An SVD would mix the vectors of equal values with phases that no column factor can repair.
    values, vectors = np.linalg.eigh(np.block([[R.real, R.imag], [R.imag, -R.real]]))
    leading = vectors[:, : n - 1 : -1]
    unitary, triangle = np.linalg.qr(leading[:n] + 1j * leading[n:])  # mends the columns of zero values
    return Takagi(unitary * np.exp(1j * np.angle(triangle.diagonal())), np.maximum(values[: n - 1 : -1], 0))


def takagi(matrix: ArrayLike) -> Takagi:
    """Factor a complex symmetric matrix as ``U diag(sigma) U^T``, with U unitary and sigma not negative.

    Repeated and zero singular values are fine. U is real for a real matrix, unless that has a negative
    eigenvalue, when no real U exists.

    Examples
    --------
    >>> U, sigma = takagi([[0, 1j], [1j, 0]])
    >>> np.allclose(U * sigma @ U.T, [[0, 1j], [1j, 0]])
    True
    """
    R = as_matrix(matrix, "matrix")
    if abs(R - R.T).max() > 1e-5 * abs(R).max():
        raise ValueError("matrix must equal its transpose (without conjugation). Pass (R + R.T) / 2.")
    return _takagi(symmetric_part(R))


def _balanced(first: ArrayLike, second: ArrayLike, names: tuple[str, str]) -> tuple[np.ndarray, ...]:
    """Both matrices in one dtype and with their channels brought to one size, and those sizes."""
    one, other = as_matrix(first, names[0]), as_matrix(second, names[1])
    if one.shape != other.shape:
        raise ValueError(f"{names[0]} has shape {one.shape} and {names[1]} {other.shape}; they must agree.")
    both = np.stack([one, other])
    size = channel_sizes(both)
    return *(both / size / size[:, None]), size


def _require_invertible(matrix: np.ndarray, name: str) -> None:
    if (rank := np.linalg.matrix_rank(matrix, rtol=_SINGULAR)) < len(matrix):
        raise ValueError(
            f"{name} must be invertible, but is singular, with rank {rank} of {len(matrix)}. "
            "joint_diagonalize needs no single matrix to be invertible."
        )


def _diagonal(B: np.ndarray, matrix: np.ndarray, *, symmetric: bool) -> np.ndarray:
    return np.vecdot(B.conj() if symmetric else B, B @ matrix)


def _mended(B: np.ndarray, matrices: MatrixSet) -> Diagonalization:
    """The eigenvectors B. Groups that equal or complex eigenvalues couple are left to the iteration."""
    is_real, n_iter, converged = matrices.hermitian.dtype.kind != "c", 0, True
    B = unit_rows(B) if np.linalg.cond(B) < 1 / _EXACT else np.eye(len(B), dtype=B.dtype)
    sizes = abs(matrices.transformed(B).stack).max(axis=0)
    for group in linked_groups(sizes > _EXACT * np.minimum.outer(sizes.diagonal(), sizes.diagonal())):
        rows = np.vstack([B[group].real, B[group].imag]) if is_real else B[group]
        basis = np.linalg.svd(rows, full_matrices=False).Vh[: len(group)]
        with own_threads():
            search = solve_mixed(matrices.transformed(basis), max_iter=2000, tol=_EXACT)
        B[group] = search.estimate @ basis
        n_iter, converged = n_iter + search.n_iter, converged and search.converged
    return Diagonalization(B.real if is_real else B, n_iter, converged, matrices)


def _ordered(
    result: Diagonalization, unit: np.ndarray, values: np.ndarray, size: np.ndarray, matrices: MatrixSet
) -> ClosedForm:
    """The rows divided by the roots of ``unit`` and sorted by their values, for the unbalanced matrices."""
    order = np.argsort(-values.real, kind="stable")
    B = (result.diagonalizer / np.sqrt(unit)[:, None])[order] / size
    original = matrices.transformed(np.diag(size))
    return ClosedForm(B, result.n_iter, result.converged, original, values=values[order])


def gevd(first: ArrayLike, second: ArrayLike, *, symmetric: bool = False) -> ClosedForm:
    """Diagonalize two matrices of one type, by their generalized eigenvectors.

    Parameters
    ----------
    first : array of shape (n, n)
        Invertible. Its diagonal entries get the modulus 1.
    second : array of shape (n, n)
    symmetric : bool
        Whether both are of the form ``A D A^T``, and not ``A D A^H``.

    Examples
    --------
    >>> gevd([[2, 1], [1, 1]], [[5, 1], [1, 1]]).values.round(9).tolist()
    [4.0, 1.0]
    """
    C1, C2, size = _balanced(first, second, ("first", "second"))
    _require_invertible(C1, "first")
    both = np.stack([C1, C2])
    matrices = MatrixSet.prepared(both[:0], both) if symmetric else MatrixSet.prepared(both)
    if len(matrices.hermitian) == 2 and np.linalg.eigvalsh(matrices.hermitian[0])[0] > 0:
        result = Diagonalization(two_scatter_unmixing(*matrices.hermitian), 0, True, matrices)
    else:
        result = _mended(np.linalg.eig(np.linalg.solve(C1.T, C2.T)).eigenvectors.T, matrices)
    d1, d2 = (_diagonal(result.diagonalizer, C, symmetric=symmetric) for C in both)
    values = (d2 / d1).real if len(matrices.hermitian) == 2 else d2 / d1
    return _ordered(result, abs(d1), values, size, matrices)


def sut(hermitian: ArrayLike, symmetric: ArrayLike) -> ClosedForm:
    """The strong uncorrelating transform: ``B C B^H = I`` and ``B R B^T = diag(values)``.

    For a covariance C and a pseudo-covariance R the values are the circularity coefficients. They are
    not negative, unless all input is real.

    Parameters
    ----------
    hermitian : array of shape (n, n)
        C, positive definite.
    symmetric : array of shape (n, n)
        R.

    References
    ----------
    Eriksson and Koivunen (2006), *Complex random vectors and ICA models: identifiability, uniqueness,
    and separability*, IEEE Transactions on Information Theory 52.

    Examples
    --------
    >>> A = np.array([[1, 2j], [1 + 1j, 1]])
    >>> sut(A @ A.conj().T, A @ np.diag([0.2j, 0.8]) @ A.T).values.round(9).tolist()
    [0.8, 0.2]
    """
    C, R, size = _balanced(hermitian, symmetric, ("hermitian", "symmetric"))
    C, R = hermitian_part(C), symmetric_part(R)
    power, axes = np.linalg.eigh(C)
    if power[0] <= _SINGULAR * power[-1]:
        raise ValueError(
            "hermitian must be positive definite, but is singular or indefinite. "
            "put takes such a matrix, if symmetric is invertible."
        )
    white = adjoint(axes / np.sqrt(power))
    R_white = symmetric_part(white @ R @ white.T)
    U, values = _takagi(R_white) if R.dtype.kind == "c" else np.linalg.eigh(R_white)[::-1]
    matrices = MatrixSet.prepared(C[None], R[None])
    return _ordered(
        Diagonalization(adjoint(U) @ white, 0, True, matrices), np.ones(len(C)), values, size, matrices
    )


def put(hermitian: ArrayLike, symmetric: ArrayLike) -> ClosedForm:
    """The pseudo-uncorrelating transform: ``B R B^T = I`` and ``B C B^H = diag(values)``.

    Unlike ``sut`` it takes any C, such as a lagged covariance. The values must differ in modulus.
    If all input is real, ``B R B^T`` keeps the signs of the eigenvalues of R.

    Parameters
    ----------
    hermitian : array of shape (n, n)
        C, of the form ``A D A^H``; it may be indefinite or singular.
    symmetric : array of shape (n, n)
        R, invertible.

    References
    ----------
    Kleinsteuber and Shen (2013), *Uniqueness analysis of non-unitary matrix joint diagonalization*,
    IEEE Transactions on Signal Processing 61.

    Examples
    --------
    >>> A = np.array([[1, 2j], [1 + 1j, 1]])
    >>> put(A @ np.diag([-0.5, 0.7]) @ A.conj().T, A @ A.T).values.round(9).tolist()
    [0.7, -0.5]
    """
    C, R, size = _balanced(hermitian, symmetric, ("hermitian", "symmetric"))
    R = symmetric_part(R)
    _require_invertible(R, "symmetric")
    if R.dtype.kind != "c":
        return gevd(symmetric, hermitian)
    U, sigma = _takagi(R)
    white = adjoint(U / np.sqrt(sigma))
    C_white = white @ C @ adjoint(white)
    matrices = MatrixSet.prepared(C[None], R[None])
    result = _mended(np.linalg.eig(C_white @ C_white.T).eigenvectors.T @ white, matrices)
    t = _diagonal(result.diagonalizer, R, symmetric=True)
    values = _diagonal(result.diagonalizer, C, symmetric=False) / abs(t)
    return _ordered(result, t, values.real if len(matrices.hermitian) == 1 else values, size, matrices)
