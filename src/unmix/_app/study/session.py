"""Cleaning the recordings of one session: only those that need it, and each whatever befalls the others."""

import gc
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from ..._backend import is_lazy
from ..._model_file import load_model
from ..._utils.files import require_free, staged
from ..._utils.wording import argument, explained, shell_wording
from ...io import (
    BRAIN_TYPES,
    Recording,
    all_names,
    bids_datatype,
    bids_extension,
    find_sidecars,
    input_files,
    read,
    write_sidecars,
)
from ..clean_one import clean_one
from ..cleaned import Cleaning
from ..components_table import is_edited, read_bad, table_path
from ..file_names import model_path, report_path
from .job import Job, Outcome, Status, Step, Tell
from .layout import Entry
from .ledger import Record, Stamps, holds, relative, same_files, stamps, state
from .runs import FITTED_APART, Run, SharedFit, as_described, sharing_groups
from .summary import summarize

READING = ("channels", "ignore", "variable", "transpose", "decimal")
"""The options that are for ``unmix.read``."""
_LARGE = 2**20  # values, from which on a search for garbage costs little beside the cleaning
_MOST_HELD = 2**23  # values of a session's runs that stay in memory; the others are read again, one at a time


class _NoRecording(ValueError):
    """A file turns out to hold no EEG or MEG."""


class _Session:
    """The recordings of one session, with their records, until each has its outcome."""

    def __init__(self, job: Job, entries: list[Entry], tell: Tell) -> None:
        self.job, self.tell = job, tell
        self.records = {entry: Record.load(job.output, entry.key) for entry in entries}
        self.waiting = list(entries)  # for their outcome
        self.options = {
            name: value for name, value in job.options.items() if name not in (*READING, "shared_fit")
        }
        self.options["diagnose"] = job.report
        self.files, self.outputs = dict[Entry, list[Path]](), dict[Entry, Path]()  # of those that were read
        self.last_read = lru_cache(1)(self._read_and_described)
        self.n_held = self.n_cleaned = 0  # values

    def clean(self) -> None:
        to_fit = []
        for entry in list(self.waiting):
            with self._attempt(entry):
                if self._needs_a_fit(entry):
                    to_fit.append(entry)
        runs = self._runs(to_fit)
        if runs:  # the finished runs are part of the fit too, and lose theirs if it is no longer the same
            runs |= self._runs([entry for entry in self.waiting if entry not in runs])
            entry_of = {run: entry for entry, run in sorted(runs.items(), key=lambda item: item[0].source)}
            for group in sharing_groups(list(entry_of)):
                self._clean_group({entry_of[run]: run for run in group}, to_fit, len(group) < len(runs))
        for entry in list(self.waiting):
            with self._attempt(entry):
                self._keep_or_review(entry)

    def _end(self, entry: Entry, status: Status, reason: str = "") -> None:
        self.waiting.remove(entry)
        if reason:
            for folder in (self.job.output, self.job.root):  # the page may be passed on
                reason = reason.replace(f"{folder}{os.sep}", "")
            self.tell(Outcome(entry.source, status, reason))
        else:
            record = self.records[entry]
            self.tell(Outcome(entry.source, status, output=record.output, summary=record.summary))

    @contextmanager
    def _attempt(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._end(entry, "skipped" if isinstance(error, _NoRecording) else "failed", explained(error))
        if self.n_cleaned > _LARGE:  # a result refers to itself, and would stay in memory beside the next
            self.n_cleaned = 0
            gc.collect()

    def _sidecars(self, entry: Entry) -> list[str]:
        found = find_sidecars(self.job.root / entry.source).values()
        return sorted(relative(path, self.job.root) for paths in found for path in paths)

    def _is_of_this_job(self, entry: Entry) -> bool:
        """Whether the recording's record is of this input and these settings."""
        job, record = self.job, self.records[entry]
        return (
            (record.source, record.settings) == (entry.source, job.settings)
            and record.sidecars == self._sidecars(entry)
            and all(holds(job.root / name, stamp) for name, stamp in record.inputs.items())
        )

    def _is_whole(self, entry: Entry) -> bool:
        """Whether all of its files are there. One that the user has changed counts, unless it may go."""
        job, record = self.job, self.records[entry]
        output, own = job.output / record.output, record.own_files(job.output)
        wanted = [table_path(output), *[report_path(output)] * job.report]
        # The user is welcome to edit the sidecars. Changed samples are no longer this study's result.
        edited = [name for name in record.files if name not in own]
        return (
            record.replaced is None
            and all(path.exists() for path in [*wanted, *(job.output / name for name in record.files)])
            and all(name.endswith((".tsv", ".json")) and not job.overwrite for name in edited)
        )

    def _needs_a_fit(self, entry: Entry) -> bool:
        if not self._is_of_this_job(entry):
            return True
        output = self.job.output / self.records[entry].output
        from_review = self.job.reviewed and is_edited(table_path(output)) and model_path(output).exists()
        return not (self._is_whole(entry) or from_review)

    def _read(self, entry: Entry) -> Recording:
        self.tell(Step("reading", [entry.source]))
        try:
            original, recording = self.last_read(entry)
        except ValueError as error:
            raise error if entry.expected else _NoRecording(error) from None
        if not recording.of_type(*BRAIN_TYPES).size:
            message = "No channel is known to be EEG or MEG."
            if entry.expected:
                message += f" If they are EEG, pass {argument('types', 'eeg')} or {argument('names=')}."
            raise ValueError(message) if entry.datatype else _NoRecording(message)
        return original

    def _read_and_described(self, entry: Entry) -> tuple[Recording, Recording]:
        options = {name: value for name, value in self.job.options.items() if name in READING}
        original = read(self.job.root / entry.source, preload=False, **options)
        return original, as_described(original, self.options)

    def _runs(self, entries: list[Entry]) -> dict[Entry, Run]:
        """Those of the recordings that can be read."""
        runs = {}
        for entry in entries:
            with self._attempt(entry):
                runs[entry] = self._run(entry, self._read(entry))
        return runs

    def _run(self, entry: Entry, original: Recording) -> Run:
        self.files[entry], self.outputs[entry] = input_files(original), self._output(entry, original)
        if len(self.records) == 1:  # its bad channels concern no other
            return Run(lambda: original, original, frozenset())
        run = Run.of(original, self.options)
        self.n_held += 0 if is_lazy(original.data) else original.data.size
        return run if self.n_held <= _MOST_HELD else run.unloaded(partial(self.last_read, entry))

    def _inputs(self, entries: Iterable[Entry]) -> Stamps:
        named = [Path(self.options[name]) for name in ("montage", "model") if name in self.options]
        files = [path for entry in entries for path in self.files[entry]]
        return stamps([*files, *filter(Path.is_file, named)], self.job.root)

    def _clean_group(self, runs: dict[Entry, Run], to_fit: list[Entry], is_apart: bool) -> None:
        """Give these runs one fit, and clean those that do not have it yet."""
        fit, due = None, []
        for entry in runs:
            with self._attempt(entry):
                inputs = self._inputs(runs)  # the hashes are cached
                if entry in to_fit or not same_files(self.records[entry].inputs, inputs):
                    self._require_replaceable(entry, self.outputs[entry])
                    due.append(entry)
        if due and len(runs) > 1:
            self.tell(Step("fitting", [entry.source for entry in runs]))
            try:
                fit = SharedFit.of(list(runs.values()), self.options)
            except Exception as error:
                for entry in due:
                    self._end(entry, "failed", f"The fit of its session has failed. {explained(error)}")
                return
        for entry in due:
            with self._attempt(entry):
                self._clean_run(entry, runs[entry], fit, inputs, is_apart)

    def _clean_run(
        self, entry: Entry, run: Run, fit: SharedFit | None, inputs: Stamps, is_apart: bool
    ) -> None:
        self.tell(Step("cleaning", [entry.source]))
        result = fit.clean(run, self.options) if fit else clean_one(run.read(), **self.options)
        if is_apart and not fit:
            result.notes.append(FITTED_APART)
        self._write(entry, run.read(), result, inputs)
        self._end(entry, "cleaned")

    def _keep_or_review(self, entry: Entry) -> None:
        """The outcome of a recording whose fit stands."""
        record = self.records[entry]
        output = self.job.output / record.output
        table, is_applied = table_path(output), False
        with nullcontext() if self.job.reviewed else suppress(OSError, ValueError):
            is_applied = read_bad(table, load_model(model_path(output))) == record.summary["removed"]
        if not self.job.reviewed or (is_applied and self._is_whole(entry)):
            self.records[entry] = replace(record, summary=record.summary | {"review_waits": not is_applied})
            return self._end(entry, "up to date")
        original = self._read(entry)
        self.tell(Step("cleaning", [entry.source]))
        result = clean_one(original, model=model_path(output), reviewed=table, diagnose=self.job.report)
        self._write(entry, original, result, record.inputs)
        self._end(entry, "reviewed")

    def _output(self, entry: Entry, original: Recording) -> Path:
        datatype = entry.datatype or bids_datatype(as_described(original, self.options))
        return self.job.output / entry.output(datatype, bids_extension(original))

    def _require_replaceable(self, entry: Entry, output: Path) -> None:
        """Refuse, before any fit, to touch an edited table or what unmix did not write."""
        if is_edited(table := table_path(output)):
            if self._is_of_this_job(entry) and not self._is_whole(entry) and not self.job.reviewed:
                advice = f"Some output is missing or changed. {argument('reviewed')} makes it from {table}."
            else:
                advice = f"It needs a new fit, to which the edits in {table} would not apply. Move that away."
            raise FileExistsError(f"{advice} An edited table is never replaced.")
        self._require_own(entry, [output, model_path(output)], [])

    def _require_own(self, entry: Entry, targets: list[Path], inputs: list[Path]) -> Stamps:
        """The earlier run's files, if no other file is among the ``targets`` or all may be replaced."""
        own = self.records[entry].own_files(self.job.output)
        others = [
            path for path in targets if relative(path, self.job.output) not in own and os.path.lexists(path)
        ]
        if others and not self.job.overwrite:
            raise FileExistsError(
                f"{others[0]} has been changed, or is not of this study. Move it away, or pass "
                f"{argument('overwrite', True)}."
            )
        require_free(targets, inputs, True)
        return own

    def _write(self, entry: Entry, original: Recording, result: Cleaning, inputs: Stamps) -> None:
        """Write all of a recording's files in place of the earlier ones, or none."""
        job, output = self.job, self._output(entry, original)
        table, is_review = table_path(output), result.settings.reviewed is not None and job.reviewed
        self.tell(Step("writing", [entry.source]))
        self.n_cleaned += len(original.data) * len(original.channels)
        output.parent.mkdir(parents=True, exist_ok=True)
        earlier = [job.output / name for name in self.records[entry].own_files(job.output)]
        superseded = [path for path in earlier if path.parent == output.parent]
        with staged(output.parent, input_files(original), True, superseded) as draft:
            path = draft.folder / output.name
            result.save(path, report=job.report, model=True, command=job.command)
            description = _description(result)
            write_sidecars(path, result.recording, all_names(original), result.bad_channels, description)
            written = [file for file in sorted(draft.folder.iterdir()) if file.name != table.name]
            targets = [output.with_name(file.name) for file in written]
            own = self._require_own(entry, targets, input_files(original))
            if is_review and table.exists():
                table_path(path).unlink()
            else:
                self._require_replaceable(entry, output)  # the table may have been saved meanwhile
            names = [relative(target, job.output) for target in targets]
            files = dict(zip(names, stamps(written, draft.folder).values(), strict=True))
            record = Record(
                entry.source,
                job.settings,
                inputs,
                self._sidecars(entry),
                files,
                replaced=own,
                output=relative(output, job.output),
                summary=summarize(result),
            )
            record.save(job.output, entry.key)
        moved = {name: stamp | {"state": state(job.output / name)} for name, stamp in files.items()}
        self.records[entry] = replace(record, files=moved, replaced=None)
        self.records[entry].save(job.output, entry.key)


def _description(result: Cleaning) -> dict[str, Any]:
    """What the JSON sidecar says of the cleaning."""
    return {
        "Description": " ".join([result.headline(), *result.components()]),
        "Provenance": result.provenance,
    }


def clean_session(job: Job, entries: list[Entry], tell: Tell) -> None:
    """Bring the recordings of one session up to date, and ``tell`` each step and one outcome for each."""
    # The fit's warnings are in each recording's summary, where they have its name.
    with warnings.catch_warnings(), shell_wording() if job.command else nullcontext():
        warnings.simplefilter("ignore")
        session = _Session(job, entries, tell)
        session.clean()
        session.last_read.cache_clear()  # it is part of a cycle, which would be freed late
