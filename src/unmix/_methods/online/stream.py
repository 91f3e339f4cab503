"""The window of recent samples, and when to start anew from a batch fit to it.

The default ICA is fitted whenever the number of samples has doubled, until the window is full. It finds
the sources from nothing, and chooses their models. From then on a ``Tracker`` follows them, and the window
is fitted again only if none of it was usable: the recording has then changed for good.
"""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..._density.spline import SplineDensities
from ..._ica.estimator import ICA
from ...preprocessing import whiten
from .memory import Memory
from .source_models import RunningDensities, SourceModels
from .tracker import HOP, Tracker

_WINDOW_PER_OUTPUT = 128
_SHORTEST_WINDOW, _STEADY_WINDOW, _LONGEST_WINDOW = 2**12, 2**14, 2**15  # samples
_FEWEST_PER_CHANNEL = 4  # samples, for a first fit


def _match(old: Tracker, new: np.ndarray, X: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """Pair the outputs ``new`` of ``X`` with the ``old`` ones: agreement, columns, slots and signs."""
    before = (X - X.mean(axis=0)) / old.scale @ old.W.T
    before /= abs(before).max(axis=0) + 1e-300  # the gain may have changed by any factor
    correlation = new.T @ before / (len(X) * before.std(axis=0) + 1e-300)
    columns, rows = linear_sum_assignment(abs(correlation), maximize=True)
    paired = correlation[columns, rows]
    return float(abs(paired).sum()), columns, old.slots[rows], np.where(paired < 0, -1.0, 1.0)


def _tracker_from(saved: dict[str, Any]) -> Tracker:
    densities = [
        RunningDensities(**{**each, "fitted": SplineDensities(**each["fitted"])})
        for each in saved["models"]["densities"]
    ]
    models = SourceModels(**{**saved["models"], "densities": densities})
    return Tracker(**{**saved, "models": models, "memory": Memory(**saved["memory"])})


@dataclass
class Stream:
    """All that ``OnlineICA`` keeps.

    Attributes
    ----------
    window : ndarray of shape (n_hops, HOP, n_channels)
        A ring, into which ``n_rows`` samples have been written. Hops that were constant do not count.
    usable : ndarray of bool, shape (n_hops,)
        Whether the tracker learned from each of its hops.
    n_declined : int
        The number of hops since it last did, or since the last batch fit.
    trackers : list of Tracker
        The one from before the last lasting change, if there was one, as it may yet be undone; and the
        one since. Each hop is offered to them in this order, and ``in_use`` says which last took one.
    """

    n_outputs: int
    half_life: float | None
    time_structure: str | bool
    window: np.ndarray
    usable: np.ndarray
    trackers: list[Tracker]
    in_use: int = 0
    n_rows: int = 0
    n_declined: int = 0
    learning: bool = False

    @classmethod
    def empty(
        cls, n_channels: int, n_outputs: int, half_life: float | None, time_structure: str | bool
    ) -> Self:
        # More samples choose better source models, and a long half-life says that they share one mixing.
        wanted = max(_WINDOW_PER_OUTPUT * n_outputs, min(half_life or 0, _STEADY_WINDOW), _SHORTEST_WINDOW)
        n_hops = min(1 << (int(wanted) - 1).bit_length(), _LONGEST_WINDOW) // HOP
        window = np.zeros((n_hops, HOP, n_channels))
        return cls(n_outputs, half_life, time_structure, window, np.ones(n_hops, bool), [])

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """The inverse of ``dataclasses.asdict``."""
        return cls(**{**saved, "trackers": list(map(_tracker_from, saved["trackers"]))})

    @property
    def tracker(self) -> Tracker:
        return self.trackers[self.in_use]

    def extend(self, X: np.ndarray) -> bool:
        """Take in finite samples, and return whether they completed a hop."""
        completed = False
        while len(X):
            number, row = divmod(self.n_rows, HOP)
            part, X = X[: HOP - row], X[HOP - row :]
            self.window[number % len(self.window), row : row + len(part)] = part
            self.n_rows += len(part)
            if row + len(part) == HOP:
                self._take_hop(number)
                completed = True
        return completed

    def finish(self) -> None:
        """Fit all the samples, if they have not filled the window."""
        rows = self.window.reshape(-1, self.window.shape[2])
        if self.n_rows < len(rows):
            self._restart(rows[: self.n_rows], lasting_change=False)

    def _take_hop(self, number: int) -> None:
        hop, count = self.window[number % len(self.window)], number + 1
        if (hop == hop[0]).all():
            self.n_rows, self.learning = self.n_rows - HOP, False
            return
        self.learning = self._learn(hop)
        self.usable[number % len(self.window)] = self.learning or not self.trackers
        self.n_declined = 0 if self.learning else self.n_declined + 1
        if count <= len(self.window):
            if count.bit_count() == 1 and count * HOP >= _FEWEST_PER_CHANNEL * hop.shape[1]:
                usable = self.usable[:count]
                majority = usable if usable.mean() > 0.5 else ~usable
                self._restart(np.concatenate(self.window[:count][majority]), lasting_change=False)
        elif self.n_declined >= len(self.window):
            hops = np.roll(self.window, -count, axis=0)[1:]  # the change lies within the first
            self._restart(np.concatenate(hops), lasting_change=True)

    def _learn(self, hop: np.ndarray) -> bool:
        """Give the hop to the first tracker that will have it, and put that one in use."""
        for k, tracker in enumerate(self.trackers):
            if tracker.learn(hop):
                self.in_use = k
                return True
        return False

    def _restart(self, X: np.ndarray, *, lasting_change: bool) -> None:
        """Put a batch fit to ``X`` in use. After a ``lasting_change`` it must find more than noise."""
        self.n_declined = 0
        try:
            with warnings.catch_warnings(action="ignore"):  # that so few samples are too few
                whitening = whiten(X).whitening
                fit = ICA(
                    min(self.n_outputs, whitening.rank),
                    time_structure=self.time_structure,
                    orthogonal=False,
                ).fit(X)
        except ValueError:  # constant but for outliers, or out of range: wait for better samples
            return
        if lasting_change and fit.identifiable_.mean() < 0.5:
            return
        slots = self._align(fit, X[~fit.outlier_mask_])
        tracker = Tracker.after_fit(fit, X, whitening.scale, self.half_life, HOP * len(self.window))
        tracker.slots = slots
        self.trackers = [self.tracker, tracker] if lasting_change and self.trackers else [tracker]
        self.in_use, self.learning = len(self.trackers) - 1, True

    def _align(self, fit: ICA, X: np.ndarray) -> np.ndarray:
        """Give the ``fit`` the signs of the outputs so far, and return each component's place among them."""
        if not self.trackers:
            return np.arange(fit.n_components_)
        matches = (_match(tracker, fit.transform(X), X) for tracker in self.trackers)
        _, columns, taken, signs = max(matches, key=lambda match: match[0])
        fit.components_[columns] *= signs[:, None]
        slots = np.full(fit.n_components_, -1)
        slots[columns] = taken
        slots[slots < 0] = np.setdiff1d(np.arange(self.n_outputs), taken)[: len(slots) - len(taken)]
        return slots
