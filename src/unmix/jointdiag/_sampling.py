"""Which sources estimated matrices tell apart, given their sampling noise.

Estimated diagonals are never exactly collinear, and how near they come by chance depends on the length
of the recording and on the colour and the tails of the sources. So the noise is measured: each matrix
is a sum over stretches of the recording, whose terms scatter around zero off the diagonal.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ._mixed import energies, pair_solver
from ._uniqueness import collinearity

N_STRETCHES = 32
_DEVIATIONS = 3.5
_EXACT = 1e-12  # 1 - collinearity


class Scatter(NamedTuple):
    """What is needed of the terms M_sa that the stretches s add to nearly diagonal matrices M_a."""

    diagonals: np.ndarray  # d_ak = M_a[k, k]
    correlations: np.ndarray  # for each stretch, sum_a M_sa[k, l] conj(d_al)
    energy: np.ndarray  # sum_sa |M_sa[k, l]|^2
    symmetric: bool = False

    @classmethod
    def of(cls, terms: np.ndarray, *, symmetric: bool) -> Self:
        """From the terms themselves, ``(n_stretches, n_matrices, n, n)``."""
        diagonals = terms.diagonal(0, 2, 3).sum(axis=0)
        energy = np.einsum("sakl,sakl->kl", terms, terms.conj()).real
        return cls(diagonals, np.einsum("sakl,al->skl", terms, diagonals.conj()), energy, symmetric)


def resolve_pairs(scatters: Sequence[Scatter]) -> tuple[np.ndarray, np.ndarray]:
    """The collinearity of each pair of outputs, and whether chance could explain its distance from 1.

    Two signatures of length one lie sqrt(2 (1 - collinearity)) apart. If the sources are alike, no
    rotation of the pair is special, so that difference is noise of twice the size of the noise off the
    diagonal. It is then no longer than the noise that a change of B cannot absorb, plus a few deviations
    of the noise along its own direction.
    """
    none = scatters[0].diagonals[:0]
    h = np.concatenate([none, *(s.diagonals for s in scatters if not s.symmetric)]).real
    t = np.concatenate([none, *(s.diagonals for s in scatters if s.symmetric)])
    rho, lengths = collinearity(h, t), np.sqrt(energies(h, t))
    products = np.outer(lengths, lengths)
    Y = np.sum([s.correlations for s in scatters], axis=0) / (np.sqrt(products) * lengths)
    E = pair_solver(h / lengths, t / lengths, np.ones(len(rho)))(Y)
    n_directions = 2 if Y.dtype.kind == "c" else 1
    squared_distance = 2 * (1 - rho)
    along = (abs(E) ** 2).sum(axis=0) / 2 * squared_distance / n_directions
    across = (
        sum(s.energy for s in scatters) / (2 * products) - (E * Y.conj()).real.sum(axis=0)
    ) / n_directions
    along, across = along + along.T, np.maximum(across + across.T, 0)
    by_chance = 2 * (np.sqrt(along + across) + _DEVIATIONS * np.sqrt(along))
    confused = (np.sqrt(squared_distance) < by_chance) | (rho > 1 - _EXACT)
    np.fill_diagonal(confused, False)
    return rho, confused
