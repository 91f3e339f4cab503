"""Speed and accuracy of joint diagonalization and of the estimators built on it.

Run as ``python -m benchmarks.jointdiag [PART ...]``; the parts are the keys of ``PARTS``.
"""

import sys
import tracemalloc
import warnings
from functools import partial

import numpy as np
from scipy.signal import lfilter

import unmix
from unmix import jointdiag
from unmix.datasets import make_mixture, sample
from unmix.metrics import amari_error, sir

from .harness import DATA, print_table, timed

SEED = 7000


def complex_normal(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def covariances(rng, count, n, orthogonal):
    """Sample covariances, of 10 n samples each, of sources whose variances differ from one to the next."""
    A = rng.standard_normal((n, n))
    S = rng.standard_normal((count, n, 10 * n)) * np.sqrt(rng.uniform(0.05, 1, (count, n, 1)))
    X = (np.linalg.qr(A).Q if orthogonal else A) @ S
    return X @ X.mT / (10 * n)


def off_diagonal(B, C):
    return ((B @ C @ B.T)[:, ~np.eye(len(B), dtype=bool)] ** 2).sum()


def off_diagonal_scaled(B, C):
    """The criterion of uwedge, which gives the first matrix a unit diagonal."""
    return off_diagonal(B / np.sqrt(np.diag(B @ C[0] @ B.T))[:, None], C)


def solvers(sizes=((10, 8), (100, 64))):
    from pyriemann.geometry.ajd import ajd_pham, rjd, uwedge
    from qndiag import qndiag

    contests = [
        ("rjd", lambda C: rjd(C)[0].T, jointdiag.unitary_diagonalize, off_diagonal),
        ("ajd_pham", lambda C: ajd_pham(C)[0], jointdiag.pham_diagonalize, jointdiag.pham_criterion),
        ("qndiag", lambda C: qndiag(C)[0], jointdiag.pham_diagonalize, jointdiag.pham_criterion),
        ("uwedge", lambda C: uwedge(C)[0], jointdiag.joint_diagonalize, off_diagonal_scaled),
    ]

    def rows():
        for count, n in sizes:
            for name, peer, ours, criterion in contests:
                slow = n > 8 and name in ("rjd", "ajd_pham")
                results = []
                for draw in range(1 if slow else 5 if n > 8 else 21):
                    C = covariances(np.random.default_rng(SEED + draw), count, n, orthogonal=name == "rjd")
                    theirs, B = timed(peer, C, repeats=1 if slow else 3, warm_up=not slow)
                    seconds, result = timed(ours, C)
                    excess = criterion(result.diagonalizer, C) / criterion(B, C) - 1
                    results.append((1000 * theirs, 1000 * seconds, theirs / seconds, excess))
                *medians, _ = np.median(results, axis=0)
                yield f"{count} of {n} x {n}", name, *medians, max(result[-1] for result in results)

    header = ["Matrices", "Peer", "Peer, ms", "unmix, ms", "Ratio", "Criterion, ours / peer's - 1"]
    print_table("Diagonalizers", header, rows())


def coloured(rng, n_samples, coefficients):
    noise = rng.standard_normal((len(coefficients), n_samples + 500))
    series = [lfilter([np.sqrt(1 - a * a)], [1, -a], e) for a, e in zip(coefficients, noise, strict=True)]
    return np.transpose(series)[500:]


def changing(rng, n_samples, n):
    return rng.standard_normal((n_samples, n)) * np.repeat(
        rng.uniform(0.3, 2, (10, n)), n_samples // 10, axis=0
    )


def independent(rng, n_samples, letters):
    return np.column_stack([sample(letter, n_samples, rng) for letter in letters])


def qpsk(rng, n_samples):
    return 1j ** rng.integers(4, size=n_samples)


def bpsk(rng, n_samples):
    return rng.choice([-1, 1], n_samples)


def equal_circularity(rng):
    u, v = coloured(rng, 20_000, [0.9, 0.7, 0.3]), coloured(rng, 20_000, [-0.8, 0.7, 0.9])
    return np.sqrt(0.8) * u + 1j * np.sqrt(0.2) * v


def non_circular(rng, circularities=(0.9, 0.5, 0.1)):
    (u, v), c = rng.standard_normal((2, 20_000, len(circularities))), np.array(circularities)
    return np.sqrt(1 + c) * u + 1j * np.sqrt(1 - c) * v


def modulated(rng):
    rectangle = rng.uniform(-1, 1, 5000) + 0.5j * rng.uniform(-1, 1, 5000)
    heavy = complex_normal(rng, 5000) * np.sqrt(rng.exponential(size=5000))
    return np.column_stack([bpsk(rng, 5000), qpsk(rng, 5000), rectangle, heavy])


def folded(rng, folds):
    """Three sources with the modulus of circular Gaussian noise, whose phase takes so many values."""
    return abs(complex_normal(rng, 5000, 3)) * np.exp(
        2j * np.pi * rng.integers(folds, size=(5000, 3)) / folds
    )


def volatile(rng):
    """White, and Gaussian at any one time."""
    return coloured(rng, 5000, [0.5] * 3) * bpsk(rng, (5000, 3))


def mixed(rng, S):
    n = S.shape[1]
    A = complex_normal(rng, n, n) if S.dtype.kind == "c" else rng.standard_normal((n, n))
    return S / S.std(axis=0) @ A.T, A


def fits(model, sources, runs):
    """For each run, the normalized error, and the share of components that are reported as mixed."""
    for run in range(runs):
        rng = np.random.default_rng(SEED + run)
        X, A = mixed(rng, sources(rng))
        model.fit(X)
        yield (
            amari_error(model.components_, A, normalize=True),
            1 - np.mean(getattr(model, "identifiable_", 1)),
        )


def accuracy():
    both = ["covariance", "pseudo-covariance", "lagged-covariance", "lagged-pseudo-covariance"]
    experiments = {
        "Equal circularity": (
            equal_circularity,
            [
                unmix.SUT(),
                unmix.PUT(),
                unmix.PUT(lag=0, pseudo_lag=1),
                unmix.JointDiagonalizationBSS(statistics=both, lags=1),
            ],
        ),
        "Non-circular": (non_circular, [unmix.SUT()]),
        "Coloured": (lambda rng: coloured(rng, 5000, [0.9, 0.5, 0, -0.6]), [unmix.SOBI(), unmix.AMUSE()]),
        "Non-stationary": (lambda rng: changing(rng, 5000, 4), [unmix.NonstationaryBSS()]),
        "Non-Gaussian": (
            lambda rng: np.column_stack([independent(rng, 5000, "ceb"), bpsk(rng, 5000)]),
            [unmix.JADE()],
        ),
        "Modulated": (modulated, [unmix.JADE(), unmix.FastICA()]),
        "3-fold symmetry": (lambda rng: folded(rng, 3), [unmix.JADE()]),
        "4-fold symmetry": (lambda rng: folded(rng, 4), [unmix.JADE()]),
        "Clustered volatility": (volatile, [unmix.JADE()]),
        "One of each": (
            lambda rng: np.hstack(
                [coloured(rng, 5000, [0.8]), changing(rng, 5000, 1), independent(rng, 5000, "cu")]
            ),
            [unmix.SOBI(), unmix.NonstationaryBSS(), unmix.JADE()],
        ),
    }

    def rows():
        for title, (sources, models) in experiments.items():
            for model in [*models, unmix.JointDiagonalizationBSS()]:
                errors, flagged = np.transpose(list(fits(model, sources, 20)))
                name = " ".join(repr(model).split()).replace(repr(both), "...")
                yield (
                    title,
                    f"`{name}`",
                    f"{np.median(errors):.4f}",
                    f"{errors.max():.4f}",
                    f"{flagged.mean():.0%}",
                )

    print_table("Accuracy", ["Sources", "Estimator", "Median", "Worst", "Reported as mixed"], rows())


def verdicts():
    cases = [
        ("Two white Gaussians", unmix.JADE(), lambda rng: independent(rng, 5000, "uubc")),
        ("Two AR(0.9) series", unmix.SOBI(), lambda rng: coloured(rng, 5000, [0.9, 0.9, 0.3, -0.5])),
        ("Two AR(0.9) series", unmix.AMUSE(), lambda rng: coloured(rng, 5000, [0.9, 0.9, 0.3, -0.5])),
        ("Two of circularity 0.5", unmix.SUT(), lambda rng: non_circular(rng, (0.5, 0.5, 0.9, 0.1))),
        (
            "Two stationary sources",
            unmix.NonstationaryBSS(),
            lambda rng: np.hstack([independent(rng, 5000, "uu"), changing(rng, 5000, 2)]),
        ),
        (
            "Two white Gaussians",
            unmix.JointDiagonalizationBSS(),
            lambda rng: np.hstack([independent(rng, 5000, "uub"), coloured(rng, 5000, [0.7])]),
        ),
    ]

    def rows():
        for title, model, sources in cases:
            counts = np.array([4 * share for _, share in fits(model, sources, 200)])
            yield (
                title,
                f"`{model}`",
                *(f"{chosen.mean():.1%}" for chosen in (counts == 2, counts < 2, counts > 2)),
            )

    print_table("Verdicts", ["Alike, of four sources", "Estimator", "Two named", "None", "More"], rows())


def radio():
    if not (path := DATA / "radio" / "modes1.cu8").exists():
        return
    capture = (np.fromfile(path, np.uint8) - 127.5).view(complex)
    models = [unmix.FastICA(), unmix.JADE(), unmix.JointDiagonalizationBSS()]
    worst = np.empty((50, len(models)))
    for run, row in enumerate(worst):
        rng = np.random.default_rng(SEED + run)
        S = np.column_stack([capture, qpsk(rng, len(capture)), bpsk(rng, len(capture))])
        X, _ = mixed(rng, S)
        row[:] = [sir(model.fit_transform(X), S).min() for model in models]
    rows = [(f"`{model}`", np.median(dB), dB.min()) for model, dB in zip(models, worst.T, strict=True)]
    print_table("SIR of the worst source, dB", ["Estimator", "Median of 50 mixings", "Lowest"], rows)


def estimators():
    from pyriemann.geometry.ajd import rjd
    from qndiag import qndiag
    from sklearn.decomposition import FastICA

    def whitened(X):
        Z = X - X.mean(axis=0)
        white = np.linalg.inv(np.linalg.cholesky(Z.T @ Z / len(Z)))
        return Z @ white.T, white

    def with_rjd(X):
        Z, white = whitened(X)
        lagged = np.array([Z[lag:].T @ Z[:-lag] / (len(Z) - lag) for lag in range(1, 13)])
        return rjd(lagged + lagged.mT)[0].T @ white

    def with_qndiag(X):
        Z, white = whitened(X)
        windows = np.array_split(Z, min(len(Z) // max(100, 10 * Z.shape[1]), 200))
        return qndiag(np.array([z.T @ z / len(z) for z in windows]))[0] @ white

    def non_gaussian(rng, n_samples, n):
        return make_mixture(n, n_samples, random_state=rng).sources

    def with_fastica(X):
        return FastICA(random_state=0).fit(X).components_

    def ours(model, X):
        return model.fit(X).components_

    contests = [
        (unmix.JADE(), "scikit-learn's FastICA", with_fastica, non_gaussian),
        (unmix.JointDiagonalizationBSS(), "scikit-learn's FastICA", with_fastica, non_gaussian),
        (
            unmix.SOBI(),
            "NumPy and rjd",
            with_rjd,
            lambda rng, N, n: coloured(rng, N, np.linspace(-0.9, 0.9, n)),
        ),
        (unmix.NonstationaryBSS(), "NumPy and qndiag", with_qndiag, changing),
    ]

    def rows():
        for n, n_samples in (8, 10_000), (32, 100_000):
            for model, name, peer, sources in contests:
                results = []
                for draw in range(3):
                    rng = np.random.default_rng(SEED + draw)
                    X, A = mixed(rng, sources(rng, n_samples, n))
                    theirs, W = timed(peer, X, repeats=9 if n == 8 else 1, warm_up=n == 8)
                    seconds, V = timed(partial(ours, model), X, repeats=9 if n == 8 else 3)
                    errors = [
                        amari_error(U / (X @ U.T).std(axis=0)[:, None], A, normalize=True) for U in (V, W)
                    ]
                    results.append((1000 * seconds, errors[0], 1000 * theirs, errors[1]))
                tracemalloc.start()
                model.fit(X)
                peak = tracemalloc.get_traced_memory()[1] / 1e6
                tracemalloc.stop()
                medians = np.median(results, axis=0)
                yield f"{n} x {n_samples:,}", f"`{model}`", *medians[:2], peak, name, *medians[2:]

    print_table("Estimators", ["Size", "Estimator", "ms", "Error", "Peak MB", "Peer", "ms", "Error"], rows())


PARTS = {part.__name__: part for part in (solvers, estimators, accuracy, verdicts, radio)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
