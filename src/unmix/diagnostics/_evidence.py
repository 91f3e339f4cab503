"""What a model's outputs say by themselves, before any refit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._backend import cache_chunks
from .._ica.series import Series
from ._by_design import abundance_errors, inverts, passed_by_design
from ._crosstalk import UNKNOWN, Suspicion, crosstalk, fit_reference, is_own_reference
from ._dependence import (
    Dependence,
    coherent_share,
    common_volatility,
    dependence_among,
    predictable_amplitude,
    tested_rows,
)
from ._examined import FEW_VALUES, Examined, Outputs, identifiable_of, standardized
from ._noise import noise_share
from ._spare import Spare, spare_directions

_CROWD = 16  # outputs. More that depend on each other are EEG, genes or image patches, and no microphones.
_MANY_PAIRS = 4  # one source of three dimensions makes three
_ECHOES = 16  # as strong as the strongest. Spectral lines, as of an image's rows, cohere without any.
_FAINT = 0.05  # of an output's power
_SHARED = 2.0  # times ``predictable_amplitude``, which sees only the non-Gaussian part of what is shared


@dataclass
class Evidence:
    """The findings so far.

    Attributes
    ----------
    identifiable : ndarray of bool, shape (n,)
    power : ndarray of shape (n, n)
        The expected power of the crosstalk, or NaN where only refits can tell.
    interference : dict
        As in ``Diagnosis``.
    dependence : Dependence
    kind : str or None
        What the data is, as given or as found.
    outliers : ndarray of int
        The examined rows that were left out.
    shuffled : bool
        Whether the rows came sorted or grouped.
    crowded : bool
        Whether sources outnumber the channels by the nature of the data. No model is exact then, so
        dependence is expected, and is not held against a component.
    suggestion : str or None
    """

    identifiable: np.ndarray
    power: np.ndarray
    dependence: Dependence
    kind: str | None
    outliers: np.ndarray
    shuffled: bool
    interference: dict[str, np.ndarray] = field(default_factory=dict)
    crowded: bool = False
    suggestion: str | None = None

    @property
    def in_time(self) -> bool:
        return self.kind not in ("image", "unordered") and not self.shuffled


def _correlated(Y: np.ndarray) -> np.ndarray:
    """Which pairs of columns are plainly correlated, as noise that reaches both outputs leaves them."""
    Y = Y - Y.mean(axis=0)
    return abs(Y.conj().T @ Y) > 3 * np.sqrt((abs(Y) ** 2).T @ abs(Y) ** 2)


def _add_dependence(evidence: Evidence, Y: np.ndarray) -> None:
    """Test the pairs, and name the estimator that is made for the likely cause."""
    evidence.dependence = found = dependence_among(Y, at_lags=evidence.in_time)
    many = Y.shape[1] > _CROWD and len(found.pairs) >= _MANY_PAIRS and evidence.kind != "sound"
    evidence.crowded = evidence.kind == "biosignal" or many
    if evidence.crowded:
        return
    most_lag = found.lagged.any(axis=1).mean() >= 0.5
    # The rows of a table may repeat a pattern. Unless they are known to be in time, lags must prevail.
    if most_lag and (evidence.kind or 2 * sum(pair.lag > 0 for pair in found.pairs) >= len(found.pairs)):
        evidence.suggestion = "IVA"
    elif found.instant.any() and not found.lagged.any() and (_correlated(Y) * found.instant).any():
        evidence.suggestion = "NoisyICA"


def _among(pairs: np.ndarray, share_of: Callable[[np.ndarray], np.ndarray], Y: np.ndarray) -> np.ndarray:
    """The matrix ``share_of(Y)`` at these ``pairs``, and 0 elsewhere."""
    shares = np.zeros(pairs.shape)
    if (involved := np.flatnonzero(pairs.any(axis=1))).size:
        shares[np.ix_(involved, involved)] = share_of(Y[:, involved])
    return shares * pairs


def _add_shared(evidence: Evidence, Y: np.ndarray) -> None:
    """How much of each output's power the outputs that it depends on predict."""
    found = evidence.dependence
    delayed = _among(found.lagged, coherent_share, Y)
    if evidence.kind != "sound":
        delayed = np.minimum(delayed, _ECHOES * found.echo**2)
    evidence.interference["delay"] = delayed.sum(axis=1)
    if found.instant.any():
        # Sub-Gaussian outputs that are dependent in any way may be mixtures of super-Gaussian sources.
        sub_gaussian = (abs(Y) ** 4).mean(axis=0) < 3
        doubt = _SHARED * found.strength * (found.instant & sub_gaussian & sub_gaussian[:, None])
        predicted = _among(found.instant, _shared_at_lag_zero, Y)
        evidence.interference["dependence"] = np.maximum(predicted, doubt).max(axis=1)


def _is_noise_and_no_delay(evidence: Evidence) -> bool:
    """Whether faint dependence at the nearest lags is that of white noise on coloured sources."""
    delay, noise = evidence.interference["delay"].max(), evidence.interference["noise"].max()
    return delay < min(2 * noise, _FAINT) and all(pair.lag <= 2 for pair in evidence.dependence.pairs)


def _shared_at_lag_zero(Y: np.ndarray) -> np.ndarray:
    """For each pair, the share of power that one output predicts of the other at the same instant."""
    parts = [Y.real, Y.imag] if Y.dtype.kind == "c" else [Y]
    amplitude = np.max([predictable_amplitude(np.ascontiguousarray(part)) for part in parts], axis=0)
    return _SHARED * np.maximum(amplitude, amplitude.T)


def _add_crosstalk(evidence: Evidence, model: Any, outputs: Series, share: float) -> None:
    """Measure the crosstalk against the reference, whose own outputs overwrite the ``outputs``.

    These are a ``share`` of the recording, and may be followed by spare directions.
    """
    n, width = model.n_components_, outputs.Z.shape[1]
    if width == 1:
        evidence.power = np.zeros((1, 1))
        return
    reference, mixing = model, None
    if width > n or not is_own_reference(model):
        ordered = evidence.kind != "unordered" and getattr(model, "time_structure", None) is not False
        if (reference := fit_reference(outputs, "auto" if ordered else False)) is None:
            evidence.identifiable = np.zeros(n, bool)
            return
        for rows in cache_chunks(outputs.Z):
            outputs.Z[rows] = outputs.Z[rows] @ reference.components_.T.astype(np.float32)
        outputs, mixing = replace(outputs, Z=standardized(outputs.Z)), reference.mixing_
    suspicion = Suspicion(np.zeros((width, width), bool), np.zeros((width, width)))
    if not evidence.crowded:
        dependent = np.pad(evidence.dependence.instant, (0, width - n))
        suspicion = Suspicion(dependent, common_volatility(tested_rows(outputs.Z, 8 * outputs.Z.nbytes)))
    found = crosstalk(outputs, reference, suspicion, mixing)

    known = found.variance < UNKNOWN
    # On a part of the recording, an offset counts only beyond that part's noise.
    offset = np.maximum(found.offset - 9 * found.variance * (1 - share), 0)
    evidence.power = np.where(known, found.variance * share + offset, UNKNOWN)[:n, :n]
    if not evidence.crowded:
        evidence.identifiable = evidence.identifiable & known[:n, :n].all(axis=1)
    if width > n:  # the reduction has pinned these down, so their sampling error is the reference's alone
        beyond_chance = np.maximum(found.offset - 4 * found.variance * known, 0)
        evidence.interference["dropped"] = beyond_chance[:n, n:].sum(axis=1)
    if evidence.in_time:
        evidence.interference["drift"] = found.drift[:n]


def _add_by_outputs(evidence: Evidence, model: Any, examined: Examined, series: Series, spare: Spare) -> None:
    """Check outputs that should be independent. They may be followed by the ``spare`` directions."""
    n, n_bytes, length = model.n_components_, examined.X.nbytes, len(series.Z)
    is_real, noise = series.Z.dtype.kind != "c", spare.noise
    _add_dependence(evidence, tested_rows(series.Z, n_bytes)[:, :n])
    if evidence.crowded:
        series = replace(series, Z=np.ascontiguousarray(series.Z[:, :n]))
    elif is_real:
        unmixing = model.components_ if model.is_linear else None
        noise = np.maximum(noise, noise_share(tested_rows(series.Z, n_bytes)[:, :n], unmixing))
    series = series.subsample(max(FEW_VALUES, n_bytes // 8) // series.Z.shape[1])
    if is_real:
        _add_crosstalk(evidence, model, series, examined.share * len(series.Z) / length)
    if not evidence.crowded:
        _add_shared(evidence, tested_rows(series.Z, n_bytes)[:, :n])
        evidence.interference["noise"] = noise = noise / (1 - noise).clip(1e-3)
        if "dependence" in evidence.interference:  # which is mostly that same noise, seen in another way
            evidence.interference["dependence"] = np.maximum(evidence.interference["dependence"] - noise, 0)
        if evidence.suggestion == "IVA" and _is_noise_and_no_delay(evidence):
            evidence.suggestion = "NoisyICA"


def _add_by_design(evidence: Evidence, model: Any, X: np.ndarray) -> None:
    """Put the model's own account in place of the dependence at lag zero, which it has by design."""
    crosstalk, evidence.interference["noise"] = passed_by_design(model, X)
    evidence.power = np.fmax(evidence.power, crosstalk)
    evidence.interference.pop("dependence", None)
    if evidence.suggestion != "IVA":
        evidence.dependence, evidence.suggestion = evidence.dependence._replace(pairs=[]), None


def gather_evidence(model: Any, examined: Examined, kind: str | None) -> Evidence:
    """All that needs no refit. ``kind`` is as for ``diagnose``."""
    n, is_exact = model.n_components_, inverts(model)
    asks_spare = model.is_linear and is_exact and kind != "biosignal"
    spare = spare_directions(model, examined.X) if asks_spare else Spare.none(model)
    outputs = Outputs.of(model, examined, spare.rows[:0] if examined.X.dtype.kind == "c" else spare.rows)
    if examined.y is None and set(getattr(model, "source_models_", ())) <= {"densities"}:
        outputs = outputs.unsorted()
    identifiable, unknown = identifiable_of(model), np.full((n, n), np.nan)
    evidence = Evidence(identifiable, unknown, Dependence.none(n), kind, outputs.outliers, outputs.shuffled)
    if model.has_independent_outputs and n <= model.rank_:
        _add_by_outputs(evidence, model, examined, outputs.series, spare)
    if not is_exact:
        _add_by_design(evidence, model, examined.X)
    if hasattr(model, "endmembers_"):
        evidence.identifiable, evidence.interference["noise"] = abundance_errors(model, examined.X)
    return evidence
