"""Whether ``diagnose`` keeps its promises: coverage, false alarms, detection and cost."""

import tracemalloc

import numpy as np
from scipy import signal, stats

import unmix
from unmix.datasets import make_mixing, make_mixture
from unmix.metrics import match_sources

from .harness import print_table, timed

N = 5000
SMOOTH = "dfghijklmnopqr"  # the test distributions whose densities have no jump, cusp or very far tail


def smooth_sources(rng, memory):
    """Four sources. With ``memory``, their ranks follow those of Gaussian autoregressions."""
    S = make_mixture(rng.choice(list(SMOOTH), 4).tolist(), N, random_state=rng).sources
    if memory:
        carrier = signal.lfilter([1], [1, -memory], rng.normal(size=(10 * N, 4)), axis=0)
        pool = np.sort(
            make_mixture(rng.choice(list(SMOOTH), 4).tolist(), 10 * N, random_state=rng).sources, 0
        )
        S = np.take_along_axis(pool, stats.rankdata(carrier, axis=0).astype(int)[-N:] - 1, axis=0)
    return S / S.std(axis=0)


def calibration(memory, runs, rng):
    covered, alarms = [], []
    for _ in range(runs):
        S, A = smooth_sources(rng, memory), make_mixing(4, 4, random_state=rng)
        model = unmix.ICA().fit(X := S @ A.T)
        report, order = unmix.diagnose(model, X), match_sources(model.transform(X), S).order
        leaks, error = abs(model.components_ @ A)[order], report.standard_error[np.ix_(order, order)]
        covered.append((leaks < 1.96 * error)[~np.eye(4, dtype=bool)])
        alarms.append(bool(report.alarms))
    return 100 * np.mean(covered), 100 * np.mean(alarms)


def two_gaussians(rng):
    X = make_mixture("bbbbuu", N, random_state=rng).X
    return (~unmix.diagnose(unmix.ICA().fit(X), X, reliability=False).identifiable).sum() == 2


def delayed(rng):
    S = rng.laplace(size=(N, 2))
    X = S + 0.7 * np.roll(S[:, ::-1], 7, axis=0)
    return unmix.diagnose(unmix.ICA().fit(X), X, reliability=False).suggestion == "IVA"


def cost(n, n_samples):
    X = make_mixture(n, n_samples, random_state=n).X
    fit, model = timed(lambda: unmix.ICA().fit(X))
    full, quick = (timed(lambda r=r: unmix.diagnose(model, X, reliability=r))[0] for r in (True, False))
    tracemalloc.start()
    unmix.diagnose(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{n} x {n_samples:,}", fit, full / fit, quick / fit, peak / 2**20, peak / X.nbytes


def main(runs=300, seed=2028):
    rng = np.random.default_rng(seed)
    rows = (
        (name, *calibration(memory, count, rng))
        for name, memory, count in [("independent", 0, runs), ("AR(1), 0.8", 0.8, runs // 3)]
    )
    print_table("Data that obeys the model", ["Samples", "95% intervals cover, %", "Any alarm, %"], rows)
    cases = [("Two white Gaussians among six", two_gaussians), ("Delayed mixture", delayed)]
    rows = ((name, 100 * np.mean([case(rng) for _ in range(runs)])) for name, case in cases)
    print_table(f"Data that does not, {runs} fits", ["Case", "Flagged, %"], rows)
    print_cost()


def print_cost():
    rows = (cost(*shape) for shape in [(2, 1000), (8, 10_000), (32, 100_000), (64, 300_000)])
    header = ["Sources x samples", "Fit, s", "diagnose, in fits", "Without reliability", "MiB", "In inputs"]
    print_table("Cost", header, rows)


if __name__ == "__main__":
    main()
