"""The directions of sparse sources: those in which samples crowd, because one source alone is active.

Samples with two active sources fill the arc between two directions. Along an arc, the number of samples
within an angle grows in proportion to the angle, and anywhere else faster. So a direction that holds
significantly more than that share of its surroundings is a source's, however many sources there are.
"""

import numpy as np
from scipy.special import rel_entr

from ..._backend import stratified_rows
from ..._utils.linalg import unit_rows

Peak = tuple[np.ndarray, float]
"""A direction, and the angle at which it stood out."""

_ANGLES = np.radians([0.25, 0.5, 1, 2, 4, 8])  # from clean mixtures to noisy ones
_SURROUNDINGS = 3  # times the angle
_SIGNIFICANT = 13  # nats: a chance of about 1e-7, as thousands of directions and angles are tried
_MOST_SAMPLES, _MOST_ANCHORS = 8000, 600
_NEAREST = 0.02  # the share of the samples that shows a point of rest


def point_of_rest(Z: np.ndarray) -> np.ndarray:
    """Where whitened samples lie while no source is active, if that is plainly not at their mean, 0."""
    rows = Z[stratified_rows(len(Z), _MOST_SAMPLES)]
    while len(rows) > max(_NEAREST * min(len(Z), _MOST_SAMPLES), 10):
        distance = np.linalg.norm(rows - np.median(rows, axis=0), axis=1)
        rows = rows[np.argsort(distance)[: 2 * len(rows) // 3]]
    rest = np.median(rows, axis=0)
    return rest * (np.linalg.norm(rest) > _SURROUNDINGS * np.linalg.norm(rows - rest, axis=1).max())


def _count(mask: np.ndarray) -> np.ndarray:
    """The true entries of each row, ten times as fast as by a sum."""
    return np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1, dtype=int)


def _excess(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """The log likelihood ratio for a greater share of ``inner`` samples than an arc would give."""
    expected = outer / _SURROUNDINGS
    return (rel_entr(inner, expected) + rel_entr(outer - inner, outer - expected)) * (inner > expected)


def _centred_on_peak(U: np.ndarray, direction: np.ndarray, angle: float) -> np.ndarray:
    """Mean shift, among unit vectors whose sign does not count."""
    for _ in range(8):
        cosine = U @ direction
        weights = np.maximum(abs(cosine) - np.cos(2 * angle), 0) ** 2 * np.sign(cosine)
        direction = weights @ U / np.linalg.norm(weights @ U)
    return direction


def _without_coincidences(Z: np.ndarray, peaks: list[Peak]) -> list[np.ndarray]:
    """The peaks but for those of two or more sources at once, which spikes of constant height make.

    Their samples lie at one distance, at the sum or difference of two larger peaks.
    """
    kept, events, length = list[np.ndarray](), list[np.ndarray](), np.linalg.norm(Z, axis=1)
    members = [length[abs(Z @ direction) > np.cos(angle) * length] for direction, angle in peaks]
    for k in np.argsort([-len(lengths) for lengths in members], kind="stable"):
        (direction, angle), (low, height, high) = peaks[k], np.quantile(members[k], [0.25, 0.5, 0.75])
        signed = np.reshape([*events, *(-event for event in events)], (-1, Z.shape[1]))
        misses = np.linalg.norm(signed[:, None] + signed - height * direction, axis=2)
        if misses.min(initial=np.inf) > max(2 * angle, 0.05) * height:
            kept.append(direction)
        if high - low < 0.2 * height:
            events.append(height * direction)
    return kept


def _is_new(direction: np.ndarray, angle: float, peaks: list[Peak]) -> bool:
    return all(abs(direction @ peak) < np.cos(_SURROUNDINGS * max(angle, width)) for peak, width in peaks)


def _add_peaks(U: np.ndarray, peaks: list[Peak]) -> None:
    """Append those of the unit vectors ``U``, the sharpest first."""
    U = U[stratified_rows(len(U), _MOST_SAMPLES)]
    anchors = U[stratified_rows(len(U), _MOST_ANCHORS)]
    cosines = abs(anchors.astype(np.float32) @ U.T.astype(np.float32))
    for angle in _ANGLES:
        limits = np.cos([angle, _SURROUNDINGS * angle], dtype=np.float32)
        excess = _excess(*(_count(cosines > limit) - 1 for limit in limits))
        for anchor in anchors[np.argsort(-excess)[: np.count_nonzero(excess > _SIGNIFICANT)]]:
            if _is_new(anchor, angle, peaks):
                direction = _centred_on_peak(U, anchor, angle)
                if _is_new(direction, angle, peaks):
                    peaks.append((direction, angle))


def peaks_in_time(Z: np.ndarray) -> np.ndarray:
    """As unit columns, the most crowded first: the peaks of whitened samples that rest at 0."""
    squares, peaks = np.vecdot(Z, Z), list[Peak]()
    # The direction of a faint sample is mostly noise, and that of a very loud one seldom a coincidence.
    for least in (2, 0.5, 5):
        _add_peaks(unit_rows(Z[squares > least * squares.mean()]), peaks)
    return np.reshape(_without_coincidences(Z[squares > 0.1 * squares.mean()], peaks), (-1, Z.shape[1])).T


def peaks_of_directions(groups: list[np.ndarray]) -> np.ndarray:
    """The same for several groups of unit vectors, those of the first group first."""
    peaks = list[Peak]()
    for U in groups:
        _add_peaks(U, peaks)
    return np.reshape([direction for direction, _ in peaks], (-1, groups[0].shape[1])).T
