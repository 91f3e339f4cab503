"""Where a figure is drawn."""

from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    """``ax``, or else the axes of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
