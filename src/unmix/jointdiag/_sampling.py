"""Which sources estimated matrices tell apart, given their sampling noise.

Estimated diagonals are never exactly collinear, and how near they come by chance depends on the length
of the recording and on the colour and the tails of the sources. So the noise is measured: each matrix
is a sum over stretches of the recording, and the stretches scatter around zero off the diagonal.
"""

from collections.abc import Sequence

import numpy as np

from ._matrices import MatrixSet
from ._mixed import energies, pair_solver
from ._uniqueness import collinearity

_DEVIATIONS = 3.5
_RESOLVED = 1e-8  # 1 - collinearity


def resolve_pairs(parts: Sequence[MatrixSet]) -> tuple[np.ndarray, np.ndarray]:
    """The collinearity of each pair of outputs, and whether chance could explain its distance from 1.

    ``parts`` are the contributions of independent stretches to matrices that have been diagonalized.

    The distance between two unit signatures is sqrt(2 (1 - collinearity)). If the sources are alike, no
    rotation of the pair is special, so the difference of their diagonals is noise of twice the size of
    that off the diagonal. Its length then stays within a few deviations, along its own direction, of
    the length of the noise in all directions that a change of B does not absorb.
    """
    h, t = (
        np.sum(diagonals, axis=0) for diagonals in zip(*(part.diagonals() for part in parts), strict=True)
    )
    rho, lengths = collinearity(h, t), np.sqrt(energies(h, t))
    h, t, scale = h / lengths, t / lengths, np.sqrt(np.outer(lengths, lengths))
    solve, signatures = pair_solver(h, t, np.ones(len(rho))), np.concatenate([h, t.conj()])
    error, unexplained = np.zeros((2, *rho.shape))
    for part in parts:
        stack = part.stack
        Y = np.einsum("akl,al->kl", stack, signatures) / scale
        E = solve(Y)
        error += abs(E) ** 2 / 2
        unexplained += (
            np.einsum("akl,akl->kl", stack, stack.conj()).real / (2 * scale**2) - (E * Y.conj()).real
        )
    if Y.dtype.kind == "c":  # the real and the imaginary part are each a direction
        error, unexplained = error / 2, unexplained / 2
    squared_distance = 2 * (1 - rho)
    along, across = (error + error.T) * squared_distance, np.maximum(unexplained + unexplained.T, 0)
    by_chance = 2 * (np.sqrt(along + across) + _DEVIATIONS * np.sqrt(along))
    confused = (np.sqrt(squared_distance) < by_chance) | (rho > 1 - _RESOLVED)
    np.fill_diagonal(confused, False)
    return rho, confused
