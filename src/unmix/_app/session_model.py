"""What a model that was fitted on several runs carries to each of them."""

from dataclasses import replace
from typing import Any, NamedTuple

from .._utils.wording import quoted
from ..eeg import NOT_IN_MODEL, Assessment, Label


class Session(NamedTuple):
    """What the runs of one fit share, in plain types to be saved. It is empty for a fit of one run."""

    inputs: list[dict[str, Any]]  # the runs' files, hashed
    evidence: dict[str, list[list[Any]]]  # as in an ``Assessment`` of the runs together
    bad_channels: dict[str, str]

    @classmethod
    def of(cls, model: Any) -> "Session":
        saved = getattr(model, "cleaning_", {}).get("session")
        return cls(**saved) if saved else cls([], {}, {})

    def labelled(self, assessment: Assessment) -> Assessment:
        """The assessment of one run, with the labels that all runs share."""
        if not self.evidence:
            return assessment
        shared = {kind: [Label(*label) for label in labels] for kind, labels in self.evidence.items()}
        return replace(
            assessment, evidence={kind: shared.get(kind, own) for kind, own in assessment.evidence.items()}
        )

    def reason(self, channel: str, own: str) -> str:
        """Why a channel is left out of a run, whose ``own`` reason may be just that the model lacks it."""
        return self.bad_channels.get(channel, own) if own == NOT_IN_MODEL else own

    def notes(self) -> list[str]:
        if not self.inputs:
            return []
        names = [run["name"] for run in self.inputs if run["name"]]
        which = f": {quoted(names)}" if names else ""
        return [f"The fit and the labels are those of {len(self.inputs)} runs together{which}."]
