"""Endmembers and abundances."""

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import unmix
from benchmarks.map_data import make_scene, score_scene
from unmix import SimplexUnmixing
from unmix._methods.simplex import facets
from unmix._methods.simplex.abundances import nonnegative_amounts


def scored(X, spectra, abundances, **parameters):
    model = SimplexUnmixing(**parameters).fit(X)
    return model, *score_scene(model.endmembers_, model.transform(X), spectra, abundances)


@given(st.integers(1, 12), st.integers(0, 1000), st.sampled_from([0, 10]))
def test_amounts_are_those_of_scipys_nnls(count, seed, offset):
    rng = np.random.default_rng(seed)
    E, X = rng.normal(offset, 1, (count, 15)), rng.normal(offset, 1, (20, 15))
    expected = [optimize.nnls(E.T, x)[0] for x in X]
    np.testing.assert_allclose(nonnegative_amounts(X @ E.T, E @ E.T), expected, atol=1e-7)


@pytest.mark.parametrize("alpha", [0.1, 1.0, 4.5])
def test_the_blurred_power_is_its_integral(alpha):
    table = facets._log_blurred_power(alpha)
    for node in (50, 70, 109, 110, 120):
        t = facets._NODES[node]
        exact = integrate.quad(stats.norm(t).pdf, 0, t + 10, weight="alg", wvar=(alpha - 1, 0))[0]
        assert table[node] == pytest.approx(np.log(exact), abs=2e-3)


def test_the_gradient_of_the_likelihood_equals_finite_differences():
    rng = np.random.default_rng(0)
    vertices = np.eye(3) + 0.2 * rng.random((3, 3))
    likelihood = facets.FacetLikelihood(
        rng.dirichlet([0.5] * 3, 300) @ vertices, rng.uniform(0.03, 0.1, 300), vertices
    )
    point = np.append(rng.normal(0, 0.03, 9), [-0.5, -1, -0.2])
    numeric = optimize.approx_fprime(point, lambda p: likelihood(p)[0], 1e-7)
    np.testing.assert_allclose(likelihood(point)[1], numeric, atol=1e-3)


@pytest.mark.parametrize(
    "scene",
    [
        {"count": 3, "purest": 0.7, "shading": 0.5},
        {"count": 5, "purest": 0.7, "snr": 45},
        {"count": 4, "alpha": 0.1, "shading": 0.3, "snr": 25},
        {"count": 3, "purest": 0.8, "snr": 300},
    ],
)
def test_materials_are_counted_and_found(scene):
    X, spectra, abundances = make_scene(1, n_pixels=2500, **scene)
    model, r, angles = scored(X, spectra, abundances)
    assert model.n_components_ == scene["count"] and model.converged_ and not model.pure_pixels_
    assert r.min() > 0.98 and angles.max() < 1.5
    found = model.transform(X)
    assert found.min() >= 0 and np.allclose(found.sum(axis=1), 1)
    assert (np.diff(found.mean(axis=0)) <= 0).all()
    np.testing.assert_allclose(model.transform(0.3 * X), found, atol=1e-9)
    np.testing.assert_allclose(
        np.sort(model.endmembers_.mean(axis=1)), np.sort(spectra.mean(axis=1)), rtol=0.1
    )


def test_materials_that_vary_are_taken_from_pure_pixels():
    model, r, angles = scored(
        *make_scene(2, 3, alpha=0.1, variability=0.03, snr=45, n_pixels=2500), n_components=3
    )
    assert model.pure_pixels_ and r.min() > 0.99 and angles.mean() < 1.5


def test_bad_pixels_and_bad_bands_do_no_harm():
    X, spectra, abundances = make_scene(3, 3, alpha=0.5, n_pixels=4000)
    rng = np.random.default_rng(0)
    X[:, 5], X[:, 6], X[:, 7] = 0, X[:, 8], X[:, 7] + rng.normal(0, 0.5, len(X))
    spoiled = np.vstack([X, np.zeros((500, 120)), 3 * rng.random((5, 120))]) * 1e-12
    model = SimplexUnmixing().fit(spoiled)
    r, angles = score_scene(model.endmembers_[:, 8:], model.transform(X), spectra[:, 8:], abundances)
    assert model.n_components_ == 3 and r.min() > 0.99 and angles.max() < 1
    assert np.flatnonzero(model.outlier_mask_).tolist() == list(range(4500, 4505))


def test_centred_data_and_a_triangle_in_the_plane_have_no_shading():
    X, spectra, abundances = make_scene(4, 3, n_pixels=2000)
    model = SimplexUnmixing().fit(X - X.mean(axis=0))
    r, angles = score_scene(
        model.endmembers_ + X.mean(axis=0), model.transform(X - X.mean(axis=0)), spectra, abundances
    )
    assert not model.shading_ and r.min() > 0.99 and angles.max() < 1

    corners = np.array([[1.0, 1], [3, 1], [2, 4]])
    model = SimplexUnmixing(3).fit(X := abundances @ corners)
    np.testing.assert_allclose(sorted(model.endmembers_.tolist()), sorted(corners.tolist()), atol=0.05)
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=0.02)


def test_few_spectra_of_many_channels():
    model, r, _ = scored(*make_scene(5, 3, alpha=0.5, n_pixels=80, snr=40), n_components=3)
    assert model.n_components_ == 3 and r.min() > 0.98


def test_too_many_materials_are_refused():
    X = make_scene(0, 3, snr=300, n_pixels=500)[0]
    with pytest.raises(ValueError, match="room for 3 materials"):
        SimplexUnmixing(4).fit(X)
    with pytest.raises(ValueError, match="at most 30"):
        SimplexUnmixing(31).fit(X)


def test_jasper_ridge(recordings):
    truth = scipy.io.loadmat(recordings / "hyperspectral/jasper_ridge.mat")
    found = unmix.separate(recordings / "hyperspectral/jasper_ridge.hdr")
    r, angles = score_scene(found.model.endmembers_, found.sources, truth["GT"], truth["S_GT"].reshape(-1, 4))
    assert found.model.n_components_ == 4 and r.mean() > 0.96
    assert (angles < [8.9, 14.1, 7.7, 6.1]).all()  # N-FINDR's
