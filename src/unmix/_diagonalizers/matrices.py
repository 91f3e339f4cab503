"""Sets of matrices: the contractions that every solver is made of, and starts in general position."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self, TypeVar

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._backend import add_up, equal_slices
from .._utils.linalg import adjoint
from .._utils.threads import parallel_map

Result = TypeVar("Result")

_CHUNK_VALUES = 2**16  # a chunk of matrices and its product with B stay in the cache
_VANISHING = 1e-14  # of the rest of a matrix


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


def map_stack(function: Callable[[slice], Result], stack: np.ndarray) -> list[Result]:
    """``function`` of each group of matrices that fits the cache, side by side."""
    if stack.size <= _CHUNK_VALUES:
        return [function(slice(None))]
    count = min(2 * -(-stack.size // (2 * _CHUNK_VALUES)), max(len(stack) // 2, 1))
    return parallel_map(function, equal_slices(len(stack), count))


def contract(
    stack: np.ndarray,
    B: np.ndarray,
    right: np.ndarray,
    weigh: Callable[[np.ndarray, slice], np.ndarray] = lambda d, _: d.conj(),
    *,
    squares: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """For M_a = B C_a right^T: the diagonals d, ``(n_matrices, n)``, and Y_kl = sum_a M_a[k, l] w_al.

    The weights w of some of the matrices are ``weigh(d[chunk], chunk)``. With ``squares``, sum_a M_a M_a^H
    stands to the right of Y. No M_a is formed, which saves half of the arithmetic.
    """
    n = len(B)
    diagonals = np.empty((len(stack), n), B.dtype)

    def partial_sum(chunk: slice) -> np.ndarray:
        half = (right @ stack[chunk].reshape(-1, n).T).reshape(n, -1, n)
        diagonals[chunk] = d = np.matvec(half, B).T
        sums = np.matvec(half.mT, weigh(d, chunk).T)
        if not squares:
            return sums
        rows = half.reshape(-1, n)
        return np.vstack([sums, B.conj() @ (rows.conj().T @ rows)])

    return diagonals, B @ add_up(map_stack(partial_sum, stack)).T


def congruent(
    stack: np.ndarray, B: np.ndarray, right: np.ndarray, part: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> np.ndarray:
    """``part(B C right^T)`` for each matrix C."""
    moved = np.empty((len(stack), len(B), len(B)), np.result_type(stack, B))

    def fill(chunk: slice) -> None:
        moved[chunk] = part(B @ (stack[chunk].reshape(-1, B.shape[1]) @ right.T).reshape(-1, *B.T.shape))

    if len(stack):
        map_stack(fill, stack)
    return moved


@dataclass(frozen=True)
class MatrixSet:
    """Exactly Hermitian and exactly symmetric matrices of one size and dtype. Either stack may be empty.

    A real set has Hermitian matrices only, for there the two types are one.
    """

    hermitian: np.ndarray
    symmetric: np.ndarray

    @classmethod
    def of(cls, stack: np.ndarray, *, symmetric: bool = False) -> Self:
        """The set of matrices that are already exactly Hermitian, or else exactly ``symmetric``."""
        return cls(stack[:0], stack) if symmetric else cls(stack, stack[:0])

    @classmethod
    def joined(cls, sets: Sequence[Self]) -> Self:
        """All matrices of these sets."""
        return cls(np.concatenate([s.hermitian for s in sets]), np.concatenate([s.symmetric for s in sets]))

    @classmethod
    def prepared(cls, hermitian: np.ndarray, symmetric: np.ndarray | None = None) -> Self:
        """The set for any matrices of the two types."""
        if symmetric is None or not len(symmetric):
            return cls.of(hermitian_parts(hermitian))
        if hermitian.dtype.kind != "c" and symmetric.dtype.kind != "c":
            return cls.prepared(np.concatenate([hermitian, symmetric]))
        return cls(hermitian_parts(hermitian.astype(complex)), symmetric_part(symmetric.astype(complex)))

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

    def correlate(self, B: np.ndarray, *, squares: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """h, t and, summed over both types, the Y of ``contract`` for the weights conj(d)."""
        h, Y = contract(self.hermitian, B, B.conj(), squares=squares)
        if not len(self.symmetric):
            return h.real, h[:0], Y
        t, more = contract(self.symmetric, B, B, squares=squares)
        return h.real, t, Y + more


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


def linked_groups(links: np.ndarray) -> list[list[int]]:
    """The connected sets of two or more, given a boolean matrix of the pairs that are linked."""
    if not links.any():
        return []
    _, labels = connected_components(links, directed=False)
    return [np.flatnonzero(labels == label).tolist() for label in np.flatnonzero(np.bincount(labels) > 1)]
