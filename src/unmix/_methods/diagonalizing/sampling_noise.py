"""Which sources estimated matrices tell apart, given their sampling noise.

Estimated diagonals are never exactly collinear, and how near they come by chance depends on the length
of the recording and on the colour and the tails of the sources. So the noise is measured: each matrix
is a sum over segments of the recording, whose terms scatter around zero off the diagonal.

Sources that are alike can come out in any rotation, and the noise off the diagonal of one rotation is
that on the diagonal of another. A solver picks the rotation whose diagonals differ most, and so leaves the
least noise off them. Two corrections undo that choice: see ``energies`` and ``_opposed``.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..._diagonalizers.matrices import linked_groups
from ..._diagonalizers.mixed import normal_equations
from ..._utils.linalg import adjoint

N_SEGMENTS = 32
_DEVIATIONS = 4  # for a pair; the largest of g random eigenvalues grows like sqrt(g), and so does this
_EXACT = 1e-12  # 1 - collinearity


class Spread(NamedTuple):
    """Sums over nearly diagonal matrices M_a, with diagonals d_a, to which each segment s adds a term M_sa.

    All are indexed by a pair (k, l), and may weigh each matrix differently for each pair.
    """

    length: np.ndarray  # sum_a |d_al|^2
    overlap: np.ndarray  # sum_a d_ak conj(d_al)
    correlations: np.ndarray  # for each segment, sum_a M_sa[k, l] conj(d_al)
    energy: np.ndarray  # sum_sa |M_sa[k, l]|^2
    diagonal_energy: np.ndarray  # that of (M_sa[k, k] - M_sa[l, l]) / 2, were the two sources alike
    symmetric: bool = False
    scatter: np.ndarray | None = None  # for each segment, what it adds to ``overlap`` through d_ak, centred

    @classmethod
    def unweighted(
        cls,
        d: np.ndarray,
        correlations: np.ndarray,
        energy: np.ndarray,
        diagonal_energy: np.ndarray,
        symmetric: bool = False,
        scatter: np.ndarray | None = None,
    ) -> Self:
        """From the diagonals, ``(n_matrices, n)``."""
        overlap = d.T @ d.conj()
        length = np.broadcast_to(overlap.diagonal().real, overlap.shape)
        return cls(length, overlap, correlations, energy, diagonal_energy, symmetric, scatter)


class Verdict(NamedTuple):
    """For each pair of outputs: its collinearity, and whether chance could explain that distance from 1."""

    collinearity: np.ndarray
    confused: np.ndarray


def energies(terms: np.ndarray, symmetric: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """A spread's ``energy`` and ``diagonal_energy``, from terms ``(..., n, n)``.

    A rotation can bring any one direction of a Hermitian matrix's complex entry onto the diagonal, so the
    noisiest direction counts. Of a symmetric matrix, it brings the whole entry.
    """
    terms = terms.reshape(-1, *terms.shape[-2:])
    energy = np.einsum("akl,akl->kl", terms, terms.conj()).real
    if symmetric or terms.dtype.kind != "c":
        return energy, energy
    return energy, (energy + abs(np.einsum("akl,akl->kl", terms, terms))) / 2


def _normalized(spreads: Sequence[Spread], length: np.ndarray) -> tuple[np.ndarray, ...]:
    """P, Q, the correlations Y and the energy of all matrices together, for signatures of length one."""
    product, none = np.sqrt(length * length.T), np.zeros_like(length)
    return (
        sum((s.overlap.real for s in spreads if not s.symmetric), none) / product,
        sum((s.overlap for s in spreads if s.symmetric), none) / product,
        np.sum([s.correlations for s in spreads], axis=0) / np.sqrt(product * length),
        sum((s.energy for s in spreads), none) / product,
    )


def _noise(
    P: np.ndarray, Q: np.ndarray, Y: np.ndarray, energy: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, the variance of its angle, and of the noise that no change of B absorbs.

    ``scale`` takes squares back from signatures of length one to outputs of unit variance.
    """
    E = normal_equations(P, Q if Q.any() else None, np.ones(len(P)))(Y)
    left = energy / 2 - (E * Y.conj()).real.sum(axis=0)
    unabsorbed = np.maximum(left + left.T, 0) * (scale + scale.T) / 2
    E *= np.sqrt(scale)
    turn = (E - np.sign(P) * adjoint(E)) / (1 + abs(np.sign(P)))  # the rest of E only decorrelates the pair
    angle = (abs(turn) ** 2).sum(axis=0)
    return (angle + angle.T) / 2, unabsorbed


def _opposed(spreads: Sequence[Spread], P: np.ndarray, Q: np.ndarray, length: np.ndarray) -> np.ndarray:
    """The covariance with which sampling noise turns two signatures away from each other, if positive.

    Independent outputs have none. Even mixtures of sub-Gaussian sources have just as much as they lack of
    noise off the diagonal. A segment's loudness turns no signature, so it does not count.
    """
    rho, turns = abs(P) + abs(Q), np.zeros((N_SEGMENTS, *P.shape))
    for spread in spreads:
        if spread.scatter is not None:
            own = spread.scatter.diagonal(0, 1, 2).real[:, :, None] / length.T
            other = (spread.scatter * np.sign(Q if spread.symmetric else P).conj()).real
            turns += rho * own - other / np.sqrt(length * length.T)
    return np.maximum((turns * turns.mT).sum(axis=0), 0) / np.maximum(1 - rho**2, _EXACT)


def _confused(distance: np.ndarray, along: np.ndarray, across: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """The pairs of the largest groups within which chance could explain the distances.

    Chance spreads a larger group more widely. So all are taken as one group at first, and split until
    each group stands by the limit for its own size.
    """
    confused, size = ~np.eye(len(distance), dtype=bool), np.full(len(distance), len(distance))
    while True:
        deviations = _DEVIATIONS + np.sqrt(size) - np.sqrt(2)
        limit = 2 * (np.sqrt(along + across) + deviations * np.sqrt(along))
        if not (apart := confused & (distance >= limit) & ~exact).any():
            return confused
        confused &= ~(apart | apart.T)
        for group in linked_groups(confused):
            size[group] = len(group)


def resolve_pairs(spreads: Sequence[Spread]) -> Verdict:
    """Which pairs of outputs have signatures (their diagonal entries in all matrices) that differ.

    Two signatures of length one lie sqrt(2 (1 - collinearity)) apart. If the sources are alike, that
    difference is noise. It is then no longer than all of that noise, plus a few deviations of its part along
    the difference.
    """
    length = np.sum([s.length for s in spreads], axis=0)
    invisible = np.minimum(length, length.T) <= _EXACT**2 * length.max()
    length[invisible] = 1
    P, Q, Y, energy = _normalized(spreads, length)
    angle, across = _noise(P, Q, Y, energy, np.sqrt(length.T / length))
    off_diagonal = sum(s.energy for s in spreads) + np.finfo(float).eps ** 2
    share = sum(s.diagonal_energy for s in spreads) / off_diagonal
    rho = np.where(invisible, 1, np.minimum(abs(P) + abs(Q), 1))
    distance = np.sqrt(2 * (1 - rho))
    along = share * angle * distance**2 + _opposed(spreads, P, Q, length)
    confused = _confused(distance, along, share * across, rho > 1 - _EXACT)
    np.fill_diagonal(rho, 0)
    return Verdict(rho, confused)
