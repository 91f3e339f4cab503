"""Checking a fitted linear model against a recording."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backend import column_sums, edges_among, subsample, to_numpy
from .._base import LinearSeparator
from .._density.grid import robust_scale
from .._ica.densities import OutputEntropy
from .._ica.series import Series, segments_between
from .._ica.time_structure import N_LAGS, SHORT_SEGMENT, gaussian_outputs, middle
from .._utils.threads import own_threads
from .._utils.validation import channel_names, require_edges, require_finite
from ..independence import pairwise_dependence
from ..preprocessing import whiten, without_held_rows
from . import _crosstalk as crosstalk
from ._lagged_dependence import lagged_dependence
from ._reliability import split_half_reliability
from ._result import DependentPair, Diagnosis

MAX_VALUES = 2**25
"""Of a longer recording, the middle segment of this many values is examined."""

_DEPENDENCE_ROWS = 2**15
_LEVEL = 0.01  # of the test at lag zero, and again of that at other lags


def _standardized(S: np.ndarray) -> np.ndarray:
    """Float32 columns of unit variance. A complex source gives its real part, and later its imaginary one."""
    Y = np.hstack([S.real, S.imag]) if S.dtype.kind == "c" else S
    Y = np.subtract(Y, column_sums(Y) / len(Y), out=np.empty(Y.shape, np.float32), casting="same_kind")
    deviation = np.sqrt(column_sums(Y * Y) / len(Y))
    if (silent := np.flatnonzero(deviation.reshape(-1, S.shape[1]).max(axis=0) == 0)).size:
        raise ValueError(f"Component {silent[0]} is constant on X, so there is nothing to diagnose.")
    if (flat := deviation == 0).any():  # the imaginary part of a real source
        Y[:, flat] = np.roll(Y, S.shape[1], axis=1)[:, flat]
        deviation[flat] = np.roll(deviation, S.shape[1])[flat]
    return np.divide(Y, deviation, out=Y)


def _correlated(Y: np.ndarray) -> np.ndarray:
    """Which pairs of columns are plainly correlated, as noise that reaches both outputs leaves them."""
    Y = Y - Y.mean(axis=0)
    return abs(Y.T @ Y) > 3 * np.sqrt((Y * Y).T @ (Y * Y))


def _dependence(Y: np.ndarray, n: int) -> tuple[np.ndarray, list[DependentPair], str | None]:
    """The strengths at lag zero, the dependent pairs, and the estimator made for their likely cause."""
    if n == 1:
        return np.ones((1, 1)), [], None
    apart = np.tile(1 - np.eye(n), (Y.shape[1] // n,) * 2)
    # Where a source rests at one value, the slightest crosstalk would decide its ranks. Noise hides that.
    noise = np.random.default_rng(0).random(Y.shape, np.float32)
    same_time = pairwise_dependence(Y + noise, autocorrelated=True)
    instant = (np.triu(same_time.strength * (same_time.pvalue < _LEVEL)), np.zeros(apart.shape, int))
    waves, loudness = lagged_dependence(Y + 0.1 * noise, _LEVEL)  # more would drown the weak bands of sound
    found: dict[frozenset[int], DependentPair] = {}
    for strength, lag in (instant, waves, loudness):
        for i, j in np.argwhere(strength * apart).tolist():
            pair = DependentPair(i % n, j % n, int(lag[i, j]), float(strength[i, j]))
            if pair.strength > found.setdefault(frozenset(pair[:2]), pair).strength:
                found[frozenset(pair[:2])] = pair
    suggestion = None
    if np.median(np.maximum(waves.strength * apart, (waves.strength * apart).T).max(axis=1)) > 0:
        suggestion = "IVA"
    elif not (waves.strength * apart).any() and (_correlated(Y) * instant[0] * apart).any():
        suggestion = "NoisyICA"
    strength = same_time.strength.reshape(-1, n, len(apart) // n, n).max(axis=(0, 2))
    return strength, sorted(found.values(), key=lambda pair: -pair.strength), suggestion


def _by_samples(model: Any, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which outputs are identifiable, and their crosstalk's variance and offset, if order is not used."""
    outputs = OutputEntropy(Y, robust_scale(subsample(Y, 2000))).move(np.eye(Y.shape[1]))
    gaussian = gaussian_outputs(outputs.densities.mass, Y[middle(len(Y), SHORT_SEGMENT)])
    identifiable = getattr(model, "identifiable_", ~np.isin(np.arange(Y.shape[1]), gaussian))
    variance, offset = crosstalk.by_density(Y, outputs.scores(), outputs.score_moments()[1])
    if len(gaussian) and len(Y) > 10 * N_LAGS:
        among = np.ix_(gaussian, gaussian)
        variance[among], offset[among] = crosstalk.by_spectrum(Y[:, gaussian])
    return identifiable, variance, offset


def _standard_error(model: Any, outputs: Series, n_samples: float) -> tuple[np.ndarray, np.ndarray]:
    """Which real outputs are identifiable, and the expected crosstalk between them."""
    if set(getattr(model, "source_models_", ())) - {"densities"} and outputs.shows_time:
        identifiable = model.identifiable_
        variance, offset = crosstalk.by_source_models(outputs, model.source_models_, model.tile_shape_)
    else:
        identifiable, variance, offset = _by_samples(model, outputs.Z)
    share = (
        len(outputs.Z) / n_samples
    )  # on a part of the recording, an offset counts only beyond that part's noise
    return identifiable, np.sqrt(variance * share + np.maximum(offset**2 - 9 * variance * (1 - share), 0))


def diagnose(model: Any, X: ArrayLike, *, edges: ArrayLike = (), reliability: bool = True) -> Diagnosis:
    """Say how far each component of a fitted linear model can be trusted.

    Parameters
    ----------
    model : a fitted linear estimator
    X : array of shape (n_samples, n_channels)
        The recording that it was fitted on, with its rows in their order in time.
    edges : array of int
        The rows at which time starts anew, as for ``fit``.
    reliability : bool
        Fit the model again to four halves of the recording. This is the costly part. Without it, there
        are no standard errors for complex sources.

    Examples
    --------
    >>> import unmix
    >>> X = unmix.datasets.make_mixture("bcuu", 5000, random_state=0).X  # two sources are Gaussian
    >>> diagnose(unmix.ICA().fit(X), X).notes[0]
    '2 of the 4 components can be trusted.'
    """
    if not isinstance(model, LinearSeparator):
        raise ValueError(
            f"diagnose needs one of unmix's linear estimators, and {type(model).__name__} is none."
        )
    samples, n = model._samples_like_fitted(X, load=False), model.n_components_
    if len(samples) < 10:
        raise ValueError(f"X has {len(samples)} samples, and a diagnosis needs at least 10.")
    rows = middle(len(samples), MAX_VALUES // samples.shape[1])
    require_finite(segment := to_numpy(samples[rows]), channel_names(X), first_row=rows.start)
    edges = require_edges(edges, len(samples)) - rows.start
    n_rows, edges = len(segment), edges[(edges > 0) & (edges < len(segment))]
    segment = segment if len(edges) else without_held_rows(segment)
    with own_threads():
        centred = model._centred(segment)
        S = model._sources(centred)
        inliers = np.arange(len(S))
        if model.n_glitches_:
            inliers = inliers[~whiten(S).outlier_mask]
            S, centred = S[inliers], centred[inliers]
        Y = _standardized(S)
        repeats, error = (
            split_half_reliability(model, segment, edges, centred)
            if reliability
            else (None, np.full((n, n), np.nan))
        )
        identifiable = getattr(model, "identifiable_", np.ones(n, bool))
        passed = abs(model.components_ @ model.mixing_)
        if not (inverts := np.allclose(passed, np.eye(n), atol=1e-4)):
            error = np.hypot(np.nan_to_num(error), passed / passed.diagonal()[:, None])  # crosstalk by design
        if inverts and S.dtype.kind != "c":
            outputs = Series(Y, segments_between(len(Y), edges_among(inliers, edges)))
            identifiable, error = _standard_error(model, outputs, len(Y) * len(samples) / n_rows)
        dependence, pairs, suggestion = _dependence(Y[middle(len(Y), _DEPENDENCE_ROWS)], n)
    if not inverts:  # estimates of sources that no matrix can recover depend on each other by design
        pairs, suggestion = [], None
    error = np.where(
        identifiable | identifiable[:, None], np.minimum(error, crosstalk.UNKNOWN), crosstalk.UNKNOWN
    )
    np.fill_diagonal(error, 0)
    result = Diagnosis(
        identifiable, error, repeats, dependence, pairs, suggestion, len(samples), model.n_glitches_
    )
    if result.shortage:
        warnings.warn(result.shortage, stacklevel=2)
    return result
