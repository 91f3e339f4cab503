"""The recordings in a folder, the BIDS names of their outputs, and which are the runs of one session."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..._utils.extras import require
from ...io import DATATYPES, bids_name, eeg_file_kind
from ..file_names import bare_name
from ..provenance import read_sidecar, sidecar_path

DESCRIPTION = "desc-clean"
# "run1", "_run-02" and "block3", or the "R01" of "S001R01". A bare number may be a person's or a day's.
_RUN = re.compile(r"[-_ .]?(?:(?<![a-z])(?:run|block)|(?<=\d)[-_]?r)[-_ ]?\d+(?![a-z\d])", re.IGNORECASE)
_TABLES = ("participants", "components", "channels", "events", "electrodes")
_NO_PERSON = {"sub-emptyroom", "task-noise", "acq-calibration", "acq-crosstalk"}
_LONGEST_LABEL = 60  # two of them and the endings stay within a file name's 255 bytes


class Entry(NamedTuple):
    """A file that is to be cleaned.

    Attributes
    ----------
    source : str
        Its path within the study.
    entities : tuple of str
        Those of its output's name, such as ``("sub-01", "task-rest")``.
    datatype : str or None
        If its name says so: "eeg", "meg" or "ieeg".
    session : tuple
        The same for all runs of one session.
    expected : bool
        Whether it is surely meant as a recording. A table beside the recordings may be anything.
    """

    source: str
    entities: tuple[str, ...]
    datatype: str | None
    session: tuple[str, ...]
    expected: bool = True

    @property
    def key(self) -> str:
        """A name that no other entry has."""
        return "_".join([*self.entities, *filter(None, [self.datatype])])

    def output(self, datatype: str, extension: str) -> Path:
        """The path of the cleaned recording within the derivatives."""
        folders = [entity for entity in self.entities if entity.startswith(("sub-", "ses-"))]
        return Path(*folders, datatype, "_".join([*self.entities, DESCRIPTION, datatype]) + extension)


def _files(root: Path, unlisted: list[OSError]) -> Iterator[tuple[Path, str]]:
    """Each file under ``root`` that may be a recording, with its ``eeg_file_kind``."""
    is_bids = (root / "dataset_description.json").exists() and any(root.glob("sub-*/"))
    seen = set()
    for place, folders, files in os.walk(root, onerror=unlisted.append, followlinks=True):
        folder = Path(place)
        seen.add(folder.resolve())
        for path in sorted(folder / name for name in [*folders, *files] if not name.startswith(".")):
            if (kind := eeg_file_kind(path)) and (not is_bids or bids_name(path)[1] in DATATYPES):
                yield path, kind
        folders[:] = [
            name
            for name in sorted(folders)
            if not (name.startswith(".") or name == "derivatives" or eeg_file_kind(folder / name))
            and (name.startswith("sub-") or not (is_bids and folder == root))
            and (folder / name).resolve() not in seen
        ]


def _is_no_input(path: Path) -> bool:
    """Output of unmix, a table of BIDS, a later part of a split file, or MEG without a person."""
    entities, suffix = bids_name(path)
    return (
        DESCRIPTION in entities
        or read_sidecar(sidecar_path(path)) is not None
        or (
            path.suffix == ".tsv"
            and suffix not in DATATYPES
            and (path.name.startswith("sub-") or suffix in _TABLES)
        )
        or any(re.fullmatch(r"split-0*(?:[2-9]|[1-9]\d+)", entity) for entity in entities)
        or (suffix == "meg" and not _NO_PERSON.isdisjoint(entities))
    )


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:6]


def _label(text: str) -> str:
    """The letters and digits of ``text``, which are all that BIDS allows, and a hash if others are lost."""
    plain = unicodedata.normalize("NFKD", text)
    label = re.sub("[^A-Za-z0-9]", "", plain)[:_LONGEST_LABEL]
    return label if label and len(label) == sum(map(str.isalnum, plain)) else label + _digest(text)


def _bids_entry(source: Path) -> Entry | None:
    """The entry for a file that has a name which mne-bids accepts."""
    mne_bids, (entities, datatype) = require("mne_bids", "eeg"), bids_name(source)
    if datatype not in DATATYPES or not all(re.fullmatch("[a-z]+-[A-Za-z0-9+]+", word) for word in entities):
        return None
    try:
        path = mne_bids.BIDSPath(**mne_bids.get_entities_from_fname(source.name), datatype=datatype)
    except (KeyError, TypeError, ValueError):
        return None
    if path.subject is None:
        return None
    path.update(split=None, description=None)
    session = (
        source.parent.as_posix(),
        path.subject,
        path.session,
        path.acquisition,
        path.processing,
        datatype,
    )
    return Entry(source.as_posix(), tuple(path.basename.split("_")), datatype, tuple(map(str, session)))


def _plain_entry(source: Path, expected: bool) -> Entry:
    """The subject is named after the session, and the task after the file."""
    stem = bare_name(source)
    session = (*source.parent.parts, _RUN.sub("", stem))
    subject = _label(re.sub("^sub-", "", "".join(session)) or "unnamed")
    entities = f"sub-{subject}", f"task-{_label(stem)}"
    return Entry(source.as_posix(), entities, None, (*session, source.suffix.lower()), expected)


def _distinct(entries: list[Entry]) -> Iterator[Entry]:
    """The entries with names that differ, also where case is ignored. The first to ask for one gets it."""
    taken, subjects = set(), dict[str, tuple[str, ...]]()
    for entry in entries:
        subject, *rest = entry.entities
        person = entry.session[:-1]  # "p1_1" and "p11" have one label, and may be two people
        if not entry.datatype and subjects.setdefault(subject.lower(), person) != person:
            entry = entry._replace(entities=(subject + _digest("/".join(person)), *rest))
        if (name := entry.key.lower().removesuffix("_eeg")) in taken:
            place = next((k for k, word in enumerate(entry.entities) if word.startswith("task-")), 0)
            words = list(entry.entities)
            words[place] += _digest(entry.source)
            entry = entry._replace(entities=tuple(words))
        taken.add(name)
        yield entry


def find_recordings(root: Path) -> tuple[list[Entry], list[OSError]]:
    """The recordings under ``root`` in order, and the errors of the folders that could not be listed."""
    unlisted: list[OSError] = []
    kinds = {path.relative_to(root): kind for path, kind in _files(root, unlisted) if not _is_no_input(path)}
    # In a folder of nothing but tables, those of the commonest format are the recordings.
    counts = Counter(path.suffix for path in kinds if path.stem.lower() != "readme")
    usual = None if "biosignal" in kinds.values() else max(counts, key=counts.__getitem__, default=None)
    entries = [
        _bids_entry(path) or _plain_entry(path, kind == "biosignal" or path.suffix == usual)
        for path, kind in kinds.items()
    ]
    return sorted(_distinct(sorted(entries, key=lambda entry: not entry.expected))), unlisted
