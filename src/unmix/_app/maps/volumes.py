"""The jobs on runs of fMRI: separating one or a group, applying a model to others, and cleaning one."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.files import nearest_folder, require_free, staged
from ..._utils.progress import progress_bar
from ..._utils.validation import component_numbers, require_positive
from ..._utils.wording import argument, counted
from ...fmri import GroupICA, regress_out
from ...io import Recording, Volumes, is_nifti, nifti_stem, with_comment, write_labelled
from ..earlier_output import is_report, record_output, recorded_output, replacement_notes
from ..file_names import MODEL, REPORT
from ..methods import estimator_name, with_parameters
from ..methods_paragraph import methods_paragraph
from ..provenance import (
    SIDECAR,
    hashed_files,
    hashed_samples,
    history_line,
    record,
    sidecar_path,
    write_sidecar,
)
from .stability import stability_lines

MAPS, TIMECOURSES, MASK = "maps.nii.gz", "timecourses.tsv", "mask.nii.gz"


def runs_of(source: Any) -> list[Volumes] | None:
    """The runs that ``source`` gives, as paths, images or a recording; None if it is anything else."""
    if isinstance(source, Recording):
        if source.kind != "volumes":
            return None
        run = Volumes.open(source.origin)
        kept = np.asarray(source.data).reshape(*run.grid.shape, -1)
        image = run.like(kept, in_time=True)
        image.set_filename(str(run.file))
        return [Volumes.open(image)]
    sources = source if isinstance(source, list | tuple) else [source]
    return list(map(Volumes.open, sources)) if any(map(is_nifti, sources)) else None


def _input_images(runs: Sequence[Volumes], mask: Any) -> list[Volumes]:
    return [*runs, Volumes.open(mask)] if is_nifti(mask) else list(runs)


def _input_files(runs: Sequence[Volumes], mask: Any) -> list[Path]:
    return [image.file for image in _input_images(runs, mask) if image.file]


def _hashed(runs: Sequence[Volumes], mask: Any) -> list[dict[str, Any]]:
    return [
        hashed_files([image.file])[0]
        if image.file and image.file.is_file()
        else hashed_samples(np.asarray(image.image.dataobj).reshape(-1, image.n_volumes))
        for image in _input_images(runs, mask)
    ]


def _stems(runs: Sequence[Volumes]) -> list[str]:
    """What each run's own files start with: its name, after its place in the list if names repeat."""
    stems = [nifti_stem(run.name) if run.file else "run" for run in runs]
    repeated = max(Counter(stem.casefold() for stem in stems).values()) > 1
    return [f"{place}_{stem}" for place, stem in enumerate(stems)] if repeated else stems


def _write_own_components(
    model: GroupICA, runs: Sequence[Volumes], prefixes: Sequence[str], folder: Path, verbose: bool
) -> list[np.ndarray]:
    """Write each run's maps and time courses by dual regression, and return the latter."""
    timecourses = []
    with progress_bar("Dual regression", verbose) as progress:
        for run, prefix in zip(runs, prefixes, strict=True):
            progress(run.name)
            own = model.dual_regression(run)
            own.maps.to_filename(folder / f"{prefix}{MAPS}")
            write_labelled(folder / f"{prefix}{TIMECOURSES}", own.timecourses)
            timecourses.append(own.timecourses)
    return timecourses


@dataclass(eq=False, repr=False)
class VolumeSeparation:
    """The result of ``unmix.separate`` for fMRI.

    Attributes
    ----------
    model : GroupICA
    notes : list of str
        What was decided, in plain sentences.
    """

    model: GroupICA
    runs: list[Volumes]
    notes: list[str]
    warnings: list[str]
    run_timecourses: list[np.ndarray] = field(default_factory=list)
    removed: list[int] | None = None
    diagnosis = None

    @property
    def maps(self) -> Any:
        """The z-scored maps, as a nibabel image in the input's space."""
        return self.runs[0].like(np.asarray(self.model.components_img_.dataobj))

    @property
    def timecourses(self) -> np.ndarray:
        """Of shape ``(n_volumes, n_components)``. A group's runs follow one another."""
        if not self.run_timecourses:
            single = self.model.timecourses_
            self.run_timecourses = self.model.transform(self.runs) if single is None else [single]
        return np.vstack(self.run_timecourses)

    @property
    def name(self) -> str:
        return self.runs[0].name if len(self.runs) == 1 else f"{len(self.runs)} runs"

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """The record of the run: version, settings, the input's hash, and what was removed."""
        inputs = _hashed(self.runs, self.model.mask)
        settings = {"repetition_times": [self.model.t_r or run.t_r for run in self.runs]}
        if self.removed is None:
            return record("separate", self.model, inputs, settings)
        components = [{"component": k, "class": None, "subtracted": "regressed"} for k in self.removed]
        return record(
            "clean", self.model, inputs, settings | {"remove": self.removed}, {"components": components}
        )

    def methods_paragraph(self) -> str:
        """What was done, for the methods section of a paper."""
        return methods_paragraph(self.provenance, self.model)

    def headline(self) -> str:
        """What was done, in one sentence."""
        count = self.model.n_components_
        if self.removed is not None:
            return f"Removed {len(self.removed) or 'none'} of {count} components from {self.name}."
        method = "Spatial ICA" if len(self.runs) == 1 else "Group ICA"
        n_voxels, n_volumes = self.model.mask_.sum(), sum(run.n_volumes for run in self.runs)
        return (
            f"{method} found {counted(count, 'map')} in the {n_voxels:,} voxels and {n_volumes:,} volumes "
            f"of {self.name}."
        )

    def components(self) -> list[str]:
        """The verdict on the components."""
        removed = [f"Removed component {k}, as asked." for k in self.removed or []]
        return removed + stability_lines(self.model.stability_, "voxels")

    def to_dict(self) -> dict[str, Any]:
        """The findings in plain types, for JSON."""
        stability = self.model.stability_
        return {
            "method": "ICA" if len(self.runs) == 1 else "GroupICA",
            "runs": [str(run.file or run.name) for run in self.runs],
            "n_volumes": [run.n_volumes for run in self.runs],
            "n_voxels": int(self.model.mask_.sum()),
            "n_components": self.model.n_components_,
            "converged": self.model.converged_,
            "stability": None if stability is None else stability.tolist(),
            **({} if self.removed is None else {"removed": self.removed}),
            "notes": self.notes,
            "warnings": self.warnings,
            "provenance": self.provenance,
        }

    def __repr__(self) -> str:
        return "\n".join([self.headline(), *self.components()])

    def input_files(self) -> list[Path]:
        """The runs and the mask, which no output may replace."""
        return _input_files(self.runs, self.model.mask)

    def write_report(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, command: str | None = None
    ) -> None:
        """Write the report alone."""
        from ..report.volumes import volume_page

        path = Path(path)
        with staged(path.parent, self.input_files(), overwrite) as draft:
            page = volume_page(self, command)
            (draft.folder / path.name).write_text(page, encoding="utf-8", errors="replace")

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        report: bool = False,
        command: str | None = None,
        verbose: bool = False,
    ) -> list[Path]:
        """Write the maps, time courses, mask and model into ``folder``, and return the files' paths.

        For a group, each run also gets its own maps and time courses. With ``report``, ``report.html`` goes
        beside them.
        """
        folder, inputs = Path(folder), self.input_files()
        superseded = [path for path in recorded_output(folder) if not any(map(path.samefile, inputs))]
        with staged(folder, inputs, overwrite, superseded) as draft:
            if len(self.runs) > 1:
                prefixes = [f"{stem}_" for stem in _stems(self.runs)]
                self.run_timecourses = _write_own_components(
                    self.model, self.runs, prefixes, draft.folder, verbose
                )
            with_comment(self.maps, history_line(self.provenance)).to_filename(draft.folder / MAPS)
            write_sidecar(draft.folder / SIDECAR, self.provenance, command)
            write_labelled(draft.folder / TIMECOURSES, self.timecourses)
            if self.model.mask is None:
                self.runs[0].like(self.model.mask_.astype(np.uint8)).to_filename(draft.folder / MASK)
            self.model.save(draft.folder / MODEL)
            if report:
                self.write_report(draft.folder / REPORT, command=command)
            record_output(draft.folder)
        self.notes.extend(replacement_notes(draft.deleted))
        return draft.files


def check_folder(folder: Path, runs: Sequence[Volumes], mask: Any, report: bool, overwrite: bool) -> None:
    """Raise now, before any fit, whatever would keep ``VolumeSeparation.save`` from writing."""
    nearest_folder(folder)
    names = [MAPS, TIMECOURSES, MODEL, SIDECAR, *[MASK] * (mask is None), *[REPORT] * report]
    if len(runs) > 1:
        names += [f"{stem}_{name}" for stem in _stems(runs) for name in (MAPS, TIMECOURSES)]
    require_free([folder / name for name in names], _input_files(runs, mask), overwrite)


def _notes(model: GroupICA, runs: Sequence[Volumes]) -> list[str]:
    """What was done to the runs, and what was assumed of them."""
    steps = ["masked" if model.mask is not None else "masked by their brightness"]
    if model.smoothing_fwhm:
        steps.append(f"smoothed by {model.smoothing_fwhm:g} mm")
    times = {model.t_r or run.t_r for run in runs}
    if model.highpass and None not in times:
        seconds = " or ".join(f"{time:g}" for time in sorted(filter(None, times)))
        steps.append(f"high-passed at {model.highpass:g} Hz (for a repetition time of {seconds} s)")
    notes = [f"The fit saw the volumes {', '.join(steps)}, with each voxel scaled by its noise."]
    if model.highpass and None in times:
        notes.append(
            "A header gives no repetition time, so only a curved trend was removed. "
            f"{argument('rate')} gives the volumes a second."
        )
    if model.n_components == "auto":
        notes.append(
            f"{model.n_components_} components stand above the noise; {argument('n_components')} sets "
            "another number."
        )
    return notes


def separate_runs(
    runs: list[Volumes],
    method: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    highpass: float | None = None,
    rate: float | None = None,
    verbose: bool = False,
) -> VolumeSeparation:
    """Spatial ICA of one run, or group ICA of several. The arguments are those of ``unmix.separate``."""
    if method is not None and estimator_name(method) != "ICA":
        raise ValueError(f"fMRI is separated by the default ICA. Leave {argument('method')} unset.")
    offered: dict[str, Any] = {"verbose": verbose}
    if highpass is not None:
        offered["highpass"] = highpass
    if rate is not None:
        offered["t_r"] = 1 / require_positive(rate, "rate")
    model = with_parameters(GroupICA(), parameters or {}, **offered)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        model.fit(runs)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=3)
    return VolumeSeparation(model, runs, _notes(model, runs), [str(warning.message) for warning in caught])


def apply_to_runs(
    model: Any, model_file: Path, runs: Sequence[Volumes] | None, folder: Path, overwrite: bool, verbose: bool
) -> list[Path]:
    """Write each run's own version of a model's maps, and their time courses."""
    if not isinstance(model, GroupICA):
        raise ValueError(f"{model_file} holds a {type(model).__name__}, which was not fitted on fMRI.")
    if runs is None:
        raise ValueError(f"{model_file} holds maps of fMRI, and takes NIfTI runs.")
    prefixes = [""] if len(runs) == 1 else [f"{stem}_" for stem in _stems(runs)]
    inputs = [model_file, *_input_files(runs, None)]
    targets = [folder / f"{prefix}{name}" for prefix in prefixes for name in (MAPS, TIMECOURSES)]
    require_free(targets, inputs, overwrite)
    with staged(folder, inputs, overwrite) as draft:
        _write_own_components(model, runs, prefixes, draft.folder, verbose)
        hashed = [*_hashed(runs, None), *hashed_files([model_file])]
        write_sidecar(draft.folder / SIDECAR, record("apply", model, hashed, {}))
    return draft.files


class VolumeCleaning(VolumeSeparation):
    """The result of ``unmix.clean`` for fMRI.

    Attributes
    ----------
    removed : list of int
        The components that are regressed out.
    model : GroupICA
    """

    @property
    def image(self) -> Any:
        """The cleaned run, as a nibabel image."""
        model, removed = self.model, self.removed or []
        return regress_out(self.runs[0], self.timecourses, removed, highpass=model.highpass, t_r=model.t_r)

    def save(  # type: ignore[override]
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        report: bool = False,
        command: str | None = None,
    ) -> list[Path]:
        """Write the cleaned run as NIfTI. With ``report``, ``NAME.report.html`` goes beside it."""
        path = Path(path)
        check_file(path, self.runs, self.model.mask, report, overwrite)
        earlier = _report_beside(path)
        stale = [earlier] if overwrite and path.exists() and is_report(earlier) else []
        with staged(path.parent, self.input_files(), overwrite, stale) as draft:
            with_comment(self.image, history_line(self.provenance)).to_filename(draft.folder / path.name)
            write_sidecar(draft.folder / sidecar_path(path).name, self.provenance, command)
            if report:
                self.write_report(draft.folder / _report_beside(path).name, command=command)
        self.notes.extend(replacement_notes(draft.deleted))
        return draft.files


def _report_beside(path: Path) -> Path:
    return path.with_name(f"{nifti_stem(path.name)}.{REPORT}")


def check_file(path: Path, runs: Sequence[Volumes], mask: Any, report: bool, overwrite: bool) -> None:
    """Raise now, before any fit, whatever would keep ``VolumeCleaning.save`` from writing."""
    if not is_nifti(path):
        raise ValueError(f"The output keeps the input's format. Name it {path.with_suffix('.nii.gz')}.")
    nearest_folder(path.parent)
    targets = [path, sidecar_path(path), *[_report_beside(path)] * report]
    require_free(targets, _input_files(runs, mask), overwrite)


def clean_run(runs: list[Volumes], remove: int | Iterable[int] | None, **settings: Any) -> VolumeCleaning:
    """Separate a run as ``separate_runs`` does with these ``settings``, and choose what to regress out."""
    if len(runs) > 1:
        raise ValueError("Each run of fMRI has components of its own. Clean one at a time.")
    if remove is None:
        raise ValueError(
            f"The artefacts of fMRI are not recognised automatically. Separate {runs[0].name}, look at the "
            f"report, and name its components with {argument('remove=')}."
        )
    found = separate_runs(runs, **settings)
    found.notes.append("The output is not smoothed, filtered or masked.")
    found.removed = component_numbers(remove, found.model.n_components_)
    return VolumeCleaning(**vars(found))
