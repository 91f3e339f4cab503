"""The default ICA beside its peers: accuracy, speed, hard sources, real EEG, memory and start-up."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import cache, partial

import numpy as np
from scipy import stats

import unmix
from unmix import datasets
from unmix._utils.linalg import inverse_root
from unmix.metrics import amari_error, mutual_information_reduction

from . import peers
from .hard_sources import HARD_SOURCES, mixed
from .harness import DATA, print_table, timed

SIZES = [(2, 1000), (8, 10_000), (32, 100_000), (64, 300_000), (128, 500_000)]
RECORDINGS = ["eeglab_data.set", "bci2000_64ch.edf"]
OTHER_METHODS = [
    "FastICA",
    "Infomax",
    "JADE",
    "FOBI",
    "ProjectionPursuit",
    "KernelICA",
    "DensityDifferenceICA",
]


def ours(X, method="ICA"):
    return getattr(unmix, method)().fit(X).components_


def error(W, mixture):
    return 100 * amari_error(W / (mixture.X @ W.T).std(axis=0)[:, None], mixture.mixing)


@cache
def fisher_information(name):
    if name in "abcde":
        return {"a": 2, "b": 2, "c": 1e12, "d": 1.25, "e": 1e12}[name]  # c and e have jumps
    x = np.linspace(-8, 8, 160_001)
    if name == "f":
        p = stats.laplace.pdf(x, [[-1], [1]], 0.125**0.5).sum(axis=0)
    else:
        weights, means, deviations = np.array(datasets._NORMAL_MIXTURES[name], float)
        p = stats.norm.pdf(x[:, None], means, deviations) @ weights
    p /= p.sum()
    return (p @ x**2 - (p @ x) ** 2) * 4 * np.square(np.gradient(np.sqrt(p), x)).sum()


def bound(mixture):
    """The mean error of an estimator that attains the Cramer-Rao bound."""
    J = np.array([fisher_information(name) for name in mixture.distributions])
    variance = J / (len(mixture.X) * (np.outer(J, J) - 1)) * (1 - np.eye(len(J)))
    return 100 * np.sqrt(2 * variance / np.pi).sum() / len(J)


def accuracy(options, rng):
    def draw():
        names = 20 * datasets.DISTRIBUTIONS[:18]
        pairs = [datasets.make_mixture(2 * name, 1000, random_state=rng) for name in names]
        return pairs, [datasets.make_mixture(8, 4000, random_state=rng) for _ in range(30)]

    pairs, eights = draw()
    methods = {
        "unmix.ICA": ours,
        "scikit-learn FastICA": peers.fastica,
        "Picard": peers.picard,
        "otica": peers.otica,
    }
    methods |= {f"unmix.{name}": partial(ours, method=name) for name in OTHER_METHODS}

    def rows():
        yield "Cramer-Rao bound", *(np.mean([bound(m) for m in work]) for work in (pairs, eights))
        for name, fit in methods.items():
            yield name, *(np.mean([error(fit(m.X), m) for m in work]) for work in (pairs, eights))

    print_table("Accuracy: mean of 100 x Amari error", ["Method", "Pairs", "Eights"], rows())
    scores = np.array(
        [
            [np.mean([(error(ours(m.X), m), bound(m)) for m in work], axis=0) for work in draw()]
            for _ in range(30)
        ]
    )
    errors, bounds = scores.T
    summary = zip(
        ("Pairs", "Eights"),
        errors.mean(1),
        errors.std(1) / 30**0.5,
        errors.mean(1) / bounds.mean(1),
        strict=True,
    )
    print_table("unmix.ICA over 30 such draws", ["Work", "Error", "Standard error", "Error / bound"], summary)


def speed(options, rng):
    def draw(n, N):
        mixture, small = datasets.make_mixture(n, N, random_state=rng), n * N < 10**6
        peer, peer_W = timed(
            peers.fastica, mixture.X, repeats=15 if small else 3 if n < 64 else 1, warm_up=small
        )
        own, W = timed(ours, mixture.X, repeats=15 if small else 3)
        return (
            peer,
            error(peer_W, mixture),
            own,
            error(W, mixture),
            error(W, mixture) / bound(mixture),
            peer / own,
        )

    rows = ((f"{n} x {N:,}", *np.median([draw(n, N) for _ in range(3)], axis=0)) for n, N in SIZES)
    header = [
        "Sources x samples",
        "FastICA, s",
        "Its error",
        "unmix, s",
        "Its error",
        "Error / bound",
        "Speed ratio",
    ]
    print_table("Speed: medians of three draws", header, rows)


def hard(options, rng):
    def row(name, sources):
        mixtures = [mixed(sources(rng), rng) for _ in range(3)]
        return name, *(np.median([error(fit(m.X), m) for m in mixtures]) for fit in (peers.fastica, ours))

    rows = (row(*case) for case in HARD_SOURCES.items())
    print_table("Hard sources: median of 100 x Amari error", ["Sources", "FastICA", "unmix"], rows)


def gain(W, X):
    return mutual_information_reduction(W, X) - mutual_information_reduction(inverse_root(np.cov(X.T)), X)


def eeg(options, rng):
    import mne

    methods = {
        "unmix": lambda X: unmix.ICA(time_structure=False).fit(X).components_,
        "unmix, tol=1e-4": lambda X: unmix.ICA(time_structure=False, tol=1e-4).fit(X).components_,
        "FastICA": peers.fastica,
        "Picard": partial(peers.picard, ortho=False, extended=False),
    }
    methods |= {"AMICA": peers.amica} if options.amica else {}

    def rows(name):
        raw = mne.io.read_raw(DATA / "eeg" / name, preload=True, verbose="error")
        X = raw.filter(1, None, picks="all", verbose="error").get_data().T
        second = np.arange(len(X)) // int(raw.info["sfreq"])
        splits = [(second + shift) % 4 >= 2 for shift in range(4)]  # alternate stretches of two seconds
        # A small change can lead to another local optimum, so one fit would show much luck.
        variants = [X] + [np.roll(X, rng.integers(len(X)), 0) for _ in range(4)]
        orders = [np.arange(X.shape[1])] + [rng.permutation(X.shape[1]) for _ in range(4)]
        methods["unmix"](X)
        medians = {}
        for method, fit in methods.items():
            seconds, gains = [], []
            for Y, order in list(zip(variants, orders, strict=True))[: 1 if method == "AMICA" else None]:
                time.sleep(0.15)
                took, W = timed(fit, np.asfortranarray(Y[:, order]), repeats=1, warm_up=False)
                seconds.append(took)
                gains.append([gain(W, part[:, order]) for part in (X, X[:-128])])
            held_out = [gain(fit(X[~scored]), X[scored]) for scored in splits]
            whole, unpadded = np.transpose(gains)
            medians[method] = np.median(seconds)
            figures = whole.mean(), whole.min(), whole.max(), unpadded.mean(), held_out[0], np.mean(held_out)
            yield (
                name,
                method,
                *(f"{value:.3f}" for value in figures),
                medians[method],
                medians[method] / medians["unmix"],
            )

    if not DATA.is_dir():
        return print(f"\nThe EEG table needs the recordings in {DATA}.")
    header = ["Recording", "Method", "Gain", "Least", "Most", "Without the last second"]
    header += ["Held out, first split", "Held out, mean", "s", "Time / unmix's"]
    print_table("Real EEG: gain in bits a sample", header, (row for name in RECORDINGS for row in rows(name)))


def resources(options, rng):
    X = datasets.make_mixture(64, 300_000, random_state=rng).X
    ours(X[:50_000])
    tracemalloc.start()
    ours(X)
    rows = [
        (
            "Peak memory of a fit at 64 x 300,000, over the input's",
            tracemalloc.get_traced_memory()[1] / X.nbytes,
        )
    ]
    tracemalloc.stop()
    fit = ["-c", "import unmix; unmix.ICA().fit(unmix.datasets.make_mixture(8, random_state=0).X)"]
    with tempfile.TemporaryDirectory() as cache:
        for name, arguments in [
            ("`unmix --help`, s", ["-m", "unmix", "--help"]),
            ("A process with one small fit, compiling, s", fit),
            ("The same from the cache, s", fit),
        ]:
            start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
            rows.append((name, time.perf_counter() - start))
    print_table("Memory and start-up", ["What", "Measured"], rows)


def main():
    tables = {table.__name__: table for table in (accuracy, speed, hard, eeg, resources)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--amica", action="store_true", help="also run AMICA, which takes minutes")
    parser.add_argument("--seed", type=int, default=2028)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.tables:
        tables[name](options, np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
