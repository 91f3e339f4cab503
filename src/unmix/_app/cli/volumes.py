"""The ``separate``, ``clean`` and ``apply`` commands, given NIfTI input."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .conventions import command_line, on_terminal, show
from .fitting import show_findings, wrote

Mask = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The voxels to analyse. By default, the bright ones.", rich_help_panel="fMRI"
    ),
]
Smoothing = Annotated[
    float | None,
    typer.Option(
        metavar="MM", min=0, help="The kernel's FWHM; 6 by default, 0 for none.", rich_help_panel="fMRI"
    ),
]

_FOR_RUNS = {
    "output",
    "report",
    "overwrite",
    "as_json",
    "method",
    "components",
    "settings",
    "highpass",
    "rate",
    "mask",
    "smoothing",
    "remove",
}


def takes_runs(context: typer.Context, inputs: list[Path]) -> bool:
    """Whether the inputs are NIfTI. Options that do not go with the answer are refused."""
    from ...io import is_nifti

    nifti = any(map(is_nifti, inputs))
    for option in context.command.params:
        if option.param_type_name != "option" or context.params[option.name or ""] == option.default:
            continue
        if nifti and option.name not in _FOR_RUNS:
            raise ValueError(f"{option.opts[0]} does not go with NIfTI input.")
        if not nifti and option.name in ("mask", "smoothing"):
            raise ValueError(f"{option.opts[0]} goes with NIfTI input.")
    return nifti


def _settings(options: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
    given = {"mask": options["mask"], "smoothing_fwhm": options["smoothing"]}
    parameters = parameters | {name: value for name, value in given.items() if value is not None}
    shared = {name: options[name] for name in ("method", "highpass", "rate")}
    return shared | {"parameters": parameters, "verbose": on_terminal()}


def separate_runs(
    context: typer.Context, inputs: list[Path], output: Path, parameters: dict[str, Any]
) -> None:
    from ..maps import volumes

    options, runs = context.params, volumes.runs_of(inputs) or []
    report, overwrite, settings = options["report"], options["overwrite"], _settings(options, parameters)
    volumes.check_folder(output, runs, settings["parameters"].get("mask"), report, overwrite)
    found = volumes.separate_runs(runs, **settings)
    files = found.save(
        output, report=report, overwrite=overwrite, command=command_line(context), verbose=on_terminal()
    )
    show_findings(found, files, options["as_json"])


def clean_run(
    context: typer.Context,
    inputs: list[Path],
    output: Path,
    remove: list[int] | None,
    parameters: dict[str, Any],
) -> None:
    from ..maps import volumes

    options, runs = context.params, volumes.runs_of(inputs) or []
    report, overwrite, settings = options["report"], options["overwrite"], _settings(options, parameters)
    volumes.check_file(output, runs, settings["parameters"].get("mask"), report, overwrite)
    found = volumes.clean_run(runs, remove, **settings)
    files = found.save(output, report=report, overwrite=overwrite, command=command_line(context))
    show_findings(found, files, options["as_json"])


def apply_to_runs(
    context: typer.Context, model: Any, model_file: Path, inputs: list[Path], output: Path
) -> None:
    from ..maps import volumes

    options, runs = context.params, volumes.runs_of(inputs)
    files = volumes.apply_to_runs(model, model_file, runs, output, options["overwrite"], on_terminal())
    count, whom = model.n_components_, inputs[0].name if len(inputs) == 1 else f"{len(inputs)} runs"
    headline = f"Applied the {count} maps of {model_file.name} to {whom}, by dual regression."
    show(
        {"method": "GroupICA", "n_components": count, "files": files},
        [headline, wrote(files)],
        options["as_json"],
    )
