"""What all commands share: the options for reading, errors in plain words, and ``--json``.

A command takes ``as_json: Json``, ends with ``show``, and lets errors rise: ``PlainErrors``
turns a user's mistake into one message and exit status 1. Commands import the library inside their
bodies, which keeps ``--help`` quick.
"""

import json
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from ..._utils.plain import plain_json
from ..._utils.progress import progress_bar
from ..._utils.wording import explained, printable, shell_wording

if TYPE_CHECKING:
    from ...io import Recording


def _reading(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Reading", show_default=False)


Inputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="INPUT...", help="A recording, one sound or image for each channel, or runs of fMRI."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, for scripts.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output of an earlier run.")]
Report = Annotated[bool, typer.Option("--report/--no-report", help="Write the HTML report.")]

Channels = Annotated[str | None, _reading(help="Use only these: names, or numbers from 0.", metavar="A,B")]
Ignore = Annotated[str | None, _reading(help="Leave these channels or columns out.", metavar="A,B")]
Variable = Annotated[
    str | None, _reading("--variable", "--sheet", help="The matrix or sheet to read.", metavar="NAME")
]
Transpose = Annotated[bool, _reading("--transpose", help="The rows are the channels.")]
Decimal = Annotated[str | None, _reading(help="The table's decimal mark, if in doubt.", metavar=".|,")]
Rate = Annotated[float | None, _reading(help="The sampling rate of a table or array.", metavar="HZ")]
ImageShape = Annotated[str | None, _reading(help="The array's samples are pixels.", metavar="ROWS,COLUMNS")]

_MISTAKES = (ValueError, OSError, ModuleNotFoundError, MemoryError)


def split(text: str | None) -> list[str]:
    """The items of a comma-separated option."""
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def whole_numbers(text: str, option: str) -> list[int]:
    """The numbers of a comma-separated option."""
    if not all(item.isdecimal() for item in split(text)):
        raise ValueError(f"{option} takes whole numbers separated by commas, not {text!r}.")
    return [int(item) for item in split(text)]


def read_input(
    inputs: list[Path],
    channels: str | None = None,
    ignore: str | None = None,
    image_shape: str | None = None,
    **options: Any,
) -> "Recording":
    """``unmix.read``, given the options as they were typed."""
    if image_shape is not None:
        options["image_shape"] = tuple(whole_numbers(image_shape, "--image-shape"))
        if len(options["image_shape"]) != 2:
            raise ValueError(f"--image-shape takes rows and columns, such as 100,100, not {image_shape!r}.")
    with progress_bar("Reading", on_terminal()):
        from ...io import read

        return read(inputs, channels=split(channels) or None, ignore=split(ignore), preload=False, **options)


def on_terminal() -> bool:
    """Whether anybody would see a progress bar."""
    return sys.stderr.isatty()


def command_line(context: typer.Context) -> str:
    """The command of this run, for the report. Paths lose their folders, which may name a patient."""
    words = context.meta["unmix.arguments"]

    def shortened(before: str, word: str) -> str:
        prefix = r"[\w-]+=" if before == "--set" else r"--set=[\w-]+=|--[\w-]+=|-o(?=.)"
        joined = re.match(prefix, word)
        option, value = (joined[0], word[joined.end() :]) if joined else ("", word)
        is_path = (option or before).rstrip("=") in ("-o", "--output") or os.path.lexists(Path(value).parent)
        return option + (Path(value).name or value) if is_path else word

    return shlex.join(["unmix", *map(shortened, ["", *words], words)])


def show(result: dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    """Print ``result`` for a script, or ``lines`` for a person."""
    if as_json:
        print(json.dumps(plain_json(result), indent=2))
    else:
        print(printable("\n".join(lines)))


def _complain(message: object) -> None:
    print(f"unmix: {printable(str(message))}", file=sys.stderr)


class PlainErrors(TyperGroup):
    """Shows errors and warnings as sentences, without tracebacks or source lines."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["unmix.arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with warnings.catch_warnings(), shell_wording():
            warnings.showwarning = lambda message, *_, **__: _complain(f"warning: {message}")
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise
            except _MISTAKES as error:
                _complain(explained(error))
                raise typer.Exit(1) from error
