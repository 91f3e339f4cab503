"""Covariances and pseudo-covariances at a lag or in a window, of samples that are already centred.

With ``pseudo`` the second factor is transposed and not conjugated.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .._blocks import add_up, map_shares, pieces
from .._core.checks import require_count

Lags = Sequence[int] | np.ndarray


def require_lags(lags: Lags, n_samples: int) -> np.ndarray:
    """``lags`` as an array, if they are whole numbers that leave some products to average."""
    array = np.asarray(lags)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iu":
        raise ValueError(f"Lags must be one or more whole numbers of samples, not {lags!r}.")
    array = array.astype(int)
    if (longest := abs(array).max()) >= n_samples:
        raise ValueError(
            f"A lag of {longest} lies beyond the recording, which has {n_samples} samples. "
            "Lags count samples (rows): use shorter ones."
        )
    return array


def _complex_sums(parts: np.ndarray, pseudo: bool) -> np.ndarray:
    """Sums of complex products, from those of all real and imaginary parts."""
    second = parts.view(complex) if pseudo else parts.view(complex).conj()
    return second[:, ::2] + 1j * second[:, 1::2]


def lagged_sums(Z: np.ndarray, lags: Lags, times: slice, *, pseudo: bool = False) -> np.ndarray:
    """For each lag, the sum of z(t + lag) z(t)^H over those of the ``times`` t where both exist.

    Complex rows must be contiguous. They are multiplied as real ones, which needs no conjugate copy.
    """
    is_complex = Z.dtype.kind == "c"
    Z = Z.view(Z.real.dtype) if is_complex else Z
    sums = np.zeros((len(lags), Z.shape[1], Z.shape[1]))
    for rows in pieces(Z[times]):
        for total, lag in zip(sums, map(int, lags), strict=True):
            start, stop = max(times.start + rows.start, -lag), min(times.start + rows.stop, len(Z) - lag)
            if start < stop:
                total += Z[start + lag : stop + lag].T @ Z[start:stop]
    return _complex_sums(sums, pseudo) if is_complex else sums


def lagged_covariances(Z: np.ndarray, lags: Lags, *, pseudo: bool = False) -> np.ndarray:
    """E z(t + lag) z(t)^H for each lag, over the products that exist: ``(n_lags, n, n)``, not symmetrized."""
    lags, Z = require_lags(lags, len(Z)), np.ascontiguousarray(Z) if Z.dtype.kind == "c" else Z
    sums = add_up(map_shares(lambda times: lagged_sums(Z, lags, times, pseudo=pseudo), Z.shape))
    return sums / (len(Z) - abs(lags))[:, None, None]


def equal_runs(start: int, stop: int, count: int) -> list[slice]:
    """``count`` consecutive runs of rows, whose lengths differ by one at most."""
    return [slice(*ends) for ends in pairwise(start + (stop - start) * k // count for k in range(count + 1))]


def require_windows(n_windows: int, n_samples: int, minimum: int = 1) -> int:
    """Refuse a number of windows for which the recording has not two samples each."""
    if require_count(n_windows, "n_windows", minimum) > n_samples // 2:
        raise ValueError(f"{n_windows} windows do not fit in a recording of {n_samples} samples.")
    return int(n_windows)


def windowed_covariances(Z: np.ndarray, n_windows: int, *, pseudo: bool = False) -> np.ndarray:
    """E z z^H within each of ``n_windows`` equal runs of rows: ``(n_windows, n, n)``."""
    windows = (Z[rows] for rows in equal_runs(0, len(Z), require_windows(n_windows, len(Z))))
    return np.stack([z.T @ (z if pseudo else z.conj()) / len(z) for z in windows])
