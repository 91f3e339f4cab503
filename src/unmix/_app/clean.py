"""``unmix.clean``, which takes one recording, the runs of a session, or a run of fMRI."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from .._utils.wording import argument
from ..io import ForChannels
from .clean_one import clean_one
from .cleaned import Cleaning
from .cleaning_settings import Settings
from .maps.volumes import VolumeCleaning, clean_run, runs_of
from .study.runs import are_runs, clean_runs


def clean(
    recording: Any,
    remove: int | Iterable[int] | None = None,
    *,
    artifacts: str | Iterable[str] | None = None,
    subtract: str | None = None,
    keep: int | Iterable[int] | None = None,
    interpolate: bool | None = None,
    model: Any = None,
    reviewed: str | os.PathLike[str] | None = None,
    names: ForChannels | None = None,
    types: ForChannels | None = None,
    montage: Any = None,
    mains: float | None = None,
    method: str = "ICA",
    parameters: Mapping[str, Any] | None = None,
    highpass: float | None = None,
    rate: float | None = None,
    diagnose: bool = True,
    verbose: bool = False,
) -> Cleaning | list[Cleaning] | VolumeCleaning:
    """Take blinks, eye movements, heartbeats, muscle, line noise and electrode faults out of EEG or MEG.

    A model is fitted on a high-passed copy of the good channels, outside the segments marked as bad. Its
    components show the artefacts, whose own courses are then subtracted from the unfiltered original.
    Away from the artefacts, and in all other channels, the recording stays as it is.

    Parameters
    ----------
    recording : Recording, path, mne.io.Raw, mne.Epochs, data frame or array
        A list of them is the runs of one session, which share one fit and give a list of results.
        It is left unchanged. A run of fMRI gives a ``VolumeCleaning``, with ``remove`` regressed out.
    remove : list of int, optional
        Components to subtract whole. Nothing else goes then, unless ``artifacts`` is given too.
    artifacts : list of {"eye", "heart", "muscle", "line", "electrode"}, optional
        The classes that go; by default all.
    subtract : {"targeted", "whole"}, optional
        "whole" subtracts the artefacts' components at all times and frequencies. That is one linear map, as
        source localization needs, but it takes some of the brain too.
    keep : list of int, optional
        Components through which nothing is subtracted, whatever their labels.
    interpolate : bool, optional
        Rebuild the bad channels from the cleaned ones. That needs positions, or standard names.
    model : path or fitted estimator, optional
        The model of an earlier cleaning, in place of a fit. A saved one supplies the arguments not given
        here.
    reviewed : path, optional
        The ``*_components.tsv`` of that ``model``, after you have edited it. The components whose ``status``
        is "bad" go, and no others.
    names, types : list or dict, optional
        The channels' names, and their types as MNE names them: one for each signal, or a mapping from some
        channels. ``types`` may be one word for all.
    montage : str, path or mne.channels.DigMontage, optional
        The electrodes' positions, matched by name, or else in order.
    mains : float, optional
        The mains frequency in Hz. By default 50 and 60 are looked for.
    method : str
        Any linear estimator's name.
    parameters : dict, optional
        The estimator's arguments, such as ``{"n_components": 20}``.
    highpass : float, optional
        In Hz, for the copy that is fitted; 1 by default, and 0 for no filter.
    rate : float, optional
        Samples a second, for a data frame, array or table that does not say.
    diagnose : bool
        Also assess how far each component can be trusted, as the report shows.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    Cleaning
        With ``removed``, ``labels``, ``bad_channels``, ``check`` and ``model``; the cleaned recording is
        ``data``, ``to_mne()`` or ``save(path)``.
    """
    settings = Settings(
        remove, keep, artifacts, subtract, interpolate, names, types, montage, mains, highpass, rate
    )
    for_eeg = artifacts, subtract, keep, interpolate, model, reviewed, names, types, montage, mains
    if runs := runs_of(recording):
        if any(given is not None for given in for_eeg):
            raise ValueError(
                f"fMRI is cleaned by {argument('remove=')}, and takes none of the arguments for EEG."
            )
        return clean_run(
            runs, remove, method=method, parameters=parameters, highpass=highpass, rate=rate, verbose=verbose
        )
    options: dict[str, Any] = {
        "model": model,
        "reviewed": reviewed,
        "method": method,
        "parameters": parameters,
        "diagnose": diagnose,
        "verbose": verbose,
    }
    if are_runs(recording):
        return clean_runs(recording, vars(settings.checked()) | options)
    return clean_one(recording, **vars(settings) | options)
