"""What the user asks of a cleaning. It is saved with the model, so that the run can be repeated."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from .._utils.validation import require_choice, require_positive
from .._utils.wording import argument
from ..eeg import ARTIFACTS
from ..io import ForChannels

_ALSO_CALLED = {
    "eyes": "eye",
    "eog": "eye",
    "ecg": "heart",
    "emg": "muscle",
    "mains": "line",
    "line-noise": "line",
}


def _as_list(value: Any) -> Any:
    if value is None or isinstance(value, list):
        return value
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


@dataclass(frozen=True)
class Settings:
    """The arguments of ``unmix.clean`` that do not concern the estimator. None is "not said"."""

    remove: Any = None
    keep: Any = None
    artifacts: Any = None
    subtract: str | None = None
    interpolate: bool | None = None
    names: ForChannels | None = None
    types: ForChannels | None = None
    montage: Any = None
    mains: float | None = None
    highpass: float | None = None
    rate: float | None = None
    reviewed: list[int] | None = None  # the components that a review has marked as bad

    def checked(self) -> "Settings":
        """The same, with lists for what may be given singly. Mistakes are raised."""
        if self.subtract is not None:
            require_choice(self.subtract, argument("subtract"), ("targeted", "whole"))
        if self.mains is not None:
            require_positive(self.mains, argument("mains"))
        words = self.artifacts.split(",") if isinstance(self.artifacts, str) else _as_list(self.artifacts)
        if words is not None:
            words = ["-".join(str(word).lower().split()).replace("_", "-") for word in words]
            words = [*ARTIFACTS] if words == ["all"] else [] if words == ["none"] else words
            words = [require_choice(_ALSO_CALLED.get(w, w), argument("artifacts"), ARTIFACTS) for w in words]
        return replace(self, remove=_as_list(self.remove), keep=_as_list(self.keep), artifacts=words)

    @property
    def classes(self) -> list[str]:
        """The classes that go. Naming components to ``remove`` replaces the automatic choice."""
        if self.artifacts is None:
            return list(ARTIFACTS) if self.remove is None else []
        return [kind for kind in ARTIFACTS if kind in self.artifacts]

    def after(self, saved: Mapping[str, Any]) -> "Settings":
        """These settings, with the ``saved`` ones of an earlier run for what is not said."""
        earlier = {field.name: saved.get(field.name) for field in fields(self)}
        if any(choice is not None for choice in (self.remove, self.keep, self.artifacts)):
            earlier["reviewed"] = None
        if self.remove is not None:
            earlier |= {"artifacts": None, "keep": None}
        elif self.artifacts is not None or self.keep is not None or self.subtract is not None:
            earlier["remove"] = None
        unsaid = {name: value for name, value in earlier.items() if getattr(self, name) is None}
        return replace(self, **unsaid)

    def to_dict(self) -> dict[str, Any]:
        """What was said, in plain types. A montage that is an object has no such form, and is left out."""
        said = {name: _plain(value) for name, value in vars(self).items() if value is not None}
        return {name: value for name, value in said.items() if name != "montage" or isinstance(value, str)}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [item.item() if isinstance(item, np.generic) else item for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
