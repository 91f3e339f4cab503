"""The commands: separate, apply and demo."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from ..._utils.progress import progress_bar
from ..file_names import MODEL
from ..methods import estimator_name
from . import volumes
from .conventions import (
    Channels,
    Decimal,
    Ignore,
    ImageShape,
    Inputs,
    Json,
    Overwrite,
    Rate,
    Report,
    Transpose,
    Variable,
    command_line,
    on_terminal,
    read_input,
    show,
)
from .fitting import Components, Highpass, Method, Segments, Settings, parameters_of, show_findings, wrote

Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")]
Format = Annotated[
    str | None, typer.Option(metavar="csv|npy", help="Write the sources like this, not in the input's kind.")
]


def separate(
    context: typer.Context,
    inputs: Inputs,
    output: Folder,
    format: Format = None,
    report: Report = True,
    overwrite: Overwrite = False,
    as_json: Json = False,
    method: Method = None,
    components: Components = None,
    settings: Settings = None,
    segments: Segments = None,
    highpass: Highpass = None,
    channels: Channels = None,
    ignore: Ignore = None,
    variable: Variable = None,
    transpose: Transpose = False,
    decimal: Decimal = None,
    rate: Rate = None,
    image_shape: ImageShape = None,
    mask: volumes.Mask = None,
    smoothing: volumes.Smoothing = None,
) -> None:
    """Find a recording's sources. Write them in its own kind, with the model and a report."""
    parameters, column = parameters_of(settings, components), None
    if volumes.takes_runs(context, inputs):
        return volumes.separate_runs(context, inputs, output, parameters)
    method = method if method is None else estimator_name(method)
    if segments is not None and method != "TimeContrastiveICA":
        raise ValueError("--segments goes with --method time-contrastive.")
    if segments is not None and segments.isdecimal():
        parameters["n_segments"] = int(segments)
    elif segments is not None:
        column, ignore = segments, f"{ignore or ''},{segments}"
    recording = read_input(
        inputs,
        channels,
        ignore,
        image_shape,
        variable=variable,
        transpose=transpose,
        decimal=decimal,
        rate=rate,
    )

    with progress_bar("Loading libraries", on_terminal()):
        from .. import separate as separation

    separation.check_output(output, recording, format, report, overwrite)
    verbose = on_terminal()
    findings = separation.separate(
        recording, method=method, parameters=parameters, highpass=highpass, segments=column, verbose=verbose
    )
    assert isinstance(findings, separation.Separation)
    files = findings.save(
        output,
        format=format,
        report=report,
        overwrite=overwrite,
        command=command_line(context),
        verbose=verbose,
    )
    show_findings(findings, files, as_json)


def apply(
    context: typer.Context,
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="An earlier run's model.npz, or its folder.")
    ],
    inputs: Inputs,
    output: Folder,
    format: Format = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    channels: Channels = None,
    ignore: Ignore = None,
    variable: Variable = None,
    transpose: Transpose = False,
    decimal: Decimal = None,
    image_shape: ImageShape = None,
) -> None:
    """Separate a new recording with a saved model. Named channels are matched by name."""
    from ..._base import Separator
    from ..._model_file import load_model
    from .. import separate as separation

    model = model / MODEL if model.is_dir() else model
    fitted = load_model(model)
    if volumes.takes_runs(context, inputs) or not isinstance(fitted, Separator):
        return volumes.apply_to_runs(context, fitted, model, inputs, output)
    recording = read_input(
        inputs, channels, ignore, image_shape, variable=variable, transpose=transpose, decimal=decimal
    )
    recording = replace(recording, paths=(*recording.paths, model))
    files, notes = separation.apply(
        fitted, recording, output, format=format, overwrite=overwrite, verbose=on_terminal()
    )
    method, n_sources = type(fitted).__name__, fitted.n_components_
    result = {"method": method, "n_samples": len(recording.data), "n_components": n_sources, "notes": notes}
    headline = f"Applied {model.name} ({method}, {n_sources} sources) to {recording.name}."
    show(result | {"files": files}, [headline, *notes, wrote(files)], as_json)


def demo(
    context: typer.Context,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="By default, a new folder unmix-demo."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Draw another mixture.")] = 0,
    report: Report = True,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Mix made-up signals, separate them, and compare the result with FastICA's."""
    from ..demo import demonstrate

    folders = (Path("unmix-demo" if number == 1 else f"unmix-demo-{number}") for number in count(1))
    output = output or next(folder for folder in folders if overwrite or not folder.exists())
    findings, scores = demonstrate(seed)
    files = findings.save(output, report=report, overwrite=overwrite, command=command_line(context))
    ours, peer = scores.values()
    lines = [
        "Five made-up signals, mixed at random and separated by unmix and by scikit-learn's FastICA.",
        "",
        f"{'Signal-to-interference ratio':30}{'unmix':>10}{'FastICA':>10}",
        *(f"  {name:28}{ours.sir[name]:7.1f} dB{peer.sir[name]:7.1f} dB" for name in ours.sir),
        f"{'Amari error (0 is perfect)':30}{ours.amari_error:10.4f}{peer.amari_error:10.4f}",
        "",
        wrote(files),
    ]
    accuracy = {name: score._asdict() for name, score in scores.items()}
    show(findings.to_dict() | {"accuracy": accuracy, "files": files}, lines, as_json)
