"""Sources that break a careless solver. The tests use them too."""

import numpy as np

from unmix.datasets import Mixture, make_mixing, make_mixture


def mixed(sources, rng):
    S = (sources - sources.mean(axis=0)) / sources.std(axis=0)
    A = make_mixing(S.shape[1], S.shape[1], random_state=rng)
    return Mixture(S @ A.T, S, A, "")


def _bursts(rng):
    S = np.zeros((20_000, 8))
    for column, start in enumerate(rng.integers(len(S) - 50, size=8)):
        S[start : start + 50, column] = rng.normal(size=50)
    return S


def _tones(periods, rng):
    phases = 2 * np.pi * (np.arange(50_000)[:, None] / periods + rng.random(len(periods)))
    return np.column_stack([np.sin(phases), rng.laplace(size=(len(phases), 2))])


HARD_SOURCES = {
    "Binary, 5% ones": lambda rng: 1.0 * (rng.random((20_000, 8)) < 0.05),
    "99% exact zeros": lambda rng: rng.normal(size=(20_000, 8)) * (rng.random((20_000, 8)) < 0.01),
    "Cauchy, 8 x 100,000": lambda rng: rng.standard_cauchy((100_000, 8)),
    "One burst of 50 samples each": _bursts,
    "Sines whose periods divide the block count": lambda rng: _tones([200, 50, 40, 25], rng),
    "Distributions a to r, 64 x 4,000": lambda rng: make_mixture(64, 4000, random_state=rng).sources,
    "Phase-locked mains harmonics": lambda rng: _tones([20, 10, 20 / 3], rng),
    "Every sample held for 20 steps": lambda rng: make_mixture(8, 500, random_state=rng).sources.repeat(
        20, 0
    ),
}
