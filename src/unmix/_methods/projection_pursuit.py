"""Projection pursuit: orthogonal directions that maximise an index, all at once or one after another."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._backend import Samples
from .._base import LinearSeparator
from .._ica.solver import minimize_mutual_information
from .._ica.start import worst_of
from .._optimize import Solution, Status
from .._utils.linalg import orthonormal_rows, unit_rows
from .._utils.progress import Progress, silent
from .._utils.validation import Names, require_choice
from .._utils.wording import argument
from ..preprocessing import Whitened
from .pair_sweep import N_ANGLES, best_angles, by_angle, rotation, sweep_pairs
from .projection_indices import INDICES, Index, fisher_index, non_gaussian_rows

MAX_ANGLE_SEARCH = 128
_RIVALS = 3  # deflation climbs from so many of the best directions that are left
_MOST_DAMPING = 300


@dataclass(frozen=True)
class Strategy:
    """A way to maximise an index over orthonormal rows, on whitened float32 samples ``Z``."""

    Z: np.ndarray
    max_iter: int
    tol: float
    progress: Progress

    def values(self, W: np.ndarray) -> np.ndarray:
        """The index of each row."""
        raise NotImplementedError

    def together(self, W: np.ndarray) -> Solution:
        """Maximise the sum over the rows of a square ``W``."""
        raise NotImplementedError

    def alone(self, W: np.ndarray, row: int) -> Solution:
        """Maximise the index of one direction within the span of ``W``, starting at this row."""
        raise NotImplementedError


@dataclass(frozen=True)
class FixedPointSearch(Strategy):
    """FastICA's step, damped for as long as it would lower the index."""

    index: Callable[[np.ndarray], Index]

    def values(self, W: np.ndarray) -> np.ndarray:
        return self.index(self.Z)(W)[0]

    def together(self, W: np.ndarray) -> Solution:
        return self._climb(W, np.eye(len(W)))

    def alone(self, W: np.ndarray, row: int) -> Solution:
        return self._climb(W[[row]], W.T @ W)

    def _climb(self, W: np.ndarray, projector: np.ndarray) -> Solution:
        index, damping, gain = self.index(self.Z), 0.0, np.inf
        values, T = index(W)
        for n_iter in range(1, self.max_iter + 1):
            curvature = np.vecdot(T, W)[:, None]
            gradient = (T - curvature * W) @ projector
            stiffness = abs(curvature) + 1 / len(self.Z)
            stiffness += damping * (stiffness + np.linalg.norm(gradient, axis=1, keepdims=True))
            trial = orthonormal_rows(gradient + stiffness * W)
            trial_values, trial_T = index(trial)
            gain = (trial_values.sum() - values.sum()) * len(self.Z)
            self.progress(f"index {values.sum():.6g}")
            if gain > 0:
                W, values, T = trial, trial_values, trial_T
            if abs(gain) < self.tol or damping > _MOST_DAMPING:
                return Solution(W, n_iter, abs(gain))
            damping = damping / 2 if gain > 0 else 4 * damping + 1
        return Solution(W, self.max_iter, abs(gain), Status.OUT_OF_STEPS)


@dataclass(frozen=True)
class AngleSearch(Strategy):
    """Rotations in one plane after another, for an index that is only a function of a sample."""

    index: Callable[[np.ndarray], float]
    n_angles: int

    @property
    def _least_angle(self) -> float:
        return float(np.sqrt(self.tol / len(self.Z)))  # gains tol / N, at unit curvature

    def _value(self, y: np.ndarray) -> float:
        value = self.index(y)
        if np.ndim(value) != 0 or not np.isfinite(value):
            found = f"an array of shape {np.shape(value)}" if np.ndim(value) else value
            raise ValueError(f"index must map a 1-D sample to one finite number, but returned {found}.")
        return value

    def values(self, W: np.ndarray) -> np.ndarray:
        return np.array([self._value(y) for y in W @ self.Z.T], float)

    def together(self, W: np.ndarray) -> Solution:
        return sweep_pairs(
            self.Z,
            by_angle(lambda Y: -sum(map(self._value, Y.T))),
            W,
            n_angles=self.n_angles,
            max_iter=self.max_iter,
            tol=self._least_angle,
            progress=self.progress,
        )

    def alone(self, W: np.ndarray, row: int) -> Solution:
        W, value = np.roll(W, -row, axis=0), self.values(W[[row]])[0]
        Y, largest = W @ self.Z.T, np.inf
        of_first = by_angle(lambda pair: -self._value(pair[:, 0]))
        for n_iter in range(1, self.max_iter + 1):
            largest = 0.0
            for pair in ([0, other] for other in range(1, len(W))):
                (angle,) = best_angles(of_first, Y[None, pair], self.n_angles if n_iter == 1 else 1)
                rotated = rotation(angle) @ Y[pair]
                if (gained := self._value(rotated[0].copy())) > value:
                    Y[pair], W[pair], value = rotated, rotation(angle) @ W[pair], gained
                    largest = max(largest, abs(angle))
            self.progress(f"index {value:.6g}")
            if largest < self._least_angle:
                return Solution(W[:1], n_iter, largest)
        return Solution(W[:1], self.max_iter, largest, Status.OUT_OF_STEPS)


def _deflate(search: Strategy, W: np.ndarray, count: int) -> Solution:
    """Take the best direction within the span of ``W``, then the best at right angles to it, and so on."""
    solutions = []
    for _ in range(count):
        rivals = [search.alone(W, row) for row in np.argsort(-search.values(W))[:_RIVALS]]
        solutions.append(max(rivals, key=lambda rival: search.values(rival.estimate)[0]))
        w = solutions[-1].estimate
        W = np.delete(W, abs(W @ w[0]).argmax(), axis=0)
        if len(W):
            W = orthonormal_rows(W - W @ w.T @ w)
    return worst_of(solutions, np.vstack([solution.estimate for solution in solutions]))


def pursue(search: Strategy, *, deflation: bool, count: int) -> Solution:
    """The ``count`` directions of highest index.

    Indices have spurious maxima on multimodal sources, so the search starts from the default's solution.
    """
    W = orthonormal_rows(minimize_mutual_information(search.Z, max_iter=100, tol=1.0).estimate)
    solution = search.together(W)
    if deflation:
        return _deflate(search, solution.estimate, count)
    if count == len(W):
        return solution
    best = np.argsort(-search.values(solution.estimate))[:count]
    return replace(solution, estimate=solution.estimate[best])


class ProjectionPursuit(LinearSeparator):
    """The uncorrelated projections that maximise an index of non-Gaussianity (Huber 1985).

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    index : str or callable
        - ``"negentropy"`` and ``"fisher"`` (the Fisher information) see every non-Gaussian source.
        - ``"skewness"`` is kappa3^2 / 12, ``"kurtosis"`` kappa4^2 / 48, and ``"cumulant"`` their sum.
        - ``"logcosh"`` is FastICA's.
        - A function from a standardized 1-D sample to a number, the same for y and -y. No gradient is
          needed. It and ``"fisher"`` are maximised pair by pair, which is slow beyond 20 components.
    algorithm : {"parallel", "deflation"}
        Maximise the sum over all directions, or each direction in turn.
    keep : {"strongest", "least-gaussian", "non-gaussian"}
        With fewer components than the rank: reduce to the strongest principal components first, or search
        among all and keep the directions of highest index. ``"non-gaussian"`` does the latter, and also
        drops those that are not clearly non-Gaussian.
    max_iter : int
    tol : float
        Stop when a step raises the index by less than ``tol / n_samples``.
    verbose : bool

    Attributes
    ----------
    index_values_ : ndarray of shape (n_components_,)
        Each component's index. Components come in the usual order, by explained variance.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> X = make_mixture(["bimodal"] + 4 * ["gaussian"], 2000, random_state=0).X
    >>> ProjectionPursuit(keep="non-gaussian").fit_transform(X).shape
    (2000, 1)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        index: str | Callable[[np.ndarray], float] = "negentropy",
        algorithm: str = "parallel",
        keep: str = "strongest",
        max_iter: int = 500,
        tol: float = 1e-2,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.index = index
        self.algorithm = algorithm
        self.keep = keep
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def _search(self, data: Whitened, progress: Progress) -> Strategy:
        if not callable(self.index) and require_choice(self.index, "index", [*INDICES, "fisher"]) != "fisher":
            return FixedPointSearch(data.shuffled(), self.max_iter, self.tol, progress, INDICES[self.index])
        if data.shape[1] > MAX_ANGLE_SEARCH:
            raise ValueError(
                f"This index is searched pair by pair, for at most {MAX_ANGLE_SEARCH} components, "
                f"and the data has {data.shape[1]}. Set {argument('n_components')}, "
                "or use index='negentropy'."
            )
        # The start is already at the sources, which is where the Fisher information has its maxima.
        index, n_angles = (self.index, N_ANGLES) if callable(self.index) else (fisher_index(data.shape[0]), 1)
        return AngleSearch(data.shuffled(), self.max_iter, self.tol, progress, index, n_angles)

    def _whiten(self, X: Samples, names: Names) -> Whitened:
        keep = require_choice(self.keep, "keep", ("strongest", "least-gaussian", "non-gaussian"))
        return super()._whiten(X, names) if keep == "strongest" else self._whiten_all(X, names)

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        deflation = require_choice(self.algorithm, "algorithm", ("parallel", "deflation")) == "deflation"
        search = self._search(data, progress)
        solution = pursue(search, deflation=deflation, count=self.n_components or data.shape[1])
        if self.keep != "non-gaussian":
            return solution
        kept = non_gaussian_rows(search.Z, solution.estimate)
        if not kept.any():
            raise ValueError(
                "No direction of the data is clearly non-Gaussian. To see the best ones, "
                "pass keep='least-gaussian'."
            )
        return replace(solution, estimate=solution.estimate[kept])

    def _describe(self, data: Whitened, solution: Solution, order: np.ndarray) -> None:
        unmixing = unit_rows(solution.estimate)[order]
        self.index_values_ = self._search(data, silent).values(unmixing)
