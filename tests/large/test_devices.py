"""Each PyTorch device gives what NumPy gives. The CUDA cases skip without a GPU."""

import numpy as np
import pytest

import unmix
from benchmarks.hard_sources import HARD_SOURCES, mixed
from unmix._ica.densities import histogram_pass, new_positions, score_pass
from unmix.datasets import make_mixture
from unmix.metrics import amari_error

torch = pytest.importorskip("torch")

METHODS = ["ICA", "FastICA", "Infomax"]


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(scope="module")
def mixture():
    return make_mixture("bcdegh", 100_000, random_state=0)


def test_the_passes_equal_the_compiled_ones(device):
    rng = np.random.default_rng(0)
    Z, W = rng.standard_t(2, (5000, 5)).astype("f4"), rng.normal(size=(5, 5))
    Z[:2] = [[1e12], [-1e12]]  # beyond both ends of the grid
    rises, T = np.cumsum(rng.random((5, 512), "f4"), axis=1) / 512, torch.from_numpy(Z).to(device)
    positions, indices = new_positions(Z, 5), new_positions(T, 5)
    mass = histogram_pass(T, indices, W).numpy(force=True)
    np.testing.assert_allclose(mass, histogram_pass(Z, positions, W), atol=0.05)
    products = score_pass(T[2:], indices[2:], rises).numpy(force=True)
    np.testing.assert_allclose(products, score_pass(Z[2:], positions[2:], rises), rtol=1e-3, atol=1)


@pytest.mark.parametrize("method", METHODS)
def test_a_device_gives_the_answer_in_memory_and_repeats_it(method, mixture, device):
    estimator, tensor = getattr(unmix, method), torch.from_numpy(mixture.X).to(device)
    model, reference = estimator(device=device).fit(mixture.X), estimator().fit(mixture.X)
    sampling_error = amari_error(reference.components_, mixture.mixing)
    assert amari_error(model.components_, reference.mixing_) < 0.3 * sampling_error
    assert np.array_equal(estimator().fit(tensor).components_, model.components_)
    S = model.transform(tensor)
    assert S.device == tensor.device
    np.testing.assert_allclose(S.numpy(force=True), model.transform(mixture.X), atol=1e-9)
    np.testing.assert_allclose(model.inverse_transform(S).numpy(force=True), mixture.X, atol=1e-9)
    np.testing.assert_allclose(model.remove(tensor, [1]).cpu(), model.remove(mixture.X, [1]), atol=1e-9)


@pytest.mark.parametrize("name", ["Binary, 5% ones", "99% exact zeros", "Phase-locked mains harmonics"])
def test_hard_sources(name, device):
    X, _, A, _ = mixed(HARD_SOURCES[name](rng := np.random.default_rng(0)), rng)
    assert amari_error(unmix.ICA(device=device).fit(X).components_, A) < 0.01


def test_rank_glitches_and_bad_values(mixture, device):
    A = np.vstack([mixture.mixing, mixture.mixing[:2].sum(axis=0)])
    X = np.round(mixture.sources @ A.T * 500)
    X[[7, 50_000, -1]] = np.random.default_rng(0).integers(-(10**8), 10**8, (3, 7))
    model = unmix.ICA(device=device).fit(X.astype("i4"))
    assert (model.n_components_, model.n_glitches_) == (6, 3) and amari_error(model.components_, A) < 0.02
    X[71_234, 4] = np.nan
    with pytest.raises(ValueError, match="NaN at row 71234, channel 4"):
        unmix.ICA(device=device).fit(X)


@pytest.mark.parametrize("method", METHODS)
def test_an_absent_device_is_refused(method, mixture):
    with pytest.raises(ValueError, match="cuda:99"):
        getattr(unmix, method)(device="cuda:99").fit(mixture.X)


@pytest.mark.parametrize("dtype", ["bfloat16", "int16", "bool"])
def test_narrow_tensor_types(mixture, dtype, device):
    X = torch.from_numpy(np.round(50 * mixture.X[:5000]).clip(min=0)).to(device, getattr(torch, dtype))
    model, out = unmix.ICA().fit(X), torch.empty(X.shape, device=device)
    expected = model.transform(X.float().numpy(force=True))
    np.testing.assert_allclose(model.transform(X, out=out).cpu(), expected, atol=1e-5)
