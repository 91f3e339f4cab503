"""From a framed recording to each source's filters, step by step."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.linalg

from ..._optimize import Solution
from ..._utils.linalg import multiply_each
from ..._utils.progress import Progress
from ..._utils.threads import parallel_map
from .auxiva import auxiva, unit_each
from .band import Band
from .counting import count_sources
from .framing import Framing
from .permutation import align_permutations, align_to_envelopes
from .source_models import LowRank, NarrowBands
from .sums import output_power
from .wiener import wiener_filters

_UPPER_STEPS = 4  # under each model; the core has done the hard part
_STEADY = 2.1  # of `_fluctuation`
_ROUGHLY = 3  # times the tolerance, before the alignment


@dataclass(frozen=True, kw_only=True)
class RoomSolution(Solution):
    """``estimate[k, :, f]`` takes the whitened channels to source k at the standardized reference.

    Attributes
    ----------
    patterns : ndarray of shape (n_found, n_microphones, n_core_bins)
        How the sources reach the microphones.
    steady : bool
        Whether nothing in the recording swells and fades.
    """

    patterns: np.ndarray
    steady: bool


def _fluctuation(band: Band) -> float:
    """The mean square of the power at one frequency, over its squared mean: 2 for any steady noise."""
    some = slice(None, None, max(band.Z.shape[3] // 256, 1))
    power = np.square(band.Z[..., some]).sum(axis=1, dtype=float)
    ratios = np.square(power / (power.mean(axis=0) + 1e-300)).mean(axis=(0, 1))
    return float(np.average(ratios, weights=band.emphasis[some]))


def _start(band: Band, microphones: np.ndarray) -> np.ndarray:
    """Each output starts as one microphone, which favours the same order at every frequency."""
    distinct = scipy.linalg.qr(microphones.T, mode="r", pivoting=True)[1][: band.Z.shape[2]]
    return unit_each(band.heard[np.sort(distinct)])


def _unmix_core(
    band: Band, microphones: np.ndarray, max_iter: int, tol: float, progress: Progress
) -> tuple[Solution, list[LowRank]]:
    """Unmix each frequency nearly alone, align them, and go on under the low-rank model."""
    descend = partial(auxiva, Z=band.Z, emphasis=band.emphasis, progress=progress)
    W = _start(band, microphones)
    narrow = [NarrowBands(band.emphasis)] * len(W)
    first = descend(W, models=narrow, max_iter=max_iter // 2, tol=_ROUGHLY * tol)
    W = align_permutations(first.estimate, band)
    models = parallel_map(lambda row: LowRank.fitted_to(output_power(row, band.Z), band.emphasis), list(W))
    last = descend(W, models=models, max_iter=max_iter - first.n_iter, tol=tol)
    return replace(last, n_iter=first.n_iter + last.n_iter), models


def _unmix_upper(band: Band, microphones: np.ndarray, core_models: list[LowRank]) -> np.ndarray:
    """The same above the core, where each source is what comes and goes as it does just below."""
    descend = partial(auxiva, Z=band.Z, emphasis=band.emphasis, max_iter=_UPPER_STEPS, tol=0)
    W = _start(band, microphones)
    W = descend(W, models=[NarrowBands(band.emphasis)] * len(W)).estimate
    models = [model.extended(band.Z.shape[3]) for model in core_models]
    envelopes = np.column_stack([model.activations @ model.bases[:, 0] for model in models])
    return descend(align_to_envelopes(W, band.Z, envelopes), models=models).estimate


def _chosen(rows: np.ndarray, band: Band, n_sources: int | None) -> np.ndarray:
    """The numbers of the ``n_sources`` outputs whose power varies most, the loudest first.

    So a steady noise is the first to be left out.
    """
    chosen = np.arange(len(rows))
    if n_sources is not None and n_sources < len(rows):
        variation = np.array([output_power(row, band.Z).sum(axis=1, dtype=float).std() for row in rows])
        chosen = np.argsort(-variation)[:n_sources]
    return chosen[np.argsort(-np.linalg.norm(rows[chosen], axis=(1, 2)), kind="stable")]


def solve(
    framing: Framing, n_sources: int | None, reference: int, max_iter: int, tol: float, progress: Progress
) -> RoomSolution:
    """Count the sources, unmix as many principal components, and fit filters on all the microphones.

    If there are more than ``n_sources``, all are separated, so that the others stay out of those returned.
    """
    Z, microphones = framing.spectra(), framing.microphones
    n_core, n_channels = framing.n_core_bins(Z), Z.shape[2]
    n_found = n_channels
    if n_sources != n_channels:
        n_found = count_sources(framing.band_to_count(n_core), at_least=n_sources or 1)
    parts = [np.ascontiguousarray(part) for part in np.split(Z, [n_core], axis=3) if part.size]
    del Z  # the parts are copies
    bands = [Band.whitened(part, microphones, principal=n_found < n_channels) for part in parts]

    leading = [band.leading(n_found) for band in bands]
    core, models = _unmix_core(leading[0], microphones, max_iter, tol, progress)
    unmixings = [core.estimate, *(_unmix_upper(upper, microphones, models) for upper in leading[1:])]
    rows = list(map(partial(wiener_filters, reference=reference), bands, leading, unmixings))

    responses = [multiply_each(part, band.white) for part, band in zip(rows, bands, strict=True)]
    chosen = _chosen(rows[0], bands[0], n_sources)
    return RoomSolution(
        np.concatenate(responses, axis=2)[chosen] / framing.weights[reference],
        core.n_iter,
        core.residual,
        core.status,
        patterns=leading[0].patterns(core.estimate),
        steady=_fluctuation(bands[0]) < _STEADY,
    )
