"""The stretches of a recording that are fit to learn from."""

import re
from itertools import pairwise

import numpy as np

from .recording import Recording

_JOINT = re.compile(r"edge|boundary|new segment", re.IGNORECASE)


def good_stretches(recording: Recording) -> list[slice]:
    """Runs of samples that no annotation starting with "bad" covers, and that no joint interrupts."""
    n_samples = len(recording.data)
    good, joints = np.ones(n_samples, bool), {0, n_samples}
    for onset, duration, text in recording.annotations:
        times = np.array([onset, onset + duration]) * (recording.rate or 1)
        start, stop = np.clip(np.rint(times), 0, n_samples).astype(int).tolist()
        if text.lower().startswith("bad"):
            good[start:stop] = False
            joints |= {start, stop}
        elif _JOINT.match(text):
            joints.add(start)
    stretches = [slice(start, stop) for start, stop in pairwise(sorted(joints)) if good[start]]
    if not stretches:
        raise ValueError(f"All of {recording.name} is marked as bad, so there is nothing to learn from.")
    return stretches
