"""The sets of matrices that the joint-diagonalization estimators choose from, for whitened samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._blocks import pieces
from .._core.linalg import adjoint
from .._core.threads import parallel_map
from ..jointdiag._matrices import MatrixSet, hermitian_part, map_chunks, symmetric_part
from ..jointdiag._sampling import N_STRETCHES, Scatter, resolve_pairs
from ..moments.covariances import equal_runs, lagged_covariances, lagged_sums
from ..moments.cumulants import fourth_cumulant_matrices, third_cumulant_matrices

_SILENCE = 1e-8  # of its mean: the floor of a variance in a window
_LEAST_RUN = 8
_TERM_VALUES = 2**22
_THREADED_VALUES = 2**17


class Statistic(Protocol):
    """Matrices that independent sources make diagonal."""

    def matrices(self, Z: np.ndarray) -> MatrixSet:
        """Those of the recording."""

    def scatters(self, Y: np.ndarray) -> list[Scatter]:
        """Their sampling noise, for the outputs of a fit."""


def _of_one_type(stack: np.ndarray, symmetric: bool = False) -> MatrixSet:
    return MatrixSet(stack[:0], stack) if symmetric else MatrixSet(stack, stack[:0])


def _by_stretch(function: Callable[[slice], np.ndarray], Y: np.ndarray) -> np.ndarray:
    stretches = equal_runs(0, len(Y), N_STRETCHES)
    threaded = Y.size > _THREADED_VALUES
    return np.stack(parallel_map(function, stretches) if threaded else [*map(function, stretches)])


def _energy(terms: np.ndarray) -> np.ndarray:
    """The squared moduli of ``(_, _, n, n)`` terms, summed over the second axis."""
    return np.einsum("abkl,abkl->akl", terms, terms.conj()).real


def _single(Z: np.ndarray) -> np.ndarray:
    """Single precision halves the work of a cumulant, and its rounding is far below the sampling error."""
    return Z.astype(np.complex64 if Z.dtype.kind == "c" else np.float32, copy=False)


@dataclass(frozen=True)
class Lagged:
    """Covariances or pseudo-covariances at some lags. ``skew`` adds any skew-Hermitian parts."""

    lags: Sequence[int]
    pseudo: bool = False
    skew: bool = True

    def _is_symmetric(self, Z: np.ndarray) -> bool:
        return self.pseudo and Z.dtype.kind == "c"

    def _parts(self, matrices: np.ndarray, lags: np.ndarray) -> np.ndarray:
        if self.pseudo:
            return symmetric_part(matrices)
        if self.skew and matrices.dtype.kind == "c":
            matrices = np.concatenate([matrices, -1j * matrices[..., lags != 0, :, :]], axis=-3)
        return hermitian_part(matrices)

    def matrices(self, Z: np.ndarray) -> MatrixSet:
        stack = self._parts(lagged_covariances(Z, self.lags, pseudo=self.pseudo), np.array(self.lags))
        return _of_one_type(stack, self._is_symmetric(Z))

    def scatters(self, Y: np.ndarray) -> list[Scatter]:
        def scatter(lags: np.ndarray) -> Scatter:
            sums = _by_stretch(lambda times: lagged_sums(Y, lags, times, pseudo=self.pseudo), Y)
            sums /= (len(Y) - lags)[:, None, None]
            terms = self._parts(sums, lags)
            d = terms.diagonal(0, 2, 3).sum(axis=0)
            correlations = np.einsum("sakl,al->skl", terms, d.conj())
            return Scatter.unweighted(d, correlations, _energy(terms).sum(axis=0), self._is_symmetric(Y))

        step = max(_TERM_VALUES // (N_STRETCHES * Y.shape[1] ** 2), 1)
        return [
            scatter(np.array(self.lags[first : first + step])) for first in range(0, len(self.lags), step)
        ]


@dataclass(frozen=True)
class Windowed:
    """Covariances or pseudo-covariances in equal windows, which together weigh as much as one matrix.

    A source that is slow beside a window gives it only a few independent samples, whose chance
    correlations would drown all other statistics. So the mean is taken out of each of ``n_means`` runs
    of a window. That treats all channels alike, and so keeps the mixture as it is. Samples that
    fill no whole window at the end are left out.
    """

    n_windows: int
    pseudo: bool = False
    n_means: int = 1

    def _terms(self, Z: np.ndarray, n_terms: int) -> np.ndarray:
        """``(n_windows, n_terms, n, n)``: each matrix as a sum over runs of its window."""
        length, n = len(Z) // self.n_windows, Z.shape[1]
        windows = Z[: self.n_windows * length].reshape(-1, length, n)
        n_means = max(min(self.n_means, length // _LEAST_RUN), 1)
        run = np.arange(length) * n_means // length
        averages = (run == np.arange(n_means)[:, None]) / np.bincount(run)[:, None]

        def terms(chunk: slice) -> np.ndarray:
            centred = windows[chunk] - (averages @ windows[chunk]).take(run, axis=1)
            blocks = [centred[:, rows] for rows in equal_runs(0, length, n_terms)]
            return np.stack([z.mT @ (z if self.pseudo else z.conj()) for z in blocks], axis=1)

        sums = np.concatenate(map_chunks(terms, windows))
        sums *= 1 / (length * np.sqrt(self.n_windows))
        return sums

    def matrices(self, Z: np.ndarray) -> MatrixSet:
        part = symmetric_part if self.pseudo else hermitian_part
        return _of_one_type(part(self._terms(Z, 1)[:, 0]), self.pseudo)

    def scatters(self, Y: np.ndarray) -> list[Scatter]:
        terms = self._terms(Y, -(-N_STRETCHES // self.n_windows))
        d = terms.diagonal(0, 2, 3).sum(axis=1)
        correlations = _gathered(terms * d.conj()[:, None, None])
        return [Scatter.unweighted(d, correlations, _energy(terms).sum(axis=0), self.pseudo)]


def _gathered(terms: np.ndarray) -> np.ndarray:
    """The runs of all windows, added up by stretch."""
    in_order = terms.reshape(-1, *terms.shape[2:])
    return np.stack([in_order[runs].sum(axis=0) for runs in equal_runs(0, len(in_order), N_STRETCHES)])


@dataclass(frozen=True)
class Variances(Windowed):
    """The covariances of windows as Pham's criterion sees them: each entry relative to its two variances."""

    def weighted(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positive definite covariances, and their weights."""
        stack = hermitian_part(self._terms(Z, 1)[:, 0]) * np.sqrt(self.n_windows)
        return stack + _SILENCE * np.eye(Z.shape[1]), _audible(stack.diagonal(0, 1, 2).real)

    def scatters(self, Y: np.ndarray) -> list[Scatter]:
        terms = self._terms(Y, -(-N_STRETCHES // self.n_windows)) * np.sqrt(self.n_windows)
        variances = terms.diagonal(0, 2, 3).sum(axis=1).real
        d = variances + _SILENCE
        precision = _audible(variances)[:, None] / d
        energy = np.einsum("akl,ak,al->kl", _energy(terms), precision, 1 / d)
        correlations = _gathered(terms * precision[:, None, :, None])
        return [Scatter(precision.T @ d, np.ones_like(energy), correlations, energy)]


def _audible(variances: np.ndarray) -> np.ndarray:
    """Weights for the windows: equal, but none for one in which all is silent, as it says nothing."""
    power = variances.mean(axis=1) + np.finfo(float).tiny
    weights = power / (power + 1000 * _SILENCE)
    return weights / weights.sum()


def _own_slices(feature: Callable[[np.ndarray], np.ndarray], Y: np.ndarray, weight: float) -> Scatter:
    """The scatter of the slice of a cumulant along each output k, whose row k is E feature(y_k) y^H.

    Independent outputs give no other slice a diagonal, and this one no other entry that bears on B.
    """

    def sums(times: slice) -> np.ndarray:
        blocks = [Y[times][rows] for rows in pieces(Y[times])] or [Y[times]]
        return np.sum([feature(y).T @ y.conj() for y in blocks], axis=0)

    rows = _by_stretch(sums, Y) * (weight / len(Y))
    own, energy = rows.diagonal(0, 1, 2).sum(axis=0).real, (abs(rows) ** 2).sum(axis=0)
    return Scatter.unweighted(np.diag(own), adjoint(rows) * own, energy + energy.T)


@dataclass(frozen=True)
class FourthCumulants:
    """The matrices of JADE."""

    weight: float = 1

    def matrices(self, Z: np.ndarray) -> MatrixSet:
        stack = fourth_cumulant_matrices(_single(Z))
        stack *= self.weight
        return _of_one_type(stack)

    def scatters(self, Y: np.ndarray) -> list[Scatter]:
        if Y.dtype.kind != "c":
            return [_own_slices(lambda y: (y * y - 3) * y, Y, self.weight)]
        square = np.einsum("tk,tk->k", Y, Y) / len(Y)
        return [_own_slices(lambda y: (y.real**2 + y.imag**2 - 2) * y - square * y.conj(), Y, self.weight)]


@dataclass(frozen=True)
class ThirdCumulants:
    """The slices of cum(z, z^H, z), which see skewed sources."""

    weight: float = 1

    def matrices(self, Z: np.ndarray) -> MatrixSet:
        return _of_one_type(third_cumulant_matrices(_single(Z)) * self.weight)

    def scatters(self, Y: np.ndarray) -> list[Scatter]:
        features = [lambda y: y * y.real, lambda y: y * y.imag] if Y.dtype.kind == "c" else [np.square]
        return [_own_slices(feature, Y, self.weight) for feature in features]


def collect(statistics: Sequence[Statistic], Z: np.ndarray) -> MatrixSet:
    """All matrices of these statistics."""
    sets = [statistic.matrices(Z) for statistic in statistics]
    if len(sets) == 1:
        return sets[0]
    return MatrixSet(np.concatenate([s.hermitian for s in sets]), np.concatenate([s.symmetric for s in sets]))


def judge(statistics: Sequence[Statistic], Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The collinearity of each pair of outputs under these statistics, and whether it stays mixed."""
    return resolve_pairs([scatter for statistic in statistics for scatter in statistic.scatters(Y)])
