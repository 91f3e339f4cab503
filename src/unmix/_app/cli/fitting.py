"""What the commands that fit a model share: their options, and how they show the findings."""

import ast
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..methods import short_names
from .conventions import show, split

if TYPE_CHECKING:
    from ..findings import Findings
    from ..maps.volumes import VolumeSeparation


def _fitting(*names: str, help: str, metavar: str, **checks: Any) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel="Fitting", show_default=False, **checks
    )


def _checked_components(text: str | None) -> str | None:
    value = None if text is None else _value(text)
    is_count = type(value) is int and value > 0
    is_share = type(value) is float and 0 < value < 1
    if not (is_count or is_share or value in (None, "auto")):
        raise typer.BadParameter(f"{text} is no count from 1, share between 0 and 1, or auto.")
    return text


Method = Annotated[
    str | None, _fitting("--method", "-m", help=f"{', '.join(short_names())}.", metavar="NAME")
]
Components = Annotated[
    str | None,
    _fitting(
        "--components",
        "-n",
        help="How many sources; for most methods the rank. ICA also takes auto, or a share of the variance.",
        metavar="COUNT|auto|0.9",
        callback=_checked_components,
    ),
]
Settings = Annotated[
    list[str] | None,
    _fitting("--set", help="A parameter of the method; repeat as needed.", metavar="NAME=VALUE"),
]
Highpass = Annotated[
    float | None,
    _fitting(help="Fit on a copy filtered so. By default 1 for EEG and MEG, else 0.", metavar="HZ", min=0),
]
Segments = Annotated[
    str | None,
    _fitting(help="For time-contrastive: how many, or the column of their labels.", metavar="COUNT|COLUMN"),
]


def _value(text: str) -> Any:
    """A number, boolean, None or list as Python writes it; words stay words."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return split(text) if "," in text else text


def parameters_of(settings: list[str] | None, components: str | None) -> dict[str, Any]:
    parameters: dict[str, Any] = {} if components is None else {"n_components": _value(components)}
    for setting in settings or []:
        name, equals, text = setting.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, such as max_iter=500, not {setting!r}.")
        parameters[name.strip().replace("-", "_")] = _value(text.strip())
    return parameters


def wrote(files: list[Path]) -> str:
    names = [path.name for path in files]
    sources = [name for name in names if name.startswith("source_")]
    if len(sources) > 3:
        names = [f"{sources[0]} to {sources[-1]}", *(name for name in names if name not in sources)]
    own = [name for name in names if name.endswith(("_maps.nii.gz", "_timecourses.tsv"))]
    if len(own) > 4:
        names = [*(name for name in names if name not in own), "and each run's own maps and time courses"]
    folder = files[0].parent
    return f"Wrote {', '.join(names)}{'' if folder == Path() else f' in {folder}'}."


def show_findings(
    findings: "Findings | VolumeSeparation", files: list[Path], as_json: bool, diagnosis: bool = True
) -> None:
    lines = [findings.headline(), *findings.components(), *findings.notes]
    if diagnosis and findings.diagnosis is not None:
        lines += ["", str(findings.diagnosis), ""]
    elif findings.diagnosis is not None and findings.diagnosis.shortage:
        lines.append(findings.diagnosis.shortage)
    show(findings.to_dict() | {"files": files}, [*lines, wrote(files)], as_json)
