"""An unmixing that follows the stream from a batch fit on, and declines the hops that would mislead it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._ica.estimator import ICA
from .memory import Memory
from .source_models import SourceModels

HOP = 256
_SEGMENT = 32  # samples, in which a channel is judged to be flat
# Powers, relative to the usual ones.
_FLAT = 1e-4  # of a channel's steps: 40 dB down, which a live electrode or microphone does not reach
_SILENT = 0.1  # of every output: what is left is then mostly the sensors' noise
_BURST = 6.0  # of three quarters of the outputs: independent sources do not all swell at once
_LARGEST = 400.0  # deviations: twice what a single spike in the longest window can have
_MOST_OUTLIERS = 0.25
_SELDOM = 0.25  # of the segments; a channel that is flat more often, such as a trigger, is never dead
_SHORTEST_MEMORY = 32  # samples for each output: with fewer, sampling error alone would cost over -17 dB
# Sources that swell and fade show themselves in episodes, and the memory must span several. With a shorter
# one, components of real EEG follow whatever is active, and lose their identity.
_EPISODES = 4
_SLOWER = 16  # the memory of the outputs' scale, over that of the mean
_FEWEST_HOPS = 4  # in the mean, the covariance and the histograms


def _step_power(X: np.ndarray) -> np.ndarray:
    """``[segment, channel]``: the mean square of the differences between consecutive samples."""
    return np.square(np.diff(X.reshape(-1, _SEGMENT, X.shape[1]), axis=1)).mean(axis=1)


def _inliers(Y: np.ndarray) -> np.ndarray:
    """The rows that are not extreme as ``whiten`` defines it, unless in one output alone: a sparse source."""
    squares = np.square(Y)
    largest = squares.max(axis=1)
    return (squares.sum(axis=1) - largest < (6 * np.sqrt(Y.shape[1]) + 6) ** 2) & (largest < _LARGEST**2)


@dataclass
class Tracker:
    """The outputs are ``W @ (x / scale - mean)``. They have unit variance, and all else is in these units.

    Attributes
    ----------
    slots : ndarray of int
        Which of the estimator's outputs each row of ``W`` is.
    step_power : ndarray of shape (n_channels,)
        Each channel's usual mean square step; 0 for one that is often flat.
    n_hops, n_scaled, retention : float
        The hops that the mean and the covariance stand on; those that the outputs' scale does; how they fade.
    constant, dead : ndarray of bool
        The channels that were constant in the batch fit, and those that had gone flat by the last hop's end.
    """

    W: np.ndarray
    slots: np.ndarray
    scale: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    step_power: np.ndarray
    n_hops: float
    n_scaled: float
    retention: float
    n_outliers: int
    constant: np.ndarray
    dead: np.ndarray
    models: SourceModels
    memory: Memory

    @classmethod
    def after_fit(
        cls, fit: ICA, X: np.ndarray, scale: np.ndarray, half_life: float | None, window: int
    ) -> Self:
        """Go on from the ``fit`` to the samples ``X``. ``half_life`` and ``window`` count samples."""
        inliers, n = ~fit.outlier_mask_, fit.n_components_
        X = np.where(inliers[:, None], X - fit.mean_, 0) / scale
        W = fit.components_ * scale
        Y = (X @ W.T).astype(np.float32)
        models = SourceModels.of(Y, fit.source_models_, fit.tile_shape_)
        h, n_hops = models.slopes(Y, inliers, 0)[1], len(X) / HOP
        if half_life is None:
            shortest = max(_SHORTEST_MEMORY * n / HOP, 2) * (_EPISODES if "tiles" in models.names else 1)
            memory = Memory.after_fit(h, n_hops, shortest, adaptive=True)
            time_constant = window / HOP
        else:
            time_constant = half_life / np.log(2) / HOP
            memory = Memory.after_fit(h, n_hops, time_constant, adaptive=False)

        steps = _step_power(np.resize(X, (max(len(X) // _SEGMENT, 1) * _SEGMENT, len(scale))))
        usual = np.median(steps, axis=0)
        usual[(steps <= _FLAT * usual).mean(axis=0) > _SELDOM] = 0
        return cls(
            W=W,
            slots=np.arange(n),
            scale=scale,
            mean=fit.mean_ / scale,
            covariance=X.T @ X / inliers.sum(),
            step_power=usual,
            n_hops=n_hops,
            n_scaled=n_hops,
            retention=float(np.exp(-1 / max(time_constant, _FEWEST_HOPS))),
            n_outliers=fit.n_glitches_,
            constant=~W.any(axis=0),
            dead=np.zeros(len(scale), bool),
            models=models,
            memory=memory,
        )

    def patterns(self) -> np.ndarray:
        """The regression of the channels on the outputs, ``(n_channels, n)``."""
        cross = self.W @ self.covariance
        return np.linalg.solve(cross @ self.W.T, cross).T

    def unmixing(self) -> np.ndarray:
        """``W``, with each dead channel replaced by its regression on the live ones."""
        if not self.dead.any():
            return self.W
        live = ~self.dead
        inverse = np.linalg.pinv(self.covariance[np.ix_(live, live)], rtol=1e-10, hermitian=True)
        W = np.zeros_like(self.W)
        W[:, live] = self.W @ self.covariance[:, live] @ inverse
        return W

    def learn(self, hop: np.ndarray) -> bool:
        """Update the unmixing, and return True, unless the hop is unlike those before it."""
        with np.errstate(over="ignore", invalid="ignore"):  # what overflows is an outlier
            X = np.where(self.constant, 0, hop / self.scale - self.mean)
            Y = X @ self.W.T
            inliers, steps = _inliers(Y), _step_power(X)
        flat = steps < _FLAT * self.step_power
        self.dead = flat[-1] & (steps[-1] > _SILENT * self.step_power).any()  # and not just a silence
        revived = (hop != hop[0]).any(axis=0) & self.constant
        if flat.any() or revived.any() or inliers.mean() < 1 - _MOST_OUTLIERS:
            return False
        kept = Y[inliers]
        power = np.square(kept).mean(axis=0)
        if kept.var(axis=0).max() < _SILENT or np.sort(power)[len(power) // 4] > _BURST:
            return False

        Y[~inliers] = 0
        self.n_outliers += len(Y) - len(kept)
        G, h = self.models.slopes(Y.astype(np.float32), inliers, self.retention)
        self.W = self.W + self.memory.step(G, h, len(kept)) @ self.W
        self._update_moments(X[inliers])
        self._rescale(power)
        return True

    def _update_moments(self, X: np.ndarray) -> None:
        """Take in the centred samples ``X``."""
        self.n_hops = self.retention * self.n_hops + 1
        gain, shift = 1 / self.n_hops, X.mean(axis=0)
        self.mean = self.mean + gain * shift
        self.covariance += gain * (X.T @ X / len(X) - self.covariance - gain * np.outer(shift, shift))
        if len(self.W) < self.W.shape[1]:  # a step of subspace iteration, toward the strongest directions
            self.W = np.linalg.pinv(self.patterns())

    def _rescale(self, power: np.ndarray) -> None:
        """Bring the outputs toward unit variance. Slowly, or a source that pauses would be turned up."""
        self.n_scaled = self.retention ** (1 / _SLOWER) * self.n_scaled + 1
        deviation = np.sqrt(1 + (power - 1) / self.n_scaled)
        self.W /= deviation[:, None]
        self.memory.rescale(deviation)
