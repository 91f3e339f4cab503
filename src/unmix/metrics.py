"""Scores of a separation, against a known truth or against the data itself."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from ._backend import add_up, cache_chunks, column_sums, minus_row, sum_chunks
from ._utils.linalg import adjoint
from ._utils.threads import own_threads
from ._utils.validation import (
    as_samples,
    as_table,
    channel_names,
    describe_channel,
    finite_samples,
    varies,
    working_type,
)
from .information import entropy

__all__ = ["Matching", "amari_error", "match_sources", "mutual_information_reduction", "sir"]


def amari_error(W: ArrayLike, A: ArrayLike, *, normalize: bool = False) -> float:
    """How far ``W @ A`` is from a scaled permutation (Amari, Cichocki and Yang 1996).

    Parameters
    ----------
    W : array of shape (n, n_channels)
        The estimated unmixing matrix, such as ``components_``.
    A : array of shape (n_channels, n)
        The true mixing matrix. The error depends on scale: use sources and outputs of unit variance.
    normalize : bool
        Divide by n - 1, so that the error lies between 0 and 1.

    Examples
    --------
    >>> amari_error([[0, 2], [1, 0.1]], np.eye(2))
    0.0375...
    """
    W, A = np.asarray(W), np.asarray(A)
    if W.ndim != 2 or W.shape != A.shape[::-1]:
        raise ValueError(
            f"W must be (n, n_channels) and A (n_channels, n), but they are {W.shape} and {A.shape}."
        )
    P, n = abs(W @ A), len(W)
    if not (np.isfinite(P).all() and P.any(axis=0).all() and P.any(axis=1).all()):
        raise ValueError("W @ A has a row or column of zeros, or is not finite, so the error is undefined.")
    error = ((P / P.max(axis=0)).sum() + (P.T / P.max(axis=1)).sum() - 2 * n) / (2 * n)
    return float(error / max(n - 1, 1) if normalize else error)


class Matching(NamedTuple):
    """``estimated[:, order] * sign`` lines up with the true sources, at these absolute correlations."""

    order: np.ndarray
    sign: np.ndarray
    correlation: np.ndarray


def _correlation(S: np.ndarray, Y: np.ndarray, own: bool) -> np.ndarray | None:
    """Of the columns of S with each other, if ``own``, and then with those of Y.

    None if a column is constant or not finite, or if its squares leave the range of a float.
    """
    origins = [X[0].astype(working_type(X)) for X in (S, Y)]  # sums about these lose nothing to an offset

    def of_chunk(*blocks: np.ndarray) -> tuple[np.ndarray, ...]:
        s, y = map(minus_row, blocks, origins)
        products = np.hstack([adjoint(s) @ s, adjoint(s) @ y]) if own else adjoint(s) @ y
        return products, np.concatenate([(column_sums(x), np.vecdot(x.T, x.T)) for x in (s, y)], axis=1)

    def of_worker(s: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        with np.errstate(all="ignore"):
            return add_up(of_chunk(s[rows], y[rows]) for rows in cache_chunks(y))

    with own_threads(), np.errstate(all="ignore"):
        products, (sums, squares) = sum_chunks(of_worker, S, Y)
        sizes = np.sqrt(squares.real - abs(sums) ** 2 / len(S))
    if not 1e-120 < sizes.min() <= sizes.max() < 1e120:
        return None
    rows, columns = np.s_[: len(products), None], np.s_[-products.shape[1] :]
    return (products - sums[rows].conj() * sums[columns] / len(S)) / sizes[rows] / sizes[columns]


def _rescaled(sources: ArrayLike, name: str) -> np.ndarray:
    """The columns in units of their largest values, if they are finite and vary."""
    table = as_table(sources)
    samples = finite_samples(table, allow_complex=True, name=name)
    if (constant := np.flatnonzero(~varies(samples))).size:
        raise ValueError(f"In {name}, {describe_channel(constant[0], channel_names(table))} is constant.")
    return samples / abs(samples).max(axis=0)


def _with_truth(estimated: ArrayLike, true: ArrayLike, *, own: bool = False) -> np.ndarray:
    """The ``_correlation`` of the true sources with the estimates, in any units."""
    S = as_samples(as_table(true), allow_complex=True, min_samples=2, name="true")
    Y = as_samples(as_table(estimated), allow_complex=True, min_samples=2, name="estimated")
    if len(Y) != len(S) or Y.shape[1] < S.shape[1]:
        raise ValueError(
            f"estimated has shape {Y.shape} and true {S.shape}. They need the same samples, "
            "and at least one estimate for each true source."
        )
    if (correlation := _correlation(S, Y, own)) is None:
        correlation = _correlation(_rescaled(true, "true"), _rescaled(estimated, "estimated"), own)
    assert correlation is not None
    return correlation


def _match(correlation: np.ndarray) -> Matching:
    rows, order = linear_sum_assignment(abs(correlation), maximize=True)
    return Matching(order, np.sign(correlation[rows, order]).conj(), abs(correlation[rows, order]))


def match_sources(estimated: ArrayLike, true: ArrayLike) -> Matching:
    """Pair each true source with an estimate of its own, for the largest sum of absolute correlations.

    Both are ``(n_samples, n_sources)``, real or complex. There may be more estimates than sources.

    Examples
    --------
    >>> S = np.random.default_rng(0).normal(size=(100, 3))
    >>> match_sources(-S[:, [2, 0, 1]], S).order
    array([1, 2, 0])
    """
    return _match(_with_truth(estimated, true))


def sir(estimated: ArrayLike, true: ArrayLike) -> np.ndarray:
    """The signal-to-interference ratio, in dB, at which each true source comes back.

    The matched estimate is regressed on all true sources. The ratio compares the power of its own
    source's part with that of the others' parts; what no source explains is left out.
    """
    both = _with_truth(estimated, true, own=True)
    gram, correlation = np.hsplit(both, [len(both)])
    if np.linalg.matrix_rank(gram, hermitian=True) < len(gram):
        raise ValueError(
            "In true, one source is a mixture of the others, so their parts cannot be told apart."
        )
    gains = np.linalg.solve(gram, correlation[:, _match(correlation).order])
    crosstalk = gains - np.diag(gains.diagonal())
    with np.errstate(divide="ignore"):
        return 10 * np.log10(abs(gains.diagonal()) ** 2 / abs(np.vecdot(crosstalk.T, (gram @ crosstalk).T)))


def mutual_information_reduction(W: ArrayLike, X: ArrayLike) -> float:
    """By how many bits a sample the square matrix ``W`` lowers the mutual information of ``X``.

    It needs no truth, so it compares methods on real recordings; higher is better. See Delorme et al.
    (2012), *Independent EEG sources are dipolar*, PLoS ONE 7.
    """
    samples, W = finite_samples(X, min_samples=4), np.asarray(W)
    if W.shape != (samples.shape[1],) * 2:
        raise ValueError(
            f"W must be square, with a column per channel of X ({samples.shape[1]}), not {W.shape}."
        )
    nats = np.sum(entropy(samples)) - np.sum(entropy(samples @ W.T)) + np.linalg.slogdet(W)[1]
    return float(nats / np.log(2))
