"""Bad channels as weighted sums of good ones, by MNE's spherical splines and its mapping of MEG fields."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._utils.extras import require
from ..._utils.wording import argument, quoted
from .._recording import Recording
from .channels import standard_place
from .described import all_names, sensor_directions

_HEAD_RADIUS = 0.095  # metres
_HEAD_CENTRE = (0.0, 0.0, 0.04)  # in MNE's head coordinates
_LEAST_GOOD = 4


def _on_a_sphere(recording: Recording, places: list[int]) -> Any:
    """An ``mne.Info`` of these EEG channels around the origin, or None if the file knows them better."""
    directions = dict(zip(recording.places.tolist(), sensor_directions(recording), strict=True))
    aside = {
        column.place: standard_place(column.name) for column in recording.aside if column.place in places
    }
    if hasattr(recording.origin, "info") and not np.isfinite(list(aside.values())).all():
        return None
    info = require("mne", "eeg").create_info(len(places), 1.0, "eeg")
    for channel, place in zip(info["chs"], places, strict=True):
        direction = (directions | aside)[place]
        channel["loc"][:3] = _HEAD_RADIUS * direction / np.linalg.norm(direction)
    return info


def _weights(
    recording: Recording, good: np.ndarray, bad: list[int], is_eeg: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Those of the ``good`` signals that have positions, and their weights for each of the ``bad`` places."""
    mne, places = require("mne", "eeg"), [*recording.places[good].tolist(), *bad]
    info, centre = _on_a_sphere(recording, places) if is_eeg else None, (0.0, 0.0, 0.0)
    if info is None and hasattr(recording.origin, "info"):
        info, centre = mne.pick_info(recording.origin.info, places), _HEAD_CENTRE
    where = np.array([channel["loc"][:3] for channel in info["chs"]] if info else np.zeros((len(places), 3)))
    placed = np.linalg.norm(where, axis=1) > 0
    if not placed[len(good) :].all() or placed[: len(good)].sum() < _LEAST_GOOD:
        names = all_names(recording)
        raise ValueError(
            f"To interpolate {quoted([names[place] for place in bad])}, their positions and those of "
            f"{_LEAST_GOOD} good channels must be known. Pass {argument('montage=')}."
        )
    info = mne.pick_info(info, np.flatnonzero(placed))
    info["bads"] = info["ch_names"][-len(bad) :]
    matrix = mne.io.RawArray(np.eye(placed.sum()), info).interpolate_bads(origin=centre).get_data()
    return good[placed[: len(good)]], matrix[-len(bad) :, : -len(bad)]


def interpolation(recording: Recording, bad: list[int]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """How good signals predict the ``bad`` ones, and the channels that the file marks as bad.

    Returns the numbers of those signals and their weights, by the bad channel's place in the file.
    """
    mne, own = require("mne", "eeg"), getattr(recording.origin, "info", None)
    kinds = {int(recording.places[j]): recording.types[j] for j in bad}
    for place in (column.place for column in recording.aside if column.role == "bad"):
        stored = "eeg" if own is None else mne.channel_type(own, place)
        kinds[place] = recording.amendments.types.get(place, stored)
    found = {}
    for family in (("eeg",), ("mag", "grad")):
        if wanted := [place for place, kind in kinds.items() if kind in family]:
            with mne.use_log_level("error"):
                good, weights = _weights(
                    recording, np.setdiff1d(recording.of_type(*family), bad), wanted, "eeg" in family
                )
            found.update({place: (good, row) for place, row in zip(wanted, weights, strict=True)})
    return found


def with_bad_channels(recording: Recording, bad: dict[int, bool]) -> Recording:
    """The recording whose MNE objects and FIF files mark the channels at these places as bad, or good."""
    return replace(
        recording, amendments=recording.amendments._replace(bad={**recording.amendments.bad, **bad})
    )
