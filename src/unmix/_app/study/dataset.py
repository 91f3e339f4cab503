"""The files of the derivatives that belong to no one recording."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ... import __version__
from ..._utils.extras import require
from ...io import SHARED_SIDECARS, find_sidecars, read_json
from .job import Job
from .layout import Entry
from .ledger import Record, relative, replace_file, stamps

_DESCRIPTION = "dataset_description.json"
_KEY = "dataset"
_BEYOND_BIDS = "index.html *_components.tsv *.report.html *.model.npz *.provenance.json"


def require_no_other_dataset(output: Path) -> None:
    """Refuse to write into a BIDS data set that unmix did not make, such as the raw one."""
    if (output / _DESCRIPTION).exists():
        makers = read_json([output / _DESCRIPTION]).get("GeneratedBy")
        makers = makers if isinstance(makers, list) else []
        if not any(isinstance(maker, dict) and maker.get("Name") == "unmix" for maker in makers):
            raise FileExistsError(
                f"{output} is another BIDS data set. Choose a folder of its own for the output, such as "
                f"{output / 'derivatives' / 'unmix'}."
            )


def _description() -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        require("mne_bids", "eeg").make_dataset_description(
            path=folder,
            name="Cleaned by unmix",
            dataset_type="derivative",
            generated_by=[{"Name": "unmix", "Version": __version__}],
            verbose="error",
        )
        return Path(folder, _DESCRIPTION).read_bytes()


def _contents(job: Job, entries: list[Entry]) -> Iterator[tuple[Path, bytes | Path]]:
    """Each file's place in the derivatives, and its content or its original. The last for a place counts."""
    yield Path(_DESCRIPTION), _description()
    yield Path(".bidsignore"), "".join(f"{pattern}\n" for pattern in _BEYOND_BIDS.split()).encode()
    subjects = sorted({entry.entities[0] for entry in entries})
    yield Path("participants.tsv"), "".join(f"{line}\n" for line in ["participant_id", *subjects]).encode()
    if all(entry.datatype for entry in entries):
        yield from ((Path(name), job.root / name) for name in ("participants.tsv", "participants.json"))
    for entry in entries:
        source = job.root / entry.source
        found = find_sidecars(source) if entry.datatype else {}
        for sidecar in (path for ending in SHARED_SIDECARS for path in found.get(ending, [])):
            levels = entry.output(entry.datatype or "", "").parents
            steps_up = min(relative(sidecar, source.parent).count("../"), len(levels) - 1)
            yield levels[steps_up] / sidecar.name, sidecar


def write_dataset_files(job: Job, entries: list[Entry]) -> None:
    """Write the description, the participants and the electrodes. Any that the user has changed stays."""
    own = Record.load(job.output, _KEY).own_files(job.output)
    contents = {
        job.output / place: content
        for place, content in _contents(job, entries)
        if isinstance(content, bytes) or content.is_file()
    }
    written = [path for path in contents if relative(path, job.output) in own or not os.path.lexists(path)]
    for path in written:
        path.parent.mkdir(parents=True, exist_ok=True)
        content = contents[path]
        replace_file(path, content if isinstance(content, bytes) else content.read_bytes())
    Record(files=own | stamps(written, job.output)).save(job.output, _KEY)
