"""A mixture whose sources are known, separated by unmix and by scikit-learn's FastICA."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import FastICA

from .._ica.estimator import ICA
from ..datasets import make_mixing
from ..io import Recording
from ..metrics import amari_error, sir
from .findings import examine
from .separate import Separation

_RATE = 250.0
_SAMPLES = 5000


class Score(NamedTuple):
    """A method's Amari error, and each source's signal-to-interference ratio in dB."""

    amari_error: float
    sir: dict[str, float]


def _sources(rng: np.random.Generator) -> dict[str, np.ndarray]:
    time = np.arange(_SAMPLES) / _RATE
    beats = np.cumsum(rng.normal(0.8, 0.02, 30))
    return {
        "heartbeat": np.exp(-(((time[:, None] - beats) / 0.015) ** 2)).sum(1) + rng.normal(0, 0.03, _SAMPLES),
        "sawtooth": (time * 3.1) % 1,
        "line noise": np.sin(2 * np.pi * 49.97 * time),
        "skewed noise": rng.gamma(4, size=_SAMPLES),
        "two-level noise": rng.normal(rng.random(_SAMPLES) < 0.25, 0.2),
    }


def demonstrate(seed: int) -> tuple[Separation, dict[str, Score]]:
    """Mix five made-up signals at random, and separate them."""
    rng = np.random.default_rng(seed)
    sources = _sources(rng)
    S = np.column_stack([(source - source.mean()) / source.std() for source in sources.values()])
    A = make_mixing(len(sources), len(sources), random_state=rng)
    X = S @ A.T
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the peer's own doubts show in its score
        peer = FastICA(random_state=seed % 2**32).fit(X)
    models = {"unmix": ICA().fit(X), "FastICA": peer}
    scores = {
        name: Score(
            amari_error(model.components_, A),
            dict(zip(sources, sir(model.transform(X), S).tolist(), strict=True)),
        )
        for name, model in models.items()
    }
    recording = Recording(X, [f"sensor {j}" for j in range(len(sources))], "table", "demo", rate=_RATE)
    notes = [f"The recording is a random mixture of five made-up signals: {', '.join(sources)}."]
    notes += [f"{name} has an Amari error of {score.amari_error:.4f}." for name, score in scores.items()]
    return Separation(**vars(examine(models["unmix"], recording, X, notes=notes))), scores
