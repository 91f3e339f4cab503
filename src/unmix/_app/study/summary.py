"""The figures of each recording of a study, and which recordings need a look."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._utils.plain import plain_json
from ..._utils.wording import argument
from ...io import BRAIN_TYPES
from ..channels import marked_as_bad
from ..cleaned import Cleaning
from ..cleaning_text import MUCH_CHANGED, NOUNS
from ..session_model import Session

Summary = dict[str, Any]

# Iglewicz and Hoaglin's (1993) limit, in standard deviations as the median deviation gives them.
_ROBUST_Z = 3.5
_LEAST_OTHERS = 2
_MOST_OTHERS = 200  # which fix a median well enough


def summarize(result: Cleaning) -> Summary:
    """What ``index.html`` has to know of a cleaning of EEG or MEG, in JSON's types."""
    recording, plan, labels = result.recording, result.plan, result.labels
    if plan is None:
        raise ValueError(f"{recording.name} has no EEG or MEG with a known sampling rate.")
    marked = marked_as_bad(recording)
    types = [recording.types[j] for j in result.fitted]
    kind = min(types, key=BRAIN_TYPES.index)
    subsample = result.samples[:: len(result.samples) // 2000 + 1, np.equal(types, kind)]
    return plain_json(
        {
            "seconds": len(recording.data) / (recording.rate or 1),
            "rate": recording.rate,
            "n_channels": len(recording.of_type(*BRAIN_TYPES)) + len(marked),
            "type": [kind, recording.kind],  # a table has another unit
            "amplitude": np.median(abs(subsample - np.median(subsample, axis=0))),
            "n_components": len(labels),
            "removed": result.removed,
            "components": dict(
                Counter(label.kind if (label := labels[k]) else "other" for k in plan.removed)
            ),
            "from_channels": list(plan.found),
            "doubtful": [k for k in plan.doubtful if k not in plan.removed],
            "withheld": list(plan.withheld),
            "bad_channels": dict.fromkeys(marked, "marked as bad") | result.bad_channels,
            "changed": plan.check.changed_overall,
            "free_of_artefacts": plan.check.away,
            "left": {
                kind: left.overall
                for kind, left in plan.check.left.items()
                if kind in result.settings.classes
            },
            "fit_shared_by": [run["name"] for run in Session.of(result.model).inputs],
            "reviewed": result.settings.reviewed is not None,
            "review_waits": False,
            "warnings": result.warnings,
        }
    )


class _Measure(NamedTuple):
    """A share that calls for a look if it is high.

    That is above ``most``, or an outlier at least ``least_excess`` above the usual. The latter keeps a study
    of very like recordings from showing differences that nobody would see.
    """

    of: Callable[[Summary], float | None]
    least_excess: float
    most: float
    sentence: str


def _left_of(kind: str, most: float = np.inf) -> _Measure:
    return _Measure(lambda s: s["left"].get(kind), 0.3, most, f"{{:.0%}} is left of the {NOUNS[kind]}")


_MEASURES = (
    _Measure(lambda s: s["changed"], 0.1, MUCH_CHANGED, "The brain changed by {:.0%}"),
    _Measure(lambda s: len(s["bad_channels"]) / s["n_channels"], 0.08, 0.2, "{:.0%} of the channels are bad"),
    _Measure(lambda s: len(s["removed"]) / s["n_components"], 0.2, np.inf, "{:.0%} of the components went"),
    _Measure(lambda s: 1 - s["free_of_artefacts"], 0.4, 0.9, "Artefacts take {:.0%} of the time"),
    _left_of("eye", 0.5),
    _left_of("muscle"),
    _left_of("line"),
)
_RATIOS = (  # the key, whether it is large or small values, and the least factor
    ("amplitude", 1, 3, "Its signals are {:,.0f} times as large as usual."),
    ("amplitude", -1, 3, "Its signals are {:,.0f} times smaller than usual."),
    ("seconds", -1, 4, "It is {:,.0f} times shorter than usual."),
)


def _usual_if_above(value: float, others: Sequence[float], least_excess: float) -> float | None:
    """The median of the ``others``, if ``value`` is an outlier above it."""
    if len(others) < _LEAST_OTHERS:
        return None
    usual = float(np.median(others))
    spread = 1.4826 * float(np.median(abs(np.subtract(others, usual))))
    return usual if value - usual > max(_ROBUST_Z * spread, least_excess) else None


def _reasons(summary: Summary, others: list[Summary]) -> Iterator[str]:
    for measure in _MEASURES:
        if (value := measure.of(summary)) is None:
            continue
        rest = [share for share in map(measure.of, others) if share is not None]
        if (usual := _usual_if_above(value, rest, measure.least_excess)) is not None:
            yield f"{measure.sentence.format(value)}, where {usual:.0%} is usual."
        elif value > measure.most:
            yield f"{measure.sentence.format(value)}."
    for key, sign, factor, sentence in _RATIOS:
        size, *sizes = (sign * math.log(each[key] or 1e-300) for each in [summary, *others])
        if (usual := _usual_if_above(size, sizes, math.log(factor))) is not None:
            yield sentence.format(math.exp(size - usual))
    for key, noun in (("n_channels", "channels"), ("rate", "samples a second")):
        for common, count in Counter(other[key] for other in others).most_common(1):
            if count >= max(_LEAST_OTHERS, 0.75 * len(others)) and summary[key] != common:
                yield f"It has {summary[key]:g} {noun}, and most others have {common:g}."
    if summary["withheld"]:
        yield "An artefact's component was kept, since too much else would have gone with it."
    if summary["review_waits"]:
        yield f"Its table has edits that are not applied yet. {argument('reviewed')} applies them."
    yield from summary["warnings"]


def reasons_to_look(summaries: list[Summary]) -> list[list[str]]:
    """For each recording, the sentences that say why it needs a look. Most get none."""
    peers = summaries[:: len(summaries) // _MOST_OTHERS + 1]
    reasons = []
    for summary in summaries:
        others = [peer for peer in peers if peer is not summary and peer["type"] == summary["type"]]
        reasons.append(list(_reasons(summary, others)))
    return reasons
