"""Deciding what goes: the policy's choice, cut back until the check finds the brain spared."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ._assessment import Assessment, choose_artefacts
from ._beats import pace
from ._check import Check, Moments, check_result, find_moments
from ._cleaner import Cleaner, Estimates, learn_cleaner
from ._repair import Prepared
from ._signals import SLOW_RATE

# The most that may change away from the artefacts. Targeted subtraction stays far below its limit unless
# something has gone wrong. Whole components always take some brain; their limit stops flat channels.
_MOST_CHANGED = {False: 0.3, True: 0.5}


@dataclass(frozen=True, eq=False)
class Plan:
    """What is to be subtracted, and what that does to the sample.

    Attributes
    ----------
    removed : list of int
        The components that go, whole or where they show their artefact.
    whole : list of int
        Those that go whole, after the ``cleaner`` has done its part.
    asked : list of int
        Those that the user named.
    cleaner : Cleaner or None
    withheld : dict
        The components that the policy chose and the check refused, with the change that they would have made.
    doubtful : dict
        The components that may be artefacts, with their likeliest class.
    found : dict
        For each class, facts on what the cleaner takes from the sample's channels.
    check : Check
    change : array of shape (n_channels, n_samples), or None
        What the cleaner subtracts from the sample, in the recording's units.
    moments : Moments
        When the sample's artefacts occur.
    """

    removed: list[int]
    whole: list[int]
    asked: list[int]
    cleaner: Cleaner | None
    withheld: dict[int, float]
    doubtful: dict[int, str]
    found: dict[str, dict]
    check: Check
    change: np.ndarray | None
    moments: Moments


def _costliest(assessment: Assessment, moments: Moments, change: np.ndarray, removed: list[int]) -> int:
    """The component through which most changes away from the artefacts."""
    components, n = assessment.components, len(change)
    taken = components.sample.signals.holding(components.filters[removed, :n] @ change).band(1, 20, SLOW_RATE)
    sizes = np.linalg.norm(taken.values[:, moments.away[taken.rows]], axis=1)
    return removed[int(np.argmax(sizes * np.linalg.norm(components.patterns[:n, removed], axis=0)))]


def _found(prepared: Prepared, cleaner: Cleaner, moments: Moments) -> dict[str, dict]:
    repaired, sensors, rate = prepared.repaired, prepared.original.sensors, prepared.original.signals.rate
    found: dict[str, dict] = {}
    if "eye" in cleaner.slow and (names := [view.name for view in cleaner.slow["eye"].views if view.name]):
        found["eye"] = {"seen_in": names}
    if any(source.confined for source in cleaner.slow.values()):
        found["cut_back"] = {"limit": _MOST_CHANGED[False]}
    if cleaner.heart is not None:
        found["heart"] = {
            "beats_per_minute": pace(moments.beats, rate),
            "lead": cleaner.heart.finder.lead or None,
        }
    if cleaner.muscle is not None and moments.muscle.any():
        found["muscle"] = {"share_of_time": float(moments.muscle.mean())}
    if "line" in cleaner.artifacts and cleaner.repair.line is not None:
        found["line"] = {"frequencies": cleaner.repair.line.frequencies.round(2).tolist()}
    faults = [fault for fault in repaired.faults if (fault.row or 0) < sensors.n_brain]
    if "electrode" in cleaner.artifacts and faults:
        channels = sensors.names[sorted({fault.row for fault in faults if fault.row is not None})].tolist()
        found["electrode"] = {"counts": dict(Counter(fault.kind for fault in faults)), "channels": channels}
    if (clipped := np.isfinite(cleaner.repair.rails[: sensors.n_brain]).any(axis=1)).any():
        found["clipping"] = {"channels": sensors.names[: sensors.n_brain][clipped].tolist()}
    return found


def _attempt(
    prepared: Prepared,
    assessment: Assessment,
    classes: Collection[str],
    targeted: list[int],
    whole: list[int],
    spared: list[int],
    confined: bool,
) -> tuple[Cleaner | None, np.ndarray, np.ndarray, np.ndarray]:
    """The cleaner, and three changes of the sample.

    They are the cleaner's own, the total with the ``whole`` components, and ``check_result``'s ``spread``.
    """
    components, X, n = assessment.components, prepared.original.signals.values, prepared.repair.n_brain
    cleaner, estimates, own = None, Estimates(), np.zeros(X[:n].shape, X.dtype)  # takes no memory unwritten
    if classes:
        cleaner, estimates = learn_cleaner(
            prepared, assessment, classes, targeted, [*spared, *whole], confined
        )
        own = cleaner.total(prepared.repaired, estimates)
    total = own
    if whole:
        total = own + components.patterns[:n, whole] @ (components.filters[whole, :n] @ (X[:n] - own))
    local = [estimates[kind] for kind in ("heart", "electrode") if kind in estimates]
    return cleaner, own, total, total - sum(local) if local else total


def plan_cleaning(
    prepared: Prepared,
    assessment: Assessment,
    classes: Collection[str],
    *,
    whole: bool = False,
    remove: Sequence[int] = (),
    keep: Sequence[int] = (),
) -> Plan:
    """Subtract these classes of artefact, but nothing through the components to ``keep``.

    The components to ``remove`` go whole, whatever that costs.
    """
    chosen = [k for k in choose_artefacts(assessment.labels, classes, whole) if k not in (*keep, *remove)]
    moments, withheld = find_moments(prepared, assessment), dict[int, float]()
    confined = False
    while True:
        entire = sorted([*remove, *chosen] if whole else remove)
        cleaner, own, total, spread = _attempt(
            prepared, assessment, () if whole else classes, chosen, entire, [*keep, *withheld], confined
        )
        if cleaner is not None and "eye" in cleaner.slow:
            moments = moments.with_views(cleaner.slow["eye"].views, assessment.components)
        check = judged = check_result(prepared, assessment, moments, total, spread)
        if remove and chosen and not whole:  # naming one component must not lift the limit for the others
            spread = spread - total + own
            judged = check_result(prepared, assessment, moments, own, spread)
        if (remove and whole) or not chosen or not judged.changed_overall > _MOST_CHANGED[whole]:
            break
        if not whole and not confined:
            confined = True
            continue
        costliest = _costliest(assessment, moments, spread, chosen)
        withheld[costliest] = judged.changed_overall
        chosen.remove(costliest)
    found = {} if cleaner is None else _found(prepared, cleaner, moments)
    change = None if cleaner is None else cleaner.in_units(own)
    removed = sorted([*remove, *chosen])
    return Plan(
        removed, entire, list(remove), cleaner, withheld, assessment.doubtful, found, check, change, moments
    )
