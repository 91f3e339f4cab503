"""The statistics that independent sources make diagonal, from a user's ``(n_samples, n_channels)`` array."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from .._backend import column_sums, minus_row
from .._moments import covariances
from .._moments.cumulants import fourth_cumulant_matrices
from .._utils.validation import channel_names, describe_channel, finite_samples
from ..preprocessing import whiten

MAX_ORDER = 12  # the work triples with each order


def _centred(X: ArrayLike) -> np.ndarray:
    samples = finite_samples(X, allow_complex=True, min_samples=2)
    # Measured from one of its own rows, a constant channel is exactly zero and an offset costs no digits.
    Z = minus_row(samples, samples[len(samples) // 2])
    return minus_row(Z, column_sums(Z) / len(Z), Z)


def covariance(X: ArrayLike, lag: int = 0) -> np.ndarray:
    """E x(t + lag) x(t)^H, of the Hermitian type: centred, and averaged over the products that exist.

    Examples
    --------
    >>> covariance([[1j], [-1j]]).tolist()
    [[(1+0j)]]
    """
    return lagged_covariances(X, [lag])[0]


def pseudo_covariance(X: ArrayLike, lag: int = 0) -> np.ndarray:
    """E x(t + lag) x(t)^T, of the symmetric type. It vanishes for circular signals.

    Examples
    --------
    >>> pseudo_covariance([[1j], [-1j]]).real.tolist()
    [[-1.0]]
    """
    return lagged_covariances(X, [lag], pseudo=True)[0]


def lagged_covariances(X: ArrayLike, lags: covariances.Lags, *, pseudo: bool = False) -> np.ndarray:
    """``covariance``, or ``pseudo_covariance``, at each of ``lags``: ``(n_lags, n, n)``."""
    return covariances.lagged_covariances(_centred(X), lags, pseudo=pseudo)


def windowed_covariances(X: ArrayLike, n_windows: int, *, pseudo: bool = False) -> np.ndarray:
    """The covariance, or pseudo-covariance, in each of ``n_windows`` equal segments: ``(n_windows, n, n)``.

    Each is taken about the mean of the whole recording.
    """
    return covariances.windowed_covariances(_centred(X), n_windows, pseudo=pseudo)


def circularity(X: ArrayLike) -> np.ndarray:
    """|E x^2| / E |x|^2 of each channel: 0 for QPSK or circular noise, 1 for BPSK or any real signal.

    Examples
    --------
    >>> circularity([[1, 1j], [1j, -1j], [-1, 1j], [-1j, -1j]]).tolist()
    [0.0, 1.0]
    """
    Z = np.ascontiguousarray(_centred(X).T)
    size = abs(Z.view(float)).max(axis=1, keepdims=True)
    if (constant := np.flatnonzero(size == 0)).size:
        raise ValueError(f"In X, {describe_channel(constant[0], channel_names(X))} is constant.")
    Z *= 1 / size
    return np.minimum(abs(np.einsum("kt,kt->k", Z, Z)) / np.vecdot(Z, Z).real, 1)


def circularity_coefficients(X: ArrayLike) -> np.ndarray:
    """The ``circularity`` of the sources mixed in ``X``, in decreasing order. No mixing changes them."""
    Z = whiten(finite_samples(X, allow_complex=True, min_samples=2), outliers=None).in_order()
    return np.minimum(np.linalg.svdvals(covariances.lagged_covariances(Z, [0], pseudo=True)[0]), 1)


def cumulant_matrices(X: ArrayLike) -> np.ndarray:
    """All slices of the fourth cumulant cum(x, x^H, x^H, x), as the Hermitian matrices that JADE uses.

    There are n (n + 1) / 2 for real data and n^2 for complex data.
    """
    return fourth_cumulant_matrices(_centred(X))


def _slots(
    Z: np.ndarray, channels: Sequence[int | None], conjugate: ArrayLike, lags: ArrayLike
) -> list[np.ndarray]:
    """Each argument of the cumulant, as the samples at the times that all lags leave."""
    order, n = len(channels), Z.shape[1]
    if not 2 <= order <= MAX_ORDER or sum(channel is None for channel in channels) != 2:
        raise ValueError(
            f"channels must have 2 to {MAX_ORDER} entries, of which two are None, not {channels!r}."
        )
    if not all(c is None or (isinstance(c, Integral) and 0 <= int(c) < n) for c in channels):
        raise ValueError(f"Channels are numbered from 0 to {n - 1}, so {channels!r} names no slice.")
    for name, values in {"conjugate": conjugate, "lags": lags}.items():
        if np.shape(values) != (order,):
            raise ValueError(f"{name} must have an entry for each of the {order} channels, not {values!r}.")
    shifts = covariances.require_lags(np.asarray(lags), len(Z))
    shifts = covariances.require_lags(shifts - shifts.min(), len(Z))
    length, slots = len(Z) - shifts.max(), []
    for channel, conjugated, shift in zip(channels, np.asarray(conjugate), shifts, strict=True):
        slot = Z[shift : shift + length] if channel is None else Z[shift : shift + length, [channel]]
        slots.append(slot.conj() if conjugated else slot)
    return slots


def cumulant_slice(
    X: ArrayLike,
    channels: Sequence[int | None],
    conjugate: ArrayLike | None = None,
    lags: ArrayLike | None = None,
) -> np.ndarray:
    """An ``(n, n)`` slice of a cumulant or auto-cumulant tensor of any order.

    Parameters
    ----------
    X : array of shape (n_samples, n_channels)
    channels : sequence of int or None
        The channel of each argument of the cumulant, and so its order. The two that are None run over
        the rows and the columns of the slice.
    conjugate : sequence of bool, optional
        Which arguments are conjugated; none by default. If the second running argument alone is, the
        slice is of the Hermitian type, and if neither is, of the symmetric type. In the other two cases
        its conjugate is.
    lags : sequence of int, optional
        The lag of each argument. All moments are averaged over the times at which every argument exists.

    Examples
    --------
    cum(x_p, conj x_q, x_0, conj x_0) of a QPSK signal:

    >>> cumulant_slice([[1], [1j], [-1], [-1j]], [None, None, 0, 0], conjugate=[0, 1, 0, 1]).real.tolist()
    [[-1.0]]
    """
    none = [0] * len(channels)
    slots = _slots(
        _centred(X), channels, none if conjugate is None else conjugate, none if lags is None else lags
    )
    across = max(place for place, channel in enumerate(channels) if channel is None)

    @cache
    def moment(places: tuple[int, ...]) -> np.ndarray:
        """Shaped to broadcast, with the first running argument down and the second across."""
        down = ones = np.ones((len(slots[0]), 1))
        for place in places:
            down = down if place == across else down * slots[place]
        return down.T @ (slots[across] if across in places else ones) / len(ones)

    @cache
    def cumulant(places: tuple[int, ...]) -> np.ndarray:
        """The moment, less every partition into a part with the first argument and a rest."""
        total = moment(places)
        for size in range(len(places) - 1):
            for part in combinations(places[1:], size):
                rest = tuple(place for place in places[1:] if place not in part)
                total = total - cumulant((places[0], *part)) * moment(rest)
        return total

    return cumulant(tuple(range(len(slots))))
