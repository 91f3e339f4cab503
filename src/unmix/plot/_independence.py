"""Figures of dependence: which pairs, what the density difference looks like, and a contrast's landscape."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import CenteredNorm
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from .._density.gaussian import bulk_axes
from ..independence import DifferenceFunction, FittedDifference, Landscape, PairwiseDependence
from ._components import axes_or_new

_MOST_NAMES = 64
_POINTS = 101


def dependence(
    result: PairwiseDependence,
    names: Sequence[str] | None = None,
    *,
    level: float = 0.05,
    ax: Axes | None = None,
) -> AxesImage:
    """The strengths of ``unmix.independence.pairwise_dependence``, with dots on significant pairs."""
    n = len(result.strength)
    if names is not None and len(names) != n:
        raise ValueError(f"There are {len(names)} names for {n} columns.")
    ax = axes_or_new(ax)
    trivial = np.diag(result.strength.diagonal() == 1)  # a column with itself
    strength = np.ma.array(result.strength, mask=trivial)
    image = ax.imshow(strength, cmap="Blues", vmin=0, vmax=strength.filled(0).max(initial=0.2))
    rows, columns = np.nonzero((result.pvalue <= level) & ~trivial)
    ax.plot(columns, rows, "o", color="darkorange", markersize=min(6, 100 / n))
    if n <= _MOST_NAMES:
        labels, size = list(map(str, range(n) if names is None else names)), min(10, 250 / n)
        ax.set_xticks(
            range(n), labels, rotation=90 * (max(map(len, labels)) > 3), fontsize=size, parse_math=False
        )
        ax.set_yticks(range(n), labels, fontsize=size, parse_math=False)
    ax.figure.colorbar(image, ax=ax, label=f"strength of dependence (dots: p ≤ {level:g})")
    return image


def density_difference(
    function: DifferenceFunction | FittedDifference,
    component: int | tuple[int, ...] = (),
    *,
    ax: Axes | None = None,
) -> QuadMesh:
    """The density difference of two columns: red where samples are scarcer than independence would have them.

    ``function`` comes from ``unmix.independence.difference_function`` or ``fit_difference``. Of a
    gradient or a Hessian, the length is drawn, unless ``component`` picks an entry.
    """
    n = len(function.bandwidth if isinstance(function, FittedDifference) else function.axes)
    if n != 2:
        raise ValueError(f"Only a function of two columns can be drawn, and this one has {n}.")
    if isinstance(function, FittedDifference):
        x, y = bulk_axes(function.centres, function.bandwidth, _POINTS)
        values = np.moveaxis(function(np.column_stack([x.repeat(_POINTS), np.tile(y, _POINTS)])), 0, -1)
        values = values.reshape(*values.shape[:-1], _POINTS, _POINTS)
    else:
        (x, y), values = function.axes, function.difference
    ax = axes_or_new(ax)
    label = function.measure.upper() + ("" if component == () else f", entry {component}")
    values = values[component]
    if values.ndim > 2:
        lengths = np.linalg.norm(values.reshape(-1, len(x), len(y)), axis=0)
        mesh, label = ax.pcolormesh(x, y, lengths.T, cmap="Purples", vmin=0), f"length of {label}"
    else:
        mesh = ax.pcolormesh(x, y, values.T, cmap="RdBu_r", norm=CenteredNorm())
    ax.set(xlabel="first column, standardized", ylabel="second column, standardized")
    ax.figure.colorbar(mesh, ax=ax, label=f"{label} (product minus joint)")
    return mesh


def landscape(curves: Landscape | Mapping[str, Landscape], *, ax: Axes | None = None) -> list[Line2D]:
    """A result of ``unmix.independence.landscape``, with a dot on its minimum.

    Several, by name, are each scaled to run from 0 to 1, so that different contrasts can be compared.
    """
    ax, lines = axes_or_new(ax), []
    named = curves if isinstance(curves, Mapping) else {"": curves}
    for name, (angles, values) in named.items():
        heights = (values - values.min()) / (np.ptp(values) or 1) if len(named) > 1 else values
        lines += ax.plot(angles, heights, "o-", markevery=[int(values.argmin())], markersize=4, label=name)
    ax.set(
        xlabel="rotation (degrees)",
        ylabel="contrast, scaled" if len(named) > 1 else "contrast",
        xlim=(-45, 45),
    )
    if named is curves:
        for text in ax.legend(lines, list(named)).get_texts():
            text.set_parse_math(False)
    return lines
