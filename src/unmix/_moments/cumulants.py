"""Cumulants of orders three and four of all channels at once, for samples that are already centred.

Products of pairs of channels are formed for one block of samples at a time, in the precision of the
samples, and their sums are kept in double precision.
"""

import numpy as np

from .._backend import add_up, equal_slices, slices, worker_chunks
from .._utils.threads import parallel_map
from .._utils.validation import working_type
from .._utils.wording import argument
from .covariances import lagged_covariances

_MOST_BYTES = 3e9  # of order four, that is 129 real or 92 complex channels
_COPIES = 2.61  # of the matrices, that a fit holds at its peak
_BLOCK_ROWS = 1024
_SUMS_BYTES = 2**24  # for the sums of all workers together, where there are more than two


def _n_pairs(n: int, is_complex: bool) -> int:
    return n * n if is_complex else n * (n + 1) // 2


def _n_matrices(order: int, n: int, is_complex: bool) -> int:
    return _n_pairs(n, is_complex) if order == 4 else n * (1 + is_complex)


def require_room(order: int, n: int, is_complex: bool, advice: str = "", n_sets: int = 1) -> None:
    """Refuse a number of channels of which ``n_sets`` cumulants of this order would not fit in memory."""

    def size(count: int) -> float:
        return n_sets * _COPIES * _n_matrices(order, count, is_complex) * count**2 * (16 if is_complex else 8)

    if size(n) > _MOST_BYTES:
        most = max(count for count in range(n) if size(count) <= _MOST_BYTES)
        raise ValueError(
            f"The cumulants of order {order} of {n} {'complex ' * is_complex}components need about "
            f"{size(n) / 1e9:,.0f} GB of memory, and the limit is {most} components. "
            f"Set {argument('n_components')}{advice}."
        )


def _pair_products(block: np.ndarray) -> np.ndarray:
    """Rows of the upper triangle of z z^H: its real parts, then the imaginary parts off the diagonal."""
    z, n = np.ascontiguousarray(block.T), block.shape[1]
    products, start = np.empty((n * (n + 1) // 2, len(block)), z.dtype), n
    conjugate = z.conj()
    np.multiply(z, conjugate, out=products[:n])
    for i in range(n - 1):
        np.multiply(z[i], conjugate[i + 1 :], out=products[start : start + n - 1 - i])
        start += n - 1 - i
    return np.concatenate([products.real, products[n:].imag]) if z.dtype.kind == "c" else products


def _unpack(packed: np.ndarray, n: int) -> np.ndarray:
    """Hermitian matrices from rows in the order of ``_pair_products``."""
    above, n_real = np.triu_indices(n, 1), n * (n + 1) // 2
    place = np.diag(np.arange(n))
    place[above] = place.T[above] = np.arange(n, n_real)
    matrices = packed.take(place, axis=1)
    if packed.shape[1] == n_real:
        return matrices
    side = np.sign(np.arange(n) - np.arange(n)[:, None])
    return matrices + 1j * side * packed.take(place + n_real - n, axis=1)


def _basis(n: int, is_complex: bool, chosen: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
    """Part of an orthonormal basis E of the Hermitian matrices, and each z^H E z over its pair product."""
    numbers = np.arange(_n_pairs(n, is_complex))
    factor = np.where(numbers < n, 1, np.sqrt(2))[chosen]
    return _unpack((numbers[chosen, None] == numbers) / factor[:, None], n), factor


def _real_rows(block: np.ndarray) -> np.ndarray:
    return (np.hstack([block.real, block.imag]) if block.dtype.kind == "c" else block).T


def _moments(Z: np.ndarray, order: int) -> np.ndarray:
    """The mean product of each pair product with each channel (order 3) or with each other (order 4)."""
    n, is_complex = Z.shape[1], Z.dtype.kind == "c"
    require_room(order, n, is_complex)
    height, width = _n_matrices(order, n, is_complex), _n_pairs(n, is_complex)
    # With fewer rows at a time, adding to the total would cost more than a block.
    step = min(max(_BLOCK_ROWS, 3 * height), 8 * _BLOCK_ROWS)

    def sums(part: slice) -> np.ndarray:
        total = np.zeros((height, width))
        for rows in slices(part.stop - part.start, step):
            products = _pair_products(block := Z[part][rows])
            total += (products if order == 4 else _real_rows(block)) @ products.T
        return total

    count = min(len(worker_chunks(len(Z), width)), max(2, _SUMS_BYTES // (16 * height * width) * 2))
    total = add_up(parallel_map(sums, equal_slices(len(Z), count)))
    total /= len(Z)
    return total


def fourth_cumulant_matrices(Z: np.ndarray) -> np.ndarray:
    """The matrices cum(z, z^H, z^H E z), for each E of an orthonormal basis of the Hermitian matrices.

    These are the matrices of JADE: n (n + 1) / 2 of them for real samples, n^2 for complex ones.
    """
    n, is_complex = Z.shape[1], Z.dtype.kind == "c"
    moments = _moments(Z, 4)
    C = lagged_covariances(Z, [0])[0]
    R = lagged_covariances(Z, [0], pseudo=True)[0] if is_complex else C
    matrices = np.empty((len(moments), n, n), working_type(Z))

    def fill(chosen: slice) -> None:
        E, factor = _basis(n, is_complex, chosen)
        gaussian = np.einsum("aij,ji->a", E, C)[:, None, None] * C + C @ E @ C + R @ E.conj() @ R.conj()
        matrices[chosen] = _unpack(moments[chosen] * factor[:, None], n) - gaussian

    parallel_map(fill, equal_slices(len(matrices), 1 + matrices.size // 2**16))
    return matrices


def fourth_cumulant_matrix(Z: np.ndarray) -> np.ndarray:
    """The Hermitian n^2 x n^2 matrix Q[(i, j), (k, l)] = cum(z_i, conj z_j, conj z_k, z_l)."""
    n = Z.shape[1]
    matrices, (basis, _) = fourth_cumulant_matrices(Z), _basis(n, Z.dtype.kind == "c")
    return matrices.reshape(-1, n * n).T @ basis.reshape(-1, n * n).conj()


def third_cumulant_matrices(Z: np.ndarray) -> np.ndarray:
    """The matrices cum(z, z^H, u), for u each channel's real part and then any imaginary part."""
    return _unpack(_moments(Z, 3), Z.shape[1])


def cross_cumulant_slices(a: np.ndarray, b: np.ndarray, *rest: np.ndarray) -> np.ndarray:
    """The matrices cum(a, b, c_i), or cum(a, b, c_i, d_j) for i <= j, of any arrays ``(n_samples, n)``.

    d must be c or its conjugate, so that i > j would add nothing. The slices with i < j count twice.
    """
    (N, n), (i, j) = a.shape, np.triu_indices(a.shape[1])

    def sums(rows: slice) -> np.ndarray:
        left = rest[0][rows] if len(rest) == 1 else rest[0][rows][:, i] * rest[1][rows][:, j]
        return left.T @ (a[rows, :, None] * b[rows, None]).reshape(-1, n * n)

    total = add_up(sums(rows).astype(working_type(a)) for rows in slices(N, _BLOCK_ROWS))
    moments = total.reshape(-1, n, n) / N
    if len(rest) == 1:
        return moments
    (ca, cb), (da, db) = ([u.T @ v / N for v in (a, b)] for u in rest)
    moments -= (rest[0].T @ rest[1] / N)[i, j, None, None] * (a.T @ b / N)
    moments -= ca[i, :, None] * db[j, None] + da[j, :, None] * cb[i, None]
    return moments * np.where(i == j, 1, np.sqrt(2))[:, None, None]


def fourth_moment_matrices(Z: np.ndarray) -> np.ndarray:
    """``fourth_cumulant_matrices`` of real samples, but as moments: nothing is subtracted."""
    return _unpack(_moments(Z, 4) * _basis(Z.shape[1], False)[1][:, None], Z.shape[1])
