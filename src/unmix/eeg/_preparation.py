"""The copy of an EEG or MEG recording that a model is fitted on."""

from dataclasses import replace

import numpy as np

from .._backend import is_lazy, joined, read_in_chunks
from .._utils.threads import parallel_map
from .._utils.validation import require_finite, require_positive, working_type
from .._utils.wording import argument
from ..io import BRAIN_TYPES, Annotation, Recording, good_segments
from ..preprocessing import whiten
from ._sampling import sample_spans
from ._signals import consecutive

_RANK_ROWS = 2**15


def default_highpass(recording: Recording) -> float:
    """1 Hz for EEG and MEG, whose electrodes drift by much and would use up components; else 0."""
    return 1.0 if recording.of_type(*BRAIN_TYPES).size and (recording.rate or 0) > 10 else 0.0


def require_cutoff(recording: Recording, cutoff: float) -> None:
    """Refuse a ``cutoff`` at which the recording cannot be high-passed. 0 is no filter."""
    if cutoff and not recording.rate:
        raise ValueError(
            f"{recording.name} does not give its sampling rate, which a filter needs. "
            f"Pass {argument('rate=')}."
        )
    if cutoff and require_positive(cutoff, "highpass") >= (recording.rate or 0) / 2:
        raise ValueError(f"The high-pass must lie below half the sampling rate of {recording.rate:g} Hz.")


def shortened(recording: Recording) -> Recording:
    """The recording or, if it is longer than a fit needs, pieces of it with joints between them."""
    spans = sample_spans(recording, len(recording.channels), times=2)
    if spans == good_segments(recording) and not is_lazy(recording.data):
        return recording
    for rows in spans:  # here, a fault's place in the file is still known
        for part, chunk in read_in_chunks(joined(recording.data, [rows])):
            require_finite(chunk, recording.channels, name=recording.name, first_row=rows.start + part.start)
    starts = np.cumsum([rows.stop - rows.start for rows in spans[:-1]]) / (recording.rate or 1)
    joints = [Annotation(start, 0, "boundary") for start in starts.tolist()]
    return replace(recording, data=joined(recording.data, spans), annotations=joints)


def highpassed(recording: Recording, cutoff: float) -> np.ndarray:
    """The good segments, each filtered by itself and without phase shift, one after another.

    Each channel keeps its mean, so that a model fitted on the result also centres the original.
    """
    from scipy import signal

    require_cutoff(recording, cutoff)
    segments = good_segments(recording)
    X = np.empty(
        (sum(rows.stop - rows.start for rows in segments), recording.data.shape[1]),
        working_type(recording.data) if cutoff else recording.data.dtype,
        order="F",
    )
    parts = consecutive([rows.stop - rows.start for rows in segments])
    for rows, part in zip(segments, parts, strict=True):
        X[part] = recording.data[rows]
        require_finite(X[part], recording.channels, name=recording.name, first_row=rows.start)
    if not cutoff:
        return X
    sections = signal.butter(4, cutoff, "highpass", fs=recording.rate, output="sos")
    padding = round(3 * (recording.rate or 0) / cutoff)

    def filter_channel(values: np.ndarray) -> None:
        mean = values.mean()
        for part in parts:
            # Starting from zero leaves a constant channel exactly constant.
            x = values[part] - values[part.start]
            values[part] = signal.sosfiltfilt(sections, x, padtype="even", padlen=min(padding, len(x) - 1))
        values += mean

    parallel_map(filter_channel, list(X.T))
    return X


def stored_rank(recording: Recording, channels: np.ndarray) -> int:
    """The rank of the unfiltered channels.

    A filter hides how the stored values were rounded. What rounding leaves of an average reference
    would then pass for a component.
    """
    spans = sample_spans(recording, len(channels))
    step = -(-sum(rows.stop - rows.start for rows in spans) // _RANK_ROWS)
    chunks = read_in_chunks(joined(recording.data, spans))
    subsample = np.concatenate([chunk[-rows.start % step :: step, channels] for rows, chunk in chunks])
    return whiten(subsample).shape[1]
