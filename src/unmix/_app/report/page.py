"""Putting the page together."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import _curves as curves
from ..._utils.files import require_free, staged
from ..._utils.validation import varies
from ...independence import pairwise_dependence
from ...io import as_recording, input_files, typed_if_possible
from ..cleaned import Cleaning
from ..comparison import compare_recording
from ..findings import Findings, examine
from ..fitting import matched
from ..maps.volumes import VolumeSeparation
from ..provenance import chosen_parameters
from . import drawing
from .cards import activities_of, make_cards
from .cleaning import check_table, review_of, spectra, stacked_traces
from .erp import trials_of
from .maps import fit_call, summary_page
from .sensors import Group, groups_of

_DEPENDENCE_ROWS = 4000
_DEPENDENCE_COLUMNS = 128


class Matrix(NamedTuple):
    """A picture of the dependence between columns, and its mean and largest strength."""

    image: str
    size: int
    mean: float
    largest: float


def _dependence(X: np.ndarray) -> Matrix | None:
    X = X[:, :_DEPENDENCE_COLUMNS].real
    live = np.flatnonzero(varies(X))
    if len(live) < 2 or len(X) < 10:
        return None
    strength = np.zeros((X.shape[1], X.shape[1]))
    strength[np.ix_(live, live)] = pairwise_dependence(X[:, live]).strength
    np.fill_diagonal(strength, np.nan)
    image = drawing.heat_map(strength, drawing.RISING)
    return Matrix(image, len(strength), float(np.nanmean(strength)), float(np.nanmax(strength)))


def _call(findings: Findings) -> str:
    """The Python that repeats a run."""
    model = findings.model
    if not isinstance(findings, Cleaning):
        return fit_call(model)
    record, said = findings.provenance, findings.settings.to_dict()
    if findings.settings.reviewed is not None:
        return "unmix.clean(recording, model=saved_model, reviewed=edited_table)"
    arguments = {name: record["settings"][name] for name in said}
    arguments |= {"method": record["method"]} if record["method"] != "ICA" else {}
    arguments |= {"parameters": chosen} if (chosen := chosen_parameters(record, model)) else {}
    return f"unmix.clean(recording{''.join(f', {name}={value!r}' for name, value in arguments.items())})"


def _cleaning_parts(cleaning: Cleaning, groups: list[Group], path: Path) -> dict[str, Any]:
    comparison = cleaning.comparison
    if comparison is None and cleaning.removed:
        comparison = compare_recording(cleaning.recording, cleaning.fitted, cleaning.model, cleaning.removed)
    return {
        "stacks": comparison and stacked_traces(comparison, cleaning, groups),
        "spectra": comparison and list(spectra(comparison, cleaning, groups)),
        "check": check_table(cleaning),
        "review": review_of(cleaning, path),
        "script": drawing.script("review.js"),
    }


def _page(findings: Findings, path: Path, command: str | None) -> str:
    if findings.summary is not None:
        return summary_page(findings, command)
    model, recording, positions = findings.model, findings.recording, findings.positions
    cleaning = findings if isinstance(findings, Cleaning) else None
    groups = groups_of(findings)
    found = activities_of(findings)
    trials = trials_of(findings, len(found.sources)) if model.is_linear else None
    sensors = np.empty((0, 2)) if positions is None else positions[np.isfinite(positions).all(axis=1)]
    # Only a linear model can be given some of the samples alone.
    step = -(-len(findings.samples) // _DEPENDENCE_ROWS)
    decimated = findings.samples[::step]
    sources = model.transform(decimated) if model.is_linear else model.transform(findings.samples)[::step]
    return drawing.template("page.html").render(
        findings=findings,
        recording=recording,
        cards=make_cards(findings, found, groups[0], trials),
        groups=groups,
        trials=trials,
        before=_dependence(decimated),
        after=_dependence(np.asarray(sources)),
        sensors=sensors.round(3).tolist(),
        radius=round(curves.map_radius(sensors), 3),
        command=command or _call(findings),
        drawing=drawing,
        **(_cleaning_parts(cleaning, groups, path) if cleaning else {"review": None}),
    )


def write_report(
    path: str | os.PathLike[str],
    result: Any,
    recording: Any = None,
    *,
    overwrite: bool = False,
    command: str | None = None,
) -> None:
    """Write one HTML file, which needs no network, on a separation or a cleaning.

    Parameters
    ----------
    path : path
    result : Cleaning or fitted estimator
    recording : Recording, path, array, data frame or MNE object
        With an estimator, what it was fitted on.
    overwrite : bool
        Replace a file at ``path``. An input is never replaced.
    command : str, optional
        Shown as the way to repeat the run.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError("The path comes first: write_report(path, result) or write_report(path, model, X).")
    if isinstance(result, VolumeSeparation):
        return result.write_report(path, overwrite=overwrite, command=command)
    if not isinstance(result, Findings):
        if recording is None:
            raise ValueError("A report on a model needs its data too: write_report(path, model, X).")
        recording = as_recording(recording, getattr(result, "n_features_in_", None))
        model, recording = matched(result, typed_if_possible(recording))
        result = examine(model, recording, recording.data, notes=recording.notes)
        if not getattr(model, "converged_", True):
            result.warnings.append("The fit stopped before it had converged.")
    path, inputs = Path(path), input_files(result.recording)
    require_free([path], inputs, overwrite)
    with staged(path.parent, inputs, overwrite) as draft:
        page = _page(result, path, command)
        (draft.folder / path.name).write_text(page, encoding="utf-8", errors="replace")
