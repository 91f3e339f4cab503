"""Cleaning a folder of recordings."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from ... import __version__
from ..._utils.files import exclusive, nearest_folder, require_free
from ..._utils.plain import plain_json
from ..._utils.validation import require_count
from ..._utils.wording import argument, enumerated
from ..cleaning_settings import Settings
from ..earlier_output import is_report
from ..methods import estimator_name, make_estimator
from .dataset import require_no_other_dataset, write_dataset_files
from .job import Job, Outcome, Step, Tell
from .layout import Entry, find_recordings
from .ledger import LEDGER, Record, relative
from .overview import INDEX, headline, write_index
from .progress import study_progress
from .session import READING
from .summary import reasons_to_look
from .workers import dask_client, in_processes, on_dask

_SETTINGS = [field.name for field in fields(Settings) if field.name != "reviewed"]
_DEFAULTS = {"method": "ICA", "parameters": {}, "ignore": [], "transpose": False, "shared_fit": True}


@dataclass(frozen=True, repr=False)
class Study:
    """The result of ``unmix.clean_study``.

    Attributes
    ----------
    folder : Path
        The derivatives.
    recordings : list of Outcome
        For each file its ``source``, its ``status``, and either the ``reason`` for that or its ``output``,
        ``summary`` and ``needs_a_look``.
    """

    folder: Path
    recordings: list[Outcome]

    @property
    def failed(self) -> list[Outcome]:
        """The recordings that could not be cleaned."""
        return [outcome for outcome in self.recordings if outcome.status == "failed"]

    def lines(self) -> Iterator[str]:
        """What was done, and each recording that failed, was skipped or needs a look."""
        yield headline(self.recordings)
        counts = Counter(outcome.status for outcome in self.recordings)
        if counts["reviewed"]:
            yield f"Applied the reviewed tables of {counts['reviewed']}, without a refit."
        if counts["up to date"]:
            yield f"Left {counts['up to date']} as they were, since they are up to date."
        for outcome in self.recordings:
            if outcome.needs_a_look:
                yield f"Look at {outcome.source!r}: {' '.join(outcome.needs_a_look)}"
        for status in ("skipped", "failed"):
            for outcome in (outcome for outcome in self.recordings if outcome.status == status):
                yield f"{status.capitalize()} {outcome.source!r}: {outcome.reason}"
        yield f"Open {self.folder / INDEX}."

    def to_dict(self) -> dict[str, Any]:
        """The outcomes in plain types, for JSON."""
        return {
            "version": __version__,
            "index": str(self.folder / INDEX),
            "recordings": list(map(asdict, self.recordings)),
            "failed": [outcome.source for outcome in self.failed],
        }

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that differ from their defaults, in one spelling and JSON's types. Mistakes are raised."""
    if unknown := options.keys() - {*_SETTINGS, *READING, *_DEFAULTS, "model"}:
        raise TypeError(f"A study has no option {min(unknown)!r}.")
    said = {name: value for name, value in options.items() if value is not None}
    for name in {"montage", "model"} & said.keys():
        if not isinstance(said[name], str | os.PathLike):
            raise TypeError(f"For a study, {argument(name)} is a name or a file, so that it can be recorded.")
        if name == "model" or Path(said[name]).is_file():
            said[name] = str(Path(said[name]).resolve(strict=True))
    settings = Settings(**{name: said[name] for name in _SETTINGS if name in said}).checked()
    if (settings.remove or settings.keep) and "model" not in said:
        raise ValueError(
            f"Each fit numbers its components anew, so a folder takes no {argument('remove=')} or "
            f"{argument('keep=')}. Edit the tables of components, and apply them with {argument('reviewed')}."
        )
    said["method"] = estimator_name(said.get("method", "ICA"))
    make_estimator(said["method"], said.get("parameters", {}))
    said = plain_json(said | settings.to_dict())
    return {name: value for name, value in said.items() if value != _DEFAULTS.get(name)}


def _after_earlier_runs(job: Job, entries: list[Entry]) -> Job:
    """The job, if its settings are those of the results so far. A review takes theirs where it has none."""
    earlier = [record.settings for entry in entries if (record := Record.load(job.output, entry.key)).output]
    if job.reviewed:
        if not earlier:
            raise FileNotFoundError(
                f"{job.output} holds no cleaning of these recordings, so nothing to review."
            )
        options = {name: value for name, value in earlier[0].items() if name != "version"}
        job = replace(job, options=options | job.options)
    ours = job.settings
    changed = sorted(
        {name for theirs in earlier for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)}
    )
    if changed and (job.reviewed or not job.overwrite):
        what = enumerated(
            ["the version of unmix" if name == "version" else argument(name) for name in changed]
        )
        if job.reviewed:
            advice = "A review keeps the settings of the fit."
        else:
            advice = f"Give the same to resume, or pass {argument('overwrite', True)} to clean anew."
        raise FileExistsError(
            f"{job.output} holds results of other settings: they differ in {what}. {advice}"
        )
    return job


def _sessions(job: Job, entries: list[Entry]) -> list[list[Entry]]:
    """The runs of each session. Large ones come first, so that no worker is left with one at the end."""
    sessions = defaultdict(list)
    for entry in entries:
        shares = job.options.get("shared_fit", True) and "model" not in job.options
        sessions[entry.session if shares else entry.source].append(entry)

    def size(session: list[Entry]) -> int:
        return sum(path.stat().st_size for entry in session if (path := job.root / entry.source).exists())

    return sorted(sessions.values(), key=size, reverse=True)


@contextmanager
def _collected(outcomes: dict[str, Outcome], entries: list[Entry], verbose: bool) -> Iterator[Tell]:
    with study_progress([entry.source for entry in entries], verbose) as show:

        def tell(news: Step | Outcome) -> None:
            # After a crash the rest of a session is tried again, and finds some of itself done.
            if isinstance(news, Outcome) and not (news.status == "up to date" and news.source in outcomes):
                outcomes[news.source] = news
            show(news)

        yield tell


def clean_study(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    shared_fit: bool = True,
    reviewed: bool = False,
    jobs: int | None = 1,
    dask: Any = None,
    report: bool = True,
    overwrite: bool = False,
    verbose: bool = False,
    command: str | None = None,
    **options: Any,
) -> Study:
    """Clean a BIDS data set or a plain folder of recordings, into BIDS derivatives with an ``index.html``.

    A recording that fails is listed, and the rest go on. What an earlier call has finished, from the same
    input and with the same options, is not done again.

    Parameters
    ----------
    folder, output : path
    shared_fit : bool
        Give the runs of each session one fit.
    reviewed : bool
        Apply the edited ``*_components.tsv`` of an earlier call, with its fits and options.
    jobs : int or None
        How many sessions to clean at once, each in a process. None is one for each core, up to 8. A script
        that asks for several needs the guard ``if __name__ == "__main__":``.
    dask : str or distributed.Client, optional
        The cluster to work on instead. Its workers must see both folders under the same paths.
    report : bool
        Write a report on each recording.
    overwrite : bool
        Replace results of other options, and output that was changed since. An edited table never is.
    verbose : bool
        Show the progress.
    command : str, optional
        The command that was typed, for the record.
    **options
        Those of ``unmix.clean`` and ``unmix.read``, such as ``artifacts`` or ``ignore``.

    Returns
    -------
    Study
    """
    root, output = Path(folder), Path(output)
    if not root.is_dir():
        raise NotADirectoryError(f"{root} is no folder.")
    if nearest_folder(output) == output and output.samefile(root):
        raise ValueError(f"The output needs a folder of its own, such as {root / 'derivatives' / 'unmix'}.")
    if jobs is not None:
        require_count(jobs, argument("jobs"))
    require_no_other_dataset(output)
    require_free([output / INDEX], [], overwrite or is_report(output / INDEX))
    options = _checked(options | {"shared_fit": shared_fit})
    job = Job(root.resolve(), output.resolve(), options, __version__, report, overwrite, reviewed, command)
    entries, unlisted = find_recordings(job.root)
    if not entries and not unlisted:
        raise FileNotFoundError(f"There is no EEG or MEG recording in {root}, or in the folders within it.")
    job = _after_earlier_runs(job, entries)

    outcomes = dict[str, Outcome]()
    for error in unlisted:
        source = relative(Path(error.filename), job.root)
        outcomes[source] = Outcome(source, "failed", f"The folder cannot be listed: {error.strerror}.")
    with nullcontext() if dask is None else dask_client(dask) as client:
        (job.output / LEDGER).mkdir(parents=True, exist_ok=True)
        with exclusive(job.output / LEDGER / "lock", f"Another run of unmix is writing to {output}."):
            try:
                with _collected(outcomes, entries, verbose) as tell:
                    if client is None:
                        in_processes(job, _sessions(job, entries), jobs, tell)
                    else:
                        on_dask(job, _sessions(job, entries), client, tell)
            finally:
                write_dataset_files(job, [e for e in entries if Record.load(job.output, e.key).output])
                recordings = _compared([outcomes[source] for source in sorted(outcomes)])
                unfinished = [entry.source for entry in entries if entry.source not in outcomes]
                write_index(job, recordings, unfinished)
    return Study(output, recordings)


def _compared(outcomes: list[Outcome]) -> list[Outcome]:
    """The outcomes, each with its reasons for a look."""
    reasons = iter(reasons_to_look([outcome.summary for outcome in outcomes if outcome.output]))
    return [
        replace(outcome, needs_a_look=next(reasons)) if outcome.output else outcome for outcome in outcomes
    ]
