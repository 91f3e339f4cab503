"""The strongest spatial patterns of a run, and those that a group of runs has in common."""

from typing import Any, NamedTuple

import numpy as np

from ..preprocessing import count_for

_FEWEST_KEPT = 20  # patterns, from one run to the next
_RESOLVED = 1e-6  # of the largest eigenvalue: what sums in single precision can tell from zero


class Spectrum(NamedTuple):
    """The descending, positive eigenvalues of the rows' covariance, and its eigenvectors as columns."""

    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Spectrum":
        values, vectors = np.linalg.eigh((rows @ rows.T).astype(float) / rows.shape[1])
        kept = np.flatnonzero(values > _RESOLVED * values[-1])[::-1]
        return cls(values[kept], vectors[:, kept])

    def order(self, n_components: Any, n_voxels: int) -> int:
        """The number of components that ``n_components`` asks for."""
        return count_for(n_components, self.values, n_voxels)

    def patterns(self, rows: np.ndarray, count: int, deviations: np.ndarray | float = 1.0) -> np.ndarray:
        """The first principal components of ``rows``, ``(count, n_voxels)``, scaled to these deviations."""
        weights = self.vectors[:, :count] * (deviations / np.sqrt(self.values[:count]))
        return weights.T.astype(np.float32) @ rows


class GroupPCA:
    """The principal components of runs that are added one by one, in memory that does not grow.

    This is MIGP, of Smith, Hyvarinen, Varoquaux, Miller and Beckmann (2014), *Group-PCA for very large
    fMRI datasets*, NeuroImage 101. A run's patterns count by their variance, over that of the weakest that
    it would keep alone. That weight is capped, so that a network of most runs outranks any artefact of one.
    """

    def __init__(self, n_components: Any, n_voxels: int, n_runs: int) -> None:
        self.n_components, self.orders = n_components, list[int]()
        self.heaviest = max(n_runs / 2, 1)
        self.rows = np.empty((0, n_voxels), np.float32)

    def add(self, data: np.ndarray) -> None:
        """Take in a prepared run. ``orders`` gets the number of components that it would have alone."""
        spectrum, n_voxels = Spectrum.of(data), data.shape[1]
        self.orders.append(spectrum.order(self.n_components, n_voxels))
        values = spectrum.values[: max(2 * self.orders[-1], spectrum.order("auto", n_voxels))]
        weights = np.minimum(values / values[: self.orders[-1]][-1], self.heaviest)
        self.rows = np.vstack([self.rows, spectrum.patterns(data, len(values), np.sqrt(weights))])
        if len(self.rows) > (kept := max(3 * max(self.orders), _FEWEST_KEPT)):
            joint = Spectrum.of(self.rows)
            self.rows = joint.patterns(self.rows, kept, np.sqrt(joint.values[:kept]))
