"""A contrast of two columns, as a function of the angle by which they are turned."""

from collections.abc import Callable

import numpy as np

Profile = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps two outputs ``(2, n_samples)`` and some angles to the contrast of ``rotation(angle) @ outputs``."""


def rotation(angle: float) -> np.ndarray:
    """The matrix that turns a pair of axes by ``angle`` radians."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, sin], [-sin, cos]])


def by_angle(contrast: Callable[[np.ndarray], float]) -> Profile:
    """The profile of a plain function of an ``(n_samples, 2)`` array."""
    return lambda pair, angles: np.array([contrast((rotation(angle) @ pair).T) for angle in angles])
