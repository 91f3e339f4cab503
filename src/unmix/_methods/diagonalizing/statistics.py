"""What a statistic is to the joint-diagonalization estimators, and those of second order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from ..._backend import equal_slices, slices
from ..._diagonalizers.matrices import MatrixSet, congruent, hermitian_part, map_stack, symmetric_part
from ..._moments.covariances import lagged_sums, require_lags
from .sampling_noise import N_SEGMENTS, Spread, Verdict, energies, resolve_pairs

_SILENCE = 1e-8  # of its mean: the floor of a variance in a window
_SHORTEST_PART = 8  # samples that share one mean
_TERM_VALUES = 2**22
_KEPT_VALUES = 2**24


class Measured(NamedTuple):
    """A statistic's matrices, and a map from an unmixing matrix to the sampling noise of its outputs."""

    matrices: MatrixSet
    spreads: Callable[[np.ndarray], list[Spread]]


class Statistic(Protocol):
    """Matrices that independent sources make diagonal."""

    def measure(self, Z: np.ndarray) -> Measured:
        """Those of the recording."""


def _opposed_in_windows(powers: np.ndarray) -> np.ndarray:
    """Minus the covariance of two outputs' powers ``(n_windows, n_terms, n)`` within windows, if positive.

    Even mixtures of sub-Gaussian sources lack this much energy off the diagonal.
    """
    scatter = (powers - powers.mean(axis=1, keepdims=True)).reshape(-1, powers.shape[2])
    return np.maximum(-scatter.T @ scatter, 0) * powers.shape[1] / (powers.shape[1] - 1)


def _of_outputs(terms: np.ndarray, W: np.ndarray, pseudo: bool) -> np.ndarray:
    """Sums of products of two channels, as those of the outputs of ``W``: no second pass is needed."""
    stack = terms.reshape(-1, *W.shape)
    return congruent(stack, W, W if pseudo else W.conj()).reshape(terms.shape)


@dataclass(frozen=True)
class Lagged:
    """Covariances or pseudo-covariances at some lags. ``skew`` adds any skew-Hermitian parts."""

    lags: Sequence[int]
    pseudo: bool = False
    skew: bool = True

    def _parts(self, matrices: np.ndarray, lags: np.ndarray) -> np.ndarray:
        if self.pseudo:
            return symmetric_part(matrices)
        if self.skew and matrices.dtype.kind == "c":
            matrices = np.concatenate([matrices, -1j * matrices[..., lags != 0, :, :]], axis=-3)
        return hermitian_part(matrices)

    def measure(self, Z: np.ndarray) -> Measured:
        lags, symmetric = require_lags(self.lags, len(Z)), self.pseudo and Z.dtype.kind == "c"
        per_lag = N_SEGMENTS * Z.shape[1] ** 2
        groups = [tuple(lags[some]) for some in slices(len(lags), max(_TERM_VALUES // per_lag, 1))]

        def by_segment(group: tuple[int, ...]) -> np.ndarray:
            sums = lagged_sums(Z, group, N_SEGMENTS, pseudo=self.pseudo)
            sums /= (len(Z) - np.array(group))[:, None, None]
            return sums

        terms_of = cache(by_segment) if per_lag * len(lags) <= _KEPT_VALUES else by_segment

        def spread(group: tuple[int, ...], W: np.ndarray) -> Spread:
            terms = self._parts(_of_outputs(terms_of(group), W, self.pseudo), np.array(group))
            diagonals = terms.diagonal(0, 2, 3)
            d = diagonals.sum(axis=0)
            correlations = np.einsum("sakl,al->skl", terms, d.conj())
            scatter = (diagonals - d / N_SEGMENTS).mT @ d.conj()
            return Spread.unweighted(d, correlations, *energies(terms, symmetric), symmetric, scatter)

        stack = self._parts(np.concatenate([terms_of(group).sum(axis=0) for group in groups]), lags)
        return Measured(
            MatrixSet.of(stack, symmetric=symmetric), lambda W: [spread(group, W) for group in groups]
        )


@dataclass(frozen=True)
class Windowed:
    """Covariances or pseudo-covariances in equal windows, which together weigh as much as one matrix.

    A source that is slow beside a window gives it only a few independent samples, whose chance
    correlations would drown all other statistics. So the mean is taken out of each of ``n_means`` parts
    of a window. That treats all channels alike, and so keeps the mixture as it is. Samples that
    fill no whole window at the end are left out.
    """

    n_windows: int
    pseudo: bool = False
    n_means: int = 1

    def _terms(self, Z: np.ndarray) -> np.ndarray:
        """``(n_windows, n_terms, n, n)``: each covariance as a sum over parts of its window."""
        length, n, n_terms = len(Z) // self.n_windows, Z.shape[1], max(-(-N_SEGMENTS // self.n_windows), 2)
        windows = Z[: self.n_windows * length].reshape(-1, length, n)
        n_means = max(min(self.n_means, length // _SHORTEST_PART), 1)
        part = np.arange(length) * n_means // length
        averages = (part == np.arange(n_means)[:, None]) / np.bincount(part)[:, None]
        sums = np.empty((self.n_windows, n_terms, n, n), Z.dtype)

        def fill(chunk: slice) -> None:
            centred = (averages @ windows[chunk]).take(part, axis=1)
            np.subtract(windows[chunk], centred, out=centred)
            for term, rows in enumerate(equal_slices(length, n_terms)):
                z = centred[:, rows]
                sums[chunk, term] = z.mT @ (z if self.pseudo else z.conj()) / length

        map_stack(fill, windows)
        return sums

    def measure(self, Z: np.ndarray) -> Measured:
        sums = self._terms(Z) / np.sqrt(self.n_windows)

        def spreads(W: np.ndarray) -> list[Spread]:
            terms = _of_outputs(sums, W, self.pseudo)
            d = terms.diagonal(0, 2, 3).sum(axis=1)
            correlations = _sum_by_segment(terms * d.conj()[:, None, None])
            energy, on_diagonal = energies(terms, self.pseudo)
            if not self.pseudo:
                on_diagonal = on_diagonal + _opposed_in_windows(terms.diagonal(0, 2, 3).real)
            return [Spread.unweighted(d, correlations, energy, on_diagonal, self.pseudo)]

        part = symmetric_part if self.pseudo else hermitian_part
        return Measured(MatrixSet.of(part(sums.sum(axis=1)), symmetric=self.pseudo), spreads)


def _sum_by_segment(terms: np.ndarray) -> np.ndarray:
    """The parts of all windows, added up by segment."""
    in_order = terms.reshape(-1, *terms.shape[2:])
    return np.add.reduceat(in_order, np.arange(N_SEGMENTS) * len(in_order) // N_SEGMENTS)


@dataclass(frozen=True)
class Variances(Windowed):
    """The covariances of windows as Pham's criterion sees them: each entry relative to its two variances."""

    def measure(self, Z: np.ndarray, whitening: np.ndarray | None = None) -> Measured:
        """Given a ``whitening`` matrix, ``Z`` is the recording itself, and only its sums are whitened."""
        sums = self._terms(Z) if whitening is None else _of_outputs(self._terms(Z), whitening, pseudo=False)

        def spreads(W: np.ndarray) -> list[Spread]:
            terms = _of_outputs(sums, W, pseudo=False)
            variances = terms.diagonal(0, 2, 3).sum(axis=1).real
            d = variances + _SILENCE
            weights = _window_weights(variances)[:, None]
            precision = weights / d
            correlations = _sum_by_segment(terms * precision[:, None, :, None])
            unit = np.sqrt(np.sqrt(weights) / d)[:, None]
            terms *= unit[..., None] * unit[..., None, :]
            energy, on_diagonal = energies(terms)
            on_diagonal = on_diagonal + _opposed_in_windows(terms.diagonal(0, 2, 3).real)
            return [Spread(precision.T @ d, np.ones_like(energy), correlations, energy, on_diagonal)]

        return Measured(MatrixSet.of(hermitian_part(sums.sum(axis=1))), spreads)


def definite_and_weighted(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrices of ``Variances``, lifted to be positive definite, and their weights."""
    return covariances + _SILENCE * np.eye(covariances.shape[1]), _window_weights(
        covariances.diagonal(0, 1, 2).real
    )


def _window_weights(variances: np.ndarray) -> np.ndarray:
    """Weights for the windows: equal, but none for one in which all is silent, as it says nothing."""
    power = variances.mean(axis=1) + np.finfo(float).tiny
    weights = power / (power + 1000 * _SILENCE)
    return weights / weights.sum()


def judge(statistics: Sequence[Measured], W: np.ndarray) -> Verdict:
    """The collinearity of each pair of outputs of ``W`` under these statistics, and if it stays mixed."""
    return resolve_pairs([spread for statistic in statistics for spread in statistic.spreads(W)])
