"""Telling a column of times, indices or codes from a signal."""

import re

import numpy as np

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **{"ms": 1e-3, "msec": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0},
}
_UNIT = rf"(?:[\s_.]*[(\[]?(?P<unit>{'|'.join(_SECONDS)}|utc|unix)[)\]]?)?"
_SURELY_TIME = re.compile(rf"(?:times?|time[\s_]?stamps?|date|date[\s_]?time|zeit){_UNIT}")
_MAYBE_TIME = re.compile(rf"(?:t|ts|temps|secs?|seconds|ms|elapsed(?:[\s_]time)?|epoch){_UNIT}")
_HINT_OF_TIME = re.compile(r"time|stamp|clock|^years?$")
_COUNTER = re.compile(r"|#|n|no|nr|(?:index|idx|row|sample|frame)(?:[\s_].*)?")
_CODE = re.compile(
    r"(?:.*[\s_])?id|index|unnamed: 0|__index_level_\d+__|year|quarter|month|week|day|hour|minute|second"
    r"|epoch|trial|segment|subject|session|label|class|condition|trigger|marker|event|status"
)


def even_step(values: np.ndarray) -> float:
    """The step of values that lie on a sloping line, up to their rounding; else 0."""
    if len(values) < 5 or values.dtype.kind == "c":
        return 0.0
    first, last = float(values[0]), float(values[-1])
    step, third = (last - first) / (len(values) - 1), len(values) // 3
    slack = max(0.51 * abs(step), 2 * float(np.spacing(max(abs(values[0]), abs(values[-1])))))
    if abs(last - first) <= 4 * slack or abs(float(values[third]) - first - third * step) > 2 * slack:
        return 0.0  # one value rules out nearly every signal
    return step if abs(values - np.linspace(first, last, len(values))).max() <= slack else 0.0


def _keeps_pace(values: np.ndarray) -> bool:
    """Whether values advance like a clock, which may jitter, pause or start anew, but does not speed up."""
    steps = np.diff(values.astype(float))
    steps *= np.sign(np.sign(steps).sum())
    forward = steps[steps > 0]
    if len(forward) < 4 or len(forward) < 0.9 * np.count_nonzero(steps):
        return False
    paces = [part.mean() for part in np.array_split(steps.clip(0, np.quantile(forward, 0.9)), 4)]
    return bool(max(paces) <= min(paces) * (1.2 + 8 / np.sqrt(len(forward))))


def _are_whole(values: np.ndarray) -> bool:
    return not (values % 1).any()


def is_clock(place: int, values: np.ndarray) -> bool:
    """Whether a column without a name counts or times the rows. Only the first may do so unevenly."""
    ticks = place == 0 and len(values) >= 20 and (values[1:] > values[:-1]).all() and _keeps_pace(values)
    return bool(ticks or even_step(values))


def role_of(name: str | None, place: int, values: np.ndarray) -> str | None:
    """``"time"``, ``"index"`` or ``"codes"``; None for a signal. ``name`` is None without a header."""
    if name is None:
        return ("index" if _are_whole(values) else "time") if is_clock(place, values) else None
    word = name.strip().lower()
    maybe_time = _MAYBE_TIME.fullmatch(word) or _HINT_OF_TIME.search(word)
    if _SURELY_TIME.fullmatch(word) or (maybe_time and _keeps_pace(values)):
        return "time"
    if even_step(values) or (_COUNTER.fullmatch(word) and _are_whole(values) and _keeps_pace(values)):
        return "index"
    return "codes" if _CODE.fullmatch(word) and _are_whole(values) else None


def rate_of(name: str | None, times: np.ndarray) -> float | None:
    """The sampling rate that evenly spaced times imply: in seconds, unless ``name`` has a unit."""
    step, word = even_step(times), (name or "time").strip().lower()
    match = _SURELY_TIME.fullmatch(word) or _MAYBE_TIME.fullmatch(word)
    if step <= 0 or not match:
        return None
    unit = match["unit"] or word
    if step >= 1 and unit not in _SECONDS:  # whole steps may be days, years or ticks
        return None
    return float(f"{1 / (step * _SECONDS.get(unit, 1)):.6g}")
