"""Models of how a source's variance changes over time and frequency.

Each takes ``power[t, f]`` of one output, whose mean over time is one at every frequency.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from .sums import nearby_mean

_FLOOR = 1e-3  # 30 dB below an output's mean power
# These come from the tuning rooms, where halving or doubling one changes the mean SDR by about 0.2 dB.
_SHARED, _REACH = 0.05, 2  # the whole frame's weight, and the frequencies on either side that count as nearby
_N_BASES = 16
_FIRST_UPDATES = 6


class SourceModel(Protocol):
    def precision(self, power: np.ndarray) -> np.ndarray:
        """One over the variance, ``[t, f]``. The model learns from ``power``, and may overwrite it."""


@dataclass(frozen=True)
class NarrowBands:
    """The variance is the power at nearby frequencies, and a little of the whole frame's.

    It needs no common order of the outputs across frequencies, so it comes first.
    """

    emphasis: np.ndarray

    def precision(self, power: np.ndarray) -> np.ndarray:
        variance = nearby_mean(power, _REACH)
        variance += (_SHARED * (power @ self.emphasis) + _FLOOR)[:, None]
        return np.reciprocal(variance, out=variance)


@dataclass
class LowRank:
    """The variance is ``activations[t, :] @ bases[:, f]``: a few spectra, such as notes, that come and go.

    This is the model of ILRMA: Kitamura, Ono, Sawada, Kameoka and Saruwatari (2016), *Determined blind source
    separation unifying independent vector analysis and nonnegative matrix factorization*, IEEE/ACM TASLP 24.
    The factors follow the multiplicative updates for the Itakura-Saito divergence.
    """

    activations: np.ndarray
    bases: np.ndarray
    emphasis: np.ndarray | None  # of the frequencies, when they update the activations; None holds those

    @classmethod
    def fitted_to(cls, power: np.ndarray, emphasis: np.ndarray) -> Self:
        """A model that starts from random variations on the loudness of ``power``."""
        rng = np.random.default_rng(0)
        loudness = power @ emphasis + _FLOOR
        activations = loudness[:, None] * rng.uniform(0.1, 1, (len(power), _N_BASES)) ** 3
        bases = np.ones((_N_BASES, power.shape[1]), np.float32)
        model = cls(activations.astype(np.float32), bases, np.sqrt(emphasis))
        floored = power + _FLOOR
        for _ in range(_FIRST_UPDATES):
            model._update(floored)
        return model

    def extended(self, n_frequencies: int) -> Self:
        """A model of higher frequencies: the same activations, and bases that go on as in the top octave."""
        top_octave = self.bases[:, self.bases.shape[1] // 2 :].mean(axis=1, keepdims=True)
        return type(self)(self.activations, top_octave.repeat(n_frequencies, axis=1), None)

    def precision(self, power: np.ndarray) -> np.ndarray:
        power += _FLOOR
        self._update(power)
        return self._inverse()

    def _inverse(self) -> np.ndarray:
        variance = self.activations @ self.bases
        return np.reciprocal(variance, out=variance)

    def _update(self, power: np.ndarray) -> None:
        inverse = self._inverse()
        misfit = power * inverse
        misfit *= inverse
        self.bases *= (self.activations.T @ misfit) / (self.activations.T @ inverse)
        np.maximum(self.bases, 1e-9, out=self.bases)
        if self.emphasis is not None:
            inverse = self._inverse()
            np.multiply(power, inverse, out=misfit)
            misfit *= inverse
            weighted = (self.bases * self.emphasis).T
            self.activations *= (misfit @ weighted) / (inverse @ weighted)
            np.maximum(self.activations, 1e-9, out=self.activations)
