"""Separating a recording, and applying a saved model to another."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._core.checks import require_finite
from .._core.progress import progress_bar
from ..io import Recording
from ..io.objects import matched, with_electrodes
from ..io.rows import Samples, blocks
from ..io.sources import earlier_sources, pixels_with_data, source_format, sources_of, write_sources
from ..io.staging import nearest_folder, require_free, staged
from ..report.findings import Findings, examine
from .methods import make_estimator
from .training import count_above_noise, highpassed, stored_rank, usual_highpass


def fit(model: Any, samples: Samples, recording: Recording, channels: list[str], y: Any = None) -> list[str]:
    """Fit ``model``, with errors that speak of the file, and record the channels for ``apply``.

    Its warnings are raised as usual, and also returned, for the report.
    """
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            model.fit(samples, y)
    except ValueError as error:
        for rows, block in blocks(samples):
            require_finite(block, channels, name=recording.name, first_row=rows.start)
        cause = re.sub(r"\bX\b", "the data", re.sub("^X ", "The data ", str(error)))
        raise ValueError(f"Cannot separate {recording.name}. {cause}") from error
    except TypeError as error:
        raise ValueError(f"{type(model).__name__} cannot work with these parameters: {error}") from error
    if recording.named:
        model.channels_ = channels
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)
    return [str(warning.message) for warning in caught if issubclass(warning.category, UserWarning)]


def _segment_labels(recording: Recording, column: str) -> np.ndarray:
    values = next(
        np.asarray(aside.values) for aside in recording.aside if column in (aside.name, str(aside.place))
    )
    return np.unique(values, return_inverse=True)[1]


def separate(
    recording: Recording,
    method: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    *,
    highpass: float | None = None,
    labels: str | None = None,
    verbose: bool = False,
) -> Findings:
    """Fit the method, by default the one that suits the recording, and examine the result.

    ``labels`` names a column that was set aside, whose values go to the estimator as ``y``.
    """
    recording = with_electrodes(recording)
    samples, notes, parameters = recording.data, list(recording.notes), dict(parameters or {})
    if samples.shape[1] < 2:
        more = "Give one file for each channel, or a file with several." if not recording.aside else notes[-1]
        raise ValueError(f"{recording.name} has one signal, and separation needs at least two. {more}")
    name = method or "ICA"
    if method is None and samples.dtype.kind == "c":
        name = "JointDiagonalizationBSS" if samples.shape[1] <= 12 else "FastICA"
        notes.append(f"The data is complex, which the default ICA does not take, so {name} was used.")
    model = make_estimator(name, parameters, verbose=verbose, sample_rate=recording.rate)
    count = None
    if recording.kind == "cube":
        samples = np.asarray(samples)[pixels_with_data(recording)]
        require_finite(samples, recording.channels, name=recording.name)
        if "n_components" not in parameters and len(samples) > samples.shape[1]:
            count = count_above_noise(samples)
            notes.append(
                f"{count} components stand above the noise. Their maps are contrasts, not abundances."
            )
    highpass = usual_highpass(recording) if highpass is None else highpass
    if highpass or recording.annotations:
        samples = highpassed(recording, highpass)
        notes += training_notes(recording, samples, highpass)
        if highpass and "n_components" not in parameters and len(samples) > samples.shape[1]:
            count = stored_rank(recording, np.arange(samples.shape[1]))
    if count is not None and count < samples.shape[1] and "n_components" in model.get_params():
        model.set_params(n_components=count)

    y = None if labels is None else _segment_labels(recording, labels)
    doubts = fit(model, samples, recording, recording.channels, y)
    findings = replace(examine(model, recording, samples, notes=notes), warnings=doubts)
    if (
        method is None
        and recording.kind == "audio"
        and getattr(findings.diagnosis, "suggestion", "") == "IVA"
    ):
        shared = {key: value for key, value in parameters.items() if key == "n_components"}
        why = "ICA's outputs stayed dependent at a lag, as sound from a room does, so IVA was used."
        try:
            return separate(replace(recording, notes=[*notes, why]), "IVA", shared, verbose=verbose)
        except ValueError as error:
            findings.notes.append(f"IVA would suit this sound better, but it declined. {error}")
    return findings


def training_notes(recording: Recording, samples: np.ndarray, highpass: float) -> list[str]:
    """Sentences on how ``samples`` differ from the recording."""
    notes = (
        [f"The fit saw a copy high-passed at {highpass:g} Hz; the output is not filtered."]
        if highpass
        else []
    )
    if left_out := len(recording.data) - len(samples):
        notes.append(f"The fit left out {left_out / (recording.rate or 1):.1f} s that are marked as bad.")
    return notes


def _earlier_output(folder: Path, format: str) -> list[Path]:
    """What a new run supersedes. Sources of another kind are taken for ours only beside a model."""
    model = folder / "model.npz"
    own = [model, folder / "report.html"] if model.exists() else []
    return own + earlier_sources(folder, None if own else format)


def check_output(folder: Path, recording: Recording, format: str | None, overwrite: bool) -> None:
    """Raise now, before any fit, whatever would keep ``write_separation`` from writing."""
    nearest_folder(folder)
    require_free(_earlier_output(folder, source_format(recording, format)), recording.paths, overwrite)


def write_separation(
    findings: Findings,
    folder: Path,
    *,
    format: str | None = None,
    report: bool = True,
    overwrite: bool = False,
    command: str | None = None,
    verbose: bool = False,
) -> list[Path]:
    """Write the sources, ``model.npz`` and ``report.html`` into ``folder``, and return their paths."""
    recording, model = findings.recording, findings.model
    format = source_format(recording, format)
    with staged(folder, recording.paths, overwrite, _earlier_output(folder, format)) as draft:
        findings.notes.extend(_write_sources(model, recording, draft.folder, format, verbose))
        model.save(draft.folder / "model.npz")
        if report:
            from ..report import write_report

            write_report(draft.folder / "report.html", findings, command=command)
    return draft.files


def _write_sources(model: Any, recording: Recording, folder: Path, format: str, verbose: bool) -> list[str]:
    with progress_bar("Writing", verbose and len(recording.data) * model.n_components_ > 2**22) as progress:
        return write_sources(folder, sources_of(model, recording), recording, format, progress)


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
    with staged(folder, recording.paths, overwrite, earlier_sources(folder, format)) as draft:
        notes = _write_sources(model, recording, draft.folder, format, verbose)
    return draft.files, recording.notes + notes
