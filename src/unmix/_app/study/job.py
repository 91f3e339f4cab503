"""What a worker is told of a study, and what it tells of each recording."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

Status = Literal["cleaned", "reviewed", "up to date", "skipped", "failed"]


@dataclass(frozen=True)
class Job:
    """A study to clean. ``options`` are those of ``unmix.read`` and ``unmix.clean``, in JSON's types."""

    root: Path
    output: Path
    options: dict[str, Any]
    version: str
    report: bool = True
    overwrite: bool = False
    reviewed: bool = False
    command: str | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """What an earlier result must have been made with, to serve."""
        return self.options | {"version": self.version}


@dataclass(frozen=True)
class Outcome:
    """What became of one file of a study.

    Attributes
    ----------
    source : str
        Its path within the study.
    status : {"cleaned", "reviewed", "up to date", "skipped", "failed"}
        A file is skipped if it is no EEG or MEG.
    reason : str
        Why it was skipped, or failed.
    output : str
        The path of the cleaned recording within the derivatives.
    summary : dict
        Its figures, as ``index.html`` shows them.
    needs_a_look : list of str
        How it is unlike the others, or doubtful in itself.
    """

    source: str
    status: Status
    reason: str = ""
    output: str = ""
    summary: dict[str, Any] = field(default_factory=dict)
    needs_a_look: list[str] = field(default_factory=list)


class Step(NamedTuple):
    """What a worker has begun, such as "reading", and with which recordings."""

    doing: str
    sources: list[str]


Tell = Callable[[Step | Outcome], None]
