"""The result of ``unmix.diagnose``, and the verdicts that follow from it."""

import html
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from .._utils.plain import plain_json
from . import _advice as advice
from ._dependence import DependentPair

RELIABLE, RECOGNISABLE = 0.9, 0.75
CLEAN_SIR = 10.0
SAMPLES_PER_WEIGHT = 10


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
    interference : dict of ndarray of shape (n,)
        Further power in each output, relative to its source's, by cause: ``"drift"`` of the mixing,
        ``"delay"``, ``"dependence"``, sources that a reduction ``"dropped"``, and ``"noise"``. Only causes
        that were found.
    kind : str or None
        What the data was taken to be.
    crowded : bool
        Whether sources outnumber the channels by the nature of the data, as in EEG. Dependence is then
        expected, and the expected SIR rests on the refits.
    modules : bool
        Whether the components are modules, as in gene expression. These need no more rows than they have.
    """

    identifiable: np.ndarray
    standard_error: np.ndarray
    reliability: np.ndarray | None
    dependence: np.ndarray
    dependent_pairs: list[DependentPair]
    suggestion: str | None
    n_samples: int
    n_glitches: int
    interference: dict[str, np.ndarray]
    kind: str | None
    crowded: bool
    modules: bool = False

    @property
    def expected_sir(self) -> np.ndarray:
        """Per component, the expected ratio of its own source's power to all else in it, in dB."""
        return -10 * np.log10(np.maximum(np.sum(list(self._powers().values()), axis=0), 1e-10))

    @property
    def trusted(self) -> np.ndarray:
        """Per component, whether it is identifiable, is reliable, and expects little interference."""
        return np.array([verdict == "trusted" for verdict in self._verdicts()])

    @property
    def shortage(self) -> str | None:
        """The warning that there are too few samples for this many components, if so."""
        n = len(self.identifiable)
        if self.modules or self.n_samples >= SAMPLES_PER_WEIGHT * n * n:
            return None
        return advice.on_shortage(self.n_samples, n, SAMPLES_PER_WEIGHT, self.kind)

    @property
    def alarms(self) -> list[str]:
        """Everything that is wrong, in plain sentences. Empty if the model holds and is well determined."""
        powers, groups = self._powers(), defaultdict(list)
        for k, verdict in enumerate(self._verdicts()):
            cause = max(powers, key=lambda name: powers[name][k]) if verdict == "leaky" else ""
            groups[verdict, cause].append(k)
        sentences = [
            advice.on_components(groups[verdict, cause], verdict, cause, CLEAN_SIR, self.kind)
            for verdict, cause in product(advice.VERDICTS, ["", *powers])
            if (verdict, cause) in groups
        ]
        if pairs := self.dependent_pairs:
            sentences.append(advice.on_dependence(pairs, self.suggestion, self.kind, self.crowded))
        if sentences and self.modules:
            sentences.append(advice.ON_MODULES)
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
        notes = [verdict, *self.alarms]
        if self.n_glitches:
            notes.append(f"Samples rejected as outliers in the fit: {self.n_glitches:,}.")
        return notes

    def _powers(self) -> dict[str, np.ndarray]:
        return {"crosstalk": np.square(self.standard_error).sum(axis=1), **self.interference}

    def _verdicts(self) -> list[str]:
        reliability = np.ones(len(self.identifiable)) if self.reliability is None else self.reliability
        faults = [
            ~self.identifiable,
            reliability < RECOGNISABLE,
            reliability < RELIABLE,
            self.expected_sir < CLEAN_SIR,
            np.isnan(self.expected_sir),
        ]
        return np.select(faults, advice.VERDICTS, "trusted").tolist()

    def _table(self) -> list[tuple[str, ...]]:
        rows: list[tuple[str, ...]] = [("component", "expected SIR", "reliability", "verdict")]
        for k, (sir, verdict) in enumerate(zip(self.expected_sir, self._verdicts(), strict=True)):
            r = np.nan if self.reliability is None else self.reliability[k]
            cells = "-" if np.isnan(sir) else f"{sir:z.0f} dB", "-" if np.isnan(r) else f"{r:.2f}"
            rows.append((str(k), *cells, verdict))
        return rows

    def to_dict(self) -> dict[str, Any]:
        """Everything, in types that JSON holds. NaN becomes None."""
        arrays = ("identifiable", "trusted", "expected_sir", "reliability", "standard_error", "dependence")
        return {
            "notes": self.notes,
            **{name: plain_json(getattr(self, name)) for name in arrays},
            "interference": plain_json(self.interference),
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
