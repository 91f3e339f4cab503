"""``index.html``: a row for each recording of a study."""

import os
from pathlib import Path
from urllib.parse import quote

from ..cleaning_text import NOUNS
from ..components_table import table_path
from ..file_names import report_path
from ..report.drawing import template
from .job import Job, Outcome
from .ledger import replace_file

INDEX = "index.html"


def headline(outcomes: list[Outcome], n_unfinished: int = 0) -> str:
    """How many recordings are clean, need a look, and failed."""
    n_clean = sum(bool(outcome.output) for outcome in outcomes)
    n_failed = sum(outcome.status == "failed" for outcome in outcomes)
    n_odd = sum(bool(outcome.needs_a_look) for outcome in outcomes)
    total = n_clean + n_failed + n_unfinished
    share = f"{n_clean} of {total}" if n_clean < total else total
    sentences = [f"Cleaned {share} recording{'s' * (total != 1)}."]
    if n_odd:
        sentences.append(f"{n_odd} need{'s' * (n_odd == 1)} a look.")
    if n_failed:
        sentences.append(f"{n_failed} failed.")
    return " ".join(sentences)


def _links(derivatives: Path, output: Path) -> dict[str, str]:
    """The addresses of a recording's files, by what they are."""
    files = {"report": report_path(output), "table": table_path(output), "data": output}
    return {
        word: quote(os.fsencode(path.as_posix()))
        for word, path in files.items()
        if (derivatives / path).exists()
    }


def write_index(job: Job, outcomes: list[Outcome], unfinished: list[str]) -> None:
    """Write the page. The ``unfinished`` are those that an interrupted run did not reach."""
    page = template("study.html").render(
        headline=headline(outcomes, len(unfinished)),
        rows=[(outcome, _links(job.output, Path(outcome.output))) for outcome in outcomes if outcome.output],
        failed=[outcome for outcome in outcomes if outcome.status == "failed"],
        skipped=[outcome for outcome in outcomes if outcome.status == "skipped"],
        unfinished=unfinished,
        nouns=NOUNS | {"other": "as asked", "clipping": "clipping"},
        command=job.command,
        version=job.version,
    )
    replace_file(job.output / INDEX, page.encode(errors="replace"))
