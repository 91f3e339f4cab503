"""unmix inside MNE-Python: a fitted ``mne.preprocessing.ICA`` on which MNE's own tools work."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from ._ica.estimator import ICA
from ._utils.extras import require
from ._utils.validation import require_count, require_positive
from .io import mne_segments
from .preprocessing import whiten


def fit_ica(
    instance: Any,
    n_components: int | float | None = None,
    *,
    estimator: Any = None,
    picks: Any = None,
    start: float | None = None,
    stop: float | None = None,
    decim: int | None = None,
    reject: dict[str, float] | None = None,
    flat: dict[str, float] | None = None,
    tstep: float = 2.0,
    reject_by_annotation: bool = True,
    random_state: int | None = None,
) -> Any:
    """Fit unmix to a ``Raw`` or ``Epochs``, in place of ``mne.preprocessing.ICA().fit``.

    As with MNE's own fit, pass a copy that is high-passed at about 1 Hz. ``instance`` is not changed.
    The arguments mean what they do in MNE.

    Parameters
    ----------
    instance : mne.io.Raw or mne.Epochs
    n_components : int or float, optional
        A number, or the fraction of the variance that they must exceed. By default, the rank of the data.
    estimator : linear estimator, optional
        By default ``unmix.ICA``. A copy of it is fitted.
    picks : optional
        Channels, as MNE names them, in any order. By default, the good data channels of every type.
    start, stop : int or float, optional
        The part of a Raw to fit: in samples if whole numbers, and else in seconds.
    decim : int, optional
        Fit on every so many samples. No filter is needed: aliasing moves a source's frequencies, but not
        its pattern.
    reject, flat : dict, optional
        For each type of channel, the largest and the smallest peak-to-peak amplitude. Epochs, or
        windows of a Raw, that lie outside are left out.
    tstep : float
        The length of those windows, in seconds.
    reject_by_annotation : bool
        Leave out the segments of a Raw that are marked as bad.
    random_state : int, optional
        For the estimator.

    Returns
    -------
    mne.preprocessing.ICA
    """
    mne = require("mne", "eeg")
    if not isinstance(instance, mne.io.BaseRaw | mne.BaseEpochs):
        raise TypeError(f"fit_ica takes an mne.io.Raw or mne.Epochs, not {type(instance).__name__}.")
    is_raw = isinstance(instance, mne.io.BaseRaw)
    decim = 1 if decim is None else require_count(decim, "decim")
    with mne.use_log_level("error"):
        chosen = _picked(instance, picks)
        if is_raw:
            samples = _samples_of_raw(chosen, start, stop, decim, reject_by_annotation)
            window = int(np.ceil(np.ceil(require_positive(tstep, "tstep") * chosen.info["sfreq"]) / decim))
        else:
            epochs = chosen.get_data()[:, :, ::decim]
            window = epochs.shape[2]
            samples = _Samples(np.hstack(epochs).T, np.arange(len(epochs)).repeat(window))
    types, dropped = chosen.get_channel_types(), None
    if reject is not None or flat is not None:
        samples, dropped = _within_limits(samples, types, window, reject or {}, flat or {})
    X = samples.X

    model = ICA() if estimator is None else clone(estimator)
    if random_state is not None and "random_state" in model.get_params():
        model.set_params(random_state=random_state)
    if isinstance(n_components, Real) and not isinstance(n_components, Integral):
        model.set_params(n_components=_count_explaining(X, types, float(n_components)))
    elif n_components is not None:
        model.set_params(n_components=n_components)
    elif model.n_components is None and len(X) > X.shape[1]:
        # Projections and Maxwell filtering lower the rank in ways that only the header records exactly.
        ranks = mne.compute_rank(chosen, rank="info", proj=_has_active(chosen), verbose="error")
        stated = sum(ranks.values())
        if stated < X.shape[1] and picks is None and stated < whiten(X).shape[1]:
            model.set_params(n_components=stated)
    # Every type of channel gets the same say in a reduction. Powers of two keep the values' rounding.
    scale = 2 ** np.round(np.log2(_size_of_type(X.var(axis=0), types)))
    model.fit(X / scale, **({"edges": samples.edges} if has_fit_parameter(model, "edges") else {}))
    if model.is_linear:
        model.components_, model.mixing_ = model.components_ / scale, model.mixing_ * scale[:, None]
        model.mean_ = model.mean_ * scale
    ica = to_mne(model, chosen.info)
    ica.current_fit, ica.n_samples_ = "raw" if is_raw else "epochs", len(X)
    ica.reject_ = reject if is_raw else reject or chosen.reject
    if is_raw and dropped is not None:
        ica.drop_inds_ = dropped
    return ica


class _Samples(NamedTuple):
    """The samples to fit, and for each the number of its segment: a stretch of unbroken time."""

    X: np.ndarray
    segment: np.ndarray

    @property
    def edges(self) -> np.ndarray:
        """The rows at which a new segment starts."""
        return np.flatnonzero(np.diff(self.segment)) + 1


def _picked(instance: Any, picks: Any) -> Any:
    """A copy with just these channels, in the order of ``instance``, which MNE's ``apply`` assumes."""
    chosen = instance.copy().load_data().pick("data" if picks is None else picks, exclude="bads")
    if picks is None:
        chosen.pick(np.flatnonzero(np.array(chosen.get_channel_types()) != "ref_meg"))
    return chosen.reorder_channels(sorted(chosen.ch_names, key=instance.ch_names.index))


def _samples_of_raw(
    raw: Any, start: float | None, stop: float | None, decim: int, omit_bad: bool
) -> _Samples:
    """A segment ends at a joint between runs, and where samples that are marked as bad are omitted."""
    segment = np.full(raw.n_times, -1)
    for number, part in enumerate(mne_segments(raw, omit_bad)):
        segment[part] = number
    first, last = (
        at if isinstance(at, Integral | None) else raw.time_as_index(at)[0] for at in (start, stop)
    )
    rows = np.arange(raw.n_times)[first:last]
    rows = rows[segment[rows] >= 0][::decim]
    data = raw.get_data()
    return _Samples((data if len(rows) == raw.n_times else data[:, rows]).T, segment[rows])


def _within_limits(
    samples: _Samples, types: list[str], window: int, reject: dict[str, float], flat: dict[str, float]
) -> tuple[_Samples, list[tuple[int, int]]]:
    """The whole windows whose peak-to-peak amplitudes lie within the limits, and the rows of the others."""
    n_windows = len(samples.X) // window
    swing = np.ptp(samples.X[: n_windows * window].reshape(n_windows, window, len(types)), axis=1)
    most, least = [reject.get(kind, np.inf) for kind in types], [flat.get(kind, 0) for kind in types]
    good = ((least <= swing) & (swing <= most)).all(axis=1)
    if not good.any():
        raise ValueError("No segment lies within reject and flat. Their amplitudes are in volts and teslas.")
    rows = np.flatnonzero(good.repeat(window))
    segment = samples.segment[rows] + np.cumsum(~good)[rows // window]
    dropped = [(k * window, (k + 1) * window) for k in np.flatnonzero(~good).tolist()]
    return _Samples(samples.X[rows], segment), dropped


def _count_explaining(X: np.ndarray, types: list[str], fraction: float) -> int:
    """The fewest principal components whose variance exceeds ``fraction``, with each type standardized."""
    if not 0 < fraction < 1:
        raise ValueError(f"n_components must be a whole number, or lie between 0 and 1, not {fraction}.")
    deviation = {kind: X[:, np.array(types) == kind].std() or 1 for kind in set(types)}
    variances = np.linalg.eigvalsh(np.cov(X / [deviation[kind] for kind in types], rowvar=False))[::-1]
    count = np.count_nonzero(np.cumsum(variances) <= fraction * variances.sum()) + 1
    return min(int(count), whiten(X).shape[1] if len(X) > len(types) else len(X) - 1)


def _has_active(instance: Any) -> bool:
    """Whether it has SSP projectors, and all have been applied."""
    projections = instance.info["projs"]
    return bool(projections) and all(projection["active"] for projection in projections)


def _size_of_type(power: np.ndarray, types: list[str]) -> np.ndarray:
    """For each channel, the root mean ``power`` of the channels of its type."""
    sizes = np.sqrt([power[np.array(types) == kind].mean() for kind in types])
    return np.where(sizes > 0, sizes, 1)


def _pre_whitener(model: Any, types: list[str]) -> np.ndarray:
    """A scale for each channel, in which the model's reduction is an orthogonal projection.

    MNE knows no other kind of reduction. Its maps show the scaled patterns, so channels of one type
    share their scale wherever they can.
    """
    scale = _size_of_type((model.mixing_**2).sum(axis=1), types)
    if model.n_components_ >= model.rank_:  # the data has nothing that a projection could drop
        return scale
    # A projection is orthogonal where its matrix is symmetric, so each pair of entries gives a ratio
    # of two scales. Their logarithms are found by weighted least squares.
    P = model.mixing_ @ model.components_ * scale / scale[:, None]
    weight = np.where(P * P.T > 1e-16, P * P.T, 0)
    log_ratio = np.log(np.divide(P, P.T, out=np.ones_like(P), where=weight > 0)) / 2
    laplacian = np.diag(weight.sum(axis=1)) - weight
    return scale * np.exp(np.linalg.lstsq(laplacian, (weight * log_ratio).sum(axis=1), rcond=1e-12)[0])


def _fitted_channels(model: Any, info: Any) -> Any:
    """The part of ``info`` that describes the model's channels, in the model's order."""
    mne, count = require("mne", "eeg"), len(model.mixing_)
    names = getattr(model, "channels_", [])
    if names and set(names) <= set(info["ch_names"]):
        picks = [info["ch_names"].index(name) for name in names]
        if picks != sorted(picks):
            raise ValueError("info has the model's channels in another order. Use reorder_channels first.")
    elif len(info["ch_names"]) == count:
        picks = list(range(count))
    else:
        raise ValueError(
            f"The model has {count} channels, and info has {len(info['ch_names'])}. "
            "Pass the info of just the channels that were fitted, as from raw.copy().pick(...)."
        )
    fitted = mne.pick_info(info, picks, verbose="error")
    if fitted["comps"]:
        with fitted._unlock():  # as MNE's own fit does: the reference channels are not among these
            fitted["comps"] = []
    return fitted


def to_mne(model: Any, info: Any) -> Any:
    """A fitted linear estimator as an ``mne.preprocessing.ICA``.

    Its ``get_sources`` equals the model's ``transform``, and its ``apply`` the model's ``remove``.

    Parameters
    ----------
    model : linear estimator
        Fitted on data in MNE's units, volts and teslas.
    info : mne.Info
        Of the channels that were fitted. It may have more if the model knows its channels' names.
    """
    mne = require("mne", "eeg")
    if not hasattr(model, "mixing_") or model.mixing_.dtype.kind == "c":
        raise ValueError(
            f"MNE needs a fitted, real and linear model, which this {type(model).__name__} is not."
        )
    info, count = _fitted_channels(model, info), model.n_components_
    scale = _pre_whitener(model, info.get_channel_types())
    W, A = model.components_ * scale, model.mixing_ / scale[:, None]
    if W.shape != A.T.shape or not np.allclose(W @ A, np.eye(count), atol=1e-6):
        raise ValueError(
            f"MNE needs an unmixing that inverts the mixing, which {type(model).__name__}'s does not."
        )

    # MNE goes through a square basis and back, and keeps whatever lies beyond the first rows. So the
    # basis must be complete and orthonormal, or apply would alter the data with nothing excluded.
    basis = scipy.linalg.svd(A)[0].T
    # MNE knows only its own methods. The nearest, and the one that ICLabel asks for, is extended Infomax.
    ica = mne.preprocessing.ICA(
        count if count > 1 else None, method="infomax", fit_params={"extended": True}, verbose="error"
    )
    ica.info, ica.ch_names, ica.n_components_ = info, info["ch_names"], count
    ica.pre_whitener_, ica.pca_mean_, ica.pca_components_ = scale[:, None], model.mean_ / scale, basis
    ica.pca_explained_variance_ = np.maximum(((basis @ A) ** 2).sum(axis=1), np.finfo(float).eps)
    ica.mixing_matrix_ = basis[:count] @ A
    ica.unmixing_matrix_ = np.linalg.inv(ica.mixing_matrix_)
    ica.current_fit, ica.n_iter_, ica.n_samples_, ica.reject_ = "raw", getattr(model, "n_iter_", 0), 0, None
    ica._update_ica_names()
    return ica
