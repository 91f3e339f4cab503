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
from .harness import DATA, print_table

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
            X, S, A = make.overcomplete(seed, kinds, m, n, N, 0.8 if (m, n) in ((4, 6), (8, 20)) else 0.9)
            fit, model = once(unmix.OvercompleteICA(n).fit, X)
            linear = make.mcc(model.set_params(recovery="pseudo-inverse").transform(X[:20_000]), S[:20_000])
            recovery, sparse = once(model.set_params(recovery="sparse").transform, X[:20_000])
            counted = unmix.OvercompleteICA().fit(X).n_components_ == n
            scores = make.angle(model.mixing_, A), linear, make.mcc(sparse, S[:20_000])
            rows.append([*scores, 1000 * fit, 1000 * recovery, counted])
        cells = medians(np.array(rows)[:, :5], [ANGLE, "{:.3f}", MCC, MILLISECONDS, MILLISECONDS])
        right = sum(r[-1] for r in rows)
        return [" and ".join(kinds), f"{m} x {n} x {N:,}", *cells, f"{right} of {len(rows)}"]

    cases = [
        *((["sparse"], m, n, 20_000) for m, n in ((2, 3), (3, 6), (4, 8))),
        (["sparse"], 4, 6, 50_000),
        (["sparse"], 8, 20, 200_000),
        (["uniform", "laplace"], 4, 6, 50_000),
        (["laplace"], 2, 3, 50_000),
        (["laplace"], 3, 4, 50_000),
    ]
    header = ["Sources", "Channels x sources x samples", "Angle", "MCC, pseudo-inverse", "MCC, sparse"]
    print_table(
        "Overcomplete", [*header, "Fit, ms", "Sparse recovery, ms", "Count right"], (row(*c) for c in cases)
    )


def voices():
    if not (DATA / "audio").exists():
        return

    def row(degrees, noise):
        X, S, A = make.panned(make.speech(DATA), degrees)
        X += noise * np.random.default_rng(SEEDS[0]).normal(size=X.shape)
        seconds, Y = once((model := unmix.OvercompleteICA(3)).fit_transform, X)
        linear = model.set_params(recovery="pseudo-inverse").transform(X)
        squares = np.array([match_sources(estimate, S).correlation for estimate in (linear, Y)]) ** 2
        ratios = np.mean(10 * np.log10(squares / (1 - squares)), axis=1)
        count = unmix.OvercompleteICA().fit(X).n_components_
        return [
            degrees,
            f"{noise:.0%}",
            count,
            make.angle(model.mixing_, A),
            *ratios.tolist(),
            1000 * seconds,
        ]

    cases = ((20, 40, 80), 0), ((5, 55, 85), 0), ((35, 45, 55), 0), ((20, 40, 80), 0.1)
    header = [
        "Degrees",
        "Noise",
        "Count",
        "Angle",
        "Pseudo-inverse, dB",
        "Sparse, dB",
        "Fit and transform, ms",
    ]
    print_table("Three voices in stereo", header, (row(*case) for case in cases))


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


def hard_cases():
    """How often a fit is right, and how often it is wrong without saying so."""

    def distorted(law, n, bend):
        def draw(seed):
            X, S = make.post_nonlinear(seed, n, 3000, kinds=[law], distort=bend)
            return unmix.PostNonlinearICA().fit(X), X, S

        return draw

    def shifted(law):
        def draw(seed):
            X, S, labels = make.shifted(seed, law)
            return unmix.TimeContrastiveICA().fit(X, labels), X, S

        return draw

    def row(name, draw):
        correlations, marked = [], []
        for model, X, S in map(draw, SEEDS):
            order, _, correlation = match_sources(model.transform(X), S)
            correlations += list(correlation)
            marked += list(~model.identifiable_[order])
        right, marked = np.array(correlations) > 0.95, np.array(marked)
        shares = (f"{np.mean(share):.0%}" for share in (right, ~right & marked, ~right & ~marked))
        return [name, *medians(np.c_[correlations], [MCC]), *shares]

    cases = {
        "`PostNonlinearICA`: 2 exponential sources, no distortion": distorted("exponential", 2, False),
        "`PostNonlinearICA`: 3 exponential sources": distorted("exponential", 3, True),
        "`PostNonlinearICA`: 3 sparse sources": distorted("sparse", 3, True),
        "`TimeContrastiveICA`: 3 Laplace sources whose means alone vary": shifted("laplace"),
        "`TimeContrastiveICA`: 3 Gaussian sources whose means alone vary": shifted("gaussian"),
    }
    print_table(
        "Hard cases",
        ["Case", "Correlation", "Right", "Wrong, marked", "Wrong, unmarked"],
        map(row, cases, cases.values()),
    )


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
    "voices": voices,
    "post-nonlinear": partial(post_nonlinear, NONLINEAR_CASES, SEEDS),
    "known-form": known_form,
    "hard-cases": hard_cases,
    "time-contrastive-3": partial(time_contrastive, [(3, 0), (3, 0.1)], SEEDS[:10]),
    "time-contrastive-5": partial(time_contrastive, [(5, 0), (5, 0.1)], SEEDS[:10]),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
