"""How many sources a recording of a room holds.

At one frequency, n sources fill n principal components. Echoes that outlast the frame fill further ones,
which may be as strong as a true source's. But an echo is a filtered copy: it can be predicted from the
stronger components in the frames before and after, and a new source cannot. Neither can background noise,
which is faint and steady.
"""

import numpy as np

from .band import Band

_N_FREQUENCIES = 256
# In the tuning rooms, echoes leave 0.1 to 0.35 of their power unpredicted, and sources 0.4 to 1.
_UNPREDICTED = 0.37
_FAINT, _LOUD = 1e-4, 1e-2  # of the recording's power
_STEADY = 2.3  # the mean square of a power over its squared mean, which is 2 for steady Gaussian noise


def _residuals(regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """What least squares leaves of ``targets[f, :, t]``, given ``regressors[f, :, t]``."""
    adjoint = regressors.conj().mT
    gram = (regressors @ adjoint).astype(complex) + 1e-4 * regressors.shape[2] * np.eye(regressors.shape[1])
    coefficients = np.linalg.solve(gram.mT, (targets @ adjoint).mT).mT
    return targets - coefficients.astype(np.complex64) @ regressors


def _is_source(band: Band, j: int) -> bool:
    """Whether principal component j holds a sound that the stronger ones do not."""
    power = (abs(band.heard) ** 2).sum(axis=0, dtype=float)
    # Frequencies are drawn nearly in proportion to the component's power, so that no single tone decides.
    cumulative = np.cumsum(power[j] ** 0.8)
    chosen = np.searchsorted(cumulative, (np.arange(_N_FREQUENCIES) + 0.5) / _N_FREQUENCIES * cumulative[-1])
    chosen, weights = np.unique(chosen, return_counts=True)
    Z = band.Z[:, :, : j + 1][..., chosen].T
    components = Z[:, :, 0] + 1j * Z[:, :, 1]
    stronger = np.concatenate([np.roll(components[:, :j], shift, axis=2) for shift in (-1, 0, 1)], axis=1)
    # A copy that is far away in time shows how much is predicted by chance.
    targets = np.stack([components[:, j], np.roll(components[:, j], len(band.Z) // 3, axis=1)], axis=1)
    left = abs(_residuals(stronger, targets)) ** 2
    unpredicted, by_chance = weights @ left.mean(axis=2) + 1e-30
    fluctuation = weights @ (left[:, 0] ** 2).mean(axis=1) / (weights @ left[:, 0].mean(axis=1) ** 2 + 1e-30)
    own = unpredicted / by_chance
    level = power[j].sum() / power.sum()
    noise = fluctuation < _STEADY and own * level < _LOUD
    return bool(own > _UNPREDICTED and level > _FAINT and not noise)


def count_sources(band: Band, at_least: int = 1) -> int:
    """The count, from the principal components of consecutive frames that overlap by three quarters."""
    n_channels = band.Z.shape[2]
    return next((j for j in range(at_least, n_channels) if not _is_source(band, j)), n_channels)
