"""The estimator for streams."""

import os
from copy import copy
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._base import LinearSeparator
from ..._utils.threads import own_threads
from ..._utils.validation import (
    channel_names,
    require_choice,
    require_count,
    require_finite,
    require_positive,
)
from .stream import Stream
from .tracker import HOP

MAX_CHANNELS = 512


class OnlineICA(LinearSeparator):
    """ICA of a stream: it learns block by block, in constant memory, and follows a mixing that drifts.

    It has the source models of ``ICA``, so the sources may be sub-Gaussian, super-Gaussian or told apart by
    their spectra. The outputs keep their order and sign. Learning pauses during a burst of outliers, a
    silence or a dead channel. The unmixing is updated every 256 samples, however they are cut into blocks.

    Parameters
    ----------
    n_components : int, optional
        The number of outputs; by default, one for each channel. Fewer follow the strongest principal
        components. Outputs beyond the rank of the stream are zero.
    half_life : float, optional
        The number of samples, at least 256, after which a sample counts half. ``numpy.inf`` forgets nothing.
        By default the memory adapts: it is long while the mixing is steady, and short while it changes.
    time_structure : "auto", True or False
        As in ``ICA``.

    Attributes
    ----------
    components_, mixing_, mean_, n_components_, rank_
        As for every linear estimator, at present. Until the first update the outputs are the channels, and
        ``rank_`` is 0.
    source_models_ : ndarray of str, shape (n_components_,)
        As in ``ICA``; empty for an output that is not in use.
    learning_ : bool
        Whether the last update learned from its samples.
    dead_channels_ : ndarray of int
        The channels that are flat. The outputs do without them.
    n_samples_seen_ : int
    n_glitches_ : int
        The single outliers that the present unmixing has left out.

    Examples
    --------
    >>> from unmix.datasets import make_mixture
    >>> from unmix.metrics import sir
    >>> X, S, _, _ = make_mixture(4, 10_000, random_state=0)
    >>> model = OnlineICA()
    >>> Y = np.vstack([model.partial_fit(block).transform(block) for block in np.split(X, 200)])
    >>> print(sir(Y[5000:], S[5000:]).min() > 20)
    True
    """

    is_iterative = False

    stream_: Stream | dict[str, Any]  # a dict in a model file, and until the stream goes on

    def __init__(
        self,
        n_components: int | None = None,
        *,
        half_life: float | None = None,
        time_structure: str | bool = "auto",
    ) -> None:
        self.n_components = n_components
        self.half_life = half_life
        self.time_structure = time_structure

    @property
    def n_samples_(self) -> int:  # type: ignore[override]
        """``n_samples_seen_``, by the name that the other estimators have for it."""
        return self.n_samples_seen_

    def fit(self, X: ArrayLike, y: Any = None) -> Self:  # type: ignore[override]
        """Start a new stream with all of ``X``. The unmixing is that at its end. ``y`` is ignored."""
        samples = self._samples(X, load=True, min_samples=2)
        stream = self._start(X, samples)
        with own_threads():
            stream.extend(samples)
            stream.finish()
        if not stream.trackers:
            self._whiten(samples, channel_names(X))  # no batch fit succeeded: this raises the reason
        self.n_samples_seen_ = len(samples)
        self._publish(stream)
        return self

    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the next block, ``(n_samples, n_channels)``, of any length. ``y`` is ignored.

        A block that is refused, such as one with NaN, leaves the model as it was.
        """
        if hasattr(self, "stream_"):
            samples = self._samples_like_fitted(X)
            require_finite(samples, channel_names(X))
            stream = self._resume()
        else:
            samples = self._samples(X, load=True)
            stream = self._start(X, samples)
        with own_threads():
            if stream.extend(samples):
                self._publish(stream)
        self.n_samples_seen_ += len(samples)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to ``path``. After ``unmix.load_model``, the stream goes on exactly as it would.

        The file holds the last few thousand samples of the recording.
        """
        plain = copy(self)
        if isinstance(stream := getattr(self, "stream_", None), Stream):
            plain.stream_ = asdict(stream)
        LinearSeparator.save(plain, path)

    def _settings(self, n_channels: int) -> tuple[int, float | None, str | bool]:
        """The parameters, checked, as a ``Stream`` takes them."""
        n = n_channels if self.n_components is None else require_count(self.n_components, "n_components")
        if n > n_channels:
            raise ValueError(f"The data has {n_channels} channels, too few for n_components={n}.")
        if self.half_life not in (None, np.inf) and require_positive(self.half_life, "half_life") < HOP:
            raise ValueError(
                f"half_life counts samples, and must be at least {HOP}, not {self.half_life}. "
                "Multiply seconds by the sampling rate."
            )
        if not isinstance(self.time_structure, bool | np.bool_):
            require_choice(self.time_structure, "time_structure (unless True or False)", ["auto"])
        return n, self.half_life, self.time_structure

    def _start(self, X: Any, samples: np.ndarray) -> Stream:
        """Forget any earlier stream, but only once the first block has passed every check."""
        n_channels = samples.shape[1]
        if n_channels > MAX_CHANNELS:
            raise ValueError(
                f"OnlineICA takes at most {MAX_CHANNELS} channels, not {n_channels:,}. "
                "If the rows of the block are the channels, transpose it."
            )
        require_finite(samples, channel_names(X))
        stream = Stream.empty(n_channels, *self._settings(n_channels))
        self._samples_to_fit(X, min_samples=1)
        self.stream_, self.n_samples_seen_ = stream, 0
        self._publish(stream)
        return stream

    def _resume(self) -> Stream:
        if isinstance(self.stream_, dict):
            self.stream_ = Stream.from_dict(self.stream_)
        stream = self.stream_
        if self._settings(self.n_features_in_) != (stream.n_outputs, stream.half_life, stream.time_structure):
            raise ValueError(
                "The parameters cannot change in mid-stream. Set them back, or start anew by fit."
            )
        return stream

    def _publish(self, stream: Stream) -> None:
        """Set the fitted attributes to new arrays, so that any which a caller has kept do not change."""
        n, n_channels = stream.n_outputs, self.n_features_in_
        components, mixing, mean = np.eye(n, n_channels), np.eye(n_channels, n), np.zeros(n_channels)
        names, dead, rank = np.full(n, "", "U9"), np.empty(0, int), 0
        if stream.trackers:
            tracker = stream.tracker
            components[:], mixing[:] = 0, 0
            components[tracker.slots] = tracker.unmixing() / tracker.scale
            mixing[:, tracker.slots] = tracker.patterns() * tracker.scale[:, None]
            names[tracker.slots] = tracker.models.names
            mean, rank = tracker.mean * tracker.scale, len(tracker.slots)
            dead = np.flatnonzero(tracker.dead | tracker.constant)
        self.components_, self.mixing_, self.mean_ = components, mixing, mean
        self.n_components_, self.rank_, self.source_models_ = n, rank, names
        self.learning_, self.dead_channels_ = stream.learning, dead
        self.n_glitches_ = stream.tracker.n_outliers if stream.trackers else 0
