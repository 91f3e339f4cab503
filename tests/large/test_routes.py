"""Disk, Dask and tensors give the in-memory answer, and the same errors."""

import os
import signal
import sys
import time
import tracemalloc

import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import unmix
from benchmarks.large import Counted
from unmix import _base as separator
from unmix._backend import DaskRows
from unmix._backend import transform as row_maps
from unmix.datasets import make_mixture
from unmix.metrics import amari_error
from unmix.preprocessing import _pipeline as whitened

METHODS = ["ICA", "FastICA", "Infomax"]
N = 240_000


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    """Makes the recordings of these tests too large to hold."""
    monkeypatch.setattr(whitened, "CACHED_VALUES", 2**18)
    monkeypatch.setattr(separator, "SMALL_LAZY_VALUES", 0)
    monkeypatch.setattr(separator, "MAX_LOADED_VALUES", 2**18)
    monkeypatch.setattr(row_maps, "_MOST_BYTES_IN_MEMORY", 2**18)
    monkeypatch.setattr("unmix._backend.lazy.READ_VALUES", 2**16)


@pytest.fixture(scope="module")
def mixture():
    return make_mixture("bcdegh", N, random_state=0)


@pytest.fixture(params=["memmap", "hdf5", "zarr", "dask", "tensor"])
def stored(request, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:

        def store(X):
            if request.param == "memmap":
                np.save(tmp_path / "x.npy", X)
                return np.load(tmp_path / "x.npy", mmap_mode="r")
            if request.param == "hdf5":
                return file.create_dataset("X", data=X)
            if request.param == "zarr":
                return zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(30_000, 4), compressors=None)
            if request.param == "dask":
                return da.from_array(X, chunks=(25_000, 4))
            return pytest.importorskip("torch").from_numpy(X)

        yield store


def assert_same_answer(model, reference, mixture):
    assert amari_error(model.components_, reference.mixing_) < 0.3 * amari_error(
        reference.components_, mixture.mixing
    )
    assert np.diag(model.components_ @ reference.mixing_).min() > 0.999


@pytest.mark.parametrize("method", METHODS)
def test_every_route_gives_the_answer_in_memory(method, mixture, stored):
    X, estimator = stored(mixture.X), getattr(unmix, method)
    model = estimator().fit(X)
    assert_same_answer(model, estimator().fit(mixture.X), mixture)
    S = model.transform(X)
    assert isinstance(S, type(X) if hasattr(X, "dask") or hasattr(X, "cuda") else np.memmap)
    np.testing.assert_allclose(np.asarray(S), model.transform(mixture.X), atol=1e-9)
    np.testing.assert_allclose(np.asarray(model.inverse_transform(S)), mixture.X, atol=1e-9)


def test_rank_and_glitches_are_handled_on_every_route(mixture, stored):
    A = np.vstack([mixture.mixing, mixture.mixing[:2].sum(axis=0)])
    X = np.round(mixture.sources @ A.T * 500).astype("i4")
    X[[7, 100_000, N - 1]] = np.random.default_rng(0).integers(-(10**8), 10**8, (3, 7))
    model = unmix.ICA().fit(stored(X))
    assert (model.n_components_, model.n_glitches_) == (6, 3) and amari_error(model.components_, A) < 0.02


def test_every_route_names_a_bad_value(mixture, stored):
    X, model = mixture.X.copy(), unmix.ICA().fit(mixture.X[:1000])
    X[201_234, 4] = np.nan
    X = stored(X)
    for call in (unmix.ICA().fit, lambda X: np.asarray(model.transform(X))):
        with pytest.raises(ValueError, match="NaN at row 201234, channel 4"):
            call(X)


@pytest.mark.parametrize(
    ("X", "message"), [(np.ones((6, 500)), "transpose"), (np.ones((500, 4)) * 1j, "Complex data")]
)
def test_every_route_refuses_a_wrong_shape_or_type(stored, X, message):
    with pytest.raises(ValueError, match=message):
        unmix.ICA().fit(stored(X))


@pytest.mark.parametrize("method", METHODS)
def test_a_file_is_read_few_times_and_never_held(method):
    source = Counted(make_mixture("bcdegh", 5 * N, random_state=0).X)
    getattr(unmix, method)().fit(source.X[:5000])
    tracemalloc.start()
    getattr(unmix, method)().fit(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(source.rows) <= 10 * len(source.X) and peak < source.X.nbytes / 3


def test_other_estimators_refuse_what_would_not_fit(mixture):
    with pytest.raises(ValueError, match=r"JADE needs X in memory.*ICA, FastICA and Infomax"):
        unmix.JADE().fit(source := Counted(mixture.X))
    assert not source.rows
    assert np.array_equal(
        unmix.JADE().fit(Counted(X := mixture.X[:5000])).mixing_, unmix.JADE().fit(X).mixing_
    )


def test_sources_are_written_where_asked(mixture, tmp_path):
    model = unmix.ICA().fit(mixture.X)
    out = zarr.create_array(
        tmp_path / "s.zarr", shape=(N, 6), chunks=(50_000, 6), dtype="f8", compressors=None
    )
    assert model.transform(Counted(mixture.X), out=out) is out
    np.testing.assert_allclose(out[:], model.transform(mixture.X), atol=1e-12)
    with pytest.raises(ValueError, match="out must have shape"):
        model.transform(mixture.X, out=np.empty((N, 6), int))


def test_transform_of_a_dask_array_computes_nothing(mixture):
    source = Counted(mixture.X)
    unmix.ICA().fit(mixture.X).transform(
        da.from_array(source, chunks=50_000, name=False, meta=np.empty((0, 0)))
    )
    assert sum(source.rows) == 0


def test_losing_a_worker_changes_nothing(mixture, tmp_path, monkeypatch):
    X = da.from_zarr(zarr.create_array(tmp_path / "x.zarr", data=mixture.X, chunks=(20_000, 6)))
    expected = unmix.ICA().fit(X).components_
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        X = X.persist()
        victims, passes, add = (
            list(client.run(os.getpid).values())[:1],
            [],
            DaskRows.sum,
        )

        def kill_before_the_second_pass(stream, function):
            if len(passes) == 1:
                os.kill(victims.pop(), signal.SIGTERM)
                time.sleep(0.05)
            passes.append(function)
            return add(stream, function)

        monkeypatch.setattr(DaskRows, "sum", kill_before_the_second_pass)
        assert np.array_equal(unmix.ICA().fit(X).components_, expected) and not victims


def test_a_device_without_pytorch_names_the_extra(mixture, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModuleNotFoundError, match="'gpu' extra"):
        unmix.ICA(device="cuda").fit(mixture.X)


def test_a_masked_value_in_a_dask_array_is_not_fitted(mixture):
    X = mixture.X.copy()
    X[201_234, 4] = 9000
    with pytest.raises(ValueError, match="row 201234, channel 4"):
        unmix.ICA().fit(da.ma.masked_greater(da.from_array(X, 50_000), 1000))
