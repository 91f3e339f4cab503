"""Dharmani's two experiments, and separation error against the numbers of sources and samples.

    python -m benchmarks.dharmani [table] [landscapes] [figure] [scaling]

``figure`` draws docs/images/dharmani.png.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.decomposition import FastICA

from unmix import DensityDifferenceICA, plot
from unmix.datasets import DISTRIBUTIONS, make_mixture, sample
from unmix.independence import density_difference, landscape, lsmi, qmi
from unmix.metrics import amari_error

from .harness import print_table

FIGURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "dharmani.png"
N_SAMPLES, N_ANGLES, N_RUNS = 300, 30, 5

# measure, estimator, and the paper's values for independent (x 0.001) and dependent data
TABLE = {
    "LSFD": ("fd", "ls-paired", "0.4725", "0.0180"),
    "LSFD2": ("fd", "ls-grid", "0.5057", "0.0411"),
    "LSGFD": ("gfd", "ls-paired", "0.2915", "0.0055"),
    "LSGFD2": ("gfd", "ls-grid", "0.1165", "0.0091"),
    "LSMIXED": ("mixed", "ls-paired", "", ""),
    "LSMIXED2": ("mixed", "ls-grid", "", ""),
}
LEAST_SQUARES = ("LSFD", "LSFD2", "LSGFD", "LSGFD2")


def _least_squares(measure, estimator, **options):
    return partial(density_difference, measure=measure, estimator=estimator, **options)


CONTRASTS = {
    "FD": density_difference,
    "GFD": partial(density_difference, measure="gfd"),
    "HFD": partial(density_difference, measure="hfd"),
    "Cauchy-Schwarz QMI": partial(qmi, kind="cauchy-schwarz"),
    **{name: _least_squares(*row[:2]) for name, row in TABLE.items()},
    **{f"{name}, ExROT": _least_squares(*TABLE[name][:2], bandwidth="exrot") for name in LEAST_SQUARES},
    "LSMI": partial(lsmi, centres=30),
    "LSMI2": partial(lsmi, basis="grid", centres=30),
}
CROSS_VALIDATED = ("LSMI", "LSMI2")  # too slow for more than one run
DRAWN = (*(name + rule for name in LEAST_SQUARES for rule in ("", ", ExROT")), *CROSS_VALIDATED, "FD")


def table():
    trials = np.random.default_rng(1).uniform(-20, 20, (100, N_SAMPLES, 2))
    waves = [np.column_stack([x, np.sin(np.pi * x / 20)]) for x in trials[:, :, 0]]

    def row(name, measure, estimator, paper_apart, paper_bound):
        apart, bound = (
            np.array([density_difference(X, measure, estimator) for X in group]) for group in (trials, waves)
        )
        return [name, 1000 * apart.mean(), paper_apart, bound.mean(), paper_bound, bound.min() / apart.max()]

    header = [
        "Estimator",
        "Independent, x 0.001",
        "Paper",
        "Dependent",
        "Paper",
        "Least dependent / most independent",
    ]
    print_table("Independence", header, (row(name, *cells) for name, cells in TABLE.items()))


def has_spurious_minimum(values):
    """Whether a second valley is deeper than 5% of the curve's range."""
    loop = np.roll(values, -values.argmin())
    rims = np.minimum(np.maximum.accumulate(loop), np.maximum.accumulate(loop[::-1])[::-1])
    return (rims - loop).max() > 0.05 * np.ptp(loop)


def curves_of(distribution, run, contrasts=CONTRASTS):
    S = sample(distribution, 2 * N_SAMPLES, np.random.default_rng([ord(distribution), run])).reshape(-1, 2)
    chosen = (name for name in contrasts if run == 0 or name not in CROSS_VALIDATED)
    return {name: landscape(S, CONTRASTS[name], n_angles=N_ANGLES) for name in chosen}


def _style(name):
    """An estimator has one colour, and its ExROT curve is dashed."""
    if name in CROSS_VALIDATED:
        return {"color": ("0.55", "tan")[CROSS_VALIDATED.index(name)], "linewidth": 0.7, "zorder": 1}
    if name == "FD":
        return {"color": "black", "linestyle": ":", "linewidth": 1.2, "zorder": 4}
    estimator, _, rule = name.partition(", ")
    return {
        "color": f"C{LEAST_SQUARES.index(estimator)}",
        "linestyle": "--" if rule else "-",
        "linewidth": 1.1,
    }


def figure():
    first_run = Parallel(n_jobs=-1)(delayed(curves_of)(name, 0, DRAWN) for name in DISTRIBUTIONS[:20])
    picture = Figure(figsize=(12, 9), layout="constrained")
    for ax, name, curves in zip(picture.subplots(4, 5).flat, DISTRIBUTIONS, first_run, strict=False):
        lines = plot.landscape(curves, ax=ax)
        for line in lines:
            line.set(**_style(line.get_label()))
        ax.get_legend().remove()
        ax.set(title=name, xticks=[-30, 0, 30], yticks=[0, 1])
        ax.label_outer()
    picture.legend(lines, DRAWN, loc="outside upper center", ncols=6, frameon=False, handlelength=3.5)
    picture.savefig(FIGURE, dpi=80)


def landscapes():
    jobs = (delayed(curves_of)(name, run) for run in range(N_RUNS) for name in DISTRIBUTIONS[:20])
    results = Parallel(n_jobs=-1)(jobs)

    def row(name):
        curves = [result[name] for result in results if name in result]
        errors = 100 * np.tan(np.radians([abs(curve.best_angle) for curve in curves]))
        hits = 20 * np.mean([abs(curve.best_angle) < 5 for curve in curves])
        spurious = 20 * np.mean([has_spurious_minimum(curve.values) for curve in curves])
        return [name, f"{errors.mean():.1f} ± {errors.std() / len(errors) ** 0.5:.1f}", hits, spurious]

    header = ["Contrast", "100 x error", "Within 5 degrees, of 20", "With a spurious minimum, of 20"]
    print_table("Landscapes", header, map(row, CONTRASTS))


def scaling(runs=20):
    models = {measure.upper(): DensityDifferenceICA(measure=measure) for measure in ("fd", "gfd", "hfd")}
    for name in LEAST_SQUARES:
        models[name] = DensityDifferenceICA(measure=TABLE[name][0], estimator=TABLE[name][1])
    models |= {"FastICA": FastICA(random_state=0)}
    warnings.filterwarnings("ignore", "FastICA did not converge")

    def row(n, N):
        mixtures = [
            make_mixture(n, N, random_state=np.random.default_rng([n, N, run])) for run in range(runs)
        ]
        errors = [
            [amari_error(model.fit(X).components_, A, normalize=True) for model in models.values()]
            for X, _, A, _ in mixtures
        ]
        return [n, f"{N:,}", *(100 * np.mean(errors, axis=0))]

    rows = (row(n, N) for n in (2, 4, 8, 16) for N in (300, 1000, 10_000))
    print_table("100 x Amari error / (sources - 1)", ["Sources", "Samples", *models], rows)


if __name__ == "__main__":
    for part in (table, landscapes, figure, scaling):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
