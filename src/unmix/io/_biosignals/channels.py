"""What a channel's name, unit and position say about it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ..._backend import LazyRows, Samples, columns_of, rows_at_once
from ..._utils.extras import require
from .._channel_names import LEADS, electrode_of, is_electrode, types_of_columns, without_strangers
from .._clocks import JUDGED_VALUES, wraps
from .._recording import BRAIN_TYPES, Annotation, Options, Recording, sort_out

HEAD_CENTRE = (0.0, 0.0, 0.04)
"""That of a usual head, in metres from the point between the ears, as MNE has it."""

_RENAMED = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}

Reader = Callable[[slice, Sequence[int]], np.ndarray]
"""``read(rows, places)`` gives a new array of floats, of shape ``(n_places, n_rows)``."""


@cache
def _standard_places() -> dict[str, np.ndarray]:
    montage = require("mne", "eeg").channels.make_standard_montage("spherical_1005")
    return {name.lower(): place for name, place in montage.get_positions()["ch_pos"].items()}


def standard_place(name: str) -> np.ndarray:
    """Where an electrode such as ``Fpz.`` or ``EEG T3-REF`` lies in the 10-05 system."""
    electrode = electrode_of(name)
    return _standard_places().get(_RENAMED.get(electrode, electrode), np.full(3, np.nan))


def sphere_centre(points: np.ndarray) -> np.ndarray:
    """The centre of the sphere that fits these points ``(n_points, 3)`` by least squares."""
    design = np.column_stack([2 * points, np.ones(len(points))])
    return np.linalg.lstsq(design, (points**2).sum(axis=1))[0][:3]


def _from_above(places: np.ndarray) -> np.ndarray:
    """Points near a sphere, flattened so that the angle from the top becomes the radius."""
    x, y, z = (places - sphere_centre(places)).T
    across = np.hypot(x, y)
    radius = np.arctan2(across, z) / (np.pi / 2)
    return np.column_stack([x, y]) * (radius / np.maximum(across, 1e-12))[:, None]


def scalp_positions(
    names: Sequence[str], types: Sequence[str], measured: np.ndarray | None = None
) -> np.ndarray | None:
    """Positions for one type of sensor, since a map can show only one: measured, or else by name."""
    for kind in ("eeg", "mag", "grad"):
        chosen = np.flatnonzero([other == kind for other in types])
        if not chosen.size:
            continue
        places = np.full((len(chosen), 3), np.nan) if measured is None else measured[chosen]
        known = np.isfinite(places).all(axis=1) & places.any(axis=1)
        by_name = kind == "eeg" and known.mean() < 0.6
        if by_name and any(is_electrode(names[j]) for j in chosen.tolist()):
            places = np.array([standard_place(names[j]) for j in chosen.tolist()])
            known = np.isfinite(places).all(axis=1)
        # Caps that number their electrodes A1 to D32 share a few names with the standard by chance.
        if known.mean() >= 0.6 and known.sum() >= 4 and np.ptp(places[known], axis=0).all():
            positions = np.full((len(names), 2), np.nan)
            sphere = np.array(list(_standard_places().values())) if by_name else np.empty((0, 3))
            positions[chosen[known]] = _from_above(np.vstack([places[known], sphere]))[: known.sum()]
            return positions
    return None


def assemble(
    names: Sequence[str],
    types: Sequence[str],
    read: Reader,
    n_samples: int,
    options: Options,
    *,
    unusable: dict[int, str],
    measured: np.ndarray | None = None,
    annotations: Sequence[Annotation] = (),
    guessed: bool = True,
    lazy: bool = False,
    **fields: Any,
) -> Recording:
    """The recording of the channels that ``read`` gives: at once, or if ``lazy`` as they are needed.

    Beside brain channels only EOG, ECG and EMG are signals. Without any, all but triggers are.
    Types that are ``guessed``, because the format records none, are checked against the other names.
    """
    if guessed and options.channels is None:
        types = without_strangers(names, types)
    if sidecars := options.sidecars:
        fields["amendments"] = sidecars.amendments(names, types)
        types, unusable = sidecars.types(names, types), sidecars.unusable(names, unusable)
        measured = sidecars.measured(names, types, measured)
        fields["electrodes"] = sidecars.electrodes(names, types)
    brain = any(kind in BRAIN_TYPES for kind in types)
    found = [
        unusable.get(j, "trigger" if kind == "stim" else kind)
        if j in unusable or kind == "stim" or (brain and kind not in BRAIN_TYPES + LEADS)
        else None
        for j, kind in enumerate(types)
    ]
    signals = sort_out(names, options.roles(names, found))[0].tolist()
    start = read(slice(0, min(JUDGED_VALUES, n_samples)), signals)
    if options.channels is None:
        counters = {j for j, values in zip(signals, start, strict=True) if wraps(values)}
        found = ["index" if j in counters else role for j, role in enumerate(found)]

    def rows_of(places: list[int]) -> Samples:
        if not places:
            return np.empty((n_samples, 0))
        rows = LazyRows((n_samples, len(places)), start.dtype, lambda rows: read(rows, places).T)
        # A few channels cost the reading of all, so a chunk is as long as one of all.
        return replace(rows, chunk_rows=rows_at_once(len(names))) if lazy else rows[:]

    roles = options.roles(names, found)
    others = [j for j, role in enumerate(roles) if role]
    columns = dict(zip(others, columns_of(rows_of(others)), strict=True))
    places, aside = sort_out(names, roles, columns.__getitem__)
    signals = places.tolist()
    channels, kinds = [names[j] for j in signals], [types[j] for j in signals]
    return Recording(
        rows_of(signals),
        channels,
        "biosignal",
        named=True,
        aside=aside,
        types=kinds,
        positions=scalp_positions(channels, kinds, None if measured is None else measured[signals]),
        annotations=list(annotations),
        **fields,
    )


def typed_by_name(recording: Recording) -> Recording:
    """A table that is surely one of EEG, with types and positions; any other as it is."""
    if recording.types or not (types := types_of_columns(recording.channels)):
        return recording
    return replace(recording, types=types, positions=scalp_positions(recording.channels, types))


def typed_if_possible(recording: Recording) -> Recording:
    """``typed_by_name``, for a job that can do without the ``eeg`` extra."""
    with suppress(ModuleNotFoundError):
        return typed_by_name(recording)
    return recording
