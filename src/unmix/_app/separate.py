"""Separating a recording, and applying a saved model to another."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import Samples, is_lazy
from .._utils.files import nearest_folder, require_free, staged
from .._utils.progress import progress_bar
from .._utils.validation import require_finite
from .._utils.wording import argument
from ..eeg import default_highpass
from ..io import (
    Recording,
    as_recording,
    holds_one_sound,
    input_files,
    named_like_sources,
    source_format,
    typed_if_possible,
    write_sources,
)
from .earlier_output import record_output, recorded_output, replacement_notes
from .file_names import MODEL, REPORT
from .findings import Findings, examine
from .fitting import (
    fit,
    limit_components,
    matched,
    part_to_fit,
    pixels_with_data,
    sample_notes,
    sources_of,
    training_samples,
)
from .maps.bands import count_above_noise
from .maps.summary import adapt_to_unordered_rows
from .maps.volumes import VolumeSeparation, runs_of, separate_runs
from .methods import make_estimator
from .provenance import SIDECAR, hashed_input, history_line, record, write_sidecar
from .rooms import count_note, plainly_from_a_room


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Findings):
    """The result of ``unmix.separate``.

    Attributes
    ----------
    model : estimator
        The fit, on the channels ``channels``.
    diagnosis : Diagnosis or None
        For a linear model, how far each source can be trusted.
    labels : list of Label or None
        For each source, its ``kind`` ("eye" or "heart") and the ``reason``.
    notes : list of str
        What was decided, in plain sentences.
    """

    @property
    def sources(self) -> np.ndarray:
        """The sources of the whole recording, of shape ``(n_samples, n_components)``."""
        return np.asarray(sources_of(self.model, self.recording))

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        format: str | None = None,
        overwrite: bool = False,
        report: bool = False,
        command: str | None = None,
        verbose: bool = False,
    ) -> list[Path]:
        """Write the sources, ``model.npz`` and ``provenance.json`` into ``folder``, and return their paths.

        The sources are of the recording's own kind, unless ``format`` is "csv" or "npy". With ``report``,
        ``report.html`` goes beside them. With ``overwrite``, the files that an earlier run wrote there are
        deleted, unless they have been changed since.
        """
        folder, format = Path(folder), source_format(self.recording, format)
        with staged(folder, input_files(self.recording), overwrite, recorded_output(folder)) as draft:
            with progress_bar("Hashing the input", verbose and is_lazy(self.recording.data)):
                recording = replace(self.recording, history=history_line(self.provenance))
            notes = _write_sources(self.model, recording, draft.folder, format, verbose)
            self.notes.extend(note for note in notes if note not in self.notes)
            self.model.save(draft.folder / MODEL)
            write_sidecar(draft.folder / SIDECAR, self.provenance, command)
            if self.summary is not None:
                self.summary.write(draft.folder)
            if report:
                from .report.page import write_report

                with progress_bar("Report", verbose):
                    write_report(draft.folder / REPORT, self, command=command)
            record_output(draft.folder)
        self.notes.extend(replacement_notes(draft.deleted, _other_sources(folder, draft.files)))
        return draft.files


def _segment_labels(recording: Recording, column: str) -> np.ndarray:
    for aside in recording.aside:
        if column in (aside.name, str(aside.place)):
            return np.unique(list(aside.values), return_inverse=True)[1]
    raise ValueError(f"No column {column!r} is set aside. Read the file with {argument('ignore', column)}.")


def _suitable_method(recording: Recording, parameters: Mapping[str, Any]) -> tuple[str, list[str]]:
    """The name of the estimator to use if the user names none, and a note on why."""
    n_channels, n_sources = recording.data.shape[1], parameters.get("n_components")
    if recording.data.dtype.kind == "c":
        name = "JointDiagonalizationBSS" if n_channels <= 12 else "FastICA"
        return name, [f"The data is complex, which the default ICA does not take, so {name} was used."]
    if isinstance(n_sources, int) and n_sources > n_channels:
        name = "OvercompleteICA"
        return name, [f"{n_sources} sources are more than the {n_channels} channels, so {name} was used."]
    if recording.kind == "cube":
        return "SimplexUnmixing", []
    if plainly_from_a_room(recording, parameters):
        why = "The channels differ by delays and echoes, as sound from a room does, so IVA was used."
        return "IVA", [why]
    return "ICA", []


def separate(
    recording: Any,
    *,
    method: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    highpass: float | None = None,
    rate: float | None = None,
    segments: str | None = None,
    verbose: bool = False,
) -> Separation | VolumeSeparation:
    """Find a recording's sources with the method that suits it, and assess them, as ``unmix separate`` does.

    Parameters
    ----------
    recording : Recording, path, list of paths, mne.io.Raw, mne.Epochs, data frame or array
        It is left unchanged. Runs of fMRI are NIfTI paths or nibabel images, and give a ``VolumeSeparation``.
    method : str, optional
        Any estimator's name. By default ``ICA``, unless the data is a cube, is complex or is sound
        from a room.
    parameters : dict, optional
        The estimator's arguments, such as ``{"n_components": 20}``.
    highpass : float, optional
        In Hz, for the copy that is fitted. By default 1 for EEG and MEG, and otherwise 0 for no filter.
    rate : float, optional
        Samples a second, for a data frame, array or table that does not say.
    segments : str, optional
        For ``TimeContrastiveICA``, a column that is set aside and holds each sample's segment.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    Separation
        With ``sources``, ``model`` and ``diagnosis``; ``save(folder)`` writes the files.
    """
    if runs := runs_of(recording):
        return separate_runs(runs, method, parameters, highpass, rate, verbose)
    recording = typed_if_possible(as_recording(recording)).at_rate(rate)
    parameters = dict(parameters or {})
    notes, n_channels = list(recording.notes), recording.data.shape[1]
    if n_channels < 2:
        more = "Give one file for each channel, or a file with several." if not recording.aside else notes[-1]
        raise ValueError(f"{recording.name} has one signal, and separation needs at least two. {more}")
    if recording.kind == "audio" and method is None and not parameters and holds_one_sound(recording):
        raise ValueError(
            f"The channels of {recording.name} hold the same sound, apart from its level and faint noise. "
            "That is a mono recording, and there is nothing to separate: it takes microphones in "
            "several places."
        )
    name = method or "ICA"
    if method is None:
        name, reasons = _suitable_method(recording, parameters)
        notes += reasons
    model = make_estimator(name, parameters, verbose=verbose, sample_rate=recording.rate)
    notes += adapt_to_unordered_rows(model, recording, parameters)
    highpass = default_highpass(recording) if highpass is None else highpass
    part = part_to_fit(recording, highpass) if segments is None else recording
    if recording.kind == "cube" and not highpass:
        samples: Samples = np.asarray(recording.data)[pixels_with_data(recording)]
        require_finite(np.asarray(samples), recording.channels, name=recording.name)
        if "n_components" not in parameters and len(samples) > n_channels and model.is_linear:
            count = count_above_noise(np.asarray(samples))
            limit_components(model, count, n_channels)
            notes.append(
                f"{count} components stand above the noise. Their maps are contrasts, not abundances."
            )
    else:
        with progress_bar("Preparing", verbose and bool(highpass)):
            samples = training_samples(model, part, np.arange(n_channels), parameters, highpass)
        notes += sample_notes(recording, len(samples), highpass)

    y = None if segments is None else _segment_labels(recording, segments)
    warnings = fit(model, samples, part, recording.channels, y)
    with progress_bar("Diagnosing", verbose):
        findings = examine(model, part, samples, notes=notes + count_note(model))
    from_a_room = recording.kind == "audio" and findings.diagnosis and findings.diagnosis.suggestion == "IVA"
    if method is None and from_a_room:
        shared = {key: value for key, value in parameters.items() if key == "n_components"}
        why = "ICA's outputs stayed dependent at a lag, as sound from a room does, so IVA was used."
        try:
            noted = replace(recording, notes=[*recording.notes, why])
            return separate(noted, method="IVA", parameters=shared, highpass=highpass, verbose=verbose)
        except ValueError as error:
            findings.notes.append(f"IVA would suit this sound better, but it declined. {error}")
    return Separation(**vars(replace(findings, recording=recording, warnings=warnings, highpass=highpass)))


def _other_sources(folder: Path, written: list[Path]) -> list[Path]:
    """The files that are named like sources, and that this run has neither written nor deleted."""
    return [path for path in named_like_sources(folder) if path not in written]


def check_output(
    folder: Path, recording: Recording, format: str | None, report: bool, overwrite: bool
) -> None:
    """Raise now, before any fit, whatever would keep ``Separation.save`` from writing."""
    nearest_folder(folder)
    sources = named_like_sources(folder, source_format(recording, format), len(recording.channels))
    targets = [*sources, folder / MODEL, folder / SIDECAR, *[folder / REPORT] * report]
    require_free([*targets, *recorded_output(folder)], recording.paths, overwrite)


def _write_sources(model: Any, recording: Recording, folder: Path, format: str, verbose: bool) -> list[str]:
    with progress_bar("Writing", verbose) as progress:
        sources = sources_of(model, recording)
        return write_sources(folder, sources, recording, format, progress, keep_levels=model.keeps_levels)


def apply(
    model: Any,
    recording: Recording,
    folder: Path,
    *,
    format: str | None = None,
    overwrite: bool = False,
    verbose: bool = False,
) -> tuple[list[Path], list[str]]:
    """Write the sources that a fitted model finds in ``recording``. Return their paths, and notes."""
    model, recording = matched(model, recording)
    format = source_format(recording, format)
    made = record("apply", model, hashed_input(recording), {"channels": recording.channels})
    recording = replace(recording, history=history_line(made))
    with staged(folder, recording.paths, overwrite) as draft:
        notes = _write_sources(model, recording, draft.folder, format, verbose)
        write_sidecar(draft.folder / SIDECAR, made)
    return draft.files, recording.notes + notes + replacement_notes([], _other_sources(folder, draft.files))
