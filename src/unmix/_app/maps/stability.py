"""What a job says of stability scores."""

import numpy as np

from ..._utils.wording import enumerated

STABLE = 0.8
"""The usual limit for Icasso's index."""


def stability_lines(stability: np.ndarray | None, rows: str) -> list[str]:
    """The verdict on components that were fitted again to resampled ``rows``, such as "voxels"."""
    if stability is None:
        return []
    count, unstable = len(stability), np.flatnonzero(stability < STABLE)
    how = f"from other starts and with the {rows} resampled"
    if not unstable.size:
        subject = "The component is" if count == 1 else f"All {count} components are"
        return [f"{subject} stable: found again {how}."]
    return [
        f"{count - len(unstable) or 'None'} of the {count} components are stable: found again {how}.",
        f"Less stable, so interpret with care: {enumerated(unstable)}.",
    ]
