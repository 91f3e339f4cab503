"""Formats in which each signal has its own unit and sampling rate: EDF, BDF and WFDB."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._channel_names import LEADS, is_electrode
from .._recording import Options, Recording
from .channels import assemble
from .units import JUDGED_SAMPLES, guess_note, likely_volts, volts_per


class Signal(NamedTuple):
    """One signal. ``read(rows)`` gives its values in its own unit and at its own rate."""

    name: str
    kind: str
    unit: str
    rate: float
    read: Callable[[slice], np.ndarray]


class Stored(NamedTuple):
    """The ``origin`` of such a recording.

    Attributes
    ----------
    volts : list of float
        For each signal, what its stored values were multiplied by.
    faster : list of str
        The signals with a higher rate than the recording's.
    slower : dict
        The values of the signals with a lower rate, by their places.
    header : object
        The library's own header, if the writer needs it.
    """

    volts: list[float]
    faster: list[str]
    slower: dict[int, np.ndarray]
    header: Any = None


def main_rate(signals: Sequence[Signal]) -> float:
    """The rate of most of the EEG or, without EEG, of most signals. Of two as common, the higher."""
    counts = Counter(signal.rate for signal in [s for s in signals if s.kind == "eeg"] or signals)
    return max(counts, key=lambda rate: (counts[rate], rate))


def _volts(signals: Sequence[Signal]) -> tuple[list[float], list[str]]:
    """Each signal's factor, and notes. Electrodes in an unknown unit are never simply taken for volts."""
    factors, notes = {signal.unit: volts_per(signal.unit) for signal in signals}, []
    electric = ("eeg", *LEADS)
    guesses = {}
    for unit in [unit for unit, factor in factors.items() if factor is None]:
        group = [signal for signal in signals if signal.unit == unit and signal.kind in electric]
        if any(unit or is_electrode(signal.name) for signal in group):
            guesses[unit] = likely_volts(
                (signal.read(slice(JUDGED_SAMPLES)), signal.kind) for signal in group
            )
            notes.append(guess_note(unit, guesses[unit]))

    def factor(signal: Signal) -> float | None:
        if signal.kind == "stim":
            return None
        return factors[signal.unit] or (guesses.get(signal.unit) if signal.kind in electric else None)

    return [factor(signal) or 1.0 for signal in signals], notes


def from_signals(
    signals: Sequence[Signal],
    duration: float,
    options: Options,
    unusable: dict[int, str],
    header: Any = None,
    **fields: Any,
) -> Recording:
    """The recording of the signals that have the main rate. The others are set aside."""
    rate, types = main_rate(signals), [signal.kind for signal in signals]
    n_samples, (volts, notes) = round(duration * rate), _volts(signals)

    def values(place: int) -> np.ndarray:
        data = signals[place].read(slice(None)) * volts[place]
        if len(data) == n_samples:
            return data
        rows = np.arange(n_samples) * len(data) // n_samples
        return np.maximum.reduceat(data, rows) if types[place] == "stim" else data[rows]  # no pulse is lost

    # EOG and ECG at another rate still serve to recognise artefacts; they are never written back.
    serving = ("stim", "eog", "ecg") if "eeg" in types else ("stim",)
    apart = [j for j, signal in enumerate(signals) if signal.rate != rate and signal.kind not in serving]
    slower = {
        j: s.read(slice(None)) * volts[j] for j, s in enumerate(signals) if s.rate < rate and s.kind != "stim"
    }
    return assemble(
        [signal.name for signal in signals],
        types,
        values,
        options,
        unusable=dict.fromkeys(apart, "another sampling rate") | unusable,
        rate=rate,
        origin=Stored(volts, [signal.name for signal in signals if signal.rate > rate], slower, header),
        notes=notes + fields.pop("notes", []),
        **fields,
    )


def require_own_rate(name: str, values: np.ndarray, n_stored: int) -> None:
    if len(values) != n_stored:
        raise ValueError(f"{name!r} has another sampling rate, so it cannot be cleaned.")
