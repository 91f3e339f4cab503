"""What the report shows of each component."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ... import _curves as curves
from ..._utils.validation import skewness_and_kurtosis
from ..findings import Findings
from ..fitting import sources_of
from . import drawing

MAX_CARDS = 200
_SOUND_SAMPLES = 2_400_000  # in all players together: 6.4 MB of the page
_PICTURE_PIXELS = 6_000_000
_MOST_BARS = 12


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
    density: Chart
    traces: list[Chart] = field(default_factory=list)
    spectrum: Chart | None = None
    pattern: Chart | None = None
    bars: list[tuple[str, float]] = field(default_factory=list)
    scalp: str = ""
    picture: str = ""
    sound: str = ""


def _shape(source: np.ndarray) -> str:
    skewness, kurtosis = skewness_and_kurtosis(source)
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
        facts.append(f"expected SIR {diagnosis.expected_sir[k]:.0f} dB")
    return facts


def _span(n_samples: int, rate: float | None) -> str:
    return f"{n_samples / rate:.3g} s" if rate and n_samples < 1000 * rate else f"{n_samples:,} samples"


def _traces(findings: Findings, S: np.ndarray) -> Iterator[list[Chart]]:
    """An overview, and a close-up about a large value, which is where a sparse source shows itself."""
    rate, whole = findings.recording.rate, len(S) == len(findings.recording.data)
    overview, length = curves.traces(S, 400), int(np.clip(5 * (rate or 0), 300, 2500))
    caption = "Trace" if whole else "Trace of the samples examined"
    for k, source in enumerate(S.T):
        charts = [Chart(caption, drawing.path(overview.x, overview.y[:, k]), "0", _span(len(S), rate))]
        if len(S) >= 2 * length:
            peaks = abs(source[: len(S) // length * length]).reshape(-1, length).max(axis=1)
            start = int(np.argsort(peaks)[len(peaks) * 9 // 10]) * length
            x, y = curves.traces(source[start : start + length, None], 400)
            place = f" from {_span(start, rate)}" if whole and start else ""
            charts.append(Chart(f"Close-up{place}", drawing.path(x, y[:, 0]), "0", _span(length, rate)))
        yield charts


def _spectra(S: np.ndarray, rate: float | None) -> Iterator[Chart]:
    x, power = curves.spectra(S, rate)
    for y in power.T:
        low = max(y.min(), y.max() - 70)
        points = drawing.path(x, y, min(low, y.max() - 20))  # white noise should look flat
        yield Chart(
            "Spectrum (dB)", points, f"{x[0]:.4g}", f"{x[-1]:.5g} {'Hz' if rate else 'cycles a sample'}"
        )


def _densities(S: np.ndarray) -> Iterator[Chart]:
    x, densities = curves.densities(S)
    gaussian = curves.normal_density(x)
    for y in densities.T:
        top = max(y.max(), gaussian.max())
        yield Chart("Density", drawing.path(x, y, 0, top), "-4", "4 SD", drawing.path(x, gaussian, 0, top))


def _add_patterns(cards: list[Card], findings: Findings) -> None:
    A, recording, names = findings.model.mixing_[:, : len(cards)], findings.recording, findings.channels
    A = abs(A) if A.dtype.kind == "c" else A
    if (positions := findings.positions) is not None:
        for card, image in zip(cards, curves.topomaps(A, positions).images, strict=True):
            card.scalp = drawing.heat_map((image + 1) / 2, drawing.DIVERGING)
        return
    x, ends, caption = np.arange(len(A), dtype=float), (names[0], names[-1]), "Pattern"
    if recording.kind == "cube":
        caption = "Spectrum"
        if recording.wavelengths is not None:
            x = recording.wavelengths
            ends = f"{min(x):g}", f"{max(x):g}"
    elif recording.kind in ("table", "array"):  # columns need not share a unit
        A = A / np.maximum(
            np.linalg.norm(findings.model.mixing_, axis=1, keepdims=True), np.finfo(float).tiny
        )
    for card, pattern in zip(cards, (A / abs(A).max(axis=0)).T, strict=True):
        if len(A) <= _MOST_BARS and recording.kind != "cube":
            card.bars = list(zip(names, pattern.tolist(), strict=True))
        else:
            card.pattern = Chart(
                caption, drawing.path(x, pattern, -1, 1), *ends, drawing.path(x, 0 * x, -1, 1)
            )


def _add_pictures(cards: list[Card], findings: Findings) -> None:
    maps = np.asarray(sources_of(findings.model, findings.recording))
    side = int(min(np.sqrt(_PICTURE_PIXELS / len(cards)), 640))
    for card in cards:
        card.picture = drawing.picture(
            maps[:, card.number].reshape(findings.recording.image_shape or ()), side
        )


def _add_sounds(cards: list[Card], findings: Findings) -> None:
    rate = findings.recording.rate or 1
    length = min(round(20 * rate), _SOUND_SAMPLES // len(cards))
    sounds = findings.model.transform(np.asarray(findings.recording.data[:length])[:, findings.fitted])
    for card in cards:
        card.sound = drawing.sound(sounds[:, card.number], rate)


def make_cards(findings: Findings, sources: np.ndarray) -> list[Card]:
    """A card for each of the first components, given the sources of ``findings.samples``."""
    recording, sources = findings.recording, sources[:, :MAX_CARDS]
    S = np.asfortranarray(curves.drawable(sources))
    trusted = np.ones(S.shape[1], bool) if findings.diagnosis is None else findings.diagnosis.trusted
    cards = [
        Card(
            k,
            _shape(S[:, k]) if label is None else label.kind,
            "" if label is None else f"{label.reason} (score {label.score:.2f})",
            bool(label),
            k in (findings.removed or []),
            trust_facts(findings, k),
            not trusted[k],
            density,
        )
        for k, (label, density) in enumerate(zip(findings.labels, _densities(S), strict=False))
    ]
    if recording.image_shape:
        _add_pictures(cards, findings)
    else:
        spectra = _spectra(sources - sources.mean(axis=0), recording.rate)
        for card, traces, spectrum in zip(cards, _traces(findings, S), spectra, strict=True):
            card.traces, card.spectrum = traces, spectrum
    if recording.kind == "audio":
        _add_sounds(cards, findings)
    if findings.model.is_linear:
        _add_patterns(cards, findings)
    return cards
