"""The events of an experiment, from a recording's annotations and its trigger channels."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .._backend import slices
from ._biosignals.fif import samples_of
from ._recording import Recording, is_event

_BLOCK = 2**18  # samples of a trigger channel that are read at once
_MOST_BLOCKS = 8
_BUSIEST = 0.05  # a channel that changes in more of its samples than this is a clock or a signal


def _onsets(recording: Recording, values: np.ndarray) -> Iterator[tuple[float, int]]:
    """The code and the row of each step to another value than the one at which the channel rests."""
    blocks = slices(len(recording.data), _BLOCK)
    for rows in blocks[:: -(-len(blocks) // _MOST_BLOCKS)]:
        codes = np.nan_to_num(samples_of(values[rows], recording))
        steps = np.flatnonzero(np.diff(codes)) + 1
        if len(steps) < _BUSIEST * len(codes):
            steps = steps[(codes[steps] != np.median(codes)) & (codes[steps] != 0)]
            yield from zip(codes[steps].tolist(), (rows.start + steps).tolist(), strict=True)


def events_of(recording: Recording) -> dict[str, list[int]]:
    """For each type of event, its rows. Of a long trigger channel, only some evenly spread parts are read."""
    events = defaultdict[str, list[int]](list)
    for mark in filter(is_event, recording.annotations):
        events[mark.text].append(round(mark.onset * (recording.rate or 1)))
    for column in recording.aside:
        if column.role == "trigger" and column.values is not None:
            for code, row in _onsets(recording, column.values):
                events[f"{column.name} {code:.10g}"].append(row)
    return dict(events)
