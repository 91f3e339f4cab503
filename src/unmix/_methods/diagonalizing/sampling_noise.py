"""Which sources estimated matrices tell apart, given their sampling noise.

Estimated diagonals are never exactly collinear, and how near they come by chance depends on the length
of the recording and on the colour and the tails of the sources. So the noise is measured: each matrix
is a sum over segments of the recording, whose terms scatter around zero off the diagonal.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..._diagonalizers.mixed import normal_equations
from ..._utils.linalg import adjoint

N_SEGMENTS = 32
_DEVIATIONS = 4
_EXACT = 1e-12  # 1 - collinearity


class Spread(NamedTuple):
    """Sums over nearly diagonal matrices M_a, with diagonals d_a, to which each segment s adds a term M_sa.

    All are indexed by a pair (k, l), and may weigh each matrix differently for each pair.
    """

    length: np.ndarray  # sum_a |d_al|^2
    overlap: np.ndarray  # sum_a d_ak conj(d_al)
    correlations: np.ndarray  # for each segment, sum_a M_sa[k, l] conj(d_al)
    energy: np.ndarray  # sum_sa |M_sa[k, l]|^2
    symmetric: bool = False

    @classmethod
    def unweighted(
        cls, d: np.ndarray, correlations: np.ndarray, energy: np.ndarray, symmetric: bool = False
    ) -> Self:
        """From the diagonals, ``(n_matrices, n)``."""
        overlap = d.T @ d.conj()
        return cls(
            np.broadcast_to(overlap.diagonal().real, overlap.shape), overlap, correlations, energy, symmetric
        )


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
    n_directions = 2 if Y.dtype.kind == "c" else 1
    return (angle + angle.T) / (2 * n_directions), unabsorbed / n_directions


def resolve_pairs(spreads: Sequence[Spread]) -> tuple[np.ndarray, np.ndarray]:
    """The collinearity of each pair of outputs, and whether chance could explain its distance from 1.

    Two signatures of length one lie sqrt(2 (1 - collinearity)) apart. If the sources are alike, no
    rotation of the pair is special, so that difference is noise of twice the size of the noise off the
    diagonal. It is then no longer than all of that noise, plus a few deviations of its part along the
    difference.
    """
    length = np.sum([s.length for s in spreads], axis=0)
    invisible = np.minimum(length, length.T) <= _EXACT**2 * length.max()
    length[invisible] = 1
    P, Q, Y, energy = _normalized(spreads, length)
    angle, across = _noise(P, Q, Y, energy, np.sqrt(length.T / length))
    rho = np.where(invisible, 1, np.minimum(abs(P) + abs(Q), 1))
    distance = np.sqrt(2 * (1 - rho))
    along = angle * distance**2
    confused = (distance < 2 * (np.sqrt(along + across) + _DEVIATIONS * np.sqrt(along))) | (rho > 1 - _EXACT)
    np.fill_diagonal(confused, False)
    np.fill_diagonal(rho, 0)
    return rho, confused
