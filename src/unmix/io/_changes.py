"""What a writer is to change in a recording."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._backend import LazyRows, Samples, loaded
from ._recording import Recording


class Changes(NamedTuple):
    """The channels that change: their places in the file, and a column of new values for each.

    The ``values`` may be lazy, and costly to compute. A writer reads them once, and in order.
    """

    places: Sequence[int]
    values: Samples

    def columns(self, rows: slice | None = None) -> Iterator[tuple[int, np.ndarray]]:
        """Each place with its new values, at these rows or at all."""
        block = loaded(self.values) if rows is None else self.values[rows]
        return zip(self.places, block.T, strict=True)


NO_CHANGES = Changes((), np.empty((0, 0)))


def keeping_baseline(recording: Recording, changes: Changes) -> Changes:
    """The changes, shifted so that epochs which were baseline-corrected still are."""
    length, baseline = recording.epoching or (0, None)
    if baseline is None or not changes.places:
        return changes
    epochs = loaded(changes.values).T.reshape(len(changes.places), -1, length)
    epochs = epochs - epochs[:, :, baseline].mean(axis=2, keepdims=True)
    return Changes(changes.places, epochs.reshape(len(epochs), -1).T)


def changed_rows(recording: Recording, changes: Changes) -> LazyRows:
    """The recording's ``data`` with the changes made, as it is read."""
    dtype = np.result_type(recording.data.dtype, np.float32)
    signal_at = {place: j for j, place in enumerate(recording.places.tolist())}

    def read(rows: slice) -> np.ndarray:
        block = np.array(recording.data[rows], dtype)
        for place, values in changes.columns(rows):
            if place in signal_at:  # a channel that is set aside as bad may have been interpolated
                block[:, signal_at[place]] = values
        return block

    return LazyRows(recording.data.shape, dtype, read)


def changed_data(recording: Recording, changes: Changes) -> np.ndarray:
    """The recording's ``data`` as a new array, with the changes made."""
    return loaded(changed_rows(recording, keeping_baseline(recording, changes)))
