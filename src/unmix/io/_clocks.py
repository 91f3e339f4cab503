"""Telling a column of times, indices or codes from a signal."""

import operator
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
_COUNTER = re.compile(r"|#|n|no|nr|(?:index|idx|row|sample|frame)(?:[\s_].*)?|.*counter")
_CODE = re.compile(
    r"(?:.*[\s_])?id|index|unnamed: 0|__index_level_\d+__|year|quarter|month|week|day|hour|minute|second"
    r"|epoch|trial|segment|subject|session|label|class|condition|trigger|marker|event|status"
)
GENE_ID = re.compile(r"(?:entrez[\s_.]?)?(?:entrez|gene|probe|probeset)[\s_.]?(?:id)?", re.IGNORECASE)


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


def _never_falls_back(values: np.ndarray) -> bool:
    """Whether values rise, but for a jitter of a hundredth of their range."""
    first, middle, last = (float(values[k]) for k in (0, len(values) // 2, -1))
    if len(values) < 20 or not first < middle < last:
        return False
    return bool((np.maximum.accumulate(values) - values).max() <= (last - first) / 100)


def _unix_tick(values: np.ndarray) -> float:
    """The unit, in seconds, in which the first value is a time since 1970 in this century; else 0."""
    return next((tick for tick in (1, 1e-3, 1e-6, 1e-9) if 1e9 <= float(values[0]) * tick < 4.1e9), 0)


JUDGED_VALUES = 5000
"""``wraps`` looks no further."""


def wraps(values: np.ndarray) -> bool:
    """Whether values rise in equal steps and start anew, like a counter of packets in any unit."""
    if len(values) < 20 or values.dtype.kind == "c":
        return False
    head = values[:20].tolist()
    if sum(map(operator.gt, head, head[1:])) > 3:  # this rules out nearly every signal
        return False
    steps = np.diff(values[:JUDGED_VALUES].astype(float))
    forward, n_backward = steps[steps > 0], np.count_nonzero(steps < 0)
    if len(forward) < 0.4 * len(steps) or not 0 < n_backward <= len(forward) / 7:
        return False
    return bool((abs(forward / np.median(forward) - 1) < 0.1).mean() >= 0.9)


def _is_unix_clock(values: np.ndarray) -> bool:
    """Whether values are times since 1970 within a hundredth of each other: weeks, and no growth curve."""
    near = _unix_tick(values) and abs(float(values[-1]) / float(values[0]) - 1) < 0.01
    return bool(near and _never_falls_back(values) and _keeps_pace(values))


def role_of(name: str | None, at_edge: bool, values: np.ndarray) -> str | None:
    """``"time"``, ``"index"`` or ``"codes"``; None for a signal.

    ``name`` is None without a header. Then only a column ``at_edge``, the first or the last, may count or
    time the rows unevenly.
    """
    if _is_unix_clock(values):
        return "time"
    if name is None:
        if even_step(values) or (at_edge and _never_falls_back(values) and _keeps_pace(values)):
            return "index" if _are_whole(values) else "time"
        return "index" if wraps(values) and _are_whole(values) else None
    word = name.strip().lower()
    maybe_time = _MAYBE_TIME.fullmatch(word) or _HINT_OF_TIME.search(word)
    if _SURELY_TIME.fullmatch(word) or (maybe_time and _keeps_pace(values)):
        return "time"
    if even_step(values) or (_COUNTER.fullmatch(word) and _are_whole(values) and _keeps_pace(values)):
        return "index"
    if (_CODE.fullmatch(word) or GENE_ID.fullmatch(word)) and _are_whole(values):
        return "codes"
    if at_edge and not word and _are_whole(values) and len(np.unique(values)) == len(values):
        return "codes"  # row labels, as pandas and R write them
    return "index" if wraps(values) and _are_whole(values) else None


def may_count_rows(name: str, place: int) -> bool:
    """Whether a column may hold times or an index, to judge by its name or, if it has none, its place."""
    word = name.strip().lower()
    if not word:
        return place == 0
    return any(pattern.fullmatch(word) for pattern in (_SURELY_TIME, _MAYBE_TIME, _COUNTER)) or "time" in word


def seconds_per_tick(name: str | None, times: np.ndarray) -> tuple[float, bool]:
    """The unit of a column of times, and whether its name says so. It is 0 for years and the like."""
    word = (name or "time").strip().lower()
    match = _SURELY_TIME.fullmatch(word) or _MAYBE_TIME.fullmatch(word)
    unit = match and (match["unit"] or word)
    if unit in _SECONDS:
        return _SECONDS[unit], True
    return _unix_tick(times) or float(bool(match) or "timestamp" in word), False
