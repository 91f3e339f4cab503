"""How many principal components to keep: by a share of the variance, or by the noise floor."""

from typing import Any

import numpy as np

_SHORTEST_FLOOR = 10  # eigenvalues: the median of fewer says little of the noise
_CLIFF = 2.0  # the ratio of neighbouring eigenvalues that sets a short floor off


def _holding(eigenvalues: np.ndarray, share: float) -> int:
    """The fewest of the descending ``eigenvalues`` that hold this share of their sum."""
    return (
        int(np.searchsorted(np.cumsum(eigenvalues), share * eigenvalues.sum()).clip(max=len(eigenvalues) - 1))
        + 1
    )


def _above_the_median(eigenvalues: np.ndarray, n_samples: int) -> int:
    """The hard threshold of Gavish and Donoho (2014), IEEE Trans. Inf. Theory 60, for unknown noise.

    It takes the median eigenvalue for noise. Those found to be signal are left out, and it is taken again.
    """
    count = 0
    while len(floor := eigenvalues[count:]) >= _SHORTEST_FLOOR:
        aspect = min(len(floor) / n_samples, 1)
        omega = np.polyval([0.56, -0.95, 1.82, 1.43], aspect)  # their equation 5
        if (more := int(np.count_nonzero(floor > omega**2 * np.median(floor)))) == 0:
            return count
        count += more
    return 0


def _above_a_cliff(eigenvalues: np.ndarray, n_samples: int) -> int:
    """The number above the last sharp drop onto two or more eigenvalues as equal as those of white noise."""
    for count in range(len(eigenvalues) - 2, 0, -1):
        root = np.sqrt((len(eigenvalues) - count) / n_samples)
        spread = 1.2 * ((1 + root) / max(1 - root, 1e-3)) ** 2  # of Marchenko and Pastur, with a margin
        top = eigenvalues[count]
        if eigenvalues[count - 1] > _CLIFF * top and top < spread * eigenvalues[-1]:
            return count
    return 0


def _above_the_floor(eigenvalues: np.ndarray, n_samples: int) -> int:
    """How many of a covariance's descending, positive ``eigenvalues`` stand above its noise floor.

    All of them, if there is no floor to be seen.
    """
    count = max(_above_the_median(eigenvalues, n_samples), _above_a_cliff(eigenvalues, n_samples))
    return count or len(eigenvalues)


def count_for(n_components: Any, eigenvalues: np.ndarray, n_samples: int) -> int:
    """The number that ``n_components`` stands for, given a covariance's descending, positive eigenvalues."""
    if n_components == "auto":
        return _above_the_floor(eigenvalues, n_samples)
    return _holding(eigenvalues, n_components) if n_components < 1 else int(n_components)
