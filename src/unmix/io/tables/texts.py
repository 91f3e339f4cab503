"""A column of text, kept in Arrow."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_BATCH = 1024


class Texts(Sequence[str]):
    """A column's cells. Making Python strings of all would take as long as reading the whole table."""

    def __init__(self, cells: pa.ChunkedArray) -> None:
        self.cells = cells

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Texts":
        return cells if isinstance(cells, Texts) else cls(pa.chunked_array([cells], pa.string()))

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _BATCH):
            yield from self.cells.slice(start, _BATCH).to_pylist()

    def __getitem__(self, rows: Any) -> Any:
        return Texts(self.cells[rows]) if isinstance(rows, slice) else self.cells[rows].as_py()

    def __repr__(self) -> str:
        return f"<{len(self):,} cells: {', '.join(map(repr, self[:3]))}, ...>"

    def contain(self, pattern: str) -> bool:
        """Whether the regular expression is found in any cell."""
        return bool(pc.any(pc.match_substring_regex(self.cells, pattern)).as_py())


def as_numpy(chunks: Sequence[pa.Array]) -> np.ndarray:
    """The numbers of all chunks. Arrow's ``to_numpy`` would import pandas."""
    return np.concatenate([np.from_dlpack(chunk) for chunk in chunks])
