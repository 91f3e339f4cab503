"""Recordings on disk, on a Dask cluster and on a GPU. The first table writes 8.5 GB of temporary files."""

import argparse
import os
import pickle
import tempfile
import time
import tracemalloc
from importlib.util import find_spec
from itertools import starmap
from pathlib import Path
from unittest import mock

import numpy as np

import unmix
from unmix._backend.lazy import DaskRows
from unmix._utils.threads import parallel_map
from unmix.datasets import make_mixture, sample
from unmix.metrics import amari_error

from .harness import print_table, timed

RUN = 250_000


def write_mixture(path, n, n_samples, seed):
    """Write a float32 mixture, run by run, and return its mixing matrix."""
    rng = np.random.default_rng(seed)
    _, _, A, names = make_mixture(n, 10, random_state=rng)
    X = np.lib.format.open_memmap(path, "w+", np.float32, (n_samples, n))

    def fill(start, rng):
        S = np.array([sample(name, min(RUN, n_samples - start), rng) for name in names], np.float32)
        X[start : start + RUN] = S.T @ A.T.astype(np.float32)

    starts = range(0, n_samples, RUN)
    parallel_map(lambda run: fill(*run), list(zip(starts, rng.spawn(len(starts)), strict=True)))
    X.flush()
    return A


class Counted:
    """An array that counts the rows that are read from it."""

    def __init__(self, X):
        self.X, self.shape, self.dtype, self.rows = X, X.shape, X.dtype, []

    def __getitem__(self, rows):
        self.rows.append(len(block := self.X[rows]))
        return block


def on_disk(folder, seed):
    def row(n_samples):
        A = write_mixture(path := folder / f"{n_samples}.npy", 64, n_samples, seed)
        X = np.load(path, mmap_mode="r")
        tracemalloc.start()
        unmix.ICA().fit(source := Counted(X))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        seconds, model = timed(unmix.ICA().fit, X, warm_up=False)
        error = 100 * amari_error(model.components_, A)
        return (
            f"{n_samples:,}",
            seconds,
            1e9 * seconds / n_samples,
            sum(source.rows) / n_samples,
            peak // 10**6,
            error,
        )

    header = ["Samples", "s", "ns a sample", "Reads", "Peak allocation, MB", "Error"]
    print_table("64 channels of float32, from a memory map", header, map(row, (3_000_000, 30_000_000)))


def on_dask(folder, seed):
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    A = write_mixture(folder / "dask.npy", 64, 3_000_000, seed)
    X, steps, add = np.load(folder / "dask.npy"), [], DaskRows.sum
    alone, model = timed(unmix.ICA().fit, X)
    rows = [("In memory, two threads", alone, 100 * amari_error(model.components_, A))]

    def measured(stream, function):
        start, result = time.perf_counter(), add(stream, function)
        sent, returned = (len(pickle.dumps(value)) for value in ((function, stream.maps), result))
        steps.append((len(steps) + 1, time.perf_counter() - start, sent // 1000, returned // 1000))
        return result

    with (
        LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        chunks = client.scatter(np.array_split(X, 12))
        wait(spread := da.concatenate([da.from_delayed(c, (RUN, 64), X.dtype) for c in chunks]).persist())
        seconds, model = timed(unmix.ICA().fit, spread)
        rows.append(("Dask, two one-thread workers", seconds, 100 * amari_error(model.components_, A)))
        with mock.patch.object(DaskRows, "sum", measured):
            unmix.ICA().fit(spread)
    print_table("64 x 3,000,000 in 12 chunks", ["Route", "s", "Error"], rows)
    print_table("The passes of that fit", ["Pass", "s", "kB sent a chunk", "kB returned a chunk"], steps)


def on_gpu(folder, seed):
    if not find_spec("torch") or not (torch := __import__("torch")).cuda.is_available():
        return print("\nThe GPU table needs PyTorch and a CUDA device.")
    A = write_mixture(folder / "gpu.npy", 256, 5_000_000, seed)
    X = np.load(folder / "gpu.npy")

    def row(route, device, X):
        seconds, model = timed(unmix.ICA(device=device).fit, X)
        return route, seconds, 100 * amari_error(model.components_, A)

    routes = [(f"{os.cpu_count()} cores", None, X), ("GPU, from main memory", "cuda", X)]
    routes.append(("GPU, from a tensor there", None, torch.from_numpy(X).cuda()))
    title = f"256 x 5,000,000 on {torch.cuda.get_device_name()}, with PyTorch {torch.__version__}"
    print_table(title, ["Route", "s", "Error"], starmap(row, routes))


def main():
    tables = {"disk": on_disk, "dask": on_dask, "gpu": on_gpu}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    for name in options.tables:
        with tempfile.TemporaryDirectory() as folder:
            tables[name](Path(folder), options.seed)


if __name__ == "__main__":
    main()
