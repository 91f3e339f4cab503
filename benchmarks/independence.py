"""The independence test and DensityDifferenceICA beside their peers.

python -m benchmarks.independence [level] [series] [power] [sets] [binning] [wide] [speed] [separation]
"""

import sys
import warnings
from functools import partial
from itertools import combinations

import numpy as np
from scipy.signal import lfilter

from unmix import DensityDifferenceICA, KernelICA
from unmix.datasets import DISTRIBUTIONS, make_mixture
from unmix.independence import (
    density_difference,
    density_difference_gradient,
    independence_test,
    pairwise_dependence,
)
from unmix.metrics import amari_error

from .harness import print_table, timed

SEED = 31415
MARGINALS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "Student t3": lambda rng, size: rng.standard_t(3, size),
    "Cauchy": lambda rng, size: rng.standard_cauchy(size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
    "Poisson(2)": lambda rng, size: rng.poisson(2, size),
}


def rejections(draw, runs, **options):
    """The percentage of runs with a p-value of at most 0.05."""
    return 100 * float(np.mean([independence_test(draw(), **options).pvalue <= 0.05 for _ in range(runs)]))


def level(rng):
    shapes = [(100, 2), (1000, 2), (100, 3), (1000, 3)]
    print_table(
        "False alarms at the 5% level, in % of 2,000 runs",
        ["Data", *(f"{N:,} x {n}" for N, n in shapes)],
        (
            [name, *(rejections(partial(draw, rng, shape), 2000) for shape in shapes)]
            for name, draw in MARGINALS.items()
        ),
    )


def series(rng):
    def draw(poles, N, n):
        return lambda: lfilter([1], poles, rng.normal(size=(N + 500, n)), axis=0)[500:]

    print_table(
        "False alarms on independent series, in %",
        ["Series", "N", "Plain", "autocorrelated=True", "The same, three columns"],
        (
            [
                name,
                N,
                rejections(draw(poles, N, 2), 500),
                rejections(draw(poles, N, 2), 2000, autocorrelated=True),
                rejections(draw(poles, N, 3), 200, autocorrelated=True, n_resamples=59),
            ]
            for name, poles, N in [
                ("AR(1), 0.5", [1, -0.5], 200),
                ("AR(1), 0.9", [1, -0.9], 200),
                ("AR(1), 0.9", [1, -0.9], 2000),
                ("Resonance", [1, -1.8, 0.97], 2000),
                ("Random walk", [1, -1], 1000),
            ]
        ),
    )


def shapes(rng, N=100):
    """One draw of each dependence. The noise gives the better peer a power between 50% and 80%."""
    x, (z, e, f) = rng.uniform(-1, 1, N), rng.normal(size=(3, N))
    return {
        "linear": (z, z + 3.6 * e),
        "quadratic": (x, x * x + 0.65 * e),
        "circular": (np.cos(np.pi * x) + 0.24 * e, np.sin(np.pi * x) + 0.24 * f),
        "sinusoidal": (x, np.sin(2 * np.pi * x) + 1.05 * e),
        "variance": (z, (abs(z) + 0.65) * e),
    }


def power(rng, runs=1000):
    import dcor
    from hyppo.independence import Hsic

    def peers(x, y):
        return Hsic().statistic(x[:, None], y[:, None]), dcor.distance_correlation(x, y, method="naive")

    def with_outlier(draws, sign):
        return [np.vstack([pair[1:], [1e6, sign * 1e6]]) for pair in draws]

    def row(name):
        draws = [np.column_stack(shapes(rng)[name]) for _ in range(runs)]
        null = [peers(x, rng.permutation(y)) for x, y in map(np.transpose, 2 * draws)]
        theirs = np.mean([peers(*pair.T) for pair in draws] > np.quantile(null, 0.95, axis=0), axis=0)
        ours = (
            rejections(iter(pairs).__next__, runs)
            for pairs in (draws, with_outlier(draws, 1), with_outlier(draws, -1))
        )
        return [name, *(100 * theirs).tolist(), *ours]

    rows = [row(name) for name in shapes(rng)]
    rows.append(["mean", *np.mean([cells[1:] for cells in rows], axis=0).tolist()])
    print_table(
        "Power at N = 100, in %", ["Dependence", "HSIC", "dcor", "unmix", "Outlier at +, +", "At +, -"], rows
    )


def sets(rng, runs=200):
    from hyppo.independence import Dcorr
    from hyppo.tools import SIMULATIONS

    np.random.seed(SEED)  # noqa: NPY002  hyppo draws from the global generator

    def powers(name, N):
        options = {} if name.startswith("multi") else {"noise": True}
        draws = [SIMULATIONS[name](N, 5, **options) for _ in range(runs)]
        null = [Dcorr().statistic(X, rng.permutation(Y)) for X, Y in 3 * draws]
        theirs = np.mean([Dcorr().statistic(X, Y) for X, Y in draws] > np.quantile(null, 0.95))
        return [
            100 * float(theirs),
            100 * float(np.mean([independence_test(X, Y).pvalue <= 0.05 for X, Y in draws])),
        ]

    rows = [[name, *powers(name, 30), *powers(name, 100)] for name in SIMULATIONS]
    rows.append(["mean", *np.mean([cells[1:] for cells in rows], axis=0).tolist()])
    print_table(
        "Two sets: power in %", ["Simulation", "Dcorr, 30", "unmix, 30", "Dcorr, 100", "unmix, 100"], rows
    )

    def alarms(draw):
        pairs = ((draw(rng, (100, 5)).cumsum(axis=1) for _ in "XY") for _ in range(1000))
        return 100 * float(np.mean([independence_test(*pair).pvalue <= 0.05 for pair in pairs]))

    print_table("Two sets: false alarms in %", list(MARGINALS), [map(alarms, MARGINALS.values())])


def binning(rng):
    def worst(draw, measure):
        tables = (
            draw(rng, (1500, n)) @ (np.eye(n) + slope * np.eye(n, k=1)) for n in (2, 3) for slope in (0, 0.5)
        )
        estimates = ([density_difference(X, measure, way) for way in ("binned", "exact")] for X in tables)
        return max(100 * abs(binned / exact - 1) for binned, exact in estimates)

    measures = ["fd", "gfd", "hfd", "mixed"]
    rows = ([name, *(worst(draw, measure) for measure in measures)] for name, draw in MARGINALS.items())
    print_table("Largest difference between binned and exact, in %", ["Data", *measures], rows)


def wide(rng):
    def row(function, n, slope, sizes):
        tables = (rng.laplace(size=(N, n)) @ (np.eye(n) + slope * np.eye(n, k=1)) for N in sizes)
        seconds = [timed(function, X, repeats=1, warm_up=False)[0] for X in tables]
        return [function.__name__, n, slope, *seconds, *[""] * (3 - len(sizes))]

    sizes = (5000, 50_000, 500_000)
    density_difference(rng.normal(size=(1000, 5)))
    cases = [
        (density_difference, n, slope, sizes) for n, slope in [(4, 0), (6, 0), (6, 0.5), (16, 0), (16, 0.5)]
    ]
    cases.append((density_difference_gradient, 6, 0.5, sizes[:2]))
    header = ["Function", "Columns", "Share of a neighbour", *(f"{N:,}" for N in sizes)]
    print_table("Many columns: seconds", header, (row(*case) for case in cases))


def speed(rng):
    import dcor
    from hyppo.independence import Dcorr, Hsic

    def row(job, ours, peer, theirs):
        return [job, 1000 * ours, peer, round(1000 * theirs), round(theirs / ours)]

    def rows():
        Hsic().test(*rng.normal(size=(2, 100, 1)))
        dcor.distance_correlation(*rng.normal(size=(2, 1000)))
        X = rng.normal(size=(5000, 2))
        hsic = timed(Hsic().test, X[:, :1], X[:, 1:], warm_up=False)[0]
        yield row("test, 5,000", timed(independence_test, X)[0], "hyppo", hsic)
        X, Y = rng.normal(size=(2, 5000, 5))
        Dcorr().test(X[:100], Y[:100])
        theirs = timed(Dcorr().test, X, Y, repeats=1, warm_up=False)[0]
        yield row("two sets of 5, 5,000", timed(independence_test, X, Y)[0], "hyppo's Dcorr", theirs)
        X = rng.normal(size=(1_000_000, 2))
        alone = timed(dcor.distance_correlation, *X.T.copy(), warm_up=False)[0]
        yield row("test, 1,000,000", timed(independence_test, X)[0], "dcor", alone)
        X = rng.normal(size=(100_000, 64))
        pairs = list(combinations(X.T.copy(), 2))
        loop = (
            timed(
                lambda: [dcor.distance_correlation(*pair) for pair in pairs[::126]], repeats=1, warm_up=False
            )[0]
            * 126
        )
        for options in ({}, {"autocorrelated": True}):
            ours = timed(partial(pairwise_dependence, X, **options))[0]
            yield row(" ".join(["all pairs, 64 x 100,000", *options]), ours, "dcor loop", loop)

    print_table("Speed", ["Job", "unmix, ms", "Peer", "Peer, ms", "Ratio"], rows())


def separation(rng):
    from sklearn.decomposition import FastICA

    def compare(name, mixtures, repeats):
        cells = [name]
        for model in (DensityDifferenceICA(), KernelICA(), FastICA(random_state=0)):
            model.fit(mixtures[0].X)
            runs = [
                (timed(model.fit, X, repeats=repeats, warm_up=False)[0], amari_error(model.components_, A))
                for X, _, A, _ in mixtures
            ]
            seconds, errors = np.transpose(runs)
            cells += [100 * float(errors.mean()), 1000 * float(np.median(seconds))]
        return cells

    draw = partial(make_mixture, random_state=rng)
    warnings.filterwarnings("ignore", "FastICA did not converge")
    print_table(
        "Separation: 100 x Amari error, and median time",
        ["Work", "DensityDifferenceICA", "ms", "KernelICA", "ms", "FastICA", "ms"],
        [
            compare("Pairs", [draw(2 * name, 1000) for name in 20 * DISTRIBUTIONS[:18]], 1),
            compare("Eights", [draw(8, 4000) for _ in range(30)], 1),
            compare("16 x 100,000", [draw(16, 100_000) for _ in range(5)], 3),
            compare("6 x 500,000", [draw(6, 500_000) for _ in range(3)], 3),
        ],
    )


if __name__ == "__main__":
    for part in (level, series, power, sets, binning, wide, speed, separation):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part(np.random.default_rng(SEED))
