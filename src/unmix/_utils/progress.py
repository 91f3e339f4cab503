"""The progress bar behind every estimator's ``verbose``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str], None]
"""A solver calls this once a step, with a few words on where it stands."""


def silent(status: str) -> None:
    """Show nothing."""


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Progress]:
    """Yield a callback that advances a bar on standard error, if ``shown``."""
    if not shown:
        yield silent
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn(title, markup=False),
        progress.BarColumn(),
        progress.TextColumn("step {task.completed}  {task.description}", markup=False),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda status: bar.update(task, advance=1, description=status)
