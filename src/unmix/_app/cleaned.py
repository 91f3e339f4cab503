"""The result of a cleaning: the cleaned signals, what is said of them, and their files."""

import copy
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import read_in_chunks, select_columns
from .._model_file import load_model
from .._utils.files import nearest_folder, require_free, staged
from .._utils.wording import argument
from ..eeg import Check, Plan
from ..io import Recording, all_names, as_mne, changed_data, companions_of, input_files, writer_for
from . import cleaning_text as text
from .cleaning_settings import Settings
from .components_table import fit_name, is_edited, read_bad, require_unedited, table_path, write_table
from .earlier_output import is_report, replacement_notes
from .findings import Findings
from .provenance import hashed_input, read_sidecar, same_inputs, sidecar_path, write_sidecar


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
    scores: dict[str, list[float]] = field(default_factory=dict)
    unexamined: dict[str, str] = field(default_factory=dict)
    bad_channels: dict[str, str] = field(default_factory=dict)
    interpolated: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @property
    def check(self) -> Check | None:
        return None if self.plan is None else self.plan.check

    @property
    def data(self) -> np.ndarray:
        """The cleaned signals, in the shape and units of ``recording.data``."""
        places = set(self.recording.places.tolist())
        return changed_data(self.recording, (change for change in self._changes() if change[0] in places))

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
    ) -> list[Path]:
        """Write the cleaned recording in the input's format, or as FIF, and return the files' paths.

        The record of the run goes beside it, as ``NAME.EXT.provenance.json``. With ``report``, so does
        ``NAME.report.html``. With ``model``, so do the fit and the settings, as ``NAME.EXT.model.npz``, and
        the table to review, as ``NAME_components.tsv``; ``unmix.clean(model=, reviewed=)`` takes those. An
        edited table is never replaced.
        """
        path = Path(path)
        write = writer_for(self.recording, path, unchanged=not self._changes_anything)
        table = table_path(path)
        applied = is_edited(table) and self._follows(table)
        if not applied:
            require_unedited(table)
        stale = _earlier_companions(path) if overwrite and path.exists() else []
        with staged(path.parent, input_files(self.recording), overwrite, stale) as draft:
            write(self.recording, self._changes(), draft.folder / path.name)
            write_sidecar(draft.folder / sidecar_path(path).name, self.provenance, command)
            if model or applied:
                self._model_with_settings().save(draft.folder / model_path(path).name)
            if model and not applied:
                reviewed = self.settings.reviewed is not None
                write_table(draft.folder / table.name, self.model, self.labels, self.removed or [], reviewed)
            if report:
                from .report.page import write_report

                write_report(draft.folder / _report_path(path).name, self, command=command)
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
        return [
            *text.component_lines(labels, self.plan),
            *text.channel_lines(self.plan.found),
            *text.absence_lines(labels, self.plan, self.settings.classes, self.unexamined),
            *text.bad_channel_lines(self.bad_channels, self._interpolated_names),
            *(
                text.check_lines(self.plan.check, self.settings.classes)
                if self.removed or self.plan.found
                else ()
            ),
        ]

    def to_dict(self) -> dict[str, Any]:
        if self.plan is None:
            return super().to_dict()
        labels: Any = self.labels
        components = [
            label._asdict()
            | {"scores": {kind: scores[k] for kind, scores in self.scores.items()}}
            | {
                "subtracted": "whole"
                if k in self.plan.whole
                else "targeted"
                if k in self.plan.removed
                else None
            }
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

    def cleaned_channels(self) -> Iterator[np.ndarray]:
        """The cleaned values of each of ``channels``."""
        X, whole = np.asarray(self.recording.data), self._whole
        sources = self._whole_sources(X) if whole else None
        for row, channel in enumerate(self.fitted):
            values = X[:, channel] if self._targeted is None else X[:, channel] - self._targeted[row]
            yield values if sources is None else values - sources @ self.model.mixing_[row, whole]

    def _follows(self, table: Path) -> bool:
        """Whether this cleaning is the one that a review in ``table`` asks for."""
        return self.settings.reviewed is not None and read_bad(table, self.model) == self.settings.reviewed

    def _settings(self) -> dict[str, Any]:
        used = {"artifacts": self.settings.classes, "subtract": self.settings.subtract or "targeted"}
        return self.settings.to_dict() | super()._settings() | (used if self.plan else {})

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
            "of": self.model.n_components_,
            "fit": fit_name(self.model),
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

    @property
    def _changes_anything(self) -> bool:
        return bool(
            self.removed or self.interpolated or (self._targeted is not None and self._targeted.any())
        )

    @cached_property
    def _targeted(self) -> np.ndarray | None:
        """What the cleaner subtracts, of shape ``(n_fitted_channels, n_samples)``."""
        if self.plan is None or self.plan.cleaner is None:
            return None
        return (
            self.plan.cleaner.whole_change(self.recording) if self.plan.change is None else self.plan.change
        )

    def _changes(self) -> Iterator[tuple[int, np.ndarray]]:
        if not self._changes_anything:
            return
        places, rebuilt = self.recording.places, dict.fromkeys(self.interpolated, 0.0)
        for channel, values in zip(self.fitted, self.cleaned_channels(), strict=True):
            yield int(places[channel]), values
            for place, (good, weights) in self.interpolated.items():
                if (
                    channel in good
                ):  # offsets differ from electrode to electrode, and say nothing of another's
                    rebuilt[place] += weights[good == channel] * (values - np.nanmean(values))
        yield from rebuilt.items()  # type: ignore[misc]

    def _whole_sources(self, X: np.ndarray) -> np.ndarray:
        """The sources that go whole, centred; zero where the recording has gaps, as a bad segment may."""
        sources = np.full((len(X), len(self._whole)), np.nan)
        for rows, block in read_in_chunks(X):
            block = np.asarray(select_columns(block, self.fitted))
            block = block if self._targeted is None else block - self._targeted[:, rows].T
            if (known := np.isfinite(block).all(axis=1)).any():
                sources[rows][known] = self.model.transform(block if known.all() else block[known])[
                    :, self._whole
                ]
        return np.nan_to_num(sources - np.nanmean(sources, axis=0))

    def _model_with_settings(self) -> Any:
        model = copy.copy(self.model)
        model.cleaning_ = {
            "channels": self.channels,
            "settings": self.settings.to_dict(),
            "removed": self.removed,
        }
        return model


def _report_path(path: Path) -> Path:
    return path.with_name(Path(path.name.removesuffix(".gz")).stem + ".report.html")


def model_path(path: Path) -> Path:
    """Where the fit of the cleaned recording at ``path`` is kept."""
    return path.with_name(path.name + ".model.npz")


def _earlier_companions(path: Path) -> list[Path]:
    """The report, the unedited table and the model of unmix that tell of the file at ``path``."""
    found = [_report_path(path)] if is_report(_report_path(path)) else []
    found += [table] if (table := table_path(path)).is_file() and not is_edited(table) else []
    with suppress(OSError, ValueError):
        found += [model_path(path)] if hasattr(load_model(model_path(path)), "cleaning_") else []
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
        *([_report_path(path)] if report else []),
    ]
    require_free(targets, recording.paths, overwrite or reviewed)
