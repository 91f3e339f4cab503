"""The ``clean`` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..._utils.progress import progress_bar
from ..file_names import model_path
from ..methods import estimator_name
from . import study, volumes
from .conventions import (
    Channels,
    Decimal,
    Ignore,
    Json,
    Overwrite,
    Rate,
    Report,
    Transpose,
    Variable,
    command_line,
    on_terminal,
    read_input,
    split,
    whole_numbers,
)
from .fitting import Components, Highpass, Method, Settings, parameters_of, show_findings


def _choosing(help: str, metavar: str | None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Choosing", show_default=False)


def _describing(help: str, metavar: str) -> Any:
    return typer.Option(
        help=help, metavar=metavar, rich_help_panel="What the file does not say", show_default=False
    )


def _numbers(text: str | None, option: str) -> list[int] | None:
    return None if text is None else [] if text.lower() == "none" else whole_numbers(text, option)


def _for_channels(text: str | None, option: str) -> str | list[str] | dict[str, str] | None:
    """One word, a list of them, or pairs."""
    if text is None:
        return None
    items = split(text)
    if not any("=" in item for item in items):
        return items[0] if len(items) == 1 and option == "--types" else items
    if not all("=" in item for item in items):
        raise ValueError(f"{option} takes either a list or pairs such as A=B, and {text!r} mixes them.")
    return {channel.strip(): word.strip() for channel, _, word in (item.rpartition("=") for item in items)}


def clean(
    context: typer.Context,
    recording: Annotated[
        Path,
        typer.Argument(metavar="INPUT", help="An EEG or MEG recording, a folder of them, or a run of fMRI."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A file of the input's format, or FIF. For a folder, a folder.",
        ),
    ],
    remove: Annotated[
        str | None,
        _choosing("Remove these components whole; and nothing else, unless with --artifacts.", "0,3|none"),
    ] = None,
    keep: Annotated[str | None, _choosing("Take nothing through these components.", "0,3")] = None,
    artifacts: Annotated[
        str | None,
        _choosing("Which of eye, heart, muscle, line and electrode go. By default all.", "eye,heart"),
    ] = None,
    subtract: Annotated[
        str | None,
        _choosing("Only each artefact's own course (the default), or whole components.", "targeted|whole"),
    ] = None,
    interpolate: Annotated[bool | None, _choosing("Rebuild bad channels from the good ones.", None)] = None,
    model: Annotated[
        Path | None,
        _choosing("An earlier run's model: no refit, and its options unless others are given.", "FILE"),
    ] = None,
    reviewed: Annotated[
        bool,
        typer.Option(
            "--reviewed",
            help="Apply the edited NAME_components.tsv of an earlier run, without a refit.",
            rich_help_panel="Choosing",
        ),
    ] = False,
    shared_fit: study.SharedFit = True,
    jobs: study.Jobs = None,
    dask: study.Dask = None,
    report: Report = True,
    overwrite: Overwrite = False,
    as_json: Json = False,
    method: Method = None,
    components: Components = None,
    settings: Settings = None,
    highpass: Highpass = None,
    channels: Channels = None,
    ignore: Ignore = None,
    variable: Variable = None,
    transpose: Transpose = False,
    decimal: Decimal = None,
    rate: Rate = None,
    names: Annotated[str | None, _describing("The channels' names: all, or some.", "Fp1,Fp2|OLD=NEW")] = None,
    types: Annotated[
        str | None,
        _describing("eeg, eog, ecg, emg, misc...: one for all, one each, or some.", "eeg|NAME=TYPE"),
    ] = None,
    montage: Annotated[
        str | None, _describing("Electrode positions: a file, or one of MNE's.", "NAME|FILE")
    ] = None,
    mains: Annotated[
        float | None, _describing("The mains frequency. By default 50 or 60, as found.", "HZ")
    ] = None,
    mask: volumes.Mask = None,
    smoothing: volumes.Smoothing = None,
) -> None:
    """Write the same recording without its eye, heart, muscle, line and electrode artefacts."""
    removed, kept = _numbers(remove, "--remove"), _numbers(keep, "--keep")
    parameters, method = parameters_of(settings, components), estimator_name(method or "ICA")
    if volumes.takes_runs(context, [recording]):
        return volumes.clean_run(context, [recording], output, removed, parameters)
    reading: dict[str, Any] = {"variable": variable, "transpose": transpose, "decimal": decimal}
    options: dict[str, Any] = {
        "remove": removed,
        "keep": kept,
        "artifacts": artifacts,
        "subtract": subtract,
        "interpolate": interpolate,
        "names": _for_channels(names, "--names"),
        "types": _for_channels(types, "--types"),
        "montage": montage,
        "mains": mains,
        "rate": rate,
        "method": method,
        "parameters": parameters,
        "highpass": highpass,
    }
    if study.is_study(recording):
        options |= reading | {"channels": split(channels) or None, "ignore": split(ignore), "model": model}
        options |= {"shared_fit": shared_fit, "jobs": jobs, "dask": dask, "command": command_line(context)}
        return study.clean_folder(
            recording, output, as_json, reviewed=reviewed, report=report, overwrite=overwrite, **options
        )
    if jobs or dask:
        raise ValueError(f"--jobs and --dask are for a folder of recordings, and {recording} is none.")
    original = read_input([recording], channels, ignore, rate=rate, **reading)

    with progress_bar("Loading libraries", on_terminal()):
        from .. import clean as cleaning
        from ..cleaned import check_output
        from ..components_table import table_path

    check_output(output, original, report, overwrite, reviewed)
    result = cleaning.clean(
        original,
        model=model or (model_path(output) if reviewed else None),
        reviewed=table_path(output) if reviewed else None,
        diagnose=report,
        verbose=on_terminal(),
        **options,
    )
    assert isinstance(result, cleaning.Cleaning)
    files = result.save(
        output,
        overwrite=overwrite or reviewed,
        report=report,
        model=True,
        command=command_line(context),
        verbose=on_terminal(),
    )
    show_findings(result, files, as_json, diagnosis=False)
