"""The default estimator."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from .._backend import Samples, subsample, to_numpy
from .._base import LinearSeparator, given_start
from .._optimize import SOLVERS, Solution, Status
from .._utils.linalg import orthonormal_rows, unit_rows
from .._utils.progress import Progress
from .._utils.resampling import RandomState, generator
from .._utils.validation import Names, require_choice, require_count, row_mask, skewness_and_kurtosis
from .._utils.wording import argument
from ..preprocessing import Whitened, Whitening, choose_order, whiten, without_held_rows
from .choice import Choice, identifiable_in_time, refine_in_time, separate_in_time
from .consensus import FITS, FITS_OF_MODULES, agree, refits
from .densities import OutputEntropy
from .known import maximize_likelihood, quantiles_of
from .modules import (
    FEWEST_MODULES,
    MOST_VALUES,
    ROWS_PER_WEIGHT,
    find_modules,
    identifiable_modules,
    look_like_modules,
)
from .series import Series, segments_between
from .solver import Search, minimize_mutual_information
from .time_structure import SHORT_SEGMENT, colour, gaussian_outputs, has_memory, is_white, middle

MAX_COMPONENTS = 1024
_STRONG_COLOUR = 0.8  # EEG, ECG, sound and photographs have 2 or more, and genes in the genome's order 0.6
_SURELY_IN_TIME = 4  # operons give genes a colour of up to 2; below this, the test for modules comes first
_LONG_SEGMENT = 2**23  # values
_SKEWED = 0.5  # the usual limit of "nearly symmetric"
_REFIT_TOL = 0.1
_WORTH_AVERAGING = 0.8  # a stability: below it, a cluster is a medley of several components


@dataclass(frozen=True, kw_only=True)
class Separated(Solution):
    """A solution, which of its outputs are determined, and their source models if time was used."""

    identifiable: np.ndarray
    choice: Choice | None = None
    modules: bool = False
    one_sided: bool = False  # the outputs look like modules, however they were found
    stability: np.ndarray | None = None


class ICA(LinearSeparator):
    """Independent component analysis by minimum mutual information, with learned source models.

    It separates any sources that are not Gaussian: super-Gaussian, sub-Gaussian,
    skewed, multimodal, sparse or
    discrete. Gaussian sources are separated if their spectra differ, and marked if not. No argument
    is needed, and nothing is random. ``X`` may be a memory map, an HDF5, Zarr or Dask array, or a tensor.

    Parameters
    ----------
    n_components : int, float or "auto", optional
        By default, the rank of the data, not counting directions that hold only quantization noise. A
        fraction keeps that share of the variance, and "auto" the directions above the noise floor.
    outliers : "auto" or None
        Reject samples that dominate the covariance and belong to no source. None keeps all.
    time_structure : "auto", True or False
        Whether the rows are in time. If so, sources are also told apart by their spectra and by their
        changes of loudness. ``"auto"`` decides from the data, and ``False`` uses the densities alone.
    orthogonal : "auto", True or False
        Hold the outputs uncorrelated. ``"auto"`` does so only in a table of modules, such as gene expression.
    consensus : bool or int
        Fit so many more times, each from another start and to 70% of the rows, and return the means of the
        matching components, with their ``stability_``. True is 10 times, or 40 for modules.
    signs : {"auto", "skew", "pattern"}
        Make each source's longer tail positive, or the first strong entry of its pattern. ``"auto"`` follows
        the skew for modules, and with ``time_structure=False`` if most sources are skewed, as maps are.
    densities : scipy.stats distribution or list of them, optional
        The sources' laws, if they are known up to location and scale: one for all, or one for each. The
        fit then maximizes their likelihood, with unordered rows. A list fixes the order and the signs.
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
        Draws the further starts, and the rows for ``consensus``.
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
    modules_ : bool
        Whether the rows were taken for a table of modules: few for so many components, with skewed sources
        that grow loud together. These are separated by their tails.
    stability_ : ndarray of shape (n_components_,), or None
        With ``consensus``, each component's mean correlation between two fits. Above 0.8 is stable.
    tile_shape_ : tuple or None
        The tiles' frame length in samples, the level above which the spectrum was flattened, and the floor.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import sir
    >>> X, S, _, _ = make_mixture(["laplace", "uniform", "exponential", "lopsided"], 5000, random_state=0)
    >>> print(sir(ICA().fit_transform(X), S).min() > 30)
    True
    """

    takes_lazy_rows = True

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        outliers: str | None = "auto",
        time_structure: str | bool = "auto",
        orthogonal: str | bool = "auto",
        consensus: bool | int = False,
        signs: str = "auto",
        densities: Any = None,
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
        self.n_components = n_components  # type: ignore[assignment]
        self.outliers = outliers
        self.time_structure = time_structure
        self.orthogonal = orthogonal
        self.consensus = consensus
        self.signs = signs
        self.densities = densities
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
        require_choice(self.signs, "signs", ("auto", "skew", "pattern"))
        require_count(self.n_init, "n_init")
        for name in ("time_structure", "orthogonal"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                require_choice(getattr(self, name), f"{name} (unless True or False)", ["auto"])
        if not isinstance(self.consensus, bool | np.bool_):
            require_count(self.consensus, "consensus (unless True or False)", minimum=0)
        reduce = require_choice(self.keep, "keep", ("strongest", "least-gaussian")) == "strongest"
        if reduce and self.n_components is not None:
            count = choose_order(X, self.n_components, outliers=self.outliers, names=names)
            data = whiten(X, count, outliers=self.outliers, names=names)
        else:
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
        result = self._separate(data, starts, progress)
        if self.consensus:
            result = self._with_consensus(data, result, progress)
        return self._kept(data, result)

    def _separate(
        self, whole: Whitened, starts: list[np.ndarray], progress: Progress, like: Separated | None = None
    ) -> Separated:
        """The best separation from these starts. A refit takes the way of the fit that it is ``like``."""
        data, n = whole, whole.shape[1]
        if not len(data.edges) and (fresh := without_held_rows(data.X)) is not data.X:
            data = replace(data, X=fresh, outlier_rows=data.outlier_rows[:0])
        search = Search(len(data.X), self.max_iter * self.n_init, self.tol, self.solver, progress)

        segment = data.in_order(middle(len(data.X), max(SHORT_SEGMENT, 16 * n))).astype(np.float32)
        if self.densities is not None:
            return self._by_known_densities(data, segment, starts, search)
        ordered = self.time_structure is not False and n > 1 and len(segment) >= max(256, 8 * n)
        ordered &= like is None or like.choice is not None
        strength = 0 if not ordered else np.inf if self.time_structure is True else colour(segment)
        if strength < _SURELY_IN_TIME and (modules := self._modules(whole, starts[0], progress, like)):
            return modules
        if strength > _STRONG_COLOUR and (series := _series(data)):
            found, choice = separate_in_time(series, starts, search)
            result = Separated(
                **vars(found),
                identifiable=identifiable_in_time(series, found.estimate, choice),
                choice=choice,
            )
        else:
            result = self._by_densities(data, segment, starts, search, ordered)
        if _is(self.orthogonal, True):  # the models of time descend freely
            result = replace(result, estimate=orthonormal_rows(result.estimate))
        few_of_a_table = self.n_components is not None and strength < _SURELY_IN_TIME
        one_sided = few_of_a_table and look_like_modules(segment @ result.estimate.T)
        return replace(result, n_iter=search.n_iter, one_sided=one_sided)

    def _modules(
        self, data: Whitened, start: np.ndarray, progress: Progress, like: Separated | None
    ) -> Separated | None:
        """The modules of a table that has them."""
        N, n = data.shape
        few_rows = n >= FEWEST_MODULES and min(ROWS_PER_WEIGHT * n * n, MOST_VALUES / n) > N
        if _is(self.orthogonal, False) or not (like.modules if like else few_rows):
            return None
        Z = to_numpy(data.single_precision()[:])
        found = find_modules(
            Z, start, max_iter=self.max_iter, tol=self.tol, progress=progress, probe=not like
        )
        if found is None:
            return None
        identifiable = like.identifiable if like else identifiable_modules(Z, found.estimate)
        return Separated(**vars(found), identifiable=identifiable, modules=True, one_sided=True)

    def _with_consensus(self, data: Whitened, first: Separated, progress: Progress) -> Separated:
        """``first``, averaged with fits to parts of the rows. Averaging allows each a looser tolerance."""
        rough = copy.copy(self)
        rough.tol, rough.components_init = max(self.tol, _REFIT_TOL), None

        def separate(part: Whitened, start: np.ndarray) -> np.ndarray:
            return rough._separate(part, [start], progress, first).estimate

        usual = FITS_OF_MODULES if first.modules else FITS
        count = usual if _is(self.consensus, True) else self.consensus
        others = refits(data, separate, count, generator(self.random_state), in_time=first.choice is not None)
        means, stability = agree(unit_rows(first.estimate), others)
        # Unstable clusters may have nearly the same mean. Uncorrelated outputs, or else those of the first
        # fit in their place, keep the matrix well conditioned.
        if first.modules or _is(self.orthogonal, True):
            return replace(first, estimate=orthonormal_rows(means), stability=stability)
        stable = stability[:, None] > _WORTH_AVERAGING
        return replace(first, estimate=np.where(stable, means, first.estimate), stability=stability)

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
            orthogonal=_is(self.orthogonal, True),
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

    def _by_known_densities(
        self, data: Whitened, segment: np.ndarray, starts: list[np.ndarray], search: Search
    ) -> Separated:
        """A likelihood has a local maximum for each order of the laws, so learned densities find the way."""
        quantiles = quantiles_of(self.densities, data.shape[1])
        learned = self._by_densities(data, segment, starts, search, ordered=False)
        search.orthogonal = _is(self.orthogonal, True)
        found = maximize_likelihood(data.shuffled(), learned.estimate, quantiles, search)
        nearest = abs(found.estimate @ learned.estimate.T).argmax(axis=1)
        return Separated(**vars(found), identifiable=learned.identifiable[nearest])

    def _kept(self, data: Whitened, result: Separated) -> Separated:
        """The ``n_components`` outputs of lowest entropy, if there are more."""
        if self.keep == "strongest" or self.n_components in (None, len(result.estimate)):
            return result
        rows = subsample(data.single_precision(), 2**16)
        kept = np.sort(np.argsort(OutputEntropy(rows).move(result.estimate).entropies())[: self.n_components])
        choice = result.choice and replace(result.choice, names=result.choice.names[kept])
        stability = None if result.stability is None else result.stability[kept]
        return replace(
            result,
            estimate=result.estimate[kept],
            identifiable=result.identifiable[kept],
            choice=choice,
            stability=stability,
        )

    def _arrange(
        self, W: np.ndarray, mixing: np.ndarray, whitening: Whitening
    ) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.densities, list | tuple):
            return np.arange(len(W)), np.ones(len(W))
        if self.components_init is None or len(W) < W.shape[1]:
            return super()._arrange(W, mixing, whitening)
        correlation = given_start(self.components_init, whitening) @ W.T
        rows, order = linear_sum_assignment(abs(correlation), maximize=True)
        return order, np.where(correlation[rows, order] < 0, -1, 1)

    def _describe(self, data: Whitened, solution: Separated, order: np.ndarray) -> None:  # type: ignore[override]
        self.identifiable_, choice = solution.identifiable[order], solution.choice
        self.source_models_ = np.full(len(order), "densities") if choice is None else choice.names[order]
        self.tile_shape_ = tuple(choice.shape) if choice and choice.uses_frames else None
        self.modules_ = solution.modules
        self.stability_ = None if solution.stability is None else solution.stability[order]
        if self.components_init is None and not isinstance(self.densities, list | tuple):
            self._point_up(data.X, solution.one_sided)

    def _point_up(self, X: Samples, one_sided: bool) -> None:
        """Make each source's longer tail the positive one, if ``signs`` says so."""
        always = self.signs == "skew" or (self.signs == "auto" and one_sided)
        if not (always or (self.signs == "auto" and _is(self.time_structure, False))):
            return
        rows = subsample(X, max(_LONG_SEGMENT // X.shape[1], 2**16))
        skewness = skewness_and_kurtosis(self._unmix(rows))[0]
        if always or np.median(abs(skewness)) > _SKEWED:
            signs = np.where(skewness < 0, -1, 1)
            self.components_, self.mixing_ = self.components_ * signs[:, None], self.mixing_ * signs


def _is(setting: object, answer: bool) -> bool:
    """Whether a setting that may also be a word or a number is this boolean, of Python's or of NumPy's."""
    return isinstance(setting, bool | np.bool_) and setting == answer


def _series(data: Whitened) -> Series | None:
    """The whitened samples in time, unless their segments are too short to say anything of it."""
    segments = segments_between(len(data.X), data.edges, data.outlier_rows)
    series = Series(data.single_precision(), segments)
    return series if series.shows_time else None


def _long_segment(data: Whitened, W: np.ndarray) -> np.ndarray:
    """The outputs of ``W`` over the middle of the recording."""
    whitening = replace(data.whitening, matrix=W @ data.whitening.matrix)
    return replace(data, whitening=whitening).in_order(middle(len(data.X), _LONG_SEGMENT // data.X.shape[1]))
