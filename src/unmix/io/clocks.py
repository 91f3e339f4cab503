"""Telling a column of times, indices or codes from a signal."""

import re

import numpy as np

_UNIT = r"(?:[\s_.]*[(\[]?(?P<unit>s|secs?|seconds|ms|msec|us|µs|ns|min|h|utc|unix)[)\]]?)?"
_SURELY_TIME = re.compile(rf"(?:time|times|time[\s_]?stamps?|date|date[\s_]?time|zeit|temps){_UNIT}")
_MAYBE_TIME = re.compile(rf"(?:t|ts|secs?|seconds|ms|elapsed(?:[\s_]time)?|epoch|years?){_UNIT}")
_COUNTER = re.compile(
    r"|#|unnamed: 0|__index_level_\d+__|(?:.*[\s_])?id|(?:index|idx|row|sample|frame|n|no|nr)(?:[\s_].*)?"
)
_CODE = re.compile(
    r"id|index|year|quarter|month|week|day|hour|minute|second|epoch|trial|segment|subject|session"
    r"|label|class|condition|trigger|marker|event|status"
)
_SECONDS = {"ms": 1e-3, "msec": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}


def even_step(values: np.ndarray) -> float:
    """The step of values that lie on a sloping line, up to their rounding; else 0."""
    if len(values) < 5 or values.dtype.kind == "c":
        return 0.0
    first, last = float(values[0]), float(values[-1])
    step = (last - first) / (len(values) - 1)
    slack = max(0.51 * abs(step), 2 * float(np.spacing(abs(values[[0, -1]]).max())))
    on_line = abs(values - np.linspace(first, last, len(values))).max() <= slack
    return step if on_line and abs(last - first) > 4 * slack else 0.0


def role_of(name: str | None, place: int, values: np.ndarray) -> str | None:
    """``"time"``, ``"index"`` or ``"codes"``; None for a signal. ``name`` is None without a header."""
    steps, whole = np.diff(values), bool((values == np.round(values)).all())
    one_way = max(np.mean(steps >= 0), np.mean(steps <= 0)) >= 0.9 if steps.any() else False
    if name is not None:
        word = name.strip().lower()
        if _SURELY_TIME.fullmatch(word) or (one_way and _MAYBE_TIME.fullmatch(word)):
            return "time"
        if whole and (_CODE.fullmatch(word) or (one_way and _COUNTER.fullmatch(word))):
            return "index" if one_way else "codes"
    ticking = name is None and place == 0 and len(values) >= 20 and (steps > 0).all()
    if ticking or even_step(values):
        return "index" if whole or name is not None else "time"
    return None


def rate_of(name: str, times: np.ndarray) -> float | None:
    """The sampling rate that evenly spaced times imply: in seconds, unless ``name`` has a unit."""
    step, word = even_step(times), name.strip().lower()
    match = _SURELY_TIME.fullmatch(word) or _MAYBE_TIME.fullmatch(word)
    unit = (match and match["unit"]) or word
    if step <= 0 or (step >= 1 and unit not in _SECONDS):  # whole steps may be days, years or ticks
        return None
    return float(f"{1 / (step * _SECONDS.get(unit, 1)):.6g}")
