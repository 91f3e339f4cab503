"""Checking a fitted model against a recording."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import Separator
from .._utils.threads import own_threads
from .._utils.validation import require_choice
from ._advice import KINDS
from ._crosstalk import UNKNOWN, allowing_for_chance
from ._evidence import Evidence, gather_evidence
from ._examined import Examined, identifiable_of, n_outliers_of
from ._reliability import split_half_reliability, splits
from ._result import Diagnosis

_ONE_SPLIT = 2**31  # samples times pairs, from which a second split would be felt
_SETTLED = 0.99  # a correlation of 17 dB, from which a second split could not change a verdict
_DRIFTING = 0.01  # of an output's power. One Newton step understates a large drift, and refits do not.
_BEYOND_CHANCE = 4  # times the expected power: the refits' own estimate of it has few degrees of freedom


def _refit(model: Any, examined: Examined, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The reliability, and the power of the crosstalk with the spread of the refits taken in."""
    # Where the model is in doubt, or no drift could be measured, the halves are the earlier and the later.
    drift = evidence.interference.get("drift")
    doubtful = bool(evidence.crowded or evidence.dependence.pairs or drift is None or drift.max() > _DRIFTING)
    by_rows = evidence.shuffled or examined.y is not None
    masks = splits(len(examined.X), across_time=evidence.in_time and doubtful, by_rows=by_rows)
    if len(examined.X) * model.n_components_**2 > _ONE_SPLIT:
        masks = masks[:1]
    reliability, spread = split_half_reliability(
        model, examined, evidence.outliers, masks, enough=np.inf if doubtful else _SETTLED
    )
    expected, spread = evidence.power, spread * examined.share
    if np.isnan(expected).any():
        return reliability, allowing_for_chance(spread, np.where(evidence.dependence.instant, 4, 1.5))
    if doubtful:
        return reliability, np.maximum(expected, spread)
    return reliability, np.maximum(expected, spread / 2 - _BEYOND_CHANCE * expected)


def diagnose(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    kind: str | None = None,
    edges: ArrayLike = (),
    reliability: bool = True,
) -> Diagnosis:
    """Say how far each component of a fitted model can be trusted.

    Parameters
    ----------
    model : a fitted estimator, linear or not
    X : array of shape (n_samples, n_channels)
        The recording that it was fitted on, with its rows in their order.
    y : array of shape (n_samples,), optional
        The labels that it was fitted with, as the segments of ``TimeContrastiveICA``.
    kind : {"biosignal", "sound", "series", "image", "unordered"}, optional
        What the data is: EEG, MEG or ECG; sound; any other signals in time; pixels or voxels; or things
        in no order, such as genes. It decides which checks and which advice apply. By default the rows are
        taken to be in time, unless the model has ``time_structure=False``.
    edges : array of int
        The rows at which time starts anew, as for ``fit``.
    reliability : bool
        Fit the model again to two or four halves of the recording. This is the costly part. Without it,
        complex sources, abundances and the outputs of ``TimeContrastiveICA`` stay unchecked.

    Examples
    --------
    >>> import unmix
    >>> sources = ["laplace", "uniform", "gaussian", "gaussian"]
    >>> X = unmix.datasets.make_mixture(sources, 5000, random_state=0).X
    >>> diagnose(unmix.ICA().fit(X), X).notes[0]
    '2 of the 4 components can be trusted.'
    """
    if not isinstance(model, Separator):
        raise ValueError(
            "diagnose needs one of unmix's estimators that take an array, "
            f"and {type(model).__name__} is none."
        )
    modules = getattr(model, "modules_", False)
    if kind is not None:
        require_choice(kind, "kind (unless None)", KINDS)
    elif modules or getattr(model, "time_structure", None) is False:
        kind = "unordered"
    examined = Examined.of(model, X, y, edges)
    with own_threads():
        evidence = gather_evidence(model, examined, kind)
        correlations, power = _refit(model, examined, evidence) if reliability else (None, evidence.power)
    apart = identifiable_of(model)
    error = np.sqrt(np.where(apart | apart[:, None], np.minimum(power, UNKNOWN), UNKNOWN))
    np.fill_diagonal(error, 0)
    result = Diagnosis(
        identifiable=evidence.identifiable,
        standard_error=error,
        reliability=correlations,
        dependence=evidence.dependence.strength,
        dependent_pairs=evidence.dependence.pairs,
        suggestion=evidence.suggestion,
        n_samples=examined.n_samples,
        n_glitches=n_outliers_of(model),
        interference={cause: share for cause, share in evidence.interference.items() if share.any()},
        kind=kind,
        crowded=evidence.crowded,
        modules=modules,
    )
    if result.shortage:
        warnings.warn(result.shortage, stacklevel=2)
    return result
