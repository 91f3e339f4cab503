"""A band of the spectra, whitened at each frequency."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._backend import slices
from ..._utils.linalg import cholesky_each, identity_each, multiply_each, solve_each
from ..._utils.threads import parallel_map
from .auxiva import RIDGE
from .sums import covariance, filter_in_place

_EMPHASIS = 0.5  # a frequency counts by its amplitude


def _adjoint(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(0, 1)


def _principal_axes(heard: np.ndarray) -> np.ndarray:
    """The rotations that put the columns of ``heard`` at right angles, the longest first."""
    grams = multiply_each(_adjoint(heard), heard).transpose(2, 0, 1)
    axes = parallel_map(lambda some: np.linalg.eigh(grams[some])[1], slices(len(grams), 512))
    return np.ascontiguousarray(np.concatenate(axes)[:, :, ::-1].transpose(1, 2, 0))


@dataclass(frozen=True)
class Band:
    """Spectra ``Z`` of unit covariance at each frequency.

    Attributes
    ----------
    white : ndarray of shape (m, m, n_frequencies)
        The matrices that have made them so.
    heard : ndarray of shape (n_microphones, m, n_frequencies)
        Each microphone in terms of ``Z``.
    """

    Z: np.ndarray
    white: np.ndarray
    heard: np.ndarray

    @classmethod
    def whitened(cls, Z: np.ndarray, microphones: np.ndarray, *, principal: bool) -> Self:
        """Whiten ``Z`` in place. The rows of ``microphones`` give those in terms of its channels.

        With ``principal``, the new channels are the microphones' principal components, the strongest first.
        """
        C = covariance(Z).astype(complex)
        energy = np.trace(C).real
        C += (RIDGE / 10 * energy + 1e-14 * energy.mean() + 1e-30) * identity_each(len(C))
        colour = cholesky_each(C)
        white = _adjoint(solve_each(C[:, :, None], colour))
        heard = multiply_each(microphones[:, :, None], colour)
        if principal:
            axes = _principal_axes(heard)
            white, heard = multiply_each(_adjoint(axes), white), multiply_each(heard, axes)
        filter_in_place(white, Z)
        return cls(Z, white, heard.astype(np.complex64))

    def leading(self, n: int) -> Self:
        """The band with its first ``n`` channels alone."""
        return type(self)(np.ascontiguousarray(self.Z[:, :, :n]), self.white[:n], self.heard[:, :n])

    @cached_property
    def emphasis(self) -> np.ndarray:
        """The weight of each frequency in what they decide together. They sum to one."""
        weights = (abs(self.heard) ** 2).sum(axis=(0, 1)) ** _EMPHASIS
        return weights / weights.sum()

    def patterns(self, W: np.ndarray) -> np.ndarray:
        """``[k, i, f]``: how output k of the unmixing ``W`` reaches microphone i."""
        gram = multiply_each(W, _adjoint(W)) + RIDGE / 10 * identity_each(len(W))
        return multiply_each(solve_each(gram[:, :, None], W).conj(), self.heard.swapaxes(0, 1))
