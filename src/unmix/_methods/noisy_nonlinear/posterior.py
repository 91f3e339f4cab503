"""The sources given a sample of x = f(s, theta) + noise, by adaptive importance sampling.

Each sample gets its own nodes: a fixed set of normal points, moved to the sources that explain it best and
shaped by the slope of f there. So a few nodes suffice, however small the noise is. Samples lie along the
last axis throughout.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from ..._utils.linalg import inverse_root

Mixing = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps sources ``(n, ...)`` and theta to channels ``(m, ...)``."""

N_NODES = 32
STEP = 1e-6  # of finite differences
_N_STARTS = 256
_N_SETS = 64
_FINE_NODES = 128
_SPREAD = 2.0  # the variance of the normal prior that places the nodes: above 1, to reach into heavy tails
_STRAY = 1e-4  # the share of samples put down to a Cauchy law, so that none beyond f's reach rules the fit
_MOST_STEPS = 30
_SETTLED = 1e-2  # the squared step, in posterior deviations


class Model(NamedTuple):
    """Theta, the noise variances, and the weights, means and variances of each source's Gaussians."""

    theta: np.ndarray
    noise: np.ndarray
    densities: np.ndarray


@cache
def _normal_points(n: int, count: int, seed: int = 0) -> np.ndarray:
    """Evenly spread points ``(n, count)`` whose moments up to the third are exactly the normal's."""
    half = ndtri(qmc.Sobol(n, seed=seed).random(count // 2)).T
    return inverse_root(2 * half @ half.T / count) @ np.hstack([half, -half])


@cache
def _point_sets(n: int) -> np.ndarray:
    """``(n, N_NODES, _N_SETS)``. Samples take them in turn, or the fit would adapt to the error of one."""
    return np.stack([_normal_points(n, N_NODES, seed) for seed in range(_N_SETS)], axis=2)


def _finite(values: np.ndarray) -> np.ndarray:
    """Zero where f is not defined. Such nodes have no weight."""
    return values if np.isfinite(values.sum()) else np.nan_to_num(values, posinf=0, neginf=0)


def _linearized(mix: Mixing, model: Model, S: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each sample: the Jacobian J of f, J^T / noise, and the covariance of a Gaussian posterior."""
    moved = mix(S[:, None] + STEP * np.eye(len(S), len(S) + 1)[:, :, None], model.theta)
    J = _finite((moved[:, :-1] - moved[:, -1:]) / STEP).transpose(2, 0, 1)
    weighted = J.mT / model.noise
    return J, weighted, np.linalg.inv(weighted @ J + np.eye(len(S)) / _SPREAD)


def _squared_misfit(residuals: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Summed over the channels, and huge where f is not defined."""
    return np.fmin(np.tensordot(1 / noise, residuals * residuals, 1), 1e30)


def best_sources(mix: Mixing, model: Model, X: np.ndarray) -> np.ndarray:
    """The posterior modes under a wide normal prior: Gauss-Newton from the nearest of some fixed starts."""
    starts = _normal_points(model.densities.shape[1], _N_STARTS)
    images = np.nan_to_num(mix(starts, model.theta), nan=1e9, posinf=1e9, neginf=1e9)
    offsets = _squared_misfit(images, model.noise) + np.square(starts).sum(axis=0) / _SPREAD
    S = starts[:, (offsets / 2 - X.T @ (images / model.noise[:, None])).argmin(axis=1)]

    def evaluate(S: np.ndarray, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals = X - mix(S, model.theta)
        return residuals, _squared_misfit(residuals, model.noise) + np.square(S).sum(axis=0) / _SPREAD

    residuals, cost = evaluate(S, X)
    size, moving = np.ones(X.shape[1]), np.arange(X.shape[1])
    for _ in range(_MOST_STEPS):
        _, weighted, covariance = _linearized(mix, model, S[:, moving])
        downhill = np.einsum("tji,it->jt", weighted, residuals[:, moving]) - S[:, moving] / _SPREAD
        step = size[moving] * np.einsum("tjk,kt->jt", covariance, downhill)
        new_residuals, new_cost = evaluate(S[:, moving] + step, X[:, moving])
        better = new_cost < cost[moving]
        moved = moving[better]
        S[:, moved] += step[:, better]
        residuals[:, moved], cost[moved] = new_residuals[:, better], new_cost[better]
        size[moving] = np.where(better, np.minimum(1.5 * size[moving], 1), size[moving] / 4)
        if not len(moving := moving[(step * downhill).sum(axis=0) > _SETTLED]):
            break
    return S


class Posterior:
    """Weighted nodes for the sources of each column of ``X``.

    ``fine`` takes more nodes, and the same for every sample, so that a result depends on its sample alone.

    Attributes
    ----------
    nodes : ndarray of shape (n, n_nodes, n_samples)
    weights : ndarray of shape (n_nodes, n_samples)
    log_likelihood : ndarray of shape (n_samples,)
    """

    def __init__(self, mix: Mixing, model: Model, X: np.ndarray, *, fine: bool = False) -> None:
        self._mix, self._model, self._X, self._modes = mix, model, X, best_sources(mix, model, X)
        self._jacobian, self._weighted, self._covariance = _linearized(mix, model, self._modes)
        root = np.linalg.cholesky(self._covariance)
        n, N = self._modes.shape
        points = (
            _normal_points(n, _FINE_NODES)[:, :, None]
            if fine
            else _point_sets(n)[:, :, np.arange(N) % _N_SETS]
        )
        self.nodes = self._modes[:, None] + sum(root[:, :, j].T[:, None] * points[j] for j in range(n))
        self._images = mix(self.nodes, model.theta)
        self._residuals = X[:, None] - self._images

        weights, means, variances = model.densities[..., None, None].astype(np.float32)
        self._deviates = (self.nodes[:, None].astype(np.float32) - means) / np.sqrt(variances)
        logs = np.log(weights / np.sqrt(variances)) - self._deviates**2 / 2
        largest = logs.max(axis=1)
        self._shares = np.exp(np.maximum(logs - largest[:, None], -30))  # subnormal numbers are slow
        density = self._shares.sum(axis=1)
        self._shares /= density[:, None]

        log_prior = (largest + np.log(density)).sum(axis=0)
        log_weights = log_prior - _squared_misfit(self._residuals, model.noise) / 2
        log_weights += np.square(points).sum(axis=0) / 2
        peak = log_weights.max(axis=0)
        self.weights = np.exp(np.maximum(log_weights - peak, -50))
        total = self.weights.sum(axis=0)
        self.weights /= total
        volume = np.log(root.diagonal(0, 1, 2)).sum(axis=1) - np.log(2 * np.pi * model.noise).sum() / 2
        fitted = peak + np.log(total / len(self.weights)) + volume
        stray = np.log(_STRAY) - np.log(np.pi * (1 + X * X)).sum(axis=0)
        self.log_likelihood = np.logaddexp(fitted, stray)
        self._inlier_probability = np.exp(fitted - self.log_likelihood)

    def expect(self, values: np.ndarray) -> np.ndarray:
        """The posterior mean of ``values`` at the nodes, ``(..., n_nodes, n_samples)``."""
        return np.einsum("...kt,kt->...t", values, self.weights.astype(values.dtype, copy=False))

    def mean(self) -> np.ndarray:
        """The estimate of the sources that has the least squared error."""
        return self.expect(self.nodes)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """A draw from each sample's posterior. If the model holds, these have the law of the sources."""
        chosen = (self.weights.cumsum(axis=0)[:-1] < rng.random(self.weights.shape[1])).sum(axis=0)
        return self.nodes[:, chosen, np.arange(len(chosen))]

    def _differences(self, steps: np.ndarray) -> np.ndarray:
        """The derivatives of f in theta at the modes, ``(n_samples, m, n_parameters)``."""
        here, others = self._mix(self._modes, self._model.theta), self._model.theta + np.diag(steps)
        return _finite(np.array([self._mix(self._modes, theta) - here for theta in others])).T / steps

    @cached_property
    def _steps(self) -> np.ndarray:
        """For each parameter, whatever its unit, the step that changes f by about ``STEP``."""
        size = np.maximum(abs(self._model.theta), 1)
        slopes = abs(self._differences(STEP * size)).mean(axis=0).max(axis=0)
        return STEP / (slopes + 1e-3 / size)

    @cached_property
    def _by_theta(self) -> np.ndarray:
        return self._differences(self._steps)

    def velocities(self) -> np.ndarray:
        """The derivatives of the sources' estimates in theta, ``(n_parameters, n, n_samples)``."""
        return np.ascontiguousarray(-(self._covariance @ self._weighted @ self._by_theta).T)

    def off_surface(self) -> tuple[np.ndarray, np.ndarray]:
        """What the samples' distances from the surface f(s) tell of theta: their scores, and the information.

        That is a least-squares problem, whose curvature stays although its scores vanish on clean data.
        """
        J, (theta, noise, _) = self._jacobian, self._model
        along = np.linalg.inv(self._weighted @ J + 1e-6 * np.eye(J.shape[2])) @ self._weighted
        across = (self._by_theta - J @ along @ self._by_theta) / np.sqrt(noise)[:, None]
        distances = _finite(self._X - self._mix(self._modes, theta)).T / np.sqrt(noise)
        across *= self._inlier_probability[:, None, None]
        rows = across.reshape(-1, len(theta))
        return np.einsum("tip,ti->pt", across, distances), rows.T @ rows

    def scores(self) -> np.ndarray:
        """Each sample's derivatives in theta, and in the logarithms of the noise, and then in the densities.

        The last are in the log weights, the means and the log variances. The nodes move along with theta:
        at fixed ones, the derivative would be a small difference of terms that grow as the noise shrinks.
        """
        (theta, noise, densities), residuals = self._model, _finite(self._residuals)
        leaning, pull = self._shares * self._deviates, residuals / noise[:, None, None]
        by_mean = self.expect(leaning) / np.sqrt(densities[2, :, :, None])
        by_weight = self.expect(self._shares)
        by_variance = (self.expect(leaning * self._deviates) - by_weight) / 2
        by_noise = (self.expect(pull * residuals) - 1) / 2

        pull *= self.weights
        velocities, others = self.velocities(), theta + np.diag(self._steps)
        by_theta = -np.einsum("pjt,jt->pt", velocities, by_mean.sum(axis=1))
        for row, velocity, step, other in zip(by_theta, velocities, self._steps, others, strict=True):
            change = self._mix(self.nodes + step * velocity[:, None], other) - self._images
            row += np.einsum("ikt,ikt->t", pull, _finite(change)) / step
        return np.vstack([by_theta, by_noise, *by_weight, *by_mean, *by_variance]) * self._inlier_probability
