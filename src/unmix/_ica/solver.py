"""The descent of the default solver, and its use on densities: start, coarse to fine, escape."""

from dataclasses import replace

import numpy as np

from .._backend import Samples, coarse_to_fine, is_lazy
from .._optimize import DescentOptions, Solution, Status, descend
from .._utils.linalg import unit_rows
from .._utils.progress import Progress, silent
from ..preprocessing import without_shared_silence
from .densities import Densities, Minimum, MutualInformation, OutputEntropy
from .escape import SpuriousMinimumEscape
from .orthogonal import AmongRotations
from .start import covariance, first_guess

_GROWTH = 4  # from one level to the next
_WORTH_A_LEVEL = 2**20  # values saved in each pass
_COARSE_TOL = 0.3  # times the tolerance: steps on a subsample are cheap, and save steps on all
_ROUGH_TOL = 0.05  # of tiles on a subsample, whose weakest components differ from those of all the samples
_LONG_DESCENT = 10  # steps, after which the densities' scale and smoothness are out of date
_MOST_ESCAPES = 3
_SLIGHT_GAIN = 0.01  # nats: rotations that gain less have freed no pair, and more would not


def levels_of(Z: Samples) -> tuple[list[Samples], np.ndarray]:
    """The subsamples on which to descend, from coarse to fine, and the covariance of the first."""
    n = Z.shape[1]
    fewest = max(2000, 100 * n, 4 * n * n)  # on fewer, the start stalls
    levels = coarse_to_fine(Z, fewest, _GROWTH)
    if (len(levels[0]) - fewest) * n > _WORTH_A_LEVEL:  # most steps are taken on the first level
        levels.insert(0, levels[0][:fewest])
    C = covariance(levels[0])
    # A subsample that lacks variance in some direction has missed a rare source.
    while len(levels) > 1 + is_lazy(Z) and np.linalg.eigvalsh(C)[0] < 1 / 3:
        levels.pop(0)
        C = covariance(levels[0])
    return levels, C


class Search:
    """Descents on the mutual information that share one budget of steps. ``n_samples`` counts all rows."""

    def __init__(self, n_samples: int, max_iter: int, tol: float, solver: str, progress: Progress) -> None:
        self.n_samples, self.max_iter, self.tol, self.progress = n_samples, max_iter, tol, progress
        # A step within the sampling error can do no harm, so the last one may go unchecked.
        self.options = DescentOptions(solver, unchecked_below=1.0, rescale=True)
        self.n_iter, self.orthogonal = 0, False

    @property
    def steps_left(self) -> int:
        return max(self.max_iter - self.n_iter, 0)

    def descend(self, objective: MutualInformation, W: np.ndarray, *, final: bool) -> Solution:
        """The minimum next to ``W``. Unless it is ``final``, the samples are a subsample."""
        tol, options = _COARSE_TOL * max(self.tol, 0.01), self.options
        if final:
            tol, options = self.tol, replace(options, tighten_after=2)
        if objective.names == ["tiles"]:  # their curvature is that of the data, so each step goes further
            tol, options = self.tol if final else _ROUGH_TOL, replace(options, rescale=False, tightest=4)
        names = " and ".join(objective.names)
        where = f"{names} of {objective.models[0].n_samples:,} samples"
        found = descend(
            AmongRotations(objective) if self.orthogonal else objective,
            W,
            max_iter=self.steps_left,
            tol=tol,
            options=options,
            progress=lambda status: self.progress(f"{where}, {status}"),
        )
        self.n_iter += found.n_iter
        residual, status = found.residual, found.status
        if status is Status.STALLED:
            # A sharp density puts a kink at the minimum, where the gradient does not vanish. The minimum
            # lies within the shortest step that was tried, so that step is what the tolerance must judge.
            residual *= options.step_sizes[-1] ** 2
            status = Status.CONVERGED if residual < tol else status
        return Solution(unit_rows(found.estimate), self.n_iter, residual, status)

    def by_densities(self, Z: Samples, W: np.ndarray, earlier: Minimum | None) -> Minimum:
        """The same for the densities of the level ``Z``, which start from the ``earlier`` ones."""
        # Lazy rows are first scored by the earlier densities, and so on their scale.
        outputs = OutputEntropy(Z, earlier.scale if earlier and is_lazy(Z) else None)
        model = Densities(outputs, earlier.densities if earlier else None)
        found = self.descend(objective := MutualInformation(model), W, final=len(Z) == self.n_samples)
        assert model.fitted is not None
        return Minimum(**vars(found), loss=objective.value, densities=model.fitted, scale=outputs.scale)

    def escape(self, Z: Samples, best: Minimum, escape: SpuriousMinimumEscape) -> Minimum:
        """Rotate pairs out of a spurious minimum and descend again, for as long as that lowers the loss."""
        for _ in range(_MOST_ESCAPES):
            if best.status is Status.OUT_OF_STEPS or (rotated := escape.rotate(best.estimate)) is None:
                break
            rival = self.by_densities(Z, rotated, best)
            gain = best.loss - rival.loss
            best = rival if gain > 0 else best
            if gain < _SLIGHT_GAIN:
                break
        return best


def minimize_mutual_information(
    Z: Samples,
    *,
    max_iter: int,
    tol: float,
    solver: str = "lbfgs",
    rotation: np.ndarray | None = None,
    start: np.ndarray | None = None,
    orthogonal: bool = False,
    progress: Progress = silent,
) -> Minimum:
    """Unmix whitened, shuffled float32 samples by their densities.

    Unless a ``start`` is given, it is where FastICA gets to from a ``rotation`` of their axes.
    """
    rotation = np.eye(Z.shape[1]) if rotation is None else rotation
    levels, C = levels_of(Z)
    guess = first_guess(levels[0], C, rotation, max_iter) if start is None else Solution(start)
    if (loud := without_shared_silence(Z, guess.estimate)) is not Z:
        Z, (levels, C) = loud, levels_of(loud)
        if start is None:
            again = first_guess(levels[0], C, rotation, max_iter)
            guess = replace(again, n_iter=min(guess.n_iter + again.n_iter, max_iter))
    if start is not None:  # a subsample's minimum would lie further off than a good start does
        levels = levels[-1 - is_lazy(Z) :]

    W, escape = guess.estimate, SpuriousMinimumEscape(Z)
    if (
        len(W) <= 3 and (rotated := escape.rotate(W)) is not None
    ):  # with so few, a look costs less than a descent
        W = rotated
    search = Search(len(Z), max_iter, tol, solver, progress)
    search.n_iter, search.orthogonal, best = guess.n_iter, orthogonal, None
    for level in levels:
        before = search.n_iter
        best = search.by_densities(level, W, best)
        if level is Z and best.status is not Status.OUT_OF_STEPS and search.n_iter - before > _LONG_DESCENT:
            best = search.by_densities(level, best.estimate, best)
        best = search.escape(level, best, escape)
        W = best.estimate
    assert best is not None
    return replace(best, n_iter=search.n_iter)
