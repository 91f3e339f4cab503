"""The sentences that tell of a cleaning."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._utils.wording import argument, counted, enumerated, quoted
from ..eeg import Check, Label, Plan

NOUNS = {
    "eye": "eyes",
    "heart": "heart",
    "muscle": "muscle",
    "line": "line noise",
    "electrode": "electrode faults",
}
_MOST_LINES = 3  # for the components of one class
MUCH_CHANGED = 0.3
_FAULTS = {"outlier": "outlying sample", "pop": "pop", "jolt": "jolt"}


def component_lines(labels: list[Label], plan: Plan) -> Iterator[str]:
    """What became of each component that is an artefact, or may be one."""
    muscles = [k for k in plan.removed if labels[k].kind == "muscle" and k not in plan.asked]
    grouped = muscles if len(muscles) > _MOST_LINES else []
    for k, label in enumerate(labels):
        what = f"{label.kind}: {label.reason}" if label else "as asked"
        if k in plan.withheld:
            cost = f"Without it, {plan.withheld[k]:.0%} of the signal would have changed between artefacts"
            yield f"Kept component {k}, {what}. {cost}."
        elif k in plan.removed and k not in grouped:
            yield f"Removed component {k}, {what}."
        elif label and k not in plan.removed and not (label.kind == "line" and "line" in plan.found):
            yield f"Kept component {k}, {what}."
    if grouped:
        yield f"Removed components {enumerated(grouped)}, muscle: power that does not fall above 20 Hz."
    if {*plan.removed} - {*plan.whole}:
        but = f", except in {enumerated(plan.whole)}, which went whole" if plan.whole else ""
        yield f"Only each artefact's own course was subtracted, and the rest of its component stays{but}."
    if doubtful := [f"{k} ({kind})" for k, kind in plan.doubtful.items() if k not in plan.removed]:
        yield f"Kept as doubtful: component{'s' * (len(doubtful) > 1)} {enumerated(doubtful)}."


def channel_lines(found: dict[str, dict[str, Any]]) -> Iterator[str]:
    """What was taken from the channels without a component of its own."""
    if eye := found.get("eye"):
        yield f"Removed the eye movements that show in {quoted(eye['seen_in'])} and in no component."
    if cut_back := found.get("cut_back"):
        yield f"Only clear eye events went: more would change over {cut_back['limit']:.0%} between them."
    if heart := found.get("heart"):
        beat = f"each beat of {heart['lead']}" if heart["lead"] else "each heartbeat"
        yield f"Removed what repeats with {beat}, {heart['beats_per_minute']:.0f} a minute."
    if muscle := found.get("muscle"):
        yield f"Removed bursts of muscle, in {100 * muscle['share_of_time']:.2g}% of the time."
    if line := found.get("line"):
        yield f"Removed line noise at {enumerated([f'{f:.0f}' for f in line['frequencies']])} Hz."
    if faults := found.get("electrode"):
        counts = enumerated([counted(count, _FAULTS[kind]) for kind, count in faults["counts"].items()])
        yield f"Repaired {counts}{' in ' + quoted(faults['channels'], 4) if faults['channels'] else ''}."
    if clipping := found.get("clipping"):
        yield f"Where {quoted(clipping['channels'], 4)} clipped, artefacts were estimated from the others."


def absence_lines(
    labels: list[Label], plan: Plan, classes: list[str], unexamined: dict[str, str]
) -> Iterator[str]:
    """Which classes were not found, and which could not be looked for."""
    seen = {label.kind for label in labels} | {*plan.found, *plan.doubtful.values(), *plan.check.left}
    if absent := [NOUNS[kind] for kind in classes if kind not in seen and kind not in unexamined]:
        yield f"Looked for and not found: {', '.join(absent)}."
    for reason in dict.fromkeys(unexamined[kind] for kind in classes if kind in unexamined):
        kinds = [NOUNS[kind] for kind in classes if unexamined.get(kind) == reason and kind not in seen]
        if kinds:
            yield f"Could not look for {enumerated(kinds)}: {reason}."
    if plan.cleaner is None and "line" in classes and "line" in plan.check.left:
        yield f"Whole components take little line noise: filter, or use {argument('subtract', 'targeted')}."


def bad_channel_lines(bad: dict[str, str], interpolated: list[str]) -> Iterator[str]:
    for reason in dict.fromkeys(bad.values()):
        names = [name for name in bad if bad[name] == reason]
        yield f"Bad channel{'s' * (len(names) > 1)} {quoted(names)}: {reason}."
    if interpolated:
        yield f"Interpolated {quoted(interpolated)} from the cleaned channels."
    elif bad:
        repair = argument("interpolate", True)
        yield f"Bad channels are left out of the fit and stay as they are; {repair} repairs them."


def check_lines(check: Check, classes: list[str]) -> Iterator[str]:
    """The check's figures."""
    if np.isnan(check.changed_overall):
        yield "The artefacts leave no time between them in which to measure what else changed."
    else:
        worst = int(check.changed.argmax())
        name, change = check.channels[worst], check.changed[worst]
        most = f", and most in {name!r} ({change:.0%})" if change > 0.005 else ""
        much = " That is much: look at the traces." if check.changed_overall > MUCH_CHANGED else ""
        yield f"Between artefacts the signal changed by {check.changed_overall:.0%}{most}.{much}"
    shares = [
        f"{NOUNS[kind]} {left.overall:.0%}"
        for kind, left in check.left.items()
        if kind in classes or not classes
    ]
    if shares:
        yield f"Left of the artefacts: {', '.join(shares)}."
