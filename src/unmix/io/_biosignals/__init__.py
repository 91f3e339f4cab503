"""EEG, MEG and ECG formats: reading them, and writing them back with some channels changed."""

import numpy as np

from .._recording import Annotation


def rounded(steps: np.ndarray) -> np.ndarray:
    """Whole numbers with the same sum. Plain rounding would shift a channel that changes little."""
    whole = np.floor(steps)
    fractions = steps - whole
    if count := round(float(fractions.sum())):
        whole[np.argpartition(fractions, -count)[-count:]] += 1
    return whole


def joint_at(onset: float, pause: float | None = None) -> list[Annotation]:
    """The annotations with which MNE marks a joint, so that no epoch or filter spans it; and the pause."""
    texts = ["BAD boundary", "EDGE boundary", *([] if pause is None else [f"Pause of {pause:g} s"])]
    return [Annotation(onset, 0.0, text) for text in texts]
