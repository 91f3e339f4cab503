import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from unmix import ICA
from unmix._utils import jit as kernel
from unmix._utils.threads import own_threads, parallel_map
from unmix.datasets import make_mixture

X = make_mixture(12, 40_000, random_state=0).X


def fit(_=None):
    return ICA().fit(X).components_


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_the_thread_count_changes_no_bit():
    with threadpool_limits(1):
        with own_threads() as n_threads:
            assert n_threads == 1
        assert set(parallel_map(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}
        alone = fit()
    assert np.array_equal(alone, fit())


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_affinity_limits_the_workers():
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cpus)])
    try:
        with own_threads() as n_threads:
            assert n_threads == 1
    finally:
        os.sched_setaffinity(0, cpus)


def test_fits_side_by_side_agree_and_restore_blas():
    expected, before = fit(), blas_threads()
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(result, expected) for result in pool.map(fit, range(8)))
    assert blas_threads() == before


def test_fits_in_joblib_workers():
    models = joblib.Parallel(2)(joblib.delayed(ICA().fit)(X) for _ in range(2))
    assert all(np.array_equal(model.components_, fit()) for model in models)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_a_fork():
    expected = fit()
    with own_threads():
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(int((fit() != expected).any()))
        )
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_ctrl_c_leaves_the_waiting_work_undone():
    started, before = [], blas_threads()

    def work(item):
        started.append(item)
        time.sleep(0.005)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        parallel_map(work, range(10_000))
    assert len(started) < 1000 and blas_threads() == before


def test_nested_maps_finish():
    assert parallel_map(lambda a: sum(parallel_map(lambda b: a * b, range(5))), range(9)) == list(
        range(0, 90, 10)
    )


def test_a_kernel_compiles_where_nothing_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert kernel.kernel(lambda x: x + 1)(1) == 2


def test_compilation_is_announced_once_and_only_on_a_terminal(monkeypatch, capsys):
    def compile_one():
        function = eval("lambda x: x", {"__name__": "unmix.example"})
        kernel.kernel(function)(1)
        return capsys.readouterr().err

    assert compile_one() == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "compiling" in compile_one()
    assert compile_one() == ""


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, unmix; assert not {'numba', 'sklearn', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
