"""Choosing among the source models, for data whose order in time matters.

1. Separate by tiles, with settings that hold up where sources outnumber the channels, as in EEG. If the
   outputs stay correlated within bands, no model is exact, and these settings are kept. Pulsed sources,
   which tiles miss, are then searched for by themselves.
2. Otherwise the sources are independent, and precision is worth having. Separate by the densities of the
   samples too, and by those of their residuals. Either takes over if it is clearly better on held-out
   samples.
3. Give each output the model that pins it down best, and descend on them together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .._backend import Samples, stratified_order, subsample, to_numpy
from .._density.gaussian import NORMAL_ENTROPY
from .._density.grid import histograms, robust_scale
from .._diagonalizers.matrices import linked_groups
from .._optimize import Solution
from .._utils.linalg import inverse_root, unit_rows
from .densities import Densities, MutualInformation, OutputEntropy, SourceModel
from .escape import screen_pairs
from .series import Series
from .solver import Search, minimize_mutual_information
from .start import covariance
from .tiles import Spectra, Tiles, TileShape, band_misfit, coefficients_of, flattened_mdct
from .time_structure import SHORT_SEGMENT, colour, gaussian_outputs, middle, own_spectra
from .transients import full_of_pulses, with_large_pulses_regressed, with_missed_pulses

MODELS = ("densities", "residuals", "spectra", "tiles")

# On real EEG, lower floors and flatter spectra give components that repeat more often but are less often
# dipolar. These lie between; see docs/benchmarks/real.md.
_ROBUST = TileShape(frame_length=64, flat_above=0.4, floor=0.25)
_EMPTY_BAND = 1e-3  # of the mean power: flattening lifts no band from further down
_FLOORS = (0.1, 0.01, 0.001)
_FRAME_LENGTHS = (16, 64, 256, 512)
_MISFIT = 0.15  # EEG of 19 electrodes or more has 0.2 to 7, and mixtures of real sources under 0.12
_ROWS_PER_WEIGHT = 1.5  # with fewer, a fit absorbs the misfit, and EEG too looks exact
_CLEARLY_BETTER = 0.08  # in the log of a standard error: about the noise of that estimate
_UNINFORMED = 0.1  # h_ij h_ji - 1; the tiles of two white, steady sources reach 0.05 by chance
_FEW = 16  # outputs, for which a second opinion costs little
_ONE_SPECTRUM = 0.05  # the colour that is left after a common filter
_N_BLOCKS = 16
_JUDGED_OUTPUTS = 12
_SCREENED_ROWS = 8000
_LOCKED = 0.2  # the screen's statistic per row: tones that are locked in phase have 1 or more
_SAMPLE_ROWS = 2**16


@dataclass(frozen=True)
class Choice:
    """The name of each output's source model, and the settings of the tiles."""

    names: np.ndarray
    shape: TileShape

    @property
    def uses_frames(self) -> bool:
        return bool(np.isin(self.names, ["spectra", "tiles"]).any())


class Models:
    """The source models of one series. Their filters are learned from a ``sample`` of it."""

    def __init__(self, series: Series, sample: Series | None = None) -> None:
        self.series, self.sample = series, sample or series

    def tiles(self, shape: TileShape) -> Tiles:
        matrix = flattened_mdct(self.sample, shape)
        return Tiles(coefficients_of(self.series, matrix), shape.floor)

    def samples(self, name: str) -> Samples:
        """What the model "densities" or "residuals" takes to be independent rows."""
        if name == "residuals":
            return self.series.residuals(self.sample.in_memory().predictor())
        return self.series.Z

    def densities(self, name: str, W: np.ndarray) -> Densities:
        """That model, with its grid and first densities set by the outputs of ``W``."""
        Z = self.samples(name)
        C = covariance(Z) if name == "residuals" else None
        outputs = W if C is None else W / np.sqrt(np.vecdot(W @ C, W))[:, None]
        rows = subsample(Z, 4000)
        scale = robust_scale(rows @ outputs.T)
        return Densities(OutputEntropy(Z, scale), OutputEntropy(rows, scale).move(outputs).densities, C)

    def named(self, name: str, shape: TileShape, W: np.ndarray) -> SourceModel:
        if name == "spectra":
            return Spectra(coefficients_of(self.series, flattened_mdct(self.sample, shape)))
        return self.tiles(shape) if name == "tiles" else self.densities(name, W)

    def objective(self, choice: Choice, W: np.ndarray) -> MutualInformation:
        names, which = np.unique(choice.names, return_inverse=True)
        return MutualInformation(*(self.named(name, choice.shape, W) for name in names), choice=which)


class Equations(NamedTuple):
    """A model's estimating equations G_ij = 0 at some W: their terms by block of time, and their slopes."""

    terms: np.ndarray
    slopes: np.ndarray
    n_samples: int

    @classmethod
    def of(cls, model: SourceModel, W: np.ndarray, n_blocks: int = _N_BLOCKS) -> "Equations":
        model.entropies(W)
        slopes = model.slopes()[1]
        return cls(model.gradient_terms(n_blocks), slopes, model.n_samples)

    @classmethod
    def combined(cls, by_model: Sequence["Equations"], which: np.ndarray) -> "Equations":
        """Row i from ``by_model[which[i]]``."""
        rows = np.arange(len(which))
        terms = np.array([equations.terms for equations in by_model])[which, :, rows].swapaxes(0, 1)
        return cls(
            terms, np.array([equations.slopes for equations in by_model])[which, rows], by_model[0].n_samples
        )


def pair_variances(own: Equations, partner: Equations) -> tuple[np.ndarray, np.ndarray]:
    """Entry (i, j): the variance of the crosstalk from j into i and from i into j, if j is the ``partner``.

    This sandwich estimate takes the scatter of the equations over blocks of time, so the models need not be
    true. It counts as at least half of what they expect: periodic signals make all blocks err alike.
    """
    h, other, G, other_G = own.slopes, partner.slopes.T, own.terms, partner.terms.mT
    determinant = np.maximum(h * other - 1, 0.01)

    def variance(slope: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        scatter = (slope * first - second).var(axis=0, ddof=1) * len(first) / determinant**2
        return np.maximum(scatter, abs(slope) / (2 * own.n_samples * determinant)) * (1 - np.eye(len(h)))

    return variance(other, G, other_G), variance(h, other_G, G)


def _log_error(own: Equations, partner: Equations) -> np.ndarray:
    """Per output, the log of the summed standard errors of all crosstalk that involves it."""
    return np.log(np.sqrt(pair_variances(own, partner)).sum(axis=(0, 2)) + 1e-30)


def longest_frame(series: Series, n_frames: int) -> int:
    """The longest power of two that gives so many frames, and that fits twice into a typical segment."""
    return 1 << max(int(min(len(series.Z) / n_frames, series.typical_length / 2)).bit_length() - 1, 2)


def robust_shape(series: Series) -> TileShape:
    """The settings of the first fit, with shorter frames for a short recording or short segments."""
    return _ROBUST._replace(frame_length=min(_ROBUST.frame_length, longest_frame(series, 32)))


def _best_shape(sample: Series, W: np.ndarray, shape: TileShape) -> TileShape:
    """The settings that pin down some outputs of ``W`` best: first the floor, then the frame length."""
    judged = W[:: -(-len(W) // _JUDGED_OUTPUTS)]
    outputs, eye = Models(sample.outputs(judged)), np.eye(len(judged))

    @cache
    def merit(candidate: TileShape) -> float:
        equations = Equations.of(outputs.tiles(candidate), eye)
        return -np.log(pair_variances(equations, equations)[0][eye == 0]).mean() / 2

    def best_of(current: TileShape, candidates: list[TileShape]) -> TileShape:
        return max(
            [current, *candidates], key=lambda rival: merit(rival) + _CLEARLY_BETTER / 2 * (rival == current)
        )

    shape = best_of(shape, [TileShape(shape.frame_length, _EMPTY_BAND, floor) for floor in _FLOORS])
    longest = longest_frame(sample, 4 * _N_BLOCKS)
    return best_of(
        shape, [shape._replace(frame_length=length) for length in _FRAME_LENGTHS if length <= longest]
    )


def _locked(Z: np.ndarray, W: np.ndarray) -> np.ndarray:
    """Which outputs are nearly a function of another, as the harmonics of line noise are."""
    Y = subsample(Z, _SCREENED_ROWS) @ W.T.astype(np.float32)
    statistic = screen_pairs(Y / Y.std(axis=0)) * (1 - np.eye(len(W)))
    return statistic.max(axis=1) > _LOCKED * len(Y) + 100


def _negentropy(Z: np.ndarray, W: np.ndarray) -> float:
    """By how much the outputs have less mutual information than uncorrelated Gaussian ones, in nats."""
    Y = Z @ W.T.astype(np.float32)
    Y /= Y.std(axis=0) + 1e-20
    entropies = OutputEntropy(Y).move(np.eye(len(W))).entropies()
    return float(np.sum(NORMAL_ENTROPY - entropies) + np.linalg.slogdet(covariance(Y))[1] / 2)


def _rival(series: Series, search: Search) -> tuple[np.ndarray, str] | None:
    """A matrix that makes these outputs clearly more independent, and the model that found it.

    It is fitted on the first half and judged on the second, as slow sources are easy to overfit.
    """
    models, rivals = Models(series), []
    for name in ("densities", "residuals"):
        training, held_out = (half - half.mean(axis=0) for half in np.array_split(models.samples(name), 2))
        white = inverse_root(covariance(training))
        shuffled = training[np.argsort(stratified_order(len(training)))] @ white.astype(np.float32)
        found = minimize_mutual_information(shuffled, max_iter=min(search.steps_left, 200), tol=0.1)
        search.n_iter += found.n_iter
        W = unit_rows(found.estimate @ white)
        before, after = (_negentropy(subsample(held_out, _SCREENED_ROWS), V) for V in (np.eye(len(W)), W))
        margin = 0.05 * abs(after) + 10 / min(len(held_out), _SCREENED_ROWS)
        if after - before > margin and not _locked(held_out, W).any():
            rivals.append((after, W, name))
    return max(rivals, key=lambda rival: rival[0])[1:] if rivals else None


def _challenge(
    sample: Series, W: np.ndarray, choice: Choice, h: np.ndarray, search: Search
) -> tuple[np.ndarray, Choice]:
    """Let densities take over all outputs, or else any group that the tiles, of slopes ``h``, leave mixed."""
    W, names, everything = W.copy(), choice.names.astype("U9"), list(range(len(W)))
    groups = [group for group in linked_groups(h * h.T - 1 < _UNINFORMED) if group != everything]
    for group in [everything, *groups]:
        if search.steps_left and (rival := _rival(sample.outputs(W[group]), search)):
            W[group], names[group] = unit_rows(rival[0] @ W[group]), rival[1]
            if group is everything:
                break
    return W, Choice(names, choice.shape)


def _gaussian(Y: np.ndarray, searched: bool = True) -> np.ndarray:
    """The numbers of the columns that could all be Gaussian."""
    Y = Y / robust_scale(subsample(Y, 500), 1e-6).astype(np.float32)
    return gaussian_outputs(histograms(Y), Y[middle(len(Y), SHORT_SEGMENT)], searched)


def _choose(models: Models, W: np.ndarray, current: Choice) -> Choice:
    """For each output the model that pins it down best. The current one stays unless clearly beaten."""
    shape, names = _best_shape(models.series, W, current.shape), np.array(MODELS)
    candidates = [models.named(name, shape, W) for name in MODELS]
    equations = [Equations.of(model, W) for model in candidates]
    in_use = names[:, None] == current.names
    partner = Equations.combined(equations, in_use.argmax(axis=0))
    errors = np.array([_log_error(own, partner) for own in equations])
    for error, name in zip(errors, MODELS[:2], strict=False):
        # A density fits only noise if its output is Gaussian, and misleads if that is a function of another.
        Z = models.samples(name)
        error[_gaussian(Z @ W.T.astype(np.float32))] = np.inf
        error[_locked(Z, W)] = np.inf
    errors -= _CLEARLY_BETTER * (1 + 2 / np.sqrt(len(W))) * in_use
    return Choice(names[errors.argmin(axis=0)], shape)


def _contradicts(models: Models, name: str, W: np.ndarray, other: np.ndarray) -> bool:
    """Whether ``other`` lies far outside the sampling error of the minimum ``W`` (Hausman 1978)."""
    n, Z = len(W), models.samples(name)
    shaped = np.setdiff1d(np.arange(n), _gaussian(Z @ W.T.astype(np.float32)))
    if not shaped.size:
        return False
    equations = Equations.of(models.densities(name, W), W)
    scatter = equations.terms.var(axis=0, ddof=1) * _N_BLOCKS * len(Z)
    efficiency = np.median((equations.slopes / (scatter + 1e-30))[~np.eye(n, dtype=bool)])
    rise = _negentropy(Z, W[shaped]) - _negentropy(Z, other[shaped])
    return bool(2 * len(Z) * min(efficiency, 1) * rise > 4 * len(shaped) * (n - 1) + 60)


def refine(
    sample: Series, found: Solution, choice: Choice, search: Search, *, final: bool
) -> tuple[Solution, Choice]:
    """Choose each output's model and descend, twice, since a sharp model shows its worth only near the truth.

    A solution by densities is kept if the others lead far from it: their time structure is then an
    accident of the order of the rows, or of coloured noise.
    """
    models, (first, first_choice) = Models(sample), (found, choice)
    for _ in range(3):
        better = _choose(models, found.estimate, choice)
        if np.array_equal(better.names, choice.names) and (
            better.shape == choice.shape or not better.uses_frames
        ):
            break
        choice = better
        found = search.descend(models.objective(choice, found.estimate), found.estimate, final=final)
    name, *others = np.unique(first_choice.names)
    if name == "tiles" or others or found is first:
        return found, choice
    if _contradicts(models, name, first.estimate, found.estimate):
        return first, first_choice
    return found, choice


def _beside_pulses(tiles: Tiles, W: np.ndarray, pulsed: np.ndarray, search: Search) -> Solution:
    """Hold the ``pulsed`` rows of ``W``, which a joint descent would lose again, and separate the others."""
    tiles.basis = others = W[~pulsed]
    found = search.descend(MutualInformation(tiles), np.eye(len(others)), final=True)
    W[~pulsed] = unit_rows(found.estimate @ others)
    return replace(found, estimate=W)


def _residual_colour(series: Series) -> float:
    """The colour that one filter for all channels leaves. It is 0 if all sources have the same spectrum."""
    part = series.subsample(max(SHORT_SEGMENT, 16 * series.Z.shape[1])).in_memory()
    residuals = part.residuals(part.predictor())
    return colour(residuals @ inverse_root(covariance(residuals)).astype(np.float32))


def _sample_of(series: Series) -> Series:
    return series.subsample(max(_SAMPLE_ROWS, 4 * series.Z.shape[1] ** 2))


def _on_all(series: Series, sample: Series, found: Solution, choice: Choice, search: Search) -> Solution:
    return search.descend(
        Models(series, sample).objective(choice, found.estimate), found.estimate, final=True
    )


def _without_exact_model(
    series: Series, sample: Series, tiles: Tiles, found: Solution, search: Search
) -> tuple[Solution, Choice]:
    """Finish what ``tiles`` have ``found`` in the ``sample``, with care for pulses."""
    Z, W, shape = to_numpy(sample.Z), found.estimate, robust_shape(sample)
    window, whole = 2 * shape.frame_length, len(Z) == len(series.Z)
    if len(W) <= _FEW and full_of_pulses(Z, W, window):
        choice = Choice(np.full(len(W), "densities"), shape)
        return _on_all(series, sample, found, choice, search), choice
    W, pulsed = with_missed_pulses(Z, W, window)
    if pulsed.any() or not whole:
        found = _beside_pulses(tiles if whole else Models(series, sample).tiles(shape), W, pulsed, search)
    W, pulsed = with_large_pulses_regressed(Z, found.estimate, pulsed)
    return replace(found, estimate=W), Choice(np.where(pulsed, "pulses", "tiles"), shape)


def separate_in_time(series: Series, starts: Sequence[np.ndarray], search: Search) -> tuple[Solution, Choice]:
    """Unmix a coloured series, from the best of these ``starts``."""
    sample, n = _sample_of(series), series.Z.shape[1]
    choice, whole = Choice(np.full(n, "tiles"), robust_shape(sample)), len(sample.Z) == len(series.Z)
    tiles = Models(sample).tiles(choice.shape)
    objective, minima = MutualInformation(tiles), []
    for W in starts:
        minima.append((search.descend(objective, W, final=whole), objective.value))
    found = min(minima, key=lambda minimum: minimum[1])[0]

    misfit = partial(band_misfit, to_numpy(tiles.coefficients))
    can_tell = n <= _FEW or len(sample.Z) > _ROWS_PER_WEIGHT * n * n
    exact = (can_tell and misfit(found.estimate) < _MISFIT) or _residual_colour(sample) < _ONE_SPECTRUM
    if exact or n <= _FEW:
        tiles.entropies(found.estimate)
        sample = sample.in_memory()
        W, rival = _challenge(sample, found.estimate, choice, tiles.slopes()[1], search)
        if (rival.names != "tiles").any() and (exact or misfit(W) < _MISFIT):
            found = search.descend(Models(sample).objective(rival, W), W, final=whole)
            choice, exact = rival, True
    if not exact:
        return _without_exact_model(series, sample, tiles, found, search)
    del tiles, objective, misfit
    found, choice = refine(sample, found, choice, search, final=whole)
    return found if whole else _on_all(series, sample, found, choice, search), choice


def refine_in_time(series: Series, found: Solution, search: Search) -> tuple[Solution, Choice]:
    """Improve a solution by densities, whose outputs have turned out to have time structure."""
    sample = _sample_of(series).in_memory()
    plain, whole = (
        Choice(np.full(len(found.estimate), "densities"), robust_shape(sample)),
        len(sample.Z) == len(series.Z),
    )
    start = (
        found
        if whole
        else search.descend(Models(sample).objective(plain, found.estimate), found.estimate, final=False)
    )
    refined, choice = refine(sample, start, plain, search, final=whole)
    if (choice.names == "densities").all():
        return found, plain
    return refined if whole else _on_all(series, sample, refined, choice, search), choice


def identifiable_in_time(series: Series, W: np.ndarray, choice: Choice) -> np.ndarray:
    """Which outputs differ from all others in spectrum, or are not Gaussian in their samples or residuals."""
    outputs = series.subsample(2**14).in_memory().outputs(W)
    identifiable = np.ones(len(W), bool)
    searched = bool(np.isin(choice.names, ["densities", "residuals"]).any())
    group = _gaussian(outputs.Z, searched)
    if len(group):
        outputs = Series(outputs.Z[:, group], outputs.segments)
        group = group[_gaussian(outputs.residuals(outputs.predictor()), searched)]
    if len(group):
        identifiable[group] = own_spectra(_sample_of(series).in_memory().outputs(W[group]).Z.astype(float))
    return identifiable
