"""The fields that dipoles give in the sensors of a MEG recording. MNE knows the shapes of their coils."""

import numpy as np

from ..._utils.extras import require
from .._recording import Recording
from .channels import HEAD_CENTRE

_BRAIN_RADIUS = 0.08
_GRID_STEP = 10.0  # mm


def meg_lead_fields(recording: Recording, columns: np.ndarray) -> np.ndarray | None:
    """The fields ``(n_places, 3, n_columns)`` of unit dipoles on a grid in a spherical head.

    None unless the file says where the head lay among the sensors, and MNE can model these.
    """
    mne, info = require("mne", "eeg"), getattr(recording.origin, "info", None)
    if info is None or info["dev_head_t"] is None or np.allclose(info["dev_head_t"]["trans"], np.eye(4)):
        return None
    names = [info["ch_names"][place] for place in recording.places[columns]]
    with mne.use_log_level("error"):
        grid = mne.setup_volume_source_space(
            pos=_GRID_STEP, sphere=(*HEAD_CENTRE, _BRAIN_RADIUS), mindist=0, exclude=_GRID_STEP / 2
        )
        head = mne.make_sphere_model(HEAD_CENTRE, None)
        try:
            model = mne.make_forward_solution(info, None, grid, head, eeg=False, ignore_ref=not info["comps"])
        except RuntimeError:  # unknown coils
            return None
    forward = model["sol"]
    if not set(names) <= set(forward["row_names"]):
        return None
    fields = forward["data"][[forward["row_names"].index(name) for name in names]]
    return fields.T.reshape(-1, 3, len(names))
