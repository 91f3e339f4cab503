"""Writing EEGLAB back. The dataset's own fields are kept, which an export through MNE would drop."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from .._recording import Changes, Recording, require_companion, require_size


def _is_hdf5(path: Path) -> bool:
    return scipy.io.matlab.matfile_version(str(path))[0] == 2


def _load(path: Path) -> tuple[dict[str, Any], Any]:
    """The file's variables, and the dataset's fields: older files nest them in a struct."""
    variables = {
        name: value for name, value in scipy.io.loadmat(path, mat_dtype=True).items() if name[0] != "_"
    }
    return variables, variables["EEG"][0, 0] if "EEG" in variables else variables


def _data_file(path: Path, fields: Any) -> Path | None:
    if fields["data"].dtype.kind != "U":
        return None
    named, renamed = path.with_name(Path(fields["data"].item()).name), path.with_suffix(".fdt")
    return require_companion(renamed if renamed.exists() and not named.exists() else named)


def outline(path: Path) -> tuple[list[Path], bool]:
    """The .fdt file, if the dataset has one and it is whole; and whether the dataset holds epochs."""
    if _is_hdf5(path):
        return [], False
    fields = _load(path)[1]
    file = _data_file(path, fields)
    shape = [int(fields[name].item()) for name in ("nbchan", "pnts", "trials")]
    if file:
        require_size(file, 4 * math.prod(shape))
    return [file] if file else [], shape[2] > 1


def obstacle(recording: Recording, path: Path) -> str | None:
    """Why this dataset cannot be written, if it cannot."""
    return "it is in MATLAB's format 7.3" if _is_hdf5(recording.paths[0]) else None


def write_eeglab(recording: Recording, changes: Changes, path: Path) -> None:
    variables, fields = _load(recording.paths[0])
    file, updates = _data_file(recording.paths[0], fields), dict[str, Any](filename=path.name)
    stored = np.fromfile(file, "<f4") if file else fields["data"].T
    microvolts = stored.reshape(-1, int(fields["nbchan"].item()), copy=False)
    for place, volts in changes:
        microvolts[:, place] = volts * 1e6
        updates["icaact"] = np.empty((0, 0))  # EEGLAB's cache of the old data's components
    if file:
        microvolts.tofile(path.with_suffix(".fdt"))
        updates |= dict.fromkeys(("data", "datfile"), path.with_suffix(".fdt").name)
    for name in updates.keys() & set(fields if isinstance(fields, dict) else fields.dtype.names):
        fields[name] = updates[name]
    scipy.io.savemat(path, variables, appendmat=False, long_field_names=True)
