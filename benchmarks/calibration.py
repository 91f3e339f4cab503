"""Whether "trusted" means right: every estimator on every family of ``calibration_data``."""

import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import linear_sum_assignment

import unmix
from unmix.datasets import make_mixing

from .calibration_data import FRESH, TUNED, autoregressions
from .harness import print_table

FAMILIES = TUNED | FRESH
ESTIMATORS = [*unmix._ESTIMATORS, "OnlineICA"]
WRONG, RIGHT = 7, 20  # dB
OWN_FAMILIES = {  # of the further models, which are slow, and so get one draw of a few others
    "IVA": ["room"],
    "NoisyICA": ["sensor noise", "noise and spare channels"],
    "OvercompleteICA": ["overcomplete"],
    "PostNonlinearICA": ["distorted"],
    "SimplexUnmixing": ["abundances"],
    "TimeContrastiveICA": ["nonlinear"],
}
SHARED_FAMILIES = [
    *("smooth", "discrete", "few samples", "slow", "sensor noise", "drift", "delays", "spherical"),
    *("correlated", "telegraph", "ring"),
]


def explained(output, features):
    """The share of the output's variance that is a linear function of the features."""
    features, output = features - features.mean(axis=0), output - output.mean()
    fitted = features @ np.linalg.lstsq(features, output)[0]
    return np.vdot(fitted, fitted).real / np.vdot(output, output).real


def true_sir(Y, problem, name):
    """Per output in dB: what comes from its best source, against all else, noise included.

    Where sources arrive with echoes, any filter of one counts as that source. For ``TimeContrastiveICA``,
    so does any function of one.
    """
    S, Y = problem.S - problem.S.mean(axis=0), Y - Y.mean(axis=0)
    share = abs(Y.conj().T @ S) ** 2 / np.outer(np.vecdot(Y.T, Y.T).real, np.vecdot(S.T, S.T).real)
    if name == "TimeContrastiveICA":
        bins = (stats.rankdata(S, axis=0) * 30 / (len(S) + 1)).astype(int)
        share = np.maximum(share, [[explained(y, np.eye(30)[b]) for b in bins.T] for y in Y.T])
    elif problem.taps:
        lags = np.arange(8000 if len(S) > 8000 else len(S))[:, None] - np.arange(problem.taps + 1)
        share = np.array([[explained(y[: len(lags)], s[lags]) for s in S.T] for y in Y.T])
    share = share.max(axis=1).clip(1e-10, 1 - 1e-10)
    return 10 * np.log10(share / (1 - share))


def coverage(Y, S, report):
    """Whether each true crosstalk lies within 1.96 standard errors, among identifiable outputs."""
    Y = (Y - Y.mean(axis=0)) / Y.std(axis=0)
    gains = abs(np.linalg.lstsq(S - S.mean(axis=0), Y)[0].T)
    gains = gains[:, linear_sum_assignment(gains, maximize=True)[1]]
    judged = report.identifiable[:, None] & ~np.eye(len(gains), dtype=bool)
    return (gains < 1.96 * report.standard_error)[judged]


class Trial(NamedTuple):
    """``exact`` says that the data obeys the estimator's model."""

    name: str
    family: str
    sir: np.ndarray
    report: unmix.Diagnosis
    exact: bool
    covered: np.ndarray


def trial(name, family, seed, **options):
    """One fit and its diagnosis. None if the estimator refuses the data."""
    problem = FAMILIES[family](np.random.default_rng([seed, zlib.crc32(f"{family} {name}".encode())]))
    model, y = getattr(unmix, name)(), problem.y if name == "TimeContrastiveICA" else None
    if problem.n_components and "n_components" in model.get_params():
        model.set_params(n_components=problem.n_components)
    with warnings.catch_warnings(action="ignore"):
        try:
            Y = model.fit(problem.X, y).transform(problem.X)
        except ValueError:
            return None
        report = unmix.diagnose(model, problem.X, y, **options)
    square = problem.exact and model.is_linear and Y.shape == problem.S.shape
    covered = coverage(Y, problem.S, report) if square else np.empty(0, bool)
    exact = family in OWN_FAMILIES[name] if name in OWN_FAMILIES else problem.exact
    return Trial(name, family, true_sir(Y, problem, name), report, exact, covered)


class Tally(NamedTuple):
    """Counts of components. ``right`` ones count only where the model holds."""

    components: int
    wrong: int
    trusted: int
    falsely_trusted: int
    right: int
    right_and_trusted: int
    coverage: float

    @classmethod
    def of(cls, trials):
        sir, trusted = np.hstack([t.sir for t in trials]), np.hstack([t.report.trusted for t in trials])
        wrong, right = sir < WRONG, np.hstack([(t.sir > RIGHT) & t.exact for t in trials])
        covered = np.hstack([t.covered for t in trials])
        counts = (int(mask.sum()) for mask in (wrong, trusted, wrong & trusted, right, right & trusted))
        return cls(len(sir), *counts, covered.mean() if len(covered) else np.nan)

    def cells(self):
        return (
            f"{self.components:,}",
            f"{self.wrong:,}",
            f"{self.falsely_trusted} of {self.trusted:,} ({self.falsely_trusted / max(self.trusted, 1):.1%})",
            f"{self.right_and_trusted / self.right:.0%} of {self.right:,}" if self.right else "",
            "" if np.isnan(self.coverage) else f"{self.coverage:.0%}",
        )


def draws_for(name, family):
    if name in OWN_FAMILIES:
        return 8 if family in OWN_FAMILIES[name] else int(family in SHARED_FAMILIES)
    return 30 if name == "ICA" else 3


def trials_of(name, first_seed):
    drawn = (trial(name, f, first_seed + k) for f in FAMILIES for k in range(draws_for(name, f)))
    return [found for found in drawn if found]


def print_tallies(trials):
    header = ["Components", "Under 7 dB", "Trusted, yet under 7 dB", "Over 20 dB, trusted", "Coverage"]
    for title, key, names in (
        ("Families that the rules were set on", "family", TUNED),
        ("Other families", "family", FRESH),
        ("Estimators", "name", ESTIMATORS),
    ):
        groups = {name: [t for t in trials if getattr(t, key) == name] for name in names}
        groups["**all**"] = [t for group in groups.values() for t in group]
        rows = ((name, *Tally.of(group).cells()) for name, group in groups.items() if group)
        print_table(title, ["", *header], rows)


def draw(trials):
    import matplotlib.pyplot as plt

    trials = [t for t in trials if t.name == "ICA"]
    true, expected = np.hstack([t.sir for t in trials]), np.hstack([t.report.expected_sir for t in trials])
    trusted = np.hstack([t.report.trusted for t in trials])
    figure, axes = plt.subplots(figsize=(5.2, 3.8), layout="constrained")
    for chosen, colour, label in ((trusted, "tab:blue", "trusted"), (~trusted, "tab:orange", "not trusted")):
        axes.scatter(expected[chosen], true[chosen], s=5, color=colour, alpha=0.5, linewidths=0, label=label)
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    axes.axhline(WRONG, color="grey", linewidth=0.8, linestyle=":")
    axes.set(xlabel="expected SIR, dB", ylabel="true SIR, dB", xlim=(-10, 55), ylim=(-10, 55))
    axes.legend(markerscale=3, frameon=False, loc="upper left")
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "calibration.png", dpi=100)


# Three sources whose variance is 1 in the population, and not in each sample
UNIT_SOURCES = {
    "Laplace, 2,000": lambda rng: rng.laplace(0, 0.5**0.5, (2000, 3)),
    "Laplace, 200": lambda rng: rng.laplace(0, 0.5**0.5, (200, 3)),
    "t(5), 500": lambda rng: rng.standard_t(5, (500, 3)) * 0.6**0.5,
    "exponential, 500": lambda rng: rng.exponential(size=(500, 3)),
    "binary, 1,000": lambda rng: rng.choice([-1.0, 1.0], (1000, 3)),
    "sparse, 2,000": lambda rng: rng.normal(0, 10**0.5, (2000, 3)) * (rng.random((2000, 3)) < 0.1),
    "AR(1), 3,000": lambda rng: autoregressions(rng.laplace(0, 0.6 * 0.5**0.5, (3000, 3)), 0.8),
}


def interval_coverage(name, sources, seeds, **options):
    """How often the finite 95% intervals hold the true entry: of ``mixing_``, and of ``components_``."""
    held = []
    for rng in map(np.random.default_rng, seeds):
        A = make_mixing(3, 3, 3, rng)
        X = UNIT_SOURCES[sources](rng) @ A.T
        with warnings.catch_warnings(action="ignore"):
            model = getattr(unmix, name)().fit(X)
        gains = model.components_ @ A
        rows, order = linear_sum_assignment(abs(gains), maximize=True)
        A = A[:, order] * np.sign(gains[rows, order])
        intervals = unmix.confidence_intervals(model, X, **options)
        pairs = zip(intervals, (A, np.linalg.inv(A)), strict=True)
        held.append([np.where(np.isinf(low), np.nan, (low < M) & (high > M)) for (low, high, _), M in pairs])
    return np.nanmean(held, axis=(0, 2, 3))


def print_intervals(first_seed):
    cases = [("ICA", sources, None) for sources in UNIT_SOURCES]
    cases += [("FastICA", "Laplace, 2,000", None), ("ICA", "Laplace, 2,000", 40)]
    seeds = range(first_seed, first_seed + 100)
    rows = (
        (sources, name, count or 0, *100 * interval_coverage(name, sources, seeds, n_resamples=count))
        for name, sources, count in cases
    )
    print_table(
        "95% intervals", ["Sources, samples", "Estimator", "Refits", "mixing_, %", "components_, %"], rows
    )


def main(first_seed=7000):
    trials = [found for name in ESTIMATORS for found in trials_of(name, first_seed)]
    print_tallies(trials)
    draw(trials)
    print_intervals(first_seed)


if __name__ == "__main__":
    main()
