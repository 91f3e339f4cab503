"""Tracking, accuracy and speed of ``OnlineICA``.

Run ``python -m benchmarks.streams [--tuning] [PART ...]``, where the parts are the keys of ``PARTS``.
"""

import sys
import time
import warnings

import numpy as np
from scipy.linalg import expm
from scipy.signal import lfilter

import unmix
from unmix.metrics import amari_error

from .harness import print_table

RATE, BLOCK = 250, 25
SOURCES = {
    "Laplace": lambda rng, shape: rng.laplace(size=shape),
    "Laplace and uniform": lambda rng, shape: np.where(
        np.arange(shape[1]) % 2, rng.laplace(size=shape), rng.uniform(-1, 1, shape)
    ),
    "Student's t(5)": lambda rng, shape: rng.standard_t(5, shape),
    "Laplace, low-passed": lambda rng, shape: lfilter([1], [1, -0.9], rng.laplace(size=shape), axis=0),
    "Gaussian, swelling": lambda rng, shape: (
        rng.normal(size=shape) * rng.exponential(size=(shape[0] // 125, shape[1])).repeat(125, axis=0)
    ),
}
COURSES = {  # the angle, in right angles, at each fraction of the stream
    "steady turn": lambda t: t,
    "to and fro": lambda t: np.sin(4 * np.pi * t) / 8,
    "at rest": lambda t: 0 * t,
}


def drifting(seed, kind="Laplace", course=COURSES["steady turn"], n=8, n_samples=240 * RATE):
    """Blocks of samples, and the mixing of each. All n / 2 planes of a random basis turn by the angle."""
    rng = np.random.default_rng(seed)
    S = SOURCES[kind](rng, (n_samples, n))
    basis = np.linalg.qr(rng.normal(size=(n, n)))[0]
    generator = basis @ np.kron(np.eye(n // 2), [[0, -1], [1, 0]]) @ basis.T
    angles = np.pi / 2 * course(np.linspace(0, 1, n_samples // BLOCK))[:, None, None]
    A = rng.normal(size=(n, n)) @ expm(angles * generator)
    return (S / S.std(axis=0)).reshape(-1, BLOCK, n) @ A.mT, A


def followed(model, blocks):
    """The unmixing after each block."""
    return np.array([model.partial_fit(block).components_ for block in blocks])


def refitted(blocks, seconds=10):
    """The same for ``ICA`` on the last ten seconds, fitted anew every second."""
    per_second, n = RATE // BLOCK, blocks.shape[2]
    ends = range(per_second, len(blocks) + 1, per_second)
    windows = (blocks[max(end - seconds * per_second, 0) : end].reshape(-1, n) for end in ends)
    W = np.repeat([unmix.ICA().fit(window).components_ for window in windows], per_second, axis=0)
    return np.roll(W, per_second - 1, axis=0)


def natural_gradient(blocks, rate=0.03):
    """The same for the natural gradient, a step a block, from ``ICA`` of the first four seconds.

    Each output's score is tanh(3 y), or y^3 if it is sub-Gaussian. The rate is the best on the tuning seeds.
    """
    start = unmix.ICA().fit(first := np.vstack(blocks[: 4 * RATE // BLOCK]))
    W, sub_gaussian, history = start.components_, (start.transform(first) ** 4).mean(axis=0) < 3, []
    for block in blocks:
        Y = block @ W.T
        scores = np.where(sub_gaussian, np.clip(Y, -3, 3) ** 3 / 2, 1.5 * np.tanh(3 * Y))
        W = W + rate * (np.eye(len(W)) - scores.T @ Y / len(Y)) @ W
        history.append(W)
    return np.array(history)


def sir_and_swaps(W, A):
    """The mean SIR in dB of the unmixings ``W``, and how often an output changes its source or its sign."""
    gains = W @ A
    source = abs(gains).argmax(axis=2)[:, :, None]
    own = np.take_along_axis(gains, source, axis=2)
    sir = 10 * np.log10(own[:, :, 0] ** 2 / (np.square(gains).sum(axis=2) - own[:, :, 0] ** 2))
    return sir.mean(), int(np.diff((source + 1) * np.sign(own), axis=0).any(axis=(1, 2)).sum())


def tracking(seeds):
    methods = {
        "`OnlineICA`": lambda blocks: followed(unmix.OnlineICA(), blocks),
        "`half_life=750`": lambda blocks: followed(unmix.OnlineICA(half_life=750), blocks),
        "Natural gradient": natural_gradient,
        "`ICA` on a window": refitted,
    }

    def row(kind, course):
        problems, cells = [drifting(seed, kind, COURSES[course]) for seed in seeds], []
        for name, method in methods.items():
            start = 30 * RATE // BLOCK  # each unmixing is judged on the block after its last
            some = problems[:1] if "window" in name else problems  # which is slow
            sirs, swaps = np.transpose([sir_and_swaps(method(X)[start:-1], A[start + 1 :]) for X, A in some])
            cells.append(f"{sirs.mean():.1f} ({swaps.mean():.3g})")
        return [kind, course, *cells]

    cases = [(kind, "steady turn") for kind in SOURCES] + [("Laplace", "to and fro"), ("Laplace", "at rest")]
    print_table("SIR in dB (swaps)", ["Sources", "Mixing", *methods], (row(*case) for case in cases))


def steady(seeds):
    def row(kind):
        errors = []
        for seed in seeds:
            blocks, A = drifting(seed, kind, COURSES["at rest"])
            models = unmix.ICA(), unmix.OnlineICA(half_life=np.inf), unmix.OnlineICA()
            errors.append([amari_error(model.fit(np.vstack(blocks)).components_, A[0]) for model in models])
        batch, *online = np.mean(errors, axis=0)
        return [kind, *(f"{error / batch:.2f}" for error in online)]

    print_table("Amari error over that of ICA", ["Sources", "No forgetting", "Default"], map(row, SOURCES))


def speed(seeds):
    def row(kind, n, rate, size):
        X = np.vstack(drifting(seeds[0], kind, COURSES["at rest"], n, 30 * max(rate, 1000))[0])
        model, seconds = unmix.OnlineICA(), []
        for block in X.reshape(-1, size, n):
            start = time.process_time()
            model.partial_fit(block).transform(block)
            seconds.append(time.process_time() - start)
        later, duration = seconds[len(seconds) * 2 // 3 :], len(X) / rate
        loads = [f"{load / duration:.1%}" for load in (sum(seconds), 3 * sum(later))]
        return [kind, n, rate, size, *loads, 1000 * max(seconds), 1000 * max(later)]

    for kind in SOURCES:  # loads the compiled loops
        unmix.OnlineICA().fit(np.vstack(drifting(0, kind, n=2, n_samples=5000)[0]))
    cases = [
        (kind, 64, 1000, 50) for kind in ("Laplace and uniform", "Gaussian, swelling", "Laplace, low-passed")
    ]
    cases += [("Laplace", 8, 250, 1)]
    header = ["Sources", "Channels", "Hz", "Block", "Load", "Load later", "Longest call, ms", "Later, ms"]
    print_table("Speed", header, (row(*case) for case in cases))


PARTS = {"tracking": tracking, "steady": steady, "speed": speed}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in [word for word in sys.argv[1:] if word != "--tuning"] or PARTS:
        PARTS[part](range(2) if "--tuning" in sys.argv else range(1000, 1004))
