"""Writing a recording back in its own format, with some channels changed."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .biosignals import Changes
from .recording import Recording

Writer = Callable[[Recording, Changes, Path], None]

_FIF = (".fif", ".fif.gz")


def changed_data(recording: Recording, changes: Changes) -> np.ndarray:
    """The recording's ``data`` as a new array, with the changes made."""
    data = np.array(recording.data, np.result_type(recording.data.dtype, np.float32))
    places = recording.places.tolist()
    for place, values in changes:
        data[:, places.index(place)] = values
    return data


def _write_text(recording: Recording, changes: Changes, path: Path) -> None:
    from .tables.writing import write_table

    write_table(
        path,
        changed_data(recording, changes),
        recording.aside,
        recording.origin,
        transposed=recording.transposed,
    )


def _write_npy(recording: Recording, changes: Changes, path: Path) -> None:
    from .arrays import write_npy

    write_npy(path, changed_data(recording, changes), recording.aside)
    if recording.transposed:
        np.save(path, np.load(path).T)


def _copy(recording: Recording, changes: Changes, path: Path) -> None:
    shutil.copyfile(recording.paths[0], path)


def _own_writer(recording: Recording, path: Path) -> tuple[Writer | None, str | None]:
    """The writer of the recording's own format, and what keeps it from writing to ``path``."""
    from .biosignals import brainvision, edf, eeglab, wfdb

    if recording.format == "FIF":
        return None, "the names of FIF files end in .fif"
    if not recording.paths:
        return None, "it came from no file, so it has no format to keep"
    match recording.format:
        case "EDF" | "BDF":
            return edf.write_edf, None
        case "BrainVision":
            return brainvision.write_brainvision, brainvision.obstacle(recording, path)
        case "EEGLAB":
            return eeglab.write_eeglab, eeglab.obstacle(recording, path)
        case "WFDB":
            return wfdb.write_wfdb, wfdb.obstacle(recording, path)
        case "text":
            return _write_text, None
        case "NumPy" if recording.kind == "array":
            return _write_npy, None
    return None, f"unmix does not write the {recording.format} format"


def writer_for(recording: Recording, path: Path, unchanged: bool = False) -> Writer:
    """What writes ``recording`` to ``path``, or an error that says why nothing does and what would."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name the file to write.")
    biosignal = recording.kind == "biosignal"
    if biosignal and path.name.endswith(_FIF):
        from .biosignals.edf import obstacle_to_fif
        from .biosignals.mne_formats import write_fif

        if obstacle := obstacle_to_fif(recording):
            raise ValueError(f"Cannot write {path.name}: {obstacle}. Keep the input's format.")
        return write_fif
    if recording.kind == "table" and recording.format != "text" and path.suffix.lower() == ".csv":
        return _write_text
    writer, obstacle = _own_writer(recording, path)
    other = path.with_name(path.stem + ("_raw.fif" if biosignal else ".csv"))
    if writer is None or obstacle:
        offer = f"Name the output {other} to get {'FIF' if biosignal else 'a text table'}."
        offer = offer if biosignal or recording.kind == "table" else "Use unmix separate for this input."
        raise ValueError(f"Cannot write {path.name}: {obstacle}. {offer}")
    if path.suffix.lower() != recording.paths[0].suffix.lower():
        offer = f", or {other} to get FIF" if biosignal else ""
        same = path.with_suffix(recording.paths[0].suffix)
        raise ValueError(f"The output keeps the input's format. Name it {same}{offer}.")
    return _copy if unchanged and recording.format in ("EDF", "BDF", "text", "NumPy") else writer


def companions_of(recording: Recording, path: Path) -> list[Path]:
    """The files beside ``path`` that writing ``recording`` there also makes."""
    if path.name.endswith(_FIF):
        return []
    if recording.format == "BrainVision":
        return [path.with_suffix(".eeg"), path.with_suffix(".vmrk")]
    return [path.with_suffix(file.suffix) for file in recording.paths[1:2]]
