"""The report on maps and tables, which has no traces over the samples and no advice about time."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..findings import Findings
from ..fitting import sources_of
from ..maps.materials import Materials
from ..maps.ranked_rows import RankedRows
from ..maps.stability import STABLE
from . import drawing
from .cards import Chart, channel_axis, trust_facts

_PICTURE_PIXELS = 3_000_000
_MOST_TEXT_CARDS = 1024
Bars = list[tuple[str, float, str]]
"""Names, each with a length from -1 to 1 and the number to print."""


@dataclass
class MapCard:
    """What the page shows of one component."""

    number: int
    facts: list[str]
    doubtful: bool = False
    removed: bool = False
    picture: str = ""
    charts: list[Chart] = field(default_factory=list)
    lists: dict[str, Bars] = field(default_factory=dict)


def stability_card(k: int, stability: np.ndarray | None) -> MapCard:
    """A card that gives the component's stability, if that is known."""
    if stability is None:
        return MapCard(k, [])
    return MapCard(k, [f"stability {stability[k]:.2f}"], doubtful=bool(stability[k] < STABLE))


def fit_call(model: Any, data: str = "X") -> str:
    """The line of Python that repeats a fit."""
    return f"unmix.{' '.join(repr(model).split())}.fit({data})"


def render(**parts: Any) -> str:
    """The page, from the ``parts`` that maps.html names."""
    return drawing.template("maps.html").render(drawing=drawing, **parts)


def _material_cards(materials: Materials) -> list[MapCard]:
    model, recording = materials.model, materials.recording
    x, ends = channel_axis(recording.channels, recording.wavelengths)
    low, high = min(model.endmembers_.min(), 0), model.endmembers_.max()
    mean = drawing.path(x, materials.cover @ model.endmembers_, low, high)
    caption, cards = f"Spectrum, from {low:.3g} to {high:.4g}", []
    for k, spectrum in enumerate(model.endmembers_):
        facts = [f"mean abundance {materials.cover[k]:.0%}", f"largest {materials.purest[k]:.0%}"]
        chart = Chart(caption, drawing.path(x, spectrum, low, high), *ends, mean)
        cards.append(MapCard(k, facts, charts=[chart]))
    if recording.image_shape and len(recording.image_shape) == 2:
        maps = np.asarray(sources_of(model, recording)).reshape(*recording.image_shape, -1)
        step = int(np.ceil(np.sqrt(maps.size / _PICTURE_PIXELS)))
        for card in cards:
            card.picture = drawing.heat_map(maps[::step, ::step, card.number], drawing.VIRIDIS)
    return cards


def _bars(names: Any, values: np.ndarray) -> Bars:
    largest = abs(values).max() or 1
    return [
        (name, value / largest, f"{value:.3g}") for name, value in zip(names, values.tolist(), strict=True)
    ]


def _row_cards(findings: Findings, ranked: RankedRows) -> list[MapCard]:
    A, cards = ranked.model.mixing_, []
    variance = np.maximum(findings.samples.var(axis=0), np.finfo(float).tiny)
    for k in range(min(A.shape[1], _MOST_TEXT_CARDS)):
        card = stability_card(k, ranked.stability)
        card.facts += [*trust_facts(findings, k), f"{A[:, k] @ A[:, k] / variance.sum():.2%} of the variance"]
        card.doubtful |= findings.diagnosis is not None and not findings.diagnosis.trusted[k]
        columns = np.argsort(-abs(A[:, k]), kind="stable")[: ranked.rows.shape[1]]
        card.lists = {
            "Top rows": _bars(ranked.names(k), ranked.values[k]),
            "Top columns": _bars([findings.channels[j] for j in columns], A[columns, k]),
        }
        cards.append(card)
    return cards


def summary_page(findings: Findings, command: str | None) -> str:
    """The page on a scene's materials, or on the components of a table."""
    summary, recording = findings.summary, findings.recording
    if isinstance(summary, Materials):
        cards, noun = _material_cards(summary), "Material"
        scale = drawing.VIRIDIS if recording.image_shape else ()
        legend = "Abundances sum to one, whatever the shading. The grey spectrum is the mean of the whole."
    else:
        assert summary is not None
        cards, noun, scale = _row_cards(findings, summary), "Component", ()
        legend = (
            "Top rows are those that lie farthest out, in standard deviations of the component. "
            "Top columns are those that carry it most strongly, in their own units."
        )
    verdict = findings.components() + (findings.diagnosis.notes if findings.diagnosis else [])
    return render(
        name=recording.name,
        about=f"{recording.format} · {len(recording.data):,} {'pixels' if recording.image_shape else 'rows'}",
        findings=findings,
        verdict=verdict,
        noun=noun,
        legend=legend,
        scale=scale and ("0", scale, "1"),
        cards=cards,
        wide=False,
        command=command or fit_call(findings.model),
    )
