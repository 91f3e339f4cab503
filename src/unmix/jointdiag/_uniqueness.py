"""Whether a joint diagonalizer is unique, after Kleinsteuber and Shen (2013)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._diagonalizers.matrices import linked_groups
from .._utils.validation import require_positive
from ._checks import as_numbers, is_absent

_INVISIBLE = 1e-12  # of the longest signature: what is shorter is rounding, and has no direction


class NotUniqueWarning(UserWarning):
    """An estimator's statistics cannot tell some of its components apart, so those may still be mixed."""


@dataclass(frozen=True)
class Uniqueness:
    """The verdict of ``uniqueness``.

    Attributes
    ----------
    unique : bool
        Whether all diagonalizers differ only in the order and the scale of their rows.
    collinearity : ndarray of shape (n, n)
        For each pair of sources, from 0 (told apart with ease) to 1 (not at all). The diagonal is 0.
    pairs : list of (int, int)
        The pairs that cannot be told apart.
    groups : list of list of int
        The sets of sources that may stay mixed with one another. Every other source is recovered.
    counterexample : ndarray of shape (n, n), or None
        The proof, where ``unique`` is false: a matrix G that mixes the first of ``pairs``, yet ``G @ B``
        is a diagonalizer whenever B is. It is real if a real one exists.
    """

    unique: bool
    collinearity: np.ndarray
    pairs: list[tuple[int, int]]
    groups: list[list[int]]
    counterexample: np.ndarray | None

    @property
    def max_collinearity(self) -> float:
        """That of the hardest pair."""
        return float(self.collinearity.max())

    def __bool__(self) -> bool:
        return self.unique


def _lengths(h: np.ndarray, t: np.ndarray) -> np.ndarray:
    """The length of each source's signature; exactly 0 for a source that no matrix sees."""
    lengths = np.hypot.reduce(abs(np.concatenate([h, t])), axis=0, initial=0)
    return np.where(lengths > _INVISIBLE * lengths.max(), lengths, 0)


def collinearity(h: np.ndarray, t: np.ndarray) -> np.ndarray:
    """(|h_k^T h_l| + |t_k^H t_l|) / (|(h_k, t_k)| |(h_l, t_l)|) for all columns k and l that differ."""
    lengths = _lengths(h, t)
    h, t = (diagonals / np.where(lengths > 0, lengths, 1) for diagonals in (h, t))
    rho = np.minimum(abs(h.T @ h) + abs(t.T @ t.conj()), 1)
    rho[lengths == 0] = rho[:, lengths == 0] = 1
    np.fill_diagonal(rho, 0)
    return rho


def _mixing_block(h: np.ndarray, t: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A 2 x 2 matrix that mixes two sources with collinear signatures and leaves their matrices diagonal."""
    if not lengths.all():  # an invisible source can be added to the other
        return np.array([[1.0, 1], [0, 1]] if lengths[1] == 0 else [[1.0, 0], [1, 1]])
    P, Q = (np.vdot(*(diagonals / lengths).T) for diagonals in (h, t))
    sign = np.sign(P if abs(P) > _INVISIBLE else Q.real) or 1.0
    phase = np.sign(Q) if abs(Q) > _INVISIBLE else sign
    # Once the second source is scaled so, h and t of the pair are both multiples of (1, sign).
    scale = np.sqrt(complex(sign / phase) * lengths[0] / lengths[1])
    rotation = np.array([[0.6, 0.8], [-0.8, 0.6]] if sign > 0 else [[1.25, 0.75], [0.75, 1.25]])
    block = rotation * [1, scale]
    return np.real_if_close(block) if abs(scale.imag) <= 1e-15 * abs(scale) else block


def verdict(h: np.ndarray, t: np.ndarray, tol: float) -> Uniqueness:
    """The verdict on real diagonals h of the Hermitian type and diagonals t of the symmetric type."""
    rho = collinearity(h, t)
    offending = np.triu(rho >= 1 - tol, 1)
    pairs = [(first, second) for first, second in np.argwhere(offending).tolist()]
    if not pairs:
        return Uniqueness(True, rho, [], [], None)
    pair = list(pairs[0])
    block = _mixing_block(h[:, pair], t[:, pair], _lengths(h, t)[pair])
    G = np.eye(len(rho), dtype=block.dtype)
    G[np.ix_(pair, pair)] = block
    return Uniqueness(False, rho, pairs, linked_groups(offending), G)


def _as_diagonals(diagonals: ArrayLike, name: str) -> np.ndarray:
    array = as_numbers(diagonals, name, "(n_matrices, n)")
    if array.ndim != 2 or not array.size:
        raise ValueError(
            f"{name} must hold one diagonal in each row, (n_matrices, n), but has shape {array.shape}. "
            "For whole matrices, use joint_diagonalize(...).uniqueness."
        )
    return array


def uniqueness(
    hermitian: ArrayLike | None = None, symmetric: ArrayLike | None = None, *, tol: float = 1e-12
) -> Uniqueness:
    """Whether matrices ``A diag(h) A^H`` and ``A diag(t) A^T`` determine A, up to order and scale.

    Parameters
    ----------
    hermitian, symmetric : array of shape (n_matrices, n), optional
        The diagonals h and t, one matrix a row. Where A is known to be real there is only one type:
        pass all diagonals as ``hermitian``.
    tol : float
        A pair offends if its collinearity is within this of 1. The default suits exact input.

    References
    ----------
    Kleinsteuber and Shen (2013), *Uniqueness analysis of non-unitary matrix joint diagonalization*,
    IEEE Transactions on Signal Processing 61.

    Examples
    --------
    Two circular sources stay mixed under the covariance and the pseudo-covariance:

    >>> result = uniqueness(hermitian=[[1, 2, 3]], symmetric=[[0, 0, 1]])
    >>> result.unique, result.pairs
    (False, [(0, 1)])
    """
    require_positive(tol, "tol")
    h = None if hermitian is None or is_absent(hermitian) else _as_diagonals(hermitian, "hermitian")
    t = None if symmetric is None or is_absent(symmetric) else _as_diagonals(symmetric, "symmetric")
    if h is None:
        if t is None:
            raise ValueError("There are no diagonals to judge. Pass hermitian, symmetric or both.")
        h = t[:0]
    t = h[:0] if t is None else t
    if h.shape[1] != t.shape[1]:
        raise ValueError(f"hermitian describes {h.shape[1]} sources, but symmetric describes {t.shape[1]}.")
    return verdict(np.concatenate([h.real, h.imag]), t, tol)
