"""Separation of sound recorded in a room."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._base import Separator
from ..._utils.progress import Progress, progress_bar
from ..._utils.threads import own_threads
from ..._utils.validation import (
    Names,
    channel_names,
    describe_channel,
    require_count,
    require_finite,
    require_positive,
)
from ...preprocessing import Whitened, padding_row, whiten
from .framing import Framing, default_length, rounded_length
from .permutation import smoothness
from .solver import RoomSolution, solve
from .stft import convolve, impulse_responses

MAX_SOURCES = 16
_USUAL_RATE = 16_000
_MOST_OUTLIERS = 1e-3
# Above this `smoothness`, frames of half and of a quarter the length do better in the tuning rooms.
_DRY, _ANECHOIC = 0.88, 0.945


class IVA(Separator):
    """Independent vector analysis: sources that reach the microphones with delays and echoes.

    Each frequency of the short-time Fourier transform is unmixed separately, and a source's frequencies
    are held together by a low-rank model of its spectrogram, as in ILRMA. So the sources must swell and fade,
    as speech and music do, and must not move. Each output is one source as the ``reference`` microphone
    hears it, echoes included, in that channel's units. The loudest comes first.

    Parameters
    ----------
    n_components : int, optional
        The number of outputs, at most 16. By default the sources are counted. Spare microphones improve the
        separation. If they show more sources than are asked for, the faintest and steadiest are left out.
    outliers : "auto" or None, as in ``unmix.preprocessing.whiten``
    sample_rate : float, optional
        In Hz. It sets ``frame_length``, and the band that leads the fit; 16,000 is assumed.
    frame_length : int, optional
        An even number of samples, best near the reverberation time. By default it is 0.48 s, or less if the
        recording would have too few frames or turns out to have few echoes.
    reference : int
        The channel to which the sources are scaled.
    max_iter : int
    tol : float
        The fit ends when a step turns the unmixing vectors by less than this mean squared sine.
    verbose : bool

    Attributes
    ----------
    filters_ : ndarray of shape (n_components_, n_channels, 2 * frame_length_ - 1)
        Source k is the sum over the channels of ``X[:, i] - mean_[i]`` convolved with ``filters_[k, i]``,
        whose middle tap is lag zero.
    mean_ : ndarray of shape (n_channels,)
    frame_length_, n_components_, rank_ : int

    References
    ----------
    Ono (2011), *Stable and fast update rules for independent vector analysis based on auxiliary function
    technique*, WASPAA. Kitamura, Ono, Sawada, Kameoka and Saruwatari (2016), *Determined blind source
    separation unifying independent vector analysis and nonnegative matrix factorization*, IEEE/ACM TASLP 24.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> S = rng.normal(size=(32_000, 2)) * rng.exponential(size=(32, 2)).repeat(1000, axis=0)
    >>> X = S + 0.7 * np.roll(S[:, ::-1], 7, axis=0)
    >>> Y = IVA(frame_length=256).fit_transform(X)
    >>> bool(np.allclose(Y.sum(axis=1), X[:, 0] - X[:, 0].mean(), atol=1e-3))
    True
    """

    keeps_levels = True

    def __init__(
        self,
        n_components: int | None = None,
        *,
        outliers: str | None = "auto",
        sample_rate: float | None = None,
        frame_length: int | None = None,
        reference: int = 0,
        max_iter: int = 200,
        tol: float = 1e-3,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.outliers = outliers
        self.sample_rate = sample_rate
        self.frame_length = frame_length
        self.reference = reference
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the filters from ``X``, of shape ``(n_samples, n_microphones)``. ``y`` is ignored."""
        samples, names = self._samples_to_fit(X), channel_names(X)
        rate = _USUAL_RATE if self.sample_rate is None else require_positive(self.sample_rate, "sample_rate")
        with own_threads(), progress_bar("IVA", self.verbose) as progress:
            data = self._whiten(samples, names)
            whitening, length = data.whitening, self._frame_length(*data.shape, rate)
            self._check_reference(whitening.deviation, names)
            solution, length = self._solve(Framing(data, rate, length), progress)
        if solution.steady and data.shape[1] > 1:
            warnings.warn(
                "Nothing in the data swells and fades, so IVA cannot tell its sources apart and the outputs "
                "are still mixtures. It needs sound such as speech or music.",
                stacklevel=2,
            )
        filters = impulse_responses(solution.estimate)
        self.filters_ = (whitening.matrix.T * whitening.deviation[self.reference]) @ filters
        self.mean_, self.frame_length_, self.n_components_ = whitening.mean, length, len(filters)
        self._record(data, solution)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The sources of ``X``, of shape ``(n_samples, n_components_)``. Its rows must be in time order."""
        samples = self._samples_like_fitted(X)
        require_finite(samples, channel_names(X))
        single = samples.dtype.newbyteorder("=") == np.float32
        sources = np.empty((len(samples), self.n_components_), np.float32 if single else float)
        convolve(self.filters_, samples, self.mean_, sources)
        return sources

    def _solve(self, framing: Framing, progress: Progress) -> tuple[RoomSolution, int]:
        """The solution and its frame length. Where echoes are short, so are the frames, to have more."""
        earlier_channels = framing.data.whitening.deviation[: self.reference]
        reference = int(np.count_nonzero(earlier_channels))  # its number among those that are not constant
        settings = self.n_components, reference, self.max_iter, self.tol, progress
        solution = solve(framing, *settings)
        dryness = smoothness(solution.patterns)
        if self.frame_length is not None or not solution.converged or dryness < _DRY:
            return solution, framing.length
        length = rounded_length(framing.length / (4 if dryness > _ANECHOIC else 2), framing.rate)
        return solve(replace(framing, length=length), *settings), length

    def _whiten(self, X: np.ndarray, names: Names) -> Whitened:
        """The recording's strongest real directions, up to the limit."""
        data = self._whiten_all(X, names)
        if (self.n_components or 0) > MAX_SOURCES:
            raise ValueError(f"IVA separates at most {MAX_SOURCES} sources, not {self.n_components}.")
        if data.shape[1] > MAX_SOURCES:
            data = whiten(X, MAX_SOURCES, outliers=self.outliers, names=names)
        if len(rows := data.outlier_rows) > _MOST_OUTLIERS * len(X):
            # So many outliers are the sounds of a quiet recording, and are restored. Only padding stays out.
            rows = rows[(X[rows] == padding_row(X[rows], most=1)).all(axis=1)]
            restored = X.copy()
            restored[rows] = data.X[rows]
            data = Whitened(restored, data.whitening, rows)
        return data

    def _check_reference(self, deviation: np.ndarray, names: Names) -> None:
        if require_count(self.reference, "reference", minimum=0) >= len(deviation):
            raise ValueError(f"reference={self.reference}, but the channels are 0 to {len(deviation) - 1}.")
        if not deviation[self.reference]:
            raise ValueError(
                f"The reference, {describe_channel(self.reference, names)}, is silent, so every source "
                f"would be. Pass reference={np.flatnonzero(deviation)[0]}."
            )

    def _frame_length(self, n_samples: int, n_channels: int, rate: float) -> int:
        if self.frame_length is None:
            return default_length(n_samples, n_channels, rate)
        length = require_count(self.frame_length, "frame_length", minimum=2)
        if length % 2 or length > n_samples // n_channels:
            raise ValueError(
                f"frame_length must be even and, for {n_samples} samples of {n_channels} channels, at most "
                f"{n_samples // n_channels}, not {length}."
            )
        return length
