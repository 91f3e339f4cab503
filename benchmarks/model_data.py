"""Mixtures with a known answer for the noisy, overcomplete and nonlinear models."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import ortho_group

from unmix.metrics import match_sources

SOURCES = {
    "gaussian": lambda rng, N: rng.normal(size=N),
    "uniform": lambda rng, N: rng.uniform(-(3**0.5), 3**0.5, N),
    "laplace": lambda rng, N: rng.laplace(0, 0.5**0.5, N),
    "exponential": lambda rng, N: rng.exponential(size=N) - 1,
    "bimodal": lambda rng, N: rng.normal(rng.choice([-1, 1], N), 0.3) / 1.09**0.5,
    "sparse": lambda rng, N: rng.normal(size=N) * (rng.random(N) < 0.2) / 0.2**0.5,
}
DISTORTIONS = (lambda v: np.tanh(2 * v), lambda v: v**3 + 0.1 * v, np.exp)
TALKERS = ("aew_a0001", "axb_a0006", "aew_a0002")


def draw(kinds, n, N, rng):
    """n sources of unit variance, whose kinds take turns."""
    return np.column_stack([SOURCES[kinds[k % len(kinds)]](rng, N) for k in range(n)])


def mixing(m, n, condition, rng):
    """Random singular vectors, and singular values in geometric steps from 1 to 1 / condition."""
    left, right = ortho_group.rvs(m, random_state=rng)[:, :n], ortho_group.rvs(n, random_state=rng)
    return left * np.geomspace(1, 1 / condition, n) @ right


def mcc(estimated, true):
    """The mean absolute correlation of matched sources."""
    return float(match_sources(estimated, true).correlation.mean())


def angle(estimated, true):
    """The mean angle between matched columns, in degrees."""
    cosine = abs((estimated / np.linalg.norm(estimated, axis=0)).T @ (true / np.linalg.norm(true, axis=0)))
    return float(np.degrees(np.arccos(np.minimum(cosine[linear_sum_assignment(-cosine)], 1))).mean())


def noisy(seed, m=5, n=3, N=5000, S=None):
    """X, S, A and the noise variances, which run from 5% to 50% of the channels' signal."""
    rng = np.random.default_rng(seed)
    S = draw(("uniform", "exponential", "bimodal"), n, N, rng) if S is None else S
    A = mixing(m, n, 3, rng)
    noise = np.linspace(0.05, 0.5, m) * (A**2).sum(axis=1)
    return S @ A.T + rng.normal(size=(N, m)) * np.sqrt(noise), S, A, noise


def overcomplete(seed, kinds=("sparse",), m=4, n=6, N=50_000, closest=0.8):
    """X, S and A, whose unit columns have cosines below ``closest``."""
    rng = np.random.default_rng(seed)
    while True:
        A = rng.normal(size=(m, n))
        A /= np.linalg.norm(A, axis=0)
        if abs(A.T @ A - np.eye(n)).max() < closest:
            S = draw(kinds, n, N, rng)
            return S @ A.T, S, A


def panned(signals, degrees):
    """X, S and A: signals that are panned between the left (0 degrees) and the right (90) of a stereo mix."""
    S, angles = np.transpose(signals), np.radians(degrees)
    A = np.array([np.cos(angles), np.sin(angles)])
    return S @ A.T, S, A


def _with_noise(X, noise, rng):
    return X + noise * X.std(axis=0) * rng.normal(size=X.shape)


def post_nonlinear(
    seed, n=3, N=6000, noise=0.0, m=None, kinds=("uniform", "laplace", "bimodal"), distort=True
):
    """X and S. ``noise`` is a deviation relative to each distorted channel's."""
    rng = np.random.default_rng(seed)
    S, A = draw(kinds, n, N, rng), np.ones(1)
    while abs(A).max() >= 0.9:
        A = mixing(m or n, n, 2, rng)
        A /= np.linalg.norm(A, axis=1, keepdims=True)
    X = np.column_stack([DISTORTIONS[i % 3](v) if distort else v for i, v in enumerate(A @ S.T)])
    return _with_noise(X, noise, rng), S


def linear_quadratic(S, theta):
    """Two sources and their product, as in ink that shows through a page. The last row is an offset."""
    return S @ theta[:2] + np.outer(S[:, 0] * S[:, 1], theta[2]) + theta[3]


def saturating(S, theta):
    return np.tanh(S @ theta)


def known_form(seed, function, n, m, N=3000, noise=0.1):
    """X, S, the true theta and a first guess without crosstalk. ``noise`` is relative to each channel."""
    rng = np.random.default_rng(seed)
    S = draw(("laplace", "uniform", "exponential"), n, N, rng)
    if function is saturating:
        theta, guess = 0.7 * mixing(m, n, 2, rng).T, 0.4 * np.eye(n, m)
    else:
        guess = np.pad(np.eye(2, m), ((0, 2), (0, 0)))
        theta = guess + rng.uniform(-1, 1, (4, m)) * [[0.5], [0.5], [0.15], [1]]
    return _with_noise(function(S, theta), noise, rng), S, theta, guess


def segmented(seed, n=3, n_segments=40, length=1000, noise=0.0):
    """X, S and labels: Gaussian sources that change by segment, through three leaky layers."""
    rng, labels = np.random.default_rng(seed), np.arange(n_segments).repeat(length)
    X = S = rng.normal(
        rng.uniform(-1, 1, (n_segments, n))[labels], rng.uniform(0.3, 1.5, (n_segments, n))[labels]
    )
    for _ in range(3):
        X = X @ ortho_group.rvs(n, random_state=rng)
        X = np.maximum(X, 0.2 * X)
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    return _with_noise(X @ ortho_group.rvs(n, random_state=rng), noise, rng), S, labels


def shifted(seed, kind, n=3, n_segments=30, length=200):
    """X, S and labels: a linear mixture of sources whose means change by segment, and nothing else."""
    rng, labels = np.random.default_rng(seed), np.arange(n_segments).repeat(length)
    S = 0.6 * draw([kind], n, len(labels), rng) + rng.uniform(-1, 1, (n_segments, n))[labels]
    return S @ mixing(n, n, 3, rng), S, labels


def speech(folder):
    """Three utterances of 3.5 s at 16 kHz, with unit variance."""
    import soundfile

    signals = [soundfile.read(folder / "audio" / f"cmu_arctic_us_{name}.wav")[0][:56_640] for name in TALKERS]
    return [signal / signal.std() for signal in signals]
