"""One level of parallelism: while our workers run, BLAS is held to a single thread.

The number of workers is what the caller allows BLAS (``OMP_NUM_THREADS``, ``threadpool_limits``,
joblib), within the process's CPU affinity.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, which is then held too)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Cores:
    """The process-wide state. BLAS limits are global, so the first holder sets them and the last restores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.allowed: list[int] = []
        self.n_threads = 1
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="unmix")


_cores = _Cores()


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _limit_blas(counts: Sequence[int]) -> None:
    for library, count in zip(_blas(), counts, strict=True):
        # threadpoolctl reserves OpenBLAS for the thread that last set it. Holders are counted here, and
        # the last to leave may be another thread than the first, so no reservation may stand.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=True)


def _start_afresh() -> None:
    """A forked child has none of its parent's threads, so nobody there would release the cores."""
    global _cores
    if _cores.holders:
        _limit_blas(_cores.allowed)
    _cores = _Cores()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number of workers that may run. Nests freely."""
    cores = _cores
    with cores.lock:
        if cores.holders == 0:
            cores.allowed = [library.num_threads for library in _blas()]
            cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            cores.n_threads = min([cpus or 1, *cores.allowed])
            _limit_blas([1] * len(cores.allowed))
        cores.holders += 1
    try:
        yield cores.n_threads
    finally:
        with cores.lock:
            cores.holders -= 1
            if cores.holders == 0:
                _limit_blas(cores.allowed)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """``[function(item) for item in items]``, on the calling thread and the shared workers."""
    if len(items) == 1 and _cores.holders:
        return [function(items[0])]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:  # after an error or Ctrl-C, leave nothing for the others to start
            deque(waiting, maxlen=0)

    def help_out() -> None:
        if any(library.num_threads > 1 for library in _blas()):  # some BLAS builds keep a limit per thread
            _limit_blas([1] * len(_blas()))
        work()

    with own_threads() as n_threads:
        helpers = [_cores.pool.submit(help_out) for _ in range(min(n_threads, len(items)) - 1)]
        try:
            work()
        finally:
            for helper in helpers:
                if not helper.cancel():  # one that never started, as in a nested map, is not waited for
                    helper.result()
    return results
