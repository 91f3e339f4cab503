"""EEG, MEG and ECG formats: reading them, and writing them back with some channels changed."""

from collections.abc import Iterable

import numpy as np

Changes = Iterable[tuple[int, np.ndarray]]
"""The channels that change, one at a time: the place in the file, and the new values."""
