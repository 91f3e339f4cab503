"""The sentences of a diagnosis. They speak of time only where the rows are known to be in time."""

from .._utils.wording import enumerated
from ._dependence import DependentPair

KINDS = ("biosignal", "sound", "series", "image", "unordered")

_MEANINGS = {
    "only as a group": "determined only as a group, since this method cannot tell the sources apart. "
    "Each output is an arbitrary mixture of them; use or remove them together.",
    "unstable": "fits to half of the data give something else, so do not interpret these.",
    "approximate": "these recur in fits to half of the data, but their details change.",
    "leaky": "expect interference within {limit:.0f} dB",
    "unchecked": "only refits can tell how accurate these are, and reliability=False skipped them.",
}
VERDICTS = tuple(_MEANINGS)

_CAUSES = {
    "crosstalk": " from other sources.",
    "drift": ", as the mixing changes from the first rows to the last. Fit shorter parts by themselves.",
    "delay": " from delayed copies of other sources.",
    "dependence": ", as other outputs predict part of these.",
    "dropped": " from sources that were left out. Ask for more components.",
    "noise": " from noise or further sources, which no matrix removes.",
}

ON_MODULES = (
    "These verdicts are too strict for modules, which overlap and have few rows each. Fewer components would "
    "merge them. Fit with consensus=True, and judge each by its stability."
)


def on_components(numbers: list[int], verdict: str, cause: str, limit: float, kind: str | None) -> str:
    """What a verdict means for these components. ``cause`` is the largest part of their interference."""
    sentence = f"Component{'s' * (len(numbers) > 1)} {enumerated(numbers)}: {_MEANINGS[verdict]}"
    if verdict == "leaky":
        return sentence.format(limit=limit) + _CAUSES[cause]
    if verdict == "only as a group" and kind in (None, "series", "sound"):
        return f"{sentence} If they are noise, ask for fewer components or use NoisyICA."
    return sentence


def on_dependence(pairs: list[DependentPair], suggestion: str | None, kind: str | None, crowded: bool) -> str:
    """Which outputs are dependent, and the likely cause."""
    first, second, lag, strength = pairs[0]
    which = f"Outputs {first} and {second} are still dependent"
    if len(pairs) > 1:
        which = f"{len(pairs):,} pairs of outputs are still dependent, most strongly {first} and {second}"
    when = f", at a lag of {lag} sample{'s' * (lag > 1)}" if lag and not crowded else ""
    if crowded:
        cause = "That is usual where there are more sources than channels, and no other method removes it."
    elif suggestion == "IVA" and kind == "sound":
        cause = "That looks like the delays and echoes of a room, for which IVA is made."
    elif suggestion == "IVA":
        cause = "That looks like delayed mixing, for which IVA is made."
        if kind is None:
            cause += " In EEG, MEG and ECG it is usual, and needs no other method."
    elif suggestion == "NoisyICA":
        cause = "That looks like sensor noise; NoisyICA is made for it."
    else:
        cause = "Such outputs may be parts of one source, or sources that rise and fall together."
    return f"{which} (strength {strength:.2f}{when}). {cause}"


def on_shortage(n_samples: int, n_components: int, per_weight: int, kind: str | None) -> str:
    """The warning that there are fewer than ``per_weight`` samples for each entry of the unmixing matrix."""
    supported = max(int((n_samples / per_weight) ** 0.5), 1)
    remedy = "Record for longer, or ask" if kind == "sound" else "Ask"
    return (
        f"{n_samples:,} samples are few for {n_components} components, which want "
        f"{per_weight * n_components**2:,} or more. {remedy} for at most {supported}."
    )
