"""Everything that a command or a report says about a fit."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._backend import Samples, as_lazy, select_columns, spread_segments
from ..diagnostics import _diagnose as diagnostics
from ..diagnostics._result import SAMPLES_PER_WEIGHT, Diagnosis
from ..eeg._detectors import Label, Lead, label_components
from ..io import Recording

_EXCERPT_VALUES = 2**23
_EXCERPT_ROWS = 2**19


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
        What the model was fitted on, or a bounded excerpt of that.
    labels : list of Label or None
        For each component, whether it comes from the eyes or the heart, and why.
    diagnosis : Diagnosis or None
        For linear models, the result of ``unmix.diagnose``.
    notes : list of str
    removed : list of int, or None
        After cleaning, the components that were subtracted.
    warnings : list of str
        Those that the fit raised.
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

    def headline(self) -> str:
        """What was done, in one sentence."""
        count, paths = self.model.n_components_, self.recording.paths
        if self.removed is not None:
            share = len(self.removed) or "none"
            return f"Removed {share} of {count} components from {self.recording.name}."
        several = self.recording.kind in ("audio", "images") and len(paths) > 1
        return (
            f"{type(self.model).__name__} found {count} source{'s' * (count != 1)} in the "
            f"{len(self.fitted)} channels of {f'{len(paths)} files' if several else self.recording.name}."
        )

    def components(self) -> list[str]:
        """A sentence for each component that was recognised or removed."""
        lines, removed = [], self.removed or []
        for k, label in enumerate(self.labels):
            what = f"{label.kind}: {label.reason}" if label else "as asked"
            if k in removed:
                lines.append(f"Removed component {k}, {what}.")
            elif label:
                lines.append(f"{'Source' if self.removed is None else 'Kept component'} {k}, {what}.")
        if self.removed == [] and not lines:
            lines.append("No component looks like the eyes or the heart.")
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
            "set_aside": [{"name": column.name, "role": column.role} for column in self.recording.aside],
            "converged": getattr(self.model, "converged_", None),
            "labels": [label and label._asdict() for label in self.labels],
            **({} if self.removed is None else {"removed": self.removed}),
            "diagnosis": self.diagnosis and self.diagnosis.to_dict(),
            "notes": self.notes,
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        return "\n".join([self.headline(), *self.components()])


def _labels(model: Any, recording: Recording, samples: Samples, fitted: np.ndarray) -> list[Label | None]:
    if not recording.rate or recording.kind in ("audio", "images", "cube"):
        return [None] * model.n_components_
    X = (
        spread_segments(samples, _EXCERPT_VALUES // samples.shape[1])
        if as_lazy(samples) is not None
        else np.asarray(samples)
    )
    brain = bool(recording.of_type("eeg", "mag", "grad").size)
    eog, ecg = (
        tuple(Lead(recording.channels[j], X[:, j]) for j in recording.of_type(kind) if brain)
        for kind in ("eog", "ecg")
    )
    eeg = np.flatnonzero(np.isin(fitted, recording.of_type("eeg")))
    # Tables, and some EDF files, give no unit. In any unit but volts, EEG is far larger than this.
    in_volts = eeg.size and np.median(X[:: len(X) // 1000 + 1, fitted[eeg]].std(axis=0)) < 1e-3
    return label_components(
        model.transform(select_columns(X, fitted)),
        recording.rate,
        patterns=getattr(model, "mixing_", None),
        positions=None if recording.positions is None else recording.positions[fitted],
        eeg=eeg if in_volts else None,
        eog=eog,
        ecg=ecg,
        whole=len(X) == len(recording.data),
    )


def examine(
    model: Any,
    recording: Recording,
    samples: Samples,
    fitted: np.ndarray | None = None,
    *,
    diagnose: bool = True,
    n_values: int = _EXCERPT_VALUES,
    notes: list[str] | None = None,
) -> Findings:
    """Label and diagnose a model that was fitted on the ``fitted`` columns of ``samples``.

    The diagnosis fits the model again several times, so it gets an excerpt of about ``n_values``.
    """
    fitted = np.arange(samples.shape[1]) if fitted is None else fitted
    n_rows = max(min(n_values // len(fitted), _EXCERPT_ROWS), SAMPLES_PER_WEIGHT * model.n_components_**2 + 8)
    X, diagnosis, notes = spread_segments(samples, n_rows)[:, fitted], None, list(notes or [])
    if diagnose and hasattr(model, "remove") and len(X) >= 10:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* samples are few for")  # the diagnosis says so itself
            diagnosis = diagnostics.diagnose(model, X)
        if len(X) < len(samples):
            notes.append(
                f"The diagnosis rests on {len(X):,} of the {len(samples):,} samples, "
                "so the fit may be more exact than it says."
            )
    return Findings(recording, model, fitted, X, _labels(model, recording, samples, fitted), diagnosis, notes)
