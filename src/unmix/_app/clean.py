"""Removing the eyes and the heart from a recording, and leaving the rest as it was."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from .._backend import read_in_chunks, select_columns
from .._utils.files import nearest_folder, require_free, staged
from .._utils.wording import argument, quoted
from ..eeg import choose_artefacts
from ..io import (
    BRAIN_TYPES,
    Recording,
    as_mne,
    as_recording,
    changed_data,
    companions_of,
    input_files,
    typed_by_name,
    writer_for,
)
from .earlier_output import is_report, replacement_notes
from .findings import Findings, examine
from .fitting import fit, training_samples
from .methods import make_estimator

_DIAGNOSED_VALUES = 2**21  # keeps the report's cost near that of the fit


@dataclass(frozen=True, eq=False, repr=False)
class Cleaning(Findings):
    """The result of ``unmix.clean``.

    Attributes
    ----------
    removed : list of int
        The components that are subtracted.
    labels : list of Label or None
        For each component, its ``kind`` ("eye" or "heart") and the ``reason``.
    model : estimator
        The fit, on the channels ``channels``.
    """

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
        command: str | None = None,
    ) -> list[Path]:
        """Write the cleaned recording in the input's format, or as FIF, and return the files' paths.

        With ``report``, the report goes beside it, as ``NAME.report.html``.
        """
        path = Path(path)
        write = writer_for(self.recording, path, unchanged=not self.removed)
        replaces = overwrite and path.exists()
        stale = [_report_path(path)] if replaces and is_report(_report_path(path)) else []  # of the old file
        with staged(path.parent, input_files(self.recording), overwrite, stale) as draft:
            write(self.recording, self._changes(), draft.folder / path.name)
            if report:
                from .report.page import write_report

                write_report(draft.folder / _report_path(path).name, self, command=command)
        self.notes.extend(replacement_notes(draft.deleted))
        return draft.files

    def _changes(self) -> Iterator[tuple[int, np.ndarray]]:
        if not self.removed:
            return
        X = np.asarray(self.recording.data)
        sources = np.concatenate([self._removed_sources(block) for _, block in read_in_chunks(X)])
        known = np.isfinite(sources).all(axis=1)
        sources -= sources[known].mean(axis=0)
        sources[~known] = 0
        places = self.recording.places
        for channel, pattern in zip(self.fitted, self.model.mixing_[:, self.removed], strict=True):
            if pattern.any():
                yield int(places[channel]), X[:, channel] - sources @ pattern

    def _removed_sources(self, block: np.ndarray) -> np.ndarray:
        """NaN where the block has gaps, as a segment marked as bad may."""
        X = np.asarray(select_columns(block, self.fitted))
        known, sources = np.isfinite(X).all(axis=1), np.full((len(X), len(self.removed or [])), np.nan)
        if known.any():
            sources[known] = self.model.transform(X if known.all() else X[known])[:, self.removed]
        return sources


def _report_path(path: Path) -> Path:
    return path.with_name(Path(path.name.removesuffix(".gz")).stem + ".report.html")


def check_output(path: Path, recording: Recording, report: bool, overwrite: bool) -> None:
    """Raise now, before any fit, whatever would keep ``Cleaning.save`` from writing."""
    nearest_folder(path.parent)
    writer_for(recording, path)
    targets = [path, *companions_of(recording, path), *([_report_path(path)] if report else [])]
    require_free(targets, recording.paths, overwrite)


def _chosen(remove: int | Iterable[int], count: int) -> list[int]:
    numbers = list(remove) if isinstance(remove, Iterable) else [remove]
    if not all(isinstance(k, Integral) and not isinstance(k, bool) and 0 <= int(k) < count for k in numbers):
        raise ValueError(f"Components are numbered from 0 to {count - 1}, so {numbers} cannot be removed.")
    return sorted(set(map(int, numbers)))


def clean(
    recording: Any,
    remove: int | Iterable[int] | None = None,
    *,
    method: str = "ICA",
    parameters: Mapping[str, Any] | None = None,
    highpass: float | None = None,
    rate: float | None = None,
    diagnose: bool = True,
    verbose: bool = False,
) -> Cleaning:
    """Find the components that come from the eyes and the heart, and subtract them.

    The model is fitted on a high-passed copy of the good EEG and MEG channels, outside the segments
    marked as bad. The artefacts are then subtracted from the unfiltered original, centred, so that
    every channel keeps its mean. All other channels stay as they are.

    Parameters
    ----------
    recording : Recording, path, mne.io.Raw, mne.Epochs, data frame or array
        It is left unchanged.
    remove : list of int, optional
        The components to subtract, in place of the automatic choice.
    method : str
        Any linear estimator's name.
    parameters : dict, optional
        The estimator's arguments, such as ``{"n_components": 20}``.
    highpass : float, optional
        In Hz; 1 by default, and 0 for no filter.
    rate : float, optional
        Samples a second, for a data frame, array or table that does not say.
    diagnose : bool
        Also assess how far each component can be trusted, as the report shows.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    Cleaning
        With ``removed``, ``labels`` and ``model``; the cleaned recording is ``data``, ``to_mne()``
        or ``save(path)``.
    """
    recording, parameters = typed_by_name(as_recording(recording)).at_rate(rate), dict(parameters or {})
    fitted = recording.of_type(*BRAIN_TYPES)
    brain = bool(fitted.size)
    fitted = fitted if brain else np.arange(len(recording.channels))
    if len(fitted) < 2:
        raise ValueError(f"{recording.name} has one channel to clean, and separation needs at least two.")
    if recording.data.dtype.kind == "c":
        raise ValueError(f"{recording.name} is complex. Separate it, and use the model's remove.")
    if remove is None and not recording.rate:
        raise ValueError(
            f"No artefact can be recognised without the sampling rate, which {recording.name} does not give. "
            f"Pass {argument('rate=')}, or name the components with {argument('remove=')}."
        )
    model = make_estimator(method, parameters, verbose=verbose)
    if not model.is_linear:
        raise ValueError(f"{type(model).__name__} is not linear, so its components cannot be subtracted.")

    notes = list(recording.notes)
    samples = training_samples(model, recording, fitted, parameters, highpass, notes)
    if "n_components" not in parameters and len(samples) <= len(fitted):
        raise ValueError(
            f"{recording.name} has {len(samples)} good samples, too few for {len(fitted)} channels. "
            f"Ask for a few components with {argument('n_components')}."
        )
    channels = [recording.channels[j] for j in fitted]
    doubts = fit(model, select_columns(samples, fitted), recording, channels)
    chosen = None if remove is None else _chosen(remove, model.n_components_)

    if leads := [name for j, name in enumerate(recording.channels) if j not in fitted]:
        notes.append(f"Left as they are: {quoted(leads)}.")
    if not brain and chosen is None:
        notes.append(
            "There is no EEG or MEG here, so nothing counts as an artefact. "
            f"Choose with {argument('remove=')}."
        )
    findings = examine(
        model, recording, samples, fitted, diagnose=diagnose, n_values=_DIAGNOSED_VALUES, notes=notes
    )
    if chosen is None:
        chosen = choose_artefacts(findings.labels, recording)
    return Cleaning(**vars(replace(findings, removed=chosen, warnings=doubts)))
