"""The unit in which a report shows channels, and what it says of a pattern over them."""

from typing import NamedTuple

import numpy as np

from ...eeg import LEAST_SENSORS, residual_variances, residual_variances_among
from ...io import BRAIN_TYPES, meg_lead_fields, sensor_directions
from ..findings import Findings

_VOLTS = ("µV", 1e6, 0.05)
# The unit, the factor from SI, and the usual size in SI above which the values must be in some other unit:
# tables, and some EDF files, do not say theirs.
_UNITS = {"mag": ("fT", 1e15, 1e-6), "grad": ("fT/cm", 1e13, 1e-4)}
_UNITS |= dict.fromkeys(("eeg", "ecog", "seeg", "dbs", "eog", "ecg", "emg"), _VOLTS)
_NAMES = {"eeg": "EEG", "mag": "magnetometers", "grad": "gradiometers", "ecog": "ECoG"}
_EXPLAINED_VALUES = 2**21


class Group(NamedTuple):
    """Fitted channels of one type. Their values times ``factor`` are in ``unit``, which may be unknown."""

    name: str
    rows: np.ndarray
    unit: str
    factor: float

    @property
    def decibels(self) -> str:
        return f"dB re 1 {self.unit}²/Hz".replace("fT/cm", "(fT/cm)") if self.unit else "dB"


def groups_of(findings: Findings) -> list[Group]:
    """The fitted channels by type: first those that the topomaps show, or else the most numerous."""
    types = findings.recording.types
    kinds = np.array([types[j] for j in findings.fitted] if types else [""] * len(findings.fitted))
    placed = np.zeros(len(kinds)) if findings.positions is None else np.isfinite(findings.positions[:, 0])
    glance, groups = findings.samples[:1000], []
    for kind in dict.fromkeys(kinds.tolist()):
        rows, (unit, factor, limit) = np.flatnonzero(kinds == kind), _UNITS.get(kind, ("", 1.0, 0.0))
        known = np.median(glance[:, rows].std(axis=0)) < limit
        groups.append(Group(_NAMES.get(kind, kind.upper()), rows, *((unit, factor) if known else ("", 1.0))))
    return sorted(groups, key=lambda group: (not placed[group.rows].any(), -len(group.rows)))


def shares_a_unit(findings: Findings) -> bool:
    """Whether the channels of a group can be compared. The columns of any table cannot."""
    recording = findings.recording
    return recording.kind not in ("table", "array") or bool(recording.of_type(*BRAIN_TYPES).size)


def explained_variances(findings: Findings, rows: np.ndarray) -> np.ndarray:
    """By what share the variance of these fitted channels falls when each component is subtracted whole."""
    X = findings.samples[:: findings.samples.size // _EXPLAINED_VALUES + 1]
    X = X - X.mean(axis=0, dtype=np.result_type(X.dtype, float))
    S, X, A = X @ findings.model.components_.T, X[:, rows], findings.model.mixing_[rows]
    sizes = np.linalg.norm(X, axis=0)
    sizes = np.where(sizes > 0, sizes.max() if shares_a_unit(findings) else sizes, 1)
    X, A = X / sizes, A / sizes[:, None]
    shared, own = np.vecdot(A.T, S.conj().T @ X), np.linalg.norm(A, axis=0) * np.linalg.norm(S, axis=0)
    return (2 * shared.real - own**2) / (np.linalg.norm(X) ** 2 or 1)


def dipole_residuals(findings: Findings, group: Group, count: int) -> np.ndarray | None:
    """The residual variance of the first components' dipoles, if enough of the group's sensors are placed."""
    recording, columns = findings.recording, findings.fitted[group.rows]
    patterns = findings.model.mixing_[group.rows, :count]
    if findings.positions is None or patterns.dtype.kind == "c" or len(columns) < LEAST_SENSORS:
        return None
    if recording.types[columns[0]] != "eeg":
        fields = meg_lead_fields(recording, columns)
        return None if fields is None else residual_variances_among(patterns, fields)
    directions = sensor_directions(recording)[columns]
    placed = np.isfinite(directions).all(axis=1)
    if len(np.unique(directions[placed], axis=0)) < LEAST_SENSORS:
        return None
    return residual_variances(patterns[placed], directions[placed])
