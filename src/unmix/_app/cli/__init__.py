"""The ``unmix`` command: arguments and printing only."""

import gc
import io
import signal
import sys
from typing import Annotated

import typer

from ... import __version__
from .clean import clean
from .commands import apply, demo, separate
from .conventions import PlainErrors
from .dependence import test

app = typer.Typer(
    cls=PlainErrors,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo)
app.command()(separate)
app.command()(clean)
app.command()(apply)
app.command()(test)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"unmix {__version__}")
        raise typer.Exit


@app.callback()
def _unmix(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Separate mixed recordings into their sources, and say how far each can be trusted."""


_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _leave(number: int, _: object) -> None:
    """Leave by an exception, so that unfinished output is cleared away. A closed terminal signals twice."""
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> None:
    """Run the command line."""
    for number in _ENDINGS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _leave)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing the numerical libraries makes a million objects and little garbage. Searching them
    # for cycles, then and at exit, would take a tenth of a short run.
    gc.set_threshold(200_000)
    try:
        app(prog_name="unmix")
    finally:
        gc.freeze()
