"""The ``clean`` command, given a folder."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..study.starting import start_importing
from .conventions import show


def _study(*names: str, help: str, metavar: str | None = None, **checks: Any) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel="A folder", show_default=False, **checks
    )


SharedFit = Annotated[
    bool, _study("--shared-fit/--no-shared-fit", help="Give the runs of a session one fit, as by default.")
]
Jobs = Annotated[
    int | None,
    _study("--jobs", "-j", help="Sessions at once. By default one a core, up to 8.", metavar="COUNT", min=1),
]
Dask = Annotated[str | None, _study(help="Work on the Dask cluster of this scheduler.", metavar="ADDRESS")]


def is_study(path: Path) -> bool:
    """Whether ``path`` is a folder of recordings. Some formats are folders themselves."""
    from ...io import eeg_file_kind

    return path.is_dir() and not eeg_file_kind(path)


def clean_folder(folder: Path, output: Path, as_json: bool, **options: Any) -> None:
    """Clean a study. The exit status is 1 if a recording failed, or if none was found."""
    if options["jobs"] != 1 and options["dask"] is None:
        start_importing()
    from ..study.folder import clean_study

    study = clean_study(folder, output, verbose=True, **options)
    show(study.to_dict(), study.lines(), as_json)
    if study.failed or not any(outcome.output for outcome in study.recordings):
        raise typer.Exit(1)
