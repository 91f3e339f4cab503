"""The sources that tiles serve badly where no model is exact: pulses, such as heartbeats, spikes and blinks.

To a tile that outlasts the gap between two pulses, such a source is steady noise. What gives it away is
its kurtosis *within* a window, which bursts and changes of loudness do not raise. Large, rare pulses are
found by the tiles, but a tenth of a blink stays behind in the other outputs. For both kinds, least squares
gives the better pattern: every other output is made uncorrelated with them.
"""

import numpy as np

from .._backend import slices
from .._utils.linalg import unit_rows
from .._utils.threads import parallel_map

_STARTS = 6
_STEPS = 7
_RECURRING = 2.0  # excess kurtosis: the search ends below 1.3 in plain EEG, and a faint heart has 2.8
_FOUND = 0.98  # the correlation with an output that needs no replacing
_SHARPER = _RECURRING / 2  # in excess kurtosis: what a row must gain on the output that it replaces
_SAME = 0.5  # the correlation from which two results count as one
_LARGE = 4.0  # standard deviations
_IN_PULSES = 0.3  # the share of an output's variance in large values: 0.001 if normal, 0.08 if Laplacian
_QUIET = 3.0  # the other outputs' mean square meanwhile. Where sources burst together it is 5 or more.


def _within_windows(Y: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of ``Y``, standardized in place within windows; their squares; their mean excess kurtosis."""
    U, mean = Y.reshape(-1, window), np.full((window, 1), 1 / window, np.float32)
    U -= U @ mean
    U *= (np.vecdot(U, U)[:, None] / window + np.float32(1e-4)) ** -0.5
    squares = U * U
    return U, squares, np.vecdot(squares, squares).reshape(len(Y), -1).mean(axis=1) / window - 3


def _missed(Z: np.ndarray, W: np.ndarray, window: int) -> np.ndarray:
    """Rows that extract recurring pulses better than ``W`` does, the clearest first, by FastICA."""
    Y = W.astype(np.float32) @ Z.T
    first = np.concatenate(
        parallel_map(lambda rows: _within_windows(Y[rows].copy(), window)[2], slices(len(Y), 4))
    )
    Y = Y[np.argsort(-first)[:_STARTS]]
    for step in range(_STEPS):
        U, squares, kurtosis = _within_windows(Y, window)
        U *= squares - 3
        U -= U.mean(axis=1, keepdims=True)
        V = unit_rows(U.reshape(Y.shape) @ Z)
        if step >= 2 and kurtosis.max() < _RECURRING / 3:  # a pulse would have shown by now
            break
        Y = V @ Z.T
    # A new row bends the patterns of all other outputs, so it must be worth that.
    correlation = abs(V @ W.T)
    sharper = kurtosis > np.maximum(first[correlation.argmax(axis=1)] + _SHARPER, _RECURRING)
    worthy = sharper & (correlation.max(axis=1) < _FOUND)
    return V[worthy][np.argsort(-kurtosis[worthy])].astype(float)


def full_of_pulses(Z: np.ndarray, W: np.ndarray, window: int) -> bool:
    """Whether a third of the outputs or more are recurring pulses, as in an ECG of mother and foetus."""
    Y = W.astype(np.float32) @ Z[: len(Z) // window * window].T
    return bool(np.mean(_within_windows(Y, window)[2] > _RECURRING) >= 1 / 3)


def _isolated(Y: np.ndarray) -> np.ndarray:
    """Which rows of ``Y`` consist of large, rare pulses, during which the others stay as they are."""
    squares = np.square(Y[:, np.maximum(Y.max(axis=0), -Y.min(axis=0)) > _LARGE])
    large = squares > _LARGE**2
    own = np.vecdot(squares, large)
    others = large @ squares.sum(axis=0) - own
    return (own > _IN_PULSES * Y.shape[1]) & (others < _QUIET * (len(Y) - 1) * large.sum(axis=1))


def _holding(rows: np.ndarray, W: np.ndarray, pulsed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``W`` with these ``rows`` in it, and all other outputs uncorrelated with theirs; and which are held."""
    pulsed = pulsed.copy()
    for v in rows:
        if np.linalg.norm(overlap := W[pulsed] @ v) < _SAME and np.count_nonzero(~pulsed) > 2:
            v = unit_rows((v - overlap @ W[pulsed])[None])[0]
            row = abs(np.linalg.solve(W.T, v)).argmax()
            W = W - np.outer(W @ v, v)
            W[row], pulsed[row] = v, True
            W = unit_rows(W)
    return W, pulsed


def with_missed_pulses(Z: np.ndarray, W: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The unmixing ``W`` of the white series ``Z`` with a row for each recurring pulse, and which rows."""
    return _holding(_missed(Z[: len(Z) // window * window], W, window), W, np.zeros(len(W), bool))


def with_large_pulses_regressed(
    Z: np.ndarray, W: np.ndarray, pulsed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``W`` with the outputs of large, rare pulses regressed out of the others; and all ``pulsed`` rows.

    This changes only the patterns of those outputs. It comes last, since a further descent would bend the
    others' patterns to what the regression has added to them.
    """
    return _holding(W[_isolated(W.astype(np.float32) @ Z.T) & ~pulsed], W, pulsed)
