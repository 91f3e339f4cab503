"""The result of a cleaning: the cleaned signals, what is said of them, and their files."""

import copy
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import LazyRows, Samples, is_lazy, loaded, read_in_chunks, reported
from .._model_file import load_model
from .._utils.files import nearest_folder, require_free, staged
from .._utils.memory import release_freed_memory
from .._utils.progress import Progress, progress_bar, silent
from .._utils.wording import argument
from ..eeg import Check, Label, Plan
from ..io import (
    NO_CHANGES,
    Changes,
    Recording,
    all_names,
    as_mne,
    changed_data,
    companions_of,
    input_files,
    writer_for,
)
from . import cleaning_text as text
from .activity import Activities
from .cleaning_settings import Settings
from .comparison import Comparison
from .components_table import fit_name, is_edited, read_bad, require_unedited, table_path, write_table
from .earlier_output import is_report, replacement_notes
from .file_names import model_path, report_path
from .findings import Findings
from .provenance import hashed_input, history_line, read_sidecar, same_inputs, sidecar_path, write_sidecar
from .session_model import Session


@dataclass(frozen=True, eq=False, repr=False)
class Cleaning(Findings):
    """The result of ``unmix.clean``.

    Attributes
    ----------
    removed : list of int
        The components through which something is subtracted.
    labels : list of Label
        For each component its ``kind``, the ``reason`` and a ``score``. A label is true if it names an
        artefact. For a recording without EEG or MEG, the others are None.
    bad_channels : dict
        The channels that were found to be bad, each with the evidence.
    check : Check or None
        For each channel, what changed away from the artefacts and what is left at them.
    model : estimator
        The fit, on the channels ``channels``.
    """

    settings: Settings = field(default_factory=Settings)
    plan: Plan | None = None
    evidence: dict[str, list[Label]] = field(default_factory=dict)
    unexamined: dict[str, str] = field(default_factory=dict)
    bad_channels: dict[str, str] = field(default_factory=dict)
    interpolated: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    # For the report: where the fitted sample lies, and what must be taken from it before it is gone.
    spans: list[slice] | None = None
    activities: Activities | None = None  # unless ``samples`` is all of it
    comparison: Comparison | None = None

    @property
    def check(self) -> Check | None:
        return None if self.plan is None else self.plan.check

    @property
    def data(self) -> np.ndarray:
        """The cleaned signals, in the shape and units of ``recording.data``."""
        return changed_data(self.recording, self._changes())

    def to_mne(self) -> Any:
        """The cleaned recording as a new ``mne.io.Raw``, or as ``Epochs`` if those were given."""
        return as_mne(self.recording, self._changes())

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        report: bool = False,
        model: bool = False,
        command: str | None = None,
        verbose: bool = False,
    ) -> list[Path]:
        """Write the cleaned recording in the input's format, or as FIF, and return the files' paths.

        The record of the run goes beside it, as ``NAME.EXT.provenance.json``. With ``report``, so does
        ``NAME.report.html``. With ``model``, so do the fit and the settings, as ``NAME.EXT.model.npz``, and
        the table to review, as ``NAME_components.tsv``; ``unmix.clean(model=, reviewed=)`` takes those. An
        edited table is never replaced.
        """
        path = Path(path)
        release_freed_memory()
        write = writer_for(self.recording, path, unchanged=not self._changes_anything)
        table = table_path(path)
        applied = is_edited(table) and self._follows(table)
        if not applied:
            require_unedited(table)
        stale = _earlier_companions(path) if overwrite and path.exists() else []
        with staged(path.parent, input_files(self.recording), overwrite, stale) as draft:
            with progress_bar("Hashing the input", verbose and is_lazy(self.recording.data)):
                record = self.provenance
            with progress_bar("Writing", verbose) as progress:
                history = history_line(record) if self._changes_anything else ""
                recording = replace(self.recording, history=history)
                write(recording, self._changes(progress), draft.folder / path.name)
            write_sidecar(draft.folder / sidecar_path(path).name, record, command)
            if model or applied:
                self._model_with_settings().save(draft.folder / model_path(path).name)
            if model and not applied:
                reviewed = self.settings.reviewed is not None
                write_table(draft.folder / table.name, self.model, self.labels, self.removed or [], reviewed)
            if report:
                from .report.page import write_report

                with progress_bar("Report", verbose):
                    write_report(draft.folder / report_path(path).name, self, command=command)
            if not applied:
                require_unedited(table)  # writing takes time, in which it may have been saved
        self.notes.extend(replacement_notes(draft.deleted))
        return draft.files

    def headline(self) -> str:
        if not self.removed and self._changes_anything:
            return f"Cleaned {self.recording.name} without removing any of its {len(self.labels)} components."
        return super().headline()

    def components(self) -> list[str]:
        """A sentence for each thing that was found, removed or measured."""
        if self.plan is None:
            return super().components()
        labels: Any = self.labels
        lines = [
            *text.component_lines(labels, self.plan),
            *text.channel_lines(self.plan.found),
            *text.absence_lines(labels, self.plan, self.settings.classes, self.unexamined),
            *text.bad_channel_lines(self.bad_channels, self._interpolated_names),
        ]
        if self.removed or self.plan.found:
            lines.extend(text.check_lines(self.plan.check, self.settings.classes))
        return lines

    def to_dict(self) -> dict[str, Any]:
        if self.plan is None:
            return super().to_dict()
        labels: Any = self.labels
        subtracted = dict.fromkeys(self.plan.removed, "targeted") | dict.fromkeys(self.plan.whole, "whole")
        components = [
            label._asdict()
            | {"scores": {kind: found[k].score for kind, found in self.evidence.items()}}
            | {"subtracted": subtracted.get(k)}
            for k, label in enumerate(labels)
        ]
        return super().to_dict() | {
            "components": components,
            "artifacts": self.settings.classes,
            "found": self.plan.found,
            "not_examined": self.unexamined,
            "bad_channels": self.bad_channels,
            "interpolated": self._interpolated_names,
            "check": self.plan.check.to_dict(),
        }

    @cached_property
    def cleaned_rows(self) -> LazyRows:
        """The cleaned values of ``channels``. A slice of rows is computed when it is asked for."""
        data, whole, targeted = self.recording.data, self._whole, self._targeted
        level = self.model.transform(self._means[None])[0, whole] if whole else None

        def read(rows: slice) -> np.ndarray:
            block = np.asarray(data[rows])[:, self.fitted].astype(float, copy=False)
            if targeted is not None:
                block -= targeted[rows]
            if whole and (known := _without_gaps(block)) is not None:
                sources = self.model.transform(block[known])[:, whole] - level
                block[known] -= (self.model.mixing_[:, whole] @ sources.T).T
            return block

        return LazyRows((len(data), len(self.fitted)), np.dtype(float), read)

    def _follows(self, table: Path) -> bool:
        """Whether this cleaning is the one that a review in ``table`` asks for."""
        return self.settings.reviewed is not None and read_bad(table, self.model) == self.settings.reviewed

    def _settings(self) -> dict[str, Any]:
        settings = self.settings.to_dict() | super()._settings()
        if self.plan:
            settings |= {"artifacts": self.settings.classes, "subtract": self.settings.subtract or "targeted"}
        elif self.settings.artifacts:  # without EEG or MEG, none was looked for
            settings["artifacts"] = []
        return settings

    def _removals(self) -> dict[str, Any]:
        components = [
            {
                "component": k,
                "class": None if (label := self.labels[k]) is None else label.kind,
                "subtracted": "whole" if k in self._whole else "targeted",
            }
            for k in self.removed or []
        ]
        return {
            "components": components,
            "fit": fit_name(self.model),
            "fit_shared_by": Session.of(self.model).inputs,
            "from_channels": self.plan.found if self.plan else {},
            "bad_channels": list(self.bad_channels),
            "interpolated": self._interpolated_names,
        }

    @property
    def _whole(self) -> list[int]:
        return self.plan.whole if self.plan else self.removed or []

    @property
    def _interpolated_names(self) -> list[str]:
        names = all_names(self.recording)
        return [names[place] for place in self.interpolated]

    @cached_property
    def _changes_anything(self) -> bool:
        if self.removed or self.interpolated:
            return True
        return self._targeted is not None and any(chunk.any() for _, chunk in read_in_chunks(self._targeted))

    @cached_property
    def _targeted(self) -> Samples | None:
        """What the cleaner subtracts from ``channels``. It is kept in memory if the recording is."""
        if self.plan is None or self.plan.cleaner is None:
            return None
        if self.plan.change is not None:
            return self.plan.change.T
        change = self.plan.cleaner.change(self.recording)
        return change if is_lazy(self.recording.data) else loaded(change)

    @cached_property
    def _means(self) -> np.ndarray:
        """The mean of each of ``channels``, over the rows in which none has a gap."""
        total, count = np.zeros(len(self.fitted)), 0
        for _, chunk in read_in_chunks(self.recording.data):
            chunk = np.asarray(chunk)[:, self.fitted]
            if (known := _without_gaps(chunk)) is not None:
                total += chunk[known].sum(axis=0, dtype=float)
                count += len(chunk[known])
        return total / count

    def _changes(self, progress: Progress = silent) -> Changes:
        """The cleaned channels, and after them the interpolated ones."""
        if not self._changes_anything:
            return NO_CHANGES
        places = [*self.recording.places[self.fitted].tolist(), *self.interpolated]
        weights = np.zeros((len(self.fitted), len(self.interpolated)))
        for column, (good, own) in zip(weights.T, self.interpolated.values(), strict=True):
            column[:] = (self.fitted[:, None] == good) @ own
        used = weights.any(axis=1)

        def with_interpolated(block: np.ndarray) -> np.ndarray:
            # Offsets differ from electrode to electrode, and say nothing of another's.
            return np.hstack([block, (block[:, used] - self._means[used]) @ weights[used]])

        values = self.cleaned_rows.map(with_interpolated) if self.interpolated else self.cleaned_rows
        return Changes(places, reported(values, progress))

    def _model_with_settings(self) -> Any:
        model = copy.copy(self.model)
        model.cleaning_ = {
            "channels": self.channels,
            "settings": self.settings.to_dict(),
            "removed": self.removed,
            "session": Session.of(self.model)._asdict(),
        }
        return model


def _without_gaps(block: np.ndarray) -> slice | np.ndarray | None:
    """The rows without a gap, such as a bad segment may have. None if there are none."""
    known = np.isfinite(block).all(axis=1)
    return None if not known.any() else slice(None) if known.all() else known


def _earlier_companions(path: Path) -> list[Path]:
    """The report, the unedited table and the model of unmix that tell of the file at ``path``."""
    report, table, found = report_path(path), table_path(path), []
    if is_report(report):
        found.append(report)
    if table.is_file() and not is_edited(table):
        found.append(table)
    with suppress(OSError, ValueError):
        if hasattr(load_model(model_path(path)), "cleaning_"):
            found.append(model_path(path))
    return found


def require_reviewable(path: Path, recording: Recording, overwrite: bool) -> None:
    """Raise unless a run has cleaned ``recording`` into ``path``, whose files a review may then replace."""
    if not model_path(path).is_file():
        raise FileNotFoundError(
            f"There is no {model_path(path)}, so nothing to review. Give the output of the earlier run."
        )
    record = read_sidecar(sidecar_path(path))
    if not overwrite and not (record and same_inputs(record, hashed_input(recording))):
        raise ValueError(
            f"By its record, {path} was not made from {recording.name}. To apply its review to this "
            f"recording and replace it all the same, pass {argument('overwrite', True)}."
        )


def check_output(
    path: Path, recording: Recording, report: bool, overwrite: bool, reviewed: bool = False
) -> None:
    """Raise now, before any fit, whatever would keep ``Cleaning.save`` from writing."""
    nearest_folder(path.parent)
    writer_for(recording, path)
    if reviewed:
        require_reviewable(path, recording, overwrite)
    else:
        require_unedited(table_path(path))
    targets = [
        path,
        *companions_of(recording, path),
        model_path(path),
        table_path(path),
        sidecar_path(path),
        *([report_path(path)] if report else []),
    ]
    require_free(targets, recording.paths, overwrite or reviewed)
