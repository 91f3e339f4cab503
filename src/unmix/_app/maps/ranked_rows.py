"""The components of a table whose rows are things, such as genes or words, and not moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..._backend import read_in_chunks
from ..._utils.wording import counted
from ...io import Recording, write_labelled
from ..fitting import sources_of
from .stability import stability_lines

N_TOP = 12


@dataclass(frozen=True, eq=False)
class RankedRows:
    """For each component, the rows that lie farthest out.

    Attributes
    ----------
    rows, values : ndarray of shape (n_components, n_top)
        Their numbers and their sources, the largest in size first.
    """

    model: Any
    recording: Recording
    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, model: Any, recording: Recording) -> Self:
        rows, values = np.empty((0, model.n_components_), int), np.empty((0, model.n_components_))
        for part, block in read_in_chunks(sources_of(model, recording)):
            numbers = np.broadcast_to(np.arange(part.start, part.stop)[:, None], block.shape)
            rows, values = np.vstack([rows, numbers]), np.vstack([values, block])
            top = np.argpartition(-abs(values), min(N_TOP, len(values)) - 1, axis=0)[:N_TOP]
            rows, values = np.take_along_axis(rows, top, 0), np.take_along_axis(values, top, 0)
        order = np.argsort(-abs(values), axis=0, kind="stable")
        return cls(model, recording, *(np.take_along_axis(both, order, 0).T for both in (rows, values)))

    @property
    def stability(self) -> np.ndarray | None:
        return getattr(self.model, "stability_", None)

    def names(self, k: int) -> Sequence[str]:
        """Those of component ``k``'s top rows."""
        names = self.recording.row_names
        return [f"row {row}" if names is None else str(names[row]) for row in self.rows[k].tolist()]

    def headline(self) -> str:
        count, (n_rows, n_columns) = self.model.n_components_, self.recording.data.shape
        return (
            f"{type(self.model).__name__} found {counted(count, 'component')} in the {n_rows:,} rows "
            f"and {n_columns} columns of {self.recording.name}."
        )

    def lines(self) -> list[str]:
        return stability_lines(self.stability, "rows")

    def to_dict(self) -> dict[str, Any]:
        return {"top_rows": [self.names(k) for k in range(len(self.rows))], "stability": self.stability}

    def write(self, folder: Path) -> None:
        """``patterns.csv``: how strongly each column carries each component."""
        write_labelled(folder / "patterns.csv", self.model.mixing_, {"column": self.recording.channels})
