"""The copy of an EEG or MEG recording that a model is fitted on."""

import numpy as np

from .._utils.threads import parallel_map
from .._utils.validation import require_finite, require_positive, working_type
from .._utils.wording import argument
from ..io import BRAIN_TYPES, Recording, good_segments
from ..preprocessing import whiten

_RANK_ROWS = 2**15


def default_highpass(recording: Recording) -> float:
    """1 Hz for EEG and MEG, whose electrodes drift by much and would use up components; else 0."""
    return 1.0 if recording.of_type(*BRAIN_TYPES).size and (recording.rate or 0) > 10 else 0.0


def require_cutoff(recording: Recording, cutoff: float) -> float:
    """``cutoff``, if the recording can be high-passed there. 0 is no filter."""
    if cutoff and not recording.rate:
        raise ValueError(
            f"{recording.name} does not give its sampling rate, which a filter needs. "
            f"Pass {argument('rate=')}."
        )
    if cutoff and require_positive(cutoff, "highpass") >= (recording.rate or 0) / 2:
        raise ValueError(f"The high-pass must lie below half the sampling rate of {recording.rate:g} Hz.")
    return cutoff


def highpassed(recording: Recording, cutoff: float) -> np.ndarray:
    """The good segments, each filtered by itself and without phase shift, one after another.

    Each channel keeps its mean, so that a model fitted on the result also centres the original.
    """
    from scipy import signal

    require_cutoff(recording, cutoff)
    X, segments = np.asarray(recording.data), good_segments(recording)
    for rows in segments:
        require_finite(X[rows], recording.channels, name=recording.name, first_row=rows.start)
    if not cutoff:
        return np.concatenate([X[rows] for rows in segments])
    dtype = working_type(X)
    sections = signal.butter(4, cutoff, "highpass", fs=recording.rate, output="sos")
    padding = round(3 * (recording.rate or 0) / cutoff)
    filtered = np.empty((sum(rows.stop - rows.start for rows in segments), X.shape[1]), dtype, order="F")

    def filter_channel(channel: int) -> None:
        # Starting from zero leaves a constant channel exactly constant.
        parts = (X[rows, channel] - X[rows.start, channel].astype(dtype) for rows in segments)
        np.concatenate(
            [signal.sosfiltfilt(sections, x, padtype="even", padlen=min(padding, len(x) - 1)) for x in parts],
            out=filtered[:, channel],
        )
        filtered[:, channel] += sum(X[rows, channel].sum(dtype=dtype) for rows in segments) / len(filtered)

    parallel_map(filter_channel, range(X.shape[1]))
    return filtered


def stored_rank(recording: Recording, channels: np.ndarray) -> int:
    """The rank of the unfiltered channels.

    A filter hides how the stored values were rounded. What rounding leaves of an average reference
    would then pass for a component.
    """
    rows = np.concatenate([np.arange(rows.start, rows.stop) for rows in good_segments(recording)])
    X = np.asarray(recording.data)[np.ix_(rows[:: -(-len(rows) // _RANK_ROWS)], channels)]
    return whiten(X).shape[1]
