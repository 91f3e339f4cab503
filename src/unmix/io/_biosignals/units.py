"""Units of voltage, however a header spells them."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice

import numpy as np

# Headers have no stated encoding, so any prefix outside ASCII is a micro sign: in Latin-1, UTF-8 or
# Shift JIS, or lost on the way. The Cyrillic units are those of Windows-1251, read as Latin-1.
_PREFIXES = {1.0: "", 1e-3: "m|milli", 1e-6: r"u|mc|mu|mi[ck]ro|\?+|[^\0-\x7f]+", 1e-9: "n|nano"}
_CYRILLIC = {"ìêâ": 1e-6, "ìâ": 1e-3}
JUDGED_SAMPLES = 2000
_TYPICAL_VOLTS = {"eeg": 2e-5, "eog": 5e-5, "emg": 5e-5, "ecg": 3e-4}


@cache
def volts_per(unit: str) -> float | None:
    """How many volts ``unit`` is. None if it is no voltage, or not known."""
    word = unit.strip().lower()
    for volts, prefix in _PREFIXES.items():
        if re.fullmatch(rf"[(\[]?(?:{prefix})[\s-]?v(?:olts?)?[)\]]?", word):
            return volts
    return _CYRILLIC.get(word)


def likely_volts(
    channels: Iterable[tuple[np.ndarray, str]], choices: Sequence[float] = (1.0, 1e-3, 1e-6)
) -> float:
    """The unit, among ``choices``, in which these values and types of channel have their usual amplitude.

    The choices lie a thousandfold apart, so the median of three channels that vary decides.
    """
    ratios = (float(values[:JUDGED_SAMPLES].std()) / _TYPICAL_VOLTS[kind] for values, kind in channels)
    first = sorted(islice((ratio for ratio in ratios if ratio > 0), 3)) or [1e6]
    return min(choices, key=lambda volts: abs(np.log(first[len(first) // 2] * volts)))


def guess_note(unit: str, volts: float) -> str:
    """The sentence on a unit that was told from the amplitudes."""
    fault = f"The unit {unit!r} is not known" if unit else "The file gives no unit"
    name = {1.0: "volts", 1e-3: "millivolts", 1e-6: "microvolts"}[volts]
    return f"{fault}. By their size, the values were taken for {name}."
