"""The families of the calibration suite: seeded mixtures, well specified or not, with their true sources.

The rules of ``diagnose`` were set on ``TUNED``. The families in ``FRESH`` were not used for that.
"""

from typing import NamedTuple

import numpy as np
from scipy import signal, stats
from scipy.linalg import expm

from unmix.datasets import make_mixing, make_mixture

from . import model_data

SMOOTH = list("dfghijklmnopqr")  # the test distributions whose densities have no jump, cusp or very far tail
CLEAR = list("bcefgj")  # and some that are far from Gaussian


class Problem(NamedTuple):
    """``exact`` says that X = S A^T with independent sources. ``taps`` is the length of any echoes."""

    X: np.ndarray
    S: np.ndarray
    exact: bool = False
    n_components: int | None = None
    y: np.ndarray | None = None
    taps: int = 0


def shape(rng):
    return int(rng.choice([2000, 5000, 10_000])), int(rng.integers(2, 6))


def laws(rng, N, n, letters=CLEAR):
    return make_mixture(rng.choice(letters, n).tolist(), N, random_state=rng).sources


def standardized(S):
    return (S - S.mean(axis=0)) / S.std(axis=0)


def mixed(rng, S, exact=True, n_channels=None):
    S = standardized(S)
    A = make_mixing(n_channels or S.shape[1], S.shape[1], 4, rng)
    if S.dtype.kind == "c":
        A = A @ stats.unitary_group.rvs(S.shape[1], random_state=rng)
    return Problem(S @ A.T, S, exact)


def autoregressions(innovations, poles):
    poles = np.broadcast_to(poles, innovations.shape[1])
    return np.column_stack(
        [signal.lfilter([1], [1, -a], e) for a, e in zip(poles, innovations.T, strict=True)]
    )


def envelopes(rng, N, n, length=100):
    return rng.lognormal(0, 0.7, (N // length + 1, n)).repeat(length, axis=0)[:N]


def any_sources(rng, N, n):
    """Independent rows, or coloured ones, or ones that swell and fade."""
    S, kind = laws(rng, N, n), rng.integers(4)
    if kind == 0:
        S = autoregressions(S, rng.uniform(-0.5, 0.9, n))
    return standardized(S * envelopes(rng, N, n) if kind == 1 else S)


# Hard sources, mixed as the model has it


def smooth(rng):
    return mixed(rng, laws(rng, *shape(rng), SMOOTH))


def discrete(rng):
    N, n = shape(rng)
    return mixed(rng, rng.integers(rng.choice([2, 2, 3, 4, 8], n), size=(N, n)).astype(float))


def sparse(rng):
    N, n = shape(rng)
    return mixed(rng, rng.normal(size=(N, n)) * (rng.random((N, n)) < rng.choice([0.01, 0.05, 0.2], n)))


def heavy_tails(rng):
    N, n = shape(rng)
    return mixed(rng, rng.standard_t(rng.uniform(1, 4, n), (N, n)))


def few_samples(rng):
    return mixed(rng, laws(rng, rng.choice([100, 200, 400]), rng.integers(2, 6), list("abcdefgjm")))


def nearly_gaussian(rng):
    return mixed(rng, laws(rng, *shape(rng), list("bcdilouu")))


def many_sources(rng):
    return mixed(rng, laws(rng, rng.choice([1000, 4000]), 10, SMOOTH + CLEAR))


def slow(rng):
    """Laplace innovations through one slow filter."""
    N, n = shape(rng)
    return mixed(rng, autoregressions(rng.laplace(size=(N, n)), rng.choice([0.9, 0.99, 0.998])))


def slow_gaussian(rng):
    """Gaussian series whose spectra differ little or not at all, beside one clear source."""
    N, n = shape(rng)
    S = autoregressions(rng.normal(size=(N, n)), 1 - rng.choice([0.1, 0.01]) * rng.choice([1, 1, 2], n))
    return mixed(rng, np.column_stack([S, laws(rng, N, 1)]))


def coloured(rng):
    N, n = shape(rng)
    return mixed(rng, autoregressions(rng.normal(size=(N, n)), rng.uniform(-0.9, 0.95, n)))


def bursts(rng):
    N, n = shape(rng)
    return mixed(rng, rng.normal(size=(N, n)) * envelopes(rng, N, n, rng.choice([20, 100, 500])))


def sorted_rows(rng):
    X, S, *_ = mixed(rng, laws(rng, *shape(rng)))
    order = np.argsort(X[:, 0] if rng.random() < 0.5 else X.argmax(axis=1), kind="stable")
    return Problem(X[order], S[order], True)


def complex_normal(rng, N, n):
    return rng.normal(size=(N, n, 2)) @ [1, 1j]


def complex_sources(rng):
    """Constellations, heavy tails, unequal circularities, colours and plain noise, side by side."""
    N, n = shape(rng)
    kinds = [
        lambda: rng.choice([-1, 1], (N, 2)) @ [1, 1j * rng.choice([0.3, 0.6, 1])],
        lambda: rng.choice([-3, -1, 1, 3], (N, 2)) @ [1, 1j],
        lambda: rng.laplace(size=N) * np.exp(2j * np.pi * rng.random(N)),
        lambda: signal.lfilter([1], [1, -rng.uniform(0.3, 0.99)], complex_normal(rng, N, 1)[:, 0]),
        lambda: complex_normal(rng, N, 1)[:, 0],
    ]
    return mixed(rng, np.column_stack([kinds[k]() for k in rng.integers(len(kinds), size=n)]))


# Violations of the model


def with_noise(rng, problem, noise):
    size = rng.choice([0.05, 0.15, 0.3, 0.6]) * rng.uniform(0.5, 1.5, noise.shape[1]) * problem.X.std()
    return Problem(problem.X + size * noise, problem.S)


def sensor_noise(rng):
    problem = mixed(rng, any_sources(rng, *shape(rng)))
    return with_noise(rng, problem, rng.normal(size=problem.X.shape))


def noise_and_spare_channels(rng):
    N, n = shape(rng)
    problem = mixed(rng, laws(rng, N, n), n_channels=n + 3)
    noisy = with_noise(rng, problem, rng.normal(size=problem.X.shape))
    return noisy._replace(n_components=n if rng.random() < 0.5 else None)


def turned(rng, course):
    """A mixing that turns by up to 120 degrees, along a ``course`` from 0 to 1 in 100 steps."""
    N, n = shape(rng)
    S, A, K = any_sources(rng, N, n), make_mixing(n, n, 4, rng), rng.normal(size=(n, n))
    K = K - K.T if rng.random() < 0.7 else K
    K *= np.radians(rng.choice([10, 30, 60, 90, 120])) / np.linalg.norm(K, 2)
    parts = zip(np.split(S, 100), course, strict=True)
    return Problem(np.vstack([part @ (A @ expm(K * (t - 0.5))).T for part, t in parts]), S)


def drift(rng):
    return turned(rng, np.linspace(0, 1, 100))


def jump(rng):
    return turned(rng, 0.5 * (np.arange(100) > rng.integers(20, 80)))


def delays(rng):
    N, n = shape(rng)
    S, gains = any_sources(rng, N, n), rng.choice([0.1, 0.3, 0.7]) * rng.uniform(0.5, 1.2, (n, n))
    lags = rng.integers(1, rng.choice([3, 20]), (n, n))
    X = S.copy()
    for i, j in np.argwhere(1 - np.eye(n)):
        X[:, i] += gains[i, j] * np.roll(S[:, j], lags[i, j])
    return Problem(X, S, taps=20)


def spherical(rng):
    """Some or all sources are Gaussian with one common volatility, beside one clear source."""
    N, n = shape(rng)
    freedom = rng.choice([3, 5, 10, 20])
    volatility = envelopes(rng, N, 1) if rng.random() < 0.3 else rng.chisquare(freedom, (N, 1)) ** -0.5
    S = rng.normal(size=(N, n)) * volatility
    return mixed(rng, np.column_stack([S, laws(rng, N, 1)]) if rng.random() < 0.5 else S, False)


def common_volatility(rng):
    """Super-Gaussian sources swell together. Sub-Gaussian ones that do so can equal a mixture of others."""
    N, n = shape(rng)
    volatility = envelopes(rng, N, 1, rng.choice([1, 100])) ** rng.uniform(0.3, 1)
    return mixed(rng, laws(rng, N, n, list("abde")) * volatility, False)


def correlated(rng):
    """Two of the sources are tied by a Gaussian copula."""
    N, n = shape(rng)
    S, rho = laws(rng, N, n + 1), rng.choice([0.2, 0.5, 0.8])
    ranks = stats.rankdata(rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], N), axis=0).astype(int) - 1
    S[:, :2] = np.take_along_axis(np.sort(S[:, :2], axis=0), ranks, axis=0)
    return mixed(rng, S, False)


def too_many_sources(rng):
    """Twice as many sources as channels, the later ones weaker."""
    N, n = shape(rng)
    S = any_sources(rng, N, 2 * n + 2)
    A = rng.normal(size=(n + 1, S.shape[1])) * rng.choice([0.5, 0.7, 0.9]) ** np.arange(S.shape[1])
    return Problem(S @ A.T, S)


def too_few_components(rng):
    N, n = shape(rng)
    S = any_sources(rng, N, n + 1)
    A = rng.normal(size=(n + 1, n + 1)) * rng.choice([0.4, 0.7, 1]) ** np.arange(n + 1)
    return Problem(S @ A.T, S, n_components=int(rng.integers(1, n + 1)))


def complex_spherical(rng):
    N, n = shape(rng)
    S = complex_normal(rng, N, n) * rng.chisquare(rng.choice([5, 1000]), (N, 1)) ** -0.5
    return mixed(rng, np.column_stack([S, rng.choice([-1, 1], (N, 2)) @ [1, 0.5j]]), False)


# The data of the further models


def distorted(rng):
    return Problem(*model_data.post_nonlinear(rng, rng.integers(2, 4), 3000, noise=rng.choice([0, 0, 0.02])))


def overcomplete(rng):
    X, S, _ = model_data.overcomplete(rng, N=20_000)
    return Problem(X, S, n_components=6)


def nonlinear(rng):
    X, S, labels = model_data.segmented(rng, rng.integers(2, 4), rng.choice([10, 40]), 300)
    return Problem(X, S, y=labels)


def room(rng):
    N, n, taps = 32_000, 2, 48
    S = standardized(rng.normal(size=(N, n)) * envelopes(rng, N, n, 1000) ** rng.choice([0.3, 1.5]))
    responses = rng.choice([0.05, 0.3]) * rng.normal(size=(n, n, taps)) * np.exp(-np.arange(taps) / 10)
    responses[:, :, 0] = [[1, 0.6], [0.5, 1]]
    return Problem(signal.fftconvolve(responses, S.T[None], axes=2).sum(axis=1).T[:N], S, taps=taps)


def abundances(rng):
    n = rng.integers(3, 5)
    S = rng.dirichlet(np.full(n, rng.choice([0.3, 1, 5])), 3000)
    X = S @ rng.random((n, 12))
    return Problem(X + rng.choice([0.002, 0.02, 0.1]) * rng.normal(size=X.shape), S, n_components=int(n))


# Families that the rules were not tuned on


def counts(rng):
    N, n = shape(rng)
    return mixed(rng, rng.poisson(rng.choice([0.05, 0.5, 3, 20], n), (N, n)).astype(float))


def skewed(rng):
    N, n = shape(rng)
    return mixed(rng, rng.lognormal(0, rng.uniform(0.05, 1.2, n), (N // 4, n)))


def telegraph(rng):
    """Two-state Markov chains, which switch seldom."""
    N, n = shape(rng)
    S = np.cumsum(rng.random((N, n)) < rng.choice([0.005, 0.02, 0.1]), axis=0) % 2
    return mixed(rng, S + 0.1 * rng.normal(size=(N, n)))


def waves(rng):
    N, n = shape(rng)
    phases = np.arange(N)[:, None] * rng.uniform(0.01, 0.5, n) + rng.uniform(0, 7, n)
    forms = [np.sin, signal.square, signal.sawtooth]
    S = np.column_stack([forms[rng.integers(3)](phase) for phase in phases.T])
    return mixed(rng, S + 0.2 * rng.normal(size=(N, n)))


def random_walks(rng):
    N, n = shape(rng)
    return mixed(rng, np.cumsum(laws(rng, N, n, list("buuc")), axis=0))


def stochastic_volatility(rng):
    """Gaussian returns whose log volatilities share a factor, in part or wholly."""
    N, n = shape(rng)
    factors, share = standardized(autoregressions(rng.normal(size=(N, n + 1)), 0.97)), rng.choice([0, 0.7, 1])
    volatility = np.exp(0.5 * (share**0.5 * factors[:, :1] + (1 - share) ** 0.5 * factors[:, 1:]))
    return mixed(rng, rng.normal(size=(N, n)) * volatility, share == 0)


def ring(rng):
    """Two sources are the sine and cosine of one random phase."""
    N, n = shape(rng)
    point = rng.normal(1, 0.1, N) * np.exp(2j * np.pi * rng.random(N))
    return mixed(rng, np.column_stack([point.real, point.imag, laws(rng, N, n - 1)]), False)


def wobble(rng):
    return turned(rng, 0.5 + 0.4 * np.sin(np.linspace(0, 2 * np.pi * rng.uniform(1, 4), 100)))


def coloured_noise(rng):
    problem = mixed(rng, any_sources(rng, *shape(rng)))
    return with_noise(rng, problem, standardized(autoregressions(rng.normal(size=problem.X.shape), 0.8)))


def clipped(rng):
    X, S, *_ = mixed(rng, any_sources(rng, *shape(rng)))
    limit = rng.choice([0.5, 1, 2]) * X.std(axis=0)
    return Problem(X.clip(-limit, limit), S)


def complex_drift(rng):
    """Constellations from directions that move across an array."""
    N, n = shape(rng)
    S = standardized(rng.choice([-1, 1], (N, n, 2)) @ [1, 1j])
    course = np.linspace(0, rng.choice([0.05, 0.5, 2]) / n, N)[:, None] * rng.normal(size=n)
    steering = np.exp(
        1j * (2 * np.pi * np.arange(n) / n + course)[:, None] * (np.arange(n) - (n - 1) / 2)[:, None]
    )
    return Problem(np.einsum("tij,tj->ti", steering, S), S)


def _named(*families):
    return {family.__name__.replace("_", " "): family for family in families}


TUNED = _named(
    *(smooth, discrete, sparse, heavy_tails, few_samples, nearly_gaussian, many_sources, slow, slow_gaussian),
    *(coloured, bursts, sorted_rows, complex_sources, sensor_noise, noise_and_spare_channels, drift, jump),
    *(delays, spherical, common_volatility, correlated, too_many_sources, too_few_components),
    *(complex_spherical, distorted, overcomplete, nonlinear, room, abundances),
)
FRESH = _named(
    *(counts, skewed, telegraph, waves, random_walks, stochastic_volatility, ring, wobble, coloured_noise),
    *(clipped, complex_drift),
)
