"""The classical estimators and the information measures, beside their peers and their known errors.

Run ``python -m benchmarks.classical [PART ...]``; without a part, all of them.
"""

import sys
import warnings
from functools import partial

import numpy as np
from scipy import stats
from scipy.signal import lfilter
from sklearn import decomposition

import unmix
from unmix import information as info
from unmix._utils.linalg import inverse_root
from unmix.datasets import DISTRIBUTIONS, make_mixture
from unmix.metrics import amari_error, match_sources, mutual_information_reduction

from .harness import DATA, print_table, timed

SEED = 77_000  # none of these seeds was used to choose a constant
RECORDINGS = ("eeglab_data.set", "bci2000_64ch.edf")
LAWS = {
    "normal": stats.Normal(),
    "Laplace": stats.make_distribution(stats.laplace)(),
    "lognormal": stats.exp(stats.Normal()),
    "uniform": stats.Uniform(a=0, b=1),
    "mixture": stats.Mixture([stats.Normal(), stats.Normal(mu=4, sigma=2)], weights=[0.4, 0.6]),
}


def error(model, mixture, **scaling):
    return amari_error(model.fit(mixture[0]).components_, mixture[2], **scaling)


def fastica():
    def row(n, N, draws, **arguments):
        results = []
        for draw in range(draws):
            X, _, A, _ = make_mixture(n, N, random_state=SEED + draw)
            ours, model = timed(unmix.FastICA(**arguments).fit, X)
            peer = decomposition.FastICA(random_state=0, **arguments)
            theirs, _ = timed(peer.fit, X, repeats=3 if n < 32 else 1, warm_up=n < 32)
            errors = (100 * amari_error(each.components_, A) for each in (model, peer))
            results.append([1e3 * ours, 1e3 * theirs, theirs / ours, *errors])
        return [f"{n} x {N:,}" + ", deflation" * bool(arguments), *np.median(results, axis=0).tolist()]

    rows = [
        partial(row, *size) for size in [(2, 1000, 9), (8, 10_000, 9), (32, 100_000, 3), (64, 300_000, 3)]
    ]
    rows.append(partial(row, 8, 10_000, 9, algorithm="deflation"))
    header = ["Sources x samples", "unmix, ms", "scikit-learn, ms", "Ratio", "Error", "scikit-learn's error"]
    print_table("FastICA", header, (each() for each in rows))


def _eeg(name):
    import mne

    raw = mne.io.read_raw(DATA / "eeg" / name, preload=True, verbose="error")
    return raw.filter(1, None, verbose="error").get_data()


def _infomax_row(name, extended):
    from mne.preprocessing import infomax
    from picard import picard

    channels = _eeg(name)
    X = np.ascontiguousarray(channels.T)
    ours, model = timed(unmix.Infomax(extended=extended).fit, X)
    solve = partial(picard, ortho=False, extended=extended, w_init=np.eye(len(channels)))
    picards, (K, W, Y) = timed(solve, channels, repeats=1, warm_up=False)
    solve = partial(infomax, extended=extended, rng=0, verbose="error")
    mnes, V = timed(solve, (X - X.mean(axis=0)) @ K.T, repeats=1, warm_up=False)
    exact, twin = timed(unmix.Infomax(extended=extended, components_init=K).fit, X, repeats=1, warm_up=False)
    same = np.count_nonzero(match_sources(twin.transform(X), Y.T).correlation > 0.999)
    sphered = mutual_information_reduction(inverse_root(np.cov(channels)), X)
    gains = (mutual_information_reduction(M, X) - sphered for M in (model.components_, W @ K, V @ K))
    return [
        f"{name}, {'extended' if extended else 'plain'}",
        ours,
        f"{picards:.3g} ({picards / ours:.0f} x)",
        f"{mnes:.3g} ({mnes / ours:.0f} x)",
        " / ".join(f"{gain:.2f}" for gain in gains),
        f"{same} of {len(K)}, in {exact:.2g} s",
    ]


def infomax(names=RECORDINGS):
    if DATA.is_dir():
        header = [
            "Recording",
            "unmix, s",
            "Picard, s",
            "MNE, s",
            "Gain: unmix / Picard / MNE",
            "From Picard's start",
        ]
        print_table("Infomax", header, (_infomax_row(name, form) for name in names for form in (False, True)))


def accuracy():
    pairs = [make_mixture(DISTRIBUTIONS[k % 18] * 2, 1000, random_state=SEED + k) for k in range(18 * 20)]
    eights = [make_mixture(8, 4000, random_state=SEED + k) for k in range(30)]
    models = [
        unmix.KernelICA(bandwidth=0.5, regularization=0.002),
        unmix.KernelICA(contrast="kcca"),
        unmix.ProjectionPursuit(index="cumulant"),
    ]
    rows = (
        [f"`{m}`", *(100 * np.mean([error(m, x) for x in work]) for work in (pairs, eights))] for m in models
    )
    print_table("Accuracy", ["Estimator", "Pairs", "Eights"], rows)


def scaling():
    def milliseconds(model, N):
        return 1e3 * timed(model.fit, make_mixture("bcek", N, random_state=SEED).X)[0]

    sizes = (1000, 10_000, 100_000, 1_000_000)
    models = (unmix.KernelICA(), unmix.ProjectionPursuit(), unmix.FOBI())
    rows = ([f"`{model}`", *(milliseconds(model, N) for N in sizes)] for model in models)
    print_table("Milliseconds for four sources", ["Samples", *(f"{N:,}" for N in sizes)], rows)


def _mixed(S, rng, n_channels=None, condition=3):
    n = S.shape[1]
    left, right = (stats.ortho_group.rvs(size, random_state=rng)[:, :n] for size in (n_channels or n, n))
    A = left * np.geomspace(1, 1 / condition, n) @ right
    return (S := stats.zscore(S)) @ A.T, S, A


def experiments():
    def sources(letters, N, rng):
        return make_mixture(letters, N, random_state=rng).sources

    def cases(make, **mixing):
        return [_mixed(make(rng), rng, **mixing) for rng in np.random.default_rng(SEED).spawn(20)]

    square, tall = (cases(partial(sources, "ccbb", 3000), n_channels=m) for m in (4, 8))
    shapes = cases(lambda rng: np.c_[sources("ceb", 5000, rng), LAWS["mixture"].sample(5000, rng=rng)])
    skewed = cases(lambda rng: (rng.random((1000, 2)) < 0.2113) + rng.normal(0, 0.25, (1000, 2)), condition=2)
    pursuits = [
        unmix.ProjectionPursuit(index=index, algorithm=algorithm)
        for index in ("cumulant", "logcosh", "negentropy", "fisher")
        for algorithm in ("parallel", "deflation")
    ]
    works = [
        ("Flat and peaked", square, [unmix.FastICA(), unmix.Infomax(), unmix.Infomax(extended=False)]),
        ("Four shapes", shapes, pursuits),
        ("No kurtosis", skewed, [unmix.FastICA(), unmix.KernelICA(), unmix.KernelICA(contrast="kcca")]),
    ]
    rows = (
        [name, f"`{model}`", float(np.median([error(model, case, normalize=True) for case in work]))]
        for name, work, models in works
        for model in models
    )
    print_table("Small experiments", ["Sources", "Estimator", "Median Amari index"], rows)
    match = [match_sources(unmix.FastICA().fit_transform(X), S).correlation.mean() for X, S, _ in tall]
    print(
        f"\nFastICA on eight channels of the flat and peaked sources: mean correlation {np.median(match):.4f}"
    )


def dimension():
    def rate(runs, k, **method):
        mixtures = (make_mixture("cebuuu", 2000, random_state=SEED + run).X for run in range(runs))
        pvalues = [
            info.dimension_test(X, k, random_state=run, **method).pvalue for run, X in enumerate(mixtures)
        ]
        return 100 * np.mean(np.less_equal(pvalues, 0.05))

    rows = [
        *(
            [f"{name}, 600 runs", *(rate(600, k, method=name) for k in (2, 3, 4))]
            for name in ("deflation", "asymptotic")
        ),
        ["bootstrap, 150 runs", *(rate(150, k, method="bootstrap", n_resamples=59) for k in (2, 3, 4))],
    ]
    print_table("Rejections at the 5% level, in %", ["Test", "k = 2", "k = 3 (true)", "k = 4"], rows)


def _series(rng, pole, shape):
    return lfilter([1], [1, -pole], rng.normal(size=(shape[0] + 500, *shape[1:])), axis=0)[500:]


def counting(runs=100, N=5000):
    t = np.arange(N)
    cases = {
        "Uniform, exponential, Laplace": (3, lambda rng: make_mixture("cebuuu", N, random_state=rng).sources),
        "t(1.5), uniform, Laplace": (
            3,
            lambda rng: np.c_[rng.standard_t(1.5, N), make_mixture("cbuuu", N, random_state=rng).sources],
        ),
        "t(1.5)": (1, lambda rng: np.c_[rng.standard_t(1.5, N), rng.normal(size=(N, 3))]),
        "None: AR(1) at 0.9": (0, lambda rng: _series(rng, 0.9, (N, 4))),
        "None: AR(1) at 0.99, 0.9, 0.5, 0": (
            0,
            lambda rng: np.transpose([_series(rng, a, (N,)) for a in (0.99, 0.9, 0.5, 0)]),
        ),
        "Uniform, beside AR(1) at 0.99": (
            1,
            lambda rng: np.c_[rng.uniform(size=N), _series(rng, 0.99, (N, 2))],
        ),
        "A sine and a square wave": (
            2,
            lambda rng: np.c_[np.sin(t / 9), np.sign(np.sin(t / 23)), rng.normal(size=(N, 2))],
        ),
    }

    def right(count, sources, method):
        generators = (np.random.default_rng(SEED + run) for run in range(runs))
        mixtures = ((S := sources(rng)) @ rng.normal(size=(S.shape[1],) * 2) for rng in generators)
        return sum(info.non_gaussian_dimension(X, method).dimension == count for X in mixtures)

    rows = (
        [name, *(right(*case, method) for method in ("deflation", "asymptotic"))]
        for name, case in cases.items()
    )
    print_table(f"Right counts in {runs} runs", ["Non-Gaussian sources", "deflation", "asymptotic"], rows)


def symmetry(runs=400):
    def student(freedom):
        return lambda rng, shape: rng.normal(size=shape) / np.sqrt(rng.chisquare(freedom, (shape[0], 1)))

    laws = {
        "Spherical: normal": lambda rng, shape: rng.normal(size=shape),
        "Spherical: t(5)": student(5),
        "Spherical: Cauchy": student(1),
        "Spherical: AR(1) at 0.9": lambda rng, shape: _series(rng, 0.9, shape),
        "Independent: Laplace": lambda rng, shape: rng.laplace(size=shape),
        "Independent: t(5)": lambda rng, shape: rng.standard_t(5, size=shape),
        "Independent: uniform": lambda rng, shape: rng.uniform(size=shape),
        "Independent: one exponential": lambda rng, shape: np.c_[
            rng.exponential(size=shape[0]), rng.normal(size=shape)[:, 1:]
        ],
    }

    def rates(law, shape):
        rng = np.random.default_rng(SEED)
        samples = (law(rng, shape) for _ in range(runs))
        pvalues = [
            (info.elliptical_test(S @ rng.normal(size=(shape[1],) * 2)).pvalue, info.spherical_test(S).pvalue)
            for S in samples
        ]
        return " / ".join(f"{rate:.1f}" for rate in 100 * np.mean(np.less(pvalues, 0.05), axis=0))

    shapes = [(200, 2), (2000, 3), (1000, 10)]
    rows = ([name, *(rates(law, shape) for shape in shapes)] for name, law in laws.items())
    print_table(
        "Rejections at 5%, elliptical / spherical", ["Sources", *(f"{N:,} x {n}" for N, n in shapes)], rows
    )


def limit(runs=400, N=5000, laws="bhj"):
    def row(index, algorithm):
        errors = []
        for run in range(runs):
            X, S, A, _ = make_mixture(laws, N, random_state=SEED + run)
            model = unmix.ProjectionPursuit(index=index, algorithm=algorithm, tol=1e-4).fit(X)
            order, sign, _ = match_sources(model.transform(X), S)
            errors.append(np.sqrt(N) * (sign[:, None] * model.components_[order] @ A - np.eye(len(A))))
        theory = info.pursuit_variances(
            make_mixture(laws, 10**6, random_state=SEED).sources, index, algorithm
        )
        ratios, inside = np.var(errors, axis=0) / theory, np.mean(np.abs(errors) < 1.96 * np.sqrt(theory))
        return [
            index,
            algorithm,
            float(theory.sum()),
            float(np.var(errors, axis=0).sum()),
            f"{ratios.min():.2f} to {ratios.max():.2f}",
            100 * float(inside),
        ]

    rows = (
        row(index, algorithm)
        for index in ("kurtosis", "cumulant", "logcosh", "negentropy")
        for algorithm in ("parallel", "deflation")
    )
    print_table(
        "Limiting variances",
        ["Index", "Algorithm", "Sum, theory", "Simulated", "Ratios", "Within 1.96, %"],
        rows,
    )


def _rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def measures():
    def errors(measure, relative):
        for law, X in zip(LAWS.values(), samples, strict=True):
            truth = measure(law)
            yield "-" if np.isinf(truth) else _rms((measure(X) - truth) / (truth / 100 if relative else 1))

    samples = [law.sample((10_000, 300), rng=np.random.default_rng(SEED)) for law in LAWS.values()]
    named = {
        "H*, %": info.mean_density,
        "Q, %": info.normal_scores_density,
        "H(f*)": lambda x: info.density_quantile(x).entropy,
        "H*(f*), %": lambda x: info.density_quantile(x).mean_density,
        "H*(f:phi), %": lambda x: info.relative_density(x).mean_density,
        "H**, %": info.peak_density,
        "J, %": info.fisher_information,
    }
    rows = ([f"`{name}`", *errors(measure, "%" in name)] for name, measure in named.items())
    print_table("Root mean square errors at 10,000 samples", ["Measure", *LAWS], rows)


def entropy():
    rng, estimators = np.random.default_rng(SEED), (info.entropy, stats.differential_entropy)

    def errors(N, law):
        X = law.sample((N, 200), rng=rng)
        return " / ".join(f"{_rms(estimate(X) - info.entropy(law)):.4f}" for estimate in estimators)

    def times(x):
        ours, theirs = (1e3 * timed(estimate, x, repeats=9)[0] for estimate in estimators)
        return [ours, theirs, theirs / ours]

    rows = ([f"{N:,}", *(errors(N, law) for law in LAWS.values())] for N in (100, 1000, 10_000))
    print_table("Entropy: root mean square error, unmix / SciPy", ["Samples", *LAWS], rows)
    shapes = [(100,), (10_000,), (1_000_000,), (100, 1000), (100_000, 32)]
    cases = {" x ".join(f"{n:,}" for n in shape): rng.laplace(size=shape) for shape in shapes}
    cases["1,000,000, rounded"] = cases["1,000,000"].round(2)
    rows = ([name, *times(x)] for name, x in cases.items())
    print_table("Entropy: time", ["Samples", "unmix, ms", "SciPy, ms", "Ratio"], rows)


def peers():
    from picard import picard
    from sklearn.feature_selection import mutual_info_regression

    def jobs(N):
        X, S, _, _ = make_mixture("bcejkm", N, random_state=SEED)
        x, pair = X[:, 0].copy(), X[:, :2].copy()
        yield (
            "`Infomax`, 6",
            "Picard",
            partial(unmix.Infomax().fit, X),
            partial(picard, X.T, ortho=False, extended=True, random_state=0),
        )
        yield (
            "`mutual_information`, 2",
            "scikit-learn",
            partial(info.mutual_information, pair),
            partial(mutual_info_regression, X[:, 1:2], x),
        )
        yield (
            "`match_sources`, 6",
            "`numpy.corrcoef` alone",
            partial(match_sources, X, S),
            partial(np.corrcoef, X.T, S.T),
        )
        yield "`kurtosis`, 1", "SciPy", partial(info.kurtosis, x), partial(stats.kurtosis, x)
        yield "`skewness`, 1", "SciPy", partial(info.skewness, x), partial(stats.skew, x)

    def cell(job, N):
        ours = timed(job[2], repeats=9)[0]
        once = ours > 0.02
        theirs = timed(job[3], repeats=1 if once else 9, warm_up=not once)[0]
        return f"{1e3 * ours:.3g} ({theirs / ours:.1f} x)"

    sizes = (2000, 50_000, 500_000)
    rows = ([*same[0][:2], *map(cell, same, sizes)] for same in zip(*map(jobs, sizes), strict=True))
    print_table(
        "Milliseconds, and times the peer's speed", ["Job, columns", "Peer", *(f"{N:,}" for N in sizes)], rows
    )


PARTS = {
    part.__name__: part
    for part in (
        fastica,
        infomax,
        accuracy,
        scaling,
        experiments,
        dimension,
        counting,
        symmetry,
        limit,
        measures,
        entropy,
        peers,
    )
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
