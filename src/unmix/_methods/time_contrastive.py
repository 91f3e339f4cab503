"""Nonlinear ICA by time-contrastive learning: features from which a quadratic classifier tells the segment.

Hyvarinen and Morioka (2016), *Unsupervised feature extraction by time-contrastive learning and nonlinear
ICA*, NeurIPS. The network is small and fixed, so its gradient is written out.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri, entr

from .._backend import map_rows, stratified_rows
from .._backend.transform import transform_rows
from .._base import Separator, conventional_order
from .._diagonalizers.pham import solve_pham
from .._optimize import Solution, Status
from .._utils.linalg import inverse_root, unit_rows
from .._utils.progress import Progress, progress_bar, silent
from .._utils.resampling import RandomState, generator
from .._utils.threads import own_threads
from .._utils.validation import channel_names, require_count
from ..preprocessing import Whitening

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


def varied_enough(Z: np.ndarray, labels: np.ndarray, n: int) -> bool:
    """Whether the segments' means of z and z^2 differ in n directions or more, beyond chance.

    However many segments there are, those of k conditions differ in only k - 1. This is Bartlett's test
    of the canonical correlations with the labels.
    """
    statistics, sizes = np.concatenate([Z.T, Z.T**2], dtype=float), np.bincount(labels)
    statistics -= statistics.mean(axis=1, keepdims=True)
    sums = np.array([np.bincount(labels, row) for row in statistics])[:, sizes > 0]
    between = inverse_root(statistics @ statistics.T / len(Z)) @ (sums / np.sqrt(sizes[sizes > 0]))
    freedom = (len(between) - n + 1) * (between.shape[1] - n)
    return bool(np.sum(np.linalg.svdvals(between)[n - 1 :] ** 2) > chdtri(freedom, 1e-4))


def _inputs(Z: np.ndarray) -> np.ndarray:
    """The samples as columns, above a row of ones."""
    return np.concatenate([Z.T, np.ones((1, len(Z)), Z.dtype)])


def _forward(weights: Weights, inputs: np.ndarray) -> list[np.ndarray]:
    """The two hidden layers, each above a row of ones, and the features."""
    layers = [inputs]
    for name in ("first", "second"):
        layer = np.empty((len(weights[name]) + 1, inputs.shape[1]), inputs.dtype)
        sums, layer[-1] = np.matmul(weights[name], layers[-1], out=layer[:-1]), 1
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


MAX_CHANNELS = 512
MAX_SEGMENTS = 5_000
_SEGMENT_LENGTH, _MOST_AUTOMATIC = 100, 200
_JUDGED_ROWS = 50_000


def _numbered(y: Any, n_samples: int) -> np.ndarray:
    """The labels ``y`` as 0, 1, ..., in order of first appearance."""
    labels = np.asarray(y)
    if labels.shape not in ((n_samples,), (n_samples, 1)):
        raise ValueError(
            f"y must hold one label for each of the {n_samples} samples, not shape {labels.shape}."
        )
    missing = np.ravel(y.isna() if hasattr(y, "isna") else np.ma.getmaskarray(y))
    numbers: dict[object, int] = {}
    numbered = np.array([numbers.setdefault(label, len(numbers)) for label in labels.ravel().tolist()])
    if not missing.any():
        missing = np.array([label is None or label != label for label in numbers])[numbered]
    if missing.any():
        raise ValueError(f"y has a missing label (NaN) at row {missing.argmax()}. Drop or label such rows.")
    return numbered


class TimeContrastiveICA(Separator):
    """ICA for any smooth, invertible mixing x = f(s), by time-contrastive learning.

    Independence alone does not identify a nonlinear mixing. Here each sample also belongs to a segment (a
    time window, trial or condition), and the sources' means and variances differ between segments while f
    stays the same. A small network learns the features that tell the segments apart. With at least
    2 n + 1 varied segments, these are the n sources, each up to a map of its own. There is no inverse.

    Parameters
    ----------
    n_components : int, optional
        The number of sources; by default the rank of X.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    n_segments : int, optional
        Cut the recording into this many equal segments, and ignore ``y``. By default ``y`` labels the
        segments; without ``y``, segments of 100 samples or more are taken: up to 200, and at least 4
        for each source.
    width : int
        The size of both hidden layers.
    max_iter : int
        The number of batches of 256 samples. All are run, since the rate of learning is laid out over them.
    tol : float
        The fit counts as converged if its last tenth lowers ``cross_entropy_`` by less than this.
    random_state : int, optional
        The seed of the first weights and of the batches. By default it is fixed.
    verbose : bool

    Attributes
    ----------
    cross_entropy_ : float
        In nats, of the segments of samples that were held out of training.
    chance_cross_entropy_ : float
        The same for a blind guess. If the two are close, the outputs mean nothing, and the fit warns.
    network_ : dict of ndarray
        The weights, which act on ``(X - mean_) @ whitening_.T``.
    n_components_, n_segments_, rank_ : int

    References
    ----------
    Hyvarinen and Morioka (2016), *Unsupervised feature extraction by time-contrastive learning and nonlinear
    ICA*, NeurIPS. Khemakhem, Kingma, Monti and Hyvarinen (2020), *Variational autoencoders and nonlinear
    ICA: a unifying framework*, AISTATS.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> segment = np.arange(20).repeat(300)
    >>> S = rng.normal(rng.uniform(-1, 1, (20, 2))[segment], rng.uniform(0.3, 1.5, (20, 2))[segment])
    >>> X = np.column_stack([S[:, 0] + np.tanh(2 * S[:, 1]), S[:, 1] - S[:, 0]])
    >>> model = TimeContrastiveICA(max_iter=500).fit(X, segment)
    >>> model.cross_entropy_ < model.chance_cross_entropy_ - 0.3
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        n_segments: int | None = None,
        width: int = 32,
        max_iter: int = 3000,
        tol: float = 2e-2,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.n_segments = n_segments
        self.width = width
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn the unmixing of ``X``, ``(n_samples, n_channels)``. ``y`` labels each sample's segment."""
        samples, width = self._samples_to_fit(X), require_count(self.width, "width")
        rng = generator(self.random_state)
        with own_threads(), progress_bar(type(self).__name__, self.verbose) as progress:
            data = self._whiten_all(samples, channel_names(X), MAX_CHANNELS)
            n = self.n_components or data.shape[1]
            labels, Z = self._segments(y, len(samples), n), data.in_order().astype(np.float32)
            rows = stratified_rows(len(Z), _JUDGED_ROWS)
            start = first_weights(linear_unmixing(Z[rows], labels[rows], n), labels.max() + 1, width, rng)
            training = train(Z, labels, start, n_steps=self.max_iter, rng=rng, progress=progress)
            self._adopt(training, Z, data.whitening)
            self._report(training, labels, varied_enough(Z[rows], labels[rows], n))
        self._record(
            data, Solution(None, self.max_iter, training.gain, Status.at_end(training.gain, self.tol))
        )
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The sources of ``X``, of shape ``(n_samples, n_components_)``. No labels are needed."""
        return transform_rows(self._samples_like_fitted(X), self._unmix, channel_names(X))

    def _unmix(self, block: np.ndarray) -> np.ndarray:
        return features(self.network_, (block - self.mean_) @ self.whitening_.T)

    def _segments(self, y: ArrayLike | None, n_samples: int, n: int) -> np.ndarray:
        if self.n_segments is None and y is not None:
            labels = _numbered(y, n_samples)
            count = labels.max() + 1
        else:
            automatic = max(min(n_samples // _SEGMENT_LENGTH, _MOST_AUTOMATIC), 4 * n)
            count = automatic if self.n_segments is None else require_count(self.n_segments, "n_segments")
            labels = np.arange(n_samples) * min(count, n_samples) // n_samples
        if count < 2 * n + 1:
            raise ValueError(
                f"{count} segment(s) cannot identify {n} source(s). It takes at least {2 * n + 1}, in which "
                "the sources' means and variances differ."
            )
        if count > (most := min(n_samples // 2, MAX_SEGMENTS)):
            raise ValueError(
                f"{n_samples} samples allow at most {most} segments, not {count}. A segment is a label "
                "that many samples share."
            )
        return labels

    def _adopt(self, training: Training, Z: np.ndarray, whitening: Whitening) -> None:
        """Fold the outputs' scale, order and sign into the last layer."""
        H = map_rows(partial(features, training.weights), Z)
        mean = H.mean(axis=0, dtype=float)
        H -= mean.astype(H.dtype)
        deviation = np.sqrt(np.einsum("tk,tk->k", H, H, dtype=float) / len(H))
        order, sign = conventional_order(whitening.basis @ (Z.T @ H / deviation), whitening)
        network = {name: array.astype(float) for name, array in training.weights.items() if name != "head"}
        network["skip"][:, -1] -= mean
        for name in ("last", "skip"):
            network[name] = network[name][order] * (sign / deviation[order])[:, None]
        self.network_, self.mean_, self.whitening_ = network, whitening.mean, whitening.matrix
        self.n_components_ = len(order)

    def _report(self, training: Training, labels: np.ndarray, varied: bool) -> None:
        sizes, n = np.bincount(labels), self.n_components_
        self.n_segments_, self.cross_entropy_ = len(sizes), float(training.cross_entropy)
        self.chance_cross_entropy_ = float(entr(sizes / len(labels)).sum())
        if self.cross_entropy_ > self.chance_cross_entropy_ - 2 * training.standard_error:
            warnings.warn(
                f"The segments cannot be told apart (cross-entropy {self.cross_entropy_:.2f}, against "
                f"{self.chance_cross_entropy_:.2f} by chance), so the outputs are not the sources. Their "
                "means and variances must differ between segments.",
                stacklevel=3,
            )
        elif not varied:
            warnings.warn(
                f"The {len(sizes)} segments are of too few kinds to identify {n} sources, so the outputs may "
                f"still be mixed. It takes {2 * n + 1} conditions with means and variances of their own.",
                stacklevel=3,
            )
