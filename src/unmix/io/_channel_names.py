"""What the names of channels say about them, where a format records no types."""

import re
from collections.abc import Sequence
from functools import lru_cache

LEADS = ("eog", "ecg", "emg")
"""The types that are recorded beside the brain's channels, and show its artefacts."""

_PREFIX = re.compile(r"^(?:eeg|pol|raw)(?![a-z])[\s_.:-]*")  # POL is Nihon Kohden's "polygraphy"
_TYPES = {
    "stim": r"^(?:status|trig|sti\b|sti\d|stim|event|marker|mark\d|mk$)",
    "eog": r"eog|^(?:[lr]oc|eye|[vh]eo[lrud]?|[lr][ul][ce]|[lis]o[12])(?![a-z])|^e[12][-:][ma][12]$",
    "ecg": r"e[ck]g",
    "emg": r"emg|^(?:chin|(?:[lr][\s_-]?)?legs?[lr]?)(?![a-z])",
    "misc": "|".join(
        [
            r"^\$|^(?:exg|gsr|erg|dc|bp)\s?\d|(?<![a-z])aux(?![a-z])",  # spare inputs
            r"^(?:snor|resp|plet|spo2|sao2|etco2|pulse|photic|flow|airflow|thor|abd|chest|effort|nasal)",
            r"^(?:temp(?:erature)?|ibi|bursts|suppr|ppg|eda|gsr|hr|heart[\s_]?rate)(?![a-z])",
            r"^(?:acc(?:el[a-z]*|[xyz])?|gyro?(?:scope|[xyz])?|mot)(?![a-z])",  # motion
            r"^(?:(?:digital|analog) channel|not used|other$|headbandon|interpolated|batt|valid)",
            r"^(?:counter|cnt|packet|pack(?:age)?[\s_]?num|sample[\s_]?index|time[\s_]?stamp)",
            r"^(?:cq|eq|hsi|imp(?:edance)?)(?![a-z])|(?<![a-z])(?:cq|quality)(?![a-z])",  # contact
            r"^(?:delta|theta|alpha|beta|gamma|pow|pm)[\s_.]",  # what a headset derives from the EEG
        ]
    ),
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _TYPES.items()}
_ECG_LEAD = re.compile(r"i|ii|iii|av[rlf]|v[1-6xyz]|ml(?:i|ii|iii)")

# The rows of the 10-05 system (Oostenveld and Praamstra 2001), and Neuroscan's cerebellar pair.
_ROWS = "n|nfp|fp|afp|af|aff|f|fft|ffc|ft|fc|ftt|fcc|t|c|ttp|ccp|tp|cp|tpp|cpp|p|ppo|po|poo|o|oi|i|cb"
_ELECTRODE = re.compile(rf"(?:{_ROWS})(?:z|(?:[1-9]|1[0-2])[hap']?)|[am][12]")
_ALSO_ON_THE_HEAD = re.compile(rf"{_ROWS}|sp[12]|[lr]m|[lr]pa|[lr]_?(?:mast|ear).*|mast.*|ear.*|nose|v?ref")
_SURELY_ELECTRODE = re.compile(r"fp[12z]|af[3478]|[fcpo]z|tp(?:9|10)|po[3478]")  # F1 to F9 may be features
_NUMBERED_EEG = re.compile(r"eeg[\s_.-]?(?:ch(?:annel)?[\s_]?)?\d+\b.*|exg channel \d+")
_MOST = 0.6  # caps that number their electrodes A1 to D32 share a few names with the standard by chance


def _bare(name: str) -> str:
    return _PREFIX.sub("", name.strip().lower())


@lru_cache(4096)
def electrode_of(name: str) -> str:
    """The electrode in a label such as ``Fpz.``, ``RAW_TP9`` or ``EEG T3-REF``, in small letters."""
    return re.split(r"[-.:_\s(\[]", _bare(name))[0]


def is_electrode(name: str) -> bool:
    return bool(_ELECTRODE.fullmatch(electrode_of(name)))


@lru_cache(4096)
def type_by_name(name: str, otherwise: str = "eeg", *, lead_names: bool = True) -> str:
    """The type of a channel, as MNE names it. With ``lead_names``, V1 or aVR is ECG."""
    bare = _bare(name)
    if lead_names and _ECG_LEAD.fullmatch(name.lower()):
        return "ecg"
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(bare)), otherwise)


def _are_mostly(flags: Sequence[bool]) -> bool:
    return sum(flags) >= max(_MOST * len(flags), 2)


def without_strangers(names: Sequence[str], types: Sequence[str]) -> list[str]:
    """``types``, but where most EEG channels are named after electrodes, the others are "misc".

    No list of auxiliary labels is complete, and a channel that is wrongly set aside only stays as it was.
    """
    if not _are_mostly(
        [is_electrode(name) for name, kind in zip(names, types, strict=True) if kind == "eeg"]
    ):
        return list(types)
    on_the_head = [is_electrode(name) or _ALSO_ON_THE_HEAD.fullmatch(electrode_of(name)) for name in names]
    return [
        "misc" if kind == "eeg" and not known else kind
        for kind, known in zip(types, on_the_head, strict=True)
    ]


def types_of_columns(names: Sequence[str]) -> list[str] | None:
    """The types of the columns of a table or array that surely holds EEG. None for any other."""
    words = [name.strip().lower() for name in names]
    electrodes = set(map(electrode_of, names))
    numbered = [bool(_NUMBERED_EEG.fullmatch(word)) for word in words]
    named_so = any(word.startswith("eeg") for word in words) or {"o1", "o2"} <= electrodes
    # A force plate has Fz and Pz too, beside Fx and Px.
    sure = (_SURELY_ELECTRODE.fullmatch(word) and f"{word[:-1]}x" not in electrodes for word in electrodes)
    if not (named_so or any(sure) or any(numbered)):
        return None
    types = ["eeg" if eeg else type_by_name(name) for name, eeg in zip(names, numbered, strict=True)]
    if _are_mostly([is_electrode(name) for name, kind in zip(names, types, strict=True) if kind == "eeg"]):
        return without_strangers(names, types)
    if sum(numbered) < 2:
        return None
    known = [eeg or is_electrode(name) for name, eeg in zip(names, numbered, strict=True)]
    return ["misc" if kind == "eeg" and not eeg else kind for kind, eeg in zip(types, known, strict=True)]


def role_beside_eeg(kind: str) -> str | None:
    """Why a channel of this type is set aside in a table of EEG. None for a signal."""
    return {"stim": "trigger", "misc": "misc"}.get(kind)
