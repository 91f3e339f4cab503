"""XDF, in which the Lab Streaming Layer records several streams, each with its own clock."""

import logging
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils.extras import require
from ..._utils.wording import argument, quoted
from .._channel_names import LEADS, type_by_name
from .._recording import Annotation, Options, Recording, Unreadable, numbered
from . import joint_at
from .channels import assemble
from .units import guess_note, likely_volts, volts_per

Stream = dict[str, Any]


def _entry(element: Any, *tags: str) -> Any:
    """The first element under these nested tags of pyxdf's XML, or an empty string."""
    for tag in tags:
        element = (element.get(tag) or [""])[0] if element else ""
    return element or ""


def _load(path: Path) -> list[Stream]:
    """The streams that hold samples. pyxdf reads on past damage, and says so only in its log."""
    pyxdf, logger, log = require("pyxdf", "eeg"), logging.getLogger("pyxdf"), BufferingHandler(2**30)
    propagated, logger.propagate = logger.propagate, False
    logger.addHandler(log)
    try:
        streams = pyxdf.load_xdf(path)[0]
    finally:
        logger.removeHandler(log)
        logger.propagate = propagated
    if any(record.levelno >= logging.ERROR for record in log.buffer):
        raise Unreadable("It is truncated, or some of its chunks are damaged.")
    return [stream for stream in streams if len(stream["time_stamps"])]


def _name(stream: Stream) -> str:
    return _entry(stream["info"], "name")


def _rate(stream: Stream) -> float:
    """0 for a stream of markers."""
    numeric = _entry(stream["info"], "channel_format") != "string"
    return float(_entry(stream["info"], "nominal_srate")) if numeric else 0.0


def _chosen(streams: list[Stream], wanted: str | None) -> Stream:
    """The stream of this name or number, or else the only one of EEG, or the only one."""
    if not streams:
        raise Unreadable("It holds no stream with a sampling rate.")
    if wanted is None:
        found = [stream for stream in streams if _entry(stream["info"], "type").lower() == "eeg"] or streams
    else:
        found = [stream for stream in streams if wanted in (_name(stream), str(stream["info"]["stream_id"]))]
    if len(found) != 1:
        choices = ", ".join(f"{_name(stream)!r} (number {stream['info']['stream_id']})" for stream in streams)
        raise Unreadable(f"Its streams of signals are {choices}. Name one with {argument('variable=')}.")
    return found[0]


def _channels(stream: Stream) -> tuple[list[str], list[str], list[str]]:
    """The names, types and units of the stream's channels."""
    count, usual = stream["time_series"].shape[1], _entry(stream["info"], "type")
    described = (_entry(stream["info"], "desc", "channels") or {}).get("channel", [])
    described = described if len(described) == count else [None] * count
    names = [
        _entry(c, "label") or name for c, name in zip(described, numbered("channel", count), strict=True)
    ]
    stated = [(_entry(channel, "type") or usual).lower() for channel in described]
    types = [
        type_by_name(name, "eeg" if kind == "eeg" else type_by_name(kind, "misc"), lead_names=kind != "eeg")
        for name, kind in zip(names, stated, strict=True)
    ]
    return names, types, [_entry(channel, "unit") for channel in described]


def _annotations(stream: Stream, markers: list[Stream]) -> list[Annotation]:
    """The stream's pauses, and each marker at the sample that was recorded at its time."""
    times, rate, marks = stream["time_stamps"], _rate(stream), []
    for start, _ in stream["info"]["segments"][1:]:
        marks += joint_at(start / rate, round(times[start] - times[start - 1] - 1 / rate, 3))
    for other in markers:
        onsets = np.asarray(np.interp(other["time_stamps"], times, np.arange(len(times)) / rate))
        for onset, values in zip(onsets.tolist(), other["time_series"], strict=True):
            texts = (value if isinstance(value, str) else f"{value:.15g}" for value in values)
            marks.append(Annotation(onset, 0.0, " ".join(texts)))
    return sorted(marks)


def read_xdf(path: Path, options: Options) -> Recording:
    streams = _load(path)
    signals = [stream for stream in streams if _rate(stream)]
    stream = _chosen(signals, options.variable)
    (names, types, units), rate, data = _channels(stream), _rate(stream), stream["time_series"].T
    notes = []
    if others := [_name(other) for other in signals if other is not stream]:
        notes.append(f"Read the stream {_name(stream)!r}, and not {quoted(others)}.")
    if abs((measured := stream["info"]["effective_srate"]) / rate - 1) > 0.01:
        notes.append(f"Its stated rate of {rate:g} Hz was used. Samples arrived at {measured:.4g} Hz.")
    volts = [None if kind == "stim" else volts_per(unit) for unit, kind in zip(units, types, strict=True)]
    if unknown := [j for j, kind in enumerate(types) if not volts[j] and kind in ("eeg", *LEADS)]:
        guess = likely_volts(((data[j], types[j]) for j in unknown), (1.0, 1e-6))
        volts = [guess if j in unknown else factor for j, factor in enumerate(volts)]
        notes.append(guess_note(units[unknown[0]], guess))
    factors = np.array([factor or 1 for factor in volts], float)
    return assemble(
        names,
        types,
        lambda rows, places: data[places, rows] * factors[places, None],
        data.shape[1],
        options,
        unusable={},
        annotations=_annotations(stream, [other for other in streams if not _rate(other)]),
        format="XDF",
        rate=rate,
        notes=notes,
    )
