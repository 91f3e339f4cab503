"""What the jobs need to know of a recording's channels."""

import numpy as np

from ..io import BRAIN_TYPES, Recording


def is_eeg_or_meg(recording: Recording) -> bool:
    """Whether the recording has channels of the brain, and a sampling rate."""
    return bool(recording.rate and recording.of_type(*BRAIN_TYPES).size)


def channels_to_clean(recording: Recording) -> np.ndarray:
    """The numbers of the channels of the brain; of all channels if there are none such."""
    brain = recording.of_type(*BRAIN_TYPES)
    return brain if brain.size else np.arange(len(recording.channels))


def marked_as_bad(recording: Recording) -> list[str]:
    """The names of the channels that the file itself marks as bad."""
    return [column.name for column in recording.aside if column.role == "bad"]
