"""EEG, MEG and ECG formats: reading them, and writing them back with some channels changed."""

import numpy as np


def rounded(steps: np.ndarray) -> np.ndarray:
    """Whole numbers with the same sum. Plain rounding would shift a channel that changes little."""
    whole = np.floor(steps)
    fractions = steps - whole
    if count := round(float(fractions.sum())):
        whole[np.argpartition(fractions, -count)[-count:]] += 1
    return whole
