"""Peak memory and time of the commands on long and on dense recordings. Linux only; writes up to 12 GB."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import edfio
import mne
import numpy as np

import unmix
from unmix.eeg import highpassed

from .harness import print_table, timed
from .simulated_eeg import eeg_info, simulate

RATE = 256
SIMULATED_MINUTES = 10

# The system's figure for a child process would count this one's memory too.
_COMMAND = """
import atexit, pathlib, sys
from unmix._app.cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text(), file=sys.stderr))
main()
"""


def write_edf(path, n_channels, seed=0):
    """Ten minutes of EEG with every class of artefact, electrode pops and a channel that clips."""
    rng, names = np.random.default_rng(seed), mne.channels.make_standard_montage("spherical_1005").ch_names
    names = ["Fpz", *rng.choice([name for name in names if name != "Fpz"], n_channels - 1, replace=False)]
    data = 1e6 * simulate(eeg_info(" ".join(names), RATE), 60 * SIMULATED_MINUTES, seed).raw().get_data()
    for start in rng.integers(data.shape[1] - 4 * RATE, size=20):
        data[rng.integers(n_channels), start : start + 4 * RATE] += 400 * np.exp(-np.arange(4 * RATE) / RATE)
    data[0] = np.minimum(data[0], np.quantile(data[0], 0.995))
    how = {"physical_dimension": "uV", "physical_range": (-3000, 3000)}
    signals = [edfio.EdfSignal(x, RATE, label=name, **how) for name, x in zip(names, data, strict=True)]
    edfio.Edf(signals).write(path)
    return path


def repeated(source, path, minutes):
    """The EDF file ``source`` again and again, up to this length."""
    content = source.read_bytes()
    length, n_records, duration = int(content[184:192]), int(content[236:244]), float(content[244:252])
    count = max(round(60 * minutes / (n_records * duration)), 1)
    with path.open("wb") as file:
        file.write(content[:236] + b"%-8d" % (count * n_records) + content[244:length])
        file.writelines([memoryview(content)[length:]] * count)
    return path


def run(job, path):
    """The seconds and the peak resident megabytes of one command, with its report."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        output = Path(folder, "clean.edf" if job == "clean" else "sources")
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", _COMMAND, job, path, "-o", output],
            capture_output=True,
            text=True,
            check=True,
        )
        seconds = time.perf_counter() - start
    return seconds, int(done.stderr.split("VmHWM:")[1].split()[0]) * 1024 // 10**6


def long_recordings(source, folder, lengths):
    def row(minutes):
        path = repeated(source, folder / "long.edf", minutes)
        return (
            f"{minutes:,}",
            f"{path.stat().st_size // 10**6:,}",
            *run("clean", path),
            *run("separate", path),
        )

    header = ["Minutes", "File, MB", "clean, s", "Peak, MB", "separate, s", "Peak, MB"]
    print_table("Long recordings", header, map(row, lengths))


def dense_recordings(paths):
    def row(path):
        X = highpassed(unmix.read(path), 1)
        fit, shape = timed(unmix.ICA().fit, X, repeats=1, warm_up=False)[0], f"{X.shape[1]} x {len(X):,}"
        del X
        (clean, peak), (separate, _) = run("clean", path), run("separate", path)
        return shape, fit, clean, clean / fit, f"{peak:,}", separate, separate / fit

    header = [
        "Recording",
        "Fit alone, s",
        "clean, s",
        "Times the fit",
        "Peak, MB",
        "separate, s",
        "Times the fit",
    ]
    print_table("Dense recordings", header, map(row, paths))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, nargs="*", default=[20, 200, 2000], help="of 64 channels")
    parser.add_argument("--channels", type=int, nargs="*", default=[256, 306], help="for ten minutes")
    parser.add_argument("--source", type=Path, help="an EDF file to repeat, in place of the simulation")
    parser.add_argument(
        "--dense", type=Path, nargs="*", help="recordings to time, in place of the simulations"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, mne.use_log_level("error"):
        folder = Path(name)
        if arguments.minutes:
            long_recordings(
                arguments.source or write_edf(folder / "source.edf", 64), folder, arguments.minutes
            )
        if arguments.dense or arguments.channels:
            simulated = (write_edf(folder / "dense.edf", n) for n in arguments.channels)
            dense_recordings(arguments.dense or simulated)


if __name__ == "__main__":
    main()
