"""The progress over a study, on standard error: a bar on a terminal, and otherwise a line a recording."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import console, progress, table

from ..._utils.wording import quoted
from .job import Outcome, Step, Tell

# The share of a recording's time that has passed when each step starts.
_SHARES = {"reading": 0.05, "fitting": 0.1, "cleaning": 0.4, "writing": 0.8}


@contextmanager
def study_progress(sources: list[str], shown: bool) -> Iterator[Tell]:
    """Yield the function that is to be told of each step and outcome."""
    finished, shares = set[str](), dict.fromkeys(sources, 0.0)
    on_terminal = shown and sys.stderr.isatty()
    bar = progress.Progress(
        progress.TextColumn(f"{{task.fields[count]}} of {len(sources)}"),
        progress.BarColumn(20),
        progress.TimeElapsedColumn(),
        progress.TextColumn(
            "{task.description}", markup=False, table_column=table.Column(no_wrap=True, ratio=1)
        ),
        console=console.Console(stderr=True),
        expand=True,
        transient=True,
    )
    task = bar.add_task("", total=len(sources), count=0)

    def show(news: Step | Outcome) -> None:
        if isinstance(news, Step):
            shares.update({source: max(shares[source], _SHARES[news.doing]) for source in news.sources})
            bar.update(task, description=f"{news.doing} {quoted(news.sources, 2)}")
        else:
            finished.add(news.source)
            shares[news.source] = 1
            if shown and not on_terminal:
                line = f"{len(finished)} of {len(sources)}: {news.source!r} {news.status}"
                print(line, file=sys.stderr, flush=True)
        bar.update(task, completed=sum(shares.values()), count=len(finished))

    with bar if on_terminal else nullcontext():
        yield show
