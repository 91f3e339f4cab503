"""How well one current dipole in a spherical head explains a pattern of EEG or MEG.

Components of the brain tend to be dipolar (Delorme et al. 2012, PLoS ONE 7, e30135).
For EEG the head has radius 1.
"""

import numpy as np

from .._backend import slices
from .._utils.threads import parallel_map

LEAST_SENSORS = 12
"""A dipole and the reference have seven parameters, which would fit almost any pattern on fewer."""

# A dipole within four shells is nearly three in a uniform sphere (Berg and Scherg 1994, Electroenceph. Clin.
# Neurophysiol. 90). These factors on its place and size are for radii of 0.90, 0.92, 0.97 and 1, and
# conductivities of 0.33, 1, 0.004 and 0.33 S/m, as in MNE's ``make_sphere_model``.
_BERG = ((0.94507, 0.41332), (0.66800, 2.07292), (-0.29158, -0.03057))
_BRAIN_RADIUS = 0.88  # 2 mm below the brain's surface
_GRID_STEP = 0.17  # 16 mm
_REFINEMENTS = (1 / 2, 1 / 4, 1 / 4, 1 / 8, 1 / 16)  # steps of the local search, as shares of the grid's
_NEIGHBOURS = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]).astype(np.float32)
_BLOCK_VALUES = 2**15


def lead_fields(places: np.ndarray, electrodes: np.ndarray) -> np.ndarray:
    """The average-referenced potentials ``(..., 3, n_electrodes)`` of unit dipoles at these ``places``.

    In a uniform sphere, the potential at r of a dipole q at p is proportional to
    q . (2 d / |d|^3 + (d + |d| r) / (|d| (|d| + r . d))), where d = r - p.
    """
    cosines, squares = places @ electrodes.T, np.vecdot(places, places)[..., None]
    along_electrode, along_place = np.zeros((2, *cosines.shape), cosines.dtype)
    for depth, size in _BERG:
        toward = 1 - depth * cosines  # r . d
        distance = np.sqrt(2 * toward + (depth**2 * squares - 1))
        radial = size / (distance + toward)
        direct = (2 * size / (distance * distance) + radial) / distance
        along_electrode += direct + radial
        along_place += depth * direct
    fields = along_electrode[..., None, :] * electrodes.T - along_place[..., None, :] * places[..., None]
    return fields - fields.mean(axis=-1, keepdims=True)


def _explained(fields: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """The share of each unit column of ``patterns`` that the best moment at each place explains."""
    gram = (fields @ fields.mT).astype(float)
    gram += 1e-7 * np.trace(gram, axis1=-2, axis2=-1)[..., None, None] * np.eye(3)
    return np.square(np.linalg.inv(np.linalg.cholesky(gram)) @ (fields @ patterns)).sum(axis=-2)


def _refined(places: np.ndarray, patterns: np.ndarray, electrodes: np.ndarray) -> np.ndarray:
    """The share of each row of ``patterns`` that a dipole near its place explains."""

    def explained_around(places: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tried = places[:, None] + moves
        tried /= np.maximum(np.linalg.norm(tried, axis=-1, keepdims=True) / _BRAIN_RADIUS, 1)
        return tried, _explained(lead_fields(tried, electrodes), patterns[:, None, :, None])[..., 0]

    for share in _REFINEMENTS:
        tried, explained = explained_around(places, share * _GRID_STEP * _NEIGHBOURS)
        # Each axis contributes its better neighbour, so that one round can move along all three.
        best = np.stack([explained[:, [0, 1 + axis, 4 + axis]].argmax(axis=1) for axis in range(3)], axis=1)
        combined = share * _GRID_STEP * np.array([0, 1, -1], np.float32)[best]
        further, more = explained_around(places, combined[:, None])
        tried, explained = np.hstack([tried, further]), np.hstack([explained, more])
        places = tried[np.arange(len(tried)), explained.argmax(axis=1)]
    return explained.max(axis=1)


def _unit_columns(patterns: np.ndarray, floor: np.ndarray | float = 0) -> np.ndarray:
    sizes = np.maximum(np.linalg.norm(patterns, axis=0), floor + np.finfo(float).tiny)
    return (patterns / sizes).astype(np.float32)


def residual_variances_among(patterns: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """``residual_variances`` for dipoles whose ``fields`` are given, as ``(n_places, 3, n_sensors)``."""
    unit, blocks = _unit_columns(patterns), slices(len(fields), _BLOCK_VALUES // len(patterns) + 1)
    best = parallel_map(lambda part: _explained(fields[part], unit).max(axis=0), blocks)
    return (1 - np.max(best, axis=0)).clip(0, 1)


def residual_variances(patterns: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """For each column of ``patterns``, the share of its variance that the best single dipole leaves.

    ``directions`` has a unit vector from the head's centre for each electrode, which is a row of
    ``patterns``. The reference does not matter. A pattern that is the same everywhere gives 1.
    """
    electrodes = directions.astype(np.float32)
    unit = _unit_columns(patterns - patterns.mean(axis=0), 1e-9 * np.linalg.norm(patterns, axis=0))
    axis = _GRID_STEP * np.arange(-6, 7, dtype=np.float32)
    grid = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
    grid = grid[np.linalg.norm(grid, axis=1) <= _BRAIN_RADIUS]
    step = max(_BLOCK_VALUES // len(electrodes), 1)
    scans = parallel_map(
        lambda part: _explained(lead_fields(grid[part], electrodes), unit), slices(len(grid), step)
    )
    starts = grid[np.vstack(scans).argmax(axis=0)]
    explained = parallel_map(
        lambda part: _refined(starts[part], unit.T[part], electrodes),
        slices(len(starts), step // len(_NEIGHBOURS) + 1),
    )
    return (1 - np.concatenate(explained)).clip(0, 1)
