"""Covariances and pseudo-covariances at a lag or in a window, of samples that are already centred.

With ``pseudo`` the second factor is transposed and not conjugated.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from .._backend import cache_chunks, equal_slices, slices, worker_chunks
from .._utils.threads import parallel_map
from .._utils.validation import require_count, working_type

Lags = Sequence[int] | np.ndarray
Factors = Callable[[slice], Iterable[tuple[np.ndarray, np.ndarray]]]
"""For some rows, pairs of arrays to multiply. The left one ends early where its products do."""


def require_lags(lags: Lags, n_samples: int) -> np.ndarray:
    """``lags`` as an array, if they are whole numbers that leave some products to average."""
    array = np.asarray(lags)
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iu":
        raise ValueError(f"lags must be a list of whole numbers of samples, such as [1, 2], not {lags!r}.")
    array = array.astype(int)
    if (longest := abs(array).max()) >= n_samples:
        raise ValueError(
            f"A lag of {longest} lies beyond the recording, which has {n_samples} samples. "
            "Lags count samples (rows): use shorter ones."
        )
    return array


def _add_by_segment(left: np.ndarray, right: np.ndarray, length: int, sums: np.ndarray) -> None:
    """Add left^T right over each group of ``length`` rows to the next of ``sums``."""
    count, rest = divmod(len(left), length)
    if count:
        shape = count, length, -1
        sums[:count] += left[: count * length].reshape(shape).mT @ right[: count * length].reshape(shape)
    if rest:
        sums[count] += left[-rest:].T @ right[: len(left)][-rest:]


def products_by_segment(factors: Factors, Z: np.ndarray, n_segments: int, n_pairs: int) -> np.ndarray:
    """``(n_segments, n_pairs, n, n)``: left^T right of each pair, within each equal segment of ``Z``.

    Short segments are multiplied many at a time, and long ones in chunks that fit the cache.
    """
    length, chunk = -(-len(Z) // n_segments), next(cache_chunks(Z)).stop
    sums = np.zeros((n_segments, n_pairs, Z.shape[1], Z.shape[1]), working_type(Z))

    def fill(segments: slice) -> None:
        for part in slices(length, chunk):
            rows = slice(segments.start * length + part.start, (segments.stop - 1) * length + part.stop)
            for pair, (left, right) in enumerate(factors(rows)):
                _add_by_segment(left, right, part.stop - part.start, sums[segments, pair])

    parallel_map(fill, slices(n_segments, n_segments if chunk == len(Z) else max(chunk // length, 1)))
    return sums


def lagged_sums(Z: np.ndarray, lags: Lags, n_segments: int, *, pseudo: bool = False) -> np.ndarray:
    """For each segment and each lag of 0 or more, the sum of z(t + lag) z(t)^H over the t where both exist.

    Complex samples are multiplied as real ones, which needs no conjugate copy.
    """
    parts = np.ascontiguousarray(Z).view(Z.real.dtype) if Z.dtype.kind == "c" else Z

    def factors(rows: slice) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        return ((parts[rows.start + lag : rows.stop + lag], parts[rows]) for lag in map(int, lags))

    sums = products_by_segment(factors, parts, n_segments, len(lags))
    if parts is Z:
        return sums
    second = sums.view(complex) if pseudo else sums.view(complex).conj()
    return second[..., ::2, :] + 1j * second[..., 1::2, :]


def lagged_covariances(Z: np.ndarray, lags: Lags, *, pseudo: bool = False) -> np.ndarray:
    """E z(t + lag) z(t)^H for each lag, over the products that exist: ``(n_lags, n, n)``, not symmetrized."""
    lags = require_lags(lags, len(Z))
    sums = lagged_sums(Z, abs(lags), len(worker_chunks(*Z.shape)), pseudo=pseudo).sum(axis=0)
    if (back := lags < 0).any():
        sums[back] = sums[back].mT if pseudo else sums[back].mT.conj()
    return sums / (len(Z) - abs(lags))[:, None, None]


def require_windows(n_windows: int, n_samples: int, minimum: int = 1) -> int:
    """Refuse a number of windows for which the recording has not two samples each."""
    if require_count(n_windows, "n_windows", minimum) > n_samples // 2:
        raise ValueError(f"{n_windows} windows do not fit in a recording of {n_samples} samples.")
    return int(n_windows)


def windowed_covariances(Z: np.ndarray, n_windows: int, *, pseudo: bool = False) -> np.ndarray:
    """E z z^H within each of ``n_windows`` equal segments: ``(n_windows, n, n)``."""
    windows = (Z[rows] for rows in equal_slices(len(Z), require_windows(n_windows, len(Z))))
    return np.stack([z.T @ (z if pseudo else z.conj()) / len(z) for z in windows])
