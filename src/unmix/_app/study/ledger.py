"""What earlier runs have finished, from which input and options, and which files they wrote.

Each recording has a record in the hidden folder of the derivatives. It is written just before the files move
into place and again just after, so that a run may be killed at any moment and its files are still known.
"""

import json
import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..provenance import hashed_files

LEDGER = ".unmix"

Stamps = dict[str, dict[str, Any]]
"""For each file, by its path from some folder: its hash, and the size and times that it had then."""


def state(path: Path) -> list[int]:
    """The size and times of a file."""
    found = path.stat()
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns]


def relative(path: Path, folder: Path) -> str:
    """The way from ``folder`` to ``path``."""
    return Path(os.path.relpath(path, folder)).as_posix()


def stamps(paths: Iterable[Path], folder: Path) -> Stamps:
    """The stamps of files, and of the files in recordings that are folders."""
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    return {
        relative(file, folder): {"state": state(file), "sha256": hashed_files([file])[0]["sha256"]}
        for file in filter(Path.is_file, files)
    }


def holds(path: Path, stamp: Mapping[str, Any] | None) -> bool:
    """Whether the file is as it was stamped. It is read only if its size or times have changed."""
    if stamp is None or not path.is_file() or not os.access(path, os.R_OK):
        return False
    return state(path) == stamp["state"] or hashed_files([path])[0]["sha256"] == stamp["sha256"]


def same_files(these: Stamps, those: Stamps) -> bool:
    """Whether two sets of stamps are of the same names and contents."""
    return these.keys() == those.keys() and all(these[n]["sha256"] == those[n]["sha256"] for n in these)


def replace_file(path: Path, content: bytes) -> None:
    """Put ``content`` at ``path`` in one step: there is the old file or the new one at every moment."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@dataclass(frozen=True)
class Record:
    """What the ledger has on one recording, or on the files of the whole data set.

    Attributes
    ----------
    settings : dict
        The options and the version of unmix.
    inputs : Stamps
        All that the result depends on, the other runs of the fit included.
    sidecars : list of str
        Those of the recording itself, so that a new one is noticed.
    files : Stamps
        What was written, but for the table of components, which is the user's to change.
    replaced : Stamps
        While the files move, the earlier ones. None once they are in place.
    output : str
        The cleaned recording, or nothing if there is no record.
    summary : dict
        Its row in ``index.html``.
    """

    source: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: Stamps = field(default_factory=dict)
    sidecars: list[str] = field(default_factory=list)
    files: Stamps = field(default_factory=dict)
    replaced: Stamps | None = None
    output: str = ""
    summary: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, derivatives: Path, key: str) -> "Record":
        """The record under ``key``. It is empty if there is none, or none that can be read."""
        try:
            return cls(**json.loads((derivatives / LEDGER / f"{key}.json").read_bytes()))
        except (OSError, TypeError, ValueError):
            return cls()

    def save(self, derivatives: Path, key: str) -> None:
        replace_file(derivatives / LEDGER / f"{key}.json", json.dumps(asdict(self)).encode())

    def own_files(self, derivatives: Path) -> Stamps:
        """The files that unmix wrote, and that nobody has changed since."""
        known = [*(self.replaced or {}).items(), *self.files.items()]
        return {
            name: stamp
            for name, stamp in known
            if ".." not in Path(name).parts and holds(derivatives / name, stamp)
        }
