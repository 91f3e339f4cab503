"""Independent vector analysis by auxiliary-function updates.

Ono (2011), *Stable and fast update rules for independent vector analysis based on auxiliary function
technique*, WASPAA; Scheibler and Ono (2019), *Independent vector analysis with more microphones than
sources*, WASPAA. Each frequency is whitened and has its own unmixing W, with rows of length one. What
these rows leave out is a stationary background, uncorrelated with the sources.
"""

import numpy as np
import scipy.linalg

from .._core.progress import Progress, silent
from .alignment import align
from .small_systems import cholesky_each, identity_each, multiply_each, solve_each
from .solution import Solution
from .spectra import covariances, filtered, weighted_covariances

_RIDGE = 1e-5  # well above the rounding of single precision
_EMPHASIS = 0.3  # a frequency counts with this power of its energy

# Per stage: the `shared` and `reach` of `weighted_covariances`, and the multiple of the tolerance that ends it.
# The first stage ties the frequencies together. Once they are aligned, a more local model separates better.
_STAGES = ((0.3, 1, 1.0), (0.1, 2, 1.0))


def _patterns(W: np.ndarray) -> np.ndarray:
    """``[k, :, f]``: column k of the pseudo-inverse of W, which is how source k reaches the white channels."""
    return solve_each(_gram(W)[:, :, None], W).conj()


def _gram(W: np.ndarray) -> np.ndarray:
    return multiply_each(W, W.conj().swapaxes(0, 1)) + _RIDGE / 10 * identity_each(len(W))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows * (rows * rows.conj()).real.sum(axis=-2, keepdims=True) ** -0.5


def update_rows(W: np.ndarray, V: np.ndarray) -> np.ndarray:
    """Ono's iterative projection: in turn, each row becomes V^-1 times its source's pattern."""
    W, (n, m, n_frequencies) = W.copy(), W.shape
    for k in range(n):
        basis = list(np.roll(W, -1 - k, axis=0))  # row k last: its part outside the others is the pattern
        for i in range(n - 1):
            for j in range(i + 1, n):
                basis[j] = basis[j] - (basis[j] * basis[i].conj()).sum(axis=0) * basis[i]
            basis[i + 1] = _unit(basis[i + 1])
        W[k] = _unit(solve_each(V[k] + _RIDGE * identity_each(m), basis[-1].conj()).conj())
    return W


def independent_vectors(
    Z: np.ndarray,
    microphones: np.ndarray,
    n_sources: int,
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> tuple[Solution, np.ndarray]:
    """Unmix the spectra ``Z``. The rows of ``microphones`` give the standardized channels in terms of Z's.

    Returns the solution, whose ``unmixing[k, :, f]`` gives source k at frequency f with unit variance, and
    ``patterns[k, i, f]``: how that source reaches microphone i.
    """
    C = covariances(Z).astype(complex)
    energy = np.trace(C).real
    C += (_RIDGE / 10 * energy + 1e-14 * energy.mean()) * identity_each(len(C))
    colour = cholesky_each(C)
    white = solve_each(C[:, :, None], colour).conj().swapaxes(0, 1)  # the inverse of colour
    Z, to_microphones = (
        filtered(white, Z),
        multiply_each(microphones[:, :, None], colour).astype(np.complex64),
    )
    emphasis = (abs(to_microphones) ** 2).sum(axis=(0, 1)) ** _EMPHASIS
    emphasis /= emphasis.sum()

    # Starting each source at one microphone favours the same order at every frequency.
    distinct = scipy.linalg.qr(microphones.T, mode="r", pivoting=True)[1][:n_sources]
    W, n_iter, change = _unit(to_microphones[np.sort(distinct)]), 0, np.inf
    for stage, (shared, reach, looser) in enumerate(_STAGES):
        if stage and n_sources > 1:
            order = align(
                filtered(W, Z), multiply_each(_patterns(W), to_microphones.swapaxes(0, 1)), emphasis
            )
            W = np.take_along_axis(W, order[:, None], axis=0)
        while n_iter < max_iter:
            W, previous = update_rows(W, weighted_covariances(Z, W, emphasis, shared, reach)), W
            change = float((1 - abs((W * previous.conj()).sum(axis=1)) ** 2).mean(axis=0) @ emphasis)
            n_iter += 1
            progress(f"change {change:.1e}")
            if change < looser * tol:
                break
    patterns = multiply_each(_patterns(W.astype(complex)), to_microphones.swapaxes(0, 1))
    return Solution(multiply_each(W, white), n_iter, change, change < tol), patterns
