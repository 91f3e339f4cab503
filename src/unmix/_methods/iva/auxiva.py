"""Independent vector analysis by auxiliary-function updates.

Ono (2011), *Stable and fast update rules for independent vector analysis based on auxiliary function
technique*, WASPAA; Scheibler and Ono (2019), *Independent vector analysis with more microphones than
sources*, WASPAA. Each frequency is whitened and has its own unmixing W, with rows of length one. What
these rows leave out is a stationary background, uncorrelated with the sources.
"""

import numpy as np
import scipy.linalg

from ..._backend import stratified_rows
from ..._optimize import Solution, Status
from ..._utils.linalg import cholesky_each, identity_each, multiply_each, solve_each
from ..._utils.progress import Progress, silent
from .permutation import align_permutations
from .stft import filter_in_place, keep_frames, plain_covariances, weighted_covariances

_RIDGE = 1e-5  # well above the rounding of single precision
_EMPHASIS = 0.4  # a frequency counts with this power of its energy
_FAINT = 3e-4
_SILENT, _QUIET = 1e-3, 1e-2  # quiet frames help the fit, but not the alignment
_ALIGNED_FRAMES = 512

# The `shared` and `reach` of `weighted_covariances`. The first stage ties the frequencies together. Once
# they are aligned, a more local model separates better.
_STAGES = ((0.15, 2), (0.02, 3))


def _adjoint(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(0, 1)


def _patterns(W: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """``[k, i, f]``: column k of the pseudo-inverse of W, as microphone i hears it."""
    gram = multiply_each(W, _adjoint(W)) + _RIDGE / 10 * identity_each(len(W))
    return multiply_each(solve_each(gram[:, :, None], W).conj(), heard.swapaxes(0, 1))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows * (rows * rows.conj()).real.sum(axis=-2, keepdims=True) ** -0.5


def update_rows(W: np.ndarray, V: np.ndarray) -> np.ndarray:
    """Ono's iterative projection: in turn, each row becomes V^-1 times its source's pattern."""
    W, (n, m) = W.copy(), W.shape[:2]
    for k in range(n):
        basis = [*W[k + 1 :], *W[: k + 1]]  # row k last: its part outside the others is the pattern
        for i in range(n - 1):
            for j in range(i + 1, n):
                basis[j] = basis[j] - (basis[j] * basis[i].conj()).sum(axis=0) * basis[i]
            basis[i + 1] = _unit(basis[i + 1])
        W[k] = _unit(solve_each(V[k] + _RIDGE * identity_each(m), basis[-1].conj()).conj())
    return W


def _whiten(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the spectra unit covariance at each frequency. Returns the matrices for it, and their inverses."""
    C = plain_covariances(Z).astype(complex)
    energy = np.trace(C).real
    C += (_RIDGE / 10 * energy + 1e-14 * energy.mean()) * identity_each(len(C))
    colour = cholesky_each(C)
    white = _adjoint(solve_each(C[:, :, None], colour))
    filter_in_place(white, Z)
    return white, colour


def _faint_noise(white: np.ndarray, microphones: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """The whitened covariance of noise far below ``energy`` at each microphone.

    Spare microphones add faint directions that hold only late echoes. These swell and fade with their
    source, and would pass for it unless they were seen through such noise.
    """
    reach = multiply_each(white, np.linalg.pinv(microphones)[:, :, None])
    return (_FAINT * energy * multiply_each(reach, _adjoint(reach))).astype(np.complex64)


def _audible(Z: np.ndarray, silence: float) -> np.ndarray:
    """The numbers of the frames that reach this share of the mean power."""
    loudness = np.vecdot(Z.reshape(len(Z), -1), Z.reshape(len(Z), -1))
    return np.flatnonzero(loudness >= silence * loudness.mean())


def _aligned(W: np.ndarray, Z: np.ndarray, heard: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
    frames = _audible(Z, _QUIET)
    return align_permutations(
        W, Z, frames[stratified_rows(len(frames), _ALIGNED_FRAMES)], _patterns(W, heard), emphasis
    )


def auxiva(
    Z: np.ndarray,
    microphones: np.ndarray,
    n_sources: int,
    *,
    max_iter: int,
    tol: float,
    progress: Progress = silent,
) -> tuple[Solution, np.ndarray]:
    """Unmix the spectra ``Z``, which are overwritten.

    The rows of ``microphones`` give the standardized channels in terms of Z's.
    Returns the solution, whose ``unmixing[k, :, f]`` gives source k at frequency f with unit variance, and
    ``patterns[k, i, f]``: how that source reaches microphone i.
    """
    frames = _audible(Z, _SILENT)
    if len(frames) < 0.9 * len(Z):  # or the noise of long pauses would outweigh the sound
        Z = keep_frames(Z, frames)
    white, colour = _whiten(Z)
    heard = multiply_each(microphones[:, :, None], colour).astype(np.complex64)
    energy = (abs(heard) ** 2).sum(axis=(0, 1))
    emphasis = energy**_EMPHASIS / (energy**_EMPHASIS).sum()
    noise = _faint_noise(white, microphones, energy) if n_sources < len(white) else None

    # Starting each source at one microphone favours the same order at every frequency.
    distinct = scipy.linalg.qr(microphones.T, mode="r", pivoting=True)[1][:n_sources]
    W, n_iter, change = _unit(heard[np.sort(distinct)]), 0, np.inf
    for stage, (shared, reach) in enumerate(_STAGES):
        if stage and n_sources > 1:
            W = _aligned(W, Z, heard, emphasis)
        while n_iter < max_iter:
            V = weighted_covariances(Z, W, emphasis, shared, reach)
            if noise is not None:
                V += noise * np.trace(V, axis1=1, axis2=2).real[:, None, None] / len(noise)
            W, previous, n_iter = update_rows(W, V), W, n_iter + 1
            change = float((1 - abs((W * previous.conj()).sum(axis=1)) ** 2).mean(axis=0) @ emphasis)
            progress(f"change {change:.1e}")
            if change < tol:
                break
    patterns = _patterns(W.astype(complex), heard)
    return Solution(multiply_each(W, white), n_iter, change, Status.at_end(change, tol)), patterns
