"""The sets of matrices that the joint-diagonalization estimators choose from, for whitened samples.

Each gives its matrices for the fit and, for the outputs of the fit, the share that one stretch of the
recording contributes to them, from which their sampling noise is judged.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._core.threads import parallel_map
from ..jointdiag._matrices import MatrixSet, hermitian_part, symmetric_part
from ..jointdiag._sampling import resolve_pairs
from ..moments.covariances import equal_runs, lagged_covariances, lagged_sums, window_sums
from ..moments.cumulants import fourth_cumulant_matrices, third_cumulant_matrices


class Statistic(Protocol):
    """Matrices that independent sources make diagonal."""

    def whole(self, Z: np.ndarray) -> MatrixSet:
        """The matrices of the recording."""

    def part(self, Y: np.ndarray, number: int, n_parts: int) -> MatrixSet:
        """A term of their sum, for nearly independent outputs ``Y``."""


def _typed(stack: np.ndarray, pseudo: bool) -> MatrixSet:
    """The set for matrices that are Hermitian already, or are of the symmetric type."""
    if pseudo and stack.dtype.kind == "c":
        return MatrixSet(stack[:0], symmetric_part(stack))
    return MatrixSet(hermitian_part(stack), stack[:0])


def _stretch(rows: slice, number: int, n_parts: int) -> slice:
    start, length = rows.start, rows.stop - rows.start
    return slice(start + length * number // n_parts, start + length * (number + 1) // n_parts)


def _single(Z: np.ndarray) -> np.ndarray:
    """Single precision halves the work of a cumulant, and its rounding is far below the sampling error."""
    return Z.astype(np.complex64 if Z.dtype.kind == "c" else np.float32, copy=False)


@dataclass(frozen=True)
class Lagged:
    """Covariances or pseudo-covariances at some lags. ``skew`` adds any skew-Hermitian parts."""

    lags: Sequence[int]
    pseudo: bool = False
    skew: bool = True

    def _set(self, stack: np.ndarray) -> MatrixSet:
        if self.skew and not self.pseudo and stack.dtype.kind == "c":
            stack = np.concatenate([stack, -1j * stack[np.flatnonzero(self.lags)]])
        return _typed(stack, self.pseudo)

    def whole(self, Z: np.ndarray) -> MatrixSet:
        return self._set(lagged_covariances(Z, self.lags, pseudo=self.pseudo))

    def part(self, Y: np.ndarray, number: int, n_parts: int) -> MatrixSet:
        sums = lagged_sums(Y, self.lags, _stretch(slice(0, len(Y)), number, n_parts), pseudo=self.pseudo)
        return self._set(sums / (len(Y) - np.abs(self.lags))[:, None, None])


@dataclass(frozen=True)
class Windowed:
    """Covariances or pseudo-covariances in equal windows, which together weigh as much as one matrix."""

    n_windows: int
    pseudo: bool = False

    def whole(self, Z: np.ndarray) -> MatrixSet:
        return self.part(Z, 0, 1)

    def part(self, Y: np.ndarray, number: int, n_parts: int) -> MatrixSet:
        stretches = [_stretch(window, number, n_parts) for window in equal_runs(0, len(Y), self.n_windows)]
        sums = window_sums(Y, stretches, pseudo=self.pseudo)
        return _typed(sums * (np.sqrt(self.n_windows) / len(Y)), self.pseudo)


def _own_slices(products: np.ndarray) -> MatrixSet:
    """Matrix k has row k of ``products`` as its row and column k: the slice of a cumulant along output k."""
    own = np.arange(len(products))
    stack = np.zeros((len(own),) * 3, products.dtype)
    stack[own, :, own], stack[own, own] = products.conj(), products
    return MatrixSet(stack, stack[:0])


@dataclass(frozen=True)
class FourthCumulants:
    """The matrices of JADE. Of independent outputs, only the slice along each one matters."""

    weight: float = 1

    def whole(self, Z: np.ndarray) -> MatrixSet:
        stack = fourth_cumulant_matrices(_single(Z))
        stack *= self.weight
        return MatrixSet(stack, stack[:0])

    def part(self, Y: np.ndarray, number: int, n_parts: int) -> MatrixSet:
        y = Y[_stretch(slice(0, len(Y)), number, n_parts)]
        if y.dtype.kind == "c":
            pseudo_variance = (y * y).sum(axis=0) / max(len(y), 1)
            hermite = (y.real**2 + y.imag**2 - 2) * y - pseudo_variance * y.conj()
        else:
            hermite = (y * y - 3) * y
        return _own_slices(hermite.T @ y.conj() * (self.weight / len(Y)))


@dataclass(frozen=True)
class ThirdCumulants:
    """The slices of cum(z, z^H, z), which see skewed sources."""

    weight: float = 1

    def whole(self, Z: np.ndarray) -> MatrixSet:
        stack = third_cumulant_matrices(_single(Z)) * self.weight
        return MatrixSet(stack, stack[:0])

    def part(self, Y: np.ndarray, number: int, n_parts: int) -> MatrixSet:
        y = Y[_stretch(slice(0, len(Y)), number, n_parts)]
        factors = [y.real, y.imag] if y.dtype.kind == "c" else [y]
        scale = self.weight / len(Y)
        return _joined([_own_slices((y * u).T @ y.conj() * scale) for u in factors])


def _joined(sets: Sequence[MatrixSet]) -> MatrixSet:
    if len(sets) == 1:
        return sets[0]
    return MatrixSet(np.concatenate([s.hermitian for s in sets]), np.concatenate([s.symmetric for s in sets]))


def collect(statistics: Sequence[Statistic], Z: np.ndarray) -> MatrixSet:
    """All matrices of these statistics."""
    return _joined([statistic.whole(Z) for statistic in statistics])


def judge(statistics: Sequence[Statistic], Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The collinearity of each pair of outputs under these statistics, and whether it stays mixed."""
    n_parts = 32 if Y.shape[1] <= 48 else 12

    def part(number: int) -> MatrixSet:
        return _joined([statistic.part(Y, number, n_parts) for statistic in statistics])

    return resolve_pairs(parallel_map(part, range(n_parts)))
