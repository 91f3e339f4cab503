"""What is said of a component."""

from typing import NamedTuple, SupportsFloat

ARTIFACTS = ("eye", "heart", "muscle", "line", "electrode")
"""The classes of artefact."""

DOUBTFUL = 0.35
"""The least score at which a component is listed. From 0.5 on it counts as an artefact."""


class Label(NamedTuple):
    """What a component is, and the evidence. It is true if the component is an artefact.

    ``kind`` is one of ``ARTIFACTS``, "brain" or "other". The ``score`` runs from 0 to 1. It is no
    probability: 0.5 means that the weakest piece of evidence just reaches its threshold.
    """

    kind: str
    reason: str
    score: float

    def __bool__(self) -> bool:
        return self.kind in ARTIFACTS


def support(value: SupportsFloat, threshold: float) -> float:
    """How far ``value`` exceeds ``threshold``, from 0 to 1: 0.5 at it, 0.8 at twice and 0.2 at half of it."""
    ratio = min(max(float(value) / threshold, 0.0), 1e6)
    return ratio**2 / (1 + ratio**2)
