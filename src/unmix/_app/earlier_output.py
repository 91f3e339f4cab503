"""Which files an earlier run wrote. Only those may be deleted when a new run takes their place."""

import hashlib
import json
import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np

from .._utils.wording import quoted
from .file_names import MODEL

_RECORD = "written_with"  # an array of the model file
_HASHED_BYTES = 2**20


def _fingerprint(path: Path) -> str:
    """The size of a file, and a hash of its start and its end."""
    size = path.stat().st_size
    with path.open("rb") as file:
        digest = hashlib.sha256(file.read(_HASHED_BYTES))
        file.seek(max(size - _HASHED_BYTES, file.tell()))
        digest.update(file.read())
    return f"{size}:{digest.hexdigest()[:16]}"


def record_output(folder: Path) -> None:
    """Add to the model file of a finished draft the names and fingerprints of the files beside it."""
    record = {path.name: _fingerprint(path) for path in sorted(folder.iterdir()) if path.name != MODEL}
    with zipfile.ZipFile(folder / MODEL, "a") as archive, archive.open(f"{_RECORD}.npy", "w") as member:
        np.save(member, np.array(json.dumps(record)))


def recorded_output(folder: Path) -> list[Path]:
    """The files that the model in ``folder`` was written with, unless they have been changed since."""
    try:
        with zipfile.ZipFile(folder / MODEL) as archive, archive.open(f"{_RECORD}.npy") as member:
            record = dict(json.loads(str(np.lib.format.read_array(member))))
    except (OSError, KeyError, ValueError, TypeError, zipfile.BadZipFile):  # none, or someone else's
        return []
    named = [path for path in sorted(folder.iterdir()) if path.name in record and path.is_file()]
    return [path for path in named if record[path.name] == _fingerprint(path)]


def is_report(path: Path) -> bool:
    """Whether ``path`` is a report of unmix, which says so in its title."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"<title>unmix: " in file.read(4096)


def replacement_notes(deleted: Collection[Path], spared: Collection[Path] = ()) -> list[str]:
    """Sentences on what was deleted, and on files that could be taken for the new output."""
    notes = []
    if deleted:
        names = quoted([path.name for path in deleted], 40)
        notes.append(f"Deleted what else the earlier run wrote: {names}.")
    if spared:
        notes.append(f"Not of this run, and left as they are: {quoted([path.name for path in spared])}.")
    return notes
