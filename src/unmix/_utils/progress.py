"""The progress bar behind every ``verbose``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

Progress = Callable[[str | float], None]
"""Takes a few words on where a solver stands, once a step; or the share of a pass that is done."""

_TITLE_WIDTH = 20  # so that the bars of a job's stages stand below each other


def silent(status: str | float) -> None:
    """Show nothing."""


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Progress]:
    """Yield a callback that advances a bar on standard error, if ``shown``. Its clock runs by itself."""
    if not shown:
        yield silent
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(20),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=console.Console(stderr=True),
    ) as bar:
        task = bar.add_task(title.ljust(_TITLE_WIDTH), total=None, status="")
        steps = count(1)

        def advance(status: str | float) -> None:
            if isinstance(status, str):
                bar.update(task, status=f"step {next(steps)}  {status}")
            else:  # a bar that is full would stop its clock
                bar.update(task, total=1, completed=min(status, 0.999), status=f"{status:.0%}")

        yield advance
        bar.update(task, total=1, completed=1)
