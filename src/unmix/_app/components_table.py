"""The table of components that the user edits: writing it, sparing it, and reading the decisions back.

Its last column, ``fit``, ties it to one model, since another fit numbers its components differently. As
unmix writes it, that cell also ends in a checksum of the table, by which an edit is known.
"""

import glob
import hashlib
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.wording import argument, enumerated
from ..eeg import Label
from ..io import read_named_rows
from .file_names import bare_name

COLUMNS = ("component", "class", "score", "status", "fit")
_CHECKSUM = re.compile(rb"-[0-9a-f]{8}$", re.MULTILINE)
_DOWNLOADED_AGAIN = re.compile(r"\(\d+\)\.tsv$")
_NUMBER = re.compile(r"(\d{1,9})(?:[.,]0*)?")  # a spreadsheet may add decimals


def table_path(output: Path) -> Path:
    """``clean_components.tsv`` for ``clean.edf``. In a BIDS name, "components" takes the suffix's place."""
    stem = re.sub(r"^(sub-.+)_(?:eeg|ieeg|meg)$", r"\1", bare_name(output))
    return output.with_name(f"{stem}_components.tsv")


def fit_name(model: Any) -> str:
    """A short name for a fit. It starts with a word, so that no spreadsheet takes it for a number."""
    weights = np.ascontiguousarray(model.components_)
    return f"fit{hashlib.sha256(weights.tobytes()).hexdigest()[:8]}"


def table_rows(model: Any, labels: Sequence[Label | None], bad: Collection[int]) -> list[list[str]]:
    """The cells of each component. None comes from the user's file, so none can be a formula."""
    fit = fit_name(model)
    return [
        [
            str(k),
            *(("other", "n/a") if label is None else (label.kind, f"{label.score:.2f}")),
            "bad" if k in bad else "good",
            fit,
        ]
        for k, label in enumerate(labels)
    ]


def _with_checksum(content: bytes) -> bytes:
    header, *rows = content.splitlines() or [b""]
    ending = b"-%s\n" % hashlib.sha256(content).hexdigest()[:8].encode()
    return header + b"\n" + b"".join(row + ending for row in rows)


def write_table(
    path: Path, model: Any, labels: Sequence[Label | None], bad: Collection[int], reviewed: bool = False
) -> None:
    """Write the table. One that holds ``reviewed`` decisions counts as edited from the start."""
    content = "".join("\t".join(row) + "\n" for row in [COLUMNS, *table_rows(model, labels, bad)]).encode()
    path.write_bytes(content if reviewed else _with_checksum(content))


def is_edited(path: Path) -> bool:
    """Whether there is a file at ``path`` that is anything but a table just as unmix wrote it."""
    if not path.is_file():
        return False
    content = path.read_bytes()
    return not _CHECKSUM.search(content) or _with_checksum(_CHECKSUM.sub(b"", content)) != content


def require_unedited(path: Path) -> None:
    """Refuse a run that would replace an edited table, or leave it beside output that ignores it."""
    if is_edited(path):
        raise FileExistsError(
            f"{path} has been edited, and is never replaced. Apply it with {argument('reviewed')}, "
            "or move it away to start anew."
        )


def _require_no_stray_copy(path: Path) -> None:
    """Spreadsheets and browsers like to save under another name, and the review would be lost unsaid."""
    copies = sorted(set(path.parent.glob(f"{glob.escape(path.stem)}[. (]*")) - {path})
    copies = [copy for copy in copies if copy.suffix != ".json"]  # in BIDS that describes the columns
    downloads = [copy for copy in copies if _DOWNLOADED_AGAIN.search(copy.name)]
    newer = [copy for copy in downloads if is_edited(path) and copy.stat().st_mtime > path.stat().st_mtime]
    if newer:
        raise ValueError(f"{newer[0]} is newer than {path.name}. Give it that name, or move it away.")
    if copies and not is_edited(path):
        raise ValueError(
            f"{path} has not been edited, but there is {copies[0].name} beside it. If that holds the review, "
            f"save it as text under the name {path.name}. If not, move it away."
        )


def read_bad(path: Path, model: Any) -> list[int]:
    """The components whose status is "bad" in the table at ``path``, which must be of this ``model``."""
    _require_no_stray_copy(path)
    if not path.is_file():
        raise FileNotFoundError(f"There is no table {path} to apply.")
    statuses, count, fit = dict[int, str](), model.n_components_, fit_name(model)
    for line, row in read_named_rows(path, ("component", "status")).items():
        place, status = f"Row {line} of {path}", row.get("status", "")
        number = _NUMBER.fullmatch(cell := row.get("component", ""))
        if not number and not status:  # a remark
            continue
        if not (row.get("fit") or fit).lower().startswith(fit):
            raise ValueError(f"{place} is of another fit, whose components are not these. Review this one.")
        if not number or (k := int(number[1])) >= count:
            raise ValueError(f"{place} names component {cell!r}. They are numbered from 0 to {count - 1}.")
        if status.lower() not in ("good", "bad"):
            raise ValueError(f"{place} gives component {k} the status {status!r}. Write good or bad.")
        if statuses.setdefault(k, status.lower()) != status.lower():
            raise ValueError(f"{place} calls component {k} {status}, and a row above says the opposite.")
    if missing := sorted(set(range(count)) - set(statuses)):
        raise ValueError(f"{path} has no row for component {enumerated(missing)}. Each needs a status.")
    return sorted(k for k, status in statuses.items() if status == "bad")
