"""Which route finds more sources than channels in a recording, and how many."""

from dataclasses import dataclass, replace

import numpy as np

from ..._backend import stratified_rows
from ..._ica.time_structure import middle
from ..._moments.cumulants import fourth_cumulant_matrix
from ..._utils.progress import Progress
from ..._utils.validation import skewness_and_kurtosis
from ...independence import pairwise_dependence
from ...preprocessing import Whitened
from .foobi import (
    MAX_SOURCES,
    Patterns,
    angular_errors,
    count_eigenvalues,
    eigenmatrices,
    foobi,
    most_sources,
)
from .likelihood import MAX_LIKELIHOOD_SOURCES, growing_fits
from .peaks import peaks_in_time, peaks_of_directions, point_of_rest
from .recovery import coefficients, is_coloured, single_source_points, sparsest_frame_length, sparsest_sources

_N_SUBSAMPLES = 8  # their differences show the sampling error
_FITTED_ROWS = 50_000
_SEGMENT_VALUES = 2**22
_FIRST_ROWS = 4096
_LIKELIHOOD_RANK = 4  # up to which the likelihood counts too: cumulants leave these ranks little room
_SPARSE_KURTOSIS = 6  # twice Laplace's, for which the two recoveries are about equally good
_LARGEST_ERROR = np.radians(7)  # in simulations, it marks most patterns that are off by 10 degrees
_GAIN_PER_PARAMETER = 3  # nats; in simulations, a source that is not there gains up to 2.5


def are_independent(data: Whitened, W: np.ndarray) -> bool:
    """Whether the outputs of ``W`` pass for independent. Noise hides the crosstalk of sources at rest."""
    Y = data.in_order(middle(data.shape[0], _FITTED_ROWS)) @ W.T
    pvalues = pairwise_dependence(Y + np.random.default_rng(0).normal(0, 0.1, Y.shape)).pvalue
    return bool(pvalues[np.triu_indices(len(W), 1)].min() > 1e-3)


def _is_heavy_tailed(samples: np.ndarray) -> bool:
    return bool(skewness_and_kurtosis(samples)[1].min() > 0.2)


@dataclass
class Search:
    """The routes, for one recording."""

    data: Whitened
    max_iter: int
    tol: float
    progress: Progress

    def _sparsest_samples(self) -> tuple[np.ndarray, np.ndarray, int | None, np.ndarray | None]:
        """Samples in their sparsest domain, their peaks, and its frame length or their point of rest."""
        N, rank = self.data.shape
        Z = self.data.in_order(middle(N, _SEGMENT_VALUES // rank))
        if length := sparsest_frame_length(Z):
            return coefficients(Z, length), peaks_of_directions(single_source_points(Z, length)), length, None
        rest = point_of_rest(Z)
        Z -= rest
        # Discrete sources make peaks too, of all their combinations.
        return Z, peaks_in_time(Z) if _is_heavy_tailed(Z) else np.empty((rank, 0)), None, rest

    def _by_cumulants(self, n: int | None) -> Patterns | None:
        """None if the sources are to be counted, and no more than the rank stand out."""
        chunks = np.array_split(self.data.shuffled(), 1 if n else _N_SUBSAMPLES)
        parts = np.array([fourth_cumulant_matrix(chunk) for chunk in chunks])
        values, matrices = eigenmatrices(parts.mean(axis=0))
        if (n := n or count_eigenvalues(values, matrices, parts)) == self.data.shape[1]:
            return None
        found = foobi(
            values[:n], matrices[:n], max_iter=self.max_iter, tol=1e-6 * self.tol, progress=self.progress
        )
        A = np.linalg.pinv(found.estimate)
        # Along a pattern b, the cumulant's inverse within its span is 1 / kurtosis.
        inverse = np.einsum("pij,ik,jk->kp", matrices[:n], A, A) ** 2 @ (1 / (values[:n] + 1e-300))
        precise = angular_errors(A, 1 / inverse, self.data.shape[0]) < _LARGEST_ERROR
        sparse = bool(0 < np.median(inverse) < 1 / _SPARSE_KURTOSIS)
        # The cumulants have a negative eigenvalue for each negative kurtosis. Those after the n-th are noise.
        sub_gaussian = bool(-values[:n].min() > 2 * abs(values[n:]).max(initial=0))
        return replace(
            found, identifiable=found.identifiable & precise, sparse=sparse, sub_gaussian=sub_gaussian
        )

    def _by_peaks(self, samples: np.ndarray, peaks: np.ndarray) -> Patterns:
        sources = sparsest_sources(peaks, samples[stratified_rows(len(samples), _FIRST_ROWS)])
        unmixing = np.linalg.pinv(peaks * (sources.std(axis=0) + 1e-3))
        return Patterns(unmixing, 1, route="peaks", identifiable=np.ones(len(unmixing), bool), sparse=True)

    def _by_likelihood(self, samples: np.ndarray, A: np.ndarray, n: int | None) -> Patterns | None:
        """From the patterns A. None if they need no other, or if ever more do: the sources then depend."""
        rows = samples[stratified_rows(len(samples), _FITTED_ROWS)].astype(np.float32)
        least_gain, best = _GAIN_PER_PARAMETER * (len(A) + 2), None
        fits = growing_fits(rows, A, max_iter=self.max_iter, tol=10 * self.tol, progress=self.progress)
        for found, gain in fits:
            if len(found.estimate) == n:
                return replace(found, identifiable=found.identifiable & (gain > least_gain))
            if n is None and gain < least_gain:
                return best
            best = found if len(found.estimate) > A.shape[1] else None
        return None

    def given(self, n: int) -> Patterns:
        """The patterns of n sources."""
        (N, rank), found = self.data.shape, None
        if n <= most_sources(rank):
            found = self._by_cumulants(n)
        settled = found is not None and (found.sub_gaussian or found.identifiable.all())
        if found and settled and not is_coloured(self.data.in_order(middle(N, _FIRST_ROWS))):
            return found
        samples, peaks, length, rest = self._sparsest_samples()
        if peaks.shape[1] >= n:
            return replace(self._by_peaks(samples, peaks[:, :n]), frame_length=length, rest=rest)
        suits_likelihood = n <= MAX_LIKELIHOOD_SOURCES and _is_heavy_tailed(samples)
        if found and (settled or not suits_likelihood):
            return found
        if not suits_likelihood:
            raise ValueError(
                f"The data has rank {rank}, from which at most {most_sources(rank)} sources can be "
                f"identified, not {n}. More must be sparse, and only {peaks.shape[1]} are ever active alone."
            )
        start = peaks if peaks.shape[1] >= rank else np.eye(rank)
        found = self._by_likelihood(samples, start * np.sqrt(rank / start.shape[1]), n)
        assert found is not None
        # In an STFT, sources that are there at all make peaks. Echoes and dependence merely fill the gaps.
        sure = length is None
        return replace(found, identifiable=found.identifiable & sure, frame_length=length, rest=rest)

    def counted(self, square: Patterns) -> Patterns:
        """The patterns of as many sources as any route finds, or else the ``square`` ones."""
        rank, (samples, peaks, length, rest) = self.data.shape[1], self._sparsest_samples()
        peaks, found = peaks[:, :MAX_SOURCES], self._by_cumulants(None) or square
        if found.sub_gaussian and length is None:
            return found
        if peaks.shape[1] > rank and (peaks.shape[1] >= len(found.estimate) or not found.identifiable.all()):
            return replace(self._by_peaks(samples, peaks), frame_length=length, rest=rest)
        if length is None and rank <= _LIKELIHOOD_RANK and _is_heavy_tailed(samples):
            start = np.linalg.pinv((found if found.identifiable.all() else square).estimate)
            grown = self._by_likelihood(samples, peaks if peaks.shape[1] == start.shape[1] else start, None)
            return replace(grown, rest=rest) if grown else found
        return found
