"""EEGLAB. Writing keeps the dataset's own fields, which an export through MNE would drop."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

import unmix

from ..._utils.extras import require
from .._changes import Changes
from .._matlab import is_hdf5, is_level_5, rewrite
from .._recording import Options, Recording, Unreadable, require_companion, require_size
from .mne_formats import from_mne, quietly

_OF_THE_OLD_ICA = (
    *("icaweights", "icasphere", "icawinv", "icachansind", "icaact", "specicaact", "specdata"),
    *("etc.ic_classification", "reject.gcompreject", "dipfit.model"),
)


def _load(path: Path, *names: str) -> tuple[str, dict[str, Any]]:
    """These fields of the dataset, and what stands before their names: older files nest them in a struct."""
    variables = scipy.io.loadmat(path, variable_names=["EEG", *names])
    if "EEG" not in variables:
        return "", variables
    dataset = variables["EEG"][0, 0]
    return "EEG.", {name: dataset[name] for name in names if name in dataset.dtype.names}


def _data_file(path: Path, data: np.ndarray) -> Path | None:
    if data.dtype.kind != "U":
        return None
    named, renamed = path.with_name(Path(data.item()).name), path.with_suffix(".fdt")
    return require_companion(renamed if renamed.exists() and not named.exists() else named)


def _companions(path: Path) -> tuple[Path, ...]:
    """The .fdt file, if the dataset has one and it is whole."""
    fields = _load(path, "data", "nbchan", "pnts", "trials")[1]
    if fields["data"].dtype.kind == "c":  # MNE would drop the imaginary part
        raise Unreadable("Its data is complex. Save the matrix as .mat or .npy to separate it.")
    if file := _data_file(path, fields["data"]):
        require_size(file, 4 * math.prod(int(fields[name].item()) for name in ("nbchan", "pnts", "trials")))
    return (file,) if file else ()


def read_eeglab(path: Path, options: Options) -> Recording:
    mne = require("mne", "eeg")
    companions = () if is_hdf5(path) else _companions(path)
    try:
        instance = quietly(mne.io.read_raw_eeglab, path, preload=True)
    except TypeError as error:
        if "number of trials" not in str(error):
            raise
        instance = quietly(mne.read_epochs_eeglab, path)
    return from_mne(instance, options, "EEGLAB", paths=companions)


def obstacle(recording: Recording, path: Path) -> str | None:
    """Why this dataset cannot be written, if it cannot."""
    return None if is_level_5(recording.paths[0]) else "it is in MATLAB's format 7.3, or big-endian"


def write_eeglab(recording: Recording, changes: Changes, path: Path) -> None:
    source = recording.paths[0]
    prefix, fields = _load(source, "data", "nbchan", "history")
    file, data = _data_file(source, fields["data"]), fields["data"]
    if file:
        stored = np.fromfile(file, "<f4")
    else:  # MATLAB may store whole numbers in a smaller type
        stored = np.ascontiguousarray(data.T, data.dtype if data.dtype.kind == "f" else float)
    microvolts, n_changed = stored.reshape(-1, int(fields["nbchan"].item()), copy=False), 0
    for place, volts in changes.columns():
        microvolts[:, place] = volts * 1e6
        n_changed += 1
    updates: dict[str, Any] = {"filename": path.name, "data": stored.T}
    if file:
        stored.tofile(path.with_suffix(".fdt"))
        updates |= dict.fromkeys(("data", "datfile"), path.with_suffix(".fdt").name)
    if n_changed:
        earlier = [line.rstrip() for line in np.ravel(fields.get("history", [])) if isinstance(line, str)]
        line = f"% unmix {unmix.__version__} cleaned {n_changed} channels, and cleared any earlier ICA."
        lines = [*earlier, line, *[f"% {recording.history}"] * bool(recording.history)]
        updates |= dict.fromkeys(_OF_THE_OLD_ICA, np.empty((0, 0))) | {"history": "\n".join(lines)}
    rewrite(source, path, {prefix + name: value for name, value in updates.items()}, [f"{prefix}history"])
