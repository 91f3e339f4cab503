"""Cumulants of orders three and four of all channels at once, for samples that are already centred.

Products of pairs of channels are formed for one block of samples at a time, in the precision of the
samples, and their sums are kept in double precision.
"""

import numpy as np

from .._blocks import add_up, shares
from .._core.checks import working_type
from .._core.threads import parallel_map
from .covariances import equal_runs, lagged_covariances

MAX_PAIRS = 8_500  # 129 real or 92 complex channels, which need about 3 GB
_BLOCK_ROWS = 1024
_SHARE_BYTES = 2**24  # for the sums of all shares together, where there are more than two


def _n_pairs(n: int, is_complex: bool) -> int:
    return n * n if is_complex else n * (n + 1) // 2


def require_room(n: int, is_complex: bool, advice: str = "") -> None:
    """Refuse a number of channels whose fourth cumulants would not fit in memory."""
    if _n_pairs(n, is_complex) > MAX_PAIRS:
        most = max(k for k in range(1, MAX_PAIRS) if _n_pairs(k, is_complex) <= MAX_PAIRS)
        gigabytes = _n_pairs(n, is_complex) ** 2 * 40e-9
        raise ValueError(
            f"The fourth cumulants of {n} {'complex ' * is_complex}components need about {gigabytes:,.0f} GB "
            f"of memory, and the limit is {most} components. Set n_components{advice}."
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


def _product_moments(Z: np.ndarray) -> np.ndarray:
    """The mean product of every two pair products."""
    size = _n_pairs(Z.shape[1], Z.dtype.kind == "c")
    step = min(max(_BLOCK_ROWS, 3 * size), 8 * _BLOCK_ROWS)  # or adding to the total costs more than a block

    def sums(share: slice) -> np.ndarray:
        total = np.zeros((size, size))
        for start in range(share.start, share.stop, step):
            products = _pair_products(Z[start : min(start + step, share.stop)])
            total += products @ products.T
        return total

    count = min(len(shares(len(Z), size)), max(2, _SHARE_BYTES // (16 * size**2) * 2))
    total = add_up(parallel_map(sums, equal_runs(0, len(Z), count)))
    total /= len(Z)
    return total


def fourth_cumulant_matrices(Z: np.ndarray) -> np.ndarray:
    """The matrices cum(z, z^H, z^H E z), for each E of an orthonormal basis of the Hermitian matrices.

    These are the matrices of JADE: n (n + 1) / 2 of them for real samples, n^2 for complex ones.
    """
    n, is_complex = Z.shape[1], Z.dtype.kind == "c"
    require_room(n, is_complex)
    moments = _product_moments(Z)
    C = lagged_covariances(Z, [0])[0]
    R = lagged_covariances(Z, [0], pseudo=True)[0] if is_complex else C
    matrices = np.empty((len(moments), n, n), working_type(Z))

    def fill(chosen: slice) -> None:
        E, factor = _basis(n, is_complex, chosen)
        gaussian = np.einsum("aij,ji->a", E, C)[:, None, None] * C + C @ E @ C + R @ E.conj() @ R.conj()
        matrices[chosen] = _unpack(moments[chosen] * factor[:, None], n) - gaussian

    parallel_map(fill, equal_runs(0, len(matrices), 1 + matrices.size // 2**16))
    return matrices


def fourth_cumulant_matrix(Z: np.ndarray) -> np.ndarray:
    """The Hermitian n^2 x n^2 matrix Q[(i, j), (k, l)] = cum(z_i, conj z_j, conj z_k, z_l)."""
    n = Z.shape[1]
    matrices, (basis, _) = fourth_cumulant_matrices(Z), _basis(n, Z.dtype.kind == "c")
    return matrices.reshape(-1, n * n).T @ basis.reshape(-1, n * n).conj()


def third_cumulant_matrices(Z: np.ndarray) -> np.ndarray:
    """The matrices cum(z, z^H, u), for u each channel's real part and then any imaginary part."""

    def sums(share: slice) -> np.ndarray:
        blocks = (Z[share][start : start + _BLOCK_ROWS] for start in range(0, len(Z[share]), _BLOCK_ROWS))
        return add_up((_real_columns(block).T @ _pair_products(block).T).astype(float) for block in blocks)

    return _unpack(add_up(parallel_map(sums, shares(*Z.shape))) / len(Z), Z.shape[1])


def _real_columns(Z: np.ndarray) -> np.ndarray:
    return np.hstack([Z.real, Z.imag]) if Z.dtype.kind == "c" else Z
