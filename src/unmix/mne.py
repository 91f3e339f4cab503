"""unmix inside MNE-Python: a fitted ``mne.preprocessing.ICA`` on which MNE's own tools work."""

from typing import Any

import numpy as np
import scipy.linalg
from sklearn.base import clone

from ._ica.estimator import ICA
from ._utils.extras import require
from .preprocessing import whiten


def fit_ica(
    instance: Any,
    n_components: int | None = None,
    *,
    estimator: Any = None,
    picks: Any = None,
    reject_by_annotation: bool = True,
) -> Any:
    """Fit unmix to a ``Raw`` or ``Epochs``, in place of ``mne.preprocessing.ICA().fit``.

    As with MNE's own fit, pass a copy that is high-passed at about 1 Hz. ``instance`` is not changed.

    Parameters
    ----------
    instance : mne.io.Raw or mne.Epochs
    n_components : int, optional
        By default, the rank of the data.
    estimator : linear estimator, optional
        By default ``unmix.ICA``. A copy of it is fitted.
    picks : optional
        Channels, as MNE names them. By default, the good data channels of every type.
    reject_by_annotation : bool
        Leave out the segments of a Raw that are marked as bad.

    Returns
    -------
    mne.preprocessing.ICA
    """
    mne = require("mne", "eeg")
    if not isinstance(instance, mne.io.BaseRaw | mne.BaseEpochs):
        raise TypeError(f"fit_ica takes an mne.io.Raw or mne.Epochs, not {type(instance).__name__}.")
    is_raw = isinstance(instance, mne.io.BaseRaw)
    with mne.use_log_level("error"):
        chosen = instance.copy().load_data().pick("data" if picks is None else picks, exclude="bads")
        if picks is None:
            chosen.pick(np.flatnonzero(np.array(chosen.get_channel_types()) != "ref_meg"))
        if is_raw:
            X = chosen.get_data(reject_by_annotation="omit" if reject_by_annotation else None).T
        else:
            X = np.hstack(chosen.get_data()).T
    model = ICA() if estimator is None else clone(estimator)
    if n_components is not None:
        model.set_params(n_components=n_components)
    elif model.n_components is None and len(X) > X.shape[1]:
        # Projections and Maxwell filtering lower the rank in ways that only the header records exactly.
        stated = sum(
            mne.compute_rank(chosen, rank="info", proj=_has_active(chosen), verbose="error").values()
        )
        if stated < X.shape[1] and picks is None and stated < whiten(X).shape[1]:
            model.set_params(n_components=stated)
    # Every type of channel gets the same say in a reduction. Powers of two keep the values' rounding.
    scale = 2 ** np.round(np.log2(_size_of_type(X.var(axis=0), chosen.get_channel_types())))
    model.fit(X / scale)
    if model.is_linear:
        model.components_, model.mixing_ = model.components_ / scale, model.mixing_ * scale[:, None]
        model.mean_ = model.mean_ * scale
    ica = to_mne(model, chosen.info)
    ica.current_fit, ica.n_samples_ = "raw" if is_raw else "epochs", len(X)
    ica.reject_ = None if is_raw else chosen.reject
    return ica


def _has_active(instance: Any) -> bool:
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
    ica = mne.preprocessing.ICA(n_components=count if count > 1 else None, method="infomax", verbose="error")
    ica.info, ica.ch_names, ica.n_components_ = info, info["ch_names"], count
    ica.pre_whitener_, ica.pca_mean_, ica.pca_components_ = scale[:, None], model.mean_ / scale, basis
    ica.pca_explained_variance_ = np.maximum(((basis @ A) ** 2).sum(axis=1), np.finfo(float).eps)
    ica.mixing_matrix_ = basis[:count] @ A
    ica.unmixing_matrix_ = np.linalg.inv(ica.mixing_matrix_)
    ica.current_fit, ica.n_iter_, ica.n_samples_, ica.reject_ = "raw", getattr(model, "n_iter_", 0), 0, None
    ica._update_ica_names()
    return ica
