"""Whether "trusted" means right: every estimator on every family of ``calibration_data``."""

import warnings
import zlib
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import linear_sum_assignment

import unmix

from .calibration_data import FRESH, TUNED

FAMILIES = TUNED | FRESH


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
    return Trial(true_sir(Y, problem, name), report, problem.exact, covered)
