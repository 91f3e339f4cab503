"""The cumulant route for z = A s + e, on whitened samples: at a cost that is polynomial in the sources.

The noise e has covariance G diag(psi) G^T. Column i of G is the unit direction of channel i, and psi_i lies
between 0 and 1: it is the noise's share of what the other channels cannot predict of that channel.

Cumulants above the second ignore Gaussian noise, and Stein's lemma gathers those of all orders: if the
output y = w z holds a single source and noise, then for any function f

    E[f(y) z] - E[f'(y)] w   is parallel to that source's column of A.

For f = y^3 this is the fourth cumulant of (y, y, y, z); the best f is the score of y. These directions, each
weighted by its precision, are fitted together with the covariance A A^T + G diag(psi) G^T = I.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..._backend import sum_chunks
from ..._density.gaussian import NORMAL_ENTROPY
from ..._ica.densities import OutputEntropy, histogram_pass, new_positions
from ..._ica.solver import minimize_mutual_information
from ..._ica.time_structure import gaussian_outputs, serial_inflation, smooth_test
from ..._optimize import Solution, Status, minimize_bounded
from ..._utils.linalg import unit_rows
from ..._utils.progress import Progress, silent

_START_ROWS = 20_000
_FREE_STEPS = 5
_FALSE_SOURCE = 1e-5  # the level of a test for one more; bounds on psi make the true level higher
_SURE_FREEDOM = 5  # with fewer degrees of freedom, factor analysis often ends on a bound (a Heywood case)
_SHARPEST = 30  # caps a direction's precision, which a discrete source without noise would make infinite

NOISE_PRICE = 3.0
"""In nats per unit of psi, for the whole sample: of fits that are equally good, the least noisy wins."""


class NoisyModel(NamedTuple):
    """A and psi."""

    mixing: np.ndarray
    noise: np.ndarray


def misfit(
    A: np.ndarray, psi: np.ndarray, G: np.ndarray, directions: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Minus the approximate log likelihood of a sample, and its gradients in A and psi.

    Each column of ``directions`` is an estimate of the direction of A's, with an error of unit variance.
    """
    R = A @ A.T + (G * psi) @ G.T - np.eye(len(A))
    along = np.vecdot(directions.T, A.T) / (np.vecdot(A.T, A.T) + 1e-12)
    across = directions - along * A
    return (
        np.vdot(R, R) / 4 + np.vdot(across, across) / 2,
        R @ A - along * across,
        np.vecdot(G.T @ R, G.T) / 2,
    )


def _fit_moments(model: NoisyModel, G: np.ndarray, directions: np.ndarray, n_samples: int) -> NoisyModel:
    shape, size = model.mixing.shape, model.mixing.size
    start = np.concatenate([model.mixing.ravel(), model.noise])
    is_noise, unit = np.arange(len(start)) >= size, np.ones_like(start)
    unit[:size] = np.tile((1 + np.vecdot(directions.T, directions.T)) ** -0.5, len(G))

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_A, by_psi = misfit(x[:size].reshape(shape), x[size:], G, directions)
        gradient = n_samples * np.concatenate([by_A.ravel(), by_psi]) + NOISE_PRICE * is_noise
        return n_samples * value + NOISE_PRICE * x[size:].sum(), gradient

    lower, upper = np.where(is_noise, [[0], [1]], [[-np.inf], [np.inf]])
    x = minimize_bounded(loss, start, lower=lower, upper=upper, unit=unit, max_iter=300, tol=1e-3).estimate
    return NoisyModel(x[:size].reshape(shape), x[size:])


def _chi_square(model: NoisyModel, G: np.ndarray, directions: np.ndarray, n_samples: int) -> float:
    return 2 * n_samples * misfit(model.mixing, model.noise, G, directions)[0]


def _factor_analysis(G: np.ndarray, n: int, n_samples: int) -> NoisyModel:
    """The fit to the covariance alone, which leaves A free to rotate."""
    values, vectors = np.linalg.eigh(G @ G.T)
    share = 0.5 / values[min(n, len(G) - 1) :].mean()
    A = vectors[:, :n] * np.sqrt(np.maximum(1 - share * values[:n], 0.05))
    return _fit_moments(NoisyModel(A, np.full(G.shape[1], min(share, 1))), G, np.zeros_like(A), n_samples)


def _factor_freedom(m: int, n: int) -> float:
    """How many more entries the covariance of m channels has than n factors and the noise have unknowns."""
    return ((m - n) ** 2 - m - n) / 2


def count_sources(Z: np.ndarray, G: np.ndarray) -> int:
    """As many as there are non-Gaussian components, or as the covariance needs factors, whichever is more."""
    (N, m), rows = Z.shape, Z[: 4 * _START_ROWS]
    W = unit_rows(minimize_mutual_information(rows, max_iter=100, tol=0.1).estimate)
    deviation = np.sqrt(np.vecdot(W @ (rows.T @ rows), W) / len(rows))
    evidence = len(rows) * (NORMAL_ENTROPY - OutputEntropy(rows).move(W / deviation[:, None]).entropies())
    by_chance = 8 + 2 * m  # above what a search among m Gaussian directions finds, in simulations
    low, high = max(int(np.sum(evidence > by_chance)), 1), m
    while low < high:
        n = (low + high) // 2
        freedom = _factor_freedom(m, n)
        enough = freedom < 1 or (
            _chi_square(_factor_analysis(G, n, N), G, np.zeros((m, n)), N) < chdtri(freedom, _FALSE_SOURCE)
        )
        low, high = (low, n) if enough else (n + 1, high)
    return low


def first_model(Z: np.ndarray, G: np.ndarray, n: int) -> NoisyModel:
    """ICA within the space that factor analysis assigns to the sources.

    With few spare channels that space is arbitrary, and a noisy channel can take a source's place in it.
    The least Gaussian outputs of a full ICA are taken instead.
    """
    m, rows = len(G), Z[: max(_START_ROWS, 200 * n)]
    if n < m and _factor_freedom(m, n) < _SURE_FREEDOM:
        full = minimize_mutual_information(rows, max_iter=100, tol=0.1)
        patterns = np.linalg.inv(unit_rows(full.estimate))[:, np.argsort(full.entropy)[:n]]
        return NoisyModel(0.8 * patterns, np.full(G.shape[1], 0.5))
    factors = _factor_analysis(G, n, len(Z))
    axes = np.linalg.qr(factors.mixing)[0]
    W = unit_rows(minimize_mutual_information(rows @ axes.astype(np.float32), max_iter=100, tol=0.1).estimate)
    return NoisyModel(0.9 * axes @ np.linalg.pinv(W), factors.noise)


def _measured_directions(outputs: OutputEntropy, W: np.ndarray) -> np.ndarray:
    """The columns E[f(y) z] - E[f'(y)] w for each output's score f, scaled to errors of unit variance."""
    outputs.move(W)
    products, (squares, slopes) = outputs.gradient(), outputs.score_moments()
    variance = np.maximum(squares - np.vecdot(products, W) ** 2, 10 / len(outputs.Z))
    directions = products - slopes[:, None] * W
    return directions.T / np.sqrt(np.maximum(variance, np.vecdot(directions, directions) / _SHARPEST))


def match_cumulants(
    Z: np.ndarray, G: np.ndarray, start: NoisyModel, *, max_iter: int, tol: float, progress: Progress = silent
) -> Solution[NoisyModel]:
    """Fit a model to whitened float32 samples. ``tol`` bounds the squared step in units of its error."""
    model, n_iter, residual, gain, size = start, 0, np.inf, np.inf, 1.0
    outputs = OutputEntropy(Z)
    while residual >= tol and n_iter < max_iter:
        directions = _measured_directions(outputs, _filters(model))
        target, last_gain = _fit_moments(model, G, directions, len(Z)), gain
        gain = abs(_chi_square(model, G, directions, len(Z)) - _chi_square(target, G, directions, len(Z)))
        if gain > last_gain and n_iter >= _FREE_STEPS:  # the scores of very sharp densities make it circle
            size *= 0.7
        A = model.mixing + size * (target.mixing - model.mixing)
        psi = model.noise + size * (target.noise - model.noise)
        model, n_iter, residual = NoisyModel(A, psi), n_iter + 1, size**2 * gain / A.size
        progress(f"residual {residual:.1e}")
    return Solution(model, n_iter, residual, Status.at_end(residual, tol))


def _filters(model: NoisyModel) -> np.ndarray:
    """For each source, the filter of unit variance that passes no other and the least noise."""
    return unit_rows(np.linalg.pinv(model.mixing))


def lacks_a_source(Z: np.ndarray, G: np.ndarray, model: NoisyModel) -> bool:
    """Whether the covariance contradicts the model, now that the sources' directions are measured.

    Those take away the freedom of factor analysis, so this sees sources too faint to look non-Gaussian.
    """
    m, n = model.mixing.shape
    freedom = m * (m - 1) // 2 - n
    if n == m or freedom < 1:
        return False
    directions = _measured_directions(OutputEntropy(Z), _filters(model))
    chi_square = _chi_square(_fit_moments(model, G, directions, len(Z)), G, directions, len(Z))
    return chi_square > chdtri(freedom, _FALSE_SOURCE)


def with_one_more_source(model: NoisyModel, G: np.ndarray) -> NoisyModel:
    """A start in which half of the noise has become a source, along its strongest direction."""
    A, psi = model.mixing, model.noise / 2
    values, vectors = np.linalg.eigh(np.eye(len(A)) - A @ A.T - (G * psi) @ G.T)
    return NoisyModel(np.column_stack([A, vectors[:, -1] * np.sqrt(abs(values[-1]))]), psi)


def identifiable_sources(Z: np.ndarray, segment: np.ndarray, model: NoisyModel) -> np.ndarray:
    """Which columns of A are determined, given shuffled samples and some consecutive ones.

    Gaussian sources can be rotated among themselves. A single one is left to the covariance, which must then
    have entries to spare beside its column, the noise and the other sources' variances.
    """
    (m, n), W = model.mixing.shape, _filters(model)
    rows, outputs = Z[:_START_ROWS], segment @ W.T
    mass = sum_chunks(partial(histogram_pass, W=W), rows, new_positions(rows, n))
    identifiable = ~np.isin(np.arange(n), gaussian_outputs(mass, outputs))
    if m * (m - 3) // 2 - (n - 1) < _SURE_FREEDOM:
        identifiable &= smooth_test(mass) / serial_inflation(outputs) > chdtri(6, 0.01)
    return identifiable
