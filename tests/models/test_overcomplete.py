import numpy as np
import pytest
import soundfile
from scipy.optimize import linprog
from scipy.signal import lfilter
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from typer.testing import CliRunner

from benchmarks.model_data import overcomplete, panned
from unmix import ICA, OvercompleteICA, load_model
from unmix._app.cli import app
from unmix._methods.overcomplete import recovery
from unmix._methods.overcomplete.foobi import eigenmatrices, foobi, minor_products, most_sources
from unmix._methods.overcomplete.likelihood import ScaleMixture
from unmix._methods.overcomplete.peaks import peaks_in_time
from unmix._methods.overcomplete.recovery import sources_in_time_and_frequency, sparsest_sources
from unmix.datasets import make_mixture


def test_limits():
    assert [most_sources(m) for m in range(1, 7)] == [1, 2, 4, 6, 10, 15]


def test_traces_give_the_gram_matrix_of_the_minors():
    H = np.random.default_rng(0).normal(size=(4, 3, 3))
    H += H.mT
    columns = []
    for p, q in zip(*np.triu_indices(4), strict=True):
        both = np.einsum("ij,kl->ijkl", H[p], H[q]) + np.einsum("ij,kl->ijkl", H[q], H[p])
        columns.append((both - both.swapaxes(1, 3)).ravel() * (1 if p == q else 2**0.5))
    np.testing.assert_allclose(4 * minor_products(H), np.inner(columns, columns), atol=1e-9)


@pytest.mark.parametrize(("m", "n"), [(3, 4), (4, 6), (5, 10), (6, 12)])
def test_exact_cumulants_of_mixed_signs_give_the_exact_mixing(make, m, n):
    A = np.linalg.qr(np.random.default_rng(n).normal(size=(n, m)))[0].T
    outer = (A[:, None] * A).reshape(m * m, n)
    values, matrices = eigenmatrices(outer * np.resize([3, -1.2], n) @ outer.T)
    found = np.linalg.pinv(foobi(values[:n], matrices[:n], max_iter=200, tol=1e-9).estimate)
    assert make.angle(found, A) < 1e-4
    np.testing.assert_allclose(found @ found.T, np.eye(m), atol=1e-6)


def test_reweighting_reaches_the_linear_programme():
    rng = np.random.default_rng(0)
    A, Z = rng.normal(size=(3, 5)), rng.normal(size=(20, 3))
    S = sparsest_sources(A, Z)
    np.testing.assert_allclose(S @ A.T, Z, atol=1e-9)
    least = [linprog(np.ones(10), A_eq=np.hstack([A, -A]), b_eq=z).fun for z in Z]
    np.testing.assert_allclose(abs(S).sum(axis=1), least, rtol=0.02)
    assert not sparsest_sources(A, np.zeros((1, 3))).any()


def test_six_sparse_sources_from_four_channels(make):
    rows = []
    for seed in range(5):
        X, S, A = make.overcomplete(seed)
        model = OvercompleteICA(recovery="sparse").fit(X)
        assert model.n_components_ == 6
        rows.append([make.angle(model.mixing_, A), make.mcc(model.transform(X[:5000]), S[:5000])])
    angle, mcc = np.median(rows, axis=0)
    assert angle < 2.5 and mcc > 0.9


@pytest.mark.parametrize("recovery", ["pseudo-inverse", "sparse"])
def test_sources_add_up_to_the_recording(make, recovery):
    X = make.overcomplete(0, N=5000)[0] * [1e-9, 1, 1, 1e6]
    model = OvercompleteICA(6, recovery=recovery).fit(X)
    assert (abs(model.inverse_transform(model.transform(X)) - X) / X.std(axis=0)).max() < 1e-8
    assert (abs(model.remove(X, range(6)) - model.mean_) / X.std(axis=0)).max() < 1e-8


@pytest.mark.parametrize("n", [None, 3, 2])
def test_a_square_mixture_gets_plain_ica_with_its_use_of_time(n):
    rng = np.random.default_rng(0)
    S = np.column_stack([lfilter([1], [1, -a], rng.normal(size=5000)) for a in (0.9, 0, -0.6)])
    X = S @ rng.normal(size=(3, 3))
    model, plain = OvercompleteICA(n).fit(X), ICA(n).fit(X)
    np.testing.assert_allclose(model.components_, plain.components_, atol=1e-9)
    assert model.identifiable_.tolist() == plain.identifiable_.tolist()


def test_a_drop_within_the_sampling_error_adds_no_source():
    mixtures = [make_mixture(4, 5000, random_state=seed).X for seed in range(10)]
    assert {OvercompleteICA().fit(X).n_components_ for X in mixtures} == {4}


def test_a_rank_too_high_for_more_sources_is_taken_as_their_number():
    X = make_mixture("c" * 41, 4000, random_state=0).X
    assert OvercompleteICA().fit(X).n_components_ == 41
    with pytest.raises(ValueError, match="only up to rank 40"):
        OvercompleteICA(42).fit(X)


@pytest.mark.parametrize(("m", "n", "most"), [(2, 3, 2), (4, 7, 6)])
def test_too_many_sources_are_refused(m, n, most):
    with pytest.raises(ValueError, match=f"at most {most} sources"):
        OvercompleteICA(n).fit(make_mixture("c" * m, random_state=0).X)


@pytest.mark.parametrize("seed", range(3))
def test_sources_are_counted_where_the_eigenvalues_show_no_clear_drop(seed):
    X, _, _ = overcomplete(seed, ("laplace",), m=6, n=10, N=80_000)
    assert OvercompleteICA().fit(X).n_components_ == 10


def test_one_channel_is_one_source():
    x = np.random.default_rng(0).laplace(size=(2000, 1))
    assert OvercompleteICA().fit(x).n_components_ == 1
    with pytest.raises(ValueError, match="at most 1 source"):
        OvercompleteICA(2).fit(x)


@pytest.mark.parametrize(("m", "n"), [(2, 2), (2, 3), (3, 3), (3, 6), (4, 8)])
@pytest.mark.parametrize("signed", [True, False])
def test_sparse_sources_are_counted_and_estimated(make, m, n, signed):
    _, S, A = overcomplete(1, m=m, n=n, N=10_000, closest=0.9)
    S = S if signed else abs(S)
    model = OvercompleteICA().fit(X := S @ A.T + np.random.default_rng(0).normal(0, 0.005, (len(S), m)))
    assert model.n_components_ == n and model.identifiable_.all()
    assert make.angle(model.mixing_, A) < 0.5
    assert make.mcc(model.transform(X), S) > (m / n) ** 0.5 + 0.1 * (n > m) - 0.01  # the linear bound


def test_arcs_and_their_crossings_are_no_peaks():
    rng = np.random.default_rng(0)
    planes = np.linalg.qr(rng.normal(size=(4, 3, 2))).Q
    assert (
        peaks_in_time(
            np.vstack(
                [rng.laplace(size=(5000, 1)) * rng.normal(size=(5000, 2)) @ plane.T for plane in planes]
            )
        ).size
        == 0
    )


def test_the_scale_mixture_is_its_sum_over_states_and_has_this_gradient(differences):
    rng = np.random.default_rng(0)
    loss, x = ScaleMixture(rng.laplace(size=(50, 2))), rng.normal(size=16)
    _, _, log_weights, covariances = loss.states(*loss.unpack(x))
    terms = [
        w + multivariate_normal(cov=C).logpdf(loss.Z) for w, C in zip(log_weights, covariances, strict=True)
    ]
    value, gradient = loss(x)
    assert value + 50 * np.log(2 * np.pi) == pytest.approx(-logsumexp(terms, axis=0).sum())
    np.testing.assert_allclose(gradient, differences(lambda x: loss(x)[0], x, 1e-6), atol=1e-5)


def test_three_laplace_sources_on_two_channels(make):
    X, _, A = overcomplete(0, ("laplace",), m=2, n=3, N=20_000)
    model = OvercompleteICA().fit(X)
    assert (model.route_, model.n_components_) == ("likelihood", 3) and make.angle(model.mixing_, A) < 4


def test_a_source_too_many_is_marked():
    X = overcomplete(0, ("laplace",), m=2, n=2, N=10_000)[0]
    assert not OvercompleteICA(3).fit(X).identifiable_.all()


def test_estimates_in_time_and_frequency_add_up_whatever_the_blocks(monkeypatch):
    rng = np.random.default_rng(0)
    A, Z = rng.normal(size=(2, 3)), rng.normal(size=(5001, 2))
    whole = sources_in_time_and_frequency(A, Z, 64)
    np.testing.assert_allclose(whole @ A.T, Z, atol=1e-8)
    monkeypatch.setattr(recovery, "_BLOCK_VALUES", 0)
    np.testing.assert_allclose(sources_in_time_and_frequency(A, Z, 64), whole, atol=1e-8)


def test_three_panned_voices_come_apart_on_the_command_line(make, tmp_path):
    rng, t = np.random.default_rng(0), np.arange(32_000) / 16_000
    pitches = rng.uniform(100, 400, (3, 10)).repeat(3200, axis=1).cumsum(axis=1) / 16_000
    voices = (
        sum(np.sin(2 * np.pi * k * pitches) / k for k in range(1, 9)) * np.sin(np.outer([9, 11, 14], t)) ** 2
    )
    X, S, _ = panned(list(voices), [15, 45, 70])
    soundfile.write(tmp_path / "stereo.wav", 0.9 * X / abs(X).max(), 16_000)
    result = CliRunner().invoke(
        app, ["separate", str(tmp_path / "stereo.wav"), "-n", "3", "-o", str(tmp_path / "out")]
    )
    assert result.exit_code == 0, result.output
    heard = np.column_stack([soundfile.read(path)[0] for path in sorted((tmp_path / "out").glob("*.wav"))])
    assert make.mcc(heard, S) > 0.95
    assert load_model(tmp_path / "out" / "model.npz").frame_length_


@pytest.mark.parametrize("law", ["uniform", "laplace"])
def test_three_patterns_in_one_plane_are_found_or_marked(make, law):
    A = np.array([[1, 0, 0], [0.5, 0.87, 0], [-0.5, 0.87, 0], [0.3, 0.3, 0.9]]).T
    for seed in range(3):
        model = OvercompleteICA(4).fit(make.draw([law], 4, 20_000, np.random.default_rng(seed)) @ A.T)
        cosines = abs(model.mixing_.T @ A).max(axis=1) / np.linalg.norm(model.mixing_, axis=0)
        assert (cosines[model.identifiable_] > 0.98).all()


def test_imprecise_patterns_of_sub_gaussian_sources_are_not_given_to_a_sparse_model(make):
    for seed in range(100, 112):
        X, _, A = overcomplete(seed, ["uniform", "laplace"])
        model = OvercompleteICA(6).fit(X)
        assert model.route_ == "cumulants" and make.angle(model.mixing_, A) < 5
