"""Nonlinear ICA from labelled segments."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from ..._backend import map_rows, stratified_rows, transform_rows
from ..._base import Separator, conventional_order
from ..._optimize import Solution, Status
from ..._utils.progress import progress_bar
from ..._utils.resampling import RandomState, generator
from ..._utils.threads import own_threads
from ..._utils.validation import channel_names, require_count
from ..._utils.wording import enumerated
from ...preprocessing import Whitening
from .identifiability import finish_separation, varied_enough
from .network import Training, Weights, features, first_weights, linear_unmixing, train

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
    identifiable_ : ndarray of bool, shape (n_components_,)
        False for outputs that stay dependent within segments, and for Gaussian sources of which only the
        means vary, if there are several. The fit warns of them.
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

    has_independent_outputs = False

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
            weights, identifiable = finish_separation(training.weights, Z[rows], labels[rows])
            order = self._adopt(weights, Z, data.whitening)
            self.identifiable_ = identifiable[order]
            self._report(training, labels, varied_enough(features(weights, Z[rows]), labels[rows], n))
        status = Status.at_end(training.gain, self.tol)
        self._record(data, Solution(None, self.max_iter, training.gain, status))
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

    def _adopt(self, weights: Weights, Z: np.ndarray, whitening: Whitening) -> np.ndarray:
        """Fold the outputs' scale, order and sign into the last layer, and return that order."""
        H = map_rows(partial(features, weights), Z)
        mean = H.mean(axis=0, dtype=float)
        H -= mean.astype(H.dtype)
        deviation = np.sqrt(np.einsum("tk,tk->k", H, H, dtype=float) / len(H))
        order, sign = conventional_order(whitening.basis @ (Z.T @ H / deviation), whitening)
        network = {name: array.astype(float) for name, array in weights.items() if name != "head"}
        network["skip"][:, -1] -= mean
        for name in ("last", "skip"):
            network[name] = network[name][order] * (sign / deviation[order])[:, None]
        self.network_, self.mean_, self.whitening_ = network, whitening.mean, whitening.matrix
        self.n_components_ = len(order)
        return order

    def _report(self, training: Training, labels: np.ndarray, varied: bool) -> None:
        sizes, n = np.bincount(labels), self.n_components_
        self.n_segments_, self.cross_entropy_ = len(sizes), float(training.cross_entropy)
        self.chance_cross_entropy_ = float(entr(sizes / len(labels)).sum())
        if self.cross_entropy_ > self.chance_cross_entropy_ - 2 * training.standard_error:
            self.identifiable_[:] = False
            message = (
                f"The segments cannot be told apart (cross-entropy {self.cross_entropy_:.2f}, against "
                f"{self.chance_cross_entropy_:.2f} by chance), so the outputs are not the sources. Their "
                "means and variances must differ between segments."
            )
        elif not varied:
            self.identifiable_[:] = False
            message = (
                f"The {len(sizes)} segments are of too few kinds to identify {n} sources, so the outputs may "
                f"still be mixed. It takes {2 * n + 1} conditions with means and variances of their own."
            )
        elif not self.identifiable_.all():
            message = (
                "The segments do not determine components "
                f"{enumerated(np.flatnonzero(~self.identifiable_))}, "
                "which may still be mixed. That happens under heavy noise, and where sources differ "
                "between segments in their means alone, and not in their variances."
            )
        else:
            return
        warnings.warn(message, stacklevel=3)
