"""Starting points that are in general position, yet the same on every call."""

from functools import lru_cache

import numpy as np

from .._core.linalg import adjoint


@lru_cache(maxsize=8)
def fixed_rotation(n: int) -> np.ndarray:
    """An orthogonal matrix in general position: no symmetry of a problem makes it a stationary point."""
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((n, n))).Q
    rotation.flags.writeable = False
    return rotation


@lru_cache(maxsize=8)
def fixed_weights(count: int) -> np.ndarray:
    """Pseudo-random numbers, the same on every call."""
    weights = np.random.default_rng(0).standard_normal(count)
    weights.flags.writeable = False
    return weights


def generic_axes(hermitian: np.ndarray) -> np.ndarray:
    """A unitary start: as rows, the eigenvectors of a fixed pseudo-random combination of the matrices.

    A slight tilt decides between equal eigenvalues, so that neither rounding nor a symmetry does.
    """
    n, tilt = hermitian.shape[1], fixed_rotation(hermitian.shape[1])
    combination = (fixed_weights(len(hermitian)) @ hermitian.reshape(-1, n * n)).reshape(n, n)
    combination += (tilt * np.arange(n)) @ tilt.T * (1e-6 * abs(combination).max() / n or 1)
    return adjoint(np.linalg.eigh(combination).eigenvectors)
