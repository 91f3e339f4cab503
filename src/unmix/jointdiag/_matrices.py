"""Sets of matrices: their check, and the few contractions that every solver is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._blocks import add_up
from .._core.checks import working_type
from .._core.linalg import adjoint
from .._core.threads import parallel_map
from ..moments.covariances import equal_runs

Result = TypeVar("Result")

_CHUNK_VALUES = 2**16  # a chunk of matrices and its product with B stay in the cache
_VANISHING = 1e-14  # of the rest of a matrix


def as_numbers(values: ArrayLike, name: str, form: str) -> np.ndarray:
    """``values`` as a finite array in double precision. ``form`` describes the shape that it should have."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must have the shape {form}, but its items differ in size.") from None
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name} must hold numbers, not values of type {array.dtype}.")
    if not (finite := np.isfinite(array)).all():
        raise ValueError(f"{name} contains NaN or infinity, first at {np.argwhere(~finite)[0].tolist()}.")
    return array.astype(working_type(array), copy=False)


def as_matrix(matrix: ArrayLike, name: str) -> np.ndarray:
    """One square matrix."""
    array = as_numbers(matrix, name, "(n, n)")
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise ValueError(f"{name} must be one square matrix, but has shape {array.shape}.")
    return array


def as_stack(matrices: ArrayLike, name: str) -> np.ndarray:
    """One or more square matrices."""
    array = as_numbers(matrices, name, "(n_matrices, n, n)")
    if array.ndim != 3 or array.shape[1] != array.shape[2] or not array.size:
        hint = " Put a single matrix in a list." if array.ndim == 2 else ""
        raise ValueError(
            f"{name} must be a stack of square matrices, (n_matrices, n, n), "
            f"but has shape {array.shape}.{hint}"
        )
    return array


def is_absent(family: ArrayLike | None) -> bool:
    """Whether a family of matrices, or of diagonals, was left out or is empty."""
    return family is None or getattr(family, "shape", ())[:1] == (0,) or (type(family) is list and not family)


def hermitian_part(matrices: np.ndarray) -> np.ndarray:
    """(C + C^H) / 2, of a matrix or of each in a stack."""
    total = matrices + adjoint(matrices)
    total *= 0.5
    return total


def symmetric_part(matrices: np.ndarray) -> np.ndarray:
    """(R + R^T) / 2, of a matrix or of each in a stack."""
    return (matrices + matrices.mT) * 0.5


def hermitian_parts(stack: np.ndarray) -> np.ndarray:
    """Hermitian matrices with the same diagonalizer: of each complex C, also any (C - C^H) / 2i."""
    first = hermitian_part(stack)
    if stack.dtype.kind != "c":
        return first
    second = (first - stack) * 1j
    needed = abs(second).max(axis=(1, 2), initial=0) > _VANISHING * abs(first).max(axis=(1, 2), initial=0)
    return np.concatenate([first, second[needed]])


def channel_sizes(stack: np.ndarray) -> np.ndarray:
    """Positive factors that bring the rows and columns of the matrices to one size, whatever their units."""
    size = np.sqrt(abs(stack.diagonal(0, 1, 2)).max(axis=0))
    size[size == 0] = size.max() or np.sqrt(abs(stack).max()) or 1
    return size


@lru_cache(maxsize=8)
def fixed_rotation(n: int) -> np.ndarray:
    """An orthogonal matrix in general position: no symmetry of a problem makes it a stationary point."""
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((n, n))).Q
    rotation.flags.writeable = False
    return rotation


@lru_cache(maxsize=8)
def fixed_weights(count: int) -> np.ndarray:
    """Pseudo-random numbers, the same on every call."""
    weights = np.random.default_rng(0).standard_normal(count)
    weights.flags.writeable = False
    return weights


def generic_axes(hermitian: np.ndarray) -> np.ndarray:
    """A unitary start: as rows, the eigenvectors of a fixed pseudo-random combination of the matrices.

    A slight tilt decides between equal eigenvalues, so that neither rounding nor a symmetry does.
    """
    n, tilt = hermitian.shape[1], fixed_rotation(hermitian.shape[1])
    combination = (fixed_weights(len(hermitian)) @ hermitian.reshape(-1, n * n)).reshape(n, n)
    combination += (tilt * np.arange(n)) @ tilt.T * (1e-6 * abs(combination).max() / n or 1)
    return adjoint(np.linalg.eigh(combination).eigenvectors)


def map_chunks(function: Callable[[slice], Result], stack: np.ndarray) -> list[Result]:
    """``function`` of each run of matrices that fits the cache, side by side."""
    if stack.size <= _CHUNK_VALUES:
        return [function(slice(None))]
    count = min(2 * -(-stack.size // (2 * _CHUNK_VALUES)), max(len(stack) // 2, 1))
    return parallel_map(function, equal_runs(0, len(stack), count))


def contract(
    stack: np.ndarray, B: np.ndarray, right: np.ndarray, weigh: Callable[[np.ndarray, slice], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For M_a = B C_a right^T: the diagonals d, ``(n_matrices, n)``, and Y_kl = sum_a M_a[k, l] w_al.

    The weights w of some of the matrices are ``weigh(d[chunk], chunk)``. No M_a is formed, which saves
    half of the arithmetic.
    """
    n = len(B)
    diagonals = np.empty((len(stack), n), B.dtype)

    def partial_sum(chunk: slice) -> np.ndarray:
        half = (right @ stack[chunk].reshape(-1, n).T).reshape(n, -1, n)
        diagonals[chunk] = d = np.matvec(half, B).T
        return np.matvec(half.mT, weigh(d, chunk).T)

    return diagonals, B @ add_up(map_chunks(partial_sum, stack)).T


def congruent(
    stack: np.ndarray, B: np.ndarray, right: np.ndarray, part: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """``part(B C right^T)`` for each matrix C."""
    moved = np.empty(stack.shape, np.result_type(stack, B))

    def fill(chunk: slice) -> None:
        moved[chunk] = part(B @ (stack[chunk].reshape(-1, len(B)) @ right.T).reshape(-1, *B.shape))

    if len(stack):
        map_chunks(fill, stack)
    return moved


@dataclass(frozen=True)
class MatrixSet:
    """Exactly Hermitian and exactly symmetric matrices of one size and dtype. Either stack may be empty.

    A real set has Hermitian matrices only, for there the two types are one.
    """

    hermitian: np.ndarray
    symmetric: np.ndarray

    @classmethod
    def prepared(cls, hermitian: np.ndarray, symmetric: np.ndarray | None = None) -> Self:
        """The set for any matrices of the two types."""
        if symmetric is None or not len(symmetric):
            return cls(hermitian_parts(hermitian), hermitian[:0])
        if hermitian.dtype.kind != "c" and symmetric.dtype.kind != "c":
            return cls.prepared(np.concatenate([hermitian, symmetric]))
        return cls(hermitian_parts(hermitian.astype(complex)), symmetric_part(symmetric.astype(complex)))

    @classmethod
    def checked(cls, hermitian: ArrayLike | None, symmetric: ArrayLike | None) -> Self:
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
        return cls.prepared(
            stacks.get("hermitian", np.empty((0, sizes[0], sizes[0]))), stacks.get("symmetric")
        )

    @property
    def n(self) -> int:
        """The size of each matrix."""
        return self.hermitian.shape[1]

    @property
    def stack(self) -> np.ndarray:
        """All matrices, the Hermitian ones first."""
        return np.concatenate([self.hermitian, self.symmetric]) if len(self.symmetric) else self.hermitian

    def transformed(self, B: np.ndarray) -> Self:
        """Every B C B^H and B R B^T, exactly symmetric, since a collinear pair magnifies any lack of it."""
        return type(self)(
            congruent(self.hermitian, B, B.conj(), hermitian_part),
            congruent(self.symmetric, B, B, symmetric_part),
        )

    def diagonals(self) -> tuple[np.ndarray, np.ndarray]:
        """h, real, and t: the diagonals of the two stacks, each ``(n_matrices, n)``."""
        return self.hermitian.diagonal(0, 1, 2).real, self.symmetric.diagonal(0, 1, 2)

    def correlate(self, B: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the transformed set: h, t and Y_kl = sum_a M_a[k, l] conj(M_a[l, l]), over both types."""
        h, Y = contract(self.hermitian, B, B.conj(), lambda d, _: d.conj())
        if not len(self.symmetric):
            return h.real, h[:0], Y
        t, more = contract(self.symmetric, B, B, lambda d, _: d.conj())
        return h.real, t, Y + more
