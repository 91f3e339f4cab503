"""The estimators: accuracy, what they say of uniqueness, and complex data from end to end."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pytest
from jointdiag.problems import autoregressive, improper, keyed, mixture, non_stationary, normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import unmix
from unmix import AMUSE, JADE, PUT, SOBI, SUT, FastICA, JointDiagonalizationBSS, NonstationaryBSS, jointdiag
from unmix._methods import complex_fastica
from unmix._methods.diagonalizing import higher_order, statistics
from unmix._moments.cumulants import cross_cumulant_slices
from unmix.datasets import make_mixture
from unmix.jointdiag import NotUniqueWarning
from unmix.metrics import amari_error, match_sources, sir

strict = pytest.mark.filterwarnings("error")
ESTIMATORS = [JADE, SOBI, AMUSE, NonstationaryBSS, SUT, PUT, JointDiagonalizationBSS]


def drawn(rng, letters, n_samples=5000):
    return make_mixture(letters, n_samples, random_state=rng).sources


def coloured(rng):
    return autoregressive(rng, 5000, 0.9, 0.5, 0, -0.6)


def changing(rng):
    return non_stationary(rng, 5000, 4)


def non_gaussian(rng):
    return np.hstack([drawn(rng, "ceb"), keyed(rng, 5000, 2).real])


def non_circular(rng):
    return improper(rng, 20_000, 0.9, 0.5, 0.1)


def equally_circular(rng):
    return 2 * autoregressive(rng, 20_000, 0.9, 0.7, 0.3) + 1j * autoregressive(rng, 20_000, -0.8, 0.7, 0.9)


def modulated(rng):
    heavy = normal(rng, 5000) * rng.exponential(size=5000) ** 0.5
    return np.column_stack([keyed(rng, 5000, 2, 4), drawn(rng, "cc") @ [1, 0.5j], heavy])


def one_of_each(rng):
    return np.hstack([autoregressive(rng, 5000, 0.8), non_stationary(rng, 5000, 1), drawn(rng, "cu")])


def slow_waves(rng):
    t = np.linspace(0, 8, 2000)
    return np.column_stack([np.sin(2 * t), np.sign(np.sin(3 * t)), t % 1]) + rng.normal(0, 0.1, (2000, 3))


def opposite_frequencies(rng):
    return np.exp(1j * np.arange(2000)[:, None] * [0.7, -0.7]) + 0.3 * normal(rng, 2000, 2)


def different_in_every_way(rng):
    envelopes = np.linspace([0.2, 1, 2], [2, 1, 0.2], 20_000)
    u, v = (autoregressive(rng, 20_000, 0.6, 0, -0.5) for _ in range(2))
    S = (u + 1j * v * [0.2, 0.7, 0.45]) * envelopes
    S[:, 1] *= rng.exponential(size=20_000) ** 0.5
    return S


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_follows_scikit_learn(estimator):
    check_estimator(estimator(), expected_failed_checks={"check_complex_data": "complex data is supported"})


@pytest.mark.parametrize(
    ("model", "sources", "bound"),
    [
        (JADE(), non_gaussian, 0.025),
        (JADE(), modulated, 0.018),
        (FastICA(), modulated, 0.01),
        (SOBI(), coloured, 0.016),
        (SOBI(), opposite_frequencies, 0.02),
        (AMUSE(), coloured, 0.016),
        (NonstationaryBSS(), changing, 0.012),
        (NonstationaryBSS(n_windows=10), changing, 0.012),
        (SUT(), non_circular, 0.012),
        (PUT(), equally_circular, 0.03),
        (PUT(lag=0, pseudo_lag=1), equally_circular, 0.03),
        (JointDiagonalizationBSS(), equally_circular, 0.015),
        *(
            (JointDiagonalizationBSS(), sources, 0.025)
            for sources in (coloured, changing, non_gaussian, non_circular, modulated, one_of_each)
        ),
    ],
)
@strict
def test_median_error_where_the_method_applies(model, sources, bound):
    mixtures = (mixture(sources, seed) for seed in range(100, 111))
    assert (
        np.median([amari_error(model.fit(X).components_, A, normalize=True) for X, _, A in mixtures]) < bound
    )


@pytest.mark.filterwarnings("ignore::unmix.jointdiag.NotUniqueWarning")  # a few periods are little evidence
def test_waves_slower_than_the_windows_do_not_drown_the_other_statistics():
    for X, _, A in (mixture(slow_waves, seed) for seed in range(5)):
        assert amari_error(JointDiagonalizationBSS().fit(X).components_, A, normalize=True) < 0.06


def test_on_equal_circularity_sut_says_that_it_fails_and_the_mixed_iteration_does_not():
    errors = []
    for seed in range(100, 120):
        X, _, A = mixture(equally_circular, seed)
        with pytest.warns(NotUniqueWarning, match="SUT cannot tell apart components 0, 1 and 2"):
            model = SUT().fit(X)
        assert model.circularity_ == pytest.approx(0.6, abs=0.06)
        C, R = (jointdiag.lagged_covariances(X, [0, 1], pseudo=pseudo) for pseudo in (False, True))
        B = jointdiag.joint_diagonalize(C, R).diagonalizer
        errors.append(amari_error(B / (X @ B.T).std(axis=0)[:, None], A, normalize=True))
    assert np.median(errors) < 0.015


@pytest.mark.parametrize(
    ("model", "sources"),
    [
        (JADE(), lambda rng: drawn(rng, "uubc")),
        (JADE(), lambda rng: np.hstack([improper(rng, 5000, 0, 0.7), keyed(rng, 5000, 2, 4)])),
        (SOBI(), lambda rng: autoregressive(rng, 5000, 0.9, 0.9, 0.3, -0.5)),
        (AMUSE(), lambda rng: autoregressive(rng, 5000, 0, 0, 0.5, -0.5)),
        (NonstationaryBSS(), lambda rng: np.hstack([drawn(rng, "uu"), non_stationary(rng, 5000, 2)])),
        (SUT(), lambda rng: improper(rng, 20_000, 0, 0, 0.9, 0.5)),
        (PUT(), lambda rng: sum(u * autoregressive(rng, 20_000, 0.5, -0.5, 0.9, 0) for u in (2, 1j))),
        (
            JointDiagonalizationBSS(),
            lambda rng: np.hstack([drawn(rng, "uub"), autoregressive(rng, 5000, 0.7)]),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::unmix.jointdiag.NotUniqueWarning")
def test_the_two_sources_that_are_alike_are_named(model, sources):
    named = 0
    for seed in range(10):
        X, S, _ = mixture(sources, seed)
        pair = sorted(match_sources(model.fit_transform(X), S).order[:2])
        named += model.mixed_groups_ == [pair]
        assert np.flatnonzero(~model.identifiable_).tolist() in (pair, [])
        assert sorted(np.unravel_index(model.collinearity_.argmax(), (4, 4))) == pair
    assert named >= 9


def unbalanced_qpsk(rng, n):
    return rng.choice([-1, 1], (1000, n, 2)).repeat(3, axis=0) @ [1, 0.6j]


@pytest.mark.parametrize(
    ("model", "sources"),
    [
        (JointDiagonalizationBSS(tol=1e-3), lambda rng, n: normal(rng, 3000, n)),
        (JointDiagonalizationBSS(tol=1e-3), lambda rng, n: improper(rng, 3000, *[0.9] * n)),
        (SUT(), unbalanced_qpsk),
        (PUT(), unbalanced_qpsk),
        (SOBI(), lambda rng, n: autoregressive(rng, 3000, *[0.3] * n) + 0j),
        (NonstationaryBSS(), lambda rng, n: rng.uniform(-1, 1, (6000, n))),
    ],
)
@pytest.mark.filterwarnings("ignore::unmix.jointdiag.NotUniqueWarning")
def test_sources_that_are_all_alike_form_one_group(model, sources):
    sizes = [2] * 8 + [3, 5]
    fits = (model.fit(mixture(partial(sources, n=n), seed)[0]) for seed, n in enumerate(sizes))
    assert sum(fit.mixed_groups_ != [list(range(fit.n_components_))] for fit in fits) <= 1


def with_clustered_volatility(rng):
    """White, and Gaussian at any one time."""
    return autoregressive(rng, 5000, 0.5, 0.5, 0.5) * rng.choice([-1, 1], (5000, 3))


@pytest.mark.parametrize(
    ("sources", "statistic"),
    [
        (lambda rng: abs(normal(rng, 5000, 3)) * keyed(rng, 5000, 3, 3, 3), "third-pseudo-cumulant"),
        (lambda rng: abs(normal(rng, 5000, 3)) * keyed(rng, 5000, 4, 4, 4), "fourth-pseudo-cumulant"),
        (with_clustered_volatility, "lagged-fourth-cumulant"),
    ],
)
def test_sources_that_only_a_further_cumulant_tells_apart(sources, statistic):
    X, S, _ = mixture(sources, 0)
    with pytest.warns(NotUniqueWarning, match="0, 1 and 2"):
        JADE().fit(X)
    for names in (None, ["covariance", statistic]):
        model = JointDiagonalizationBSS(statistics=names).fit(X)
        assert model.identifiable_.all() and sir(model.transform(X), S).min() > 15


@pytest.mark.parametrize(
    ("conjugate", "lag"), [((0, 0), 0), ((1, 0), -2), ((0, 0, 0), 0), ((0, 0, 1), 0), ((1, 0, 1), 3)]
)
def test_cross_cumulants_are_the_slices_of_the_definition(conjugate, lag):
    Z = normal(np.random.default_rng(0), 4000, 2) ** 2 @ [[1, 0.5], [0.2j, 1]]
    Z -= Z.mean(axis=0)
    slices = cross_cumulant_slices(*higher_order.CrossCumulants(conjugate, lag)._arguments(Z))
    rest = [0, 1][: len(conjugate) - 1] if len(conjugate) == 3 else [1]
    expected = jointdiag.cumulant_slice(Z, [None, None, *rest], [0, *conjugate], [0, 0, *[lag] * len(rest)])
    np.testing.assert_allclose(slices[1] / np.sqrt(len(rest)), expected, atol=5e-3 if lag else 1e-10)


def test_collinearity_is_that_of_the_diagonals():
    X, _, _ = mixture(equally_circular, 0)
    Y = (model := PUT()).fit_transform(X)
    h, t = jointdiag.covariance(Y, 1).diagonal().real, jointdiag.pseudo_covariance(Y).diagonal()
    assert model.collinearity_ == pytest.approx(jointdiag.uniqueness([h], [t]).collinearity)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, FastICA])
@strict
def test_complex_data_from_end_to_end(estimator, tmp_path):
    _, S, _ = mixture(different_in_every_way, 0)
    A = normal(np.random.default_rng(0), 5, 3) * [[1], [1e-9], [1e4], [1], [1]]
    X = S @ A.T + (3 - 2j) * abs(A[:, 0])
    Y = (model := estimator()).fit_transform(X)
    order, phase, correlation = match_sources(Y, S)
    assert correlation.min() > 0.99
    assert Y.var(axis=0) == pytest.approx(1)
    np.testing.assert_allclose(model.inverse_transform(Y), X, rtol=1e-9)
    left = (model.remove(X, [order[0]]) - X + S[:, :1] * A[:, 0]) / X.std(axis=0)
    assert left.std() < 0.15
    assert (Y[:, order] * phase - S).std() < 0.1
    model.save(tmp_path / "model.npz")
    loaded = unmix.load_model(tmp_path / "model.npz")
    assert np.array_equal(loaded.transform(X), Y)
    assert getattr(loaded, "mixed_groups_", []) == []
    single = estimator().fit_transform(X.astype(np.complex64))
    assert single.dtype == np.complex64
    assert abs(single - Y).max() < 0.05


@pytest.mark.filterwarnings("ignore::unmix.jointdiag.NotUniqueWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_real_input_gives_real_output(estimator):
    model = estimator(2).fit(X := mixture(one_of_each, 0)[0])
    assert model.components_.dtype == model.mixing_.dtype == model.transform(X).dtype == float
    assert estimator(1).fit(X).identifiable_.tolist() == [True]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_remixing_leaves_the_sources_unchanged(estimator):
    X, _, _ = mixture(different_in_every_way, 1)
    remixed = X @ normal(np.random.default_rng(0), 3, 3)
    assert sir(estimator().fit_transform(remixed), estimator().fit_transform(X)).min() > 90


@strict
def test_digital_silence_does_no_harm():
    def with_pauses(rng):
        S = rng.normal(size=(6000, 3))
        S[:2000, 0] = S[2000:3500, 1] = S[3500:5000, 2] = S[5000:] = 0
        return S

    X, S, _ = mixture(with_pauses, 0)
    assert sir(NonstationaryBSS().fit_transform(X), S).min() > 80


@pytest.mark.parametrize("statistic", ["third-cumulant", "fourth-cumulant", "lagged-pseudo-covariance"])
@strict
def test_only_the_named_statistics_are_used(statistic):
    X, _, A = mixture(lambda rng: drawn(rng, "eee", 20_000), 0)
    model = JointDiagonalizationBSS(statistics=["covariance", statistic])
    if "cumulant" in statistic:
        assert amari_error(model.fit(X).components_, A, normalize=True) < 0.03
    else:
        with pytest.warns(NotUniqueWarning, match="0, 1 and 2"):
            model.fit(X)


@pytest.mark.parametrize("check", [True, False])
def test_the_check_of_pairs_keeps_complex_fastica_off_saddles(check, monkeypatch, recwarn):
    if not check:
        monkeypatch.setattr(complex_fastica, "_MOST_ROTATIONS", 0)
    mixtures = (mixture(lambda rng: drawn(rng, "bcgb") + 0j, seed) for seed in range(15))
    errors = [amari_error(FastICA(max_iter=40).fit(X).components_, A, normalize=True) for X, _, A in mixtures]
    assert (max(errors) < 0.03) == check


@strict
def test_complex_fastica_recovers_a_transponder(recordings):
    capture = (np.fromfile(recordings / "radio" / "modes1.cu8", np.uint8) - 127.5).view(complex)
    for seed in range(5):
        X, S, _ = mixture(lambda rng: np.column_stack([capture, keyed(rng, len(capture), 4, 2)]), seed)
        assert sir(FastICA().fit_transform(X), S).min() > 40


@pytest.mark.filterwarnings("ignore::unmix.jointdiag.NotUniqueWarning")
@pytest.mark.parametrize("estimator", [JADE, SOBI, NonstationaryBSS, JointDiagonalizationBSS, FastICA])
def test_stopping_early_is_recorded(estimator):
    with pytest.warns(ConvergenceWarning):
        model = estimator(max_iter=1).fit(mixture(modulated, 0)[0])
    assert (model.n_iter_, model.converged_) == (1, False)


def test_jade_holds_no_products_of_the_whole_recording():
    X = make_mixture("bc" * 16, 100_000, random_state=0).X
    tracemalloc.start()
    JADE().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.nbytes  # the products would be 16 to 32 times X


@pytest.mark.parametrize(
    ("model", "shape", "message"),
    [
        (JADE(), (300, 130), "limit is 129 components. Set n_components, or use ICA or FastICA"),
        (JointDiagonalizationBSS(), (300, 130), "leave the cumulants out"),
        (JointDiagonalizationBSS(statistics="third-cumulant"), (700, 530), "order 3.*limit is 523"),
        (SOBI(), (1100, 1025), "at most 1,024 components"),
        (SOBI(lags=50), (50, 2), "lag of 50 lies beyond the recording"),
        (SOBI(lags=10**12), (50, 2), "beyond the recording"),
        (SOBI(lags=[1, 60]), (50, 2), "lag of 60"),
        (SOBI(lags=[0]), (50, 2), "other than 0"),
        (SOBI(lags=0.5), (50, 2), "whole numbers"),
        (AMUSE(lag=50), (50, 2), "beyond the recording"),
        (AMUSE(lag=0), (50, 2), "at least 1"),
        (PUT(pseudo_lag=50), (50, 2), "beyond the recording"),
        (NonstationaryBSS(n_windows=1), (50, 2), "at least 2"),
        (NonstationaryBSS(n_windows=20), (50, 2), "at most 16 windows"),
        (JointDiagonalizationBSS(statistics="colour"), (50, 2), "'lagged-covariance'.*not 'colour'"),
        (JointDiagonalizationBSS(statistics=[]), (50, 2), "statistics"),
    ],
)
def test_bad_arguments_are_named(model, shape, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.random.default_rng(0).laplace(size=shape))


@pytest.mark.parametrize("estimator", [SOBI, AMUSE, NonstationaryBSS, SUT, PUT, JointDiagonalizationBSS])
def test_too_many_components_are_refused(estimator, monkeypatch):
    monkeypatch.setattr("unmix._methods.diagonalizing.base.MAX_COMPONENTS", 3)
    X = normal(np.random.default_rng(0), 500, 4)
    with pytest.raises(ValueError, match=r"rank 4.*at most 3 components. Set n_components"):
        estimator().fit(X)
    with warnings.catch_warnings(action="ignore"):
        assert estimator(3).fit(X).n_components_ == 3


def test_real_only_estimators_name_those_that_take_complex_data():
    with pytest.raises(ValueError, match="Complex data not supported") as raised:
        unmix.ICA().fit(mixture(modulated, 0)[0])
    assert all(estimator.__name__ in str(raised.value) for estimator in [*ESTIMATORS, FastICA])


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize(
    "statistic",
    [
        statistics.Lagged([0, 1, 5]),
        statistics.Lagged([0, 2], pseudo=True),
        statistics.Windowed(7, n_means=3),
        statistics.Windowed(7, pseudo=True),
        statistics.Variances(7),
        higher_order.ThirdCumulants(),
        higher_order.FourthCumulants(),
    ],
)
def test_the_noise_of_outputs_follows_from_the_sums_over_their_inputs(statistic, real):
    rng = np.random.default_rng(0)
    Z, W = normal(rng, 900, 3, real=real), normal(rng, 3, 3, real=real)
    direct = statistic.measure(Z @ W.T).spreads(np.eye(3, dtype=W.dtype))
    for found, expected in zip(statistic.measure(Z).spreads(W), direct, strict=True):
        for part, same in zip(found[:5], expected[:5], strict=True):
            np.testing.assert_allclose(part, same, atol=1e-10 * abs(same).max())


@pytest.mark.filterwarnings("ignore")
def test_lags_too_many_to_keep_give_the_same_fit_and_no_fit_keeps_its_samples(monkeypatch):
    X = np.random.default_rng(0).normal(size=(900, 3)).cumsum(axis=0)
    kept = SOBI().fit(X)
    monkeypatch.setattr(statistics, "_KEPT_VALUES", 0)
    monkeypatch.setattr(statistics, "_TERM_VALUES", 1000)
    np.testing.assert_allclose(SOBI().fit(X).collinearity_, kept.collinearity_, atol=1e-9)
    assert not [name for name in vars(kept) if name.startswith("_")]


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("order", "CF")
def test_whitening_the_sums_of_windows_equals_whitening_the_samples(real, order):
    rng = np.random.default_rng(0)
    S = normal(rng, 3000, 3, real=real) * rng.uniform(0.2, 2, (10, 3)).repeat(300, axis=0)
    X = np.asarray(S @ normal(rng, 3, 3, real=real) + 1e4, order=order)
    X[:300] = X[0]
    by_sums, by_samples = (NonstationaryBSS().fit(X * unit) for unit in (1, 2.0**400))
    np.testing.assert_allclose(by_sums.components_, by_samples.components_ * 2.0**400, rtol=1e-6)
    np.testing.assert_allclose(by_sums.collinearity_, by_samples.collinearity_, atol=1e-6)
