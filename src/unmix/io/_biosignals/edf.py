"""EDF and BDF, through edfio, which keeps every byte that is not changed."""

import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import require
from ..._utils.wording import quoted
from .._channel_names import is_electrode, type_by_name
from .._recording import Annotation, Changes, Options, Recording, Unreadable
from . import rounded
from .channels import VOLTS, assemble


def _open(path: Path) -> Any:
    edfio = require("edfio", "eeg")
    with path.open("rb") as file:
        header = file.read(256)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a truncated file, which is refused below
        edf = (edfio.read_bdf if header[0] == 255 else edfio.read_edf)(path, header_encoding="latin-1")
    promised = int(header[236:244])  # -1 if the recorder never closed the file
    if edf.num_data_records < max(promised, 1):
        raise Unreadable(f"It is truncated: it holds {edf.num_data_records} of its {promised} data records.")
    return edf


def _volts(signal: Any) -> float:
    return VOLTS.get(signal.physical_dimension.strip().lower(), 1.0)


def _type(signal: Any) -> str:
    unit = signal.physical_dimension.strip().lower()
    return type_by_name(
        signal.label, "eeg" if unit in VOLTS or not unit or is_electrode(signal.label) else "misc"
    )


def read_edf(path: Path, options: Options) -> Recording:
    edf = _open(path)
    signals = edf.signals
    if not signals:
        raise Unreadable("It holds annotations only.")
    types = [_type(signal) for signal in signals]
    leading = [signal for signal, kind in zip(signals, types, strict=True) if kind == "eeg"] or signals
    rate = Counter(signal.sampling_frequency for signal in leading).most_common(1)[0][0]
    n_samples = round(edf.duration * rate)

    def values(place: int) -> np.ndarray:
        signal = signals[place]
        data = signal.digital if types[place] == "stim" else signal.data * _volts(signal)
        return data if len(data) == n_samples else data[np.arange(n_samples) * len(data) // n_samples]

    # EOG and ECG at another rate still serve to recognise artefacts; they are never written back.
    references = ("eog", "ecg") if "eeg" in types else ()
    apart = [j for j, s in enumerate(signals) if s.sampling_frequency != rate and types[j] not in references]
    continuous = not edf.reserved.endswith("+D") or edf.is_continuous
    return assemble(
        [signal.label for signal in signals],
        types,
        values,
        options,
        unusable={j: "another sampling rate" for j in apart if types[j] != "stim"},
        annotations=[Annotation(a.onset, a.duration or 0.0, a.text) for a in edf.annotations if continuous],
        format=type(edf).__name__.upper(),
        rate=rate,
        origin=[signal.label for signal in signals if signal.sampling_frequency > rate],
        notes=[] if continuous else ["The recording has pauses, so its annotations were not consulted."],
    )


def obstacle_to_fif(recording: Recording, path: Path) -> str | None:
    """Why FIF, which has one sampling rate, would lose a part of this recording, if it would."""
    faster = recording.origin if recording.paths and recording.format in ("EDF", "BDF") else []
    return f"FIF has one sampling rate, and would lose samples of {quoted(faster)}" if faster else None


def write_edf(recording: Recording, changes: Changes, path: Path) -> None:
    edf = _open(recording.paths[0])
    signals = edf.signals
    for place, volts in changes:
        signal = signals[place]
        if len(volts) != len(signal.digital):
            raise ValueError(f"{signal.label!r} has another sampling rate, so it cannot be cleaned.")
        physical = volts / _volts(signal)
        (low, high), (bottom, top) = signal.digital_range, signal.physical_range
        digital = rounded((physical - bottom) * ((high - low) / (top - bottom)) + low)
        if low <= digital.min() and digital.max() <= high:
            signal.digital[:] = digital
        else:
            signal.update_data(physical)  # stores a physical range that holds the new values
    edf.write(path)
