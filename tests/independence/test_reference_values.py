"""Values that were each computed in two independent ways; the file says how."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from unmix import independence as ind
from unmix._density.gaussian import roughness_ratio
from unmix.preprocessing import whiten

VALUES = json.loads(Path(__file__).with_name("reference_values.json").read_text())
MEASURES = ("fd", "gfd", "hfd", "mixed")


@pytest.fixture(params=["data_2d", "data_3d"])
def case(request):
    return VALUES[request.param] | {"X": np.array(VALUES[request.param]["X"])}


def test_plug_in_values(case):
    X, sigma = case["X"], case["sigma"]
    found = dict(zip(("V_J", "V_M", "V_C"), ind.quadratic_terms(X, bandwidth=sigma), strict=True))
    found |= {f"Q_{measure}": ind.density_difference(X, measure, bandwidth=sigma) for measure in MEASURES}
    found["QMI_CS"] = ind.qmi(X, "cauchy-schwarz", bandwidth=sigma)
    assert found == pytest.approx(case["plug_in"], rel=1e-8)
    assert ind.qmi(X, bandwidth=sigma) == found["Q_fd"]


@pytest.mark.parametrize("measure", ["fd", "gfd"])
def test_gradients(case, measure):
    expected = np.array(case["gradient_wrt_first_row_of_Z"][f"Q_{measure}"])
    found = ind.density_difference_gradient(case["X"], measure, bandwidth=case["sigma"])[0]
    assert_allclose(found, expected, rtol=0, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("estimator", "suffix"), [("ls-paired", ""), ("ls-grid", "2")])
@pytest.mark.parametrize("mode", ["kde", "empirical"])
def test_least_squares(case, measure, estimator, suffix, mode):
    options = {"centres": case["centres"], "regularization": case["lambda"], "mode": mode}
    found = ind.density_difference(case["X"], measure, estimator, case["sigma"], **options)
    assert found == pytest.approx(case["least_squares"][f"LS{measure.upper()}{suffix}"][mode], rel=1e-8)


@pytest.mark.parametrize(("basis", "name"), [("paired", "LSMI"), ("grid", "LSMI2")])
def test_lsmi(case, basis, name):
    found = ind.lsmi(case["X"], basis, case["sigma"], centres=case["centres"], regularization=case["lambda"])
    assert found == pytest.approx(case["lsmi"][name], rel=1e-8)


def test_potentials(case):
    x, sigma, expected = case["X"][:, 0], case["sigma"][0], case["potentials_of_column_0"]
    references = x[case["centres"]]
    assert ind.information_potential(x, sigma) == pytest.approx(expected["IP"], rel=1e-8)
    assert ind.reference_potential(x, references, sigma) == pytest.approx(expected["RIP"], rel=1e-8)
    assert ind.cross_reference_potential(x, references, sigma) == pytest.approx(expected["CRIP"], rel=1e-8)
    assert_allclose(ind.information_forces(x, sigma), expected["forces"], rtol=1e-8)


@pytest.mark.parametrize("order", range(3))
def test_bandwidths(case, order):
    X, measure = case["X"], MEASURES[order]
    found = {
        "rot": ind.select_bandwidth(X, "rot", measure),
        "exrot_marginal": ind.select_bandwidth(X, "exrot", measure),
        "exrot_factor_marginal": roughness_ratio((X - X.mean(axis=0)) / X.std(axis=0), order),
        "exrot_factor_tensor_after_whitening": roughness_ratio(whiten(X).in_order(), order, tensor=True),
    }
    assert found == pytest.approx(case["bandwidth"][f"r={order}"], rel=1e-8)


@pytest.mark.parametrize("measure", MEASURES[:3])
@pytest.mark.parametrize("p", [1, 3])
def test_lp_norms(measure, p):
    case = VALUES["data_2d"]
    found = ind.density_difference_norm(case["X"], p, measure, case["sigma"])
    assert found == pytest.approx(case["lp_norms"][measure][f"p={p}"], rel=1e-4)
