"""The landscape of a contrast over all rotations of two whitened columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._utils.threads import own_threads
from .._utils.validation import require_count
from ..preprocessing import whiten
from ._binned import FINE, Lattice
from ._measures import density_difference, difference_of
from ._setting import Bandwidth, prepare, varying_columns


class Landscape(NamedTuple):
    """A contrast's ``values`` at evenly spaced ``angles``, in degrees from -45 up to 45: one period.

    An angle t stands for the outputs ``cos(t) z0 + sin(t) z1`` and ``cos(t) z1 - sin(t) z0``.
    """

    angles: np.ndarray
    values: np.ndarray

    @property
    def best_angle(self) -> float:
        """Where the contrast is lowest, by a parabola through the lowest value and its neighbours."""
        lowest = int(self.values.argmin())
        below, here, above = self.values.take([lowest - 1, lowest, lowest + 1], mode="wrap")
        shift = (below - above) / (2 * (below + above - 2 * here) or 1)
        return float((self.angles[lowest] + shift * 90 / len(self.angles) + 45) % 90 - 45)


def _measure(
    Z: np.ndarray, measure: str, estimator: str = "auto", bandwidth: Bandwidth = "rot", **options: Any
) -> tuple[np.ndarray, Callable[[np.ndarray], float]]:
    """The points to turn, and their measure. A large sample is binned once, and only its nodes are turned."""
    setting = prepare(Z, measure, bandwidth)
    if estimator in ("auto", "binned") and not options:
        lattice = Lattice.of(replace(setting, widths=np.full(2, setting.widths.min())), FINE)
        if lattice.fits and len((nodes := lattice.condensed())[0]) < len(Z) / 2:
            points, shares = nodes
            return points, lambda Y: difference_of(Lattice.of(replace(setting, Z=Y)).terms(shares))
    return Z, partial(
        density_difference, measure=measure, estimator=estimator, bandwidth=setting.widths, **options
    )


def landscape(
    X: ArrayLike, contrast: str | Callable[..., float] = "fd", *, n_angles: int = 90, **options: Any
) -> Landscape:
    """Evaluate a contrast on every rotation of the two whitened columns of ``X``.

    The whitening is symmetric, so columns that are independent already have their minimum near 0.
    As in a fit, a few wild rows that would decide it are set aside.

    Parameters
    ----------
    X : array of shape (n_samples, 2)
    contrast : {"fd", "gfd", "hfd", "mixed"} or callable
        A measure of ``density_difference``, whose bandwidth is then chosen once for all angles; or any
        function of an ``(n_samples, 2)`` array that is low for independent columns, such as ``lsmi``.
    n_angles : int
    **options
        Passed on to the contrast.

    Examples
    --------
    >>> S = np.random.default_rng(0).uniform(size=(1000, 2))
    >>> round(landscape(S @ [[0.94, 0.34], [-0.34, 0.94]]).best_angle / 10)  # mixed by 20 degrees
    2
    """
    samples = varying_columns(X, min_samples=3)
    if samples.shape[1] != 2:
        raise ValueError(f"A landscape is of two columns, and X has {samples.shape[1]}. Pick a pair.")
    Z = whiten(samples).in_order()
    if Z.shape[1] < 2:
        raise ValueError(
            "One column of X is a linear function of the other, so there is no plane to turn in."
        )
    angles = np.linspace(-45, 45, require_count(n_angles, "n_angles", 3), endpoint=False)
    if callable(contrast):
        contrast = partial(contrast, **options)
    else:
        Z, contrast = _measure(Z, contrast, **options)
    with own_threads():
        points = Z[:, :1] + 1j * Z[:, 1:]
        values = [contrast((points * turn).view(float)) for turn in np.exp(-1j * np.radians(angles))]
    return Landscape(angles, np.array(values))
