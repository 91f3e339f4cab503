"""Figures of sources and their patterns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from numpy.typing import ArrayLike

from .. import _curves as curves
from .._utils.validation import Names, as_table, channel_names, finite_samples

_MOST_LABELS = 32


def axes_or_new(ax: Axes | None) -> Axes:
    """``ax``, or else the axes of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _columns(S: ArrayLike) -> np.ndarray:
    return finite_samples(as_table(S), allow_complex=True, min_samples=2, name="S")


def _name_ticks(axis: Any, count: int, names: Names, **style: Any) -> None:
    if names is not None and len(names) != count:
        raise ValueError(f"There are {len(names)} names for {count} signals.")
    shown = range(0, count, -(-count // _MOST_LABELS))
    axis.set_ticks(shown, [str(k if names is None else names[k]) for k in shown], parse_math=False, **style)


def _legend(ax: Axes, lines: list[Line2D]) -> list[Line2D]:
    if 1 < len(lines) <= 10:
        ax.legend(lines, map(str, range(len(lines))), title="source", frameon=False)
    return lines


def _mixing(model: Any) -> np.ndarray:
    if hasattr(model, "fit") and not hasattr(model, "mixing_"):
        raise ValueError(f"This {type(model).__name__} has no patterns: it is not linear, or not fitted.")
    return np.asarray(getattr(model, "mixing_", model))


def sources(
    S: ArrayLike, *, rate: float | None = None, names: Sequence[str] | None = None, ax: Axes | None = None
) -> list[Line2D]:
    """Draw the columns of ``S`` against time, one below the other. Of complex ones, the real part."""
    ax, (x, y) = axes_or_new(ax), curves.traces(curves.drawable(_columns(S)), 2000)
    rows = np.arange(y.shape[1]) - 0.48 * y / np.maximum(abs(y).max(axis=0), 1)
    lines = ax.plot(x / (rate or 1), rows, linewidth=0.6)
    ax.set(xlabel="time (s)" if rate else "sample", ylim=(y.shape[1] - 0.5, -0.5), xmargin=0)
    _name_ticks(ax.yaxis, y.shape[1], channel_names(S) if names is None else names)
    return lines


def spectra(S: ArrayLike, *, rate: float | None = None, ax: Axes | None = None) -> list[Line2D]:
    """Draw the power spectrum of each column of ``S``."""
    ax = axes_or_new(ax)
    ax.set(xlabel="frequency (Hz)" if rate else "cycles a sample", ylabel="power (dB)", xmargin=0)
    return _legend(ax, ax.plot(*curves.spectra(_columns(S), rate), linewidth=1))


def densities(S: ArrayLike, *, ax: Axes | None = None) -> list[Line2D]:
    """Draw the density of each standardized column of ``S``, over a shaded Gaussian."""
    ax, (x, y) = axes_or_new(ax), curves.densities(_columns(S))
    ax.fill_between(x, curves.normal_density(x), color="0.9")
    ax.set(xlabel="standard deviations", ylabel="density", xmargin=0)
    return _legend(ax, ax.plot(x, y, linewidth=1))


def patterns(
    model: Any,
    *,
    names: Sequence[str] | None = None,
    wavelengths: ArrayLike | None = None,
    ax: Axes | None = None,
) -> list[Line2D]:
    """Draw each column of a fitted model's ``mixing_``, or of a matrix, over the channels.

    For a hyperspectral cube these are the components' spectra. Of complex patterns, the size is drawn.
    """
    ax, A = axes_or_new(ax), _mixing(model)
    names = getattr(model, "channels_", None) if names is None else names
    ax.axhline(0, color="0.8", linewidth=0.8)
    x = np.arange(len(A)) if wavelengths is None else np.asarray(wavelengths)
    lines = ax.plot(x, abs(A) if A.dtype.kind == "c" else A, marker="." if len(A) <= _MOST_LABELS else "")
    ax.set(xlabel="channel" if wavelengths is None else "wavelength", ylabel="weight")
    if names is not None and wavelengths is None:
        _name_ticks(ax.xaxis, len(A), names, rotation=90)
    return _legend(ax, lines)


def scalp_map(model: Any, component: int, positions: ArrayLike, *, ax: Axes | None = None) -> AxesImage:
    """Draw one component's pattern on the head, nose up.

    ``positions`` has a row for each of the model's channels, as in ``unmix.io.Recording``.
    """
    A, places = _mixing(model), np.asarray(positions, float)
    if places.shape != (len(A), 2):
        raise ValueError(
            f"positions must have shape {(len(A), 2)}, a row for each channel, not {places.shape}."
        )
    if not 0 <= component < A.shape[1]:
        raise ValueError(f"Components are numbered from 0 to {A.shape[1] - 1}, so there is no {component}.")
    ax, (images, radius) = axes_or_new(ax), curves.topomaps(A[:, [component]], places, 200)
    image = ax.imshow(images[0], cmap="RdBu_r", vmin=-1, vmax=1, extent=(-radius, radius, -radius, radius))
    image.set_clip_path(Circle((0, 0), radius, transform=ax.transData))
    ax.add_patch(Circle((0, 0), 1, fill=False, color="0.2"))
    ax.plot([-0.12, 0, 0.12], [0.993, 1.13, 0.993], color="0.2", linewidth=1)
    ax.plot(*places.T, ".", color="0.2", markersize=2)
    ax.set(xlim=(-1.15 * radius, 1.15 * radius), ylim=(-1.15 * radius, 1.15 * radius))
    ax.set_axis_off()
    return image
