"""ICA with the sources' laws given."""

import numpy as np
import pytest
from scipy import optimize, stats

from unmix import ICA
from unmix.metrics import amari_error


def mixed(laws, n_samples, seed):
    rng = np.random.default_rng(seed)
    S = np.column_stack([law.rvs(n_samples, random_state=rng) for law in laws])
    A = rng.normal(size=(len(laws), len(laws)))
    return S @ A.T, S, A


@pytest.mark.parametrize("seed", range(3))
def test_a_list_fixes_order_and_signs(seed):
    laws = [stats.uniform(), stats.expon(), stats.t(3), stats.gumbel_l(5, 2)]
    X, S, _ = mixed(laws, 4000, seed)
    r = np.corrcoef(S.T, ICA(densities=laws).fit_transform(X).T).diagonal(4)
    assert abs(r).min() > 0.99
    assert min(r[1], r[3]) > 0


def test_the_fit_is_the_maximum_of_the_likelihood():
    law = stats.t(5)
    X, _, A = mixed([law] * 3, 1000, 0)
    X -= X.mean(axis=0)

    def loss(w):
        return -law.logpdf(X @ w.reshape(3, 3).T).sum(axis=1).mean() - np.linalg.slogdet(w.reshape(3, 3))[1]

    exact = optimize.minimize(loss, np.linalg.inv(A).ravel()).x.reshape(3, 3)
    fitted = ICA(densities=law, outliers=None, tol=1e-6).fit(X).components_
    assert amari_error(fitted, np.linalg.inv(exact)) < 0.15 * amari_error(exact, A)


def test_knowing_the_laws_helps_with_few_samples():
    errors = []
    for seed in range(20):
        X, _, A = mixed([stats.t(8)] * 3, 300, seed)
        errors.append([amari_error(ICA(densities=law).fit(X).components_, A) for law in (None, stats.t(8))])
    learned, known = np.mean(errors, axis=0)
    assert known < learned


@pytest.mark.parametrize(
    ("densities", "message"),
    [([stats.t(3)], "1 distributions, for 2"), ("laplace", "scipy.stats"), (stats.t(-1), "invalid")],
)
def test_mistakes_are_named(densities, message):
    with pytest.raises(ValueError, match=message):
        ICA(densities=densities).fit(mixed([stats.laplace()] * 2, 500, 0)[0])
