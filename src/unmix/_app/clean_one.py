"""Removing the artefacts from one recording, and leaving the rest as it was."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._backend import Samples, select_columns
from .._model_file import load_model
from .._utils.progress import progress_bar
from .._utils.threads import own_threads
from .._utils.validation import component_numbers
from .._utils.wording import argument, quoted, transpose_it
from ..eeg import Prepared, assess, default_highpass, prepare, stored_rank
from ..io import Recording, as_recording, described, interpolation, with_bad_channels
from .activity import Activities, activities
from .channels import channels_to_clean, is_eeg_or_meg
from .cleaned import Cleaning
from .cleaning_settings import Settings
from .comparison import compare_sample
from .findings import Findings, examine
from .fitting import fit, limit_components, part_to_fit, require_fitted, sample_notes, training_samples
from .methods import make_estimator
from .review import plan_as_asked, review_note, with_review
from .session_model import Session


class _Fit(NamedTuple):
    """The estimator, and how it is to be fitted unless it is already."""

    model: Any
    parameters: Mapping[str, Any]
    channels: list[str] | None  # of a model that is fitted

    def on(self, samples: Samples, recording: Recording, channels: list[str]) -> list[str]:
        """Fit the model, or check that it takes these channels. Returns the fit's warnings."""
        if self.channels == channels:
            return []
        if self.channels is not None:
            extra = [name for name in self.channels if name not in channels]
            why = f"it takes {quoted(extra)} too" if extra else "its channels are others, or in another order"
            raise ValueError(f"The model does not fit the channels to be cleaned in {recording.name}: {why}.")
        if "n_components" not in self.parameters and len(samples) <= len(channels):
            advice = f"Ask for a few components with {argument('n_components')}"
            if recording.kind != "biosignal":
                advice += f", or if its rows are the channels, {transpose_it()}"
            raise ValueError(
                f"{recording.name} has {len(samples)} good samples, too few for {len(channels)} channels. "
                f"{advice}."
            )
        return fit(self.model, samples, recording, channels)


def clean_one(
    recording: Any,
    *,
    model: Any = None,
    reviewed: str | os.PathLike[str] | None = None,
    method: str = "ICA",
    parameters: Mapping[str, Any] | None = None,
    diagnose: bool = True,
    verbose: bool = False,
    **choices: Any,
) -> Cleaning:
    """``clean`` for one recording in time. The ``choices`` are those of ``Settings``."""
    settings = Settings(**choices)
    if model is not None:
        model = _earlier_model(model, method, parameters)
        settings = settings.after(getattr(model, "cleaning_", {}).get("settings", {}))
    settings = settings.checked()
    if reviewed is not None:
        settings = with_review(settings, Path(reviewed), model)
    recording = described(as_recording(recording), settings.names, settings.types, settings.montage)
    recording = recording.at_rate(settings.rate)
    _require_cleanable(recording, settings)
    if model is None:
        fitting = _Fit(make_estimator(method, parameters or {}, verbose=verbose), parameters or {}, None)
    else:
        fitting = _Fit(model, {"n_components": model.n_components_}, _channels_of(model, recording))
    if not fitting.model.is_linear:
        raise ValueError(
            f"{type(fitting.model).__name__} is not linear, so its components cannot be subtracted."
        )
    clean = _clean_brain if is_eeg_or_meg(recording) else _clean_other
    with own_threads():  # the threads of BLAS would make the result depend on their number
        cleaning = clean(recording, settings, fitting, diagnose, verbose)
    if reviewed is not None and hasattr(model, "cleaning_"):
        cleaning.notes.append(review_note(model.cleaning_["removed"], cleaning.removed or []))
    return cleaning


def _earlier_model(model: Any, method: str, parameters: Mapping[str, Any] | None) -> Any:
    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    require_fitted(model)
    its_own = (parameters or {}).items() <= model.get_params().items()  # the first command, typed again
    if method not in ("ICA", type(model).__name__) or not its_own:
        raise ValueError("With an earlier model nothing is fitted, so no method or parameter can be set.")
    return model


def _channels_of(model: Any, recording: Recording) -> list[str]:
    """The names of a fitted model's channels. A model without names must take all channels to be cleaned."""
    if names := getattr(model, "cleaning_", {}).get("channels") or getattr(model, "channels_", None):
        return list(names)
    if model.n_features_in_ != len(columns := channels_to_clean(recording)):
        raise ValueError(
            f"The model takes {model.n_features_in_} channels, and {recording.name} has {len(columns)}."
        )
    return [recording.channels[j] for j in columns]


def _require_cleanable(recording: Recording, settings: Settings) -> None:
    if len(channels_to_clean(recording)) < 2:
        raise ValueError(f"{recording.name} has one channel to clean, and separation needs at least two.")
    if recording.data.dtype.kind == "c":
        raise ValueError(f"{recording.name} is complex. Separate it, and use the model's remove.")
    if settings.classes and not recording.rate:
        raise ValueError(
            f"No artefact can be recognised without the sampling rate, which {recording.name} does not give. "
            f"Pass {argument('rate=')}, or name the components with {argument('remove=')}."
        )


def _left_alone(recording: Recording, touched: Iterable[int]) -> list[str]:
    others = np.delete(np.array(recording.channels, object), list(touched)).tolist()
    return [f"Left as they are: {quoted(others)}."] if others else []


def _clean_other(
    recording: Recording, settings: Settings, fitting: _Fit, diagnose: bool, verbose: bool
) -> Cleaning:
    """Subtract the components that the user names from any recording."""
    model, fitted, notes = fitting.model, channels_to_clean(recording), list(recording.notes)
    highpass = settings.highpass or 0.0
    part = part_to_fit(recording, highpass)
    samples = training_samples(model, part, fitted, fitting.parameters, highpass)
    notes += sample_notes(recording, len(samples), highpass)
    names = [recording.channels[j] for j in fitted]
    warnings = fitting.on(select_columns(samples, fitted), part, names)
    asked = settings.remove if settings.reviewed is None else settings.reviewed
    removed = component_numbers(asked, model.n_components_, "removed")
    notes += _left_alone(recording, fitted)
    if asked is None or settings.artifacts:
        notes.append(
            f"No channel is known to be EEG or MEG, so no artefact was looked for. If they are EEG, pass "
            f"{argument('types', 'eeg')} or {argument('names=')}; else choose with {argument('remove=')}."
        )
    with progress_bar("Diagnosing", verbose):
        findings = examine(model, part, samples, fitted, diagnose=diagnose, notes=notes)
    findings = replace(findings, recording=recording, removed=removed, warnings=warnings, highpass=highpass)
    return Cleaning(**vars(findings), settings=settings)


def _fit_brain(
    recording: Recording, settings: Settings, fitting: _Fit, diagnose: bool, verbose: bool
) -> tuple[Prepared, Findings, Activities | None]:
    """Prepare a sample, and fit and examine the model. The copy that it sees is let go at the end."""
    model = fitting.model
    highpass = default_highpass(recording) if settings.highpass is None else settings.highpass
    with progress_bar("Preparing", verbose):
        prepared = prepare(recording, settings.mains or recording.mains, fitting.channels)
        if settings.interpolate:  # raises before the fit if it is impossible
            interpolation(recording, list(prepared.bad_channels))
        sample = prepared.to_fit(recording, highpass)
        if "n_components" not in fitting.parameters and len(sample.data) > len(sample.channels):
            limit_components(model, stored_rank(recording, prepared.fitted), len(sample.channels))
    warnings = fitting.on(sample.data, sample, sample.channels)
    notes = sample_notes(recording, len(sample.data), highpass, "The fit, the counts and the check rest")
    with progress_bar("Diagnosing", verbose and diagnose):
        findings = examine(model, sample, sample.data, diagnose=diagnose, notes=notes, labels=[])
        keeps_all = len(findings.samples) == len(sample.data)
        courses = None if keeps_all else activities(model, sample.data, recording, prepared.original.spans)
    findings = replace(
        findings, recording=recording, fitted=prepared.fitted, warnings=warnings, highpass=highpass
    )
    return prepared, findings, courses


def _clean_brain(
    recording: Recording, settings: Settings, fitting: _Fit, diagnose: bool, verbose: bool
) -> Cleaning:
    """Fit, assess the components, and plan what goes."""
    model, session = fitting.model, Session.of(fitting.model)
    prepared, findings, courses = _fit_brain(recording, settings, fitting, diagnose, verbose)
    bad = list(prepared.bad_channels)
    interpolated = interpolation(recording, bad) if settings.interpolate else {}
    with progress_bar("Finding artefacts", verbose):
        assessment = assess(prepared.original, prepared.repaired, model.components_, model.mixing_)
        assessment = session.labelled(assessment)
        plan = plan_as_asked(prepared, assessment, settings)

    notes = [*recording.notes, *session.notes(), *findings.notes]
    if "eye" in settings.classes and assessment.by_course_alone:
        notes.append(
            f"Without positions or an EOG channel, the eyes are known by their course alone. Standard names "
            f"({argument('names=')}) or {argument('montage=')} make that surer."
        )
    notes += _left_alone(recording, [*prepared.fitted, *bad])
    labels: Any = assessment.labels
    reasons = {recording.channels[j]: reason for j, reason in prepared.bad_channels.items()}
    if settings.classes or plan.removed:
        marks = dict.fromkeys(recording.places[bad].tolist(), True) | dict.fromkeys(interpolated, False)
        recording = with_bad_channels(recording, marks)
    return Cleaning(
        **vars(replace(findings, recording=recording, labels=labels, notes=notes, removed=plan.removed)),
        settings=settings,
        plan=plan if prepared.is_all_of(recording) else replace(plan, change=None),
        evidence=assessment.evidence,
        unexamined=assessment.unexamined,
        bad_channels={name: session.reason(name, own) for name, own in reasons.items()},
        interpolated=interpolated,
        spans=prepared.original.spans,
        activities=courses,
        comparison=compare_sample(prepared, plan, model),
    )
