"""Every estimator, function of samples and command, on a small input, a large one and ten times that.

The last column shows what grows faster than its job. Functions of small matrices are in ``jointdiag``, and
reading and writing in ``files``.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal, stats
from sklearn import decomposition
from sklearn.feature_selection import mutual_info_regression

import unmix
from unmix import independence, information, jointdiag, metrics

from .harness import print_table, timed

SIZES = (2000, 50_000, 500_000)
CHANNELS = 6
ONE_COLUMN = {
    independence: "information_potential information_forces sample_potentials",
    information: "entropy entropy_power negentropy fisher_information mean_density peak_density efficiency "
    "normal_scores_density location dispersion skewness kurtosis density_quantile relative_density",
}
TWO_COLUMNS = {
    independence: "density_difference density_difference_gradient density_difference_norm "
    "difference_function fit_difference qmi qmi_gradient quadratic_terms lsmi landscape select_bandwidth "
    "independence_test",
    information: "mutual_information",
}
ALL_COLUMNS = {
    independence: "pairwise_dependence independence_test",
    information: "non_gaussian_dimension",
    jointdiag: "covariance pseudo_covariance circularity circularity_coefficients cumulant_matrices",
}


def estimators(mixture, folder):
    X, S = mixture.X, mixture.sources
    coloured = S + np.roll(S, 1, axis=0) * [0.9, 0.9, 0.3, 0.3, -0.6, -0.6]  # PUT needs spectra that differ
    turned = (coloured[:, ::2] + 1j * coloured[:, 1::2] * [0.1, 0.4, 0.8]) @ (mixture.mixing[:3, :3] + 1j)
    inputs = {"SUT": turned, "PUT": turned, "OvercompleteICA": X[:, :4], "IVA": X[:, :3]}
    yield "scikit-learn's FastICA", partial(decomposition.FastICA(random_state=0).fit, X)
    for name in sorted(unmix._ESTIMATORS):
        yield name, partial(getattr(unmix, name)().fit, inputs.get(name, X))


def extras(mixture, folder):
    X, S = mixture.X, mixture.sources
    model, blocks = unmix.ICA().fit(X), np.split(X, len(X) // 50)
    coloured = signal.lfilter(
        [1], [1, -0.9], S * np.resize([1, 3], len(S) // 100).repeat(100)[:, None], axis=0
    )

    def bent(sources, theta):
        return (mixed := sources @ theta[:2]) + theta[2] * mixed**3

    warped = bent(S[:, :2], np.array([[1, 0.4], [-0.3, 1], [0.05, 0.05]])) + 0.05 * S[:, 2:4]

    def stream():
        online = unmix.OnlineICA()
        return [online.partial_fit(block) for block in blocks]

    yield "ICA, on sources in time", partial(unmix.ICA().fit, coloured @ mixture.mixing.T)
    yield (
        "(scikit-learn's FastICA)",
        partial(decomposition.FastICA(random_state=0).fit, coloured @ mixture.mixing.T),
    )
    yield "ICA, orthogonal", partial(unmix.ICA(orthogonal=True).fit, X)
    yield "ICA, consensus", partial(unmix.ICA(consensus=True).fit, X)
    yield (
        "ICA, known densities",
        partial(unmix.ICA(densities=stats.t(5)).fit, stats.t(5).rvs(X.shape, random_state=0)),
    )
    yield "OnlineICA, in blocks of 50", stream
    yield "NoisyNonlinearICA, 2 channels", partial(unmix.NoisyNonlinearICA(bent, np.eye(3, 2)).fit, warped)
    yield "confidence_intervals", partial(unmix.confidence_intervals, model, X)
    yield "independence_test, 3 and 3", partial(independence.independence_test, X[:, :3], X[:, 3:])
    yield "elliptical_test", partial(information.elliptical_test, X)
    yield "spherical_test", partial(information.spherical_test, X)


def models(mixture, folder):
    X, S, A, _ = mixture
    model, peer = unmix.ICA().fit(X), decomposition.FastICA(random_state=0).fit(X)
    yield "transform", partial(model.transform, X)
    yield "(scikit-learn's)", partial(peer.transform, X)
    yield "inverse_transform", partial(model.inverse_transform, S)
    yield "(scikit-learn's)", partial(peer.inverse_transform, S)
    yield "remove", partial(model.remove, X, [0])
    yield "(by scikit-learn)", lambda: peer.inverse_transform(peer.transform(X) * (np.arange(CHANNELS) > 0))
    yield "save and load_model", lambda: (model.save(folder / "m.npz"), unmix.load_model(folder / "m.npz"))
    yield "diagnose", partial(unmix.diagnose, model, X)
    yield "write_report", partial(unmix.write_report, folder / "report.html", model, X, overwrite=True)
    yield "match_sources", partial(metrics.match_sources, X, S)
    yield "sir", partial(metrics.sir, X, S)
    yield "mutual_information_reduction", partial(metrics.mutual_information_reduction, A, X)


def functions(mixture, folder):
    X = mixture.X
    x, y = X[:, 0].copy(), X[:, 1].copy()
    for table, data in [(ONE_COLUMN, x), (TWO_COLUMNS, X[:, :2].copy()), (ALL_COLUMNS, X)]:
        for module, names in table.items():
            for name in names.split():
                yield f"{name}, {data.size // len(X)}", partial(getattr(module, name), data)
    yield "cumulant of order 6, 1", partial(information.cumulant, x, 6)
    yield "shift_function, 2", partial(information.shift_function, x, y)
    yield "compare, 2", partial(information.compare, x, y, "skewness")
    yield "lagged_covariances, 6", partial(jointdiag.lagged_covariances, X, range(12))
    yield "windowed_covariances, 6", partial(jointdiag.windowed_covariances, X, 10)
    yield "(SciPy's differential_entropy, 1)", partial(stats.differential_entropy, x)
    yield "(scikit-learn's mutual_info_regression, 2)", partial(mutual_info_regression, X[:, :1], y)


def commands(mixture, folder):
    def run(*arguments):
        subprocess.run(
            [sys.executable, "-m", "unmix", *arguments], cwd=folder, check=True, capture_output=True
        )

    np.savetxt(folder / "x.csv", mixture.X, "%.7g", ",")
    np.save(folder / "x.npy", mixture.X)
    soundfile.write(folder / "x.wav", mixture.X / abs(mixture.X).max(), 16_000)
    for kind in ("csv", "npy", "wav"):
        yield f"unmix separate, {kind}", partial(run, "separate", f"x.{kind}", "-o", kind, "--overwrite")
    yield "unmix apply, csv", partial(run, "apply", "csv/model.npz", "x.csv", "-o", "again", "--overwrite")
    yield "unmix clean, csv", partial(run, "clean", "x.csv", "--remove", "0", "-o", "c.csv", "--overwrite")
    yield "unmix test, csv", partial(run, "test", "x.csv")


def milliseconds(call):
    try:
        first, _ = timed(call, repeats=1, warm_up=False)
    except ValueError:
        return "refused"
    repeats = 1 if first > 0.2 else 3 if first > 0.02 else 21
    seconds = first if first > 2 else timed(call, repeats=repeats, warm_up=False)[0]
    return 1000 * seconds


def main():
    tables = {table.__name__: table for table in (estimators, extras, models, functions, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    warnings.simplefilter("ignore")

    def row(*cases):
        small, large, larger = times = [milliseconds(call) for _, call in cases]
        return cases[0][0], small, large, larger, "" if "refused" in times else larger / large

    mixtures = [unmix.datasets.make_mixture("bcejkm", size, random_state=size) for size in SIZES]
    for name in parser.parse_args().tables:
        with tempfile.TemporaryDirectory() as root:
            columns = (tables[name](mixture, Path(tempfile.mkdtemp(dir=root))) for mixture in mixtures)
            header = ["", *(f"{size:,} samples, ms" for size in SIZES), "Growth"]
            print_table(name.capitalize(), header, map(row, *columns))


if __name__ == "__main__":
    main()
