"""The default estimator."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from .._backend import Samples, subsample
from .._base import LinearSeparator, given_start
from .._optimize import SOLVERS, Solution, Status
from .._utils.linalg import orthonormal_rows
from .._utils.progress import Progress
from .._utils.resampling import RandomState, generator
from .._utils.validation import Names, require_choice, require_count, row_mask
from .._utils.wording import argument
from ..preprocessing import Whitened, Whitening, without_held_rows
from .choice import Choice, identifiable_in_time, refine_in_time, separate_in_time
from .densities import OutputEntropy
from .series import Series, segments_between
from .solver import Search, minimize_mutual_information
from .time_structure import SHORT_SEGMENT, colour, gaussian_outputs, has_memory, is_white, middle

MAX_COMPONENTS = 1024
_STRONG_COLOUR = 0.8  # EEG, ECG, sound and photographs have 2 or more, and genes in the genome's order 0.6
_LONG_SEGMENT = 2**23  # values


@dataclass(frozen=True, kw_only=True)
class Separated(Solution):
    """A solution, which of its outputs are determined, and their source models if time was used."""

    identifiable: np.ndarray
    choice: Choice | None = None


class ICA(LinearSeparator):
    """Independent component analysis by minimum mutual information, with learned source models.

    It separates any sources that are not Gaussian: super-Gaussian, sub-Gaussian,
    skewed, multimodal, sparse or
    discrete. Gaussian sources are separated if their spectra differ, and marked if not. No argument
    is needed, and nothing is random. ``X`` may be a memory map, an HDF5, Zarr or Dask array, or a tensor.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of the data, not counting directions that hold only quantization noise.
    outliers : "auto" or None
        Reject samples that dominate the covariance and belong to no source. None keeps all.
    time_structure : "auto", True or False
        Whether the rows are in time. If so, sources are also told apart by their spectra and by their
        changes of loudness. ``"auto"`` decides from the data, and ``False`` uses the densities alone.
    components_init : array of shape (n_components, n_channels), optional
        A warm start, such as an earlier fit's ``components_``. The result keeps its order and signs.
    keep : {"strongest", "least-gaussian"}
        With fewer components than the rank: reduce to the strongest principal components first, or
        separate everything and keep the outputs of lowest entropy.
    solver : {"lbfgs", "natural-gradient", "gradient"}
        All descend on the same loss. The last two are the classical rules, and are far slower.
    n_init : int
        The number of starts. The first is fixed; the best result is kept.
    max_iter : int
        The most steps of one start, over all levels and models.
    tol : float
        Stop when the squared step is below this fraction of its sampling variance.
    device : str, optional
        A PyTorch device, such as ``"cuda"``, on which to run the passes over the samples.
    random_state : int or Generator, optional
        Draws the further starts; unused if ``n_init`` is 1.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    components_, mixing_, mean_, n_components_, outlier_mask_, n_iter_, status_, converged_
        As for every linear estimator.
    identifiable_ : ndarray of bool, shape (n_components_,)
        False for outputs that are an arbitrary mixture of sources that cannot be told apart.
    source_models_ : ndarray of str, shape (n_components_,)
        What told each source apart: the "densities" of its samples, those of its prediction "residuals",
        its "spectra" if it is steady, its variance in time-frequency "tiles", or its brief "pulses".
    tile_shape_ : tuple or None
        The tiles' frame length in samples, the level above which the spectrum was flattened, and the floor.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import sir
    >>> X, S, _, _ = make_mixture("bcej", 5000, random_state=0)
    >>> print(sir(ICA().fit_transform(X), S).min() > 30)
    True
    """

    takes_lazy_rows = True

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        time_structure: str | bool = "auto",
        components_init: ArrayLike | None = None,
        keep: str = "strongest",
        solver: str = "lbfgs",
        n_init: int = 1,
        max_iter: int = 2000,
        tol: float = 1e-2,
        device: str | None = None,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.time_structure = time_structure
        self.components_init = components_init
        self.keep = keep
        self.solver = solver
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _whiten(self, X: Samples, names: Names) -> Whitened:
        require_choice(self.solver, "solver", SOLVERS)
        require_count(self.n_init, "n_init")
        if not isinstance(self.time_structure, bool | np.bool_):
            require_choice(self.time_structure, "time_structure (unless True or False)", ["auto"])
        reduce = require_choice(self.keep, "keep", ("strongest", "least-gaussian")) == "strongest"
        data = super()._whiten(X, names) if reduce else self._whiten_all(X, names)
        if data.shape[1] > MAX_COMPONENTS:
            raise ValueError(
                f"The data has rank {data.shape[1]:,}, and ICA separates at most {MAX_COMPONENTS:,} "
                f"components. Set {argument('n_components')}."
            )
        return data

    def _solve(self, data: Whitened, progress: Progress) -> Solution:
        n = data.shape[1]
        starts = [
            np.eye(n) if self.components_init is None else given_start(self.components_init, data.whitening)
        ]
        if self.n_init > 1:
            starts += map(
                orthonormal_rows, generator(self.random_state).standard_normal((self.n_init - 1, n, n))
            )
        if not len(data.edges) and (fresh := without_held_rows(data.X)) is not data.X:
            data = replace(data, X=fresh, outlier_rows=data.outlier_rows[:0])
        search = Search(len(data.X), self.max_iter * self.n_init, self.tol, self.solver, progress)

        segment = data.in_order(middle(len(data.X), max(SHORT_SEGMENT, 16 * n))).astype(np.float32)
        ordered = self.time_structure is not False and n > 1 and len(segment) >= max(256, 8 * n)
        if (
            ordered
            and (self.time_structure is True or colour(segment) > _STRONG_COLOUR)
            and (series := _series(data))
        ):
            found, choice = separate_in_time(series, starts, search)
            result = Separated(
                **vars(found),
                identifiable=identifiable_in_time(series, found.estimate, choice),
                choice=choice,
            )
        else:
            result = self._by_densities(data, segment, starts, search, ordered)
        return self._kept(data, replace(result, n_iter=search.n_iter))

    def _by_densities(
        self, data: Whitened, segment: np.ndarray, starts: list[np.ndarray], search: Search, ordered: bool
    ) -> Separated:
        """Separate by the samples' densities, and turn to time only if the outputs show structure in it."""
        solve = partial(
            minimize_mutual_information,
            data.shuffled(),
            max_iter=self.max_iter,
            tol=self.tol,
            solver=self.solver,
            progress=search.progress,
        )
        minima = [
            solve(start=W) if k == 0 and self.components_init is not None else solve(rotation=W)
            for k, W in enumerate(starts)
        ]
        del solve
        best, search.n_iter = (
            min(minima, key=lambda minimum: minimum.loss),
            sum(minimum.n_iter for minimum in minima),
        )
        found = Solution(best.estimate, best.n_iter, best.residual, best.status)

        outputs = segment @ best.estimate.T.astype(np.float32)
        gaussian = gaussian_outputs(best.densities.mass, outputs)
        structured = ordered and best.status is not Status.OUT_OF_STEPS
        if structured and not has_memory(outputs):
            structured = len(gaussian) > 0 and not is_white(_long_segment(data, best.estimate[gaussian]))
        if structured and (series := _series(data)):
            found, choice = refine_in_time(series, found, search)
            if (choice.names != "densities").any():
                return Separated(
                    **vars(found),
                    identifiable=identifiable_in_time(series, found.estimate, choice),
                    choice=choice,
                )
        return Separated(**vars(found), identifiable=~row_mask(gaussian, len(best.estimate)))

    def _kept(self, data: Whitened, result: Separated) -> Separated:
        """The ``n_components`` outputs of lowest entropy, if there are more."""
        if self.n_components is None or self.n_components == len(result.estimate):
            return result
        rows = subsample(data.single_precision(), 2**16)
        kept = np.sort(np.argsort(OutputEntropy(rows).move(result.estimate).entropies())[: self.n_components])
        choice = result.choice and replace(result.choice, names=result.choice.names[kept])
        return replace(
            result, estimate=result.estimate[kept], identifiable=result.identifiable[kept], choice=choice
        )

    def _arrange(
        self, W: np.ndarray, mixing: np.ndarray, whitening: Whitening
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.components_init is None or len(W) < W.shape[1]:
            return super()._arrange(W, mixing, whitening)
        correlation = given_start(self.components_init, whitening) @ W.T
        rows, order = linear_sum_assignment(abs(correlation), maximize=True)
        return order, np.where(correlation[rows, order] < 0, -1, 1)

    def _describe(self, data: Whitened, solution: Separated, order: np.ndarray) -> None:  # type: ignore[override]
        self.identifiable_, choice = solution.identifiable[order], solution.choice
        self.source_models_ = np.full(len(order), "densities") if choice is None else choice.names[order]
        self.tile_shape_ = tuple(choice.shape) if choice and choice.uses_frames else None


def _series(data: Whitened) -> Series | None:
    """The whitened samples in time, unless their segments are too short to say anything of it."""
    segments = segments_between(len(data.X), data.edges, data.outlier_rows)
    series = Series(data.single_precision(), segments)
    return series if series.shows_time else None


def _long_segment(data: Whitened, W: np.ndarray) -> np.ndarray:
    """The outputs of ``W`` over the middle of the recording."""
    whitening = replace(data.whitening, matrix=W @ data.whitening.matrix)
    return replace(data, whitening=whitening).in_order(middle(len(data.X), _LONG_SEGMENT // data.X.shape[1]))
