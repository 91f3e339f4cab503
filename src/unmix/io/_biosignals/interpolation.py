"""Bad channels as weighted sums of good ones, by MNE's spherical splines and its mapping of MEG fields."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._utils.extras import require
from ..._utils.wording import argument, quoted
from .._recording import Recording
from .channels import HEAD_CENTRE, sphere_centre, standard_place
from .described import all_names, is_placed_by_name, sensor_directions

_HEAD_RADIUS = 0.095  # metres
_LEAST_GOOD = 4


def _directions(recording: Recording, places: list[int]) -> dict[int, np.ndarray] | None:
    """From the head's centre to these EEG channels, by place. None if the file's own positions serve better.

    A channel that is set aside is placed as the signals are: C3 on a cap that runs from A1 to D32 is not
    the standard's C3.
    """
    signals = dict(zip(recording.places.tolist(), sensor_directions(recording), strict=True))
    aside = {c.place: standard_place(c.name) for c in recording.aside if c.place in places}
    are_standard = np.isfinite(list(aside.values())).all()
    if not aside or (are_standard and is_placed_by_name(recording)):
        return signals | aside
    stated = recording.amendments.positions or recording.electrodes
    if aside.keys() <= stated.keys():
        centre = sphere_centre(np.array(list(stated.values())))
        return {place: stated.get(place, np.full(3, np.nan)) - centre for place in places}
    if hasattr(recording.origin, "info") and not (are_standard and stated):
        return None
    return signals | aside


def _on_a_sphere(recording: Recording, places: list[int]) -> Any:
    """An ``mne.Info`` of these EEG channels around the origin, or None if the file knows them better."""
    if (directions := _directions(recording, places)) is None:
        return None
    info = require("mne", "eeg").create_info(len(places), 1.0, "eeg")
    for channel, place in zip(info["chs"], places, strict=True):
        channel["loc"][:3] = _HEAD_RADIUS * directions[place] / np.linalg.norm(directions[place])
    return info


def _weights(
    recording: Recording, good: np.ndarray, bad: list[int], is_eeg: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Those of the ``good`` signals that have positions, and their weights for each of the ``bad`` places."""
    mne, places = require("mne", "eeg"), [*recording.places[good].tolist(), *bad]
    info, centre = _on_a_sphere(recording, places) if is_eeg else None, (0.0, 0.0, 0.0)
    if info is None and hasattr(recording.origin, "info"):
        info, centre = mne.pick_info(recording.origin.info, places), HEAD_CENTRE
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
            others = np.setdiff1d(recording.of_type(*family), bad)
            with mne.use_log_level("error"):
                good, weights = _weights(recording, others, wanted, "eeg" in family)
            found.update({place: (good, row) for place, row in zip(wanted, weights, strict=True)})
    return found


def with_bad_channels(recording: Recording, bad: dict[int, bool]) -> Recording:
    """The recording whose MNE objects and FIF files mark the channels at these places as bad, or good."""
    amendments = recording.amendments._replace(bad={**recording.amendments.bad, **bad})
    return replace(recording, amendments=amendments)
