"""Time-contrastive learning: features from which a quadratic classifier can tell the segment.

Hyvarinen and Morioka (2016), *Unsupervised feature extraction by time-contrastive learning and nonlinear
ICA*, NeurIPS. The network is small and fixed, so its gradient is written out.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._core.progress import Progress, silent
from .fixed_point import column_sums

Weights = dict[str, np.ndarray]

_LEAK = 0.1
_BATCH = 256
_RATE = 0.01
_MOMENTUM, _MEMORY = 0.9, 0.999
_HELD_OUT, _MOST_HELD_OUT = 0.05, 4000


class Training(NamedTuple):
    """The network, and how well it tells the segments of samples that it was not trained on."""

    weights: Weights
    cross_entropy: float
    standard_error: float
    gain: float  # how far that cross-entropy fell in the last tenth of the steps


def _forward(weights: Weights, Z: np.ndarray) -> list[np.ndarray]:
    """The input, the two hidden layers and the features."""
    layers = [Z]
    for name in ("first", "second"):
        sums = layers[-1] @ weights[name]
        sums += weights[f"{name}_bias"]
        layers.append(np.maximum(sums, _LEAK * sums, out=sums))
    return [*layers, layers[-1] @ weights["last"] + Z @ weights["skip"]]


def features(weights: Weights, Z: np.ndarray) -> np.ndarray:
    """The network's outputs, which estimate the sources up to scale and shift."""
    return _forward(weights, Z)[-1]


def _classify(weights: Weights, H: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The statistics (h, h^2, 1), and the logits ``(n_segments, n_samples)`` less each sample's largest.

    No product of two features enters, and that is what lines each feature up with one source.
    """
    statistics = np.concatenate([H.T, H.T**2, np.ones((1, len(H)), H.dtype)])
    logits = weights["head"] @ statistics
    logits -= logits.max(axis=0)
    return statistics, logits


def surprises(weights: Weights, Z: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Minus the log probability that the classifier gives each sample's own segment."""
    _, logits = _classify(weights, features(weights, Z))
    return np.log(np.exp(logits).sum(axis=0)) - logits[labels, np.arange(len(Z))]


def write_gradient(weights: Weights, Z: np.ndarray, labels: np.ndarray, gradient: Weights) -> None:
    """Back-propagate the sum of ``surprises`` into the arrays of ``gradient``."""
    *layers, H = _forward(weights, Z)
    statistics, logits = _classify(weights, H)
    error = np.exp(np.maximum(logits, -30, out=logits), out=logits)  # subnormal numbers are slow
    error /= error.sum(axis=0)
    error[labels, np.arange(len(Z))] -= 1
    np.matmul(error, statistics.T, out=gradient["head"])
    pull, n = error.T @ weights["head"], H.shape[1]
    pull = pull[:, :n] + 2 * H * pull[:, n:-1]
    np.matmul(Z.T, pull, out=gradient["skip"])
    np.matmul(layers[2].T, pull, out=gradient["last"])
    for (above, name), depth in zip(pairwise(("last", "second", "first")), (2, 1), strict=True):
        pull = pull @ np.ascontiguousarray(weights[above].T)
        pull *= np.maximum((layers[depth] > 0).astype(Z.dtype), _LEAK)
        np.matmul(layers[depth - 1].T, pull, out=gradient[name])
        gradient[f"{name}_bias"][:] = column_sums(pull)


def first_weights(n_inputs: int, n: int, n_segments: int, width: int, rng: np.random.Generator) -> Weights:
    """A network that starts near a linear map, and a classifier that knows nothing."""
    return {
        "first": rng.normal(0, n_inputs**-0.5, (n_inputs, width)),
        "first_bias": np.zeros(width),
        "second": rng.normal(0, width**-0.5, (width, width)),
        "second_bias": np.zeros(width),
        "last": rng.normal(0, 0.1 * width**-0.5, (width, n)),
        "skip": np.eye(n_inputs, n),
        "head": np.zeros((n_segments, 2 * n + 1)),
    }


def _views(flat: np.ndarray, like: Weights) -> Weights:
    parts = np.split(flat, np.cumsum([array.size for array in like.values()])[:-1])
    return {name: part.reshape(array.shape) for (name, array), part in zip(like.items(), parts, strict=True)}


def train(
    Z: np.ndarray,
    labels: np.ndarray,
    start: Weights,
    *,
    n_steps: int,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> Training:
    """Adam on whitened float32 samples, with a rate that falls to zero along a cosine."""
    flat = np.concatenate([array.ravel() for array in start.values()], dtype=np.float32)
    slope, mean, square = np.zeros((3, len(flat)), np.float32)
    weights, gradient = _views(flat, start), _views(slope, start)
    held_out, rows = np.split(rng.permutation(len(Z)), [min(int(_HELD_OUT * len(Z)) + 1, _MOST_HELD_OUT)])
    unseen, waiting = (Z[held_out], labels[held_out]), rows[:0]
    for step in range(n_steps):
        if step == n_steps * 9 // 10:
            earlier = surprises(weights, *unseen).mean()
        if len(waiting) < _BATCH:
            waiting = rng.permutation(rows)
        batch, waiting = waiting[:_BATCH], waiting[_BATCH:]
        write_gradient(weights, Z[batch], labels[batch], gradient)
        mean += (1 - _MOMENTUM) * (slope - mean)
        square += (1 - _MEMORY) * (slope * slope - square)
        unbiased = (1 - _MEMORY ** (step + 1)) ** 0.5 / (1 - _MOMENTUM ** (step + 1))
        rate = _RATE * np.cos(np.pi / 2 * step / n_steps) ** 2
        flat -= float(rate * unbiased) * mean / (np.sqrt(square) + 1e-6)
        progress(f"of {n_steps}")
    final = surprises(weights, *unseen).astype(float)
    return Training(weights, final.mean(), final.std() / len(final) ** 0.5, float(earlier - final.mean()))
