"""Accuracy and speed of the noisy, overcomplete and nonlinear models.

Run ``python -m benchmarks.models [PART ...]``, where the parts are the keys of ``PARTS``.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
from sklearn.decomposition import FastICA

import unmix
from unmix.metrics import match_sources

from . import model_data as make
from .harness import print_table

SEEDS = range(100, 112)


def fastica(n):
    return FastICA(n, random_state=0)


def once(function, *args):
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def medians(rows, formats):
    """The median of each column; a format with three fields also shows the range."""
    return [
        form.format(np.median(c), min(c), max(c)) for form, c in zip(formats, np.transpose(rows), strict=True)
    ]


ANGLE, MCC, MILLISECONDS = "{:.1f} ({:.1f}-{:.1f})", "{:.3f} ({:.3f}-{:.3f})", "{:.1f}"


def noisy():
    def row(m, n, N, name, estimator):
        rows = []
        for seed in SEEDS:
            X, S, A, noise = make.noisy(seed, m, n, N)
            seconds, model = once(estimator.fit, X)
            error = np.mean(abs(getattr(model, "noise_variance_", np.nan) - noise) / X.var(axis=0))
            rows.append(
                [make.angle(model.mixing_, A), make.mcc(model.transform(X), S), error, 1000 * seconds]
            )
        cells = medians(rows, [ANGLE, "{:.3f}", "{:.3f}", MILLISECONDS])
        return [f"{m} x {n} x {N:,}", name, *(cell.replace("nan", "-") for cell in cells)]

    def rows():
        for m, n, N in (3, 3, 5000), (5, 3, 5000), (16, 10, 50_000), (64, 32, 100_000):
            yield row(m, n, N, "FastICA", fastica(n))
            yield row(m, n, N, "`ICA`", unmix.ICA(n))
            for route in ("cumulant", "likelihood") if n == 3 else ("cumulant",):
                yield row(m, n, N, f"`NoisyICA`, {route}", unmix.NoisyICA(n, route=route))

    print_table(
        "Noise", ["Channels x sources x samples", "Method", "Angle", "MCC", "Noise error", "Fit, ms"], rows()
    )


def overcomplete():
    def row(kinds, m, n, N):
        rows = []
        for seed in SEEDS:
            X, S, A = make.overcomplete(seed, kinds, m, n, N)
            fit, model = once(unmix.OvercompleteICA(n).fit, X)
            linear = make.mcc(model.transform(X[:20_000]), S[:20_000])
            recovery, sparse = once(model.set_params(recovery="sparse").transform, X[:20_000])
            counted = unmix.OvercompleteICA().fit(X).n_components_ == n
            scores = make.angle(model.mixing_, A), linear, make.mcc(sparse, S[:20_000])
            rows.append([*scores, 1000 * fit, 1000 * recovery, counted])
        cells = medians(np.array(rows)[:, :5], [ANGLE, "{:.3f}", MCC, MILLISECONDS, MILLISECONDS])
        return [
            " and ".join(kinds),
            f"{m} x {n} x {N:,}",
            *cells,
            f"{sum(r[-1] for r in rows)} of {len(rows)}",
        ]

    cases = [(["sparse"], 4, 6, 50_000), (["uniform", "laplace"], 4, 6, 50_000), (["sparse"], 8, 20, 200_000)]
    header = ["Sources", "Channels x sources x samples", "Angle", "MCC, pseudo-inverse", "MCC, sparse"]
    print_table(
        "Overcomplete", [*header, "Fit, ms", "Sparse recovery, ms", "Count right"], (row(*c) for c in cases)
    )


def nonlinear(title, estimator, mixture, cases, seeds):
    def row(n, noise):
        rows = []
        for seed in seeds:
            X, S, *labels = mixture(seed, n, noise=noise)
            seconds, model = once(estimator.fit, X[::2], *(y[::2] for y in labels))
            scores = [make.mcc(m.transform(X[1::2]), S[1::2]) for m in (fastica(n).fit(X[::2]), model)]
            rows.append([*scores, seconds])
        return [n, f"{noise:.0%}", *medians(rows, ["{:.2f}", "{:.4f} ({:.3f}-{:.3f})", "{:.3f}"])]

    print_table(title, ["Sources", "Noise", "FastICA, MCC", "MCC", "Fit, s"], (row(*case) for case in cases))


def known_form():
    def row(function, n, m, noise):
        rows = []
        for seed in SEEDS:
            X, S, theta, guess = make.known_form(seed, function, n, m, 4000, noise)
            seconds, model = once(unmix.NoisyNonlinearICA(function, guess, n).fit, X[::2])
            order, sign, correlation = match_sources(model.transform(X[1::2]), S[1::2])
            errors = abs(model.theta_[order] * sign[:, None] - theta[:n])
            linear = make.mcc(unmix.ICA(n).fit(X[::2]).transform(X[1::2]), S[1::2])
            covered = np.mean(errors < 1.96 * model.theta_errors_[order])
            rows.append([linear, correlation.mean(), errors.max(), seconds, covered])
        cells = medians(np.array(rows)[:, :4], ["{:.3f}", MCC, "{:.3f}", "{:.2f}"])
        return [function.__name__, f"{m} x {n}", f"{noise:.0%}", *cells, f"{np.mean(rows, axis=0)[4]:.0%}"]

    forms = (make.linear_quadratic, 2, 2), (make.linear_quadratic, 2, 3), (make.saturating, 3, 5)
    header = ["f", "Channels x sources", "Noise", "`ICA`, MCC", "MCC", "Error of theta", "Fit, s", "Covered"]
    print_table("A known form", header, (row(*form, noise) for form in forms for noise in (0.03, 0.3)))


NONLINEAR_CASES = [(3, 0), (3, 0.01), (3, 0.1), (5, 0), (5, 0.01), (5, 0.1)]
post_nonlinear = partial(nonlinear, "Post-nonlinear", unmix.PostNonlinearICA(), make.post_nonlinear)
time_contrastive = partial(nonlinear, "Time-contrastive", unmix.TimeContrastiveICA(), make.segmented)
PARTS = {
    "noisy": noisy,
    "overcomplete": overcomplete,
    "post-nonlinear": partial(post_nonlinear, NONLINEAR_CASES, SEEDS),
    "known-form": known_form,
    "time-contrastive-3": partial(time_contrastive, [(3, 0), (3, 0.1)], SEEDS[:10]),
    "time-contrastive-5": partial(time_contrastive, [(5, 0), (5, 0.1)], SEEDS[:10]),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
