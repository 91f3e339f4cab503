"""The ``clean`` command."""

from pathlib import Path
from typing import Annotated

import typer

from ..methods import estimator_name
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
    whole_numbers,
)
from .fitting import Components, Highpass, Method, Settings, parameters_of, show_findings


def clean(
    context: typer.Context,
    recording: Annotated[Path, typer.Argument(metavar="INPUT", help="An EEG or MEG recording.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A file of the input's format, or FIF.")
    ],
    remove: Annotated[
        str | None,
        typer.Option(metavar="0,3|none", help="Remove these components, not the automatic choice."),
    ] = None,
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
) -> None:
    """Write the same recording, in the same format, without eye and heart artefacts."""
    chosen = None if remove is None else [] if remove.lower() == "none" else whole_numbers(remove, "--remove")
    parameters, method = parameters_of(settings, components), estimator_name(method or "ICA")
    original = read_input(
        [recording], channels, ignore, variable=variable, transpose=transpose, decimal=decimal, rate=rate
    )

    from .. import clean as cleaning

    cleaning.check_output(output, original, report, overwrite)
    result = cleaning.clean(
        original,
        chosen,
        method=method,
        parameters=parameters,
        highpass=highpass,
        diagnose=report,
        verbose=on_terminal(),
    )
    files = result.save(output, overwrite=overwrite, report=report, command=command_line(context))
    show_findings(result, files, as_json, diagnosis=False)
