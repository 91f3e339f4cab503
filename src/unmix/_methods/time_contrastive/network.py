"""Nonlinear ICA by time-contrastive learning: features from which a quadratic classifier tells the segment.

Hyvarinen and Morioka (2016), *Unsupervised feature extraction by time-contrastive learning and nonlinear
ICA*, NeurIPS. The network is small and fixed, so its gradient is written out.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._backend import stratified_rows
from ..._diagonalizers.pham import solve_pham
from ..._utils.linalg import unit_rows
from ..._utils.progress import Progress, silent

Weights = dict[str, np.ndarray]
"""Each layer's matrix, ``(n_outputs, n_inputs + 1)``: its last column is the bias."""

_LEAK = 0.1
_BATCH = 256
_RATE = 0.03
_WARM_UP = 0.01  # the share of the steps over which the rate rises
_DECAY = 300  # of the weights, over the number of samples: a short recording gets a simpler map
_MOMENTUM, _MEMORY = 0.85, 0.99
_HELD_OUT, _MOST_HELD_OUT = 0.05, 4000
_START_SEGMENTS = 100


class Training(NamedTuple):
    """The network, and how well it tells the segments of samples that it was not trained on."""

    weights: Weights
    cross_entropy: float
    standard_error: float
    gain: float  # how far that cross-entropy fell in the last tenth of the steps


def _inputs(Z: np.ndarray) -> np.ndarray:
    """The samples as columns, above a row of ones."""
    return np.concatenate([Z.T, np.ones((1, len(Z)), Z.dtype)])


def _forward(weights: Weights, inputs: np.ndarray) -> list[np.ndarray]:
    """The two hidden layers, each above a row of ones, and the features."""
    layers = [inputs]
    for name in ("first", "second"):
        layer = np.empty((len(weights[name]) + 1, inputs.shape[1]), inputs.dtype)
        layer[-1] = 1
        sums = np.matmul(weights[name], layers[-1], out=layer[:-1])
        np.maximum(sums, _LEAK * sums, out=sums)
        layers.append(layer)
    return [*layers[1:], weights["last"] @ layers[-1] + weights["skip"] @ inputs]


def features(weights: Weights, Z: np.ndarray) -> np.ndarray:
    """The network's outputs, which estimate the sources up to scale and shift."""
    return _forward(weights, _inputs(Z))[-1].T


def _classify(weights: Weights, H: np.ndarray, ones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The statistics (h, h^2, 1), and the logits ``(n_segments, n_samples)`` less each sample's largest.

    No product of two features enters, and that is what lines each feature up with one source.
    """
    statistics = np.concatenate([H, H * H, ones])
    logits = weights["head"] @ statistics
    logits -= logits.max(axis=0)
    return statistics, logits


def surprises(weights: Weights, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Minus the log probability that the classifier gives each sample's own segment."""
    _, logits = _classify(weights, _forward(weights, inputs)[-1], inputs[-1:])
    return np.log(np.exp(logits).sum(axis=0)) - logits[labels, np.arange(len(labels))]


def write_gradient(weights: Weights, inputs: np.ndarray, labels: np.ndarray, gradient: Weights) -> None:
    """Back-propagate the sum of ``surprises`` into the arrays of ``gradient``."""
    first, second, H = _forward(weights, inputs)
    statistics, logits = _classify(weights, H, inputs[-1:])
    error = np.exp(np.maximum(logits, -30, out=logits), out=logits)  # subnormal numbers are slow
    error /= error.sum(axis=0)
    error[labels, np.arange(len(labels))] -= 1
    np.matmul(error, statistics.T, out=gradient["head"])
    pull = weights["head"].T @ error
    pull = pull[: len(H)] + 2 * H * pull[len(H) : -1]
    np.matmul(pull, inputs.T, out=gradient["skip"])
    for name, layer in ("last", second), ("second", first):
        np.matmul(pull, layer.T, out=gradient[name])
        pull = weights[name][:, :-1].T @ pull
        pull *= np.maximum((layer[:-1] > 0).astype(layer.dtype), _LEAK)
    np.matmul(pull, inputs.T, out=gradient["first"])


def linear_unmixing(Z: np.ndarray, labels: np.ndarray, n: int) -> np.ndarray:
    """The n linear outputs that tell the segments best, by Pham's criterion on their covariances.

    From any other start, some seeds leave two sources mixed.
    """
    present, prior = np.unique(labels), np.eye(Z.shape[1])  # worth one sample, it keeps them definite
    segments = [
        Z[labels == label].astype(float) for label in present[stratified_rows(len(present), _START_SEGMENTS)]
    ]
    centred, sizes = (z - z.mean(axis=0) for z in segments), np.array([len(z) for z in segments])
    covariances, weights = np.array([(z.T @ z + prior) / len(z) for z in centred]), sizes / sizes.sum()
    B = unit_rows(solve_pham(covariances, weights, max_iter=30, tol=1e-2).estimate)
    return B[np.argsort(weights @ np.log(np.vecdot(B @ covariances, B)))[:n]]


def first_weights(linear: np.ndarray, n_segments: int, width: int, rng: np.random.Generator) -> Weights:
    """A network that starts near the map ``linear``, and a classifier that knows nothing."""
    n, n_inputs = linear.shape
    matrices = {
        "first": rng.normal(0, n_inputs**-0.5, (width, n_inputs)),
        "second": rng.normal(0, width**-0.5, (width, width)),
        "last": rng.normal(0, 0.1 * width**-0.5, (n, width)),
        "skip": linear,
        "head": np.zeros((n_segments, 2 * n)),
    }
    return {name: np.pad(matrix, ((0, 0), (0, 1))) for name, matrix in matrices.items()}


def _views(flat: np.ndarray, like: Weights) -> Weights:
    parts = np.split(flat, np.cumsum([array.size for array in like.values()])[:-1])
    return {name: part.reshape(array.shape) for (name, array), part in zip(like.items(), parts, strict=True)}


def _batches(
    Z: np.ndarray, labels: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of these shuffled ``rows``, without end."""
    while True:
        for start in range(0, max(len(rows) - _BATCH, 0) + 1, _BATCH):
            batch = rows[start : start + _BATCH]
            yield _inputs(Z.take(batch, axis=0)), labels.take(batch)
        rng.shuffle(rows)


def train(
    Z: np.ndarray,
    labels: np.ndarray,
    start: Weights,
    *,
    n_steps: int,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> Training:
    """Adam with weight decay, on whitened float32 samples. The rate rises quickly, then falls to zero."""
    flat = np.concatenate([array.ravel() for array in start.values()], dtype=np.float32)
    slope, mean, square = np.zeros((3, len(flat)), np.float32)
    weights, gradient = _views(flat, start), _views(slope, start)
    held_out, rows = np.split(rng.permutation(len(Z)), [min(int(_HELD_OUT * len(Z)) + 1, _MOST_HELD_OUT)])
    unseen, batches = (_inputs(Z[held_out]), labels[held_out]), _batches(Z, labels, rows, rng)
    for step in range(n_steps):
        if step == n_steps * 9 // 10:
            earlier = surprises(weights, *unseen).mean()
        write_gradient(weights, *next(batches), gradient)
        mean += (1 - _MOMENTUM) * (slope - mean)
        square += (1 - _MEMORY) * (slope * slope - square)
        unbiased = (1 - _MEMORY ** (step + 1)) ** 0.5 / (1 - _MOMENTUM ** (step + 1))
        rate = _RATE * min((step + 1) / n_steps / _WARM_UP, (1 - step / n_steps) ** 1.5)
        flat -= rate * unbiased * mean / (np.sqrt(square) + 1e-6)
        for name in ("second", "last"):
            weights[name] *= 1 - rate * min(_DECAY / len(Z), 1)
        progress(f"of {n_steps}")
    final = surprises(weights, *unseen).astype(float)
    return Training(weights, final.mean(), final.std() / len(final) ** 0.5, float(earlier - final.mean()))
