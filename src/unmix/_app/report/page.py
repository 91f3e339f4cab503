"""Putting the page together."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import __version__
from ... import _curves as curves
from ..._utils.files import require_free, staged
from ..._utils.validation import varies
from ...independence import pairwise_dependence
from ...io import as_recording, input_files, typed_if_possible
from ..cleaned import Cleaning
from ..findings import Findings, examine
from ..fitting import matched
from ..maps.volumes import VolumeSeparation
from . import drawing
from .cards import MAX_CARDS, make_cards
from .cleaning import check_table, traces
from .maps import summary_page

_DEPENDENCE_ROWS = 4000


class Matrix(NamedTuple):
    """A picture of the dependence between columns, and its mean and largest strength."""

    image: str
    size: int
    mean: float
    largest: float


def _dependence(X: np.ndarray) -> Matrix | None:
    X = X[:: -(-len(X) // _DEPENDENCE_ROWS), :MAX_CARDS].real
    live = np.flatnonzero(varies(X))
    if len(live) < 2 or len(X) < 10:
        return None
    strength = np.zeros((X.shape[1], X.shape[1]))
    strength[np.ix_(live, live)] = pairwise_dependence(X[:, live]).strength
    np.fill_diagonal(strength, np.nan)
    image = drawing.heat_map(strength, drawing.RISING)
    return Matrix(image, len(strength), float(np.nanmean(strength)), float(np.nanmax(strength)))


def _page(findings: Findings, command: str | None) -> str:
    if findings.summary is not None:
        return summary_page(findings, command)
    sources, positions = np.asarray(findings.model.transform(findings.samples)), findings.positions
    sensors = np.empty((0, 2)) if positions is None else positions[np.isfinite(positions).all(axis=1)]
    return drawing.template("page.html").render(
        findings=findings,
        recording=findings.recording,
        cards=make_cards(findings, sources),
        effects=list(traces(findings)) if isinstance(findings, Cleaning) else [],
        check=check_table(findings) if isinstance(findings, Cleaning) else None,
        before=_dependence(findings.samples),
        after=_dependence(sources),
        sensors=sensors.round(3).tolist(),
        radius=round(curves.map_radius(sensors), 3),
        command=command,
        drawing=drawing,
        model=" ".join(repr(findings.model).split()),
        version=__version__,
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
        (draft.folder / path.name).write_text(_page(result, command), encoding="utf-8", errors="replace")
