"""Everything that a command or a report says about a fit."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .. import diagnostics
from .._backend import Samples, spread_edges, spread_segments
from .._utils.memory import release_freed_memory
from .._utils.wording import counted
from ..diagnostics import SAMPLES_PER_WEIGHT, Diagnosis
from ..eeg import Label, label_components
from ..io import Recording
from .channels import is_eeg_or_meg
from .fitting import training_edges
from .maps.summary import Summary, is_wide, summarize
from .methods_paragraph import methods_paragraph
from .provenance import hashed_input, record

_SUBSAMPLE_VALUES = 2**23
_FEW_VALUES = 2**21  # their diagnosis costs about as much time and memory as the fit of a long EEG
_SUBSAMPLE_ROWS = 2**19


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """A fitted model with its recording and its assessment.

    Attributes
    ----------
    recording : Recording
    model : estimator
    fitted : array of int
        The channels of the recording that the model takes.
    samples : array of shape (n_samples, n_fitted_channels)
        What the model was fitted on, or a bounded subsample of that.
    labels : list of Label or None
        For each component, the artefact that it is, and why.
    diagnosis : Diagnosis or None
        For linear models, the result of ``unmix.diagnose``.
    notes : list of str
    removed : list of int, or None
        After cleaning, the components that were subtracted.
    warnings : list of str
        Those that the fit raised.
    summary : Materials, RankedRows or None
        What is said instead of the usual, for abundances and for rows that have no order.
    highpass : float
        In Hz, of the copy that was fitted; 0 for no filter.
    """

    recording: Recording
    model: Any
    fitted: np.ndarray
    samples: np.ndarray
    labels: list[Label | None]
    diagnosis: Diagnosis | None = None
    notes: list[str] = field(default_factory=list)
    removed: list[int] | None = None
    warnings: list[str] = field(default_factory=list)
    summary: Summary | None = None
    highpass: float = 0.0

    @property
    def channels(self) -> list[str]:
        """The names of the channels that the model takes."""
        return [self.recording.channels[channel] for channel in self.fitted]

    @property
    def positions(self) -> np.ndarray | None:
        """The positions of those channels, if enough are known for a map."""
        if self.recording.positions is None:
            return None
        positions = self.recording.positions[self.fitted]
        return positions if np.isfinite(positions).all(axis=1).sum() >= 4 else None

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """The record of the run: version, settings, the input's hash, and what was removed."""
        job = "separate" if self.removed is None else "clean"
        return record(job, self.model, hashed_input(self.recording), self._settings(), self._removals())

    def methods_paragraph(self) -> str:
        """What was done, for the methods section of a paper."""
        return methods_paragraph(self.provenance, self.model)

    def _settings(self) -> dict[str, Any]:
        rate, aside = self.recording.rate, self._set_aside()
        return {"channels": self.channels, "set_aside": aside, "rate": rate, "highpass": self.highpass}

    def _set_aside(self) -> list[dict[str, str]]:
        return [{"name": column.name, "role": column.role} for column in self.recording.aside]

    def _removals(self) -> dict[str, Any] | None:
        return None

    def headline(self) -> str:
        """What was done, in one sentence."""
        if self.summary is not None:
            return self.summary.headline()
        count, paths = self.model.n_components_, self.recording.paths
        if self.removed is not None:
            return f"Removed {len(self.removed) or 'none'} of {count} components from {self.recording.name}."
        several = self.recording.kind in ("audio", "images") and len(paths) > 1
        origin = f"{len(paths)} files" if several else self.recording.name
        return (
            f"{type(self.model).__name__} found {counted(count, 'source')} in the "
            f"{len(self.fitted)} channels of {origin}."
        )

    def components(self) -> list[str]:
        """A sentence for each component that was recognised or removed."""
        lines = self.summary.lines() if self.summary else []
        removed = self.removed or []
        for k, label in enumerate(self.labels):
            what = f"{label.kind}: {label.reason}" if label else "as asked"
            if k in removed:
                lines.append(f"Removed component {k}, {what}.")
            elif label:
                lines.append(f"{'Source' if self.removed is None else 'Kept component'} {k}, {what}.")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """The findings in plain types, for JSON."""
        return {
            "method": type(self.model).__name__,
            "n_samples": len(self.recording.data),
            "n_channels": len(self.fitted),
            "n_components": self.model.n_components_,
            "rate": self.recording.rate,
            "channels": self.channels,
            "set_aside": self._set_aside(),
            "converged": getattr(self.model, "converged_", None),
            "source_models": list(map(str, getattr(self.model, "source_models_", ()))) or None,
            "labels": [label._asdict() if label else None for label in self.labels],
            **({} if self.removed is None else {"removed": self.removed}),
            **(self.summary.to_dict() if self.summary else {}),
            "diagnosis": self.diagnosis and self.diagnosis.to_dict(),
            "notes": self.notes,
            "warnings": self.warnings,
            "provenance": self.provenance,
        }

    def __repr__(self) -> str:
        return "\n".join([self.headline(), *self.components()])


_EVIDENCE = {
    "densities": "the distribution of their values",
    "residuals": "the distribution of their prediction residuals",
    "pulses": "their brief pulses",
    "spectra": "their spectra",
    "tiles": "their power over time and frequency",
}


def _told_apart_by(model: Any) -> list[str]:
    """A note on the source models that the fit chose, if it used the order of the samples."""
    counts = Counter(getattr(model, "source_models_", ()))
    if counts.keys() <= {"densities"}:
        return []
    if len(counts) == 1:
        return [f"The sources were told apart by {_EVIDENCE[next(iter(counts))]}."]
    shares = (f"{count} by {_EVIDENCE[name]}" for name, count in counts.most_common())
    return [f"The sources were told apart: {', '.join(shares)}."]


def _kind_of(recording: Recording, labels: list[Label | None]) -> str | None:
    """What the recording is, in the terms of ``diagnose``. A table that holds a heartbeat is a biosignal."""
    if any(labels) or is_eeg_or_meg(recording):
        return "biosignal"
    by_order = {"time": "series", "space": "image", "none": "unordered", "unknown": None}
    return {"audio": "sound", "biosignal": "biosignal"}.get(recording.kind, by_order[recording.row_order])


def examine(
    model: Any,
    recording: Recording,
    samples: Samples,
    fitted: np.ndarray | None = None,
    *,
    diagnose: bool = True,
    notes: list[str] | None = None,
    labels: list[Label | None] | None = None,
) -> Findings:
    """Label and diagnose a model that was fitted on the ``fitted`` columns of ``samples``.

    The diagnosis fits the model again several times, so it gets a subsample.
    """
    is_separation = fitted is None  # a cleaning names its channels
    n_values = _SUBSAMPLE_VALUES if is_separation and recording.kind != "biosignal" else _FEW_VALUES
    fitted = np.arange(samples.shape[1]) if fitted is None else fitted
    fewest_rows = SAMPLES_PER_WEIGHT * model.n_components_**2 + 8
    n_rows = max(min(n_values // len(fitted), _SUBSAMPLE_ROWS), fewest_rows)
    X = spread_segments(samples, n_rows)[:, fitted]
    notes = [*(notes or []), *_told_apart_by(model)]
    summary = summarize(model, recording, X) if is_separation else None
    if labels is None:
        labels = label_components(model, recording, samples, fitted)
    diagnosis = None
    if diagnose and model.is_linear and len(X) >= 10 and not (summary and is_wide(recording)):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* samples are few for")  # the diagnosis says so itself
            edges = spread_edges(training_edges(recording), len(samples), n_rows)
            diagnosis = diagnostics.diagnose(model, X, kind=_kind_of(recording, labels), edges=edges)
        if len(X) < len(samples):
            notes.append(
                f"The diagnosis rests on {len(X):,} of the {len(samples):,} samples, "
                "so the fit may be more exact than it says."
            )
    release_freed_memory()
    return Findings(recording, model, fitted, X, labels, diagnosis, notes, summary=summary)
