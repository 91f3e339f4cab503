"""The sources that tiles serve badly where no model is exact: pulses, such as heartbeats, spikes and blinks.

To a tile that outlasts the gap between two pulses, such a source is steady noise. What gives it away is
its kurtosis *within* a window, which bursts and changes of loudness do not raise. Large, rare pulses are
found by the tiles, but a tenth of a blink stays behind in the other outputs. For both kinds, least squares
gives the better pattern: every other output is made uncorrelated with them.
"""

import numpy as np

from .._backend import column_sums
from .._utils.linalg import unit_rows

_STARTS = 6
_STEPS = 6
_RECURRING = 2.0  # excess kurtosis: the search ends below 1.3 in plain EEG, and a faint heart has 2.8
_FOUND = 0.98  # the correlation with an output that needs no replacing
_SAME = 0.5  # the correlation from which two results count as one
_LARGE = 4.0  # standard deviations
_IN_PULSES = 0.3  # the share of an output's variance in large values: 0.001 if normal, 0.08 if Laplacian
_QUIET = 3.0  # the other outputs' mean square meanwhile. Where sources burst together it is 5 or more.


def _pursue(windows: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean excess kurtosis of the outputs ``Y`` within windows, and the FastICA step that raises it."""
    n_windows, length, n = windows.shape
    U, mean = Y.reshape(n_windows, length, -1), np.full((1, length), 1 / length, np.float32)
    U = U - mean @ U
    U /= np.sqrt(mean @ (U * U) + np.float32(1e-4))
    squares = U * U
    kurtosis = (mean @ (squares * squares)).mean(axis=(0, 1)) - 3
    U *= squares - 3
    U -= mean @ U
    return kurtosis, unit_rows((U.reshape(Y.shape).T @ windows.reshape(-1, n)).astype(float))


def _recurring(windows: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Rows that extract recurring pulses, the clearest first, as searched from the outputs ``Y``."""
    kurtosis, V = _pursue(windows, Y)
    V = V[np.argsort(-kurtosis)[:_STARTS]]
    for _ in range(_STEPS):
        kurtosis, V = _pursue(windows, windows.reshape(len(Y), -1) @ V.T.astype(np.float32))
    return V[np.argsort(-kurtosis)[: np.count_nonzero(kurtosis > _RECURRING)]]


def _isolated(Y: np.ndarray) -> np.ndarray:
    """Which outputs consist of large, rare pulses, during which the others stay as they are."""
    squares = Y * Y
    large = (squares > _LARGE**2).astype(np.float32)
    meanwhile = large.T @ squares
    own, others = meanwhile.diagonal(), meanwhile.sum(axis=1) - meanwhile.diagonal()
    return (own > _IN_PULSES * len(Y)) & (others < _QUIET * (Y.shape[1] - 1) * column_sums(large))


def with_pulsed_sources(Z: np.ndarray, W: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The unmixing ``W`` of the white series ``Z`` with a row for each pulsed source, and which rows."""
    Z = Z[: len(Z) // window * window]
    Y = Z @ W.T.astype(np.float32)
    missed = [v for v in _recurring(Z.reshape(-1, window, Z.shape[1]), Y) if abs(W @ v).max() < _FOUND]
    pulsed = np.zeros(len(W), bool)
    for v in [*missed, *W[_isolated(Y)]]:
        if np.linalg.norm(overlap := W[pulsed] @ v) < _SAME and np.count_nonzero(~pulsed) > 2:
            v = unit_rows((v - overlap @ W[pulsed])[None])[0]
            row = abs(np.linalg.solve(W.T, v)).argmax()
            W = W - np.outer(W @ v, v)
            W[row], pulsed[row] = v, True
            W = unit_rows(W)
    return W, pulsed
