"""Figures of the measures in ``unmix.information``."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .. import information
from .._utils.validation import channel_names, require_choice
from ._components import axes_or_new


def _name_curves(ax: Axes, curves: Sequence[Any], x: Any, label: str | None) -> None:
    """Label one curve, or one for each column of ``x``. A name is shown as typed, never read as a formula."""
    names = channel_names(x) or ([f"column {k}" for k in range(len(curves))] if len(curves) > 1 else [""])
    for curve, name in zip(curves, names, strict=True):
        text = f"{label or ''} {name}".strip().replace("$", r"\$")
        curve.set_label(f" {text}" if text.startswith("_") else text)  # Matplotlib hides such labels
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)


def _draw_steps(f: information.UnitDensity, x: Any, title: str, ax: Axes | None, label: str | None) -> Axes:
    ax = axes_or_new(ax)
    ax.axhline(1, color="0.8", linewidth=1, zorder=0)
    heights = np.concatenate([f.heights, f.heights[-1:]])
    _name_curves(ax, ax.plot(f.edges, heights, drawstyle="steps-post"), x, label)
    ax.update_datalim([(0, 0)])
    ax.set(xlim=(0, 1), xlabel="u", ylabel=title)
    return ax


def unit_density(f: information.UnitDensity, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """A density on (0, 1), such as a decreasing rearrangement, against the uniform."""
    return _draw_steps(f, None, "density", ax, label)


def density_quantile(x: Any, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """f* of a distribution, a sample or each column: its shape, free of location and scale."""
    return _draw_steps(information.density_quantile(x), x, "f*(u)", ax, label)


def relative_density(
    x: Any, reference: Any = None, *, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """f:g, which is flat where x follows ``reference``: by default, the normal that matches it."""
    title = "(f:φ)(u)" if reference is None else "(f:g)(u)"
    return _draw_steps(information.relative_density(x, reference), x, title, ax, label)


def shift_function(x: Any, y: Any, *, ax: Axes | None = None, label: str | None = None) -> Axes:
    """How far each value of x must move for x to be distributed as y."""
    shift, ax = information.shift_function(x, y), axes_or_new(ax)
    ax.axhline(0, color="0.8", linewidth=1, zorder=0)
    _name_curves(ax, ax.plot(*shift), x if np.ndim(x) == 2 else y, label)
    ax.set(xlabel="t", ylabel="Δ(t)")
    return ax


def _ratios(x: Any) -> list[Any]:
    return [information.efficiency(x, kind) for kind in ("entropy", "wilcoxon", "mode")]


def _dispersions(f: information.UnitDensity) -> list[float]:
    return [f.entropy_power, f.mean_density**-2, f.peak_density**-2]


_OF_UNIT_DENSITY = ["exp(2H)", "H*⁻²", "H**⁻²"]
_PROFILES: dict[str, tuple[Callable[[Any], list[Any]], list[str]]] = {
    "f": (_ratios, ["2πe V exp(-2H)", "12 V H*²", "4 V H**²"]),
    "f*": (lambda x: _dispersions(information.density_quantile(x, n_cells=2)), _OF_UNIT_DENSITY),
    "f:phi": (lambda x: _dispersions(information.relative_density(x, n_cells=2)), _OF_UNIT_DENSITY),
}


def information_profile(
    family: Callable[[float], Any], values: ArrayLike, of: str = "f", *, ax: Axes | None = None
) -> Axes:
    """How the measures built on H, H* and H** change along a family of distributions.

    All are free of location and scale. Those of f are efficiencies. Those of f* and f:phi are squared
    dispersions: 1 for a flat density, and 0 for infinite information.

    Parameters
    ----------
    family : callable
        Maps a parameter to a distribution or a sample.
    values : array
        The parameters to visit.
    of : {"f", "f*", "f:phi"}
        The density itself, its density quantile, or its density relative to the matching normal.
    ax : Axes, optional
    """
    measure, labels = _PROFILES[require_choice(of, "of", _PROFILES)]
    values, ax = np.asarray(values, float), axes_or_new(ax)
    ax.plot(values, [measure(family(value)) for value in values], label=labels)
    ax.update_datalim([(values[0], 0)])
    ax.set_ylabel("measures of " + of.replace("phi", "φ"))
    ax.legend(frameon=False)
    return ax
