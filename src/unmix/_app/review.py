"""Applying the decisions of a reviewed table of components, without a refit."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from .._utils.validation import component_numbers
from .._utils.wording import argument, enumerated
from ..eeg import Assessment, Plan, Prepared, choose_artefacts, plan_cleaning
from .cleaning_settings import Settings
from .components_table import read_bad


def with_review(settings: Settings, table: Path, model: Any) -> Settings:
    """The settings of the run that saved ``model``, with the decisions in its ``table``."""
    if model is None:
        raise ValueError(f"A table's numbers are those of one fit. Pass its {argument('model=')} too.")
    saved = getattr(model, "cleaning_", {}).get("settings", {})
    if any(getattr(settings, name) not in (None, saved.get(name)) for name in ("remove", "keep")):
        raise ValueError(
            f"{argument('reviewed=')} takes the place of {argument('remove=')} and {argument('keep=')}. "
            f"Set the status in {table}."
        )
    return replace(settings, reviewed=read_bad(table, model))


def plan_as_asked(prepared: Prepared, assessment: Assessment, settings: Settings) -> Plan:
    """The plan for these settings. After a review, just the components that are marked as bad go.

    Those that would have gone anyway go in the same way, so an unchanged table changes nothing. The others
    go whole, like those that the user names.
    """
    count, whole = len(assessment.labels), settings.subtract == "whole"
    remove = component_numbers(settings.remove, count, "removed")
    keep = component_numbers(settings.keep, count, "kept")
    if both := sorted({*remove} & {*keep}):
        raise ValueError(f"Component {both[0]} cannot be both removed and kept.")
    if settings.reviewed is not None:
        bad, chosen = set(settings.reviewed), choose_artefacts(assessment.labels, settings.classes, whole)
        remove, keep = sorted(bad - ({*chosen} - {*remove})), sorted({*chosen, *keep} - bad)
    plan = plan_cleaning(prepared, assessment, settings.classes, whole=whole, remove=remove, keep=keep)
    while settings.reviewed is not None and plan.withheld:  # the user has the last word
        remove = sorted([*remove, *plan.withheld])
        plan = plan_cleaning(prepared, assessment, settings.classes, whole=whole, remove=remove, keep=keep)
    return plan


def review_note(earlier: list[int], bad: list[int]) -> str:
    """What a review changed, given the components that the ``earlier`` run removed."""
    changes = [
        f"{enumerated(numbers)} {'is' if len(numbers) == 1 else 'are'} now {status}"
        for numbers, status in ((sorted({*bad} - {*earlier}), "bad"), (sorted({*earlier} - {*bad}), "good"))
        if numbers
    ]
    what = f"Of the components, {' and '.join(changes)}." if changes else "It changes no status."
    return f"Applied the reviewed table to the earlier fit. {what}"
