"""One fit for the runs of a session, so that a component is the same thing in each."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from ..._backend import LazyRows
from ..._utils.wording import argument, quoted
from ...eeg import bad_channels_of, stored_rank
from ...io import (
    BRAIN_TYPES,
    Annotation,
    Recording,
    as_recording,
    described,
    good_segments,
    is_one_of_several,
)
from ..channels import channels_to_clean, is_eeg_or_meg, marked_as_bad
from ..clean_one import clean_one
from ..cleaned import Cleaning
from ..methods import make_estimator
from ..provenance import hashed_input
from ..session_model import Session

# A channel that is bad in one run is lost to all that share its fit. A tenth of a cap is about the most
# that studies allow to be interpolated, so a run that would cost the others more is fitted apart.
_MOST_LOST = 0.1
_OF_THE_FIT = ("method", "parameters")
FITTED_APART = "It has a fit of its own, since the other runs differ in their channels, bad ones, or rate."


def are_runs(given: Any) -> bool:
    """Whether ``given`` lists recordings, and not the rows of an array or one file for each channel."""
    if not isinstance(given, list | tuple) or not given:
        return False
    if isinstance(given[0], str | os.PathLike):
        return not is_one_of_several(given[0])
    is_of_mne = hasattr(given[0], "get_channel_types")
    return is_of_mne or isinstance(given[0], Recording) or getattr(given[0], "ndim", 0) == 2


def as_described(recording: Recording, options: Mapping[str, Any]) -> Recording:
    """The recording with what the ``options`` of ``clean`` say of its channels and its rate."""
    told = described(recording, options.get("names"), options.get("types"), options.get("montage"))
    return told.at_rate(options.get("rate"))


@dataclass(frozen=True, eq=False)
class Run:
    """A recording as the options describe it, with its bad channels. ``read`` gives it as it was read."""

    read: Callable[[], Recording]
    recording: Recording
    bad: frozenset[str]

    @classmethod
    def of(cls, original: Recording, options: Mapping[str, Any]) -> "Run":
        recording = as_described(original, options)
        found = bad_channels_of(recording) if is_eeg_or_meg(recording) else ()
        return cls(lambda: original, recording, frozenset([*marked_as_bad(recording), *found]))

    def unloaded(self, again: Callable[[], tuple[Recording, Recording]]) -> "Run":
        """The run without its samples in memory. ``again`` gives it as read, and as described."""
        data = self.recording.data
        rows = LazyRows((len(data), data.shape[1]), data.dtype, lambda rows: again()[1].data[rows])
        return Run(lambda: again()[0], replace(self.recording, data=rows, origin=None, aside=[]), self.bad)

    def channels(self, without: frozenset[str]) -> list[str]:
        """The names of the channels to be cleaned, but for some."""
        names = [self.recording.channels[j] for j in channels_to_clean(self.recording)]
        return [name for name in names if name not in without]

    def matches(self, other: "Run") -> bool:
        """Whether the two have the same rate and, but for bad ones, the same channels."""
        bad = self.bad | other.bad
        return self.recording.rate == other.recording.rate and self.channels(bad) == other.channels(bad)


def _bad_in_any(runs: Sequence[Run]) -> frozenset[str]:
    return frozenset().union(*(run.bad for run in runs))


def sharing_groups(runs: Sequence[Run]) -> list[list[Run]]:
    """The runs in groups that can share a fit, each in the order given."""
    groups: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: len(run.bad)):
        for group in groups:
            best, lost = group[0], _bad_in_any([*group, run]) - group[0].bad
            if run.matches(best) and len(lost) <= _MOST_LOST * len(best.channels(best.bad)):
                group.append(run)
                break
        else:
            groups.append([run])
    return [[run for run in runs if run in group] for group in groups]


def _joined(runs: Sequence[Run]) -> Recording:
    """The good segments of all runs in turn, in the channels that are good in all. Nothing is copied."""
    recordings, bad = [run.recording for run in runs], _bad_in_any(runs)
    first = recordings[0]
    common = set(first.channels).intersection(*(recording.channels for recording in recordings)) - bad
    kept = [j for j, name in enumerate(first.channels) if name in common]
    names = [first.channels[j] for j in kept]
    segments = [
        (recording.data, rows, kept if same else list(map(recording.channels.index, names)))
        for recording in recordings
        for same in [recording.channels == first.channels]  # where names may repeat
        for rows in good_segments(recording)
    ]
    starts = [0, *accumulate(rows.stop - rows.start for _, rows, _ in segments)]
    dtype = np.result_type(*(recording.data.dtype for recording in recordings))

    def read(wanted: slice) -> np.ndarray:
        block = np.empty((wanted.stop - wanted.start, len(kept)), dtype, order="F")
        first_segment = np.searchsorted(starts, wanted.start, "right") - 1
        for k in range(first_segment, np.searchsorted(starts, wanted.stop)):
            data, rows, columns = segments[k]
            start, stop = max(starts[k], wanted.start), min(starts[k + 1], wanted.stop)
            shift = rows.start - starts[k]
            block[start - wanted.start : stop - wanted.start] = data[start + shift : stop + shift][:, columns]
        return block

    return replace(
        first,
        data=LazyRows((starts[-1], len(kept)), dtype, read),
        channels=names,
        types=first.types and [first.types[j] for j in kept],
        positions=None if first.positions is None else first.positions[kept],
        annotations=[Annotation(start / (first.rate or 1), 0, "boundary") for start in starts[1:-1]],
        aside=[],
        epoching=None,
    )


def _rank_parameter(runs: Sequence[Run], joined: Recording, method: str) -> dict[str, int]:
    """The number of components, if each run has fewer than channels, as under an average reference.

    The joined runs would hide that, since each file rounds its values in its own way.
    """
    names = [joined.channels[j] for j in joined.of_type(*BRAIN_TYPES)]
    if not (names and joined.rate) or "n_components" not in make_estimator(method, {}).get_params():
        return {}
    rank = 0
    for recording in (run.recording for run in runs):
        if len(recording.data) <= len(names):
            return {}
        columns = np.flatnonzero(np.isin(recording.channels, names))
        rank = max(rank, stored_rank(recording, columns))
        if rank >= len(names):
            return {}
    return {"n_components": min(rank, len(names) - len(bad_channels_of(joined)))}


@dataclass(frozen=True, eq=False)
class SharedFit:
    """A model of several runs, with what was said of it."""

    model: Any
    diagnosis: Any
    warnings: list[str]

    @classmethod
    def of(cls, runs: Sequence[Run], options: Mapping[str, Any]) -> "SharedFit":
        """Fit and label the components of the joined runs. ``options`` are those of ``clean``."""
        joined = _joined(runs)
        parameters = _rank_parameter(runs, joined, options.get("method", "ICA"))
        parameters |= options.get("parameters") or {}
        wanted = ("method", "mains", "highpass", "diagnose", "verbose")
        passed = {name: options[name] for name in wanted if name in options}
        whole = clean_one(joined, remove=[], parameters=parameters, **passed)
        model = copy.copy(whole.model)
        reasons = dict.fromkeys(whole.bad_channels, "bad in the runs together")
        for name in sorted(_bad_in_any(runs)):
            where = [run.recording.name for run in runs if name in run.bad]
            reasons[name] = f"bad in {quoted(where, 3)}, with which the fit is shared"
        evidence = {kind: list(map(list, labels)) for kind, labels in whole.evidence.items()}
        session = Session([hashed_input(run.recording)[0] for run in runs], evidence, reasons)
        model.cleaning_ = {"channels": whole.channels, "session": session._asdict()}
        return cls(model, whole.diagnosis, whole.warnings)

    def clean(self, run: Run, options: Mapping[str, Any]) -> Cleaning:
        """Clean one of the runs."""
        own = {name: value for name, value in options.items() if name not in _OF_THE_FIT}
        own |= {"model": self.model, "diagnose": False}
        result = clean_one(run.read(), **own)
        return replace(result, diagnosis=self.diagnosis, warnings=list(self.warnings))


def clean_runs(recordings: Sequence[Any], options: Mapping[str, Any]) -> list[Cleaning]:
    """``clean`` for a list of runs."""
    if len(recordings) == 1 or options.get("model") is not None:
        return [clean_one(recording, **options) for recording in recordings]
    runs = [Run.of(as_recording(recording), options) for recording in recordings]
    for number, run in enumerate(runs):
        if not run.matches(runs[0]):
            raise ValueError(
                "Runs share a fit only if they have the same channels at the same rate, and "
                f"number {number}, {run.recording!r}, differs from the first, {runs[0].recording!r}. "
                "Clean them one by one."
            )
    groups, results = sharing_groups(runs), dict[Run, Cleaning]()
    if len(groups) > 1 and (options.get("remove") or options.get("keep")):
        raise ValueError(
            f"The runs differ in too many bad channels to share one fit, so the numbers of "
            f"{argument('remove=')} and {argument('keep=')} would mean other components in each."
        )
    for group in groups:
        if len(group) == 1:
            results[group[0]] = clean_one(group[0].read(), **options)
            results[group[0]].notes.append(FITTED_APART)
        else:
            fit = SharedFit.of(group, options)
            results |= {run: fit.clean(run, options) for run in group}
    return [results[run] for run in runs]
