"""Formats in which each signal has its own unit and sampling rate: EDF, BDF and WFDB."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._backend import rows_at_once, slices
from ..._utils.threads import parallel_map
from .._channel_names import LEADS, is_electrode
from .._recording import Options, Recording
from .channels import assemble
from .units import JUDGED_SAMPLES, guess_note, likely_volts, volts_per

_PARALLEL_VALUES = 2**18  # fewer are decoded before a thread wakes


class Signal(NamedTuple):
    """One signal, of which each data record holds ``per_record`` samples."""

    name: str
    kind: str
    unit: str
    rate: float
    per_record: int


RecordReader = Callable[[slice], Callable[[int], np.ndarray]]
"""``read(records)(place)`` gives a signal's values in these data records, in its own unit and rate."""


class Stored(NamedTuple):
    """The ``origin`` of such a recording.

    Attributes
    ----------
    volts : list of float
        For each signal, what its stored values were multiplied by.
    faster : list of str
        The signals with a higher rate than the recording's.
    slower : dict
        For each signal with a lower rate, by its place, a function that reads its values.
    header : object
        The library's own header, if the writer needs it.
    """

    volts: list[float]
    faster: list[str]
    slower: Mapping[int, Callable[[], np.ndarray]]
    header: Any = None


def main_rate(signals: Sequence[Signal]) -> float:
    """The rate of most of the EEG or, without EEG, of most signals. Of two as common, the higher."""
    counts = Counter(signal.rate for signal in [s for s in signals if s.kind == "eeg"] or signals)
    return max(counts, key=lambda rate: (counts[rate], rate))


def _volts(signals: Sequence[Signal], read: RecordReader, n_records: int) -> tuple[list[float], list[str]]:
    """Each signal's factor, and notes. Electrodes in an unknown unit are never simply taken for volts."""
    factors, notes = {signal.unit: volts_per(signal.unit) for signal in signals}, []
    electric = ("eeg", *LEADS)
    guesses = {}
    for unit in [unit for unit, factor in factors.items() if factor is None]:
        group = {
            j: signal for j, signal in enumerate(signals) if signal.unit == unit and signal.kind in electric
        }
        if any(unit or is_electrode(signal.name) for signal in group.values()):
            fewest = min(signal.per_record for signal in group.values())
            values_of = read(slice(0, min(-(-JUDGED_SAMPLES // fewest), n_records)))
            guesses[unit] = likely_volts((values_of(j), signal.kind) for j, signal in group.items())
            notes.append(guess_note(unit, guesses[unit]))

    def factor(signal: Signal) -> float | None:
        if signal.kind == "stim":
            return None
        return factors[signal.unit] or (guesses.get(signal.unit) if signal.kind in electric else None)

    return [factor(signal) or 1.0 for signal in signals], notes


def _at_rate(values: np.ndarray, n_samples: int, kind: str) -> np.ndarray:
    """A signal with samples repeated or left out. A trigger loses no pulse."""
    if len(values) == n_samples:
        return values
    rows = np.arange(n_samples) * len(values) // n_samples
    return np.maximum.reduceat(values, rows) if kind == "stim" else values[rows]


def from_signals(
    signals: Sequence[Signal],
    read: RecordReader,
    n_records: int,
    options: Options,
    unusable: dict[int, str],
    header: Any = None,
    **fields: Any,
) -> Recording:
    """The recording of the signals that have the main rate. The others are set aside."""
    rate, types = main_rate(signals), [signal.kind for signal in signals]
    length = next(signal.per_record for signal in signals if signal.rate == rate)
    volts, notes = _volts(signals, read, n_records)

    def read_rows(rows: slice, places: Sequence[int]) -> np.ndarray:
        records = slice(rows.start // length, -(-rows.stop // length))
        values_of, first = read(records), records.start * length
        block = np.empty((len(places), rows.stop - rows.start))

        def decode(some: slice) -> None:
            for channel, place in zip(block[some], places[some], strict=True):
                values = _at_rate(values_of(place), records.stop * length - first, types[place])
                np.multiply(values[rows.start - first : rows.stop - first], volts[place], out=channel)

        if block.size:
            parallel_map(decode, slices(len(places), -(-_PARALLEL_VALUES // block.shape[1])))
        return block

    def read_whole(place: int) -> np.ndarray:
        parts = slices(n_records, rows_at_once(length * len(signals)))
        return np.concatenate([read(records)(place) * volts[place] for records in parts])

    # EOG and ECG at another rate still serve to recognise artefacts; they are never written back.
    serving = ("stim", "eog", "ecg") if "eeg" in types else ("stim",)
    apart = [j for j, signal in enumerate(signals) if signal.rate != rate and signal.kind not in serving]
    slower = {j: partial(read_whole, j) for j, s in enumerate(signals) if s.rate < rate and s.kind != "stim"}
    return assemble(
        [signal.name for signal in signals],
        types,
        read_rows,
        n_records * length,
        options,
        unusable=dict.fromkeys(apart, "another sampling rate") | unusable,
        rate=rate,
        origin=Stored(volts, [signal.name for signal in signals if signal.rate > rate], slower, header),
        notes=notes + fields.pop("notes", []),
        **fields,
    )


def require_own_rate(name: str, n_samples: int, n_stored: int) -> None:
    if n_samples != n_stored:
        raise ValueError(f"{name!r} has another sampling rate, so it cannot be cleaned.")
