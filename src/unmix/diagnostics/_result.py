"""The result of ``unmix.diagnose``, and its wording."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._utils.wording import enumerated

RELIABLE, RECOGNISABLE = 0.9, 0.75
CLEAN_SIR = 10.0
SAMPLES_PER_WEIGHT = 10


class DependentPair(NamedTuple):
    """Output ``second`` depends on what output ``first`` was ``lag`` samples earlier. Strength is 0 to 1."""

    first: int
    second: int
    lag: int
    strength: float


def _named(numbers: np.ndarray) -> str:
    return f"Component{'s' * (len(numbers) > 1)} {enumerated(numbers)}"


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """How far each component of a fitted model can be trusted. It prints as a table.

    Attributes
    ----------
    identifiable : ndarray of bool, shape (n,)
        False for components that are determined only as a group.
    standard_error : ndarray of shape (n, n)
        Entry (i, j) is the root mean square error of entry (i, j) of W A: the expected crosstalk of source j
        into output i, both at unit variance. NaN where it needs the refits, and those were skipped.
    reliability : ndarray of shape (n,), or None if skipped
        Each component's mean correlation with its match in fits to half of the recording.
    dependence : ndarray of shape (n, n)
        The strength of each pair's dependence at lag zero, from 0 to 1.
    dependent_pairs : list of DependentPair
        The pairs that are significantly dependent, the strongest first, each at its strongest lag.
    suggestion : str or None
        The estimator made for the likely cause of that dependence.
    n_samples, n_glitches : int
    """

    identifiable: np.ndarray
    standard_error: np.ndarray
    reliability: np.ndarray | None
    dependence: np.ndarray
    dependent_pairs: list[DependentPair]
    suggestion: str | None
    n_samples: int
    n_glitches: int

    @property
    def expected_sir(self) -> np.ndarray:
        """Per component, the expected ratio of its own source's power to the crosstalk, in dB."""
        return -10 * np.log10(np.maximum(np.square(self.standard_error).sum(axis=1), 1e-10))

    @property
    def trusted(self) -> np.ndarray:
        """Per component, whether it is identifiable, is reliable, and expects little interference."""
        return np.array([verdict == "trusted" for verdict in self._verdicts()])

    @property
    def shortage(self) -> str | None:
        """The warning that there are too few samples for this many components, if so."""
        n = len(self.identifiable)
        if self.n_samples >= SAMPLES_PER_WEIGHT * n * n:
            return None
        supported = max(int((self.n_samples / SAMPLES_PER_WEIGHT) ** 0.5), 1)
        return (
            f"{self.n_samples:,} samples are few for {n} components, which want "
            f"{SAMPLES_PER_WEIGHT * n * n:,} or more. Record for longer, or ask for at most {supported}."
        )

    @property
    def alarms(self) -> list[str]:
        """Everything that is wrong, in plain sentences. Empty if the model holds and is well determined."""
        verdicts, sentences = np.array(self._verdicts()), []
        for verdict, advice in _ADVICE.items():
            if (numbers := np.flatnonzero(verdicts == verdict)).size:
                sentences.append(f"{_named(numbers)}: {advice}")
        if self.dependent_pairs:
            count, (first, second, lag, strength) = len(self.dependent_pairs), self.dependent_pairs[0]
            when = f"at a lag of {lag} sample{'s' * (lag > 1)}" if lag else "at the same instant"
            which = f"Outputs {first} and {second} are still dependent"
            if count > 1:
                which = f"{count:,} pairs of outputs are still dependent, most strongly {first} and {second}"
            sentences.append(f"{which} (strength {strength:.2f}, {when}). {_CAUSES[self.suggestion]}")
        return sentences + ([self.shortage] if self.shortage else [])

    @property
    def notes(self) -> list[str]:
        """The verdict, then the alarms and anything else worth knowing."""
        n, good = len(self.identifiable), int(self.trusted.sum())
        if n == 1:
            verdict = f"The one component {'can' if good else 'cannot'} be trusted."
        elif good < n:
            verdict = f"{good or 'None'} of the {n} components can be trusted."
        elif self.dependent_pairs:
            verdict = f"All {n} components are well determined, but they are not quite independent."
        else:
            verdict = f"All {n} components can be trusted."
        outliers = (
            [f"Samples rejected as outliers in the fit: {self.n_glitches:,}."] if self.n_glitches else []
        )
        return [verdict, *self.alarms, *outliers]

    def _verdicts(self) -> list[str]:
        reliability = np.ones(len(self.identifiable)) if self.reliability is None else self.reliability
        faults = [
            ~self.identifiable,
            reliability < RECOGNISABLE,
            reliability < RELIABLE,
            self.expected_sir < CLEAN_SIR,
        ]
        return np.select(faults, list(_ADVICE), "trusted").tolist()

    def _table(self) -> list[tuple[str, ...]]:
        reliability = (
            np.full(len(self.identifiable), np.nan) if self.reliability is None else self.reliability
        )
        rows = [
            (str(k), "-" if np.isnan(sir) else f"{sir:.0f} dB", "-" if np.isnan(r) else f"{r:.2f}", verdict)
            for k, (sir, r, verdict) in enumerate(
                zip(self.expected_sir, reliability, self._verdicts(), strict=True)
            )
        ]
        return [("component", "expected SIR", "reliability", "verdict"), *rows]

    def to_dict(self) -> dict[str, Any]:
        """Everything, in types that JSON holds. NaN becomes None."""

        def plain(array: np.ndarray | None) -> Any:
            return None if array is None else np.ma.masked_invalid(array).tolist()

        arrays = ("identifiable", "trusted", "expected_sir", "reliability", "standard_error", "dependence")
        return {
            "notes": self.notes,
            **{name: plain(getattr(self, name)) for name in arrays},
            "dependent_pairs": [pair._asdict() for pair in self.dependent_pairs],
            "suggestion": self.suggestion,
        }

    def __repr__(self) -> str:
        lines = [
            f"{k:>9}  {sir:>12}  {reliability:>11}  {verdict}"
            for k, sir, reliability, verdict in self._table()
        ]
        return "\n".join([*lines, "", *self.notes])

    def _repr_html_(self) -> str:
        def line(cells: Sequence[str], tag: str) -> str:
            return "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)

        header, *rows = self._table()
        body = "".join(f"<tr>{line(row, 'td')}</tr>" for row in rows)
        return f"<table><tr>{line(header, 'th')}</tr>{body}</table>{line(self.notes, 'p')}"


_ADVICE = {
    "only as a group": "determined only as a group, since this method cannot tell the sources apart. "
    "Each output is an arbitrary mixture of them; use or remove them together. "
    "If they are sensor noise, ask for fewer components or use NoisyICA.",
    "unstable": "other segments of the recording give something else, so do not interpret these.",
    "approximate": "these recur in other segments of the recording, but their details change.",
    "leaky": f"expect interference from other sources within {CLEAN_SIR:.0f} dB.",
}
_CAUSES = {
    "IVA": "That looks like delayed mixing, which is usual in EEG and ECG. In sound it means a room, "
    "for which IVA is made.",
    "NoisyICA": "That looks like sensor noise; NoisyICA is made for it.",
    None: "Such outputs may be parts of one source, or sources that rise and fall together.",
}
