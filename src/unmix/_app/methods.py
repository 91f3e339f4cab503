"""Choosing an estimator by a forgiving name, and setting it up for a recording."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

import unmix


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def short_name(estimator: str) -> str:
    """How ``--method`` lists an estimator: ``DensityDifferenceICA`` is ``density-difference``."""
    stem = estimator if estimator in ("ICA", "FastICA") else re.sub("ICA$|BSS$", "", estimator)
    return re.sub("(?<=[a-z])(?=[A-Z][a-z])", "-", stem).lower()


def short_names() -> list[str]:
    return sorted(map(short_name, unmix._ESTIMATORS), key=lambda name: (name != "ica", name))


def estimator_name(method: str) -> str:
    """The estimator meant by ``method``, in any case or spelling, or by its first letters."""
    typed = _letters(method)
    matches = [name for name in unmix._ESTIMATORS if typed and _letters(name).startswith(typed)]
    if len(matches) == 1:
        return matches[0]
    close = list(map(short_name, matches)) or difflib.get_close_matches(method.lower(), short_names(), 1)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"The methods are {', '.join(short_names())}."
    raise ValueError(f"There is no method {method!r}. {hint}")


def make_estimator(method: str, parameters: Mapping[str, Any], **offered: Any) -> Any:
    """An estimator with the user's ``parameters``, and with those of the ``offered`` ones that it takes."""
    return with_parameters(getattr(unmix, estimator_name(method))(), parameters, **offered)


def with_parameters(estimator: Any, parameters: Mapping[str, Any], **offered: Any) -> Any:
    """``estimator``, set up as in ``make_estimator``."""
    name, known = type(estimator).__name__, estimator.get_params(deep=False)
    if unknown := [key for key in parameters if key not in known]:
        raise ValueError(f"{name} has no parameter {unknown[0]!r}. It has: {', '.join(known)}.")
    taken = {key: value for key, value in offered.items() if key in known}
    return estimator.set_params(**{**taken, **parameters})
