"""What every reader returns, what the user may tell it, and how it reports a faulty file."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from .._backend import Samples
from .._utils.validation import require_positive
from .._utils.wording import quoted
from ._clocks import GENE_ID


class Unreadable(ValueError):
    """A reader's own account of what is wrong with its file. ``reading`` adds the file's name."""


_MISSING_PACKAGE = re.compile(r"pip install ([\w-]+)")  # MNE says so in a RuntimeError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the name of ``path`` on whatever a reader raises. Libraries raise anything at a damaged file."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Unreadable as error:
        raise ValueError(f"Cannot read {path}. {error}") from error
    except FileNotFoundError as error:
        cause = f"Its companion file {Path(error.filename).name} is missing." if error.filename else error
        raise FileNotFoundError(f"Cannot read {path}. {cause}") from error
    except PermissionError as error:
        raise PermissionError(f"Cannot read {error.filename or path}. Permission is denied.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        if package := _MISSING_PACKAGE.search(str(error)):
            advice = f"It needs a package that is not installed. Run: pip install {package[1]}"
            raise ModuleNotFoundError(f"Cannot read {path}. {advice}", name=package[1]) from error
        if isinstance(error, NotImplementedError):
            raise ValueError(
                f"Cannot read {path}. This variant of its format is not supported ({cause})."
            ) from error
        raise ValueError(
            f"Cannot read {path}. It is damaged, truncated or not of the format that its name says ({cause})."
        ) from error


def require_companion(path: Path) -> Path:
    """``path``, if it exists. Within ``reading``, its absence is reported as a missing companion."""
    path.stat()
    return path


def require_size(companion: Path, needed: int) -> None:
    """Refuse a data file with fewer bytes than its header promises."""
    if (size := companion.stat().st_size) < needed:
        raise Unreadable(
            f"Its data file {companion.name} is truncated: it holds {size:,} of {needed:,} bytes."
        )


def require_unpacked_within(path: Path, gibibytes: int) -> None:
    """Refuse a zip archive that would unpack to more than this, before any of it is unpacked."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > gibibytes << 30:
                raise Unreadable(f"It unpacks to more than {gibibytes} GiB. Save the signals as .npy.")


MOST_LOADED_VALUES = 2**25
"""A file with more values than this is long, and may stay on disk."""

Kind = Literal["table", "array", "audio", "biosignal", "images", "cube", "volumes"]

BRAIN_TYPES = ("eeg", "mag", "grad", "ecog", "seeg", "dbs")


class SetAside(NamedTuple):
    """A column or channel that is no signal, and its place among all of them."""

    name: str
    place: int
    role: str
    values: Any


class Annotation(NamedTuple):
    """A marked moment or segment, in seconds from the first sample; in samples if the rate is unknown."""

    onset: float
    duration: float
    text: str


class Epoching(NamedTuple):
    """The samples in each epoch, and those over which every epoch has a mean of zero, if there are such."""

    length: int
    baseline: slice | None


_DATE = re.compile(r"(?<![a-z\d_])(19|20)\d\d(?!\d)|\d[:/]\d|\d[-.]\d+[-.]\d\d", re.IGNORECASE)


def _are_names(cells: Sequence[str]) -> bool:
    """Whether the first cells nearly all differ, and are no dates or times of day."""
    first = list(cells[:1000])
    dates = sum(bool(_DATE.search(cell)) for cell in first)
    return len(set(first)) > 0.8 * len(first) and dates < len(first) / 2


class Amendments(NamedTuple):
    """What is known of the channels beyond what their file says, by place. MNE objects and FIF get it."""

    names: Mapping[int, str] = {}
    types: Mapping[int, str] = {}
    positions: Mapping[int, np.ndarray] = {}  # in metres
    bad: Mapping[int, bool] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """The signals of a file, and what is known about them.

    Attributes
    ----------
    data : array of shape (n_samples, n_channels)
        The signals; voltages are in volts. A large .npy or sound file stays on disk, as does a long
        biosignal that is read with ``preload=False``. Then ``data[start:stop]`` reads a part of it.
    channels : list of str
    kind : {"table", "array", "audio", "biosignal", "images", "cube", "volumes"}
    format : str
        The file format, such as ``"EDF"``.
    paths : tuple of Path
        The files that were read, companions included.
    rate : float or None
        Samples a second.
    named : bool
        Whether the file itself names the channels.
    aside : list of SetAside
        Times, labels, triggers and bad channels.
    notes : list of str
        What the reader decided, in plain sentences.
    types : list of str
        For biosignals, each channel's type as MNE names it.
    positions : array of shape (n_channels, 2), or None
        Sensors as seen from above, nose up, with the head's outline at radius 1. NaN where unknown.
    annotations : list of Annotation
    epoching : Epoching or None
        For epochs, which follow one another in ``data``, their ``length`` and ``baseline``.
    image_shape : tuple of int, or None
        For images and cubes, the shape that one channel's samples fill.
    wavelengths : array of shape (n_channels,), or None
    index : list of str, or None
        That of a data frame, if it is text.
    transposed : bool
        Whether the file has a row for each channel.
    sidecars : tuple of Path
        The BIDS sidecars that were read.
    mains : float or None
        The mains frequency in Hz, if a sidecar gives it.
    electrodes : dict
        The EEG positions ``(x, y, z)`` that a sidecar gives, by place in the file, bad channels included.
    amendments : Amendments
        What sidecars, the user or a cleaning say of the channels beyond their file.
    history : str
        A line that writing adds to the file's own history, where its format has one.
    origin : object
        What the format's writer needs of the original, such as the ``mne.io.Raw``.
    """

    data: Samples
    channels: list[str]
    kind: Kind
    format: str
    paths: tuple[Path, ...] = ()
    rate: float | None = None
    named: bool = False
    aside: list[SetAside] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    positions: np.ndarray | None = None
    annotations: list[Annotation] = field(default_factory=list)
    image_shape: tuple[int, ...] | None = None
    wavelengths: np.ndarray | None = None
    transposed: bool = False
    origin: Any = None
    epoching: Epoching | None = None
    index: list[str] | None = None
    amendments: Amendments = field(default_factory=Amendments)
    history: str = ""
    sidecars: tuple[Path, ...] = ()
    mains: float | None = None
    electrodes: Mapping[int, np.ndarray] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name of the first file."""
        return self.paths[0].name if self.paths else "the recording"

    @property
    def places(self) -> np.ndarray:
        """Each signal's place among all of the file's channels."""
        everything = np.arange(len(self.channels) + len(self.aside))
        return np.delete(everything, [column.place for column in self.aside])

    @property
    def row_order(self) -> Literal["time", "space", "none", "unknown"]:
        """What the order of the rows means. Rows with names have none; other tables may not say."""
        if self.image_shape or self.rate:
            return "space" if self.image_shape else "time"
        return "unknown" if self.row_names is None else "none"

    @cached_property
    def row_names(self) -> Sequence[str] | None:
        """The first column of a table that names its rows, as those of genes or words."""
        if self.rate or any(column.role == "time" for column in self.aside):
            return None
        texts = [column.values for column in self.aside if column.role == "text"]
        texts += [
            [str(number).removesuffix(".0") for number in column.values]
            for column in self.aside
            if column.role == "codes" and GENE_ID.fullmatch(column.name)
        ]
        return next(filter(_are_names, [self.index, *texts] if self.index else texts), None)

    def of_type(self, *types: str) -> np.ndarray:
        """The numbers of the channels that have one of these types."""
        return np.flatnonzero([kind in types for kind in self.types])

    def at_rate(self, rate: float | None) -> "Recording":
        """The recording with the sampling rate that the user gives, unless its format records another."""
        if rate is None:
            return self
        if require_positive(rate, "rate") != self.rate and self.kind in ("audio", "biosignal"):
            raise ValueError(f"The sampling rate of {self.name} is {self.rate:g} Hz, not {rate:g}.")
        stretch = (self.rate or 1) / rate  # the annotations of a table mark rows
        marks = [
            Annotation(onset * stretch, duration * stretch, text)
            for onset, duration, text in self.annotations
        ]
        return replace(self, rate=float(rate), annotations=marks)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.data, dtype, copy=copy)

    def __repr__(self) -> str:
        rate = f" at {self.rate:g} Hz" if self.rate else ""
        return f"<{self.format} recording: {len(self.channels)} channels, {len(self.data):,} samples{rate}>"


@dataclass(frozen=True)
class Options:
    """What the readers need of the arguments of ``unmix.read``."""

    channels: Sequence[str | int] | None = None
    ignore: Sequence[str | int] = ()
    variable: str | None = None
    transpose: bool = False
    decimal: str | None = None
    image_shape: tuple[int, int] | None = None
    preload: bool = True
    sidecars: Any = None  # of a BIDS recording

    def leaves_on_disk(self, n_values: int) -> bool:
        """Whether a biosignal of this size is to be read as it is needed."""
        return not self.preload and n_values > MOST_LOADED_VALUES

    def roles(self, names: Sequence[str], found: Sequence[str | None]) -> list[str | None]:
        """The roles that a reader has ``found``, after the user's rulings. A signal's role is None."""
        roles = list(found)
        if self.channels is not None:
            chosen = {place_of(channel, names) for channel in self.channels}
            roles = [None if j in chosen else role or "not chosen" for j, role in enumerate(roles)]
        for channel in self.ignore:
            roles[place_of(channel, names)] = "ignored"
        return roles


def place_of(channel: str | int, names: Sequence[str]) -> int:
    """The place of a channel given by its name, or by its number from 0."""
    if names.count(channel) > 1:
        raise Unreadable(f"Several channels are named {channel!r}. Give the number of one, from 0.")
    if channel in names:
        return names.index(channel)
    if str(channel).isdecimal() and int(channel) < len(names):
        return int(channel)
    raise Unreadable(f"There is no channel {channel!r}. The channels are {quoted(names, 40)}.")


def numbered(word: str, count: int) -> list[str]:
    """Names for channels that have none."""
    return [f"{word} {place}" for place in range(count)]


def sort_out(
    names: Sequence[str], roles: Sequence[str | None], values: Callable[[int], Any] = lambda place: None
) -> tuple[np.ndarray, list[SetAside]]:
    """The places of the signals, and every other channel with its ``values(place)``."""
    places = np.flatnonzero([role is None for role in roles])
    if not places.size:
        raise Unreadable("It holds no signals, only times, labels or channels that are left out.")
    return places, [SetAside(names[j], j, role, values(j)) for j, role in enumerate(roles) if role]


_JOINT = re.compile(r"edge|boundary|new segment", re.IGNORECASE)


def _rows(mark: Annotation, rate: float | None, n_samples: int) -> tuple[int, int]:
    """The first sample of an annotation, and the first after it."""
    times = (mark.onset, mark.onset + mark.duration)
    start, stop = (min(max(round(time * (rate or 1)), 0), n_samples) for time in times)
    return start, stop


def _is_bad(mark: Annotation) -> bool:
    return mark.text.lower().startswith("bad")


def bad_samples(recording: Recording) -> Callable[[slice], np.ndarray]:
    """A function that tells which of some rows an annotation starting with "bad" covers."""
    spans = _bad_spans(recording.annotations, recording.rate, len(recording.data))
    return lambda rows: _within(spans, np.arange(rows.start, rows.stop))


def is_event(mark: Annotation) -> bool:
    """Whether an annotation tells of the experiment, and not of a fault or a joint."""
    return not (_is_bad(mark) or _JOINT.match(mark.text))


def _bad_spans(marks: Iterable[Annotation], rate: float | None, n_samples: int) -> np.ndarray:
    """The first samples of the bad annotations, and the first after them, each in ascending order."""
    spans = [_rows(mark, rate, n_samples) for mark in marks if _is_bad(mark)]
    return np.sort(np.array([span for span in spans if span[0] <= span[1]], int).reshape(-1, 2).T)


def _within(spans: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which rows lie in any of the spans: those before which more have begun than ended."""
    begun, ended = (np.searchsorted(ends, rows, "right") for ends in spans)
    return begun > ended


def segments_between(
    marks: Sequence[Annotation], rate: float | None, n_samples: int, omit_bad: bool = True
) -> list[slice]:
    """Slices of samples that no joint interrupts and, with ``omit_bad``, that are not marked as bad."""
    spans = _bad_spans(marks if omit_bad else (), rate, n_samples)
    joints = {_rows(mark, rate, n_samples)[0] for mark in marks if _JOINT.match(mark.text)}
    cuts = sorted({0, n_samples, *joints, *spans.ravel().tolist()})
    bad = _within(spans, np.array(cuts[:-1]))
    return [slice(*ends) for ends, is_bad in zip(pairwise(cuts), bad, strict=True) if not is_bad]


def good_segments(recording: Recording) -> list[slice]:
    """Slices of samples that are not marked as bad, and that no joint interrupts."""
    segments = segments_between(recording.annotations, recording.rate, len(recording.data))
    if not segments:
        raise ValueError(f"All of {recording.name} is marked as bad, so there is nothing to learn from.")
    return segments
