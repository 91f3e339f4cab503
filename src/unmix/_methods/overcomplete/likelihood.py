"""The likelihood of more heavy-tailed sources than channels, which need never be alone.

Olshausen and Millman (2000), *Learning sparse codes with a mixture-of-Gaussians prior*, NeurIPS 12. Each
source is a centred Gaussian that is either loud or quiet, and a *state* says which for every source. A sample
then comes from a mixture of 2^n Gaussians, however few the channels.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit, log_expit

from ..._backend import add_up, slices
from ..._optimize import Solution, minimize_bounded
from ..._utils.linalg import unit_rows
from ..._utils.progress import Progress
from .foobi import Patterns

MAX_LIKELIHOOD_SOURCES = 9
_NOISE = 1e-3  # in every whitened direction, which keeps the likelihood of exact zeros finite
_PARALLEL = np.cos(np.radians(10))  # two such columns are one source, whose law two Gaussians do not fit
_NOISE_KURTOSIS = 0.5  # a source with less stands in for Gaussian noise
_SPARSE = 0.02  # the quiet variance over the loud one
_BLOCK_VALUES = 2**17


class ScaleMixture:
    """Minus the log likelihood of whitened samples, as a function of the sources and of Gaussian noise.

    A source is a row: its pattern when loud, the log odds of that, and the log of its variance when quiet.
    The noise is a root of its covariance. Whitening magnifies it unevenly, and it must not pass for a source.
    """

    def __init__(self, Z: np.ndarray) -> None:
        self.Z, self.m = Z, Z.shape[1]
        self.pairs = np.vstack([(Z.T[:, None] * Z.T).reshape(self.m**2, -1), np.ones(len(Z), Z.dtype)])

    def unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sources and the noise."""
        return x[: -(self.m**2)].reshape(-1, self.m + 2), x[-(self.m**2) :].reshape(self.m, self.m)

    def states(self, sources: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each state: which sources are loud, their variances, its log probability and its covariance."""
        A, odds, quiet = sources[:, :-2].T, sources[:, -2], np.exp(sources[:, -1])
        loud = np.array(list(product([False, True], repeat=len(sources))))
        variances = np.where(loud, 1, quiet)
        log_weights = log_expit(np.where(loud, odds, -odds)).sum(axis=1)
        covariances = A * variances[:, None] @ A.T + noise @ noise.T + _NOISE * np.eye(self.m)
        return loud, variances, log_weights, covariances

    def _expectations(self, forms: np.ndarray, rows: slice) -> tuple[float, np.ndarray]:
        chances = forms @ self.pairs[:, rows]
        peak = chances.max(axis=0)
        chances -= peak
        np.exp(np.maximum(chances, -60, out=chances), out=chances)  # subnormal numbers are slow
        total = chances.sum(axis=0)
        moments = chances @ (self.pairs[:, rows] / total).T
        return (peak + np.log(total)).sum(dtype=float), moments.astype(float)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        sources, noise = self.unpack(x)
        A, (loud, variances, log_weights, C) = sources[:, :-2].T, self.states(sources, noise)
        P = np.linalg.inv(C)
        forms = np.column_stack([-P.reshape(len(P), -1) / 2, log_weights - np.linalg.slogdet(C)[1] / 2])
        blocks = slices(len(self.Z), _BLOCK_VALUES // len(P))
        likelihood, sums = add_up(map(partial(self._expectations, forms.astype(self.Z.dtype)), blocks))
        mass = sums[:, -1]
        by_C = mass[:, None, None] * P - P @ sums[:, :-1].reshape(P.shape) @ P  # twice the gradient
        pull = by_C @ A
        by_odds = len(self.Z) * expit(sources[:, -2]) - mass @ loud
        by_quiet = ((pull * A).sum(axis=1) * variances * ~loud).sum(axis=0) / 2
        by_A = (pull * variances[:, None]).sum(axis=0)
        return -likelihood, np.append(np.column_stack([by_A.T, by_odds, by_quiet]), by_C.sum(axis=0) @ noise)

    def fit(self, start: np.ndarray, *, max_iter: int, tol: float, progress: Progress) -> Solution:
        """The nearest maximum of the likelihood."""

        def each(pattern: float, odds: float, quiet: float) -> np.ndarray:
            source = [*[pattern] * self.m, odds, quiet]
            return np.append(np.tile(source, len(self.unpack(start)[0])), [pattern] * self.m**2)

        bounds = {"lower": each(-100, -7, -9), "upper": each(100, 1, -0.7), "unit": each(1, 3, 3)}
        return minimize_bounded(self, start, **bounds, max_iter=max_iter, tol=tol, progress=progress)

    def worst_direction(self, sources: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The direction, away from those of the ``sources``, in which the model most lacks large values."""
        directions = unit_rows(np.random.default_rng(0).normal(size=(100 * self.m, self.m)))
        directions = directions[abs(directions @ unit_rows(sources[:, :-2]).T).max(axis=1) < _PARALLEL]
        if not len(directions):
            return np.eye(self.m)[0]
        _, _, log_weights, C = self.states(sources, noise)
        expected = np.exp(log_weights) @ np.vecdot(directions @ C, directions) ** 1.5
        return directions[((abs(self.Z[:10_000] @ directions.T) ** 3).mean(axis=0) / expected).argmax()]


def _as_sources(A: np.ndarray) -> np.ndarray:
    """Rows for ``ScaleMixture``: sources of about unit variance that are a little sparser than Laplace's."""
    return np.column_stack([1.6 * A.T, np.tile([-1, -2], (A.shape[1], 1))])


def _distinct(sources: np.ndarray) -> np.ndarray:
    directions = unit_rows(sources[:, :-2])
    return (abs(directions @ directions.T) > _PARALLEL).sum(axis=1) == 1


def growing_fits(
    Z: np.ndarray, A: np.ndarray, *, max_iter: int, tol: float, progress: Progress
) -> Iterator[tuple[Patterns, float]]:
    """From the patterns ``A``, the fits of ever one more source, each with the nats that it gains.

    The first is that of A itself. A source that only copies another, or is noise, gains nothing.
    """
    loss, sources, before = ScaleMixture(Z), _as_sources(A), np.inf
    noise = 0.1 * np.eye(len(A))
    while len(sources) <= MAX_LIKELIHOOD_SOURCES:
        found = loss.fit(np.append(sources, noise), max_iter=max_iter, tol=tol, progress=progress)
        (sources, noise), after = loss.unpack(found.estimate), loss(found.estimate)[0]
        loud, quiet = expit(sources[:, -2]), np.exp(sources[:, -1])
        variance = loud + (1 - loud) * quiet
        kurtosis = 3 * (loud + (1 - loud) * quiet**2) / variance**2 - 3
        unmixing = np.linalg.pinv(sources[:, :-2].T * np.sqrt(variance))
        distinct, sparse = _distinct(sources) & (kurtosis > _NOISE_KURTOSIS), bool(np.median(quiet) < _SPARSE)
        patterns = Patterns(
            unmixing,
            found.n_iter,
            found.residual,
            found.status,
            route="likelihood",
            identifiable=distinct,
            sparse=sparse,
        )
        yield patterns, before - after if distinct.all() else 0
        new = _as_sources(0.5 * loss.worst_direction(sources, noise)[:, None])
        sources, before = np.vstack([sources * [*[0.95] * loss.m, 1, 1], new]), after
