"""One pass of the model of tiles: a compiled kernel, and its twin in array operations for a GPU.

``tiles`` explains the model. Here C holds its coefficients, ``(n_pairs, 2, n_frequencies, n_channels)``,
Y their outputs, E the mean square of Y in each tile, and v = smooth(E) + floor.
"""

from typing import Any

import numpy as np

from .._backend import is_tensor, like
from .._utils.jit import kernel

PATCH_PAIRS = 8
"""Smoothing stays within so many pairs of frames, which makes such patches independent."""

_NEIGHBOUR = np.float32(0.2)  # the weight of each adjacent tile, in time and again in frequency
# Of one coefficient in the variances that it enters: 0.048, raised until white noise has a curvature of 1.
_OWN_WEIGHT = 0.065
_SMALL_PRODUCT = 10**6  # multiplications, up to which OpenBLAS copies nothing and is up to twice as fast
_LANES = 8  # outputs are padded to a multiple of this, which fills the vector registers
_FACTORS = 32  # variances that are multiplied before a logarithm is taken


def _smooth(E: Any) -> Any:
    """Each tile mixed with its neighbours, along the first two axes. The map is its own adjoint."""
    for _ in range(2):
        step = _NEIGHBOUR * (E[1:] - E[:-1])
        E = E + 0  # a copy, on either backend
        E[:-1] += step
        E[1:] -= step
        E = E.swapaxes(0, 1)
    return E


def _weigh_on_device(Y: Any, floor: Any) -> tuple[Any, ...]:
    """What ``_weigh`` computes, by array operations: the weighted outputs, E, v and the curvature."""
    n_pairs, _, length, n = Y.shape
    Y = Y.reshape(n_pairs, 2, length // 2, 2, n)
    E = (Y * Y).sum((1, 3)) / 4
    v = _smooth(E) + floor
    weight = _smooth(1 / v)
    return Y * weight[:, None, :, None], E, v, weight - 2 * _OWN_WEIGHT * E / (v * v)


@kernel
def _smooth_into(E: np.ndarray, between: np.ndarray, out: np.ndarray) -> None:
    """``_smooth``, for ``(n_pairs, n_tiles, n)``."""
    P, B, n = E.shape
    own = np.float32(1) - np.float32(2) * _NEIGHBOUR
    for p in range(P):
        before, after = E[max(p - 1, 0)].ravel(), E[min(p + 1, P - 1)].ravel()
        here, row = E[p].ravel(), between[1:].ravel()
        for k in range(B * n):
            row[k] = own * here[k] + _NEIGHBOUR * (before[k] + after[k])
        for i in range(n):
            between[0, i], between[B + 1, i] = between[1, i], between[B, i]
        below, above, result = between.ravel(), between[2:].ravel(), out[p].ravel()
        for k in range(B * n):
            result[k] = own * row[k] + _NEIGHBOUR * (below[k] + above[k])


@kernel
def _weigh(
    Y: np.ndarray, floor: np.ndarray, weighted: np.ndarray, tiles: np.ndarray, between: np.ndarray
) -> None:
    """Write one patch's outputs times their weights, and to ``tiles``: E, v, the curvature and 1 / v."""
    P, B, n = len(Y), Y.shape[2] // 2, Y.shape[3]
    E, v, curvature, inverse = tiles[0, :P], tiles[1, :P], tiles[2, :P], tiles[3, :P]
    for p in range(P):
        for b in range(B):
            y0, y1 = Y[p, 0, 2 * b], Y[p, 0, 2 * b + 1]
            y2, y3, e = Y[p, 1, 2 * b], Y[p, 1, 2 * b + 1], E[p, b]
            for i in range(n):
                e[i] = np.float32(0.25) * (y0[i] * y0[i] + y1[i] * y1[i] + y2[i] * y2[i] + y3[i] * y3[i])
    _smooth_into(E, between, v)
    for p in range(P):
        variance, reciprocal = v[p].ravel(), inverse[p].ravel()
        for k in range(B * n):
            variance[k] += floor[k]
            reciprocal[k] = np.float32(1) / variance[k]
    _smooth_into(inverse, between, curvature)
    for p in range(P):
        for frame in range(2):
            for f in range(2 * B):
                y, weight, out = Y[p, frame, f], curvature[p, f // 2], weighted[p, frame, f]
                for i in range(n):
                    out[i] = y[i] * weight[i]
    flat, energy, reciprocal = curvature.ravel(), E.ravel(), inverse.ravel()
    for k in range(len(flat)):
        flat[k] -= np.float32(2 * _OWN_WEIGHT) * energy[k] * reciprocal[k] * reciprocal[k]


@kernel
def _add_products(A: np.ndarray, B: np.ndarray, step: int, product: np.ndarray, total: np.ndarray) -> None:
    """Add A^T B to ``total``, ``step`` rows at a time."""
    part, whole = product.ravel(), total.ravel()
    for start in range(0, len(A), step):
        np.dot(A[start : start + step].T, B[start : start + step], product)
        for k in range(len(whole)):
            whole[k] += part[k]


@kernel
def _add_variances(v: np.ndarray, inverse: np.ndarray, product: np.ndarray, totals: np.ndarray) -> None:
    """Add the column sums of log v and of 1 / v to the two rows of ``totals``."""
    logs, inverses = totals[0], totals[1]
    for start in range(0, len(v), _FACTORS):
        for i in range(len(product)):
            product[i] = 1
        for t in range(start, min(start + _FACTORS, len(v))):
            variance, reciprocal = v[t], inverse[t]
            for i in range(len(product)):
                product[i] *= variance[i]
                inverses[i] += reciprocal[i]
        for i in range(len(product)):
            logs[i] += np.log(product[i])


@kernel
def _sum_patches(
    C: np.ndarray,
    columns: np.ndarray,
    floor: np.ndarray,
    step: int,
    room: tuple[np.ndarray, ...],
    variances: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add up ``tile_sums`` patch by patch, so that each is done while it is in the cache."""
    outputs, weighted, tiles, between, matrix, vector = room
    width, n = columns.shape
    for first in range(0, len(C), PATCH_PAIRS):
        patch = C[first : first + PATCH_PAIRS]
        P, rows = len(patch), patch.reshape(-1, width)
        Y = outputs[:P].reshape(-1, n)
        for start in range(0, len(Y), step):
            np.dot(rows[start : start + step], columns, Y[start : start + step])
        _weigh(outputs[:P], floor, weighted, tiles, between)
        E, v = tiles[0, :P].reshape(-1, n), tiles[1, :P].reshape(-1, n)
        curvature, inverse = tiles[2, :P].reshape(-1, n), tiles[3, :P].reshape(-1, n)
        _add_variances(v, inverse, vector, variances)
        _add_products(weighted[:P].reshape(-1, n), Y, step, matrix, products[0])
        _add_products(curvature, E, step, matrix, products[1])


def _room_for_tiles(length: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty((4, PATCH_PAIRS, length // 2, n), np.float32), np.empty((length // 2 + 2, n), np.float32)


def weighted_outputs(Y: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Each coefficient of the outputs ``Y`` times its weight, which is about one over its variance."""
    length, n = Y.shape[2:]
    weighted, floors, room = np.empty_like(Y), np.tile(floor, length // 2), _room_for_tiles(length, n)
    for first in range(0, len(Y), PATCH_PAIRS):
        patch = slice(first, first + PATCH_PAIRS)
        _weigh(Y[patch], floors, weighted[patch], *room)
    return weighted


def _sums_on_device(C: Any, W: np.ndarray, floor: np.ndarray) -> tuple[Any, ...]:
    n = len(W)
    Y = C @ like(C, W.T)
    weighted, E, v, curvature = (part.reshape(-1, n) for part in _weigh_on_device(Y, like(C, floor)))
    sums = v.log().double().sum(0), (1 / v).sum(0), weighted.T @ Y.reshape(-1, n), curvature.T @ E
    return tuple(total.double() for total in sums)


def tile_sums(C: Any, W: np.ndarray, floor: np.ndarray) -> tuple[Any, ...]:
    """The sums of log v, of 1 / v, of weight y_i y_j and of curvature_i E_j, and the number of tiles."""
    n_pairs, _, length, width = C.shape
    if is_tensor(C):
        return *_sums_on_device(C, W, floor), n_pairs * length // 2
    n = len(W) if len(W) < _LANES else -(-len(W) // _LANES) * _LANES
    columns, floors = np.zeros((width, n), np.float32), np.ones((length // 2, n), np.float32)
    columns[:, : len(W)], floors[:, : len(W)] = W.T, floor
    step = _SMALL_PRODUCT // (n * max(n, width)) // 8 * 8
    outputs, weighted = np.empty((2, PATCH_PAIRS, 2, length, n), np.float32)
    room = outputs, weighted, *_room_for_tiles(length, n), np.empty((n, n), np.float32), np.empty(n)
    variances, products = np.zeros((2, n)), np.zeros((2, n, n), np.float32)
    _sum_patches(C, columns, floors.ravel(), step if step >= 48 else 2**20, room, variances, products)
    return *variances[:, : len(W)], *products[:, : len(W), : len(W)].astype(float), n_pairs * length // 2
