"""Slices of cumulants of orders three and four, as statistics of whitened samples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._diagonalizers.matrices import MatrixSet, hermitian_parts, symmetric_part
from ..._moments.covariances import lagged_covariances, products_by_segment
from ..._moments.cumulants import cross_cumulant_slices, fourth_cumulant_matrices, third_cumulant_matrices
from .sampling_noise import N_SEGMENTS, Spread, energies
from .statistics import Measured


def _single(Z: np.ndarray) -> np.ndarray:
    """Single precision halves the work of a cumulant, and its rounding is far below the sampling error."""
    return Z.astype(np.complex64 if Z.dtype.kind == "c" else np.float32, copy=False)


def _spread_of_rows(rows: np.ndarray, own: np.ndarray, symmetric: bool = False) -> Spread:
    """The spread of the slices of a cumulant along each output k, from each segment's term of their row k.

    ``own`` is their entry (k, k). Independent outputs give no other slice a diagonal, and these no other
    entry that bears on B.
    """
    energy, on_diagonal = energies(rows, symmetric)
    correlations = rows.mT * own.conj() if symmetric else rows.mT.conj() * own
    return Spread.unweighted(
        np.diag(own), correlations, energy + energy.T, on_diagonal + on_diagonal.T, symmetric
    )


def _own_slices(
    feature: Callable[[np.ndarray], np.ndarray], Z: np.ndarray, W: np.ndarray, weight: float
) -> Spread:
    """The spread of the slices whose row k is E feature(y_k) y^H."""

    def factors(times: slice) -> list[tuple[np.ndarray, np.ndarray]]:
        Y = Z[times] @ np.ascontiguousarray(W.T)
        return [(feature(Y), Y.conj())]

    rows = products_by_segment(factors, Z, N_SEGMENTS, 1)[:, 0] * (weight / len(Z))
    return _spread_of_rows(rows, rows.diagonal(0, 1, 2).sum(axis=0).real)


def _real_cube(y: np.ndarray) -> np.ndarray:
    return (y * y - 3) * y


def _complex_cube(y: np.ndarray, square: np.ndarray) -> np.ndarray:
    """|y|^2 y, less what a Gaussian of unit variance and with E y^2 = ``square`` would give."""
    return (y.real**2 + y.imag**2 - 2) * y - square * y.conj()


@dataclass(frozen=True)
class FourthCumulants:
    """The matrices of JADE."""

    weight: float = 1

    def measure(self, Z: np.ndarray) -> Measured:
        stack = fourth_cumulant_matrices(_single(Z))
        stack *= self.weight
        if Z.dtype.kind != "c":
            return Measured(MatrixSet.of(stack), lambda W: [_own_slices(_real_cube, Z, W, self.weight)])
        R = lagged_covariances(Z, [0], pseudo=True)[0]

        def spreads(W: np.ndarray) -> list[Spread]:
            return [_own_slices(partial(_complex_cube, square=(W @ R * W).sum(axis=1)), Z, W, self.weight)]

        return Measured(MatrixSet.of(stack), spreads)


@dataclass(frozen=True)
class ThirdCumulants:
    """The slices of cum(z, z^H, z), which see skewed sources."""

    weight: float = 1

    def measure(self, Z: np.ndarray) -> Measured:
        features = [lambda y: y * y.real, lambda y: y * y.imag] if Z.dtype.kind == "c" else [np.square]
        return Measured(
            MatrixSet.of(third_cumulant_matrices(_single(Z)) * self.weight),
            lambda W: [_own_slices(feature, Z, W, self.weight) for feature in features],
        )


@dataclass(frozen=True)
class CrossCumulants:
    """The slices of a cumulant with any pattern of conjugation, whose arguments after the second are lagged.

    ``conjugate`` has an entry for each argument after the first. (0, 0) sees a 3-fold symmetry of the phase,
    (0, 0, 0) a 4-fold one and (0, 0, 1) a 2-fold one. With a lag, (1, 0, 1) sees clusters of volatility.
    """

    conjugate: tuple[int, ...]
    lag: int = 0
    weight: float = 1

    def _arguments(self, Z: np.ndarray) -> list[np.ndarray]:
        early, late = Z[: len(Z) - abs(self.lag)], Z[abs(self.lag) :]
        now, then = (early, late) if self.lag >= 0 else (late, early)
        others = zip(self.conjugate, (now, then, then), strict=False)
        return [now, *(z.conj() if conjugated else z for conjugated, z in others)]

    def measure(self, Z: np.ndarray) -> Measured:
        symmetric = Z.dtype.kind == "c" and not self.conjugate[0]
        stack = self.weight * cross_cumulant_slices(*self._arguments(_single(Z)))
        stack = symmetric_part(stack) if symmetric else hermitian_parts(stack)

        def spreads(W: np.ndarray) -> list[Spread]:
            a, b, c, *fourth = self._arguments(Z @ W.T)
            feature = a * c
            for d in fourth:  # less the three terms of a Gaussian
                feature = (feature - feature.mean(axis=0)) * d
                feature -= (c * d).mean(axis=0) * a + (a * d).mean(axis=0) * c
            rows = products_by_segment(lambda times: [(feature[times], b[times])], b, N_SEGMENTS, 1)[:, 0]
            rows *= self.weight / len(b)
            return [_spread_of_rows(rows, rows.diagonal(0, 1, 2).sum(axis=0), symmetric)]

        return Measured(MatrixSet.of(stack, symmetric=symmetric), spreads)
