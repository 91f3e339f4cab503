"""What the report shows of each component."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ... import _curves as curves
from ...eeg import Label
from ...io import BRAIN_TYPES, Recording
from ..activity import Activities, Activity, activities
from ..channels import is_eeg_or_meg
from ..cleaned import Cleaning
from ..findings import Findings
from ..fitting import sources_of
from . import axes, drawing
from .erp import Trials, erp_plots
from .sensors import Group, dipole_residuals, explained_variances, shares_a_unit

_SOUND_SAMPLES = 2_400_000  # in all players together: 6.4 MB of the page
_PICTURE_PIXELS = 6_000_000
_MOST_BARS = 12
_HIGHEST = 100  # Hz, in a spectrum of the brain: enough to show muscle and the mains


class Chart(NamedTuple):
    """A polyline with a caption and the labels of its two ends, over an optional grey one."""

    caption: str
    points: str
    left: str
    right: str
    behind: str = ""


@dataclass
class Card:
    number: int
    label: str
    reason: str
    artefact: bool
    removed: bool
    facts: list[str]
    doubtful: bool
    density: axes.Plot
    perhaps: str = ""  # the class of artefact that it falls just short of
    whole: bool = False  # whether it was subtracted at all times
    measures: list[str] = field(default_factory=list)
    scores: list[str] = field(default_factory=list)
    traces: list[axes.Plot] = field(default_factory=list)
    spectrum: axes.Plot | None = None
    erp: list[axes.Plot] = field(default_factory=list)
    pattern: Chart | None = None
    bars: list[tuple[str, float]] = field(default_factory=list)
    scalp: str = ""
    picture: str = ""
    sound: str = ""


def _shape(activity: Activity) -> str:
    skewness, kurtosis = activity.skewness, activity.kurtosis
    if abs(skewness) > max(0.5, 0.3 * np.sqrt(abs(kurtosis))):
        return "skewed"
    return "super-Gaussian" if kurtosis > 0.5 else "sub-Gaussian" if kurtosis < -0.3 else "nearly Gaussian"


def trust_facts(findings: Findings, k: int) -> list[str]:
    """What the diagnosis says of component ``k``."""
    diagnosis, facts = findings.diagnosis, []
    if diagnosis is None:
        return []
    if not diagnosis.identifiable[k]:
        facts.append("not determined by itself")
    if diagnosis.reliability is not None:
        facts.append(f"reliability {diagnosis.reliability[k]:.2f}")
    if diagnosis.identifiable[k] and np.isfinite(diagnosis.expected_sir[k]):
        facts.append(f"expected SIR {diagnosis.expected_sir[k]:z.0f} dB")
    return facts


def _traces(found: Activities, k: int, gain: float, unit: str, recording: Recording) -> Iterator[axes.Plot]:
    """An overview, and a close-up if that shows more."""
    source, rate = found.sources[k], recording.rate

    def trace(caption: str, values: np.ndarray, rows: slice, count: int) -> axes.Plot:
        x = axes.time_axis(found.rows(np.linspace(rows.start, rows.stop - 1, 200)), rate, count)
        return axes.plot(caption, x, [(gain * values, "")], unit)

    whole = found.n_samples == len(recording.data)
    caption = "Time course" if whole else f"The {'parts' if found.spans else 'samples'} examined, end to end"
    yield trace(caption, source.overview, slice(0, found.n_samples), 5)
    if source.close_up.size:
        yield trace("Close-up", source.close_up, source.close_up_rows, 3)


def shown_band(frequency: np.ndarray, recording: Recording) -> np.ndarray:
    """Which frequencies a spectrum shows. That of the brain leaves out the two ends, which are biased."""
    band = (frequency > 0) & (frequency <= _HIGHEST) & (frequency < frequency[-1])
    return band if is_eeg_or_meg(recording) and band.sum() > 4 else np.ones(len(frequency), bool)


def _spectrum(source: Activity, gain: float, unit: str, recording: Recording) -> axes.Plot:
    band = shown_band(source.spectrum.x, recording)
    y = source.spectrum.y[band, 0] + 20 * np.log10(gain)
    low = min(max(y.min(), y.max() - 70), y.max() - 20)  # white noise should look flat
    x = axes.axis(source.spectrum.x[band], "Hz" if recording.rate else "cycles")
    return axes.plot("Spectrum", x, [(y, "")], unit, (low - 1, y.max() + 2), n_ticks=4)


def _density(source: Activity) -> axes.Plot:
    x, y = source.density.x[::2], source.density.y[::2, 0]
    lines = [(curves.normal_density(x), "behind"), (y, "")]
    return axes.plot("Density", axes.axis(x, "SD", 3), lines, "")._replace(y=axes.Axis("", []))


def _percent(share: float) -> str:
    if abs(share) < 0.0005:
        return "under 0.1%"
    decimals = 0 if abs(share) >= 0.1 else 1
    return f"{axes.number(round(100 * share, decimals))}%"


def _reason(label: Label | None) -> str:
    if label is None:
        return ""
    return f"{label.reason[:1].upper()}{label.reason[1:]} (score {label.score:.2f})."


def _add_courses(
    cards: list[Card], findings: Findings, found: Activities, group: Group, trials: Trials | None
) -> None:
    """Traces, spectra and ERPs. Where the unit is known, a source has its size in its strongest channel."""
    recording, gains, unit, decibels = findings.recording, np.ones(len(cards)), "", "dB"
    if group.unit and findings.model.is_linear:
        gains = np.maximum(group.factor * abs(findings.model.mixing_[group.rows]).max(axis=0), 1e-30)
        unit, decibels = group.unit, group.decibels
    elif findings.model.is_linear and recording.of_type(*BRAIN_TYPES).size:
        gains, unit = np.maximum(abs(findings.model.mixing_[group.rows]).max(axis=0), 1e-30), "input units"
    for k, (card, gain) in enumerate(zip(cards, gains, strict=False)):
        card.traces = list(_traces(found, k, gain, unit, recording))
        card.spectrum = _spectrum(found.sources[k], gain, decibels, recording)
        card.erp = [] if trials is None else erp_plots(trials, k, gain, unit)


def _add_measures(cards: list[Card], findings: Findings, group: Group) -> None:
    shares = explained_variances(findings, group.rows)
    residuals = dipole_residuals(findings, group, len(cards))
    for k, card in enumerate(cards):
        card.measures = [f"variance explained {_percent(shares[k])}"]
        if residuals is not None:
            card.measures.append(f"dipole residual {_percent(residuals[k])}")


def _add_verdicts(cards: list[Card], cleaning: Cleaning) -> None:
    for k, card in enumerate(cards):
        scores = {kind: labels[k].score for kind, labels in cleaning.evidence.items()}
        card.scores = [f"{kind} {score:.2f}" for kind, score in scores.items() if score >= 0.005]
        if cleaning.plan is not None:
            card.perhaps, card.whole = cleaning.plan.doubtful.get(k, ""), k in cleaning.plan.whole


def channel_axis(names: list[str], wavelengths: np.ndarray | None) -> tuple[np.ndarray, tuple[str, str]]:
    """Where a chart draws each channel, and the labels of its two ends."""
    if wavelengths is None:
        return np.arange(len(names), dtype=float), (names[0], names[-1])
    return wavelengths, (f"{min(wavelengths):g}", f"{max(wavelengths):g}")


def _add_patterns(cards: list[Card], findings: Findings) -> None:
    A, recording, names = findings.model.mixing_[:, : len(cards)], findings.recording, findings.channels
    A = abs(A) if A.dtype.kind == "c" else A
    if (positions := findings.positions) is not None:
        for card, image in zip(cards, curves.topomaps(A, positions, 64).images, strict=True):
            card.scalp = drawing.heat_map((image + 1) / 2, drawing.DIVERGING)
        return
    x, ends = channel_axis(names, recording.wavelengths)
    caption = "Spectrum" if recording.kind == "cube" else "Pattern"
    if not shares_a_unit(findings):
        norms = np.linalg.norm(findings.model.mixing_, axis=1, keepdims=True)
        A = A / np.maximum(norms, np.finfo(float).tiny)
    for card, pattern in zip(cards, (A / abs(A).max(axis=0)).T, strict=True):
        if len(A) <= _MOST_BARS and recording.kind != "cube":
            card.bars = list(zip(names, pattern.tolist(), strict=True))
        zero = drawing.path(x[[0, -1]], np.zeros(2), -1, 1)
        card.pattern = Chart(caption, drawing.path(x, pattern, -1, 1), *ends, zero)


def _add_pictures(cards: list[Card], findings: Findings) -> None:
    maps = np.asarray(sources_of(findings.model, findings.recording))
    side = int(min(np.sqrt(_PICTURE_PIXELS / len(cards)), 640))
    for card in cards:
        image = maps[:, card.number].reshape(findings.recording.image_shape or ())
        card.picture = drawing.picture(image, side)


def _add_sounds(cards: list[Card], findings: Findings) -> None:
    rate = findings.recording.rate or 1
    length = min(round(20 * rate), _SOUND_SAMPLES // len(cards))
    sounds = findings.model.transform(np.asarray(findings.recording.data[:length])[:, findings.fitted])
    for card in cards:
        sound = sounds[:, card.number]
        card.sound = drawing.sound(sound, rate, abs(sounds if findings.model.keeps_levels else sound).max())


def activities_of(findings: Findings) -> Activities:
    """What the cards draw. A cleaning has it ready if it has not kept its whole sample."""
    ready, spans = (findings.activities, findings.spans) if isinstance(findings, Cleaning) else (None, None)
    return ready or activities(findings.model, findings.samples, findings.recording, spans)


def make_cards(findings: Findings, found: Activities, group: Group, trials: Trials | None) -> list[Card]:
    """A card for each source whose activity was ``found``. Sizes refer to this ``group`` of channels."""
    recording, diagnosis = findings.recording, findings.diagnosis
    cards = [
        Card(
            k,
            _shape(source) if label is None else label.kind,
            _reason(label),
            bool(label),
            k in (findings.removed or []),
            trust_facts(findings, k),
            diagnosis is not None and not diagnosis.trusted[k],
            _density(source),
        )
        for k, (label, source) in enumerate(zip(findings.labels, found.sources, strict=False))
    ]
    if recording.image_shape:
        _add_pictures(cards, findings)
    else:
        _add_courses(cards, findings, found, group, trials)
    if recording.kind == "audio":
        _add_sounds(cards, findings)
    if findings.model.is_linear:
        _add_patterns(cards, findings)
        _add_measures(cards, findings, group)
    if isinstance(findings, Cleaning):
        _add_verdicts(cards, findings)
    return cards
